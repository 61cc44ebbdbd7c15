"""What every family of items has. A new one subclasses `TableFamily` or `DensityFamily`.

The defaults here derive everything from the family's PyMC priors. A family with compiled steps replaces them.
"""

import functools
import importlib
import inspect
import itertools
import pkgutil
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from bayesmix.core.ascent import Objective
from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import Block, Tensor, Tensors
from bayesmix.core.params import CLASS, Coords, Layout, Outline, Params
from bayesmix.core.priors import Priors
from bayesmix.core.shifts import Shifts
from bayesmix.data.frames import Name
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.data.people.weights import RowWeights

if TYPE_CHECKING:
    from bayesmix.families.autodiff import Traced

type Profile = tuple[list[tuple[Name, Any]], np.ndarray]


class Measure(NamedTuple):
    """What an item's likelihood is: a probability of each answer, or else a density with a probability at each atom.

    Only likelihoods under the same measure can be compared. Any other difference depends on the item's units.
    """

    counts: bool
    atoms: frozenset[float] = frozenset()


_registered: dict[str, type["Family"]] = {}


@functools.cache
def _import_built_in_families() -> None:
    package = importlib.import_module(__package__)
    for module in pkgutil.iter_modules(package.__path__):
        # That one is no family, and imports PyMC.
        if module.name != "autodiff":
            importlib.import_module(f"{__package__}.{module.name}")


def families() -> dict[str, type["Family"]]:
    """Every family by name: those in this folder, and any that the user's program has defined."""
    _import_built_in_families()
    return _registered


