"""Encoded rows, and the independent units that they form."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Rows:
    """Category codes (-1 is missing), numbers (NaN is missing), covariates, and any known class (-1 is none).

    Each is rows x columns. `design` has the covariates of the class, and `direct` those of single items. `level` is a
    row's group or wave, and `school` the unit that it is nested in; like `known`, each has one column or none.

    A unit is what is independent of the rest: a row, a school's rows, or the `n_waves` consecutive rows of a person.
    """

    codes: np.ndarray
    scores: np.ndarray
    design: np.ndarray
    known: np.ndarray
    direct: np.ndarray
    level: np.ndarray
    school: np.ndarray
    n_waves: int = 1

    @classmethod
    def blank(cls, n: int, n_codes: int, n_scores: int) -> Self:
        """Complete rows with nothing in them yet, to simulate into."""
        codes, nothing = np.zeros((n, n_codes), np.int8), np.empty((n, 0))
        return cls(codes, np.zeros((n, n_scores)), nothing, codes[:, :0], nothing, codes[:, :0], codes[:, :0])

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.codes, self.scores, self.design, self.known, self.direct, self.level, self.school

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, which: np.ndarray | slice) -> "Rows":
        codes, scores, design, known, direct, level, school = (array[which] for array in self.arrays)
        return Rows(codes, scores, design, known, direct, level, school, self.n_waves)

    @property
    def observed(self) -> np.ndarray:
        """Rows x items, categorical items first."""
        return np.hstack([self.codes >= 0, ~np.isnan(self.scores)])

    @property
    def answered(self) -> np.ndarray:
        """The rows of people with at least one answer, at any wave."""
        return at_any_wave(self.observed.any(axis=1), self.n_waves)

    @property
    def is_placed(self) -> np.ndarray:
        """The rows that lack neither their group nor their school."""
        return (self.level >= 0).all(axis=1) & (self.school >= 0).all(axis=1)

    @property
    def usable(self) -> np.ndarray:
        """The rows of people with an answer, all their covariates, and any group or school."""
        lacking = np.isnan(self.design).any(axis=1) | np.isnan(self.direct).any(axis=1)
        return self.answered & ~at_any_wave(lacking, self.n_waves) & self.is_placed

    @property
    def are_nested(self) -> bool:
        return self.school.shape[1] > 0

    @property
    def are_linked(self) -> bool:
        return self.are_nested or self.n_waves > 1

    @cached_property
    def unit_of(self) -> np.ndarray:
        """Each row's unit, from 0."""
        if self.are_nested:
            return np.unique(self.school[:, 0], return_inverse=True)[1]
        return np.arange(len(self)) // self.n_waves

    @cached_property
    def edges(self) -> np.ndarray:
        """Where each unit begins, and where the last ends, if its rows stand together as `distinct` leaves them."""
        if self.are_nested:
            return np.concatenate([[0], np.bincount(self.unit_of).cumsum()])
        return np.arange(0, len(self) + 1, self.n_waves)

    def by_person(self, array: np.ndarray) -> np.ndarray:
        """Rows x columns, with each person's waves side by side."""
        return array.reshape(len(array) // self.n_waves, array.shape[1] * self.n_waves)

    def of_units(self, units: np.ndarray) -> np.ndarray:
        """The positions of these units' rows."""
        starts, sizes = self.edges[units], np.diff(self.edges)[units]
        return np.arange(sizes.sum()) + np.repeat(starts - (sizes.cumsum() - sizes), sizes)

    def blocks(self, size: int) -> list[slice]:
        """Consecutive runs of whole units, of about `size` rows each."""
        cuts = np.unique(self.edges[np.searchsorted(self.edges, [*range(0, len(self), size), len(self)])]).tolist()
        return list(map(slice, cuts, cuts[1:]))

    def unlinked(self) -> "Rows":
        """The same rows as independent people, without covariates of the class."""
        return replace(self, design=self.design[:, :0], school=self.school[:, :0], n_waves=1)

    def distinct(self, used: np.ndarray) -> tuple["Rows", np.ndarray]:
        """The used people's patterns in a canonical order, and each row's place among them (-1 if not used).

        People in schools are sorted by school, but stay apart: a school's likelihood needs each of them.
        """
        kept = self if used.all() else self[used]
        # One bit pattern for every NaN and for both zeros, so that equal rows have equal bytes.
        reals = np.hstack([kept.scores, kept.design, kept.direct]) + 0.0
        reals[np.isnan(reals)] = np.inf
        # Rows with the same gaps come together, where a full covariance can treat them alike.
        gaps = np.packbits(np.isnan(kept.scores), axis=1)
        arrays = (kept.school.astype(">i8"), kept.level, gaps, kept.codes, reals, kept.known)
        packed = np.hstack([np.ascontiguousarray(part).view(np.uint8) for part in arrays])
        packed = np.ascontiguousarray(packed).reshape(-1, self.n_waves * packed.shape[1])
        keys = packed.view(np.dtype((np.void, packed.shape[1]))).ravel()
        if self.are_nested:
            first = np.argsort(keys, kind="stable")
            which = np.argsort(first)
        else:
            _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        first, which = ((own[:, None] * self.n_waves + np.arange(self.n_waves)).ravel() for own in (first, which))
        pattern_of = np.full(len(self), -1)
        pattern_of[used] = which
        return kept[first], pattern_of

    @cached_property
    def answers(self) -> tuple["Rows", np.ndarray]:
        """The distinct sets of answers, whoever gave them and when, and each row's place among them."""
        return replace(self.unlinked(), level=self.level[:, :0]).distinct(np.ones(len(self), bool))


def at_any_wave(holds: np.ndarray, n_waves: int) -> np.ndarray:
    """For each row, whether it holds for any row of the same person."""
    return holds if n_waves == 1 else holds.reshape(-1, n_waves).any(axis=1).repeat(n_waves)
