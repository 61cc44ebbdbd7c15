"""The cells that mean no answer, and the count of them for the data summary."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.data.coding.answers import (
    MISSING_MARKERS,
    Key,
    Label,
    answer_key,
    answer_label,
    holds_scalars,
    markers_in,
)
from bayesmix.data.frames import Name, column, file_codes, match_columns, with_columns
from bayesmix.errors import DataError, counted, suggestion

type Codes = Iterable[object] | str | float | None
type MissingCodes = Codes | Mapping[Any, Codes]
type Declared = tuple[tuple[Name, tuple[Label, ...]], ...]


class MissingValues:
    """The user's `missing` and `keep` options, with a tally of the cells that were read as missing.

    `among_words` counts, for each column of words, the cells that read "NA", which may have been a word too.
    """

    def __init__(self, missing: MissingCodes, keep: Mapping[str, Sequence[str]] | None = None) -> None:
        self.keep, self.among_words = keep or {}, Counter[Hashable]()
        self._declared = {str(name): _described(codes) for name, codes in by_column(missing).items()}
        self._patterns = [name for name in self._declared if not set("*,").isdisjoint(name)]
        self._paired: set[str] = set()
        self._tally: Counter[str] = Counter()

    def declared(self, name: Hashable) -> dict[Key | None, str]:
        """The keys declared missing in a column, each with its wording for the notes."""
        patterns = (wanted for wanted in self._patterns if name in match_columns([wanted], [name]))
        return {key: text for wanted in (*patterns, str(name)) for key, text in self._declared.get(wanted, {}).items()}

    def kept(self, name: Hashable) -> list[str]:
        return [
            text for wanted, texts in self.keep.items() if name in match_columns([wanted], [name]) for text in texts
        ]

    def markers(self, name: Hashable, cells: pd.Series, people: np.ndarray) -> frozenset[str]:
        """The texts that mean no value in a column, given its distinct cells. Among numbers, none is kept."""
        kept, is_na = self.kept(name), cells.isin(["NA"]).to_numpy()
        if not (kept or is_na.any()):
            return MISSING_MARKERS
        keys = set(map(answer_key, cells.head(100))) - {None, *self.declared(name)}
        if keys and all(isinstance(key, float) for key in keys):
            return MISSING_MARKERS
        if "NA" not in kept:
            self.among_words[name] += int(people[is_na].sum())
        return MISSING_MARKERS.difference(kept)

    def count(self, description: str, n_cells: int) -> None:
        self._tally[description] += int(n_cells)

    def blanked(self, values: pd.Series) -> pd.Series:
        """The column with its markers and declared codes made missing."""
        self.count("blank", values.isna().sum())
        return self.without_declared(values, {})

    def without_declared(self, values: pd.Series, codes: Mapping[Label, Label]) -> pd.Series:
        """The column less what is declared, where a label is also declared by its code among a file's `codes`."""
        declared = self.declared(values.name)
        for label, code in codes.items():
            if (key := answer_key(code)) in declared:
                self._paired |= {declared[key], declared.setdefault(answer_key(label), declared[key])}
        return self.without_codes(self.without_words(values, declared))

    def without_codes(self, values: pd.Series) -> pd.Series:
        """A numeric column with its declared codes made missing; any other as it is."""
        if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values):
            for key, description in self.declared(values.name).items():
                if isinstance(key, float) and (found := values.isin([key])).any():
                    self.count(description, found.sum())
                    values = values.mask(found)
        return values

    def without_words(self, values: pd.Series, declared: Mapping[Key | None, str]) -> pd.Series:
        """A text, mixed or categorical column with its markers and declared values made missing."""
        if values.dtype.kind != "O" or pd.api.types.infer_dtype(values) == "boolean":
            return values
        if not holds_scalars(values):
            return values
        absent, people = [], values.value_counts(sort=False)
        markers = self.markers(values.name, people.index.to_series(), people.to_numpy()) & markers_in(values)
        for value, n_cells in people.items():
            if isinstance(value, str) and (text := value.strip()) in markers:
                self.count(repr(text) if text else "blank", n_cells)
            elif declared and (key := answer_key(value)) in declared:
                self.count(declared[key], n_cells)
            else:
                continue
            absent.append(value)
        if isinstance(values.dtype, pd.CategoricalDtype):
            return values.cat.set_categories(values.cat.categories.drop(absent))
        return values.mask(values.isin(absent))

    def require_columns(self, columns: pd.Index) -> None:
        for option, wanted in (("missing", self._declared), ("keep", self.keep)):
            if absent := [name for name in match_columns(wanted, columns) if name not in columns]:
                name = absent[0]
                raise DataError(f"{option}= names the column {name!r}, which is absent. {suggestion(name, columns)}")

    def notes(self) -> list[str]:
        found = [f"{what} ({counted(n_cells, 'cell')})" for what, n_cells in self._tally.items() if n_cells]
        declared = dict.fromkeys(what for codes in self._declared.values() for what in codes.values())
        notes = [f"Read as missing: {', '.join(found)}."] if found else []
        if unused := [what for what in declared if not self._tally[what] and what not in self._paired]:
            notes.append(f"Declared missing, but found in no cell: {', '.join(unused)}.")
        return notes


