"""Raw cells to typed columns: numbers in either decimal style, with IDs left as text."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesmix.data.missing import MissingValues
from bayesmix.errors import DataError

_OTHER_MARK = {".": ",", ",": "."}
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"
# Text that would not survive as a number: 007, +4420..., 12E4 and more digits than a float holds.
_IDENTIFIER = r"0[0-9]+|\+[0-9]{7,}|[0-9]+[eE][0-9]+|-?[0-9]{16,}"


def _number_pattern(mark: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{_OTHER_MARK[mark]}{_SPACES}][0-9]{{3}})+"
    return f"[+-]?(?:(?:[0-9]+|{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"


@dataclass(frozen=True)
class _Column:
    """A column as its distinct cells, and which of the text cells are numbers under each decimal mark."""

    values: pd.Series
    codes: np.ndarray
    cells: np.ndarray
    texts: pd.Series
    fits: dict[str, pd.Series]

    @classmethod
    def of(cls, values: pd.Series) -> "_Column":
        codes, distinct = pd.factorize(values.to_numpy())
        texts = pd.Series({at: cell for at, cell in enumerate(distinct) if isinstance(cell, str)}, dtype="str")
        texts = texts.str.replace("\N{MINUS SIGN}", "-")
        fits = {mark: texts.str.fullmatch(_number_pattern(mark)) for mark in _OTHER_MARK}
        return cls(values, codes, distinct, texts, fits)

    @property
    def marks(self) -> list[str]:
        """The decimal marks under which every text is a number."""
        return [mark for mark, fits in self.fits.items() if fits.all()]

    @property
    def marked(self) -> pd.Series:
        return self.texts[self.texts.str.contains("[.,]")]

    @property
    def may_list_choices(self) -> bool:
        """Whether every comma could separate two ticked boxes, as in 1,3."""
        pairs = self.marked.str.extract("^([1-9][0-9]?),([1-9][0-9]?)$").astype(float)
        return bool((pairs[0] < pairs[1]).all())

    def ambiguity(self) -> DataError:
        at = self.marked.index[0]
        return DataError(
            f"Line {self.values.index[self.codes == at][0]} holds {self.cells[at]!r} in column "
            f"{self.values.name!r}, which can be read in two ways. Name the file's decimal mark: "
            "decimal=',' or decimal='.' (--decimal)."
        )

    def numbers(self, mark: str) -> pd.Series:
        plain = self.texts.str.replace(f"[{_OTHER_MARK[mark]}{_SPACES}]", "", regex=True).str.replace(",", ".")
        cells = np.append(self.cells, np.nan)
        cells[self.texts.index.to_numpy(dtype=int)] = plain.to_numpy()
        return pd.Series(cells.astype(float)[self.codes], name=self.values.name)


def typed_table(
    table: pd.DataFrame, separator: str | None, decimal: str | None, blanks: MissingValues, notes: list[str]
) -> pd.DataFrame:
    """Columns of numbers as numbers and all others as they are. The separator is None for Excel."""
    columns = [_Column.of(blanks.without_words(values)) for _, values in table.items()]
    commas_may_be_lists = separator in (",", None)
    shown = {
        column.marks[0]
        for column in columns
        if len(column.marks) == 1 and not (commas_may_be_lists and column.may_list_choices)
    }
    file_mark = decimal or (next(iter(shown)) if len(shown) == 1 else None)
    typed, with_commas = [], 0
    for column in columns:
        mark = decimal or _decimal_mark(column, file_mark, separator)
        numeric = all(isinstance(cell, str | int | float) for cell in column.cells)
        if numeric and mark in column.marks and not column.texts.str.fullmatch(_IDENTIFIER).any():
            values = blanks.without_codes(column.numbers(mark))
            whole = ((values % 1 == 0) & (values.abs() < 2**53)).all()
            typed.append(values.astype("int64") if whole else values)
            with_commas += mark == "," and not column.marked.empty
        else:
            typed.append(_as_written(column, (decimal or file_mark) == "," or separator == ";"))
    if with_commas:
        notes.append("Read commas in numbers as decimal marks.")
    return pd.concat(typed, axis=1)


def _decimal_mark(column: _Column, file_mark: str | None, separator: str | None) -> str:
    """The mark that the column shows, or else the rest of the file."""
    if not column.marks or column.marked.empty or column.marks == ["."]:
        return "."
    if column.marks == [","] and not (separator in (",", None) and column.may_list_choices):
        return ","
    if file_mark is not None:
        return file_mark
    # 1.234 has its usual meaning, except among semicolons, which go with decimal commas.
    if separator != ";" and not column.marked.str.contains(",").any():
        return "."
    raise column.ambiguity()


def _as_written(column: _Column, decimal_commas: bool) -> pd.Series:
    cells = np.append(column.cells, np.nan)
    numeric = column.fits[","]
    if decimal_commas and numeric.mean() > 0.5 and not column.texts[~numeric].str.contains("[0-9]").any():
        # Numbers with a stray word: make the word the only thing that a model has to complain of.
        simple = column.texts[column.texts.str.fullmatch("[+-]?[0-9]+,[0-9]+")]
        cells[simple.index.to_numpy(dtype=int)] = simple.str.replace(",", ".").to_numpy()
    return pd.Series(cells[column.codes], name=column.values.name).infer_objects()
