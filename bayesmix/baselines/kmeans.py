"""k-means on survey tables, by scikit-learn's algorithm."""

import functools
from typing import Any

import numpy as np
from sklearn import cluster
from threadpoolctl import ThreadpoolController

from bayesmix.baselines import lloyd
from bayesmix.baselines.estimator import CenterClusterer
from bayesmix.baselines.features import Cloud

_thread_pools = functools.cache(ThreadpoolController)


class KMeans(CenterClusterer):
    """Minimise the sum of squared Euclidean distances to the cluster means, over `n_init` starts.

    Args:
        n_clusters: the number of clusters.
        items: the columns to use; all if None.
        standardize: cluster the z-scores.
        n_init, max_iter: the number of starts, and the most iterations for each.
        keep: values such as 99 that are real, although they look like missing codes.
        random_state: the same seed gives the same clusters.

    Attributes:
        labels_: after `fit`, each row's cluster from 0, largest first; -1 for a wholly blank row.
        cluster_centers_: clusters x encoded columns, on the user's scale. `centers_` is the same with names.
        inertia_: the minimised sum, in z-scores if `standardize`.

    Example:
        >>> data = bm.datasets.load("iris").drop(columns="species")
        >>> bm.KMeans(3, random_state=1).fit(data).centers_["petal_length"].round(1).tolist()
        [4.4, 1.5, 5.7]
    """

    def rule(self) -> int:
        return lloyd.MEAN

    def _search(self, cloud: Cloud, seed: int) -> tuple[np.ndarray, int]:
        return self._run(cloud, n_init=self.n_init if self.n_clusters > 1 else 1, tol=0, random_state=seed)

    def _refine(self, cloud: Cloud, centers: np.ndarray) -> tuple[np.ndarray, int]:
        return self._run(cloud, init=centers, n_init=1)

    def _run(self, cloud: Cloud, **settings: Any) -> tuple[np.ndarray, int]:
        model = cluster.KMeans(self.n_clusters, max_iter=self.max_iter, **settings)
        # Several threads would add up their sums in an order that varies from run to run.
        with _thread_pools().select(user_api="openmp").limit(limits=1):
            model.fit(cloud.points, sample_weight=cloud.weights)
        return model.cluster_centers_, model.n_iter_
