"""An outcome that was measured at people's visits, in a long table or a wide one."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bayesmix.data.coding.answers import factorize_answers
from bayesmix.data.coding.waves import Stack, Waves
from bayesmix.data.frames import Name, column, numbers, units
from bayesmix.data.limits import FEWEST_IN_GROUP, MAX_LEVELS, require_memory
from bayesmix.data.people.weights import RowWeights
from bayesmix.errors import DataError, PersonalDataError, unseen

_BYTES_A_VISIT = 200


@dataclass(frozen=True)
class Visits:
    """A wide table has `columns`, of which the first names the outcome. A long one has `person` and `time`.

    Attributes:
        waves: the times that everyone shares. Without them, each person's visits are simply taken in order.
        span: the range of the times, short of the few people who were seen first and last.
        usual: the times at which a simulated person is seen.
    """

    columns: tuple[Name, ...] = ()
    person: Name | None = None
    time: Name | None = None
    waves: tuple[float, ...] = ()
    span: tuple[float, float] = (0.0, 1.0)
    usual: tuple[float, ...] = ()

    @property
    def time_name(self) -> str:
        return "time" if self.time is None else str(self.time)

    @property
    def stem(self) -> str:
        """What the names of a wide table's columns begin with, if that is a word."""
        return os.path.commonprefix(list(map(str, self.columns))).rstrip("0123456789_-. ")

    @property
    def as_waves(self) -> Waves:
        return Waves(tuple((name,) for name in self.columns), self.person, self.time, self.waves)

    def with_waves(self, frame: pd.DataFrame) -> Self:
        """With every time in a long table as a wave."""
        if self.columns:
            return self
        times = np.unique(_times(frame, self.time_column))
        if len(times := times[~np.isnan(times)]) > MAX_LEVELS:
            raise DataError(
                f'residual="wave" needs times that people share, but column {self.time!r} has {len(times):,}. Round '
                "them to the planned waves, or leave residual= out."
            )
        return replace(self, waves=tuple(times.tolist()))

    def require_shared(self, is_answered: np.ndarray, counts: np.ndarray) -> None:
        """From people x waves. A wave's own residual SD would give away the scores of a few people."""
        for time, n_people in zip(self.waves, counts @ is_answered):
            if 0 < n_people < FEWEST_IN_GROUP:
                raise DataError(
                    f"Fewer than {FEWEST_IN_GROUP} people have an answer at time {time:g}, so it cannot have a "
                    "residual SD of its own. Merge it with another wave, or leave residual= out."
                )

    def described(self, times: np.ndarray, counts: np.ndarray) -> Self:
        """From people x visits, NaN where none is fitted, and each person's count. No one person's time is kept."""
        is_seen = ~np.isnan(times)
        n_visits = is_seen.sum(axis=1)
        usual, which = np.unique(times[is_seen], return_inverse=True)
        people = np.bincount(which, counts.repeat(n_visits))
        times, counts = times[n_visits > 0], counts[n_visits > 0]
        low, high = _lowest_of_several(np.nanmin(times, 1), counts), -_lowest_of_several(-np.nanmax(times, 1), counts)
        if high > low:
            # A time that few people share is rounded, by under 2% of the span.
            digits = 1 - math.floor(math.log10((high - low) / 3))
            low, high = (end if people[usual == end] >= FEWEST_IN_GROUP else round(end, digits) for end in (low, high))
        if len(usual) > n_visits.max() or people.min() < FEWEST_IN_GROUP:
            usual = np.linspace(low, high, n_visits.max())
        return replace(self, span=(low, high), usual=self.waves or tuple(usual.tolist()))

    @property
    def time_column(self) -> Name:
        assert self.time is not None
        return self.time

    def schedule(self, frame: pd.DataFrame, outcome: Name) -> "Schedule":
        if self.person is None:
            stack = self.as_waves.stack(frame)
            return Schedule(replace(stack, people=frame.index), np.broadcast_to(self.waves, stack.rows.shape), outcome)
        (who, ids), times = units(frame, self.person), _times(frame, self.time_column)
        is_answered = factorize_answers(column(frame, outcome))[0] >= 0
        for name, lacks in ((self.person, who < 0), (self.time, np.isnan(times))):
            if (lacks & is_answered).any():
                row = frame.index[lacks & is_answered].tolist()[0]
                raise DataError(f"Column {name!r} is missing in row {row}. Fill it in, or remove the row.")
        # A row without a time comes last, and may still have the person's covariates.
        order = np.lexsort((times, who))[(who < 0).sum() :]
        self._refuse_twice(frame, order, who, ids, times)
        if self.waves:
            order = order[np.isin(times[order], self.waves) | is_answered[order]]
            if new := np.setdiff1d(times[order], self.waves).tolist():
                raise unseen(self.time_column, f"the time {new[0]:g}", "waves", self.waves, "Remove those rows.")
            places = np.searchsorted(self.waves, times[order])
        else:
            places = np.arange(len(order)) - np.searchsorted(who[order], who[order])
        shape = len(ids), len(self.waves) or int(places.max(initial=0)) + 1
        require_memory(_BYTES_A_VISIT * shape[0] * shape[1], "These visits", "Use fewer people, or thin the visits.")
        rows = np.full(shape, -1)
        rows[who[order], places] = order
        stack = Stack(self.as_waves, frame, rows, pd.Index(ids, name=self.person))
        return Schedule(stack, np.where(rows < 0, np.nan, times[rows]), outcome)

    def _refuse_twice(
        self, frame: pd.DataFrame, order: np.ndarray, who: np.ndarray, ids: Sequence[object], times: np.ndarray
    ) -> None:
        is_repeat = (np.diff(who[order]) == 0) & (np.diff(times[order]) == 0)
        if is_repeat.any():
            first, second = order[is_repeat.argmax() :][:2]
            raise PersonalDataError(
                f"Person {ids[who[first]]!r} in column {self.person!r} is there twice at time {times[first]:g} in "
                f"column {self.time!r}: rows {frame.index[first]} and {frame.index[second]}. Remove the duplicate, or "
                "make the IDs unique.",
                f"Someone in column {self.person!r} is there twice at one time.",
            )


