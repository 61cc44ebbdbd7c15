"""Structures whose parameters are vectors of probabilities, each with a Dirichlet prior."""

import math
from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from bayesmix.core import simplex
from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import SHARED_FIELDS, Steps, Tensors, Workspace, nothing_at
from bayesmix.core.params import CLASS, Params
from bayesmix.core.priors import Priors
from bayesmix.core.simplex import draw_dirichlet, from_sticks, normalise, stick_gradient
from bayesmix.data.rows import Rows
from bayesmix.errors import DataError
from bayesmix.native import Fields, helper, index_vector, inlined, layout, step, vector
from bayesmix.structures.structure import Structure

# The vectors stand side by side in `probability`, and so do their `logs` and expected `counts`.
DIRICHLET_FIELDS = f"{SHARED_FIELDS} probability concentration cells edges logs counts"
RECORD = layout(DIRICHLET_FIELDS)


@helper
def _n_vectors(block: Fields) -> int:
    return len(index_vector(block.edges)) - 1


@inlined
def _cells(block: Fields, v: int) -> np.ndarray:
    return index_vector(block.cells)[index_vector(block.edges)[v] : index_vector(block.edges)[v + 1]]


@step(RECORD)
def _constrain(block: Fields) -> float:
    for v in range(_n_vectors(block)):
        from_sticks(
            vector(block.theta), index_vector(block.edges)[v] - v, vector(block.probability), _cells(block, v), 1.0
        )
    return 0.0


@step(RECORD)
def prepare(block: Fields) -> float:
    probabilities, logs, counts = vector(block.probability), vector(block.logs), vector(block.counts)
    for c in range(len(counts)):
        logs[c] = np.log(probabilities[c])
        # An extrapolated step of EM that leaves the simplex must fail, even where no log is used.
        counts[c] = 0.0 if probabilities[c] >= 0 else np.nan
    return 0.0


@helper
def _add_prior(block: Fields) -> float:
    """Add the concentrations to the counts, and return the log prior."""
    counts, log_prior = vector(block.counts), 0.0
    for c in range(len(counts)):
        concentration = vector(block.prior_weight)[0] * vector(block.concentration)[c]
        counts[c] += concentration
        log_prior += concentration * vector(block.logs)[c]
    return log_prior


@step(RECORD)
def _differentiate(block: Fields) -> float:
    log_prior = _add_prior(block)
    for v in range(_n_vectors(block)):
        at = index_vector(block.edges)[v] - v
        stick_gradient(vector(block.probability), vector(block.counts), _cells(block, v), vector(block.gradient), at)
    return log_prior


@step(RECORD)
def _maximise(block: Fields) -> float:
    for v in range(_n_vectors(block)):
        normalise(vector(block.counts), vector(block.probability), _cells(block, v), 1.0)
    return 0.0


@step(RECORD)
def draw(block: Fields) -> float:
    _add_prior(block)
    for v in range(_n_vectors(block)):
        draw_dirichlet(vector(block.counts), vector(block.probability), _cells(block, v), 1.0)
    return 0.0


STEPS = Steps(_constrain, prepare, nothing_at, nothing_at, _differentiate, _maximise)


def share_prior(priors: Priors) -> str:
    return f"Dirichlet({', '.join(f'{one:g}' for one in np.array(priors.shares).ravel())})"


class Dirichlets(Structure):
    """The vectors lie along the last axis of the first variables of `layout`. Any others are summaries."""

    steps = STEPS

    def __init__(self, assumptions: Assumptions) -> None:
        self.n_classes, stated = assumptions.n_classes, np.array(assumptions.priors.shares)
        if stated.ndim and len(stated) != self.n_classes:
            raise DataError(f"shares= has {len(stated)} concentrations, but the model has {self.n_classes} classes.")
        self.concentration = np.full(self.n_classes, stated)
        self.classes = {CLASS: list(range(1, self.n_classes + 1))}
        self._is_informed = stated.ndim > 0 and stated.mean() > 1

    @property
    @abstractmethod
    def concentrations(self) -> dict[str, np.ndarray | float]:
        """For each variable that is a parameter."""

    @abstractmethod
    def summaries(self, params: Any) -> Tensors:
        """The other variables, from arrays and tensors alike."""

    @cached_property
    def _priors(self) -> dict[str, np.ndarray]:
        return {name: np.full(self.layout.shapes[name], own, float) for name, own in self.concentrations.items()}

    @cached_property
    def _vectors(self) -> list[np.ndarray]:
        return [row for own in self._priors.values() for row in own.reshape(-1, own.shape[-1])]

    @cached_property
    def log_prior_constant(self) -> float:  # type: ignore[override]
        return math.fsum(map(simplex.log_normaliser, self._vectors))

    @cached_property
    def n_params(self) -> int:
        return sum(len(own) - 1 for own in self._vectors)

    def define(self, rows: Rows) -> Tensors:
        import pymc as pm

        dims, params = self.layout.dims, {}
        for name, own in self._priors.items():
            if own.shape[-1] > 1:
                params[name] = pm.Dirichlet(name, own, dims=dims[name])
            else:
                params[name] = pm.Deterministic(name, pm.math.ones(own.shape), dims=dims[name])
        return params | {
            name: pm.Deterministic(name, own, dims=dims[name]) for name, own in self.summaries(params).items()
        }

    def tidy(self, params: Params) -> None:
        for name, own in self.summaries(params).items():
            params[name][:] = own

    def _fields(self, space: Workspace) -> dict[str, Any]:
        edges, first = np.cumsum([0, *map(len, self._vectors)]), space.params.layout.span(self.layout).start
        return {
            "probability": space.params.packed[first : first + edges[-1]],
            "concentration": np.concatenate(self._vectors),
            "cells": np.arange(edges[-1]),
            "edges": edges,
            "logs": np.zeros(edges[-1]),
            "counts": np.zeros(edges[-1]),
        }

    def unconstrain(self, point: Params, margin: float) -> np.ndarray:
        sticks = (simplex.to_sticks(point[name], margin) for name in self._priors)
        return np.concatenate([own.reshape(*point.batch, own.size // point.count) for own in sticks], axis=-1)

    def is_valid(self, params: Params) -> bool:
        return all(simplex.are_probabilities(params[name], [0]) for name in self.layout.dims)

    def class_priors(self) -> list[np.ndarray]:
        return [self.concentration]

    def informed(self, params: Params) -> np.ndarray:
        return params["share"] if self._is_informed else super().informed(params)
