"""Tick boxes: a column for each box that is blank unless ticked, or one cell that lists the ticked ones."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.data.coding.answers import Label, answer_key, factorize_answers
from bayesmix.data.coding.frequencies import CODES
from bayesmix.data.coding.marks import declaring, is_mark
from bayesmix.data.coding.missing import MissingValues
from bayesmix.data.frames import Name, column, match_columns, with_columns
from bayesmix.errors import DataError, counted, listing

type Ticks = bool | str | Sequence[str]
type Boxes = tuple[dict[Hashable, np.ndarray], list[Label]]
type Split = str | Sequence[str] | Mapping[Any, Sequence[object]]

BOX = ("Not ticked", "Ticked")
TICKS_FIX = "If it is a tick box, where blank means not ticked, read the file with ticks=[{name!r}] (--ticks)."
_OFF = {0.0, "no", "off", "unchecked", "not checked", "not selected", "not ticked", "unticked"}
_ON = {1.0, "yes", "x", "on", "checked", "selected", "ticked", "\N{CHECK MARK}", "\N{HEAVY CHECK MARK}"}
_MOST_BOXES = 100


def as_boxes(frame: pd.DataFrame, ticks: Ticks, split: Split, blanks: MissingValues, notes: list[str]) -> pd.DataFrame:
    """The table with its tick boxes as items. It comes with the codes that `blanks` declares, and leaves without."""
    lists: dict[Hashable, Sequence[object] | None] = dict.fromkeys(named(split, frame.columns))
    if isinstance(split, Mapping):
        lists = {name: options for wanted, options in split.items() for name in named([wanted], frame.columns)}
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
            ticked, strays = _listed(answers, lists[name]) if name in lists else _ticked(answers)
            # What is neither a tick nor a blank stays, for a model's `missing` to remove or the model to refuse.
            places, labels = factorize_answers(answers)
            stray_codes = [len(BOX) + strays.index(label) if label in strays else 0 for label in labels]
            stray = np.array([*stray_codes, 0])[places]
            for box, codes in ticked.items():
                states = pd.Categorical.from_codes(np.where(declined, -1, np.maximum(codes, stray)), [*BOX, *strays])
                columns.append(pd.Series(states, frame.index, name=box))
            frame.attrs.get("codes", {}).pop(name, None)
            if name in lists:
                notes.append(f"Split {name!r} into {len(ticked)} tick boxes; blank means none.")
        else:
            columns.append(pd.to_numeric(answers) if _are_numbers(answers, values) else answers)
    if boxes:
        notes.append(f"Read blank as not ticked in {counted(len(boxes), 'column')}: {listing(boxes, 3)}.")
    result = pd.concat(columns, axis=1)
    result.attrs = frame.attrs | ({"split": list(lists)} if lists else {})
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
    answers = [label for label in labels if answer_key(label) not in blanks.declared(values.name)]
    return -1 in codes and len([label for label in answers if not _is_stray(label)] or answers) == 1


def _is_code(label: Label) -> bool:
    """7, 8 and 9 may be the numbers of boxes."""
    return label in CODES and label not in (7, 8, 9)


def _is_stray(label: Label) -> bool:
    return _is_code(label) or is_mark(label)


def _ticked(values: pd.Series) -> Boxes:
    """Who ticked the box, and the answers that are neither a tick nor its absence."""
    codes, labels = factorize_answers(values)
    people = dict(zip(labels, np.bincount(codes + 1, minlength=len(labels) + 1)[1:]))
    given = [label for label in labels if answer_key(label) not in _OFF]
    ticks = [label for label in given if not _is_stray(label)]
    # A box may itself be "Not applicable".
    if len(labels) == 1 and is_mark(labels[0]):
        ticks = labels
    # "Other (please specify)" holds each person's own words.
    is_written = all(isinstance(label, str) for label in ticks) and 2 * len(ticks) > sum(people[tick] for tick in ticks)
    if len(ticks) > 1 and not is_written:
        usual = [label for label in ticks if answer_key(label) in _ON]
        ticks = usual or [max(ticks, key=lambda label: (label not in CODES, people[label]))]
    ticked = np.array([label in ticks for label in labels] + [False])[codes]
    return {values.name: ticked}, [label for label in given if label not in ticks]


def _parts(labels: Sequence[Label], options: Sequence[object] = ()) -> list[list[str]]:
    """Each label's boxes. A separator inside brackets or inside one of the `options` separates nothing."""
    whole = [
        r"\s+".join(map(re.escape, str(option).split()))
        for option in sorted(options, key=lambda option: -len(str(option)))
    ]
    texts, bracketed = list(map(str, labels)), r"\([^()]*\)|\[[^][]*\]"
    bare = [re.sub("|".join([*whole, bracketed]), "", text, flags=re.IGNORECASE) for text in texts]
    mark = re.escape(next((mark for mark in ";|\n" if any(mark in text for text in bare)), ","))
    listed = [rf"\s*{pattern}\s*(?={mark}|$)" for pattern in whole]
    box = re.compile("|".join([*listed, f"(?:{bracketed}|[^{mark}])+"]), re.IGNORECASE)
    return [[part.strip() for part in box.findall(text) if answer_key(part) is not None] for text in texts]


