"""How far methods agree on who belongs together."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from narwhals.dependencies import is_into_series
from scipy.optimize import linear_sum_assignment

from bayesmix.baselines.kmeans import KMeans
from bayesmix.baselines.kmedians import KMedians
from bayesmix.baselines.partitions import Partition, partition
from bayesmix.baselines.rand_index import adjusted_rand, cross_counts
from bayesmix.data.frames import Table, as_frame
from bayesmix.data.people.weights import RowWeights, WeightSource, row_weights
from bayesmix.display import Displayed, Section
from bayesmix.engines.kernel import Kernel
from bayesmix.errors import DataError, require_choice
from bayesmix.results.fit import Fit
from bayesmix.results.source import Source, chosen_level
from bayesmix.results.tables import SUMMARY_COLUMNS, summarise
from bayesmix.tasks import Stream, derive_seed, stop_if_abandoned

_INTERVAL_DRAWS, _INTERVAL_PEOPLE = 200, 50_000


@dataclass(frozen=True, eq=False, repr=False)
class Agreement(Displayed):
    """Agreement between partitions of the same people.

    Attributes:
        ari: the matrix of adjusted Rand indices between the assigned classes.
        intervals: for each pair with a Bayesian fit, the posterior of the ARI of people's unknown classes.
            It allows for misassignment, so it usually lies below the ARI of the assigned ones.
        sources: which fit each method is, for those that are fits.
        level: that of the intervals.
    """

    ari: pd.DataFrame
    intervals: pd.DataFrame
    partitions: dict[str, Partition]
    weights: RowWeights
    index: pd.Index
    sources: dict[str, Source]
    level: float

    def _pair(self, a: str | None, b: str | None) -> tuple[str, str]:
        a = next(name for name in self.partitions if name != b) if a is None else a
        b = next(name for name in self.partitions if name != a) if b is None else b
        for name in (a, b):
            require_choice("A method", name, self.partitions)
        return a, b

    def _matched(self, a: str, b: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        counts = cross_counts(self.partitions[a].codes, self.partitions[b].codes, self.weights.total, self._shape(a, b))
        rows, columns = linear_sum_assignment(counts, maximize=True)
        return counts, rows, columns

    def _shape(self, a: str, b: str) -> tuple[int, int]:
        return len(self.partitions[a].labels), len(self.partitions[b].labels)

    def crosstab(self, a: str | None = None, b: str | None = None, percent: str | None = None) -> pd.DataFrame:
        """People by `a`'s groups (rows) and `b`'s (columns), matched groups on the diagonal.

        `percent` is "row" or "column" for percentages. The methods default to the first two.

        Example:
            >>> data = bm.datasets.load("iris")
            >>> clusters = bm.KMeans(3, items=list(data)[:4], random_state=1)
            >>> result = bm.agreement({"k-means": clusters, "species": "species"}, data)
            >>> result.crosstab().to_numpy().tolist()
            [[48, 0, 14], [0, 50, 0], [2, 0, 36]]
        """
        require_choice("percent", percent, (None, "row", "column"))
        a, b = self._pair(a, b)
        counts, *matched = self._matched(a, b)
        rows, columns = (
            np.r_[first, np.setdiff1d(np.arange(size), first)] for first, size in zip(matched, counts.shape)
        )
        table = pd.DataFrame(counts, self.partitions[a].labels.rename(a), self.partitions[b].labels.rename(b))
        table = table.iloc[rows, columns]
        if percent is None:
            return table if (counts % 1).any() else table.astype(int)
        shares = table.div(table.sum(axis=1), axis=0) if percent == "row" else table / table.sum()
        return 100 * shares.rename_axis(columns=f"{b}, % of {percent}")

    @property
    def tables(self) -> dict[tuple[str, str], pd.DataFrame]:
        """Each pair's cross-table of people, row percentages and column percentages, side by side."""

        def side_by_side(a: str, b: str) -> pd.DataFrame:
            kinds = {"people": None, "% of row": "row", "% of column": "column"}
            return pd.concat(
                {title: self.crosstab(a, b, kind) for title, kind in kinds.items()}, axis=1, names=[None, b]
            )

        return {pair: side_by_side(*pair) for pair in itertools.combinations(self.partitions, 2)}

    def disagreements(self, a: str | None = None, b: str | None = None) -> pd.DataFrame:
        """The rows that two methods put in unmatched groups, with any membership probabilities they have.

        Example:
            >>> data = bm.datasets.load("iris")
            >>> clusters = bm.KMeans(3, items=list(data)[:4], random_state=1)
            >>> result = bm.agreement({"k-means": clusters, "species": "species"}, data)
            >>> len(result.disagreements())
            16
        """
        a, b = self._pair(a, b)
        first, second = self.partitions[a], self.partitions[b]
        partner = np.full(len(first.labels), -1)
        _, rows, columns = self._matched(a, b)
        partner[rows] = columns
        differs = (first.codes >= 0) & (second.codes >= 0) & (partner[first.codes] != second.codes)
        table = {name: grouping.labels[grouping.codes[differs]] for name, grouping in ((a, first), (b, second))}
        for name, grouping in ((a, first), (b, second)):
            if grouping.probabilities is not None:
                table |= {
                    f"{name} probability_{label}": p[differs]
                    for label, p in zip(grouping.labels, grouping.probabilities.T)
                }
        return pd.DataFrame(table, index=self.index[differs])

    def sections(self) -> list[Section]:
        sections: list[Section] = ["Adjusted Rand index of the assigned classes", self.ari]
        if len(self.intervals):
            sections += ["Posterior of the ARI, allowing for uncertain membership", self.intervals]
        return sections


