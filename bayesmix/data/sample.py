"""Encoded rows, and their collapse to distinct response patterns with counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesmix.data.weights import RowWeights


@dataclass(frozen=True, eq=False)
class Rows:
    """Category codes (-1 is missing), numbers (NaN is missing), covariates, and any known class (-1 is none).

    Each is rows x columns. `design` has the covariates of the class, and `direct` those of single items.
    """

    codes: np.ndarray
    scores: np.ndarray
    design: np.ndarray
    known: np.ndarray
    direct: np.ndarray

    @classmethod
    def blank(cls, n: int, n_codes: int, n_scores: int) -> Self:
        """Complete rows with nothing in them yet, to simulate into."""
        codes, nothing = np.zeros((n, n_codes), np.int8), np.empty((n, 0))
        return cls(codes, np.zeros((n, n_scores)), nothing, codes[:, :0], nothing)

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.codes, self.scores, self.design, self.known, self.direct

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, which: np.ndarray | slice) -> "Rows":
        return Rows(*(array[which] for array in self.arrays))

    @property
    def observed(self) -> np.ndarray:
        """Rows x items, categorical items first."""
        return np.hstack([self.codes >= 0, ~np.isnan(self.scores)])

    @property
    def usable(self) -> np.ndarray:
        """Rows with at least one answer and all their covariates."""
        return self.observed.any(axis=1) & ~np.isnan(self.design).any(axis=1) & ~np.isnan(self.direct).any(axis=1)

    def distinct(self, used: np.ndarray) -> tuple["Rows", np.ndarray]:
        """The used rows' patterns in a canonical order, and each row's pattern (-1 if not used)."""
        kept = self if used.all() else self[used]
        # One bit pattern for every NaN and for both zeros, so that equal rows have equal bytes.
        reals = np.hstack([kept.scores, kept.design, kept.direct]) + 0.0
        reals[np.isnan(reals)] = np.inf
        parts = (np.ascontiguousarray(part).view(np.uint8) for part in (kept.codes, reals, kept.known))
        packed = np.ascontiguousarray(np.hstack(list(parts)))
        keys = packed.view(np.dtype((np.void, packed.shape[1]))).ravel()
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        pattern_of = np.full(len(self), -1)
        pattern_of[used] = which
        return kept[first], pattern_of


@dataclass(frozen=True, eq=False)
class Sample:
    """Distinct patterns, each with its people's number, total weight and total squared weight.

    One that was collapsed from a table knows each row's pattern (-1 if it was not used) and weights.
    """

    rows: Rows
    counts: np.ndarray
    weights: np.ndarray
    squared_weights: np.ndarray
    pattern_of: np.ndarray | None = None
    row_weights: RowWeights | None = None

    @classmethod
    def collapse(cls, rows: Rows, weights: RowWeights | None = None) -> Self:
        weights = (weights or RowWeights(np.ones(len(rows)), np.ones(len(rows)))).among(rows.usable)
        used = weights.counts > 0
        patterns, pattern_of = rows.distinct(used)
        totals = (weights.counts, weights.total, weights.total * weights.sampling)
        counts, total, squared = (np.bincount(pattern_of[used], own[used]) for own in totals)
        return cls(patterns, counts, total, squared, pattern_of, weights)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def n(self) -> int:
        """The number of people."""
        return round(self.counts.sum())

    @property
    def design_effect(self) -> float:
        """Kish's factor by which unequal sampling weights inflate a variance."""
        return float(self.squared_weights.sum() / self.weights.sum())

    @property
    def is_weighted(self) -> bool:
        return self.design_effect > 1 + 1e-9

    def people(self) -> Rows:
        """One row a person."""
        return self.rows[np.repeat(np.arange(len(self)), self.counts.astype(int))]

    def people_weights(self, chosen: np.ndarray | None = None) -> np.ndarray:
        """The sampling weight of each of `people`, or of those at the chosen positions."""
        weights, counts = self.weights / self.counts, self.counts
        if self.pattern_of is not None and self.row_weights is not None:
            order = np.lexsort((self.row_weights.sampling, self.pattern_of))
            weights, counts = self.row_weights.sampling[order], self.row_weights.counts[order]
        return weights[np.searchsorted(counts.cumsum(), np.arange(self.n) if chosen is None else chosen, side="right")]

    def reweighted(self, weights: np.ndarray) -> "Sample":
        return Sample(self.rows, self.counts, weights, weights**2 / self.counts)

    def thinned(self, most: int, rng: np.random.Generator) -> "Sample":
        """At most about `most` patterns whose weights estimate the whole sample's without bias."""
        if len(self) <= most:
            return self
        chance = np.minimum(1, self.weights * most / self.weights.sum())
        kept = rng.random(len(self)) < chance
        totals = (self.counts, self.weights, self.squared_weights)
        counts, weights, squared = (total[kept] / chance[kept] for total in totals)
        return Sample(self.rows[kept], counts, weights, squared)

    def subsample(self, most: int, rng: np.random.Generator) -> "Sample":
        """A simple random sample of about `most` people, if there are more patterns than that."""
        if len(self) <= most:
            return self
        counts = rng.binomial(self.counts.astype(int), most / self.n).astype(float)
        kept, part = counts > 0, counts / self.counts
        return Sample(self.rows[kept], counts[kept], (part * self.weights)[kept], (part * self.squared_weights)[kept])


def common_patterns(samples: Sequence[Sample]) -> tuple[Sample, list[np.ndarray]]:
    """For samples that encode one table differently: the patterns that any tells apart, and their places in each."""
    first, weights = samples[0], samples[0].row_weights
    if weights is None or all(own is first for own in samples):
        return first, [np.arange(len(first))] * len(samples)
    places = np.array([own.pattern_of for own in samples])
    used = (places >= 0).all(axis=0)
    joint, which = np.unique(places[:, used], axis=1, return_inverse=True)
    totals = (weights.counts, weights.total, weights.total * weights.sampling)
    counts, total, squared = (np.bincount(which, own[used]) for own in totals)
    return Sample(first.rows[joint[0]], counts, total, squared), list(joint)
