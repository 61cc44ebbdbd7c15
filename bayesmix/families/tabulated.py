"""Families whose items have few possible answers, so that a table of log probabilities describes them."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesmix.core import simplex
from bayesmix.core.ascent import Objective
from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import IMPOSSIBLE, Binding, Steps, Tensor, Tensors, Workspace, nothing
from bayesmix.core.params import CLASS, Coords, Params
from bayesmix.core.shifts import Shifts
from bayesmix.data.coding.answers import Label
from bayesmix.data.coding.items import CategoricalItem
from bayesmix.data.frames import Name
from bayesmix.data.limits import MAX_CATEGORIES, require_at_most
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.weights import RowWeights
from bayesmix.families import lookup
from bayesmix.families.family import Family, Profile
from bayesmix.families.graph_steps import GRAPH_FIELDS, constrain_by_graph, graph_fields, pull_by_graph
from bayesmix.families.lookup import pack_logs, unpack_counts
from bayesmix.native import LANES, Fields, cube, layout, matrix, step

# `expected` has the cotangents of the table.
TABLE_FIELDS = f"{lookup.LOOKUP_FIELDS} log_probability expected"
_RECORD = layout(f"{TABLE_FIELDS} {GRAPH_FIELDS}")


@step(_RECORD)
def _constrain(block: Fields) -> float:
    constrain_by_graph(block)
    return 0.0


@step(layout(TABLE_FIELDS))
def prepare_table(block: Fields) -> float:
    table, logs = matrix(block.log_probability), cube(block.logs)
    for k in range(len(table)):
        for c in range(table.shape[1]):
            logs[k // LANES, c, k % LANES] = table[k, c]
    pack_logs(block)
    return 0.0


@step(_RECORD)
def _differentiate(block: Fields) -> float:
    expected, counts = matrix(block.expected), cube(block.counts)
    unpack_counts(block)
    for k in range(len(expected)):
        for c in range(expected.shape[1]):
            expected[k, c] += counts[k // LANES, c, k % LANES]
    return pull_by_graph(block)


class TableFamily(Family):
    """The base of a family whose items are independent in a class and have at most 100 possible answers each.

    A subclass sets `name` and writes `priors` and `table`; see the architecture page.

    Attributes:
        sizes: each item's number of possible answers.
    """

    is_discrete = completes_exactly = True
    takes: ClassVar[tuple[str, ...]] = ("dependent", "direct", "traits")
    # Whether the table is kept as logs.
    keeps_logs = True
    steps = Steps(_constrain, prepare_table, lookup.score, lookup.collect, _differentiate, nothing)

    def __init__(self, items: Sequence[CategoricalItem], columns: slice, assumptions: Assumptions) -> None:
        super().__init__(items, columns, assumptions)
        self.sizes = np.array([len(item.categories) for item in items])
        self.edges = np.concatenate([[0], np.cumsum(self.sizes)])
        # The items that it scores itself. The block of shifted tables scores the others.
        self.is_plain = np.array([name not in assumptions.entangled for name in self.names]) & ~self.is_loaded
        self.width = int(self.edges[-1])
        # The item of each of the table's columns, and its answer's position in that item.
        self._item_of = np.repeat(np.arange(len(items)), self.sizes)
        self._answer_of = np.arange(self.width) - self.edges[self._item_of]

    @classmethod
    def support(cls, name: Name, seen: tuple[Label, ...]) -> Iterable[Label]:
        """An item's possible answers in order, given those in the data."""
        return seen

    def table(self, params: Tensors, items: Tensor, answers: Tensor) -> Tensor:
        """Log probabilities, classes x columns. Column c is answer number `answers[c]` of item `items[c]`, from 0."""
        raise NotImplementedError

    @classmethod
    def learn(cls, frame: pd.DataFrame, name: Name, weights: RowWeights, keep: Sequence[float]) -> CategoricalItem:
        item = CategoricalItem.learn(frame, name, weights, keep)
        answers = tuple(cls.support(name, item.categories))
        require_at_most(len(answers), MAX_CATEGORIES, f"possible answers in column {name!r}", "Merge some.")
        return item if answers == item.categories else CategoricalItem(name, answers)

    @property
    def table_name(self) -> str:
        return f"{self.name}_log_probability"

    @property
    def answer_dim(self) -> str:
        return f"{self.name}_answer"

    @property
    def labels(self) -> list[tuple[Name, Any]]:
        return [(item.name, category) for item in self.items for category in item.categories]

    @property
    def coords(self) -> Coords:
        return super().coords | {self.answer_dim: [f"{name}={category}" for name, category in self.labels]}

    def items_along(self, dim: str) -> np.ndarray | None:
        return self._item_of if dim == self.answer_dim else super().items_along(dim)

    def probabilities(self, params: Params) -> np.ndarray:
        # ... x classes x every item's answers, side by side.
        return np.exp(params[self.table_name])

    def define(self, rows: Rows | None) -> Tensors:
        import pymc as pm

        params = super().define(rows)
        table = self.table(params, self.constant(self._item_of), self.constant(self._answer_of))
        # The table is saved with the parameters, so that scoring a saved fit needs no PyMC.
        finite = pm.math.maximum(table, math.log(IMPOSSIBLE))
        return params | {self.table_name: pm.Deterministic(self.table_name, finite, dims=(CLASS, self.answer_dim))}

    def define_table(self, params: Tensors) -> Tensor:
        return params[self.table_name]

    def define_term(self, params: Tensors, codes: Tensor, scores: Tensor, rows: Rows, shifts: Shifts) -> Tensor:
        import pytensor.tensor as pt

        chosen = pt.eq(codes[:, self.columns.start + self._item_of], self._answer_of)
        return (chosen & self.is_plain[self._item_of]).astype(float) @ self.define_table(params).T

    def expectation(self, rows: Rows) -> Callable[[np.ndarray], Objective]:
        chosen = (rows.codes[:, self.columns][:, self._item_of] == self._answer_of).astype(float)

        def objective(counts: Params, theta: np.ndarray) -> tuple[float, np.ndarray]:
            pulled = self.traced.pull(theta, counts.packed, np.ones(1))
            return pulled[1], pulled[2:]

        def given(memberships: np.ndarray) -> Objective:
            counts = self.layout.zeros()
            counts[self.table_name][:] = memberships @ chosen
            return functools.partial(objective, counts)

        return given

    def numbers(self, rows: Rows) -> np.ndarray:
        codes = rows.codes[:, self.columns]
        return np.where(codes < 0, np.nan, codes)

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        fields, link = graph_fields(self, space, {})
        return Binding(space.record(_RECORD, **self._table_fields(rows, space), **fields), link=link)

    def _table_fields(self, rows: Rows, space: Workspace) -> dict[str, Any]:
        tables = {"log_probability": space.params[self.table_name], "expected": space.cotangents[self.table_name]}
        return self._lookup_fields(rows, space) | tables

    def _lookup_fields(self, rows: Rows, space: Workspace) -> dict[str, Any]:
        codes, plain = rows.codes[:, self.columns], self.is_plain
        firsts, sizes, levels = self.edges[:-1][plain], self.sizes[plain], self.levels[plain]
        entries = lookup.in_packs(codes if plain.all() else codes[:, plain], firsts, sizes, levels, space.tile.shape[1])
        return lookup.lookup_fields(entries, self.width, space)

    def contrast_labels(self, j: int) -> dict[int, Any]:
        return super().contrast_labels(j) if self.is_ordered else dict(enumerate(self.items[j].categories[1:], 1))

    def free_sizes(self) -> np.ndarray:
        """For each item, the number of groups of answers whose probabilities are free in every class."""
        return np.ones_like(self.sizes)

    def identifies_classes(self, rows: Rows) -> bool:
        # Kruskal's condition on three groups of items (Allman, Matias and Rhodes 2009, theorem 4).
        seen = (rows.codes[:, self.columns] >= 0) & self.relevant & self.is_plain
        together, cells = seen[seen.sum(axis=1).argmax()], [1, 1, 1]
        for size in sorted(self.free_sizes()[together].tolist(), reverse=True):
            cells[cells.index(min(cells))] *= size
        return sum(min(self.n_classes, count) for count in cells) >= 2 * self.n_classes + 2

    def is_valid(self, params: Params) -> bool:
        table = self.probabilities(params)
        return table.shape[-2:] == (self.n_classes, self.width) and simplex.are_probabilities(table, self.edges[:-1])

    def profile(self, params: Params) -> Profile:
        labels, values = super().profile(params)
        labels, values = self.labels + labels, np.concatenate([self.probabilities(params), values], axis=-1)
        place = {name: j for j, name in enumerate(self.names)}
        order = sorted(range(len(labels)), key=lambda c: place[labels[c][0]])
        return [labels[c] for c in order], values[..., order]

    def _random(self, point: Params, classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """People x items, by bisection of each item's cumulative probabilities."""
        cumulative = np.hstack([np.zeros((self.n_classes, 1)), self.probabilities(point).cumsum(axis=1)])
        step, starts = 1 << (max(int(self.sizes.max()) - 1, 1).bit_length() - 1), self.edges[:-1]
        below = np.ones((self.n_classes, len(self.items), 2 * step))
        below[:, self._item_of, self._answer_of] = cumulative[:, :-1] - cumulative[:, starts[self._item_of]]
        uniform = rng.random((len(classes), len(self.items)))
        answers = (uniform > below[:, :, step][classes]) * np.int8(step)
        if step > 1:
            firsts = np.arange(0, below.size, 2 * step).reshape(below.shape[:2])[classes]
            while step := step // 2:
                answers += (uniform > below.take(firsts + (answers + step))) * np.int8(step)
        return answers

    def _with_codes(self, rows: Rows, answers: np.ndarray) -> Rows:
        codes = rows.codes.copy()
        codes[:, self.columns] = answers
        return dataclasses.replace(rows, codes=codes)

    def generate(
        self, point: Params, classes: np.ndarray, rows: Rows, rng: np.random.Generator, shifts: Shifts
    ) -> Rows:
        answers = self._random(point, classes, rng)
        answers[rows.codes[:, self.columns] < 0] = -1
        return self._with_codes(rows, answers)

    def complete(
        self, point: Params, classes: np.ndarray, rows: Rows, rng: np.random.Generator, shifts: Shifts
    ) -> Rows:
        codes = rows.codes[:, self.columns]
        return self._with_codes(rows, np.where((codes < 0) & self.is_plain, self._random(point, classes, rng), codes))

    def separation(self, params: Params) -> tuple[np.ndarray, np.ndarray]:
        # Goodman and Kruskal's tau, and the largest gap in any answer's probability.
        values, weights, starts = self.probabilities(params), params["share"][..., None], self.edges[:-1]
        overall = (weights * values).sum(axis=1)
        between = np.add.reduceat((weights * (values - overall[:, None]) ** 2).sum(axis=1), starts, axis=1)
        total = np.add.reduceat(overall * (1 - overall), starts, axis=1)
        return between / total, np.maximum.reduceat(np.ptp(values, axis=1), starts, axis=1)