def agreement(
    methods: Mapping[str, Any],
    data: Table | None = None,
    *,
    counts: WeightSource = None,
    weights: WeightSource = None,
    level: float | None = None,
    seed: int = 0,
) -> Agreement:
    """Compare partitions of the same rows. A row without a group leaves only the pairs that it affects.

    Args:
        methods: names for fits, fitted or unfitted estimators, `factor_cluster` results, column names, or
            one label a row.
        counts, weights: default to the columns that the first fit used.
        level: that of the intervals; the first fit's if None.

    Example:
        >>> data = bm.datasets.load("iris")
        >>> clusters = bm.KMeans(3, items=list(data)[:4], random_state=1)
        >>> result = bm.agreement({"k-means": clusters, "species": "species"}, data)
        >>> round(float(result.ari.iloc[0, 1]), 2)
        0.73
    """
    if not isinstance(methods, Mapping) or len(methods) < 2:
        raise ValueError('agreement needs two or more named methods, such as {"lca": fit, "kmeans": labels}.')
    frame, level = _frame_for(methods, data), chosen_level(level, *methods.values())
    fits = {name: method for name, method in methods.items() if isinstance(method, Fit)}
    for fit in fits.values():
        if fit.mixture.codebook.waves:
            remedy = "Pass one wave's labels from its predict."
            raise ValueError(f"Agreement needs one class for each person, but an LTA has one at each wave. {remedy}")
        if (visits := fit.mixture.codebook.visits) and visits.person is not None:
            raise ValueError("Agreement needs a row for each person. Pass the labels from this fit's predict.")
    per_row = row_weights(frame, counts, weights)
    if counts is None and weights is None:
        per_row = next((fit.encode(frame)[1] for fit in fits.values() if fit.data_summary.sources), per_row)
    per_row = per_row.among(np.ones(len(frame), bool))
    partitions = {name: partition(name, method, frame, per_row) for name, method in methods.items()}
    ari = pd.DataFrame(1.0, index=list(methods), columns=list(methods))
    for a, b in itertools.combinations(methods, 2):
        ari.loc[a, b] = ari.loc[b, a] = adjusted_rand(
            cross_counts(partitions[a].codes, partitions[b].codes, per_row.total)
        )
    bayesian = {name: fit for name, fit in fits.items() if fit.draws is not None and fit.has_built_likelihood}
    rng = np.random.default_rng(derive_seed(seed, Stream.AGREEMENT))
    intervals = _intervals(bayesian, partitions, frame, per_row, level, rng)
    sources = {name: Source.of_fit(fit) for name, fit in fits.items()}
    return Agreement(ari, intervals, partitions, per_row, frame.index, sources, level)


def _frame_for(methods: Mapping[str, Any], data: Table | None) -> pd.DataFrame:
    if data is not None:
        return as_frame(data)
    if not all(
        isinstance(method, pd.Series | np.ndarray | list) or is_into_series(method) for method in methods.values()
    ):
        raise DataError("agreement needs the data, unless every method is one label a row.")
    indexed = (method.index for method in methods.values() if isinstance(method, pd.Series))
    return pd.DataFrame(index=next(indexed, pd.RangeIndex(len(next(iter(methods.values()))))))


def _intervals(
    fits: dict[str, Fit],
    partitions: dict[str, Partition],
    frame: pd.DataFrame,
    weights: RowWeights,
    level: float,
    rng: np.random.Generator,
) -> pd.DataFrame:
    pairs = [pair for pair in itertools.combinations(partitions, 2) if fits.keys() & set(pair)]
    if not pairs:
        return pd.DataFrame(columns=["a", "b", *SUMMARY_COLUMNS])
    # People who share a row have classes of their own.
    ends = np.cumsum(weights.counts.astype(np.int64))
    chosen = rng.choice(ends[-1], _INTERVAL_PEOPLE, replace=False) if ends[-1] > _INTERVAL_PEOPLE else range(ends[-1])
    people = np.searchsorted(ends, chosen, side="right")
    codes = {name: grouping.codes[people] for name, grouping in partitions.items()}
    kernels = {
        name: Kernel(fit.mixture, fit.mixture.codebook.encode(frame, weights.total == 0)[people[codes[name] >= 0]])
        for name, fit in fits.items()
    }
    draws = {name: fit.params.spread_out(_INTERVAL_DRAWS) for name, fit in fits.items()}
    indices = np.empty((_INTERVAL_DRAWS, len(pairs)))
    for d in range(_INTERVAL_DRAWS):
        stop_if_abandoned()
        for name, kernel in kernels.items():
            thresholds = kernel.memberships(draws[name].at(d % draws[name].count))[:-1].cumsum(axis=0)
            codes[name][codes[name] >= 0] = (rng.random(kernel.n_rows) > thresholds).sum(axis=0)
        indices[d] = [adjusted_rand(cross_counts(codes[a], codes[b], weights.sampling[people])) for a, b in pairs]
    return pd.DataFrame(pairs, columns=["a", "b"]).assign(**summarise(indices, level))


def baseline_agreement(fit: Fit, data: Table) -> Agreement:
    """A fit against k-means and k-medians with as many clusters, on z-scores if any item is continuous."""
    codebook = fit.mixture.codebook.whole
    settings: dict[str, Any] = {
        "items": codebook.names,
        "standardize": bool(codebook.continuous),
        "keep": fit.model.keep,
        "random_state": derive_seed(fit.settings.seed, Stream.BASELINES),
    }
    baselines = {
        "k-means": KMeans(fit.model.n_classes, **settings),
        "k-medians": KMedians(fit.model.n_classes, **settings),
    }
    frame = codebook.without_missing(as_frame(data))
    return agreement({fit.model.label: fit, **baselines}, frame, seed=fit.settings.seed)
