"""One Gibbs chain for conjugate mixtures: draw everyone's class, then the parameters given the classes."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba import types

from bayesmix.core.params import Params
from bayesmix.engines.engine import Engine
from bayesmix.engines.kernel import Kernel
from bayesmix.engines.passes import (
    COLLECT,
    DRAW,
    KERNEL,
    MATRIX,
    PREPARE,
    SCORE,
    VECTOR,
    classify_tile,
    run,
    run_on_tile,
)
from bayesmix.inference.draws import Chains
from bayesmix.inference.settings import Settings
from bayesmix.native import Fields, copy, entry, helper, matrix, vector
from bayesmix.tasks import derive_seed, stop_if_abandoned

# Rows x sweeps in one compiled call, which Ctrl-C cannot interrupt.
_WORK_A_CALL = 2_000_000


@helper
def _assign(kernel: Fields, t: int) -> None:
    """Replace each pattern's class probabilities by a multinomial draw of its people."""
    tile, counts, uniforms = matrix(kernel.tile), matrix(kernel.tile_weights), vector(kernel.log_densities)
    last = len(tile) - 1
    for i in range(tile.shape[1]):
        uniforms[i] = np.random.random()
        if counts[t, i] != 1:
            people, rest = int(counts[t, i]), 1.0
            for k in range(last):
                chance = min(1.0, tile[k, i] / max(rest, 1e-300))
                rest -= tile[k, i]
                tile[k, i] = np.random.binomial(people, chance) if people else 0
                people -= int(tile[k, i])
            tile[last, i] = people
    # Single people need no branch: the class is the one in which the uniform runs out.
    for k in range(len(tile)):
        spare = 1.0 if k == last else 0.0
        for i in range(tile.shape[1]):
            chosen = (uniforms[i] >= 0) & (uniforms[i] < tile[k, i] + spare)
            uniforms[i] -= tile[k, i]
            drawn = 1.0 if chosen else 0.0
            tile[k, i] = drawn if counts[t, i] == 1 else tile[k, i]


@entry(KERNEL, types.int64, types.int64, MATRIX, VECTOR)
def _sweeps(kernel: Fields, seed: int, thinning: int, kept: np.ndarray, log_likelihoods: np.ndarray) -> None:
    np.random.seed(seed)  # numba's generator, which belongs to this thread
    for d in range(len(kept)):
        for _ in range(thinning):
            copy(kept[d], vector(kernel.params))
            log_likelihoods[d] = run(kernel, PREPARE)
            for t in range(len(matrix(kernel.tile_weights))):
                log_likelihoods[d] += classify_tile(kernel, t)
                _assign(kernel, t)
                run_on_tile(kernel, COLLECT, t)
            run(kernel, DRAW)


def run_chain(
    kernel: Engine, start: np.ndarray, n: float, settings: Settings, seed: int, advance: Callable[[int], Any]
) -> Iterator[Chains]:
    """Sample from `start`, reporting finished iterations to `advance`."""
    assert isinstance(kernel, Kernel)
    kernel.params.packed[:] = kernel.constrain(start).packed
    fields, mixture = kernel.linked(PREPARE, SCORE, COLLECT, DRAW), kernel.mixture
    total = settings.n_tune + settings.n_draws
    values, log_likelihoods = np.empty((total, mixture.layout.size)), np.empty(total)
    stride = max(1, _WORK_A_CALL // (settings.thinning * (kernel.n_rows + mixture.n_params)))
    for at in range(0, total, stride):
        stop_if_abandoned()
        _sweeps(
            fields,
            derive_seed(seed, at),
            settings.thinning,
            values[at : at + stride],
            log_likelihoods[at : at + stride],
        )
        advance(min(stride, total - at))
    thetas = mixture.unconstrain(Params(mixture.layout, values[None, settings.n_tune :]))
    yield Chains(thetas, {"loglik": log_likelihoods[None, settings.n_tune :]})
