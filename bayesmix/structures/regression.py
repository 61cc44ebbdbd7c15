"""Class probabilities that depend on covariates: P(class k | x) is proportional to exp(x . coefficient[k]).

The coefficients sum to zero over classes, because a prior tied to a reference class would change when
classes are relabelled. `share` is the class probability averaged over the sample.
"""

import math
from functools import cached_property

import numpy as np

from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import SHARED_FIELDS, Binding, Steps, Tensor, Tensors, Workspace
from bayesmix.core.params import CLASS, Coords, Layout, Params, Variables
from bayesmix.core.priors import Priors
from bayesmix.data.formula import Design
from bayesmix.data.sample import Rows, Sample
from bayesmix.errors import DataError, listing
from bayesmix.native import Fields, cube, fill, layout, matrix, softmax_columns, step, vector
from bayesmix.structures.structure import Structure

_RECORD = layout(f"{SHARED_FIELDS} share coefficient design basis chances log_totals slopes sizes inverse", "prior_sd")
# Log odds for each standard deviation of a predictor that no real survey reaches without separation.
_SEPARATED = 10.0


@step(_RECORD)
def _constrain(block: Fields) -> float:
    theta, coefficients, basis = vector(block.theta), matrix(block.coefficient), matrix(block.basis)
    n_terms = coefficients.shape[1]
    for k in range(len(coefficients)):
        for p in range(n_terms):
            coefficient = 0.0
            for m in range(basis.shape[1]):
                coefficient += basis[k, m] * theta[m * n_terms + p]
            coefficients[k, p] = coefficient
    return 0.0


@step(_RECORD)
def _prepare(block: Fields) -> float:
    fill(matrix(block.slopes), 0.0)
    fill(vector(block.sizes), 0.0)
    return 0.0


@step(_RECORD)
def _score(block: Fields, t: int) -> float:
    tile, coefficients, design = matrix(block.tile), matrix(block.coefficient), cube(block.design)
    chances, log_totals = matrix(block.chances), vector(block.log_totals)
    fill(chances, 0.0)
    for k in range(len(tile)):
        for p in range(design.shape[1]):
            coefficient = coefficients[k, p]
            for i in range(tile.shape[1]):
                chances[k, i] += coefficient * design[t, p, i]
        for i in range(tile.shape[1]):
            tile[k, i] += chances[k, i]
    softmax_columns(chances, log_totals, vector(block.totals))
    for k in range(len(tile)):
        for i in range(tile.shape[1]):
            tile[k, i] -= log_totals[i]
    return 0.0


@step(_RECORD)
def _collect(block: Fields, t: int) -> float:
    tile, design, chances = matrix(block.tile), cube(block.design), matrix(block.chances)
    slopes, sizes, weights = matrix(block.slopes), vector(block.sizes), vector(block.totals)
    fill(weights, 0.0)
    for k in range(len(tile)):
        for i in range(tile.shape[1]):
            weights[i] += tile[k, i]
            sizes[k] += tile[k, i]
    for k in range(len(tile)):
        for p in range(design.shape[1]):
            slope = 0.0
            for i in range(tile.shape[1]):
                slope += (tile[k, i] - weights[i] * chances[k, i]) * design[t, p, i]
            slopes[k, p] += slope
    return 0.0


@step(_RECORD)
def _differentiate(block: Fields) -> float:
    theta, gradient = vector(block.theta), vector(block.gradient)
    basis, slopes = matrix(block.basis), matrix(block.slopes)
    precision, log_prior = vector(block.prior_weight)[0] / block.prior_sd**2, 0.0
    for m in range(basis.shape[1]):
        for p in range(slopes.shape[1]):
            at = m * slopes.shape[1] + p
            log_prior -= 0.5 * precision * theta[at] ** 2
            gradient[at] = -precision * theta[at]
            for k in range(len(basis)):
                gradient[at] += basis[k, m] * slopes[k, p]
    return log_prior


@step(_RECORD)
def _maximise(block: Fields) -> float:
    # Böhning's (1992) fixed bound on the Hessian gives a step that never lowers the likelihood.
    coefficients, slopes, sizes = matrix(block.coefficient), matrix(block.slopes), vector(block.sizes)
    inverse = matrix(block.inverse)
    n = 0.0
    for k in range(len(sizes)):
        n += sizes[k]
    for k in range(len(sizes)):
        vector(block.share)[k] = sizes[k] / n
        for p in range(len(inverse)):
            for q in range(len(inverse)):
                coefficients[k, p] += 2.0 * inverse[p, q] * slopes[k, q]
    return 0.0


