"""R's .rds and .rda files: a data frame with its factors, dates and haven's value labels."""

import contextlib
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from bayesmix.data.coding.answers import tidy_text
from bayesmix.data.coding.missing import MissingValues
from bayesmix.data.coding.scale_words import are_alphabetical
from bayesmix.data.coding.scales import word_scores
from bayesmix.data.reading.labelled import with_labels, wrong_encoding
from bayesmix.errors import DataError, listing, suggestion

# Without one of these classes, value labels may be stale: R's arithmetic carries them over to the recoded numbers.
_LABELLED_CLASSES = {"haven_labelled", "labelled"}


@dataclass(frozen=True)
class _RObject:
    """An object as rdata has parsed it. Only the parts that are asked for are converted."""

    parsed: Any
    encoding: str

    @property
    def kind(self) -> str:
        """R's own name for how it is stored: "VEC" for a list, and "LIST" for a chain of named parts."""
        return self.parsed.info.type.name

    @property
    def values(self) -> Any:
        """Its content, without attributes."""
        from rdata.conversion import convert

        return convert(replace(self.parsed, attributes=None), default_encoding=self.encoding)

    @property
    def named_parts(self) -> dict[str, "_RObject"]:
        """Those of a chain, such as a workspace."""
        parts, link = {}, self
        while link.kind == "LIST":
            part, rest = link.parsed.value
            parts[str(self._inner(link.parsed.tag).values)] = self._inner(part)
            link = self._inner(rest)
        return parts

    @property
    def elements(self) -> list["_RObject"]:
        """Those of a list, such as a data frame's columns."""
        return list(map(self._inner, self.parsed.value))

    @cached_property
    def attributes(self) -> dict[str, "_RObject"]:
        return {} if self.parsed.attributes is None else self._inner(self.parsed.attributes).named_parts

    def attribute(self, name: str) -> list[Any]:
        """Its values; none if it is not set."""
        return np.ravel(self.attributes[name].values).tolist() if name in self.attributes else []

    def _inner(self, parsed: Any) -> "_RObject":
        return _RObject(parsed, self.encoding)


def read_r(file: Path, table: str | None, encoding: str | None, blanks: MissingValues | None) -> pd.DataFrame:
    """The data frame of that name, or else the only one. Without `blanks`, no value is made missing."""
    from rdata.parser import parse_file

    with warnings.catch_warnings():
        # The content shows whether it is one object or a workspace, whatever the file is called.
        warnings.filterwarnings("ignore", message="Unknown file type|Wrong ext")
        warnings.filterwarnings("error", message="Exception while decoding")
        parsed = parse_file(file)
        # R before 3.5 does not record the encoding.
        content = _RObject(parsed.object, encoding or parsed.extra.encoding or "utf-8")
        try:
            return _frame(_chosen_table(file, content, table), blanks)
        except UserWarning as error:
            raise wrong_encoding(file, content.encoding) from error


def _chosen_table(file: Path, content: _RObject, table: str | None) -> _RObject:
    objects = content.named_parts if content.kind == "LIST" else {file.stem: content}
    tables = {name: each for name, each in objects.items() if "data.frame" in each.attribute("class")}
    if not tables:
        raise DataError(f"{file.name} holds no data frame. Make one with as.data.frame() in R, and save that.")
    if table is None and len(tables) > 1:
        raise DataError(f"{file.name} has several tables. Choose one of {listing(tables)} with sheet= (--sheet).")
    if table is not None and table not in tables:
        raise DataError(f"{file.name} has no data frame named {table!r}. {suggestion(table, tables)}")
    return tables[table or next(iter(tables))]


def _frame(table: _RObject, blanks: MissingValues | None) -> pd.DataFrame:
    names = list(map(str, table.attribute("names")))
    if not names:
        return pd.DataFrame()
    if len(set(names)) < len(names):
        raise DataError("The data frame has two columns of one name. Give each its own name.")
    columns, codes, questions = [], {}, {}
    if table.attributes["row.names"].kind == "STR":
        columns.append(pd.Series(table.attribute("row.names"), name="rownames"))
    for name, column in zip(names, table.elements):
        values, codes[name] = with_labels(_cells(name, column), _labels(column), _missing_ranges(column), blanks)
        columns.append(values)
        if texts := column.attribute("label"):
            questions[name] = str(texts[0])
    frame = pd.concat(columns, axis=1)
    frame.attrs = {"codes": {name: coding for name, coding in codes.items() if coding}, "questions": questions}
    return frame


def _cells(name: str, column: _RObject) -> pd.Series:
    # R's scale() gives a matrix of one column, which will do.
    if column.kind == "VEC" or column.attribute("dim")[1:] not in ([], [1]):
        raise DataError(f"Column {name!r} holds a list or a matrix. Spread it over columns in R, or drop it.")
    classes = column.attribute("class")
    if "factor" in classes:
        return pd.Series(_factor(column), name=name)
    cells = pd.Series(column.values, name=name)
    if "Date" in classes:
        return _dates(cells, "D")
    if "POSIXct" in classes:
        return _on_local_clock(_dates(cells, "s"), column.attribute("tzone"))
    if "integer64" in classes:
        return _long_integers(cells)
    return cells.infer_objects()


def _is_labelled(column: _RObject) -> bool:
    classes = column.attribute("class")
    return not _LABELLED_CLASSES.isdisjoint(classes) and "factor" not in classes


def _labels(column: _RObject) -> dict[Any, str]:
    if not (_is_labelled(column) and "labels" in column.attributes):
        return {}
    pairs = zip(column.attribute("labels"), column.attributes["labels"].attribute("names"))
    return {code: tidy_text(text) for code, text in pairs if text and not pd.isna(code)}


def _missing_ranges(column: _RObject) -> list[dict[str, Any]]:
    if not _is_labelled(column):
        return []
    ranges = [{"lo": code, "hi": code} for code in column.attribute("na_values")]
    if ends := column.attribute("na_range"):
        ranges.append({"lo": ends[0], "hi": ends[1]})
    return ranges


def _factor(column: _RObject) -> pd.Categorical:
    """R sorts levels by default, so any other order was meant, unless it jumbles a known scale."""
    levels, places = pd.Index(column.attribute("levels")), np.ma.filled(column.values, 0) - 1
    labels = levels.dropna().tolist()
    scale = list(word_scores(labels))
    is_jumbled = [label for label in labels if label in scale] not in (scale, scale[::-1])
    is_ordered = "ordered" in column.attribute("class") or not (are_alphabetical(labels) or is_jumbled)
    return pd.Categorical(levels.array.take(places, allow_fill=True), labels, ordered=is_ordered)


def _dates(numbers: pd.Series, unit: str) -> pd.Series:
    # In R, the earliest of no dates is infinite.
    return pd.to_datetime(numbers.where(np.isfinite(numbers)), unit=unit)


def _on_local_clock(utc: pd.Series, zones: list[str]) -> pd.Series:
    """The times as R prints them. Without a known time zone they stay in UTC."""
    if zones and zones[0]:
        with contextlib.suppress(ZoneInfoNotFoundError):
            return utc.dt.tz_localize("UTC").dt.tz_convert(zones[0]).dt.tz_localize(None)
    return utc


def _long_integers(cells: pd.Series) -> pd.Series:
    """The package bit64 keeps each integer's bits in a float, and the lowest integer stands for NA."""
    integers = cells.to_numpy(np.float64).view(np.int64)
    return pd.Series(pd.arrays.IntegerArray(integers, integers == np.iinfo(np.int64).min), name=cells.name)
