"""One pass over the rows gives the likelihood and the expected sufficient statistics.

Those statistics are the gradient, the M step and the conjugate update alike. Rows go by in tiles that fit
the processor's cache, so no array of rows x classes is ever held.
"""

import numpy as np
from numba import types

from bayesmix.data.sample import Rows
from bayesmix.families.block import Steps, Workspace
from bayesmix.families.mixture import Mixture
from bayesmix.native import (
    Fields,
    Record,
    aligned_zeros,
    call,
    call_at,
    copy,
    entry,
    fill,
    helper,
    index_matrix,
    index_vector,
    layout,
    matrix,
    softmax_columns,
    vector,
)

# A row of `blocks` holds the addresses of one block's steps, then that of its record.
KERNEL = layout("blocks theta gradient values tile weights active log_densities totals", "constant")
CONSTRAIN, PREPARE, SCORE, COLLECT, DIFFERENTIATE, MAXIMISE, DRAW, _RECORD = range(len(Steps._fields) + 1)
MATRIX, CUBE = types.float64[:, ::1], types.float64[:, :, ::1]
_LONGEST_TILE = 128


@helper
def run(kernel: Fields, step: int) -> float:
    blocks, total = index_matrix(kernel.blocks), 0.0
    for b in range(len(blocks)):
        total += call(blocks[b, step], blocks[b, _RECORD])
    return total


@helper
def run_on_tile(kernel: Fields, step: int, t: int) -> None:
    blocks = index_matrix(kernel.blocks)
    for b in range(len(blocks)):
        call_at(blocks[b, step], blocks[b, _RECORD], t)


@helper
def classify_tile(kernel: Fields, t: int) -> float:
    """Leave memberships in `tile` and each row's log density in `log_densities`; return their weighted sum."""
    tile, weights, log_densities = matrix(kernel.tile), matrix(kernel.weights), vector(kernel.log_densities)
    fill(tile, 0.0)
    run_on_tile(kernel, SCORE, t)
    softmax_columns(tile, log_densities, vector(kernel.totals))
    total = 0.0
    for i in range(len(log_densities)):
        total += weights[t, i] * log_densities[i]
    return total


@helper
def sweep(kernel: Fields) -> float:
    """The E step over the active tiles at the current values. Returns their log-likelihood."""
    tile, weights, active = matrix(kernel.tile), matrix(kernel.weights), index_vector(kernel.active)
    total = run(kernel, PREPARE)
    for position in range(len(active)):
        t = active[position]
        total += classify_tile(kernel, t)
        for k in range(len(tile)):
            for i in range(tile.shape[1]):
                tile[k, i] *= weights[t, i]
        run_on_tile(kernel, COLLECT, t)
    return total


@helper
def log_posterior(kernel: Fields) -> float:
    """The log density at `theta`, with its gradient left in `gradient`."""
    run(kernel, CONSTRAIN)
    return sweep(kernel) + run(kernel, DIFFERENTIATE) + kernel.constant


@entry(KERNEL, MATRIX, types.float64[::1], MATRIX)
def _log_posteriors(kernel: Fields, thetas: np.ndarray, densities: np.ndarray, gradients: np.ndarray) -> None:
    for d in range(len(thetas)):
        copy(vector(kernel.theta), thetas[d])
        densities[d] = log_posterior(kernel)
        copy(gradients[d], vector(kernel.gradient))


@entry(KERNEL, MATRIX, CUBE)
def _constrain(kernel: Fields, thetas: np.ndarray, values: np.ndarray) -> None:
    for d in range(len(thetas)):
        copy(vector(kernel.theta), thetas[d])
        run(kernel, CONSTRAIN)
        copy(values[d], matrix(kernel.values))


@entry(KERNEL, CUBE, MATRIX, CUBE)
def _classify(kernel: Fields, values: np.ndarray, log_densities: np.ndarray, memberships: np.ndarray) -> None:
    tile = matrix(kernel.tile)
    for d in range(len(values)):
        copy(matrix(kernel.values), values[d])
        run(kernel, PREPARE)
        for t in range(len(matrix(kernel.weights))):
            classify_tile(kernel, t)
            rows = slice(t * tile.shape[1], (t + 1) * tile.shape[1])
            copy(log_densities[d, rows], vector(kernel.log_densities))
            for k in range(memberships.shape[1]):
                copy(memberships[d, k, rows], tile[k])


