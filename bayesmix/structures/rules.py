"""The two rules that give a latent variable's probabilities: a table under Dirichlet priors, or multinomial logits.

Logits alone would lose the Dirichlet priors, Gibbs sampling and the closed-form M step. Their coefficients sum to zero
over the states, because a prior tied to a reference class would change when classes are relabelled.
"""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesmix.core import simplex
from bayesmix.core.block import Tensor
from bayesmix.core.latents import Latent, Per
from bayesmix.core.params import CLASS, NODE, Coords, Dims, Params, Variables
from bayesmix.data.formulas.design import Design
from bayesmix.errors import DataError


class Piece(NamedTuple):
    """One free variable of the PyMC model, with the states along its last axis.

    `cells` is copies x that variable's shape: the places of its values in the rule's flattened array. Slopes that are
    common to some parents have a copy for each of their states.
    """

    name: str
    dims: Dims
    cells: np.ndarray

    @property
    def vectors(self) -> np.ndarray:
        """Copies x vectors x states."""
        return self.cells.reshape(len(self.cells), -1, self.cells.shape[-1])


class Rule(ABC):
    """`name` is that of its array among the parameters, whose axes are `dims`. Each state of the parents has a row."""

    name: str
    dims: Dims
    n_terms = 1

    def __init__(self, latent: Latent, coords: Coords) -> None:
        self.latent, self.coords = latent, dict(coords)
        self.n_states = len(coords[latent.dim])
        self.parent_shape = tuple(len(coords[dim]) for dim in latent.given)
        self.is_allowed = np.ones((*self.parent_shape, self.n_states), bool)
        for origin, target in latent.forbidden:
            self.is_allowed[..., origin, target] = False

    @property
    def open_moves(self) -> np.ndarray:
        """Of the next class's rule: origins x targets, false where a move is forbidden."""
        return self.is_allowed.reshape(-1, self.n_states, self.n_states)[0]

    @property
    @abstractmethod
    def pieces(self) -> list[Piece]: ...

    @abstractmethod
    def chances(self, params: Any, rows: np.ndarray, covariates: np.ndarray) -> Any:
        """... x people x nodes x states, from arrays or tensors. `rows` is people x nodes; either may have 1 person."""

    def define(self) -> Tensor:
        """Add the priors to the current PyMC model, and return the array."""
        raise NotImplementedError

    def unconstrain(self, point: Params, margin: float) -> list[np.ndarray]:
        """Each piece's coordinates."""
        return []

    def restart(self, start: Params, odds: np.ndarray) -> None:
        """Give everyone chances in proportion to `odds`, which has the parents' axes and the states'."""
        return

    @property
    @abstractmethod
    def log_prior_constant(self) -> float: ...

    @cached_property
    def free_pieces(self) -> list[Piece]:
        return [piece for piece in self.pieces if piece.cells.shape[-1] > 1]

    @cached_property
    def n_params(self) -> int:
        return sum(piece.vectors[0, :, 1:].size for piece in self.pieces)

    def free(self, params: Params) -> Variables:
        flat = params[self.name].reshape(*params.batch, -1)
        return {piece.name: (piece.dims, flat[..., piece.cells[0]]) for piece in self.free_pieces}

    def _by_origin(self, piece: Piece, suffix: str = "") -> list[Piece]:
        """Where moves are forbidden, each class of origin has a variable of its own, over the classes open to it."""
        if not (self.latent.forbidden and CLASS in piece.dims):
            return [piece._replace(name=piece.name + suffix)]
        pieces, others = [], tuple(dim for dim in piece.dims[:-1] if dim != CLASS)
        for origin, is_open in enumerate(self.open_moves):
            targets = f"reached_from_{origin + 1}"
            self.coords[targets] = (np.flatnonzero(is_open) + 1).tolist()
            cells = piece.cells.take(origin, axis=1 + piece.dims.index(CLASS))[..., is_open]
            pieces.append(Piece(f"{piece.name}_from_{origin + 1}{suffix}", (*others, targets), cells))
        return pieces

    def _assembled(self, constants: np.ndarray, variables: list[Tensor]) -> Tensor:
        import pytensor.tensor as pt

        flat = pt.as_tensor(constants.ravel())
        for piece, variable in zip(self.free_pieces, variables):
            flat = flat[piece.cells.ravel()].set(pt.tile(variable.ravel(), len(piece.cells)))
        return flat.reshape(constants.shape)


