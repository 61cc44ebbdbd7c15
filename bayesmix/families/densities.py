"""Families whose answers are too many for a table, so that each row's log density is computed."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from bayesmix.core.ascent import Objective
from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import SHARED_FIELDS, Binding, Steps, Tensor, Tensors, Workspace, nothing
from bayesmix.core.params import Params
from bayesmix.core.shifts import Shifts
from bayesmix.data.coding.items import ContinuousItem
from bayesmix.data.coding.kinds import learn_score
from bayesmix.data.frames import Name
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.weights import RowWeights
from bayesmix.families.family import Family, Profile
from bayesmix.families.graph_steps import (
    EXPECTATION,
    GRAPH_FIELDS,
    LOG_DENSITIES,
    constrain_by_graph,
    graph_fields,
    pull_by_graph,
)
from bayesmix.native import Fields, call_graph, index_matrix, layout, matrix, step, vector

# A row of `rows` has one tile's answers, then whether each was seen.
_RECORD = layout(f"{SHARED_FIELDS} {GRAPH_FIELDS} rows flat_tile terms slopes")
_SIMULATED_PEOPLE = 500


@step(_RECORD)
def _constrain(block: Fields) -> float:
    constrain_by_graph(block)
    return 0.0


@step(_RECORD)
def _score(block: Fields, t: int) -> float:
    tile, terms = vector(block.flat_tile), vector(block.terms)
    call_graph(
        index_matrix(block.links)[LOG_DENSITIES], vector(block.family_params), matrix(block.rows)[t], tile, terms
    )
    for i in range(len(tile)):
        tile[i] += terms[i]
    return 0.0


@step(_RECORD)
def _collect(block: Fields, t: int) -> float:
    link = index_matrix(block.links)[EXPECTATION]
    slopes, cotangents = vector(block.slopes), vector(block.family_cotangents)
    call_graph(link, vector(block.family_params), matrix(block.rows)[t], vector(block.flat_tile), slopes)
    for i in range(len(cotangents)):
        cotangents[i] += slopes[1 + i]
    return 0.0


@step(_RECORD)
def _differentiate(block: Fields) -> float:
    return pull_by_graph(block)


class DensityFamily(Family):
    """The base of a family of numbers, which it sees in the user's own units.

    A subclass sets `name` and writes `priors`, `log_density` and `random`; see the architecture page.

    Attributes:
        centers, scales: each item's mean and standard deviation in the data.
    """

    is_discrete = False
    steps = Steps(_constrain, nothing, _score, _collect, _differentiate, nothing)

    def __init__(self, items: Sequence[ContinuousItem], columns: slice, assumptions: Assumptions) -> None:
        super().__init__(items, columns, assumptions)
        self.centers = np.array([item.center for item in items])
        self.scales = np.array([item.scale for item in items])

    def log_density(self, params: Tensors, answers: Tensor, seen: Tensor) -> Tensor:
        """Rows x classes, from answers that are rows x items. Those not `seen` are stand-ins, and must add nothing."""
        raise NotImplementedError

    def random(self, params: Params, classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Answers, people x items, of people in these classes."""
        raise NotImplementedError

    @classmethod
    def learn(cls, frame: pd.DataFrame, name: Name, weights: RowWeights, keep: Sequence[float]) -> ContinuousItem:
        return dataclasses.replace(learn_score(frame, name, weights, keep), standardized=False)

    def numbers(self, rows: Rows) -> np.ndarray:
        return rows.scores[:, self.columns]

    def filled(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The answers with stand-ins for the missing ones, and which were seen."""
        answers = self.numbers(rows)
        seen = ~np.isnan(answers)
        # Another person's answer has a finite density, and so a gradient that can be multiplied by zero.
        others = np.fmax.reduce(answers, axis=0, initial=np.nan)
        stand_ins = np.where(np.isnan(others), np.ceil(self.centers), others)
        return np.ascontiguousarray(np.where(seen, answers, stand_ins)), np.ascontiguousarray(seen)

    def define_term(self, params: Tensors, codes: Tensor, scores: Tensor, rows: Rows, shifts: Shifts) -> Tensor:
        import pytensor.tensor as pt

        stand_ins, seen = self.filled(rows)
        return self.log_density(params, pt.where(seen, scores[:, self.columns], stand_ins), pt.as_tensor(seen))

    def expectation(self, rows: Rows) -> Callable[[np.ndarray], Objective]:
        filled, traced = np.array(self.filled(rows)), self.traced

        def objective(memberships: np.ndarray, theta: np.ndarray) -> tuple[float, np.ndarray]:
            expected = traced.expectation(traced.constrain(theta), filled, memberships)
            pulled = traced.pull(theta, expected[1:], np.ones(1))
            return expected[0] + pulled[0], pulled[2:]

        return lambda memberships: functools.partial(objective, memberships)

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        fields, link = graph_fields(self, space, {"score": LOG_DENSITIES, "collect": EXPECTATION})
        tiled = np.hstack([space.tiled(part).mT.reshape(space.n_tiles, -1) for part in self.filled(rows)])
        scratch = {"terms": np.zeros(space.tile.size), "slopes": np.zeros(1 + self.layout.size)}
        return Binding(space.record(_RECORD, **fields, **scratch, rows=tiled, flat_tile=space.tile.ravel()), link=link)

    def unshifted(self, rows: Rows, shifts: Shifts) -> np.ndarray:
        """The answers without their shifts, as far as those can be taken out."""
        return self.numbers(rows) - shifts.amounts[:, self.slots]

    def random_given(
        self, point: Params, classes: np.ndarray, answers: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Like `random`, given those of the `answers` that are not NaN. Only the others are used."""
        return self.random(point, classes, rng)

    def _with_scores(self, rows: Rows, answers: np.ndarray) -> Rows:
        scores = rows.scores.copy()
        scores[:, self.columns] = answers
        return dataclasses.replace(rows, scores=scores)

    def generate(
        self, point: Params, classes: np.ndarray, rows: Rows, rng: np.random.Generator, shifts: Shifts
    ) -> Rows:
        drawn = self.random(point, classes, rng) + shifts.amounts[:, self.slots]
        return self._with_scores(rows, np.where(np.isnan(self.numbers(rows)), np.nan, drawn))

    def complete(
        self, point: Params, classes: np.ndarray, rows: Rows, rng: np.random.Generator, shifts: Shifts
    ) -> Rows:
        answers = self.numbers(rows)
        drawn = self.random_given(point, classes, self.unshifted(rows, shifts), rng) + shifts.amounts[:, self.slots]
        return self._with_scores(rows, np.where(np.isnan(answers), drawn, answers))

    @property
    def fits_raw_covariances(self) -> bool:
        """Whether its items' covariances are fitted to everyone alike, so that a check must not discount outliers."""
        return False

    def bulk(self, params: Params) -> tuple[np.ndarray, np.ndarray]:
        """Like `moments`, with spreads that describe most people however heavy the tails."""
        return self.moments(params)

    def moments(self, params: Params) -> tuple[np.ndarray, np.ndarray]:
        """Means and standard deviations, ... x classes x items. By default, of simulated people."""
        classes, found = np.repeat(np.arange(self.n_classes), _SIMULATED_PEOPLE), []
        for point in params.each():
            # The same noise for every draw, so that it adds nothing to their spread.
            people = self.random(point, classes, np.random.default_rng(0)).reshape(self.n_classes, -1, len(self.items))
            found.append((people.mean(axis=1), people.std(axis=1)))
        means, sds = (np.reshape(moment, (*params.batch, self.n_classes, -1)) for moment in zip(*found))
        return means, sds

    def profile(self, params: Params) -> Profile:
        labels, values = super().profile(params)
        return (labels, values) if labels else ([(name, "mean") for name in self.names], self.moments(params)[0])

    def separation(self, params: Params) -> tuple[np.ndarray, np.ndarray]:
        # Eta squared, and the largest gap in means over the pooled standard deviation.
        weights, (means, sds) = params["share"][..., None], self.moments(params)
        between = (weights * (means - (weights * means).sum(axis=1, keepdims=True)) ** 2).sum(axis=1)
        within = (weights * sds**2).sum(axis=1)
        return between / (between + within), np.ptp(means, axis=1) / np.sqrt(within)
