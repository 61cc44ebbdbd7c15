"""The compiled steps of the diagonal Gaussian family."""

import numpy as np

from bayesmix.core.block import TINY_COUNT, Steps
from bayesmix.families.distributions import HALF_LOG_TAU
from bayesmix.families.gaussian import gaussian_layout, hand_back, mean_prior, spread_prior, unshift
from bayesmix.native import (
    STRIP,
    Fields,
    add_to_lanes,
    cube,
    fill,
    helper,
    in_a_strip,
    index_vector,
    matrix,
    minus,
    plus,
    plus_product,
    set_lanes,
    step,
    strip_at,
    sum_of_lanes,
    times,
    vector,
    where_seen,
)

# `sums` and `squares` are of the residuals from the current means, weighted by the pulls, whose total is `pulled`.
# `spread_places` has where in `theta` each item's spreads begin. Traits hand over `mean_slopes` and `sd_slopes`.
RECORD = gaussian_layout(
    "sd relevant selectable margins spread_places log_peaks precisions sizes pulled sums squares mean_slopes sd_slopes"
)
FEWEST_ANSWERS = 2.5


@helper
def _n_free(block: Fields, j: int) -> tuple[int, int]:
    """How many means and how many spreads an item has."""
    n_means = len(matrix(block.mean)) if index_vector(block.relevant)[j] else 1
    return n_means, n_means if block.varying else 1


@step(RECORD)
def _constrain(block: Fields) -> float:
    theta, means, sds, floors = vector(block.theta), matrix(block.mean), matrix(block.sd), vector(block.floors)
    at, spread_of, places = 0, index_vector(block.spread_of), index_vector(block.spread_places)
    for j in range(len(floors)):
        n_means, n_spreads = _n_free(block, j)
        places[j] = at + n_means if spread_of[j] == j else places[spread_of[j]]
        for k in range(len(means)):
            means[k, j] = theta[at + min(k, n_means - 1)]
            excess = np.exp(2 * theta[places[j] + min(k, n_spreads - 1)])
            sds[k, j] = np.sqrt(floors[j] * floors[j] + excess)
        at += n_means + (n_spreads if spread_of[j] == j else 0)
    return 0.0


@step(RECORD)
def _prepare(block: Fields) -> float:
    sds, log_peaks = matrix(block.sd), matrix(block.log_peaks)
    n_classes, n_items = log_peaks.shape
    for k in range(n_classes):
        for j in range(n_items):
            log_peaks[k, j] = -np.log(sds[k, j]) - HALF_LOG_TAU
            matrix(block.precisions)[k, j] = 1.0 / (sds[k, j] * sds[k, j])
    fill(matrix(block.sizes), TINY_COUNT)
    fill(matrix(block.pulled), TINY_COUNT)
    fill(matrix(block.sums), 0.0)
    fill(matrix(block.squares), 0.0)
    return 0.0


@step(RECORD)
def _score(block: Fields, t: int) -> float:
    tile, means, scores = matrix(block.tile), matrix(block.mean), cube(block.scores)[t]
    log_peaks, precisions, width = matrix(block.log_peaks), matrix(block.precisions), tile.shape[1] // STRIP
    unshift(block, t)
    for k in range(len(tile)):
        for at in range(width):
            log_peak = distance = in_a_strip(0.0)
            for j in range(len(scores)):
                score = strip_at(scores, j * width + at)
                residual = where_seen(score, minus(score, in_a_strip(means[k, j])))
                distance = plus_product(distance, in_a_strip(precisions[k, j]), times(residual, residual))
                log_peak = plus(log_peak, where_seen(score, in_a_strip(log_peaks[k, j])))
            if block.has_tails:
                set_lanes(matrix(block.distances), k * width + at, distance)
                add_to_lanes(tile, k * width + at, log_peak)
            else:
                add_to_lanes(tile, k * width + at, plus_product(log_peak, in_a_strip(-0.5), distance))
    return 0.0


