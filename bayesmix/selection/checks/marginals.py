"""The shape of each continuous or count item, and what is wrong with it."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmix.data.frames import Name
from bayesmix.data.limits import FEWEST_IN_GROUP
from bayesmix.data.people.rows import Rows
from bayesmix.families.densities import DensityFamily
from bayesmix.mixture import Mixture
from bayesmix.selection.checks.residuals import Residuals

FINDINGS = {
    "overdispersion": "Within the classes, the counts of {} vary more than the model allows.",
    "underdispersion": "Within the classes, the counts of {} vary less than the model expects.",
    "skew": "The model misses the skew of {}.",
    "heavy tails": "The tails of {} are heavier than the model's.",
    "light tails": "The tails of {} are lighter than the model's.",
    "zeros": "There are more zeros in {} than the model allows.",
    "floor": "The answers to {} pile up at their floor.",
    "ceiling": "The answers to {} pile up at their ceiling.",
    "limit": "More answers to {} are at a limit than censoring explains.",
    "thin end": "Fewer answers to {} are at an end of their range than the model expects.",
}
# An item's lowest or highest value is tested if this part of its answers have it.
_LEAST_PILE = 0.02
# The z scores that show skew within classes: alone, and where another item has shown it.
_LOPSIDED, _LOPSIDED_TOO = 2.5, 1.0


class End(NamedTuple):
    """An item's lowest or highest value, which stands for all within `reach`. `kind` is the finding if it is a pile."""

    column: int
    kind: str
    value: float
    reach: float


def is_crowded(answers: np.ndarray, value: float) -> bool:
    return bool((answers == value).sum() >= max(FEWEST_IN_GROUP, _LEAST_PILE * len(answers)))


def crowded_ends(mixture: Mixture, people: Rows) -> list[End]:
    """Those that enough of these people share. Of a count, only zero is an end."""
    found, scores = [], mixture.codebook.fold(people).scores
    for family in mixture.with_free(()).families:
        if not isinstance(family, DensityFamily):
            continue
        for j, item in enumerate(family.items):
            column = family.columns.start + j
            answers = scores[~np.isnan(scores[:, column]), column]
            for kind, value in {"floor": answers.min(initial=np.inf), "ceiling": answers.max(initial=-np.inf)}.items():
                is_zero = kind == "floor" and abs(item.decode(np.array([value])).iloc[0]) < 1e-9 * item.scale
                if is_crowded(answers, value) and (is_zero or not family.is_discrete):
                    finding = "zeros" if is_zero else kind
                    if value in family.atoms(j):
                        finding = "limit"
                    reach = 0.0 if family.is_discrete or finding == "limit" else item.resolution / item.unit / 2
                    found.append(End(column, finding, value, reach))
    return found


def labels(names: list[Name], is_count: np.ndarray, ends: list[End]) -> pd.DataFrame:
    """The item and the statistic of each of `shapes`."""
    items, statistics = np.nonzero(_applies(is_count))
    kinds = np.array(["skewness", "kurtosis", "dispersion"])[statistics].tolist()
    items = np.array([*items, *(end.column for end in ends)], int)
    return pd.DataFrame({"item": pd.Index(names).take(items), "statistic": [*kinds, *(end.kind for end in ends)]})


def _applies(is_count: np.ndarray) -> np.ndarray:
    return is_count[:, None] | [True, True, False]


def shapes(residuals: Residuals, ends: list[End]) -> np.ndarray:
    """Item by item: skewness, excess kurtosis and, for a count, its dispersion. Then the share at each end."""
    parts = residuals.weights / residuals.weights.sum()
    deviations = residuals.people.scores - parts @ residuals.people.scores
    squares = deviations * deviations
    # A replicate of a rare count may be all zeros.
    variance = parts @ squares + 1e-100
    third, fourth = (parts @ (squares * power) for power in (deviations, squares))
    table = np.column_stack([third / variance**1.5, fourth / variance**2 - 3, np.zeros_like(variance)])
    table[residuals.is_count, 2] = _dispersions(residuals)
    at_ends = [parts @ (np.abs(residuals.people.scores[:, end.column] - end.value) <= end.reach) for end in ends]
    return np.append(table[_applies(residuals.is_count)], at_ends)


def _dispersions(residuals: Residuals) -> np.ndarray:
    """The counts' variance within classes over the model's, with the classes weighted about equally a person."""
    weights, counts = residuals.memberships * residuals.weights, residuals.numbers[:, residuals.is_count]
    variances, sizes = residuals.variances[:, residuals.is_count], weights.sum(axis=1, keepdims=True) + 1e-12
    squares = np.array([of_class @ (counts - mean) ** 2 for of_class, mean in zip(weights, weights @ counts / sizes)])
    return (squares / (variances + 1)).sum(axis=0) / ((sizes * variances / (variances + 1)).sum(axis=0) + 1e-12)


def lopsidedness(residuals: Residuals) -> np.ndarray:
    """For each item, a z score of the skew within classes that neither outliers nor heavy tails can make large."""
    bounded = np.clip(residuals.standardised, -3, 3)
    bounded -= bounded.mean(axis=0)
    squares = bounded * bounded
    influences = bounded * (squares - 3 * squares.mean(axis=0))
    return influences.sum(axis=0) / (np.linalg.norm(influences, axis=0) + 1e-100)


def findings(table: pd.DataFrame, is_flagged: pd.Series, lopsided: dict[Name, float]) -> dict[str, list[Name]]:
    """The items that have a flagged row in a table of `shapes`, under those of `FINDINGS` that explain each."""
    scores: dict[Name, dict[str, float]] = {}
    flagged: dict[Name, set[str]] = {}
    piles: dict[str, list[Name]] = {}
    for name, statistic, z, flag in zip(table["item"].tolist(), table["statistic"], table["residual"], is_flagged):
        scores.setdefault(name, {})[statistic] = z
        if flag and statistic in FINDINGS and z > 0:
            piles.setdefault(statistic, []).append(name)
        elif flag:
            flagged.setdefault(name, set()).add(statistic)
    # A pile is reason enough for an item's skew and tails.
    piled = {name for names in piles.values() for name in names}
    flagged = {name: found for name, found in flagged.items() if name not in piled or "dispersion" in found}
    # Skew raises the kurtosis, and one outlier the skewness, so the bulk of the people must tell them apart.
    leans = {name: lopsided[name] * np.sign(scores[name]["skewness"]) for name in flagged}
    bar = _LOPSIDED_TOO if max(leans.values(), default=0) > _LOPSIDED else _LOPSIDED
    found = {finding: list(dict.fromkeys(names)) for finding, names in piles.items()}
    for name, statistics in flagged.items():
        found.setdefault(_finding(scores[name], statistics, leans[name] > bar), []).append(name)
    return found


def _finding(z: dict[str, float], flagged: set[str], leans: bool) -> str:
    if "dispersion" in flagged:
        return "overdispersion" if z["dispersion"] > 0 else "underdispersion"
    if not flagged & {"skewness", "kurtosis"}:
        return "thin end"
    if z["kurtosis"] > 2:
        return "skew" if leans and abs(z["skewness"]) > 2 else "heavy tails"
    if "skewness" in flagged:
        return "skew"
    return "light tails" if z["kurtosis"] < 0 else "heavy tails"
