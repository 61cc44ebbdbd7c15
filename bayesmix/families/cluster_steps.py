"""The compiled steps of a cluster of items that depend on each other.

A cell is one answer to each item, an entry is what some row saw of them, and a group is the entries that have the same
covariates. In a group and state, a cell weighs exp(association) times its answers' shifted probabilities, and an
entry's probability is the weight of its cells over that of all.
"""

import numpy as np

from bayesmix.core.block import IMPOSSIBLE, Steps, nothing
from bayesmix.families import lookup
from bayesmix.native import LANES, Fields, cube, fill, helper, index_matrix, index_vector, layout, matrix, step, vector

# `chances` and `expected` are the shifted tables'. `first_cells` has where each group's items begin in them.
RECORD = layout(
    f"{lookup.ENTRY_FIELDS} chances expected first_cells cells contrasts association_places group_edges patterns "
    "pattern_edges pattern_cells tilts tilt_slopes weights"
)


@helper
def _weigh_cells(block: Fields, g: int, s: int) -> float:
    """Fill `weights` for one group and state, and return their sum."""
    cells, firsts, total = index_matrix(block.cells), index_matrix(block.first_cells)[g], 0.0
    for m in range(len(cells)):
        weight = vector(block.tilts)[m]
        for j in range(cells.shape[1]):
            weight *= matrix(block.chances)[firsts[j] + cells[m, j], s]
        vector(block.weights)[m] = weight
        total += weight
    return total


@helper
def _weigh_entry(block: Fields, entry: int) -> float:
    pattern, edges, total = index_vector(block.patterns)[entry], index_vector(block.pattern_edges), IMPOSSIBLE
    for at in range(edges[pattern], edges[pattern + 1]):
        total += vector(block.weights)[index_vector(block.pattern_cells)[at]]
    return total


@step(RECORD)
def _prepare(block: Fields) -> float:
    contrasts, group_edges, table = matrix(block.contrasts), index_vector(block.group_edges), cube(block.table)
    for m in range(len(contrasts)):
        tilt = 0.0
        for a in range(contrasts.shape[1]):
            tilt += contrasts[m, a] * vector(block.params)[index_vector(block.association_places)[a]]
        vector(block.tilts)[m] = np.exp(tilt)
    for g in range(len(group_edges) - 1):
        for s in range(matrix(block.chances).shape[1]):
            total = _weigh_cells(block, g, s)
            for entry in range(group_edges[g], group_edges[g + 1]):
                table[s // LANES, entry, s % LANES] = np.log(_weigh_entry(block, entry) / total)
    fill(cube(block.tallies), 0.0)
    return 0.0


@helper
def _spread(block: Fields, g: int, s: int, entry: int, tally: float) -> None:
    """Spread an entry's people over its cells, into the slopes of the tilts and answers. All cells are entry -1."""
    weights, cells, edges = vector(block.weights), index_matrix(block.cells), index_vector(block.pattern_edges)
    pattern, firsts = index_vector(block.patterns)[entry], index_matrix(block.first_cells)[g]
    each = tally / _weigh_entry(block, entry)
    for at in range(edges[pattern], edges[pattern + 1]):
        m = index_vector(block.pattern_cells)[at]
        vector(block.tilt_slopes)[m] += each * weights[m]
        for j in range(cells.shape[1]):
            matrix(block.expected)[firsts[j] + cells[m, j], s] += each * weights[m]


@step(RECORD)
def _differentiate(block: Fields) -> float:
    group_edges, tallies, contrasts = index_vector(block.group_edges), cube(block.tallies), matrix(block.contrasts)
    fill(vector(block.tilt_slopes), 0.0)
    for g in range(len(group_edges) - 1):
        for s in range(matrix(block.chances).shape[1]):
            _weigh_cells(block, g, s)
            people = 0.0
            for entry in range(group_edges[g], group_edges[g + 1]):
                people += tallies[s // LANES, entry, s % LANES]
                _spread(block, g, s, entry, tallies[s // LANES, entry, s % LANES])
            _spread(block, g, s, -1, -people)
    for m in range(len(contrasts)):
        for a in range(contrasts.shape[1]):
            slope = contrasts[m, a] * vector(block.tilt_slopes)[m]
            vector(block.cotangents)[index_vector(block.association_places)[a]] += slope
    return 0.0


STEPS = Steps(nothing, _prepare, lookup.score, lookup.collect, _differentiate, nothing)
