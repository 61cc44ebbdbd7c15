"""What the classes leave of complete people's answers, computed alike for real and for replicated people."""

from functools import cached_property

import numpy as np

from bayesmix.core.params import Params
from bayesmix.data.sample import Rows
from bayesmix.engines.kernel import Kernel
from bayesmix.families.densities import DensityFamily
from bayesmix.mixture import Mixture

# Tukey's biweight gives no weight beyond this many spreads, and loses about 2% of a Gaussian's information.
_REACH = 6.0


class Residuals:
    """The attributes on numbers have a column for each continuous or count item."""

    def __init__(self, mixture: Mixture, values: Params, people: Rows) -> None:
        self.people = people
        # Classes x people.
        self.memberships = Kernel(mixture, people).memberships(values)
        self.numbers = people.scores.copy()
        self.is_count, self._is_raw = np.zeros((2, people.scores.shape[1]), bool)
        self.means, self.variances = np.empty((2, mixture.n_classes, people.scores.shape[1]))
        for family in mixture.families:
            if isinstance(family, DensityFamily):
                means, spreads = family.bulk(values)
                self.means[:, family.columns], self.variances[:, family.columns] = means, spreads**2
                self.numbers[:, family.columns] -= family.shifts(values, people)
                self.is_count[family.columns] = family.is_discrete
                self._is_raw[family.columns] = family.fits_raw_covariances

    @cached_property
    def standardised(self) -> np.ndarray:
        """Each number's distance from what the person's classes predict, in their spreads."""
        weights = self.memberships.T
        # A count of one is no outlier, however rare.
        spreads = np.sqrt(weights @ (self.variances + self.is_count + 1e-300))
        return (self.numbers - weights @ self.means) / spreads

    @cached_property
    def tamed(self) -> np.ndarray:
        """The same with outliers discounted: one who is far out on two items would pass for their dependence."""
        own = self.standardised.astype(np.float32)
        return np.where(self._is_raw, own, own * np.square(1 - np.square(np.clip(own / _REACH, -1, 1))))

    def within_classes(self, features: np.ndarray) -> np.ndarray:
        """People x features, less their classes' means, in place."""
        weights = np.maximum(self.memberships, 1e-12).astype(features.dtype)
        features -= weights.T @ (weights @ features / weights.sum(axis=1, keepdims=True))
        return features
