"""The compiled steps of a Gaussian outcome around each class's curve, with the random effects integrated out.

For one person and class, take the residuals r from the curve, their precisions W, and Z = (1, time) at each visit.
With A = Z' W Z and b = Z' W r, normal effects of covariance G have the covariance M = G inverse(I + A G) and the mean
M b given the answers, and add (b' M b - log det(I + A G)) / 2 to the log density.

A skewed effect adds g x `direction` to those, where g lies on a grid. The log density is quadratic in g: with
s = b - A M b and P = A - A M A, it gains g direction' s - g^2 direction' P direction / 2.
"""

import numpy as np

from bayesmix.core.block import LONGEST_TILE, SHARED_FIELDS, TINY_COUNT, Steps, nothing
from bayesmix.families.distributions import HALF_LOG_TAU, log_stretch, off_zero, straighten
from bayesmix.native import (
    Fields,
    copy,
    cube,
    exp_nonpositive,
    fill,
    helper,
    index_vector,
    layout,
    log_positive,
    matrix,
    step,
    vector,
)
from bayesmix.traits.shift_steps import bend

# `answers` (z-scores) and `seen` are tiles x visits x rows, and `predictors` tiles x (visit x terms + term) x rows.
# `n_visits` is the most that anyone in a tile has. `values` and `value_slopes` are the family's: parameters x classes.
# `normals` has the grid's nodes, and `bent` their values and slopes under the skew; they are empty without one.
RECORD = layout(
    f"{SHARED_FIELDS} answers seen predictors n_visits values value_slopes slopes slope_slopes log_ratios ratio_slopes "
    "root root_slopes skew skew_slopes normals log_weights bent effects straight straight_slopes residuals lines "
    "sizes is_transformed varying",
    "center scale least_sd",
)
# Each class has one flat array of lines, with an entry for each row. At fixed distances, loops over them vectorise.
# The first are sums over the visits: of A before its division by the class's variance, and of the log density's rest.
_LINES = range(0, 22 * LONGEST_TILE, LONGEST_TILE)
A00, A01, A11, COUNT, BASE, B0, B1, SQUARES, M00, M01, M11, LOG_DET = _LINES[:12]
MEAN0, MEAN1, PULL, STIFFNESS, TOP, G1, G2, IN_SKEW, WEIGHT, SPARE = _LINES[12:]
N_ENTRIES = _LINES.stop


@step(RECORD)
def _prepare(block: Fields) -> float:
    """`effects` gets the three entries of G, and the two of the direction."""
    root, effects, bent = matrix(block.root), vector(block.effects), matrix(block.bent)
    first_normal = min(bent.shape[1], 1)
    fill(effects, 0.0)
    fill(vector(block.sizes), TINY_COUNT)
    for a in range(len(root)):
        effects[3 + a] = root[a, 0] * first_normal
        for b in range(a + 1):
            for axis in range(first_normal, len(root)):
                effects[a + b] += root[a, axis] * root[b, axis]
    for q in range(bent.shape[1]):
        bent[0, q], bent[1, q] = bend(vector(block.normals)[q], vector(block.skew)[0])
    return 0.0


@helper
def _transform(block: Fields, t: int, v: int, line: np.ndarray) -> None:
    """One visit's answers under the family's transformation for skew, with their slopes in it."""
    answers, seen = cube(block.answers)[t, v], cube(block.seen)[t, v]
    straight, slopes, skew = matrix(block.straight)[v], matrix(block.straight_slopes)[v], _skew(block)
    for i in range(len(answers)):
        straight[i], slopes[i] = straighten(answers[i], skew)
    for i in range(len(answers)):
        line[BASE + i] += seen[i] * log_stretch(answers[i], skew)[0]


@helper
def _skew(block: Fields) -> float:
    return off_zero(matrix(block.values)[2, 0])


