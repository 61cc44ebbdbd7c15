"""The compiled steps of the categorical family."""

import numpy as np

from bayesmix.families.block import SHARED_FIELDS, Steps
from bayesmix.families.simplex import draw_dirichlet, from_sticks, normalise, stick_gradient
from bayesmix.native import (
    LANES,
    Fields,
    add_lanes,
    code_cube,
    cube,
    fill,
    helper,
    index_matrix,
    index_vector,
    inlined,
    layout,
    matrix,
    step,
    vector,
)

# `logs`, `counts`, `table` and `tallies` hold class k at [k // LANES, :, k % LANES].
RECORD = layout(
    f"{SHARED_FIELDS} packs members edges relevant margins logs counts table tallies lanes pooled",
    "concentration",
)


@inlined
def _probabilities(block: Fields, k: int, j: int) -> np.ndarray:
    edges = index_vector(block.edges)
    return matrix(block.values)[k, block.column + edges[j] : block.column + edges[j + 1]]


@inlined
def _counts(block: Fields, k: int, j: int) -> np.ndarray:
    edges = index_vector(block.edges)
    return cube(block.counts)[k // LANES, edges[j] : edges[j + 1], k % LANES]


@helper
def _n_free(block: Fields, j: int) -> int:
    return len(matrix(block.values)) if index_vector(block.relevant)[j] else 1


@helper
def _tie(block: Fields, j: int) -> None:
    """Give a common item the first class's probabilities in all classes."""
    values, edges = matrix(block.values), index_vector(block.edges)
    for k in range(_n_free(block, j), len(values)):
        for c in range(block.column + edges[j], block.column + edges[j + 1]):
            values[k, c] = values[0, c]


@helper
def _unpack(block: Fields) -> None:
    """Turn the packs' tallies into each answer's count."""
    members, counts, tallies = index_matrix(block.members), cube(block.counts), cube(block.tallies)
    fill(counts, 0.0)
    for band in range(len(counts)):
        band_counts, band_tallies = counts[band], tallies[band]
        for m in range(len(members)):
            add_lanes(band_counts, members[m, 1], band_tallies, members[m, 0])


@helper
def _pool(block: Fields, j: int) -> None:
    """Move a common item's counts to the first class."""
    counts, edges = cube(block.counts), index_vector(block.edges)
    for k in range(_n_free(block, j), len(matrix(block.values))):
        for c in range(edges[j], edges[j + 1]):
            counts[0, c, 0] += counts[k // LANES, c, k % LANES]


@helper
def _gain(block: Fields, j: int) -> float:
    """How much class-specific probabilities raise an item's expected log-likelihood."""
    pooled, gain = vector(block.pooled), 0.0
    fill(pooled, 0.0)
    for k in range(len(matrix(block.values))):
        counts = _counts(block, k, j)
        gain += _best_log_likelihood(counts)
        for c in range(len(counts)):
            pooled[c] += counts[c]
    return gain - _best_log_likelihood(pooled)


@helper
def _best_log_likelihood(counts: np.ndarray) -> float:
    total, terms = 0.0, 0.0
    for c in range(len(counts)):
        if counts[c] > 0:
            total += counts[c]
            terms += counts[c] * np.log(counts[c])
    return terms - total * np.log(total) if total > 0 else 0.0


@step(RECORD)
def _constrain(block: Fields) -> float:
    theta, at = vector(block.theta), 0
    for j in range(len(index_vector(block.relevant))):
        for k in range(_n_free(block, j)):
            probabilities = _probabilities(block, k, j)
            from_sticks(theta, at, probabilities)
            at += len(probabilities) - 1
        _tie(block, j)
    return 0.0


@step(RECORD)
def _prepare(block: Fields) -> float:
    values, members = matrix(block.values), index_matrix(block.members)
    logs, table = cube(block.logs), cube(block.table)
    for k in range(len(values)):
        for c in range(logs.shape[1]):
            logs[k // LANES, c, k % LANES] = np.log(values[k, block.column + c])
    fill(table, 0.0)
    fill(cube(block.tallies), 0.0)
    for band in range(len(table)):
        band_table, band_logs = table[band], logs[band]
        for m in range(len(members)):
            add_lanes(band_table, members[m, 0], band_logs, members[m, 1])
    return 0.0


@step(RECORD)
def _score(block: Fields, t: int) -> float:
    tile, packs, table, lanes = (
        matrix(block.tile),
        code_cube(block.packs),
        cube(block.table),
        matrix(block.lanes),
    )
    for band in range(len(table)):
        band_table = table[band]
        fill(lanes, 0.0)
        for pack in range(packs.shape[1]):
            for i in range(len(lanes)):
                add_lanes(lanes, i, band_table, packs[t, pack, i])
        for lane in range(min(LANES, len(tile) - band * LANES)):
            for i in range(len(lanes)):
                tile[band * LANES + lane, i] += lanes[i, lane]
    return 0.0


@step(RECORD)
def _collect(block: Fields, t: int) -> float:
    tile, packs, tallies, lanes = (
        matrix(block.tile),
        code_cube(block.packs),
        cube(block.tallies),
        matrix(block.lanes),
    )
    for band in range(len(tallies)):
        band_tallies = tallies[band]
        for lane in range(min(LANES, len(tile) - band * LANES)):
            for i in range(len(lanes)):
                lanes[i, lane] = tile[band * LANES + lane, i]
        for pack in range(packs.shape[1]):
            for i in range(len(lanes)):
                add_lanes(band_tallies, packs[t, pack, i], lanes, i)
    return 0.0


@step(RECORD)
def _differentiate(block: Fields) -> float:
    gradient, logs, edges = vector(block.gradient), cube(block.logs), index_vector(block.edges)
    _unpack(block)
    at, log_prior = 0, 0.0
    for j in range(len(edges) - 1):
        _pool(block, j)
        for k in range(_n_free(block, j)):
            stick_gradient(_probabilities(block, k, j), _counts(block, k, j), block.concentration, gradient, at)
            at += edges[j + 1] - edges[j] - 1
            for c in range(edges[j], edges[j + 1]):
                log_prior += logs[k // LANES, c, k % LANES]
    return block.concentration * log_prior


@step(RECORD)
def _maximise(block: Fields) -> float:
    relevant, margins, edges = index_vector(block.relevant), vector(block.margins), index_vector(block.edges)
    penalty, paid = vector(block.penalty)[0], 0.0
    _unpack(block)
    for j in range(len(relevant)):
        if penalty > 0:
            cost = penalty * (len(matrix(block.values)) - 1) * (edges[j + 1] - edges[j] - 1)
            margins[j] = _gain(block, j) - cost
            relevant[j] = margins[j] > 0
            paid += cost * relevant[j]
        _pool(block, j)
        for k in range(_n_free(block, j)):
            normalise(_counts(block, k, j), _probabilities(block, k, j))
        _tie(block, j)
    return paid


@step(RECORD)
def _draw(block: Fields) -> float:
    _unpack(block)
    for j in range(len(index_vector(block.relevant))):
        _pool(block, j)
        for k in range(_n_free(block, j)):
            draw_dirichlet(_counts(block, k, j), block.concentration, _probabilities(block, k, j))
        _tie(block, j)
    return 0.0


STEPS = Steps(_constrain, _prepare, _score, _collect, _differentiate, _maximise, _draw)
