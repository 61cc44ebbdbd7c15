"""Repeated answers, in a wide table or a long one, stacked as a row for each person at each wave."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from bayesmix.data.coding.answers import Label, answer_key, factorize_answers
from bayesmix.data.coding.codes import refuse_present
from bayesmix.data.coding.frequencies import far_codes
from bayesmix.data.coding.items import UNSEEN, CategoricalItem
from bayesmix.data.coding.marks import CodesError, is_non_answer
from bayesmix.data.coding.screening import refuse_infinity
from bayesmix.data.coding.wave_order import waves_in_order
from bayesmix.data.frames import Name, column, is_ordered, units
from bayesmix.data.limits import MAX_LEVELS, MAX_ROWS, require_at_most
from bayesmix.data.people.weights import RowWeights
from bayesmix.errors import DataError, PersonalDataError, listing, unseen

# An answer that this share of people give at one wave, and this many would give at another, is not absent by chance.
_COMMON, _EXPECTED = 0.05, 15
# Nor is it chance if waves have nobody in common where so many would be expected.
_EXPECTED_AT_BOTH = 5


@dataclass(frozen=True)
class Waves:
    """A wide table has each wave's `columns`, and the first names the items. A long one has `person` and `time`."""

    columns: tuple[tuple[Name, ...], ...] = ()
    person: Name | None = None
    time: Name | None = None
    labels: tuple[Label, ...] = ()

    def learn(self, frame: pd.DataFrame, keep: Sequence[object]) -> Self:
        """With its labels: the waves' numbers, or the table's own in their order."""
        if self.time is None or self.person is None:
            self._require_same_items()
            return replace(self, labels=tuple(range(1, len(self.columns) + 1)))
        _refuse_codes(column(frame, self.time), keep)
        who = units(frame, self.person)[0]
        labels = waves_in_order(frame, self.time, who)
        if len(labels) < 2:
            raise DataError(f"Column {self.time!r} has only the wave {listing(labels)}. For one wave, use LCA or LPA.")
        remedy = self.numbering_visits
        if np.bincount(who[who >= 0], minlength=1).max() > MAX_LEVELS:
            remedy = (
                "Use fewer waves. Or with stationary=True, cut each person's series into stretches, each with an ID "
                "of its own and its waves numbered from 1."
            )
        require_at_most(len(labels), MAX_LEVELS, f"waves in column {self.time!r}", remedy)
        return replace(self, labels=tuple(labels))

    @property
    def numbering_visits(self) -> str:
        ranks = f"data.groupby({self.person!r})[{self.time!r}].rank()"
        return f"If people came at their own times, number each one's visits, as {ranks} does, and give those to time=."

    def _require_same_items(self) -> None:
        """Refuse waves whose names show that some items, which are paired by position, are at one wave only."""
        names = [str(name) for wave in self.columns for name in wave]
        # Columns that are numbered straight through say nothing of their items.
        numbers = [int(digits) for name in names for digits in re.findall(r"\d+", name)[-1:]]
        if len(numbers) == len(names) and (np.diff(numbers) == 1).all():
            return
        first = dict(zip(stems_of(self.columns[0]), self.columns[0]))
        for at, wave in enumerate(self.columns[1:], 2):
            later = dict(zip(stems_of(wave), wave))
            lone = [name for stem, name in (first | later).items() if (stem in first) != (stem in later)]
            if lone and len(first.keys() & later.keys()) >= len(first) / 3:
                raise DataError(
                    f"Waves 1 and {at} have different items: {listing(lone)} are each at one wave only, so unlike "
                    "items would be paired. Leave those out, or add an empty column for each at the other wave. If "
                    "the items are the same, name them alike."
                )

    @contextmanager
    def naming_every_column(self) -> Iterator[None]:
        """Wide waves are read as one column under the first's name, so a message about it may be about any."""
        columns_of = {columns[0]: columns for columns in zip(*self.columns)}
        try:
            yield
        except DataError as error:
            named = next((name for name in columns_of if str(error).startswith(f"Column {name!r} ")), None)
            if named is None:
                raise
            remark = f"Here {named!r} stands for all of {listing(columns_of[named])}."
            if isinstance(error, CodesError):
                codes = {name: found for item, found in error.codes.items() for name in columns_of.get(item, [item])}
                raise CodesError(f"{error.finding} {remark}", codes) from None
            raise DataError(f"{error} {remark}") from None

    def stack(self, frame: pd.DataFrame) -> "Stack":
        n_waves = len(self.labels)
        if self.person is None or self.time is None:
            people = frame.index.to_flat_index()
            return Stack(self, frame, np.repeat(np.arange(len(frame))[:, None], n_waves, axis=1), people)
        who, ids = units(frame, self.person)
        when = CategoricalItem(self.time, self.labels).encode(frame)
        for name, lacks in ((self.person, who < 0), (self.time, when == -1)):
            # A spreadsheet's empty rows are nobody's.
            lacking = frame.index[lacks][frame[lacks].notna().any(axis=1).to_numpy()]
            if len(lacking):
                raise DataError(
                    f"Column {name!r} is missing in row {lacking.tolist()[0]}. Fill it in, or remove the row."
                )
        if new := frame[self.time][when == UNSEEN].tolist():
            raise unseen(self.time, f"the wave {new[0]!r}", "waves", self.labels, "Remove those rows.")
        require_at_most(len(ids) * n_waves, MAX_ROWS, "person-waves", "Use fewer people or waves.")
        placed, rows = np.flatnonzero(who >= 0), np.full((len(ids), n_waves), -1)
        rows[who[placed], when[placed]] = placed
        if overwritten := placed[rows[who[placed], when[placed]] != placed].tolist():
            row = overwritten[0]
            raise PersonalDataError(
                f"Person {ids[who[row]]!r} in column {self.person!r} has more than one row for wave "
                f"{self.labels[when[row]]!r} in column {self.time!r}: rows {frame.index[row]} and "
                f"{frame.index[rows[who[row], when[row]]]}. Remove the duplicate, or make the IDs unique.",
                f"Someone in column {self.person!r} has more than one row for a wave.",
            )
        return Stack(self, frame, rows, pd.Index(ids, name=self.person))


