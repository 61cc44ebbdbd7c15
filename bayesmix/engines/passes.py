"""One pass over the rows gives the likelihood and the expected sufficient statistics.

Those statistics are the gradient, the M step and the conjugate update alike. Rows go by in tiles that fit the
processor's cache: every block scores a tile, the structure combines the scores, and every block collects.
"""

import numpy as np
from numba import types

from bayesmix.core.block import LEDGER_FIELDS, Steps
from bayesmix.native import (
    Fields,
    call,
    call_at,
    copy,
    entry,
    fill,
    helper,
    index_matrix,
    index_vector,
    layout,
    matrix,
    vector,
)

# A row of `blocks` holds the addresses of one block's steps, then that of its record. The structure's is first.
# For linked rows, `linked_sweep` is the address of the step that takes the place of the pass over the tiles.
KERNEL = layout(
    "blocks combine theta gradient params cotangents tile tile_weights active log_densities prior_weight "
    f"address linked_sweep scores_twice {LEDGER_FIELDS}",
    "log_unit prior_constant",
)
CONSTRAIN, PREPARE, SCORE, COLLECT, DIFFERENTIATE, MAXIMISE, DRAW, RECORD = range(len(Steps._fields) + 1)
VECTOR, MATRIX, CUBE = types.float64[::1], types.float64[:, ::1], types.float64[:, :, ::1]


@helper
def run(kernel: Fields, step: int) -> float:
    blocks, total = index_matrix(kernel.blocks), 0.0
    for turn in range(len(blocks)):
        b = len(blocks) - 1 - turn if step == DIFFERENTIATE else turn
        total += call(blocks[b, step], blocks[b, RECORD])
    return total


@helper
def run_on_tile(kernel: Fields, step: int, t: int) -> None:
    blocks = index_matrix(kernel.blocks)
    for turn in range(len(blocks)):
        b = len(blocks) - 1 - turn if step == COLLECT else turn
        call_at(blocks[b, step], blocks[b, RECORD], t)


@helper
def classify_tile(kernel: Fields, t: int) -> float:
    """Leave memberships in `tile` and each row's log density in `log_densities`; return their weighted sum."""
    weights, log_densities = matrix(kernel.tile_weights), vector(kernel.log_densities)
    fill(matrix(kernel.tile), 0.0)
    run_on_tile(kernel, SCORE, t)
    call_at(kernel.combine, index_matrix(kernel.blocks)[0, RECORD], t)
    total = 0.0
    for i in range(len(log_densities)):
        total += weights[t, i] * log_densities[i]
    return total


@helper
def sweep(kernel: Fields) -> float:
    """The E step over the active tiles at the current parameters. Returns their log-likelihood."""
    tile, weights, active = matrix(kernel.tile), matrix(kernel.tile_weights), index_vector(kernel.active)
    fill(vector(kernel.cotangents), 0.0)
    total = run(kernel, PREPARE)
    if kernel.linked_sweep:
        return total + call(kernel.linked_sweep, kernel.address)
    for position in range(len(active)):
        t = active[position]
        total += classify_tile(kernel, t)
        for k in range(len(tile)):
            for i in range(tile.shape[1]):
                tile[k, i] *= weights[t, i]
        run_on_tile(kernel, COLLECT, t)
    return total


@helper
def log_posterior(kernel: Fields) -> float:
    """The log density at `theta`, with its gradient left in `gradient`."""
    run(kernel, CONSTRAIN)
    constant = kernel.log_unit + vector(kernel.prior_weight)[0] * kernel.prior_constant
    return sweep(kernel) + run(kernel, DIFFERENTIATE) + constant


@entry(KERNEL, MATRIX, VECTOR, MATRIX)
def log_posteriors(kernel: Fields, thetas: np.ndarray, densities: np.ndarray, gradients: np.ndarray) -> None:
    for d in range(len(thetas)):
        copy(vector(kernel.theta), thetas[d])
        densities[d] = log_posterior(kernel)
        copy(gradients[d], vector(kernel.gradient))


@entry(KERNEL, MATRIX, MATRIX)
def constrain(kernel: Fields, thetas: np.ndarray, points: np.ndarray) -> None:
    for d in range(len(thetas)):
        copy(vector(kernel.theta), thetas[d])
        run(kernel, CONSTRAIN)
        copy(points[d], vector(kernel.params))


@entry(KERNEL, MATRIX, MATRIX, CUBE)
def classify(kernel: Fields, points: np.ndarray, log_densities: np.ndarray, memberships: np.ndarray) -> None:
    tile = matrix(kernel.tile)
    for d in range(len(points)):
        copy(vector(kernel.params), points[d])
        run(kernel, PREPARE)
        for t in range(len(matrix(kernel.tile_weights))):
            classify_tile(kernel, t)
            rows = slice(t * tile.shape[1], (t + 1) * tile.shape[1])
            copy(log_densities[d, rows], vector(kernel.log_densities))
            for k in range(memberships.shape[1]):
                copy(memberships[d, k, rows], tile[k])


@entry(KERNEL, MATRIX)
def row_gradients(kernel: Fields, gradients: np.ndarray) -> None:
    """Each row's own gradient, at the parameters of the last evaluation."""
    tile = matrix(kernel.tile)
    for row in range(len(gradients)):
        t, place = divmod(row, tile.shape[1])
        fill(vector(kernel.cotangents), 0.0)
        run(kernel, PREPARE)
        classify_tile(kernel, t)
        for k in range(len(tile)):
            for i in range(tile.shape[1]):
                tile[k, i] = tile[k, i] if i == place else 0.0
        run_on_tile(kernel, COLLECT, t)
        run(kernel, DIFFERENTIATE)
        copy(gradients[row], vector(kernel.gradient))
