"""Encoded rows, and the independent units that they form."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

_OF_SCHOOLS = ("school", "upper_design", "within")
_OF_VISITS = ("codes", "scores", "direct")


@dataclass(frozen=True, eq=False)
class Rows:
    """Each array is rows x columns, and has no columns where the model has no use for it.

    A person has `n_waves` consecutive rows. A unit is what is independent of the rest: a school's rows, or a person's.
    In a growth model a person has one row, with their `n_visits` side by side in the answers and in `direct`.
    """

    codes: np.ndarray  # categories; -1 is missing
    scores: np.ndarray  # numbers; NaN is missing
    design: np.ndarray  # covariates of the class
    known: np.ndarray  # the class; -1 is unknown
    direct: np.ndarray  # covariates of single items
    group: np.ndarray
    wave: np.ndarray
    school: np.ndarray
    upper_design: np.ndarray  # covariates of the school's class
    within: np.ndarray  # the person's sampling weight, over the mean in their school
    n_waves: int = 1
    n_visits: int = 1

    @classmethod
    def blank(cls, n: int, n_codes: int, n_scores: int) -> Self:
        """Complete rows with nothing in them yet, to simulate into."""
        labels, numbers = np.empty((n, 0), np.int8), np.empty((n, 0))
        return cls(
            codes=np.zeros((n, n_codes), np.int8),
            scores=np.zeros((n, n_scores)),
            design=numbers,
            known=labels,
            direct=numbers,
            group=labels,
            wave=labels,
            school=labels,
            upper_design=numbers,
            within=numbers,
        )

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        answers = self.codes, self.scores, self.design, self.known, self.direct
        return *answers, self.group, self.wave, self.school, self.upper_design, self.within

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, which: np.ndarray | slice) -> "Rows":
        arrays = (array[which] for array in self.arrays)
        return Rows(*arrays, n_waves=self.n_waves, n_visits=self.n_visits)  # type: ignore[arg-type,misc]

    def without(self, *names: str) -> "Rows":
        """With no columns in these arrays."""
        return replace(self, **{name: getattr(self, name)[:, :0] for name in names})

    def in_schools(self, school: np.ndarray) -> "Rows":
        return replace(self, school=school[:, None], within=np.ones((len(self), 1)))

    @property
    def observed(self) -> np.ndarray:
        """Rows x items, categorical items first. An answer at any visit counts."""
        seen = np.hstack([self.codes >= 0, ~np.isnan(self.scores)])
        return seen if self.n_visits == 1 else seen.any(axis=1, keepdims=True)

    @property
    def by_visit(self) -> "Rows":
        """The answers and their predictors with a row for each visit, for a family that knows nothing of visits."""
        if self.n_visits == 1:
            return self
        n, parts = len(self) * self.n_visits, {name: getattr(self, name) for name in _OF_VISITS}
        stacked = {name: part.reshape(n, part.shape[1] // self.n_visits) for name, part in parts.items()}
        return replace(Rows.blank(n, 0, 0), **stacked)

    def with_predictors_of(self, other: "Rows") -> "Rows":
        """With the other's covariates of the items, and with its visits if it has any."""
        names = _OF_VISITS if max(self.n_visits, other.n_visits) > 1 else ("direct",)
        return replace(self, **{name: getattr(other, name) for name in names}, n_visits=other.n_visits)

    @property
    def answered(self) -> np.ndarray:
        """The rows of people with at least one answer, at any wave."""
        return at_any_wave(self.observed.any(axis=1), self.n_waves)

    @property
    def is_placed(self) -> np.ndarray:
        """The rows that lack neither their group nor their school."""
        return (self.group >= 0).all(axis=1) & (self.school >= 0).all(axis=1)

    @property
    def usable(self) -> np.ndarray:
        """The rows of people with an answer, all their covariates, and any group or school."""
        lacking = np.isnan(np.hstack([self.design, self.direct, self.upper_design])).any(axis=1)
        return self.answered & ~at_any_wave(lacking, self.n_waves) & self.is_placed

    def possible_classes(self, n_classes: int) -> np.ndarray:
        """Rows x classes: the known one, or else all."""
        known = self.known.max(axis=1, initial=-1, keepdims=True)
        return (known < 0) | (known == np.arange(n_classes))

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

    @property
    def places(self) -> dict[str, np.ndarray]:
        """Each row's group, wave and unit of nesting, where the rows have any."""
        found = {kind: column[:, 0] for kind, column in (("group", self.group), ("wave", self.wave)) if column.size}
        return found | {"unit": self.unit_of} if self.are_nested else found

    @cached_property
    def edges(self) -> np.ndarray:
        """Where each unit begins, and where the last ends, if its rows stand together as `distinct` leaves them."""
        return np.concatenate([[0], np.bincount(self.unit_of).cumsum()])

    def by_person(self, array: np.ndarray) -> np.ndarray:
        """Rows x columns, with each person's waves side by side."""
        return array.reshape(len(array) // self.n_waves, array.shape[1] * self.n_waves)

    def of_people(self, people: np.ndarray) -> np.ndarray:
        """The positions of these people's rows."""
        return (people[:, None] * self.n_waves + np.arange(self.n_waves)).ravel()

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
        return replace(self.without("design", *_OF_SCHOOLS), n_waves=1)

    def distinct(self, used: np.ndarray) -> tuple["Rows", np.ndarray]:
        """The used people's patterns in a canonical order, and each row's place among them (-1 if not used).

        People in schools are sorted by school, but stay apart: a school's likelihood needs each of them.
        """
        kept = self if used.all() else self[used]
        if self.are_nested:
            first = np.argsort(kept._keys(), kind="stable")
            which = np.argsort(first)
        else:
            first, which = kept._kinds_of_people()
        pattern_of = np.full(len(self), -1)
        pattern_of[used] = self.of_people(which)
        return kept[self.of_people(first)], pattern_of

    def _keys(self) -> np.ndarray:
        """Each person's rows as bytes, which sort by school and then by group."""
        # One bit pattern for every NaN and for both zeros, so that equal rows have equal bytes.
        reals = np.hstack([self.scores, self.design, self.direct, self.upper_design, self.within]) + 0.0
        reals[np.isnan(reals)] = np.inf
        # Rows with the same gaps come together, where a full covariance can treat them alike.
        gaps = np.packbits(np.isnan(self.scores), axis=1)
        arrays = (self.school.astype(">i8"), self.group, self.wave, gaps, self.codes, reals, self.known)
        packed = np.hstack([np.ascontiguousarray(part).view(np.uint8) for part in arrays])
        packed = self.by_person(np.ascontiguousarray(packed))
        return packed.view(np.dtype((np.void, packed.shape[1]))).ravel()

    def _kinds_of_people(self) -> tuple[np.ndarray, np.ndarray]:
        """The first person of each kind, and each person's kind."""
        return np.unique(self._keys(), return_index=True, return_inverse=True)[1:]

    @cached_property
    def answers(self) -> tuple["Rows", np.ndarray]:
        """The distinct sets of answers, whoever gave them and when, and each row's place among them."""
        return self.unlinked().without("group", "wave").distinct(np.ones(len(self), bool))

    @cached_property
    def histories(self) -> tuple[np.ndarray, np.ndarray]:
        """People are of one kind if they differ at most in their school. Kinds come in the order of the groups."""
        numbered = replace(self, codes=self.answers[1][:, None].astype(">i4"))
        return numbered.without("scores", "known", "direct", "wave", *_OF_SCHOOLS)._kinds_of_people()

    @cached_property
    def backgrounds(self) -> tuple[np.ndarray, np.ndarray]:
        """People are of one kind if they have the same group and covariates."""
        return self.without("codes", "scores", "known", "direct", "wave", "school", "within")._kinds_of_people()


def at_any_wave(holds: np.ndarray, n_waves: int) -> np.ndarray:
    """For each row, whether it holds for any row of the same person."""
    return holds.reshape(-1, n_waves).any(axis=1).repeat(n_waves)
