"""Compiled log densities of one answer, with their slopes.

What depends only on the class's parameters and the shift is settled apart, once for all answers. A count's location is
its log mean.
"""

import math

import numpy as np

from bayesmix.core.block import IMPOSSIBLE
from bayesmix.native import digamma, helper, inlined, log_positive

HALF_LOG_TAU = math.log(2 * math.pi) / 2
# Below this a negative binomial is a Poisson, and its log-gammas would lose their digits.
LEAST_DISPERSION = 1e-7
# What an answer is: any ordinary value, one at a limit of a censored score, or a zero where there is a lump.
ORDINARY, AT_FLOOR, AT_CEILING, AT_ZERO = range(4)
# The transformation for skew is log(1 + skew z) / skew, but for a straight stretch of this half width through the
# logarithm's pole, so that every score is possible. A skew nearer to zero than the second number is moved off it.
POLE, LEAST_SKEW = 1 / 30, 1e-5
_ASINH_AT_ONE, _UNIT_SLOPE = math.asinh(1 / POLE), math.hypot(1, POLE)
# Over a narrower cell, a series gives the normal's mean density to 1e-9.
_NARROW = 0.25

type Settled = tuple[float, float, float, float, float]
# A log density, and its slopes in the location, the spread and the width of the answer's cell.
type Term = tuple[float, float, float, float]


@inlined
def settle_count(mean: float, dispersion: float) -> Settled:
    if dispersion == 0:
        return mean, log_positive(mean + IMPOSSIBLE), -mean, 1.0, 0.0
    size, damping = 1 / dispersion, 1 / (1 + dispersion * mean)
    log_odds = log_positive(dispersion * mean * damping + IMPOSSIBLE)
    return mean, log_odds, -np.log1p(dispersion * mean) * size, damping, size


@helper
def count(answer: float, settled: Settled) -> Term:
    """A Poisson or negative binomial, without the answer's factorial and its `rise` from zero."""
    mean, log_odds, at_zero, damping, size = settled
    slope = (answer - mean) * damping
    return at_zero + answer * log_odds, slope, (slope - at_zero) * size, 0.0


@inlined
def rise(lower: float, upper: float, size: float) -> float:
    """How much the part of a negative binomial that no shift moves grows between two counts."""
    if upper == lower + 1:
        return log_positive(lower + size)
    return math.lgamma(upper + size) - math.lgamma(lower + size) if upper > lower else 0.0


@inlined
def rise_slope(lower: float, upper: float, size: float) -> float:
    """In the size, which is 1 / dispersion."""
    if upper == lower + 1:
        return 1 / (lower + size)
    return digamma(upper + size) - digamma(lower + size) if upper > lower else 0.0


@helper
def settle_normal(mean: float, sd: float) -> Settled:
    return mean, 1 / sd, -log_positive(sd) - HALF_LOG_TAU, 0.0, 0.0


@helper
def _log_cdf(z: float) -> float:
    if z > -30:
        return np.log(0.5 * math.erfc(-z / math.sqrt(2)))
    q = 1 / (z * z)
    return -z * z / 2 - HALF_LOG_TAU - np.log(-z) + np.log1p(-q * (1 - q * (3 - q * (15 - q * 105))))


@helper
def normal(answer: float, settled: Settled) -> Term:
    mean, precision, log_peak, _, _ = settled
    z = (answer - mean) * precision
    return log_peak - z * z / 2, z * precision, (z * z - 1) * precision, 0.0


@helper
def _wide_cell(z: float, h: float) -> tuple[float, float, float]:
    """The log of a standard normal's mean density within h / 2 of z, and its slopes in both."""
    # Mirrored into the lower tail, where probabilities keep their digits.
    near, far = h / 2 - abs(z), -h / 2 - abs(z)
    log_chance = _log_cdf(near)
    log_chance += np.log(-np.expm1(_log_cdf(far) - log_chance))
    at_near = np.exp(-near * near / 2 - HALF_LOG_TAU - log_chance)
    at_far = at_near * np.exp(-h * abs(z))
    return log_chance - np.log(h), np.sign(z) * (at_far - at_near), (at_near + at_far) / 2 - 1 / h


@inlined
def normal_cell(middle: float, width: float, settled: Settled) -> Term:
    """The mean density over a cell."""
    mean, precision, log_peak, _, _ = settled
    z, h = (middle - mean) * precision, width * precision
    if h * (1 + abs(z)) < _NARROW:
        second, fourth = (z * z - 1) / 24, (2 - z * z * (4 + z * z)) / 2880
        value = h * h * (second + h * h * fourth) - z * z / 2
        in_z, in_h = z * (h * h * (1 / 12 - h * h * (2 + z * z) / 720) - 1), h * (2 * second + 4 * h * h * fourth)
    else:
        value, in_z, in_h = _wide_cell(z, h)
        value += HALF_LOG_TAU
    return log_peak + value, -in_z * precision, -(1 + z * in_z + h * in_h) * precision, in_h * precision


@helper
def normal_tail(limit: float, sign: float, settled: Settled) -> Term:
    """The probability below a limit or, with a sign of -1, above it."""
    mean, precision, _, _, _ = settled
    z = sign * (limit - mean) * precision
    value = _log_cdf(z)
    hazard = np.exp(-z * z / 2 - HALF_LOG_TAU - value) * precision
    return value, -sign * hazard, -z * hazard, 0.0


@helper
def with_lump(term: Term, lump: float) -> Term:
    """The term of a zero, from the one that it has without a lump. The last slope is in the lump's log odds."""
    rest = (1 - lump) * np.exp(term[0])
    part = rest / (lump + rest)
    return np.log(lump + rest), part * term[1], part * term[2], 1 - lump - part


@inlined
def off_zero(skew: float) -> float:
    """The transformation divides by the skew."""
    return skew + 2 * LEAST_SKEW if abs(skew) < LEAST_SKEW else skew


@inlined
def straighten(z: float, skew: float) -> tuple[float, float]:
    """The transformation for skew, and its slope in the skew."""
    inner = 1 + skew * z
    root = np.sqrt(inner * inner + POLE * POLE)
    value = (math.copysign(log_positive((abs(inner) + root) / POLE), inner) - _ASINH_AT_ONE) * _UNIT_SLOPE / skew
    return value, (z * _UNIT_SLOPE / root - value) / skew


@inlined
def log_stretch(z: float, skew: float) -> tuple[float, float]:
    """The log of that transformation's slope in z, and its own slope in the skew."""
    inner = 1 + skew * z
    square = inner * inner + POLE * POLE
    return -log_positive(square / _UNIT_SLOPE**2) / 2, -inner * z / square
