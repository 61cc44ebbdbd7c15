"""Rescaling draws for sampling weights, strata and PSUs.

A weighted likelihood centres the posterior rightly but has the spread of a simple random sample. The
sandwich adjustment (after Williams and Savitsky 2021) gives each direction its own design effect.
"""

import numpy as np

from bayesmix.core.params import Params
from bayesmix.data.sample import Sample
from bayesmix.data.survey import Spread
from bayesmix.engines.kernel import Kernel, scores_in_parts
from bayesmix.inference.curvature import curvature, principal_curvatures
from bayesmix.mixture import Mixture

_MOST_CELLS = 20_000_000
# With few PSUs the design says nothing of some directions, which must not collapse.
_LEAST_EFFECT = 0.05
_MOST_BEND, _FAR = 0.5, 25.0


def widen(mixture: Mixture, sample: Sample, params: Params, rng: np.random.Generator) -> Params:
    """Relabelled draws with the spread that the design implies."""
    thetas = np.array([mixture.unconstrain(draw) for draw in params.each()])
    center, survey = thetas.mean(axis=0), sample.units.spread.survey
    part = sample.thinned(_MOST_CELLS // mixture.n_params, rng)
    kernel = Kernel(mixture, part.rows, part.weights)
    strengths, directions = principal_curvatures(curvature(lambda points: kernel.log_posterior(points)[1], center))
    whitening = directions / np.sqrt(strengths)

    def variability(own: Sample, spread: Spread) -> np.ndarray:
        return whitening.T @ spread.covariance_in_parts(scores_in_parts(mixture, own.rows, center)) @ whitening

    if survey is None:
        # Only the variance that the weights add, so that equal weights would change nothing.
        added, axes = np.linalg.eigh(variability(part, Spread(part.units.squared_weights - part.units.weights)))
        # A design effect is about an average of the weights; far outside their range, the curvature is at fault.
        each = part.squared_weights / part.weights
        effects = np.clip(1 + added, each.min(), 2 * each.max())
    else:
        simple = variability(sample, Spread(sample.units.weights))
        # Where the model misfits, scores do not vary as its curvature says. Near a boundary, part of the curvature is
        # only the likelihood's slope against the prior, and no misfit.
        information = curvature(lambda points: kernel.log_likelihood(points)[1], center)
        information -= np.diag(np.abs(kernel.log_likelihood(center[None])[1][0]))
        misfits, axes = np.linalg.eigh(simple - whitening.T @ information @ whitening)
        added = variability(sample, sample.units.spread) - simple + (axes * misfits.clip(-0.5, 3)) @ axes.T
        effects, axes = np.linalg.eigh(np.eye(len(added)) + added)
        effects = effects.clip(_LEAST_EFFECT)
    stretch = (directions * np.sqrt(strengths)) @ (axes * np.sqrt(effects)) @ axes.T @ whitening.T
    sds = np.linalg.norm(whitening, axis=1)
    # The design's variance is itself estimated, so the intervals are those of a t.
    widths = np.sqrt(survey.df / rng.chisquare(survey.df, (len(thetas), 1))) if survey else 1.0
    return kernel.constrain(_stretched(thetas, sds[:, None] * stretch / sds, widths)).reshaped(*params.batch)


def _stretched(thetas: np.ndarray, stretch: np.ndarray, widths: np.ndarray | float) -> np.ndarray:
    """The draws after `stretch` has acted on their normal scores.

    The log odds of a rare answer have a long tail towards zero. Stretching them as they are would exaggerate the
    other tail, and pass the long one on to every correlated parameter.
    """
    from scipy.special import exprel, ndtri

    scores = ndtri((thetas.argsort(axis=0).argsort(axis=0) + 0.5) / len(thetas))
    deviations = thetas - thetas.mean(axis=0)
    bends = np.clip((deviations**3).mean(axis=0) / (deviations.std(axis=0) ** 3 + 1e-300) / 3, -_MOST_BEND, _MOST_BEND)
    # Tukey's g-distribution, fitted to each parameter.
    before, after = (own * exprel(bends * own) for own in (scores, np.clip(scores @ stretch * widths, -_FAR, _FAR)))
    return thetas + (after - before) * deviations.std(axis=0) / before.std(axis=0)
