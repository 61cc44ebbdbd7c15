"""What can go wrong with traits: an item that one determines, or a grid that is too coarse."""

import numpy as np

from bayesmix.core.params import Params
from bayesmix.data.frames import Name
from bayesmix.data.people.sample import Sample
from bayesmix.errors import listing
from bayesmix.inference.draws import Draws
from bayesmix.inference.em import Maximum
from bayesmix.inference.quadrature import quadrature_error
from bayesmix.mixture import Mixture
from bayesmix.traits.loadings import LOADING

# In log odds for one SD, an item with such a loading is a step.
_STEP_LOADING = 10.0
# In the log-likelihood. Less moves no criterion by a unit.
_NOTABLE_ERROR = 0.5


def step_items(mixture: Mixture, point: Params) -> list[Name]:
    """Those whose answer jumps at one value of the traits."""
    if not mixture.traits:
        return []
    is_step = np.linalg.norm(point[LOADING], axis=-1) > _STEP_LOADING
    return [name for (name, _), is_one in zip(mixture.traits.loadings.labels, is_step) if is_one]


def trait_flags(maximum: Maximum, sample: Sample, draws: Draws | None, error: float) -> dict[str, str]:
    """`error` is the grid's at the maximum."""
    mixture, point, flags = maximum.mixture, maximum.point, {}
    if not (mixture.traits and mixture.assumptions.traits.count):
        return {}
    determined = step_items(mixture, point)
    if gaussians := mixture.traits.gaussians:
        determined += [name for name in gaussians.family.on_bound(point, 1e-3) if name not in mixture.on_bound(point)]
    if determined and draws is None:
        flags["determined item"] = (
            f"At the maximum, the traits determine {listing(dict.fromkeys(determined))} all but exactly (a Heywood "
            'case). Use fewer traits or classes, or method="nuts", whose prior keeps loadings finite.'
        )
    if draws is not None and error > _NOTABLE_ERROR:
        error = quadrature_error(mixture, sample, draws.params.mean())
    if error > _NOTABLE_ERROR:
        flags["coarse grid"] = (
            f"The items measure the traits more sharply than their grid resolves: a finer one moves the log-likelihood "
            f"by {error:.1f}. Use fewer traits, or leave out an item that the others nearly determine."
        )
    return flags
