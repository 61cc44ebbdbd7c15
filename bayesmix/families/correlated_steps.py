"""The compiled steps of the correlated Gaussian family.

A missing score is replaced by its conditional mean, which leaves the quadratic form of the observed scores
unchanged; its conditional covariance corrects the determinant and the statistics. By Fisher's identity, those
expected statistics give the gradient as well as the M step.

Both follow from the inverse of either the precision's block of missing items or the covariance's block of seen ones.
A sparse row, which lacks most items, takes the second because it is smaller.
"""

import numpy as np

from bayesmix.core.block import TINY_COUNT, Steps
from bayesmix.families.distributions import HALF_LOG_TAU
from bayesmix.families.gaussian import gaussian_layout, hand_back, mean_prior, spread_prior, unshift
from bayesmix.families.matrices import (
    add_moments,
    cholesky,
    cross_product,
    diagonalise,
    inverse_cholesky,
    squared_lengths,
    transform,
)
from bayesmix.native import (
    STRIP,
    Fields,
    add_to_lanes,
    copy,
    cube,
    fill,
    helper,
    in_a_strip,
    index_matrix,
    index_vector,
    inlined,
    matrix,
    minus,
    plus_product,
    set_lanes,
    step,
    strip_at,
    sum_of_strips,
    vector,
    where_seen,
)

# `slots` has the place in one covariance's `theta` of its root's entries (-1 for a zero) and, diagonally, its spreads.
# A row's leader is the first in its tile with the same gaps, whose inverted block it shares.
RECORD = gaussian_layout(
    "covariance n_missing gaps roots whiteners precisions log_peaks residuals inverses sizes sums products "
    "pulled work line slots n_together leaders corrections sparse_sizes sparse_inverses gap_pulls",
    "lkj",
)


@helper
def _n_covariances(block: Fields) -> int:
    return len(matrix(block.mean)) if block.varying else 1


@helper
def _store(block: Fields, covariance: np.ndarray, which: int) -> None:
    """Write one class's covariance to the parameters, or the common one to every class."""
    covariances = cube(block.covariance)
    for k in range(which, which + 1 if block.varying else len(covariances)):
        copy(covariances[k], covariance)


