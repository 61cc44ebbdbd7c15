"""Maximum likelihood by EM from many starts.

Starts of several kinds run briefly and the leaders run to convergence. The best solution then has one class
at a time moved or split, which finds small classes that random starts miss. Where constraints tell classes apart,
it is also tried with its classes in each other's places.

A model with many parameters for its sample has spurious maxima, whose classes fit chance patterns. The solutions of
its simpler structures are therefore starts too, and the posterior density says which maxima are sound.

Where every item is free, a class's label in one group or wave may bear on the likelihood by little more than chance.
Like profiles then keep one label, unless the likelihood decides against that.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from queue import Empty, SimpleQueue

import numpy as np

from bayesmix.core.params import GROUP, WAVE, Params
from bayesmix.core.priors import Priors
from bayesmix.core.symmetry import try_orders
from bayesmix.core.traits import Traits
from bayesmix.data.people.sample import Sample
from bayesmix.engines.kernel import useful_workers
from bayesmix.inference.climb import FINAL_TOLERANCE, MOST_CYCLES, Climber, Solution
from bayesmix.inference.draws import mean_memberships
from bayesmix.inference.levels import copied, in_order, is_crossed, loosely_tied_parts, separate_parts, uncrossed
from bayesmix.inference.quadrature import count_nodes, has_grid, quadrature_error, refine
from bayesmix.mixture import Members, Mixture
from bayesmix.tasks import Stream, current_task, derive_seed, run_tasks

DEFAULT_STARTS = 100
SAME_OPTIMUM = 0.01
_RANKING_TOLERANCE = 1e-5
_SEARCH_ROWS = 20_000
_SAME_SHARES = 0.02
# How much of a fresh class is in the blend that replaces one.
_NOVELTIES = (0.1, 0.4, 1.0)
# A maximum is spurious if its log posterior density is this far below another's.
_DECISIVE = 10.0
# With this many people a parameter, chance patterns hardly outweigh real classes, so the likelihood alone decides.
_AMPLE = 5
# Climbs with traits are slow, so they get this part of the starts, beside the best few solutions without.
_COST_OF_TRAITS, _PLAIN_LEADERS, _STARTS_OF_TRAITS_ALONE = 5, 3, 15
# The error of a grid, for one person, beyond which the search is repeated on a finer one.
_MISLEADING = 0.03
# The part of a default search that one climb is, for the progress bar.
_A_CLIMB = 1 / 400


@dataclass(frozen=True)
class Maximum:
    """The best solution, with the classes of each kind by falling share.

    `mixture` has the unselected items as common ones, and `margins` says by how much each item's gain beat its
    penalty. `rivals` are other optima that fit almost as well, and `denser` those that fit worse but have a
    higher posterior density. `passed_over` is how much higher the log-likelihood of a spurious maximum was.
    """

    mixture: Mixture
    point: Params
    loglik: float
    settled: bool
    n_starts: int
    n_at_best: int
    rivals: list[Params]
    margins: np.ndarray | None
    denser: list[Params] = field(default_factory=list)
    passed_over: float = 0.0


class _Search:
    def __init__(self, mixture: Mixture, sample: Sample, penalty: float, n_jobs: int | None, label: str | None) -> None:
        self.mixture, self.sample, self.penalty = mixture, sample, penalty
        self.n_jobs, self.label, self.n_starts = n_jobs, label, 0
        self._workers = useful_workers(mixture, sample.rows, n_jobs)
        # Binding a kernel costs as much as several climbs, so a batch leaves its climber for the next.
        self._idle: SimpleQueue[Climber] = SimpleQueue()

    def climb_all(self, starts: list[Params], cycles: int, tolerance: float) -> list[Solution]:
        def climb_batch(batch: list[Params]) -> list[Solution]:
            try:
                climber = self._idle.get_nowait()
            except Empty:
                climber = Climber(self.mixture, self.sample, self.penalty)
            solutions = []
            for some in itertools.batched(batch, climber.starts_at_once):
                current_task().advance(_A_CLIMB * len(some))
                solutions += climber.climb_each(list(some), cycles, tolerance)
            self._idle.put(climber)
            return solutions

        size = -(-len(starts) // (1 if self._workers == 1 and self.label is None else 4 * self._workers))
        batches = [starts[at : at + size] for at in range(0, len(starts), size)]
        done = run_tasks(climb_batch, batches, n_jobs=self._workers, label=self.label, where="here")
        return [solution for batch in done for solution in batch]

    def race(self, starts: Params, least_leaders: int = 3) -> list[Solution]:
        """Run every start briefly and the leaders to convergence, going on while all of those degenerate."""
        entrants = list(starts.each())
        self.n_starts += starts.count
        # Small tables converge slowly but cheaply, so they are screened for longer.
        cycles = int(np.clip(150_000 // (len(self.sample) * self.mixture.n_params), 8, 60))
        screened = sorted(self.climb_all(entrants, cycles, _RANKING_TOLERANCE), key=lambda s: s.rank)
        n_leaders = max(least_leaders, starts.count // 6)
        finished: list[Solution] = []
        for leaders in itertools.islice(itertools.batched(_varied(screened), n_leaders), 3):
            finished += self.climb_all([leader.point for leader in leaders], MOST_CYCLES // 10, _RANKING_TOLERANCE)
            screened = [other for other in screened if other not in leaders]
            if sum(not solution.degenerate for solution in finished) * 2 >= n_leaders:
                break
        return finished + [other for other in screened if other.settled]

    def random_starts(self, count: int, rng: np.random.Generator) -> Params:
        return random_starts(self.mixture, self.sample, count, rng)

    def from_random_starts(self, count: int, rng: np.random.Generator) -> list[Solution]:
        starts = self.random_starts(count, rng)
        if self.penalty:
            # From a random start no item would earn its penalty.
            unselecting = _Search(self.mixture, self.sample, 0.0, self.n_jobs, self.label)
            warmed = unselecting.climb_all(list(starts.each()), 2, _RANKING_TOLERANCE)
            starts = Params.stack([solution.point for solution in warmed])
        return self.race(starts)

    def from_simpler(self, starts: int, rng: np.random.Generator) -> list[Solution]:
        """Runs from the best solution of each simpler structure, which is in turn a start for the next."""
        # Spurious maxima abound once the parameters near the people in number. Until then a few starts will do.
        count = math.ceil(starts * min(self.mixture.n_params / self.sample.n, 1) ** 2)
        found: dict[Members, Params] = {}
        for simple in self.mixture.simpler:
            search = _Search(simple, self.sample, 0.0, self.n_jobs, None)
            known = [simple.adopt(found[simpler.members]) for simpler in simple.simpler if simpler.members in found]
            entrants = Params.stack([*search.random_starts(count, rng).each(), *known])
            found[simple.members] = _best(search.race(entrants, 1)).point
        self.n_starts += len(found)
        return self.climb_all(list(map(self.mixture.adopt, found.values())), MOST_CYCLES // 10, _RANKING_TOLERANCE)

    def from_fewer_levels(self, starts: int, seed: int, rng: np.random.Generator) -> list[Solution]:
        """For free items: runs from the solution without any, and from each level's own if the levels are separate."""
        mixture, codebook = self.mixture, self.mixture.codebook
        plain, sample = mixture.with_free(()), dataclasses.replace(self.sample, rows=codebook.fold(self.sample.rows))
        guesses = [copied(mixture, plain, maximise(plain, sample, starts=-(-starts // 3), seed=seed).point)]
        if parts := separate_parts(mixture):
            # Random starts would have to find every part's best solution at once.
            joined = guesses[0].copy()
            shares = np.empty((len(codebook.axes.get(GROUP, [0])), codebook.n_waves, mixture.n_classes))
            for part in parts:
                found = maximise(plain.measurement, part.of(plain, sample), starts=starts, seed=seed).point
                joined.packed[part.owns(mixture)] = copied(mixture, plain, found).packed[part.owns(mixture)]
                shares[part.place.get(GROUP, slice(None)), part.place.get(WAVE, slice(None))] = found["share"]
            mixture.structure.restart(joined, shares, rng)
            guesses.append(joined)
        for guess in guesses:
            mixture.tidy(guess)
        self.n_starts += len(guesses)
        return self.climb_all(guesses, MOST_CYCLES // 10, _RANKING_TOLERANCE)

    def from_plain_classes(self, starts: int, rng: np.random.Generator) -> list[Solution]:
        """Runs from the best solutions without the traits."""
        plain = self.mixture.with_traits(Traits())
        search = _Search(plain, self.sample, 0.0, self.n_jobs, None)
        leaders = _distinct(search.from_random_starts(starts, rng), math.inf)[:_PLAIN_LEADERS]
        guesses = [guess_with_traits(self.mixture, plain, leader.point, self.sample, rng) for leader in leaders]
        self.n_starts += search.n_starts
        return self.climb_all(guesses, MOST_CYCLES // 10, _RANKING_TOLERANCE)

    def neighbours(self, leaders: list[Solution], count: int, rng: np.random.Generator) -> Params:
        """Copies of the leaders in which one class is replaced by a blend of another and a fresh one."""
        chosen = np.minimum(rng.geometric(0.5, count), len(leaders)) - 1
        starts, places = Params.stack([leaders[position].point for position in chosen]), self._places
        for start, fresh in zip(starts.each(), self.random_starts(count, rng).each()):
            shares = start["share"].copy()
            # Small classes are the likeliest to be dropped. `rng.choice` would take as long as a short climb.
            smallness = np.cumsum(1 / (shares + 0.05))
            dropped = smallness.searchsorted(rng.random() * smallness[-1])
            others = [k for k in range(len(shares)) if k != dropped]
            parent, novelty = others[rng.integers(len(others))], _NOVELTIES[rng.integers(len(_NOVELTIES))]
            blend = (1 - novelty) * start.packed[places[parent]] + novelty * fresh.packed[places[0]]
            start.packed[places[dropped]] = blend
            shares[dropped] = shares[parent] = shares[parent] / 2
            self.mixture.structure.restart(start, shares / shares.sum(), rng)
        return starts

    @cached_property
    def _places(self) -> list[np.ndarray]:
        """Where each class's own parameters lie."""
        return [np.flatnonzero(self.mixture.layout.class_of == k) for k in range(self.mixture.n_classes)]

    def rearrangements(self, best: Solution) -> list[Solution]:
        """Runs from `best` with its classes in the places of those that the constraints make different."""
        if not self.mixture.likelihood_kinds.any():
            return []
        climber = Climber(self.mixture, self.sample, self.penalty)

        def attempt(order: np.ndarray) -> Solution:
            theta = self.mixture.unconstrain(best.point.permuted(order), margin=1e-3)
            return climber.climb(climber.kernel.constrain(theta), MOST_CYCLES // 10, _RANKING_TOLERANCE)

        found = try_orders(self.mixture.likelihood_kinds, attempt, _height)
        self.n_starts += len(found)
        return found

    def around_the_best(self, solutions: list[Solution], starts: int, rng: np.random.Generator) -> list[Solution]:
        """These and the runs from their neighbours, in rounds until several have found nothing better."""
        solutions, best = list(solutions), _best(solutions)
        # A search with few starts is meant to be quick, so it gives up sooner.
        patience, fruitless = min(1 + starts // 30, 6), 0
        for _ in range(3 * patience):
            solutions += self.race(self.neighbours(_distinct(solutions, math.inf), -(-starts // 2), rng))
            if (leader := _best(solutions)).objective > best.objective + SAME_OPTIMUM:
                solutions += self.rearrangements(leader)
            former, best = best, _best(solutions)
            # Degenerate solutions are countless, and a higher one is no better an answer.
            fruitless = fruitless + 1 if abs(best.objective - former.objective) < SAME_OPTIMUM or best.degenerate else 0
            if fruitless == patience or len(_distinct(solutions, math.inf)) == 1:
                break
        return solutions

    def with_like_labels(self, solutions: list[Solution], slack: float, rng: np.random.Generator) -> list[Solution]:
        """Those in which like classes have one label at all levels, unless they are `slack` below the best."""
        mixture, best = self.mixture, _best(solutions)
        if not (parts := loosely_tied_parts(mixture)):
            return solutions
        found = []
        if is_crossed(mixture, best.point, parts):
            found = self.climb_all([uncrossed(mixture, best.point, parts, rng)], MOST_CYCLES // 10, _RANKING_TOLERANCE)
            found += self.rearrangements(found[0])
        finite = (solution for solution in (*solutions, *found) if np.isfinite(solution.objective))
        alike = [solution for solution in finite if not is_crossed(mixture, solution.point, parts)]
        if alike and _best(alike).degenerate <= best.degenerate and _best(alike).objective > best.objective - slack:
            return alike
        return solutions


def random_starts(mixture: Mixture, sample: Sample, count: int, rng: np.random.Generator) -> Params:
    # Flattening the weights lets rare patterns seed a class too.
    chances = np.sqrt(sample.weights) / np.sqrt(sample.weights).sum()
    seeds = sample.rows[rng.choice(len(chances), count * mixture.n_classes, p=chances)]
    return mixture.start(seeds, rng.uniform(0.05, 1, count), sample, rng)


def guess_with_traits(
    mixture: Mixture, plain: Mixture, solution: Params, sample: Sample, rng: np.random.Generator
) -> Params:
    """A solution without the traits, with loadings along what its classes leave."""
    assert mixture.traits
    guess = random_starts(mixture, sample, 1, rng).at(0)
    for name in solution.layout.dims:
        guess[name][...] = solution[name]
    mixture.traits.start_beside(guess, sample, mean_memberships(plain, sample.rows, solution), rng)
    return guess


def _best(solutions: list[Solution]) -> Solution:
    return min(solutions, key=lambda solution: solution.rank)


def _height(solution: Solution) -> float:
    return -solution.rank[-1] if np.isfinite(solution.objective) else -math.inf


def maximise(
    mixture: Mixture,
    sample: Sample,
    *,
    starts: int = DEFAULT_STARTS,
    seed: int,
    select_items: bool = False,
    guess: Params | None = None,
    tolerance: float = FINAL_TOLERANCE,
    most_nodes: float = math.inf,
    n_jobs: int | None = 1,
    label: str | None = None,
) -> Maximum:
    """The best solution that is neither degenerate nor spurious, if any run finds one. `guess` is one more start.

    If a trait needs more than `most_nodes`, the search is given up, and the solution has a grid with more than that.
    """
    rng = np.random.default_rng(derive_seed(seed, Stream.EM_STARTS))
    penalty = 0.0
    if select_items and mixture.n_classes > 1:
        penalty = 0.5 * sample.design_effect * np.log(max(sample.n / sample.design_effect, 2))
    if mixture.n_classes == 1:
        starts = min(starts, _STARTS_OF_TRAITS_ALONE) if mixture.traits else 1
    part = sample.thinned(_SEARCH_ROWS, rng)
    # In a thinned sample, noise is as much louder as the sample is smaller.
    search = _Search(mixture, part, penalty * len(sample) / len(part), n_jobs, label)
    solutions, asked = [], starts
    if mixture.assumptions.traits.count and not mixture.assumptions.traits.is_located:
        solutions = search.from_plain_classes(starts, rng)
    if mixture.traits:
        starts = -(-starts // _COST_OF_TRAITS)
    solutions += search.from_random_starts(starts, rng)
    if guess is not None:
        solutions += search.climb_all([guess], MOST_CYCLES, _RANKING_TOLERANCE)
    if mixture.codebook.copies and mixture.n_classes > 1:
        solutions += search.from_fewer_levels(starts, seed, rng)
    offered = []
    # While items are being selected, solutions belong to different models, whose densities do not compare.
    if (
        mixture.simpler
        and not mixture.traits
        and mixture.n_classes > 1
        and sample.n < _AMPLE * mixture.n_params
        and not penalty
    ):
        offered = search.from_simpler(starts, np.random.default_rng(derive_seed(seed, Stream.EM_STARTS, 1)))
    solutions += offered
    solutions += search.rearrangements(_best(solutions))
    if not np.isfinite(_best(solutions).objective):
        raise FloatingPointError("EM found no finite log-likelihood. Check the data for extreme values.")
    if mixture.n_classes > 1:
        solutions = search.around_the_best(solutions, starts, rng)
    solutions = search.with_like_labels(solutions, _DECISIVE * sample.design_effect * len(sample) / len(part), rng)
    best, offered = _best(solutions), [solution for solution in offered if solution in solutions]
    sound, *denser = _sound(mixture, part, solutions, offered)
    n_at_best = sum(abs(solution.objective - sound.objective) < SAME_OPTIMUM for solution in solutions)
    n_leaders = 3 if part is sample else 2
    leaders = _distinct([solution for solution in solutions if solution.rank >= sound.rank])[:n_leaders]
    points = [leader.point for leader in leaders]
    if has_grid(mixture):
        # On a grid that is far too coarse, nodes act as classes, and solutions are ranked by how well they use them.
        is_misled = quadrature_error(mixture, part, points[0]) > _MISLEADING * math.sqrt(part.n)
        coarse, (mixture, points[0]) = mixture, refine(mixture, sample, points[0], most_nodes=most_nodes)
        if count_nodes(mixture) > most_nodes:
            return _conclude(mixture, sample, penalty, [dataclasses.replace(sound, point=points[0])], 0, 0)
        if is_misled and mixture is not coarse and mixture.n_classes > 1:
            again = {"starts": asked, "seed": seed, "guess": points[0], "tolerance": tolerance}
            return maximise(mixture, sample, **again, most_nodes=most_nodes, n_jobs=n_jobs, label=label)  # type: ignore[arg-type]
    final = _Search(mixture, sample, penalty, n_jobs, label).climb_all(points, MOST_CYCLES, tolerance)
    maximum = _conclude(mixture, sample, penalty, _distinct(final), search.n_starts, n_at_best)
    return dataclasses.replace(
        maximum, denser=[solution.point for solution in denser], passed_over=best.objective - sound.objective
    )


def _sound(mixture: Mixture, sample: Sample, solutions: list[Solution], offered: list[Solution]) -> list[Solution]:
    """The likeliest solution that is not spurious, then any with a higher posterior density.

    The leaders are judged against the solutions that simpler structures `offered`, unless those all led to the best.
    """
    leaders = _distinct(solutions, math.inf)[:3]
    if len(_distinct([leaders[0], *offered], math.inf)) == 1:
        return leaders[:1]
    judged = _distinct([*leaders, *offered], math.inf)
    # The default priors judge, so that a maximum-likelihood estimate never depends on the user's.
    neutral = dataclasses.replace(mixture, assumptions=dataclasses.replace(mixture.assumptions, priors=Priors()))
    climber = Climber(neutral, sample)
    heights = np.array([climber.posterior_height(solution.point) for solution in judged])
    first = int(np.argmax(heights >= heights.max() - _DECISIVE))
    return [judged[first], *(judged[at] for at in np.flatnonzero(heights > heights[first]))]


def _varied(ranked: list[Solution]) -> Iterator[Solution]:
    """Pass over runs that, by their shares, are heading where three better ones already are."""
    shares = np.sort(Params.stack([solution.point for solution in ranked])["share"])
    n_better = np.zeros(len(ranked), int)
    for position, solution in enumerate(ranked):
        if n_better[position] < 3:
            n_better += np.abs(shares - shares[position]).max(axis=1) < _SAME_SHARES
            yield solution


def _distinct(solutions: list[Solution], within: float = 2.0) -> list[Solution]:
    """One solution for each optimum whose log-likelihood is `within` that of the best, best first."""
    best, *others = sorted(solutions, key=lambda solution: solution.rank)
    kept = [best]
    for other in others:
        is_new = kept[-1].objective - other.objective > SAME_OPTIMUM
        if is_new and other.degenerate == best.degenerate and best.objective - other.objective < within:
            kept.append(other)
    return kept


def _conclude(
    mixture: Mixture, sample: Sample, penalty: float, leaders: list[Solution], n_starts: int, n_at_best: int
) -> Maximum:
    climber = Climber(mixture, sample, penalty)
    point = in_order(mixture, climber.climb(leaders[0].point, cycles=1).point, sample)
    loglik = float(climber.kernel.log_likelihoods(point) @ sample.units.weights)
    margins, rivals = None, [leader.point for leader in leaders[1:]]
    if penalty:
        margins = np.concatenate([binding.margins for binding in climber.kernel.bindings])
        common = (name for name, margin in zip(mixture.codebook.names, margins) if margin <= 0)
        mixture, rivals = mixture.with_common(common), []
    return Maximum(mixture, point, loglik, leaders[0].settled, n_starts, n_at_best, rivals, margins)
