"""Class probabilities that depend on covariates: P(class k | x) is proportional to exp(x . coefficient[k]).

The coefficients sum to zero over classes, because a prior tied to a reference class would change when
classes are relabelled. Values: the share averaged over the sample, then the coefficients.
"""

import math
from typing import Any

import numpy as np

from bayesmix.data.formula import Design
from bayesmix.data.sample import Rows, Sample
from bayesmix.errors import listing
from bayesmix.families.block import SHARED_FIELDS, Binding, ClassBlock, Steps, Tensor, Variables, Workspace
from bayesmix.families.priors import Priors
from bayesmix.native import Fields, cube, fill, layout, matrix, softmax_columns, step, vector

_RECORD = layout(f"{SHARED_FIELDS} design basis chances log_totals totals slopes sizes inverse", "prior_sd")
# Log odds for each standard deviation of a predictor that no real survey reaches without separation.
_SEPARATED = 10.0


@step(_RECORD)
def _constrain(block: Fields) -> float:
    theta, values, basis = vector(block.theta), matrix(block.values), matrix(block.basis)
    n_terms = matrix(block.slopes).shape[1]
    for k in range(len(values)):
        for p in range(n_terms):
            coefficient = 0.0
            for m in range(basis.shape[1]):
                coefficient += basis[k, m] * theta[m * n_terms + p]
            values[k, 1 + p] = coefficient
    return 0.0


@step(_RECORD)
def _prepare(block: Fields) -> float:
    fill(matrix(block.slopes), 0.0)
    fill(vector(block.sizes), 0.0)
    return 0.0


@step(_RECORD)
def _score(block: Fields, t: int) -> float:
    tile, values, design = matrix(block.tile), matrix(block.values), cube(block.design)
    chances, log_totals = matrix(block.chances), vector(block.log_totals)
    fill(chances, 0.0)
    for k in range(len(tile)):
        for p in range(design.shape[1]):
            coefficient = values[k, 1 + p]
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
    log_prior = 0.0
    for m in range(basis.shape[1]):
        for p in range(slopes.shape[1]):
            at = m * slopes.shape[1] + p
            log_prior -= 0.5 * (theta[at] / block.prior_sd) ** 2
            gradient[at] = -theta[at] / block.prior_sd**2
            for k in range(len(basis)):
                gradient[at] += basis[k, m] * slopes[k, p]
    return log_prior


@step(_RECORD)
def _maximise(block: Fields) -> float:
    # Böhning's (1992) fixed bound on the Hessian gives a step that never lowers the likelihood.
    values, slopes, sizes = matrix(block.values), matrix(block.slopes), vector(block.sizes)
    inverse = matrix(block.inverse)
    n = 0.0
    for k in range(len(sizes)):
        n += sizes[k]
    for k in range(len(sizes)):
        values[k, 0] = sizes[k] / n
        for p in range(len(inverse)):
            for q in range(len(inverse)):
                values[k, 1 + p] += 2.0 * inverse[p, q] * slopes[k, q]
    return 0.0


class Regression(ClassBlock):
    steps = Steps(_constrain, _prepare, _score, _collect, _differentiate, _maximise)

    def __init__(self, n_classes: int, design: Design, priors: Priors) -> None:
        from scipy.linalg import helmert

        self.n_classes = n_classes
        self.design = design
        self.prior_sd = priors.coefficient_sd
        self.width = 1 + len(design.terms)
        self.n_params = (n_classes - 1) * len(design.terms)
        self.log_prior_constant = -self.n_params * math.log(self.prior_sd * math.sqrt(2 * math.pi))
        self._basis = np.ascontiguousarray(helmert(n_classes).T)

    @staticmethod
    def describe(priors: Priors, formula: str) -> list[str]:
        return [
            f"class ~ Categorical(softmax(coefficient . [{formula}]))",
            f"coefficient ~ ZeroSumNormal({priors.coefficient_sd:g}) over classes, for standardised terms",
        ]

    def coords(self) -> dict[str, list[Any]]:
        return {"term": list(self.design.terms)}

    def variables(self, values: np.ndarray) -> Variables:
        return {
            "share": ((), values[..., 0]),
            "coefficient": (("term",), self.design.unscale(values[..., 1:])),
        }

    def define_priors(self, rows: Rows) -> Tensor:
        import pymc as pm
        import pytensor.tensor as pt

        scaled = pt.zeros((1, self.width - 1))
        if self.n_classes > 1:
            scaled = pm.ZeroSumNormal("coefficient_z", self.prior_sd, dims=("term", "latent_class")).T
        unscale = self.design.unscale(np.eye(self.width - 1))
        pm.Deterministic("coefficient", scaled @ unscale, dims=("latent_class", "term"))
        chances = pt.special.softmax(rows.design @ scaled.T, axis=1)
        share = pm.Deterministic("share", chances.mean(axis=0), dims="latent_class")
        return pt.concatenate([share[:, None], scaled], axis=1)

    def define_log_density(self, values: Tensor, codes: Tensor, scores: Tensor, rows: Rows) -> Tensor:
        import pytensor.tensor as pt

        return pt.special.log_softmax(rows.design @ values[:, 1:].T, axis=1)

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        log_totals, totals = np.zeros((2, space.tile.shape[1]))
        products = rows.design.T @ (rows.design * space.weights[:, None])
        record = space.record(
            _RECORD,
            design=space.tiled(rows.design),
            basis=self._basis,
            chances=np.zeros_like(space.tile),
            log_totals=log_totals,
            totals=totals,
            slopes=np.zeros((self.n_classes, self.width - 1)),
            sizes=np.zeros(self.n_classes),
            inverse=np.ascontiguousarray(np.linalg.pinv(products, hermitian=True)),
            prior_sd=self.prior_sd,
        )
        return Binding(record)

    def draw_prior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(0, self.prior_sd, (count, self.n_params))

    def unconstrain(self, values: np.ndarray, margin: float) -> np.ndarray:
        # Separation sends maximum-likelihood coefficients far outside the posterior.
        reach = -math.log(margin)
        return np.clip(self._basis.T @ values[:, 1:], -reach, reach).ravel()

    def start(self, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator) -> np.ndarray:
        values = np.zeros((len(sharpness), self.n_classes, self.width))
        values[..., 0] = 1 / self.n_classes
        return values

    def probabilities(self, values: np.ndarray, rows: Rows) -> np.ndarray:
        logits = values[:, 1:] @ rows.design.T
        odds = np.exp(logits - logits.max(axis=0))
        return (odds / odds.sum(axis=0)).T

    def complete(self, values: np.ndarray, sample: Sample) -> None:
        for draw in np.ndindex(values.shape[:-2]):
            values[draw][:, 1:] -= values[draw][:, 1:].mean(axis=0)
            values[draw][:, 0] = sample.weights @ self.probabilities(values[draw], sample.rows) / sample.weights.sum()

    def problems(self, values: np.ndarray) -> list[str]:
        spans = np.ptp(values[:, 2:], axis=0)
        separated = [term for term, span in zip(self.design.terms[1:], spans) if span > _SEPARATED]
        if not separated:
            return []
        return [
            f"Separation: {listing(separated)} predict a class almost perfectly, so the data set no upper limit "
            "on those coefficients. Only the prior keeps them finite; trust their sign, not their size."
        ]
