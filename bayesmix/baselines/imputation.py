"""Multiple imputation by chained Bayesian regressions.

Each item is regressed on all others under a ridge prior whose strength is sampled too, which keeps the
draws calibrated when there are few people for each item. scikit-learn's imputer shares no draw of the
coefficients between people, so it understates the variance between imputations.
"""

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular

from bayesmix.tasks import stop_if_abandoned

_SWEEPS = 25


def impute(values: np.ndarray, seed: int) -> np.ndarray:
    """A copy of rows x items with each NaN drawn from its posterior predictive distribution, unrounded."""
    rng = np.random.default_rng(seed)
    blank = np.isnan(values)
    mean, sd = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    table = np.column_stack([(values - mean) / sd, np.ones(len(values))])
    table[np.isnan(table)] = rng.standard_normal(blank.sum())
    products = table.T @ table
    regressions = [_Regression(item, blank[:, item]) for item in np.flatnonzero(blank.any(axis=0)).tolist()]
    for _ in range(_SWEEPS):
        stop_if_abandoned()
        for regression in regressions:
            regression.redraw(table, products, rng)
    return np.where(blank, table[:, :-1] * sd + mean, values)


class _Regression:
    """A Gibbs sampler for one item given the others, on z-scores whose last column is the constant."""

    def __init__(self, item: int, blank: np.ndarray) -> None:
        self.item = item
        self.rows = np.flatnonzero(blank)
        self.noise_variance = 0.5
        self.slope_variance = 1.0

    def redraw(self, table: np.ndarray, products: np.ndarray, rng: np.random.Generator) -> None:
        """Draw the parameters, then the item's blanks, keeping `products` equal to table' table."""
        item, unanswered = self.item, table[self.rows]
        others = np.delete(np.arange(table.shape[1]), item)
        answered = products - unanswered.T @ unanswered
        gram, target = answered[others][:, others], answered[others, item]
        ridge = np.full(len(others), self.noise_variance / self.slope_variance)
        ridge[-1] = 0
        root = cholesky(gram + np.diag(ridge), check_finite=False)
        deviation = solve_triangular(root, rng.standard_normal(len(others)), check_finite=False)
        slopes = cho_solve((root, False), target, check_finite=False) + np.sqrt(self.noise_variance) * deviation
        squared_error = answered[item, item] - 2 * slopes @ target + slopes @ gram @ slopes
        # The small constants are weak priors that keep both variances off zero.
        self.noise_variance = (squared_error + 0.01) / rng.chisquare(len(table) - len(self.rows))
        self.slope_variance = (slopes[:-1] @ slopes[:-1] + 0.01) / rng.chisquare(len(others))
        noise = rng.normal(0, np.sqrt(self.noise_variance), len(self.rows))
        table[self.rows, item] = unanswered[:, others] @ slopes + noise
        products[item] = products[:, item] = table[:, item] @ table
