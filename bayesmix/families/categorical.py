"""Categorical items: answer[j] | class k ~ Categorical(probability[k, j]), probability[k, j] ~ Dirichlet.

`probability` has every item's answers side by side. Where some are fixed, the others share what is left.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from bayesmix.core import simplex
from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import IMPOSSIBLE, Binding, Tensor, Tensors, Workspace
from bayesmix.core.params import CLASS, Dims, Layout, Outline, Params, Variables
from bayesmix.core.priors import Priors
from bayesmix.core.statements import as_rows, match
from bayesmix.data.coding.items import CategoricalItem
from bayesmix.data.frames import Name
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.data.people.weights import RowWeights
from bayesmix.errors import DataError, listing
from bayesmix.families.categorical_steps import RECORD, STEPS
from bayesmix.families.tabulated import TableFamily

_ROUNDING = 1e-9


class Categorical(TableFamily):
    name = "categorical"
    steps, takes = STEPS, ("answers", "fixed", *TableFamily.takes)
    is_compiled = has_m_step = selects_items = True
    table_name, answer_dim, keeps_logs = "probability", "answer", False
    has_keyword = False

    def __init__(self, items: Sequence[CategoricalItem], columns: slice, assumptions: Assumptions) -> None:
        super().__init__(items, columns, assumptions)
        stated = self._stated("answers")
        self.concentration = np.where(np.isnan(stated), assumptions.priors.probabilities or self._default(), stated)
        # NaN where a probability is free.
        self.fixed = self._completed(self._stated("fixed"))
        self._is_free = np.isnan(self.fixed)
        self._n_free = self._by_item(self._is_free.astype(np.int64))
        self._room = 1 - self._by_item(np.nan_to_num(self.fixed))
        # Classes x items x that item's columns, the free ones first.
        self._cells = np.zeros((self.n_classes, len(items), self.sizes.max()), np.uint32)
        self._cells[:, self._item_of, self._answer_of] = np.argsort(2 * self._item_of + ~self._is_free, kind="stable")
        # The vectors of probabilities that are parameters: a common item has only the first class's.
        self._is_parameter = (self._n_free > 0) & (self.relevant | (np.arange(self.n_classes) == 0)[:, None])
        beyond_flat = self._by_item(self._is_free * (self.concentration - 1)) > 0
        self._is_informed = (beyond_flat & (self._by_item(1.0 * ~np.isnan(stated)) > 0))[:, self._item_of]

    def _default(self) -> np.ndarray:
        """Jeffreys' prior, plus a pull towards the item's margins that grows with its number of answers.

        A flat prior expects rare answers to be common, and makes a class of many-answer items so costly that small
        classes shrink.
        """
        margins = np.concatenate([item.answer_shares for item in self.items])
        return 0.5 + (self.sizes[self._item_of] - 1) * margins

    def _by_item(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.edges[:-1], axis=-1)

    def _stated(self, setting: str) -> np.ndarray:
        """Classes x answers, NaN where the user said nothing."""
        table = np.full((self.n_classes, self.width), np.nan)
        for item, start in zip(self.items, self.edges):
            for k, by_answer in self.assumptions.stated(setting, item.name).items():
                places = dict(zip(item.categories, itertools.count(start)))
                where = f"For {item.name!r}, {setting}="
                for column, value in match(by_answer, places, where, "answer", "that column").items():
                    table[k, column] = value
        return table

    def _completed(self, fixed: np.ndarray) -> np.ndarray:
        """With the probabilities that follow from the stated ones."""
        for k, j in np.argwhere(self._by_item(1.0 * ~np.isnan(fixed))):
            of_item = fixed[k, self.edges[j] : self.edges[j + 1]]
            room, is_free = 1 - np.nansum(of_item), np.isnan(of_item)
            if room < -_ROUNDING or (room > _ROUNDING and not is_free.any()):
                raise DataError(
                    f"The fixed probabilities of {self.names[j]!r} in class {k + 1} sum to {1 - room:g}. They must "
                    "sum to 1, or to less if some answers are left free."
                )
            if room < _ROUNDING or is_free.sum() == 1:
                of_item[is_free] = room if room >= _ROUNDING else 0.0
        return fixed

    @classmethod
    def describe(cls, priors: Priors) -> list[str]:
        default = "0.5 + (answers - 1) x the item's margins"
        usual = default if priors.probabilities is None else f"{priors.probabilities:g}"
        lines = ["answer | class ~ Categorical(probability)", f"probability ~ Dirichlet({usual})"]
        for (item, label), rows in itertools.groupby(as_rows(priors.answers), lambda row: row[:2]):
            stated = ", ".join(f"{answer}: {concentration:g}" for *_, answer, concentration in rows)
            lines.append(f"probability of {item} in class {label} ~ Dirichlet({stated})")
        return lines

    @cached_property
    def outline(self) -> Outline:
        coords = {dim: self.coords[dim] for dim in (CLASS, "answer")}
        for _, dims, columns in self._batches():
            items = [str(self.names[j]) for j in self._item_of[columns[:, 0]]]
            coords |= {dims[-2]: items, dims[-1]: list(range(columns.shape[1]))}
        return Outline(
            Layout({"probability": (CLASS, "answer")}, coords), int((self._n_free - 1)[self._is_parameter].sum())
        )

    @cached_property
    def _vectors(self) -> list[np.ndarray]:
        """For each vector in the order of `theta`, its free cells in the flattened table."""
        cells = self._cells + self.width * np.arange(self.n_classes)[:, None, None]
        return [cells[k, j, : self._n_free[k, j]] for j, k in np.argwhere(self._is_parameter.T).tolist()]

    @cached_property
    def log_prior_constant(self) -> float:  # type: ignore[override]
        concentrations = (self.concentration.take(cells) for cells in self._vectors)
        rooms = self._room.T[self._is_parameter.T]
        return sum(
            simplex.log_normaliser(alpha) - alpha.sum() * math.log(room) for alpha, room in zip(concentrations, rooms)
        )

    def probabilities(self, params: Params) -> np.ndarray:
        return params["probability"]

    def _batches(self) -> Iterator[tuple[str, Dims, np.ndarray]]:
        """PyMC has one Dirichlet for all items of a size: its name, its dimensions, and its columns by item."""
        for size, relevant in sorted(set(zip(self.sizes.tolist(), self.relevant.tolist()))):
            chosen = np.flatnonzero((self.sizes == size) & (self.relevant == relevant))
            suffix = f"{size}" if relevant else f"{size}_common"
            dims = (f"item_{suffix}", f"category_{size}")
            yield (
                f"probability_{suffix}",
                (CLASS, *dims) if relevant else dims,
                self.edges[chosen, None] + np.arange(size),
            )

    def define(self, rows: Rows | None) -> Tensors:
        import pymc as pm
        import pytensor.tensor as pt

        parts, placed = [], []
        for name, dims, columns in self._batches():
            classes = slice(None) if CLASS in dims else 0
            prior = pm.Dirichlet(name, self.concentration[classes, columns], dims=dims)
            if not (is_free := self._is_free[classes, columns]).all():
                # Part of a Dirichlet, rescaled, is the Dirichlet of that part; the rest only samples its prior.
                kept = prior * (is_free | ~is_free.any(axis=-1, keepdims=True))
                room = self._room[classes, self._item_of[columns]]
                prior = pt.where(is_free, room * kept / kept.sum(axis=-1, keepdims=True), 0)
                prior += np.nan_to_num(self.fixed[classes, columns])
            flat = prior.reshape((self.n_classes if CLASS in dims else 1, columns.size))
            parts.append(pt.broadcast_to(flat, (self.n_classes, columns.size)))
            placed.append(columns.ravel())
        table = pt.concatenate(parts, axis=1)[:, np.argsort(np.concatenate(placed))]
        return {"probability": pm.Deterministic("probability", table, dims=(CLASS, "answer"))}

    def define_table(self, params: Tensors) -> Tensor:
        return (params["probability"] + np.float64(IMPOSSIBLE)).log()

    def free(self, params: Params) -> Variables:
        # In PyMC's Dirichlet, a fixed answer has a probability that affects nothing. It gets its prior mean.
        means = self.concentration / self._by_item(self.concentration)[:, self._item_of]
        factors = self._by_item(means * self._is_free) / np.where(self._n_free, self._room, 1)
        table = np.where(self._is_free, params["probability"] * factors[:, self._item_of], means)
        return {
            name: (dims, table[..., columns] if CLASS in dims else table[..., 0, columns])
            for name, dims, columns in self._batches()
        }

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        margins = np.full(len(self.items), np.nan)
        record = space.record(
            RECORD,
            **self._lookup_fields(rows, space),
            handed=space.cotangents["probability"],
            probability=space.params["probability"],
            concentration=self.concentration * self._is_free,
            cells=self._cells,
            n_free=self._n_free,
            room=self._room,
            fixed=self.fixed[~self._is_free],
            fixed_at=np.ascontiguousarray(np.argwhere(~self._is_free), np.int64),
            edges=self.edges.astype(np.int64),
            relevant=self.relevant.astype(np.int64),
            selectable=self.selectable.astype(np.int64),
            margins=margins,
            weights=np.zeros((self.n_classes, self.width)),
            pooled=np.zeros(self.sizes.max()),
        )
        return Binding(record, margins)

    @cached_property
    def _vectors_by_length(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each length, its vectors' cells and their places in `theta`."""
        lengths = np.array([len(cells) for cells in self._vectors], dtype=int)
        starts, groups = np.cumsum(lengths - 1) - (lengths - 1), []
        for length in set(lengths.tolist()):
            chosen = np.flatnonzero(lengths == length)
            groups.append((np.array([self._vectors[v] for v in chosen]), starts[chosen, None] + np.arange(length - 1)))
        return groups

    def unconstrain(self, point: Params, margin: float) -> np.ndarray:
        theta, table = np.empty((*point.batch, self.n_params)), point["probability"].reshape(*point.batch, -1)
        for cells, places in self._vectors_by_length:
            theta[..., places] = simplex.to_sticks(table[..., cells], margin)
        return theta

    def start(
        self, starts: Params, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> None:
        noise, codes = rng.standard_gamma(2.0, (len(seeds), self.width)), seeds.codes[:, self.columns]
        seed, item = np.nonzero(codes >= 0)
        lean = np.repeat(sharpness, self.n_classes)[seed]
        noise[seed, self.edges[item] + codes[seed, item]] += 3 * self.sizes[item] * lean**2
        noise = noise.reshape(len(sharpness), self.n_classes, -1) * self._is_free
        factors = self._room / np.maximum(self._by_item(noise), IMPOSSIBLE)
        starts["probability"][:] = np.where(self._is_free, noise * factors[..., self._item_of], self.fixed)

    def class_constraints(self) -> list[np.ndarray]:
        return [self.fixed]

    def class_priors(self) -> list[np.ndarray]:
        return [self.concentration]

    def informed(self, params: Params) -> np.ndarray:
        return params["probability"][:, self._is_informed]

    def rules_out(self, rows: Rows) -> np.ndarray | None:
        never = self.fixed == 0
        if not never.any():
            return None
        columns = np.flatnonzero(never.any(axis=0))
        given = rows.codes[:, self.columns.start + self._item_of[columns]] == self._answer_of[columns]
        return given @ never[:, columns].T

    def free_sizes(self) -> np.ndarray:
        return np.where((self._n_free == self.sizes).all(axis=0), self.sizes, 1)


class Binary(Categorical):
    """The outcome of a logistic regression or curve."""

    name = "binary"

    @classmethod
    def learn(cls, frame: pd.DataFrame, name: Name, weights: RowWeights, keep: Sequence[float]) -> CategoricalItem:
        item = super().learn(frame, name, weights, keep)
        if len(item.categories) > 2:
            raise DataError(
                f'Column {name!r} has the answers {listing(item.categories)}, but family="binary" needs two. Merge '
                'them, or use family="ordinal".'
            )
        return item
