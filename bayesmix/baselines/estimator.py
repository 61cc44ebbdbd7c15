"""What k-means and k-medians share as scikit-learn estimators."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from bayesmix.baselines import lloyd
from bayesmix.baselines.features import Cloud, Encoded, encode, read_values
from bayesmix.baselines.inputs import as_fitted, as_table, is_named, record_columns
from bayesmix.data.coding.roles import ARRAY_COORDINATE, COORDINATE, Role, choose_items
from bayesmix.data.frames import Name
from bayesmix.data.limits import MAX_CLASSES
from bayesmix.data.people.weights import RowWeights, WeightSource, row_weights, source_column
from bayesmix.errors import DataError, require_count
from bayesmix.tasks import single_threaded_blas

SCREENING_SIZE = 10_000


class CenterClusterer(ClusterMixin, BaseEstimator):
    """Clusters of the people nearest to each of `n_clusters` centres, numbered from 0, largest first."""

    def __init__(
        self,
        n_clusters: int = 3,
        *,
        items: Sequence[Name] | None = None,
        standardize: bool = False,
        n_init: int = 100,
        max_iter: int = 300,
        keep: Sequence[float] = (),
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.items = items
        self.standardize = standardize
        self.n_init = n_init
        self.max_iter = max_iter
        self.keep = keep
        self.random_state = random_state

    def rule(self) -> int:
        """The kind of centre, as `lloyd` names it."""
        raise NotImplementedError

    def _search(self, cloud: Cloud, seed: int) -> tuple[np.ndarray, int]:
        """The best centres over all starts, and their iteration count."""
        raise NotImplementedError

    def _refine(self, cloud: Cloud, centers: np.ndarray) -> tuple[np.ndarray, int]:
        """Continue on a large table from centres found in a sample."""
        raise NotImplementedError

    def metric(self) -> str:
        return "cityblock" if self.rule() == lloyd.COORDINATE_MEDIAN else "euclidean"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of `X`. `sample_weight` is one number a row, or a column's name.

        Example:
            >>> data = bm.datasets.load("iris").drop(columns="species")
            >>> clusters = bm.KMeans(3, standardize=True, random_state=1).fit(data)
            >>> round(clusters.inertia_, 1)
            138.9
        """
        frame, sample_weight = as_table(X), _as_source(sample_weight)
        items = choose_items(frame, self.items, skip=[source_column(frame, sample_weight)])
        given = row_weights(frame, weights=sample_weight).sampling
        if not given.any():
            raise DataError("Every sample weight is zero. At least one must be positive.")
        ones = np.ones(len(frame))
        weights = RowWeights(ones, given) if (given % 1).any() else RowWeights(given, ones)
        encoded = self.encode(frame, items, weights, COORDINATE if is_named(X) else ARRAY_COORDINATE)
        self.fit_encoded(encoded, array_width=None if is_named(X) else frame.shape[1])
        self.inertia_ *= float(given[encoded.point_of_row >= 0].sum() / encoded.cloud.weights.sum())
        return self

    def encode(
        self, frame: pd.DataFrame, items: Sequence[Name], weights: RowWeights, role: Role = COORDINATE
    ) -> Encoded:
        """The table as this estimator sees it. One encoding serves any number of clusters."""
        require_count("n_clusters", self.n_clusters, most=MAX_CLASSES)
        require_count("n_init", self.n_init)
        require_count("max_iter", self.max_iter)
        norm = 1 if self.metric() == "cityblock" else 2
        with single_threaded_blas():
            encoded = encode(
                frame,
                items,
                weights,
                standardize=self.standardize,
                norm=norm,
                keep=self.keep,
                role=role,
            )
        if len(encoded.cloud.points) < self.n_clusters:
            raise DataError(
                f"The data has {len(encoded.cloud.points)} different rows with answers, too few for "
                f"{self.n_clusters} clusters. Ask for fewer."
            )
        return encoded

    def fit_encoded(self, encoded: Encoded, array_width: int | None = None) -> Self:
        """Fit an encoded table. `array_width` is its number of columns if they had no names."""
        cloud, features = encoded.cloud, encoded.features
        with single_threaded_blas():
            centers, self.n_iter_ = self._find_centers(cloud)
        distances = cdist(encoded.points, centers, self.metric())
        sizes = np.bincount(distances.argmin(axis=1)[encoded.used], cloud.weights, self.n_clusters)
        largest_first = np.argsort(-sizes, kind="stable")
        self._features, self.scaled_centers_ = features, centers[largest_first]
        self.point_labels_ = distances[:, largest_first].argmin(axis=1)
        self.labels_ = np.append(self.point_labels_, -1)[encoded.point_of_row]
        costs = self._costs(distances)[encoded.used]
        self.inertia_ = float((cloud.weights * costs).sum())
        self.cluster_centers_ = features.restore(self.scaled_centers_)
        self.centers_ = pd.DataFrame(self.cluster_centers_, columns=features.names).rename_axis("cluster")
        record_columns(self, features.items, array_width)
        return self

    def _find_centers(self, cloud: Cloud) -> tuple[np.ndarray, int]:
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        if len(cloud.points) > SCREENING_SIZE:
            sample, _ = cloud.at_most(SCREENING_SIZE, seed)
            if len(sample.points) >= self.n_clusters:
                return self._refine(cloud, self._search(sample, seed)[0])
        return self._search(cloud, seed)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's nearest cluster, or -1 for a wholly blank row. Named columns are matched by name.

        Example:
            >>> data = bm.datasets.load("iris").drop(columns="species")
            >>> bm.KMeans(3, random_state=1).fit(data).predict(data.head(3)).tolist()
            [1, 1, 1]
        """
        distances = self._distances(X)
        return np.where(np.isnan(distances[:, 0]), -1, distances.argmin(axis=1))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the sum that `fit` minimises, for these rows. It rises with more clusters, so it cannot choose K.

        Example:
            >>> data = bm.datasets.load("iris").drop(columns="species")
            >>> clusters = bm.KMedians(3, random_state=1).fit(data)
            >>> round(clusters.score(data) + clusters.inertia_, 6) == 0
            True
        """
        costs = self._costs(self._distances(X))
        weights = row_weights(as_table(X), weights=_as_source(sample_weight)).sampling
        return -float(np.nansum(weights * costs))

    def _costs(self, distances: np.ndarray) -> np.ndarray:
        """Each row's part in the sum that `fit` minimises, from its distances to the centres."""
        nearest = distances.min(axis=1)
        return nearest**2 if self.rule() == lloyd.MEAN else nearest

    def _distances(self, X: Any) -> np.ndarray:
        """Rows x clusters; NaN for a wholly blank row."""
        check_is_fitted(self)
        values = read_values(as_fitted(self, X), self._features.columns)
        distances = cdist(self._features.place(values), self.scaled_centers_, self.metric())
        return np.where(np.isnan(values).all(axis=1, keepdims=True), np.nan, distances)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _as_source(sample_weight: Any) -> WeightSource:
    is_usable = sample_weight is None or isinstance(sample_weight, str | int | pd.Series)
    return sample_weight if is_usable else np.asarray(sample_weight)
