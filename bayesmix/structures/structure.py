"""What a structure provides: the block that gives people their class probabilities before any answer."""

import numpy as np

from bayesmix.core import simplex
from bayesmix.core.block import SHARED, Block, Tensor, Tensors
from bayesmix.core.params import Params
from bayesmix.data.rows import Rows
from bayesmix.data.sample import Sample
from bayesmix.native import Compiled, Fields, matrix, softmax_columns, step, vector

# What the `combine` of linked rows is asked to leave in the ledger, beside each unit's log-likelihood.
NOTHING_MORE, MEMBERSHIPS, STATISTICS = range(3)


@step(SHARED)
def _combine_independent(block: Fields, _: int) -> float:
    softmax_columns(matrix(block.tile), vector(block.log_densities), vector(block.totals))
    return 0.0


class Structure(Block):
    """Every structure has `share`, as a parameter or as a summary. The defaults suit independent rows.

    For those, `combine` turns a tile's summed terms into memberships and leaves each row's log-likelihood in
    `log_densities`. If the structure `links_rows`, it works once on the whole ledger and returns the log-likelihood.
    """

    combine: Compiled = _combine_independent
    links_rows = False
    n_classes: int
    n_upper = 1
    # Whether one group's or wave's classes could trade places alone, if it shared no item with the others.
    has_separate_levels = False

    def define_log_likelihoods(self, params: Tensors, densities: Tensor, rows: Rows) -> Tensor:
        """One for each person, in PyTensor, from the rows x classes of all the other blocks' terms."""
        import pytensor.tensor as pt

        return pt.logsumexp(densities + self.define_term(params, None, None, rows), axis=1)

    def probabilities(self, point: Params, rows: Rows) -> np.ndarray:
        """Rows x classes, before any answer."""
        return np.broadcast_to(point["share"], (len(rows), self.n_classes))

    def draw_classes(
        self, point: Params, rows: Rows, rng: np.random.Generator, evidence: np.ndarray | float = 1.0
    ) -> np.ndarray:
        """Each row's class. `evidence` is rows x classes of P(answers | class), on any scale."""
        return draw_from(self.probabilities(point, rows) * evidence, rng)

    def restart(self, start: Params, shares: np.ndarray, rng: np.random.Generator) -> None:
        """Make `start` one with about these class shares: one set, or one for each level."""
        start["share"][:] = shares

    def start(
        self, starts: Params, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> None:
        self.restart(starts, np.full(self.n_classes, 1 / self.n_classes), rng)

    def complete(self, params: Params, sample: Sample) -> None:
        """Like `tidy`, for summaries that need the sample."""
        self.tidy(params)

    def level_shares(self, params: Params) -> np.ndarray:
        """... x groups or waves x classes."""
        return params["share"][..., None, :]

    def permute_level(self, params: Params, level: int, orders: np.ndarray) -> None:
        """In place, as `Params.permuted` would, but for the classes of one level alone."""
        raise NotImplementedError

    def problems(self, point: Params) -> list[str]:
        """What is wrong with these maximum-likelihood values, in sentences."""
        return []

    def is_valid(self, params: Params) -> bool:
        return simplex.are_probabilities(params["share"], [0])


def draw_from(odds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each row, a column drawn in proportion to its entries."""
    thresholds = np.cumsum(odds, axis=1)
    return (rng.random((len(odds), 1)) * thresholds[:, -1:] > thresholds[:, :-1]).sum(axis=1)
