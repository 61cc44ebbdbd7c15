"""The compiled steps of independent Gaussian items that traits shift: in closed form, and on a grid.

In closed form, take a row's residuals r from a class's means, variances v, and the loadings L on independent normal
traits, each over the items that the row answered. The traits then have the covariance C = inverse(I + L' L / v) and
the mean m = C b, where b = L' r / v. They add (b' m + log det C) / 2 to the log density that the family gives.
"""

import math

import numpy as np

from bayesmix.core.block import SHARED_FIELDS, Steps, nothing
from bayesmix.families.distributions import HALF_LOG_TAU
from bayesmix.families.gaussian import SCORE_FIELDS, hand_back, unshift
from bayesmix.native import (
    LANES,
    Fields,
    copy,
    cube,
    fill,
    helper,
    index_matrix,
    index_vector,
    layout,
    log_positive,
    matrix,
    step,
    vector,
)

_FIELDS = f"{SHARED_FIELDS} {SCORE_FIELDS} sd mean_slopes sd_slopes lines"
# `seen` is 1 where a score is there, and `has_gaps` is tiles x items. `trait_means` is classes x traits x rows, and
# `covariances` the same with each pair of traits. `pulled` has b, and later m times each row's weight.
CLOSED = layout(
    f"{_FIELDS} loadings loading_slopes seen has_gaps varying trait_means covariances half_log_determinants pulled"
)
# With tails, `state_distances` is states x rows. `df` has a number for a t, and none for a Gaussian.
ON_GRID = layout(f"{_FIELDS} by_state state_slopes node_tile state_distances n_seen df df_slope")


@helper
def _invert(block: Fields, square: np.ndarray, half_log_determinants: np.ndarray) -> None:
    """Gauss and Jordan's elimination, for all the rows' matrices at once."""
    n, line = len(matrix(block.pulled)), matrix(block.lines)[0]
    fill(half_log_determinants, 0.0)
    for p in range(n):
        for i in range(len(line)):
            half_log_determinants[i] += log_positive(square[p * n + p, i]) / 2
            line[i], square[p * n + p, i] = 1 / square[p * n + p, i], 1.0
        for e in range(n):
            for i in range(len(line)):
                square[p * n + e, i] *= line[i]
        for d in range(n):
            if d != p:
                copy(line, square[d * n + p])
                fill(square[d * n + p], 0.0)
                for e in range(n):
                    for i in range(len(line)):
                        square[d * n + e, i] -= line[i] * square[p * n + e, i]


@helper
def _find_covariances(block: Fields, t: int, k: int) -> None:
    loadings, seen, square = matrix(block.loadings), cube(block.seen)[t], cube(block.covariances)[k]
    n = loadings.shape[1]
    for d in range(n):
        for e in range(d + 1):
            entries, common = square[d * n + e], 1.0 if d == e else 0.0
            fill(entries, 0.0)
            for j in range(len(loadings)):
                information = loadings[j, d] * loadings[j, e] / matrix(block.sd)[k, j] ** 2
                if index_matrix(block.has_gaps)[t, j] and information != 0:
                    for i in range(len(entries)):
                        entries[i] += information * seen[j, i]
                else:
                    common += information
            for i in range(len(entries)):
                entries[i] += common
            copy(square[e * n + d], entries)
    _invert(block, square, matrix(block.half_log_determinants)[k])


@step(CLOSED)
def _score_closed(block: Fields, t: int) -> float:
    tile, scores = matrix(block.tile), cube(block.scores)[t]
    loadings, pulled = matrix(block.loadings), matrix(block.pulled)
    n = len(pulled)
    unshift(block, t)
    for k in range(len(tile)):
        which = k if block.varying else 0
        if which == k:
            _find_covariances(block, t, k)
        square, trait_means = cube(block.covariances)[which], cube(block.trait_means)[k]
        fill(pulled, 0.0)
        for j in range(len(loadings)):
            mean = matrix(block.mean)[k, j]
            for d in range(n):
                pull = loadings[j, d] / matrix(block.sd)[k, j] ** 2
                if pull != 0:
                    for i in range(tile.shape[1]):
                        pulled[d, i] += pull * (scores[j, i] - mean) if scores[j, i] == scores[j, i] else 0.0
        fill(trait_means, 0.0)
        for d in range(n):
            for e in range(n):
                for i in range(tile.shape[1]):
                    trait_means[d, i] += square[d * n + e, i] * pulled[e, i]
            for i in range(tile.shape[1]):
                tile[k, i] += trait_means[d, i] * pulled[d, i] / 2
        half_log_determinants = matrix(block.half_log_determinants)[which]
        for i in range(tile.shape[1]):
            tile[k, i] -= half_log_determinants[i]
    return 0.0


