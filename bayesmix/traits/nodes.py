"""The integral over the traits, as a sum over the nodes of a grid.

Most blocks add log densities to a tile of the states, which `NodeWeights` begins. `NodeSum` follows them. It sums each
class's nodes into the classes' tile, and later turns the classes' weighted memberships into the states'.

Shifted tables are the usual items, and an exponential for every state and row would be most of their cost. So `NodeSum`
multiplies their probabilities in itself. Unlike a number's, those cannot be so small that a few underflow.
"""

import numpy as np

from bayesmix.core.block import IMPOSSIBLE, SHARED_FIELDS, Binding, Block, Steps, Workspace, nothing, nothing_at
from bayesmix.core.params import Layout
from bayesmix.data.people.rows import Rows
from bayesmix.families.lookup import Entries
from bayesmix.families.shifted import ShiftedTables
from bayesmix.native import (
    LANES,
    STRIP,
    Fields,
    add_to_lanes,
    aligned_zeros,
    code_cube,
    cube,
    exp_nonpositive,
    fill,
    helper,
    in_all_lanes,
    index_matrix,
    inlined,
    lanes_at,
    layout,
    log_positive,
    matrix,
    set_lanes,
    step,
    times,
    vector,
)

_WEIGHTS = layout(f"{SHARED_FIELDS} node_tile log_weights")
# `highest` and `sums` are rows x lanes, and `scales` is classes x rows: one over the sum of each class's nodes.
# `packs` is tiles x rows x packs, and `table`, `tallies` and `members` are as for lookups, but of probabilities.
# `factors` and `expected` are (class x strips + strip) x all the rows x STRIP, and are empty unless needed.
_SUM = layout(
    f"{SHARED_FIELDS} node_tile has_logs weights inverses highest sums scales packs table tallies members cell_chances "
    "cell_expected factors expected"
)
_PACKS_AT_ONCE = 10
_BANDS_A_STRIP = STRIP // LANES


@step(_WEIGHTS)
def _begin(block: Fields, t: int) -> float:
    node_tile, log_weights = cube(block.node_tile), matrix(block.log_weights)
    for band in range(len(node_tile)):
        lanes, of_band = node_tile[band], lanes_at(log_weights, band % len(log_weights))
        for i in range(len(lanes)):
            set_lanes(lanes, i, of_band)
    return 0.0


@step(_SUM)
def _prepare(block: Fields) -> float:
    table, members, chances = cube(block.table), index_matrix(block.members), matrix(block.cell_chances)
    fill(table, 1.0)
    fill(cube(block.tallies), 0.0)
    for band in range(len(table)):
        products = table[band]
        for m in range(len(members)):
            chance = lanes_at(chances, members[m, 1] * len(table) + band)
            set_lanes(products, members[m, 0], times(lanes_at(products, members[m, 0]), chance))
    return 0.0


@helper
def _exponentiate(block: Fields, k: int, bands: np.ndarray) -> None:
    """Turn one class's log densities into densities over each row's highest, whose log goes to the classes' tile."""
    highest = matrix(block.highest)
    fill(highest, -np.inf)
    for band in range(len(bands)):
        lanes = bands[band]
        for x in range(highest.size):
            highest.flat[x] = lanes.flat[x] if lanes.flat[x] > highest.flat[x] else highest.flat[x]
    for i in range(len(highest)):
        top = max(max(highest[i, 0], highest[i, 1]), max(highest[i, 2], highest[i, 3]))
        set_lanes(highest, i, in_all_lanes(top))
        matrix(block.tile)[k, i] += top
    for band in range(len(bands)):
        lanes = bands[band]
        for x in range(highest.size):
            lanes.flat[x] = exp_nonpositive(lanes.flat[x] - highest.flat[x])


@helper
def _multiply(block: Fields, t: int, k: int, first: int) -> None:
    """Multiply some packs into one class's nodes, and add the log of their sum to the classes' tile."""
    weights, sums = matrix(block.weights), matrix(block.sums)
    scales, packs = matrix(block.scales)[k], code_cube(block.packs)[t]
    end, is_fresh = min(first + _PACKS_AT_ONCE, packs.shape[1]), first == 0 and not block.has_logs
    fill(sums, 0.0)
    for at in range(len(weights)):
        lanes, table = cube(block.node_tile)[k * len(weights) + at], cube(block.table)[k * len(weights) + at]
        weight = lanes_at(weights, at)
        for i in range(len(lanes)):
            product = weight if is_fresh else times(lanes_at(lanes, i), in_all_lanes(scales[i]))
            for pack in range(first, end):
                product = times(product, lanes_at(table, packs[i, pack]))
            set_lanes(lanes, i, product)
            add_to_lanes(sums, i, product)
    for i in range(len(scales)):
        scales[i] = sums[i, 0] + sums[i, 1] + sums[i, 2] + sums[i, 3] + IMPOSSIBLE
    of_class = matrix(block.tile)[k]
    for i in range(len(scales)):
        of_class[i] += log_positive(scales[i])
        scales[i] = 1 / scales[i]


