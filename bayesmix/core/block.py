"""A mixture is a sum of blocks, each adding a term to every class's log density.

A block's parameters take two forms: named arrays in a `Params`, and the unconstrained vector `theta`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bayesmix.core.params import Layout, Params, Variables
from bayesmix.core.shifts import ShiftArrays
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.native import STRIP, Compiled, Fields, Record, aligned_zeros, layout, step

type Tensor = Any
type Tensors = dict[str, Tensor]

# The fields that every block's record starts with, so that a step which needs no others suits any block.
SHARED_FIELDS = "params cotangents theta gradient tile log_densities totals penalty prior_weight"
SHARED = layout(SHARED_FIELDS)
LEDGER_FIELDS = "densities log_scales expected weights log_likelihoods memberships upper_memberships"
# A tile has whole strips. Its loops cost less to start where it is long, and a small sample is best left in one.
LONGEST_TILE = 320
# EM keeps probabilities off zero, from where they could never return.
TINY_PROBABILITY = 1e-12
# Keeps an M step defined for a class that has lost everyone.
TINY_COUNT = 1e-200
# Stands for a probability of zero, whose log would turn products with zero into NaN.
IMPOSSIBLE = 1e-300


@step(SHARED)
def nothing(block: Fields) -> float:
    return 0.0


@step(SHARED)
def nothing_at(block: Fields, _: int) -> float:
    return 0.0


class Steps(NamedTuple):
    """A block's compiled steps. Each returns a number, 0 unless said otherwise.

    `collect` and `differentiate` go through the blocks backwards, so a block can hand slopes to those before it.
    """

    constrain: Compiled  # theta -> parameters
    prepare: Compiled  # parameters -> natural parameters; clears the statistics
    score: Compiled  # adds one tile's log densities to `tile`
    collect: Compiled  # adds one tile's expected sufficient statistics, given weighted memberships in `tile`
    differentiate: Compiled  # statistics -> gradient; returns log prior + log Jacobian, less its constant
    maximise: Compiled  # statistics -> parameters (the M step); returns the item-selection penalty
    draw: Compiled | None = None  # statistics -> a conjugate draw of the parameters


@dataclass(frozen=True)
class Ledger:
    """Where rows are linked, families see each distinct set of answers once, and the structure works through this.

    The states are the classes or, where people keep their traits over the waves, node x classes + class.
    """

    pattern_of: np.ndarray  # one a row
    densities: np.ndarray  # classes x patterns, each pattern's near 1
    log_scales: np.ndarray  # the logs of what they were divided by
    expected: np.ndarray  # classes x patterns: the weight of the people there
    weights: np.ndarray  # one a unit
    log_likelihoods: np.ndarray  # one a unit
    memberships: np.ndarray  # states x rows
    upper_memberships: np.ndarray  # upper classes x units

    @property
    def fields(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in LEDGER_FIELDS.split()}


def tile_length(n_rows: int, longest: int = LONGEST_TILE) -> int:
    """Tiles of nearly equal length, in whole strips, waste the least on padding."""
    return STRIP * -(-n_rows // (STRIP * -(-n_rows // longest)))


def in_tiles(array: np.ndarray, size: int) -> np.ndarray:
    """Rows x columns as tiles x columns x rows, padded with copies of the last row."""
    n_tiles = -(-len(array) // size)
    padded = array.take(np.arange(n_tiles * size), axis=0, mode="clip")
    tiles = aligned_zeros(n_tiles, array.shape[1], size, dtype=array.dtype)
    tiles[:] = padded.reshape(n_tiles, size, array.shape[1]).mT
    return tiles


@dataclass(frozen=True)
class Workspace:
    """The arrays that a block shares with the kernel."""

    params: Params
    # The log-likelihood's slope in each parameter (for a probability, in its log), as far as later blocks know it.
    cotangents: Params
    # Tiles and other arrays that blocks hand each other, by name.
    tiles: dict[str, np.ndarray]
    shifts: ShiftArrays
    theta: np.ndarray
    gradient: np.ndarray
    tile: np.ndarray  # classes x the rows of one tile
    log_densities: np.ndarray  # of those rows
    totals: np.ndarray  # scratch, one a row of the tile
    penalty: np.ndarray  # one number: the cost of a parameter while items are being selected, else 0
    prior_weight: np.ndarray  # one number: 1 for the posterior, 0 for the likelihood alone
    weights: np.ndarray  # one a row
    ledger: Ledger | None = None

    @property
    def n_tiles(self) -> int:
        return -(-len(self.weights) // self.tile.shape[1])

    def record(self, dtype: np.dtype, **fields: Any) -> Record:
        shared = {name: getattr(self, name) for name in SHARED_FIELDS.split()}
        return Record(dtype, **shared | {"params": self.params.packed, "cotangents": self.cotangents.packed}, **fields)

    def shared_tile(self, name: str) -> np.ndarray:
        return self.tiles.setdefault(name, aligned_zeros(*self.tile.shape))

    def with_all_visits(self, entries: np.ndarray) -> np.ndarray:
        """A family's rows x columns as the kernel's. Those of a person's visits come to stand side by side."""
        return entries.reshape(len(self.weights), entries.size // len(self.weights))

    def tiled(self, array: np.ndarray) -> np.ndarray:
        return in_tiles(array, self.tile.shape[1])


@dataclass(frozen=True)
class Binding:
    """A block tied to rows. `margins` receives each item's gain less its penalty during item selection.

    `link` is told a step's name before that step first runs.
    """

    record: Record
    margins: np.ndarray = field(default_factory=lambda: np.empty(0))
    link: Callable[[str], None] = lambda step: None


class Listing(NamedTuple):
    """Parameters common to the classes, as a table: its label columns, each row's labels, and ... x rows of values."""

    columns: tuple[str, ...]
    labels: list[tuple[Any, ...]]
    values: np.ndarray


class Block(ABC):
    """One term of the class-conditional log density, with its prior. Methods take the whole mixture's parameters."""

    steps: Steps
    # Whether `steps` need no PyTensor, and whether `maximise` covers all of the block's parameters.
    is_compiled = True
    has_m_step = True
    # Whether `collect` reads scratch space that `score` filled for the same tile.
    keeps_scratch = False
    log_prior_constant = 0.0

    @property
    @abstractmethod
    def layout(self) -> Layout:
        """This block's parameters, and the labels of every dimension that it reports."""

    @property
    @abstractmethod
    def n_params(self) -> int:
        """The length of `theta`."""

    def define(self, rows: Rows) -> Tensors:
        """Add the priors to the current PyMC model, and return the parameters of `layout`."""
        return {}

    @abstractmethod
    def bind(self, rows: Rows, space: Workspace) -> Binding:
        """Lay the rows out for the steps."""

    def unconstrain(self, point: Params, margin: float) -> np.ndarray:
        """`theta` for one point, first moved about `margin` away from any boundary.

        A block with a `draw` step also takes a batch of points.
        """
        return np.empty((*point.batch, 0))

    def start(
        self, starts: Params, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> None:
        """Fill in `starts`, each class leaning on its seed row by that start's sharpness (0 to 1)."""
        return

    def tidy(self, params: Params) -> None:
        """Set, in place, whatever follows from a family's other parameters."""
        return

    def reported(self, params: Params) -> Variables:
        """The named variables on the user's scale, as the PyMC model has them."""
        return {name: (dims, params[name]) for name, dims in self.layout.dims.items()}

    def free(self, params: Params) -> Variables:
        """The PyMC model's free variables, where they are not among the reported ones."""
        return {}

    def listings(self, params: Params) -> dict[str, Listing]:
        """What is reported beside the profiles, by the name under which a fit has it."""
        return {}

    def is_valid(self, params: Params) -> bool:
        """Whether these finite numbers are values that the parameters can take."""
        return True

    def class_constraints(self) -> list[np.ndarray]:
        """Arrays over classes in which those that the likelihood tells apart differ."""
        return []

    def class_priors(self) -> list[np.ndarray]:
        """Arrays over classes in which those that the priors tell apart differ."""
        return []

    def informed(self, params: Params) -> np.ndarray:
        """Points x the quantities on which the user has put an informative prior."""
        return np.empty((params.count, 0))

    def unidentified(self, rows: Rows) -> str | None:
        """Why these rows leave one of the block's own parameters open, if they do."""
        return None

    def require_valid(self, rows: Rows) -> None:
        """Refuse answers that this block cannot have."""
        return

    def rules_out(self, rows: Rows) -> np.ndarray | None:
        """Rows x classes: where this block makes a class impossible. None if it never does."""
        return None