@helper
def _sum_if_seen(block: Fields, t: int, j: int, values: np.ndarray, of_all: float) -> float:
    """Over the rows that answered one item."""
    if not index_matrix(block.has_gaps)[t, j]:
        return of_all
    seen, total = cube(block.seen)[t, j], 0.0
    for i in range(len(values)):
        total += values[i] * seen[i]
    return total


@helper
def _collect_means(block: Fields, t: int, k: int, d: int) -> None:
    """The slopes that go through one trait's mean."""
    scores, seen, loadings = cube(block.scores)[t], cube(block.seen)[t], matrix(block.loadings)
    weighted, line = matrix(block.pulled)[d], matrix(block.lines)[0]
    weights, trait_means, of_all = matrix(block.tile)[k], cube(block.trait_means)[k, d], 0.0
    for i in range(len(weighted)):
        weighted[i] = weights[i] * trait_means[i]
        of_all += weighted[i]
    for j in range(len(loadings)):
        mean, sd = matrix(block.mean)[k, j], matrix(block.sd)[k, j]
        total, product = _sum_if_seen(block, t, j, weighted, of_all), 0.0
        for i in range(len(weighted)):
            product += weighted[i] * (scores[j, i] - mean) if scores[j, i] == scores[j, i] else 0.0
        matrix(block.mean_slopes)[k, j] -= loadings[j, d] * total / sd**2
        matrix(block.loading_slopes)[j, d] += product / sd**2
        matrix(block.sd_slopes)[k, j] -= 2 * loadings[j, d] * product / sd**3
    for e in range(len(index_vector(block.shifted_items))):
        j = index_vector(block.shifted_items)[e]
        for i in range(len(line)):
            line[i] = -weighted[i] * seen[j, i] * loadings[j, d] / matrix(block.sd)[k, j] ** 2
        hand_back(block, t, e, line)


@helper
def _collect_products(block: Fields, t: int, k: int, d: int, e: int) -> None:
    """The slopes that go through the expected product of two traits, in both orders."""
    weights, loadings, line, of_all = matrix(block.tile)[k], matrix(block.loadings), matrix(block.lines)[0], 0.0
    covariances = cube(block.covariances)[k if block.varying else 0, d * loadings.shape[1] + e]
    trait_means, orders = cube(block.trait_means)[k], 1.0 if d == e else 2.0
    for i in range(len(line)):
        line[i] = orders * weights[i] * (trait_means[d, i] * trait_means[e, i] + covariances[i])
        of_all += line[i]
    for j in range(len(loadings)):
        sd, total = matrix(block.sd)[k, j], _sum_if_seen(block, t, j, line, of_all)
        matrix(block.loading_slopes)[j, d] -= loadings[j, e] * total / (2 * sd**2)
        matrix(block.loading_slopes)[j, e] -= loadings[j, d] * total / (2 * sd**2)
        matrix(block.sd_slopes)[k, j] += loadings[j, d] * loadings[j, e] * total / sd**3


@step(CLOSED)
def _collect_closed(block: Fields, t: int) -> float:
    for k in range(len(matrix(block.tile))):
        for d in range(len(matrix(block.pulled))):
            _collect_means(block, t, k, d)
            for e in range(d + 1):
                _collect_products(block, t, k, d, e)
    return 0.0


