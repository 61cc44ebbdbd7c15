"""Categorical items: answer[j] | class k ~ Categorical(probability[k, j]), probability[k, j] ~ Dirichlet.

Values: every item's probabilities, side by side.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesmix.data.frames import Name
from bayesmix.data.items import CategoricalItem
from bayesmix.data.sample import Rows, Sample
from bayesmix.families import simplex
from bayesmix.families.block import Binding, ItemBlock, Tensor, Variables, Workspace
from bayesmix.families.categorical_steps import RECORD, STEPS
from bayesmix.families.packing import packing
from bayesmix.families.priors import Priors
from bayesmix.native import (
    LANES,
    aligned_zeros,
)


class Categorical(ItemBlock):
    steps = STEPS

    def __init__(self, n_classes: int, items: Sequence[CategoricalItem], relevant: np.ndarray, priors: Priors) -> None:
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
            parts.append(
                pt.broadcast_to(prior.reshape((self.n_classes if relevant else 1, width)), (self.n_classes, width))
            )
            columns.append((self.edges[chosen, None] + np.arange(size)).ravel())
        values = pt.concatenate(parts, axis=1)[:, np.argsort(np.concatenate(columns))]
        return pm.Deterministic("probability", values, dims=("latent_class", "answer"))

    def define_log_density(self, values: Tensor, codes: Tensor, scores: Tensor, rows: Rows) -> Tensor:
        import pytensor.tensor as pt

        item_of = np.repeat(np.arange(len(self.sizes)), self.sizes)
        chosen = pt.eq(codes[:, item_of], np.arange(self.width) - self.edges[item_of])
        return chosen.astype(float) @ values.T.log()

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        # A larger table than this costs more to fill than its lookups save.
        most = min(len(rows) // 10, 2 * space.tile.shape[1])
        packs = packing(tuple(self.sizes.tolist()), tuple((rows.codes.min(axis=0) < 0).tolist()), most)
        bands = -(-self.n_classes // LANES)
        margins = np.zeros(len(self.items))
        record = space.record(
            RECORD,
            packs=space.tiled(packs.entries(rows.codes)),
            members=packs.members,
            edges=self.edges.astype(np.int64),
            relevant=self.relevant.astype(np.int64),
            margins=margins,
            logs=aligned_zeros(bands, self.width, LANES),
            counts=aligned_zeros(bands, self.width, LANES),
            table=aligned_zeros(bands, packs.n_entries, LANES),
            tallies=aligned_zeros(bands, packs.n_entries, LANES),
            lanes=aligned_zeros(space.tile.shape[1], LANES),
            pooled=np.zeros(self.sizes.max()),
            concentration=self.concentration,
        )
        return Binding(record, margins)

    def draw_prior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        sizes = np.repeat(self.sizes, self._n_free)
        return np.hstack([simplex.draw_sticks(size, self.concentration, count, rng) for size in sizes])

    def unconstrain(self, values: np.ndarray, margin: float) -> np.ndarray:
        free = zip(self._by_item(values), self._n_free)
        return np.concatenate([simplex.to_sticks(item[:n_free], margin).ravel() for item, n_free in free])

    def start(self, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_gamma(2.0, (len(seeds), self.width))
        seed, item = np.nonzero(seeds.codes >= 0)
        lean = np.repeat(sharpness, self.n_classes)[seed]
        noise[seed, self.edges[item] + seeds.codes[seed, item]] += 3 * self.sizes[item] * lean**2
        totals = np.repeat(np.add.reduceat(noise, self.edges[:-1], axis=1), self.sizes, axis=1)
        return (noise / totals).reshape(len(sharpness), self.n_classes, -1)

    def generate(self, values: np.ndarray, classes: np.ndarray, rows: Rows, rng: np.random.Generator) -> Rows:
        cumulative = np.hstack([np.zeros((self.n_classes, 1)), values.cumsum(axis=1)])
        codes, uniform = np.zeros_like(rows.codes), rng.random(rows.codes.shape)
        for c in range(1, self.sizes.max()):
            below = cumulative[:, self.edges[:-1] + np.minimum(c, self.sizes)] - cumulative[:, self.edges[:-1]]
            codes += uniform > np.where(c < self.sizes, below, 1)[classes]
        codes[rows.codes < 0] = -1
        return dataclasses.replace(rows, codes=codes)

    def separation(self, values: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Goodman and Kruskal's tau, and the largest gap in any answer's probability.
        weights, starts = shares[..., None], self.edges[:-1]
        overall = (weights * values).sum(axis=1)
        between = np.add.reduceat((weights * (values - overall[:, None]) ** 2).sum(axis=1), starts, axis=1)
        total = np.add.reduceat(overall * (1 - overall), starts, axis=1)
        return between / total, np.maximum.reduceat(np.ptp(values, axis=1), starts, axis=1)

    def identifies_classes(self, rows: Rows) -> bool:
        # Kruskal's condition on three groups of items (Allman, Matias and Rhodes 2009, theorem 4).
        seen = (rows.codes >= 0) & self.relevant
        together, cells = seen[seen.sum(axis=1).argmax()], [1, 1, 1]
        for size in sorted(self.sizes[together].tolist(), reverse=True):
            cells[cells.index(min(cells))] *= size
        return sum(min(self.n_classes, count) for count in cells) >= 2 * self.n_classes + 2
