"""The order and scores of a column's labels: a file's codes, an ordered Categorical, or the words themselves."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from bayesmix.data.coding.answers import Label, answer_key, answer_label, factorize_answers
from bayesmix.data.coding.marks import declaring, is_mark, is_non_answer
from bayesmix.data.coding.missing import as_labels
from bayesmix.data.coding.scale_words import are_alphabetical, despite_alphabet, scale_scores
from bayesmix.data.frames import Name, column, file_codes, is_ordered, match_columns, with_columns
from bayesmix.data.limits import MAX_CATEGORIES
from bayesmix.errors import DataError, listing

type Order = Sequence[object] | Mapping[str, Sequence[object]]
type Scores = dict[Label, float]


def word_scores(labels: Sequence[Label]) -> Scores:
    """The scale of those labels that are on one."""
    return (
        scale_scores([label for label in labels if not is_non_answer(label)]) if len(labels) <= MAX_CATEGORIES else {}
    )


def scale_order(labels: Sequence[Label]) -> list[int]:
    """The labels' positions from the lowest on their scale, then those of the others."""
    scores = word_scores(labels)
    return sorted(range(len(labels)), key=lambda at: scores.get(labels[at], np.inf))


def label_scores(frame: pd.DataFrame, name: Name, keep: Sequence[object] = ()) -> tuple[Scores, bool]:
    """Each label's score, none for plain numbers or words of no order; and whether they are a file's codes."""
    values, codes = column(frame, name), file_codes(frame, name)
    if pd.api.types.is_numeric_dtype(values):
        return {}, False
    # Codes such as "f" and "m" have only the alphabet's order.
    has_letters = any(isinstance(code, str) for code in codes.values())
    if has_letters or not (codes or is_ordered(values)):
        return word_scores(factorize_answers(values)[1]), False
    scores = {answer_label(label): float(code) for label, code in codes.items()}
    if is_ordered(values):
        labels = factorize_answers(pd.Series(values.cat.categories, dtype=values.dtype))[1]
        if codes and name not in frame.attrs.get("ordered", ()) and _is_only_sorted(labels):
            return {}, False
        ascending = [scores[label] for label in labels if label in scores]
        if not codes or ascending != sorted(ascending):
            return _ranks(_on_scale(labels, keep, {})), False
    return {label: scores[label] for label in _on_scale(sorted(scores, key=scores.__getitem__), keep, scores)}, True


def _is_only_sorted(labels: list[Label]) -> bool:
    """Whether words of no known scale follow the alphabet, which an order of so many seldom does by chance."""
    # "a) Never" and "Level 1" are meant to.
    words = [label for label in labels if isinstance(label, str) and label[:2].isalpha() and not is_non_answer(label)]
    is_varied = len(words) >= 4 and len({word[:2] for word in words}) > 1
    return is_varied and are_alphabetical(labels) and not word_scores(labels)


def _on_scale(labels: list[Label], keep: Sequence[object], codes: Scores) -> list[Label]:
    """Ordered labels less "Don't know" and its like, unless those are kept or stand between two answers."""
    kept = set(map(answer_key, keep))
    inside = [at for at, label in enumerate(labels) if not is_non_answer(label)] or [0]
    return [
        label
        for at, label in enumerate(labels)
        if not is_non_answer(label)
        or (inside[0] < at < inside[-1] and not is_mark(label))
        or answer_key(label) in kept
        or codes.get(label) in kept
    ]


def _ranks(labels: list[Label]) -> Scores:
    if not any(isinstance(label, str) for label in labels):
        return {}
    if list(scores := scale_scores(labels)) == labels:
        return scores
    # Where only a scale's ends have words, its numbers say where it starts.
    starts = {label - at for at, label in enumerate(labels) if not isinstance(label, str)}
    start = starts.pop() if len(starts) == 1 else 1
    return {label: float(start + at) for at, label in enumerate(labels)}


