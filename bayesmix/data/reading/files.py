"""Data files as people export them, read into a DataFrame that says what was done to it."""

import codecs
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from bayesmix.data.coding.missing import MissingCodes, MissingValues, by_column, kept_markers
from bayesmix.data.coding.scale_words import despite_alphabet
from bayesmix.data.coding.scales import Order, in_given_order
from bayesmix.data.coding.ticks import Split, Ticks, as_boxes, named
from bayesmix.data.frames import PathLike
from bayesmix.data.reading import qualtrics
from bayesmix.data.reading.cells import typed_table
from bayesmix.data.reading.delimited import DelimitedText
from bayesmix.data.reading.headers import Header, Records, find_header, named_table, refuse_rows_of_no_respondent
from bayesmix.data.reading.labelled import read_labelled
from bayesmix.data.reading.r import read_r
from bayesmix.data.reading.sheets import sheet_records
from bayesmix.errors import DataError, listing, require_choice, require_count

_FORMATS = {
    "text": (".csv", ".tsv", ".tab", ".txt", ".dat", ""),
    "Excel": (".xlsx", ".xlsm"),
    "SPSS": (".sav", ".zsav"),
    "SPSS portable": (".por",),
    "Stata": (".dta",),
    "SAS": (".sas7bdat",),
    "SAS transport": (".xpt",),
    "R": (".rds", ".rda", ".rdata"),
    "Parquet": (".parquet", ".pq"),
}
# The formats in which each option means something.
_TAKEN_BY = {
    "encoding": ("text", "SPSS", "Stata", "SAS", "SAS transport", "R"),
    "sheet": ("Excel", "R"),
    "separator": ("text",),
    **dict.fromkeys(("decimal", "header_row", "names"), ("text", "Excel")),
}
_DEFAULT_ENCODING = "utf-8-sig"


