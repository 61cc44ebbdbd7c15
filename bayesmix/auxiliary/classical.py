"""The textbook comparisons of known groups: t, F and Pearson's chi-square. Weights are frequencies.

statsmodels is imported where it is used, since loading it would slow every start.
"""

from typing import Any

import numpy as np
from scipy import special

from bayesmix.auxiliary.pooling import Estimate, against
from bayesmix.errors import DataError

_LEAST_EXPECTED = 5


def compare_means(
    indicators: np.ndarray, outcome: np.ndarray, covariates: np.ndarray, counts: np.ndarray
) -> tuple[Estimate, dict[str, Any]]:
    """Group means with one residual variance, and their test: analysis of variance or of covariance."""
    from statsmodels.regression.linear_model import WLS

    n_classes = len(indicators)
    regressors = np.hstack([indicators.T, covariates])
    model = WLS(outcome, regressors, weights=counts, hasconst=True)
    # WLS counts rows, but each row stands for its count of people.
    model.df_resid = df = round(counts.sum()) - regressors.shape[1]
    if df < 1 or (fit := model.fit()).ssr <= 1e-20 * (counts @ outcome**2):
        raise DataError("The classes and covariates fix the outcome exactly, so there is nothing to test.")
    means = Estimate(fit.params[:n_classes], fit.cov_params()[:n_classes, :n_classes], df=df)
    first_less_others = np.pad(-against(n_classes, 0), [(0, 0), (0, covariates.shape[1])])
    if n_classes == 2:
        t = fit.t_test(first_less_others)
        return means, {"test": "t", "statistic": t.tvalue.item(), "df": df, "p": t.pvalue.item()}
    f = fit.f_test(first_less_others)
    return means, {"test": "F", "statistic": f.fvalue, "df": n_classes - 1, "df_residual": df, "p": float(f.pvalue)}


def compare_shares(crosstab: np.ndarray) -> tuple[Estimate, dict[str, Any], list[str]]:
    """Flattened shares of classes x categories, Pearson's test (no continuity correction), and problems."""
    from statsmodels.stats.contingency_tables import Table

    sizes = crosstab.sum(axis=1, keepdims=True)
    shares = crosstab / sizes
    covariance = np.zeros(shares.shape * 2)
    for k, of_class in enumerate(shares):
        covariance[k, :, k] = (np.diag(of_class) - np.outer(of_class, of_class)) / sizes[k]
    table = Table(crosstab, shift_zeros=False)
    pearson = table.test_nominal_association()
    statistic, df = float(pearson.statistic), int(pearson.df)
    # statsmodels takes p as 1 - cdf, which is 0 below 1e-16.
    test = {"test": "chi-square", "statistic": statistic, "df": df, "p": float(special.chdtrc(df, statistic))}
    sparse = f"Over a fifth of the expected counts are below {_LEAST_EXPECTED}, so the test is rough. "
    problems = [sparse + "Merge rare categories."] if (table.fittedvalues < _LEAST_EXPECTED).mean() > 0.2 else []
    return Estimate(shares.ravel(), covariance.reshape(shares.size, -1)), test, problems


def wilson_bounds(crosstab: np.ndarray, level: float) -> dict[str, np.ndarray]:
    """Wilson's interval for each flattened share, which keeps a width at 0 and 1."""
    from statsmodels.stats.proportion import proportion_confint

    lower, upper = proportion_confint(crosstab, crosstab.sum(axis=1, keepdims=True), 1 - level, "wilson")
    return {"lower": lower.ravel(), "upper": upper.ravel()}
