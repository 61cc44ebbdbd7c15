"""One item as it was at fit time: its categories, or its centre, scale and resolution."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn, Self

import numpy as np
import pandas as pd

from bayesmix.data import screening
from bayesmix.data.answers import Label, answer_key, answer_label, factorize_answers
from bayesmix.data.frames import Name, column, numbers, refuse_dates
from bayesmix.data.limits import MAX_CATEGORIES, require_at_most
from bayesmix.data.weights import RowWeights
from bayesmix.errors import DataError, listing

UNSEEN = -2


@dataclass(frozen=True)
class CategoricalItem:
    name: Name
    categories: tuple[Label, ...]

    @classmethod
    def learn(cls, frame: pd.DataFrame, name: Name, weights: RowWeights, keep: Sequence[float]) -> Self:
        used = weights.total > 0
        values = column(frame, name)[used]
        refuse_dates(values)
        codes, labels = factorize_answers(values)
        screening.refuse_uninformative(name, labels)
        numeric = np.array([label for label in labels if not isinstance(label, str)], dtype=float)
        # Among words there is no range to judge by, and a lone code can only be a missing one.
        among_words = np.isin(numeric, screening.MISSING_CODES).all() and numeric.size < len(labels)
        screening.refuse_missing_codes(name, numeric, keep, screening.MISSING_CODES if among_words else None)
        # Two repeats of each row are enough to tell a frequency table from a column of IDs.
        screening.refuse_free_text(name, np.repeat(codes, np.minimum(weights.counts[used], 2).astype(int)), labels)
        if not isinstance(values.dtype, pd.CategoricalDtype):
            screening.refuse_stray_answers(name, labels)
        remedy = "Merge rare ones, leave the column out, or treat a measurement as continuous."
        require_at_most(len(labels), MAX_CATEGORIES, f"categories in column {name!r}", remedy)
        return cls(name, tuple(labels))

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        """Each row's position among the categories: -1 where missing, `UNSEEN` for any other answer."""
        codes, labels = factorize_answers(column(frame, self.name))
        position = {answer_key(category): index for index, category in enumerate(self.categories)}
        return np.array([position.get(answer_key(label), UNSEEN) for label in labels] + [-1], dtype=np.int8)[codes]

    def refuse_unseen(self, answer: object) -> NoReturn:
        raise DataError(
            f"Column {self.name!r} holds {answer_label(answer)!r}, which the fitted data did not; its categories "
            f"are {listing(self.categories)}. Recode it or make it missing."
        )

    def decode(self, codes: np.ndarray) -> pd.Series:
        answers = pd.Series(pd.Categorical.from_codes(codes, pd.Index(self.categories)))
        numeric = all(type(category) in (int, float) for category in self.categories)
        return pd.to_numeric(answers.astype(object)) if numeric else answers


@dataclass(frozen=True)
class ContinuousItem:
    """`resolution` is the usual gap between adjacent values, on the user's scale."""

    name: Name
    center: float
    scale: float
    resolution: float
    n_values: int
    refused_codes: tuple[float, ...]

    @classmethod
    def learn(cls, frame: pd.DataFrame, name: Name, weights: RowWeights, keep: Sequence[float]) -> Self:
        values = numbers(frame, name)
        used = (weights.total > 0) & ~np.isnan(values)
        distinct, which = np.unique(values[used], return_inverse=True)
        screening.refuse_uninformative(name, distinct.tolist())
        refused = tuple(code for code in screening.implausible_codes(distinct) if code not in keep)
        screening.refuse_missing_codes(name, distinct, codes=refused)
        if weights.counts.max() == 1:
            screening.refuse_identifier(name, values[used])
        frequency = np.bincount(which, weights.total[used])
        center = np.average(distinct, weights=frequency)
        scale = np.sqrt(np.average((distinct - center) ** 2, weights=frequency))
        return cls(name, float(center), float(scale), _resolution(distinct, frequency), distinct.size, refused)

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        """z-scores, NaN where missing."""
        values = numbers(frame, self.name)
        screening.refuse_missing_codes(self.name, values, codes=self.refused_codes)
        return (values - self.center) / self.scale

    def decode(self, scores: np.ndarray) -> pd.Series:
        return pd.Series(self.center + self.scale * scores)


def _resolution(distinct: np.ndarray, frequency: np.ndarray) -> float:
    """The median gap between adjacent values, each gap weighted by the people at its two ends."""
    gaps = np.diff(distinct)
    return float(np.quantile(gaps, 0.5, weights=frequency[:-1] + frequency[1:], method="inverted_cdf"))
