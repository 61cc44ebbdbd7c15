"""Rows collapsed to distinct response patterns, with their counts and weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayesmix.data.people.clustering import cluster_effect
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.survey import Spread, Survey
from bayesmix.data.people.weights import RowWeights

# A school is thinned to no fewer people than this, which show its class about as well as any number.
_FEWEST_KEPT = 50


@dataclass(frozen=True, eq=False)
class Sample:
    """Distinct patterns, each with its people's number, total weight and total squared weight.

    All of a person's rows have the same three. A sample that was collapsed from a table knows each row's pattern
    (-1 if it was not used) and weights. `cluster_effect` is the factor by which PSUs inflate the evidence for classes.
    """

    rows: Rows
    counts: np.ndarray
    weights: np.ndarray
    squared_weights: np.ndarray
    pattern_of: np.ndarray | None = None
    row_weights: RowWeights | None = None
    cluster_effect: float = 1.0

    @classmethod
    def collapse(cls, rows: Rows, weights: RowWeights | None = None) -> Self:
        weights = (weights or RowWeights(np.ones(len(rows)), np.ones(len(rows)))).among(rows.usable)
        if rows.are_nested:
            # So that equal rows are sorted by their weights, whatever the table's order.
            rows = replace(rows, within=weights.total[:, None])
        patterns, pattern_of = rows.distinct(weights.counts > 0)
        counts, totals, squares = _totals(weights, pattern_of)
        sample = cls(_weighted_in_schools(patterns, totals), counts, totals, squares, pattern_of, weights)
        if weights.survey is None or weights.survey.psus is None:
            return sample
        # The model's own schools already are the independent units of its likelihood.
        if rows.are_nested and len(np.unique(weights.survey.psus[pattern_of >= 0])) == len(patterns.edges) - 1:
            return sample
        people = sample.persons
        effect = cluster_effect(patterns, people.weights, people.squared_weights, people.spread)
        return replace(sample, cluster_effect=effect)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def n(self) -> int:
        """The number of people."""
        return round(self.counts.sum() / self.rows.n_waves)

    @property
    def design_effect(self) -> float:
        """Kish's factor by which unequal sampling weights inflate a variance, times the effect of clustering."""
        return float(self.squared_weights.sum() / self.weights.sum()) * self.cluster_effect

    @property
    def is_weighted(self) -> bool:
        return self.design_effect > self.cluster_effect * (1 + 1e-9)

    @property
    def is_complex(self) -> bool:
        """Whether it has unequal weights, strata or PSUs."""
        return self.design_effect > 1 + 1e-9 or bool(self.row_weights and self.row_weights.survey)

    @cached_property
    def persons(self) -> "Sample":
        """Each pattern's first wave, standing for its people."""
        if not self.rows.are_linked:
            return self
        step = self.rows.n_waves
        persons = self._part(np.arange(0, len(self), step))
        persons = replace(persons, rows=persons.rows.unlinked())
        if self.pattern_of is None or self.row_weights is None:
            return persons
        firsts = np.arange(0, len(self.pattern_of), step)
        return replace(persons, pattern_of=self.pattern_of[firsts] // step, row_weights=self.row_weights.take(firsts))

    @cached_property
    def by_visit(self) -> "Sample":
        """Each visit, standing for those of its pattern's people."""
        totals = (self.counts, self.weights, self.squared_weights)
        counts, weights, squared = (total.repeat(self.rows.n_visits) for total in totals)
        return Sample(self.rows.by_visit, counts, weights, squared)

    @cached_property
    def units(self) -> "Sample":
        """The first row of each independent unit, standing for that unit. A school has its people's mean weight."""
        if not self.rows.are_nested:
            return self.persons
        firsts = self.rows.edges[:-1]
        within = self.rows.within[firsts, 0]
        rows, weights = self.rows[firsts].unlinked(), self.weights[firsts] / within
        units = Sample(rows, np.ones(len(rows)), weights, weights**2, cluster_effect=self.cluster_effect)
        if self.pattern_of is None or self.row_weights is None or not self.is_complex:
            return units
        table_rows = np.empty(len(self), int)
        table_rows[self.pattern_of[self.pattern_of >= 0]] = np.flatnonzero(self.pattern_of >= 0)
        survey = _of_schools(self.row_weights.survey, table_rows[firsts])
        return replace(units, pattern_of=np.arange(len(rows)), row_weights=RowWeights(units.counts, weights, survey))

    @cached_property
    def spread(self) -> Spread:
        """For weighted totals of one value a pattern."""
        if self.pattern_of is None or self.row_weights is None:
            return Spread(self.squared_weights)
        return Spread.of(self.row_weights.counts, self.row_weights.sampling, self.row_weights.survey, self.pattern_of)

    def people(self, most: int | None = None, seed: int = 0) -> tuple[Rows, np.ndarray]:
        """The rows of each person in turn, and their sampling weights; of about `most` random people, if more."""
        if self.rows.are_nested:
            part = self.subsample(most or len(self), np.random.default_rng(seed))
            return part.rows, part.weights
        units, chosen = self.units, np.arange(min(self.n, most or self.n))
        if len(chosen) < self.n:
            chosen = np.sort(np.random.default_rng(seed).choice(self.n, len(chosen), replace=False))
        weights, counts = units.weights / units.counts, units.counts
        if units.pattern_of is not None and units.row_weights is not None:
            order = np.lexsort((units.row_weights.sampling, units.pattern_of))
            weights, counts = units.row_weights.sampling[order], units.row_weights.counts[order]
        patterns, places = (np.searchsorted(sizes.cumsum(), chosen, side="right") for sizes in (units.counts, counts))
        return self.rows[self.rows.of_units(patterns)], weights[places].repeat(self.rows.n_waves)

    def reweighted(self, weights: np.ndarray) -> "Sample":
        rows = _weighted_in_schools(self.rows, weights)
        return Sample(rows, self.counts, weights, weights**2 / self.counts, cluster_effect=self.cluster_effect)

    def _part(self, kept: np.ndarray, factors: np.ndarray | float = 1.0) -> "Sample":
        counts, weights, squared = (
            (totals * factors)[kept] for totals in (self.counts, self.weights, self.squared_weights)
        )
        return Sample(self.rows[kept], counts, weights, squared, cluster_effect=self.cluster_effect)

    def unlinked(self, kept: np.ndarray | None = None) -> "Sample":
        """The distinct answers of the rows that have some and are `kept`, as if each were an independent person's."""
        rows = self.rows.unlinked()
        used = rows.answered if kept is None else rows.answered & kept
        patterns, place = rows.distinct(used)
        counts, weights, squared = (
            np.bincount(place[used], by_row[used]) for by_row in (self.counts, self.weights, self.squared_weights)
        )
        return Sample(patterns, counts, weights, squared, cluster_effect=self.cluster_effect)

    def thinned(self, most: int, rng: np.random.Generator) -> "Sample":
        """At most about `most` rows, in whole units, whose weights estimate the whole sample's without bias."""
        if len(self) <= most:
            return self
        if self.rows.are_nested:
            part = self.subsample(most, rng)
            return part._part(np.arange(len(part)), len(self) / len(part))
        chance = np.minimum(1, self.weights * most / self.weights.sum())
        return self._part(rng.random(len(self.units)).repeat(self.rows.n_waves) < chance, 1 / chance)

    def subsample(self, most: int, rng: np.random.Generator) -> "Sample":
        """A simple random sample of about `most` rows, if there are more patterns than that."""
        if len(self) <= most:
            return self
        if self.rows.are_nested:
            # A few whole schools would say little about the kinds of school, so large ones lose people first.
            unit_of, n_waves = self.rows.unit_of, self.rows.n_waves
            chance = np.clip(_FEWEST_KEPT * n_waves / np.bincount(unit_of), most / len(self), 1)[unit_of]
            is_in = rng.permutation(unit_of[-1] + 1) < (unit_of[-1] + 1) * most / chance.sum()
            return self._part(is_in[unit_of] & (rng.random(len(self) // n_waves).repeat(n_waves) < chance))
        counts = rng.binomial(self.units.counts.astype(int), most / self.counts.sum()).repeat(self.rows.n_waves)
        return replace(self._part(counts > 0, counts / self.counts), counts=counts[counts > 0] * 1.0)


def _weighted_in_schools(rows: Rows, weights: np.ndarray) -> Rows:
    """With each person's weight over the mean in their school, so that a school's weights add up to its size."""
    if not rows.are_nested:
        return rows
    totals, sizes = (np.bincount(rows.unit_of, each)[rows.unit_of] for each in (weights, weights > 0))
    within = np.divide(weights * sizes, totals, out=np.ones(len(rows)), where=weights > 0)
    return replace(rows, within=within[:, None])


def _of_schools(survey: Survey | None, rows: np.ndarray) -> Survey:
    """The design, from one row of each school. Unless it has PSUs, the schools are those."""
    if survey is not None and survey.psus is not None:
        return survey.take(rows)
    strata = np.zeros(len(rows), int) if survey is None else np.unique(survey.strata[rows], return_inverse=True)[1]
    return Survey(strata, np.argsort(np.argsort(strata, kind="stable")), np.bincount(strata))


def _totals(weights: RowWeights, place: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    used = place >= 0
    counts, total, squared = (
        np.bincount(place[used], by_row[used])
        for by_row in (weights.counts, weights.total, weights.total * weights.sampling)
    )
    return counts, total, squared


def common_patterns(samples: Sequence[Sample]) -> tuple[Sample, list[np.ndarray]]:
    """For samples that encode one table differently: the patterns that any tells apart, and their places in each."""
    first, weights = samples[0], samples[0].row_weights
    if weights is None or all(sample.pattern_of is first.pattern_of for sample in samples):
        return first, [np.arange(len(first))] * len(samples)
    places, pattern_of = np.array([sample.pattern_of for sample in samples]), np.full(len(weights.counts), -1)
    used = (places >= 0).all(axis=0)
    joint, pattern_of[used] = np.unique(places[:, used], axis=1, return_inverse=True)
    return Sample(first.rows[joint[0]], *_totals(weights, pattern_of), pattern_of, weights), list(joint)