@helper
def _sum_visits(block: Fields, t: int) -> None:
    """What is alike in all classes, into the first's lines."""
    line, n_terms = matrix(block.lines)[0], matrix(block.slopes).shape[1]
    fill(line[:B0], 0.0)
    for v in range(index_vector(block.n_visits)[t]):
        seen, times = cube(block.seen)[t, v], cube(block.predictors)[t, v * n_terms]
        log_ratio = vector(block.log_ratios)[v]
        precision, log_peak = np.exp(-2 * log_ratio), -log_ratio - HALF_LOG_TAU - np.log(block.scale)
        for i in range(len(seen)):
            line[COUNT + i] += seen[i]
            line[BASE + i] += seen[i] * log_peak
        if len(matrix(block.root)):
            for i in range(len(seen)):
                line[A00 + i] += precision * seen[i]
                line[A01 + i] += precision * seen[i] * times[i]
                line[A11 + i] += precision * seen[i] * times[i] * times[i]
        if block.is_transformed:
            _transform(block, t, v, line)


@helper
def _find_residuals(block: Fields, t: int, k: int, precision: float) -> None:
    line, slopes, predictors = matrix(block.lines)[k], matrix(block.slopes)[k], cube(block.predictors)[t]
    level = (matrix(block.values)[0, k] - block.center) / block.scale
    fill(line[B0:M00], 0.0)
    for v in range(index_vector(block.n_visits)[t]):
        answers = matrix(block.straight)[v] if block.is_transformed else cube(block.answers)[t, v]
        residuals, seen, times = cube(block.residuals)[k, v], cube(block.seen)[t, v], predictors[v * len(slopes)]
        slope, weight = slopes[0], precision * np.exp(-2 * vector(block.log_ratios)[v])
        # The predictors are zero where there is no answer.
        for i in range(len(seen)):
            residuals[i] = (answers[i] - level) * seen[i] - slope * times[i]
        for j in range(1, len(slopes)):
            slope, predictor = slopes[j], predictors[v * len(slopes) + j]
            for i in range(len(seen)):
                residuals[i] -= slope * predictor[i]
        for i in range(len(seen)):
            pull, residual, time = weight * residuals[i], residuals[i], times[i]
            line[B0 + i] += pull
            line[B1 + i] += pull * time
            line[SQUARES + i] += pull * residual


@helper
def _find_covariances(block: Fields, line: np.ndarray, precision: float, n: int) -> None:
    effects = vector(block.effects)
    g00, g01, g11 = effects[0], effects[1], effects[2]
    spread = max(g00 * g11 - g01 * g01, 0.0)
    for i in range(n):
        a00, a01, a11 = precision * line[A00 + i], precision * line[A01 + i], precision * line[A11 + i]
        determinant = 1 + a00 * g00 + 2 * a01 * g01 + a11 * g11 + spread * abs(a00 * a11 - a01 * a01)
        inverse = 1 / determinant
        line[M00 + i], line[M11 + i] = (g00 + spread * a11) * inverse, (g11 + spread * a00) * inverse
        line[M01 + i], line[LOG_DET + i] = (g01 - spread * a01) * inverse, log_positive(determinant)


@helper
def _sum_nodes(block: Fields, line: np.ndarray, precision: float, densities: np.ndarray) -> None:
    """Add the skewed effect's part, and leave the expectations of g, its square and the slope in the skew."""
    bent, log_weights, n = matrix(block.bent), vector(block.log_weights), len(densities)
    d0, d1 = vector(block.effects)[3], vector(block.effects)[4]
    for i in range(n):
        along0 = precision * (line[A00 + i] * d0 + line[A01 + i] * d1)
        along1 = precision * (line[A01 + i] * d0 + line[A11 + i] * d1)
        shrunk = line[M00 + i] * along0**2 + 2 * line[M01 + i] * along0 * along1 + line[M11 + i] * along1**2
        line[PULL + i] = d0 * line[B0 + i] + d1 * line[B1 + i] - along0 * line[MEAN0 + i] - along1 * line[MEAN1 + i]
        line[STIFFNESS + i], line[TOP + i] = d0 * along0 + d1 * along1 - shrunk, -np.inf
    fill(line[G1:SPARE], 0.0)
    for q in range(len(log_weights)):
        g, log_weight = bent[0, q], log_weights[q]
        for i in range(n):
            height = log_weight + g * (line[PULL + i] - g * line[STIFFNESS + i] / 2)
            line[TOP + i] = height if height > line[TOP + i] else line[TOP + i]
    for q in range(len(log_weights)):
        g, in_skew, log_weight = bent[0, q], bent[1, q], log_weights[q]
        for i in range(n):
            chance = exp_nonpositive(log_weight + g * (line[PULL + i] - g * line[STIFFNESS + i] / 2) - line[TOP + i])
            line[WEIGHT + i] += chance
            line[G1 + i] += chance * g
            line[G2 + i] += chance * g * g
            line[IN_SKEW + i] += chance * in_skew * (line[PULL + i] - g * line[STIFFNESS + i])
    for i in range(n):
        densities[i] += line[TOP + i] + log_positive(line[WEIGHT + i])
    for i in range(n):
        inverse = 1 / line[WEIGHT + i]
        line[G1 + i] *= inverse
        line[G2 + i] *= inverse
        line[IN_SKEW + i] *= inverse


