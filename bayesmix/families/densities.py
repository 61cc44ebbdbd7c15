"""Families whose answers are too many for a table, so that each row's log density is computed."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import SHARED_FIELDS, Binding, Steps, Tensor, Tensors, Workspace, nothing
from bayesmix.core.params import Params
from bayesmix.data.frames import Name
from bayesmix.data.items import ContinuousItem
from bayesmix.data.sample import Rows
from bayesmix.data.weights import RowWeights
from bayesmix.families.family import Family, Profile
from bayesmix.native import Fields, layout, matrix, step

# `terms` and `memberships` are classes x all rows.
_RECORD = layout(f"{SHARED_FIELDS} terms memberships")
_SIMULATED_PEOPLE = 500


@step(_RECORD)
def _score(block: Fields, t: int) -> float:
    tile, terms = matrix(block.tile), matrix(block.terms)
    for k in range(len(tile)):
        for i in range(tile.shape[1]):
            tile[k, i] += terms[k, t * tile.shape[1] + i]
    return 0.0


@step(_RECORD)
def _collect(block: Fields, t: int) -> float:
    tile, memberships = matrix(block.tile), matrix(block.memberships)
    for k in range(len(tile)):
        for i in range(tile.shape[1]):
            memberships[k, t * tile.shape[1] + i] = tile[k, i]
    return 0.0


class _GraphSteps:
    def __init__(self, family: "DensityFamily", rows: Rows, space: Workspace) -> None:
        self._family, self._space = family, space
        self._own = space.params.packed[space.params.layout.span(family.layout)]
        self._places = np.arange(space.n_tiles * space.tile.shape[1]).reshape(space.n_tiles, -1)
        self._answers, self._seen = family.filled(rows[np.minimum(self._places.ravel(), len(rows) - 1)])
        self.terms, self.memberships = np.zeros((2, family.n_classes, self._places.size))

    def _rows(self, tiles: np.ndarray) -> np.ndarray | slice:
        return slice(None) if len(tiles) == len(self._places) else self._places[tiles].ravel()

    def constrain(self) -> None:
        self._own[:] = self._family.traced.constrain(self._space.theta)[0]

    def prepare(self, tiles: np.ndarray) -> None:
        rows = self._rows(tiles)
        self.terms[:, rows] = self._family.traced.log_densities(self._own, self._answers[rows], self._seen[rows])[0].T

    def differentiate(self, tiles: np.ndarray) -> float:
        space, rows = self._space, self._rows(tiles)
        statistics = np.ascontiguousarray(self.memberships[:, rows]), self._answers[rows], self._seen[rows]
        log_prior, _, space.gradient[:] = self._family.traced.slope(space.theta, space.prior_weight, *statistics)
        return float(log_prior)


class DensityFamily(Family):
    """The base of a family of numbers, which it sees in the user's own units.

    A subclass sets `name` and writes `priors`, `log_density` and `random`; see the architecture page.

    Attributes:
        centers, scales: each item's mean and standard deviation in the data.
    """

    is_discrete = False
    steps = Steps(nothing, nothing, _score, _collect, nothing, nothing)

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
        return dataclasses.replace(ContinuousItem.learn(frame, name, weights, keep), standardized=False)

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

    def define_term(self, params: Tensors, codes: Tensor, scores: Tensor, rows: Rows) -> Tensor:
        import pytensor.tensor as pt

        stand_ins, seen = self.filled(rows)
        return self.log_density(params, pt.where(seen, scores[:, self.columns], stand_ins), pt.as_tensor(seen))

    def define_expectation(self, params: Tensors) -> tuple[list[Tensor], Tensor]:
        import pytensor.tensor as pt

        memberships, answers, seen = pt.matrix(), pt.matrix(), pt.matrix(dtype=bool)
        return [memberships, answers, seen], (memberships.T * self.log_density(params, answers, seen)).sum()

    def statistics(self, rows: Rows) -> Callable[[np.ndarray], Sequence[np.ndarray]]:
        answers, seen = self.filled(rows)
        return lambda memberships: [np.ascontiguousarray(memberships), answers, seen]

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        graph = _GraphSteps(self, rows, space)
        return Binding(space.record(_RECORD, terms=graph.terms, memberships=graph.memberships), graph=graph)

    def generate(self, point: Params, classes: np.ndarray, rows: Rows, rng: np.random.Generator) -> Rows:
        scores = rows.scores.copy()
        scores[:, self.columns] = np.where(np.isnan(self.numbers(rows)), np.nan, self.random(point, classes, rng))
        return dataclasses.replace(rows, scores=scores)

    def moments(self, params: Params) -> tuple[np.ndarray, np.ndarray]:
        """Means and standard deviations, ... x classes x items. By default, of simulated people."""
        classes, found = np.repeat(np.arange(self.n_classes), _SIMULATED_PEOPLE), []
        for point in params.each():
            # The same noise for every draw, so that it adds nothing to their spread.
            people = self.random(point, classes, np.random.default_rng(0)).reshape(self.n_classes, -1, len(self.items))
            found.append((people.mean(axis=1), people.std(axis=1)))
        means, sds = (np.reshape(own, (*params.batch, self.n_classes, -1)) for own in zip(*found))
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
