"""One column as it was at fit time: its categories, or its centre, scale and resolution.

Models, baselines, formulas and outcomes all learn, screen and encode their columns here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn, Self

import numpy as np
import pandas as pd

from bayesmix.data.coding import codes as missing_codes
from bayesmix.data.coding import screening
from bayesmix.data.coding.answers import Label, answer_key, answer_label, factorize_answers, other_forms, spelling_key
from bayesmix.data.coding.frequencies import CODES, Frequencies, far_codes
from bayesmix.data.coding.roles import ITEM, Role
from bayesmix.data.coding.scales import label_scores, scale_order
from bayesmix.data.coding.ticks import BOX, TICKS_FIX
from bayesmix.data.frames import Name, column, is_ordered, numbers, refuse_dates
from bayesmix.data.limits import FEWEST_IN_GROUP, MAX_CATEGORIES, require_at_most
from bayesmix.data.people.weights import RowWeights
from bayesmix.errors import unseen

UNSEEN = -2
# Numbers with at most this many values, such as 0-10 ratings, can also be read as categories.
FEW_VALUES = 12


@dataclass(frozen=True, eq=False)
class Tally:
    """A column's distinct answers and the total weight of each. `declared` marks a pandas Categorical."""

    name: Name
    labels: list[Label]
    weights: np.ndarray
    n_answers: int
    declared: bool

    @classmethod
    def count(cls, name: Name, values: pd.Series, weights: RowWeights) -> Self:
        refuse_dates(values)
        codes, labels = factorize_answers(values)
        totals = np.bincount(codes + 1, weights.total, len(labels) + 1)[1:]
        declared = isinstance(values.dtype, pd.CategoricalDtype)
        # astype("category") and pandas.read_spss sort the words, which states no order.
        if not declared or (not is_ordered(values) and values.cat.categories.astype(str).is_monotonic_increasing):
            order = scale_order(labels)
            labels, totals = [labels[at] for at in order], totals[order]
        return cls(name, labels, totals, _n_answers(weights, codes >= 0), declared)

    @property
    def words(self) -> list[str]:
        return [label for label in self.labels if isinstance(label, str)]

    @property
    def mostly_words(self) -> bool:
        return bool(np.average([isinstance(label, str) for label in self.labels], weights=self.weights) >= 0.5)


