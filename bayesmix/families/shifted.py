"""Tabulated items whose probabilities covariates or traits shift, or that are paired. This block scores them in place
of their families.

A shift moves an ordered item's cumulative logits, and any other item's log odds against its first answer.
"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from bayesmix.core.block import IMPOSSIBLE, Binding, Block, Tensor, Tensors, Workspace
from bayesmix.core.params import Layout, Params
from bayesmix.core.shifts import Shifts
from bayesmix.core.simplex import draw_from
from bayesmix.data.people.rows import Rows
from bayesmix.families import lookup
from bayesmix.families.clusters import Cluster, Member
from bayesmix.families.shifted_steps import FIRST_ANSWER, FIRST_CELL, RECORD, SHIFT_FIELDS, STEPS
from bayesmix.families.tabulated import TableFamily
from bayesmix.native import aligned_zeros

_CELLS_AT_ONCE, _CELLS_IN_CACHE = 2_000_000, 50_000

# A loading that a maximum has sent far out must not leave 0/0.
_LEAST_ODDS, _MOST_LOG_ODDS = 1e-300, 200.0


class _Batch:
    """One family's items side by side. Its arrays are items x answers, padded to the most that any has."""

    def __init__(self, family: TableFamily, members: Sequence[Member]) -> None:
        self.family, self.members = family, members
        self.columns = np.array([member.column for member in members])
        sizes = np.array([member.size for member in members])[:, None]
        self.answers = np.arange(sizes.max())
        self.is_answer = self.answers < sizes
        self.in_table = np.array([member.answers.start for member in members])[:, None] + self.answers * self.is_answer
        self._slots = np.array([member.slot for member in members])[:, None]
        if not family.is_ordered:
            self._has_slot = self.is_answer & (self.answers > 0)
            self._slots = self._slots + (self.answers - 1) * self._has_slot

    def chances(self, table: Any, shifts: Shifts, classes: np.ndarray | None = None) -> Any:
        """... x items x answers, from the family's probabilities, for arrays and tensors alike.

        With `classes`, the shifts are those of people in these classes.
        """
        base, amounts = table[..., self.in_table] * (1.0 * self.is_answer), shifts.amounts[..., self._slots]
        of_people = ... if classes is None else classes
        if not self.family.is_ordered:
            amounts = amounts * (1.0 * self._has_slot)
            odds = base[of_people] * np.exp(amounts - amounts.max(axis=-1, keepdims=True))
            odds = odds + _LEAST_ODDS * self.is_answer
            return odds / odds.sum(axis=-1, keepdims=True)
        tails = [
            (base @ (1.0 * counts(self.answers[:, None], self.answers)) + np.float64(IMPOSSIBLE))[of_people]
            for counts in (np.less, np.less_equal, np.greater_equal, np.greater)
        ]
        if not isinstance(shifts.stretch, float):
            stretch = shifts.stretch[..., None, None]
            tails, amounts = [tail**stretch for tail in tails], amounts * stretch
        (below, at_most, at_least, above), odds = tails, np.exp(amounts.clip(-_MOST_LOG_ODDS, _MOST_LOG_ODDS))
        return abs(odds * (at_most * at_least - below * above)) / ((at_most + odds * above) * (below + odds * at_least))


