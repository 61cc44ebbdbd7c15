"""The caller's table and its columns, looked up by name and never changed."""

import os
import re
from collections.abc import Hashable, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

import narwhals
import numpy as np
import pandas as pd
from narwhals.typing import IntoFrame

from bayesmix.data.coding.answers import Label, answer_key, factorize_answers, markers_in, tidy_text
from bayesmix.data.coding.marks import declaring, text_among_numbers
from bayesmix.data.coding.scale_words import despite_alphabet, end_number
from bayesmix.errors import DataError, listing, suggestion

type Table = pd.DataFrame | np.ndarray | IntoFrame
type PathLike = str | os.PathLike[str]
type Name = str | int

_WHOLE = re.compile(r"^0*(\d+)(?:\.0)?$")


def is_other_table(data: Any) -> bool:
    """Whether it is a table of another library than pandas."""
    if isinstance(data, pd.DataFrame):
        return False
    return isinstance(narwhals.from_native(data, pass_through=True), narwhals.DataFrame | narwhals.LazyFrame)


def as_frame(data: Any) -> pd.DataFrame:
    """A DataFrame as it is; a Polars or Arrow table converted; an array with its columns numbered from 0."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame()
    if isinstance(data, np.ndarray | list) and np.ndim(data) == 2:
        return pd.DataFrame(data)
    if is_other_table(data):
        return narwhals.from_native(data).lazy().collect().to_pandas()
    raise DataError(
        f"The data must be a DataFrame, a Polars or Arrow table, or a two-dimensional array, not this "
        f"{type(data).__name__}. Read a file with bayesmix.read(path)."
    )


def column(frame: pd.DataFrame, name: Hashable) -> pd.Series:
    """The one column with this name."""
    if name not in frame.columns:
        raise DataError(f"The data has no column {name!r}. {suggestion(name, frame.columns)}")
    found = frame[name]
    if isinstance(found, pd.DataFrame):
        raise DataError(f"The data has {found.shape[1]} columns named {name!r}. Give each its own name.")
    return found


def by_text(names: Iterable[Any]) -> dict[str, Any]:
    """Formulas, TOML and the command line name every column by text."""
    return {str(name): name for name in names}


def match_columns(wanted: Iterable[Any], columns: Iterable[Any]) -> list[Any]:
    """A name is taken whole if it is a column; otherwise * matches anything, and commas separate names."""
    name_of = by_text(columns)

    def like(pattern: str) -> list[str]:
        return [name for name in name_of if fnmatchcase(name, pattern)]

    def matches(text: str) -> list[str]:
        if text in name_of:
            return [text]
        # Brackets are first those of a name such as Q1[SQ001], and only then a range such as Q[1-3].
        found = like(text.replace("[", "[[]")) or like(text)
        if found or "," not in text:
            return found or [text]
        return [name for part in text.split(",") if part.strip() for name in matches(part.strip())]

    texts = [wanted] if isinstance(wanted, str) else wanted
    return [name_of.get(name, name) for text in texts for name in matches(str(text))]


def with_columns(frame: pd.DataFrame, columns: Mapping[Any, pd.Series]) -> pd.DataFrame:
    """The table with these columns in place of its own."""
    result = frame.copy(deep=False) if columns else frame
    for name, values in columns.items():
        result[name] = values.array
    return result


def is_ordered(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.CategoricalDtype) and bool(values.dtype.ordered)


def file_codes(frame: pd.DataFrame, name: Hashable) -> dict[Label, Label]:
    """The code of each label in an SPSS or Stata column. A renamed column is known by its labels."""
    by_name, values = frame.attrs.get("codes", {}), column(frame, name)
    if not (by_name and is_ordered(values)):
        return by_name.get(name, {})
    words = {label for label in values.cat.categories if isinstance(label, str)}
    if not words.isdisjoint(by_name.get(name, ())):
        return by_name[name]
    fitting = [codes for old, codes in by_name.items() if old not in frame.columns and words == codes.keys()]
    return fitting[0] if fitting and all(codes == fitting[0] for codes in fitting) else {}


def units(frame: pd.DataFrame, name: Name) -> tuple[np.ndarray, list[Label]]:
    """Each row's unit from 0 (-1 where it is missing), and the units' IDs.

    IDs are not answers: 1e3 and 1000 are two schools, and long numbers keep every digit. But 7, "7" and "007" are one
    unit, and so are "a1" and "A1", since files that were joined seldom agree on those.
    """
    values = column(frame, name)
    values = values.astype(object) if isinstance(values.dtype, pd.CategoricalDtype) else values
    codes, found = pd.factorize(values, sort=True)
    if values.dtype.kind == "f":
        _refuse_lost_zeros(name, found.tolist())
    ids = [int(label) if isinstance(label, float) and label.is_integer() else label for label in found.tolist()]
    if values.dtype.kind != "O":
        return codes, ids
    ids, markers = [tidy_text(label) if isinstance(label, str) else label for label in ids], markers_in(values)
    keys = [None if label in markers else _WHOLE.sub(r"\1", str(label)).casefold() for label in ids]
    unit_of = pd.factorize(np.array(keys, dtype=object))[0]
    distinct, firsts = np.unique(unit_of, return_index=True)
    return np.append(unit_of, -1)[codes], [ids[at] for at in firsts[distinct >= 0]]


def _refuse_lost_zeros(name: Hashable, ids: list[float]) -> None:
    decimals = {repr(number).partition(".")[2] for number in ids if not number.is_integer()}
    if len(set(map(len, decimals))) > 1 and not any(digits.startswith("0") for digits in decimals):
        raise DataError(
            f"Column {name!r} holds IDs with decimals, such as {next(number for number in ids if number % 1)}. As "
            "numbers, 1.1 and 1.10 are the same, so units may have been merged. Store the IDs as text, such as 1-10."
        )


def refuse_codes_in_units(frame: pd.DataFrame, name: Name) -> None:
    """Any number may be an ID, but a negative one among positive ones means that the ID is missing."""
    ids = [label for label in units(frame, name)[1] if isinstance(label, int | float)]
    if 0 < 2 * len(found := [number for number in ids if number < 0]) < len(ids):
        raise DataError(
            f"Column {name!r} holds {listing(found)}, as a missing code would be. If that means no answer, pass "
            f"{declaring({name: found}, is_item=False)}; if it is a real ID, renumber it."
        )


def refuse_dates(values: pd.Series) -> None:
    """Dates have neither categories nor a unit that a model could use."""
    kind = pd.api.types.infer_dtype(values, skipna=True)
    if kind.startswith(("date", "time", "period")):
        raise DataError(
            f"Column {values.name!r} holds dates or times, such as {values.dropna().iloc[0]}. "
            "Leave it out by naming the items, or turn it into a number such as an age."
        )


def numbers(frame: pd.DataFrame, name: Hashable) -> np.ndarray:
    """A column as finite floats, NaN where missing. Labelled SPSS and Stata answers give their codes.

    "5+" gives 5.
    """
    values = column(frame, name)
    refuse_dates(values)
    if pd.api.types.is_numeric_dtype(values):
        result = values.to_numpy(dtype=float, na_value=np.nan)
    else:
        codes, labels = factorize_answers(values)
        coded = file_codes(frame, name)
        code_of: dict[object, Label] = {
            answer_key(label): end for label in labels if (end := end_number(label)) is not None
        }
        code_of |= {answer_key(label): code for label, code in (despite_alphabet(list(coded)) or coded).items()}
        keys = [code_of.get(key, key) for key in map(answer_key, labels)]
        if texts := [label for label, key in zip(labels, keys) if isinstance(key, str)]:
            if 2 * np.isin(codes, list(map(labels.index, texts))).sum() < (codes >= 0).sum():
                raise text_among_numbers(
                    name, texts, "For an item, order=[lowest, ..., highest] (--order) in bayesmix.read does so."
                )
            raise DataError(f"Column {name!r} must hold numbers, but holds the text {texts[0]!r}. Leave it out.")
        result = np.array([*keys, np.nan], dtype=float)[codes]
    if np.isinf(result).any():
        raise DataError(f"Column {name!r} holds {result[np.isinf(result)][0]}. Correct it or make it missing.")
    return result