@dataclass(frozen=True, eq=False)
class Stack:
    """`rows` is people x waves: the position in `source` of that person's answers then, or -1 if they have none."""

    waves: Waves
    source: pd.DataFrame
    rows: np.ndarray
    people: pd.Index

    @property
    def index(self) -> pd.MultiIndex:
        names = [self.people.name or "person", self.waves.time or "wave"]
        return pd.MultiIndex.from_product([self.people, pd.Index(self.waves.labels)], names=names)

    def table(
        self, items: Sequence[Name], others: Sequence[Name], lasting: Sequence[Name] = (), known: Name | None = None
    ) -> pd.DataFrame:
        """Where one of the `others` is missing, it has the person's last value before, or else their first after.

        So have the `lasting` columns, which may not change. In a wide table, the `known` class is the first wave's.
        """
        columns = {name: self._answers(name) for name in items}
        if known is not None:
            places = np.where(np.arange(self.rows.shape[1]) == 0, self.rows, -1) if self.waves.columns else self.rows
            columns[known] = _taken(column(self.source, known), places)
        for name in (*others, *lasting):
            values = column(self.source, name)
            has_value = values.notna().to_numpy() if values.dtype.kind in "iuf" else factorize_answers(values)[0] >= 0
            columns[name] = values.iloc[self._nearest(has_value)].reset_index(drop=True)
        for name in lasting:
            codes = units(pd.DataFrame(columns), name)[0].reshape(self.rows.shape)
            self._require_lasting(np.ptp(codes, axis=1) > 0, f"value in column {name!r}")
        table = pd.DataFrame(columns)
        table.attrs = self.source.attrs
        return table

    def _answers(self, name: Name) -> pd.Series:
        if not self.waves.columns:
            return _taken(column(self.source, name), self.rows)
        place = self.waves.columns[0].index(name)
        parts = [column(self.source, wave[place]) for wave in self.waves.columns]
        if all(isinstance(part.dtype, pd.CategoricalDtype) for part in parts):
            # A wave at which nobody gave some answer may lack that category.
            longest = max(parts, key=lambda part: len(part.cat.categories)).dtype
            parts = [p.astype(longest) if p.cat.categories.isin(longest.categories).all() else p for p in parts]
        order = np.arange(self.rows.size).reshape(self.rows.T.shape).T.ravel()
        return pd.concat(parts, ignore_index=True).iloc[order].reset_index(drop=True)

    def _nearest(self, has_value: np.ndarray) -> np.ndarray:
        """For each person-wave, the person's nearest row that has a value, and any of their rows if none has."""
        known = pd.DataFrame(np.where((self.rows >= 0) & has_value[self.rows], self.rows, np.nan))
        nearest = known.ffill(axis=1).bfill(axis=1).to_numpy()
        return np.where(np.isnan(nearest), self.rows.max(axis=1, keepdims=True), nearest).astype(int).ravel()

    def by_person(self, values: np.ndarray, what: str) -> np.ndarray:
        """One value for each of the source's rows, as one for each person-wave."""
        latest = values[self.rows.max(axis=1)]
        self._require_lasting(((values[self.rows] != latest[:, None]) & (self.rows >= 0)).any(axis=1), what)
        return latest.repeat(self.rows.shape[1])

    def _require_lasting(self, has_changed: np.ndarray, what: str) -> None:
        if has_changed.any():
            person = self.people[has_changed].tolist()[0]
            cause = "differs between waves. Give each person one for all their waves."
            raise PersonalDataError(f"The {what} of person {person!r} {cause}", f"Someone's {what} {cause}")

    def weights(self, weights: RowWeights) -> RowWeights:
        survey = weights.survey
        if survey is not None:
            strata = self.by_person(survey.strata, "stratum")
            if survey.psus is not None:
                survey = replace(survey, strata=strata, psus=self.by_person(survey.psus, "PSU"))
            else:
                people = self.rows.max(axis=1)
                survey = replace(
                    survey, strata=strata, sizes=np.bincount(survey.strata[people], weights.counts[people])
                )
        counts, sampling = self.by_person(weights.counts, "count"), self.by_person(weights.sampling, "weight")
        return RowWeights(counts, sampling, survey, n_waves=self.rows.shape[1])

    def notes(self, variables: Sequence[str]) -> list[str]:
        """On columns that may be paired wrongly, and on covariates that were carried between waves."""
        if self.waves.columns:
            first, *later = map(stems_of, self.waves.columns)
            return [
                f"Wave {at}'s columns are named like the first's but listed in another order. "
                "Items are paired by position."
                for at, stems in enumerate(later, 2)
                if stems != first and sorted(stems) == sorted(first)
            ]
        notes = []
        for name in (name for name in self.source.columns if str(name) in variables):
            has_value = self.source[name].notna().to_numpy()[self.rows] & (self.rows >= 0)
            if filled := int((~has_value).sum(where=has_value.any(axis=1, keepdims=True))):
                notes.append(
                    f"In {filled:,} person-waves without {name!r}, the person's last value (or next) stands in."
                )
        return notes

    def require_linked(self, answered: np.ndarray) -> None:
        """`answered` says which person-waves have an answer."""
        answered = answered.reshape(self.rows.shape)
        if self.waves.person is not None and (self.rows >= 0).sum(axis=1).max() == 1:
            raise DataError(
                f"Column {self.waves.person!r} has one row for each of its {len(self.rows):,} people, so nobody is "
                "seen twice. If each row holds all the waves, list their columns in waves=."
            )
        if silent := np.flatnonzero(~answered.any(axis=0)).tolist():
            raise DataError(f"Nobody has an answer at wave {self.waves.labels[silent[0]]!r}. Leave that wave out.")
        if answered.sum(axis=1).max() < 2:
            raise DataError(
                "Nobody has answers at two waves, so no transition is seen. Compare the waves with groups=."
            )
        self._require_followed(answered)

    def _require_followed(self, answered: np.ndarray) -> None:
        """Refuse a wave of other people, and waves that are only the times at which different people came."""
        waves, sizes, n_seen = self.waves, answered.sum(axis=0), answered.sum(axis=1)
        is_alone = ~answered[n_seen > 1].any(axis=0) & (sizes >= _EXPECTED_AT_BOTH)
        if is_alone.any():
            wave, who = is_alone.argmax(), "person" if waves.person is None else f"ID in column {waves.person!r}"
            raise DataError(
                f"Wave {waves.labels[wave]!r} shares nobody with the others: no {who} that has answers then "
                f"({sizes[wave]:,} of them) occurs again. If they are the same people, give them the same IDs. If "
                "they are not, leave that wave out."
            )
        if waves.time is None or is_ordered(self.source[waves.time]):
            return
        is_unseen = ~(answered[:, :-1] & answered[:, 1:]).any(axis=0)
        expected = (sizes[:-1] * sizes[1:])[is_unseen].sum() / np.count_nonzero(n_seen)
        if expected >= _EXPECTED_AT_BOTH or (is_unseen.mean() > 1 / 3 and is_unseen.sum() > 2):
            step = is_unseen.argmax()
            raise DataError(
                f"Nobody has more than {n_seen.max()} of the {len(sizes)} waves in column {waves.time!r}, and nobody "
                f"has both {waves.labels[step]!r} and {waves.labels[step + 1]!r}. {waves.numbering_visits} If the IDs "
                "change between waves, match them. If these are the waves as planned, list them in order= (--order)."
            )

    def require_alike(self, table: pd.DataFrame, items: Sequence[Name], counts: np.ndarray, keep: Collection) -> None:
        """Refuse an item whose categories differ between waves by more than chance. Those in `keep` are exempt.

        So is one more answer from some wave on, as a state that nobody has at first, unless every rating gains one.
        """
        n_waves, kept = self.rows.shape[1], set(map(answer_key, keep))
        wave_of, gains = np.arange(len(table)) % n_waves, []
        for name in items:
            codes, labels = factorize_answers(table[name].where(counts > 0))
            tally = np.zeros((n_waves, len(labels) + 1))
            np.add.at(tally, (wave_of, codes), counts)
            tally = tally[:, :-1]
            lacking = lacking_answers(tally) & [answer_key(label) not in kept for label in labels]
            if not lacking.any():
                continue
            wave, answer = np.argwhere(lacking)[0]
            other, odd = int(tally[:, answer].argmax()), [labels[c] for c in np.flatnonzero(lacking[wave])]
            here, there = (listing(labels[c] for c in np.flatnonzero(tally[t])) for t in (wave, other))
            error = DataError(
                f"The waves have different answers: {self.describe(name, wave)} has {here}, but "
                f"{self.describe(name, other)} has {there}. Code them alike. If the choices were the same and "
                f"nobody gave those answers, pass keep={odd!r}."
            )
            has_appeared = tally.cumsum(axis=0) > 0
            is_new = (lacking[:-1] & has_appeared[1:]).sum(axis=1)
            if (lacking & has_appeared).any() or is_new.max() > 1:
                raise error
            if np.count_nonzero(tally[wave]) > 2:
                gains.append(error)
        if len(gains) == len(items) > 1:
            raise gains[0]

    def describe(self, item: Name, wave: int) -> str:
        if self.waves.columns:
            return f"column {self.waves.columns[wave][self.waves.columns[0].index(item)]!r}"
        return f"{item!r} at wave {self.waves.labels[wave]!r}"


