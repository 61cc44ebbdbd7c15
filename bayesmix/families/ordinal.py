"""Ordinal items: logit P(answer <= c | class k) = threshold[c] - location[k], for each item.

The locations sum to zero over the classes, so no class is a reference. The thresholds' prior is that of the
probabilities at location zero, a Dirichlet broken into sticks. An item that is not relevant has no locations.

By default the locations' SD is learned. A fixed, wide one charges a small class so much for every item that it shrinks.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from bayesmix.core import effect_prior, simplex
from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import Binding, Listing, Tensor, Tensors, Workspace
from bayesmix.core.params import CLASS, Coords, Dims, Layout, Outline, Params
from bayesmix.core.priors import LEARNED_DF, LEARNED_SCALE, LEARNED_VARIANCE, Priors
from bayesmix.data.coding.items import CategoricalItem
from bayesmix.data.coding.kinds import learn_ordered
from bayesmix.data.frames import Name
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.data.people.weights import RowWeights
from bayesmix.families.family import Profile
from bayesmix.families.ordinal_steps import RECORD, STEPS
from bayesmix.families.tabulated import TableFamily


def _middle_cut(item: CategoricalItem) -> int:
    """The one that comes nearest to halving the people, and so is known best."""
    return int(np.abs(item.answer_shares.cumsum()[:-1] - 0.5).argmin())


class Ordinal(TableFamily):
    name, is_ordered = "ordinal", True
    steps, is_compiled, has_m_step = STEPS, True, True

    def __init__(self, items: Sequence[CategoricalItem], columns: slice, assumptions: Assumptions) -> None:
        super().__init__(items, columns, assumptions)
        # Items x places: whether an item has a cut there, and which it is, or else which is its last.
        places, n_cuts = np.arange(self.sizes.max() - 1), self.sizes[:, None] - 1
        self._has_cut = places < n_cuts
        self._cut_at = n_cuts.cumsum(axis=0) - n_cuts + np.minimum(places, n_cuts - 1)
        self._anchors = np.array([_middle_cut(item) for item in items], np.int64)
        self._n_contrasts = int(self.relevant.sum()) * (self.n_classes - 1)
        self._concentration = assumptions.priors.probabilities or 1.0
        self._location_sd = assumptions.priors.effect_sd or effect_prior.LEARNED
        of_thresholds = sum(simplex.log_normaliser(np.full(size, self._concentration)) for size in self.sizes)
        # From an item's levels to their mean and orthonormal contrasts.
        log_jacobian = -0.5 * self.relevant.sum() * math.log(self.n_classes)
        self._of_locations = effect_prior.log_normaliser(self._n_contrasts, self._location_sd)
        self.log_prior_constant = of_thresholds + self._of_locations + log_jacobian

    @classmethod
    def learn(cls, frame: pd.DataFrame, name: Name, weights: RowWeights, keep: Sequence[float]) -> CategoricalItem:
        return learn_ordered(frame, name, weights, keep)

    @classmethod
    def describe(cls, priors: Priors) -> list[str]:
        if priors.effect_sd:
            location = f"location ~ ZeroSumNormal({priors.effect_sd:g}) over classes"
        else:
            location = f"location ~ ZeroSumNormal(sd) over classes, with one sd^2 ~ {LEARNED_VARIANCE} for all items"
        return [
            "answer | class ~ OrderedLogistic(location, thresholds), with thresholds common to the classes",
            location,
            f"probability at location 0 ~ Dirichlet({priors.probabilities or 1:g})",
        ]

    @property
    def _cuts(self) -> list[tuple[Name, str]]:
        return [(item.name, f"{a}|{b}") for item in self.items for a, b in zip(item.categories, item.categories[1:])]

    @property
    def _located_dim(self) -> str:
        return self.item_dim if self.relevant.all() else f"{self.item_dim}_selected"

    @property
    def coords(self) -> Coords:
        coords = super().coords | {"cut": [f"{name}: {between}" for name, between in self._cuts]}
        if self.relevant.any():
            coords[self._located_dim] = [str(self.names[j]) for j in np.flatnonzero(self.relevant)]
        return coords

    @cached_property
    def outline(self) -> Outline:
        dims: dict[str, Dims] = {"stick": ("cut",)}
        if self.relevant.any():
            dims["location_z"] = (self._located_dim, CLASS)
        dims |= {"threshold": ("cut",), "location": (CLASS, self.item_dim), self.table_name: (CLASS, self.answer_dim)}
        return Outline(Layout(dims, self.coords), len(self._cuts) + self._n_contrasts)

    def items_along(self, dim: str) -> np.ndarray | None:
        if dim == self._located_dim:
            return np.flatnonzero(self.relevant)
        return np.nonzero(self._has_cut)[0] if dim == "cut" else super().items_along(dim)

    def priors(self) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        from bayesmix.core.pooled_prior import zero_sum_t

        item_of, places = np.nonzero(self._has_cut)
        later, concentration = (self.sizes - 1)[item_of] - places, self.constant(self._concentration)
        sticks = pm.Beta("stick", concentration, concentration * later, dims="cut")
        # Each item is summed in a row of its own: a running sum over all would swallow a tiny stick.
        log_above = pt.log1p(-sticks)[self._cut_at].cumsum(axis=1)[item_of, places]
        pm.Deterministic("threshold", pt.log(-pt.expm1(log_above)) - log_above, dims="cut")
        locations = pt.zeros((self.n_classes, len(self.items)))
        if self.relevant.any():
            dims, shape = (self._located_dim, CLASS), (int(self.relevant.sum()), self.n_classes)
            if self._location_sd == effect_prior.LEARNED:
                located = zero_sum_t("location_z", LEARNED_DF, LEARNED_SCALE, self._of_locations, shape, dims)
            else:
                located = pm.ZeroSumNormal("location_z", self.constant(self._location_sd), dims=dims)
            locations = locations[:, np.flatnonzero(self.relevant)].set(located.T)
        pm.Deterministic("location", locations, dims=(CLASS, self.item_dim))

    def table(self, params: Tensors, items: Tensor, answers: Tensor) -> Tensor:
        import pytensor.tensor as pt

        # The product of `ordinal_steps`. An item's first answer has odds of 0 below it, and its last has none above.
        cuts = np.arange(self.width) - self._item_of
        is_last = self._answer_of == self.sizes[self._item_of] - 1
        odds = pt.concatenate([pt.exp(params["threshold"]), [0.0, 1.0]])
        below = odds[self.constant(np.where(self._answer_of == 0, -2, cuts - 1))]
        above, is_open = odds[self.constant(np.where(is_last, -1, cuts))], self.constant(1.0 * ~is_last)
        shifts = pt.exp(params["location"])[:, items]
        return pt.log((above - is_open * below) * shifts / ((above + is_open * shifts) * (below + shifts)))

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        record = space.record(
            RECORD,
            **self._table_fields(rows, space),
            **{name: space.params[name] for name in ("stick", "threshold", "location")},
            **{
                name: np.zeros(self._has_cut.sum()) for name in ("odds", "log_rises", "threshold_slopes", "rise_slopes")
            },
            location_z=space.params["location_z"] if self.relevant.any() else np.empty((0, 0)),
            edges=self.edges.astype(np.int64),
            relevant=self.relevant.astype(np.int64),
            anchors=self._anchors,
            people=np.zeros((self.n_classes, self.sizes.max())),
            **{name: np.zeros(self.sizes.max()) for name in ("cut_odds", "pressures")},
            shifts=np.zeros(self.n_classes),
            concentration=self._concentration,
            location_sd=self._location_sd,
        )
        return Binding(record)

    def unconstrain(self, point: Params, margin: float) -> np.ndarray:
        # A probability is near zero where an item's thresholds and locations have a wide gap, or two thresholds none.
        marks = np.hstack([point["threshold"][self._cut_at], point["location"].T])
        order = marks.argsort(axis=1)
        gaps = np.diff(np.take_along_axis(marks, order, axis=1), prepend=marks.min(axis=1, keepdims=True))
        np.put_along_axis(marks, order, np.minimum(gaps, -math.log(margin)).cumsum(axis=1), axis=1)
        thresholds, locations = np.hsplit(marks, [-self.n_classes])
        rises = np.maximum(np.expm1(np.diff(thresholds)), margin)
        levels = locations - np.take_along_axis(thresholds, self._anchors[:, None], axis=1)
        has_level = self.relevant[:, None] | (np.arange(self.n_classes) == 0)
        return np.concatenate([np.log(rises[self._has_cut[:, 1:]]), levels[has_level]])

    def start(
        self, starts: Params, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> None:
        """The thresholds fit everyone, and each class lies towards its seed's answers."""
        for j, (size, first) in enumerate(zip(self.sizes, self.edges)):
            answers, seeded = (rows.codes[:, self.columns.start + j] for rows in (sample.rows, seeds))
            margins = np.bincount(answers + 1, sample.weights, size + 1)[1:] + 0.5
            margins /= margins.sum()
            cumulative, cuts = margins.cumsum(), slice(first - j, first - j + size - 1)
            # A missing answer, -1, leans nowhere.
            leanings = np.append(special.logit(cumulative - margins / 2), 0)[seeded].reshape(-1, self.n_classes)
            locations = self.relevant[j] * rng.normal(sharpness[:, None] * leanings, 0.2)
            starts["location"][..., j] = locations = locations - locations.mean(axis=1, keepdims=True)
            starts["stick"][:, cuts] = (margins / (1 - cumulative + margins))[:-1]
            starts["threshold"][:, cuts] = thresholds = special.logit(cumulative[:-1])
            table = np.diff(special.expit(thresholds - locations[..., None]), prepend=0, append=1)
            starts[self.table_name][..., first : first + size] = np.log(table)
        if self.relevant.any():
            starts["location_z"][:] = starts["location"][..., self.relevant].mT

    def class_priors(self) -> list[np.ndarray]:
        return []

    def free_sizes(self) -> np.ndarray:
        return np.full(len(self.items), 2)

    def profile(self, params: Params) -> Profile:
        """Each answer's probability, then the expected score."""
        probabilities, labels, columns = self.probabilities(params), [], []
        for item, of_item in zip(self.items, np.split(probabilities, self.edges[1:-1], axis=-1)):
            labels += [(item.name, parameter) for parameter in (*item.categories, "mean")]
            columns += [of_item, of_item @ np.array(item.scores)[:, None]]
        return labels, np.concatenate(columns, axis=-1)

    def listings(self, params: Params) -> dict[str, Listing]:
        return {"thresholds": Listing(("item", "between"), self._cuts, params["threshold"])}
