"""The first step: what each person's answers say about their class, under each plausible measurement model.

Only the item parameters are carried over. Class shares, and whatever a fit has them depend on, describe the
people of the fit, who need not be those of the analysis.
"""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayesmix.auxiliary.chain import chain_of
from bayesmix.auxiliary.people import People
from bayesmix.core.params import Params
from bayesmix.data.people.sample import Sample
from bayesmix.data.people.weights import RowWeights
from bayesmix.engines.kernel import Kernel
from bayesmix.inference.bootstrap import bootstrap_refits
from bayesmix.inference.climb import Climber
from bayesmix.inference.draws import evidence_by_state, mean_memberships, total_log_likelihoods
from bayesmix.inference.relabel import Labelling
from bayesmix.mixture import Mixture
from bayesmix.progress import progress_bar
from bayesmix.results.fit import Fit
from bayesmix.tasks import Stream, derive_seed, resolve_seed, run_tasks

DEFAULT_DRAWS = 200
LEAST_DRAWS = 20
_ONE_NODE = np.ones(1)
_AVERAGED_DRAWS, _LEAST_SHARE = 1000, 1e-12


def analysis_seed(source: object, seed: int | None) -> int:
    """The given seed, or one that follows from the fit's, so that the same call gives the same result."""
    if seed is not None:
        return resolve_seed(seed)
    return derive_seed(source.settings.seed if isinstance(source, Fit) else 0, Stream.THREE_STEP)


class FirstStep:
    """The plausible points of the measurement model, in turn.

    `fitted` has the posterior's draws or only the maximum, and `central` is their mean.
    """

    def __init__(
        self, fit: Fit, frame: pd.DataFrame, people: People, draws: int, seed: int, n_jobs: int | None, progress: bool
    ) -> None:
        self.mixture, self.central = fit.mixture.measurement, fit.mixture.measured(fit.params.mean())
        self.fitted = fit.mixture.measured(fit.params.spread_out(_AVERAGED_DRAWS))
        self._values = _plausible_values(fit, frame, people.at_each_wave(people.given), draws, seed, n_jobs)
        self._label = "Pooling over draws" if progress else None

    def __len__(self) -> int:
        return self._values.count

    def __iter__(self) -> Iterator[Params]:
        with progress_bar(self._label, len(self)) as bar:
            for values in self._values.each():
                yield values
                bar.update()


class Evidence:
    """Classes x used rows of P(answers | class), scaled to sum to 1: one array for each draw in turn, and `central`.

    An LTA has a row for each person at each wave, whose evidence is that of its own answers alone. Where its people
    keep their traits, the structure's `node_weights` give it by node and class.
    """

    def __init__(
        self, first_step: FirstStep, frame: pd.DataFrame, used: np.ndarray, node_weights: np.ndarray = _ONE_NODE
    ) -> None:
        self._node_weights = node_weights
        patterns, pattern_of = first_step.mixture.codebook.encode(frame).unlinked().distinct(used)
        self._patterns, self._pattern_of = patterns, pattern_of[used]
        self._kernel, self._first_step = Kernel(first_step.mixture, patterns), first_step
        self.central = self._under(first_step.central)

    def averaged(self) -> np.ndarray:
        """By class, on another scale: the posterior's class probabilities over its shares.

        Any one point of the items, their mean too, is too sure of people's classes, which weakens a predictor's slopes.
        """
        values = self._first_step.fitted.copy()
        values["share"][:] = values["share"].clip(_LEAST_SHARE)
        memberships = mean_memberships(self._first_step.mixture, self._patterns, values)
        return (memberships / values.mean()["share"]).T[:, self._pattern_of]

    def _under(self, values: Params) -> np.ndarray:
        even = values.copy()
        even["share"][:] = 1 / len(even["share"])
        return evidence_by_state(self._kernel, even, self._node_weights)[:, self._pattern_of]

    def __len__(self) -> int:
        return len(self._first_step)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self._under, self._first_step)


def _plausible_values(
    fit: Fit, frame: pd.DataFrame, weights: RowWeights, count: int, seed: int, n_jobs: int | None
) -> Params:
    """Draws for the mixture of the items alone; for an EM fit, refits stand in for them."""
    if fit.draws is not None:
        return fit.mixture.measured(fit.params.spread_out(count))
    if (sample := _fitted_sample(fit, frame, weights)) is not None:
        return fit.mixture.measured(bootstrap_refits(fit.mixture, sample, fit.point, count, seed, n_jobs))
    # Refits to other people would move the classes, so resample from the fitted model instead.
    if fit.mixture.codebook.waves:
        mixture, maximum = chain_of(fit)
    else:
        mixture, maximum = fit.mixture.measurement, fit.mixture.measured(fit.point)
    sample = Sample.collapse(mixture.codebook.encode(frame), weights)
    size = round(fit.data_summary.n / sample.design_effect)
    seeds = [derive_seed(seed, Stream.SIMULATED_REFITS, replicate) for replicate in range(count)]
    refits = run_tasks(functools.partial(_refit_simulated, mixture, maximum, sample, size), seeds, n_jobs=n_jobs)
    return mixture.measured(Labelling(mixture, sample, maximum).align(Params.stack(list(refits))))


def _fitted_sample(fit: Fit, frame: pd.DataFrame, weights: RowWeights) -> Sample | None:
    """The table's sample if it is the one that was fitted, which its log-likelihood tells."""
    codebook = fit.mixture.codebook
    needed = [*codebook.variables, *codebook.placing_columns]
    if not set(map(str, needed)) <= set(map(str, frame.columns)):
        return None
    rows = fit.mixture.codebook.encode(frame)
    if not (weights.total[rows.usable] > 0).any():
        return None
    # Schools are the units of their own model, which is resampled by them.
    if rows.are_nested and fit.data_summary.sources.keys().isdisjoint(["strata", "psu"]):
        weights = dataclasses.replace(weights, survey=None)
    sample = Sample.collapse(rows, weights)
    loglik = total_log_likelihoods(fit.mixture, sample, fit.point)[0]
    return sample if np.isclose(loglik, fit.criteria["loglik"], rtol=1e-6) else None


def _refit_simulated(mixture: Mixture, maximum: Params, sample: Sample, size: int, seed: int) -> Params:
    rng = np.random.default_rng(seed)
    weights = sample.persons.weights
    like = sample.rows[sample.rows.of_people(rng.choice(len(weights), size, p=weights / weights.sum()))]
    rows, _ = mixture.generate(maximum, mixture.codebook.blank(size).with_predictors_of(like), rng)
    return Climber(mixture, Sample.collapse(rows)).refit(maximum)
