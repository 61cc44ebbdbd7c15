"""Stephens' (2000) relabelling: permute each draw so that its memberships match their common average.

Only classes of one kind trade places; see `core.symmetry`.
"""

from collections.abc import Callable

import numpy as np

from bayesmix.core.params import Params
from bayesmix.core.symmetry import best_matches
from bayesmix.data.sample import Sample
from bayesmix.engines.kernel import Kernel
from bayesmix.inference.draws import mean_memberships
from bayesmix.mixture import Mixture
from bayesmix.tasks import stop_if_abandoned

MOST_WITNESSES, _MOST_PASSES, _DRAWS_A_CHUNK = 2000, 10, 32


def stephens(
    memberships: Callable[[slice], np.ndarray], n_draws: int, weights: np.ndarray, pivot: np.ndarray, kinds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each draw's order (new class k is old class `order[k]`), and the average memberships.

    `memberships(draws)` gives draws x classes x rows; `pivot` is classes x rows.
    """
    orders, average = np.full((n_draws, len(pivot)), -1), pivot
    for _ in range(_MOST_PASSES):
        target = (np.log(average + 1e-3 / weights.sum()) * weights).T
        former, total = orders.copy(), np.zeros(pivot.shape)
        for at in range(0, n_draws, _DRAWS_A_CHUNK):
            stop_if_abandoned()
            chunk = memberships(slice(at, at + _DRAWS_A_CHUNK))
            orders[at : at + len(chunk)] = found = best_matches((chunk @ target).mT, kinds)
            total += chunk[np.arange(len(chunk))[:, None], found].sum(axis=0)
        average = total / n_draws
        # In an overfitted model a few draws trade places between empty classes for ever.
        if (orders != former).any(axis=1).mean() < 0.01:
            break
    return orders, average


def spread_over_classes(classes: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
    """Weights for enough rows to tell the classes apart, small classes included, and zero for the rest."""
    kept = np.zeros(len(weights))
    for k in np.unique(classes):
        members = np.flatnonzero(classes == k)
        stride = -(-len(members) * n_classes // MOST_WITNESSES)
        kept[members[::stride]] = weights[members[::stride]] * stride
    return kept


class Witnesses:
    """Some of a sample's patterns, with the memberships that define its labels: at first, those at `pivot`."""

    def __init__(self, mixture: Mixture, sample: Sample, pivot: Params) -> None:
        weights = sample.weights
        if len(sample) > MOST_WITNESSES:
            classes = mean_memberships(mixture, sample.rows, pivot).argmax(axis=1)
            weights = spread_over_classes(classes, weights, mixture.n_classes)
        self._kernel, self._weights = Kernel(mixture, sample.rows[weights > 0]), weights[weights > 0]
        self.memberships = self._kernel.memberships(pivot)

    def order(self, point: Params, kinds: np.ndarray) -> np.ndarray:
        """The order that gives one point these labels."""
        return best_matches((self.memberships * self._weights) @ self._kernel.memberships(point.flat).mT, kinds)[0]

    def align(self, params: Params) -> Params:
        """Maximum-likelihood estimates, each under these labels."""
        orders = np.array([self.order(point, self._kernel.mixture.likelihood_kinds) for point in params.each()])
        return params.permuted(orders.reshape(*params.batch, -1))

    def relabel(self, params: Params, kinds: np.ndarray) -> np.ndarray:
        """An order for each draw. The labels are from then on those of the draws' average."""
        flat = params.flat
        orders, self.memberships = stephens(
            lambda part: self._kernel.memberships(flat.at(part)), flat.count, self._weights, self.memberships, kinds
        )
        return orders.reshape(*params.batch, -1)
