"""Stephens' (2000) relabelling: permute each draw so that its memberships match their common average.

Only classes of one kind trade places; see `core.symmetry`. Upper classes are relabelled in the same way from
the schools' memberships, and so are the classes of each group or wave that shares no item with the others. Traits are
turned to point as they do at the pivot.
"""

from collections.abc import Callable

import numpy as np

from bayesmix.core.params import UPPER_CLASS, Params
from bayesmix.core.symmetry import best_matches
from bayesmix.data.people.sample import Sample
from bayesmix.engines.kernel import Kernel
from bayesmix.inference.draws import mean_memberships
from bayesmix.inference.levels import Part, permuted_in, separate_parts
from bayesmix.mixture import Mixture
from bayesmix.tasks import stop_if_abandoned

MOST_ON_PANEL, _MOST_PASSES, _DRAWS_A_CHUNK = 2000, 10, 32
_MOST_IN_SCHOOLS = 10_000
_PROBED_FROM, _PROBE_STRIDE = 4000, 8


def stephens(
    memberships: Callable[[slice], np.ndarray], n_draws: int, weights: np.ndarray, pivot: np.ndarray, kinds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each draw's order (new class k is old class `order[k]`), and the average memberships.

    `memberships(draws)` gives draws x classes x rows; `pivot` is classes x rows.
    """
    orders, average = np.full((n_draws, len(pivot)), -1), pivot
    parts = [slice(at, at + _DRAWS_A_CHUNK) for at in range(0, n_draws, _DRAWS_A_CHUNK)]
    for done in range(_MOST_PASSES):
        target = (np.log(average + 1e-3 / weights.sum()) * weights).T
        # Usually one pass is enough, which a part of the draws can confirm.
        probes = (
            best_matches((memberships(part) @ target).mT, kinds) == orders[part] for part in parts[::_PROBE_STRIDE]
        )
        if done == 1 and n_draws >= _PROBED_FROM and all(same.all() for same in probes):
            break
        former, total = orders.copy(), np.zeros(pivot.shape)
        for part in parts:
            stop_if_abandoned()
            chunk = memberships(part)
            orders[part] = found = best_matches((chunk @ target).mT, kinds)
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
        stride = -(-len(members) * n_classes // MOST_ON_PANEL)
        kept[members[::stride]] = weights[members[::stride]] * stride
    return kept


class _Panel:
    """Some weighted people or schools, with the memberships that define a set of labels: at first, those at `pivot`."""

    def __init__(self, find: Callable[[Params], np.ndarray], weights: np.ndarray, pivot: Params) -> None:
        self._find, self._weights, self.memberships = find, weights, find(pivot)

    @classmethod
    def of_people(cls, mixture: Mixture, sample: Sample, pivot: Params, part: Part | None = None) -> "_Panel":
        """Linked people are judged by their own answers alone, so that any of them can stand on the panel."""
        is_apart = mixture.structure.links_rows or part is not None
        judge = mixture.measurement if is_apart else mixture
        if is_apart:
            sample = sample.unlinked() if part is None else part.of(mixture, sample)

        def as_judged(params: Params) -> Params:
            shares = None if part is None else mixture.structure.level_shares(params)[..., part.levels, :].mean(axis=-2)
            return mixture.measured(params, shares) if is_apart else params

        weights = sample.weights
        if len(sample) > MOST_ON_PANEL:
            classes = mean_memberships(judge, sample.rows, as_judged(pivot)).argmax(axis=1)
            weights = spread_over_classes(classes, weights, mixture.n_classes)
        kernel = Kernel(judge, sample.rows[weights > 0])
        return cls(lambda params: kernel.memberships(as_judged(params)), weights[weights > 0], pivot)

    def orders(self, params: Params, kinds: np.ndarray) -> np.ndarray:
        """The order that gives each point these labels."""
        agreements = [(self.memberships * self._weights) @ self._find(point).T for point in params.each()]
        return best_matches(np.array(agreements), kinds).reshape(*params.batch, -1)

    def relabel(self, params: Params, kinds: np.ndarray) -> np.ndarray:
        flat = params.flat
        orders, self.memberships = stephens(
            lambda part: self._find(flat.at(part)), flat.count, self._weights, self.memberships, kinds
        )
        return orders.reshape(*params.batch, -1)


class Labelling:
    """What gives any point of a mixture the labels of `pivot`, and after `relabel` those of the draws' average."""

    def __init__(self, mixture: Mixture, sample: Sample, pivot: Params) -> None:
        self._mixture, self._sample, pivot = mixture, sample, pivot.copy()
        mixture.structure.complete(pivot, sample)
        if mixture.traits:
            mixture.traits.reflect(pivot)
        self._pivot, self._everyone = pivot, _Panel.of_people(mixture, sample, pivot)
        self._parts = separate_parts(mixture)
        self._of_parts = [_Panel.of_people(mixture, sample, pivot, part) for part in self._parts]
        self._schools = None
        if mixture.structure.n_upper > 1:
            kernel = Kernel(mixture, sample.subsample(_MOST_IN_SCHOOLS, np.random.default_rng(0)).rows)
            self._schools = _Panel(kernel.upper_memberships, np.ones(kernel.n_units), pivot)

    def order(self, point: Params, kinds: np.ndarray) -> np.ndarray:
        """The order that gives one point's classes these labels."""
        return self._everyone.orders(self._completed(point), kinds)

    def _completed(self, params: Params) -> Params:
        params = params.copy()
        self._mixture.tidy(params)
        self._mixture.structure.complete(params, self._sample)
        return params

    def align(self, params: Params) -> Params:
        """Maximum-likelihood estimates, each under these labels."""
        kinds, params = self._mixture.likelihood_kinds, self._completed(params)
        return self._within(params.permuted(self._everyone.orders(params, kinds)), kinds, _Panel.orders)

    def relabel(self, params: Params, kinds: np.ndarray) -> np.ndarray:
        """An order of the classes for each draw."""
        return self._everyone.relabel(params, kinds)

    def refine(self, params: Params, kinds: np.ndarray) -> Params:
        """The draws with each separate level's classes relabelled too, and the upper classes, largest first."""
        params = self._within(params, kinds, _Panel.relabel)
        if self._schools is None:
            return params
        by_size = np.argsort(-params.mean()["upper_share"], kind="stable")
        self._schools.memberships = self._schools.memberships[by_size]
        return params.permuted(by_size, (UPPER_CLASS,))

    def _within(
        self, params: Params, kinds: np.ndarray, find: Callable[[_Panel, Params, np.ndarray], np.ndarray]
    ) -> Params:
        for part, orders in zip(self._parts, [find(panel, params, kinds) for panel in self._of_parts]):
            params = permuted_in(self._mixture, params, part, orders)
        if self._parts:
            self._mixture.structure.complete(params, self._sample)
        if self._schools is not None:
            params = params.permuted(
                find(self._schools, params, np.zeros(self._mixture.structure.n_upper)), (UPPER_CLASS,)
            )
        if self._mixture.traits:
            self._mixture.traits.reflect(params, like=self._pivot)
        return params

    def renumber(self, order: np.ndarray) -> None:
        for panel in (self._everyone, *self._of_parts):
            panel.memberships = panel.memberships[order]