@step(RECORD)
def _score(block: Fields, t: int) -> float:
    tile, lines, n = matrix(block.tile), matrix(block.lines), matrix(block.tile).shape[1]
    _sum_visits(block, t)
    for k in range(len(tile)):
        line, densities, sd = lines[k], tile[k], matrix(block.values)[1, k] / block.scale
        precision, log_sd = 1 / (sd * sd), np.log(sd)
        if k:
            copy(line[:B0], lines[0, :B0])
        _find_residuals(block, t, k, precision)
        for i in range(n):
            densities[i] += line[BASE + i] - log_sd * line[COUNT + i] - line[SQUARES + i] / 2
        if not len(matrix(block.root)):
            continue
        if k and not block.varying:
            copy(line[M00:MEAN0], lines[0, M00:MEAN0])
        else:
            _find_covariances(block, line, precision, n)
        for i in range(n):
            line[MEAN0 + i] = line[M00 + i] * line[B0 + i] + line[M01 + i] * line[B1 + i]
            line[MEAN1 + i] = line[M01 + i] * line[B0 + i] + line[M11 + i] * line[B1 + i]
        for i in range(n):
            densities[i] += (line[MEAN0 + i] * line[B0 + i] + line[MEAN1 + i] * line[B1 + i] - line[LOG_DET + i]) / 2
        if len(vector(block.normals)):
            _sum_nodes(block, line, precision, densities)
    return 0.0


@helper
def _collect_effects(block: Fields, line: np.ndarray, precision: float, n: int) -> None:
    """Add the slopes in the root. The means and M become those of the whole effects, with any skewed part."""
    root, root_slopes, effects = matrix(block.root), matrix(block.root_slopes), vector(block.effects)
    d0, d1, first_normal = effects[3], effects[4], min(len(vector(block.normals)), 1)
    in00, in01, in11, in_d0, in_d1, in_skew = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for i in range(n):
        a00, a01, a11 = precision * line[A00 + i], precision * line[A01 + i], precision * line[A11 + i]
        m00, m01, m11, weight = line[M00 + i], line[M01 + i], line[M11 + i], line[WEIGHT + i]
        # I - M A
        k00, k01 = 1 - m00 * a00 - m01 * a01, -m00 * a01 - m01 * a11
        k10, k11 = -m01 * a00 - m11 * a01, 1 - m01 * a01 - m11 * a11
        p00, p01, p11 = a00 * k00 + a01 * k10, a00 * k01 + a01 * k11, a01 * k01 + a11 * k11
        g, variance = line[G1 + i], line[G2 + i] - line[G1 + i] ** 2
        h0, h1, along0, along1 = k00 * d0 + k01 * d1, k10 * d0 + k11 * d1, p00 * d0 + p01 * d1, p01 * d0 + p11 * d1
        s0 = k00 * line[B0 + i] + k10 * line[B1 + i] - g * along0
        s1 = k01 * line[B0 + i] + k11 * line[B1 + i] - g * along1
        in00 += weight * (s0 * s0 + variance * along0 * along0 - p00)
        in01 += weight * (s0 * s1 + variance * along0 * along1 - p01)
        in11 += weight * (s1 * s1 + variance * along1 * along1 - p11)
        in_d0 += weight * (g * s0 - variance * along0)
        in_d1 += weight * (g * s1 - variance * along1)
        in_skew += weight * line[IN_SKEW + i]
        line[MEAN0 + i] += g * h0
        line[MEAN1 + i] += g * h1
        line[M00 + i], line[M11 + i] = m00 + variance * h0 * h0, m11 + variance * h1 * h1
        line[M01 + i] = m01 + variance * h0 * h1
    vector(block.skew_slopes)[0] += in_skew
    root_slopes[0, 0] += in_d0 * first_normal
    for axis in range(first_normal, len(root)):
        root_slopes[0, axis] += in00 * root[0, axis]
    if len(root) > 1:
        root_slopes[1, 0] += in_d1 * first_normal
        for axis in range(first_normal, 2):
            root_slopes[0, axis] += in01 * root[1, axis]
            root_slopes[1, axis] += in01 * root[0, axis] + in11 * root[1, axis]


