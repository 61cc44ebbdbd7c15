"""Tabulated items that depend on each other (`dependent=`), alike in all classes.

Items that pairs link form a cluster, with P(answers | class) proportional to the product of the items' own, shifted,
tables times exp(their associations). The cluster scores those items, and sums over missing answers.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesmix.core.block import Binding, Block, Tensor, Workspace
from bayesmix.core.params import Layout
from bayesmix.data.frames import Name
from bayesmix.data.limits import require_at_most
from bayesmix.data.people.rows import Rows
from bayesmix.errors import listing
from bayesmix.families.cluster_steps import RECORD, STEPS
from bayesmix.families.effects import ASSOCIATION, Effects
from bayesmix.families.lookup import entry_fields
from bayesmix.families.tabulated import TableFamily

MAX_CELLS = 10_000


@dataclass(frozen=True)
class Member:
    """One item of a family of tables."""

    family: TableFamily
    position: int

    @property
    def name(self) -> Name:
        return self.family.names[self.position]

    @property
    def size(self) -> int:
        return int(self.family.sizes[self.position])

    @property
    def column(self) -> int:
        return self.family.columns.start + self.position

    @property
    def slot(self) -> int:
        return self.family.slot_edges[self.position]

    @property
    def answers(self) -> slice:
        return slice(*self.family.edges[self.position : self.position + 2])

    @property
    def contrasts(self) -> np.ndarray:
        """Answers x `family.contrast_labels`. Centring keeps the items' own priors even-handed between answers."""
        contrasts = np.arange(self.size)[:, None] if self.family.is_ordered else np.eye(self.size)[:, 1:]
        return contrasts - contrasts.mean(axis=0)


