"""The numbers that surveys use for no answer, and a column's values among which to look for them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np


def _signed(*codes: float) -> tuple[float, ...]:
    return tuple(float(sign * code) for sign in (1, -1) for code in codes)


NINES = _signed(*(10**digits - 1 for digits in range(2, 13)))
_RELATED = _signed(
    *(66, 77, 88, 96, 97, 98, 666),
    *(digit * (10**digits - 1) // 9 for digit in (7, 8) for digits in range(3, 10)),
    *(10**digits - less for less in (2, 3, 4) for digits in range(3, 11)),
)
SHORT_CODES = (*map(float, range(-9, 0)), 7.0, 8.0, 9.0)
CODES = frozenset((*NINES, *_RELATED, *SHORT_CODES))
# Of a rating scale: its different values, codes included, and its top.
MOST_RATINGS, _HIGHEST_RATING = 25, 10


@dataclass(frozen=True, eq=False)
class Frequencies:
    """A column's different numbers in order, and the people at each. `real` ones are no codes, whatever they are."""

    name: Hashable
    values: np.ndarray
    counts: np.ndarray
    real: frozenset[object] = frozenset()

    def is_code(self, value: float) -> bool:
        return value in CODES and value not in self.real

    def between(self, low: float, high: float) -> float:
        """The number of people from `low` to `high`."""
        return float(self.counts[np.searchsorted(self.values, low) : np.searchsorted(self.values, high, "right")].sum())

    def without(self, codes: Sequence[float]) -> Self:
        kept = ~np.isin(self.values, codes)
        return replace(self, values=self.values[kept], counts=self.counts[kept])

    @cached_property
    def is_short(self) -> bool:
        """Whether it could be a rating scale."""
        return self.values.size <= MOST_RATINGS and all(
            value % 1 == 0 and (abs(value) <= _HIGHEST_RATING or value in CODES) for value in self.values
        )


def far_codes(values: np.ndarray) -> tuple[float, ...]:
    """The long codes that lie, or would lie, beyond all other values by more than their range."""
    others = values[~np.isin(values, NINES) & ~np.isnan(values)]
    if others.size == 0:
        return ()
    # Codes come in families (97, 98, 99), whose other members must not pass for the item's range.
    reach = np.abs(others[~np.isin(others, _RELATED)]).max(initial=0)
    far = [code for code in _RELATED if abs(code) > 3 * reach > 0]
    others = others[~np.isin(others, far)]
    low, high = others.min(), others.max()
    usual = [code for code in NINES if max(low - code, code - high) > high - low]
    return (*usual, *(code for code in far if abs(code) > 10 * reach))