class Kernel:
    """A mixture bound to weighted rows. It has scratch space, so each thread needs its own."""

    def __init__(
        self, mixture: Mixture, rows: Rows, weights: np.ndarray | None = None, tile_size: int | None = None
    ) -> None:
        self.mixture = mixture
        self.n_rows = len(rows)
        weights = np.ones(len(rows)) if weights is None else weights
        # Tiles of nearly equal length, in whole vector registers, waste the least on padding.
        tile_size = tile_size or 16 * -(-len(rows) // (16 * -(-len(rows) // _LONGEST_TILE)))
        self.n_tiles = -(-len(rows) // tile_size)
        self.tile_size = tile_size
        self.values = np.zeros((mixture.n_classes, mixture.width))
        self.penalty = np.zeros(1)
        theta, gradient = np.zeros((2, mixture.n_params))
        tile = aligned_zeros(mixture.n_classes, tile_size)
        self.bindings = []
        at = column = 0
        for block in mixture.blocks:
            own = slice(at, at + block.n_params)
            space = Workspace(theta[own], gradient[own], self.values, column, tile, self.penalty, weights)
            self.bindings.append(block.bind(rows, space))
            at, column = own.stop, column + block.width
        self._blocks = np.zeros((len(self.bindings), _RECORD + 1), dtype=np.int64)
        self._blocks[:, _RECORD] = [binding.record.address for binding in self.bindings]
        self._log_units = mixture.log_unit(rows)
        self.log_unit = float(weights @ self._log_units)
        self.record = Record(
            KERNEL,
            blocks=self._blocks,
            theta=theta,
            gradient=gradient,
            values=self.values,
            tile=tile,
            weights=np.pad(weights, (0, self.n_tiles * tile_size - len(rows))).reshape(-1, tile_size),
            active=np.arange(self.n_tiles, dtype=np.int64),
            log_densities=aligned_zeros(tile_size),
            totals=aligned_zeros(tile_size),
            constant=self.log_unit + sum(block.log_prior_constant for block in mixture.blocks),
        )

    def linked(self, *steps: int) -> Fields:
        """The record for compiled code, once these steps are compiled. Unused steps never are."""
        for step in steps:
            if not self._blocks[0, step]:
                compiled = [block.steps[step] for block in self.mixture.blocks]
                self._blocks[:, step] = [function.address for function in compiled if function is not None]
        return self.record.fields

    def linked_for_gradients(self) -> Fields:
        return self.linked(CONSTRAIN, PREPARE, SCORE, COLLECT, DIFFERENTIATE)

    def log_posterior(self, thetas: np.ndarray, tiles: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Log densities and gradients at points x parameters, from all rows or only from some tiles."""
        active = np.arange(self.n_tiles) if tiles is None else tiles
        densities, gradients = np.empty(len(thetas)), np.empty(thetas.shape)
        self.record.update(active=active.astype(np.int64))
        _log_posteriors(self.linked_for_gradients(), np.array(thetas, order="C"), densities, gradients)
        self.record.update(active=np.arange(self.n_tiles, dtype=np.int64))
        return densities, gradients

    def log_prior(self, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Like `log_posterior` with no rows, Jacobian included."""
        densities, gradients = self.log_posterior(thetas, np.empty(0))
        return densities - self.log_unit, gradients

    def constrain(self, thetas: np.ndarray) -> np.ndarray:
        """Points x classes x width."""
        values = np.empty((len(thetas), *self.values.shape))
        _constrain(self.linked(CONSTRAIN), np.array(thetas, order="C"), values)
        return values

    def log_likelihoods(self, values: np.ndarray) -> np.ndarray:
        """Draws x rows, on the user's scale."""
        return self._classify(values, 0)[0] + self._log_units

    def memberships(self, values: np.ndarray) -> np.ndarray:
        """Draws x classes x rows."""
        return self._classify(values, self.mixture.n_classes)[1]

    def _classify(self, values: np.ndarray, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
        padded = self.n_tiles * self.tile_size
        log_densities, memberships = (
            np.empty((len(values), padded)),
            np.empty((len(values), n_classes, padded)),
        )
        _classify(self.linked(PREPARE, SCORE), np.require(values, requirements=["C", "W"]), log_densities, memberships)
        return log_densities[:, : self.n_rows], memberships[..., : self.n_rows]


def row_scores(mixture: Mixture, rows: Rows, theta: np.ndarray) -> np.ndarray:
    """Each row's gradient of its log-likelihood, rows x parameters."""
    kernel = Kernel(mixture, rows, tile_size=1)
    prior = kernel.log_prior(theta[None])[1][0]
    scores = np.empty((len(rows), len(theta)))
    _row_gradients(kernel.linked_for_gradients(), scores)
    return scores - prior


@entry(KERNEL, MATRIX)
def _row_gradients(kernel: Fields, gradients: np.ndarray) -> None:
    """At the values of the last evaluation, for tiles of one row."""
    for t in range(len(gradients)):
        run(kernel, PREPARE)
        classify_tile(kernel, t)
        run_on_tile(kernel, COLLECT, t)
        run(kernel, DIFFERENTIATE)
        copy(gradients[t], vector(kernel.gradient))
