"""Class probabilities that depend on covariates. `share` is the class probability averaged over the sample."""

from functools import cached_property

import numpy as np

from bayesmix.core.block import Binding, Tensor, Tensors, Workspace
from bayesmix.core.params import CLASS, Coords, Layout, Params
from bayesmix.core.priors import Priors
from bayesmix.data.rows import Rows
from bayesmix.data.sample import Sample
from bayesmix.native import Fields, cube, fill, layout, matrix, softmax_columns, step, vector
from bayesmix.structures.logits import LOGIT_FIELDS, STEPS, Logits, softmax

_RECORD = layout(f"{LOGIT_FIELDS} share design chances log_totals sizes inverse")


@step(_RECORD)
def _prepare(block: Fields) -> float:
    fill(cube(block.slopes), 0.0)
    fill(vector(block.sizes), 0.0)
    return 0.0


@step(_RECORD)
def _score(block: Fields, t: int) -> float:
    tile, coefficients, design = matrix(block.tile), cube(block.coefficient)[0], cube(block.design)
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
    slopes, sizes, weights = cube(block.slopes)[0], vector(block.sizes), vector(block.totals)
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
def _maximise(block: Fields) -> float:
    # Böhning's (1992) fixed bound on the Hessian gives a step that never lowers the likelihood.
    coefficients, slopes, sizes = cube(block.coefficient)[0], cube(block.slopes)[0], vector(block.sizes)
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


class Regression(Logits):
    steps = STEPS._replace(prepare=_prepare, score=_score, collect=_collect, maximise=_maximise)
    names = ("coefficient",)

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

    def define(self, rows: Rows) -> Tensors:
        import pymc as pm
        import pytensor.tensor as pt

        scaled = self._define_coefficients("coefficient")
        chances = pt.special.softmax(rows.design @ scaled.T, axis=1)
        return {"share": pm.Deterministic("share", chances.mean(axis=0), dims=CLASS), "z_coefficient": scaled}

    def define_term(self, params: Tensors, codes: Tensor, scores: Tensor, rows: Rows) -> Tensor:
        import pytensor.tensor as pt

        return pt.special.log_softmax(rows.design @ params["z_coefficient"].T, axis=1)

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        products = rows.design.T @ (rows.design * space.weights[:, None])
        record = space.record(
            _RECORD,
            **self._fields(space),
            share=space.params["share"],
            design=space.tiled(rows.design),
            chances=np.zeros_like(space.tile),
            log_totals=np.zeros(space.tile.shape[1]),
            sizes=np.zeros(self.n_classes),
            inverse=np.ascontiguousarray(np.linalg.pinv(products, hermitian=True)),
        )
        return Binding(record)

    def probabilities(self, point: Params, rows: Rows) -> np.ndarray:
        return softmax(rows.design @ point["z_coefficient"].T)

    def complete(self, params: Params, sample: Sample) -> None:
        self._center(params)
        for point in map(params.at, np.ndindex(params.batch)):
            point["share"][:] = sample.weights @ self.probabilities(point, sample.rows) / sample.weights.sum()
