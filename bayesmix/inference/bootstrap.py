"""Refits to reweighted people, which stand in for draws where a fit has none."""

import functools

import numpy as np

from bayesmix.data.sample import Sample
from bayesmix.families.mixture import Mixture
from bayesmix.inference.climb import Climber
from bayesmix.inference.relabel import align
from bayesmix.tasks import derive_seed, run_tasks


def bootstrap_weights(weights: np.ndarray, squared_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The Bayesian bootstrap of groups of people, given each group's total weight and total squared weight."""
    return rng.gamma(weights**2 / squared_weights, squared_weights / weights)


def _refit(mixture: Mixture, sample: Sample, values: np.ndarray, seed: int) -> np.ndarray:
    weights = bootstrap_weights(sample.weights, sample.squared_weights, np.random.default_rng(seed))
    climber = Climber(mixture, sample.reweighted(weights))
    # An estimate on a boundary would stay there in every refit.
    inside = climber.kernel.constrain(mixture.unconstrain(values, margin=1e-3)[None])[0]
    return climber.climb(inside, tolerance=1e-6).values


def bootstrap_refits(
    mixture: Mixture, sample: Sample, values: np.ndarray, count: int, seed: int, n_jobs: int | None = None
) -> np.ndarray:
    """`count` x classes x width, labelled like `values`."""
    seeds = [derive_seed(seed, 5, replicate) for replicate in range(count)]
    refits = list(run_tasks(functools.partial(_refit, mixture, sample, values), seeds, n_jobs=n_jobs))
    return align(mixture, sample, np.array(refits), values)
