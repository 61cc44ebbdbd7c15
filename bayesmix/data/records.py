"""The raw rows of a delimited text file or an Excel sheet, each under its line number."""

import csv
import io
import re
import warnings
from collections import Counter
from itertools import islice
from pathlib import Path

from bayesmix.data.answers import answer_key
from bayesmix.data.headers import Records
from bayesmix.errors import DataError, listing, suggestion

# In order of preference: a comma that splits as evenly as another separator is a decimal comma.
_SEPARATORS = ("\t", ";", "|", ",")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_SAMPLE_CHARACTERS = 500_000


def text_records(file: Path, encoding: str, separator: str | None) -> tuple[Records, str]:
    """A text file's records, and the separator between their cells."""
    text = _decoded(file, encoding)
    if hint := _EXCEL_HINT.match(text):
        text, separator = text[hint.end() :], separator or hint[1]
    separator = _SEPARATOR_NAMES.get(separator, separator) if separator else _find_separator(text)
    if len(separator) != 1 or separator in '"\r\n':
        raise ValueError(f"separator must be one character, 'tab' or 'space', not {separator!r}.")
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    records: Records = {}
    line = 1
    try:
        for cells in reader:
            records[line] = [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"Line {line} of {file.name} has a quotation mark that is not closed at the end of its cell "
            f"({error}). Correct it, or export the file again if it was cut short."
        ) from None
    return records, separator


def _decoded(file: Path, encoding: str) -> str:
    remedy = "Save it as 'CSV UTF-8', or name its encoding, such as encoding='cp1252' or 'utf-16' (--encoding)."
    try:
        text = file.read_bytes().decode(encoding)
    except LookupError:
        raise DataError(f"There is no text encoding {encoding!r}. Try 'utf-8', 'cp1252' or 'utf-16'.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f"{file.name} is not {encoding} text (line {line}). {remedy}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise DataError(f"{file.name} is not {encoding} text: line {line} holds a NUL character. {remedy}")
    return text.removeprefix("\N{ZERO WIDTH NO-BREAK SPACE}")


def _sample(text: str, separator: str) -> list[list[str]]:
    lines = io.StringIO(text[:_SAMPLE_CHARACTERS], newline="")
    try:
        rows = list(islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), 200))
    except csv.Error:
        return []
    return [row for row in rows if "".join(row).strip()]


def _find_separator(text: str) -> str:
    """The separator that splits most records into the same number of cells."""

    def evenness(separator: str) -> int:
        widths = Counter(map(len, _sample(text, separator)))
        n_unsplit = widths.pop(1, 0)
        return max(widths.values()) if widths and widths.total() >= n_unsplit else 0

    best = max(_SEPARATORS, key=evenness)
    if evenness(best):
        first, *rest = _sample(text, best)
        # One column of decimal commas: only its name is not split.
        lone = len(first) == 1 and all(re.fullmatch(r"-?\d+(,\d+)?", best.join(row)) for row in rest)
        return ";" if lone else best
    rows = _sample(text, " ")[1:]
    numeric = [row for row in rows if sum(isinstance(answer_key(cell), float) for cell in row) > 1]
    return " " if len(numeric) > len(rows) / 2 else "\t"


def sheet_records(file: Path, sheet: str | None, notes: list[str]) -> Records:
    """The rows of the named sheet, or of the only one that holds a table."""
    import openpyxl

    with file.open("rb") as stream, warnings.catch_warnings():
        # openpyxl warns of styles and extensions that it drops, none of which is data.
        warnings.filterwarnings("ignore", module="openpyxl")
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        titles = [page.title for page in book.worksheets if sheet is not None or page.sheet_state == "visible"]
        if sheet is not None and str(sheet) not in titles:
            raise DataError(f"{file.name} has no sheet named {sheet!r}. {suggestion(sheet, titles)}")
        rows = {}
        for title in titles if sheet is None else [str(sheet)]:
            # Some programs state a wrong extent, which would cut the table short.
            book[title].reset_dimensions()
            rows[title] = [list(map(_sheet_cell, row)) for row in book[title].iter_rows(values_only=True)]
    sizes = {title: sum(len(row) - row.count("") for row in cells) for title, cells in rows.items()}
    tables = [title for title, size in sizes.items() if size >= min(max(sizes.values()) / 4, 100)]
    if len(tables) > 1 and any(sizes.values()):
        raise DataError(f"{file.name} has several tables. Choose one of {listing(tables)} with sheet= (--sheet).")
    if sum(size > 0 for size in sizes.values()) > 1:
        notes.append(f"Read the sheet {tables[0]!r}; the others hold only a few cells.")
    width = max(map(len, rows[tables[0]]), default=0)
    return {line: row + [""] * (width - len(row)) for line, row in enumerate(rows[tables[0]], start=1)}


def _sheet_cell(value: object) -> object:
    if isinstance(value, str | bool):
        return str(value).strip()
    return "" if value is None else value
