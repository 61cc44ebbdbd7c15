"""A result's DataFrame as a table for a reader: words for headings, and each estimate with its interval."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.display import class_name, fixed, has_labels, is_chance, number, probability
from bayesmix.results import tables
from bayesmix.results.withheld import WITHHELD
from bayesmix.selection.comparing.table import LOWER_IS_BETTER, TITLES
from bayesmix.typesetting.table import Table

type Namer = Callable[[Any], str]

_WORDS = TITLES | {
    "n": "N",
    "sd": "SD",
    "df": "df",
    "df_residual": "Denominator df",
    "p": "p",
    "g2": "G²",
    "x2": "X²",
    "free": "Free items",
    "entropy": "Entropy",
    "p_adjusted": "Adjusted p",
    "chi_square_p": "Chi-square p",
    "n_classes": "Classes",
    "score_diff": "Score less the classes'",
    "aic_diff": "AIC less the classes'",
    "abic_diff": "aBIC less the classes'",
    "item_a": "Item",
    "item_b": "Other item",
    "bic_gain": "Fall in BIC",
    "model_share": "Estimated share",
    "modal_share": "Share assigned",
    "modal_count": "People assigned",
    "avepp": "Mean probability",
    "occ": "Odds of correct classification",
    "probability_positive": "Probability above zero",
    "step": "Waves",
    "from": "From class",
    "to": "To class",
    "a": "Method",
    "b": "Other method",
}
_ITEM_COLUMNS = ("item", "other_item", "item_a", "item_b")
_DECIMALS = {
    **dict.fromkeys(("loglik", *LOWER_IS_BETTER, "score", "score_diff", "aic_diff", "abic_diff", "bic_gain"), 1),
    "R-hat": 3,
    "entropy": 3,
}
_LABELS = ("class", "against", "group", "upper_class", "wave", "step", "from", "to", "category", "trait")
_PROBABILITIES = ("model_share", "modal_share", "avepp", "probability")
NO_FIGURE = "–"
_MERGED = ("sd", "lower", "upper", "boundary")


def words(name: object) -> str:
    text = str(name).replace("_", " ")
    return _WORDS.get(str(name), text[:1].upper() + text[1:])


def estimates(table: pd.DataFrame, is_probability: Any = False, across: str | None = None) -> list[str]:
    """An estimate of NaN is one that is withheld. A column `fixed` marks those that the model sets to 0 or 1."""
    cells = tables.cells(table, is_probability, tables.decimals_by_row(table, across, 2))
    if "fixed" in table:
        cells = [
            f"{value:.0f} (fixed)" if is_fixed else cell
            for cell, value, is_fixed in zip(cells, table["estimate"], table["fixed"])
        ]
    return [cell or NO_FIGURE for cell in cells]


def odds_ratios(table: pd.DataFrame) -> list[str]:
    """With more decimals where a small unit, such as a dollar, leaves the ratio near 1."""
    ratios = table[["odds_ratio", "odds_ratio_lower", "odds_ratio_upper"]].set_axis(
        ["estimate", "lower", "upper"], axis=1
    )
    decimals = tables.decimals_by_row(ratios - 1, None, 2).clip(2)

    def text(value: float, places: int) -> str:
        if value < 0.005:
            return "<0.01"
        return ">1000" if value > 1000 else fixed(value, places)

    def cell(ratio: str, low: str, high: str) -> str:
        return f"{ratio} [{low}, {high}]" if low else ratio

    shown = ([text(value, places) for value in row] for row, places in zip(ratios.to_numpy(), decimals))
    marks = np.where(table.get("boundary", np.zeros(len(table))), "†", "")
    return [cell(*figures) + mark for figures, mark in zip(shown, marks)]


def assembled(title: str, columns: Sequence[tuple[str, Sequence[str], bool]], notes: Sequence[str] = ()) -> Table:
    """From each column's heading, cells and whether it holds words. A label that repeats the one above is left out."""
    headings, cells, are_worded = zip(*columns)
    full_rows = list(zip(*cells))
    rows = list(map(list, full_rows))
    # The innermost label is always written.
    n_outer = max(_n_leading(are_worded[:-1]) - 1, 0)
    for row, above in zip(rows[1:], full_rows):
        n_same = _n_leading(label == before for label, before in zip(row[:n_outer], above))
        row[:n_same] = [""] * n_same
    figures = [cell for column, is_worded in zip(cells, are_worded) if not is_worded for cell in column]
    notes = list(filter(None, notes))
    if any(cell.endswith("†") for cell in figures):
        notes.append(tables.ON_BOUNDARY)
    if NO_FIGURE in figures:
        notes.append(f"{NO_FIGURE} {WITHHELD}")
    return Table(title, headings, rows, notes, frozenset(np.flatnonzero(are_worded).tolist()))