class Cluster(Block):
    """It joins the members at `positions` among all the shifted ones. A cell is one answer to each.

    `pairs` has each pair's two places in `members`, and the position of its first association.
    """

    steps, has_m_step = STEPS, False
    layout, n_params = Layout({}, {}), 0

    def __init__(self, shifted: Sequence[Member], positions: list[int], pairs: Sequence[tuple[int, int, int]]) -> None:
        self.members, self._positions, self.pairs = [shifted[at] for at in positions], positions, pairs
        self.sizes, self.columns = [each.size for each in self.members], [each.column for each in self.members]
        names = listing(member.name for member in self.members)
        require_at_most(
            math.prod(self.sizes), MAX_CELLS, f"joint answers to the linked items {names}", "Free fewer pairs."
        )
        self.cells = np.indices(self.sizes).reshape(len(positions), -1).T

    @cached_property
    def _associations(self) -> tuple[np.ndarray, np.ndarray]:
        """Cells x this cluster's associations, and their positions among all."""
        contrasts, positions = [], []
        for a, b, first in self.pairs:
            left, right = (self.members[j].contrasts[self.cells[:, j]] for j in (a, b))
            contrasts.append((left[:, :, None] * right[:, None]).reshape(len(left), -1))
            positions.append(first + np.arange(contrasts[-1].shape[1]))
        return np.hstack(contrasts), np.concatenate(positions)

    def joint(self, params: Any, chances: Sequence[Any]) -> Any:
        """... x cells, from each member's ... x answers. It takes arrays and tensors alike."""
        contrasts, positions = self._associations
        weights = np.exp(params[ASSOCIATION][..., positions] @ contrasts.T)
        for of_member, answers in zip(chances, self.cells.T):
            weights = weights * of_member[..., answers]
        return weights / weights.sum(axis=-1, keepdims=True)

    def agreement(self, codes: np.ndarray) -> np.ndarray:
        """Rows x cells, from the members' codes: whether a cell agrees with all that the row answered."""
        return ((codes[:, None] == self.cells) | (codes[:, None] < 0)).all(axis=-1)

    def define_agreement(self, codes: Tensor, rows: Rows) -> Tensor:
        """The same from all the codes, as a tensor."""
        import pytensor.tensor as pt

        is_missing = rows.codes[:, None, self.columns] < 0
        return (pt.eq(codes[:, self.columns][:, None], self.cells) | is_missing).all(axis=-1).astype(float)

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        first_cells, groups = _distinct_rows(space.tiles["first_cells"][:, self._positions])
        # The last pattern has no answer, and so stands for all cells.
        shape, codes = np.add(self.sizes, 1), rows.codes[:, self.columns]
        patterns, pattern_of = np.unique(
            [*np.ravel_multi_index(codes.T % shape[:, None], shape), shape.prod() - 1], return_inverse=True
        )
        seen, entries = np.unique(groups * len(patterns) + pattern_of[:-1], return_inverse=True)
        agrees = self.agreement((np.column_stack(np.unravel_index(patterns, shape)) + 1) % shape - 1)
        contrasts, positions = self._associations
        words = {
            "cells": self.cells,
            "first_cells": first_cells,
            "association_places": space.params.layout.positions(ASSOCIATION)[positions],
            "group_edges": np.searchsorted(seen // len(patterns), np.arange(len(first_cells) + 1)),
            "patterns": [*seen % len(patterns), len(patterns) - 1],
            "pattern_edges": np.cumsum([0, *agrees.sum(axis=1)]),
            "pattern_cells": np.nonzero(agrees)[1],
        }
        record = space.record(
            RECORD,
            **entry_fields(entries[:, None], len(seen), space, by_state=True),
            **{name: np.ascontiguousarray(values, np.int64) for name, values in words.items()},
            **{name: np.zeros(len(self.cells)) for name in ("tilts", "tilt_slopes", "weights")},
            **{name: space.tiles[name] for name in ("chances", "expected")},
            contrasts=np.ascontiguousarray(contrasts),
        )
        return Binding(record)

    def unidentified(self, rows: Rows) -> str | None:
        for a, b, _ in self.pairs:
            if not (rows.codes[:, [self.columns[a], self.columns[b]]] >= 0).all(axis=1).any():
                first, second = (self.members[j].name for j in (a, b))
                return f"nobody answered both {first!r} and {second!r}, so their association is unknown"
        return None


def join_pairs(
    shifted: Sequence[Member], pairs: Sequence[tuple[Name, Name]], prior_sd: float
) -> tuple[Effects, list[Cluster]]:
    """The pairs' associations, which stand before the families, and their clusters."""
    position_of = {member.name: at for at, member in enumerate(shifted)}
    labels: list[tuple[Any, ...]] = []
    firsts = {}
    for a, b in pairs:
        firsts[a, b] = len(labels)
        pair = shifted[position_of[a]], shifted[position_of[b]]
        left, right = (member.family.contrast_labels(member.position) for member in pair)
        labels += [(a, b, of_a, of_b) for of_a in left.values() for of_b in right.values()]
    columns, clusters = ("item_a", "item_b", "answer_a", "answer_b"), []
    for names in linked_sets(list(position_of), pairs):
        if within := [(names.index(a), names.index(b), first) for (a, b), first in firsts.items() if a in names]:
            clusters.append(Cluster(shifted, [position_of[name] for name in names], within))
    return Effects("log_odds_ratio", "associations", columns, labels, [1.0] * len(labels), prior_sd), clusters


def linked_sets(names: Sequence[Name], pairs: Sequence[tuple[Name, Name]]) -> list[list[Name]]:
    """`names` in the groups that the pairs link."""
    group = {name: position for position, name in enumerate(names)}
    for a, b in pairs:
        joined, kept = group[b], group[a]
        group = {name: kept if number == joined else number for name, number in group.items()}
    return [[name for name in names if group[name] == number] for number in dict.fromkeys(group.values())]


def _distinct_rows(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in order, and each one's rank. `np.unique(axis=0)` would take longer than a check's own work."""
    firsts = ranks = np.zeros(len(places), np.int64)
    for column in places.T:
        _, firsts, ranks = np.unique(ranks * (column.max() + 1) + column, return_index=True, return_inverse=True)
    return places[firsts], ranks
