"""The compiled steps of the correlated Gaussian family.

A missing score is replaced by its conditional mean, which leaves the quadratic form of the observed scores
unchanged; its conditional covariance corrects the determinant and the statistics. By Fisher's identity, those
expected statistics give the gradient as well as the M step.
"""

import numpy as np

from bayesmix.core.block import TINY_COUNT, Steps
from bayesmix.families.gaussian import HALF_LOG_TAU, gaussian_layout, mean_prior, remove_effects, spread_prior
from bayesmix.families.matrices import diagonalise, inverse_cholesky, lower_gram, product
from bayesmix.native import Fields, copy, cube, fill, helper, index_matrix, is_finite, matrix, step, vector

# `slots` has the place in one covariance's `theta` of its root's entries (-1 for a zero) and, diagonally, its spreads.
# A row's leader is the first in its tile with the same gaps, whose conditional covariance it shares.
RECORD = gaussian_layout(
    "covariance n_missing gaps roots whiteners precisions log_peaks residuals conditionals sizes sums products "
    "pulled work line slots n_together leaders corrections",
    "lkj",
)


@helper
def _n_covariances(block: Fields) -> int:
    return len(matrix(block.mean)) if block.varying else 1


@helper
def _store(block: Fields, covariance: np.ndarray, own: int) -> None:
    """Write one class's covariance to the parameters, or the common one to every class."""
    covariances = cube(block.covariance)
    for k in range(own, own + 1 if block.varying else len(covariances)):
        copy(covariances[k], covariance)


