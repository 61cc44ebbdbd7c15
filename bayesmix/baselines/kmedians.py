"""k-medians, with the geometric or the coordinate-wise median."""

from collections.abc import Sequence

import numpy as np

from bayesmix.baselines import lloyd
from bayesmix.baselines.estimator import CenterClusterer
from bayesmix.baselines.features import Cloud
from bayesmix.data.frames import Name
from bayesmix.errors import require_choice

_RULES = {"geometric": lloyd.GEOMETRIC_MEDIAN, "coordinate": lloyd.COORDINATE_MEDIAN}


class KMedians(CenterClusterer):
    """Minimise the sum of unsquared distances to the cluster medians, over `n_init` starts.

    `median="geometric"` uses Euclidean distance. `median="coordinate"` takes each column's median and uses
    Manhattan distance. The other parameters and the fitted attributes are those of `KMeans`.

    Example:
        >>> data = bm.datasets.load("iris").drop(columns="species")
        >>> bm.KMedians(3, random_state=1).fit(data).centers_["petal_length"].round(1).tolist()
        [4.4, 1.5, 5.6]
    """

    def __init__(
        self,
        n_clusters: int = 3,
        median: str = "geometric",
        *,
        items: Sequence[Name] | None = None,
        standardize: bool = False,
        n_init: int = 100,
        max_iter: int = 300,
        keep: Sequence[float] = (),
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        super().__init__(
            n_clusters,
            items=items,
            standardize=standardize,
            n_init=n_init,
            max_iter=max_iter,
            keep=keep,
            random_state=random_state,
        )
        self.median = median

    def rule(self) -> int:
        require_choice("median", self.median, _RULES)
        return _RULES[self.median]

    def _search(self, cloud: Cloud, seed: int) -> tuple[np.ndarray, int]:
        best = lloyd.best_of_starts(
            cloud.points, cloud.weights, self.n_clusters, self.rule(), self.n_init, seed, self.max_iter
        )
        return self._refine(cloud, best.centers, tolerance=1e-9)

    def _refine(self, cloud: Cloud, centers: np.ndarray, tolerance: float = 1e-4) -> tuple[np.ndarray, int]:
        solution = lloyd.refine(cloud.points, cloud.weights, centers, self.rule(), self.max_iter, tolerance)
        return solution.centers, solution.n_iter