@step(RECORD)
def _constrain(block: Fields) -> float:
    theta, means, floors = vector(block.theta), matrix(block.mean), vector(block.floors)
    roots, covariance, n, at = cube(block.roots), cube(block.work)[0], len(floors), means.size
    copy(means, theta[:at])
    for k in range(_n_covariances(block)):
        # Row a of the root is its spread times the unit vector along (its entries in theta, 1).
        coordinates, slots = theta[at + k * ((len(theta) - at) // _n_covariances(block)) :], index_matrix(block.slots)
        for a in range(n):
            length = 1.0
            for b in range(a):
                roots[k, a, b] = coordinates[slots[a, b]] if slots[a, b] >= 0 else 0.0
                length += roots[k, a, b] * roots[k, a, b]
            roots[k, a, a] = np.exp(coordinates[slots[a, a]]) / np.sqrt(length)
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
    whiteners, precisions, log_peaks = cube(block.whiteners), cube(block.precisions), vector(block.log_peaks)
    n = len(vector(block.floors))
    copy(whiteners, cube(block.covariance))
    for k in range(_n_covariances(block)):
        log_peaks[k] = -inverse_cholesky(whiteners[k], n) - n * HALF_LOG_TAU
        cross_product(whiteners[k], whiteners[k], precisions[k], n)
    for k in range(_n_covariances(block), len(whiteners)):
        log_peaks[k] = log_peaks[0]
        copy(whiteners[k], whiteners[0])
        copy(precisions[k], precisions[0])
    fill(vector(block.sizes), TINY_COUNT)
    fill(vector(block.pulled), TINY_COUNT)
    fill(matrix(block.sums), 0.0)
    fill(cube(block.products), 0.0)
    fill(vector(block.sparse_sizes), 0.0)
    fill(cube(block.sparse_inverses), 0.0)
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
def _invert_block(block: Fields, k: int, i: int, count: int) -> None:
    """Invert row i's smaller block, and find the correction to its log density."""
    gaps, work = index_matrix(block.gaps), cube(block.work)[0]
    n, correction = gaps.shape[1], count * HALF_LOG_TAU
    source, first, size = cube(block.precisions), 0, count
    if 2 * count > n:
        source, first, size = cube(block.covariance), count, n - count
        correction -= vector(block.log_peaks)[k] + n * HALF_LOG_TAU
    for a in range(size):
        for b in range(a + 1):
            work[a, b] = source[k, gaps[i, first + a], gaps[i, first + b]]
    matrix(block.corrections)[k, i] = correction - inverse_cholesky(work, size)
    cross_product(work, work, cube(block.inverses)[k * len(gaps) + i], size)


@inlined
def _add_times(target: np.ndarray, factor: float, source: np.ndarray, first: int, end: int) -> None:
    for i in range(np.uint64(first), np.uint64(end)):
        target[i] += factor * source[i]


@helper
def _fill_gaps(block: Fields, k: int, inverse: np.ndarray, first: int, end: int, leader: int, count: int) -> None:
    """Put conditional means in the residuals of a run of rows that have their leader's gaps."""
    residuals, gaps, pulls = cube(block.residuals)[k], index_matrix(block.gaps)[leader], matrix(block.gap_pulls)
    for a in range(count):
        for b in range(count):
            _add_times(residuals[gaps[b]], -inverse[b, a], pulls[gaps[a]], first, end)


@helper
def _fill_sparse(block: Fields, k: int, inverse: np.ndarray, first: int, end: int, leader: int, count: int) -> None:
    residuals, gaps, pulls = cube(block.residuals)[k], index_matrix(block.gaps)[leader], matrix(block.gap_pulls)
    covariance = cube(block.covariance)[k]
    for a in range(len(gaps) - count):
        fill(pulls[a, first:end], 0.0)
        for b in range(len(gaps) - count):
            _add_times(pulls[a], inverse[a, b], residuals[gaps[count + b]], first, end)
        for b in range(count):
            _add_times(residuals[gaps[b]], covariance[gaps[count + a], gaps[b]], pulls[a], first, end)


@helper
def _has_gaps(block: Fields, t: int) -> bool:
    n_missing, total = index_matrix(block.n_missing)[t], 0
    for i in range(len(n_missing)):
        total += n_missing[i]
    return total > 0


@helper
def _score_gaps(block: Fields, t: int, k: int) -> None:
    (_, n, n_rows), leaders, first = cube(block.residuals).shape, index_matrix(block.leaders)[t], 0
    # A common covariance has its blocks inverted once, for the first class.
    which = k if block.varying else 0
    transform(cube(block.precisions)[k], cube(block.residuals)[k], matrix(block.gap_pulls))
    for end in range(1, n_rows + 1):
        if end < n_rows and leaders[end] == leaders[first]:
            continue
        count, leader = index_matrix(block.n_missing)[t, first], leaders[first]
        if count:
            if leader == first and k == 0:
                _find_gaps(block, t, first)
            if leader == first and k == which:
                _invert_block(block, k, first, count)
            inverse = cube(block.inverses)[which * n_rows + leader]
            if 2 * count > n:
                _fill_sparse(block, k, inverse, first, end, leader, count)
            else:
                _fill_gaps(block, k, inverse, first, end, leader, count)
            for i in range(first, end):
                matrix(block.tile)[k, i] += matrix(block.corrections)[which, leader]
        first = end


@step(RECORD)
def _score(block: Fields, t: int) -> float:
    tile, means, scores = matrix(block.tile), matrix(block.mean), cube(block.scores)[t]
    residuals, distances = cube(block.residuals), matrix(block.distances)
    (n_classes, n), width = means.shape, tile.shape[1] // STRIP
    has_gaps = _has_gaps(block, t)
    unshift(block, t)
    for k in range(n_classes):
        for j in range(n):
            mean = in_a_strip(means[k, j])
            for at in range(width):
                score = strip_at(scores, j * width + at)
                set_lanes(residuals, (k * n + j) * width + at, where_seen(score, minus(score, mean)))
        if has_gaps:
            _score_gaps(block, t, k)
        squared_lengths(cube(block.whiteners)[k], residuals[k], distances[k])
        log_peak, fall = in_a_strip(vector(block.log_peaks)[k]), in_a_strip(0.0 if block.has_tails else -0.5)
        for at in range(k * width, (k + 1) * width):
            add_to_lanes(tile, at, plus_product(log_peak, fall, strip_at(distances, at)))
    return 0.0


@helper
def _collect_gaps(block: Fields, t: int, which: int) -> None:
    """The conditional covariances of what was left out by the people of the classes that use covariance `which`."""
    tile, gaps, inverses, line = matrix(block.tile), index_matrix(block.gaps), cube(block.inverses), vector(block.line)
    leaders, (n_rows, n) = index_matrix(block.leaders), gaps.shape
    fill(line, 0.0)
    for k in range(which, which + 1 if block.varying else len(tile)):
        for i in range(n_rows):
            line[leaders[t, i]] += tile[k, i]
    for i in range(n_rows):
        count = index_matrix(block.n_missing)[t, i] if leaders[t, i] == i else 0
        totals, first, width = cube(block.products), 0, count
        if 2 * count > n:
            totals, first, width = cube(block.sparse_inverses), count, n - count
            vector(block.sparse_sizes)[which] += line[i]
        for a in range(width):
            for b in range(a + 1):
                totals[which, gaps[i, first + a], gaps[i, first + b]] += line[i] * inverses[which * n_rows + i, a, b]


@step(RECORD)
def _collect(block: Fields, t: int) -> float:
    tile, pulls, residuals, line = matrix(block.tile), matrix(block.pulls), cube(block.residuals), vector(block.line)
    shifted_items = index_vector(block.shifted_items)
    n_classes, n, n_rows = residuals.shape
    for k in range(n_classes):
        add_moments(pulls[k], residuals[k], matrix(block.sums)[k], cube(block.products)[k], line)
        for e in range(len(shifted_items)):
            fill(line, 0.0)
            for a in range(n):
                precision = cube(block.precisions)[k, shifted_items[e], a]
                for i in range(n_rows):
                    line[i] += precision * pulls[k, i] * residuals[k, a, i]
            hand_back(block, t, e, line)
        vector(block.sizes)[k] += sum_of_strips(tile[k])
        vector(block.pulled)[k] += sum_of_strips(pulls[k])
    if _has_gaps(block, t):
        for which in range(_n_covariances(block)):
            _collect_gaps(block, t, which)
    return 0.0


@helper
def _pool(block: Fields, which: int, triangles: np.ndarray, sizes: np.ndarray, out: np.ndarray) -> float:
    """Sum the lower triangles of the classes that use covariance `which`, and return their total size."""
    size = 0.0
    fill(out, 0.0)
    for k in range(which, which + 1 if block.varying else len(triangles)):
        size += sizes[k]
        for a in range(len(out)):
            for b in range(a + 1):
                out[a, b] += triangles[k, a, b]
                out[b, a] = out[a, b]
    return size


@helper
def _scatter(block: Fields, which: int, out: np.ndarray) -> float:
    """The expected cross-products of the classes that use covariance `which`, and their total size."""
    work, covariance, n = cube(block.work), cube(block.covariance)[which], len(out)
    size = _pool(block, which, cube(block.products), vector(block.sizes), out)
    sparse_size = _pool(block, which, cube(block.sparse_inverses), vector(block.sparse_sizes), work[1])
    if sparse_size > 0:
        # A sparse row's conditional covariance is covariance - covariance @ inverse @ covariance.
        cross_product(work[1], covariance, work[2], n)
        cross_product(work[2], covariance, work[1], n)
        for a in range(n):
            for b in range(a + 1):
                out[a, b] += sparse_size * covariance[a, b] - work[1, a, b]
                out[b, a] = out[a, b]
    return size


@step(RECORD)
def _differentiate(block: Fields) -> float:
    theta, gradient, sums = vector(block.theta), vector(block.gradient), matrix(block.sums)
    roots, precisions, work = cube(block.roots), cube(block.precisions), cube(block.work)
    n_classes, n = sums.shape
    log_prior = 0.0
    fill(gradient, 0.0)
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
        cross_product(precisions[k], work[0], work[1], n)
        for a in range(n):
            work[1, a, a] -= size
        cross_product(work[1], roots[k], work[0], n)
        cross_product(precisions[k], work[0], work[1], n)
        first, slots = at + k * ((len(theta) - at) // _n_covariances(block)), index_matrix(block.slots)
        for a in range(n):
            along, length = 0.0, 1.0
            for b in range(a + 1):
                along += work[1, a, b] * roots[k, a, b]
            for b in range(a):
                length += theta[first + slots[a, b]] ** 2 if slots[a, b] >= 0 else 0.0
            gradient[first + slots[a, a]] += along
            # A row that several copies share has its prior once.
            if index_vector(block.spread_of)[a] == a:
                term, slope = spread_prior(block, theta[first + slots[a, a]])
                gradient[first + slots[a, a]] += slope
                log_prior += term - 0.5 * power * np.log(length)
                along += power
            for b in range(a):
                place = first + slots[a, b]
                if slots[a, b] >= 0:
                    gradient[place] += work[1, a, b] * roots[k, a, a] - along * theta[place] / length
    return log_prior


@helper
def _raise_to_floors(block: Fields, covariance: np.ndarray) -> None:
    """The constrained maximum: in units of the floors, lift every eigenvalue to at least 1."""
    floors, work, n = vector(block.floors), cube(block.work), len(covariance)
    for a in range(n):
        for b in range(n):
            work[1, a, b] = covariance[a, b] / (floors[a] * floors[b])
            work[2, a, b] = work[1, a, b] - (a == b)
    if cholesky(work[2], n):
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
