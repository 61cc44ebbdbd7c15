"""The blocks of an outcome with slopes by class. Its family sees each visit as a row of its own."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import IMPOSSIBLE, Block, Steps, Tensor, Tensors, nothing, nothing_at
from bayesmix.core.params import Params
from bayesmix.core.shifts import Shifts
from bayesmix.curves.normal import NormalCurves, WaveSpreads
from bayesmix.curves.random_effects import RandomEffects
from bayesmix.curves.slopes import SLOPE, ClassPredictor, Slopes
from bayesmix.data.codebook import Codebook
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.families.censored import Scores
from bayesmix.families.clusters import Member
from bayesmix.families.elementwise import Elementwise
from bayesmix.families.elementwise_steps import LOG
from bayesmix.families.family import Family
from bayesmix.families.shifted import ShiftedTables
from bayesmix.families.tabulated import TableFamily
from bayesmix.item_blocks import ItemBlocks

_CELLS_AT_ONCE = 500_000


class CurveBlocks(ItemBlocks):
    """The family's own location in each class is the level at the average predictors.

    Attributes:
        normal: scores a Gaussian outcome that has no limits; otherwise the family does, or its shifted table.
    """

    traits: RandomEffects | None

    def __init__(self, family: Family, codebook: Codebook, assumptions: Assumptions) -> None:
        self.family, self.families, self._n_classes, self.n_slots = family, [family], assumptions.n_classes, 1
        self.predictor, self.clusters, self.traits, self.normal = None, [], None, None
        self.tables = ShiftedTables([Member(family, 0)], []) if isinstance(family, TableFamily) else None
        self.slopes = Slopes(codebook, self._n_classes, family.shift_unit(0), assumptions.priors.effect_scale)
        if count := assumptions.traits.count:
            unscaling = self.slopes.unscaling[:count, :count].copy()
            unscaling[0] *= family.shift_unit(0)
            self.traits = RandomEffects(family, self.tables, assumptions, unscaling)
        before, after = (self.traits.before, self.traits.after) if self.traits else ([], [])
        self._sources = [self.tables or family]
        if isinstance(family, Scores) and not family.atoms(0):
            self.normal = NormalCurves(family, self.traits, assumptions.sd_by_wave)
            waves = [WaveSpreads(codebook.visits.waves)] if codebook.visits and assumptions.sd_by_wave else []
            self.blocks = [self.slopes, *before, *waves, family, self.normal]
        else:
            tables = [self.tables] if self.tables else []
            self.blocks = [self.slopes, ClassPredictor(), *before, family, *tables, *after]

    def steps_of(self, block: Block) -> Steps:
        if self.normal and block is self.family:
            return block.steps._replace(score=nothing_at, collect=nothing_at, maximise=nothing)
        return super().steps_of(block)

    def rows_for(self, block: Block, rows: Rows) -> Rows:
        if self.normal and block is self.family:
            return dataclasses.replace(Rows.blank(len(rows), 0, 1), scores=np.full((len(rows), 1), np.nan))
        return rows if block is self.normal else rows.by_visit

    def start(
        self, starts: Params, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> None:
        """A class leans on one of its seed's visits."""
        chosen = (seeds.by_visit.observed.reshape(len(seeds), -1) + rng.random((len(seeds), seeds.n_visits))).argmax(1)
        seeds = seeds.by_visit[np.arange(len(seeds)) * seeds.n_visits + chosen]
        blocks = list(self.blocks)
        if self.traits and self.traits not in blocks:
            blocks.append(self.traits)
        for block in blocks:
            block.start(starts, seeds, sharpness, sample.by_visit, rng)

    def define_densities(self, params: Tensors, codes: Tensor, scores: Tensor, rows: Rows) -> Tensor:
        if self.normal:
            return self.normal.define_densities(params, scores, rows)
        visits = rows.by_visit
        amounts = (visits.direct @ params[SLOPE].T)[None, ..., None]
        if self.traits and self.traits.grid:
            amounts = amounts + self.traits.shifts(params, self.traits.grid.nodes).amounts[:, None]
        codes, scores = codes.reshape(visits.codes.shape), scores.reshape(visits.scores.shape)
        terms = self._sources[0].define_term(params, codes, scores, visits, Shifts(amounts))
        return terms.reshape((-1, len(rows), rows.n_visits, self._n_classes)).sum(axis=2)

    def shifts(self, point: Params, rows: Rows, classes: np.ndarray, normals: np.ndarray) -> Shifts:
        """Those of `rows.by_visit`, for an outcome without a random slope."""
        amounts = (rows.by_visit.direct * point[SLOPE][classes.repeat(rows.n_visits)]).sum(axis=1, keepdims=True)
        if self.traits:
            amounts += self.traits.shifts(point, normals).amounts[:, 0].repeat(rows.n_visits, axis=0)
        return Shifts(amounts)

    def generate(
        self, point: Params, rows: Rows, classes: np.ndarray, normals: np.ndarray, rng: np.random.Generator
    ) -> Rows:
        if self.normal:
            return self.normal.generate(point, rows, classes, normals, rng)
        shifts = self.shifts(point, rows, classes, normals)
        drawn = self._sources[0].generate(point, classes.repeat(rows.n_visits), rows.by_visit, rng, shifts)
        codes, scores = drawn.codes.reshape(rows.codes.shape), drawn.scores.reshape(rows.scores.shape)
        return dataclasses.replace(rows, codes=codes, scores=scores)

    def distances(self, point: Params, rows: Rows) -> Iterator[tuple[Family, np.ndarray]]:
        if self.normal and not (self.traits and self.traits.grid):
            yield self.family, self.normal.given(point, rows).distances[0].T

    def coefficients(self, params: Params) -> np.ndarray:
        """... x classes x the intercept and the user's terms, in the outcome's units, log odds or logs."""
        family: Any = self.family
        if isinstance(family, Elementwise):
            levels = params[family.location.name]
            levels = np.log(levels + IMPOSSIBLE) if family.location.link == LOG else levels
        elif family.is_ordered:
            levels = params["location"]
        else:
            levels = np.diff(np.log(family.probabilities(params) + IMPOSSIBLE))
        return np.concatenate([levels, params[SLOPE]], axis=-1) @ self.slopes.unscaling

    @property
    def answer_values(self) -> np.ndarray:
        """What each category counts as: its score on an ordered scale, or else 0 and 1."""
        return np.array(self.family.items[0].scores if self.family.is_ordered else (0.0, 1.0))

    def _moments(self, params: Params, amounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The outcome's means and SDs under these shifts, ... x classes. The points broadcast against them."""
        family: Any = self.family
        if self.tables is None:
            means, sds = family.moments(params, amounts[..., None])
            return means[..., 0], np.broadcast_to(sds, means.shape)[..., 0]
        chances = self.tables.chances(params, Shifts(amounts[..., None]))[0][..., 0, :]
        means = chances @ self.answer_values
        return means, np.sqrt(np.maximum(chances @ self.answer_values**2 - means**2, 0))

    def expected(self, params: Params, predictors: np.ndarray) -> np.ndarray:
        """Points x classes x rows: the mean outcome at each row of standardised predictors, over the random effects."""
        weights = self.traits.population.weights if self.traits else np.ones(1)
        found = []
        for part in params.chunks(max(1, _CELLS_AT_ONCE // (len(weights) * len(predictors) * self._n_classes))):
            amounts = (predictors @ part[SLOPE].mT)[:, None]
            if self.traits:
                effects = self.traits.standardised(part, self.traits.population.nodes)
                terms = np.column_stack([np.ones(len(predictors)), predictors])[:, : effects.shape[-1]]
                amounts = amounts + (effects * terms).sum(axis=-1, keepdims=True)
            found.append(np.tensordot(weights, self._moments(part.reshaped(part.count, 1, 1), amounts)[0], (0, 1)).mT)
        return np.concatenate(found)

    def residuals(self, point: Params, rows: Rows, classes: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Rows x visits: how many SDs each answer is from what these classes and effects predict; NaN if missing."""
        if self.normal:
            return self.normal.residuals(point, rows, classes, normals)
        answers, amounts = self.family.numbers(rows.by_visit)[:, 0], self.shifts(point, rows, classes, normals).amounts
        if self.tables:
            answers = np.append(self.answer_values, np.nan)[rows.codes.ravel()]
        each = np.arange(len(answers)), classes.repeat(rows.n_visits)
        means, sds = (moment[each] for moment in self._moments(point, amounts.repeat(self._n_classes, axis=1)))
        # An answer that is all but impossible would otherwise outweigh all the rest.
        return ((answers - means) / np.hypot(sds, np.mean(sds) / 3)).reshape(len(rows), -1)