class ShiftedTables(Block):
    """The `clusters` join those of the `members` that are paired, and stand after this block."""

    steps, has_m_step = STEPS, False
    layout, n_params = Layout({}, {}), 0

    def __init__(self, members: Sequence[Member], clusters: Sequence[Cluster]) -> None:
        self.members, self.clusters = members, clusters
        self.families = list(dict.fromkeys(member.family for member in members))
        self._batches = [
            _Batch(family, [each for each in members if each.family is family]) for family in self.families
        ]
        self._paired = {member for cluster in clusters for member in cluster.members}
        self._width = sum(batch.is_answer.size for batch in self._batches) + sum(len(each.cells) for each in clusters)

    def _chances(self, table_of: Callable[[TableFamily], Any], shifts: Shifts) -> list[Any]:
        return [batch.chances(table_of(batch.family), shifts) for batch in self._batches]

    def chances(self, params: Params, shifts: Shifts) -> list[np.ndarray]:
        """For each family, ... x classes x its shifted items x answers, before any pairing."""
        return self._chances(lambda family: family.probabilities(params), shifts)

    def _of_members(self, cluster: Cluster, chances: Sequence[Any]) -> list[Any]:
        batches = (self.families.index(member.family) for member in cluster.members)
        return [chances[b][..., self._batches[b].members.index(each), :] for b, each in zip(batches, cluster.members)]

    def define_term(self, params: Tensors, codes: Tensor, scores: Tensor, rows: Rows, shifts: Shifts) -> Tensor:
        import pytensor.tensor as pt

        def total(values: Tensor, weights: Tensor) -> Tensor:
            """From ... x rows (or 1) x classes x columns, and rows x columns."""
            if rows.direct.shape[1]:
                return (values * weights[:, None]).sum(axis=-1)
            return weights @ values[..., 0, :, :].mT

        chances, terms = self._chances(lambda family: family.define_table(params).exp(), shifts), []
        for batch, of_batch in zip(self._batches, chances):
            is_alone = np.array([member not in self._paired for member in batch.members])
            items, answers = np.nonzero(batch.is_answer & is_alone[:, None])
            if len(items):
                given = pt.eq(codes[:, batch.columns[items]], answers).astype(float)
                terms.append(total(pt.log(of_batch[..., items, answers] + np.float64(IMPOSSIBLE)), given))
        for cluster in self.clusters:
            joint = cluster.joint(params, self._of_members(cluster, chances))
            terms.append(pt.log(total(joint, cluster.define_agreement(codes, rows))))
        return sum(terms)

    def entries(self, rows: Rows, space: Workspace) -> lookup.Entries:
        """Of the cells of the items that are in no pair, once this block is bound."""
        members, first_cells = self.members, space.tiles["first_cells"]
        alone = [at for at, member in enumerate(members) if member not in self._paired]
        packed = [at for at in alone if members[at].slot not in space.shifts.contexts]
        codes = rows.codes[:, [member.column for member in members]]
        sizes, levels = np.array([(member.size, member.family.levels[member.position]) for member in members]).T
        tile_size = space.tile.shape[1]
        entries = lookup.in_packs(codes[:, packed], first_cells[0, packed], sizes[packed], levels[packed], tile_size)
        for at in sorted(set(alone) - set(packed)):
            entries = entries.with_column(np.where(codes[:, at] < 0, -1, first_cells[:, at] + codes[:, at]))
        return entries

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        shifts, members, n_classes = space.shifts, self.members, len(space.tile)
        tables, first_cells = self._lay_out(shifts.contexts, len(rows))
        n_cells, sizes = tables[-1, FIRST_CELL] + members[-1].size, np.array([member.size for member in members])
        positions = space.params.layout.positions
        places_of_answers = np.hstack([positions(member.family.table_name)[:, member.answers] for member in members])
        by_cell = {name: aligned_zeros(n_cells, shifts.n_states) for name in ("odds", "chances", "expected")}
        space.tiles.update(by_cell, first_cells=first_cells)
        if len(shifts.node_tile):
            lookups = lookup.lookup_fields(lookup.Entries.none(len(rows)), 0, space)
            lookups |= dict.fromkeys(("logs", "counts"), np.empty((0, 0, 0)))
        else:
            lookups = lookup.lookup_fields(self.entries(rows, space), n_cells, space)
        record = space.record(
            RECORD,
            **lookups,
            **shifts.fields(SHIFT_FIELDS),
            **by_cell,
            **dict(zip(("base", "at_most", "above"), np.zeros((3, n_classes, sizes.sum())))),
            **dict(zip(("origins", "origin_slopes"), np.zeros((2, sizes.sum(), shifts.n_states)))),
            tables=tables,
            items=tables[np.unique(tables[:, FIRST_ANSWER], return_index=True)[1]],
            places=np.ascontiguousarray(places_of_answers),
            is_log=np.repeat([int(member.family.keeps_logs) for member in members], sizes),
            **dict(zip(("line", "whole_shifts"), np.zeros((2, shifts.n_states)))),
        )
        return Binding(record)

    def _lay_out(self, contexts: dict[int, np.ndarray], n_rows: int) -> tuple[np.ndarray, np.ndarray]:
        """The compiled steps' `tables`, and rows x members: the first cell of the table that each row answers from."""
        tables, first_cells, n_cells, n_answers = [], [], 0, 0
        for member in self.members:
            distinct, which = np.unique(contexts.get(member.slot, [0]), return_inverse=True)
            firsts = n_cells + member.size * np.arange(len(distinct))
            columns = firsts, member.size, n_answers, int(member.family.is_ordered), member.slot, distinct
            tables.append(np.column_stack(np.broadcast_arrays(*columns)))
            first_cells.append(np.broadcast_to(firsts[which], n_rows))
            n_cells, n_answers = n_cells + member.size * len(distinct), n_answers + member.size
        return np.vstack(tables), np.column_stack(first_cells)

    def _in_parts(self, count: int, repeats: int, cells: int = _CELLS_AT_ONCE) -> Iterator[slice]:
        size = max(1, cells // (self._width * repeats))
        return (slice(at, at + size) for at in range(0, count, size))

    def _random(
        self, point: Params, classes: np.ndarray, codes: np.ndarray, rng: np.random.Generator, shifts: Shifts
    ) -> np.ndarray:
        """`codes` with every member's answer drawn: in a cluster, among the cells that agree with those given."""
        drawn = codes.copy()
        for part in self._in_parts(len(codes), 1, _CELLS_IN_CACHE):
            chances = [
                batch.chances(batch.family.probabilities(point), shifts.at(part), classes[part])
                for batch in self._batches
            ]
            for batch, of_batch in zip(self._batches, chances):
                drawn[part, batch.columns] = draw_from(of_batch, rng)
            for cluster in self.clusters:
                joint = cluster.joint(point, self._of_members(cluster, chances)) + IMPOSSIBLE
                agrees = cluster.agreement(codes[part, cluster.columns])
                drawn[part, cluster.columns] = cluster.cells[draw_from(joint * agrees, rng)]
        return drawn

    def generate(
        self, point: Params, classes: np.ndarray, rows: Rows, rng: np.random.Generator, shifts: Shifts
    ) -> Rows:
        drawn = self._random(point, classes, np.full_like(rows.codes, -1), rng, shifts)
        return dataclasses.replace(rows, codes=np.where((rows.codes < 0) | (drawn < 0), rows.codes, drawn))

    def complete(
        self, point: Params, classes: np.ndarray, rows: Rows, rng: np.random.Generator, shifts: Shifts
    ) -> Rows:
        drawn = self._random(point, classes, rows.codes, rng, shifts)
        return dataclasses.replace(rows, codes=np.where(rows.codes < 0, drawn, rows.codes))

    def average(self, params: Params, into: Params, shifts: Shifts, weights: np.ndarray) -> None:
        """As a family's. A paired item gets its own distribution."""
        for part in self._in_parts(params.count, len(weights) * params["share"].shape[1]):
            tables = {family: family.probabilities(params.at(part))[:, None] for family in self.families}
            chances = self._chances(tables.__getitem__, shifts.at(part))
            for cluster in self.clusters:
                of_members = self._of_members(cluster, chances)
                joint = cluster.joint(params.at(part).reshaped(len(of_members[0]), 1, 1), of_members)
                for of_member, answers in zip(of_members, cluster.cells.T):
                    of_member[:] = joint @ (answers[:, None] == np.arange(of_member.shape[-1]))
            for batch, of_batch in zip(self._batches, chances):
                averaged = np.tensordot(weights, of_batch, (0, 1))[..., batch.is_answer]
                table = into.at(part)[batch.family.table_name]
                is_log = batch.family.keeps_logs
                table[..., batch.in_table[batch.is_answer]] = np.log(averaged + IMPOSSIBLE) if is_log else averaged
