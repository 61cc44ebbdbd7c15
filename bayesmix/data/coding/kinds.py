"""How a column is read: as categories, as ordered answers or as numbers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.data.coding.answers import Label, answer_key
from bayesmix.data.coding.items import FEW_VALUES, CategoricalItem, ContinuousItem, Item, Tally, screen_variable
from bayesmix.data.coding.marks import declaring, is_non_answer, text_among_numbers
from bayesmix.data.coding.roles import COORDINATE, ITEM, OUTCOME, PREDICTOR, Role
from bayesmix.data.coding.scale_words import end_number
from bayesmix.data.coding.scales import Scores, label_scores
from bayesmix.data.coding.screening import refuse_free_text
from bayesmix.data.frames import Name, column, file_codes, is_ordered
from bayesmix.data.people.weights import RowWeights
from bayesmix.errors import DataError, listing

_MOST_CODES = 9


def learn_ordered(frame: pd.DataFrame, name: Name, weights: RowWeights, keep: Sequence[float]) -> CategoricalItem:
    """Categories in the order of their scale or their numbers, with those as scores."""
    item, (scale, coded) = CategoricalItem.learn(frame, name, weights, keep), label_scores(frame, name, keep)
    labels = item.categories
    _require_places(name, labels, scale, "ordinal")
    score_of = {answer_key(label): score for label, score in scale.items()}
    scores: list[Any] = [score_of.get(answer_key(label), answer_key(label)) for label in labels]
    if is_ordered(column(frame, name)) and not (scale or coded) and scores != sorted(scores):
        scores = list(range(1, len(labels) + 1))
    order = np.argsort(scores, kind="stable")
    categories, ascending = tuple(labels[c] for c in order), tuple(float(scores[c]) for c in order)
    return CategoricalItem(name, categories, ascending, tuple(item.margins[c] for c in order), unused=item.unused)


def learn_score(frame: pd.DataFrame, name: Name, weights: RowWeights, keep: Sequence[float]) -> ContinuousItem:
    """A model's continuous item: numbers, or ordered answers as their scores."""
    values, scale = column(frame, name), label_scores(frame, name, keep)[0]
    if values.dtype.kind == "O":
        tally = Tally.count(name, values, weights)
        # A stray word among numbers, or free text, has its own message.
        if scale or (tally.words and (tally.mostly_words or _may_be_ends(tally)) and len(tally.labels) <= FEW_VALUES):
            refuse_free_text(name, tally.labels, tally.n_answers, ITEM)
            _require_places(name, tally.labels, scale, "a score")
    return ContinuousItem.learn(frame, name, weights, keep, scores=scale, coded=bool(scale))


def _may_be_ends(tally: Tally) -> bool:
    """Two words beside a run of numbers, as in "No trust", 2, 3, 4, "Full trust"."""
    numbers = [label for label in tally.labels if isinstance(label, int)]
    return len(tally.words) == 2 and numbers[:1] in ([1], [2]) and (np.diff(numbers) == 1).all().item()


def _unplaced(labels: Sequence[Label], scale: Scores) -> list[str]:
    keys = set(map(answer_key, scale))
    return [label for label in labels if isinstance(label, str) and answer_key(label) not in keys]


def _require_places(name: Name, labels: Sequence[Label], scale: Scores, use: str) -> None:
    words = _unplaced(labels, scale)
    if absent := list(filter(is_non_answer, words)):
        raise DataError(
            f"Column {name!r} holds {listing(absent)}, which has no place on its scale, so it cannot be {use}. "
            f"Pass {declaring({name: absent})}, or fit the item as categories."
        )
    if words:
        raise DataError(
            f"The order of the answers {listing(words)} in column {name!r} is not known, so it cannot be {use}. "
            f"Read the file with order=[lowest, ..., highest] (--order), make the column a pandas Categorical with "
            "ordered=True, or leave it out."
        )


