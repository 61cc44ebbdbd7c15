"""A survey's strata and primary sampling units (PSUs), and the variance of a weighted total under that design.

PSUs are taken as drawn with replacement within strata, so there is no correction for a finite population.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmix.data.frames import Name, refuse_codes_in_units, units
from bayesmix.errors import DataError, counted

# With fewer, a t has no variance.
_LEAST_DF = 3


@dataclass(frozen=True, eq=False)
class Survey:
    """Each row's stratum and PSU, from 0; `psus` is None where everyone is a PSU of their own.

    `sizes` counts each stratum's PSUs in the whole table, so that those with no usable row still count.
    """

    strata: np.ndarray
    psus: np.ndarray | None
    sizes: np.ndarray

    @classmethod
    def read(
        cls, frame: pd.DataFrame, strata: Name | None, psu: Name | None, counts: np.ndarray, needed: np.ndarray
    ) -> Self:
        """Rows that are not `needed` may lack their stratum or PSU."""
        columns = []
        for role, name in (("strata", strata), ("psu", psu)):
            if not isinstance(name, str | int | None):
                raise TypeError(f"{role}= must name a column. Put the values in one, and pass its name.")
            if name is not None:
                refuse_codes_in_units(frame[needed], name)
            columns.append(np.zeros(len(frame), np.int64) if name is None else units(frame, name)[0])
            if unplaced := frame.index[(columns[-1] < 0) & needed].tolist():
                row = unplaced[0]
                raise DataError(
                    f"Column {name!r} ({role}=) is missing in row {row}, so that row has no place in the design. "
                    "Fill it in, or remove the row."
                )
        placed = (columns[0] >= 0) & (columns[1] >= 0) & (counts > 0)
        stratum, psus = np.zeros((2, len(frame)), np.int64)
        stratum[placed] = np.unique(columns[0][placed], return_inverse=True)[1]
        if psu is None:
            survey = cls(stratum, None, np.bincount(stratum, counts * placed))
        else:
            # The same number in two strata is two PSUs.
            keys, psus[placed] = np.unique((stratum * len(frame) + columns[1])[placed], return_inverse=True)
            survey = cls(stratum, psus, np.bincount(keys // len(frame)))
        if survey.df < _LEAST_DF:
            raise DataError(
                f"The design in column {strata if psu is None else psu!r} has {survey.description}, which leaves too "
                f"few to estimate a variance: at least {_LEAST_DF} more PSUs than strata are needed. To compare a few "
                "sites, use groups=."
            )
        return survey

    def take(self, rows: np.ndarray) -> "Survey":
        return Survey(self.strata[rows], None if self.psus is None else self.psus[rows], self.sizes)

    @property
    def df(self) -> int:
        """PSUs less strata, so a stratum of one PSU adds none."""
        return round(self.sizes.sum()) - len(self.sizes)

    @property
    def description(self) -> str:
        strata = "1 stratum" if len(self.sizes) == 1 else f"{len(self.sizes):,} strata"
        return f"{counted(round(self.sizes.sum()), 'PSU')} in {strata}"

    @property
    def notes(self) -> list[str]:
        notes = [f"The design has {self.description}, and {self.df:,} degrees of freedom."]
        if self.psus is None or self.sizes.sum() == len(self.psus):
            notes.append("Each row is a PSU of its own, so nothing is allowed for clustering.")
        if lone := int((self.sizes == 1).sum()):
            notes.append(
                f"{lone:,} of the strata {'has' if lone == 1 else 'have'} a single PSU, which is compared with the "
                "overall mean in place of its stratum's. That errs towards wider intervals."
            )
        return notes


@dataclass(frozen=True, eq=False)
class Spread:
    """The covariance of a weighted total, as a function of the values that are summed: one a row, or one a pattern.

    `squares` weighs the values' own squares. The sparse matrices give totals, whose squares are added and taken off.
    """

    squares: np.ndarray
    added: Any = None
    removed: Any = None
    survey: Survey | None = None

    @classmethod
    def of(cls, counts: np.ndarray, sampling: np.ndarray, survey: Survey | None, place: np.ndarray) -> Self:
        """`place` says which value each row has, and is -1 for a row without one."""
        used, width = place >= 0, place.max() + 1
        place, sampling, weights = place[used], sampling[used], (counts * sampling)[used]
        if survey is None:
            return cls(np.bincount(place, weights * sampling, width))
        from scipy.sparse import csc_array

        sizes, strata = survey.sizes, survey.strata[used]
        factors = np.where(sizes > 1, sizes / np.maximum(sizes - 1, 1), 1)
        centring = np.sqrt(factors / sizes * (sizes > 1))
        removed = csc_array((weights * centring[strata], (strata, place)), (len(sizes), width))
        if survey.psus is None:
            return cls(np.bincount(place, weights * sampling * factors[strata], width), None, removed, survey)
        added = csc_array((weights * np.sqrt(factors[strata]), (survey.psus[used], place)), (sizes.sum(), width))
        return cls(np.zeros(width), added, removed, survey)

    @property
    def df(self) -> float:
        return np.inf if self.survey is None else self.survey.df

    def covariance(self, values: np.ndarray) -> np.ndarray:
        """For values x columns whose weighted mean is about zero."""
        return self.covariance_in_parts([values])

    def covariance_in_parts(self, parts: Iterable[np.ndarray]) -> np.ndarray:
        """The same for consecutive blocks of the values, which need never be in memory together."""
        at, covariance = 0, np.zeros(())
        matrices = {sign: matrix for sign, matrix in ((1, self.added), (-1, self.removed)) if matrix is not None}
        totals = dict.fromkeys(matrices, np.zeros(()))
        for values in parts:
            block, at = slice(at, at + len(values)), at + len(values)
            covariance = covariance + (values.T * self.squares[block]) @ values
            totals = {sign: total + matrices[sign][:, block] @ values for sign, total in totals.items()}
        return sum((sign * total.T @ total for sign, total in totals.items()), covariance)

    def resampled(self, rng: np.random.Generator) -> np.ndarray:
        """Each value's weight in a bootstrap of the PSUs, one fewer than each stratum has (Rao and Wu 1988)."""
        assert self.survey is not None
        sizes = self.survey.sizes
        firsts, n_psus = np.repeat(sizes.cumsum() - sizes, sizes), np.repeat(sizes, sizes)
        drawn = (firsts + rng.integers(n_psus))[firsts != np.arange(len(n_psus))]
        times = np.bincount(drawn, minlength=len(n_psus)) * np.sqrt(n_psus / np.maximum(n_psus - 1, 1))
        return np.where(n_psus > 1, times, rng.exponential(size=len(n_psus))) @ self.added
