"""Class shares that are the same for everyone: share ~ Dirichlet(concentration)."""

from functools import cached_property

import numpy as np

from bayesmix.core import simplex
from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import SHARED_FIELDS, Binding, Steps, Tensor, Tensors, Workspace
from bayesmix.core.params import CLASS, Layout, Params
from bayesmix.core.priors import Priors
from bayesmix.core.simplex import draw_dirichlet, from_sticks, normalise, stick_gradient
from bayesmix.data.sample import Rows, Sample
from bayesmix.errors import DataError
from bayesmix.native import Fields, helper, index_vector, layout, matrix, step, vector
from bayesmix.structures.structure import Structure

_RECORD = layout(f"{SHARED_FIELDS} share concentration cells log_shares sizes")


@step(_RECORD)
def _constrain(block: Fields) -> float:
    from_sticks(vector(block.theta), 0, vector(block.share), index_vector(block.cells), 1.0)
    return 0.0


@step(_RECORD)
def _prepare(block: Fields) -> float:
    shares, log_shares, sizes = vector(block.share), vector(block.log_shares), vector(block.sizes)
    for k in range(len(sizes)):
        log_shares[k] = np.log(shares[k])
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


@helper
def _add_prior(block: Fields) -> float:
    """Add the concentrations to the sizes, and return the log prior."""
    sizes, log_prior = vector(block.sizes), 0.0
    for k in range(len(sizes)):
        concentration = vector(block.prior_weight)[0] * vector(block.concentration)[k]
        sizes[k] += concentration
        log_prior += concentration * vector(block.log_shares)[k]
    return log_prior


@step(_RECORD)
def _differentiate(block: Fields) -> float:
    log_prior = _add_prior(block)
    stick_gradient(vector(block.share), vector(block.sizes), index_vector(block.cells), vector(block.gradient), 0)
    return log_prior


@step(_RECORD)
def _maximise(block: Fields) -> float:
    normalise(vector(block.sizes), vector(block.share), index_vector(block.cells), 1.0)
    return 0.0


@step(_RECORD)
def _draw(block: Fields) -> float:
    _add_prior(block)
    draw_dirichlet(vector(block.sizes), vector(block.share), index_vector(block.cells), 1.0)
    return 0.0


class Flat(Structure):
    steps = Steps(_constrain, _prepare, _score, _collect, _differentiate, _maximise, _draw)

    def __init__(self, assumptions: Assumptions) -> None:
        self.n_classes, stated = assumptions.n_classes, np.array(assumptions.priors.shares)
        if stated.ndim and len(stated) != self.n_classes:
            raise DataError(f"shares= has {len(stated)} concentrations, but the model has {self.n_classes} classes.")
        self.concentration = np.full(self.n_classes, stated)
        self._is_informed = stated.ndim > 0 and stated.mean() > 1
        self.log_prior_constant = simplex.log_normaliser(self.concentration)

    @staticmethod
    def describe(priors: Priors) -> list[str]:
        concentrations = ", ".join(f"{one:g}" for one in np.array(priors.shares).ravel())
        return ["class ~ Categorical(share)", f"share ~ Dirichlet({concentrations})"]

    @cached_property
    def layout(self) -> Layout:
        return Layout({"share": (CLASS,)}, {CLASS: list(range(1, self.n_classes + 1))})

    @property
    def n_params(self) -> int:
        return self.n_classes - 1

    def define(self, rows: Rows) -> Tensors:
        import pymc as pm

        if self.n_classes == 1:
            return {"share": pm.Deterministic("share", pm.math.ones(1), dims=CLASS)}
        return {"share": pm.Dirichlet("share", self.concentration, dims=CLASS)}

    def define_term(self, params: Tensors, codes: Tensor, scores: Tensor, rows: Rows) -> Tensor:
        return params["share"].log()[None]

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        log_shares, sizes = np.zeros((2, self.n_classes))
        fields = {"concentration": self.concentration, "cells": np.arange(self.n_classes, dtype=np.int64)}
        return Binding(space.record(_RECORD, share=space.params["share"], log_shares=log_shares, sizes=sizes, **fields))

    def unconstrain(self, point: Params, margin: float) -> np.ndarray:
        return simplex.to_sticks(point["share"], margin)

    def start(
        self, starts: Params, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> None:
        starts["share"][:] = 1 / self.n_classes

    def probabilities(self, point: Params, rows: Rows) -> np.ndarray:
        return np.broadcast_to(point["share"], (len(rows), self.n_classes))

    def class_priors(self) -> list[np.ndarray]:
        return [self.concentration]

    def informed(self, params: Params) -> np.ndarray:
        return params["share"] if self._is_informed else super().informed(params)
