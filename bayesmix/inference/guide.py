"""The Gaussian at a posterior's mode, where the sample is large enough for that to be nearly the posterior.

NUTS then moves in the coordinates in which that Gaussian is a standard normal, and follows its orbits exactly. Only
the rest of the gradient limits its steps, so a draw takes a few gradients. The draws are of the posterior all the same.
"""

from dataclasses import dataclass

import numpy as np

from bayesmix.core.ascent import ascend
from bayesmix.data.people.sample import Sample
from bayesmix.engines.kernel import Kernel
from bayesmix.inference.curvature import LEAST_CURVATURE, curvature
from bayesmix.inference.relabel import Labelling

# With fewer rows for each parameter, or more parameters, the guide's matrix costs as much as the gradient.
_LEAST_ROWS_A_PARAMETER, _MOST_PARAMETERS = 5, 1000
_STEPS_TO_MODE, _MODE_TOLERANCE, _N_PROBES = 200, 1e-3, 20
# The SD of the log posterior less the log Gaussian. Beyond this, chains that follow the Gaussian stick in the tails.
_MOST_MISFIT = 2.0
# Beyond this `skew` they can miss a long tail altogether, and still pass their checks.
_MOST_SKEW = 0.6
# In log density, below the lower of two peaks. Chains cross such a dip freely.
_DEEPEST_DIP, _POINTS_BETWEEN_PEAKS, _LEAST_MARGIN = 1.0, 9, 1e-9


@dataclass(frozen=True, eq=False)
class Guide:
    """A standard normal `place` stands for the point `center + root @ place`.

    `skew` is the root mean square of the rest of the posterior's gradient, in the worst coordinate. An answer that
    20 people give has about 0.2, and one that 5 give about 0.6.
    """

    center: np.ndarray
    root: np.ndarray
    skew: float

    def thetas(self, places: np.ndarray) -> np.ndarray:
        return self.center + places @ self.root.T


def find_guide(kernel: Kernel, sample: Sample, origins: list[np.ndarray]) -> Guide | None:
    """None if the posterior around the first origin is too unlike a Gaussian, or a valley parts it from another."""
    if kernel.n_params > min(_MOST_PARAMETERS, kernel.n_rows / _LEAST_ROWS_A_PARAMETER):
        return None
    rng = np.random.default_rng(0)
    mode = _mode_near(kernel, origins[0], rng)
    precision = curvature(lambda thetas: kernel.log_posterior(thetas)[1], mode)
    if not np.isfinite(precision).all():
        return None
    scales = np.maximum(np.diag(precision), LEAST_CURVATURE) ** -0.5
    strengths, directions = np.linalg.eigh(precision * np.outer(scales, scales))
    if strengths.min() <= 0:
        return None
    # The symmetric root keeps each coordinate near one parameter, whose scale the warm-up can then correct.
    scaled_axes = directions / np.sqrt(strengths)
    principal_axes = scales[:, None] * scaled_axes
    root = principal_axes @ directions.T
    places = rng.standard_normal((_N_PROBES, len(mode)))
    heights, slopes = kernel.log_posterior(mode + places @ root.T)
    misfits = heights + (places**2).sum(axis=1) / 2
    skew = float(np.sqrt(((slopes @ root + places) ** 2).mean(axis=0)).max())
    if not (np.isfinite(misfits).all() and misfits.std() < _MOST_MISFIT and skew <= _MOST_SKEW):
        return None
    if not all(_is_on_the_same_hill(kernel, sample, rival, mode, rng) for rival in origins[1:]):
        return None
    return Guide(mode, root, skew)


def _mode_near(kernel: Kernel, start: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    errors = (1 + np.nan_to_num(kernel.information(start, rng))) ** -0.5
    return ascend(kernel.evaluate, start, _STEPS_TO_MODE, _MODE_TOLERANCE, errors).theta


def _is_on_the_same_hill(
    kernel: Kernel, sample: Sample, origin: np.ndarray, mode: np.ndarray, rng: np.random.Generator
) -> bool:
    """Maxima of the likelihood may differ only on a boundary, or by the ripples of a trait's grid."""
    aligned = Labelling(kernel.mixture, sample, kernel.constrain(mode)).align(kernel.constrain(origin))
    peak = _mode_near(kernel, kernel.unconstrain(aligned, _LEAST_MARGIN), rng)
    heights = kernel.log_posterior(np.linspace(mode, peak, _POINTS_BETWEEN_PEAKS))[0]
    return bool(heights.min() > min(heights[0], heights[-1]) - _DEEPEST_DIP)
