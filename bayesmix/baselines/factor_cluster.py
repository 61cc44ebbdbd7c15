"""Factor analysis, then clustering, in each of several imputations; aligned, and pooled only at the end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from bayesmix.baselines import factors, lloyd
from bayesmix.baselines.alignment import align_clusters, align_factors, match_clusters, reorder
from bayesmix.baselines.completed import complete
from bayesmix.baselines.kmeans import KMeans
from bayesmix.data.frames import Name, Table
from bayesmix.data.limits import MAX_CLASSES
from bayesmix.display import Displayed, Section
from bayesmix.errors import DataError, require_choice, require_count
from bayesmix.progress import showing_progress
from bayesmix.results.tables import LEVEL, ends, require_level
from bayesmix.tasks import derive_seed, resolve_seed, run_tasks, single_threaded_blas

_METHOD_NAMES = {"kmeans": "k-means", "lpa": "latent profile analysis"}
_IMPUTING, _PARALLEL_ANALYSIS, _CLUSTERING = range(3)


@dataclass(frozen=True, repr=False, eq=False)
class FactorClusters(Displayed):
    """Clusters 1..K, largest first, on factors F1, F2, ..., strongest first.

    Attributes:
        membership: each row's share of imputations in each cluster; NaN for a wholly blank row.
        centers: clusters x factors, pooled. `pooled` has a row for each with Rubin's variance and interval.
        loadings: items x factors, the mean over the aligned imputations.
        imputation_centers: by (imputation, cluster), aligned. `unaligned_centers` has each imputation's own factors
            and cluster numbers.
        level: that of the intervals.
    """

    membership: pd.DataFrame
    centers: pd.DataFrame
    pooled: pd.DataFrame
    loadings: pd.DataFrame
    imputation_centers: pd.DataFrame
    unaligned_centers: pd.DataFrame
    suggested_factors: int
    method: str
    seed: int
    level: float

    def sections(self) -> list[Section]:
        people = self.membership.dropna()
        n_imputations = len(self.imputation_centers) // len(self.centers)
        heading = (
            f"Factor analysis, then {_METHOD_NAMES[self.method]}, of N = {len(people):,} in "
            f"{n_imputations} imputations (seed {self.seed}). Factors: {self.loadings.shape[1]}; parallel "
            f"analysis suggests {self.suggested_factors}. {(people.max(axis=1) == 1).mean():.0%} "
            "are in the same cluster in every imputation."
        )
        if n_blank := len(self.membership) - len(people):
            heading += f" Wholly blank rows, which have no cluster: {n_blank:,}."
        centers = pd.concat([people.mean().rename("share"), self.centers], axis=1)
        return [heading, "Pooled centres", centers, "Loadings", self.loadings]


def factor_cluster(
    data: Table | Sequence[Table],
    n_factors: int | None = None,
    n_clusters: int = 3,
    imputations: int | Sequence[Table] = 7,
    *,
    items: Sequence[Name] | None = None,
    method: str = "kmeans",
    covariance: str = "diagonal-equal",
    bootstraps: int = 50,
    keep: Sequence[float] = (),
    level: float = LEVEL,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> FactorClusters:
    """Impute, extract factors, and cluster their scores by "kmeans" or "lpa" (with this `covariance`).

    Args:
        data: a table, or a list of imputed ones.
        n_factors: the number of factors; parallel analysis chooses if None.
        n_clusters: the number of clusters.
        imputations: how many to make, or a list of imputed tables.
        bootstraps: resamples of the scores, for a centre's variance within an imputation; 0 skips that.
        items, keep, level, seed, n_jobs, progress: as for a model and its `fit`.

    Example:
        >>> data = bm.datasets.load("wine")
        >>> result = bm.factor_cluster(data, 2, 3, items=data.attrs["items"], bootstraps=0, seed=1)
        >>> result.centers.shape
        (3, 2)
    """
    require_choice("method", method, _METHOD_NAMES)
    require_count("n_clusters", n_clusters, most=MAX_CLASSES)
    require_count("bootstraps", bootstraps, least=0 if bootstraps == 0 else 2)
    if n_factors is not None:
        require_count("n_factors", n_factors)
    require_level(level)
    seed = resolve_seed(seed)
    with showing_progress(progress), single_threaded_blas():
        label = "Imputing" if progress else None
        completed = complete(data, imputations, items, keep, derive_seed(seed, _IMPUTING), n_jobs, label)
        correlations = np.array([np.corrcoef(values, rowvar=False) for values in completed.values])
        suggested = factors.parallel_analysis(
            correlations.mean(axis=0), completed.people_per_pair, derive_seed(seed, _PARALLEL_ANALYSIS)
        )
        n_factors = _choose_factors(n_factors, suggested, len(completed.items))
        unaligned_loadings = np.array([factors.fit_loadings(matrix, n_factors) for matrix in correlations])
        rotations = align_factors(unaligned_loadings)
        loadings = unaligned_loadings @ rotations
        scores = map(factors.regression_scores, completed.values, loadings)
        # One seed for all, so that imputations differ by their imputed values alone.
        settings = (n_clusters, bootstraps, derive_seed(seed, _CLUSTERING))
        cluster = partial(_by_kmeans, *settings) if method == "kmeans" else partial(_by_lpa, covariance, *settings)
        found = run_tasks(cluster, scores, n_jobs=n_jobs, label="Clustering" if progress else None)
        found_centers, found_labels, variances = map(np.array, zip(*found))
    order, labels = align_clusters(found_centers, found_labels)
    centers = reorder(found_centers, order)
    clusters = pd.Index(np.arange(1, n_clusters + 1), name="cluster")
    names = pd.Index([f"F{number}" for number in range(1, n_factors + 1)], name="factor")
    each = pd.MultiIndex.from_product([range(1, len(centers) + 1), clusters], names=["imputation", "cluster"])
    shares = np.full((len(completed.index), n_clusters), np.nan)
    shares[completed.rows] = (labels[:, :, None] == np.arange(n_clusters)).mean(axis=0)
    pooled = pool(centers.reshape(len(centers), -1), reorder(variances, order).reshape(len(centers), -1), level)
    return FactorClusters(
        membership=pd.DataFrame(shares, completed.index, clusters),
        centers=pd.DataFrame(centers.mean(axis=0), clusters, names),
        pooled=pooled.set_axis(pd.MultiIndex.from_product([clusters, names])).reset_index(),
        loadings=pd.DataFrame(loadings.mean(axis=0), pd.Index(completed.items, name="item"), names),
        imputation_centers=pd.DataFrame(np.concatenate(centers), each, names),
        unaligned_centers=pd.DataFrame(np.concatenate(found_centers @ rotations.mT), each, names),
        suggested_factors=suggested,
        method=method,
        seed=seed,
        level=level,
    )


def pool(estimates: np.ndarray, variances: np.ndarray, level: float) -> pd.DataFrame:
    """Rubin's rules for imputations x quantities, with his degrees of freedom for the interval."""
    m, estimate, within = len(estimates), estimates.mean(axis=0), variances.mean(axis=0)
    between = estimates.var(axis=0, ddof=1) if m > 1 else np.zeros_like(estimate)
    variance = within + (1 + 1 / m) * between
    with np.errstate(divide="ignore", invalid="ignore"):
        freedom = np.where(between > 0, (m - 1) * (variance / ((1 + 1 / m) * between)) ** 2, np.inf)
    margin = stats.t.ppf(ends(level)[1], freedom) * np.sqrt(variance)
    return pd.DataFrame(
        {
            "estimate": estimate,
            "sd": np.sqrt(variance),
            "lower": estimate - margin,
            "upper": estimate + margin,
            "variance": variance,
            "within": within,
            "between": between,
        }
    )


