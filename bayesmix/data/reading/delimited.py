"""Delimited text. Its first records show the layout, and pandas parses the table."""

import codecs
import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from bayesmix.data.coding.answers import MISSING_MARKERS
from bayesmix.data.reading.cells import plain_decimal_marks
from bayesmix.data.reading.headers import Header, Records, Row
from bayesmix.errors import DataError, counted

# In order of preference: a comma that splits as evenly as another separator is a decimal comma.
_SEPARATORS = "\t;|, "
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*(?=\r?\n)', re.IGNORECASE)
_HEAD_RECORDS, _HEAD_BYTES = 1000, 200_000


@dataclass(frozen=True)
class DelimitedText:
    """`content` is UTF-8 in which every line ends with a line feed."""

    name: str
    content: bytes
    separator: str

    @classmethod
    def open(cls, file: Path, encoding: str, separator: str | None) -> Self:
        content = _as_utf8(file, encoding)
        start = content[:_HEAD_BYTES].decode(errors="ignore")
        if hint := _EXCEL_HINT.match(start):
            content, separator = content[len(hint[0].encode()) :], separator or hint[1]
        separator = _SEPARATOR_NAMES.get(separator, separator) if separator else _find_separator(start)
        if len(separator.encode()) != 1 or separator in '"\r\n':
            raise ValueError(f"separator must be one ASCII character, 'tab' or 'space', not {separator!r}.")
        return cls(file.name, content, separator)

    def head(self) -> Records:
        return {line: [cell.strip() for cell in cells] for line, cells in islice(self._records(), _HEAD_RECORDS)}

    @property
    def may_have_row_names(self) -> bool:
        """R quotes its names. Among bare commas, a cell too many in every row is likelier a decimal comma."""
        return self.separator != "," or self.content.startswith(b'"')

    def table(self, head: Records, header: Header, decimal: str | None, as_text: bool) -> tuple[pd.DataFrame, str]:
        """The cells under the header by line number, and the decimal mark of any that are numbers already."""
        rows = {line: row for line, row in head.items() if line > header.last_line}
        width = max([len(header.names), *map(len, rows.values())])
        if not rows:
            return pd.DataFrame(columns=range(width)), ""
        sample = {at: {row[at] for row in rows.values() if at < len(row)} for at in range(width)}
        varied = [at for at in sample if len(head) == _HEAD_RECORDS and len(sample[at]) > len(rows) / 3]
        marks = {at: plain_decimal_marks(sample[at]) for at in varied if not as_text}
        shown = "".join(sorted({possible for possible in marks.values() if len(possible) == 1}))[:1]
        mark = decimal or shown or ("," if self.separator == ";" else ".")
        measured = [at for at in marks if mark in marks[at]]
        start = sum(map(len, islice(io.BytesIO(self.content), min(rows) - 1)))

        def parsed(measured: list[int]) -> pd.DataFrame:
            # A first row of text keeps pandas from making numbers of the categories, which would turn 007 into 7.
            lead = self.separator.join("0" if at in measured else '"text"' for at in sample)
            # A word far down a column of numbers gives it mixed types, which `typed_table` sorts out.
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                return pd.read_csv(
                    io.BytesIO(b"".join([f"{lead}\n".encode(), memoryview(self.content)[start:]])),
                    sep=self.separator,
                    header=None,
                    names=range(width),
                    # As categories, each different answer is interpreted only once.
                    dtype={at: "str" if at in varied else "category" for at in sample if at not in measured},
                    na_values={at: list(MISSING_MARKERS) if at in measured else [""] for at in sample},
                    keep_default_na=False,
                    decimal=mark,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    on_bad_lines="skip",
                ).iloc[1:]

        try:
            table = parsed(measured)
            whole = [at for at in measured if not any(mark in cell for cell in sample[at] - MISSING_MARKERS)]
            if whole and self._may_have_lost_digits(start, table[whole], table.drop(columns=measured)):
                table = parsed([at for at in measured if at not in whole])
            # Among numbers, a last respondent who is NA throughout would pass for an empty row below the table.
            if measured and table.iloc[-1].isna().all():
                table = parsed([])
        except pd.errors.ParserError as error:
            self._checked_lines(header, width)
            raise DataError(f"{self.name} cannot be read as a table ({str(error).strip()}). Export it again.") from None
        if self._is_rectangular(start, table) and width == len(header.names):
            return table.set_axis(pd.RangeIndex(min(rows), min(rows) + len(table))), shown
        lines = self._checked_lines(header, width)
        return table.set_axis(list(lines))[list(lines.values())], shown

    def _may_have_lost_digits(self, start: int, numbers: pd.DataFrame, texts: pd.DataFrame) -> bool:
        """Whether columns that begin as whole numbers go on to IDs, such as 007 or one too long for a float."""
        if any(
            values.dtype.kind not in "if" or max(values.max(), -values.min()) >= 1e15 for _, values in numbers.items()
        ):
            return True
        cells, n_padded = np.frombuffer(self.content, np.uint8, offset=max(start - 1, 0)), 0
        for at in range(0, cells.size, 2**18):
            part = cells[at : at + 2**18 + 2]
            opens = (part[:-2] == ord(self.separator)) | (part[:-2] <= ord('"'))
            pads = (part[1:-1] == ord("0")) | (part[1:-1] == ord("+"))
            n_padded += int(np.count_nonzero(opens & pads & (part[2:] - ord("0") < 10)))
        # Those in columns that stayed text are not lost.
        return bool(n_padded) and n_padded > sum(_n_padded(values) for _, values in texts.items())

    def _is_rectangular(self, start: int, table: pd.DataFrame) -> bool:
        """Whether each line was one full row. pandas fills short rows in silence, and counts no lines."""
        cells = np.frombuffer(self.content, np.uint8, offset=start)
        n_lines, n_separators = (
            sum(np.count_nonzero(cells[at : at + 2**18] == ord(mark)) for at in range(0, cells.size, 2**18))
            for mark in ("\n", self.separator)
        )
        n_extra = n_separators - len(table) * (table.shape[1] - 1)
        if n_lines == len(table) and self.content.find(b'"', start) >= 0:
            n_extra -= sum(_n_inside(values, self.separator) for _, values in table.items() if values.dtype.kind == "O")
        return n_lines == len(table) and n_extra == 0

    def _checked_lines(self, header: Header, width: int) -> dict[int, bool]:
        """Each record's line, and whether it is a row of the table. One that does not fit the header is refused."""
        n_names, lines = len(header.names), {}
        n_named = max(at for at, name in enumerate(header.names) if name) + 1
        for line, cells in self._records():
            if line <= header.last_line:
                continue
            is_short = len(cells) < n_named and "".join(cells).strip()
            if is_short or len(cells) > width or "".join(cells[n_names:]).strip():
                source = f"the header on line {header.line}" if header.line else "names="
                raise DataError(
                    f"Line {line}, starting {cells[0][:40]!r}, has {counted(len(cells), 'cell')}, but {source} has "
                    f"{n_named}. Correct or delete it (the file may be cut short), or give separator= or header_row=."
                )
            # A line without separators is no respondent, unless the table has one column and needs none.
            lines[line] = n_names == 1 or len(cells) > 1
        return lines

    def _records(self) -> Iterator[tuple[int, Row]]:
        lines = map(bytes.decode, io.BytesIO(self.content))
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise DataError(
                f"Line {line} of {self.name} has a quotation mark that is not closed at the end of its cell "
                f"({error}). Correct it, or export the file again if it was cut short."
            ) from None


