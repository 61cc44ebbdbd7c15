"""A chain of classes in which covariates act on the first class, and on the transitions out of each class.

A step has the covariates of the wave that it leads to. `transition` and `wave_share` are averages over the sample.
"""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np

from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import Binding, Tensors, Workspace, in_tiles
from bayesmix.core.params import CLASS, NEXT_CLASS, Layout, Params
from bayesmix.core.priors import Priors
from bayesmix.data.formula import Design
from bayesmix.data.rows import Rows
from bayesmix.data.sample import Sample
from bayesmix.data.waves import Waves
from bayesmix.native import (
    Fields,
    code_cube,
    cube,
    exp_nonpositive,
    fill,
    helper,
    index_vector,
    layout,
    matrix,
    step,
    vector,
)
from bayesmix.structures.chain_steps import CHAIN_FIELDS, backward_pass, chain_fields, forward_pass
from bayesmix.structures.logits import LOGIT_FIELDS, STEPS, Logits, softmax
from bayesmix.structures.markov import Chain
from bayesmix.structures.structure import NOTHING_MORE, STATISTICS

# `design` is blocks x (waves x terms) x people.
_RECORD = layout(f"{LOGIT_FIELDS} {CHAIN_FIELDS} sources design line spare")
_CELLS_AT_ONCE = 200_000


@helper
def _first_term(block: Fields, r: int) -> int:
    """Where the covariates of a row of `chances` begin."""
    _, n_classes, n_terms = cube(block.coefficient).shape
    return (r + n_classes - 1) // n_classes * n_terms


@helper
def _find_chances(block: Fields, b: int) -> None:
    chances, coefficients, design = cube(block.chances), cube(block.coefficient), cube(block.design)
    highest, totals, n_classes = vector(block.line), vector(block.spare), chances.shape[1]
    for r in range(len(chances)):
        own = coefficients[index_vector(block.sources)[r]]
        fill(highest, -np.inf)
        fill(totals, 0.0)
        for k in range(n_classes):
            logits = chances[r, k]
            fill(logits, own[k, 0])
            for p in range(1, own.shape[1]):
                coefficient, term = own[k, p], design[b, _first_term(block, r) + p]
                for i in range(len(logits)):
                    logits[i] += coefficient * term[i]
            for i in range(len(logits)):
                highest[i] = logits[i] if logits[i] > highest[i] else highest[i]
        for k in range(n_classes):
            odds = chances[r, k]
            for i in range(len(odds)):
                odds[i] = exp_nonpositive(odds[i] - highest[i])
                totals[i] += odds[i]
        for i in range(len(totals)):
            totals[i] = 1 / totals[i]
        for k in range(n_classes):
            odds = chances[r, k]
            for i in range(len(odds)):
                odds[i] *= totals[i]


@helper
def _add_slopes(block: Fields, b: int) -> None:
    chances, flows, slopes, leaving = cube(block.chances), cube(block.flows), cube(block.slopes), vector(block.line)
    for r in range(len(chances)):
        fill(leaving, 0.0)
        for k in range(chances.shape[1]):
            for i in range(len(leaving)):
                leaving[i] += flows[r, k, i]
        for k in range(chances.shape[1]):
            for p in range(slopes.shape[2]):
                slope, term = 0.0, cube(block.design)[b, _first_term(block, r) + p]
                for i in range(len(leaving)):
                    slope += (flows[r, k, i] - leaving[i] * chances[r, k, i]) * term[i]
                slopes[index_vector(block.sources)[r], k, p] += slope


@step(_RECORD)
def _combine(block: Fields, wanted: int) -> float:
    total = 0.0
    fill(matrix(block.expected), 0.0)
    for b in range(len(code_cube(block.patterns))):
        _find_chances(block, b)
        total += forward_pass(block, b)
        if wanted != NOTHING_MORE:
            backward_pass(block, b, wanted)
        if wanted == STATISTICS:
            _add_slopes(block, b)
    return total


