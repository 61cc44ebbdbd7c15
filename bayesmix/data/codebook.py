"""The codebook, frozen at fit time, and the arrays into which it turns a table."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmix.data.answers import factorize_answers
from bayesmix.data.formula import Design
from bayesmix.data.frames import Name, column
from bayesmix.data.items import UNSEEN, CategoricalItem, ContinuousItem
from bayesmix.data.limits import MAX_ITEMS, MAX_ROWS, require_at_most, require_memory
from bayesmix.data.sample import Rows
from bayesmix.data.weights import RowWeights
from bayesmix.errors import DataError


@dataclass(frozen=True)
class Codebook:
    categorical: tuple[CategoricalItem, ...]
    continuous: tuple[ContinuousItem, ...]
    design: Design | None = None

    @classmethod
    def learn(
        cls,
        frame: pd.DataFrame,
        weights: RowWeights,
        categorical: Sequence[Name],
        continuous: Sequence[Name],
        formula: str | None = None,
        keep: Sequence[float] = (),
    ) -> Self:
        """Describe the items from the rows that a fit will use."""
        _require_size(len(frame), len(categorical), len(continuous))
        weights, design = weights.among(np.ones(len(frame), bool)), None
        if formula is not None:
            answered = [factorize_answers(column(frame, name))[0] >= 0 for name in (*categorical, *continuous)]
            weights = weights.among(np.any(answered, axis=0))
            design = Design.learn(formula, frame, weights.total, keep=tuple(keep))
            used = weights.total > 0
            used[used] = ~np.isnan(design.matrix(frame[used])).any(axis=1)
            weights = weights.among(used)
        return cls(
            tuple(CategoricalItem.learn(frame, name, weights, keep) for name in categorical),
            tuple(ContinuousItem.learn(frame, name, weights, keep) for name in continuous),
            design,
        )

    @property
    def items(self) -> tuple[CategoricalItem | ContinuousItem, ...]:
        return (*self.categorical, *self.continuous)

    @property
    def names(self) -> list[Name]:
        return [item.name for item in self.items]

    def encode(self, frame: pd.DataFrame, weightless: np.ndarray | None = None) -> Rows:
        """Every row of the table, its columns matched by name.

        The codebook did not learn from rows that are `weightless` or lack a covariate, so an unseen answer
        there makes the row unusable; anywhere else it is an error.
        """
        counted = np.ones(len(frame), bool) if weightless is None else ~weightless
        codes = np.empty((len(frame), len(self.categorical)), dtype=np.int8)
        scores = np.empty((len(frame), len(self.continuous)))
        for target, item in zip((*codes.T, *scores.T), self.items):
            target[:] = item.encode(frame)
        design = np.empty((len(frame), 0))
        if self.design is not None:
            counted &= (codes != -1).any(axis=1) | ~np.isnan(scores).all(axis=1)
            design = np.full((len(frame), len(self.design.terms)), np.nan)
            design[counted] = self.design.matrix(frame[counted])
            counted &= ~np.isnan(design[:, 0])
        if codes.min(initial=0) == UNSEEN:
            unseen = (codes == UNSEEN).any(axis=1)
            for row in np.flatnonzero(unseen & counted):
                unknown = self.categorical[codes[row].argmin()]
                unknown.refuse_unseen(frame[unknown.name].iloc[row])
            codes[unseen], scores[unseen] = -1, np.nan
        return Rows(codes, scores, design)

    def decode(self, rows: Rows) -> pd.DataFrame:
        """The items of encoded rows, with the user's names, labels and units."""
        columns = [*rows.codes.T, *rows.scores.T]
        return pd.DataFrame({item.name: item.decode(values) for item, values in zip(self.items, columns)})

    def to_dict(self) -> dict[str, Any]:
        return {
            "categorical": [asdict(item) for item in self.categorical],
            "continuous": [asdict(item) for item in self.continuous],
            "design": self.design and self.design.to_dict(),
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        def frozen(fields: dict[str, Any]) -> dict[str, Any]:
            return {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}

        return cls(
            tuple(CategoricalItem(**frozen(item)) for item in saved["categorical"]),
            tuple(ContinuousItem(**frozen(item)) for item in saved["continuous"]),
            saved["design"] and Design.from_dict(saved["design"]),
        )


def _require_size(n_rows: int, n_categorical: int, n_continuous: int) -> None:
    if n_rows == 0 or n_categorical + n_continuous == 0:
        raise DataError("The data has no rows." if n_rows == 0 else "The data has no column to use as an item.")
    fewer_rows = "Fit a random sample of the rows, then score the rest with predict."
    require_at_most(n_rows, MAX_ROWS, "rows", fewer_rows)
    require_at_most(n_categorical + n_continuous, MAX_ITEMS, "items", "Choose fewer with items=[...].")
    require_memory(n_rows * (100 + 8 * n_categorical + 40 * n_continuous), "This table", fewer_rows)
