"""Runs of accelerated EM, each from one start."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import types

from bayesmix.core.ascent import GOING_ON, SEARCH, SETTLED, Search, advance
from bayesmix.core.params import Params
from bayesmix.data.people.sample import Sample
from bayesmix.engines.kernel import FOR_GRADIENTS, Kernel, pass_cost
from bayesmix.engines.passes import COLLECT, KERNEL, MATRIX, MAXIMISE, PREPARE, SCORE, VECTOR, log_posterior, run, sweep
from bayesmix.mixture import Mixture
from bayesmix.native import Fields, copy, entry, helper, vector
from bayesmix.tasks import stop_if_abandoned

# A cycle is three EM steps.
MOST_CYCLES, _CYCLES_A_CALL = 2000, 40
_POINTS_A_CALL = 400
# Small samples climb many starts in one call, so that threads seldom wait for the GIL. In units of `pass_cost`.
_COST_A_CALL = 5_000_000
# In log odds or z-scores. A longer move could land where the likelihood is flat.
_LONGEST_MOVE = 3.0
_STEPS_TO_MODE, _MODE_TOLERANCE = 200, 0.01
FINAL_TOLERANCE = 1e-10


@helper
def _em_step(kernel: Fields) -> tuple[float, float]:
    """The log-likelihood before the step, and the selection penalty after it."""
    return sweep(kernel), run(kernel, MAXIMISE)


@helper
def _climb(kernel: Fields, path: np.ndarray, cycles: int, tolerance: float) -> tuple[float, bool]:
    """EM with squared extrapolation (Varadhan and Roland 2008). Returns the objective, and if it settled."""
    values = vector(kernel.params)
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
        for c in range(len(values)):
            speed += (path[1, c] - path[0, c]) ** 2
            bend += (path[2, c] - 2 * path[1, c] + path[0, c]) ** 2
        reach = max(1.0, min(np.sqrt(speed / bend), longest))
        for c in range(len(values)):
            first, second, third = path[0, c], path[1, c], path[2, c]
            leap = first + 2 * reach * (second - first) + reach * reach * (third - 2 * second + first)
            # Values that head for zero stay where EM put them; overshooting would waste the whole leap.
            values[c] = third if first == third or (0 < third < 1e-3 and leap < 0.1 * third) else leap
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


@entry(KERNEL, MATRIX, MATRIX, VECTOR, types.boolean[::1], types.int64, types.float64)
def _climb_unsettled(
    kernel: Fields,
    path: np.ndarray,
    points: np.ndarray,
    objectives: np.ndarray,
    settled: np.ndarray,
    cycles: int,
    tolerance: float,
) -> None:
    for at in range(len(points)):
        if not settled[at]:
            copy(vector(kernel.params), points[at])
            objectives[at], settled[at] = _climb(kernel, path, cycles, tolerance)
            copy(points[at], vector(kernel.params))


@entry(KERNEL, SEARCH)
def _ascend(kernel: Fields, search: Fields) -> int:
    for _ in range(_POINTS_A_CALL):
        copy(vector(kernel.theta), vector(search.trial))
        status = advance(search, log_posterior(kernel), vector(kernel.gradient))
        if status != GOING_ON:
            return status
    return GOING_ON


@dataclass(frozen=True, eq=False)
class Solution:
    """Where one run ended. `objective` is the log-likelihood of the z-scores, less any selection penalty."""

    point: Params
    objective: float
    settled: bool
    degenerate: bool

    @cached_property
    def rank(self) -> tuple[bool, bool, float]:
        valid = bool(np.isfinite(self.objective))
        return not valid, self.degenerate, -self.objective if valid else 0.0


class Climber:
    """Runs EM on one sample. `penalty` is the cost of a parameter where items are being selected.

    Where a parameter has no closed-form M step, an optimiser would be needed inside every step. It is quicker to give
    that optimiser the likelihood itself, whose gradient the E step supplies, between runs of EM on the rest.
    """

    def __init__(self, mixture: Mixture, sample: Sample, penalty: float = 0.0) -> None:
        self.kernel = Kernel(mixture, sample.rows, sample.weights)
        self.kernel.penalty[:] = penalty
        self._mixture, self._sample, self._n = mixture, sample, sample.weights.sum()
        self._path = np.empty((3, mixture.layout.size))

    @cached_property
    def starts_at_once(self) -> int:
        """As many as `climb_each` is quick to be done with."""
        if not self._mixture.has_m_step:
            return 1
        return 1 + int(_COST_A_CALL // pass_cost(self._mixture, self._sample.rows))

    def climb(self, start: Params, cycles: int = MOST_CYCLES, tolerance: float = FINAL_TOLERANCE) -> Solution:
        return self.climb_each([start], cycles, tolerance)[0]

    def climb_each(self, starts: list[Params], cycles: int, tolerance: float) -> list[Solution]:
        mixture, kernel = self._mixture, self.kernel
        if mixture.traits:
            # A start may break an anchor's constraint, or give located classes their own items, and so lie too high.
            starts = [kernel.constrain(mixture.unconstrain(start, margin=1e-10)) for start in starts]
        points = Params(mixture.layout, np.array([start.packed for start in starts]))
        objectives, settled = np.full(len(starts), np.nan), np.zeros(len(starts), bool)
        if mixture.has_m_step:
            objectives, settled = self._run_em(points, cycles, tolerance)
        # EM only creeps towards a maximum at infinity, as where ordered answers part the classes completely.
        if not mixture.has_m_step or (cycles == MOST_CYCLES and not kernel.penalty[0]):
            for at in np.flatnonzero(~settled):
                objectives[at], settled[at] = self._alternate(points.at(at), cycles, tolerance)
        is_valid = np.isfinite(objectives) & np.isfinite(points.packed).all(axis=1)
        objectives[~is_valid], degenerate = np.nan, ~is_valid
        if is_valid.any():
            valid = points.at(is_valid)
            mixture.tidy(valid)
            if mixture.fits_each_level_a_covariance:
                mixture.structure.complete(valid, self._sample)
            points.packed[is_valid], degenerate[is_valid] = valid.packed, mixture.are_degenerate(valid, self._n)
        return list(map(Solution, points.each(), objectives.tolist(), settled.tolist(), degenerate.tolist()))

    def _run_em(self, points: Params, cycles: int, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        """Move the points in place. Returns their objectives, and which have settled."""
        fields = self.kernel.linked(PREPARE, SCORE, COLLECT, MAXIMISE)
        objectives, settled = np.empty(points.count), np.zeros(points.count, bool)
        for done in range(0, cycles, _CYCLES_A_CALL):
            stop_if_abandoned()
            this_call = min(_CYCLES_A_CALL, cycles - done)
            _climb_unsettled(fields, self._path, points.flat.packed, objectives, settled, this_call, tolerance)
            if settled.all():
                break
        return objectives, settled

    def _alternate(self, point: Params, cycles: int, tolerance: float) -> tuple[float, bool]:
        """Move the point in place, by the optimiser and EM in turn."""
        (objective,), (settled,) = self._run_em(point, 1, tolerance)
        # EM reaches a bound that the optimiser only nears, and may so open the way for it again.
        for _ in range(1 + cycles // 100):
            if not np.isfinite(point.packed).all():
                return np.nan, False
            former, before, theta = objective, point.packed.copy(), self._mixture.unconstrain(point, margin=1e-10)
            with self.kernel.restricted(prior=False):
                optimised = self._ascend(theta, 3 * cycles, tolerance)
            point.packed[:] = self.kernel.constrain(theta).packed
            (objective,), (settled,) = self._run_em(point, cycles if optimised else 1, tolerance)
            if objective < former:
                # Moving off a boundary can cost more than the steps regain, as with answers that exclude each other.
                point.packed[:] = before
                return former, True
            if not objective - former > 1e3 * tolerance + 1e-11 * abs(objective):
                return objective, True
        return objective, settled and optimised

    def _ascend(self, theta: np.ndarray, steps: int, tolerance: float) -> bool:
        """Move `theta` up the kernel's density, and return whether it settled."""
        information = self.kernel.information(theta, np.random.default_rng(0), probes=10)
        variances = 1 / (1 + np.nan_to_num(information))
        search, status = Search(theta, variances, steps, tolerance, _LONGEST_MOVE), GOING_ON
        while status == GOING_ON:
            stop_if_abandoned()
            status = _ascend(self.kernel.linked(*FOR_GRADIENTS), search.fields)
        theta[:] = search.theta
        return status == SETTLED

    def _nearest_mode(self, point: Params) -> np.ndarray:
        """Of the posterior. The solution itself may lie where the prior is zero."""
        theta = self._mixture.unconstrain(point, margin=min(0.01, 1 / self._n))
        self._ascend(theta, _STEPS_TO_MODE, _MODE_TOLERANCE)
        return theta

    def posterior_mode(self, point: Params) -> Params:
        return self.kernel.constrain(self._nearest_mode(point))

    def posterior_height(self, point: Params) -> float:
        """The log posterior density at the mode nearest a solution."""
        height = self.kernel.evaluate(self._nearest_mode(point))[0]
        return float(height) if np.isfinite(height) else -np.inf

    def refit(self, point: Params) -> Params:
        """Climb from an estimate for other data. One on a boundary would stay there, so it is moved inside."""
        theta = self._mixture.unconstrain(point, margin=1e-3)
        if not self.kernel.keeps_margins:
            self._ascend(theta, 30, 1e-3)
        return self.climb(self.kernel.constrain(theta), tolerance=1e-6).point
