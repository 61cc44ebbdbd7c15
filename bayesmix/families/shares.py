"""Class shares that are the same for everyone: share ~ Dirichlet(concentration)."""

from typing import Any

import numpy as np

from bayesmix.data.sample import Rows, Sample
from bayesmix.families import simplex
from bayesmix.families.block import SHARED_FIELDS, Binding, ClassBlock, Steps, Tensor, Variables, Workspace
from bayesmix.families.priors import Priors
from bayesmix.families.simplex import draw_dirichlet, from_sticks, normalise, stick_gradient
from bayesmix.native import Fields, layout, matrix, step, vector

_RECORD = layout(f"{SHARED_FIELDS} log_shares sizes", "concentration")


@step(_RECORD)
def _constrain(block: Fields) -> float:
    from_sticks(vector(block.theta), 0, matrix(block.values)[:, 0])
    return 0.0


@step(_RECORD)
def _prepare(block: Fields) -> float:
    values, log_shares, sizes = matrix(block.values), vector(block.log_shares), vector(block.sizes)
    for k in range(len(sizes)):
        log_shares[k] = np.log(values[k, 0])
        sizes[k] = 0.0
    return 0.0


@step(_RECORD)
def _score(block: Fields, _: int) -> float:
    tile, log_shares = matrix(block.tile), vector(block.log_shares)
    for k in range(len(tile)):
        log_share = log_shares[k]
        for i in range(tile.shape[1]):
            tile[k, i] += log_share
    return 0.0


@step(_RECORD)
def _collect(block: Fields, _: int) -> float:
    tile, sizes = matrix(block.tile), vector(block.sizes)
    for k in range(len(tile)):
        size = 0.0
        for i in range(tile.shape[1]):
            size += tile[k, i]
        sizes[k] += size
    return 0.0


@step(_RECORD)
def _differentiate(block: Fields) -> float:
    shares, log_shares = matrix(block.values)[:, 0], vector(block.log_shares)
    stick_gradient(shares, vector(block.sizes), block.concentration, vector(block.gradient), 0)
    log_prior = 0.0
    for k in range(len(shares)):
        log_prior += block.concentration * log_shares[k]
    return log_prior


@step(_RECORD)
def _maximise(block: Fields) -> float:
    normalise(vector(block.sizes), matrix(block.values)[:, 0])
    return 0.0


@step(_RECORD)
def _draw(block: Fields) -> float:
    draw_dirichlet(vector(block.sizes), block.concentration, matrix(block.values)[:, 0])
    return 0.0


class Shares(ClassBlock):
    steps = Steps(_constrain, _prepare, _score, _collect, _differentiate, _maximise, _draw)
    width = 1

    def __init__(self, n_classes: int, priors: Priors) -> None:
        self.n_classes = n_classes
        self.n_params = n_classes - 1
        self.concentration = priors.shares
        self.log_prior_constant = simplex.log_normaliser(n_classes, priors.shares)

    @staticmethod
    def describe(priors: Priors) -> list[str]:
        return ["class ~ Categorical(share)", f"share ~ Dirichlet({priors.shares:g})"]

    def coords(self) -> dict[str, list[Any]]:
        return {}

    def variables(self, values: np.ndarray) -> Variables:
        return {"share": ((), values[..., 0])}

    def define_priors(self, rows: Rows) -> Tensor:
        import pymc as pm

        if self.n_classes == 1:
            return pm.Deterministic("share", pm.math.ones(1), dims="latent_class")[:, None]
        return pm.Dirichlet("share", np.full(self.n_classes, self.concentration), dims="latent_class")[:, None]

    def define_log_density(self, values: Tensor, codes: Tensor, scores: Tensor, rows: Rows) -> Tensor:
        return values.T.log()

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        log_shares, sizes = np.zeros((2, self.n_classes))
        return Binding(space.record(_RECORD, log_shares=log_shares, sizes=sizes, concentration=self.concentration))

    def draw_prior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return simplex.draw_sticks(self.n_classes, self.concentration, count, rng)

    def unconstrain(self, values: np.ndarray, margin: float) -> np.ndarray:
        return simplex.to_sticks(values[:, 0], margin)

    def start(self, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator) -> np.ndarray:
        return np.full((len(sharpness), self.n_classes, 1), 1 / self.n_classes)

    def probabilities(self, values: np.ndarray, rows: Rows) -> np.ndarray:
        return np.broadcast_to(values[:, 0], (len(rows), self.n_classes))
