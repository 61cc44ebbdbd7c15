"""A zero-sum normal prior whose SD is learned from all the items, as a PyMC variable.

The variance has a scaled inverse chi-square prior and is integrated out, which leaves one multivariate t.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.distributions.transforms import ZeroSumTransform

from bayesmix.core.block import Tensor


class _RowsSumToZero(ZeroSumTransform):
    """For a variable that is a whole matrix, and so has one Jacobian."""

    def log_jac_det(self, value: Tensor, *rv_inputs: Tensor) -> Tensor:
        return pt.zeros_like(value.sum(axis=(-2, -1)))


def zero_sum_t(
    name: str, df: float, scale: float, log_normaliser: float, shape: tuple[int, int], dims: tuple[str, str]
) -> Tensor:
    """Items x classes, where each item sums to zero."""
    n_free = shape[0] * (shape[1] - 1)

    def draw(center: Tensor, size: Tensor) -> Tensor:
        batch = () if rv_size_is_none(size) else tuple(size)
        sd = scale * pt.sqrt(df / pm.ChiSquared.dist(df, size=(*batch, 1, 1)))
        normals = pm.Normal.dist(size=(*batch, *shape))
        return center + sd * (normals - normals.mean(axis=-1, keepdims=True))

    def log_density(value: Tensor, center: Tensor) -> Tensor:
        squares = ((value - center) ** 2).sum(axis=(-2, -1))
        return log_normaliser - (df + n_free) / 2 * pt.log1p(squares / (df * scale**2))

    return pm.CustomDist(
        name,
        np.zeros(shape),
        dist=draw,
        logp=log_density,
        support_point=lambda variable, size, center: pt.zeros_like(variable),
        signature="(j,k)->(j,k)",
        default_transform=_RowsSumToZero([-1]),
        class_name="ZeroSumT",
        dims=dims,
    )
