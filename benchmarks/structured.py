"""Simulated people in groups, schools and waves, for the study and the timings of those structures."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from scipy.optimize import linear_sum_assignment

import bayesmix as bm

ITEMS = [f"q{j}" for j in range(1, 9)]
_PATTERNS = np.array([[0] * 8, [1] * 4 + [0] * 4, [1] * 8])
# Each class's probability of yes, or its mean in within-class SDs.
PROFILES = {
    "clear": np.where(_PATTERNS, 0.85, 0.15),
    "overlapping": np.where(_PATTERNS, 0.77, 0.23),
    "rare answers": np.where(_PATTERNS, 0.6, 0.03),
    "continuous": 1.2 * _PATTERNS,
}


def drawn(chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (rng.random((len(chances), 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)


def answers(kind: str, classes: np.ndarray, rng: np.random.Generator, shifts: np.ndarray | float = 0.0) -> pd.DataFrame:
    """With 5% missing. `shifts` are added to the log odds, or to the means."""
    expected = PROFILES[kind][classes]
    if kind == "continuous":
        table = rng.normal(expected + shifts)
    else:
        table = 1.0 * (rng.random(expected.shape) < special.expit(special.logit(expected) + shifts))
    return pd.DataFrame(table, columns=ITEMS).mask(rng.random(expected.shape) < 0.05)


def model(kind: str, n_classes: int = 3, **settings: object) -> bm.LCA | bm.LPA:
    return (bm.LPA if kind == "continuous" else bm.LCA)(n_classes, ITEMS, **settings)


def in_waves(kind: str, n: int, first: np.ndarray, moves: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """Long data. A fifth miss each later wave: those who last answered the first item high, twice as often."""
    classes, parts = rng.choice(len(first), n, p=first), []
    for wave in range(len(moves) + 1):
        classes = drawn(moves[wave - 1][classes], rng) if wave else classes
        parts.append(answers(kind, classes, rng).assign(id=range(n), wave=wave))
        if wave:
            parts[-1] = parts[-1][
                rng.random(n) > 0.14 * (1 + (parts[-2]["q1"] > 0.5).reindex(range(n), fill_value=False))
            ]
    return pd.concat(parts, ignore_index=True)


class Population(NamedTuple):
    """`yes` is classes x items. The correlations are those within a PSU, and weights are log-normal."""

    yes: np.ndarray
    shares: list[float]
    class_correlation: float
    answer_correlation: float
    log_weight_sd: float


def in_psus(population: Population, strata: int, each: int, size: int, rng: np.random.Generator) -> pd.DataFrame:
    """`each` PSUs a stratum. They differ in every item independently, so the model holds in the population."""
    psu, n_psus, n_items = np.repeat(np.arange(strata * each), size), strata * each, population.yes.shape[1]
    mixes = rng.dirichlet(np.array(population.shares) * (1 / population.class_correlation - 1), n_psus)
    shared = np.sqrt(population.answer_correlation) * rng.normal(size=(n_psus, n_items))
    normal = rng.normal(shared[psu], np.sqrt(1 - population.answer_correlation))
    table = pd.DataFrame(1 * (special.ndtr(normal) < population.yes[drawn(mixes[psu], rng)])).add_prefix("q")
    return table.assign(weight=rng.lognormal(0, population.log_weight_sd, len(psu)), stratum=psu // each, psu=psu)


def true_classes(fit: bm.Fit, kind: str) -> np.ndarray:
    """The true class that each fitted one stands for."""
    fitted = fit.profiles.query("parameter in (1, 'mean')")["estimate"].to_numpy().reshape(3, -1)
    return linear_sum_assignment(((fitted[:, None] - PROFILES[kind]) ** 2).sum(axis=-1))[1]


def coverage(table: pd.DataFrame, truth: np.ndarray) -> float:
    return float((table["lower"].le(truth.ravel()) & table["upper"].ge(truth.ravel())).mean())
