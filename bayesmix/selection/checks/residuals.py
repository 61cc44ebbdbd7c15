"""What the classes leave of complete people's answers, computed alike for real and for replicated people."""

from functools import cached_property

import numpy as np

from bayesmix.core.params import Params
from bayesmix.core.shifts import Shifts
from bayesmix.data.people.rows import Rows
from bayesmix.engines.kernel import Kernel
from bayesmix.families.densities import DensityFamily
from bayesmix.mixture import Mixture

# Tukey's biweight gives no weight beyond this many spreads, and loses about 2% of a Gaussian's information.
_REACH = 6.0


class Residuals:
    """The attributes on numbers have a column for each continuous or count item.

    `people` has the user's own items. Where some are free, `memberships` has each class at each level.
    """

    def __init__(self, mixture: Mixture, values: Params, people: Rows, weights: np.ndarray) -> None:
        codebook, self._values, self.weights = mixture.codebook, values, weights
        self._kernel = Kernel(mixture, people)
        # Classes x people.
        self.memberships = self._pooled = self._kernel.memberships(values)
        numbers = people.scores.copy()
        is_count, is_raw = np.zeros((2, numbers.shape[1]), bool)
        means, variances = np.empty((2, mixture.n_classes, numbers.shape[1]))
        marginal, shifts = mixture.marginal(values), Shifts(mixture.items.direct_amounts(values, people))
        for family in mixture.families:
            if isinstance(family, DensityFamily):
                means[:, family.columns], spreads = family.bulk(marginal)
                variances[:, family.columns] = spreads**2
                numbers[:, family.columns] = family.unshifted(people, shifts)
                is_count[family.columns], is_raw[family.columns] = family.is_discrete, family.fits_raw_covariances
        self.people, self.numbers = codebook.fold(people), numbers
        self.is_free = np.ptp(codebook.columns, axis=0) > 0
        columns = codebook.columns[: None if codebook.copies else 1, len(codebook.whole.categorical) :]
        columns = columns - len(codebook.categorical)
        if codebook.copies:
            self.numbers = np.take_along_axis(numbers, columns[codebook.level_of(people)], axis=1)
            at_level = np.arange(len(columns))[:, None] == codebook.level_of(people)
            self.memberships = (at_level[:, None] * self.memberships).reshape(-1, len(people))
        self.is_count, self._is_raw = is_count[columns[0]], is_raw[columns[0]]
        self.means, self.variances = (
            np.vstack([moments[:, level] for level in columns]) for moments in (means, variances)
        )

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
        scores = self.standardised.astype(np.float32)
        return np.where(self._is_raw, scores, scores * np.square(1 - np.square(np.clip(scores / _REACH, -1, 1))))

    def within_classes(self, features: np.ndarray, items: np.ndarray) -> np.ndarray:
        """People x features of these items, less their classes' means: at their own level, for a free item."""
        if not self.is_free.any():
            return self._centred(features, self._pooled)
        return np.where(
            self.is_free[items],
            *(self._centred(features, memberships) for memberships in (self.memberships, self._pooled)),
        )

    def _centred(self, features: np.ndarray, memberships: np.ndarray) -> np.ndarray:
        chances = np.maximum(memberships, 1e-12).astype(features.dtype)
        people = chances * self.weights.astype(features.dtype)
        return features - chances.T @ (people @ features / people.sum(axis=1, keepdims=True))

    def between(self, features: np.ndarray) -> np.ndarray:
        """How far the places of each kind differ in what the classes leave of the features; NaN if they cannot.

        Schools may also differ in their mix of classes by more than their upper classes allow.
        """
        mixture, rows, found = self._kernel.mixture, self.people, []
        for kind, place in rows.places.items():
            if kind == "unit":
                upper = self._kernel.upper_memberships(self._values).T[rows.unit_of]
                expected = mixture.structure.probabilities(self._values, rows, upper)
                found.append(self._spread_between(place, np.hstack([features, self._pooled.T - expected])))
            elif self.is_free.all() and kind in mixture.codebook.level_axes:
                found.append(np.nan)
            else:
                found.append(self._spread_between(place, features))
        return np.array(found)

    def _spread_between(self, place: np.ndarray, features: np.ndarray) -> float:
        weights = self.weights
        totals = np.array([np.bincount(place, feature * weights) for feature in features.T])
        # As with correlations, rare answers are damped.
        variances = (weights @ features**2 + 1) / weights.sum()
        return float((totals**2 / np.outer(variances, np.bincount(place, weights**2) + 1e-12)).sum())
