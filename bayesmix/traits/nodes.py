"""The integral over the traits, as a sum over the nodes of a grid. Two blocks stand around the families that score it.

The first begins each tile's states with their nodes' log weights. The second sums each class's nodes into the classes'
tile, and later turns the classes' weighted memberships into the states'.
"""

import numpy as np

from bayesmix.core.block import SHARED_FIELDS, Binding, Block, Steps, Workspace, nothing, nothing_at
from bayesmix.core.params import Layout
from bayesmix.data.people.rows import Rows
from bayesmix.native import (
    LANES,
    Fields,
    aligned_zeros,
    cube,
    exp_nonpositive,
    fill,
    helper,
    layout,
    log_positive,
    matrix,
    step,
    vector,
)

# `flat_tile` is the node tile with each band in one line, as `highest` and `sums` are. `node_totals` is classes x rows.
# `factors` and `expected` are (node x classes + class) x all the rows, and are empty unless something needs them.
_RECORD = layout(f"{SHARED_FIELDS} node_tile flat_tile log_weights highest sums node_totals factors expected")


@step(_RECORD)
def _begin(block: Fields, t: int) -> float:
    node_tile, log_weights = cube(block.node_tile), matrix(block.log_weights)
    for band in range(len(node_tile)):
        lanes, (a, b, c, d) = node_tile[band], _four(log_weights[band % len(log_weights)])
        for i in range(len(lanes)):
            lanes[i, 0], lanes[i, 1], lanes[i, 2], lanes[i, 3] = a, b, c, d
    return 0.0


@helper
def _four(lanes: np.ndarray) -> tuple[float, float, float, float]:
    return lanes[0], lanes[1], lanes[2], lanes[3]


@helper
def _sum_nodes(block: Fields, k: int) -> None:
    """Turn one class's log densities into densities over each row's highest, and add the log of their sum to `tile`."""
    n_bands, highest, sums = len(matrix(block.log_weights)), vector(block.highest), vector(block.sums)
    bands, totals = matrix(block.flat_tile)[k * n_bands : (k + 1) * n_bands], matrix(block.node_totals)[k]
    fill(highest, -np.inf)
    for band in range(n_bands):
        for x in range(len(highest)):
            highest[x] = bands[band, x] if bands[band, x] > highest[x] else highest[x]
    for i in range(len(totals)):
        a, b, c, d = _four(highest[LANES * i :])
        fill(highest[LANES * i : LANES * (i + 1)], max(max(a, b), max(c, d)))
    fill(sums, 0.0)
    for band in range(n_bands):
        for x in range(len(highest)):
            bands[band, x] = exp_nonpositive(bands[band, x] - highest[x])
            sums[x] += bands[band, x]
    for i in range(len(totals)):
        a, b, c, d = _four(sums[LANES * i :])
        totals[i] = a + b + c + d
        matrix(block.tile)[k, i] += highest[LANES * i]
    for i in range(len(totals)):
        matrix(block.tile)[k, i] += log_positive(totals[i])


@step(_RECORD)
def _score(block: Fields, t: int) -> float:
    totals, log_weights, factors = matrix(block.node_totals), matrix(block.log_weights), matrix(block.factors)
    n_classes, n_rows = totals.shape
    for k in range(n_classes):
        _sum_nodes(block, k)
    for state in range(len(factors)):
        q, k = state // n_classes, state % n_classes
        lanes, weight = cube(block.node_tile)[k * len(log_weights) + q // LANES], np.exp(log_weights.flat[q])
        for i in range(n_rows):
            factors[state, t * n_rows + i] = lanes[i, q % LANES] / (totals[k, i] * weight)
    return 0.0


@step(_RECORD)
def _collect(block: Fields, t: int) -> float:
    totals, expected, n_bands = matrix(block.node_totals), matrix(block.expected), len(matrix(block.log_weights))
    (n_classes, n_rows), scales, bands = totals.shape, vector(block.sums), matrix(block.flat_tile)
    if len(expected):
        for state in range(len(expected)):
            q, k = state // n_classes, state % n_classes
            lanes = cube(block.node_tile)[k * n_bands + q // LANES]
            for i in range(n_rows):
                lanes[i, q % LANES] = expected[state, t * n_rows + i]
        return 0.0
    for k in range(n_classes):
        for i in range(n_rows):
            fill(scales[LANES * i : LANES * (i + 1)], matrix(block.tile)[k, i] / totals[k, i])
        for band in range(k * n_bands, (k + 1) * n_bands):
            for x in range(len(scales)):
                bands[band, x] *= scales[x]
    return 0.0


class _OfNodes(Block):
    layout, n_params, keeps_scratch = Layout({}, {}), 0, True

    def __init__(self, weights: np.ndarray) -> None:
        self._log_weights = np.log(weights).reshape(-1, LANES)

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        node_tile, ledger = space.shifts.node_tile, space.ledger
        # Where people keep their traits over the waves, the structure needs each node's own density.
        by_state = dict.fromkeys(("factors", "expected"), np.empty((0, 0)))
        if ledger is not None and len(ledger.densities) > len(space.tile):
            by_state = {"factors": ledger.densities, "expected": ledger.expected}
        record = space.record(
            _RECORD,
            **by_state,
            **{name: aligned_zeros(node_tile[0].size) for name in ("highest", "sums")},
            node_tile=node_tile,
            flat_tile=node_tile.reshape(len(node_tile), -1),
            log_weights=self._log_weights,
            node_totals=np.zeros_like(space.tile),
        )
        return Binding(record)


class NodeWeights(_OfNodes):
    steps = Steps(nothing, nothing, _begin, nothing_at, nothing, nothing)


class NodeSum(_OfNodes):
    """Its record's `factors`, if given room, get each state's density over that of its class."""

    steps = Steps(nothing, nothing, _score, _collect, nothing, nothing)
