"""Independent Gaussian items: score[j] | class k ~ Normal(mean[k, j], sd[k, j]), sd equal or varying."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import Binding, Tensor, Tensors, Workspace
from bayesmix.core.params import CLASS, Coords, Dims, Layout, Outline, Params, Variables
from bayesmix.core.priors import Priors
from bayesmix.core.shifts import Shifts
from bayesmix.data.coding.items import ContinuousItem
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.families.diagonal_steps import RECORD, STEPS
from bayesmix.families.gaussian import BY_ITEM, Gaussian


class DiagonalGaussian(Gaussian):
    steps, selects_items, takes = STEPS, True, (*Gaussian.takes, "traits")
    pair_remedy = 'Let continuous items correlate within a class with covariance="full-equal".'

    def __init__(self, items: Sequence[ContinuousItem], columns: slice, assumptions: Assumptions) -> None:
        super().__init__(items, columns, assumptions)
        # The means and the spreads that are parameters, classes x items: a common one is the first class's.
        first = (np.arange(self.n_classes) == 0)[:, None]
        self._free_means = self.relevant | first
        self._free_spreads = ((self.relevant & self.varying) | first) & self.has_spread
        self.log_prior_constant = self._normaliser(self.prior_sds[self._free_means], self._free_spreads.sum())

    @classmethod
    def describe(cls, priors: Priors) -> list[str]:
        return ["score | class ~ Normal(mean, sd), items independent", *super().describe(priors)]

    def _batches(self) -> Iterator[tuple[str, Dims, np.ndarray]]:
        """The suffix of PyMC's free variables, the dimensions of their means, and their items."""
        if self.relevant.any():
            yield "", (CLASS, "item" if self.relevant.all() else "item_selected"), np.flatnonzero(self.relevant)
        if not self.relevant.all():
            yield "_common", ("item_common",), np.flatnonzero(~self.relevant)

    @cached_property
    def outline(self) -> Outline:
        coords: Coords = {dims[-1]: [str(self.names[j]) for j in items] for _, dims, items in self._batches()}
        layout = Layout({"z_mean": BY_ITEM, "z_sd": BY_ITEM}, self.coords | coords)
        return Outline(layout, int(self._free_means.sum() + self._free_spreads.sum()))

    def sds(self, params: Params) -> np.ndarray:
        return params["z_sd"]

    def average(self, params: Params, into: Params, shifts: Shifts, weights: np.ndarray) -> None:
        amounts = shifts.amounts[..., self.slots]
        means, squares = (np.tensordot(weights, power, (0, 1)) for power in (amounts, amounts**2))
        sds = self.moments(params)[1]
        into["z_mean"][:] += means
        into["z_sd"][:] *= np.sqrt(1 + (squares - means**2) / sds**2)

    def distances(self, point: Params, rows: Rows, amounts: np.ndarray) -> np.ndarray:
        return ((self.residuals(point, rows, amounts) / point["z_sd"][:, None]) ** 2).sum(axis=-1)

    def define(self, rows: Rows | None) -> Tensors:
        import pytensor.tensor as pt

        means, spreads = pt.zeros((self.n_classes, self.n_items)), pt.zeros((self.n_classes, self.n_items))
        for suffix, dims, items in self._batches():
            mean, spread = self._define_marginals(suffix, dims, items)
            means, spreads = means[:, items].set(mean), spreads[:, items].set(spread)
        return dict(zip(("z_mean", "z_sd"), self._define_reported(means, pt.sqrt(self.floors**2 + spreads**2))))

    def define_distances(self, params: Tensors, residuals: Tensor, seen: np.ndarray) -> tuple[Tensor, Tensor]:
        return ((residuals / params["z_sd"]) ** 2).sum(axis=-1), 1.0 * seen @ params["z_sd"].log().T

    def _spreads(self, params: Params, margin: float) -> np.ndarray:
        return np.sqrt(np.maximum(params["z_sd"] ** 2 - self.floors**2, margin * self.floors**2))

    def free(self, params: Params) -> Variables:
        variables, spreads = {}, self._spreads(params, 1e-16)
        for suffix, mean_dims, items in self._batches():
            both = {
                "mean_z": (mean_dims, params["z_mean"][..., items]),
                "spread_z": (self._spread_dims(mean_dims), spreads[..., items[self.has_spread[items]]]),
            }
            for name, (dims, values) in both.items():
                variables[name + suffix] = dims, values if CLASS in dims else values[..., 0, :]
        return variables

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        margins, shape = np.full(self.n_items, np.nan), (self.n_classes, self.n_items)
        record = space.record(
            RECORD,
            **self._fields(rows, space),
            **{name: np.zeros(shape) for name in ("log_peaks", "precisions", "sizes", "pulled", "sums", "squares")},
            sd=space.params["z_sd"],
            mean_slopes=space.cotangents["z_mean"],
            sd_slopes=space.cotangents["z_sd"],
            relevant=self.relevant.astype(np.int64),
            selectable=self.selectable.astype(np.int64),
            margins=margins,
            spread_places=np.zeros(self.n_items, np.int64),
        )
        return Binding(record, margins)

    def unconstrain(self, point: Params, margin: float) -> np.ndarray:
        by_item = np.vstack([point["z_mean"], np.log(self._spreads(point, margin))]).T
        return by_item[np.vstack([self._free_means, self._free_spreads]).T]

    def start(
        self, starts: Params, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> None:
        starts["z_mean"][:] = self._start_means(seeds, sharpness, rng)
        starts["z_sd"][:] = np.maximum(self._start_sds(sharpness, rng)[:, None], self.floors)

    def is_valid(self, params: Params) -> bool:
        return bool((params["z_sd"] > 0).all())

    def is_on_bound(self, points: Params, slack: float) -> np.ndarray:
        return (points["z_sd"] <= self.floors * (1 + slack)).any(axis=-2) & self.relevant


class DiagonalEqual(DiagonalGaussian):
    name, varying = "diagonal-equal", False


class DiagonalVarying(DiagonalGaussian):
    name, varying = "diagonal-varying", True
    simpler = ("diagonal-equal",)