def by_column(missing: MissingCodes) -> dict[Any, tuple[Label, ...]]:
    """The option in its general form. A name may be a pattern, and a plain list stands under "*"."""
    stated = missing if isinstance(missing, Mapping) else {"*": missing}
    return {name: labels for name, codes in stated.items() if (labels := as_labels(codes))}


def kept_markers(keep: MissingCodes) -> dict[str, list[str]]:
    """The option `keep` of `read`, by column."""
    stated: Mapping[Any, Any] = keep if isinstance(keep, Mapping) else {"*": keep or ()}
    listed = {name: [texts] if isinstance(texts, str) else np.ravel(texts).tolist() for name, texts in stated.items()}
    if odd := [text for texts in listed.values() for text in texts if not text or text not in MISSING_MARKERS]:
        raise ValueError(
            f"read keeps {odd[0]!r} anyway. Its keep= is for texts such as 'NA'; give others to the model."
        )
    if several := [texts for texts in listed.values() if len(set(texts)) > 1]:
        raise ValueError(f"keep= takes one such text for a column, not {several[0]!r}. Rename the others.")
    return {str(name): texts for name, texts in listed.items() if texts}


def as_labels(codes: Codes) -> tuple[Label, ...]:
    listed = codes if isinstance(codes, Iterable) and not isinstance(codes, str) else [codes]
    return tuple(answer_label(code) for code in listed if answer_key(code) is not None)


def _described(codes: Codes) -> dict[Key, str]:
    return {key: repr(code) for code in as_labels(codes) if (key := answer_key(code)) is not None}


def declared_in(frame: pd.DataFrame, missing: MissingCodes, items: Sequence[Name]) -> Declared:
    """Each column's codes. Lists and patterns reach the items alone; any other column has to be named."""
    found: dict[Name, dict[Label, None]] = {}
    for wanted, codes in by_column(missing).items():
        names = match_columns([wanted], items)
        if not set(names) <= set(items):
            names = match_columns([wanted], frame.columns)
        keys = set(map(answer_key, codes))
        # A column that `read` has split is there only as its boxes.
        if wanted in frame.attrs.get("split", ()):
            names = [name for name in items if str(name).startswith(f"{wanted} - ")]
        for name in names:
            # A label and its code are one answer, whichever of them a later file holds.
            pairs = [pair for pair in file_codes(frame, name).items() if not keys.isdisjoint(map(answer_key, pair))]
            found.setdefault(name, {}).update(dict.fromkeys([*codes, *(form for pair in pairs for form in pair)]))
    return tuple((name, tuple(codes)) for name, codes in found.items())


def with_those_read(frame: pd.DataFrame, declared: Declared, names: Sequence[Name]) -> Declared:
    """Add the codes that `read` made missing in these columns, which new data may still hold."""
    found = dict(declared)
    for wanted, codes in frame.attrs.get("missing", {}).items():
        for name in filter(set(names).__contains__, match_columns([wanted], names)):
            found[name] = tuple(dict.fromkeys([*found.get(name, ()), *codes]))
    return tuple(found.items())


def codes_of(declared: Declared, names: Iterable[Name]) -> tuple[Label, ...]:
    """Every code that is declared for one of these columns."""
    by_name = dict(declared)
    return tuple(dict.fromkeys(code for name in names for code in by_name.get(name, ())))


def without_declared(frame: pd.DataFrame, declared: Declared, notes: list[str] | None = None) -> pd.DataFrame:
    """The table with those codes made missing, in the columns that it has."""
    blanks = MissingValues(dict(declared))
    names = [name for name, _ in declared if name in frame.columns]
    columns = {name: blanks.without_declared(column(frame, name), file_codes(frame, name)) for name in names}
    if notes is not None:
        notes += blanks.notes()
    return with_columns(frame, columns)
