"""The textbook comparisons of known groups: t, F and Pearson's chi-square. Weights are frequencies."""

from typing import Any

import numpy as np
from scipy import special

from bayesmix.auxiliary.pooling import Estimate, against
from bayesmix.errors import DataError
from bayesmix.results.tables import INTERVAL

_LEAST_EXPECTED = 5


def compare_means(
    indicators: np.ndarray, outcome: np.ndarray, covariates: np.ndarray, counts: np.ndarray
) -> tuple[Estimate, dict[str, Any]]:
    """Group means with one residual variance, and their test: analysis of variance or of covariance."""
    n_classes = len(indicators)
    regressors = np.hstack([indicators.T, covariates])
    inverse = np.linalg.inv((regressors.T * counts) @ regressors)
    solution = inverse @ ((regressors.T * counts) @ outcome)
    df = round(counts.sum()) - len(solution)
    squares = counts @ (outcome - regressors @ solution) ** 2
    if df < 1 or squares <= 1e-20 * (counts @ outcome**2):
        raise DataError("The classes and covariates fix the outcome exactly, so there is nothing to test.")
    means = Estimate(solution[:n_classes], squares / df * inverse[:n_classes, :n_classes], df=df)
    differences = means.mapped(against(n_classes, 0))
    ratio = differences.wald()["statistic"] / (n_classes - 1)
    p = float(special.fdtrc(n_classes - 1, df, ratio))
    if n_classes == 2:
        return means, {"test": "t", "statistic": -differences.mean[0] / differences.sd[0], "df": df, "p": p}
    return means, {"test": "F", "statistic": ratio, "df": n_classes - 1, "df_residual": df, "p": p}


def compare_shares(crosstab: np.ndarray) -> tuple[Estimate, dict[str, Any], list[str]]:
    """Flattened shares of classes x categories, Pearson's test (no continuity correction), and problems."""
    sizes = crosstab.sum(axis=1, keepdims=True)
    shares = crosstab / sizes
    covariance = np.zeros(shares.shape * 2)
    for k, own in enumerate(shares):
        covariance[k, :, k] = (np.diag(own) - np.outer(own, own)) / sizes[k]
    expected = sizes * crosstab.sum(axis=0) / sizes.sum()
    statistic = float(((crosstab - expected) ** 2 / expected).sum())
    df = (crosstab.shape[0] - 1) * (crosstab.shape[1] - 1)
    test = {"test": "chi-square", "statistic": statistic, "df": df, "p": float(special.chdtrc(df, statistic))}
    sparse = f"Over a fifth of the expected counts are below {_LEAST_EXPECTED}, so the test is rough. "
    problems = [sparse + "Merge rare categories."] if (expected < _LEAST_EXPECTED).mean() > 0.2 else []
    return Estimate(shares.ravel(), covariance.reshape(shares.size, -1)), test, problems


def wilson_bounds(crosstab: np.ndarray) -> dict[str, np.ndarray]:
    """Wilson's interval for each flattened share, which keeps a width at 0 and 1."""
    sizes, z = crosstab.sum(axis=1, keepdims=True), special.ndtri(INTERVAL[1])
    center = (crosstab + z**2 / 2) / (sizes + z**2)
    reach = z * np.sqrt(crosstab * (sizes - crosstab) / sizes + z**2 / 4) / (sizes + z**2)
    return {"lower": (center - reach).ravel(), "upper": (center + reach).ravel()}
