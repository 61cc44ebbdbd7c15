"""Table in, expected counts out: the compiled pass over rows for any items with few distinct answers."""

from typing import Any, NamedTuple

import numpy as np

from bayesmix.core.block import SHARED_FIELDS, Workspace
from bayesmix.families.packing import packing
from bayesmix.native import (
    LANES,
    Fields,
    add_lanes,
    add_to_lanes,
    aligned_zeros,
    code_cube,
    cube,
    fill,
    helper,
    index_matrix,
    inlined,
    lanes_at,
    layout,
    matrix,
    plus,
    set_lanes,
    step,
)

# `logs` and `counts` go by answer, `table` and `tallies` by entry. Class or state s is at [s // LANES, :, s % LANES].
# The `node_tile` is empty for a block that scores the classes' tile.
ENTRY_FIELDS = f"{SHARED_FIELDS} packs table tallies lanes node_tile"
LOOKUP_FIELDS = f"{ENTRY_FIELDS} members logs counts"
_RECORD = layout(ENTRY_FIELDS)


class Entries(NamedTuple):
    """A row's term is the sum of its entries in `of_rows`, and an entry the sum of its answers among the `members`.

    Entry 0 has none.
    """

    of_rows: np.ndarray
    members: np.ndarray
    size: int

    @classmethod
    def none(cls, n_rows: int) -> "Entries":
        return cls(np.empty((n_rows, 0), np.uint32), np.empty((0, 2), np.int64), 1)

    def with_column(self, answers: np.ndarray) -> "Entries":
        """With an entry for each of these answers, one a row; -1 is none."""
        distinct = np.unique(answers[answers >= 0])
        column = np.where(answers < 0, 0, self.size + np.searchsorted(distinct, answers))
        members = np.column_stack([self.size + np.arange(len(distinct)), distinct])
        return Entries(
            np.column_stack([self.of_rows, column]), np.vstack([self.members, members]), self.size + len(members)
        )


