"""The compiled steps of the ordinal family.

With odds o = exp(threshold) and s = exp(location), P(answer <= c) = o / (o + s). The difference of two such terms is a
product, which keeps its digits.

`theta` has log(exp(gap) - 1) for each gap between two thresholds, then each item's levels: every class's location less
the threshold of the item's anchor cut. A class's answers depend on no other class's level, so the doubt about a small
class does not slow the sampler. An item that is not relevant has one level.
"""

import math

import numpy as np

from bayesmix.core.block import IMPOSSIBLE, Steps
from bayesmix.core.effect_prior import effects_prior
from bayesmix.families import lookup
from bayesmix.families.lookup import unpack_counts
from bayesmix.families.tabulated import TABLE_FIELDS, prepare_table
from bayesmix.native import LANES, Fields, cube, helper, index_vector, layout, matrix, step, vector

# By cut: its `odds`, the log of their rise from the cut before, and the slopes in its threshold and in that log.
# The M step works on one item at a time: its `people` by class and answer, its `cut_odds` and the classes' `shifts`.
RECORD = layout(
    f"{TABLE_FIELDS} stick threshold location location_z edges relevant anchors odds log_rises "
    "threshold_slopes rise_slopes people cut_odds shifts pressures",
    "concentration location_sd",
)
_LOG_IMPOSSIBLE = math.log(IMPOSSIBLE)
# Added to every count, so that an M step stays finite at a boundary.
_NOBODY, _SWEEPS = 1e-10, 4


@helper
def _first_level(block: Fields) -> int:
    """Its place in `theta`, after the gaps. Each item has one gap fewer than it has cuts."""
    return len(vector(block.odds)) - matrix(block.location).shape[1]


@helper
def _n_levels(block: Fields, j: int) -> int:
    return len(matrix(block.location)) if index_vector(block.relevant)[j] else 1


@helper
def _place_cuts(block: Fields, j: int, anchor_threshold: float) -> None:
    theta, edges, thresholds = vector(block.theta), index_vector(block.edges), vector(block.threshold)
    first, end = edges[j] - j, edges[j + 1] - j - 1
    thresholds[first] = 0.0
    for cut in range(first + 1, end):
        thresholds[cut] = thresholds[cut - 1] + np.log1p(np.exp(theta[cut - j - 1]))
    offset = anchor_threshold - thresholds[first + index_vector(block.anchors)[j]]
    for cut in range(first, end):
        thresholds[cut] += offset
        log_rise = thresholds[cut] if cut == first else thresholds[cut - 1] + theta[cut - j - 1]
        vector(block.log_rises)[cut], vector(block.odds)[cut] = log_rise, np.exp(thresholds[cut])
        vector(block.stick)[cut] = np.exp(log_rise) / (1 + vector(block.odds)[cut])


@helper
def _follow_theta(block: Fields) -> None:
    theta, edges = vector(block.theta), index_vector(block.edges)
    locations, table, odds = matrix(block.location), matrix(block.log_probability), vector(block.odds)
    at, n_relevant = _first_level(block), 0
    for j in range(len(edges) - 1):
        first, end, n_levels = edges[j] - j, edges[j + 1] - j - 1, _n_levels(block, j)
        mean_level = 0.0
        for k in range(n_levels):
            mean_level += theta[at + k] / n_levels
        _place_cuts(block, j, -mean_level)
        for k in range(len(table)):
            location = 0.0
            if index_vector(block.relevant)[j]:
                location = matrix(block.location_z)[n_relevant, k] = theta[at + k] - mean_level
            locations[k, j], shift, log_above = location, np.exp(location), 0.0
            for cut in range(first, end):
                log_total = np.log(odds[cut] + shift)
                table[k, cut + j] = max(log_above + vector(block.log_rises)[cut] - log_total, _LOG_IMPOSSIBLE)
                log_above = location - log_total
            table[k, end + j] = max(log_above, _LOG_IMPOSSIBLE)
        at += n_levels
        n_relevant += index_vector(block.relevant)[j]


@step(RECORD)
def _constrain(block: Fields) -> float:
    _follow_theta(block)
    return 0.0