@inlined
def _strips_of(by_state: np.ndarray, n_classes: int, k: int, band: int) -> np.ndarray:
    """Those of `factors` or `expected` in which one of a class's bands lies."""
    return by_state[k * (len(by_state) // n_classes) + band // _BANDS_A_STRIP]


@helper
def _give_factors(block: Fields, t: int, k: int) -> None:
    """The last strip is filled up with zeros every time, because the structure works in it."""
    n_bands, (n_classes, n_rows) = len(matrix(block.weights)), matrix(block.scales).shape
    for at in range(len(cube(block.factors)) // n_classes * _BANDS_A_STRIP):
        strips = _strips_of(cube(block.factors), n_classes, k, at)
        first = t * n_rows * _BANDS_A_STRIP + at % _BANDS_A_STRIP
        if at >= n_bands:
            for i in range(n_rows):
                set_lanes(strips, first + i * _BANDS_A_STRIP, in_all_lanes(0.0))
            continue
        lanes, scales = cube(block.node_tile)[k * n_bands + at], matrix(block.scales)[k]
        inverse = lanes_at(matrix(block.inverses), at)
        for i in range(n_rows):
            factor = times(times(lanes_at(lanes, i), in_all_lanes(scales[i])), inverse)
            set_lanes(strips, first + i * _BANDS_A_STRIP, factor)


@step(_SUM)
def _score(block: Fields, t: int) -> float:
    node_tile, weights, scales = cube(block.node_tile), matrix(block.weights), matrix(block.scales)
    fill(scales, 1.0)
    for k in range(len(scales)):
        if block.has_logs:
            _exponentiate(block, k, node_tile[k * len(weights) : (k + 1) * len(weights)])
        for first in range(0, max(code_cube(block.packs).shape[2], 1), _PACKS_AT_ONCE):
            _multiply(block, t, k, first)
        if len(cube(block.factors)):
            _give_factors(block, t, k)
    return 0.0


@step(_SUM)
def _collect(block: Fields, t: int) -> float:
    node_tile, expected, packs = cube(block.node_tile), cube(block.expected), code_cube(block.packs)[t]
    (n_classes, n_rows), n_bands, line = matrix(block.tile).shape, len(matrix(block.weights)), vector(block.totals)
    for k in range(n_classes):
        for i in range(n_rows):
            line[i] = matrix(block.tile)[k, i] * matrix(block.scales)[k, i]
        for at in range(n_bands):
            lanes, tallies = node_tile[k * n_bands + at], cube(block.tallies)[k * n_bands + at]
            strips = _strips_of(expected, n_classes, k, at) if len(expected) else lanes
            # Neighbours share answers, and each would wait for the other to add to a tally.
            for first in range(STRIP):
                for i in range(np.uint64(first), np.uint64(n_rows), np.uint64(STRIP)):
                    if len(expected):
                        people = lanes_at(strips, (t * n_rows + np.int64(i)) * _BANDS_A_STRIP + at % _BANDS_A_STRIP)
                    else:
                        people = times(lanes_at(lanes, i), in_all_lanes(line[i]))
                    set_lanes(lanes, i, people)
                    for pack in range(packs.shape[1]):
                        add_to_lanes(tallies, packs[i, pack], people)
    return 0.0


@step(_SUM)
def _differentiate(block: Fields) -> float:
    tallies, members, expected = cube(block.tallies), index_matrix(block.members), matrix(block.cell_expected)
    for band in range(len(tallies)):
        of_band = tallies[band]
        for m in range(len(members)):
            add_to_lanes(expected, members[m, 1] * len(tallies) + band, lanes_at(of_band, members[m, 0]))
    return 0.0


class NodeWeights(Block):
    steps = Steps(nothing, nothing, _begin, nothing_at, nothing, nothing)
    layout, n_params = Layout({}, {}), 0

    def __init__(self, weights: np.ndarray) -> None:
        self._log_weights = np.log(weights).reshape(-1, LANES)

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        return Binding(space.record(_WEIGHTS, node_tile=space.shifts.node_tile, log_weights=self._log_weights))


class NodeSum(Block):
    """Without `has_logs`, the `tables` are all that has states, and no `NodeWeights` are needed.

    Its record's `factors`, if given room, get each state's density over that of its class.
    """

    steps = Steps(nothing, _prepare, _score, _collect, _differentiate, nothing)
    layout, n_params, keeps_scratch = Layout({}, {}), 0, True

    def __init__(self, weights: np.ndarray, tables: ShiftedTables | None, has_logs: bool) -> None:
        self._weights, self._tables, self._has_logs = weights.reshape(-1, LANES), tables, has_logs

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        node_tile, empty, no_strips = space.shifts.node_tile, np.empty((0, 0)), np.empty((0, 0, STRIP))
        entries = self._tables.entries(rows, space) if self._tables else Entries.none(len(rows))
        record = space.record(
            _SUM,
            # Where people keep their traits over the waves, the structure needs each node's own density.
            factors=space.tiles.get("by_state", no_strips),
            expected=space.tiles.get("state_expected", no_strips),
            **{name: aligned_zeros(*node_tile.shape[1:]) for name in ("highest", "sums")},
            **{name: aligned_zeros(len(node_tile), entries.size, LANES) for name in ("table", "tallies")},
            **{f"cell_{name}": space.tiles.get(name, empty) for name in ("chances", "expected")},
            node_tile=node_tile,
            has_logs=self._has_logs,
            weights=self._weights,
            inverses=1 / self._weights,
            scales=aligned_zeros(*space.tile.shape),
            packs=np.ascontiguousarray(space.tiled(space.with_all_visits(entries.of_rows.astype(np.uint32))).mT),
            members=entries.members,
        )
        return Binding(record)