@helper
def _collect_visit(block: Fields, t: int, k: int, v: int, precision: float) -> None:
    line, seen, residuals = matrix(block.lines)[k], cube(block.seen)[t, v], cube(block.residuals)[k, v]
    slope_slopes, value_slopes = matrix(block.slope_slopes)[k], matrix(block.value_slopes)
    predictors, n = cube(block.predictors)[t, v * len(slope_slopes) :], len(seen)
    times, weight = predictors[0], precision * np.exp(-2 * vector(block.log_ratios)[v])
    in_level, in_time, squares, people = 0.0, 0.0, 0.0, 0.0
    for i in range(n):
        time, present = times[i], line[WEIGHT + i] * seen[i]
        left = residuals[i] - line[MEAN0 + i] - line[MEAN1 + i] * time
        line[SPARE + i] = present * left
        in_level += present * left
        in_time += present * left * time
        squares += present * (left * left + line[M00 + i] + time * (2 * line[M01 + i] + time * line[M11 + i]))
        people += present
    value_slopes[0, k] += weight * in_level
    value_slopes[1, k] += (weight * squares - people) * np.sqrt(precision)
    vector(block.ratio_slopes)[v] += weight * squares - people
    vector(block.sizes)[k] += people
    slope_slopes[0] += weight * in_time
    for j in range(1, len(slope_slopes)):
        total, predictor = 0.0, predictors[j]
        for i in range(n):
            total += line[SPARE + i] * predictor[i]
        slope_slopes[j] += weight * total
    if block.is_transformed:
        total, skew, answers, slopes = 0.0, _skew(block), cube(block.answers)[t, v], matrix(block.straight_slopes)[v]
        for i in range(n):
            total += (
                line[WEIGHT + i] * seen[i] * log_stretch(answers[i], skew)[1] - weight * line[SPARE + i] * slopes[i]
            )
        value_slopes[2, k] += total


@step(RECORD)
def _collect(block: Fields, t: int) -> float:
    tile = matrix(block.tile)
    for k in range(len(tile)):
        line, precision = matrix(block.lines)[k], (block.scale / matrix(block.values)[1, k]) ** 2
        copy(line[WEIGHT:], tile[k])
        if len(matrix(block.root)):
            _collect_effects(block, line, precision, tile.shape[1])
        for v in range(index_vector(block.n_visits)[t]):
            _collect_visit(block, t, k, v, precision)
    return 0.0


@step(RECORD)
def _maximise(block: Fields) -> float:
    """The residual SD alone has an M step, which can reach its lower bound. By Fisher's identity its slope gives it."""
    values, slopes, sizes = matrix(block.values), matrix(block.value_slopes), vector(block.sizes)
    scatter, size = 0.0, 0.0
    for k in range(len(sizes)):
        values[1, k] = values[1, k] ** 2 * (1 + values[1, k] / block.scale * slopes[1, k] / sizes[k])
        scatter, size = scatter + values[1, k] * sizes[k], size + sizes[k]
    for k in range(len(sizes)):
        values[1, k] = np.sqrt(max(values[1, k] if block.varying else scatter / size, block.least_sd**2))
    if block.is_transformed:
        # A start that is blended from two may differ between the classes.
        fill(values[2], values[2, 0])
    return 0.0


STEPS = Steps(nothing, _prepare, _score, _collect, nothing, _maximise)
