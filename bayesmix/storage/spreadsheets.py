"""Tables written for spreadsheets, in which a user's text never becomes a formula."""

import datetime
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.data.frames import Table, as_frame
from bayesmix.errors import DataError, require_choice
from bayesmix.storage.output import PathLike, replacing

_FORMULA_START = re.compile(r'[\s"]*[=+\-@]|\t')
# Where Excel's separator is a semicolon, it starts a cell after each of these, even inside a quoted text.
_CELL_BREAK = re.compile(r"(?<=[;\n\r])")
_NUMBER = re.compile(r" *[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)? *")
_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS, _EXCEL_DIGITS = 1_048_576, 16_384, 32_767, 15


def write(table: Table, path: PathLike, *, index: bool = False) -> None:
    """Write a .csv, .tsv or .xlsx file, whole or not at all. Nothing is rounded.

    Example:
        >>> bm.write(bm.datasets.load("carcinoma"), "ratings.xlsx")
    """
    table, suffix = as_frame(table), Path(path).suffix.lower()
    require_choice("The file's extension", suffix, [".csv", ".tsv", ".xlsx"])
    with replacing(path) as scratch:
        if suffix == ".xlsx":
            _write_workbook(_flat(table, index), scratch)
        else:
            text = _delimited(_flat(table, index), "," if suffix == ".csv" else "\t")
            # Excel takes a file for UTF-8 only if it starts with a byte-order mark.
            scratch.write_text(text, encoding="utf-8-sig", newline="")


def csv_text(table: pd.DataFrame, index: bool = False) -> str:
    """The table as `write` puts it in a .csv file, without the byte-order mark."""
    return _delimited(_flat(table, index), ",")


def _flat(table: pd.DataFrame, index: bool) -> pd.DataFrame:
    """The table under one row of names, its index as leading columns if it is wanted."""
    names = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else name for name in table.columns]
    flat = table.set_axis(names, axis=1).reset_index(drop=True)
    if index:
        for level, name in enumerate(table.index.names):
            flat.insert(level, "" if name is None else name, table.index.get_level_values(level), True)
    return flat


def _delimited(table: pd.DataFrame, separator: str) -> str:
    safe = table.set_axis([_neutralised(name) for name in table.columns], axis=1)
    for position, (_, values) in enumerate(table.items()):
        if pd.api.types.is_float_dtype(values):
            # Blanks make whole numbers floats; an ID of 12 must not come back as 12.0.
            seen = values.dropna()
            if ((seen.abs() < 2**53) & (seen == seen.round())).all():
                safe.isetitem(position, values.astype("Int64"))
        elif values.dtype.kind not in "iubM":
            safe.isetitem(position, pd.Series([_neutralised(value) for value in values], dtype=object))
    return safe.to_csv(index=False, sep=separator, lineterminator="\n")


def _neutralised(value: object) -> object:
    if not isinstance(value, str):
        return value
    return "".join(f"'{piece}" if _is_formula(piece) else piece for piece in _CELL_BREAK.split(value))


def _is_formula(text: str) -> bool:
    return bool(_FORMULA_START.match(text)) and not _NUMBER.fullmatch(text.rstrip(";\n\r"))


def _write_workbook(table: pd.DataFrame, file: Path) -> None:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    if len(table) >= _EXCEL_ROWS or table.shape[1] > _EXCEL_COLUMNS:
        raise DataError(f"Excel cannot hold {len(table):,} rows by {table.shape[1]:,} columns. Write a .csv file.")
    for name, values in table.items():
        if values.dtype.kind == "O" and any(len(str(value)) > _EXCEL_CHARACTERS for value in values):
            raise DataError(f"Column {name!r} holds a text too long for an Excel cell. Write a .csv file.")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")

    def typed(text: str, data_type: str) -> Any:
        cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\N{REPLACEMENT CHARACTER}", text))
        cell.data_type = data_type
        return cell

    def cell_of(value: Any) -> Any:
        if pd.api.types.is_scalar(value) and pd.isna(value):
            return None
        if isinstance(value, np.number | np.bool_):
            value = value.item()
        if isinstance(value, float) and math.isfinite(value):
            # openpyxl would write 16 digits, one too few to give the same float back.
            return typed(repr(value), "n")
        if isinstance(value, int) and abs(value) < 10**_EXCEL_DIGITS:
            return value
        if isinstance(value, datetime.date | datetime.time) and getattr(value, "tzinfo", None) is None:
            return value
        return typed(str(value), "s")

    sheet.append([cell_of(name) for name in table.columns])
    for row in table.itertuples(index=False, name=None):
        sheet.append([cell_of(value) for value in row])
    book.save(file)
