"""k-means or k-medians for K = 1, 2, ..., with the usual indices and the K that each picks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import clone

from bayesmix.baselines import gap, indices
from bayesmix.baselines.estimator import CenterClusterer
from bayesmix.baselines.features import Cloud, Encoded
from bayesmix.baselines.kmeans import KMeans
from bayesmix.baselines.kmedians import KMedians
from bayesmix.data.coding.roles import choose_items
from bayesmix.data.frames import Name, Table, as_frame
from bayesmix.data.limits import MAX_CLASSES
from bayesmix.data.people.weights import WeightSource, row_weights, source_column
from bayesmix.display import Displayed, Section
from bayesmix.errors import require_choice, require_count
from bayesmix.progress import showing_progress
from bayesmix.tasks import derive_seed, resolve_seed, run_tasks, single_threaded_blas

# The silhouette and the gap use a random sample of this many people when there are more.
SAMPLE_SIZE = 5_000
_METHOD_NAMES = {"kmeans": "k-means", "kmedians": "k-medians"}
_FITS, _SAMPLE, _REFERENCES = range(3)


@dataclass(frozen=True, repr=False, eq=False)
class Scan(Displayed):
    """`table` has a row for each K, `picks` the K of each index that is defined, `estimators` the fits."""

    table: pd.DataFrame
    picks: dict[str, int]
    estimators: dict[int, CenterClusterer]
    method: str
    n: int
    seed: int

    def sections(self) -> list[Section]:
        heading = f"{_METHOD_NAMES[self.method]} (N = {self.n:,}, seed {self.seed})."
        if n_blank := int((self.estimators[1].labels_ < 0).sum()):
            heading += f" Wholly blank rows, which have no cluster: {n_blank:,}."
        if self.n > SAMPLE_SIZE:
            heading += f" The silhouette and the gap use a random {SAMPLE_SIZE:,} of them."
        picks = ", ".join(f"{index} {k}" for index, k in self.picks.items())
        return [heading, self.table.dropna(axis=1, how="all"), f"Clusters picked: {picks or 'none'}."]


def scan(
    data: Table,
    method: str = "kmeans",
    max_clusters: int = 10,
    *,
    items: Sequence[Name] | None = None,
    standardize: bool = False,
    median: str = "geometric",
    starts: int = 50,
    references: int = 50,
    gap_rule: str = "tibshirani",
    gap_box: str = "pca",
    counts: WeightSource = None,
    weights: WeightSource = None,
    keep: Sequence[float] = (),
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Scan:
    """Cluster with K = 1..max_clusters by "kmeans" or "kmedians", and compute each index.

    Args:
        items, standardize, median, keep: as for `KMeans` and `KMedians`.
        starts: the starts for each K.
        references: uniform data sets that the gap compares with; 0 skips it.
        gap_rule: "tibshirani" or "maximum".
        gap_box: whether the references fill a box along the principal components ("pca") or the "columns".
        counts, weights, seed, n_jobs, progress: as for a model's `fit`.

    Example:
        >>> data = bm.datasets.load("iris").drop(columns="species")
        >>> result = bm.scan(data, max_clusters=4, starts=5, references=10, seed=1)
        >>> int(result.picks["silhouette"])
        2
    """
    require_choice("method", method, _METHOD_NAMES)
    require_choice("median", median, ["geometric", "coordinate"])
    require_choice("gap_rule", gap_rule, ["tibshirani", "maximum"])
    require_choice("gap_box", gap_box, ["pca", "columns"])
    require_count("max_clusters", max_clusters, most=MAX_CLASSES)
    require_count("starts", starts)
    require_count("references", references, least=0 if references == 0 else 2)
    seed, frame = resolve_seed(seed), as_frame(data)
    items = choose_items(frame, items, skip=[source_column(frame, counts), source_column(frame, weights)])
    template = KMeans() if method == "kmeans" else KMedians(median=median)
    template.set_params(n_clusters=max_clusters, items=items, standardize=standardize, n_init=starts, keep=keep)
    with showing_progress(progress), single_threaded_blas():
        encoded = template.encode(frame, items, row_weights(frame, counts, weights))
        cloud, sizes = encoded.cloud, range(1, max_clusters + 1)
        label = _METHOD_NAMES[method] if progress else None
        array_width = frame.shape[1] if isinstance(data, np.ndarray | list) else None
        fits = list(run_tasks(partial(_fit, template, encoded, array_width, seed), sizes, n_jobs=n_jobs, label=label))
        partitions = [fit.point_labels_[encoded.used] for fit in fits]
        wss = np.array([indices.within_sum_of_squares(cloud.points, cloud.weights, p) for p in partitions])
        sample, sampled = cloud.at_most(SAMPLE_SIZE, derive_seed(seed, _SAMPLE))
        silhouette = indices.silhouettes(sample, [p[sampled] for p in partitions], template.metric())
        gaps = errors = np.full(max_clusters, np.nan)
        if references:
            # Uniform data has many optima of nearly equal W, so that few starts lose little.
            curve = partial(_reference_curve, template, max(min(starts, 2), starts // 5))
            box = gap.UniformReference.around(sample, on_components=gap_box == "pca")
            seeds = [derive_seed(seed, _REFERENCES, number) for number in range(references)]
            label = "Gap statistic" if progress else None
            curves = np.array(list(run_tasks(partial(curve, box), seeds, n_jobs=n_jobs, label=label)))
            gaps, errors = gap.gap_and_error(wss if sample is cloud else _refit(template, sample, seed), curves)
    n = round(cloud.counts.sum())
    table = pd.DataFrame(
        {
            "n_clusters": sizes,
            "wss": wss,
            "mrpc": indices.mrpc(wss),
            "calinski_harabasz": indices.calinski_harabasz(wss, n),
            "silhouette": silhouette,
            "gap": gaps,
            "gap_se": errors,
        }
    )
    return Scan(table, _picks(table, gap_rule), dict(zip(sizes, fits)), method, n, seed)


def _fit(template: CenterClusterer, encoded: Encoded, array_width: int | None, seed: int, k: int) -> CenterClusterer:
    estimator = clone(template).set_params(n_clusters=k, random_state=derive_seed(seed, _FITS, k))
    return estimator.fit_encoded(encoded, array_width)


def _reference_curve(template: CenterClusterer, starts: int, box: gap.UniformReference, seed: int) -> np.ndarray:
    return gap.wss_curve(box.draw(seed), template.n_clusters, template.rule(), starts, derive_seed(seed, _FITS))


def _refit(template: CenterClusterer, sample: Cloud, seed: int) -> np.ndarray:
    """W of a sample clustered on its own, so that it overfits as much as references of its size do."""
    return gap.wss_curve(sample, template.n_clusters, template.rule(), template.n_init, seed)


def _picks(table: pd.DataFrame, gap_rule: str) -> dict[str, int]:
    scores = {"elbow": indices.depth_below_chord(table["wss"].to_numpy())}
    scores |= {name: table[name].to_numpy() for name in ("mrpc", "calinski_harabasz", "silhouette", "gap")}
    picks = {name: int(np.nanargmax(score)) + 1 for name, score in scores.items() if not np.isnan(score).all()}
    if "gap" in picks and gap_rule == "tibshirani":
        picks["gap"] = gap.first_within_one_error(scores["gap"], table["gap_se"].to_numpy())
    return picks
