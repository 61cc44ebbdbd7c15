"""Summaries as the tables that users read."""

import numbers
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmix.display import Section, with_interval

LEVEL = 0.95
SUMMARY_COLUMNS = ["estimate", "sd", "lower", "upper"]
LISTING_TITLES = {
    "thresholds": "Thresholds, common to the classes",
    "tails": "Degrees of freedom",
    "skews": "The skew of each item's transformation, common to the classes",
    "associations": "Associations within a class, as log odds ratios",
    "direct_effects": "Direct effects, in log odds, log counts or amounts, or the item's units",
    "loadings": "Loadings, in log odds, log counts or amounts, or the item's units",
    "trait_correlations": "Correlations of the traits within a class",
    "trait_shape": "The shape of the traits",
    "places": "Each class's place on the scale",
}
ON_BOUNDARY = "† On a boundary, or not determined by the data, and so without a standard error."

type Summary = dict[str, np.ndarray]


class Titled(NamedTuple):
    """A long table to show: with a column for each value of `across`, or else with its estimates as `quantity`."""

    title: str
    table: pd.DataFrame
    across: str | None = None
    quantity: str = "Estimate"

    def sections(self) -> list[Section]:
        return [
            self.title,
            wide(self.table, self.across, "term" not in self.table) if self.across else without_blanks(self.table),
        ]


def require_level(level: object) -> None:
    if not (isinstance(level, numbers.Real) and 0 < float(level) < 1):
        raise ValueError(f"level must lie between 0 and 1, as 0.9 does for 90% intervals, not {level!r}.")


def ends(level: float) -> tuple[float, float]:
    """The quantiles at which an equal-tailed interval ends."""
    return round((1 - level) / 2, 15), round((1 + level) / 2, 15)


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def summarise(draws: np.ndarray, level: float) -> Summary:
    """Mean, SD and interval over the first axis, flattened. A single draw is a point estimate."""
    flat = draws.reshape(len(draws), -1)
    if len(flat) == 1:
        return dict(zip(SUMMARY_COLUMNS, [flat[0], *np.full((3, flat.shape[1]), np.nan)]))
    figures = [flat.mean(axis=0), flat.std(axis=0, ddof=1), *np.quantile(flat, ends(level), axis=0)]
    return dict(zip(SUMMARY_COLUMNS, figures))


def by_class_and_label(summary: Summary, classes: pd.Index, labels: dict[str, list]) -> pd.DataFrame:
    """A long table of classes x labels, whose leading columns are `class` and those of `labels`."""
    repeated = {name: pd.Series(values * len(classes), dtype=object).infer_objects() for name, values in labels.items()}
    return pd.DataFrame({"class": classes.repeat(len(next(iter(labels.values())))), **repeated, **summary})


def crossed(summary: Summary, *axes: pd.Index) -> pd.DataFrame:
    """A long table over those axes, with a column for each."""
    return pd.MultiIndex.from_product(axes).to_frame(index=False).assign(**summary)


def without_blanks(table: pd.DataFrame) -> pd.DataFrame:
    """For reading, without the columns that say nothing."""
    says = (table.notna() & (table != "")).any()
    return table.loc[:, says & ((table.columns != "boundary") | np.any(table.get("boundary", False)))]


def cells(table: pd.DataFrame, is_probability: np.ndarray | bool, decimals: np.ndarray | int = 3) -> list[str]:
    """Each row's estimate with its interval, or with the mark of `ON_BOUNDARY`."""
    marks = np.where(table.get("boundary", False), "†", "")
    rows = np.broadcast(*(table[name].to_numpy() for name in ("estimate", "lower", "upper")), is_probability, decimals)
    return [with_interval(*figures) + mark for figures, mark in zip(rows, np.broadcast_to(marks, len(table)))]  # type: ignore[misc]


def spread_across(table: pd.DataFrame, across: str, texts: list[str]) -> pd.DataFrame:
    """A long table's `texts` with a column for each value of `across`, indexed by the columns before its estimates."""
    parts = dict(list(table.assign(estimate=texts).groupby(across, sort=False)))
    labels = next(iter(parts.values())).loc[:, :"estimate"].drop(columns=[across, "estimate"]).map(str)
    columns = {name: part["estimate"].tolist() for name, part in parts.items()}
    return pd.DataFrame(columns, index=labels.set_index(list(labels)).index).rename_axis(columns=across)


def wide(table: pd.DataFrame, across: str, is_probability: np.ndarray | bool = True) -> pd.DataFrame:
    return spread_across(table, across, cells(table, is_probability, decimals_by_row(table, across, 3)))


def decimals_by_row(table: pd.DataFrame, across: str | None, usual: int) -> np.ndarray:
    """Enough for two digits of the largest figure that will share a row once the table is spread `across` a column."""
    sizes = table[["estimate", "lower", "upper"]].abs().max(axis=1)
    sizes = sizes if across is None else sizes.groupby(table.groupby(across, sort=False).cumcount()).transform("max")
    powers = np.floor(np.log10(sizes.where((sizes > 0) & np.isfinite(sizes), 1).to_numpy())).astype(int)
    return np.where(powers >= 3, usual - 2, np.clip(1 - powers, usual, 12))


def with_odds_ratios(table: pd.DataFrame) -> pd.DataFrame:
    with np.errstate(over="ignore"):
        odds = np.exp(table[["estimate", "lower", "upper"]].to_numpy())
    return table.assign(odds_ratio=odds[:, 0], odds_ratio_lower=odds[:, 1], odds_ratio_upper=odds[:, 2])