class Family(Block):
    """A block of answers. Giving a subclass a `name` registers it.

    Attributes:
        names: the items' names.
        n_classes: the number of classes.
        item_dim: the PyMC dimension of this family's items.
    """

    name: ClassVar[str]
    is_compiled = has_m_step = False
    # Whether every answer has a probability, and none a density. `measure` follows from it and from `atoms`.
    is_discrete: ClassVar[bool]
    # Whether items may depend on each other within a class.
    correlated: ClassVar[bool] = False
    # Whether tabulated answers have an order.
    is_ordered: ClassVar[bool] = False
    selects_items: ClassVar[bool] = False
    # Whether the copies of a free item can differ in their means alone.
    shares_spreads: ClassVar[bool] = False
    # Which of the settings that go by item it honours.
    takes: ClassVar[tuple[str, ...]] = ()
    # The expected class size below which a fit is degenerate.
    least_class_size: float = 0
    # The names of families that are special cases of this one, simplest first. Their solutions are starts for it.
    simpler: ClassVar[tuple[str, ...]] = ()
    # Whether `Mixed` takes its items under its name.
    has_keyword: ClassVar[bool] = True
    # What to try when a check finds that two of its items depend on each other.
    pair_remedy: ClassVar[str] = ""
    # The same for an item that has another shape, by the findings in `selection.checks.marginals`.
    shape_remedies: ClassVar[Mapping[str, str]] = {}
    # Whether `complete` allows for any dependence between its items. If not, Metropolis steps correct it.
    completes_exactly: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            _registered[cls.name] = cls

    def __init__(self, items: Sequence[Any], columns: slice, assumptions: Assumptions) -> None:
        self.items, self.columns, self.assumptions = items, columns, assumptions
        self.names = [item.name for item in items]
        self.n_classes = assumptions.n_classes
        # The items that differ between classes, and those that item selection may make common.
        self.relevant = np.array([name not in assumptions.common for name in self.names])
        if assumptions.traits.is_located:
            self.relevant[:] = False
        self.selectable = np.array([not assumptions.mentions(name) for name in self.names])
        # The items that some trait shifts, and where this family's slots begin among all (see `core.shifts`).
        self.is_loaded = np.array([assumptions.traits.loads(assumptions.origin(name)) for name in self.names])
        self.first_slot = 0
        # The group or wave of each copy of a free item, and -1 for any other item.
        self.levels = np.array([assumptions.copies.get(name, (name, -1))[1] for name in self.names])
        # Further blocks that complete its density.
        self.companions: list[Block] = []

    @classmethod
    @abstractmethod
    def learn(cls, frame: pd.DataFrame, name: Name, weights: RowWeights, keep: Sequence[float]) -> Any:
        """The item that a column is."""

    @classmethod
    def describe(cls, priors: Priors) -> list[str]:
        """The likelihood and priors, a line each. By default, the first paragraph of the class's docstring."""
        return inspect.cleandoc(cls.__doc__ or f"answer | class ~ {cls.name}").split("\n\n")[0].splitlines()

    @property
    def noun(self) -> str:
        return f"{self.name.replace('_', ' ')} item"

    @property
    def item_dim(self) -> str:
        return f"{self.name}_item"

    @property
    def coords(self) -> Coords:
        """The dimensions that `priors` can use at once."""
        return {CLASS: list(range(1, self.n_classes + 1)), self.item_dim: list(map(str, self.names))}

    def items_along(self, dim: str) -> np.ndarray | None:
        """The item of each entry along one of the parameters' dimensions, if it goes by item."""
        return np.arange(len(self.items)) if dim == self.item_dim else None

    def priors(self) -> None:
        """Create the parameters as PyMC variables, each with `dims=`."""
        raise NotImplementedError

    @staticmethod
    def constant(values: Any) -> Tensor:
        """Numbers that depend on the data, in a form that lets one compilation serve every data set."""
        from bayesmix.families.autodiff import constant

        return constant(values)

    def define(self, rows: Rows | None) -> Tensors:
        import pymc as pm

        model = pm.modelcontext(None)
        before = set(model.named_vars)
        self.priors()
        return {v.name: v for v in (*model.free_RVs, *model.deterministics) if v.name not in before}

    @abstractmethod
    def define_term(self, params: Tensors, codes: Tensor, scores: Tensor, rows: Rows, shifts: Shifts) -> Tensor:
        """Log densities, rows x classes, after any axis of nodes that the `shifts` have before rows x classes x slots.

        `rows` supplies all but the answers, and says which of those are missing.
        """

    @abstractmethod
    def expectation(self, rows: Rows) -> Callable[[np.ndarray], Objective]:
        """From these rows' weighted memberships (classes x rows) to what an M step climbs, prior included."""

    @abstractmethod
    def numbers(self, rows: Rows) -> np.ndarray:
        """This family's answers as floats, rows x items, NaN where missing."""

    @abstractmethod
    def generate(
        self, point: Params, classes: np.ndarray, rows: Rows, rng: np.random.Generator, shifts: Shifts
    ) -> Rows:
        """`rows` with this family's observed answers redrawn for people with these classes and shifts."""

    @abstractmethod
    def complete(
        self, point: Params, classes: np.ndarray, rows: Rows, rng: np.random.Generator, shifts: Shifts
    ) -> Rows:
        """`rows` with this family's missing answers drawn, given the same and the answers that are there."""

    @abstractmethod
    def separation(self, params: Params) -> tuple[np.ndarray, np.ndarray]:
        """Draws x items: the share of variation that the classes explain, and their largest difference."""

    @cached_property
    def traced(self) -> "Traced":
        from bayesmix.families.autodiff import Traced

        return Traced(self)

    @cached_property
    def outline(self) -> Outline:
        return self.traced.outline

    @property
    def layout(self) -> Layout:
        return self.outline.layout

    @property
    def n_params(self) -> int:
        return self.outline.n_params

    def unconstrain(self, point: Params, margin: float) -> np.ndarray:
        return self.traced.unconstrain(point)

    def start(
        self, starts: Params, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> None:
        self.traced.start(starts, seeds, sharpness, sample, rng)

    def adopt(self, start: Params, solution: Params) -> None:
        """Fill in those of this family's parameters that a `simpler` family's solution has under other names."""
        return

    def average(self, params: Params, into: Params, shifts: Shifts, weights: np.ndarray) -> None:
        """For a list of points, write the parameters that describe a whole class, over which the `shifts` vary.

        The shifts are points x nodes x classes (or 1) x slots, and the nodes have these `weights`.
        """
        return

    def firmer_priors(self) -> list[tuple[Priors, str]]:
        """What to try in turn if the chains empty a class that has few people, each with its setting in words."""
        return []

    def class_priors(self) -> list[np.ndarray]:
        return [self.traced.kinds]

    def profile(self, params: Params) -> Profile:
        """The profile table's (item, parameter) labels, and their values on the user's scale: ... x classes x labels.

        By default these are the variables over items, with or without classes. Plots show an item's first.
        """
        reported, shape = self.reported(params), (*params.batch, self.n_classes, len(self.names))
        shown = {name: array for name, (dims, array) in reported.items() if dims == (CLASS, self.item_dim)}
        common = {name: array for name, (dims, array) in reported.items() if dims == (self.item_dim,)}
        shown |= {name: np.broadcast_to(array[..., None, :], shape) for name, array in common.items()}
        labels = [(item, parameter) for item in self.names for parameter in shown]
        values = np.stack(list(shown.values()), axis=-1) if shown else np.empty(0)
        return labels, values.reshape(*params.batch, self.n_classes, len(labels))

    def contrast_labels(self, j: int) -> dict[int, Any]:
        """The answers of an item that get an effect or association of their own. One blank stands for all."""
        return {0: ""}

    @cached_property
    def slot_edges(self) -> np.ndarray:
        """Where each item's slots begin among all, and where the last one's end."""
        return self.first_slot + np.cumsum([0, *(len(self.contrast_labels(j)) for j in range(len(self.items)))])

    @property
    def slots(self) -> slice:
        return slice(self.slot_edges[0], self.slot_edges[-1])

    def shift_unit(self, j: int) -> float:
        """What a shift of 1 is reported as: an item's SD, where it is shifted as a z-score."""
        return getattr(self.items[j], "unit", 1.0)

    def atoms(self, j: int) -> tuple[float, ...]:
        """The values, as encoded, at which an item with a density has a probability instead."""
        return ()

    def measure(self, j: int, rows: Rows) -> Measure:
        """That of an item in these rows. An atom at which nobody is makes no difference."""
        return Measure(self.is_discrete, frozenset(at for at in self.atoms(j) if at in self.numbers(rows)[:, j]))

    def identifies_classes(self, rows: Rows) -> bool:
        """Whether theory alone shows that these items identify the mixture."""
        return False

    def require_estimable(self, rows: Rows) -> None:
        """Refuse rows that this family cannot describe at all."""
        return

    def distances(self, point: Params, rows: Rows, amounts: np.ndarray) -> np.ndarray | None:
        """Classes x rows: squared Mahalanobis distances over the answers given, for a family that has outliers.

        `amounts` is classes x rows x this family's slots of shifts, or broadcasts to that.
        """
        return None

    def is_on_bound(self, points: Params, slack: float) -> np.ndarray:
        """... x items: whether the spread in some class is within a fraction `slack` of its lower bound."""
        return np.zeros((*points.batch, len(self.names)), bool)

    def on_bound(self, point: Params, slack: float) -> list[Name]:
        return list(itertools.compress(self.names, self.is_on_bound(point, slack)))
