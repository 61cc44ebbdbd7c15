"""The compiled steps of the ordinal family.

With odds o = exp(threshold) and s = exp(location), P(answer <= c) = o / (o + s). The difference of two such terms is a
product, which keeps its digits. `theta` has the log odds of each cut's stick, then each relevant item's contrasts.
"""

import math

import numpy as np

from bayesmix.core.block import IMPOSSIBLE, Steps
from bayesmix.core.priors import LOCATION_DF, LOCATION_SCALE
from bayesmix.families import lookup
from bayesmix.families.lookup import unpack_counts
from bayesmix.families.tabulated import TABLE_FIELDS, prepare_table
from bayesmix.native import LANES, Fields, cube, helper, index_vector, layout, matrix, step, vector

# By cut: its `odds`, the log of their rise from the cut before, and the log-likelihood's slope in the odds.
# The M step works on one item at a time: its `people` by class and answer, its `cut_odds` and the classes' `shifts`.
RECORD = layout(
    f"{TABLE_FIELDS} stick threshold location location_z edges relevant basis odds log_rises odds_slopes "
    "people cut_odds shifts pressures",
    "concentration fixed_sd",
)
_LOG_IMPOSSIBLE = math.log(IMPOSSIBLE)
# Added to every count, so that an M step stays finite at a boundary.
_NOBODY, _SWEEPS = 1e-10, 4


@helper
def _place_cuts(block: Fields, first: int, end: int) -> None:
    theta, odds = vector(block.theta), 0.0
    for cut in range(first, end):
        stick_odds = np.exp(theta[cut])
        vector(block.stick)[cut] = stick_odds / (1 + stick_odds)
        vector(block.log_rises)[cut] = theta[cut] + np.log1p(odds)
        odds += (1 + odds) * stick_odds
        vector(block.odds)[cut], vector(block.threshold)[cut] = odds, np.log(odds)


@helper
def _follow_theta(block: Fields) -> None:
    theta, basis, edges = vector(block.theta), matrix(block.basis), index_vector(block.edges)
    locations, table, odds = matrix(block.location), matrix(block.log_probability), vector(block.odds)
    n_relevant, n_contrasts = 0, basis.shape[1]
    for j in range(len(edges) - 1):
        first, end = edges[j] - j, edges[j + 1] - j - 1
        _place_cuts(block, first, end)
        for k in range(len(table)):
            location = 0.0
            if index_vector(block.relevant)[j]:
                for m in range(n_contrasts):
                    location += basis[k, m] * theta[len(odds) + n_relevant * n_contrasts + m]
                matrix(block.location_z)[n_relevant, k] = location
            locations[k, j], shift, log_above = location, np.exp(location), 0.0
            for cut in range(first, end):
                log_total = np.log(odds[cut] + shift)
                table[k, cut + j] = max(log_above + vector(block.log_rises)[cut] - log_total, _LOG_IMPOSSIBLE)
                log_above = location - log_total
            table[k, end + j] = max(log_above, _LOG_IMPOSSIBLE)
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
    """It also adds the class's part of the slopes in the odds, and in the rises, which it leaves in `gradient`."""
    shift, slope = np.exp(matrix(block.location)[k, j]), 0.0
    for cut in range(first, end):
        below, above = _weight(block, k, cut + j), _weight(block, k, cut + j + 1)
        pressure = (below + above) / (vector(block.odds)[cut] + shift)
        vector(block.odds_slopes)[cut] -= pressure
        vector(block.gradient)[cut] += below
        slope += above - pressure * shift
    return slope


@helper
def _prior_of_contrasts(block: Fields, first: int) -> float:
    """The log prior of theta from `first` on, whose slopes it writes. The SD is learned if `fixed_sd` is 0."""
    theta, weight, squares = vector(block.theta), vector(block.prior_weight)[0], 0.0
    for m in range(first, len(theta)):
        squares += theta[m] ** 2
    if block.fixed_sd > 0:
        variance = block.fixed_sd**2
        log_prior = -0.5 * squares / variance
    else:
        # A multivariate t has the slopes of a normal with this variance.
        total_df, prior_squares = LOCATION_DF + len(theta) - first, LOCATION_DF * LOCATION_SCALE**2
        variance = (prior_squares + squares) / total_df
        log_prior = -0.5 * total_df * np.log1p(squares / prior_squares)
    for m in range(first, len(theta)):
        vector(block.gradient)[m] = -weight * theta[m] / variance
    return weight * log_prior


@step(RECORD)
def _differentiate(block: Fields) -> float:
    theta, gradient, basis = vector(block.theta), vector(block.gradient), matrix(block.basis)
    edges, odds, sticks = index_vector(block.edges), vector(block.odds), vector(block.stick)
    concentration = vector(block.prior_weight)[0] * block.concentration
    at = len(odds)
    log_prior = _prior_of_contrasts(block, at)
    unpack_counts(block)
    for cut in range(len(odds)):
        gradient[cut] = vector(block.odds_slopes)[cut] = 0.0
    for j in range(len(edges) - 1):
        first, end = edges[j] - j, edges[j + 1] - j - 1
        n_contrasts = basis.shape[1] if index_vector(block.relevant)[j] else 0
        for k in range(len(basis)):
            slope = _location_slope(block, k, j, first, end)
            for m in range(n_contrasts):
                gradient[at + m] += basis[k, m] * slope
        at += n_contrasts
        # A stick raises log(1 + odds) at its own cut and at all later ones, and with that the later rises.
        later = 0.0
        for cut in range(end - 1, first - 1, -1):
            on_rise, n_answers = gradient[cut], end - cut + 1
            later += (1 + odds[cut]) * vector(block.odds_slopes)[cut]
            gradient[cut] += sticks[cut] * later + concentration * (1 - n_answers * sticks[cut])
            later += on_rise
            log_prior += concentration * (theta[cut] - n_answers * np.log1p(np.exp(theta[cut])))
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
    theta, basis, edges = vector(block.theta), matrix(block.basis), index_vector(block.edges)
    odds, shifts, at = vector(block.cut_odds), vector(block.shifts), len(vector(block.odds))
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
        mean_location = 0.0
        for k in range(len(shifts)):
            shifts[k] = np.log(shifts[k])
            mean_location += shifts[k] / len(shifts)
        if is_relevant:
            for m in range(basis.shape[1]):
                theta[at] = 0.0
                for k in range(len(shifts)):
                    theta[at] += basis[k, m] * shifts[k]
                at += 1
        middle, before = np.exp(mean_location), 0.0
        for cut in range(n_cuts):
            theta[first + cut] = np.log(max(odds[cut] - before, 1e-15 * before) / (middle + before))
            before = odds[cut]
    _follow_theta(block)
    return 0.0


STEPS = Steps(_constrain, prepare_table, lookup.score, lookup.collect, _differentiate, _maximise)