@helper
def _weight(block: Fields, k: int, column: int) -> float:
    """The log-likelihood's slope in one cell of the table: its count, and what later blocks have handed to it."""
    return cube(block.counts)[k // LANES, column, k % LANES] + matrix(block.expected)[k, column]


@helper
def _location_slope(block: Fields, k: int, j: int, first: int, end: int) -> float:
    """It also adds the class's part of the slopes in the thresholds and in the log rises."""
    shift, slope = np.exp(matrix(block.location)[k, j]), 0.0
    for cut in range(first, end):
        below, above = _weight(block, k, cut + j), _weight(block, k, cut + j + 1)
        pressure = (below + above) / (vector(block.odds)[cut] + shift)
        vector(block.threshold_slopes)[cut] -= pressure * vector(block.odds)[cut]
        vector(block.rise_slopes)[cut] += below
        slope += above - pressure * shift
    return slope


@helper
def _prior_of_locations(block: Fields) -> tuple[float, float]:
    """Its log, and the precision of the normal that has its slopes."""
    locations, squares = matrix(block.location_z), 0.0
    for j in range(len(locations)):
        for k in range(locations.shape[1]):
            squares += locations[j, k] ** 2
    return effects_prior(squares, locations.size - len(locations), block.location_sd, vector(block.prior_weight)[0])


@helper
def _prior_of_cuts(block: Fields) -> float:
    """With its Jacobian, it is the product of p ** concentration at location zero. Its slopes begin the cuts' own."""
    odds, concentration, log_prior = vector(block.odds), vector(block.prior_weight)[0] * block.concentration, 0.0
    for cut in range(len(odds)):
        vector(block.threshold_slopes)[cut] = -2 * concentration * odds[cut] / (1 + odds[cut])
        vector(block.rise_slopes)[cut] = concentration
        log_prior += concentration * (vector(block.log_rises)[cut] - 2 * np.log1p(odds[cut]))
    return log_prior


@helper
def _gap_slopes(block: Fields, j: int, first: int, end: int) -> float:
    """Write an item's slopes in its gaps, and return its slope in all its thresholds together."""
    slopes, on_rises, total = vector(block.threshold_slopes), vector(block.rise_slopes), 0.0
    for cut in range(first, end):
        total += slopes[cut] + on_rises[cut]
        # A log rise is the threshold before it plus its gap's theta. The first is its own threshold.
        slopes[max(cut - 1, first)] += on_rises[cut]
    earlier, anchor = 0.0, first + index_vector(block.anchors)[j]
    for cut in range(first + 1, end):
        earlier += slopes[cut - 1]
        # A wider gap pushes away the cuts that lie beyond it, as seen from the anchor.
        on_gap = total - earlier if cut > anchor else -earlier
        widening = 1 / (1 + np.exp(-vector(block.theta)[cut - j - 1]))
        vector(block.gradient)[cut - j - 1] = on_rises[cut] + on_gap * widening
    return total


@step(RECORD)
def _differentiate(block: Fields) -> float:
    gradient, edges, locations = vector(block.gradient), index_vector(block.edges), matrix(block.location)
    log_prior, precision = _prior_of_locations(block)
    log_prior += _prior_of_cuts(block)
    unpack_counts(block)
    at = _first_level(block)
    for j in range(len(edges) - 1):
        first, end, n_levels = edges[j] - j, edges[j + 1] - j - 1, _n_levels(block, j)
        on_all = 0.0
        for k in range(len(locations)):
            slope = _location_slope(block, k, j, first, end) - precision * locations[k, j]
            if k < n_levels:
                gradient[at + k] = slope
                on_all += slope
        # A level also raises the mean level, which lowers every location and threshold.
        on_all += _gap_slopes(block, j, first, end)
        for k in range(n_levels):
            gradient[at + k] -= on_all / n_levels
        at += n_levels
    return log_prior


@helper
def _improve(block: Fields, n_cuts: int, is_relevant: int) -> None:
    """Maximise a lower bound in the shifts, then in the odds (Hunter 2004). It is tightest at the lowest answers."""
    people, odds, shifts = matrix(block.people), vector(block.cut_odds), vector(block.shifts)
    pressures = vector(block.pressures)
    if is_relevant:
        for k in range(len(shifts)):
            above, pressure = 0.0, 0.0
            for cut in range(n_cuts):
                above += people[k, cut + 1]
                pressure += (people[k, cut] + people[k, cut + 1]) / (odds[cut] + shifts[k])
            shifts[k] = above / pressure
    pressure = 0.0
    for cut in range(n_cuts - 1, -1, -1):
        for k in range(len(shifts)):
            pressure += (people[k, cut] + people[k, cut + 1]) / (odds[cut] + shifts[k])
        pressures[cut] = pressure
    below = 0.0
    for cut in range(n_cuts):
        rise = 0.0
        for k in range(len(shifts)):
            rise += people[k, cut] / pressures[cut]
        below = odds[cut] = below + rise


@helper
def _mirror(block: Fields, n_cuts: int) -> None:
    """Read the item from its other end."""
    people, odds, shifts = matrix(block.people), vector(block.cut_odds), vector(block.shifts)
    for k in range(len(shifts)):
        shifts[k] = 1 / shifts[k]
        for c in range((n_cuts + 1) // 2):
            people[k, c], people[k, n_cuts - c] = people[k, n_cuts - c], people[k, c]
    for cut in range((n_cuts + 1) // 2):
        odds[cut], odds[n_cuts - 1 - cut] = 1 / odds[n_cuts - 1 - cut], 1 / odds[cut]


@step(RECORD)
def _maximise(block: Fields) -> float:
    theta, edges = vector(block.theta), index_vector(block.edges)
    odds, shifts, at = vector(block.cut_odds), vector(block.shifts), _first_level(block)
    unpack_counts(block)
    for j in range(len(edges) - 1):
        first, n_cuts, is_relevant = edges[j] - j, edges[j + 1] - edges[j] - 1, index_vector(block.relevant)[j]
        for k in range(len(shifts)):
            shifts[k] = np.exp(matrix(block.location)[k, j])
            for c in range(n_cuts + 1):
                matrix(block.people)[k, c] = _weight(block, k, edges[j] + c) + _NOBODY
        for cut in range(n_cuts):
            odds[cut] = np.exp(vector(block.threshold)[first + cut])
        for _ in range(_SWEEPS):
            _improve(block, n_cuts, is_relevant)
            _mirror(block, n_cuts)
        for k in range(_n_levels(block, j)):
            theta[at] = np.log(shifts[k] / odds[index_vector(block.anchors)[j]])
            at += 1
        for cut in range(1, n_cuts):
            theta[first + cut - j - 1] = np.log(max(odds[cut] / odds[cut - 1] - 1, 1e-15))
    _follow_theta(block)
    return 0.0


STEPS = Steps(_constrain, prepare_table, lookup.score, lookup.collect, _differentiate, _maximise)
