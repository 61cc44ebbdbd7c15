"""The parameters that free items have in each group or at each wave: where they lie, and how they are aligned."""

import numpy as np

from bayesmix.core.params import CLASS, UPPER_CLASS, Params
from bayesmix.core.symmetry import best_matches, largest_first
from bayesmix.data.items import CategoricalItem
from bayesmix.data.sample import Sample
from bayesmix.mixture import Mixture

_ALIGNING_ROUNDS = 3


def level_of(mixture: Mixture) -> Params:
    """The level of each of the items' packed parameters; -1 for one that is common to all."""
    levels = Params(mixture.layout, np.full(mixture.layout.size, -1))
    for family in mixture.families:
        for name, dims in family.layout.dims.items():
            # A covariance between a common item and a copy is the copy's.
            for axis, dim in enumerate(dims):
                if (items := family.items_along(dim)) is not None:
                    own = np.moveaxis(levels[name], axis, -1)
                    own[:] = np.maximum(own, family.levels[items])
    return levels


def are_separate(mixture: Mixture) -> bool:
    """Whether each level's classes can trade places alone, because nothing ties them to another level's."""
    if not (mixture.codebook.copies and mixture.structure.has_separate_levels):
        return False
    levels, by_class = level_of(mixture), (family.layout.dims.items() for family in mixture.families)
    return all((levels[name] >= 0).all() for own in by_class for name, dims in own if CLASS in dims)


def permuted_at(mixture: Mixture, params: Params, level: int, orders: np.ndarray) -> Params:
    """`params.permuted(orders)` for the classes of one level alone."""
    moved = Params(
        params.layout, np.where(level_of(mixture).packed == level, params.permuted(orders).packed, params.packed)
    )
    mixture.structure.permute_level(moved, level, orders)
    return moved


def copied(mixture: Mixture, source: Mixture, solution: Params) -> Params:
    """A solution with fewer items free, as a point of `mixture` in which the others are alike at every level."""
    point = mixture.layout.zeros()
    for name, shape in solution.layout.shapes.items():
        if mixture.layout.shapes.get(name) == shape:
            point[name][...] = solution[name]
    for family, plain in zip(mixture.families, source.families):
        origins = [
            plain.names.index(own if own in plain.names else mixture.codebook.copies[own][0]) for own in family.names
        ]
        for name, dims in family.layout.dims.items():
            places = [
                np.arange(size) if (items := plain.items_along(dim)) is None else _entries(items, origins)
                for dim, size in zip(dims, plain.layout.shapes[name])
            ]
            if tuple(map(len, places)) == family.layout.shapes[name]:
                point[name][...] = solution[name][np.ix_(*places)]
    return point


def _entries(items: np.ndarray, wanted: list[int]) -> np.ndarray:
    return np.concatenate([np.flatnonzero(items == j) for j in wanted])


def in_order(mixture: Mixture, point: Params, sample: Sample) -> Params:
    """The same maximum with like classes under one label at all levels, and then all classes by falling share."""
    if are_separate(mixture):
        point = _aligned(mixture, point)
    if mixture.codebook.levels:
        mixture.structure.complete(point, sample)
    point = point.permuted(largest_first(point["share"], mixture.likelihood_kinds))
    if mixture.structure.n_upper > 1:
        point = point.permuted(np.argsort(-point["upper_share"], kind="stable"), (UPPER_CLASS,))
    mixture.structure.complete(point, sample)
    return point


def level_profiles(mixture: Mixture, params: Params) -> np.ndarray:
    """Levels x classes x features, averaged over the points, on a scale where a difference of 1 is very large."""
    labels, values = mixture.profile(params.flat)
    firsts, features = {name: at for at, (name, _) in reversed(list(enumerate(labels)))}, []
    for item in mixture.codebook.items:
        width, scale = (len(item.categories), 1.0) if isinstance(item, CategoricalItem) else (1, 3 * item.scale)
        features.append(values[..., firsts[item.name] : firsts[item.name] + width].mean(axis=0) / scale)
    return np.array([np.hstack([features[j] for j in own]) for own in mixture.codebook.columns])


def _aligned(mixture: Mixture, point: Params) -> Params:
    """By squared distance between profiles, to which a shift of a whole level's answers makes no difference."""
    profiles = level_profiles(mixture, point)
    target = profiles[0]
    for _ in range(_ALIGNING_ROUNDS):
        orders = best_matches(target @ profiles.mT, mixture.likelihood_kinds)
        target = np.take_along_axis(profiles, orders[..., None], axis=1).mean(axis=0)
    for level, order in enumerate(orders):
        point = permuted_at(mixture, point, level, order)
    return point
