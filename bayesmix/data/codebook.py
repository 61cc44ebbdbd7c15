"""The codebook, frozen at fit time, and the arrays into which it turns a table."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmix.data.coding.answers import Label, factorize_answers
from bayesmix.data.coding.battery import refuse_codes_in_variables, screened
from bayesmix.data.coding.groups import Groups, require_one_value_a_school, require_schools
from bayesmix.data.coding.items import UNSEEN, CategoricalItem, ContinuousItem, Item
from bayesmix.data.coding.known import KnownClasses
from bayesmix.data.coding.missing import Declared, codes_of, with_those_read, without_declared
from bayesmix.data.coding.ticks import BOX, with_absent_boxes
from bayesmix.data.coding.visits import Visits
from bayesmix.data.coding.waves import Waves
from bayesmix.data.formulas.design import Design, formula_columns
from bayesmix.data.frames import Name, by_text, column, refuse_codes_in_units, units
from bayesmix.data.limits import MAX_ROWS, require_at_most, require_memory
from bayesmix.data.people.rows import Rows, at_any_wave
from bayesmix.data.people.weights import RowWeights
from bayesmix.errors import DataError

type Learner = Callable[[pd.DataFrame, Name, RowWeights, Sequence[float]], Item]

_FEWER_ROWS = "Fit a random sample of the rows, then score the rest with predict."


@dataclass(frozen=True)
class Codebook:
    """Whatever their family, items are read either as categories or as numbers."""

    categorical: tuple[CategoricalItem, ...]
    continuous: tuple[ContinuousItem, ...]
    design: Design | None = None
    known: KnownClasses | None = None
    # Each item that has direct effects, with its own covariates.
    direct: tuple[tuple[Name, Design], ...] = ()
    # The codes and words that mean no answer in each column.
    missing: Declared = ()
    groups: Groups | None = None
    nested_in: Name | None = None
    waves: Waves | None = None
    upper_design: Design | None = None
    # Which of "group" and "wave" a free item goes by; all that there are if empty.
    free_by: tuple[str, ...] = ()
    # Only a `Repeated` has these.
    visits: Visits | None = None

    @classmethod
    def learn(
        cls,
        frame: pd.DataFrame,
        weights: RowWeights,
        learners: Sequence[tuple[Name, Learner]],
        formula: str | None = None,
        keep: Sequence[float] = (),
        known: Name | None = None,
        direct: Sequence[tuple[Name, str]] = (),
        missing: Declared = (),
        groups: Name | None = None,
        nested_in: Name | None = None,
        waves: Waves | None = None,
        upper_formula: str | None = None,
    ) -> Self:
        """Describe the items from the rows that a fit will use."""
        require_at_most(len(frame), MAX_ROWS, "rows", _FEWER_ROWS)
        require_memory(len(frame) * (100 + 8 * len(learners)), "This table", _FEWER_ROWS)
        names, stack = [name for name, _ in learners], None
        formulas = [formula, upper_formula, *(effects for _, effects in direct)]
        variables = [name for each_formula in filter(None, formulas) for name in formula_columns(each_formula, frame)]
        frame = without_declared(frame, missing)
        answers = [name for wave in waves.columns for name in wave] if waves and waves.columns else names
        if waves is not None:
            waves = waves.learn(frame, keep)
            stack = waves.stack(frame)
            lasting = [name for name in (groups, nested_in) if name is not None]
            frame = stack.table(names, variables, lasting, known)
            weights = stack.weights(weights)
        n_waves = len(waves.labels) if waves else 1
        first_waves = np.arange(0, len(frame), n_waves)
        weights = weights.among(np.ones(len(frame), bool))
        if any(formulas) or any(option is not None for option in (known, groups, nested_in, waves)):
            answered = np.any([factorize_answers(column(frame, name))[0] >= 0 for name in names], 0)
            if stack is not None:
                stack.require_linked(answered & (weights.total > 0))
            weights = weights.among(at_any_wave(answered, n_waves))
        if groups is not None:
            weights = _among_placed(weights, factorize_answers(column(frame, groups))[0], groups)
        if nested_in is not None:
            weights = _among_placed(weights, units(frame, nested_in)[0], nested_in)
        for each_formula in filter(None, formulas):
            weights = weights.among(Design.has_variables(each_formula, frame))
        clusterings = weights.clusterings
        if nested_in is not None:
            refuse_codes_in_units(frame, nested_in)
            schools = units(frame, nested_in)[0]
            require_schools(nested_in, schools[first_waves], weights.take(first_waves))
            clusterings.append(schools)
        grouping = None
        if groups is not None:
            grouping = Groups.learn(frame.iloc[first_waves], groups, weights.take(first_waves))
            variables.append(groups)
        declared = codes_of(missing, answers)
        refuse_codes_in_variables(frame, variables, weights.counts, keep, declared, groups, clusterings)
        design, upper_design, *designs = (
            None if each is None else Design.learn(each, frame, weights.total, keep) for each in formulas
        )
        frame = screened(frame, names, weights.counts, keep, declared)
        items = [learn(frame, name, weights, keep) for name, learn in learners]
        continuous = tuple(item for item in items if isinstance(item, ContinuousItem))
        if stack is not None:
            stack.require_alike(frame, [item.name for item in items if item not in continuous], weights.counts, keep)
        require_memory(len(frame) * (100 + 8 * len(items) + 32 * len(continuous)), "This table", _FEWER_ROWS)
        return cls(
            tuple(item for item in items if isinstance(item, CategoricalItem)),
            continuous,
            design,
            None if known is None else KnownClasses.learn(frame, known, weights.total > 0),
            tuple((name, effects) for (name, _), effects in zip(direct, designs) if effects),
            with_those_read(frame, missing, [*answers, *variables]),
            grouping,
            nested_in,
            waves,
            upper_design,
        )

    @property
    def items(self) -> tuple[Item, ...]:
        return (*self.categorical, *self.continuous)

    @cached_property
    def names(self) -> list[Name]:
        return [item.name for item in self.items]

    def select(self, names: Sequence[Name]) -> tuple[tuple[Item, ...], slice]:
        """Items that stand together, and their columns among the codes or else among the numbers."""
        start = self.names.index(names[0])
        if self.names[start : start + len(names)] != list(names):
            raise ValueError("The model's items are not the codebook's.")
        first = start if start < len(self.categorical) else start - len(self.categorical)
        return self.items[start : start + len(names)], slice(first, first + len(names))

    @property
    def variables(self) -> list[str]:
        """The columns of all the covariates."""
        return list(dict.fromkeys(name for design in filter(None, self.designs) for name in design.variables))

    @property
    def designs(self) -> list[Design | None]:
        """Those of the class and of the upper class, if any, and then the direct effects'."""
        return [self.design, self.upper_design, *(design for _, design in self.direct)]

    @property
    def placing_columns(self) -> list[Name]:
        """Those of the groups and of the schools."""
        return [name for name in (self.groups.name if self.groups else None, self.nested_in) if name is not None]

    @property
    def columns_read(self) -> list[Name]:
        """The items, and the columns of covariates, groups and schools."""
        return [*self.whole.names, *self.variables, *self.placing_columns]

    @cached_property
    def axes(self) -> dict[str, tuple[Label, ...]]:
        """The labels of the groups and of the waves, where there are any."""
        return {axis: part.labels for axis, part in (("group", self.groups), ("wave", self.waves)) if part}

    @cached_property
    def level_axes(self) -> dict[str, tuple[Label, ...]]:
        """A level is a place along these: a group, a wave, or a group at a wave. Free items go by level."""
        return {axis: labels for axis, labels in self.axes.items() if axis in self.free_by or not self.free_by}

    @cached_property
    def levels(self) -> tuple[str, ...]:
        """Each level in words."""
        words = [
            [f"wave {label}" if axis == "wave" else str(label) for label in labels]
            for axis, labels in self.level_axes.items()
        ]
        return tuple(map(", ".join, itertools.product(*words))) if words else ()

    @property
    def levels_name(self) -> str:
        return " and ".join(f"{axis}s" for axis in self.level_axes)

    def describe_level(self, level: int) -> str:
        labels = list(itertools.product(*self.level_axes.values()))[level]
        return " at ".join(f"{axis} {label!r}" for axis, label in zip(self.level_axes, labels))

    def level_of(self, rows: Rows) -> np.ndarray:
        """Each row's level."""
        level = np.zeros(len(rows), int)
        for axis, labels in self.level_axes.items():
            level = level * len(labels) + getattr(rows, axis)[:, 0]
        return np.maximum(level, 0)

    @property
    def is_structured(self) -> bool:
        return bool(self.axes) or self.nested_in is not None

    @property
    def n_waves(self) -> int:
        return len(self.waves.labels) if self.waves else 1

    @property
    def answer_columns(self) -> list[Name]:
        """The columns of the user's table that hold answers."""
        if self.waves and self.waves.columns:
            return [name for wave in self.waves.columns for name in wave]
        return self.whole.names

    @property
    def person_columns(self) -> list[str]:
        """A name for each of a person's answers, wave after wave."""
        if self.waves is None:
            return list(map(str, self.names))
        if self.waves.columns and not self.copies:
            return [str(wave[self.waves.columns[0].index(name)]) for wave in self.waves.columns for name in self.names]
        return [f"{name} at wave {label}" for label in self.waves.labels for name in self.names]

    def answer_names(self, rows: Rows) -> list[str]:
        """`person_columns`, which for a growth model depend on how many visits these rows have."""
        return self.person_columns

    def by_person(self, frame: pd.DataFrame, names: Sequence[Name]) -> pd.DataFrame:
        """The table itself or, if its rows are visits, these of its columns with a row for each person."""
        return frame

    # These five are for `Copies`, whose items are not all the user's own.
    @property
    def whole(self) -> "Codebook":
        return self

    @property
    def copies(self) -> dict[Name, tuple[Name, int]]:
        return {}

    @cached_property
    def columns(self) -> np.ndarray:
        """Levels x the items of `whole`: the position of each among this codebook's items."""
        return np.tile(np.arange(len(self.names)), (len(self.levels) or 1, 1))

    def spread(self, rows: Rows, everywhere: bool = False) -> Rows:
        """The rows of `whole` as this codebook's. With `everywhere`, an answer is given at every level."""
        return rows

    def fold(self, rows: Rows) -> Rows:
        """This codebook's rows as those of `whole`."""
        return rows

    def changed(self, **changes: Any) -> "Codebook":
        return replace(self, **changes)

    def blank(self, n: int, school_size: float = 1) -> Rows:
        """For `n` people, in groups of the fitted shares, and in schools of about this size."""
        rows = Rows.blank(n * self.n_waves, len(self.categorical), len(self.continuous))
        person = np.arange(len(rows)) // self.n_waves
        if self.groups:
            group = np.searchsorted(np.cumsum(self.groups.shares[:-1]), (person + 0.5) / n)
            rows = replace(rows, group=group.astype(np.int8)[:, None])
        if self.nested_in is not None:
            # Taking people in turn gives every school some of each group.
            rows = rows.in_schools(person % max(round(n / school_size), 1))
        return self._at_waves(rows)

    def _at_waves(self, rows: Rows) -> Rows:
        if self.waves is None:
            return rows
        wave = (np.arange(len(rows)) % self.n_waves).astype(np.int8)
        return replace(rows, wave=wave[:, None], n_waves=self.n_waves)

    def schools(self, frame: pd.DataFrame) -> list[Label]:
        """The IDs of the schools, as `encode` numbers them."""
        assert self.nested_in is not None
        return units(self.by_row(frame, []), self.nested_in)[1]

    def by_row(self, frame: pd.DataFrame, items: Sequence[Name]) -> pd.DataFrame:
        """A table with the rows that `encode` gives, and at least these items and the model's other columns."""
        frame = self.without_missing(frame)
        if self.waves is None:
            return frame
        name_of, known = by_text(frame.columns), self.known.name if self.known and self.known.name in frame else None
        variables = [name_of.get(name, name) for name in self.variables]
        return self.waves.stack(frame).table(items, variables, self.placing_columns, known)

    def index(self, frame: pd.DataFrame) -> pd.Index:
        """The labels of the rows that `encode` gives: the table's own, or each person's at each wave."""
        return self.waves.stack(frame).index if self.waves else frame.index

    def weights(self, frame: pd.DataFrame, weights: RowWeights) -> RowWeights:
        """The table's weights as those of the rows that `encode` gives."""
        return self.waves.stack(frame).weights(weights) if self.waves else weights

    def read(self, frame: pd.DataFrame, weights: RowWeights) -> tuple[Rows, RowWeights]:
        return self.encode(frame, weights.total == 0), self.weights(frame, weights)

    def without_missing(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The table with the fit's missing codes made missing."""
        return without_declared(frame, self.missing)

    def encode(self, frame: pd.DataFrame, weightless: np.ndarray | None = None) -> Rows:
        """Every row of the table, or every person at every wave, with the columns matched by name.

        The codebook did not learn from rows that are `weightless` or lack a covariate, so an unseen answer
        there makes the row unusable; anywhere else it is an error.
        """
        boxes = [item.name for item in self.categorical if item.categories == BOX]
        counted = np.ones(len(frame), bool) if weightless is None else ~weightless
        if self.waves is not None:
            counted = counted[self.waves.stack(self.without_missing(frame)).rows.max(axis=1)].repeat(self.n_waves)
        frame = self.by_row(with_absent_boxes(frame, boxes), self.names)
        codes = np.empty((len(frame), len(self.categorical)), dtype=np.int8)
        scores = np.empty((len(frame), len(self.continuous)))
        with (self.waves or Waves()).naming_every_column():
            for target, item in zip((*codes.T, *scores.T), self.items):
                target[:] = item.encode(frame)
        if self.variables or self.known or self.groups:
            counted &= at_any_wave((codes != -1).any(axis=1) | ~np.isnan(scores).all(axis=1), self.n_waves)
        rows = replace(Rows.blank(len(frame), 0, 0), codes=codes, scores=scores)
        if self.groups is not None:
            rows = replace(rows, group=self.groups.encode(frame, counted)[:, None])
        if self.nested_in is not None:
            rows = rows.in_schools(units(frame, self.nested_in)[0])
        counted &= rows.is_placed
        for design in filter(None, self.designs):
            counted &= design.is_complete(frame)
        matrices = [np.full((len(frame), len(design.terms) if design else 0), np.nan) for design in self.designs]
        for matrix, its_design in zip(matrices, self.designs):
            if its_design is not None:
                matrix[counted] = its_design.matrix(frame[counted])
        class_matrix, upper_matrix, *item_matrices = matrices
        if self.upper_design is not None:
            require_one_value_a_school(self.upper_design, upper_matrix[counted], rows.school[counted, 0])
        if codes.min(initial=0) == UNSEEN:
            unseen = (codes == UNSEEN).any(axis=1)
            if (unseen & counted).any():
                row = int((unseen & counted).argmax())
                unknown = self.categorical[codes[row].argmin()]
                unknown.refuse_unseen(frame[unknown.name].iloc[row])
            codes[unseen], scores[unseen] = -1, np.nan
        if self.known is not None:
            rows = replace(rows, known=self.known.encode(frame, counted)[:, None])
        direct = np.hstack([rows.direct, *(matrix[:, 1:] for matrix in item_matrices)])
        return self._at_waves(replace(rows, design=class_matrix, upper_design=upper_matrix, direct=direct))

    def decode(self, rows: Rows) -> pd.DataFrame:
        """The items of encoded rows, with the user's names, labels and units."""
        columns = [*rows.codes.T, *rows.scores.T]
        return pd.DataFrame({item.name: item.decode(values) for item, values in zip(self.items, columns)})


def fields_of(codebook: Codebook, **changes: Any) -> dict[str, Any]:
    """The fields that every kind of codebook has, from which to make one of another kind."""
    return {field.name: getattr(codebook, field.name) for field in fields(Codebook)} | changes


def _among_placed(weights: RowWeights, codes: np.ndarray, name: Name) -> RowWeights:
    if not weights.total[codes >= 0].any():
        raise DataError(f"Column {name!r} is missing in every row that has an answer.")
    return weights.among(codes >= 0)