def _n_padded(values: pd.Series) -> int:
    return int(values.str.match("[0+][0-9]", na=False).sum())


def _n_inside(values: pd.Series, separator: str) -> int:
    """The separators within a column's quoted cells."""
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return int(values.astype("str").str.count(re.escape(separator)).sum())
    inside = np.array([str(cell).count(separator) for cell in values.cat.categories])
    return sum(inside[code] * np.count_nonzero(values.array.codes == code) for code in np.flatnonzero(inside))


def _as_utf8(file: Path, encoding: str) -> bytes:
    remedy = "Save it as 'CSV UTF-8', or name its encoding, such as encoding='cp1252' or 'utf-16' (--encoding)."
    refusal = f"{file.name} is not {'UTF-8' if encoding == 'utf-8-sig' else encoding} text"
    try:
        content = file.read_bytes()
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f"{refusal} (line {line}). {remedy}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise DataError(f"{refusal}: line {line} holds a NUL character. {remedy}")
    # Each copy of a large file costs a good part of parsing it, so none is made without need.
    content = content if codecs.lookup(encoding).name.startswith("utf-8") else text.encode()
    if b"\r" in content:
        content = re.sub(rb"\r(?!\n)", b"\n", content)
    if not re.search(rb"[^\r\n]\r?\n\Z", content[-3:]):
        content = content.rstrip(b"\r\n") + b"\n"
    return content.removeprefix(codecs.BOM_UTF8)


def _find_separator(text: str) -> str:
    """The separator that splits most lines alike; a space only if no other does. One column gets semicolons."""
    unquoted = re.sub(r'(?<![^\s,;|])"(?:[^"]|"")*"', "quoted1", text)
    lines = [" ".join(filter(None, line.split(" "))) for line in unquoted.splitlines()[:200] if line.strip()]

    def merit(separator: str) -> tuple[bool, int]:
        split = [line for line in lines if separator in line]
        # Decimal commas in a file of one column split numbers, but no names.
        splits_names = lines[:1] == split[:1] or any(re.search(r"[^\W\d]", line) for line in split)
        # Spaces separate numbers or quoted texts; between bare words they are just spaces.
        split = [line for line in split if separator != " " or line == lines[0] or re.search(r"\d", line)]
        if not (split and splits_names and 2 * len(split) >= len(lines)):
            return False, 0
        return separator != " ", max(Counter(line.count(separator) for line in split).values())

    best = max(_SEPARATORS, key=merit)
    return best if merit(best)[1] else ";"