@step(RECORD)
def _collect(block: Fields, t: int) -> float:
    tile, pulls, means, scores = matrix(block.tile), matrix(block.pulls), matrix(block.mean), cube(block.scores)[t]
    shifted_items, line, width = index_vector(block.shifted_items), vector(block.totals), tile.shape[1] // STRIP
    for k in range(len(tile)):
        for j in range(len(scores)):
            mean = in_a_strip(means[k, j])
            pulled = total = squares = in_a_strip(0.0)
            for at in range(width):
                score, pull = strip_at(scores, j * width + at), strip_at(pulls, k * width + at)
                residual = where_seen(score, minus(score, mean))
                pulled = plus(pulled, where_seen(score, pull))
                total = plus_product(total, pull, residual)
                squares = plus_product(squares, times(pull, residual), residual)
            size = pulled
            if block.has_tails:
                size = in_a_strip(0.0)
                for at in range(width):
                    size = plus(size, where_seen(strip_at(scores, j * width + at), strip_at(tile, k * width + at)))
            matrix(block.sizes)[k, j] += sum_of_lanes(size)
            matrix(block.pulled)[k, j] += sum_of_lanes(pulled)
            matrix(block.sums)[k, j] += sum_of_lanes(total)
            matrix(block.squares)[k, j] += sum_of_lanes(squares)
        for e in range(len(shifted_items)):
            j = shifted_items[e]
            mean, precision = in_a_strip(means[k, j]), in_a_strip(matrix(block.precisions)[k, j])
            for at in range(width):
                score, pull = strip_at(scores, j * width + at), strip_at(pulls, k * width + at)
                set_lanes(line, at, where_seen(score, times(times(pull, precision), minus(score, mean))))
            hand_back(block, t, e, line)
    return 0.0


@step(RECORD)
def _differentiate(block: Fields) -> float:
    theta, gradient, sds = vector(block.theta), vector(block.gradient), matrix(block.sd)
    sizes, sums, squares = matrix(block.sizes), matrix(block.sums), matrix(block.squares)
    n_classes, n_items = sizes.shape
    at, log_prior = 0, 0.0
    for j in range(n_items):
        n_means, n_spreads = _n_free(block, j)
        end = at + n_means + (n_spreads if index_vector(block.spread_of)[j] == j else 0)
        for m in range(at, end):
            term, gradient[m] = mean_prior(block, m - at, j) if m < at + n_means else spread_prior(block, theta[m])
            log_prior += term
        for k in range(n_classes):
            sd = sds[k, j]
            precision, spread_at = 1.0 / (sd * sd), index_vector(block.spread_places)[j] + min(k, n_spreads - 1)
            gradient[at + min(k, n_means - 1)] += sums[k, j] * precision + matrix(block.mean_slopes)[k, j]
            in_log_sd = squares[k, j] * precision - sizes[k, j] + sd * matrix(block.sd_slopes)[k, j]
            gradient[spread_at] += in_log_sd * precision * np.exp(2 * theta[spread_at])
        at = end
    return log_prior


@helper
def _best_variance(size: float, scatter: float, floor: float) -> tuple[float, float]:
    """The variance that is best within the bound, and its expected log-likelihood."""
    variance = max(scatter / size, floor * floor)
    return variance, -0.5 * (size * np.log(variance) + scatter / variance)


@step(RECORD)
def _maximise(block: Fields) -> float:
    means, sds = matrix(block.mean), matrix(block.sd)
    floors, relevant = vector(block.floors), index_vector(block.relevant)
    sizes, sums, squares = matrix(block.sizes), matrix(block.sums), matrix(block.squares)
    penalty, paid = vector(block.penalty)[0], 0.0
    n_classes, n_items = sizes.shape
    for j in range(n_items):
        size, grand_mean, within, by_class_fit = 0.0, 0.0, 0.0, 0.0
        for k in range(n_classes):
            shift = sums[k, j] / matrix(block.pulled)[k, j]
            scatter = squares[k, j] - shift * sums[k, j]
            variance, fit = _best_variance(sizes[k, j], scatter, floors[j])
            means[k, j] += shift
            sds[k, j] = np.sqrt(variance)
            size += sizes[k, j]
            grand_mean += sizes[k, j] * means[k, j]
            within += scatter
            by_class_fit += fit
        grand_mean /= size
        variance, pooled_fit = _best_variance(size, within, floors[j])
        by_class_fit = by_class_fit if block.varying else pooled_fit
        for k in range(n_classes):
            # A class that was hardly asked this item has no spread of its own to estimate.
            if not block.varying or sizes[k, j] < FEWEST_ANSWERS:
                sds[k, j] = np.sqrt(variance)
        between = 0.0
        for k in range(n_classes):
            between += sizes[k, j] * (means[k, j] - grand_mean) ** 2
        variance, common_fit = _best_variance(size, within + between, floors[j])
        if penalty > 0 and index_vector(block.selectable)[j]:
            cost = penalty * (n_classes - 1) * (2 if block.varying else 1)
            vector(block.margins)[j] = by_class_fit - common_fit - cost
            relevant[j] = by_class_fit - common_fit > cost
            paid += cost * relevant[j]
        if not relevant[j]:
            for k in range(n_classes):
                means[k, j], sds[k, j] = grand_mean, np.sqrt(variance)
    return paid


STEPS = Steps(_constrain, _prepare, _score, _collect, _differentiate, _maximise)
