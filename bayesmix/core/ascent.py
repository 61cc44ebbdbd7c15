"""Quasi-Newton ascent, for whatever has a gradient but no closed-form step."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesmix.tasks import stop_if_abandoned

type Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Peak:
    theta: np.ndarray
    height: float
    settled: bool


def ascend(
    objective: Objective, start: np.ndarray, steps: int, tolerance: float, scales: np.ndarray | float = 1.0
) -> Peak:
    """Climb until a step gains less than `tolerance`. `scales` are about the parameters' standard errors."""
    from scipy.optimize import fmin_l_bfgs_b

    first = objective(start)[0]
    if not np.isfinite(first):
        return Peak(start, -np.inf, False)

    def loss(moved: np.ndarray) -> tuple[float, np.ndarray]:
        stop_if_abandoned()
        height, gradient = objective(start + scales * moved)
        if not np.isfinite(height + gradient.sum()):
            # A finite wall makes the line search step back, where infinity would end it.
            return abs(first) - first + 1e3, np.zeros(len(start))
        return -height, -scales * gradient

    factor = max(tolerance / max(abs(first), 1) / np.finfo(float).eps, 10)
    moved, lowest, report = fmin_l_bfgs_b(loss, np.zeros(len(start)), m=15, factr=factor, pgtol=1e-9, maxiter=steps)
    return Peak(start + scales * moved, -lowest, report["warnflag"] != 1)
