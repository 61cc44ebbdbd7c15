"""The codebook of a growth model. It has one item, and an encoded row has all of one person's visits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmix.data.codebook import Codebook, Learner, fields_of
from bayesmix.data.coding.answers import factorize_answers
from bayesmix.data.coding.battery import screened
from bayesmix.data.coding.items import UNSEEN, CategoricalItem, ContinuousItem
from bayesmix.data.coding.missing import Declared, codes_of, with_those_read, without_declared
from bayesmix.data.coding.visits import Schedule, Visits
from bayesmix.data.formulas.design import Design
from bayesmix.data.frames import Name, by_text
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.weights import RowWeights
from bayesmix.errors import DataError, counted

# In a table of people, this stands for the outcome: it is 1 for those who have an answer at some visit.
_ANSWERED = ContinuousItem("any answer at the visits", 0.0, 1.0, 1.0, 2, ())


@dataclass(frozen=True)
class Repeated(Codebook):
    """Its `direct` has the outcome's orthonormal polynomials of time."""

    visits: Visits = Visits()

    @classmethod
    def of(cls, codebook: Codebook, visits: Visits) -> Self:
        return cls(**fields_of(codebook, visits=visits))

    @classmethod
    def learn_visits(
        cls,
        frame: pd.DataFrame,
        weights: RowWeights,
        visits: Visits,
        degree: int,
        outcome: tuple[Name, Learner],
        others: Sequence[Name],
        keep: Sequence[float],
        missing: Declared,
        **structure: Any,
    ) -> Self:
        """`structure` has the keywords of `Codebook.learn` on people, and `others` are the columns that those read."""
        (name, learn), frame = outcome, without_declared(frame, missing)
        schedule, columns = visits.schedule(frame, name), visits.columns or [name]
        answers, weights = schedule.answers, schedule.weights(weights)
        is_answered = factorize_answers(answers[name])[0] >= 0
        if not is_answered.any():
            raise DataError(f"Column {name!r} is empty in every row.")
        people = _table_of_people(schedule, others, is_answered)
        # The outcome is learned from the people whom the rest of the model can place.
        placed = Codebook.learn(people, weights, [(_ANSWERED.name, lambda *_: _ANSWERED)], keep=keep, **structure)
        weights = weights.among(placed.encode(people, weights.total == 0).usable)
        counts, sampling = weights.counts.repeat(schedule.n_visits), weights.sampling.repeat(schedule.n_visits)
        by_visit = RowWeights(counts, sampling, n_waves=schedule.n_visits).among(is_answered)
        item = learn(screened(answers, [name], by_visit.counts, keep, codes_of(missing, columns)), name, by_visit, keep)
        times = np.where(by_visit.counts.reshape(schedule.times.shape) > 0, schedule.times, np.nan)
        _require_times(visits, degree, times)
        formula, table = f"poly(`{visits.time_name}`, {degree})", pd.DataFrame({visits.time_name: times.ravel()})
        powers = Design.learn(formula, table, by_visit.total, [*keep, *(visits.waves if visits.columns else ())])
        learned = placed.changed(
            categorical=(item,) if isinstance(item, CategoricalItem) else (),
            continuous=() if isinstance(item, CategoricalItem) else (item,),
            direct=((name, powers),),
            missing=with_those_read(frame, missing, [*columns, *others]),
        )
        return cls.of(learned, visits.described(times, weights.counts))

    @cached_property
    def _of_people(self) -> Codebook:
        """For all but the outcome."""
        return Codebook(**fields_of(self, categorical=(), continuous=(_ANSWERED,), direct=(), visits=None))

    @property
    def variables(self) -> list[str]:
        return self._of_people.variables

    @property
    def answer_columns(self) -> list[Name]:
        return list(self.visits.columns) or self.names

    def answer_names(self, rows: Rows) -> list[str]:
        numbered = (f"{self.names[0]} at visit {at + 1}" for at in range(rows.n_visits))
        return list(map(str, self.visits.columns or numbered))

    def schedule(self, frame: pd.DataFrame) -> Schedule:
        return self.visits.schedule(self.without_missing(frame), self.names[0])

    def by_person(self, frame: pd.DataFrame, names: Sequence[Name]) -> pd.DataFrame:
        return frame if self.visits.columns else self.schedule(frame).by_person(list(dict.fromkeys(names)))

    def by_row(self, frame: pd.DataFrame, items: Sequence[Name]) -> pd.DataFrame:
        return self.schedule(frame).by_person(self._other_columns(frame))

    def _other_columns(self, frame: pd.DataFrame) -> list[Name]:
        name_of, known = by_text(frame.columns), [self.known.name] if self.known and self.known.name in frame else []
        variables = (name_of.get(name, name) for name in self.variables)
        return list(dict.fromkeys([*variables, *self.placing_columns, *known]))

    def index(self, frame: pd.DataFrame) -> pd.Index:
        return self.schedule(frame).stack.people

    def weights(self, frame: pd.DataFrame, weights: RowWeights) -> RowWeights:
        return self.schedule(frame).weights(weights)

    def powers(self, times: np.ndarray) -> np.ndarray:
        """Times x the polynomials, which are zero where there is no visit."""
        distinct, which = np.unique(times.ravel(), return_inverse=True)
        return np.nan_to_num(self.direct[0][1].matrix(pd.DataFrame({self.visits.time_name: distinct})))[which, 1:]

    def encode(self, frame: pd.DataFrame, weightless: np.ndarray | None = None) -> Rows:
        schedule, (item,) = self.schedule(frame), self.items
        with self.visits.as_waves.naming_every_column():
            answers = item.encode(table := schedule.answers)
        is_answered = answers != -1 if isinstance(item, CategoricalItem) else ~np.isnan(answers)
        people = _table_of_people(schedule, self._other_columns(frame), is_answered)
        is_excused = np.zeros(len(people), bool) if weightless is None else weightless[schedule.stack.rows.max(axis=1)]
        rows = self._of_people.encode(people, is_excused)
        if isinstance(item, CategoricalItem) and (is_unseen := answers == UNSEEN).any():
            if (is_refused := is_unseen & (rows.usable & ~is_excused).repeat(schedule.n_visits)).any():
                item.refuse_unseen(table[item.name].iloc[is_refused.argmax()])
            answers[is_unseen] = -1
        return self.at_times(replace(rows, scores=rows.scores[:, :0]), schedule.times, answers)

    def blank(self, n: int, school_size: float = 1) -> Rows:
        rows, times = super().blank(n, school_size), np.tile(self.visits.usual, (n, 1))
        return self.at_times(rows, times, np.zeros(times.size, np.int8 if self.categorical else float))

    def at_times(self, people: Rows, times: np.ndarray, answers: np.ndarray) -> Rows:
        """These people with visits at these times, people x visits, and these encoded answers at each in turn."""
        changes: dict[str, Any] = {"codes" if self.categorical else "scores": answers.reshape(times.shape)}
        direct = self.powers(times).reshape(len(times), -1)
        return replace(people, **changes, direct=direct, n_visits=times.shape[1])


def _table_of_people(schedule: Schedule, names: Sequence[Name], is_answered: np.ndarray) -> pd.DataFrame:
    has_answer = is_answered.reshape(schedule.times.shape).any(axis=1)
    return schedule.by_person(names).assign(**{str(_ANSWERED.name): np.where(has_answer, 1.0, np.nan)})


def _require_times(visits: Visits, degree: int, times: np.ndarray) -> None:
    is_seen = ~np.isnan(times)
    if is_seen.sum(axis=1).max() < 2:
        raise DataError(
            "Nobody has an answer at two visits, so no one's course is seen. If each row holds all of a person's "
            "visits, list their columns and give times=. For people who were each seen once, use Regression."
        )
    if (n_times := len(np.unique(times[is_seen]))) <= degree:
        where = "the waves with answers are" if visits.columns else f"column {visits.time!r} has"
        raise DataError(
            f"A curve of degree {degree} needs {degree + 1} different times, but {where} only "
            f"{counted(n_times, 'time')}. Use degree={n_times - 1}."
        )
