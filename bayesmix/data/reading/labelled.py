"""SPSS, Stata and SAS files: codes keep their order, labels are for display, declared codes are missing."""

import codecs
import mmap
import re
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd

from bayesmix.data.coding.answers import Label, answer_key, answer_label, tidy_text
from bayesmix.data.coding.missing import MissingValues
from bayesmix.errors import DataError

_DECLARED_IN_FILE = "values that the file declares missing"
_STATA_START, _STATA_END = b"<stata_dta>", b"</stata_dta>"
# A SAS transport file is made of records of this many bytes.
_TRANSPORT_RECORD = 80
_BEFORE_TRANSPORT_ROWS = b"HEADER RECORD*******OBS"


def read_labelled(file: Path, kind: str, encoding: str | None, blanks: MissingValues | None) -> pd.DataFrame:
    """Without `encoding`, the file's own is used. Without `blanks`, no value is made missing."""
    import pyreadstat

    if _lacks_its_end(file, kind):
        raise EOFError("its end is missing")
    options: dict[str, Any] = {"encoding": None if encoding is None else _iconv_name(encoding)}
    readers: dict[str, tuple[Any, dict[str, Any]]] = {
        "SPSS": (pyreadstat.read_sav, options | {"user_missing": True}),
        "SPSS portable": (pyreadstat.read_por, {}),
        "Stata": (pyreadstat.read_dta, options),
        "SAS": (pyreadstat.read_sas7bdat, options),
        "SAS transport": (pyreadstat.read_xport, options),
    }
    reader, keywords = readers[kind]
    try:
        raw, meta = reader(str(file), **keywords)
    except (pyreadstat.ReadstatError, UnicodeDecodeError) as error:
        if not re.search("character set|encoding|codec", str(error)):
            raise
        raise wrong_encoding(file, encoding or "the encoding that the file states") from error
    if kind == "SAS transport" and _ends_within_a_row(file, sum(meta.variable_storage_width.values())):
        raise EOFError("its last row is incomplete")
    columns, codes = [], {}
    for name, values in raw.items():
        labels = {code: tidy_text(text) for code, text in meta.variable_value_labels.get(name, {}).items()}
        labels = {code: text for code, text in labels.items() if text}
        if kind == "Stata":
            # Stata also labels its missing values .a to .z, which are already blank.
            labels = {code: text for code, text in labels.items() if not isinstance(code, str)}
            # pyreadstat gives integers with a blank among them as objects.
            values = values.infer_objects()
        values, codes[name] = with_labels(values, labels, meta.missing_ranges.get(name, []), blanks)
        columns.append(values)
    frame = pd.concat(columns, axis=1)
    frame.attrs["codes"] = {name: coding for name, coding in codes.items() if coding}
    frame.attrs["questions"] = {name: text for name, text in meta.column_names_to_labels.items() if text}
    return frame


def wrong_encoding(file: Path, encoding: str) -> DataError:
    return DataError(
        f"The text in {file.name} cannot be read as {encoding}. Name the right one, such as encoding='cp1252' "
        "(--encoding), or save the file as UTF-8."
    )


def _lacks_its_end(file: Path, kind: str) -> bool:
    """pyreadstat reads these as far as they go, and loses a SAS file's last rows or a Stata file's labels."""
    size = file.stat().st_size
    if kind == "SAS transport":
        return size % _TRANSPORT_RECORD != 0
    if kind != "Stata":
        return False
    with file.open("rb") as stream:
        # Files from before Stata 13 have no tags.
        has_tags = stream.read(len(_STATA_START)) == _STATA_START
        stream.seek(max(size - 100, 0))
        return has_tags and _STATA_END not in stream.read()


def _ends_within_a_row(file: Path, row_width: int) -> bool:
    """A SAS transport file need not say how many rows it has, but only blanks may follow the last."""
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        first_row = content.find(_BEFORE_TRANSPORT_ROWS) + _TRANSPORT_RECORD
        left_over = (len(content) - first_row) % max(row_width, 1)
        return bool(content[len(content) - left_over :].strip(b" \0"))


def with_labels(
    values: pd.Series, labels: dict[Any, str], ranges: list[Any], blanks: MissingValues | None
) -> tuple[pd.Series, dict[Label, Label]]:
    """A column of codes as its labels, with each label's code. The file declares the `ranges` missing."""
    if blanks is not None:
        values, labels = _without_missing(values, labels, ranges, blanks)
    if values.isin(labels).any():
        return _categorical(values, labels)
    if pd.api.types.is_float_dtype(values) and ((values % 1 == 0) & (values.abs() < 2**53)).all():
        values = values.astype("int64")
    return values, {}


def _iconv_name(encoding: str) -> str:
    """pyreadstat hands the name to iconv, which knows "iso8859-1" and "euc-kr" but not "latin-1" or "euc_kr"."""
    name = codecs.lookup(encoding).name.removesuffix("-sig").replace("_", "-")
    return {"mac-roman": "macintosh", "iso2022-jp": "iso-2022-jp", "iso2022-kr": "iso-2022-kr"}.get(name, name)


def _without_missing(
    values: pd.Series, labels: dict[Any, str], ranges: list[Any], blanks: MissingValues
) -> tuple[pd.Series, dict[Any, str]]:
    """The column and its labels, less what the file or the user declares missing by code or by label."""
    declared = blanks.declared(values.name)
    values = blanks.blanked(values)
    reasons = {code: declared[key] for code in labels if (key := answer_key(code)) in declared}
    for code, text in labels.items():
        key = answer_key(text)
        # A label that reads "99" is not the code 99.
        if (key is None and text not in blanks.kept(values.name)) or (isinstance(key, str) and key in declared):
            reasons[code] = repr(text) if key is None else declared[key]
    for span in ranges:
        inside = [code for code in {*labels, *values.dropna().unique()} if span["lo"] <= code <= span["hi"]]
        reasons = dict.fromkeys(inside, _DECLARED_IN_FILE) | reasons
    for code, reason in reasons.items():
        blanks.count(reason, (values == code).sum())
    return values.mask(values.isin(reasons)), {code: labels[code] for code in labels if code not in reasons}


def _categorical(values: pd.Series, labels: dict[Any, str]) -> tuple[pd.Series, dict[Label, Label]]:
    """Ordered labels in place of the codes, and each label's code."""
    codes = sorted({*labels, *values.dropna().unique()})
    shown = {code: labels.get(code, answer_label(code)) for code in codes}
    uses = Counter(map(answer_key, shown.values()))
    for code in labels:
        if uses[answer_key(labels[code])] > 1:
            shown[code] = f"{labels[code]} ({answer_label(code)})"
    positions = pd.Index(codes).get_indexer(values)
    result = pd.Categorical.from_codes(positions, list(shown.values()), ordered=True)
    return pd.Series(result, name=values.name), {shown[code]: answer_label(code) for code in sorted(labels)}
