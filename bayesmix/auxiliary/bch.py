"""Class means corrected for classification error (Bolck, Croon and Hagenaars 2004).

With proportional assignment, the BCH-weighted means are the least-squares regression of the outcome on the
class probabilities. Its residuals have mean zero whatever the answers, so their sandwich variance assumes no
distribution for the outcome and shares nothing with the first step's. Resampling people under fixed weights
would count the noise of the classification table a second time.
"""

from dataclasses import dataclass

import numpy as np

from bayesmix.data.weights import RowWeights


@dataclass(frozen=True, eq=False)
class ClassMeans:
    """One fit of an outcome's columns.

    Attributes:
        means: classes x columns, at covariates of zero.
        covariance: of the flattened means.
        within: each column's pooled within-class variance, not adjusted for covariates.
        overlap: the least share of the covariates' variance, in any direction, that lies within classes.
    """

    means: np.ndarray
    covariance: np.ndarray
    within: np.ndarray
    overlap: float


def bch_weights(memberships: np.ndarray, assignments: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Assigned class x true class: the inverse of P(assigned | true). Both arrays are classes x rows."""
    joint = (memberships * weights) @ assignments.T
    return np.linalg.pinv(joint / joint.sum(axis=1, keepdims=True).clip(1e-300))


def class_means(
    memberships: np.ndarray, outcome: np.ndarray, covariates: np.ndarray, weights: RowWeights, shares: bool
) -> ClassMeans:
    """The BCH-weighted regression on class and on covariates with slopes common to all classes.

    Args:
        memberships: classes x rows.
        outcome: rows x columns.
        covariates: rows x terms, centred; there may be no terms.
        weights: of the rows.
        shares: whether the columns indicate categories.
    """
    n_classes, total = len(memberships), weights.total
    sizes = (memberships @ total).clip(1e-300)
    chances = memberships.T
    corrected = chances @ bch_weights(memberships, memberships, total)
    averaging = (corrected * total[:, None] / sizes).T
    covariate_means = averaging @ covariates

    # The estimating equations are linear in the class means and the slopes.
    regressors = np.hstack([chances, covariates])
    products = (regressors.T * total) @ regressors
    jacobian = products.copy()
    jacobian[n_classes:, :n_classes] = covariate_means.T * sizes
    inverse = np.linalg.pinv(jacobian)
    solution = inverse @ ((regressors.T * total) @ outcome)
    means, adjusted = solution[:n_classes], outcome - covariates @ solution[n_classes:]

    # A person's influence includes their part in the classification table.
    influence = (chances @ inverse[:n_classes, :n_classes].T)[..., None] * (adjusted - chances @ means)[
        :, None
    ]
    if covariates.shape[1]:
        through_slopes = inverse[:n_classes, n_classes:].T
        own, typical = covariates @ through_slopes, covariate_means @ through_slopes
        influence += own[..., None] * adjusted[:, None]
        influence -= np.tensordot(chances, typical[..., None] * means[:, None], 1)
        influence -= (own - chances @ typical)[..., None] * (corrected @ means)[:, None]
    influence = influence.reshape(len(total), -1)
    # Residuals are too small where leverage is high (HC2); with known classes this gives Welch's variance.
    leverage = weights.sampling * ((regressors @ np.linalg.pinv(products)) * regressors).sum(axis=1)
    covariance = (influence.T * (total * weights.sampling / (1 - leverage.clip(0, 0.99)))) @ influence
    if shares:
        covariance += _unseen_categories(means, inverse[:n_classes, :n_classes])

    between = sizes @ (averaging @ outcome) ** 2
    within = (total @ outcome**2 - between) / max(total.sum() - n_classes, 1)
    explained = np.linalg.solve(
        products[n_classes:, n_classes:], (covariate_means.T * sizes) @ covariate_means
    )
    return ClassMeans(means, covariance, within, 1 - np.linalg.eigvals(explained).real.max(initial=0))


def _unseen_categories(shares: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    """The variance of one more person of each category in each class: a share of 0 is not known exactly."""
    residuals = np.eye(shares.shape[1]) - shares.clip(0, 1)[:, None]
    influence = np.einsum("jk,kcd->kcjd", inverse, residuals).reshape(shares.size, shares.size)
    return influence.T @ influence
