"""An outcome's column: its kind, its checks, and its values as numbers to average."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bayesmix.data import screening
from bayesmix.data.answers import Label, factorize_answers
from bayesmix.data.frames import Name, column, numbers, refuse_dates
from bayesmix.data.limits import MAX_CATEGORIES
from bayesmix.errors import DataError, listing

KINDS = ("continuous", "binary", "categorical")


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

    @classmethod
    def read(cls, frame: pd.DataFrame, name: Name, kind: str | None, counts: np.ndarray, keep: Sequence[float]) -> Self:
        """From rows that all have a value. The kind is inferred if None."""
        values = column(frame, name)
        # Two repeats of each row are enough to tell a frequency table from a column of IDs.
        repeats = np.minimum(counts, 2).astype(int)
        is_measured = values.dtype.kind in "iuf" and values.nunique() > 2
        if not (is_measured and kind in (None, "continuous")):
            codes, labels = factorize_answers(values)
            if len(labels) == 1:
                raise DataError(f"Outcome {name!r} is constant: it is {labels[0]} in every row that can be used.")
            if (inferred := kind or _infer_kind(values, codes, labels, counts)) != "continuous":
                _screen_categories(name, inferred, np.repeat(codes, repeats), labels, keep)
                return cls(inferred, np.eye(len(labels))[codes], tuple(labels))
        measured = numbers(frame, name)
        screening.refuse_missing_codes(name, measured, keep)
        if kind is None:
            try:
                screening.refuse_identifier(name, np.repeat(measured, repeats))
            except DataError:
                raise DataError(
                    f'Outcome {name!r} looks like an ID. If it is a measurement, pass kind="continuous".'
                ) from None
        center = float(np.average(measured, weights=counts))
        return cls("continuous", measured[:, None] - center, center=center)


def _infer_kind(values: pd.Series, codes: np.ndarray, labels: list[Label], counts: np.ndarray) -> str:
    if len(labels) == 2:
        return "binary"
    in_text = np.array([isinstance(label, str) for label in labels])[codes]
    # Stray text among numbers is refused when they are read, which beats making each number a category.
    mostly_text = np.average(in_text, weights=counts) >= 0.5
    return "categorical" if mostly_text or isinstance(values.dtype, pd.CategoricalDtype) else "continuous"


def _screen_categories(name: Name, kind: str, codes: np.ndarray, labels: list[Label], keep: Sequence[float]) -> None:
    numeric = np.array([label for label in labels if not isinstance(label, str)], dtype=float)
    if np.isinf(numeric).any():
        raise DataError(f"Column {name!r} holds infinity. Correct it or make it missing.")
    screening.refuse_missing_codes(name, numeric, keep)
    found = f"Outcome {name!r} has {len(labels):,} different values, such as {listing(labels[:3])}"
    if kind == "binary" and len(labels) > 2:
        raise DataError(f'{found}, so it is not binary. Pass kind="categorical" or kind="continuous".')
    too_many = DataError(
        f"{found}: an ID, a date, free text or a measurement, not categories. Regroup it, or pass "
        'kind="continuous" for a measurement.'
    )
    if len(labels) > MAX_CATEGORIES:
        raise too_many
    try:
        screening.refuse_free_text(name, codes, labels)
    except DataError:
        raise too_many from None
