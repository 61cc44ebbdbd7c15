"""How fine a grid the traits need. The more sharply items measure a person's trait, the closer the nodes must be."""

import math

import numpy as np

from bayesmix.core.params import Params
from bayesmix.data.people.sample import Sample
from bayesmix.engines.kernel import Kernel
from bayesmix.inference.climb import Climber
from bayesmix.mixture import Mixture

# In the log-likelihood of the whole sample.
TOLERANCE = 0.01
_CYCLES = 30


def has_grid(mixture: Mixture) -> bool:
    return bool(mixture.traits and mixture.traits.grid and mixture.assumptions.traits.count)


def quadrature_error(mixture: Mixture, sample: Sample, point: Params) -> float:
    """How far the next finer grid moves the log-likelihood or, if that is more, would if no errors cancelled."""
    if not has_grid(mixture):
        return 0.0
    finer, weights = mixture.with_traits(mixture.assumptions.traits.finer), sample.units.weights
    errors = Kernel(finer, sample.rows).log_likelihoods(point) - Kernel(mixture, sample.rows).log_likelihoods(point)
    return max(abs(float(weights @ errors)), math.sqrt(np.sum(weights * errors**2)))


def refine(mixture: Mixture, sample: Sample, point: Params, tolerance: float = TOLERANCE) -> tuple[Mixture, Params]:
    """The coarsest grid that is accurate at the maximum near `point`, if one is within the limits, and that maximum."""
    suits_posterior = False
    while not suits_posterior and mixture.assumptions.traits.finer.is_within_limits:
        if quadrature_error(mixture, sample, point) <= tolerance:
            break
        # No grid resolves a loading that the likelihood sends to infinity, so stop one step past what draws will need.
        mode = Climber(mixture, sample).posterior_mode(point)
        suits_posterior = quadrature_error(mixture, sample, mode) <= tolerance
        mixture = mixture.with_traits(mixture.assumptions.traits.finer)
        point = Climber(mixture, sample).climb(point, _CYCLES, tolerance / 20).point
    return mixture, point
