"""Second-step estimates pooled over first-step draws, with their summaries and tests.

Given a measurement model, the second step has a normal uncertainty. The second step's score is uncorrelated
with the first step's estimate, so the two variances add, and the mixture of those normals carries each once.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from bayesmix.results.tables import LEVEL, SUMMARY_COLUMNS, ends, summarise
from bayesmix.results.wald import wald_test

_SIMULATIONS = 8000


@dataclass(frozen=True, eq=False)
class Estimate:
    """A vector with its covariance. Intervals come from `draws` if it has them, or else from t with `df`."""

    mean: np.ndarray
    covariance: np.ndarray
    draws: np.ndarray | None = None
    df: float = np.inf

    @classmethod
    def pool(
        cls, fits: Iterable[tuple[np.ndarray, np.ndarray]], count: int, rng: np.random.Generator, df: float = np.inf
    ) -> Self:
        """From `count` pairs of an estimate and its covariance, one for each first-step draw. `df` is a design's."""
        means, draws, within = [], [], np.zeros(())
        for mean, covariance in fits:
            means.append(mean)
            within = within + covariance / count
            draws.append(normal_draws(mean, covariance, rng, _SIMULATIONS // count, df))
        between = np.cov(means, rowvar=False) if len(means) > 1 else 0.0
        return cls(np.mean(means, axis=0), within + between, np.concatenate(draws), df)

    def centered(self, mean: np.ndarray) -> "Estimate":
        """The same spread about another mean."""
        return Estimate(mean, self.covariance, None if self.draws is None else self.draws - self.mean + mean, self.df)

    def mapped(self, matrix: np.ndarray) -> "Estimate":
        """The estimate of `matrix @ vector`."""
        draws = None if self.draws is None else self.draws @ matrix.T
        return Estimate(matrix @ self.mean, matrix @ self.covariance @ matrix.T, draws, self.df)

    @property
    def sd(self) -> np.ndarray:
        return np.sqrt(np.maximum(np.diag(self.covariance), 0))

    def summary(self, level: float = LEVEL) -> dict[str, np.ndarray]:
        if self.draws is not None:
            return summarise(self.draws, level)
        bounds = self.mean + np.outer(special.stdtrit(self.df, ends(level)), self.sd)
        return dict(zip(SUMMARY_COLUMNS, [self.mean, self.sd, *bounds]))

    def sign_probabilities(self) -> tuple[np.ndarray, np.ndarray]:
        """The probability that each entry is above zero, and below."""
        if self.draws is not None:
            above = (1 + np.sign(self.draws).mean(axis=0)) / 2
            return above, 1 - above
        ratio = self.mean / np.maximum(self.sd, 1e-150)
        return special.stdtr(self.df, ratio), special.stdtr(self.df, -ratio)

    @property
    def p(self) -> np.ndarray:
        """Of each entry's own two-sided Wald test."""
        return 2 * special.stdtr(self.df, -np.abs(self.mean) / np.maximum(self.sd, 1e-150))

    def wald(self) -> dict[str, float]:
        """The test that the whole vector is zero."""
        return wald_test(self.mean, self.covariance, self.df)


def normal_draws(
    mean: np.ndarray, covariance: np.ndarray, rng: np.random.Generator, count: int = _SIMULATIONS, df: float = np.inf
) -> np.ndarray:
    """Draws in mirrored pairs, so that simulation adds nothing to the error of their mean. With `df`, from a t."""
    variances, directions = np.linalg.eigh(covariance)
    # The symmetric root does not depend on the arbitrary signs of the directions.
    root = (directions * np.sqrt(np.maximum(variances, 0))) @ directions.T
    noise = rng.standard_normal((max(count // 2, 1), len(mean))) @ root
    if np.isfinite(df):
        noise *= np.sqrt(df / rng.chisquare(df, (len(noise), 1)))
    return mean + np.concatenate([noise, -noise])


def against(n_classes: int, reference: int) -> np.ndarray:
    """The matrix that subtracts one class from each of the others."""
    identity = np.eye(n_classes)
    return np.delete(identity - identity[reference], reference, axis=0)