def _listed(values: pd.Series, options: Sequence[object] | None) -> Boxes:
    """Who ticked each box, and the cells that hold a missing code or mark in place of a list."""
    codes, labels = factorize_answers(values)
    stated = set(map(answer_key, options or ()))
    strays = [label for label in labels if _is_stray(label) and answer_key(label) not in stated]
    parts = _parts(["" if label in strays else label for label in labels], options or ())
    found = factorize_answers(pd.Series([part for boxes in parts for part in boxes], dtype=object))[1]
    known = stated or {answer_key(label) for label in found if not is_mark(label)}
    if odd := [label for label in found if answer_key(label) not in known]:
        raise DataError(
            f"Column {values.name!r} lists {listing(odd, 4)}, which is no box. Correct it, or list it in "
            "bayesmix.read's missing= if it means no answer."
        )
    if not 0 < len(known) <= _MOST_BOXES:
        raise DataError(f"Column {values.name!r} lists {len(known):,} different boxes. Leave it out of split=.")
    keys = [set(map(answer_key, boxes)) for boxes in parts]
    return {
        f"{values.name} - {option}": np.array([answer_key(option) in ticked for ticked in keys] + [False])[codes]
        for option in options or found
    }, strays


def refuse_strays(frame: pd.DataFrame, name: Name, labels: Sequence[Label], declared: Iterable[object]) -> None:
    """Refuse a box that holds more than ticks, or that `split` made of a word which the model has as missing."""
    values = column(frame, name)
    if values.dtype != "category" or tuple(values.cat.categories[:2]) != BOX:
        return
    sources = [source for source in frame.attrs.get("split", ()) if str(name).startswith(f"{source} - ")]
    if strays := [label for label in labels if label not in BOX]:
        fix = declaring({sources[0] if sources else name: strays[:4]})
        raise DataError(
            f"Column {name!r} holds {listing(strays, 4)} beside its ticks, so it is not one tick box. If that means no "
            f"answer, pass {fix}. Otherwise leave the column out of ticks=, or use split= if a cell lists several "
            "boxes."
        )
    for source in sources:
        if answer_key(word := str(name).removeprefix(f"{source} - ")) in map(answer_key, declared):
            fix = declaring({source: [word]}, is_item=False)
            raise DataError(f"split= made a box of {word!r}, which means no answer. Pass {fix}.")


def with_absent_boxes(frame: pd.DataFrame, boxes: Iterable[Name]) -> pd.DataFrame:
    """New data with a fit's boxes, of which `split` finds only those that someone ticked."""
    added = {}
    for box in (box for box in boxes if box not in frame.columns):
        if unsplit := [name for name in frame.columns if str(box).startswith(f"{name} - ")]:
            source = unsplit[0]
            raise DataError(
                f"The fit has {box!r}, one box of {source!r}. Read the file with split=[{source!r}] (--split)."
            )
        for source in (name for name in frame.attrs.get("split", ()) if str(box).startswith(f"{name} - ")):
            if others := [name for name in frame.columns if str(name).startswith(f"{source} - ")]:
                added[box] = frame[others[0]].mask(frame[others[0]] == BOX[1], BOX[0])
    return with_columns(frame, added)


def refuse_lists(name: Hashable, labels: Sequence[Label], keep: Sequence[object]) -> None:
    """Refuse answers such as "Cat;Dog" whose parts are answers too, or recur in other lists."""
    if not any(isinstance(label, str) and re.search("[;|,]", label) for label in labels):
        return
    # What follows a yes or a no qualifies it.
    labels = [label for label in labels if not re.match("(yes|no),", str(label), re.IGNORECASE)]
    parts = [set(map(answer_key, boxes)) for boxes in _parts(labels)]
    alone = set().union(*(boxes for boxes in parts if len(boxes) == 1))
    uses = Counter(key for boxes in parts for key in boxes)
    lists = [
        label
        for label, boxes in zip(labels, parts)
        if len(boxes) > 1
        and (boxes <= alone or (all(uses[key] > 1 for key in boxes) and (alone & boxes or ";" in str(label))))
    ]
    if lists and set(map(answer_key, keep)).isdisjoint(map(answer_key, lists)):
        raise DataError(
            f"Column {name!r} holds {lists[0]!r}, as if it lists ticked boxes. To make an item of each box, read the "
            f"file with split=[{name!r}] (--split). To keep each list as one answer, pass keep=[{lists[0]!r}] (--keep)."
        )
