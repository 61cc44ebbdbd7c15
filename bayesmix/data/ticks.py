"""Tick boxes: a column for each box that is blank unless ticked, or one cell that lists the ticked ones."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.data.answers import Label, answer_key, factorize_answers
from bayesmix.data.frames import column, match_columns
from bayesmix.data.marks import is_mark
from bayesmix.data.missing import MissingValues, counted
from bayesmix.errors import DataError, listing

type Ticks = bool | str | Sequence[str]
type Split = str | Sequence[str] | Mapping[Any, Sequence[object]]

BOX = ("Not ticked", "Ticked")
TICKS_FIX = "If it is a tick box, where blank means not ticked, read the file with ticks=[{name!r}] (--ticks)."
_OFF = {0.0, "no", "off", "unchecked", "not checked", "not selected", "not ticked", "unticked"}
_ON = {1.0, "yes", "x", "on", "checked", "selected", "ticked", "\N{CHECK MARK}", "\N{HEAVY CHECK MARK}"}
_MOST_BOXES = 100


def as_boxes(frame: pd.DataFrame, ticks: Ticks, split: Split, blanks: MissingValues, notes: list[str]) -> pd.DataFrame:
    """The table with its tick boxes as items. It comes with the codes that `blanks` declares, and leaves without."""
    lists = {name: split.get(name) if isinstance(split, Mapping) else None for name in named(split, frame.columns)}
    boxes = [] if ticks is True else named(ticks or (), frame.columns)
    if ticks is True:
        boxes = [name for name, values in frame.items() if name not in lists and _looks_like_box(values, blanks)]
        if not boxes:
            raise DataError("No column holds one answer among blanks, as a tick box does. Name them in ticks=[...].")
    columns = []
    for name, values in frame.items():
        answers = blanks.without_declared(values, frame.attrs.get("codes", {}).get(name, {}))
        if name in lists or name in boxes:
            declined = (answers.isna() & values.notna()).to_numpy()
            ticked = _listed(answers, lists[name]) if name in lists else {name: _ticked(answers)}
            for box, codes in ticked.items():
                states = pd.Categorical.from_codes(np.where(declined, -1, codes), BOX)
                columns.append(pd.Series(states, frame.index, name=box))
            frame.attrs.get("codes", {}).pop(name, None)
            notes += [f"Split {name!r} into {len(ticked)} tick boxes; blank means none."] * (name in lists)
        else:
            columns.append(pd.to_numeric(answers) if _are_numbers(answers, values) else answers)
    if boxes:
        notes.append(f"Read blank as not ticked in {counted(len(boxes), 'column')}: {listing(boxes, 3)}.")
    result = pd.concat(columns, axis=1)
    result.attrs = frame.attrs
    return result


def _are_numbers(answers: pd.Series, values: pd.Series) -> bool:
    """Whether a declared word was all that kept a column from being numbers."""
    has_lost_words = values.dtype in ("str", object) and answers.count() < values.count()
    return has_lost_words and pd.to_numeric(answers, errors="coerce").count() == answers.count()


def named(wanted: Iterable[str], columns: pd.Index) -> list[Hashable]:
    """The columns that `ticks=` or `split=` names, all of which must exist."""
    header = pd.DataFrame(columns=columns)
    return [column(header, name).name for name in match_columns(wanted, columns)]


def _looks_like_box(values: pd.Series, blanks: MissingValues) -> bool:
    codes, labels = factorize_answers(values)
    return -1 in codes and len(set(map(answer_key, labels)) - blanks.declared(values.name).keys()) == 1


def _ticked(values: pd.Series) -> np.ndarray:
    codes, labels = factorize_answers(values)
    is_on = [answer_key(label) not in _OFF or len(labels) == 1 and label == 0 for label in labels]
    ticks = [label for label, on in zip(labels, is_on) if on]
    ticked = np.array([*is_on, False])[codes]
    # "Other (please specify)" holds each person's own words.
    is_written = all(isinstance(label, str) and not is_mark(label) for label in ticks) and 2 * len(ticks) > ticked.sum()
    if len(ticks) > 1 and not is_written and not _ON.issuperset(map(answer_key, ticks)):
        raise DataError(
            f"Column {values.name!r} holds {listing(ticks, 4)}, so it is not one tick box. Leave it out of ticks=, "
            "list what means no answer in bayesmix.read's missing=, or use split= if a cell lists several boxes."
        )
    return ticked


def _parts(labels: Sequence[Label]) -> list[list[str]]:
    texts = list(map(str, labels))
    separator = next((mark for mark in ";|\n" if any(mark in text for text in texts)), ",")
    return [[part.strip() for part in text.split(separator) if answer_key(part) is not None] for text in texts]


def _listed(values: pd.Series, options: Sequence[object] | None) -> dict[Hashable, np.ndarray]:
    codes, labels = factorize_answers(values)
    parts = _parts(labels)
    found = factorize_answers(pd.Series([part for own in parts for part in own], dtype=object))[1]
    known = set(map(answer_key, options or found))
    if odd := [label for label in found if is_mark(label) or answer_key(label) not in known]:
        raise DataError(
            f"Column {values.name!r} lists {listing(odd, 4)}, which is no box. Correct it, or list it in "
            "bayesmix.read's missing= if it means no answer."
        )
    if not 0 < len(known) <= _MOST_BOXES:
        raise DataError(f"Column {values.name!r} lists {len(known):,} different boxes. Leave it out of split=.")
    keys = [set(map(answer_key, own)) for own in parts]
    return {
        f"{values.name} - {option}": np.array([answer_key(option) in own for own in keys] + [False])[codes]
        for option in options or found
    }


def refuse_lists(name: Hashable, labels: Sequence[Label], keep: Sequence[object]) -> None:
    """Refuse answers such as "Cat;Dog" whose parts are answers too, or recur in other lists."""
    if not any(isinstance(label, str) and re.search("[;|,]", label) for label in labels):
        return
    parts = [set(map(answer_key, own)) for own in _parts(labels)]
    alone = set().union(*(own for own in parts if len(own) == 1))
    uses = Counter(key for own in parts for key in own)
    lists = [
        label
        for label, own in zip(labels, parts)
        if len(own) > 1 and (own <= alone or (all(uses[key] > 1 for key in own) and (alone & own or ";" in str(label))))
    ]
    if lists and set(map(answer_key, keep)).isdisjoint(map(answer_key, lists)):
        raise DataError(
            f"Column {name!r} holds {lists[0]!r}, as if it lists ticked boxes. To make an item of each box, read the "
            f"file with split=[{name!r}] (--split). To keep each list as one answer, pass keep=[{lists[0]!r}] (--keep)."
        )
