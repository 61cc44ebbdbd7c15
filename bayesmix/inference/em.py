"""Maximum likelihood by EM from many starts.

Starts of several kinds run briefly and the leaders run to convergence. The best solution then has one class
at a time moved or split, which finds small classes that random starts miss.
"""

import dataclasses
from dataclasses import dataclass

import numpy as np
from numba import types

from bayesmix.data.sample import Sample
from bayesmix.families.mixture import Mixture
from bayesmix.inference.kernel import COLLECT, CUBE, KERNEL, MAXIMISE, PREPARE, SCORE, Kernel, run, sweep
from bayesmix.native import Fields, copy, entry, helper, matrix
from bayesmix.tasks import count_workers, derive_seed, run_tasks, stop_if_abandoned

DEFAULT_STARTS = 100
SAME_OPTIMUM = 0.01
# A cycle is three EM steps.
_SCREENING_CYCLES, _CYCLES_A_CALL, _MOST_CYCLES = 8, 40, 2000
_RANKING_TOLERANCE, _FINAL_TOLERANCE = 1e-5, 1e-10
_SEARCH_ROWS = 20_000
_MOST_ROUNDS = 4


@helper
def _em_step(kernel: Fields) -> tuple[float, float]:
    """The log-likelihood before the step, and the selection penalty after it."""
    return sweep(kernel), run(kernel, MAXIMISE)


@entry(KERNEL, CUBE, types.int64, types.float64)
def _climb(kernel: Fields, path: np.ndarray, cycles: int, tolerance: float) -> tuple[float, bool]:
    """EM with squared extrapolation (Varadhan and Roland 2008). Returns the objective, and if it settled."""
    values = matrix(kernel.values)
    _, paid = _em_step(kernel)
    copy(path[0], values)
    objective, next_paid = _em_step(kernel)
    objective, paid, longest = objective - paid, next_paid, 4.0
    for _ in range(cycles):
        previous = objective
        copy(path[1], values)
        objective, next_paid = _em_step(kernel)
        objective, paid = objective - paid, next_paid
        copy(path[2], values)
        speed, bend = 0.0, 1e-300
        for k in range(values.shape[0]):
            for c in range(values.shape[1]):
                speed += (path[1, k, c] - path[0, k, c]) ** 2
                bend += (path[2, k, c] - 2 * path[1, k, c] + path[0, k, c]) ** 2
        reach = max(1.0, min(np.sqrt(speed / bend), longest))
        for k in range(values.shape[0]):
            for c in range(values.shape[1]):
                first, second, third = path[0, k, c], path[1, k, c], path[2, k, c]
                leap = first + 2 * reach * (second - first) + reach * reach * (third - 2 * second + first)
                # Values that head for zero stay where EM put them; overshooting would waste the whole leap.
                values[k, c] = third if 0 < third < 1e-3 and leap < 0.1 * third else leap
        _, leap_paid = _em_step(kernel)
        copy(path[0], values)
        landed, next_paid = _em_step(kernel)
        if landed - leap_paid >= objective:
            objective, paid = landed - leap_paid, next_paid
            longest *= 4.0 if reach == longest else 1.0
        else:
            copy(path[0], path[1])
            copy(values, path[2])
            longest = max(1.0, reach / 4)
        if not objective - previous > tolerance + 1e-14 * abs(objective):
            return objective, True
    return objective, False


@dataclass(frozen=True)
class Solution:
    """Where one run ended. `objective` is the log-likelihood of the z-scores, less any selection penalty."""

    values: np.ndarray
    objective: float
    settled: bool
    degenerate: bool

    @property
    def rank(self) -> tuple[bool, bool, float]:
        valid = bool(np.isfinite(self.objective))
        return not valid, self.degenerate, -self.objective if valid else 0.0


@dataclass(frozen=True)
class Maximum:
    """The best solution, with classes by falling share.

    `mixture` has the unselected items as common ones, and `margins` says by how much each item's gain beat its
    penalty. `rivals` are other optima that fit almost as well.
    """

    mixture: Mixture
    values: np.ndarray
    loglik: float
    settled: bool
    n_starts: int
    n_at_best: int
    rivals: list[np.ndarray]
    margins: np.ndarray | None


