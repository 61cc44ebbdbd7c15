"""The gap statistic of Tibshirani, Walther and Hastie (2001), on squared distances."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesmix.baselines import lloyd
from bayesmix.baselines.features import Cloud
from bayesmix.baselines.indices import within_sum_of_squares


@dataclass(frozen=True, eq=False)
class UniformReference:
    """People spread evenly over the box that holds the data, with the data's own weights."""

    axes: np.ndarray
    sides: np.ndarray
    weights: np.ndarray

    @classmethod
    def around(cls, cloud: Cloud, on_components: bool) -> Self:
        axes = np.eye(cloud.points.shape[1])
        if on_components:
            centered = cloud.points - np.average(cloud.points, axis=0, weights=cloud.weights)
            axes = np.linalg.svd(centered * np.sqrt(cloud.weights)[:, None], full_matrices=False).Vh
        weights = np.repeat(cloud.weights / cloud.counts, cloud.counts.astype(int))
        return cls(axes, np.ptp(cloud.points @ axes.T, axis=0), weights)

    def draw(self, seed: int) -> Cloud:
        inside = np.random.default_rng(seed).uniform(-0.5, 0.5, (len(self.weights), len(self.sides)))
        return Cloud(inside * self.sides @ self.axes, np.ones(len(inside)), self.weights)


def wss_curve(cloud: Cloud, max_clusters: int, rule: int, starts: int, seed: int) -> np.ndarray:
    """W for K = 1..max_clusters, keeping nothing else of the fits."""
    points, weights = cloud.points, cloud.weights
    fits = (lloyd.best_of_starts(points, weights, k, rule, starts, seed) for k in range(1, max_clusters + 1))
    return np.array([within_sum_of_squares(points, weights, fit.labels) for fit in fits])


def gap_and_error(wss: np.ndarray, reference_wss: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gap and its standard error for each K, given W in each reference set (sets x K)."""
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(reference_wss)
        return logs.mean(axis=0) - np.log(wss), logs.std(axis=0, ddof=1) * np.sqrt(1 + 1 / len(logs))


def first_within_one_error(gap: np.ndarray, error: np.ndarray) -> int:
    """Tibshirani's rule: the smallest K whose gap is within one standard error of the next, or above it."""
    return int(np.argmax(np.append(gap[:-1] >= gap[1:] - error[1:], True))) + 1
