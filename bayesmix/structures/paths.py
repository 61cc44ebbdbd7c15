"""The chance of whole patterns of classes over the waves."""

from collections.abc import Sequence

import numpy as np

from bayesmix.core.params import Params
from bayesmix.structures.layers import Background, Layer, classes_by_wave, go_up
from bayesmix.structures.summaries import Population

# No pattern is likelier than its beginning, so one with over 1 / this of the people is never lost.
_BEGINNINGS_KEPT = 200


def path_shares(layers: Sequence[Layer], params: Params, population: Population, paths: np.ndarray) -> np.ndarray:
    """... x paths. `paths` has a row of classes for each, and may stop before the last wave."""
    chances = [layer.chances(params, population.background) for layer in layers]
    return population.weights @ _along(layers, chances, paths)


def path_memberships(
    layers: Sequence[Layer], point: Params, people: Background, evidence: np.ndarray, paths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Paths x people, and waves x classes x people, given all of a person's answers. `evidence` is that of `go_up`."""
    odds = go_up(layers, [layer.chances(point, people) for layer in layers], evidence)[0]
    chances = [ways / (ways.sum(axis=-1, keepdims=True) + 1e-300) for ways in odds]
    return _along(layers, chances, paths).T, np.array([at_wave.T for at_wave in classes_by_wave(layers, chances)])


def _along(layers: Sequence[Layer], by_layer: Sequence[np.ndarray], paths: np.ndarray) -> np.ndarray:
    """... x people x paths, from each layer's chances."""
    masses, nodes = np.ones((1, 1, 1)), np.zeros((1, 1), int)  # people x paths x the nodes that a path may be at
    for layer, chances in zip(layers, by_layer):
        if layer.wave is None:
            masses = masses[..., None] * chances[..., nodes, :]
            masses, nodes = masses.reshape(*masses.shape[:-2], -1), layer.children[nodes].reshape(1, -1)
        elif layer.wave < paths.shape[1]:
            classes = paths[:, [layer.wave]]
            masses, nodes = masses * chances[..., nodes, classes], layer.children[nodes, classes]
    return masses.sum(axis=-1)


def commonest_paths(layers: Sequence[Layer], point: Params, population: Population, most: int) -> np.ndarray:
    paths, n_classes = np.empty((1, 0), int), layers[-1].rule.n_states
    for _ in range(1 + (layers[-1].wave or 0)):
        paths = np.column_stack([paths.repeat(n_classes, axis=0), np.tile(np.arange(n_classes), len(paths))])
        shares = path_shares(layers, point, population, paths)
        kept = np.argsort(-shares, kind="stable")[: max(most, _BEGINNINGS_KEPT)]
        paths = paths[kept[shares[kept] > 0]]
    return paths[:most]
