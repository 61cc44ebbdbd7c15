"""An outcome's column: its kind, and its values as numbers to average."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bayesmix.data.coding.answers import Label, factorize_answers
from bayesmix.data.coding.items import CategoricalItem
from bayesmix.data.coding.kinds import learn_outcome
from bayesmix.data.frames import Name, column, refuse_dates
from bayesmix.data.people.weights import RowWeights

KINDS = ("continuous", "binary", "categorical")
_CODES = (
    "{name!r} has only a few whole numbers, which may be codes, so they were taken as categories. If they are scores, "
    'pass kind="continuous" (--outcomes {name}:continuous).'
)


def has_value(frame: pd.DataFrame, name: Name) -> np.ndarray:
    values = column(frame, name)
    refuse_dates(values)
    return values.notna().to_numpy() if values.dtype.kind in "iuf" else factorize_answers(values)[0] >= 0


@dataclass(frozen=True, eq=False)
class OutcomeColumn:
    """`values` is rows x 1 of measurements less `center`, or rows x `categories` of indicators."""

    kind: str
    values: np.ndarray
    categories: tuple[Label, ...] = ()
    center: float = 0.0
    notes: tuple[str, ...] = ()

    @property
    def shown_columns(self) -> np.ndarray:
        """The matrix that picks the columns to report. A binary outcome shows only its last category."""
        columns = np.eye(self.values.shape[1])
        return columns[1:] if self.kind == "binary" else columns

    @property
    def tested_columns(self) -> np.ndarray:
        """The same for a test. Proportions sum to 1, so the first category adds nothing."""
        columns = np.eye(self.values.shape[1])
        return columns[1:] if len(columns) > 1 else columns

    @classmethod
    def read(cls, frame: pd.DataFrame, name: Name, kind: str | None, counts: np.ndarray, keep: Sequence[float]) -> Self:
        """From rows that all have a value. The kind is inferred if None."""
        item = learn_outcome(frame, name, RowWeights(counts, np.ones(len(frame))), keep, kind)
        if isinstance(item, CategoricalItem):
            inferred = "binary" if len(item.categories) == 2 else "categorical"
            may_be_scores = kind is None and inferred == "categorical" and column(frame, name).dtype.kind in "iuf"
            notes = (_CODES.format(name=name),) if may_be_scores else ()
            return cls(kind or inferred, item.indicators(frame), item.categories, notes=notes)
        return cls("continuous", item.encode(frame)[:, None] - item.center, center=item.center)
