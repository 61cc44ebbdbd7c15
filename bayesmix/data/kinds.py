"""Whether a column is categorical or continuous, where no model says so: in baselines, formulas and outcomes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.data.answers import Label, answer_key, answer_label
from bayesmix.data.frames import Name, column
from bayesmix.data.items import CategoricalItem, ContinuousItem, Item, Tally, screen_variable
from bayesmix.data.roles import COORDINATE, OUTCOME, PREDICTOR, Role
from bayesmix.data.weights import RowWeights
from bayesmix.errors import DataError, listing


def learn_ordered(frame: pd.DataFrame, name: Name, weights: RowWeights, keep: Sequence[float]) -> CategoricalItem:
    """Categories in the order of a file's codes, an ordered Categorical or their numbers, with those as scores."""
    labels, values = CategoricalItem.learn(frame, name, weights, keep).categories, column(frame, name)
    file_codes = frame.attrs.get("codes", {}).get(name, {})
    # Codes such as "f" and "m" have only the alphabet's order.
    is_declared = _is_ordered(values) and not any(isinstance(code, str) for code in file_codes.values())
    score_of = {answer_key(label): score for label, score in (file_codes or _ranks(values)).items()}
    scores: list[Any] = [score_of.get(answer_key(label), answer_key(label)) for label in labels]
    words = [label for label, score in zip(labels, scores) if isinstance(score, str)]
    if words:
        raise DataError(
            f"The order of the answers {listing(words)} in column {name!r} is not known, so it cannot be ordinal. "
            f"Give the order, as in data[{name!r}] = pd.Categorical(data[{name!r}], [lowest, ..., highest], "
            "ordered=True), or number the answers in the file."
        )
    if is_declared and scores != sorted(scores):
        scores = list(range(1, len(labels) + 1))
    order = np.argsort(scores, kind="stable")
    return CategoricalItem(name, tuple(labels[c] for c in order), tuple(float(scores[c]) for c in order))


def learn_coordinate(
    frame: pd.DataFrame, name: Name, weights: RowWeights, keep: Sequence[float], role: Role = COORDINATE
) -> Item:
    """A column to measure distances on. Whatever has an order is continuous, and keeps the user's units.

    Rows of no weight get a cluster too, so their labels are among the categories.
    """
    values = column(frame, name)
    file_codes = frame.attrs.get("codes", {}).get(name, {})
    if any(isinstance(code, str) for code in file_codes.values()):
        # Codes such as "f" and "m" have only the alphabet's order.
        file_codes, values = {}, values.astype("category").cat.as_unordered()
    scores = {answer_label(label): float(code) for label, code in file_codes.items()} or _ranks(values)
    if not (scores or _is_ordered(values) or pd.api.types.is_numeric_dtype(values)):
        tally = Tally.count(name, values, weights)
        if not tally.declared and 0 < len(tally.words) < len(tally.labels):
            raise DataError(
                f"Column {name!r} holds the text {tally.words[0]!r} among numbers. If that means no answer, read "
                f"the file with missing=[{tally.words[0]!r}]; if it is a real answer, make the column a pandas "
                "Categorical."
            )
        if tally.declared or tally.words:
            return CategoricalItem.from_tally(tally, keep, role)
    return ContinuousItem.learn(
        frame, name, weights, keep, role, standardized=False, scores=scores, coded=bool(file_codes)
    )


def learn_predictor(values: pd.Series, weights: RowWeights, keep: Sequence[float], categorical: bool) -> Item:
    """A formula's factor, from complete rows. Words, truth values and a Categorical are categorical unasked."""
    name = str(values.name)
    if categorical or values.dtype.kind not in "iuf":
        tally = Tally.count(name, values, weights)
        categorical = categorical or tally.declared
        if tally.words and not (categorical or tally.mostly_words):
            raise DataError(
                f"Column {name!r} holds mostly numbers, but also the text {tally.words[0]!r}. If that means no "
                f"answer, read the file with missing=[{tally.words[0]!r}]; if the column is categorical, write "
                f"C({name})."
            )
        if categorical or tally.words or all(isinstance(label, bool) for label in tally.labels):
            return CategoricalItem.from_tally(tally, keep, PREDICTOR)
    return ContinuousItem.learn(values.to_frame(name), name, weights, keep, PREDICTOR, standardized=False)


def learn_outcome(
    frame: pd.DataFrame, name: Name, weights: RowWeights, keep: Sequence[float], kind: str | None
) -> Item:
    """An outcome that is "continuous", "binary" or "categorical", or of a kind to infer, from complete rows."""
    values = column(frame, name)
    measured = kind == "continuous" or (kind is None and _has_three_numbers(values))
    if not measured:
        tally = Tally.count(name, values, weights)
        # Stray text among numbers is refused when they are read, which beats making each number a category.
        if kind is not None or len(tally.labels) <= 2 or tally.declared or tally.mostly_words:
            screen_variable(pd.Series(tally.labels, name=name, dtype=object), keep, OUTCOME)
            if kind == "binary" and len(tally.labels) > 2:
                raise DataError(
                    f"Outcome {name!r} has {len(tally.labels):,} different values, such as "
                    f'{listing(tally.labels[:3])}, so it is not binary. Pass kind="categorical" or kind="continuous".'
                )
            return CategoricalItem.from_tally(tally, keep, OUTCOME)
    role = OUTCOME if kind is None else replace(OUTCOME, refuses_ids="never")
    return ContinuousItem.learn(frame, name, weights, keep, role, standardized=False)


def _has_three_numbers(values: pd.Series) -> bool:
    return values.dtype.kind in "iuf" and bool(values.between(values.min(), values.max(), inclusive="neither").any())


def _is_ordered(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.CategoricalDtype) and bool(values.dtype.ordered)


def _ranks(values: pd.Series) -> dict[Label, float]:
    """Each label's rank from 1, if the column is an ordered Categorical of more than numbers."""
    if not _is_ordered(values):
        return {}
    label_of = {answer_key(category): answer_label(category) for category in values.cat.categories}
    label_of.pop(None, None)
    has_words = any(isinstance(key, str) for key in label_of)
    return {label: float(rank) for rank, label in enumerate(label_of.values(), 1)} if has_words else {}
