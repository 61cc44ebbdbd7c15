"""What a structure provides: the block that gives people their class probabilities before any answer."""

from abc import abstractmethod

import numpy as np

from bayesmix.core import simplex
from bayesmix.core.block import SHARED, Block, Tensor
from bayesmix.core.params import Params
from bayesmix.data.sample import Rows, Sample
from bayesmix.native import Compiled, Fields, matrix, softmax_columns, step, vector


@step(SHARED)
def _combine_independent(block: Fields, _: int) -> float:
    softmax_columns(matrix(block.tile), vector(block.log_densities), vector(block.totals))
    return 0.0


class Structure(Block):
    """Every structure has the parameter `share`. The defaults suit rows that are independent of each other."""

    # Turns a tile's summed terms into memberships, and leaves each unit's log-likelihood in `log_densities`.
    combine: Compiled = _combine_independent

    def define_log_likelihoods(self, log_joint: Tensor) -> Tensor:
        """What `combine` leaves in `log_densities`, in PyTensor."""
        import pytensor.tensor as pt

        return pt.logsumexp(log_joint, axis=1)

    @abstractmethod
    def probabilities(self, point: Params, rows: Rows) -> np.ndarray:
        """Rows x classes."""

    def draw_classes(self, point: Params, rows: Rows, rng: np.random.Generator) -> np.ndarray:
        thresholds = np.cumsum(self.probabilities(point, rows)[:, :-1], axis=1)
        return (rng.random((len(rows), 1)) > thresholds).sum(axis=1)

    def complete(self, params: Params, sample: Sample) -> None:
        """Fill in whatever summarises the sample and is no parameter."""
        return

    def problems(self, point: Params) -> list[str]:
        """What is wrong with these maximum-likelihood values, in sentences."""
        return []

    def is_valid(self, params: Params) -> bool:
        return simplex.are_probabilities(params["share"], [0])
