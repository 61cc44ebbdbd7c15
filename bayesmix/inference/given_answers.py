"""What rows' answers say of their traits, at one point of the parameters."""

from typing import NamedTuple

import numpy as np

from bayesmix.core.params import CLASS, NODE, Params
from bayesmix.core.simplex import draw_from
from bayesmix.data.people.rows import Rows
from bayesmix.engines.kernel import Kernel
from bayesmix.mixture import Mixture
from bayesmix.traits.gaussian import ClosedForm, Regression, regress_on_answers


class Moments(NamedTuple):
    """Each class's chance, classes x rows, and the traits' means and variances within it, classes x rows x traits."""

    chances: np.ndarray
    means: np.ndarray
    variances: np.ndarray


def _regression(mixture: Mixture, rows: Rows, point: Params) -> Regression:
    assert mixture.traits and isinstance(mixture.traits.gaussians, ClosedForm)
    family, loadings = mixture.traits.gaussians.family, mixture.traits.on_normals(point)
    return regress_on_answers(family, point, rows, mixture.items.direct_amounts(point, rows)[:, family.slots], loadings)


def trait_moments(kernel: Kernel, point: Params) -> Moments:
    traits = kernel.mixture.traits
    assert traits
    if (curves := kernel.mixture.curves) and curves.normal:
        return Moments(kernel.memberships(point), *curves.normal.effect_moments(point, kernel.rows))
    if traits.grid is None:
        root = traits.values(point, np.eye(traits.traits.count))[:, 0]
        found = _regression(kernel.mixture, kernel.rows, point)
        return Moments(kernel.memberships(point), found.means @ root, (found.covariances @ root * root).sum(axis=-2))
    joint, values = kernel.node_chances(point).transpose(1, 2, 0), traits.values(point, traits.grid.nodes)
    chances, values = joint.sum(axis=-1, keepdims=True) + 1e-300, values.transpose(1, 0, 2)
    means = joint @ values / chances
    return Moments(chances[..., 0], means, np.maximum(joint @ values**2 / chances - means**2, 0))


def draw_normals(
    mixture: Mixture, rows: Rows, point: Params, states: dict[str, np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Rows x axes: what makes the rows' traits, given their answers and the `states` that were drawn from those."""
    classes, each = states[CLASS], np.arange(len(rows))
    if mixture.traits is None:
        return np.empty((len(rows), 0))
    if mixture.curves and mixture.curves.normal:
        return mixture.curves.normal.draw_normals(point, rows, classes, rng)
    if mixture.traits.grid is None:
        found = _regression(mixture, rows, point)
        means, roots = found.means[classes, each], np.linalg.cholesky(found.covariances[classes, each])
        return means + (roots @ rng.standard_normal((*means.shape, 1)))[..., 0]
    if NODE in states:
        return mixture.traits.grid.nodes[states[NODE]]
    return mixture.traits.grid.nodes[draw_from(Kernel(mixture, rows).node_chances(point)[:, classes, each].T, rng)]