def learn_coordinate(
    frame: pd.DataFrame, name: Name, weights: RowWeights, keep: Sequence[float], role: Role = COORDINATE
) -> Item:
    """A column to measure distances on. Whatever has an order is continuous, and keeps the user's units.

    Rows of no weight get a cluster too, so their labels are among the categories.
    """
    values, (scores, coded) = column(frame, name), label_scores(frame, name, keep)
    if not pd.api.types.is_numeric_dtype(values):
        tally = Tally.count(name, values, weights)
        is_nominal = tally.declared and not (is_ordered(values) or file_codes(frame, name))
        if is_nominal or (_unplaced(tally.labels, scores) and (scores or tally.declared)):
            return CategoricalItem.from_tally(tally, keep, role)
    if not (scores or is_ordered(values) or pd.api.types.is_numeric_dtype(values)):
        if not tally.declared and 0 < len(tally.words) < len(tally.labels):
            fix = "So does order= in bayesmix.read. If the column holds kinds, make it a pandas Categorical."
            raise text_among_numbers(name, tally.words, fix)
        if tally.words:
            return CategoricalItem.from_tally(tally, keep, role)
    return ContinuousItem.learn(frame, name, weights, keep, role, standardized=False, scores=scores, coded=coded)


def learn_predictor(values: pd.Series, weights: RowWeights, keep: Sequence[float], categorical: bool) -> Item:
    """A formula's factor, from complete rows. Words, truth values and a Categorical are categorical unasked."""
    name = str(values.name)
    if categorical or values.dtype.kind not in "iuf":
        tally = Tally.count(name, values, weights)
        if categorical or not _are_numbers(values, tally):
            if tally.words and not (categorical or tally.declared or tally.mostly_words):
                raise text_among_numbers(name, tally.words, f"If the column is categorical, write C({name}).")
            if categorical or tally.declared or tally.words or all(isinstance(label, bool) for label in tally.labels):
                return CategoricalItem.from_tally(tally, keep, PREDICTOR)
    return ContinuousItem.learn(values.to_frame(name), name, weights, keep, PREDICTOR, standardized=False)


def _are_numbers(values: pd.Series, tally: Tally) -> bool:
    """Whether it is numbers of which one, or a few among many, have a label, as ages may have "89 or older"."""
    words, codes = tally.words, file_codes(values.to_frame(tally.name), tally.name)
    if not words or len(tally.labels) <= 3 * len(words) or (len(words) > 1 and len(tally.labels) <= FEW_VALUES):
        return False
    if len(tally.labels) > FEW_VALUES and any(map(is_non_answer, words)):
        raise text_among_numbers(tally.name, words)
    return all(not is_non_answer(word) and (word in codes or end_number(word) is not None) for word in words)


def learn_outcome(
    frame: pd.DataFrame, name: Name, weights: RowWeights, keep: Sequence[float], kind: str | None
) -> Item:
    """An outcome that is "continuous", "binary" or "categorical", or of a kind to infer, from complete rows."""
    values = column(frame, name)
    measured = kind == "continuous" or (kind is None and _is_measured(values))
    if not measured:
        tally = Tally.count(name, values, weights)
        is_labelled = tally.declared and (kind or len(tally.labels) <= _MOST_CODES or not _are_numbers(values, tally))
        # Stray text among numbers is refused when they are read, which beats making each number a category.
        if kind is not None or is_labelled or tally.mostly_words or _may_be_codes(tally.labels):
            screen_variable(pd.Series(tally.labels, name=name, dtype=object), keep, OUTCOME)
            if kind == "binary" and len(tally.labels) > 2:
                raise DataError(
                    f"Outcome {name!r} has {len(tally.labels):,} different values, such as "
                    f'{listing(tally.labels[:3])}, so it is not binary. Pass kind="categorical" or kind="continuous".'
                )
            return CategoricalItem.from_tally(tally, keep, OUTCOME)
    role = OUTCOME if kind is None else replace(OUTCOME, refuses_ids="never")
    return ContinuousItem.learn(frame, name, weights, keep, role, standardized=False)


def _is_measured(values: pd.Series) -> bool:
    return values.dtype.kind in "iuf" and not _may_be_codes(values.unique()[: _MOST_CODES + 1].tolist())


def _may_be_codes(labels: Sequence[Label]) -> bool:
    return len(labels) <= 2 or (
        len(labels) <= _MOST_CODES and all(not isinstance(label, str) and label % 1 == 0 for label in labels)
    )
