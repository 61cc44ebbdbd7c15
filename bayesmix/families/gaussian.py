"""What the Gaussian families share: standardised items, and a lower bound on each one's spread.

A variance is floor ** 2 + spread ** 2, with floor = resolution / sqrt(2 pi), so that no tied value can get a
probability above 1. Priors: mean ~ Normal(0, mean_sd) and spread ~ Gamma(sd_shape, sd_shape / sd_mean).
"""

import dataclasses
import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesmix.data.frames import Name
from bayesmix.data.items import ContinuousItem
from bayesmix.data.sample import Rows
from bayesmix.families.block import SHARED_FIELDS, ItemBlock, Tensor, Variables, Workspace
from bayesmix.families.priors import Priors
from bayesmix.native import Fields, helper, layout

HALF_LOG_TAU = 0.5 * math.log(2 * math.pi)
# Keeps covariances invertible in double precision when an item has no ties at all.
_LEAST_FLOOR = 1e-5


def gaussian_layout(words: str, reals: str = "") -> np.dtype:
    return layout(f"{SHARED_FIELDS} scores floors varying {words}", f"mean_sd sd_shape sd_rate {reals}")


@helper
def mean_prior(block: Fields, mean: float) -> tuple[float, float]:
    """The log prior of a mean, and its derivative."""
    slope = -mean / (block.mean_sd * block.mean_sd)
    return 0.5 * mean * slope, slope


@helper
def spread_prior(block: Fields, log_spread: float) -> tuple[float, float]:
    """The log prior of a log spread, and its derivative."""
    decay = block.sd_rate * np.exp(log_spread)
    return block.sd_shape * log_spread - decay, block.sd_shape - decay


class Gaussian(ItemBlock):
    """Values: the means of the z-scores, then their covariance in the subclass's own form."""

    correlated = False

    def __init__(
        self,
        n_classes: int,
        items: Sequence[ContinuousItem],
        relevant: np.ndarray,
        priors: Priors,
        varying: bool,
    ) -> None:
        self.n_classes = n_classes
        self.names = [item.name for item in items]
        self.n_items = len(items)
        self.relevant = relevant
        self.priors = priors
        self.varying = varying
        self.centers = np.array([item.center for item in items])
        self.scales = np.array([item.scale for item in items])
        resolutions = np.array([item.resolution for item in items]) / self.scales
        self.floors = np.maximum(resolutions / math.sqrt(2 * math.pi), _LEAST_FLOOR)
        self._sd_rate = priors.sd_shape / priors.sd_mean

    @staticmethod
    def describe(priors: Priors, varying: bool) -> list[str]:
        return [
            f"mean ~ Normal(0, {priors.mean_sd:g}), for standardised items",
            f"spread ~ Gamma(shape {priors.sd_shape:g}, mean {priors.sd_mean:g}), "
            + ("for each class" if varying else "the same in all classes"),
            "sd^2 = spread^2 + resolution^2 / (2 pi)",
        ]

    @abstractmethod
    def sds(self, values: np.ndarray) -> np.ndarray:
        """Standard deviations of the z-scores, ... x classes x items."""

    @abstractmethod
    def deviations(self, values: np.ndarray, classes: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Standard normal noise, rows x items, given each row's class's covariance."""

    def _normaliser(self, n_means: int, n_spreads: int) -> float:
        shape = self.priors.sd_shape
        gamma = shape * math.log(self._sd_rate) - math.lgamma(shape)
        return n_spreads * gamma - n_means * (HALF_LOG_TAU + math.log(self.priors.mean_sd))

    def _fields(self, rows: Rows, space: Workspace) -> dict[str, Any]:
        return {
            "scores": space.tiled(rows.scores),
            "floors": self.floors,
            "varying": self.varying,
            "mean_sd": self.priors.mean_sd,
            "sd_shape": self.priors.sd_shape,
            "sd_rate": self._sd_rate,
        }

    def _define_marginals(self, suffix: str, item_dim: str, by_class: bool) -> tuple[Tensor, Tensor]:
        import pymc as pm

        mean_dims = ("latent_class",) * by_class + (item_dim,)
        spread_dims = mean_dims if self.varying else (item_dim,)
        return (
            pm.Normal(f"mean_z{suffix}", 0, self.priors.mean_sd, dims=mean_dims),
            pm.Gamma(f"spread_z{suffix}", self.priors.sd_shape, self._sd_rate, dims=spread_dims),
        )

    def _draw_marginals(
        self, count: int, n_means: int, n_spreads: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        spreads = rng.gamma(self.priors.sd_shape, 1 / self._sd_rate, (count, n_spreads))
        return rng.normal(0, self.priors.mean_sd, (count, n_means)), np.log(spreads)

    def _define_reported(self, means: Tensor, sds: Tensor) -> None:
        import pymc as pm

        pm.Deterministic("mean", self.centers + self.scales * means, dims=("latent_class", "item"))
        pm.Deterministic("sd", self.scales * sds, dims=("latent_class", "item"))

    def _start_means(self, seeds: Rows, sharpness: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        scores = np.where(np.isnan(seeds.scores), rng.normal(size=seeds.scores.shape), seeds.scores)
        scores = scores + rng.normal(0, 0.02, scores.shape)
        return scores.reshape(len(sharpness), self.n_classes, -1) * np.minimum(1, 3 * sharpness)[:, None, None]

    def _start_sds(self, sharpness: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Starts x items. A third of the starts are sharp on one item alone, since classes may slice along it."""
        slicing = rng.random((len(sharpness), 1)) < 1 / 3
        chosen = rng.integers(self.n_items, size=(len(sharpness), 1)) == np.arange(self.n_items)
        return np.where(slicing, np.where(chosen, 0.2, 2.0), 1.15 - sharpness[:, None])

    def coords(self) -> dict[str, list[Any]]:
        return {"item": [str(name) for name in self.names]}

    def variables(self, values: np.ndarray) -> Variables:
        means = self.centers + self.scales * values[..., : self.n_items]
        return {"mean": (("item",), means), "sd": (("item",), self.scales * self.sds(values))}

    def profile(self, values: np.ndarray) -> tuple[list[tuple[Name, Any]], np.ndarray]:
        variables = Gaussian.variables(self, values)
        paired = np.stack([array for _, array in variables.values()], axis=-1)
        labels = [(name, parameter) for name in self.names for parameter in variables]
        return labels, paired.reshape(*values.shape[:-1], -1)

    def generate(self, values: np.ndarray, classes: np.ndarray, rows: Rows, rng: np.random.Generator) -> Rows:
        noise = rng.standard_normal(rows.scores.shape)
        scores = values[classes, : self.n_items] + self.deviations(values, classes, noise)
        return dataclasses.replace(rows, scores=np.where(np.isnan(rows.scores), np.nan, scores))

    def separation(self, values: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Eta squared, and the largest gap in means over the pooled standard deviation.
        weights, means = shares[..., None], values[..., : self.n_items]
        between = (weights * (means - (weights * means).sum(axis=1, keepdims=True)) ** 2).sum(axis=1)
        within = (weights * self.sds(values) ** 2).sum(axis=1)
        return between / (between + within), np.ptp(means, axis=1) / np.sqrt(within)

    def identifies_classes(self, rows: Rows) -> bool:
        return bool(self.relevant.any())
