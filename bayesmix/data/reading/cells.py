"""Raw cells to typed columns: numbers in either decimal style, with IDs left as text."""

import re
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesmix.data.coding.answers import MISSING_MARKERS, answer_key
from bayesmix.data.coding.missing import MissingValues
from bayesmix.errors import DataError

_OTHER_MARK = {".": ",", ",": "."}
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"
# Text that would not survive as a number: 007, +4420..., 12E4 and more digits than a float holds.
_IDENTIFIER = r"0[0-9]+|\+[0-9]{7,}|[0-9]+[eE][0-9]+|-?[0-9]{16,}"
_PLAIN_NUMBER = re.compile("-?[0-9]+([.,][0-9]+)?([eE][+-]?[0-9]+)?")
_MOST_BOXES = 20


def _number_pattern(mark: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{_OTHER_MARK[mark]}{_SPACES}][0-9]{{3}})+"
    return f"[+\N{MINUS SIGN}-]?(?:(?:[0-9]+|{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"


@dataclass(frozen=True)
class _Column:
    """A column as its distinct `cells`, and each row's place among them (-1 if it is empty).

    `n_rows` is the number of rows that have one of the cells.
    """

    values: pd.Series
    codes: np.ndarray
    cells: pd.Series
    n_rows: int = 0

    @classmethod
    def of(cls, values: pd.Series, blanks: MissingValues | None) -> "_Column":
        """Without `blanks`, markers such as NA stay as they are."""
        if isinstance(values.dtype, pd.CategoricalDtype):
            codes, distinct = values.array.codes, values.cat.categories
        elif values.dtype == "str":
            codes, distinct = np.where(values.isna(), -1, np.arange(len(values))), values.array
        else:
            codes, distinct = pd.factorize(values)
        cells, people = pd.Series(distinct), np.bincount(codes + np.intp(1), minlength=len(distinct) + 1)
        cells = _where(cells.str.strip() if cells.dtype == "str" else cells, people[1:] > 0)
        if blanks is not None:
            blanks.count("blank", people[0])
            declared = blanks.declared(values.name)
            markers = blanks.markers(values.name, cells, people[1:][cells.index])
            absent = cells.isin(markers) | (cells.map(answer_key).isin(declared) if declared else False)
            for at, cell in cells[absent].items():
                blanks.count(declared.get(answer_key(cell), repr(cell) if cell else "blank"), people[at + 1])
            cells = _where(cells, ~absent)
        return cls(values, codes, cells, int(people[1:][cells.index].sum()))

    @cached_property
    def texts(self) -> pd.Series:
        texts = self.cells if self.cells.dtype == "str" else self.cells[[type(cell) is str for cell in self.cells]]
        return texts.astype("str")

    @cached_property
    def marks(self) -> list[str]:
        """The decimal marks under which every text is a number."""
        # The first few settle it for a column of words.
        parts = self.texts.head(20), self.texts
        return [mark for mark in _OTHER_MARK if all(part.str.fullmatch(_number_pattern(mark)).all() for part in parts)]

    @cached_property
    def marked(self) -> pd.Series:
        return self.texts[self.texts.str.contains("[.,]")]

    @cached_property
    def _pairs(self) -> pd.DataFrame:
        """The two sides of each comma, if all could be the numbers of two ticked boxes, as in 1,3."""
        pair = "([1-9][0-9]?),([1-9][0-9]?)"
        is_paired = self.marks == [","] and self.marked.str.fullmatch(pair).all()
        if not is_paired:
            return pd.DataFrame()
        return self.marked.head(10_000).str.extract(pair).astype(float)

    def may_list_choices(self, separator: str | None) -> bool:
        """Among commas and in Excel, decimal commas are rare. Elsewhere the cells must look more like boxes."""
        if self._pairs.empty:
            return False
        first, second = self._pairs[0], self._pairs[1]
        if separator in (",", None):
            return bool((first < second).all())
        alone = set(pd.to_numeric(self.texts.drop(self.marked.index), errors="coerce"))
        are_halves = (second == 5).all() and (len(second) > 1 or 5 not in alone)
        if are_halves or max(second.max(), *alone, 0) > _MOST_BOXES or 0 in alone or (first == second).any():
            return False
        return bool((first < second).all() and len({*first, *alone}) > 1) or {*first, *second} <= alone

    def ambiguity(self) -> DataError:
        at, name = self.marked.index[0], self.values.name
        boxes = "" if self._pairs.empty else f" If it lists ticked boxes, pass split=[{name!r}] (--split)."
        return DataError(
            f"Line {self.values.index[self.codes == at][0]} holds {self.cells[at]!r} in column {name!r}, which can "
            f"be read in two ways. Name the file's decimal mark: decimal=',' or decimal='.' (--decimal).{boxes}"
        )

    def numbers(self, mark: str) -> pd.Series:
        """The number in each of the cells."""
        plain = self.texts.str.replace(f"^[+]|[{_OTHER_MARK[mark]}{_SPACES}]", "", regex=True).str.replace(",", ".")
        read = plain.str.replace("\N{MINUS SIGN}", "-").astype("float64[pyarrow]").astype(float)
        return read if len(read) == len(self.cells) else pd.concat([read, self.cells.drop(read.index).astype(float)])

    def spread(self, cells: pd.Series) -> pd.Series:
        """The whole column from a value for each of the cells."""
        if len(cells) == len(self.codes) and self.values.dtype == "str":
            return cells.rename(self.values.name)
        by_code = cells.reindex(range(int(self.codes.max(initial=-1)) + 1))
        if cells.dtype.kind in "if":
            is_complete = self.n_rows == len(self.codes)
            # The last place serves the code -1.
            lookup = np.append(by_code.to_numpy(), np.nan)
            lookup = np.nan_to_num(lookup).astype(cells.dtype) if is_complete else lookup
            return pd.Series(lookup.take(self.codes), name=self.values.name, copy=False)
        return pd.Series(by_code.array.take(self.codes, allow_fill=True), name=self.values.name, copy=False)


