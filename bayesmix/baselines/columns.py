"""How one column becomes numbers: as a position on a scale, or as one indicator for each label."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesmix.data import screening
from bayesmix.data.answers import Key, Label, answer_key, factorize_answers
from bayesmix.data.frames import Name, column, numbers, refuse_dates
from bayesmix.data.limits import MAX_CATEGORIES, require_at_most
from bayesmix.errors import DataError, listing


@dataclass(frozen=True)
class ScaleColumn:
    """Numbers, or ordered labels that stand for the numbers in `scores`.

    If those are a file's own codes (`coded`), an answer without a label is its own score.
    """

    name: Name
    scores: dict[Key | None, float]
    coded: bool
    refused_codes: tuple[float, ...] = ()

    @property
    def names(self) -> list[Name]:
        return [self.name]

    def read(self, frame: pd.DataFrame) -> np.ndarray:
        """Rows x 1, NaN where blank."""
        if self.scores:
            codes, labels = factorize_answers(column(frame, self.name))
            values = np.array([*map(self._score, labels), np.nan])[codes]
        else:
            values = numbers(frame, self.name)
        screening.refuse_missing_codes(self.name, values, codes=self.refused_codes)
        return values[:, None]

    def _score(self, label: Label) -> float:
        key = answer_key(label)
        if key in self.scores:
            return self.scores[key]
        if self.coded and isinstance(key, float) and np.isfinite(key):
            return key
        raise _unseen(self.name, label, list(self.scores))


@dataclass(frozen=True)
class LabelColumn:
    """Labels with no order."""

    name: Name
    labels: tuple[Label, ...]

    @property
    def names(self) -> list[Name]:
        return [f"{self.name}={label}" for label in self.labels]

    def read(self, frame: pd.DataFrame) -> np.ndarray:
        """Rows x labels of 0 and 1, NaN where blank."""
        codes, labels = factorize_answers(column(frame, self.name))
        position = {answer_key(label): index for index, label in enumerate(self.labels)}
        indicators = np.zeros((len(labels) + 1, len(self.labels)))
        indicators[-1] = np.nan
        for code, label in enumerate(labels):
            if answer_key(label) not in position:
                raise _unseen(self.name, label, self.labels)
            indicators[code, position[answer_key(label)]] = 1
        return indicators[codes]


type Column = ScaleColumn | LabelColumn


def learn_column(
    frame: pd.DataFrame, name: Name, counts: np.ndarray, keep: Sequence[float], *, lenient: bool = False
) -> Column:
    """Decide a column's treatment. `lenient` lets it be constant or look like an ID."""
    values = column(frame, name)
    refuse_dates(values)
    file_codes = frame.attrs.get("codes", {}).get(name, {})
    if any(isinstance(code, str) for code in file_codes.values()):
        # Codes such as "f" and "m" have only the alphabet's order.
        file_codes, values = {}, values.astype("category").cat.as_unordered()
    scores = {answer_key(label): float(code) for label, code in file_codes.items()}
    if not scores and not pd.api.types.is_numeric_dtype(values):
        codes, labels = factorize_answers(values)
        scores = _ranks(values)
        if not scores and _is_unordered(values, labels):
            # Two repeats of each row are enough to tell a frequency table from a column of IDs.
            screening.refuse_free_text(name, np.repeat(codes, np.minimum(counts, 2).astype(int)), labels)
            screening.refuse_uninformative(name, [labels[k] for k in np.unique(codes[counts > 0]) if k >= 0])
            remedy = "Merge rare ones or leave the column out."
            require_at_most(len(labels), MAX_CATEGORIES, f"labels in column {name!r}", remedy)
            return LabelColumn(name, tuple(labels))
    seen = ScaleColumn(name, scores, bool(file_codes)).read(frame)[counts > 0, 0]
    distinct = np.unique(seen[~np.isnan(seen)])
    if distinct.size == 0 or not lenient:
        screening.refuse_uninformative(name, distinct[:2].tolist())
    if counts.max() == 1 and not lenient:
        screening.refuse_identifier(name, seen)
    refused = tuple(code for code in screening.implausible_codes(distinct) if code not in keep)
    return ScaleColumn(name, scores, bool(file_codes), refused)


def _ranks(values: pd.Series) -> dict[Key | None, float]:
    """Each label's rank from 1, if the column is an ordered Categorical of more than numbers."""
    dtype = values.dtype
    if not (isinstance(dtype, pd.CategoricalDtype) and dtype.ordered):
        return {}
    keys = [key for key in dict.fromkeys(map(answer_key, dtype.categories)) if key is not None]
    has_words = any(isinstance(key, str) for key in keys)
    return {key: float(rank) for rank, key in enumerate(keys, 1)} if has_words else {}


def _is_unordered(values: pd.Series, labels: Sequence[Label]) -> bool:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return not values.dtype.ordered
    words = [label for label in labels if isinstance(label, str)]
    if 0 < len(words) < len(labels):
        raise DataError(
            f"Column {values.name!r} holds the text {words[0]!r} among numbers. If that means no answer, "
            f"read the file with missing=[{words[0]!r}]; if it is a real answer, make the column a pandas "
            "Categorical."
        )
    return bool(words)


def _unseen(name: Name, label: Label, known: Sequence[object]) -> DataError:
    return DataError(
        f"Column {name!r} holds {label!r}, which is not among its labels at fit time: {listing(known)}. "
        "Recode it or make it missing."
    )
