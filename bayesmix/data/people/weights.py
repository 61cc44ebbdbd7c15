"""Frequency counts, sampling weights and the survey design, checked once for every analysis."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayesmix.data.coding.codes import refuse_codes_in_weights
from bayesmix.data.frames import Name, numbers
from bayesmix.data.people.survey import Spread, Survey
from bayesmix.errors import DataError

type WeightSource = Name | np.ndarray | pd.Series | list[float] | None


@dataclass(frozen=True)
class RowWeights:
    """How many people each row stands for, the sampling weight of each of them, and any strata and PSUs.

    A person has `n_waves` consecutive rows.
    """

    counts: np.ndarray
    sampling: np.ndarray
    survey: Survey | None = None
    n_waves: int = 1

    @property
    def total(self) -> np.ndarray:
        """Each row's weight in an estimate."""
        return self.counts * self.sampling

    def among(self, used: np.ndarray) -> "RowWeights":
        """Zero outside the used rows, with sampling weights that average 1 over the people in them."""
        counts = np.where(used & (self.sampling > 0), self.counts, 0.0)
        if not counts.any():
            raise DataError("No row has both an answer and a positive count and weight.")
        relative = self.sampling / self.sampling[counts > 0].max()
        # Single precision drops the rounding error of a rescaling, which would change every draw.
        relative = relative.astype(np.float32).astype(float)
        return replace(self, counts=counts, sampling=relative * (counts.sum() / (counts * relative).sum()))

    def n_people(self, holds: np.ndarray) -> float:
        """The people who have weight in at least one of these rows."""
        counts = np.where(holds & (self.sampling > 0), self.counts, 0)
        return float(counts.reshape(-1, self.n_waves).max(axis=1).sum())

    def take(self, rows: np.ndarray) -> "RowWeights":
        """These rows, each as another person's."""
        survey = None if self.survey is None else self.survey.take(rows)
        return RowWeights(self.counts[rows], self.sampling[rows], survey)

    @property
    def clusterings(self) -> list[np.ndarray]:
        """Each row's PSU and its person, where those have several rows."""
        psus = [] if self.survey is None or self.survey.psus is None else [self.survey.psus]
        people = [np.arange(len(self.counts)) // self.n_waves] if self.n_waves > 1 else []
        return psus + people

    @property
    def is_complex(self) -> bool:
        """Whether the rows are anything but a simple random sample."""
        return self.survey is not None or bool(np.ptp(self.sampling[self.counts > 0]) > 0)

    @cached_property
    def spread(self) -> Spread:
        """For weighted totals of one value a row."""
        return Spread.of(self.counts, self.sampling, self.survey, np.arange(len(self.counts)))


def row_weights(
    frame: pd.DataFrame,
    counts: WeightSource = None,
    weights: WeightSource = None,
    strata: Name | None = None,
    psu: Name | None = None,
) -> RowWeights:
    """Read `counts=` and `weights=`, each a column's name or one number a row, and the design's columns."""
    frequencies = _read(frame, counts, "counts")
    fractional = frequencies[frequencies % 1 != 0]
    if fractional.size:
        raise DataError(
            f"{_describe(counts, 'counts')} must be whole numbers, but one is {fractional[0]:g}. "
            "Pass sampling weights as weights=."
        )
    sampling = _read(frame, weights, "weights")
    refuse_codes_in_weights(_describe(weights, "weights"), sampling)
    if strata is None and psu is None:
        return RowWeights(frequencies, sampling)
    needed = (frequencies * sampling > 0) & frame.notna().any(axis=1).to_numpy()
    return RowWeights(frequencies, sampling, Survey.read(frame, strata, psu, frequencies, needed))


def source_column(frame: pd.DataFrame, source: WeightSource) -> Name | None:
    """The column that counts or weights come from: by name, or because they are that column, rescaled."""
    if source is None or isinstance(source, str | int):
        return source
    given = np.asarray(pd.to_numeric(pd.Series(np.ravel(source)), errors="coerce"), dtype=float)
    if len(given) != len(frame) or not np.ptp(given) > 0:
        return None
    for name, values in frame.select_dtypes("number").items():
        candidate = values.to_numpy(dtype=float, na_value=np.nan)
        if candidate.sum() > 0 and np.allclose(candidate / candidate.sum(), given / given.sum(), rtol=1e-9, atol=0):
            return name
    return None


def _describe(source: WeightSource, role: str) -> str:
    return f"The {role} in column {source!r}" if isinstance(source, str | int) else f"The {role}"


def _read(frame: pd.DataFrame, source: WeightSource, role: str) -> np.ndarray:
    if source is None:
        return np.ones(len(frame))
    if isinstance(source, str | int):
        values = numbers(frame, source)
    elif np.shape(source) != (len(frame),):
        raise DataError(f"{role}= needs a column name or {len(frame)} numbers, one for each row.")
    elif isinstance(source, pd.Series) and not source.index.equals(frame.index):
        raise DataError(f"The {role} have another index than the data. Put them in a column and pass its name.")
    else:
        values = numbers(pd.DataFrame({role: source}), role)
    invalid = np.flatnonzero(~(values >= 0))
    if invalid.size:
        value = "missing" if np.isnan(values[invalid[0]]) else f"{values[invalid[0]]:g}"
        raise DataError(
            f"{_describe(source, role)} must be zero or more, but that of row {frame.index[invalid[0]]} "
            f"is {value}. Correct it or remove the row."
        )
    return values
