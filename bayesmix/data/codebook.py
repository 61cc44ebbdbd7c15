"""The codebook, frozen at fit time, and the arrays into which it turns a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from bayesmix.data.answers import factorize_answers
from bayesmix.data.battery import refuse_codes_in_variables, screened
from bayesmix.data.formula import Design, formula_columns
from bayesmix.data.frames import Name, column
from bayesmix.data.items import UNSEEN, CategoricalItem, ContinuousItem, Item
from bayesmix.data.known import KnownClasses
from bayesmix.data.limits import MAX_ROWS, require_at_most, require_memory
from bayesmix.data.missing import Declared, codes_of, with_those_read, without_declared
from bayesmix.data.sample import Rows
from bayesmix.data.ticks import BOX, with_absent_boxes
from bayesmix.data.weights import RowWeights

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
    ) -> Self:
        """Describe the items from the rows that a fit will use."""
        require_at_most(len(frame), MAX_ROWS, "rows", _FEWER_ROWS)
        require_memory(len(frame) * (100 + 8 * len(learners)), "This table", _FEWER_ROWS)
        frame, names = without_declared(frame, missing), [name for name, _ in learners]
        weights, formulas = weights.among(np.ones(len(frame), bool)), [formula, *(own for _, own in direct)]
        if any(formulas) or known is not None:
            weights = weights.among(np.any([factorize_answers(column(frame, name))[0] >= 0 for name in names], 0))
        for own in filter(None, formulas):
            weights = weights.among(Design.has_variables(own, frame))
        variables = [name for own in filter(None, formulas) for name in formula_columns(own, frame)]
        refuse_codes_in_variables(frame, variables, weights.counts, keep, codes_of(missing, names))
        design, *designs = (None if own is None else Design.learn(own, frame, weights.total, keep) for own in formulas)
        frame = screened(frame, names, weights.counts, keep, codes_of(missing, names))
        items = [learn(frame, name, weights, keep) for name, learn in learners]
        continuous = tuple(item for item in items if isinstance(item, ContinuousItem))
        require_memory(len(frame) * (100 + 8 * len(items) + 32 * len(continuous)), "This table", _FEWER_ROWS)
        return cls(
            tuple(item for item in items if isinstance(item, CategoricalItem)),
            continuous,
            design,
            None if known is None else KnownClasses.learn(frame, known, weights.total > 0),
            tuple((name, own) for (name, _), own in zip(direct, designs) if own),
            with_those_read(frame, missing, [*names, *variables]),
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
        column = start if start < len(self.categorical) else start - len(self.categorical)
        return self.items[start : start + len(names)], slice(column, column + len(names))

    @property
    def variables(self) -> list[str]:
        """The columns of all the covariates."""
        designs = filter(None, [self.design, *(design for _, design in self.direct)])
        return list(dict.fromkeys(name for design in designs for name in design.variables))

    def blank(self, n: int) -> Rows:
        return Rows.blank(n, len(self.categorical), len(self.continuous))

    def without_missing(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The table with the fit's missing codes made missing."""
        return without_declared(frame, self.missing)

    def encode(self, frame: pd.DataFrame, weightless: np.ndarray | None = None) -> Rows:
        """Every row of the table, its columns matched by name.

        The codebook did not learn from rows that are `weightless` or lack a covariate, so an unseen answer
        there makes the row unusable; anywhere else it is an error.
        """
        boxes = [item.name for item in self.categorical if item.categories == BOX]
        frame = self.without_missing(with_absent_boxes(frame, boxes))
        counted = np.ones(len(frame), bool) if weightless is None else ~weightless
        codes = np.empty((len(frame), len(self.categorical)), dtype=np.int8)
        scores = np.empty((len(frame), len(self.continuous)))
        for target, item in zip((*codes.T, *scores.T), self.items):
            target[:] = item.encode(frame)
        if self.variables or self.known is not None:
            counted &= (codes != -1).any(axis=1) | ~np.isnan(scores).all(axis=1)
        designs = [self.design, *(design for _, design in self.direct)]
        for own in filter(None, designs):
            counted &= own.is_complete(frame)
        design, *direct = (np.full((len(frame), len(own.terms) if own else 0), np.nan) for own in designs)
        for source, matrix in zip(designs, (design, *direct)):
            if source:
                matrix[counted] = source.matrix(frame[counted])
        if codes.min(initial=0) == UNSEEN:
            unseen = (codes == UNSEEN).any(axis=1)
            for row in np.flatnonzero(unseen & counted):
                unknown = self.categorical[codes[row].argmin()]
                unknown.refuse_unseen(frame[unknown.name].iloc[row])
            codes[unseen], scores[unseen] = -1, np.nan
        known = np.empty((len(frame), 0), np.int8) if self.known is None else self.known.encode(frame, counted)[:, None]
        return Rows(codes, scores, design, known, np.hstack([design[:, :0], *(own[:, 1:] for own in direct)]))

    def decode(self, rows: Rows) -> pd.DataFrame:
        """The items of encoded rows, with the user's names, labels and units."""
        columns = [*rows.codes.T, *rows.scores.T]
        return pd.DataFrame({item.name: item.decode(values) for item, values in zip(self.items, columns)})
