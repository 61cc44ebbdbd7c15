"""Categorical items: answer[j] | class k ~ Categorical(probability[k, j]), probability[k, j] ~ Dirichlet.

Values: every item's probabilities, side by side. For speed, neighbouring items are packed into one code, so a
row costs one table lookup for each pack; the table's entries sum the log probabilities of their answers.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bayesmix.data.frames import Name
from bayesmix.data.items import CategoricalItem
from bayesmix.data.sample import Rows, Sample
from bayesmix.families import simplex
from bayesmix.families.block import SHARED_FIELDS, Binding, ItemBlock, Steps, Tensor, Variables, Workspace
from bayesmix.families.priors import Priors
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
_RECORD = layout(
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


@step(_RECORD)
def _constrain(block: Fields) -> float:
    theta, at = vector(block.theta), 0
    for j in range(len(index_vector(block.relevant))):
        for k in range(_n_free(block, j)):
            probabilities = _probabilities(block, k, j)
            from_sticks(theta, at, probabilities)
            at += len(probabilities) - 1
        _tie(block, j)
    return 0.0


@step(_RECORD)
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


@step(_RECORD)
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


@step(_RECORD)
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


@step(_RECORD)
def _differentiate(block: Fields) -> float:
    gradient, logs, edges = vector(block.gradient), cube(block.logs), index_vector(block.edges)
    _unpack(block)
    at, log_prior = 0, 0.0
    for j in range(len(edges) - 1):
        _pool(block, j)
        for k in range(_n_free(block, j)):
            stick_gradient(
                _probabilities(block, k, j), _counts(block, k, j), block.concentration, gradient, at
            )
            at += edges[j + 1] - edges[j] - 1
            for c in range(edges[j], edges[j + 1]):
                log_prior += logs[k // LANES, c, k % LANES]
    return block.concentration * log_prior


@step(_RECORD)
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


@step(_RECORD)
def _draw(block: Fields) -> float:
    _unpack(block)
    for j in range(len(index_vector(block.relevant))):
        _pool(block, j)
        for k in range(_n_free(block, j)):
            draw_dirichlet(_counts(block, k, j), block.concentration, _probabilities(block, k, j))
        _tie(block, j)
    return 0.0


class Categorical(ItemBlock):
    steps = Steps(_constrain, _prepare, _score, _collect, _differentiate, _maximise, _draw)

    def __init__(
        self, n_classes: int, items: Sequence[CategoricalItem], relevant: np.ndarray, priors: Priors
    ) -> None:
        self.n_classes = n_classes
        self.items = items
        self.names = [item.name for item in items]
        self.relevant = relevant
        self.concentration = priors.probabilities
        self.sizes = np.array([len(item.categories) for item in items])
        self.edges = np.concatenate([[0], np.cumsum(self.sizes)])
        self.width = int(self.edges[-1])
        self._n_free = np.where(relevant, n_classes, 1)
        self.n_params = int(self._n_free @ (self.sizes - 1))
        normalisers = [simplex.log_normaliser(size, self.concentration) for size in self.sizes]
        self.log_prior_constant = float(self._n_free @ normalisers)

    @staticmethod
    def describe(priors: Priors) -> list[str]:
        return [
            "answer | class ~ Categorical(probability)",
            f"probability ~ Dirichlet({priors.probabilities:g})",
        ]

    def _labels(self) -> list[tuple[Name, Any]]:
        return [(item.name, category) for item in self.items for category in item.categories]

    def _by_item(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, self.edges[1:-1], axis=-1)

    def coords(self) -> dict[str, list[Any]]:
        return {"answer": [f"{name}={category}" for name, category in self._labels()]}

    def variables(self, values: np.ndarray) -> Variables:
        return {"probability": (("answer",), values)}

    def profile(self, values: np.ndarray) -> tuple[list[tuple[Name, Any]], np.ndarray]:
        return self._labels(), values

    def define_priors(self, rows: Rows) -> Tensor:
        import pymc as pm
        import pytensor.tensor as pt

        # One batched Dirichlet for all items with the same number of categories.
        parts, columns = [], []
        for size, relevant in sorted(set(zip(self.sizes.tolist(), self.relevant.tolist()))):
            chosen = np.flatnonzero((self.sizes == size) & (self.relevant == relevant))
            suffix = f"{size}" if relevant else f"{size}_common"
            pm.modelcontext(None).add_coords(
                {f"item_{suffix}": [str(self.names[j]) for j in chosen], f"category_{size}": range(size)}
            )
            dims = ("latent_class",) * relevant + (f"item_{suffix}", f"category_{size}")
            prior = pm.Dirichlet(f"probability_{suffix}", np.full(size, self.concentration), dims=dims)
            width = len(chosen) * size
            parts.append(pt.broadcast_to(prior.reshape((-1, width)), (self.n_classes, width)))
            columns.append((self.edges[chosen, None] + np.arange(size)).ravel())
        values = pt.concatenate(parts, axis=1)[:, np.argsort(np.concatenate(columns))]
        return pm.Deterministic("probability", values, dims=("latent_class", "answer"))

    def define_log_density(self, values: Tensor, codes: Tensor, scores: Tensor, rows: Rows) -> Tensor:
        import pytensor.tensor as pt

        item_of = np.repeat(np.arange(len(self.sizes)), self.sizes)
        chosen = pt.eq(codes[:, item_of], np.arange(self.width) - self.edges[item_of])
        return chosen.astype(float) @ values.T.log()

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        packs, members, n_entries = self._pack(rows.codes, space)
        bands = -(-self.n_classes // LANES)
        margins = np.zeros(len(self.items))
        record = space.record(
            _RECORD,
            packs=space.tiled(packs),
            members=members,
            edges=self.edges.astype(np.int64),
            relevant=self.relevant.astype(np.int64),
            margins=margins,
            logs=np.zeros((bands, self.width, LANES)),
            counts=np.zeros((bands, self.width, LANES)),
            table=np.zeros((bands, n_entries, LANES)),
            tallies=np.zeros((bands, n_entries, LANES)),
            lanes=np.zeros((space.tile.shape[1], LANES)),
            pooled=np.zeros(self.sizes.max()),
            concentration=self.concentration,
        )
        return Binding(record, margins)

    def _pack(self, codes: np.ndarray, space: Workspace) -> tuple[np.ndarray, np.ndarray, int]:
        """Each row's table entries, the (entry, answer) pairs that make up the table, and its length."""
        levels = self.sizes + (codes.min(axis=0) < 0)
        # A larger table than this costs more to fill than its lookups save.
        most = min(len(codes) // 10, 2 * space.tile.shape[1])
        packs, members, n_entries = [], [], 0
        for group in _runs(levels, most):
            shape = tuple(levels[group])
            packs.append(
                (n_entries + np.ravel_multi_index(codes[:, group].T, shape, mode="wrap")).astype(np.uint32)
            )
            for j, answers in zip(group, np.indices(shape).reshape(len(group), -1)):
                entries = np.flatnonzero(answers < self.sizes[j])
                members.append(np.column_stack([n_entries + entries, self.edges[j] + answers[entries]]))
            n_entries += int(np.prod(shape))
        pairs = np.concatenate(members).astype(np.int64)
        # A scrambled order keeps successive additions from waiting on the same entry or answer.
        return np.column_stack(packs), np.random.default_rng(0).permutation(pairs), n_entries

    def draw_prior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        sizes = np.repeat(self.sizes, self._n_free)
        return np.hstack([simplex.draw_sticks(size, self.concentration, count, rng) for size in sizes])

    def unconstrain(self, values: np.ndarray, margin: float) -> np.ndarray:
        free = zip(self._by_item(values), self._n_free)
        return np.concatenate([simplex.to_sticks(item[:n_free], margin).ravel() for item, n_free in free])

    def start(
        self, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> np.ndarray:
        noise = rng.standard_gamma(2.0, (len(seeds), self.width))
        seed, item = np.nonzero(seeds.codes >= 0)
        lean = np.repeat(sharpness, self.n_classes)[seed]
        noise[seed, self.edges[item] + seeds.codes[seed, item]] += 3 * self.sizes[item] * lean**2
        totals = np.repeat(np.add.reduceat(noise, self.edges[:-1], axis=1), self.sizes, axis=1)
        return (noise / totals).reshape(len(sharpness), self.n_classes, -1)

    def generate(self, values: np.ndarray, classes: np.ndarray, rows: Rows, rng: np.random.Generator) -> Rows:
        codes = np.zeros_like(rows.codes)
        for j, probabilities in enumerate(self._by_item(values)):
            uniform = rng.random(len(rows))
            for threshold in np.cumsum(probabilities[:, :-1], axis=1).T:
                codes[:, j] += uniform > threshold[classes]
        codes[rows.codes < 0] = -1
        return dataclasses.replace(rows, codes=codes)

    def separation(self, values: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Goodman and Kruskal's tau, and the largest gap in any answer's probability.
        weights, starts = shares[..., None], self.edges[:-1]
        overall = (weights * values).sum(axis=1)
        between = np.add.reduceat((weights * (values - overall[:, None]) ** 2).sum(axis=1), starts, axis=1)
        total = np.add.reduceat(overall * (1 - overall), starts, axis=1)
        return between / total, np.maximum.reduceat(np.ptp(values, axis=1), starts, axis=1)

    def identifies_classes(self) -> bool:
        # Kruskal's condition on three groups of items (Allman, Matias and Rhodes 2009, theorem 4).
        cells = [1, 1, 1]
        for size in sorted(self.sizes[self.relevant].tolist(), reverse=True):
            cells[cells.index(min(cells))] *= size
        return sum(min(self.n_classes, count) for count in cells) >= 2 * self.n_classes + 2


def _runs(levels: np.ndarray, most: int) -> Iterator[list[int]]:
    """Split the items into runs whose levels multiply to at most `most`, or single items."""
    run: list[int] = []
    for j in range(len(levels)):
        if run and np.prod(levels[[*run, j]]) > most:
            yield run
            run = []
        run.append(j)
    yield run
