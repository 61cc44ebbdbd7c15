"""The overall test of categorical answers: G-squared and X-squared of the whole table of patterns."""

import dataclasses
import math
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from bayesmix.core.params import Params
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.data.people.weights import RowWeights
from bayesmix.engines.kernel import Kernel
from bayesmix.inference.climb import Climber
from bayesmix.mixture import Mixture
from bayesmix.results.fit import Fit
from bayesmix.selection.checks.discrepancies import Discrepancies
from bayesmix.tasks import Stream, derive_seed

_COMPLETIONS = 20
# The random streams within `Stream.COMPLETIONS`.
_AT_MAXIMUM, _AT_DRAW = range(2)


class OverallTest:
    """`quick` skips the test where most patterns are unique, which is where it is slow and powerless."""

    def __init__(self, fit: Fit, real: Discrepancies, sample: Sample, seed: int, quick: bool) -> None:
        self._fit, self._completion, self._seed, self._sample = fit, real.completion, seed, sample
        self._weights = RowWeights(np.ones(len(real.weights)), real.weights)
        self.is_tested = not fit.mixture.codebook.continuous
        if self.is_tested and quick:
            *_, table = self._tabulated(fit.point, self._first)
            self.is_tested = len(table.units) <= self._first.n / 2

    @cached_property
    def _first(self) -> Sample:
        return self._completed(self._fit.point)

    def _completed(self, values: Params, *keys: int) -> Sample:
        rng = np.random.default_rng(derive_seed(self._seed, Stream.COMPLETIONS, *keys))
        return Sample.collapse(self._completion.draw(values, rng), self._weights)

    def _real(self, values: Params, *keys: int) -> Sample:
        return self._completed(values, *keys) if self._completion.has_gaps else self._first

    def _tabulated(self, values: Params, sample: Sample) -> tuple[Mixture, Params, Sample]:
        """The table of people in schools is that of their answers, whatever the school."""
        mixture = self._fit.mixture
        if sample.rows.are_nested:
            return mixture.measurement, mixture.measured(values), sample.unlinked()
        return mixture, values, sample

    def _fit_of(self, values: Params, sample: Sample) -> np.ndarray:
        return table_fit(*self._tabulated(values, sample))

    def _at_refitted_maximum(self, sample: Sample) -> np.ndarray:
        return self._fit_of(Climber(self._fit.mixture, sample).climb(self._fit.point, 30, 1e-3).point, sample)

    @cached_property
    def _least(self) -> np.ndarray:
        """Of the checked people at their maximum, averaged over completions."""
        count = _COMPLETIONS if self._completion.has_gaps else 1
        samples = (self._real(self._fit.point, _AT_MAXIMUM, at) for at in range(count))
        return np.mean([self._at_refitted_maximum(sample) for sample in samples], axis=0)

    def is_worse(self, values: Params, replicate: Rows, index: int) -> np.ndarray:
        """Whether a replicate from these values has a G-squared, and an X-squared, as large as the real people's."""
        if not self.is_tested:
            return np.full(2, np.nan)
        simulated = Sample.collapse(replicate, self._weights)
        # A design widens the draws, which would count against the real people alone.
        if self._fit.draws and not self._sample.is_complex:
            return self._fit_of(values, simulated) >= self._fit_of(values, self._real(values, _AT_DRAW, index))
        # The real data are judged at their own maximum, so without draws a replicate must be too.
        return self._at_refitted_maximum(simulated) >= self._least / self._sample.cluster_effect

    def table(self, predictive_p: np.ndarray) -> pd.DataFrame:
        fit, sample, codebook = self._fit, self._sample, self._fit.mixture.codebook.whole
        if codebook.continuous:
            return empty_table()
        is_complete = fit.mixture.codebook.fold(sample.rows).observed.all() and (sample.rows.known >= 0).all()
        values = self._fit_of(fit.point, sample) if is_complete else self._least
        n_tables = fit.mixture.structure.n_groups
        cells = n_tables * math.prod(len(item.categories) for item in codebook.categorical) ** codebook.n_waves
        is_multinomial = not (codebook.variables or codebook.known or sample.is_complex or sample.rows.are_nested)
        df = (
            cells - n_tables - fit.criteria["n_params"] if is_complete and is_multinomial and cells < 1e15 else math.nan
        )
        classical = special.chdtrc(df, values) if df > 0 and sample.n >= 5 * cells else math.nan
        columns = {"value": values, "df": float(df), "chi_square_p": classical, "p": predictive_p}
        return pd.DataFrame(columns, index=pd.Index(["g2", "x2"], name="statistic"))


def empty_table() -> pd.DataFrame:
    """For a model that has no overall test."""
    return pd.DataFrame(columns=["value", "df", "chi_square_p", "p"], dtype=float)


def table_fit(mixture: Mixture, values: Params, sample: Sample) -> np.ndarray:
    """G-squared and X-squared of complete answers, from the observed cells alone.

    People with the same covariates, group and known class form a table of their own.
    """
    rows, weights = sample.rows, sample.units.weights
    strata = dataclasses.replace(rows, codes=np.zeros_like(rows.codes[:, :2])).distinct(np.ones(len(rows), bool))[1]
    strata = strata[:: rows.n_waves]
    log_expected = np.log(np.bincount(strata, weights)[strata]) + Kernel(mixture, rows).log_likelihoods(values)
    if rows.known.size:
        unanswered = dataclasses.replace(rows, codes=np.full_like(rows.codes, -1))
        log_expected -= Kernel(mixture, unanswered).log_likelihoods(values)
    log_ratios = np.log(weights) - log_expected
    with np.errstate(over="ignore"):
        return np.array([2 * weights @ log_ratios, weights @ np.exp(log_ratios) - weights.sum()])