class Climber:
    """Runs EM on one sample. `penalty` is the cost of a parameter where items are being selected."""

    def __init__(self, mixture: Mixture, sample: Sample, penalty: float = 0.0) -> None:
        self.kernel = Kernel(mixture, sample.rows, sample.weights)
        self._penalty = penalty
        self._n = sample.weights.sum()
        self._path = np.empty((3, *self.kernel.values.shape))

    def climb(
        self, values: np.ndarray, cycles: int = _MOST_CYCLES, tolerance: float = _FINAL_TOLERANCE
    ) -> Solution:
        kernel = self.kernel
        fields = kernel.linked(PREPARE, SCORE, COLLECT, MAXIMISE)
        kernel.values[:], kernel.penalty[:] = values, self._penalty
        for done in range(0, cycles, _CYCLES_A_CALL):
            stop_if_abandoned()
            objective, settled = _climb(fields, self._path, min(_CYCLES_A_CALL, cycles - done), tolerance)
            if settled:
                break
        valid = np.isfinite(objective) and np.isfinite(kernel.values).all()
        degenerate = not valid or kernel.mixture.is_degenerate(kernel.values, self._n)
        return Solution(kernel.values.copy(), objective if valid else np.nan, settled, degenerate)


class _Search:
    def __init__(
        self, mixture: Mixture, sample: Sample, penalty: float, n_jobs: int | None, label: str | None
    ) -> None:
        self.mixture, self.sample, self.penalty, self.n_jobs, self.label = (
            mixture,
            sample,
            penalty,
            n_jobs,
            label,
        )
        self.n_starts = 0

    def climb_all(
        self, starts: list[np.ndarray], cycles: int, tolerance: float, selecting: bool = True
    ) -> list[Solution]:
        def climb_batch(batch: list[np.ndarray]) -> list[Solution]:
            climber = Climber(self.mixture, self.sample, self.penalty * selecting)
            return [climber.climb(values, cycles, tolerance) for values in batch]

        # Threads pay off only when a pass over the rows outlasts their hand-over.
        heavy = len(self.sample) * self.mixture.n_params > 100_000
        workers = count_workers(self.n_jobs) if heavy else 1
        size = -(-len(starts) // (1 if workers == 1 and self.label is None else 4 * workers))
        batches = [starts[at : at + size] for at in range(0, len(starts), size)]
        done = run_tasks(climb_batch, batches, n_jobs=workers, label=self.label, where="here")
        return [solution for batch in done for solution in batch]

    def race(self, starts: np.ndarray) -> list[Solution]:
        """Run every start briefly and the leaders to convergence, going on while all of those degenerate."""
        entrants = list(starts)
        self.n_starts += len(starts)
        if self.penalty:
            # From a random start no item would earn its penalty.
            entrants = [
                warm.values for warm in self.climb_all(entrants, 2, _RANKING_TOLERANCE, selecting=False)
            ]
        screened = sorted(
            self.climb_all(entrants, _SCREENING_CYCLES, _RANKING_TOLERANCE), key=lambda s: s.rank
        )
        n_leaders = max(3, len(starts) // 6)
        finished: list[Solution] = []
        for at in range(0, min(len(screened), 3 * n_leaders), n_leaders):
            leaders = [leader.values for leader in screened[at : at + n_leaders]]
            finished += self.climb_all(leaders, _MOST_CYCLES // 10, _RANKING_TOLERANCE)
            if sum(not solution.degenerate for solution in finished) * 2 >= n_leaders:
                break
        return finished + [late for late in screened[len(finished) :] if late.settled]

    def random_starts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        n_classes, weights = self.mixture.n_classes, self.sample.weights
        # Flattening the weights lets rare patterns seed a class too.
        chances = np.sqrt(weights) / np.sqrt(weights).sum()
        seeds = self.sample.rows[rng.choice(len(weights), count * n_classes, p=chances)]
        return self.mixture.start(seeds, rng.uniform(0.05, 1, count), self.sample, rng)

    def neighbours(self, best: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Copies of `best` in which one class is replaced by a blend of another and a fresh one."""
        starts = np.repeat(best[None], count, axis=0)
        for start, fresh in zip(starts, self.random_starts(count, rng)):
            smallness = 1 / (best[:, 0] + 0.05)
            dropped = rng.choice(len(best), p=smallness / smallness.sum())
            parent = rng.choice(np.delete(np.arange(len(best)), dropped))
            novelty = rng.choice([0.1, 0.4, 1.0])
            start[dropped] = (1 - novelty) * best[parent] + novelty * fresh[0]
            start[[dropped, parent], 0] = best[parent, 0] / 2
            start[:, 0] /= start[:, 0].sum()
        return starts


def maximise(
    mixture: Mixture,
    sample: Sample,
    *,
    starts: int = DEFAULT_STARTS,
    seed: int,
    select_items: bool = False,
    guess: np.ndarray | None = None,
    n_jobs: int | None = 1,
    label: str | None = None,
) -> Maximum:
    """The best solution that is not degenerate, if any run finds one. `guess` is one more start."""
    rng = np.random.default_rng(derive_seed(seed, 0))
    penalty = 0.0
    if select_items and mixture.n_classes > 1:
        penalty = 0.5 * sample.design_effect * np.log(max(sample.n / sample.design_effect, 2))
    starts = 1 if mixture.n_classes == 1 else starts
    part = sample.thinned(_SEARCH_ROWS, rng)
    # In a thinned sample, noise is as much louder as the sample is smaller.
    search = _Search(mixture, part, penalty * len(sample) / len(part), n_jobs, label)
    solutions = search.race(search.random_starts(starts, rng))
    if guess is not None:
        solutions += search.climb_all([guess], _MOST_CYCLES, _RANKING_TOLERANCE)
    best = min(solutions, key=lambda solution: solution.rank)
    if not np.isfinite(best.objective):
        raise FloatingPointError("EM found no finite log-likelihood. Check the data for extreme values.")
    for _ in range(_MOST_ROUNDS if mixture.n_classes > 1 else 0):
        solutions += search.race(search.neighbours(best.values, -(-starts // 2), rng))
        former, best = best, min(solutions, key=lambda solution: solution.rank)
        if abs(best.objective - former.objective) < SAME_OPTIMUM:
            break
    n_at_best = sum(abs(solution.objective - best.objective) < SAME_OPTIMUM for solution in solutions)
    leaders = _distinct(solutions)[: 3 if part is sample else 2]
    final = _Search(mixture, sample, penalty, n_jobs, label).climb_all(
        [leader.values for leader in leaders], _MOST_CYCLES, _FINAL_TOLERANCE
    )
    return _conclude(mixture, sample, penalty, _distinct(final), search.n_starts, n_at_best)


def _distinct(solutions: list[Solution]) -> list[Solution]:
    """One solution for each optimum within two log-likelihood units of the best, best first."""
    best, *others = sorted(solutions, key=lambda solution: solution.rank)
    kept = [best]
    for other in others:
        is_new = kept[-1].objective - other.objective > SAME_OPTIMUM
        if is_new and other.degenerate == best.degenerate and best.objective - other.objective < 2:
            kept.append(other)
    return kept


def _conclude(
    mixture: Mixture, sample: Sample, penalty: float, leaders: list[Solution], n_starts: int, n_at_best: int
) -> Maximum:
    climber = Climber(mixture, sample, penalty)
    values = climber.climb(leaders[0].values, cycles=1).values
    values = values[np.argsort(-values[:, 0], kind="stable")]
    mixture.complete(values, sample)
    loglik = float(climber.kernel.log_likelihoods(values[None])[0] @ sample.weights)
    margins, rivals = None, [leader.values for leader in leaders[1:]]
    if penalty:
        margins = np.concatenate([binding.margins for binding in climber.kernel.bindings])
        common = frozenset(name for name, margin in zip(mixture.codebook.names, margins) if margin <= 0)
        mixture, rivals = dataclasses.replace(mixture, common=common), []
    return Maximum(mixture, values, loglik, leaders[0].settled, n_starts, n_at_best, rivals, margins)
