"""Class means corrected for classification error (Bolck, Croon and Hagenaars 2004).

With proportional assignment, the BCH-weighted means are the least-squares regression of the outcome on the
class probabilities. Its residuals have mean zero whatever the answers, so their sandwich variance assumes no
distribution for the outcome and shares nothing with the first step's. Resampling people under fixed weights
would count the noise of the classification table a second time.
"""

import dataclasses
from dataclasses import dataclass

import numpy as np

from bayesmix.data.people.weights import RowWeights
from bayesmix.errors import DataError


@dataclass(frozen=True, eq=False)
class ClassMeans:
    """One fit of an outcome's columns.

    Attributes:
        means: classes x columns, at covariates of zero.
        covariance: of the flattened means.
        slopes, slope_covariance: those on the covariates, flattened any classes x terms x columns.
        within: each column's pooled within-class variance, not adjusted for covariates.
        overlap: the least share of the covariates' variance, in any direction, that lies within classes.
        df: of each class's variance, after Satterthwaite. With known classes it is their size less one.
    """

    means: np.ndarray
    covariance: np.ndarray
    slopes: np.ndarray
    slope_covariance: np.ndarray
    within: np.ndarray
    overlap: float
    df: np.ndarray


def bch_weights(
    memberships: np.ndarray, assignments: np.ndarray, weights: np.ndarray, prior: np.ndarray | float = 0.0
) -> np.ndarray:
    """Assigned class x true class: the inverse of P(assigned | true). Both arrays are classes x rows."""
    joint = (memberships * weights) @ assignments.T + prior * np.eye(len(memberships))
    return np.linalg.inv(joint / joint.sum(axis=1, keepdims=True))


def class_means(
    memberships: np.ndarray,
    outcome: np.ndarray,
    covariates: np.ndarray,
    weights: RowWeights,
    shares: bool,
    prior: np.ndarray | float = 0.0,
    n_shown: int | None = None,
) -> ClassMeans:
    """The BCH-weighted regression on class and on covariates with slopes common to all classes.

    Args:
        memberships: classes x rows.
        outcome: rows x columns.
        covariates: rows x terms, centred; there may be no terms.
        weights: of the rows.
        shares: whether the columns indicate categories.
        prior: the weight of one average person who is added to each class.
        n_shown: how many of the first classes the within-class variance is pooled over; all if None.
    """
    n_classes, total = len(memberships), weights.total
    classes = slice(n_classes)
    sizes, chances = memberships @ total + prior, memberships.T
    corrected = chances @ bch_weights(memberships, memberships, total, prior)
    averaging = (corrected * total[:, None] / sizes).T
    covariate_means = averaging @ covariates
    overall = total @ outcome / total.sum()
    outcome = outcome - overall
    spread = (outcome.T * total) @ outcome

    # The estimating equations are linear in the class means and the slopes.
    regressors = np.hstack([chances, covariates])
    products = (regressors.T * total) @ regressors
    products[classes, classes] += prior * np.eye(n_classes)
    jacobian = products.copy()
    jacobian[n_classes:, classes] = covariate_means.T * sizes
    overlap = _overlap(products[n_classes:, n_classes:], jacobian[n_classes:, classes] @ covariate_means)
    inverse = np.linalg.inv(jacobian)
    solution = inverse @ ((regressors.T * total) @ outcome)
    means, adjusted = solution[classes], outcome - covariates @ solution[n_classes:]

    # A person's influence includes their part in the classification table.
    direct = inverse[:, classes]
    influence = (chances @ direct.T)[..., None] * (adjusted - chances @ means)[:, None]
    if covariates.size:
        through_slopes = inverse[:, n_classes:].T
        personal, typical = covariates @ through_slopes, covariate_means @ through_slopes
        influence += personal[..., None] * adjusted[:, None]
        influence -= np.tensordot(chances, typical[..., None] * means[:, None], 1)
        influence -= (personal - chances @ typical)[..., None] * (corrected @ means)[:, None]
    influence = influence.reshape(len(total), -1)
    # Residuals are too small where leverage is high (HC2); with known classes this gives Welch's variance.
    leverage = weights.sampling * np.einsum("ij,ij->i", regressors @ np.linalg.inv(products), regressors)
    covariance = weights.spread.covariance(influence / np.sqrt(1 - leverage.clip(0, 0.99))[:, None])
    covariance += np.kron((direct * prior) @ direct.T, spread / total.sum())
    covariance, slope_covariance = covariance[: means.size, : means.size], covariance[means.size :, means.size :]
    if shares:
        covariance += _unseen_categories(means + overall, direct[classes], np.minimum(sizes, 1))
    shown = averaging[:n_shown]
    squares = sizes[:n_shown] @ (shown @ outcome**2 - (shown @ outcome) ** 2)
    within = squares / max((memberships[:n_shown] @ total).sum() - len(shown), 1)
    pulls = (averaging / weights.counts) ** 2
    df = (pulls @ weights.counts) ** 2 / np.maximum(pulls**2 @ weights.counts, 1e-300) - 1
    return ClassMeans(means + overall, covariance, solution[n_classes:].ravel(), slope_covariance, within, overlap, df)