def _choose_factors(asked: int | None, suggested: int, n_items: int) -> int:
    most = factors.most_factors(n_items)
    if asked is None and suggested == 0:
        raise DataError(
            "Parallel analysis finds no factor: the items correlate no more than by chance. Cluster the "
            "items themselves, or set n_factors."
        )
    if asked is not None and asked > most:
        raise DataError(f"{n_items} items are too few for {asked} factors. Set n_factors to {most} at most.")
    return asked or min(suggested, most)


type Clustering = tuple[np.ndarray, np.ndarray, np.ndarray]


def _by_kmeans(n_clusters: int, bootstraps: int, seed: int, scores: np.ndarray) -> Clustering:
    """The centres, each person's cluster from 0, and the centres' variances."""
    fit = KMeans(n_clusters, random_state=seed).fit(scores)
    centers = fit.cluster_centers_
    resampled = [
        lloyd.refine(scores, counts, centers, lloyd.MEAN, max_iter=300, tolerance=1e-3).centers
        for counts in _resamples(len(scores), bootstraps, seed)
    ]
    return centers, fit.labels_, _variance(resampled, centers)


def _by_lpa(covariance: str, n_clusters: int, bootstraps: int, seed: int, scores: np.ndarray) -> Clustering:
    from bayesmix.models import LPA  # only this method needs the models

    frame = pd.DataFrame(scores, columns=[f"F{number}" for number in range(1, scores.shape[1] + 1)])
    fit_to = partial(LPA(n_clusters, covariance=covariance).fit, method="em", seed=seed, progress=False, n_jobs=1)

    def means(profiles: pd.DataFrame) -> np.ndarray:
        wide = profiles[profiles["parameter"] == "mean"].pivot(index="class", columns="item", values="estimate")
        return wide[frame.columns].to_numpy(dtype=float)

    fit = fit_to(frame)
    centers = means(fit.profiles)
    resampled = [
        means(fit_to(frame, counts=counts, starts=5).profiles) for counts in _resamples(len(scores), bootstraps, seed)
    ]
    return centers, fit.predict(frame).to_numpy(dtype=int) - 1, _variance(resampled, centers)


def _resamples(n: int, bootstraps: int, seed: int) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(seed)
    return (np.bincount(rng.integers(n, size=n), minlength=n).astype(float) for _ in range(bootstraps))


def _variance(resampled: list[np.ndarray], centers: np.ndarray) -> np.ndarray:
    if not resampled:
        return np.full(centers.shape, np.nan)
    return np.var([refitted[match_clusters(refitted, centers)] for refitted in resampled], axis=0, ddof=1)
