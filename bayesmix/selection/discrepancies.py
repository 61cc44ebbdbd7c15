"""Measures of what a model leaves unexplained, computed alike for real and for replicated people."""

import dataclasses

import numpy as np

from bayesmix.core.params import Params
from bayesmix.data.codebook import Codebook
from bayesmix.data.sample import Rows, Sample
from bayesmix.engines.kernel import Kernel
from bayesmix.mixture import Mixture


class PairResiduals:
    """Covariances between items after removing what each person's class probabilities predict."""

    def __init__(self, codebook: Codebook) -> None:
        # A binary item needs one indicator; a longer one gets one for each category.
        answers = [range(len(item.categories) == 2, len(item.categories)) for item in codebook.categorical]
        self._answers = np.array([answer for item in answers for answer in item], dtype=np.int8)
        self.widths = np.array([*map(len, answers), *[1] * len(codebook.continuous)])
        self._starts = np.cumsum(self.widths) - self.widths
        self._item_of = np.repeat(np.arange(len(self.widths)), self.widths)
        self.pairs = np.triu_indices(len(self.widths), 1)

    def covariances(self, mixture: Mixture, values: Params, people: Rows) -> np.ndarray:
        """Indicators x indicators, summed over people."""
        memberships = np.maximum(Kernel(mixture, people).memberships(values), 1e-12).astype(np.float32)
        indicators = people.codes.take(self._item_of[: len(self._answers)], axis=1) == self._answers
        features = np.hstack([indicators, np.nan_to_num(people.scores)], dtype=np.float32)
        seen = people.observed
        sizes = (memberships @ seen.astype(np.float32))[:, self._item_of]
        residuals = features - memberships.T @ ((memberships @ features) / (sizes + 1e-20))
        if not seen.all():
            residuals *= seen.take(self._item_of, axis=1)
        return residuals.T @ residuals

    def scales(self, typical: np.ndarray, people: Rows) -> np.ndarray:
        """What turns summed covariances into correlations. Rare answers are damped, so they do not dominate."""
        seen = people.observed.astype(np.float32)
        together = np.maximum(seen.T @ seen, 1)[np.ix_(self._item_of, self._item_of)]
        sds = np.sqrt((np.diag(typical) + 1) / np.diag(together))
        return 1 / (together * np.outer(sds, sds))

    def by_pair(self, reduce: np.ufunc, cells: np.ndarray) -> np.ndarray:
        return reduce.reduceat(reduce.reduceat(cells, self._starts, axis=0), self._starts, axis=1)[self.pairs]


def shape(people: Rows) -> np.ndarray:
    """Each continuous item's skewness and excess kurtosis, items x 2."""
    deviations = people.scores - np.nanmean(people.scores, axis=0)
    squares = deviations * deviations
    variance = np.nanmean(squares, axis=0)
    third, fourth = np.nanmean(squares * deviations, axis=0), np.nanmean(squares * squares, axis=0)
    return np.column_stack([third / variance**1.5, fourth / variance**2 - 3])


def table_fit(mixture: Mixture, values: Params, sample: Sample) -> np.ndarray:
    """G-squared and X-squared of categorical answers, from the observed cells alone.

    People with the same items missing, covariates and known class form a table of their own.
    """
    rows = sample.rows
    strata = dataclasses.replace(rows, codes=(rows.codes >= 0).astype(np.int8)).distinct(np.ones(len(rows), bool))[1]
    log_expected = np.log(np.bincount(strata, sample.counts))[strata] + Kernel(mixture, rows).log_likelihoods(values)
    for known in rows.known.T:
        chances = mixture.structure.probabilities(values, rows)[np.arange(len(rows)), known]
        log_expected -= np.log(chances) * (known >= 0)
    log_ratios = np.log(sample.counts) - log_expected
    with np.errstate(over="ignore"):
        return np.array([2 * sample.counts @ log_ratios, sample.counts @ np.exp(log_ratios) - sample.n])
