"""The compiled engine: a mixture's blocks bound to rows, and what Python asks of their passes."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesmix.core.block import LEDGER_FIELDS, LONGEST_TILE, Steps, Workspace, tile_length
from bayesmix.core.params import Params, Variables
from bayesmix.core.shifts import ShiftArrays
from bayesmix.data.people.rows import Rows
from bayesmix.engines import linked, passes
from bayesmix.engines.passes import COLLECT, CONSTRAIN, DIFFERENTIATE, KERNEL, PREPARE, RECORD, SCORE
from bayesmix.mixture import Mixture
from bayesmix.native import LANES, STRIP, Fields, Record, aligned_zeros
from bayesmix.tasks import count_workers

_UNITS_AT_ONCE = 32
_WORTH_THREADS = 100_000
# Numbers cannot be looked up in packs. Among correlated ones, each pattern of gaps has a matrix of its own to invert.
_COST_OF_NUMBERS, _COST_OF_GAPS = 3, 10
FOR_GRADIENTS = (CONSTRAIN, PREPARE, SCORE, COLLECT, DIFFERENTIATE)


class Kernel:
    """A mixture bound to weighted rows. It has scratch space, so each thread needs its own.

    Log-likelihoods go by unit: a row, unless the mixture's structure links rows.
    """

    is_as_defined = True

    def __init__(
        self, mixture: Mixture, rows: Rows, weights: np.ndarray | None = None, tile_size: int | None = None
    ) -> None:
        self.mixture, self.rows, self.n_rows, self.n_params = mixture, rows, len(rows), mixture.n_params
        self.weights = np.ones(len(rows)) if weights is None else weights
        scored = rows.answers[0] if mixture.structure.links_rows else rows
        self.tile_size = tile_size or tile_length(len(scored))
        self.n_tiles, self._ledger, self.n_units = -(-len(scored) // self.tile_size), None, len(rows)
        if scored is not rows:
            structure = mixture.structure
            shape = self.n_tiles * self.tile_size, structure.n_classes, structure.n_states, structure.n_upper
            self._ledger, self.n_units = linked.new_ledger(rows, *shape), int(rows.unit_of.max()) + 1
        self.params, self.penalty, self._prior_weight = mixture.layout.zeros(), np.zeros(1), np.ones(1)
        self._theta, self._gradient = np.zeros((2, self.n_params))
        tile = aligned_zeros(mixture.n_classes, self.tile_size)
        log_densities, totals = aligned_zeros(2, self.tile_size)
        weights = self.weights if scored is rows else np.ones(len(scored))
        shared = (tile, log_densities, totals, self.penalty, self._prior_weight, weights, self._ledger)
        cotangents, tiles = mixture.layout.zeros(), dict[str, np.ndarray]()
        shifts = ShiftArrays.zeros(mixture.items.n_slots, mixture.n_classes)
        self.bindings, at = [], 0
        for block in mixture.blocks:
            span, at = slice(at, at + block.n_params), at + block.n_params
            space = Workspace(self.params, cotangents, tiles, shifts, self._theta[span], self._gradient[span], *shared)
            of_block = mixture.items.rows_for(block, scored) if block in mixture.items.blocks else scored
            self.bindings.append(block.bind(rows if block is mixture.structure else of_block, space))
        self._blocks = np.zeros((len(self.bindings), RECORD + 1), dtype=np.int64)
        self._blocks[:, RECORD] = [binding.record.address for binding in self.bindings]
        self._log_units = mixture.log_unit(rows)
        self.log_unit = float(self.weights @ self._log_units)
        self._active = np.arange(self.n_tiles, dtype=np.int64)
        if self._ledger is None:
            ledger = dict.fromkeys(LEDGER_FIELDS.split(), 0)
            self._unit_weights = np.zeros(self.n_tiles * self.tile_size)
            self._unit_weights[: len(rows)] = self.weights
        else:
            self._unit_weights, ledger = self._ledger.weights, dict[str, Any](self._ledger.fields)
            within = rows.within.prod(axis=1)
            self._unit_weights[rows.unit_of] = self.weights / within
            self._log_units = np.bincount(rows.unit_of, self._log_units * within)
        self.record = Record(
            KERNEL,
            blocks=self._blocks,
            combine=mixture.structure.combine.address,
            theta=self._theta,
            gradient=self._gradient,
            params=self.params.packed,
            cotangents=cotangents.packed,
            tile=tile,
            tile_weights=np.empty((0, 0)) if self._ledger else self._unit_weights.reshape(self.n_tiles, -1),
            active=self._active,
            log_densities=log_densities,
            prior_weight=self._prior_weight,
            log_unit=self.log_unit,
            prior_constant=sum(block.log_prior_constant for block in mixture.blocks),
            address=0,
            linked_sweep=linked.sweep.address if self._ledger else 0,
            scores_twice=any(block.keeps_scratch for block in mixture.blocks),
            **ledger,
        )
        self.record.update(address=self.record.address)

    @property
    def kinds(self) -> np.ndarray:
        return self.mixture.kinds

    @property
    def keeps_margins(self) -> bool:
        return self.mixture.is_compiled

    def orient(self, solution: Params) -> None:
        return

    def fork(self) -> "Kernel":
        return Kernel(self.mixture, self.rows, self.weights)

    def linked(self, *steps: int) -> Fields:
        """The record for compiled code, once these steps are compiled. Unused steps never are."""
        for step in steps:
            if not self._blocks[0, step]:
                addresses = []
                for block, block_steps, binding in zip(self.mixture.blocks, self.mixture.steps, self.bindings):
                    if (function := block_steps[step]) is None:
                        raise NotImplementedError(f"{type(block).__name__} has no {Steps._fields[step]} step.")
                    binding.link(Steps._fields[step])
                    addresses.append(function.address)
                self._blocks[:, step] = addresses
        return self.record.fields

    def native(self) -> Record:
        self.linked(*FOR_GRADIENTS)
        return self.record

    def evaluate(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        (density,), (gradient,) = self.log_posterior(theta[None])
        return density, gradient

    @contextlib.contextmanager
    def restricted(self, *, prior: bool = True, tiles: np.ndarray | None = None) -> Iterator[None]:
        """Inside, the log density leaves out the prior, or all tiles but these."""
        former = self._active, self._prior_weight[0]
        self._prior_weight[0] = prior
        if tiles is not None:
            self._active = tiles.astype(np.int64)
        self.record.update(active=self._active)
        try:
            yield
        finally:
            self._active, self._prior_weight[0] = former
            self.record.update(active=self._active)

    def log_posterior(self, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        densities, gradients = np.empty(len(thetas)), np.empty(thetas.shape)
        passes.log_posteriors(self.linked(*FOR_GRADIENTS), np.array(thetas, order="C"), densities, gradients)
        return densities, gradients

    def log_likelihood(self, thetas: np.ndarray, tiles: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Like `log_posterior` without the prior, from all rows or only from some tiles."""
        with self.restricted(prior=False, tiles=tiles):
            return self.log_posterior(thetas)

    def log_prior(self, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Like `log_posterior` with no rows, Jacobian included."""
        with self.restricted(tiles=np.empty(0)):
            densities, gradients = self.log_posterior(thetas)
        return densities - self.log_unit, gradients

    def information(self, theta: np.ndarray, rng: np.random.Generator, probes: int = 6) -> np.ndarray:
        """A rough diagonal of the Fisher information: with random signs on the units, squared gradients estimate it."""
        weights, squares = self._unit_weights.copy(), np.zeros(self.n_params)
        roots = np.sqrt(weights)
        try:
            with self.restricted(prior=False):
                for _ in range(probes):
                    np.copysign(roots, rng.random(len(roots)) - 0.5, out=self._unit_weights)
                    squares += self.evaluate(theta)[1] ** 2
        finally:
            self._unit_weights[:] = weights
        return squares / probes

    def constrain(self, thetas: np.ndarray) -> Params:
        flat = np.array(thetas, order="C").reshape(-1, self.n_params)
        points = self.mixture.layout.zeros(len(flat))
        passes.constrain(self.linked(CONSTRAIN), flat, points.packed)
        return points.reshaped(*thetas.shape[:-1])

    def unconstrain(self, point: Params, margin: float) -> np.ndarray:
        return self.mixture.unconstrain(point, margin)

    def permute(self, theta: np.ndarray, order: np.ndarray) -> np.ndarray:
        return self.mixture.unconstrain(self.constrain(theta).permuted(order), margin=1e-12)

    def model_variables(self, thetas: np.ndarray, orders: np.ndarray) -> Variables:
        return {}

    def log_likelihoods(self, params: Params) -> np.ndarray:
        """... x units, on the user's scale."""
        log_likelihoods = self._classify(params, 0)[0]
        log_likelihoods += self._log_units
        return log_likelihoods

    def memberships(self, params: Params) -> np.ndarray:
        """... x classes x rows."""
        return self._classify(params, self.mixture.n_classes)[1]

    def node_chances(self, point: Params) -> np.ndarray:
        """Nodes x classes x rows: the chance of each class together with each node of the traits' grid."""
        mixture, n_classes = self.mixture, self.mixture.n_classes
        assert mixture.traits and mixture.traits.grid
        if mixture.structure.n_states > n_classes:
            return self._classify(point, mixture.structure.n_states)[1].reshape(-1, n_classes, self.n_rows)
        weights, node_sum = mixture.traits.grid.weights, self.bindings[mixture.blocks.index(mixture.traits.after[-1])]
        strips = np.zeros((n_classes * -(-len(weights) // STRIP), self.n_tiles * self.tile_size, STRIP))
        node_sum.record.update(factors=strips)
        memberships = self.memberships(point)
        node_sum.record.update(factors=strips[:0])
        factors = strips.mT.reshape(n_classes, -1, strips.shape[1])[:, : len(weights)].swapaxes(0, 1)
        of_rows = factors[..., self._ledger.pattern_of] if self._ledger else factors[..., : self.n_rows]
        return of_rows * weights[:, None, None] * memberships

    def upper_memberships(self, params: Params) -> np.ndarray:
        """... x upper classes x units."""
        return self._classify(params, self.mixture.structure.n_upper, upper=True)[1]

    def _classify(self, params: Params, n_classes: int, upper: bool = False) -> tuple[np.ndarray, np.ndarray]:
        points, fields = np.require(params.flat.packed, requirements=["C", "W"]), self.linked(PREPARE, SCORE)
        if points.shape[1] != self.params.packed.size:
            raise ValueError("These parameters belong to another model.")
        n_rows = self.n_units if upper else self.n_rows
        padded = self.n_tiles * self.tile_size
        n_logs, width = (self.n_units, n_rows) if self._ledger else (padded, padded)
        log_densities, memberships = np.empty((len(points), n_logs)), np.empty((len(points), n_classes, width))
        if self._ledger:
            linked.classify(fields, points, log_densities, memberships, upper)
        else:
            passes.classify(fields, points, log_densities, memberships)
        return (
            log_densities.reshape(*params.batch, n_logs)[..., : self.n_units],
            memberships.reshape(*params.batch, n_classes, width)[..., :n_rows],
        )

    def unit_gradients(self, theta: np.ndarray) -> np.ndarray:
        """Units x parameters, unweighted. It suits a kernel of few units, or of independent rows in short tiles."""
        gradients, weights = np.empty((self.n_units, len(theta))), self._unit_weights.copy()
        if self._ledger is None:
            with self.restricted(prior=False, tiles=np.empty(0)):
                self.evaluate(theta)
                passes.row_gradients(self.record.fields, gradients)
            return gradients
        with self.restricted(prior=False):
            for unit, gradient in enumerate(gradients):
                self._unit_weights[:] = np.arange(len(weights)) == unit
                gradient[:] = self.evaluate(theta)[1]
        self._unit_weights[:] = weights
        return gradients


def pass_cost(mixture: Mixture, rows: Rows) -> float:
    """Roughly what a gradient takes, in rows x parameters of a plain LCA."""
    cost = len(rows) * rows.n_visits * mixture.n_params
    if mixture.traits and mixture.traits.grid:
        cost *= len(mixture.traits.grid.weights) // LANES
    if any(family.correlated and np.isnan(family.numbers(rows)).any() for family in mixture.families):
        return cost * _COST_OF_GAPS
    return cost * (_COST_OF_NUMBERS if rows.scores.size else 1)


def useful_workers(mixture: Mixture, rows: Rows, n_jobs: int | None) -> int:
    """Threads pay off only when a pass over the rows outlasts their hand-over."""
    return count_workers(n_jobs) if pass_cost(mixture, rows) > _WORTH_THREADS else 1


def scores_in_parts(mixture: Mixture, rows: Rows, theta: np.ndarray) -> Iterator[np.ndarray]:
    """Each unit's gradient of its log-likelihood, in consecutive blocks of units x parameters."""
    # Every unit prepares its kernel's whole table, which for some families grows with the rows.
    size, tile_size = (_UNITS_AT_ONCE * rows.n_waves, None) if mixture.structure.links_rows else (LONGEST_TILE, STRIP)
    for block in rows.blocks(size):
        yield Kernel(mixture, rows[block], tile_size=tile_size).unit_gradients(theta)


def unit_scores(mixture: Mixture, rows: Rows, theta: np.ndarray) -> np.ndarray:
    return np.concatenate(list(scores_in_parts(mixture, rows, theta)))
