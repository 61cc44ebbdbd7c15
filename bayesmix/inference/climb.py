"""One run of accelerated EM from one start."""

from dataclasses import dataclass

import numpy as np
from numba import types

from bayesmix.data.sample import Sample
from bayesmix.families.mixture import Mixture
from bayesmix.inference.kernel import COLLECT, CUBE, KERNEL, MAXIMISE, PREPARE, SCORE, Kernel, run, sweep
from bayesmix.native import Fields, copy, entry, helper, matrix
from bayesmix.tasks import stop_if_abandoned

# A cycle is three EM steps.
MOST_CYCLES, _CYCLES_A_CALL = 2000, 40
FINAL_TOLERANCE = 1e-10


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


@dataclass(frozen=True, eq=False)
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


class Climber:
    """Runs EM on one sample. `penalty` is the cost of a parameter where items are being selected."""

    def __init__(self, mixture: Mixture, sample: Sample, penalty: float = 0.0) -> None:
        self.kernel = Kernel(mixture, sample.rows, sample.weights)
        self._penalty = penalty
        self._n = sample.weights.sum()
        self._path = np.empty((3, *self.kernel.values.shape))

    def climb(self, values: np.ndarray, cycles: int = MOST_CYCLES, tolerance: float = FINAL_TOLERANCE) -> Solution:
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
