"""Rescaling draws for unequal sampling weights.

A weighted likelihood centres the posterior rightly but has the spread of a simple random sample. The
sandwich adjustment (after Williams and Savitsky 2021) gives each direction its own design effect.
"""

import numpy as np

from bayesmix.core.params import Params
from bayesmix.data.sample import Sample
from bayesmix.engines.kernel import Kernel, row_scores
from bayesmix.inference.curvature import curvature, principal_curvatures
from bayesmix.mixture import Mixture

_MOST_CELLS = 20_000_000


def widen(mixture: Mixture, sample: Sample, params: Params, rng: np.random.Generator) -> Params:
    """Relabelled draws with the spread that the weights imply."""
    thetas = np.array([mixture.unconstrain(draw) for draw in params.each()])
    center = thetas.mean(axis=0)
    part = sample.thinned(_MOST_CELLS // mixture.n_params, rng)
    scores = row_scores(mixture, part.rows, center)
    kernel = Kernel(mixture, part.rows, part.weights)
    strengths, directions = principal_curvatures(curvature(lambda points: kernel.log_posterior(points)[1], center))
    whitened = scores @ (directions / np.sqrt(strengths))
    # Only the variance that the weights add, so that equal weights would change nothing.
    added, axes = np.linalg.eigh(whitened.T @ (whitened * (part.squared_weights - part.weights)[:, None]))
    # A design effect is about an average of the weights; far outside their range, the curvature is at fault.
    each = part.squared_weights / part.weights
    stretch = (axes * np.sqrt(np.clip(1 + added, each.min(), 2 * each.max()))) @ axes.T
    moved = (thetas - center) @ (directions * np.sqrt(strengths)) @ stretch @ (directions / np.sqrt(strengths)).T
    return kernel.constrain(center + moved).reshaped(*params.batch)