class Table(Rule):
    def __init__(self, latent: Latent, coords: Coords, concentration: float | tuple[float, ...]) -> None:
        super().__init__(latent, coords)
        if isinstance(concentration, tuple) and len(concentration) != self.n_states:
            raise DataError(
                f"shares= has {len(concentration)} concentrations, but the model has {self.n_states} classes."
            )
        self.name, self.dims = latent.table, (*latent.given, latent.dim)
        self.concentrations = np.full(self.is_allowed.shape, concentration, float).ravel()

    @cached_property
    def pieces(self) -> list[Piece]:
        cells = np.arange(self.is_allowed.size).reshape(1, *self.is_allowed.shape)
        return self._by_origin(Piece(self.name, self.dims, cells))

    @cached_property
    def vectors(self) -> list[np.ndarray]:
        """The cells of each vector of probabilities."""
        return [cells for piece in self.pieces for cells in piece.vectors[0]]

    @property
    def log_prior_constant(self) -> float:
        return math.fsum(simplex.log_normaliser(self.concentrations[cells]) for cells in self.vectors)

    def chances(self, params: Any, rows: np.ndarray, covariates: np.ndarray) -> Any:
        return _with_one_axis_of_rows(params[self.name], self.is_allowed.shape, 1)[..., rows, :]

    def define(self) -> Tensor:
        import pymc as pm

        variables = [
            pm.Dirichlet(piece.name, self.concentrations[piece.cells[0]], dims=piece.dims) for piece in self.free_pieces
        ]
        if [variable.name for variable in variables] == [self.name]:
            return variables[0]
        return pm.Deterministic(self.name, self._assembled(1.0 * self.is_allowed, variables), dims=self.dims)

    def unconstrain(self, point: Params, margin: float) -> list[np.ndarray]:
        flat = point[self.name].reshape(*point.batch, -1)
        return [simplex.to_sticks(flat[..., piece.cells[0]], margin) for piece in self.pieces]

    def restart(self, start: Params, odds: np.ndarray) -> None:
        odds = odds * self.is_allowed
        start[self.name][:] = odds / odds.sum(axis=-1, keepdims=True)


