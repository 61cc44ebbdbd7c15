"""The overall test of categorical answers: G-squared and X-squared of the whole table of patterns."""

import dataclasses
import math
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from bayesmix.core.params import Params
from bayesmix.data.sample import Rows, Sample
from bayesmix.engines.kernel import Kernel
from bayesmix.inference.climb import Climber
from bayesmix.mixture import Mixture
from bayesmix.results.fit import Fit
from bayesmix.selection.completion import Completion
from bayesmix.tasks import derive_seed

_COMPLETIONS = 20


class Overall:
    """`quick` skips the test where most patterns are unique, which is where it is slow and powerless."""

    def __init__(self, fit: Fit, completion: Completion, seed: int, quick: bool) -> None:
        self._fit, self._completion, self._seed = fit, completion, seed
        self.is_tested = not fit.mixture.codebook.continuous
        if self.is_tested and quick:
            self.is_tested = len(self._first) <= self._first.n / 2

    @cached_property
    def _first(self) -> Sample:
        return Sample.collapse(
            self._completion.draw(self._fit.point, np.random.default_rng(derive_seed(self._seed, 9)))
        )

    def _real(self, values: Params, *keys: int) -> Sample:
        if not self._completion.has_gaps:
            return self._first
        return Sample.collapse(self._completion.draw(values, np.random.default_rng(derive_seed(self._seed, 9, *keys))))

    def _at_own_maximum(self, sample: Sample) -> np.ndarray:
        mixture = self._fit.mixture
        return table_fit(mixture, Climber(mixture, sample).climb(self._fit.point, 30, 1e-3).point, sample)

    @cached_property
    def _least(self) -> np.ndarray:
        """Of the checked people at their maximum, averaged over completions."""
        samples = (self._real(self._fit.point, 0, at) for at in range(_COMPLETIONS if self._completion.has_gaps else 1))
        return np.mean([self._at_own_maximum(sample) for sample in samples], axis=0)

    def is_worse(self, values: Params, replicate: Rows, index: int) -> np.ndarray:
        """Whether a replicate from these values has a G-squared, and an X-squared, as large as the real people's."""
        if not self.is_tested:
            return np.full(2, np.nan)
        mixture, simulated = self._fit.mixture, Sample.collapse(replicate)
        if self._fit.draws:
            return table_fit(mixture, values, simulated) >= table_fit(mixture, values, self._real(values, 1, index))
        # The real data are judged at their own maximum, so without draws a replicate must be too.
        return self._at_own_maximum(simulated) >= self._least

    def table(self, sample: Sample, predictive_p: np.ndarray) -> pd.DataFrame:
        fit, codebook = self._fit, self._fit.mixture.codebook
        if codebook.continuous:
            return pd.DataFrame(columns=["value", "df", "chi_square_p", "p"], dtype=float)
        is_complete = sample.rows.observed.all() and (sample.rows.known >= 0).all()
        values = table_fit(fit.mixture, fit.point, sample) if is_complete else self._least
        cells = math.prod(len(item.categories) for item in codebook.categorical)
        one_table = is_complete and not codebook.variables and codebook.known is None and cells < 1e15
        df = cells - 1 - fit.criteria["n_params"] if one_table else math.nan
        classical = special.chdtrc(df, values) if df > 0 and sample.n >= 5 * cells else math.nan
        columns = {"value": values, "df": float(df), "chi_square_p": classical, "p": predictive_p}
        return pd.DataFrame(columns, index=pd.Index(["g2", "x2"], name="statistic"))


def table_fit(mixture: Mixture, values: Params, sample: Sample) -> np.ndarray:
    """G-squared and X-squared of complete answers, from the observed cells alone.

    People with the same covariates and known class form a table of their own.
    """
    rows = sample.rows
    strata = dataclasses.replace(rows, codes=np.zeros_like(rows.codes[:, :2])).distinct(np.ones(len(rows), bool))[1]
    log_expected = np.log(np.bincount(strata, sample.counts))[strata] + Kernel(mixture, rows).log_likelihoods(values)
    for known in rows.known.T:
        chances = mixture.structure.probabilities(values, rows)[np.arange(len(rows)), known]
        log_expected -= np.log(chances) * (known >= 0)
    log_ratios = np.log(sample.counts) - log_expected
    with np.errstate(over="ignore"):
        return np.array([2 * sample.counts @ log_ratios, sample.counts @ np.exp(log_ratios) - sample.n])
