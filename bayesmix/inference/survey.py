"""Rescaling draws for unequal sampling weights.

A weighted likelihood centres the posterior rightly but has the spread of a simple random sample. The
sandwich adjustment (after Williams and Savitsky 2021) gives each direction its own design effect.
"""

import numpy as np

from bayesmix.data.sample import Sample
from bayesmix.families.mixture import Mixture
from bayesmix.inference.kernel import Kernel, row_scores

_MOST_CELLS = 20_000_000
# Stands for the prior's information, so that directions the data leave open keep their spread.
_PRIOR_INFORMATION = 0.5


def _root(matrix: np.ndarray, power: float) -> np.ndarray:
    strengths, directions = np.linalg.eigh(matrix)
    return (directions * np.maximum(strengths, 1e-12) ** power) @ directions.T


def widen(mixture: Mixture, sample: Sample, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Relabelled draws (... x classes x width) with the spread that the weights imply."""
    thetas = np.array([mixture.unconstrain(draw) for draw in values.reshape(-1, *values.shape[-2:])])
    center = thetas.mean(axis=0)
    part = sample.thinned(_MOST_CELLS // mixture.n_params, rng)
    scores = row_scores(mixture, part.rows, center)
    ridge = _PRIOR_INFORMATION * np.eye(len(center))
    information = scores.T @ (scores * part.weights[:, None]) + ridge
    variability = scores.T @ (scores * part.squared_weights[:, None]) + ridge
    whiten = _root(information, -0.5)
    stretch = whiten @ _root(whiten @ variability @ whiten, 0.5) @ _root(information, 0.5)
    return (
        Kernel(mixture, part.rows[:1]).constrain(center + (thetas - center) @ stretch.T).reshape(values.shape)
    )