@dataclass(frozen=True)
class CategoricalItem:
    """`scores` are the numbers that ordered categories stand for, and `margins` the answers' overall shares.

    `label_scores` has the numbers of labels that the data ordered but the model does not; None for those off the scale.
    `unused` are the levels that the column declared and nobody gave. They say nothing of a class, and count as missing.
    """

    name: Name
    categories: tuple[Label, ...]
    scores: tuple[float, ...] = ()
    margins: tuple[float, ...] = ()
    label_scores: tuple[float | None, ...] = ()
    unused: tuple[Label, ...] = ()

    @classmethod
    def learn(cls, frame: pd.DataFrame, name: Name, weights: RowWeights, keep: Sequence[float]) -> Self:
        """A model's item, from the rows that have weight."""
        used = weights.total > 0
        tally = Tally.count(name, column(frame, name)[used], RowWeights(weights.counts[used], weights.sampling[used]))
        item, given = cls.from_tally(tally, keep), set(map(answer_key, tally.labels))
        if tally.declared:
            levels = factorize_answers(pd.Series(frame[name].cat.categories))[1]
            item = replace(item, unused=tuple(level for level in levels if answer_key(level) not in given))
        scores = {answer_key(label): score for label, score in label_scores(frame, name, keep)[0].items()}
        scale = tuple(
            scores.get(answer_key(label)) if isinstance(label, str) else float(label) for label in item.categories
        )
        return replace(item, label_scores=scale) if scores else item

    @classmethod
    def from_tally(cls, tally: Tally, keep: Sequence[float], role: Role = ITEM) -> Self:
        """Every answer in the tally becomes a category, even one that has no weight."""
        name, labels = tally.name, tally.labels
        screening.refuse_uninformative(name, [label for label, weight in zip(labels, tally.weights) if weight], role)
        if role.refuses_strays:
            numeric = _numeric(labels)
            # Among words there is no range to judge by, and a few codes can only be missing ones.
            are_codes = all(number in CODES or abs(number) > 10 for number in numeric)
            among_words = are_codes and numeric.size < len(labels) - 1
            suspects = numeric.tolist() if among_words else far_codes(numeric)
            missing_codes.refuse_present(name, numeric, [code for code in suspects if code not in keep])
        screening.refuse_free_text(name, labels, tally.n_answers, role)
        if role.refuses_strays and not tally.declared:
            screening.refuse_fractions(name, labels, keep)
        remedy = f"Merge rare ones. {role.if_labelled.format(name=name)} {role.leave_out}"
        require_at_most(len(labels), MAX_CATEGORIES, f"categories in column {name!r}", remedy)
        # Rounding keeps the order of the rows, and so of the sums, from changing any draw.
        return cls(name, tuple(labels), margins=tuple((tally.weights / tally.weights.sum()).round(6).tolist()))

    @property
    def answer_shares(self) -> np.ndarray:
        """The margins, or equal shares for an item that was not learned from answers."""
        return np.array(self.margins) if self.margins else np.full(len(self.categories), 1 / len(self.categories))

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        """Each row's position among the categories: -1 where missing, `UNSEEN` for any other answer."""
        return self._positions(column(frame, self.name))

    def positions(self, values: pd.Series) -> np.ndarray:
        """As `encode`, but an unseen answer is refused."""
        codes = self._positions(values)
        if codes.min(initial=0) == UNSEEN:
            self.refuse_unseen(values.iloc[codes.argmin()])
        return codes

    def indicators(self, frame: pd.DataFrame) -> np.ndarray:
        """Rows x categories of 0 and 1, NaN where missing. An unseen answer is refused."""
        width = len(self.categories)
        return np.vstack([np.eye(width), np.full(width, np.nan)]).take(self.positions(column(frame, self.name)), axis=0)

    def _positions(self, values: pd.Series) -> np.ndarray:
        codes, labels = factorize_answers(values, spelling_key)
        position = dict.fromkeys(map(spelling_key, self.unused), -1)
        position |= {form: at for at, category in enumerate(self.categories) for form in other_forms(category)}
        position |= {spelling_key(category): at for at, category in enumerate(self.categories)}
        return np.array([position.get(spelling_key(label), UNSEEN) for label in labels] + [-1], dtype=np.int8)[codes]

    def refuse_unseen(self, answer: object) -> NoReturn:
        _refuse_unseen(self.name, answer, self.categories)

    def decode(self, codes: np.ndarray) -> pd.Series:
        answers = pd.Series(pd.Categorical.from_codes(codes, pd.Index(self.categories), bool(self.scores)))
        numeric = all(type(category) in (int, float) for category in self.categories)
        return pd.to_numeric(answers.astype(object)) if numeric else answers


@dataclass(frozen=True)
class ContinuousItem:
    """Numbers, or ordered labels that stand for numbers.

    Attributes:
        center, scale: the column's mean and SD.
        resolution: the usual gap between adjacent values, on the user's scale.
        standardized: whether encoded values are z-scores, or stay in the user's units.
        labels, scores: ordered labels and the number for each. Without them, labels take their file's codes.
        coded: whether an answer that is a number is its own score, as among a file's codes.
        floor, ceiling: the lowest and the highest value, if enough people share it that it gives nobody away.
    """

    name: Name
    center: float
    scale: float
    resolution: float
    n_values: int
    refused_codes: tuple[float, ...]
    standardized: bool = True
    labels: tuple[Label, ...] = ()
    scores: tuple[float, ...] = ()
    coded: bool = False
    floor: float | None = None
    ceiling: float | None = None

    @classmethod
    def learn(
        cls,
        frame: pd.DataFrame,
        name: Name,
        weights: RowWeights,
        keep: Sequence[float],
        role: Role = ITEM,
        *,
        standardized: bool = True,
        scores: Mapping[Label, float] | None = None,
        coded: bool = False,
    ) -> Self:
        """From the rows that have weight. `scores` maps ordered labels to their numbers."""
        scores = scores or {}
        values, total = _read(frame, name, scores, coded), weights.total
        used = (total > 0) & ~np.isnan(values)
        distinct, frequency = frequencies(values, total) if used.all() else frequencies(values[used], total[used])
        if role.refuses_constants or distinct.size == 0:
            screening.refuse_uninformative(name, distinct[:2].tolist(), role)
        refused = missing_codes.unexpected_codes(Frequencies(name, distinct, frequency, frozenset(keep)))
        missing_codes.refuse_present(name, distinct, refused, role.is_item)
        if role.refuses_ids == "always" or (role.refuses_ids == "uncounted" and weights.counts.max() == 1):
            screening.refuse_identifier(name, distinct, _n_answers(weights, used), role)
        center = np.average(distinct, weights=frequency)
        scale = np.sqrt(np.average((distinct - center) ** 2, weights=frequency))
        floor, ceiling = _limits(distinct, values, weights)
        return cls(
            name,
            float(center),
            float(scale),
            resolution=_resolution(distinct, frequency),
            n_values=distinct.size,
            refused_codes=refused,
            standardized=standardized,
            labels=tuple(scores),
            scores=tuple(scores.values()),
            coded=coded,
            floor=floor,
            ceiling=ceiling,
        )

    @property
    def unit(self) -> float:
        """One encoded unit, in the user's units."""
        return self.scale if self.standardized else 1.0

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        """z-scores, or the values themselves if not `standardized`; NaN where missing."""
        values = _read(frame, self.name, dict(zip(self.labels, self.scores)), self.coded)
        missing_codes.refuse_present(self.name, values, self.refused_codes)
        return (values - self.center) / self.scale if self.standardized else values

    def decode(self, scores: np.ndarray) -> pd.Series:
        return pd.Series(self.center + self.scale * scores if self.standardized else scores)