@step(RECORD)
def _constrain(block: Fields) -> float:
    theta, means, floors = vector(block.theta), matrix(block.mean), vector(block.floors)
    roots, covariance, n, at = cube(block.roots), cube(block.work)[0], len(floors), means.size
    copy(means, theta[:at])
    for k in range(_n_covariances(block)):
        # Row a of the root is its spread times the unit vector along (its entries in theta, 1).
        own, slots = theta[at + k * ((len(theta) - at) // _n_covariances(block)) :], index_matrix(block.slots)
        for a in range(n):
            length = 1.0
            for b in range(a):
                roots[k, a, b] = own[slots[a, b]] if slots[a, b] >= 0 else 0.0
                length += roots[k, a, b] * roots[k, a, b]
            roots[k, a, a] = np.exp(own[slots[a, a]]) / np.sqrt(length)
            for b in range(a):
                roots[k, a, b] *= roots[k, a, a]
            for b in range(a + 1):
                total = floors[a] * floors[a] if a == b else 0.0
                for m in range(b + 1):
                    total += roots[k, a, m] * roots[k, b, m]
                covariance[a, b], covariance[b, a] = total, total
        _store(block, covariance, k)
    return 0.0


@step(RECORD)
def _prepare(block: Fields) -> float:
    whiteners, n = cube(block.whiteners), len(vector(block.floors))
    copy(whiteners, cube(block.covariance))
    for k in range(len(whiteners)):
        vector(block.log_peaks)[k] = -inverse_cholesky(whiteners[k], n) - n * HALF_LOG_TAU
        lower_gram(whiteners[k], cube(block.precisions)[k], n)
    fill(vector(block.sizes), TINY_COUNT)
    fill(vector(block.pulled), TINY_COUNT)
    fill(matrix(block.sums), 0.0)
    fill(cube(block.products), 0.0)
    return 0.0


@helper
def _find_gaps(block: Fields, t: int, i: int) -> None:
    """List row i's missing items in `gaps`, and after them its others."""
    scores, gaps, missing, seen = cube(block.scores), index_matrix(block.gaps), 0, index_matrix(block.n_missing)[t, i]
    for j in range(scores.shape[1]):
        is_missing = scores[t, j, i] != scores[t, j, i]
        gaps[i, missing if is_missing else seen] = j
        missing, seen = missing + is_missing, seen + (not is_missing)


@helper
def _condition(block: Fields, k: int, i: int, count: int) -> None:
    """Find the conditional covariance of row i's missing items, and the correction to its log density."""
    precisions, gaps, work = cube(block.precisions), index_matrix(block.gaps), cube(block.work)[0]
    for a in range(count):
        for b in range(a + 1):
            work[a, b] = precisions[k, gaps[i, a], gaps[i, b]]
    matrix(block.corrections)[k, i] = count * HALF_LOG_TAU - inverse_cholesky(work, count)
    lower_gram(work, cube(block.conditionals)[k * len(gaps) + i], count)


@helper
def _fill_gaps(block: Fields, k: int, i: int, leader: int, count: int) -> None:
    """Put conditional means in row i's residuals."""
    residuals, precisions, gaps = cube(block.residuals), cube(block.precisions), index_matrix(block.gaps)
    conditional, pull = cube(block.conditionals)[k * len(gaps) + leader], vector(block.line)
    for a in range(count):
        total, own = 0.0, precisions[k, gaps[leader, a]]
        for b in range(count, residuals.shape[1]):
            total += own[gaps[leader, b]] * residuals[k, gaps[leader, b], i]
        pull[a] = total
    for a in range(count):
        total = 0.0
        for b in range(count):
            total += conditional[a, b] * pull[b]
        residuals[k, gaps[leader, a], i] = -total


@step(RECORD)
def _score(block: Fields, t: int) -> float:
    tile, means, scores = matrix(block.tile), matrix(block.mean), cube(block.scores)
    residuals, whiteners, line = cube(block.residuals), cube(block.whiteners), vector(block.line)
    n_classes, n, n_rows = residuals.shape
    distances, decay = matrix(block.distances), 0.0 if block.has_tails else 0.5
    remove_effects(block, t)
    if block.has_tails:
        fill(distances, 0.0)
    for k in range(n_classes):
        for j in range(n):
            mean = means[k, j]
            for i in range(n_rows):
                score = scores[t, j, i]
                residuals[k, j, i] = score - mean if score == score else 0.0
    for i in range(n_rows):
        count, leader = index_matrix(block.n_missing)[t, i], index_matrix(block.leaders)[t, i]
        if count and leader == i:
            _find_gaps(block, t, i)
        for k in range(n_classes if count else 0):
            if leader == i:
                _condition(block, k, i, count)
            _fill_gaps(block, k, i, leader, count)
            tile[k, i] += matrix(block.corrections)[k, leader]
    for k in range(n_classes):
        share_of_peak = vector(block.log_peaks)[k] / n
        for a in range(n):
            for i in range(n_rows):
                line[i] = 0.0
            for b in range(a + 1):
                factor = whiteners[k, a, b]
                for i in range(n_rows):
                    line[i] += factor * residuals[k, b, i]
            for i in range(n_rows):
                tile[k, i] += share_of_peak - decay * line[i] * line[i]
            for i in range(n_rows if block.has_tails else 0):
                distances[k, i] += line[i] * line[i]
    return 0.0


@step(RECORD)
def _collect(block: Fields, t: int) -> float:
    tile, residuals, products = matrix(block.tile), cube(block.residuals), cube(block.products)
    gaps, conditionals, line = index_matrix(block.gaps), cube(block.conditionals), vector(block.line)
    effects, leaders = index_matrix(block.effects), index_matrix(block.leaders)
    n_classes, n, n_rows = residuals.shape
    for k in range(n_classes):
        for a in range(n):
            total = 0.0
            for i in range(n_rows):
                line[i] = matrix(block.pulls)[k, i] * residuals[k, a, i]
                total += line[i]
            matrix(block.sums)[k, a] += total
            for e in range(len(effects)):
                total = 0.0
                for i in range(n_rows):
                    total += line[i] * cube(block.covariates)[t, e, i]
                vector(block.cotangents)[effects[e, 1]] += cube(block.precisions)[k, effects[e, 0], a] * total
            for b in range(a + 1):
                total = 0.0
                for i in range(n_rows):
                    total += line[i] * residuals[k, b, i]
                products[k, a, b] += total
        size, pulled = 0.0, 0.0
        for i in range(n_rows):
            size += tile[k, i]
            pulled += matrix(block.pulls)[k, i]
            line[i] = 0.0
        for i in range(n_rows):
            line[leaders[t, i]] += tile[k, i]
        for i in range(n_rows):
            for a in range(index_matrix(block.n_missing)[t, i] if leaders[t, i] == i else 0):
                for b in range(a + 1):
                    products[k, gaps[i, a], gaps[i, b]] += line[i] * conditionals[k * n_rows + i, a, b]
        vector(block.sizes)[k] += size
        vector(block.pulled)[k] += pulled
    return 0.0


@helper
def _scatter(block: Fields, own: int, out: np.ndarray) -> float:
    """The cross-products of the classes that use covariance `own`, and their total size."""
    products, size = cube(block.products), 0.0
    fill(out, 0.0)
    for k in range(own, own + 1 if block.varying else len(products)):
        size += vector(block.sizes)[k]
        for a in range(len(out)):
            for b in range(a + 1):
                out[a, b] += products[k, a, b]
                out[b, a] = out[a, b]
    return size


@step(RECORD)
def _differentiate(block: Fields) -> float:
    theta, gradient, sums = vector(block.theta), vector(block.gradient), matrix(block.sums)
    roots, precisions, work = cube(block.roots), cube(block.precisions), cube(block.work)
    n_classes, n = sums.shape
    log_prior = 0.0
    for k in range(n_classes):
        for a in range(n):
            term, slope = mean_prior(block, k, a)
            for b in range(n):
                slope += precisions[k, a, b] * sums[k, b]
            gradient[k * n + a] = slope
            log_prior += term
    at, power = n_classes * n, vector(block.prior_weight)[0] * (2 * block.lkj + block.n_together - 1)
    for k in range(_n_covariances(block)):
        # The slope in the root is precision @ (scatter @ precision - size) @ root.
        size = _scatter(block, k, work[0])
        product(work[0], precisions[k], work[1], n)
        for a in range(n):
            work[1, a, a] -= size
        product(work[1], roots[k], work[0], n)
        product(precisions[k], work[0], work[1], n)
        first, slots = at + k * ((len(theta) - at) // _n_covariances(block)), index_matrix(block.slots)
        for a in range(n):
            along, length = 0.0, 1.0
            for b in range(a + 1):
                along += work[1, a, b] * roots[k, a, b]
            for b in range(a):
                length += theta[first + slots[a, b]] ** 2 if slots[a, b] >= 0 else 0.0
            term, slope = spread_prior(block, theta[first + slots[a, a]])
            gradient[first + slots[a, a]] = along + slope
            log_prior += term - 0.5 * power * np.log(length)
            for b in range(a):
                place = first + slots[a, b]
                if slots[a, b] >= 0:
                    gradient[place] = work[1, a, b] * roots[k, a, a] - (along + power) * theta[place] / length
    return log_prior


@helper
def _raise_to_floors(block: Fields, covariance: np.ndarray) -> None:
    """The constrained maximum: in units of the floors, lift every eigenvalue to at least 1."""
    floors, work, n = vector(block.floors), cube(block.work), len(covariance)
    for a in range(n):
        for b in range(n):
            work[1, a, b] = covariance[a, b] / (floors[a] * floors[b])
            work[2, a, b] = work[1, a, b] - (a == b)
    if is_finite(inverse_cholesky(work[2], n)):
        return
    diagonalise(work[1], work[2], n)
    for m in range(n):
        lift = max(1.0 - work[1, m, m], 0.0)
        for a in range(n):
            for b in range(n):
                covariance[a, b] += lift * work[2, m, a] * work[2, m, b] * floors[a] * floors[b]


@step(RECORD)
def _maximise(block: Fields) -> float:
    means, sums, pulled = matrix(block.mean), matrix(block.sums), vector(block.pulled)
    products, covariance = cube(block.products), cube(block.work)[0]
    n_classes, n = sums.shape
    for k in range(n_classes):
        for a in range(n):
            means[k, a] += sums[k, a] / pulled[k]
            for b in range(a + 1):
                products[k, a, b] -= sums[k, a] * sums[k, b] / pulled[k]
    for k in range(_n_covariances(block)):
        size = _scatter(block, k, covariance)
        for a in range(n):
            for b in range(n):
                covariance[a, b] /= size
        _raise_to_floors(block, covariance)
        _store(block, covariance, k)
    return 0.0


STEPS = Steps(_constrain, _prepare, _score, _collect, _differentiate, _maximise)
