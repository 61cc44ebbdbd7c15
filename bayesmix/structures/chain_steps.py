"""The forward and backward passes of a Markov chain of classes, over a block of people at a time.

`chances` has each person's class probabilities: first at the first wave, then out of each class at each step. `flows`
gains the weight that passed through each of those.
"""

from typing import Any

import numpy as np

from bayesmix.core.block import LEDGER_FIELDS, Workspace, in_tiles, tile_length
from bayesmix.data.rows import Rows
from bayesmix.native import Fields, aligned_zeros, code_cube, cube, fill, helper, log_positive, matrix, vector
from bayesmix.structures.structure import MEMBERSHIPS

CHAIN_FIELDS = f"{LEDGER_FIELDS} patterns chances flows emitted forward inverses backward ahead"


def chain_fields(rows: Rows, space: Workspace) -> dict[str, Any]:
    assert space.ledger is not None
    n_waves, n_classes, size = rows.n_waves, len(space.tile), tile_length(len(rows) // rows.n_waves)
    return {
        **space.ledger.fields,
        "patterns": in_tiles(space.ledger.pattern_of.reshape(-1, n_waves).astype(np.uint32), size),
        **{name: aligned_zeros(1 + (n_waves - 1) * n_classes, n_classes, size) for name in ("chances", "flows")},
        **{name: aligned_zeros(n_waves, n_classes, size) for name in ("emitted", "forward")},
        **{name: aligned_zeros(n_classes, size) for name in ("backward", "ahead")},
        "inverses": aligned_zeros(n_waves, size),
    }


@helper
def forward_pass(block: Fields, b: int) -> float:
    """Leave the class probabilities given the answers so far, and return the block's weighted log-likelihood."""
    emitted, forward, chances = cube(block.emitted), cube(block.forward), cube(block.chances)
    densities, patterns, inverses = matrix(block.densities), code_cube(block.patterns), matrix(block.inverses)
    n_waves, n_classes, size = forward.shape
    logs, weights = vector(block.log_likelihoods)[b * size :], vector(block.weights)[b * size :]
    log_scales = vector(block.log_scales)
    for i in range(size):
        logs[i] = 0.0
    fill(inverses, 0.0)
    for t in range(n_waves):
        own, totals = patterns[b, t], inverses[t]
        for i in range(size):
            logs[i] += log_scales[own[i]]
        for k in range(n_classes):
            here, density, emission = forward[t, k], densities[k], emitted[t, k]
            for i in range(size):
                emission[i] = density[own[i]]
            for i in range(size):
                here[i] = 0.0 if t else chances[0, k, i]
            for j in range(n_classes if t else 0):
                before, chance = forward[t - 1, j], chances[1 + (t - 1) * n_classes + j, k]
                for i in range(size):
                    here[i] += before[i] * chance[i]
            for i in range(size):
                here[i] *= emission[i]
                totals[i] += here[i]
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
    weights = vector(block.weights)[b * size :]
    for k in range(n_classes):
        for i in range(size):
            backward[k, i] = 1.0 if wanted == MEMBERSHIPS else weights[i]
    for t in range(n_waves - 1, -1, -1):
        own, inverses = patterns[b, t], matrix(block.inverses)[t]
        for k in range(n_classes):
            here, later, emission, pulled = forward[t, k], backward[k], emitted[t, k], ahead[k]
            for i in range(size):
                pulled[i] = later[i] * emission[i] * inverses[i]
                later[i] *= here[i]
            if wanted == MEMBERSHIPS:
                memberships = matrix(block.memberships)[k, b * size * n_waves + t :]
                for i in range(size):
                    memberships[i * n_waves] = later[i]
            else:
                expected = matrix(block.expected)[k]
                for i in range(size):
                    expected[own[i]] += later[i]
            for i in range(0 if t else size):
                flows[0, k, i] += later[i]
        fill(backward, 0.0)
        for j in range(n_classes if t else 0):
            before, earlier, r = forward[t - 1, j], backward[j], 1 + (t - 1) * n_classes + j
            for k in range(n_classes):
                chance, flow, pulled = chances[r, k], flows[r, k], ahead[k]
                for i in range(size):
                    passing = chance[i] * pulled[i]
                    earlier[i] += passing
                    flow[i] += before[i] * passing
