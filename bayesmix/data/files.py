"""Data files as people export them, read into a DataFrame that says what was done to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from bayesmix.data import qualtrics
from bayesmix.data.cells import typed_table
from bayesmix.data.headers import Records, find_table, refuse_rows_of_no_respondent
from bayesmix.data.labelled import read_labelled
from bayesmix.data.missing import MissingCodes, MissingValues
from bayesmix.data.output import PathLike
from bayesmix.data.records import sheet_records, text_records
from bayesmix.errors import DataError, require_choice, require_count

_FORMATS = {
    "text": (".csv", ".tsv", ".tab", ".txt", ".dat", ""),
    "Excel": (".xlsx", ".xlsm"),
    "SPSS": (".sav", ".zsav"),
    "Stata": (".dta",),
    "Parquet": (".parquet", ".pq"),
}
_DEFAULT_ENCODING = "utf-8-sig"


def read(
    path: PathLike,
    *,
    missing: MissingCodes = (),
    encoding: str = _DEFAULT_ENCODING,
    sheet: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, SPSS, Stata or Parquet file, or a Qualtrics export.

    Parameters
    ----------
    missing : codes or words that mean no answer, for every column or as {column: [...]}.
    encoding : of a text file, such as "cp1252" or "utf-16".
    sheet : the name of an Excel sheet, needed if several hold tables.
    separator, decimal : of a text file, needed only if the file does not show them.
    header_row : the line that holds the column names, counted from 1.

    The result's `attrs["notes"]` says what was skipped or read as missing, `attrs["codes"]` holds
    the codes of labelled answers, and `attrs["questions"]` any question texts.
    """
    file = Path(path).expanduser()
    kind = _format_of(file)
    if decimal is not None:
        require_choice("decimal", decimal, [".", ","])
    if header_row is not None:
        require_count("header_row", header_row)
    if sheet is not None and kind != "Excel":
        raise DataError(f"{file.name} is not an Excel file, so it has no sheet {sheet!r}. Leave out sheet=.")
    notes: list[str] = []
    blanks = MissingValues(missing)
    if kind == "text":
        records, separator = text_records(file, encoding, separator)
        frame = _from_records(records, header_row, separator, decimal, blanks, notes)
    elif kind == "Excel":
        with _refusing_damage(file, kind):
            records = sheet_records(file, sheet, notes)
        frame = _from_records(records, header_row, None, decimal, blanks, notes)
    else:
        with _refusing_damage(file, kind):
            if kind == "Parquet":
                frame = _read_parquet(file, blanks)
            else:
                frame = read_labelled(file, kind, None if encoding == _DEFAULT_ENCODING else encoding, blanks)
        frame = qualtrics.without_previews(frame, notes, by_code=False)
    if frame.empty:
        raise DataError(f"{file.name} has no rows of data. Export it again.")
    blanks.require_columns(frame.columns)
    frame = frame.reset_index(drop=True)
    frame.attrs["notes"] = notes + blanks.notes()
    return frame


def _format_of(file: Path) -> str:
    if file.is_dir():
        raise IsADirectoryError(f"{file} is a folder. Name the data file in it.")
    if not file.exists():
        raise FileNotFoundError(f"There is no file {file}.")
    if file.stat().st_size == 0:
        raise DataError(f"{file.name} is empty. Export it again.")
    for kind, suffixes in _FORMATS.items():
        if file.suffix.lower() in suffixes:
            return kind
    raise DataError(
        f"{file.name} is not in a format that can be read. Save it as .csv, .tsv, .xlsx, .sav, .dta or .parquet."
    )


@contextmanager
def _refusing_damage(file: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (DataError, MemoryError, PermissionError, ImportError):
        raise
    # The libraries raise zip, XML, key and value errors alike for a damaged file.
    except Exception as error:
        cause = " ".join(str(error).split())[:120].rstrip(".")
        raise DataError(
            f"{file.name} cannot be read as {kind} ({cause}). It may be cut short, protected by a password "
            "or in another format. Export it again."
        ) from error


def _from_records(
    records: Records,
    header_row: int | None,
    separator: str | None,
    decimal: str | None,
    blanks: MissingValues,
    notes: list[str],
) -> pd.DataFrame:
    table = find_table(records, header_row, notes)
    table, questions = qualtrics.without_extra_headers(table, notes)
    table = qualtrics.without_previews(table, notes, by_code=bool(questions))
    refuse_rows_of_no_respondent(table, blanks)
    if questions and separator == ",":
        # Qualtrics writes decimal points, and "1,2" for two ticked boxes.
        decimal = decimal or "."
    frame = typed_table(table, separator, decimal, blanks, notes)
    if questions:
        frame.attrs["questions"] = questions
    return frame


def _read_parquet(file: Path, blanks: MissingValues) -> pd.DataFrame:
    frame = pd.read_parquet(file)
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    for position in range(frame.shape[1]):
        frame.isetitem(position, blanks.blanked(frame.iloc[:, position]))
    return frame
