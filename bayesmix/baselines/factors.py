"""Maximum-likelihood factor analysis of a correlation matrix, with varimax and parallel analysis."""

import numpy as np
from scipy import optimize, stats
from statsmodels.multivariate.factor_rotation import rotate_factors

# R's bound. Without one, as in scikit-learn, an item that a factor explains fully never converges.
LEAST_UNIQUENESS = 0.005


def most_factors(n_items: int) -> int:
    """The most factors that have no more parameters than there are correlations."""
    return sum((n_items - m) ** 2 >= n_items + m for m in range(1, n_items))


def fit_loadings(correlation: np.ndarray, n_factors: int) -> np.ndarray:
    """Varimax loadings, items x factors. Given the uniquenesses, the best loadings are eigenvectors."""

    def profile(uniqueness: np.ndarray) -> tuple[np.ndarray, float]:
        root = np.sqrt(uniqueness)
        values, vectors = np.linalg.eigh(correlation / np.outer(root, root))
        common = np.maximum(values[-n_factors:], 1)
        misfit = np.log(uniqueness).sum() + values.sum() + (np.log(common) - common).sum()
        return root[:, None] * vectors[:, -n_factors:] * np.sqrt(common - 1), misfit

    def misfit_and_gradient(log_uniqueness: np.ndarray) -> tuple[float, np.ndarray]:
        uniqueness = np.exp(log_uniqueness)
        loadings, misfit = profile(uniqueness)
        return misfit, ((loadings**2).sum(axis=1) + uniqueness - 1) / uniqueness

    start = (1 - n_factors / (2 * len(correlation))) / np.diag(np.linalg.inv(correlation))
    best = optimize.minimize(
        misfit_and_gradient,
        np.log(np.maximum(start, LEAST_UNIQUENESS)),
        jac=True,
        method="L-BFGS-B",
        bounds=optimize.Bounds(np.log(LEAST_UNIQUENESS), 0),
        options={"ftol": 1e-13, "gtol": 1e-7},
    )
    return varimax(profile(np.exp(best.x))[0])


def varimax(loadings: np.ndarray) -> np.ndarray:
    """Rotate with Kaiser's normalisation. Factors come strongest first, with loadings that sum above zero."""
    if loadings.shape[1] > 1:
        lengths = np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True), 1e-12)
        loadings = loadings @ rotate_factors(loadings / lengths, "varimax")[1]
    loadings = loadings[:, np.argsort(-(loadings**2).sum(axis=0), kind="stable")]
    return loadings * np.where(loadings.sum(axis=0) < 0, -1, 1)


def regression_scores(values: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """Thomson's scores: the regression of each factor on the standardised items."""
    return stats.zscore(values, ddof=1) @ np.linalg.solve(np.corrcoef(values, rowvar=False), loadings)


def parallel_analysis(correlation: np.ndarray, n: float, seed: int) -> int:
    """How many leading eigenvalues exceed the 95th percentile of those of n people's unrelated answers."""
    rng, n_items = np.random.default_rng(seed), len(correlation)
    unrelated = stats.wishart(max(n - 1, n_items), np.eye(n_items))
    chance = []
    for _ in range(200):
        products = unrelated.rvs(random_state=rng)
        root = np.sqrt(np.diag(products))
        chance.append(np.linalg.eigvalsh(products / np.outer(root, root)))
    above = np.linalg.eigvalsh(correlation) > np.quantile(chance, 0.95, axis=0)
    return int(np.cumprod(above[::-1]).sum())
