"""What a result remembers of its predictors in order to predict: summaries, never rows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmix.data.coding.answers import answer_key
from bayesmix.data.coding.items import FEW_VALUES, Tally
from bayesmix.data.formulas.design import Design
from bayesmix.data.frames import by_text, numbers
from bayesmix.data.people.weights import RowWeights
from bayesmix.errors import DataError, suggestion

_GRID_POINTS = 25


@dataclass(frozen=True, eq=False)
class Predictors:
    """Each variable's typical value and default values; `codes` are those behind labelled answers."""

    design: Design
    typical: dict[str, Any]
    grids: dict[str, list[Any]]
    codes: dict[str, Any]

    @classmethod
    def learn(cls, design: Design, frame: pd.DataFrame, weights: np.ndarray) -> Self:
        """From the rows of an analysis, none of which lacks a variable."""
        name_of = by_text(frame.columns)
        level_sets = [set(map(answer_key, levels)) for levels in design.levels.values()]
        typical: dict[str, Any] = {}
        grids: dict[str, list[Any]] = {}
        for variable in design.variables:
            values = frame[name_of[variable]]
            if values.nunique() <= max(map(len, level_sets), default=0) or values.dtype.kind not in "iuf":
                tally = Tally.count(variable, values, RowWeights(np.ones(len(frame)), weights))
                if set(map(answer_key, tally.labels)) in level_sets or (tally.words and tally.mostly_words):
                    typical[variable] = tally.labels[tally.weights.argmax()]
                    grids[variable] = tally.labels
                    continue
            measured = numbers(frame, name_of[variable])
            typical[variable] = float(np.average(measured, weights=weights))
            grids[variable] = _numeric_grid(measured, weights)
        codes = {name: coding for name, coding in frame.attrs.get("codes", {}).items() if name in design.variables}
        return cls(design, typical, grids, codes)

    def rows(self, variable: str, values: Iterable[Any] | None, at: Mapping[str, Any]) -> tuple[list[Any], np.ndarray]:
        """The values of one variable, and their design rows with the others held fixed."""
        for name in (variable, *at):
            if str(name) not in self.typical:
                raise ValueError(f"The formula has no predictor {name!r}. {suggestion(name, self.typical)}")
        if values is None:
            values = self.grids[str(variable)]
        values = list(values) if pd.api.types.is_list_like(values) else [values]
        fixed = self.typical | {str(name): value for name, value in at.items()}
        table = pd.DataFrame(fixed | {str(variable): values})
        table.attrs["codes"] = self.codes
        matrix = self.design.matrix(table)
        if not values or np.isnan(matrix).any():
            raise DataError(f"Give at least one value of {variable!r}, and none that is missing.")
        return values, matrix


def _numeric_grid(values: np.ndarray, weights: np.ndarray) -> list[float]:
    distinct = np.unique(values)
    if len(distinct) <= FEW_VALUES:
        return distinct.tolist()
    low, high = np.quantile(values, [0.025, 0.975], weights=weights, method="inverted_cdf")
    if low == high:
        low, high = distinct[[0, -1]]
    return np.linspace(low, high, _GRID_POINTS).tolist()