def in_packs(codes: np.ndarray, firsts: np.ndarray, sizes: np.ndarray, levels: np.ndarray, tile_size: int) -> Entries:
    """`firsts` has each item's first answer in `logs`, and `levels` its group or wave, or -1.

    Each level is packed apart, so that its rows look up only its items.
    """
    level_of = np.where(codes[:, levels >= 0] >= 0, levels[levels >= 0], 0).max(axis=1, initial=0)
    places = np.arange(sizes.sum()) + (firsts - (sizes.cumsum() - sizes)).repeat(sizes)
    parts, members, n_entries = [], [np.empty((0, 2), np.int64)], 1
    for level in np.flatnonzero(np.bincount(level_of)):
        items, rows = (levels < 0) | (levels == level), level_of == level
        if not items.any():
            continue
        at_level = np.ascontiguousarray(codes if items.all() and rows.all() else codes[rows][:, items])
        # A larger table than this costs more to fill than its lookups save.
        most = min(len(at_level) // 10, 2 * tile_size)
        packs = packing(tuple(sizes[items].tolist()), tuple((at_level.min(axis=0) < 0).tolist()), most)
        answers = places[items.repeat(sizes)]
        members.append(np.column_stack([packs.members[:, 0] + n_entries, answers[packs.members[:, 1]]]))
        parts.append((rows, packs.entries(at_level) + np.uint32(n_entries)))
        n_entries += packs.n_entries
    of_rows = np.zeros((len(codes), max((at_level.shape[1] for _, at_level in parts), default=0)), np.uint32)
    for rows, at_level in parts:
        of_rows[rows, : at_level.shape[1]] = at_level
    return Entries(of_rows, np.vstack(members), n_entries)


def entry_fields(of_rows: np.ndarray, n_entries: int, space: Workspace, by_state: bool = False) -> dict[str, Any]:
    """For `score` and `collect`. The table has a column for each class or, if a block takes shifts, each state."""
    n_classes, tile_size = space.tile.shape
    n_bands = -(-(space.shifts.n_states if by_state else n_classes) // LANES)
    return {
        "packs": space.tiled(space.with_all_visits(of_rows.astype(np.uint32, copy=False))),
        **{name: aligned_zeros(n_bands, n_entries, LANES) for name in ("table", "tallies")},
        "lanes": aligned_zeros(tile_size, LANES),
        "node_tile": space.shifts.node_tile if by_state else space.shifts.node_tile[:0],
    }


def lookup_fields(entries: Entries, n_answers: int, space: Workspace) -> dict[str, Any]:
    fields = entry_fields(entries.of_rows, entries.size, space)
    by_answer = {name: aligned_zeros(len(fields["table"]), n_answers, LANES) for name in ("logs", "counts")}
    return fields | by_answer | {"members": entries.members}


@helper
def pack_logs(block: Fields) -> None:
    """Sum the answers' `logs` into the packs' table, and clear the tallies."""
    members, logs, table = index_matrix(block.members), cube(block.logs), cube(block.table)
    fill(table, 0.0)
    fill(cube(block.tallies), 0.0)
    for band in range(len(table)):
        band_table, band_logs = table[band], logs[band]
        for m in range(len(members)):
            add_lanes(band_table, members[m, 0], band_logs, members[m, 1])


@helper
def unpack_counts(block: Fields) -> None:
    """Turn the packs' tallies into each answer's count."""
    members, counts, tallies = index_matrix(block.members), cube(block.counts), cube(block.tallies)
    fill(counts, 0.0)
    for band in range(len(counts)):
        band_counts, band_tallies = counts[band], tallies[band]
        for m in range(len(members)):
            add_lanes(band_counts, members[m, 1], band_tallies, members[m, 0])


@inlined
def _four_rows(first: Any, apart: Any) -> tuple[Any, Any, Any, Any]:
    """Unsigned, which spares every index a test for being negative. A tile's rows are whole strips."""
    return first, first + apart, first + np.uint64(2) * apart, first + np.uint64(3) * apart


@helper
def _look_up(lanes: np.ndarray, table: np.ndarray, packs: np.ndarray) -> None:
    """Four rows at once, whose sums stay in registers."""
    for first in range(np.uint64(0), np.uint64(len(lanes)), np.uint64(4)):
        a, b, c, d = _four_rows(first, np.uint64(1))
        of_a, of_b, of_c, of_d = lanes_at(lanes, a), lanes_at(lanes, b), lanes_at(lanes, c), lanes_at(lanes, d)
        for pack in range(len(packs)):
            of_a = plus(of_a, lanes_at(table, packs[pack, a]))
            of_b = plus(of_b, lanes_at(table, packs[pack, b]))
            of_c = plus(of_c, lanes_at(table, packs[pack, c]))
            of_d = plus(of_d, lanes_at(table, packs[pack, d]))
        set_lanes(lanes, a, of_a)
        set_lanes(lanes, b, of_b)
        set_lanes(lanes, c, of_c)
        set_lanes(lanes, d, of_d)


@helper
def _tally(tallies: np.ndarray, lanes: np.ndarray, packs: np.ndarray) -> None:
    """A row from each quarter of the tile. Neighbours share answers, and would wait for each other's additions."""
    quarter = np.uint64(len(lanes) // 4)
    for first in range(quarter):
        a, b, c, d = _four_rows(first, quarter)
        of_a, of_b, of_c, of_d = lanes_at(lanes, a), lanes_at(lanes, b), lanes_at(lanes, c), lanes_at(lanes, d)
        for pack in range(len(packs)):
            add_to_lanes(tallies, packs[pack, a], of_a)
            add_to_lanes(tallies, packs[pack, b], of_b)
            add_to_lanes(tallies, packs[pack, c], of_c)
            add_to_lanes(tallies, packs[pack, d], of_d)


@step(_RECORD)
def score(block: Fields, t: int) -> float:
    tile, packs, table, lanes = matrix(block.tile), code_cube(block.packs)[t], cube(block.table), matrix(block.lanes)
    node_tile = cube(block.node_tile)
    if not len(packs):
        return 0.0
    for band in range(len(table)):
        if len(node_tile):
            _look_up(node_tile[band], table[band], packs)
            continue
        fill(lanes, 0.0)
        _look_up(lanes, table[band], packs)
        for lane in range(min(LANES, len(tile) - band * LANES)):
            for i in range(len(lanes)):
                tile[band * LANES + lane, i] += lanes[i, lane]
    return 0.0


@step(_RECORD)
def collect(block: Fields, t: int) -> float:
    tile, packs, lanes = matrix(block.tile), code_cube(block.packs)[t], matrix(block.lanes)
    tallies, node_tile = cube(block.tallies), cube(block.node_tile)
    if not len(packs):
        return 0.0
    for band in range(len(tallies)):
        if len(node_tile):
            _tally(tallies[band], node_tile[band], packs)
            continue
        for lane in range(min(LANES, len(tile) - band * LANES)):
            for i in range(len(lanes)):
                lanes[i, lane] = tile[band * LANES + lane, i]
        _tally(tallies[band], lanes, packs)
    return 0.0
