"""The compiled steps of the categorical family."""

import numpy as np

from bayesmix.core.block import IMPOSSIBLE, Steps
from bayesmix.core.simplex import draw_dirichlet, from_sticks, normalise, stick_gradient
from bayesmix.families import lookup
from bayesmix.families.lookup import pack_logs, unpack_counts
from bayesmix.native import (
    LANES,
    Fields,
    code_cube,
    cube,
    fill,
    helper,
    index_matrix,
    index_vector,
    inlined,
    layout,
    matrix,
    step,
    vector,
)

RECORD = layout(
    f"{lookup.LOOKUP_FIELDS} probability handed concentration cells n_free room fixed fixed_at edges relevant "
    "selectable margins weights pooled"
)


@inlined
def _free_cells(block: Fields, k: int, j: int) -> np.ndarray:
    return code_cube(block.cells)[k, j, : index_matrix(block.n_free)[k, j]]


@helper
def _n_vectors(block: Fields, j: int) -> int:
    """The number of classes that have probabilities of their own for an item."""
    return len(matrix(block.probability)) if index_vector(block.relevant)[j] else 1


@helper
def _impose(block: Fields) -> None:
    """Write the fixed probabilities, and give each common item the first class's in all classes."""
    table, edges, fixed_at = matrix(block.probability), index_vector(block.edges), index_matrix(block.fixed_at)
    for m in range(len(fixed_at)):
        table[fixed_at[m, 0], fixed_at[m, 1]] = vector(block.fixed)[m]
    for j in range(len(edges) - 1):
        for k in range(_n_vectors(block, j), len(table)):
            for c in range(edges[j], edges[j + 1]):
                table[k, c] = table[0, c]


@helper
def _weigh(block: Fields, prior_weight: float) -> None:
    """Leave each answer's count and what other blocks hand it, plus that much of its concentration, in `weights`."""
    weights, counts, concentration = matrix(block.weights), cube(block.counts), matrix(block.concentration)
    unpack_counts(block)
    for k in range(len(weights)):
        for c in range(weights.shape[1]):
            counts[k // LANES, c, k % LANES] += matrix(block.handed)[k, c]
            weights[k, c] = counts[k // LANES, c, k % LANES] + prior_weight * concentration[k, c]


@helper
def _pool(block: Fields, j: int) -> None:
    """Move a common item's counts to the first class."""
    weights, counts, edges = matrix(block.weights), cube(block.counts), index_vector(block.edges)
    for k in range(_n_vectors(block, j), len(weights)):
        for c in range(edges[j], edges[j + 1]):
            weights[0, c] += counts[k // LANES, c, k % LANES]


@helper
def _gain(block: Fields, j: int) -> float:
    """How much class-specific probabilities raise an item's expected log-likelihood."""
    weights, edges, pooled, gain = matrix(block.weights), index_vector(block.edges), vector(block.pooled), 0.0
    fill(pooled, 0.0)
    for k in range(len(weights)):
        counts = weights[k, edges[j] : edges[j + 1]]
        gain += _best_log_likelihood(counts)
        for c in range(len(counts)):
            pooled[c] += counts[c]
    return gain - _best_log_likelihood(pooled)


@helper
def _best_log_likelihood(counts: np.ndarray) -> float:
    total, terms = 0.0, 0.0
    for c in range(len(counts)):
        if counts[c] > 0:
            total += counts[c]
            terms += counts[c] * np.log(counts[c])
    return terms - total * np.log(total) if total > 0 else 0.0


@step(RECORD)
def _constrain(block: Fields) -> float:
    theta, table, room, at = vector(block.theta), matrix(block.probability), matrix(block.room), 0
    for j in range(room.shape[1]):
        for k in range(_n_vectors(block, j)):
            cells = _free_cells(block, k, j)
            if len(cells):
                from_sticks(theta, at, table[k], cells, room[k, j])
                at += len(cells) - 1
    _impose(block)
    return 0.0


@step(RECORD)
def _prepare(block: Fields) -> float:
    table, logs = matrix(block.probability), cube(block.logs)
    for k in range(len(table)):
        for c in range(table.shape[1]):
            logs[k // LANES, c, k % LANES] = np.log(table[k, c] + IMPOSSIBLE)
    pack_logs(block)
    return 0.0


@step(RECORD)
def _differentiate(block: Fields) -> float:
    table, weights, concentration = matrix(block.probability), matrix(block.weights), matrix(block.concentration)
    gradient, logs, edges = vector(block.gradient), cube(block.logs), index_vector(block.edges)
    prior_weight, at, log_prior = vector(block.prior_weight)[0], 0, 0.0
    _weigh(block, prior_weight)
    for j in range(len(edges) - 1):
        _pool(block, j)
        for k in range(_n_vectors(block, j)):
            cells = _free_cells(block, k, j)
            if len(cells):
                stick_gradient(table[k], weights[k], cells, gradient, at)
                at += len(cells) - 1
            for c in range(edges[j], edges[j + 1]):
                log_prior += concentration[k, c] * logs[k // LANES, c, k % LANES]
    return prior_weight * log_prior


@step(RECORD)
def _maximise(block: Fields) -> float:
    table, weights, room = matrix(block.probability), matrix(block.weights), matrix(block.room)
    relevant, margins, edges = index_vector(block.relevant), vector(block.margins), index_vector(block.edges)
    penalty, paid = vector(block.penalty)[0], 0.0
    _weigh(block, 0.0)
    for j in range(len(relevant)):
        if penalty > 0 and index_vector(block.selectable)[j]:
            cost = penalty * (len(table) - 1) * (edges[j + 1] - edges[j] - 1)
            margins[j] = _gain(block, j) - cost
            relevant[j] = margins[j] > 0
            paid += cost * relevant[j]
        _pool(block, j)
        for k in range(_n_vectors(block, j)):
            normalise(weights[k], table[k], _free_cells(block, k, j), room[k, j])
    _impose(block)
    return paid


@step(RECORD)
def _draw(block: Fields) -> float:
    table, weights, room = matrix(block.probability), matrix(block.weights), matrix(block.room)
    _weigh(block, 1.0)
    for j in range(room.shape[1]):
        _pool(block, j)
        for k in range(_n_vectors(block, j)):
            draw_dirichlet(weights[k], table[k], _free_cells(block, k, j), room[k, j])
    _impose(block)
    return 0.0


STEPS = Steps(_constrain, _prepare, lookup.score, lookup.collect, _differentiate, _maximise, _draw)
