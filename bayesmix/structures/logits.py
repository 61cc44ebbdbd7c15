"""Structures whose parameters are multinomial logits: P(class k | x) is proportional to exp(x . coefficient[k]).

The coefficients sum to zero over classes, because a prior tied to a reference class would change when classes are
relabelled.
"""

import math
from typing import Any

import numpy as np

from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import SHARED_FIELDS, Steps, Tensor, Workspace, nothing, nothing_at
from bayesmix.core.params import Dims, Params
from bayesmix.data.formula import Design
from bayesmix.errors import DataError, listing
from bayesmix.native import Fields, cube, fill, layout, matrix, step, vector
from bayesmix.structures.structure import Structure

# `coefficient` and `slopes` are logits x classes x terms.
LOGIT_FIELDS = f"{SHARED_FIELDS} coefficient slopes basis prior_sd"
_RECORD = layout(LOGIT_FIELDS)
# Log odds for each standard deviation of a predictor that no real survey reaches without separation.
_SEPARATED = 10.0


@step(_RECORD)
def _constrain(block: Fields) -> float:
    theta, coefficients, basis = vector(block.theta), cube(block.coefficient), matrix(block.basis)
    n_logits, n_classes, n_terms = coefficients.shape
    for r in range(n_logits):
        for k in range(n_classes):
            for p in range(n_terms):
                coefficient = 0.0
                for m in range(n_classes - 1):
                    coefficient += basis[k, m] * theta[(r * (n_classes - 1) + m) * n_terms + p]
                coefficients[r, k, p] = coefficient
    return 0.0


@step(_RECORD)
def _prepare(block: Fields) -> float:
    fill(cube(block.slopes), 0.0)
    return 0.0


@step(_RECORD)
def _differentiate(block: Fields) -> float:
    theta, gradient, basis, slopes = (
        vector(block.theta),
        vector(block.gradient),
        matrix(block.basis),
        cube(block.slopes),
    )
    precision, log_prior, at = vector(block.prior_weight)[0] / vector(block.prior_sd)[0] ** 2, 0.0, 0
    for r in range(len(slopes)):
        for m in range(basis.shape[1]):
            for p in range(slopes.shape[2]):
                log_prior -= 0.5 * precision * theta[at] ** 2
                gradient[at] = -precision * theta[at]
                for k in range(len(basis)):
                    gradient[at] += basis[k, m] * slopes[r, k, p]
                at += 1
    return log_prior


STEPS = Steps(_constrain, _prepare, nothing_at, nothing_at, _differentiate, nothing)


def softmax(logits: Any) -> Any:
    """Along the last axis, of arrays and tensors alike."""
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


class Logits(Structure):
    """`names` are the reported variables, whose last axes are classes and terms. Their z forms begin `layout`."""

    names: tuple[str, ...]

    def __init__(self, assumptions: Assumptions, design: Design) -> None:
        from scipy.linalg import helmert

        if assumptions.priors.has_shares_by_class:
            raise DataError("With covariates= the shares follow from the coefficients, so shares= cannot go by class.")
        self.n_classes, self.design, self.prior_sd = assumptions.n_classes, design, assumptions.priors.coefficient_sd
        self._basis = np.ascontiguousarray(helmert(self.n_classes).T)

    def _coefficients(self, params: Params) -> np.ndarray:
        """A view, ... x logits x classes x terms."""
        first, last = (params.layout.places[f"z_{name}"] for name in (self.names[0], self.names[-1]))
        return params.packed[..., first.start : last.stop].reshape(
            *params.batch, -1, self.n_classes, len(self.design.terms)
        )

    @property
    def n_params(self) -> int:
        size = sum(math.prod(self.layout.shapes[f"z_{name}"]) for name in self.names)
        return size // self.n_classes * (self.n_classes - 1)

    @property
    def log_prior_constant(self) -> float:  # type: ignore[override]
        return -self.n_params * math.log(self.prior_sd * math.sqrt(2 * math.pi))

    def _free_dims(self, name: str) -> Dims:
        *leading, classes, terms = self.layout.dims[f"z_{name}"]
        return (*leading, terms, classes)

    def reported(self, params: Params) -> dict[str, tuple[Dims, np.ndarray]]:
        variables = super().reported(params)
        for name in self.names:
            dims, scaled = variables.pop(f"z_{name}")
            variables[name] = dims, self.design.unscale(scaled)
        return variables

    def free(self, params: Params) -> dict[str, tuple[Dims, np.ndarray]]:
        names = self.names if self.n_classes > 1 else ()
        return {f"{name}_z": (self._free_dims(name), params[f"z_{name}"].mT) for name in names}

    def _define_coefficients(self, name: str) -> Tensor:
        import pymc as pm
        import pytensor.tensor as pt

        scaled = pt.zeros(self.layout.shapes[f"z_{name}"])
        if self.n_classes > 1:
            scaled = pm.ZeroSumNormal(f"{name}_z", self.prior_sd, dims=self._free_dims(name)).mT
        unscale = self.design.unscale(np.eye(len(self.design.terms)))
        # Going through the reported variable lets a user replace that one too.
        return pm.Deterministic(name, scaled @ unscale, dims=self.layout.dims[f"z_{name}"]) @ np.linalg.inv(unscale)

    def _fields(self, space: Workspace) -> dict[str, Any]:
        coefficients = self._coefficients(space.params)
        constants = {"basis": self._basis, "prior_sd": np.array([self.prior_sd])}
        return {"coefficient": coefficients, "slopes": np.zeros_like(coefficients), **constants}

    def unconstrain(self, point: Params, margin: float) -> np.ndarray:
        # Separation sends maximum-likelihood coefficients far outside the posterior.
        reach = -math.log(margin)
        return np.clip(self._basis.T @ self._coefficients(point), -reach, reach).ravel()

    def _center(self, params: Params) -> None:
        coefficients = self._coefficients(params)
        coefficients -= coefficients.mean(axis=-2, keepdims=True)

    def problems(self, point: Params) -> list[str]:
        spans = np.ptp(self._coefficients(point)[..., 1:], axis=1).max(axis=0)
        separated = [term for term, span in zip(self.design.terms[1:], spans) if span > _SEPARATED]
        if not separated:
            return []
        return [
            f"Separation: {listing(separated)} predict a class almost perfectly, so the data set no upper limit "
            "on those coefficients. Only the prior keeps them finite; trust their sign, not their size."
        ]
