"""The cells of a file that mean no answer, and the count of them for the data summary."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping

import pandas as pd

from bayesmix.data.answers import MISSING_MARKERS, Key, answer_key, answer_label
from bayesmix.errors import DataError, suggestion

type Codes = Iterable[object] | str | float | None
type MissingCodes = Codes | Mapping[str, Codes]


class MissingValues:
    """The user's `missing` option, with a tally of the cells that were read as missing."""

    def __init__(self, missing: MissingCodes) -> None:
        by_column = missing if isinstance(missing, Mapping) else {None: missing}
        self._declared = {name: _described(codes) for name, codes in by_column.items()}
        self._tally: Counter[str] = Counter()

    def declared(self, name: Hashable) -> dict[Key, str]:
        """The keys declared missing in a column, each with its wording for the notes."""
        return self._declared.get(None, {}) | self._declared.get(name, {})

    def count(self, description: str, n_cells: int) -> None:
        self._tally[description] += int(n_cells)

    def blanked(self, values: pd.Series) -> pd.Series:
        """The column with its markers and declared codes made missing."""
        self.count("blank", values.isna().sum())
        return self.without_codes(self.without_words(values))

    def without_codes(self, values: pd.Series) -> pd.Series:
        """A numeric column with its declared codes made missing; any other as it is."""
        if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values):
            for key, description in self.declared(values.name).items():
                if isinstance(key, float) and (found := values.isin([key])).any():
                    self.count(description, found.sum())
                    values = values.mask(found)
        return values

    def without_words(self, values: pd.Series) -> pd.Series:
        """A text, mixed or categorical column with its markers and declared values made missing."""
        if not pd.api.types.infer_dtype(values).startswith(("string", "mixed", "categorical")):
            return values
        if not values.dropna().head(1).map(pd.api.types.is_scalar).all():
            return values
        declared = self.declared(values.name)
        absent = []
        for value, n_cells in values.value_counts(sort=False).items():
            if isinstance(value, str) and (text := value.strip()) in MISSING_MARKERS:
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
        for name in self._declared:
            if name is not None and name not in columns:
                raise DataError(f"missing= names the column {name!r}, which is absent. {suggestion(name, columns)}")

    def notes(self) -> list[str]:
        found = [f"{what} ({counted(n_cells, 'cell')})" for what, n_cells in self._tally.items() if n_cells]
        declared = dict.fromkeys(what for codes in self._declared.values() for what in codes.values())
        notes = [f"Read as missing: {', '.join(found)}."] if found else []
        if unused := [what for what in declared if not self._tally[what]]:
            notes.append(f"Declared missing, but found in no cell: {', '.join(unused)}.")
        return notes


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _described(codes: Codes) -> dict[Key, str]:
    listed = codes if isinstance(codes, Iterable) and not isinstance(codes, str) else [codes]
    return {key: repr(answer_label(code)) for code in listed if (key := answer_key(code)) is not None}
