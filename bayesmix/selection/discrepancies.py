"""Statistics of the real people and of replicates, and how extreme the real ones are among them."""

import dataclasses
import itertools

import numpy as np

from bayesmix.core.params import Params
from bayesmix.data.sample import Rows, Sample
from bayesmix.engines.kernel import Kernel
from bayesmix.inference.climb import Climber
from bayesmix.mixture import Mixture
from bayesmix.results.fit import Fit
from bayesmix.selection import marginals
from bayesmix.selection.completion import Completion
from bayesmix.selection.pairs import Pairs
from bayesmix.selection.residuals import Residuals
from bayesmix.tasks import derive_seed

_CENTRING_DRAWS = 20


class Discrepancies:
    """The real people's statistics, averaged over draws and completions, and the same of any replicate.

    Attributes:
        correlations: each of the pairs' cells, less what replicates have there.
        sizes: each pair's misfit.
        shapes, lopsidedness: see `marginals`.
    """

    def __init__(self, fit: Fit, people: Rows, seed: int) -> None:
        self._fit, self._mixture, self._seed = fit, fit.mixture, seed
        self.completion, self.pairs = Completion(fit.mixture, people), Pairs(fit.mixture.codebook, people)
        centring = list(
            itertools.islice(itertools.cycle(fit.params.spread_out(_CENTRING_DRAWS).each()), _CENTRING_DRAWS)
        )
        replicates = (self._residuals(own, self._replicate(own, 0, at)) for at, own in enumerate(centring))
        self._typical = sum(self.pairs.cells(self.pairs.features(own)) for own in replicates) / len(centring)
        self._observe(centring if self.completion.has_gaps else centring[: fit.params.count])

    def _observe(self, draws: list[Params]) -> None:
        pairs, has_gaps = self.pairs, self.completion.has_gaps
        (cells, shared, total), marginal = np.zeros((3, len(pairs.is_asked))), []
        for at, values in enumerate(draws):
            twins = [self._residuals(values, self.completed(values, 2, at, twin)) for twin in range(1 + has_gaps)]
            marginal += [(marginals.shapes(own), marginals.lopsidedness(own)) for own in twins]
            features = [pairs.features(own) for own in twins]
            cells += sum(map(pairs.cells, features))
            if has_gaps:
                shared += pairs.cells(features[0] * features[1])
                total += sum(pairs.cells(own * own) for own in features) / 2
        self.is_count = twins[0].is_count
        self.shapes, self.lopsidedness = (np.mean(own, axis=0) for own in zip(*marginal))
        # Drawn answers dilute a correlation, and averaging over them removes their noise. What two completions share
        # is the part of a replicate's variance that is left, so dividing by it gives back the power.
        kept = np.clip(shared / (total + 1e-300), 0, 1) if has_gaps else 1.0
        variances = (kept + (1 - kept) / len(marginal) + 1 / _CENTRING_DRAWS) / (1 + 1 / _CENTRING_DRAWS)
        deviations = (cells / len(marginal) - self._typical) * pairs.is_asked
        self.correlations = np.clip(deviations / variances, -1, 1)
        self.sizes = self._sizes(deviations / np.sqrt(variances))

    def _rng(self, *keys: int) -> np.random.Generator:
        return np.random.default_rng(derive_seed(self._seed, 8, *keys))

    def _replicate(self, values: Params, *keys: int) -> Rows:
        return self._mixture.generate(values, self.completion.template, self._rng(*keys))[0]

    def completed(self, values: Params, *keys: int) -> Rows:
        return self.completion.draw(values, self._rng(*keys))

    def _residuals(self, values: Params, people: Rows) -> Residuals:
        return Residuals(self._mixture, values, people)

    def _sizes(self, deviations: np.ndarray) -> np.ndarray:
        # The cube root of a sum of squares is close to normal (Wilson and Hilferty 1931).
        return np.cbrt(self.pairs.by_pair(np.add, deviations**2)).astype(np.float32)

    def replicated(self, values: Params, index: int, real: Sample | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One replicate's `sizes` and `shapes`, and whether its G2 and X2 reach the `real` patterns', if given."""
        residuals, worse = self._residuals(values, self._replicate(values, 1, index)), np.full(2, np.nan)
        if real is not None:
            # An EM fit judges the real data at their own maximum, so any other data must be judged at theirs.
            if self.completion.has_gaps:
                observed = self.table_fit(values, self.completed(values, 3, index), refit=not self._fit.draws)
            else:
                observed = table_fit(self._mixture, values, real)
            worse = self.table_fit(values, residuals.people, refit=not self._fit.draws) >= observed
        sizes = self._sizes(self.pairs.cells(self.pairs.features(residuals)) - self._typical)
        return sizes, marginals.shapes(residuals), worse

    def table_fit(self, values: Params, people: Rows, refit: bool) -> np.ndarray:
        sample = Sample.collapse(people)
        own = Climber(self._mixture, sample).climb(values, 30, 1e-3).point if refit else values
        return table_fit(self._mixture, own, sample)


def table_fit(mixture: Mixture, values: Params, sample: Sample) -> np.ndarray:
    """G-squared and X-squared of complete categorical answers, from the observed cells alone.

    People with the same covariates and known class form a table of their own.
    """
    rows = sample.rows
    strata = dataclasses.replace(rows, codes=np.zeros((len(rows), 1), np.int8)).distinct(np.ones(len(rows), bool))[1]
    log_expected = np.log(np.bincount(strata, sample.counts))[strata] + Kernel(mixture, rows).log_likelihoods(values)
    for known in rows.known.T:
        chances = mixture.structure.probabilities(values, rows)[np.arange(len(rows)), known]
        log_expected -= np.log(chances) * (known >= 0)
    log_ratios = np.log(sample.counts) - log_expected
    with np.errstate(over="ignore"):
        return np.array([2 * sample.counts @ log_ratios, sample.counts @ np.exp(log_ratios) - sample.n])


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
