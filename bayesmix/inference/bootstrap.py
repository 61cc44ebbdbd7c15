"""Refits to reweighted people, which stand in for draws where a fit has none."""

import dataclasses
import functools

import numpy as np

from bayesmix.core.params import Params
from bayesmix.data.people.sample import Sample
from bayesmix.inference.climb import Climber
from bayesmix.inference.relabel import Labelling
from bayesmix.mixture import Mixture
from bayesmix.tasks import Stream, derive_seed, run_tasks


def bootstrap_weights(weights: np.ndarray, squared_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The Bayesian bootstrap of groups of people, given each group's total weight and total squared weight."""
    return rng.gamma(weights**2 / squared_weights, squared_weights / weights)


def _refit(mixture: Mixture, sample: Sample, point: Params, seed: int) -> Params:
    units, rng = sample.units, np.random.default_rng(seed)
    has_psus = units.spread.added is not None
    weights = units.spread.resampled(rng) if has_psus else bootstrap_weights(units.weights, units.squared_weights, rng)
    reweighted = sample.reweighted(weights[sample.rows.unit_of] * sample.rows.within.prod(axis=1))
    return Climber(mixture, reweighted).refit(point)


def bootstrap_refits(
    mixture: Mixture, sample: Sample, point: Params, count: int, seed: int, n_jobs: int | None = None
) -> Params:
    """`count` estimates, labelled like `point`."""
    seeds = [derive_seed(seed, Stream.BOOTSTRAP, replicate) for replicate in range(count)]
    refits = list(run_tasks(functools.partial(_refit, mixture, sample, point), seeds, n_jobs=n_jobs))
    return Labelling(mixture, sample, point).align(Params.stack(refits))


def _refit_simulated(mixture: Mixture, sample: Sample, point: Params, size: float, seed: int) -> Params:
    rng, units = np.random.default_rng(seed), sample.units
    count = max(2, round(size * units.counts.sum() / sample.n))
    chosen = rng.choice(len(units), count, p=units.weights / units.weights.sum())
    rows = sample.rows[sample.rows.of_units(chosen)]
    if rows.are_nested:
        rows = rows.in_schools(np.arange(count).repeat(np.diff(sample.rows.edges)[chosen]))
    rows = dataclasses.replace(rows, known=np.full_like(rows.known, -1))
    return Climber(mixture, Sample.collapse(mixture.generate(point, rows, rng)[0])).refit(point)


def simulated_refits(
    mixture: Mixture, sample: Sample, point: Params, size: float, count: int, seed: int, n_jobs: int | None = None
) -> Params:
    """The same from simulated answers of `size` people like those of `sample`, who need not be the fitted ones."""
    seeds = [derive_seed(seed, Stream.SIMULATED_REFITS, replicate) for replicate in range(count)]
    refits = list(run_tasks(functools.partial(_refit_simulated, mixture, sample, point, size), seeds, n_jobs=n_jobs))
    # A few people may not tell all the classes apart, but the climbs began under these labels.
    return Params.stack(refits)
