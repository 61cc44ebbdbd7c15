"""R's .rds and .rda files: a data frame with its factors, dates and haven's value labels."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.data.coding.answers import tidy_text
from bayesmix.data.coding.missing import MissingValues
from bayesmix.data.coding.scale_words import are_alphabetical
from bayesmix.data.coding.scales import word_scores
from bayesmix.data.reading.labelled import with_labels
from bayesmix.errors import DataError, listing, suggestion


@dataclass(frozen=True)
class _Described:
    """A column or a data frame's columns, with R's attributes."""

    content: Any
    attributes: Mapping[str, Any]


class _Table(_Described):
    pass


def read_r(file: Path, table: str | None, encoding: str | None, blanks: MissingValues | None) -> pd.DataFrame:
    """The data frame of that name, or else the only one. Without `blanks`, no value is made missing."""
    import rdata

    constructors: dict[Any, Any] = {"data.frame": _Table, "haven_labelled": _Described, "factor": _factor}
    constructors |= {"Date": partial(_dates, "D"), "POSIXct": partial(_dates, "s")}
    with warnings.catch_warnings():
        # A tibble is read as the data frame that it also is. Any other warning means that text was lost.
        warnings.filterwarnings("error", message="Exception while decoding")
        warnings.filterwarnings("ignore", message="Missing constructor|Unknown encoding|Unknown file type|Wrong ext")
        read = rdata.read_rds if (is_single := file.suffix.lower() == ".rds") else rdata.read_rda
        found = read(file, constructor_dict=constructors, default_encoding=encoding)
    objects = {file.stem: found} if is_single else found
    tables = {str(name): each for name, each in objects.items() if isinstance(each, _Table)}
    if not tables:
        raise DataError(f"{file.name} holds no data frame. Make one with as.data.frame() in R, and save that.")
    if table is None and len(tables) > 1:
        raise DataError(f"{file.name} has several tables. Choose one of {listing(tables)} with sheet= (--sheet).")
    if table is not None and table not in tables:
        raise DataError(f"{file.name} has no data frame named {table!r}. {suggestion(table, tables)}")
    return _frame(tables[table or next(iter(tables))], blanks)


def _frame(table: _Table, blanks: MissingValues | None) -> pd.DataFrame:
    if len(table.content) != len(table.attributes["names"]):
        raise DataError("The data frame has two columns of one name. Give each its own name.")
    row_names, codes, questions = table.attributes["row.names"], {}, {}
    columns = [pd.Series(row_names, name="rownames")] if row_names.dtype.kind == "U" else []
    for name, cells in zip(map(str, table.content), table.content.values()):
        attributes = cells.attributes if isinstance(cells, _Described) else {}
        cells = cells.content if isinstance(cells, _Described) else cells
        # R's scale() gives a matrix of one column.
        cells = np.ravel(cells) if getattr(cells, "shape", ())[1:] == (1,) else cells
        if isinstance(cells, list | Mapping | _Described) or np.ndim(cells) != 1:
            raise DataError(f"Column {name!r} holds a list or a matrix. Spread it over columns in R, or drop it.")
        # rdata gives numbers with their names, but text without.
        stated: Any = attributes.get("labels")
        named = zip(stated.values.tolist(), stated["dim_0"].values.tolist()) if hasattr(stated, "dims") else ()
        labels = {code: tidy_text(text) for code, text in named if not pd.isna(code)}
        spans = [(code, code) for code in attributes.get("na_values", ())] + [attributes.get("na_range", ())]
        ranges = [{"lo": span[0], "hi": span[1]} for span in spans if len(span)]
        values, codes[name] = with_labels(pd.Series(cells, name=name).infer_objects(), labels, ranges, blanks)
        columns.append(values)
        if "label" in attributes:
            questions[name] = str(attributes["label"][0])
    frame = pd.concat(columns, axis=1)
    frame.attrs = {"codes": {name: coding for name, coding in codes.items() if coding}, "questions": questions}
    return frame


def _factor(codes: np.ndarray, attributes: Mapping[str, Any]) -> pd.Categorical:
    """R sorts levels by default, so any other order was meant, unless it jumbles a known scale."""
    levels, places = pd.Index(attributes["levels"].tolist()), np.ma.filled(codes, 0) - 1
    labels = levels.dropna().tolist()
    scale = list(word_scores(labels))
    is_jumbled = [label for label in labels if label in scale] not in (scale, scale[::-1])
    is_ordered = "ordered" in attributes["class"] or not (are_alphabetical(labels) or is_jumbled)
    return pd.Categorical(levels.array.take(places, allow_fill=True), labels, ordered=is_ordered)


def _dates(unit: str, numbers: np.ndarray, _: Mapping[str, Any]) -> pd.Series:
    return pd.to_datetime(pd.Series(numbers), unit=unit)
