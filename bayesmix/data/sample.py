"""Encoded rows, and their collapse to distinct response patterns with counts."""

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
        packed = np.hstack(list(parts))
        keys = packed.view(np.dtype((np.void, packed.shape[1]))).ravel()
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        pattern_of = np.full(len(self), -1)
        pattern_of[used] = which
        return kept[first], pattern_of


@dataclass(frozen=True, eq=False)
class Sample:
    """Distinct patterns, each with its people's number, total weight and total squared weight."""

    rows: Rows
    counts: np.ndarray
    weights: np.ndarray
    squared_weights: np.ndarray

    @classmethod
    def collapse(cls, rows: Rows, weights: RowWeights | None = None) -> Self:
        weights = (weights or RowWeights(np.ones(len(rows)), np.ones(len(rows)))).among(rows.usable)
        used = weights.counts > 0
        patterns, pattern_of = rows.distinct(used)
        totals = (weights.counts, weights.total, weights.total * weights.sampling)
        return cls(patterns, *(np.bincount(pattern_of[used], total[used]) for total in totals))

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

    def reweighted(self, weights: np.ndarray) -> "Sample":
        return Sample(self.rows, self.counts, weights, weights**2 / self.counts)

    def thinned(self, most: int, rng: np.random.Generator) -> "Sample":
        """At most about `most` patterns whose weights estimate the whole sample's without bias."""
        if len(self) <= most:
            return self
        chance = np.minimum(1, self.weights * most / self.weights.sum())
        kept = rng.random(len(self)) < chance
        totals = (self.counts, self.weights, self.squared_weights)
        return Sample(self.rows[kept], *(total[kept] / chance[kept] for total in totals))