def _where(cells: pd.Series, wanted: np.ndarray | pd.Series) -> pd.Series:
    # A column of IDs has a cell for every row, and loses none.
    return cells if wanted.all() else cells[wanted]


def plain_decimal_marks(sample: Iterable[str]) -> str:
    """The marks under which a column's first cells are surely measurements, so that pandas may read it as numbers."""
    texts = set(sample) - MISSING_MARKERS
    if not all(map(_PLAIN_NUMBER.fullmatch, texts)) or any(map(re.compile(_IDENTIFIER).fullmatch, texts)):
        return ""
    marks = "".join(mark for mark in _OTHER_MARK if all(map(re.compile(_number_pattern(mark)).fullmatch, texts)))
    # Whole numbers of one length may be IDs, of which later ones start with 0.
    are_whole = all(text.lstrip("-").isdigit() for text in texts) and len(set(map(len, texts))) > 1
    return marks if len(marks) == 1 or are_whole else ""


def typed_table(
    table: pd.DataFrame,
    separator: str | None,
    decimal: str | None,
    parsed_mark: str,
    lists: Collection[Hashable],
    blanks: MissingValues | None,
    notes: list[str],
) -> pd.DataFrame:
    """Columns of numbers as numbers and all others as they are.

    The separator is None for Excel. `parsed_mark` is the decimal mark of columns that are numbers already, and
    `lists` are the columns that list ticked boxes. Without `blanks`, cells stay as written unless that loses nothing.
    """
    columns = {
        at: _Column.of(values, blanks) for at, (_, values) in enumerate(table.items()) if values.dtype.kind == "O"
    }
    judged = [column for column in columns.values() if column.values.name not in lists]
    shown = {column.marks[0] for column in judged if len(column.marks) == 1 and not column.may_list_choices(separator)}
    shown |= set(parsed_mark)
    file_mark = decimal or (next(iter(shown)) if len(shown) == 1 else None)
    typed, with_commas = [], parsed_mark == ","
    for at, (name, values) in enumerate(table.items()):
        if (column := columns.get(at)) is None:
            values = values.reset_index(drop=True)
            typed.append(_narrowed(values if blanks is None else blanks.blanked(values)))
            continue
        mark = "" if name in lists else decimal or _decimal_mark(column, file_mark, separator)
        has_commas = mark == "," and mark in column.marks and not column.marked.empty
        if _is_numeric(column, mark) and (blanks or has_commas or column.texts.str.fullmatch("-?[0-9]+").all()):
            values = column.spread(_narrowed(column.numbers(mark)))
            typed.append(blanks.without_codes(values) if blanks and not column.marked.empty else values)
            with_commas |= has_commas
        else:
            mends = blanks is not None and name not in lists and (file_mark == "," or separator == ";")
            typed.append(column.spread(_with_points(column) if mends else column.cells).infer_objects())
    if with_commas:
        notes.append("Read commas in numbers as decimal marks.")
    return pd.concat(typed, axis=1)


def _is_numeric(column: _Column, mark: str) -> bool:
    others = column.cells.drop(column.texts.index) if len(column.texts) < len(column.cells) else ()
    are_numbers = mark in column.marks and all(isinstance(cell, int | float) for cell in others)
    return are_numbers and not column.texts.str.fullmatch(_IDENTIFIER).any()


def _narrowed(values: pd.Series) -> pd.Series:
    """Whole numbers without blanks as integers."""
    numbers = values.to_numpy()
    is_whole = all(((part == np.rint(part)) & (np.abs(part) < 2**53)).all() for part in (numbers[:20], numbers))
    return values.astype("int64") if is_whole and len(values) else values


def _decimal_mark(column: _Column, file_mark: str | None, separator: str | None) -> str:
    """The mark that the column shows, or else the rest of the file."""
    if not column.marks or column.marked.empty or column.marks == ["."]:
        return "."
    if column.marks == [","] and not column.may_list_choices(separator):
        return ","
    # Other columns' decimal commas do not show that this one has no ticks.
    if file_mark is not None and not (file_mark == "," and column.may_list_choices(";")):
        return file_mark
    # 1.234 has its usual meaning, except among semicolons, which go with decimal commas.
    if separator != ";" and not column.marked.str.contains(",").any():
        return "."
    raise column.ambiguity()


def _with_points(column: _Column) -> pd.Series:
    """Decimal commas with a stray word, changed so that the word is the only thing a model has to complain of."""
    texts = column.texts
    numeric = texts.str.fullmatch(_number_pattern(","))
    if numeric.mean() <= 0.5 or texts[~numeric].str.contains("[0-9]").any():
        return column.cells
    if _Column(column.values, column.codes, texts[numeric]).may_list_choices(";"):
        return column.cells
    simple = texts[texts.str.fullmatch("[+-]?[0-9]+,[0-9]+")]
    return column.cells.mask(column.cells.index.isin(simple.index), simple.str.replace(",", "."))
