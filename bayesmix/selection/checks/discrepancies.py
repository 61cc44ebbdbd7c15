"""Statistics of the real people and of replicates, and how extreme the real ones are among them."""

import numpy as np

from bayesmix.core.params import Params
from bayesmix.data.people.rows import Rows
from bayesmix.results.fit import Fit
from bayesmix.selection.checks import marginals
from bayesmix.selection.checks.completion import Completion
from bayesmix.selection.checks.pairs import Pairs
from bayesmix.selection.checks.residuals import Residuals
from bayesmix.tasks import Stream, derive_seed

_CENTRING_DRAWS = 20
# The random streams within `Stream.REPLICATES`.
_CENTRING, TESTED, _COMPLETING = range(3)
# An item that the classes determine leaves only rounding errors, which must not be tested.
_NEGLIGIBLE = 1e-4
# Below this, undoing a correlation's dilution would mostly magnify the noise of simulation.
_LEAST_KEPT = 0.1


class Discrepancies:
    """The real people's statistics, averaged over draws and completions, and the same of any replicate.

    Attributes:
        correlations: each of the pairs' cells, less what replicates have there.
        sizes: each pair's misfit.
        ends, shapes, lopsidedness: see `marginals`.
        between: see `Residuals.between`.
    """

    def __init__(self, fit: Fit, people: Rows, weights: np.ndarray, cluster_effect: float, seed: int) -> None:
        self._mixture, self._seed, self.weights, codebook = fit.mixture, seed, weights, fit.mixture.codebook
        self.completion, self.pairs = Completion(fit.mixture, people), Pairs(codebook.whole, codebook.fold(people))
        self.ends = marginals.crowded_ends(fit.mixture, people)
        draws = list(fit.params.spread_out(_CENTRING_DRAWS).each())
        centring = [draws[at % len(draws)] for at in range(_CENTRING_DRAWS)]
        replicates = (
            self._residuals(values, self.replicate(values, _CENTRING, at)) for at, values in enumerate(centring)
        )
        features = (self.pairs.of_people(self.pairs.features(residuals), residuals) for residuals in replicates)
        self._typical = sum(map(self.pairs.correlations, features)) / len(centring)
        self._observe(centring if self.completion.has_gaps else draws, cluster_effect)

    def _residuals(self, values: Params, people: Rows) -> Residuals:
        return Residuals(self._mixture, values, people, self.weights)

    def _observe(self, draws: list[Params], cluster_effect: float) -> None:
        pairs, has_gaps = self.pairs, self.completion.has_gaps
        (cells, shared, total), marginal, between = np.zeros((3, len(pairs.is_asked))), [], list[np.ndarray]()
        for at, values in enumerate(draws):
            rng = self._rng(_COMPLETING, at)
            twins = [self._residuals(values, self.completion.draw(values, rng)) for _ in range(2 if has_gaps else 1)]
            marginal += [(marginals.shapes(twin, self.ends), marginals.lopsidedness(twin)) for twin in twins]
            features = [pairs.features(twin) for twin in twins]
            between += map(Residuals.between, twins, features)
            features = list(map(pairs.of_people, features, twins))
            cells += sum(map(pairs.correlations, features))
            if has_gaps:
                shared += pairs.products(features[0] * features[1])
                total += sum(pairs.products(of_twin * of_twin) for of_twin in features) / 2
        self.is_count, self.between = twins[0].is_count, np.mean(between, axis=0)
        self.shapes, self.lopsidedness = (np.mean(by_twin, axis=0) for by_twin in zip(*marginal))
        # Drawn answers dilute a correlation, and averaging over them removes their noise. What two completions share
        # is the part of a replicate's variance that is left, so dividing by it gives back the power.
        kept = np.clip(shared / (total + 1e-300), 0, 1) if has_gaps else 1.0
        variances = (kept + (1 - kept) / len(marginal) + 1 / _CENTRING_DRAWS) / (1 + 1 / _CENTRING_DRAWS)
        deviations = (cells / len(marginal) - self._typical) * pairs.is_asked
        # Replicates have no clusters, so the real people's deviations are scaled to what they would be without.
        self.sizes = self._sizes(deviations / np.sqrt(variances * cluster_effect))
        if has_gaps:
            by_pair = pairs.by_pair(np.add, shared) / (pairs.by_pair(np.add, total) + 1e-300)
            deviations /= np.clip(by_pair, _LEAST_KEPT, 1).repeat(pairs.n_cells)
        self.correlations = np.clip(deviations, -1, 1)

    def _rng(self, *keys: int) -> np.random.Generator:
        return np.random.default_rng(derive_seed(self._seed, Stream.REPLICATES, *keys))

    def replicate(self, values: Params, *keys: int) -> Rows:
        rng = self._rng(*keys)
        # Weights often go with class, so each must stay with someone of the class that it had.
        classes = self.completion.everyones_class(values, rng) if np.ptp(self.weights) else None
        return self._mixture.generate(values, self.completion.template, rng, classes)[0]

    def _sizes(self, deviations: np.ndarray) -> np.ndarray:
        # The cube root of a sum of squares is close to normal (Wilson and Hilferty 1931).
        squares = self.pairs.by_pair(np.add, deviations**2)
        return np.cbrt(squares * (squares > _NEGLIGIBLE**2)).astype(np.float32)

    def of_replicate(self, values: Params, replicate: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Its `sizes`, `shapes` and `between`."""
        residuals = self._residuals(values, replicate)
        features = self.pairs.features(residuals)
        correlations = self.pairs.correlations(self.pairs.of_people(features, residuals))
        return (
            self._sizes(correlations - self._typical),
            marginals.shapes(residuals, self.ends),
            residuals.between(features),
        )


def calibrate(observed: np.ndarray, replicated: np.ndarray, two_sided: bool) -> dict[str, np.ndarray]:
    """z scores against the replicates, how often a statistic is as extreme, and how often any of a data set's is.

    Both p values count the same events, so the adjusted one lies between p and p times the number of statistics.
    """
    z = (observed - replicated.mean(axis=0)) / (replicated.std(axis=0, ddof=1) + 1e-12)
    # The real data are standardised as one more replicate. Otherwise they would stand out by being no part of the SD.
    sizes = np.vstack([observed, replicated])
    sizes -= sizes.mean(axis=0)
    sizes /= sizes.std(axis=0) + 1e-12
    sizes = np.abs(sizes) if two_sided else sizes
    every, worst = np.sort(sizes[1:], axis=None), np.sort(sizes[1:].max(axis=1, initial=-np.inf))
    p = (1 + len(every) - np.searchsorted(every, sizes[0])) / (len(every) + len(observed))
    adjusted = (1 + len(worst) - np.searchsorted(worst, sizes[0])) / len(sizes)
    return {"residual": z.astype(float), "p": p, "p_adjusted": adjusted}
