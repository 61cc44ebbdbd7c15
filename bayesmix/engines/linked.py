"""The passes for rows that are linked, as in a school or by being one person's waves.

Families score each distinct set of answers once, into the ledger. The structure combines the whole ledger, and the
families then collect from the weight that it gave each pattern in each class.
"""

import numpy as np
from numba import types

from bayesmix.core.block import Ledger
from bayesmix.data.people.rows import Rows
from bayesmix.engines.passes import COLLECT, CUBE, KERNEL, MATRIX, PREPARE, RECORD, SCORE, run, run_on_tile
from bayesmix.native import (
    Fields,
    aligned_zeros,
    call_at,
    copy,
    entry,
    fill,
    helper,
    index_matrix,
    index_vector,
    matrix,
    softmax_columns,
    step,
    vector,
)
from bayesmix.structures.slots import MEMBERSHIPS, NOTHING_MORE, STATISTICS


def new_ledger(rows: Rows, n_patterns: int, n_classes: int, n_states: int, n_upper: int) -> Ledger:
    n_units = rows.unit_of.max() + 1
    return Ledger(
        pattern_of=rows.answers[1],
        densities=aligned_zeros(n_classes, n_patterns),
        log_scales=aligned_zeros(n_patterns),
        expected=aligned_zeros(n_classes, n_patterns),
        weights=aligned_zeros(n_units),
        log_likelihoods=aligned_zeros(n_units),
        memberships=np.zeros((n_states, len(rows))),
        upper_memberships=np.ones((n_upper, n_units)),
    )


@helper
def _combine(kernel: Fields, wanted: int) -> float:
    tile, densities, log_scales = matrix(kernel.tile), matrix(kernel.densities), vector(kernel.log_scales)
    size = tile.shape[1]
    for t in range(len(log_scales) // size):
        fill(tile, 0.0)
        run_on_tile(kernel, SCORE, t)
        softmax_columns(tile, log_scales[t * size : (t + 1) * size], vector(kernel.log_densities))
        for k in range(len(tile)):
            copy(densities[k, t * size : (t + 1) * size], tile[k])
    return call_at(kernel.combine, index_matrix(kernel.blocks)[0, RECORD], wanted)


@helper
def _sum_by_class(totals: np.ndarray, by_state: np.ndarray) -> None:
    fill(totals, 0.0)
    for state in range(len(by_state)):
        of_class, of_state = totals[state % len(totals)], by_state[state]
        for i in range(len(of_class)):
            of_class[i] += of_state[i]


@step(KERNEL)
def sweep(kernel: Fields) -> float:
    """The E step of all the rows, unless none is active."""
    tile, expected, active = matrix(kernel.tile), matrix(kernel.expected), index_vector(kernel.active)
    if not len(active):
        return 0.0
    total, size = _combine(kernel, STATISTICS), tile.shape[1]
    for t in range(len(active)):
        if kernel.scores_twice and len(active) > 1:
            run_on_tile(kernel, SCORE, t)
        for k in range(len(tile)):
            copy(tile[k], expected[k, t * size : (t + 1) * size])
        run_on_tile(kernel, COLLECT, t)
    return total


@entry(KERNEL, MATRIX, MATRIX, CUBE, types.boolean)
def classify(kernel: Fields, points: np.ndarray, logs: np.ndarray, memberships: np.ndarray, upper: bool) -> None:
    """`memberships` are the rows', or the units' if `upper`; it may have classes, states, or neither."""
    found = matrix(kernel.upper_memberships) if upper else matrix(kernel.memberships)
    for d in range(len(points)):
        copy(vector(kernel.params), points[d])
        run(kernel, PREPARE)
        _combine(kernel, MEMBERSHIPS if memberships.shape[1] and not upper else NOTHING_MORE)
        copy(logs[d], vector(kernel.log_likelihoods)[: logs.shape[1]])
        if memberships.shape[1]:
            _sum_by_class(memberships[d], found)