type Item = CategoricalItem | ContinuousItem


def screen_variable(values: pd.Series, keep: Sequence[float], role: Role) -> None:
    """Refuse what is wrong however a column is then read: dates, a constant, infinity or a missing code."""
    refuse_dates(values)
    if values.dtype.kind in "iuf":
        # Measurements have too many values to make a label of each.
        numeric = np.unique(values.dropna().to_numpy(dtype=float))
        labels = [answer_label(value) for value in numeric[:2]]
    else:
        labels = factorize_answers(values)[1]
        numeric = _numeric(labels)
    screening.refuse_uninformative(values.name, labels, role)
    screening.refuse_infinity(values.name, numeric)
    suspects = [code for code in far_codes(numeric) if code not in keep]
    missing_codes.refuse_present(values.name, numeric, suspects, role.is_item)


def _numeric(labels: Sequence[Label]) -> np.ndarray:
    return np.array([label for label in labels if not isinstance(label, str)], dtype=float)


def _n_answers(weights: RowWeights, answered: np.ndarray) -> int:
    # Two repeats of each row are enough to tell a frequency table from a column of IDs.
    return sum(int(np.count_nonzero(answered & (weights.counts >= least))) for least in (1, 2))


def _read(frame: pd.DataFrame, name: Name, scores: Mapping[Label, float], coded: bool) -> np.ndarray:
    if not scores:
        return numbers(frame, name)
    score_of = {answer_key(label): score for label, score in scores.items()}

    def score(label: Label) -> float:
        key = answer_key(label)
        if key in score_of:
            return score_of[key]
        if coded and isinstance(key, float) and np.isfinite(key):
            return key
        _refuse_unseen(name, label, list(scores))

    values = column(frame, name)
    refuse_dates(values)
    codes, labels = factorize_answers(values)
    return np.array([*map(score, labels), np.nan])[codes]


def _refuse_unseen(name: Name, answer: object, known: Sequence[Label]) -> NoReturn:
    fix = TICKS_FIX.format(name=name) if tuple(known) == BOX else "Recode it or make it missing."
    raise unseen(name, repr(answer_label(answer)), "categories", known, fix)


def frequencies(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values in order, and the total weight of each."""
    if (weights == 1).all():
        # Sorting values is several times faster than sorting their positions.
        return np.unique(values, return_counts=True)
    distinct, which = np.unique(values, return_inverse=True)
    return distinct, np.bincount(which, weights)


def _limits(distinct: np.ndarray, values: np.ndarray, weights: RowWeights) -> tuple[float | None, float | None]:
    if distinct.size <= 2:
        # No score would lie between the limits, to give the item a scale.
        return None, None
    floor, ceiling = (
        float(end) if weights.n_people(values == end) >= FEWEST_IN_GROUP else None for end in distinct[[0, -1]]
    )
    return floor, ceiling


def _resolution(distinct: np.ndarray, frequency: np.ndarray) -> float:
    """The median gap between adjacent values, each gap weighted by the people at its two ends."""
    gaps, people = np.diff(distinct), frequency[:-1] + frequency[1:]
    if gaps.size == 0:
        return 0.0
    # Where no value repeats, the weights are equal and the median needs no sort.
    weights = people if np.ptp(people) else None
    return float(np.quantile(gaps, 0.5, weights=weights, method="inverted_cdf"))
