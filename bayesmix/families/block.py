"""What a family provides. A mixture is a sum of blocks, each adding a term to every class's log density.

A block's parameters take two forms. `values` is a matrix, classes x `width`, in which a parameter common to
all classes is repeated, so relabelling is a permutation of rows. `theta` is the unconstrained vector.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bayesmix.data.frames import Name
from bayesmix.data.sample import Rows, Sample
from bayesmix.native import Compiled, Record

type Tensor = Any
type Variables = dict[str, tuple[tuple[str, ...], np.ndarray]]

# The fields that every block's record starts with; see `Workspace`.
SHARED_FIELDS = "theta gradient values column tile penalty"
# EM keeps probabilities off zero, from where they could never return.
TINY_PROBABILITY = 1e-12
# Keeps an M step defined for a class that has lost everyone.
TINY_COUNT = 1e-200


class Steps(NamedTuple):
    """A block's compiled steps. Each returns a number, 0 unless said otherwise."""

    constrain: Compiled  # theta -> values
    prepare: Compiled  # values -> natural parameters; clears the statistics; NaN if the values are invalid
    score: Compiled  # adds one tile's log densities to `tile`
    collect: Compiled  # adds one tile's expected sufficient statistics, given weighted memberships in `tile`
    differentiate: Compiled  # statistics -> gradient; returns log prior + log Jacobian, less its constant
    maximise: Compiled  # statistics -> values (the M step); returns the item-selection penalty
    draw: Compiled | None = None  # statistics -> a conjugate draw of the values


@dataclass(frozen=True)
class Workspace:
    """The arrays that a block shares with the kernel."""

    theta: np.ndarray
    gradient: np.ndarray
    values: np.ndarray  # the whole mixture's; this block's columns start at `column`
    column: int
    tile: np.ndarray  # classes x the rows of one tile
    penalty: np.ndarray  # one number: the cost of a parameter while items are being selected, else 0
    weights: np.ndarray  # one a row

    @property
    def n_tiles(self) -> int:
        return -(-len(self.weights) // self.tile.shape[1])

    def record(self, dtype: np.dtype, **fields: Any) -> Record:
        return Record(dtype, **{name: getattr(self, name) for name in SHARED_FIELDS.split()}, **fields)

    def tiled(self, array: np.ndarray) -> np.ndarray:
        """Rows x columns as tiles x columns x rows, padded with copies of the last row."""
        size = self.tile.shape[1]
        padded = array.take(np.arange(self.n_tiles * size), axis=0, mode="clip")
        return np.ascontiguousarray(padded.reshape(self.n_tiles, size, -1).transpose(0, 2, 1))


@dataclass(frozen=True)
class Binding:
    """A block tied to rows. `margins` receives each item's gain less its penalty during item selection."""

    record: Record
    margins: np.ndarray = field(default_factory=lambda: np.empty(0))


class Block(ABC):
    """One term of the class-conditional log density, with its prior."""

    steps: Steps
    n_classes: int
    width: int
    n_params: int
    log_prior_constant: float
    # The expected class size below which a fit is degenerate.
    least_class_size: float = 0

    @abstractmethod
    def coords(self) -> dict[str, list[Any]]:
        """Labels of the dimensions that this block's variables use."""

    @abstractmethod
    def variables(self, values: np.ndarray) -> Variables:
        """Named parameters on the user's scale, with their dimensions after the class's."""

    @abstractmethod
    def define_priors(self, rows: Rows) -> Tensor:
        """Add the priors to the current PyMC model, and return `values` as a tensor."""

    @abstractmethod
    def define_log_density(self, values: Tensor, codes: Tensor, scores: Tensor, rows: Rows) -> Tensor:
        """Rows x classes. `rows` supplies the covariates and says which answers are missing."""

    @abstractmethod
    def bind(self, rows: Rows, space: Workspace) -> Binding:
        """Lay the rows out for the compiled steps."""

    @abstractmethod
    def draw_prior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """`count` draws of `theta` from the prior."""

    @abstractmethod
    def unconstrain(self, values: np.ndarray, margin: float) -> np.ndarray:
        """`theta` for one matrix of values, first moved about `margin` away from any boundary."""

    @abstractmethod
    def start(self, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator) -> np.ndarray:
        """Starts x classes x width, each class leaning on its seed row by that start's sharpness (0 to 1)."""

    def complete(self, values: np.ndarray, sample: Sample) -> None:
        """Fill in any columns that summarise the sample and are no parameters."""
        return


class ClassBlock(Block):
    """The block that gives each person's class probabilities before their answers. Column 0 is the share."""

    @abstractmethod
    def probabilities(self, values: np.ndarray, rows: Rows) -> np.ndarray:
        """Rows x classes."""

    def problems(self, values: np.ndarray) -> list[str]:
        """What is wrong with these maximum-likelihood values, in sentences."""
        return []


class ItemBlock(Block):
    """A block of answers. Items not `relevant` have the same distribution in every class."""

    names: list[Name]
    relevant: np.ndarray

    @abstractmethod
    def profile(self, values: np.ndarray) -> tuple[list[tuple[Name, Any]], np.ndarray]:
        """The (item, parameter) labels of the profile table, and their values on the user's scale."""

    @abstractmethod
    def generate(self, values: np.ndarray, classes: np.ndarray, rows: Rows, rng: np.random.Generator) -> Rows:
        """`rows` with this block's observed answers redrawn for people in these classes."""

    @abstractmethod
    def separation(self, values: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Draws x items: the share of variation that the classes explain, and their largest difference."""

    @abstractmethod
    def identifies_classes(self, rows: Rows) -> bool:
        """Whether theory alone shows that these items identify the mixture."""

    def unidentified(self, rows: Rows) -> str | None:
        """Why these rows leave one of the block's own parameters open, if they do."""
        return None

    def require_estimable(self, rows: Rows) -> None:
        """Refuse rows that this family cannot describe at all."""
        return

    def on_bound(self, values: np.ndarray, slack: float) -> list[Name]:
        """The items whose spread in some class is within a fraction `slack` of its lower bound."""
        return []
