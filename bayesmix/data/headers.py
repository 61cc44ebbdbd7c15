"""Where the table is among a file's rows: its header, and rows that are no respondent's."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

import pandas as pd

from bayesmix.data.answers import answer_key, tidy_text
from bayesmix.data.missing import MissingValues, counted
from bayesmix.errors import DataError, listing

type Row = list[Any]
type Records = dict[int, Row]

_SAMPLE_ROWS = 200
_NUMERAL = re.compile(r"[+-]?\d[\d.,\s]*")
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean):?", re.IGNORECASE)


def find_table(records: Records, header_row: int | None, notes: list[str]) -> pd.DataFrame:
    """The raw cells under the header, indexed by line number. An empty cell is ""."""
    filled = [line for line, row in records.items() if row.count("") < len(row)]
    if not filled:
        raise DataError("The file is empty. Export it again.")
    if header_row is None:
        header_row = _find_header({line: records[line] for line in filled[:_SAMPLE_ROWS]})
    elif header_row not in filled:
        raise DataError(f"Line {header_row} is empty, so it holds no column names. header_row counts from 1.")
    if n_titles := filled.index(header_row):
        notes.append(f"Skipped {counted(n_titles, 'title row')} above the column names on line {header_row}.")
    names = [tidy_text(str(cell)) for cell in records[header_row]]
    n_named = max(_filled(names)) + 1
    # A line without separators is no respondent, unless the table has one column and needs none.
    body = {
        line: row for line, row in records.items() if line > header_row and (len(names) == 1 or row not in ([], [""]))
    }
    if n_trailing := sum(line > filled[-1] and len(row) > 1 for line, row in body.items()):
        notes.append(f"Skipped {counted(n_trailing, 'empty row')} below the table.")
    body = {line: row for line, row in body.items() if line <= filled[-1]}
    for line, row in body.items():
        if len(row) != len(names):
            if _filled(row) and (len(row) < n_named or _filled(row[len(names) :])):
                raise DataError(
                    f"Line {line}, starting {str(row[0])[:40]!r}, has {counted(len(row), 'cell')}, but "
                    f"the header on line {header_row} has {n_named}. Correct or delete it (the file may "
                    "be cut short), or give separator= or header_row=."
                )
            body[line] = (row + [""] * len(names))[: len(names)]
    table = pd.DataFrame(list(body.values()), index=list(body), columns=range(len(names)), dtype=object)
    used = [position for position, name in enumerate(names) if name or (table[position] != "").any()]
    return table[used].set_axis([names[position] or f"Unnamed: {position}" for position in used], axis=1)


def _filled(row: Row) -> set[int]:
    return {position for position, cell in enumerate(row) if cell != ""}


def _is_number(cell: object) -> bool:
    return not isinstance(cell, str) or isinstance(answer_key(cell), float) or bool(_NUMERAL.fullmatch(cell))


def _recurs(row: Row, position: int, below: Sequence[Row]) -> bool:
    key = answer_key(row[position])
    return any(position < len(other) and answer_key(other[position]) == key for other in below)


def _answer_share(row: Row, below: Sequence[Row]) -> float:
    """The share of a row's cells that look like answers: numbers, or words found again in their column."""
    others = [other for other in below if other != row]
    cells = _filled(row)
    return sum(_is_number(row[at]) or _recurs(row, at, others) for at in cells) / len(cells)


def _find_header(sample: Records) -> int:
    """The line of the first row that is not a title, export details or a row of group names."""
    rows = list(sample.values())
    counts = sorted(len(_filled(row)) for row in rows)
    # Not the very fullest row, which may be one with a stray separator.
    fullest = counts[-2] if len(counts) > 3 and counts[-1] > 2 * counts[-2] - 1 else counts[-1]
    for position, (line, row) in enumerate(sample.items()):
        below = rows[position + 1 :]
        if below and len(_filled(row)) < fullest:
            # R and pandas leave the first name blank above their row labels.
            over_row_labels = row[0] == "" and len(_filled(row)) == fullest - 1 and below[0][0] != ""
            sparse = len(_filled(row)) <= fullest / 2
            fuller = next((other for other in below if len(_filled(other)) > len(_filled(row))), None)
            over_names = fuller is not None and not _answer_share(fuller, below)
            if not over_row_labels and (sparse or over_names):
                continue
        if _answer_share(row, below) > 0.5 and not _is_numbered_header(row, below):
            raise DataError(
                f"Line {line} looks like answers, not column names: {listing(row, 4)}. Add a row of names "
                f"above it, or say which line holds them, such as header_row={line} (--header-row)."
            )
        break
    return line


def _is_numbered_header(row: Row, below: Sequence[Row]) -> bool:
    """Whether the names are numbers that count up, such as item numbers or years."""
    keys = {at: key for at, cell in enumerate(row) if isinstance(key := answer_key(cell), float)}
    values = list(keys.values())
    counting = len(values) > 1 and all(after == before + 1 for before, after in zip(values, values[1:]))
    return counting and not all(_recurs(row, at, below) for at in keys)


def refuse_rows_of_no_respondent(table: pd.DataFrame, blanks: MissingValues) -> None:
    """Refuse a second header, a repeated header or a row of totals, which would count as a person."""
    if len(table) < 3:
        return
    first, *below = table.head(_SAMPLE_ROWS).to_numpy().tolist()
    judged = {}
    for position, cell in enumerate(first):
        key = answer_key(cell)
        if key is None or key in blanks.declared(table.columns[position]):
            continue
        answers = [row[position] for row in below if answer_key(row[position]) is not None]
        if answers and (all(map(_is_number, answers)) or len(set(answers)) <= len(answers) / 5):
            judged[position] = not _is_number(cell) and not _recurs(first, position, below)
    foreign = [first[position] for position, is_foreign in judged.items() if is_foreign]
    if len(foreign) >= 2 and len(foreign) > len(judged) / 2:
        raise DataError(
            f"Line {table.index[0]} looks like a second header, not answers: {listing(foreign, 3)}. "
            f"Delete it; if it holds the column names, give header_row={table.index[0]}; if its words mean "
            "no answer, list them in missing=."
        )
    repeated = table.index[(table.to_numpy() == table.columns.to_numpy()).all(axis=1)]
    if len(repeated) and not all(map(_is_number, table.columns)):
        raise DataError(f"Line {repeated[0]} repeats the column names, as in files joined together. Delete it.")
    last = table.iloc[-1].tolist()
    for position in islice(sorted(_filled(last)), 2):
        label = str(last[position])
        alone = (table.iloc[:, position] == label).sum() == 1
        if _SUMMARY.fullmatch(label) and alone and any(map(_is_number, last)):
            raise DataError(f"Line {table.index[-1]} is a summary ({label!r}), not a respondent. Delete it.")
