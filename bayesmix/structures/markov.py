"""A class at each wave, which depends on the class at the wave before: latent transition analysis."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import Binding, Tensor, Tensors, Workspace
from bayesmix.core.params import CLASS, NEXT_CLASS, Coords, Dims, Layout, Params, permute
from bayesmix.core.priors import Priors
from bayesmix.data.rows import Rows
from bayesmix.data.waves import Waves
from bayesmix.native import Fields, code_cube, cube, fill, index_vector, layout, matrix, step, vector
from bayesmix.structures.chain_steps import CHAIN_FIELDS, backward_pass, chain_fields, forward_pass
from bayesmix.structures.dirichlets import DIRICHLET_FIELDS, Dirichlets, share_prior
from bayesmix.structures.structure import NOTHING_MORE, Structure, draw_from

_RECORD = layout(f"{DIRICHLET_FIELDS} {CHAIN_FIELDS} sources")


class Chain(Structure):
    """What the chains with and without covariates share. `share` is the average over the waves."""

    links_rows = True
    # The variables that give the first class, and those that give the transitions.
    _first: str
    _moves: str

    def _link(self, assumptions: Assumptions, waves: Waves) -> None:
        self.n_waves, n_classes = len(waves.labels), assumptions.n_classes
        self.is_stationary = assumptions.stationary and self.n_waves > 2
        self.has_separate_levels = not self.is_stationary
        self._step_dims: Dims = () if self.is_stationary else ("step",)
        self._coords: Coords = {dim: list(range(1, n_classes + 1)) for dim in (CLASS, NEXT_CLASS)}
        self._coords |= {"wave": list(map(str, waves.labels)), "step": list(range(1, self.n_waves))}
        # Which vector of parameters each row of the compiled `chances` has.
        later = np.arange((self.n_waves - 1) * n_classes)
        self._sources = np.concatenate([[0], 1 + (later % n_classes if self.is_stationary else later)])

    @abstractmethod
    def chances(self, params: Any, rows: Rows) -> tuple[Any, list[Any]]:
        """People (or 1) x classes at the first wave, and each step's people (or 1) x from x to; arrays or tensors."""

    def _at_step(self, values: Any, at: int, n_axes: int = 2) -> Any:
        return values if self.is_stationary else values[(..., at, *[slice(None)] * n_axes)]

    @staticmethod
    def _carried(first: Any, moves: list[Any]) -> list[Any]:
        """The class probabilities at each wave."""
        waves = [first]
        for own in moves:
            waves.append((waves[-1][..., None] * own).sum(axis=-2))
        return waves

    def transitions(self, params: Params) -> np.ndarray:
        """... x steps x from x to, in the population."""
        own = (
            params["transition"] if "step" in self.layout.dims["transition"] else params["transition"][..., None, :, :]
        )
        return np.broadcast_to(own, (*params.batch, self.n_waves - 1, self.n_classes, self.n_classes))

    def level_shares(self, params: Params) -> np.ndarray:
        return params["wave_share"]

    def define_term(self, params: Tensors, codes: Tensor, scores: Tensor, rows: Rows) -> Tensor:
        return params["wave_share"].log()[rows.level[:, 0].astype(int)]

    def define_log_likelihoods(self, params: Tensors, densities: Tensor, rows: Rows) -> Tensor:
        import pytensor.tensor as pt

        (first, moves), by_wave = self.chances(params, rows), densities.reshape((-1, self.n_waves, self.n_classes))
        joint = first.log() + by_wave[:, 0]
        for t, own in enumerate(moves, 1):
            joint = pt.logsumexp(joint[:, :, None] + own.log(), axis=1) + by_wave[:, t]
        return pt.logsumexp(joint, axis=1)

    def probabilities(self, point: Params, rows: Rows) -> np.ndarray:
        waves = np.stack(self._carried(*self.chances(point, rows)), axis=1)
        return np.broadcast_to(waves, (len(rows) // self.n_waves, *waves.shape[1:])).reshape(len(rows), -1)

    def draw_classes(
        self, point: Params, rows: Rows, rng: np.random.Generator, evidence: np.ndarray | float = 1.0
    ) -> np.ndarray:
        first, moves = self.chances(point, rows)
        # What a person's answers from each wave on say of their class then.
        ahead = (np.ones((len(rows), self.n_classes)) * evidence).reshape(-1, self.n_waves, self.n_classes)
        for t in reversed(range(len(moves))):
            ahead[:, t] *= (moves[t] * ahead[:, t + 1, None]).sum(axis=-1)
            ahead[:, t] /= ahead[:, t].sum(axis=-1, keepdims=True)
        classes = [draw_from(first * ahead[:, 0], rng)]
        for t, own in enumerate(moves, 1):
            classes.append(draw_from(own[np.arange(len(ahead)) % len(own), classes[-1]] * ahead[:, t], rng))
        return np.column_stack(classes).ravel()

    def permute_level(self, params: Params, level: int, orders: np.ndarray) -> None:
        for name, dim, at in (
            (self._first, CLASS, -level),
            (self._moves, CLASS, level),
            (self._moves, NEXT_CLASS, level - 1),
        ):
            dims = tuple(own for own in self.layout.dims[name] if own != "step")
            if 0 <= at < self.n_waves - 1:
                own = params[name] if name == self._first else self._at_step(params[name], at, len(dims))
                own[:] = permute(own, dims, orders, (dim,))


@step(_RECORD)
def _combine(block: Fields, wanted: int) -> float:
    chances, flows, sources = cube(block.chances), cube(block.flows), index_vector(block.sources)
    n_classes, total = chances.shape[1], 0.0
    for r in range(len(chances)):
        for k in range(n_classes):
            chances[r, k, 0] = vector(block.probability)[sources[r] * n_classes + k]
    fill(flows, 0.0)
    fill(matrix(block.expected), 0.0)
    for b in range(len(code_cube(block.patterns))):
        total += forward_pass(block, b)
        if wanted != NOTHING_MORE:
            backward_pass(block, b, wanted)
    for r in range(len(flows)):
        for k in range(n_classes):
            vector(block.counts)[sources[r] * n_classes + k] += flows[r, k, 0]
    return total


class Markov(Dirichlets, Chain):
    combine, _first, _moves = _combine, "first_share", "transition"

    def __init__(self, assumptions: Assumptions, waves: Waves) -> None:
        super().__init__(assumptions)
        self._link(assumptions, waves)
        self._transitions = assumptions.priors.transitions

    @staticmethod
    def describe(priors: Priors, stationary: bool) -> list[str]:
        return [
            "class at the first wave ~ Categorical(first_share)",
            f"first_share ~ {share_prior(priors)}",
            f"next class | class ~ Categorical(transition), {'the same' if stationary else 'free'} at each step",
            f"transition ~ Dirichlet({priors.transitions:g}) out of each class",
        ]

    @cached_property
    def layout(self) -> Layout:
        dims = {"first_share": (CLASS,), "transition": (*self._step_dims, CLASS, NEXT_CLASS)}
        return Layout(dims | {"wave_share": ("wave", CLASS), "share": (CLASS,)}, self._coords)

    @property
    def concentrations(self) -> dict[str, np.ndarray | float]:
        return {"first_share": self.concentration, "transition": self._transitions}

    def chances(self, params: Any, rows: Rows) -> tuple[Any, list[Any]]:
        moves = [self._at_step(params["transition"], at)[None] for at in range(self.n_waves - 1)]
        return params["first_share"][None], moves

    def summaries(self, params: Any) -> Tensors:
        moves = [self._at_step(params["transition"], at) for at in range(self.n_waves - 1)]
        waves = self._carried(params["first_share"], moves)
        by_wave = sum(own[..., None, :] * place[:, None] for own, place in zip(waves, np.eye(self.n_waves)))
        return {"wave_share": by_wave, "share": sum(waves) / self.n_waves}

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        return Binding(
            space.record(_RECORD, **self._fields(space), **chain_fields(rows, space, False), sources=self._sources)
        )

    def restart(self, start: Params, shares: np.ndarray, rng: np.random.Generator) -> None:
        by_wave = np.broadcast_to(shares, (self.n_waves, self.n_classes))
        staying = rng.uniform(0, 0.8, (*start.batch, *[1] * len(self.layout.dims["transition"])))
        arriving = by_wave[1] if self.is_stationary else by_wave[1:, None]
        start["first_share"][:] = by_wave[0]
        start["transition"][:] = staying * np.eye(self.n_classes) + (1 - staying) * arriving
        self.tidy(start)
