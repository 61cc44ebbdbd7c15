"""The compiled steps of the ordinal family.

With odds o = exp(threshold) and s = exp(location), P(answer <= c) = o / (o + s). The difference of two such terms is a
product, which keeps its digits. `theta` has the log odds of each cut's stick, then each relevant item's contrasts.
"""

import math

import numpy as np

from bayesmix.core.block import IMPOSSIBLE, Steps, nothing
from bayesmix.families import lookup
from bayesmix.families.lookup import unpack_counts
from bayesmix.families.tabulated import TABLE_FIELDS, prepare_table
from bayesmix.native import LANES, Fields, cube, helper, index_vector, layout, matrix, step, vector

# By cut: its `odds`, the log of their rise from the cut before, and the log-likelihood's slope in the odds.
RECORD = layout(
    f"{TABLE_FIELDS} stick threshold location location_z edges relevant basis odds log_rises odds_slopes",
    "concentration prior_sd",
)
_LOG_IMPOSSIBLE = math.log(IMPOSSIBLE)


@helper
def _place_cuts(block: Fields, first: int, end: int) -> None:
    theta, odds = vector(block.theta), 0.0
    for cut in range(first, end):
        stick_odds = np.exp(theta[cut])
        vector(block.stick)[cut] = stick_odds / (1 + stick_odds)
        vector(block.log_rises)[cut] = theta[cut] + np.log1p(odds)
        odds += (1 + odds) * stick_odds
        vector(block.odds)[cut], vector(block.threshold)[cut] = odds, np.log(odds)


@step(RECORD)
def _constrain(block: Fields) -> float:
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


@step(RECORD)
def _differentiate(block: Fields) -> float:
    theta, gradient, basis = vector(block.theta), vector(block.gradient), matrix(block.basis)
    edges, odds, sticks = index_vector(block.edges), vector(block.odds), vector(block.stick)
    concentration = vector(block.prior_weight)[0] * block.concentration
    precision, log_prior, at = vector(block.prior_weight)[0] / block.prior_sd**2, 0.0, len(odds)
    unpack_counts(block)
    for cut in range(len(odds)):
        gradient[cut] = vector(block.odds_slopes)[cut] = 0.0
    for m in range(len(odds), len(theta)):
        gradient[m] = -precision * theta[m]
        log_prior += 0.5 * gradient[m] * theta[m]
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


STEPS = Steps(_constrain, prepare_table, lookup.score, lookup.collect, _differentiate, nothing)
