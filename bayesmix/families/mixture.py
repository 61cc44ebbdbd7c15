"""A whole mixture: a codebook, and the blocks that share one matrix of values."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesmix.data.codebook import Codebook
from bayesmix.data.frames import Name
from bayesmix.data.sample import Rows, Sample
from bayesmix.families.block import Block, ClassBlock, ItemBlock, Variables
from bayesmix.families.categorical import Categorical
from bayesmix.families.correlated import CorrelatedGaussian
from bayesmix.families.diagonal import DiagonalGaussian
from bayesmix.families.gaussian import Gaussian
from bayesmix.families.priors import Priors
from bayesmix.families.regression import Regression
from bayesmix.families.shares import Shares

# Each structure's family, and whether its covariance varies between classes.
COVARIANCES: dict[str, tuple[type[Gaussian], bool]] = {
    "diagonal-equal": (DiagonalGaussian, False),
    "diagonal-varying": (DiagonalGaussian, True),
    "full-equal": (CorrelatedGaussian, False),
    "full-varying": (CorrelatedGaussian, True),
}
# Items with at most this many values, such as 0-10 ratings, can also be read as categories.
FEW_VALUES = 12


def describe(priors: Priors, formula: str | None, categorical: bool, covariance: str | None) -> list[str]:
    """The likelihood and priors of a mixture with these parts, a line each."""
    lines = Shares.describe(priors) if formula is None else Regression.describe(priors, formula)
    if categorical:
        lines += Categorical.describe(priors)
    if covariance is not None:
        family, varying = COVARIANCES[covariance]
        lines += family.describe(priors, varying)
    return lines


@dataclass(frozen=True, eq=False)
class Mixture:
    """`common` names the items that have one distribution in all classes. Values' column 0 is the share."""

    n_classes: int
    codebook: Codebook
    priors: Priors
    covariance: str | None
    common: frozenset[Name] = frozenset()

    @cached_property
    def class_block(self) -> ClassBlock:
        design = self.codebook.design
        return (
            Shares(self.n_classes, self.priors) if design is None else Regression(self.n_classes, design, self.priors)
        )

    @cached_property
    def item_blocks(self) -> list[ItemBlock]:
        relevant = np.array([name not in self.common for name in self.codebook.names])
        categorical, continuous = self.codebook.categorical, self.codebook.continuous
        blocks: list[ItemBlock] = []
        if categorical:
            blocks.append(Categorical(self.n_classes, categorical, relevant[: len(categorical)], self.priors))
        if continuous:
            family, varying = COVARIANCES[str(self.covariance)]
            blocks.append(family(self.n_classes, continuous, relevant[len(categorical) :], self.priors, varying))
        return blocks

    @property
    def blocks(self) -> list[Block]:
        return [self.class_block, *self.item_blocks]

    @property
    def width(self) -> int:
        return sum(block.width for block in self.blocks)

    @property
    def n_params(self) -> int:
        return sum(block.n_params for block in self.blocks)

    @property
    def is_conjugate(self) -> bool:
        return all(block.steps.draw is not None for block in self.blocks)

    @property
    def least_class_size(self) -> float:
        return max(block.least_class_size for block in self.blocks)

    @cached_property
    def coarse_items(self) -> frozenset[Name]:
        """The continuous items with so few values that they can also be read as categories."""
        return frozenset(item.name for item in self.codebook.continuous if item.n_values <= FEW_VALUES)

    def split(self, values: Any) -> Iterator[tuple[Any, Any]]:
        """Each block with its own columns of `values`."""
        start = 0
        for block in self.blocks:
            yield block, values[..., start : start + block.width]
            start += block.width

    def split_items(self, values: np.ndarray) -> list[tuple[ItemBlock, np.ndarray]]:
        return list(self.split(values))[1:]

    def log_unit(self, rows: Rows) -> np.ndarray:
        """What turns each row's log density of z-scores into that of the user's own units."""
        return ~np.isnan(rows.scores) @ -np.log([item.scale for item in self.codebook.continuous])

    def unconstrain(self, values: np.ndarray, margin: float = 1e-300) -> np.ndarray:
        return np.concatenate([block.unconstrain(own, margin) for block, own in self.split(values)])

    def start(self, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator) -> np.ndarray:
        return np.concatenate([block.start(seeds, sharpness, sample, rng) for block in self.blocks], axis=-1)

    def complete(self, values: np.ndarray, sample: Sample) -> None:
        for block, own in self.split(values):
            block.complete(own, sample)

    def coords(self) -> dict[str, list[Any]]:
        return {dim: labels for block in self.blocks for dim, labels in block.coords().items()}

    def variables(self, values: np.ndarray) -> Variables:
        return {name: v for block, own in self.split(values) for name, v in block.variables(own).items()}

    def profile(self, values: np.ndarray) -> tuple[list[tuple[Name, Any]], np.ndarray]:
        labels, arrays = zip(*(block.profile(own) for block, own in self.split_items(values)))
        return [label for part in labels for label in part], np.concatenate(arrays, axis=-1)

    def class_probabilities(self, values: np.ndarray, rows: Rows) -> np.ndarray:
        """Rows x classes, before any answer is seen."""
        return self.class_block.probabilities(values[:, : self.class_block.width], rows)

    def generate(self, values: np.ndarray, rows: Rows, rng: np.random.Generator) -> tuple[Rows, np.ndarray]:
        """New answers with the covariates and the gaps of `rows`, and each row's class (from 0)."""
        thresholds = np.cumsum(self.class_probabilities(values, rows)[:, :-1], axis=1)
        classes = (rng.random((len(rows), 1)) > thresholds).sum(axis=1)
        for block, own in self.split_items(values):
            rows = block.generate(own, classes, rows, rng)
        return rows, classes

    def on_bound(self, values: np.ndarray, slack: float = 1e-6) -> list[Name]:
        """The items on whose tied values a class has collapsed."""
        return [name for block, own in self.split_items(values) for name in block.on_bound(own, slack)]

    def is_degenerate(self, values: np.ndarray, n: float) -> bool:
        """Whether a class is too small for its own spread, or sits on the ties of an item with many values."""
        if self.n_classes == 1:
            return False
        too_small = values[:, 0].min() * n < self.least_class_size
        return bool(too_small or not self.coarse_items.issuperset(self.on_bound(values)))