class Regression(Structure):
    steps = Steps(_constrain, _prepare, _score, _collect, _differentiate, _maximise)

    def __init__(self, assumptions: Assumptions, design: Design) -> None:
        from scipy.linalg import helmert

        if assumptions.priors.has_shares_by_class:
            raise DataError("With covariates= the shares follow from the coefficients, so shares= cannot go by class.")
        self.n_classes = assumptions.n_classes
        self.design = design
        self.prior_sd = assumptions.priors.coefficient_sd
        self.log_prior_constant = -self.n_params * math.log(self.prior_sd * math.sqrt(2 * math.pi))
        self._basis = np.ascontiguousarray(helmert(self.n_classes).T)

    @staticmethod
    def describe(priors: Priors, formula: str) -> list[str]:
        return [
            f"class ~ Categorical(softmax(coefficient . [{formula}]))",
            f"coefficient ~ ZeroSumNormal({priors.coefficient_sd:g}) over classes, for standardised terms",
        ]

    @cached_property
    def layout(self) -> Layout:
        coords: Coords = {CLASS: list(range(1, self.n_classes + 1)), "term": list(self.design.terms)}
        return Layout({"share": (CLASS,), "z_coefficient": (CLASS, "term")}, coords)

    @property
    def n_params(self) -> int:
        return (self.n_classes - 1) * len(self.design.terms)

    def reported(self, params: Params) -> Variables:
        return {
            "share": ((CLASS,), params["share"]),
            "coefficient": ((CLASS, "term"), self.design.unscale(params["z_coefficient"])),
        }

    def free(self, params: Params) -> Variables:
        return {"coefficient_z": (("term", CLASS), params["z_coefficient"].mT)} if self.n_classes > 1 else {}

    def define(self, rows: Rows) -> Tensors:
        import pymc as pm
        import pytensor.tensor as pt

        scaled = pt.zeros((1, len(self.design.terms)))
        if self.n_classes > 1:
            scaled = pm.ZeroSumNormal("coefficient_z", self.prior_sd, dims=("term", CLASS)).T
        unscale = self.design.unscale(np.eye(len(self.design.terms)))
        # Going through the reported variable lets a user replace that one too.
        scaled = pm.Deterministic("coefficient", scaled @ unscale, dims=(CLASS, "term")) @ np.linalg.inv(unscale)
        chances = pt.special.softmax(rows.design @ scaled.T, axis=1)
        return {"share": pm.Deterministic("share", chances.mean(axis=0), dims=CLASS), "z_coefficient": scaled}

    def define_term(self, params: Tensors, codes: Tensor, scores: Tensor, rows: Rows) -> Tensor:
        import pytensor.tensor as pt

        return pt.special.log_softmax(rows.design @ params["z_coefficient"].T, axis=1)

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        products = rows.design.T @ (rows.design * space.weights[:, None])
        record = space.record(
            _RECORD,
            share=space.params["share"],
            coefficient=space.params["z_coefficient"],
            design=space.tiled(rows.design),
            basis=self._basis,
            chances=np.zeros_like(space.tile),
            log_totals=np.zeros(space.tile.shape[1]),
            slopes=np.zeros((self.n_classes, len(self.design.terms))),
            sizes=np.zeros(self.n_classes),
            inverse=np.ascontiguousarray(np.linalg.pinv(products, hermitian=True)),
            prior_sd=self.prior_sd,
        )
        return Binding(record)

    def unconstrain(self, point: Params, margin: float) -> np.ndarray:
        # Separation sends maximum-likelihood coefficients far outside the posterior.
        reach = -math.log(margin)
        return np.clip(self._basis.T @ point["z_coefficient"], -reach, reach).ravel()

    def start(
        self, starts: Params, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> None:
        starts["share"][:] = 1 / self.n_classes

    def probabilities(self, point: Params, rows: Rows) -> np.ndarray:
        logits = point["z_coefficient"] @ rows.design.T
        odds = np.exp(logits - logits.max(axis=0))
        return (odds / odds.sum(axis=0)).T

    def complete(self, params: Params, sample: Sample) -> None:
        for point in map(params.at, np.ndindex(params.batch)):
            point["z_coefficient"][:] -= point["z_coefficient"].mean(axis=0)
            point["share"][:] = sample.weights @ self.probabilities(point, sample.rows) / sample.weights.sum()

    def problems(self, point: Params) -> list[str]:
        spans = np.ptp(point["z_coefficient"][:, 1:], axis=0)
        separated = [term for term, span in zip(self.design.terms[1:], spans) if span > _SEPARATED]
        if not separated:
            return []
        return [
            f"Separation: {listing(separated)} predict a class almost perfectly, so the data set no upper limit "
            "on those coefficients. Only the prior keeps them finite; trust their sign, not their size."
        ]
