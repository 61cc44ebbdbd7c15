"""The record of `sweep_with_traits.py`. At each wave, a tile's slots that go on alike from there have one entry."""

from typing import Any

import numpy as np

from bayesmix.core.block import Workspace
from bayesmix.data.people.rows import Rows
from bayesmix.native import STRIP, aligned_zeros, layout
from bayesmix.structures import slots
from bayesmix.structures.slots import CHILD, END_NODE, FIRST_NODE, WAVE

# A layer's entries are those of its wave, or else the slots. `patterns` and `covariates` go by entry, and so does
# `onward`, which is tiles x layers x the next layer's entry. These are (node x strips + strip) x entries x STRIP:
# `summed` is what a node's fan adds up to, and `arriving` the slope in that. The last nodes hold the grid's weights.
# The same by class and pattern: `by_state` has the densities and `state_expected` the people. Their one further class
# serves a layer without answers. `class_of` has the class at each edge's end.
# `rescaled` is what multiplies a layer's sums, lest long chains underflow.
RECORD = layout(
    f"{slots.FIELDS} n_entries onward class_of summed arriving by_state state_expected chances counts rescaled "
    "entry_logs entry_of"
)


def fields(numbers: dict[str, np.ndarray], grid_weights: np.ndarray, rows: Rows, space: Workspace) -> dict[str, Any]:
    """`numbers` is the `slots.graph`."""
    assert space.ledger is not None
    tiles, layers, (n_classes, n_patterns) = slots.fill_tiles(rows), numbers["layers"], space.ledger.densities.shape
    # Histories that end alike go into one tile.
    answers = rows.by_person(space.ledger.pattern_of[:, None])[rows.histories[0]]
    places = np.lexsort((*answers.T, tiles.group)).argsort()
    shared = slots.fields(tiles._replace(slot=tiles.shuffled_within(tiles.slot // tiles.size)[places]), rows, space)
    n_entries, onward = _merge_endings(shared["patterns"], shared["covariates"], len(layers))
    n_strips = -(-len(grid_weights) // STRIP)
    summed, arriving = (aligned_zeros(layers[-1, END_NODE] * n_strips, tiles.size, STRIP) for _ in range(2))
    last = summed[layers[-1, FIRST_NODE] * n_strips :].reshape(n_classes, n_strips, tiles.size, STRIP)
    last[:] = np.pad(grid_weights, (0, -len(grid_weights) % STRIP)).reshape(n_strips, 1, STRIP)
    by_state, expected = (aligned_zeros((n_classes + 1) * n_strips, n_patterns, STRIP) for _ in range(2))
    by_state[-n_strips:] = 1.0
    space.tiles.update(by_state=by_state[:-n_strips], state_expected=expected[:-n_strips])
    children = numbers["ways"][:, CHILD]
    of_edges = layers[np.searchsorted(layers[:, END_NODE], children, side="right")]
    return {
        **numbers,
        **shared,
        "n_entries": n_entries,
        "onward": onward,
        "class_of": np.where(of_edges[:, WAVE] < 0, n_classes, (children - of_edges[:, FIRST_NODE]) % n_classes),
        "summed": summed,
        "arriving": arriving,
        "by_state": by_state,
        "state_expected": expected,
        "chances": aligned_zeros(len(children), tiles.size),
        "counts": aligned_zeros(len(children), tiles.size),
        "rescaled": np.ones((len(layers), tiles.size)),
        "entry_logs": np.zeros((len(layers), tiles.size)),
        "entry_of": np.zeros(tiles.size, np.int64),
    }


def _merge_endings(patterns: np.ndarray, covariates: np.ndarray, n_layers: int) -> tuple[np.ndarray, np.ndarray]:
    """Turn the later waves' slots into entries, in place. Returns tiles x layers of `n_entries`, and `onward`."""
    n_tiles, n_waves, size = patterns.shape
    terms = covariates.reshape(n_tiles, n_waves, covariates.shape[1] // n_waves, size)
    tile, slot = np.indices((n_tiles, size))
    n_entries = np.full((n_tiles, n_layers), size)
    onward = np.tile(np.arange(size, dtype=np.uint32), (n_tiles, n_layers, 1))
    later = np.zeros_like(slot)
    for t in range(n_waves - 1, 0, -1):
        keys = np.stack([tile, later, patterns[:, t], *terms[:, t].swapaxes(0, 1)], axis=-1).astype(float)
        as_bytes = keys.view((np.void, keys[0, 0].nbytes)).ravel()
        _, firsts, kind = np.unique(as_bytes, return_index=True, return_inverse=True)
        leader = firsts[kind].reshape(n_tiles, size) % size
        leaders_first, layer = np.argsort(leader != slot, axis=1, kind="stable"), n_layers - n_waves + t
        n_entries[:, layer] = (leader == slot).sum(axis=1)
        patterns[:, t] = patterns[tile, t, leaders_first]
        terms[:, t] = np.take_along_axis(terms[:, t], leaders_first[:, None], axis=2)
        if t < n_waves - 1:
            onward[:, layer] = later[tile, leaders_first]
        later = leaders_first.argsort(axis=1)[tile, leader]
    onward[:, n_layers - n_waves] = later
    return n_entries, onward