def _n_leading(conditions: Iterable[bool]) -> int:
    return len(list(itertools.takewhile(bool, conditions)))


def listed(
    title: str,
    frame: pd.DataFrame,
    label_of: Namer = str,
    notes: Sequence[str] = (),
    *,
    quantity: str = "Estimate",
    is_probability: bool = False,
    level: float = tables.LEVEL,
) -> Table:
    """A row for each of the frame's. `quantity` heads its estimates."""
    frame = frame.reset_index(names=frame.index.name or "", allow_duplicates=True) if has_labels(frame) else frame
    interval = f" [{tables.percent(level)} interval]" if frame.get("lower", pd.Series()).notna().any() else ""
    quantiles = dict(zip(("lower", "upper"), map(tables.percent, tables.ends(level))))
    columns: list[tuple[str, Sequence[str], bool]] = []
    for name, values in frame.items():
        if name == "estimate":
            columns.append((quantity + interval, estimates(frame, is_probability), False))
        elif name == "odds_ratio":
            columns.append((f"Odds ratio{interval}", odds_ratios(frame), False))
        elif not (str(name).startswith("odds_ratio") or (name in _MERGED and "estimate" in frame)):
            columns.append((quantiles.get(str(name), words(name)), *_column(str(name), values, label_of)))
    return assembled(title, [column for column in columns if any(column[1])] or columns, notes)


def _column(name: str, values: pd.Series, label_of: Namer) -> tuple[list[str], bool]:
    """The cells, and whether they hold words."""
    if name in _ITEM_COLUMNS:
        return list(map(label_of, values.tolist())), True
    if values.dtype.kind == "b":
        return ["Yes" if value else "No" for value in values], False
    if values.dtype.kind not in "iuf" or name in _LABELS:
        return ["" if pd.isna(value) else str(value) for value in values.tolist()], True
    values = values.astype(float)
    if is_chance(name) or name in _PROBABILITIES:
        return list(map(probability, values)), False
    if name == "occ":
        return [">1000" if value > 1000 else fixed(value, 1) for value in values], False
    if name in _DECIMALS:
        return [fixed(value, _DECIMALS[name]) for value in values], False
    if (values.dropna() % 1 == 0).all():
        return [fixed(value, 0) for value in values], False
    if values.abs().max() < 0.1:
        return list(map(number, values)), False
    return [fixed(value, 2) for value in values], False


def by_class(
    title: str,
    table: pd.DataFrame,
    label_of: Namer = str,
    notes: Sequence[str] = (),
    *,
    is_probability: Any = True,
    across: str = "class",
    headings: dict[str, str] | None = None,
    word: str = "Class",
) -> Table:
    """A long table of estimates, with a column for each class. `headings` replace the usual ones."""
    spread, headings = tables.spread_across(table, across, estimates(table, is_probability, across)), headings or {}
    labels = spread.index.to_frame(index=False)
    columns = [
        (headings.get(str(name), words(name)), *_column(str(name), values, label_of)) for name, values in labels.items()
    ]
    columns += [(class_name(name, word), values.tolist(), False) for name, values in spread.items()]
    return assembled(title, columns, notes)


def matrix(title: str, frame: pd.DataFrame, corner: str, name: Namer, text: Namer) -> Table:
    columns = [(name(heading), list(map(text, values)), False) for heading, values in frame.items()]
    return assembled(title, [(corner, list(map(name, frame.index)), True), *columns])
