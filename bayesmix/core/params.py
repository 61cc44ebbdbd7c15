"""Parameters as named arrays with dimensions, packed side by side so that compiled code can share them."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

CLASS = "latent_class"
# The class that a transition leads to, and the class of a school.
NEXT_CLASS, UPPER_CLASS = "next_class", "upper_class"
# Whether a person is a mover or a stayer; their known group; a wave; and the way from one wave to the next.
MOBILITY, GROUP, WAVE, STEP = "mobility", "group", "wave", "step"
# A continuous trait, and a node of the grid on which traits are integrated.
TRAIT, NODE = "trait", "node"

type Dims = tuple[str, ...]
type Coords = dict[str, list[Any]]
# Each name's dimensions and array. Chains and draws may stand before those dimensions.
type Variables = dict[str, tuple[Dims, np.ndarray]]


def permute(
    array: np.ndarray, dims: Sequence[str], orders: np.ndarray, along: Collection[str] = (CLASS, NEXT_CLASS)
) -> np.ndarray:
    """Reorder every class axis, so that new class k is old class `orders[..., k]`.

    `dims` names the array's last axes. `orders` is one order, or one for each entry of the axes before them.
    """
    leading = (1,) * (array.ndim - len(dims) - orders.ndim + 1) + orders.shape[:-1]
    for axis, dim in enumerate(dims):
        if dim in along:
            shape = [orders.shape[-1] if other == axis else 1 for other in range(len(dims))]
            array = np.take_along_axis(array, orders.reshape(*leading, *shape), axis - len(dims))
    return array


@dataclass(frozen=True, eq=False)
class Layout:
    """Each parameter's dimensions, and each dimension's labels."""

    dims: dict[str, Dims]
    coords: Coords

    @classmethod
    def join(cls, parts: Iterable["Layout"]) -> "Layout":
        dims: dict[str, Dims] = {}
        coords: Coords = {}
        for part in parts:
            if repeated := dims.keys() & part.dims.keys():
                raise ValueError(f"Two parts of the model have a variable named {min(repeated)!r}. Rename one.")
            dims, coords = dims | part.dims, coords | part.coords
        return cls(dims, coords)

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: tuple(len(self.coords[dim]) for dim in dims) for name, dims in self.dims.items()}

    @cached_property
    def places(self) -> dict[str, slice]:
        ends = np.cumsum([0, *map(math.prod, self.shapes.values())]).tolist()
        return dict(zip(self.dims, map(slice, ends, ends[1:])))

    @cached_property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    def span(self, part: "Layout") -> slice:
        """Where one of the joined layouts lies."""
        start = self.places[next(iter(part.dims))].start
        return slice(start, start + part.size)

    def zeros(self, *batch: int) -> "Params":
        return Params(self, np.zeros((*batch, self.size)))

    def positions(self, name: str) -> np.ndarray:
        """Where each entry of a parameter lies among the packed numbers."""
        return np.arange(self.size)[self.places[name]].reshape(self.shapes[name])

    def pack(self, arrays: Mapping[str, np.ndarray], batch: tuple[int, ...] = ()) -> "Params":
        params = self.zeros(*batch)
        for name in self.dims:
            params[name][...] = arrays[name]
        return params

    @cached_property
    def class_of(self) -> np.ndarray:
        """The class of each packed number, by its first class axis; -1 for what is common to all."""
        owners = Params(self, np.full(self.size, -1))
        for name, dims in self.dims.items():
            if CLASS in dims:
                np.moveaxis(owners[name], dims.index(CLASS), -1)[...] = range(len(self.coords[CLASS]))
        return owners.packed


@dataclass(frozen=True)
class Outline:
    """A family's parameters and the number that are free. It is saved, so that loading needs no PyMC."""

    layout: Layout
    n_params: int


@dataclass(frozen=True, eq=False)
class Params:
    """One point, or any batch of them. `params["share"]` is a view, with the batch's axes first."""

    layout: Layout
    packed: np.ndarray

    def __getitem__(self, name: str) -> np.ndarray:
        return self.packed[..., self.layout.places[name]].reshape(self.batch + self.layout.shapes[name])

    @classmethod
    def stack(cls, points: Sequence["Params"]) -> "Params":
        return cls(points[0].layout, np.array([point.packed for point in points]))

    @property
    def batch(self) -> tuple[int, ...]:
        return self.packed.shape[:-1]

    @property
    def count(self) -> int:
        return math.prod(self.batch)

    @property
    def flat(self) -> "Params":
        """With exactly one batch axis."""
        return self.reshaped(self.count)

    def reshaped(self, *batch: int) -> "Params":
        return Params(self.layout, self.packed.reshape(*batch, self.layout.size))

    def at(self, index: Any) -> "Params":
        return Params(self.layout, self.packed[index])

    def each(self) -> Iterator["Params"]:
        return (Params(self.layout, point) for point in self.flat.packed)

    def chunks(self, size: int) -> Iterator["Params"]:
        flat = self.flat
        return (flat.at(slice(at, at + size)) for at in range(0, self.count, size))

    def spread_out(self, most: int) -> "Params":
        """At most `most` evenly spaced points."""
        return self.flat.at(evenly_spaced(self.count, most))

    def mean(self) -> "Params":
        return Params(self.layout, self.flat.packed.mean(axis=0))

    def copy(self) -> "Params":
        return Params(self.layout, self.packed.copy())

    def permuted(self, orders: np.ndarray, along: Collection[str] = (CLASS, NEXT_CLASS)) -> "Params":
        """New class k is old class `orders[..., k]`: one order for all points, or one a point."""
        moved = {name: permute(self[name], dims, orders, along) for name, dims in self.layout.dims.items()}
        return self.layout.pack(moved, self.batch)


def evenly_spaced(count: int, most: int) -> np.ndarray:
    """At most `most` of the positions below `count`."""
    return np.linspace(0, count - 1, min(most, count)).round().astype(int)