def read(
    path: PathLike,
    *,
    missing: MissingCodes = (),
    keep: MissingCodes = (),
    encoding: str = _DEFAULT_ENCODING,
    sheet: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    names: Sequence[str] | None = None,
    order: Order = (),
    ticks: Ticks = False,
    split: Split = (),
    as_written: bool = False,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, SPSS, Stata, SAS, R or Parquet file, or a Qualtrics or SurveyMonkey export.

    Args:
        path: the file.
        missing: codes or words that mean no answer, for every column or as {column: [...]}.
        keep: texts such as "NA" that are answers, for every column of words or as {column: [...]}.
        encoding: of a text file, such as "cp1252" or "utf-16".
        sheet: the name of an Excel sheet or of an R data frame, needed if the file has several tables.
        separator, decimal: of a text file, needed only if the file does not show them.
        header_row: the line that holds the column names, counted from 1.
        names: the column names of a file that has none, such as Mplus's.
        order: answers from lowest to highest, for every column that holds them or as {column: [...]}.
        ticks: columns in which blank means not ticked; True for all that hold one answer among blanks.
        split: columns whose cells list ticked boxes, as in "Cat;Dog", or {column: [its boxes]}.
        as_written: the same rows with no cell recoded or made missing, to write back beside results.

    Returns:
        A DataFrame. Its `attrs["notes"]` says what was skipped or read as missing, `attrs["codes"]` holds the codes of
        labelled answers, and `attrs["questions"]` any question texts.

    Example:
        >>> path = bm.simulate.wellbeing_file("survey.sav")
        >>> data = bm.read(path, missing=["No answer"])
        >>> data.attrs["questions"]["q1"], data["q1"].cat.categories[0]
        ('I worry about tests', 'Never')
    """
    file = Path(path).expanduser()
    kind = _format_of(file)
    if decimal is not None:
        require_choice("decimal", decimal, [".", ","])
    if header_row is not None:
        require_count("header_row", header_row)
    stated_encoding = None if encoding == _DEFAULT_ENCODING else encoding
    layout = {"separator": separator, "decimal": decimal, "header_row": header_row, "names": names}
    for option, value in {"encoding": stated_encoding, "sheet": sheet, **layout}.items():
        if value is not None and kind not in _TAKEN_BY[option]:
            raise DataError(f"{file.name} is read as {kind}, where {option}={value!r} has no effect. Leave it out.")
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise DataError(f"There is no text encoding {encoding!r}. Try 'utf-8', 'cp1252' or 'utf-16'.") from None
    notes: list[str] = []
    declared = MissingValues(missing, kept_markers(keep))
    # In a tick box a blank is an answer, so declared codes must stay apart from blanks until the boxes are read.
    blanks = MissingValues((), declared.keep) if ticks or split else declared
    recoding = None if as_written else blanks
    if kind in ("text", "Excel"):
        if isinstance(names, str):
            names = names.replace(",", " ").split()
        given = None if names is None else list(map(str, names))
        if kind == "text":
            text = DelimitedText.open(file, encoding, separator)
            head, separator = text.head(), text.separator
            header = find_header(head, header_row, given, text.may_have_row_names, notes)
            table, parsed_mark = text.table(head, header, decimal, as_written)
        else:
            with _refusing_damage(file, kind):
                records = sheet_records(file, sheet, notes)
            header = find_header(records, header_row, given, False, notes)
            table, parsed_mark, separator = _sheet_table(records, header), "", None
        table = qualtrics.without_previews(named_table(table, header, notes), notes, by_code=bool(header.questions))
        refuse_rows_of_no_respondent(table, declared)
        # Qualtrics writes decimal points, and "1,2" for two ticked boxes.
        decimal = decimal or ("." if header.questions and separator == "," else None)
        lists = named(split, table.columns)
        frame = typed_table(table, separator, decimal, parsed_mark, lists, recoding, notes)
        frame.attrs = {"questions": header.questions} if header.questions else {}
        if header.has_row_names and not as_written:
            frame = frame.set_index(frame.columns[0]).rename_axis(None)
    else:
        with _refusing_damage(file, kind):
            if kind == "Parquet":
                frame = _read_parquet(file, recoding)
            elif kind == "R":
                frame = read_r(file, sheet, stated_encoding, recoding)
            else:
                frame = read_labelled(file, kind, stated_encoding, recoding)
        frame = qualtrics.without_previews(frame, notes, by_code=False).reset_index(drop=True)
    if frame.empty:
        raise DataError(f"{file.name} has no rows of data. Export it again.")
    if as_written:
        return frame
    declared.require_columns(frame.columns)
    if declared.keep:
        frame.attrs["keep"] = sorted({text for texts in declared.keep.values() for text in texts})
    if among_words := {name: n_cells for name, n_cells in blanks.among_words.items() if n_cells}:
        frame.attrs["read_na"] = among_words
    if ticks or split:
        frame = as_boxes(frame, ticks, split, declared, notes)
    frame = in_given_order(frame, order, notes) if order else frame
    if scrambled := [name for name, coding in frame.attrs.get("codes", {}).items() if despite_alphabet(list(coding))]:
        notes.append(f"The codes of {listing(scrambled, 3)} only follow the alphabet, so their scale's order is used.")
    if codes := by_column(missing):
        frame.attrs["missing"] = codes
    frame.attrs["notes"] = notes + declared.notes()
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
        f"{file.name} is not in a format that can be read. Save it as .csv, .xlsx, .sav, .dta, .xpt, .rds or .parquet."
    )


@contextmanager
def _refusing_damage(file: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (DataError, MemoryError, PermissionError, ImportError):
        raise
    # The libraries raise zip, XML, key and value errors alike for a damaged file.
    except Exception as error:
        cause = " ".join(str(error).split())[:120].rstrip(".") or type(error).__name__
        remedy = "Save the data frame alone, with saveRDS()." if kind == "R" else "Export it again."
        raise DataError(
            f"{file.name} cannot be read as {kind} ({cause}). It may be cut short, protected by a password "
            f"or in another format. {remedy}"
        ) from error


def _sheet_table(records: Records, header: Header) -> pd.DataFrame:
    rows = {line: [None if cell == "" else cell for cell in row] for line, row in records.items()}
    body = pd.DataFrame.from_dict(rows, orient="index", dtype=object).loc[header.last_line + 1 :]
    if len(header.names) != body.shape[1]:
        raise DataError(f"names= has {len(header.names)} names, but the sheet has {body.shape[1]} columns.")
    return body


def _read_parquet(file: Path, blanks: MissingValues | None) -> pd.DataFrame:
    frame = pd.read_parquet(file)
    # Integers with a blank among them come as floats, in which long IDs would run together.
    if long := [name for name, values in frame.select_dtypes(float).items() if values.abs().max() >= 2**53]:
        frame[long] = pd.read_parquet(file, dtype_backend="numpy_nullable")[long]
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    for position in range(frame.shape[1]):
        values = frame.iloc[:, position]
        frame.isetitem(position, blanks.blanked(values) if blanks else values)
    return frame
