"""The parameters that free items have in each group or at each wave: where they lie, and how they are aligned.

Where no item is common, the levels may fall into parts whose classes can trade places alone.
"""

import itertools
from typing import NamedTuple

import numpy as np

from bayesmix.core.params import CLASS, UPPER_CLASS, Params
from bayesmix.core.symmetry import best_matches, largest_first
from bayesmix.data.coding.items import CategoricalItem
from bayesmix.data.people.sample import Sample
from bayesmix.mixture import Mixture

_ALIGNING_ROUNDS = 3


class Part(NamedTuple):
    """`place` has its group, its wave, or both."""

    place: dict[str, int]
    levels: np.ndarray

    def of(self, mixture: Mixture, sample: Sample) -> Sample:
        """Its rows, as independent people."""
        return sample.unlinked(np.isin(mixture.codebook.level_of(sample.rows), self.levels))

    def owns(self, mixture: Mixture) -> np.ndarray:
        """Which of the packed parameters are its items'."""
        return np.isin(_level_of(mixture).packed, self.levels)


def _level_of(mixture: Mixture) -> Params:
    """The level of each of the items' packed parameters; -1 for one that is common to all."""
    levels = Params(mixture.layout, np.full(mixture.layout.size, -1))
    for family in mixture.families:
        for name, dims in family.layout.dims.items():
            # A covariance between a common item and a copy is the copy's.
            for axis, dim in enumerate(dims):
                if (items := family.items_along(dim)) is not None:
                    by_item = np.moveaxis(levels[name], axis, -1)
                    by_item[:] = np.maximum(by_item, family.levels[items])
    return levels


def separate_parts(mixture: Mixture) -> list[Part]:
    """Empty if anything ties every level's classes to the others'."""
    return _parts(mixture, [axis for axis in mixture.codebook.level_axes if mixture.structure.is_separate_along(axis)])


def loosely_tied_parts(mixture: Mixture) -> list[Part]:
    """Every level, if no item ties their classes together but something else does, such as stationary moves."""
    parts = _parts(mixture, list(mixture.codebook.level_axes))
    is_tied = len(separate_parts(mixture)) < len(parts) or mixture.likelihood_kinds.any()
    return parts if is_tied else []


def _parts(mixture: Mixture, separate: list[str]) -> list[Part]:
    """One for each place along these axes. Empty if the levels share an item."""
    if not (mixture.codebook.copies and separate):
        return []
    axes, levels = mixture.codebook.level_axes, _level_of(mixture)
    by_class = [name for block in mixture.items.blocks for name, dims in block.layout.dims.items() if CLASS in dims]
    if any((levels[name] < 0).any() for name in by_class):
        return []
    numbers = np.arange(len(mixture.codebook.levels)).reshape(*map(len, axes.values()))
    places = (dict(zip(separate, at)) for at in itertools.product(*(range(len(axes[axis])) for axis in separate)))
    return [Part(place, numbers[tuple(place.get(axis, slice(None)) for axis in axes)].ravel()) for place in places]


def permuted_in(mixture: Mixture, params: Params, part: Part, orders: np.ndarray) -> Params:
    """`params.permuted(orders)` for the classes of one part alone."""
    moved = Params(params.layout, np.where(part.owns(mixture), params.permuted(orders).packed, params.packed))
    mixture.structure.permute_within(moved, part.place, orders)
    return moved


def copied(mixture: Mixture, source: Mixture, solution: Params) -> Params:
    """A solution with fewer items free, as a point of `mixture` in which the others are alike at every level."""
    point = mixture.layout.zeros()
    for name, shape in solution.layout.shapes.items():
        if mixture.layout.shapes.get(name) == shape:
            point[name][...] = solution[name]
    for family, plain in zip(mixture.families, source.families):
        origins = [
            plain.names.index(item if item in plain.names else mixture.codebook.copies[item][0])
            for item in family.names
        ]
        for name, dims in family.layout.dims.items():
            places = [
                np.arange(size) if (items := plain.items_along(dim)) is None else _entries(items, origins)
                for dim, size in zip(dims, plain.layout.shapes[name])
            ]
            if tuple(map(len, places)) == family.layout.shapes[name]:
                point[name][...] = solution[name][np.ix_(*places)]
    if mixture.traits and source.traits:
        mixture.traits.adopt(point, source.traits, solution)
    return point


def _entries(items: np.ndarray, wanted: list[int]) -> np.ndarray:
    return np.concatenate([np.flatnonzero(items == j) for j in wanted])


def in_order(mixture: Mixture, point: Params, sample: Sample) -> Params:
    """The same maximum with like classes under one label at all levels, and then all classes by falling share."""
    if parts := separate_parts(mixture):
        for part, order in zip(parts, _matching_orders(mixture, point, parts, mixture.likelihood_kinds)):
            point = permuted_in(mixture, point, part, order)
    mixture.structure.complete(point, sample)
    point = point.permuted(largest_first(point["share"], mixture.likelihood_kinds))
    if mixture.structure.n_upper > 1:
        point = point.permuted(np.argsort(-point["upper_share"], kind="stable"), (UPPER_CLASS,))
    if mixture.traits:
        mixture.traits.reflect(point)
    return point


def part_profiles(mixture: Mixture, params: Params, parts: list[Part]) -> np.ndarray:
    """Parts x classes x features, averaged over the points, on a scale where a difference of 1 is very large."""
    labels, values = mixture.profile(params.flat)
    firsts, features = {name: at for at, (name, _) in reversed(list(enumerate(labels)))}, []
    for item in mixture.codebook.items:
        width, scale = (len(item.categories), 1.0) if isinstance(item, CategoricalItem) else (1, 3 * item.scale)
        features.append(values[..., firsts[item.name] : firsts[item.name] + width].mean(axis=0) / scale)
    return np.array([np.hstack([features[j] for j in mixture.codebook.columns[part.levels].ravel()]) for part in parts])


def _matching_orders(mixture: Mixture, point: Params, parts: list[Part], kinds: np.ndarray) -> np.ndarray:
    """By squared distance between profiles, to which a shift of a whole level's answers makes no difference."""
    profiles = part_profiles(mixture, point, parts)
    target = profiles[0]
    for _ in range(_ALIGNING_ROUNDS):
        orders = best_matches(target @ profiles.mT, kinds)
        target = np.take_along_axis(profiles, orders[..., None], axis=1).mean(axis=0)
    return orders


def is_crossed(mixture: Mixture, point: Params, parts: list[Part]) -> bool:
    """Whether like classes have different labels in different parts."""
    orders = _matching_orders(mixture, point, parts, np.zeros(mixture.n_classes, int))
    return bool((orders != orders[0]).any())


def uncrossed(mixture: Mixture, point: Params, parts: list[Part], rng: np.random.Generator) -> Params:
    """A start with this point's profiles, like ones under one label, and with the structure begun afresh."""
    start = point.copy()
    for part, order in zip(parts, _matching_orders(mixture, point, parts, np.zeros(mixture.n_classes, int))):
        start.packed[part.owns(mixture)] = point.permuted(order).packed[part.owns(mixture)]
    mixture.structure.restart(start, np.full(mixture.n_classes, 1 / mixture.n_classes), rng)
    mixture.tidy(start)
    return start
