"""The forward and backward passes of a Markov chain of classes, over a block of people at a time.

`chances` has each person's class probabilities: first at the first wave, then out of each class at each step. `flows`
has the weight that passed through each of those. Without covariates, each has one entry for all, and flows add up.
"""

from typing import Any

import numpy as np

from bayesmix.core.block import LEDGER_FIELDS, Workspace, in_tiles, tile_length
from bayesmix.data.rows import Rows
from bayesmix.native import Fields, aligned_zeros, code_cube, copy, cube, fill, helper, log_positive, matrix, vector
from bayesmix.structures.structure import MEMBERSHIPS

CHAIN_FIELDS = f"{LEDGER_FIELDS} patterns chances flows emitted forward inverses backward ahead ones"


def chain_fields(rows: Rows, space: Workspace, by_person: bool) -> dict[str, Any]:
    assert space.ledger is not None
    n_waves, n_classes, size = rows.n_waves, len(space.tile), tile_length(len(rows) // rows.n_waves)
    n_moves = 1 + (n_waves - 1) * n_classes
    return {
        **space.ledger.fields,
        "patterns": in_tiles(space.ledger.pattern_of.reshape(-1, n_waves).astype(np.uint32), size),
        **{name: aligned_zeros(n_moves, n_classes, size if by_person else 1) for name in ("chances", "flows")},
        **{name: aligned_zeros(n_waves, n_classes, size) for name in ("emitted", "forward")},
        **{name: aligned_zeros(n_classes, size) for name in ("backward", "ahead")},
        "ones": np.ones(size),
        "inverses": aligned_zeros(n_waves, size),
    }


@helper
def _carry(chance: np.ndarray, before: np.ndarray, here: np.ndarray) -> None:
    if len(chance) == 1:
        common = chance[0]
        for i in range(len(here)):
            here[i] += before[i] * common
    else:
        for i in range(len(here)):
            here[i] += before[i] * chance[i]


@helper
def _carry_back(
    chance: np.ndarray, flow: np.ndarray, before: np.ndarray, pulled: np.ndarray, earlier: np.ndarray
) -> None:
    if len(chance) == 1:
        common, total = chance[0], 0.0
        for i in range(len(pulled)):
            earlier[i] += common * pulled[i]
            total += before[i] * pulled[i]
        flow[0] += common * total
    else:
        for i in range(len(pulled)):
            passing = chance[i] * pulled[i]
            earlier[i] += passing
            flow[i] = before[i] * passing


@helper
def forward_pass(block: Fields, b: int) -> float:
    """Leave the class probabilities given the answers so far, and return the block's weighted log-likelihood."""
    emitted, forward, chances = cube(block.emitted), cube(block.forward), cube(block.chances)
    densities, patterns, inverses = matrix(block.densities), code_cube(block.patterns), matrix(block.inverses)
    n_waves, n_classes, size = forward.shape
    logs, weights = vector(block.log_likelihoods)[b * size :], vector(block.weights)[b * size :]
    log_scales = vector(block.log_scales)
    fill(logs[:size], 0.0)
    fill(inverses, 0.0)
    fill(forward, 0.0)
    for t in range(n_waves):
        own, totals = patterns[b, t], inverses[t]
        for k in range(n_classes):
            here, density, emission = forward[t, k], densities[k], emitted[t, k]
            if t == 0:
                _carry(chances[0, k], vector(block.ones), here)
            for j in range(n_classes if t else 0):
                _carry(chances[1 + (t - 1) * n_classes + j, k], forward[t - 1, j], here)
            for i in range(size):
                emission[i] = density[own[i]]
            for i in range(size):
                here[i] *= emission[i]
                totals[i] += here[i]
        for i in range(size):
            logs[i] += log_scales[own[i]]
        for i in range(size):
            logs[i] += log_positive(totals[i])
            totals[i] = 1.0 / totals[i]
        for k in range(n_classes):
            here = forward[t, k]
            for i in range(size):
                here[i] *= totals[i]
    total = 0.0
    for i in range(size):
        total += weights[i] * logs[i]
    return total


@helper
def backward_pass(block: Fields, b: int, wanted: int) -> None:
    """Write the block's memberships, or add its weighted ones to `expected` and `flows`."""
    emitted, forward, chances, flows = cube(block.emitted), cube(block.forward), cube(block.chances), cube(block.flows)
    backward, ahead, patterns = matrix(block.backward), matrix(block.ahead), code_cube(block.patterns)
    n_waves, n_classes, size = forward.shape
    for k in range(n_classes):
        copy(
            backward[k],
            vector(block.ones) if wanted == MEMBERSHIPS else vector(block.weights)[b * size : (b + 1) * size],
        )
    for t in range(n_waves - 1, -1, -1):
        own, inverses = patterns[b, t], matrix(block.inverses)[t]
        for k in range(n_classes):
            here, later, emission, pulled = forward[t, k], backward[k], emitted[t, k], ahead[k]
            for i in range(size):
                pulled[i] = later[i] * emission[i] * inverses[i]
            if wanted == MEMBERSHIPS:
                memberships = matrix(block.memberships)[k, b * size * n_waves + t :]
                for i in range(size):
                    memberships[i * n_waves] = later[i] * here[i]
            else:
                expected = matrix(block.expected)[k]
                for i in range(size):
                    expected[own[i]] += later[i] * here[i]
        fill(backward, 0.0)
        for j in range(n_classes if t else 1):
            before, r = (forward[t - 1, j], 1 + (t - 1) * n_classes + j) if t else (vector(block.ones), 0)
            for k in range(n_classes):
                _carry_back(chances[r, k], flows[r, k], before, ahead[k], backward[j])
