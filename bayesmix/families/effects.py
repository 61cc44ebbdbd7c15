"""Parameters with normal priors, which other blocks read and differentiate."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayesmix.core.block import SHARED_FIELDS, Binding, Block, Listing, Steps, Tensors, Workspace, nothing, nothing_at
from bayesmix.core.effect_prior import effects_prior, log_normaliser
from bayesmix.core.params import Layout, Params, Variables
from bayesmix.data.people.rows import Rows
from bayesmix.native import Fields, copy, index_matrix, layout, step, vector

ASSOCIATION, DIRECT = "z_log_odds_ratio", "z_direct_effect"
_RECORD = layout(f"{SHARED_FIELDS} values slopes offsets links factors", "prior_sd")


@step(_RECORD)
def _constrain(block: Fields) -> float:
    values, links = vector(block.values), index_matrix(block.links)
    copy(values, vector(block.offsets))
    for m in range(len(links)):
        values[links[m, 0]] += vector(block.factors)[m] * vector(block.theta)[links[m, 1]]
    return 0.0


@step(_RECORD)
def _differentiate(block: Fields) -> float:
    theta, gradient, links = vector(block.theta), vector(block.gradient), index_matrix(block.links)
    squares = 0.0
    for at in range(len(theta)):
        squares += theta[at] ** 2
    log_prior, precision = effects_prior(squares, len(theta), block.prior_sd, vector(block.prior_weight)[0])
    for at in range(len(theta)):
        gradient[at] = -precision * theta[at]
    for m in range(len(links)):
        gradient[links[m, 1]] += vector(block.factors)[m] * vector(block.slopes)[links[m, 0]]
    return log_prior


class Normals(Block):
    """One array that is `offsets + basis @ theta`, flattened, where `theta` has independent normal priors.

    The columns of `basis` are orthogonal. `prior_sd` may be `effect_prior.LEARNED`.
    """

    steps = Steps(_constrain, nothing, nothing_at, nothing_at, _differentiate, nothing)
    has_m_step = False

    def __init__(self, basis: np.ndarray, prior_sd: float, offsets: np.ndarray | None = None) -> None:
        self.basis, self.prior_sd = basis, prior_sd
        self.offsets = np.zeros(len(basis)) if offsets is None else offsets
        self.log_prior_constant = log_normaliser(self.n_params, prior_sd)

    @property
    def n_params(self) -> int:
        return self.basis.shape[1]

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        span, links = space.params.layout.span(self.layout), np.argwhere(self.basis)
        record = space.record(
            _RECORD,
            values=space.params.packed[span],
            slopes=space.cotangents.packed[span],
            offsets=self.offsets,
            links=np.ascontiguousarray(links),
            factors=self.basis[*links.T],
            prior_sd=self.prior_sd,
        )
        return Binding(record)

    def coordinates(self, params: Params) -> np.ndarray:
        values = params.packed[..., params.layout.span(self.layout)]
        return (values - self.offsets) @ self.basis / (self.basis**2).sum(axis=0)

    def unconstrain(self, point: Params, margin: float) -> np.ndarray:
        # An empty cell sends a maximum-likelihood effect far outside the posterior.
        return np.clip(self.coordinates(point), math.log(margin), -math.log(margin))


class Effects(Normals):
    """A vector, `z_<name>`, that is common to all classes. It is reported as `name`, times `units`, under `title`."""

    def __init__(
        self,
        name: str,
        title: str,
        columns: tuple[str, ...],
        labels: Sequence[tuple[Any, ...]],
        units: Sequence[float],
        prior_sd: float,
    ) -> None:
        super().__init__(np.eye(len(labels)), prior_sd)
        self._name, self._title, self._columns, self._labels = name, title, columns, list(labels)
        self._units, self._dims = np.array(units), (f"{name}_term",)

    @cached_property
    def layout(self) -> Layout:
        return Layout({f"z_{self._name}": self._dims}, {self._dims[0]: list(map(as_coordinate, self._labels))})

    def define(self, rows: Rows) -> Tensors:
        import pymc as pm

        scaled = pm.Normal(f"{self._name}_z", 0, self.prior_sd, dims=self._dims)
        return {f"z_{self._name}": pm.Deterministic(self._name, scaled * self._units, dims=self._dims) / self._units}

    def reported(self, params: Params) -> Variables:
        return {self._name: (self._dims, params[f"z_{self._name}"] * self._units)}

    def free(self, params: Params) -> Variables:
        return {f"{self._name}_z": (self._dims, params[f"z_{self._name}"])}

    def listings(self, params: Params) -> dict[str, Listing]:
        return {self._title: Listing(self._columns, self._labels, self.reported(params)[self._name][1])}


def as_coordinate(label: tuple[Any, ...]) -> str:
    return ", ".join(str(part) for part in label if part != "")
