"""How the people of a class differ in their level and their slope. To the rest of the package, these are traits."""

from functools import cached_property
from typing import Any

import numpy as np

from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import Block, Listing, Tensors
from bayesmix.core.params import TRAIT, Layout, Params, Variables
from bayesmix.core.shifts import Shifts
from bayesmix.core.traits import Grid
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.families.effects import Normals
from bayesmix.families.family import Family
from bayesmix.families.shifted import ShiftedTables
from bayesmix.traits.loadings import LOADING
from bayesmix.traits.nodes import NodeSum, NodeWeights
from bayesmix.traits.within import SHAPE, WithinClasses, shape_effects

_DIMS, _FREE = ("random_effect", TRAIT), "free_random_effect"
# In standardised scores, log odds or log counts.
_STARTING_SDS = (0.6, 0.2)


class Root(Normals):
    """Effects x independent normals: the level at the average time, then any slope on standardised time.

    It is triangular, unless the first normal is skewed, which may then lie in any direction.
    """

    def __init__(self, family: Family, assumptions: Assumptions) -> None:
        traits = assumptions.traits
        self._names, self.labels = traits.labels, [(family.names[0], "")] * traits.count
        self.is_free = np.tri(traits.count, dtype=bool) | traits.is_skewed
        super().__init__(np.eye(self.is_free.size)[:, self.is_free.ravel()], assumptions.priors.effect_scale)

    @cached_property
    def layout(self) -> Layout:
        cells = [f"{self._names[effect]}, {axis + 1}" for effect, axis in np.argwhere(self.is_free)]
        return Layout({LOADING: _DIMS}, {**dict.fromkeys(_DIMS, list(self._names)), _FREE: cells})

    def define(self, rows: Rows) -> Tensors:
        import pymc as pm

        free = pm.Normal("random_effect_z", 0, self.prior_sd, dims=_FREE)
        return {LOADING: (self.basis @ free).reshape(self.is_free.shape)}

    def reported(self, params: Params) -> Variables:
        return {"random_effect_z": ((_FREE,), self.coordinates(params))}


class RandomEffects(WithinClasses):
    """Without `tables` or a grid of its own to score, it leaves the integral to `NormalCurves`.

    `unscaling` takes its effects to an intercept at time zero and a slope, in the user's units.
    """

    def __init__(
        self, family: Family, tables: ShiftedTables | None, assumptions: Assumptions, unscaling: np.ndarray
    ) -> None:
        self.traits, self._n_classes, self.gaussians = assumptions.traits, assumptions.n_classes, None
        self.loadings: Any = Root(family, assumptions)
        self.unscaling = unscaling
        self.grid = self.traits.grid if self.traits.n_on_grid else None
        self.before: list[Block] = [self.loadings]
        self.after: list[Block] = []
        if self.traits.is_skewed:
            self.before.append(shape_effects(self.traits))
        if self.grid is not None and not self.traits.is_normal_outcome:
            self.before += [self] if tables else [self, NodeWeights(self.grid.weights)]
            self.after.append(NodeSum(self.grid.weights, tables, has_logs=not tables))

    def standardised(self, params: Any, normals: np.ndarray) -> Any:
        """... x people x 1 x effects, from people x axes of standard normals."""
        return self.bent(params, normals) @ params[LOADING][..., None, :, :].mT

    def values(self, params: Any, normals: np.ndarray) -> Any:
        return self.standardised(params, normals) @ self.unscaling

    def shifts(self, params: Any, normals: np.ndarray) -> Shifts:
        """At the average time."""
        return Shifts(self.standardised(params, normals)[..., :1])

    @cached_property
    def population(self) -> Grid:
        if self.grid is not None and not self.traits.is_normal_outcome:
            return self.grid
        line, weights = np.polynomial.hermite_e.hermegauss(9)
        nodes = np.stack(np.meshgrid(*[line] * self.traits.count), axis=-1).reshape(-1, self.traits.count)
        weights = np.prod(np.meshgrid(*[weights] * self.traits.count), axis=0).ravel()
        return Grid(nodes, weights / weights.sum())

    def described(self, params: Params) -> Listing:
        """For a list of points: the effects' SDs, with any correlation and skew."""
        nodes, weights = self.population
        effects = self.standardised(params, nodes)[:, :, 0]
        effects = effects - (weights @ effects)[:, None]
        covariances = (effects.mT * weights) @ effects
        unscaled = self.unscaling.T @ covariances @ self.unscaling
        sds = np.sqrt(np.diagonal(unscaled, axis1=1, axis2=2))
        found = {f"{name} sd": sd for name, sd in zip(self.traits.labels, sds.T)}
        if self.traits.count > 1:
            found["correlation"] = unscaled[:, 0, 1] / (sds.prod(axis=1) + 1e-300)
            found["sd at the average time"] = np.sqrt(covariances[:, 0, 0]) * self.unscaling[0, 0]
        if self.traits.is_skewed:
            found["skew"] = params[SHAPE][:, 0] * np.sign(params[LOADING][:, 0, 0])
        return Listing(("parameter",), [(name,) for name in found], np.column_stack(list(found.values())))

    def start(
        self, starts: Params, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> None:
        sds = np.diag(_STARTING_SDS[: self.traits.count])
        starts[LOADING][:] = sds * rng.lognormal(0, 0.3, starts[LOADING].shape)

    def start_beside(self, start: Params, sample: Sample, memberships: np.ndarray, rng: np.random.Generator) -> None:
        start[LOADING][:] /= 2

    def reflect(self, params: Params, like: Params | None = None) -> None:
        signs = np.where(np.diagonal(params[LOADING], axis1=-2, axis2=-1) < 0, -1.0, 1.0)
        params[LOADING][:] *= signs[..., None, :]
        if self.traits.is_skewed:
            params[SHAPE][..., 0] *= signs[..., 0]