def _refuse_codes(times: pd.Series, keep: Sequence[object]) -> None:
    places, labels = factorize_answers(times)
    refuse_infinity(times.name, np.array([label for label in labels if isinstance(label, float)]))
    if marks := [label for label in labels if is_non_answer(label) and label not in keep]:
        raise DataError(
            f"Column {times.name!r} holds {listing(marks)}, which is no wave. Fill it in, or remove the row."
        )
    if len(labels) > 2 and not any(isinstance(label, str) for label in labels):
        values, sizes = np.array(labels), np.bincount(places[places >= 0])
        # A 99 with as many rows as other waves have may be a year.
        real = [*keep, *values[(values > 0) & (values < 100) & (sizes > sizes.mean() / 2)]]
        refuse_present(times.name, values, [code for code in far_codes(values) if code not in real], is_item=False)


def lacking_answers(tally: np.ndarray) -> np.ndarray:
    """Waves x answers, as is the `tally` of people: where nobody gave an answer, although chance cannot explain it."""
    totals = tally.sum(axis=1, keepdims=True)
    rates = (tally / np.maximum(totals, 1)).max(axis=0)
    apart = ((tally @ tally.T == 0) & (totals * totals.T > 0)).any(axis=1, keepdims=True)
    return (tally == 0) & (apart | ((rates >= _COMMON) & (totals * rates >= _EXPECTED)))


def _taken(values: pd.Series, places: np.ndarray) -> pd.Series:
    """Missing where a place is -1."""
    return values.reset_index(drop=True).reindex(places.ravel()).reset_index(drop=True)


def stems_of(names: Sequence[Name]) -> list[str]:
    """One wave's columns without the beginning and the end that they share, which mark the wave."""
    texts = list(map(str, names))
    start, end = (len(os.path.commonprefix(direction)) for direction in (texts, [text[::-1] for text in texts]))
    return [text[start : len(text) - end].casefold() for text in texts]
