"""L-BFGS on the kernel's log density, compiled because a step in Python would cost many gradients."""

import numpy as np
from numba import types

from bayesmix.engines.passes import KERNEL, MATRIX, VECTOR, log_posterior
from bayesmix.native import Fields, copy, entry, helper, is_finite, vector

MEMORY = 12
# Scratch has the remembered moves, their changes of gradient, then these rows.
_SLOPE, _DIRECTION, _NUMBERS = range(2 * MEMORY, 2 * MEMORY + 3)
_LONGEST_MOVE = 3.0


def scratch_for(n_params: int) -> np.ndarray:
    return np.zeros((_NUMBERS + 1, max(n_params, 2 * MEMORY)))


@helper
def _dot(left: np.ndarray, right: np.ndarray, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += left[i] * right[i]
    return total


@helper
def _choose_direction(scratch: np.ndarray, variances: np.ndarray, count: int) -> None:
    """The two-loop recursion, from the diagonal `variances`."""
    n, direction, numbers = len(variances), scratch[_DIRECTION], scratch[_NUMBERS]
    copy(direction, scratch[_SLOPE])
    for step in range(count - 1, max(count - MEMORY, 0) - 1, -1):
        m = step % MEMORY
        numbers[MEMORY + m] = weight = _dot(scratch[m], direction, n) / numbers[m]
        for i in range(n):
            direction[i] -= weight * scratch[MEMORY + m, i]
    factor = 1.0
    if count:
        last, bend = (count - 1) % MEMORY, 0.0
        for i in range(n):
            bend += variances[i] * scratch[MEMORY + last, i] ** 2
        factor = numbers[last] / bend
    for i in range(n):
        direction[i] *= factor * variances[i]
    for step in range(max(count - MEMORY, 0), count):
        m = step % MEMORY
        weight = numbers[MEMORY + m] - _dot(scratch[MEMORY + m], direction, n) / numbers[m]
        for i in range(n):
            direction[i] += weight * scratch[m, i]


@entry(KERNEL, VECTOR, VECTOR, MATRIX, types.int64, types.float64)
def ascend_kernel(
    kernel: Fields, start: np.ndarray, variances: np.ndarray, scratch: np.ndarray, steps: int, tolerance: float
) -> bool:
    """Move `start` uphill, and return whether three steps in a row gained less than `tolerance`."""
    theta, gradient, n = vector(kernel.theta), vector(kernel.gradient), len(start)
    slope, direction = scratch[_SLOPE], scratch[_DIRECTION]
    copy(theta, start)
    height = log_posterior(kernel)
    copy(slope, gradient)
    count, idle = 0, 0
    for _ in range(steps if is_finite(height) else 0):
        _choose_direction(scratch, variances, count)
        promise, farthest = _dot(slope, direction, n), 1e-300
        for i in range(n):
            farthest = max(farthest, abs(direction[i]))
        length, gain = min(1.0, _LONGEST_MOVE / farthest), -np.inf
        for _ in range(20):
            for i in range(n):
                theta[i] = start[i] + length * direction[i]
            gain = log_posterior(kernel) - height
            if gain >= 1e-4 * length * promise and is_finite(gain + _dot(gradient, gradient, n)):
                break
            length, gain = 0.3 * length, -np.inf
        if gain == -np.inf:
            if count == 0:
                return True
            count = 0
            continue
        curvature = 0.0
        for i in range(n):
            curvature += (theta[i] - start[i]) * (slope[i] - gradient[i])
        # A move through a convex stretch says nothing of the peak's shape.
        if curvature > 1e-10 * length * promise:
            m, count = count % MEMORY, count + 1
            scratch[_NUMBERS, m] = curvature
            for i in range(n):
                scratch[m, i], scratch[MEMORY + m, i] = theta[i] - start[i], slope[i] - gradient[i]
        copy(start, theta)
        copy(slope, gradient)
        height += gain
        idle = idle + 1 if gain <= tolerance + 1e-14 * abs(height) else 0
        if idle == 3:
            return True
    return False