def class_regressions(
    memberships: np.ndarray,
    outcome: np.ndarray,
    covariates: np.ndarray,
    weights: RowWeights,
    shares: bool,
    prior: np.ndarray | float = 0.0,
    n_shown: int | None = None,
) -> ClassMeans:
    """As `class_means`, but each class has its own slopes.

    The mean of anything in a class, such as a covariate times a residual, is its regression on the class probabilities.
    """
    unadjusted = class_means(memberships, outcome, covariates[:, :0], weights, shares, prior, n_shown)
    n_classes, total, chances = len(memberships), weights.total, memberships.T
    terms, overall = np.column_stack([np.ones(len(total)), covariates]), total @ outcome / total.sum()
    priors = np.broadcast_to(prior, n_classes)
    pulls = chances @ np.linalg.inv((memberships * total) @ chances + np.diag(priors))
    solutions, influences, leverage, overlap = [], [], np.zeros(len(total)), 1.0
    for of_class, pull, ridge in zip(memberships, pulls.T, priors / (memberships @ total + priors)):
        weighted_terms = terms.T * (total * pull)
        products = weighted_terms @ terms
        # The covariates are standardised, so this is the least part of their variance that the class has.
        least = np.linalg.eigvalsh(products[1:, 1:] - np.outer(products[0, 1:], products[0, 1:]))[0]
        if abs(least) < 1e-9:
            raise DataError("A covariate does not vary within some class, which so has no slope on it. Leave it out.")
        inverse, overlap = np.linalg.inv(products + ridge * np.eye(len(products))), min(overlap, least)
        solutions.append(inverse @ weighted_terms @ (outcome - overall))
        sensitivities, residuals = terms @ inverse, outcome - overall - terms @ solutions[-1]
        scores = (sensitivities[..., None] * residuals[:, None]).reshape(len(total), -1)
        # A person's influence includes their part in the classification table.
        through_table = chances @ ((pulls.T * total) @ scores)
        influences.append(pull[:, None] * (scores - through_table))
        leverage += weights.sampling * of_class * pull * np.einsum("ij,ij->i", sensitivities, terms)
    covariance = weights.spread.covariance(np.hstack(influences) / np.sqrt(1 - leverage.clip(0, 0.99))[:, None])
    found = np.array(solutions)
    is_mean = np.broadcast_to(np.arange(terms.shape[1])[:, None] == 0, found.shape).ravel()
    return dataclasses.replace(
        unadjusted,
        means=found[:, 0] + overall,
        covariance=covariance[np.ix_(is_mean, is_mean)],
        slopes=found[:, 1:].ravel(),
        slope_covariance=covariance[np.ix_(~is_mean, ~is_mean)],
        overlap=overlap,
    )


def _overlap(total: np.ndarray, between: np.ndarray) -> float:
    if not total.size:
        return 1.0
    overlap = 1 - np.linalg.eigvals(np.linalg.solve(total, between)).real.max()
    if abs(overlap) < 1e-9:
        raise DataError("The covariates are collinear with the classes, so neither can be adjusted for.")
    return overlap


def _unseen_categories(shares: np.ndarray, inverse: np.ndarray, people: np.ndarray) -> np.ndarray:
    """The variance of one more person of each category in each class: a share of 0 is not known exactly."""
    residuals = np.eye(shares.shape[1]) - shares.clip(0, 1)[:, None]
    influence = np.einsum("jk,kcd->kcjd", inverse * people, residuals).reshape(shares.size, shares.size)
    return influence.T @ influence
