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


def count_nodes(mixture: Mixture) -> int:
    """Along each trait."""
    return mixture.assumptions.traits.n_along if has_grid(mixture) else 0


def quadrature_error(mixture: Mixture, sample: Sample, point: Params) -> float:
    """How far the next finer grid moves the log-likelihood or, if that is more, would if no errors cancelled."""
    if not has_grid(mixture):
        return 0.0
    finer, weights = mixture.with_traits(mixture.assumptions.traits.finer), sample.units.weights
    errors = Kernel(finer, sample.rows).log_likelihoods(point) - Kernel(mixture, sample.rows).log_likelihoods(point)
    return max(abs(float(weights @ errors)), math.sqrt(np.sum(weights * errors**2)))


def _error_at_the_mode(mixture: Mixture, sample: Sample, point: Params) -> float:
    """Of the posterior near `point`. No grid resolves a loading that the likelihood sends to infinity."""
    return quadrature_error(mixture, sample, Climber(mixture, sample).posterior_mode(point))


def refine(
    mixture: Mixture, sample: Sample, point: Params, tolerance: float = TOLERANCE, most_nodes: float = math.inf
) -> tuple[Mixture, Params]:
    """The coarsest grid that is accurate at the maximum near `point`, if one is within the limits, and that maximum.

    It stops one step past a grid that is accurate at the posterior's mode, which is what draws will need, or one
    step past `most_nodes`.
    """
    while (traits := mixture.assumptions.traits).finer.is_within_limits and count_nodes(mixture) <= most_nodes:
        if quadrature_error(mixture, sample, point) <= tolerance:
            break
        if traits.fineness and _error_at_the_mode(mixture.with_traits(traits.coarser), sample, point) <= tolerance:
            break
        mixture = mixture.with_traits(traits.finer)
        point = Climber(mixture, sample).climb(point, _CYCLES, tolerance / 20).point
    return mixture, point
