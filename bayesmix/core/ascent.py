"""L-BFGS, for whatever has a gradient but no closed-form step.

The search is told the height at each point that it proposes. So one compiled routine serves both the kernel, where a
step in Python would cost many gradients, and objectives written in Python.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numba import types

from bayesmix.native import Fields, Record, copy, entry, helper, is_finite, layout, matrix, vector
from bayesmix.tasks import stop_if_abandoned

type Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]

GOING_ON, SETTLED, OUT_OF_STEPS = range(3)
_MEMORY, _MOST_TRIALS, _IDLE_STEPS = 12, 20, 3
_LONGEST_BLIND_MOVE = 3.0
# `theta` is the highest point so far, and `trial` the one to evaluate next. The last `moves`, with their `changes` of
# gradient and their `curvatures`, stand in for the Hessian. `promise` is the slope along `direction`.
SEARCH = layout(
    "theta slope trial direction variances moves changes curvatures weights steps_left n_moves n_trials n_idle",
    "height length promise tolerance longest_move",
)


@dataclass(frozen=True, eq=False)
class Peak:
    theta: np.ndarray
    height: float
    settled: bool


class Search(Record):
    """From `start`, until three steps in a row gain less than `tolerance`. `variances` are about the parameters'."""

    def __init__(
        self, start: np.ndarray, variances: np.ndarray, steps: int, tolerance: float, longest_move: float = np.inf
    ) -> None:
        self.theta, self.trial = np.array([start, start], float)
        vectors: dict[str, np.ndarray] = {name: np.zeros(len(start)) for name in ("slope", "direction")}
        vectors |= {name: np.zeros((_MEMORY, len(start))) for name in ("moves", "changes")}
        vectors |= {name: np.zeros(_MEMORY) for name in ("curvatures", "weights")}
        counts = dict.fromkeys(("n_moves", "n_trials", "n_idle", "length", "promise"), 0)
        limits = {"steps_left": steps, "tolerance": tolerance, "longest_move": longest_move}
        points = {"theta": self.theta, "trial": self.trial, "height": -np.inf, "variances": variances}
        super().__init__(SEARCH, **vectors, **counts, **limits, **points)

    def peak(self, status: int) -> Peak:
        return Peak(self.theta, float(self.fields["height"]), status == SETTLED)


@helper
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@helper
def _aim(search: Fields) -> None:
    """Choose a direction by the two-loop recursion, from the diagonal `variances`, and a first length along it."""
    direction, variances, moves = vector(search.direction), vector(search.variances), matrix(search.moves)
    changes, curvatures, weights = matrix(search.changes), vector(search.curvatures), vector(search.weights)
    count, factor, farthest = search.n_moves, 1.0, 1e-300
    copy(direction, vector(search.slope))
    for step in range(count - 1, max(count - _MEMORY, 0) - 1, -1):
        m = step % _MEMORY
        weights[m] = weight = _dot(moves[m], direction) / curvatures[m]
        for i in range(len(direction)):
            direction[i] -= weight * changes[m, i]
    if count:
        last, bend = (count - 1) % _MEMORY, 0.0
        for i in range(len(direction)):
            bend += variances[i] * changes[last, i] ** 2
        factor = curvatures[last] / bend
    for i in range(len(direction)):
        direction[i] *= factor * variances[i]
    for step in range(max(count - _MEMORY, 0), count):
        m = step % _MEMORY
        weight = weights[m] - _dot(changes[m], direction) / curvatures[m]
        for i in range(len(direction)):
            direction[i] += weight * moves[m, i]
    for i in range(len(direction)):
        farthest = max(farthest, abs(direction[i]))
    longest = search.longest_move if count else _LONGEST_BLIND_MOVE
    search.promise, search.length = _dot(vector(search.slope), direction), min(1.0, longest / farthest)
    search.n_trials, search.steps_left = 0, search.steps_left - 1


@helper
def _remember(search: Fields, gradient: np.ndarray) -> None:
    theta, trial, slope, curvature = vector(search.theta), vector(search.trial), vector(search.slope), 0.0
    for i in range(len(theta)):
        curvature += (trial[i] - theta[i]) * (slope[i] - gradient[i])
    # A move through a convex stretch says nothing of the peak's shape.
    if curvature > 1e-10 * search.length * search.promise:
        m = search.n_moves % _MEMORY
        search.n_moves += 1
        vector(search.curvatures)[m] = curvature
        for i in range(len(theta)):
            matrix(search.moves)[m, i], matrix(search.changes)[m, i] = trial[i] - theta[i], slope[i] - gradient[i]


@helper
def advance(search: Fields, height: float, gradient: np.ndarray) -> int:
    """Take the height and the gradient at `trial`, and put the next point there unless the search is over."""
    gain, is_first = height - search.height, search.length == 0
    search.n_trials += 1
    if gain >= 1e-4 * search.length * search.promise and is_finite(height + _dot(gradient, gradient)):
        _remember(search, gradient)
        copy(vector(search.theta), vector(search.trial))
        copy(vector(search.slope), gradient)
        search.height = height
        search.n_idle = search.n_idle + 1 if gain <= search.tolerance + 1e-14 * abs(height) else 0
        if search.n_idle == _IDLE_STEPS:
            return SETTLED
        _aim(search)
    elif is_first:
        return OUT_OF_STEPS
    elif search.n_trials < _MOST_TRIALS:
        search.length *= 0.3
    elif search.n_moves:
        # What is remembered may mislead, so try the gradient alone.
        search.n_moves = 0
        _aim(search)
    else:
        return SETTLED
    for i in range(len(gradient)):
        vector(search.trial)[i] = vector(search.theta)[i] + search.length * vector(search.direction)[i]
    return GOING_ON if search.steps_left >= 0 else OUT_OF_STEPS


@entry(SEARCH, types.float64, types.float64[::1])
def _advance(search: Fields, height: float, gradient: np.ndarray) -> int:
    return advance(search, height, gradient)


def ascend(
    objective: Objective, start: np.ndarray, steps: int, tolerance: float, scales: np.ndarray | float = 1.0
) -> Peak:
    """Climb an objective in Python. `scales` are about the parameters' standard errors."""
    search, status = Search(start, np.full(len(start), np.square(scales), float), steps, tolerance), GOING_ON
    while status == GOING_ON:
        stop_if_abandoned()
        height, gradient = objective(search.trial.copy())
        status = _advance(search.fields, float(height), np.array(gradient, float))
    return search.peak(status)