class Logit(Rule):
    """Its array has the coefficients of the standardised terms: parents x states x terms."""

    def __init__(self, latent: Latent, coords: Coords, design: Design, prior_sd: float) -> None:
        super().__init__(latent, coords)
        self.design, self.prior_sd, self.n_terms = design, prior_sd, len(design.terms)
        self._term_dim = "upper_term" if latent.coefficient.startswith("upper") else "term"
        self.name, self.dims = f"z_{latent.coefficient}", (*latent.given, latent.dim, self._term_dim)
        self.shape = (*self.is_allowed.shape, self.n_terms)
        self.coords[self._term_dim] = list(design.terms)

    @cached_property
    def pieces(self) -> list[Piece]:
        given, dim, name = self.latent.given, self.latent.dim, self.latent.coefficient
        cells = np.arange(math.prod(self.shape)).reshape(self.shape).swapaxes(-1, -2)
        if self.latent.slopes_by == given:
            return self._by_origin(Piece(name, (*given, self._term_dim, dim), cells[None]), "_z")
        common = [axis for axis, parent in enumerate(given) if parent not in self.latent.slopes_by]
        slopes = np.moveaxis(cells[..., 1:, :], common, range(len(common)))
        slopes = slopes.reshape(-1, *slopes.shape[len(common) :])
        self.coords["slope"] = list(self.design.terms[1:])
        return [
            *self._by_origin(Piece(f"{name}_intercept", (*given, dim), cells[None, ..., 0, :]), "_z"),
            *self._by_origin(Piece(f"{name}_slope", (*self.latent.slopes_by, "slope", dim), slopes), "_z"),
        ]

    @cached_property
    def from_coordinates(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The sparse matrix that turns the coordinates into the coefficients: its rows, columns and entries."""
        parts, n_used = [np.empty((3, 0))], 0
        for piece in self.free_pieces:
            basis = _zero_sum_basis(piece.cells.shape[-1])
            coordinates = n_used + np.arange(piece.vectors[0, :, 1:].size).reshape(-1, 1, basis.shape[1])
            n_used += coordinates.size
            parts.append(np.reshape(np.broadcast_arrays(piece.vectors[..., None], coordinates, basis), (3, -1)))
        cells, coordinates, entries = np.hstack(parts)[:, np.hstack(parts)[2] != 0]
        return cells.astype(int), coordinates.astype(int), entries

    @property
    def log_prior_constant(self) -> float:
        return -self.n_params * math.log(self.prior_sd * math.sqrt(2 * math.pi))

    def chances(self, params: Any, rows: np.ndarray, covariates: np.ndarray) -> Any:
        coefficients = _with_one_axis_of_rows(params[self.name], self.shape, 2)[..., rows, :, :]
        logits = np.where(self.is_allowed, 0, -1e30).reshape(-1, self.n_states)[rows]
        if isinstance(coefficients, np.ndarray):
            logits = logits + np.einsum("...inst,it->...ins", coefficients, covariates)
        else:
            logits = logits + (coefficients * covariates[:, None, None]).sum(axis=-1)
        odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    def define(self) -> Tensor:
        import pymc as pm

        variables = [pm.ZeroSumNormal(piece.name, self.prior_sd, dims=piece.dims) for piece in self.free_pieces]
        scaled, unscale = self._assembled(np.zeros(self.shape), variables), self.design.unscale(np.eye(self.n_terms))
        # Going through the reported variable lets a user replace that one too.
        return pm.Deterministic(self.latent.coefficient, scaled @ unscale, dims=self.dims) @ np.linalg.inv(unscale)

    def unconstrain(self, point: Params, margin: float) -> list[np.ndarray]:
        flat = point[self.name].reshape(*point.batch, -1)
        # Separation sends maximum-likelihood coefficients far outside the posterior.
        reach = -math.log(margin) if margin > simplex.NO_MARGIN else math.inf
        return [
            np.clip(flat[..., piece.vectors].mean(axis=-3) @ _zero_sum_basis(piece.cells.shape[-1]), -reach, reach)
            for piece in self.pieces
        ]

    def restart(self, start: Params, odds: np.ndarray) -> None:
        start[self.name][:] = 0
        start[self.name][..., 0] = np.log(odds + 1e-3) * self.is_allowed

    def center(self, params: Params) -> None:
        flat = params.packed[..., params.layout.places[self.name]]
        for piece in self.pieces:
            flat[..., piece.cells] -= flat[..., piece.cells].mean(axis=-1, keepdims=True)


def _with_one_axis_of_rows(array: Any, shape: tuple[int, ...], n_kept: int) -> Any:
    """`array` has this `shape` after any axes of points; all but its last `n_kept` axes become one."""
    batch = array.shape[: -len(shape)] if array.ndim > len(shape) else ()
    return array.reshape((*batch, math.prod(shape[:-n_kept]), *shape[-n_kept:]))


def _zero_sum_basis(n_states: int) -> np.ndarray:
    """Helmert's orthonormal contrasts, states x one fewer."""
    sizes = np.arange(1, n_states)
    return (np.triu(np.ones((n_states, n_states - 1))) - sizes * np.eye(n_states, n_states - 1, -1)) / np.sqrt(
        sizes * (sizes + 1)
    )


class Nodes(Rule):
    """The nodes of a grid of traits, whose chances are fixed."""

    name, dims, pieces, log_prior_constant = NODE, (NODE,), [], 0.0

    def __init__(self, weights: np.ndarray) -> None:
        super().__init__(Latent(NODE, NODE, Per.PERSON), {NODE: list(range(len(weights)))})
        self.weights = weights

    def chances(self, params: Any, rows: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        return np.broadcast_to(self.weights, (*rows.shape, len(self.weights)))