class Schedule(NamedTuple):
    """A table's people x visits. `stack.rows` finds each in the table, and a person with fewer has NaN `times`."""

    stack: Stack
    times: np.ndarray
    outcome: Name

    @property
    def n_visits(self) -> int:
        return self.times.shape[1]

    @property
    def answers(self) -> pd.DataFrame:
        """The outcome, with a row for each person at each visit."""
        return self.stack.table([self.outcome], ())

    def by_person(self, names: Sequence[Name]) -> pd.DataFrame:
        """These columns with a row for each person, whose value may stand at any of their visits."""
        table = self.stack.table((), names).reindex(range(self.times.size))
        for name, values in table.items():
            codes = pd.factorize(values)[0] if values.dtype.kind in "iuf" else factorize_answers(values)[0]
            if (has_changed := np.ptp(codes.reshape(self.times.shape), axis=1) > 0).any():
                cause = "differs between visits. It must have one value for each person, such as that at their first."
                person = self.stack.people[has_changed].tolist()[0]
                raise PersonalDataError(f"Column {name!r} of person {person!r} {cause}", f"Column {name!r} {cause}")
        return table.iloc[:: self.n_visits].reset_index(drop=True)

    def weights(self, weights: RowWeights) -> RowWeights:
        """The table's, as each person's."""
        return self.stack.weights(weights).take(np.arange(0, self.times.size, self.n_visits))


def _lowest_of_several(values: np.ndarray, counts: np.ndarray) -> float:
    """The lowest value that `FEWEST_IN_GROUP` people reach, or half of them in a tiny sample."""
    part = min((FEWEST_IN_GROUP - 0.5) / counts.sum(), 0.5)
    return float(np.quantile(values, part, weights=counts, method="inverted_cdf"))


def _times(frame: pd.DataFrame, name: Name) -> np.ndarray:
    values = column(frame, name)
    if pd.api.types.is_numeric_dtype(values):
        return numbers(frame, name)
    # The codes behind labelled waves are no times, so only text that spells a number will do.
    codes, labels = factorize_answers(values.astype(str).where(values.notna()))
    if texts := [label for label in labels if isinstance(label, str)]:
        raise DataError(
            f"Column {name!r} must hold times as numbers, but holds {texts[0]!r}. Turn text or dates into a number "
            "such as an age, a year or the months since the first visit."
        )
    return np.array([*labels, np.nan], float)[codes]