class MarkovRegression(Logits, Chain):
    steps, combine, has_m_step = STEPS, _combine, False
    names, _first, _moves = ("coefficient", "transition_coefficient"), "z_coefficient", "z_transition_coefficient"

    def __init__(self, assumptions: Assumptions, waves: Waves, design: Design) -> None:
        super().__init__(assumptions, design)
        self._link(assumptions, waves)
        # One person whose standardised covariates are all zero.
        average = np.tile(np.eye(len(design.terms))[0], (self.n_waves, 1))
        self._average = dataclasses.replace(Rows.blank(self.n_waves, 0, 0), design=average)

    @staticmethod
    def describe(priors: Priors, stationary: bool, formula: str) -> list[str]:
        return [
            f"class at the first wave ~ Categorical(softmax(coefficient . [{formula}]))",
            f"next class | class ~ Categorical(softmax(transition_coefficient of that class . [{formula}])), "
            f"{'the same' if stationary else 'free'} at each step",
            f"coefficients ~ ZeroSumNormal({priors.coefficient_sd:g}) over classes, for standardised terms",
        ]

    @cached_property
    def layout(self) -> Layout:
        dims = {self._first: (CLASS, "term"), self._moves: (*self._step_dims, CLASS, NEXT_CLASS, "term")}
        dims |= {"transition": ("step", CLASS, NEXT_CLASS), "wave_share": ("wave", CLASS), "share": (CLASS,)}
        return Layout(dims, self._coords | {"term": list(self.design.terms)})

    def chances(self, params: Any, rows: Rows) -> tuple[Any, list[Any]]:
        """Arrays may have a batch of points before those axes."""
        design = rows.design.reshape(-1, self.n_waves, len(self.design.terms))
        steps = (self._at_step(params[self._moves], at, 3) for at in range(self.n_waves - 1))
        moves = [softmax((own @ design[:, t].T).swapaxes(-1, -2).swapaxes(-2, -3)) for t, own in enumerate(steps, 1)]
        return softmax((params[self._first] @ design[:, 0].T).swapaxes(-1, -2)), moves

    def _summaries(self, params: Any, rows: Rows, weights: np.ndarray, stack: Any) -> Tensors:
        first, moves = self.chances(params, rows)
        waves = [own * (weights / weights.sum())[:, None] for own in self._carried(first, moves)]
        flows = stack([(before[..., None] * own).sum(axis=-3) + 1e-300 for before, own in zip(waves, moves)], axis=-3)
        by_wave = stack([own.sum(axis=-2) for own in waves], axis=-2)
        transitions = flows / flows.sum(axis=-1, keepdims=True)
        return {"transition": transitions, "wave_share": by_wave, "share": by_wave.mean(axis=-2)}

    def define(self, rows: Rows) -> Tensors:
        import pymc as pm
        import pytensor.tensor as pt

        params = {f"z_{name}": self._define_coefficients(name) for name in self.names}
        summaries = self._summaries(params, rows, np.ones(len(rows) // self.n_waves), pt.stack)
        return params | {
            name: pm.Deterministic(name, own, dims=self.layout.dims[name]) for name, own in summaries.items()
        }

    def _summarise(self, params: Params, rows: Rows, weights: np.ndarray) -> None:
        self._center(params)
        for chunk in params.chunks(max(1, _CELLS_AT_ONCE // (len(rows) * self.n_classes**2))):
            for name, own in self._summaries(chunk, rows, weights, np.stack).items():
                chunk[name][:] = own

    def tidy(self, params: Params) -> None:
        """Roughly, for the search: as if everyone had average covariates."""
        self._summarise(params, self._average, np.ones(1))

    def complete(self, params: Params, sample: Sample) -> None:
        designs, which = np.unique(sample.rows.design.reshape(len(sample.units), -1), axis=0, return_inverse=True)
        designs = designs.reshape(-1, len(self.design.terms))
        rows = dataclasses.replace(Rows.blank(len(designs), 0, 0), design=designs)
        self._summarise(params, rows, np.bincount(which, sample.units.weights))

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        fields = chain_fields(rows, space, True)
        size = fields["patterns"].shape[-1]
        fields |= {
            "design": in_tiles(rows.design.reshape(len(rows) // self.n_waves, -1), size),
            "sources": self._sources,
        }
        return Binding(
            space.record(_RECORD, **self._fields(space), **fields, line=np.zeros(size), spare=np.zeros(size))
        )

    def restart(self, start: Params, shares: np.ndarray, rng: np.random.Generator) -> None:
        logs = np.log(np.broadcast_to(shares, (self.n_waves, self.n_classes)) + 1e-3)
        staying = rng.uniform(0, 2.5, (*start.batch, *[1] * (len(self._step_dims) + 2))) * np.eye(self.n_classes)
        self._coefficients(start)[:] = 0
        start[self._first][..., 0] = logs[0]
        start[self._moves][..., 0] = staying + (logs[1] if self.is_stationary else logs[1:, None])
        self.tidy(start)
