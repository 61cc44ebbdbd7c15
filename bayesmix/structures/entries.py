"""The record of `sweep_with_traits.py`. At each wave, a tile's slots that go on alike from there have one entry."""

from typing import Any

import numpy as np

from bayesmix.core.block import LONGEST_TILE, Workspace
from bayesmix.data.people.rows import Rows
from bayesmix.native import STRIP, aligned_zeros, layout
from bayesmix.structures import slots
from bayesmix.structures.slots import CHILD, END_NODE, FIRST_NODE, WAVE

# A layer's entries are those of its wave, or else the slots. `patterns` and `covariates` go by entry, and so does
# `onward`, which is tiles x layers x the next layer's entry. Neighbours with the same `onward` make a run.
# These are (node x strips + strip) x entries x STRIP: `summed` is what a node's fan adds up to, and `arriving` the
# slope in that. The last nodes hold the grid's weights. The first, which are the upper classes, are summed over the
# grid at once: `top` has their likelihood for each slot, and then the slope in it.
# The same by class and pattern: `by_state` has the densities and `state_expected` the people. Their one further class
# serves a layer without answers. `class_of` has the class at each edge's end.
# `rescaled` is what multiplies each of the next layer's entries, lest long chains underflow.
RECORD = layout(
    f"{slots.FIELDS} n_entries onward run_ends n_runs class_of top summed arriving by_state state_expected chances "
    "counts rescaled entry_logs entry_of"
)
# Where the patterns are few beside the people, a longer tile merges more than it loses by outgrowing the cache.
_LONGEST_WITH_FEW_PATTERNS, _PEOPLE_A_PATTERN = 1024, 4


def fields(numbers: dict[str, np.ndarray], grid_weights: np.ndarray, rows: Rows, space: Workspace) -> dict[str, Any]:
    """`numbers` is the `slots.graph`."""
    assert space.ledger is not None
    layers, (n_classes, n_patterns) = numbers["layers"], space.ledger.densities.shape
    has_few_patterns = _PEOPLE_A_PATTERN * n_patterns < len(rows.histories[0])
    tiles = slots.fill_tiles(rows, _LONGEST_WITH_FEW_PATTERNS if has_few_patterns else LONGEST_TILE)
    # Histories that end alike stand together.
    answers = rows.by_person(space.ledger.pattern_of[:, None])[rows.histories[0]]
    places = np.lexsort((*answers.T, tiles.group)).argsort()
    shared = slots.fields(tiles._replace(slot=tiles.slot[places]), rows, space)
    n_entries, onward = _merge_endings(shared["patterns"], shared["covariates"], len(layers))
    run_ends, n_runs = _find_runs(n_entries[:, :-1], onward)
    n_strips = -(-len(grid_weights) // STRIP)
    summed, arriving = (aligned_zeros(layers[-1, END_NODE] * n_strips, tiles.size, STRIP) for _ in range(2))
    last = summed[layers[-1, FIRST_NODE] * n_strips :].reshape(n_classes, n_strips, tiles.size, STRIP)
    last[:, :, 0] = np.pad(grid_weights, (0, -len(grid_weights) % STRIP)).reshape(n_strips, STRIP)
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
        "run_ends": run_ends,
        "n_runs": n_runs,
        "top": aligned_zeros(len(shared["slot_logs"]), tiles.size),
        "class_of": np.where(of_edges[:, WAVE] < 0, n_classes, (children - of_edges[:, FIRST_NODE]) % n_classes),
        "summed": summed,
        "arriving": arriving,
        "by_state": by_state,
        "state_expected": expected,
        "chances": aligned_zeros(len(children), tiles.size),
        "counts": aligned_zeros(len(children), tiles.size),
        "rescaled": np.ones((len(layers), tiles.size)),
        "entry_logs": np.zeros((len(layers) + 1, tiles.size)),
        "entry_of": np.zeros(tiles.size, np.int64),
    }


def _merge_endings(patterns: np.ndarray, covariates: np.ndarray, n_layers: int) -> tuple[np.ndarray, np.ndarray]:
    """Turn the later waves' slots into entries, in place. Returns tiles x layers of `n_entries`, and `onward`."""
    n_tiles, n_waves, size = patterns.shape
    terms = covariates.reshape(n_tiles, n_waves, covariates.shape[1] // n_waves, size)
    tile, slot = np.indices((n_tiles, size))
    # After the last layer, everyone goes on alike.
    n_entries = np.tile([*[size] * n_layers, 1], (n_tiles, 1))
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
    onward[:, n_layers - n_waves], onward[:, -1] = later, 0
    return n_entries, onward


def _find_runs(n_entries: np.ndarray, onward: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Neighbouring entries that go on to the same one. Returns where each run ends, and how many there are."""
    ends, last = np.arange(1, onward.shape[-1] + 1), n_entries[..., None]
    is_end = ((onward != np.roll(onward, -1, axis=-1)) & (ends < last)) | (ends == last)
    return np.sort(np.where(is_end, ends, last), axis=-1).astype(np.uint32), is_end.sum(axis=-1)