def on_common_scales(frame: pd.DataFrame, names: Iterable[Name]) -> pd.DataFrame:
    """Items in scale words take the longest such scale among them, so that an answer nobody gave shifts no score.

    So do those whose codes or categories only follow the alphabet.
    """
    scale_of = {name: scale for name in names if (scale := list(_scale_of_words(frame, name)))}
    scales = sorted({tuple(scale) for scale in scale_of.values()}, key=lambda scale: (-len(scale), str(scale)))
    widened = {}
    for name, scale in scale_of.items():
        keys = set(map(answer_key, scale))
        longest = next(other for other in scales if keys.issubset(map(answer_key, other)))
        if len(longest) > len(scale) or is_ordered(frame[name]):
            widened[name] = _ordered(frame[name], list(map(answer_label, longest)))
    return with_columns(frame, widened)


def _scale_of_words(frame: pd.DataFrame, name: Name) -> Scores:
    values = column(frame, name)
    if is_ordered(values):
        return despite_alphabet(values.cat.categories.tolist())
    is_text = values.dtype in ("str", object) and not file_codes(frame, name)
    return word_scores(factorize_answers(values)[1]) if is_text else {}


def in_given_order(frame: pd.DataFrame, order: Order, notes: list[str]) -> pd.DataFrame:
    """`read`'s option. A list, or the name "*", applies to every column whose answers are all in it.

    A column with other answers too waits in `attrs["order"]`, since a model's `missing` may remove them.
    """
    ordered, waiting = {}, {}
    for wanted, scale in (order if isinstance(order, Mapping) else {"*": order}).items():
        keys = set(map(answer_key, scale)) if isinstance(scale, list | tuple) else {None}
        if None in keys or not 2 <= len(keys) == len(scale):
            raise ValueError(f"order= takes lists of different answers, the lowest first, not {scale!r}.")
        strays = {}
        for name in match_columns([wanted], frame.columns):
            labels = factorize_answers(column(frame, name))[1]
            others = [label for label in labels if answer_key(label) not in keys]
            if len(others) < len(labels) or wanted != "*":
                strays[name] = [label for label in others if not is_non_answer(label)]
        if not strays:
            raise DataError(f"No column holds the answers {listing(scale)} of order=. Check their spelling.")
        for name, odd in strays.items():
            if not odd:
                ordered[name] = _ordered(frame[name], list(map(answer_label, scale)))
            else:
                waiting[name] = {"scale": as_labels(scale), "is_required": wanted != "*" or all(strays.values())}
    result = with_columns(frame, ordered)
    result.attrs["ordered"] = list(ordered)
    if waiting := {name: request for name, request in waiting.items() if name not in ordered}:
        result.attrs["order"] = waiting
        notes.append(f"order= reaches {listing(waiting, 3)} only where the answers that it does not list are missing.")
    return result


def in_awaited_order(frame: pd.DataFrame, names: Iterable[Name]) -> pd.DataFrame:
    """Items in the order that was given to `read`, now that their missing codes are gone."""
    ordered, waiting = {}, frame.attrs.get("order", {})
    for name in filter(waiting.__contains__, names):
        scale, labels = waiting[name]["scale"], factorize_answers(frame[name])[1]
        keys = set(map(answer_key, scale))
        if not (odd := [label for label in labels if answer_key(label) not in keys and not is_non_answer(label)]):
            ordered[name] = _ordered(frame[name], scale)
        elif len(odd) < len(labels) and waiting[name]["is_required"]:
            raise DataError(
                f"Column {name!r} holds {listing(odd, 4)}, which order= does not list. Give it a place there, "
                f"or if it means no answer, pass {declaring({name: odd[:4]})}."
            )
    return with_columns(frame, ordered)


def _ordered(values: pd.Series, scale: Sequence[Label]) -> pd.Series:
    """An ordered Categorical of the scale, and after it any other answers."""
    codes, labels = factorize_answers(values)
    categories = {answer_key(label): label for label in scale} | {answer_key(label): label for label in labels}
    positions = np.array([list(categories).index(answer_key(label)) for label in labels] + [-1])[codes]
    return pd.Series(pd.Categorical.from_codes(positions, list(categories.values()), ordered=True), values.index)