@step(ON_GRID)
def _score_on_grid(block: Fields, t: int) -> float:
    tile, scores, by_state = matrix(block.tile), cube(block.scores)[t], matrix(block.by_state)
    n_seen, n_nodes = cube(block.n_seen)[t, 0], by_state.shape[1] // len(tile)
    unshift(block, t)
    for k in range(len(tile)):
        for j in range(len(scores)):
            log_peak = -math.log(matrix(block.sd)[k, j]) - HALF_LOG_TAU
            for i in range(tile.shape[1]):
                tile[k, i] += log_peak if scores[j, i] == scores[j, i] else 0.0
    for s in range(by_state.shape[1]):
        distances, falloffs = matrix(block.state_distances)[s if block.has_tails else 0], matrix(block.lines)[0]
        fill(distances, 0.0)
        for j in range(len(scores)):
            mean = matrix(block.mean)[s // n_nodes, j] + by_state[j, s]
            precision = 1 / matrix(block.sd)[s // n_nodes, j] ** 2
            for i in range(len(distances)):
                distances[i] += precision * (scores[j, i] - mean) ** 2 if scores[j, i] == scores[j, i] else 0.0
        copy(falloffs, distances)
        if block.has_tails:
            df = vector(block.df)[0]
            for i in range(len(distances)):
                falloffs[i] = (df + n_seen[i]) * log_positive(1 + distances[i] / df)
        lanes = cube(block.node_tile)[s // LANES]
        for i in range(len(distances)):
            lanes[i, s % LANES] -= falloffs[i] / 2
    return 0.0


@helper
def _discount(block: Fields, t: int, s: int, weights: np.ndarray, pulls: np.ndarray) -> None:
    """Under a t, far rows pull less. The family's `Tails` have the rest of the slope in the df."""
    distances, n_seen, df, slope = matrix(block.state_distances)[s], cube(block.n_seen)[t, 0], vector(block.df)[0], 0.0
    for i in range(len(weights)):
        pulls[i] = weights[i] * (df + n_seen[i]) / (df + distances[i])
        slope += pulls[i] * distances[i] / df - weights[i] * log_positive(1 + distances[i] / df)
    vector(block.df_slope)[0] += slope / 2


@step(ON_GRID)
def _collect_on_grid(block: Fields, t: int) -> float:
    scores, by_state, items = cube(block.scores)[t], matrix(block.by_state), index_vector(block.shifted_items)
    weights, pulls, line = matrix(block.lines)[0], matrix(block.lines)[1], matrix(block.lines)[2]
    n_nodes = by_state.shape[1] // len(matrix(block.tile))
    for s in range(by_state.shape[1]):
        k, lanes = s // n_nodes, cube(block.node_tile)[s // LANES]
        for i in range(len(weights)):
            weights[i] = pulls[i] = lanes[i, s % LANES]
        if block.has_tails:
            _discount(block, t, s, weights, pulls)
        for j in range(len(scores)):
            mean, sd = matrix(block.mean)[k, j] + by_state[j, s], matrix(block.sd)[k, j]
            size, total, squares = 0.0, 0.0, 0.0
            for i in range(len(weights)):
                residual = scores[j, i] - mean if scores[j, i] == scores[j, i] else 0.0
                size += weights[i] if scores[j, i] == scores[j, i] else 0.0
                total += pulls[i] * residual
                squares += pulls[i] * residual * residual
            matrix(block.mean_slopes)[k, j] += total / sd**2
            matrix(block.state_slopes)[j, s] += total / sd**2
            matrix(block.sd_slopes)[k, j] += (squares / sd**2 - size) / sd
        for e in range(len(items)):
            j = items[e]
            mean, sd = matrix(block.mean)[k, j] + by_state[j, s], matrix(block.sd)[k, j]
            for i in range(len(line)):
                line[i] = pulls[i] * (scores[j, i] - mean) / sd**2 if scores[j, i] == scores[j, i] else 0.0
            hand_back(block, t, e, line)
    return 0.0


CLOSED_STEPS = Steps(nothing, nothing, _score_closed, _collect_closed, nothing, nothing)
GRID_STEPS = Steps(nothing, nothing, _score_on_grid, _collect_on_grid, nothing, nothing)
