"""Draws summarised as the tables that users read."""

import numpy as np
import pandas as pd

from bayesmix.core.block import Listing
from bayesmix.display import Section, number

INTERVAL = (0.025, 0.975)
SUMMARY_COLUMNS = ["estimate", "sd", "lower", "upper"]
_LISTING_TITLES = {
    "thresholds": "Thresholds, common to the classes",
    "tails": "Degrees of freedom",
    "associations": "Associations within a class, as log odds ratios",
    "direct_effects": "Direct effects, in log odds or in the item's units",
}


def summarise(draws: np.ndarray) -> dict[str, np.ndarray]:
    """Mean, SD and 95% interval over the first axis, flattened. A single draw is a point estimate."""
    flat = draws.reshape(len(draws), -1)
    if len(flat) == 1:
        return dict(zip(SUMMARY_COLUMNS, [flat[0], *np.full((3, flat.shape[1]), np.nan)]))
    return dict(
        zip(
            SUMMARY_COLUMNS,
            [flat.mean(axis=0), flat.std(axis=0, ddof=1), *np.quantile(flat, INTERVAL, axis=0)],
        )
    )


def by_class_and_label(draws: np.ndarray, classes: pd.Index, labels: dict[str, list]) -> pd.DataFrame:
    """A long table of draws x classes x labels, whose leading columns are `class` and those of `labels`."""
    repeated = {name: pd.Series(values * len(classes), dtype=object).infer_objects() for name, values in labels.items()}
    return pd.DataFrame({"class": classes.repeat(draws.shape[-1]), **repeated, **summarise(draws)})


def crossed(draws: np.ndarray, *axes: pd.Index) -> pd.DataFrame:
    """A long table of draws x those axes, with a column for each axis."""
    return pd.MultiIndex.from_product(axes).to_frame(index=False).assign(**summarise(draws))


def listed(listing: Listing) -> pd.DataFrame:
    return pd.DataFrame(listing.labels, columns=list(listing.columns)).assign(**summarise(listing.values))


def titled(listings: dict[str, pd.DataFrame]) -> list[Section]:
    """For reading, without the columns that are blank."""
    shown = {name: table.loc[:, (table.notna() & (table != "")).any()] for name, table in listings.items()}
    return [part for name, table in shown.items() for part in (_LISTING_TITLES.get(name, name), table)]


def marked(marks: pd.Series) -> list[Section]:
    """A sentence for each class."""
    sentences = [f"Class {name} is marked by {own}." for name, own in marks.items() if own]
    return ["\n".join(sentences)] if sentences else []


def wide(table: pd.DataFrame, across: str) -> pd.DataFrame:
    """A long table with a column for each value of `across`, each cell an estimate with its interval, for reading."""

    def cell(estimate: float, lower: float, upper: float) -> str:
        return number(estimate) + ("" if np.isnan(lower) else f" [{number(lower)}, {number(upper)}]")

    parts = dict(list(table.groupby(across, sort=False)))
    columns = {name: list(map(cell, own["estimate"], own["lower"], own["upper"])) for name, own in parts.items()}
    labels = next(iter(parts.values())).drop(columns=[across, *SUMMARY_COLUMNS]).map(str)
    return pd.DataFrame(columns, index=labels.set_index(list(labels)).index).rename_axis(columns=across)


def log_odds_table(draws: np.ndarray, classes: pd.Index, terms: list[str], reference: int) -> pd.DataFrame:
    """Multinomial coefficients (draws x classes x terms) against the class at position `reference`."""
    contrasts = np.delete(draws - draws[:, [reference]], reference, axis=1)
    return with_odds_ratios(by_class_and_label(contrasts, classes.delete(reference), {"term": terms}))


def with_odds_ratios(table: pd.DataFrame) -> pd.DataFrame:
    with np.errstate(over="ignore"):
        odds = np.exp(table[["estimate", "lower", "upper"]].to_numpy())
    return table.assign(odds_ratio=odds[:, 0], odds_ratio_lower=odds[:, 1], odds_ratio_upper=odds[:, 2])
