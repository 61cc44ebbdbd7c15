"""A user's table read again as a fit read it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.data.codebook import Codebook
from bayesmix.data.frames import Name
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.summary import DataSummary
from bayesmix.data.people.weights import RowWeights, row_weights
from bayesmix.errors import DataError
from bayesmix.mixture import Mixture


def sources_of(summary: DataSummary) -> dict[str, Any]:
    """The columns of a fit's counts, weights and design, as keywords."""
    for role, name in summary.sources.items():
        if name is None:
            raise DataError(
                f"This fit's {role} were bare numbers, so they cannot be found in the data again. "
                f"Put them in a column and refit with {role}= its name."
            )
    return dict(summary.sources)


def as_fitted(mixture: Mixture, summary: DataSummary, frame: pd.DataFrame) -> tuple[Rows, RowWeights]:
    rows, weights = mixture.codebook.read(frame, row_weights(frame, **sources_of(summary)))
    return rows, weights.among(rows.usable)


def to_score(mixture: Mixture, summary: DataSummary, frame: pd.DataFrame) -> Rows:
    """New data need no counts or weights, but where they have them, a zero still excuses an unseen answer."""
    sources = [name for name in map(summary.sources.get, ("counts", "weights")) if name in frame.columns]
    return mixture.codebook.encode(frame, frame[sources].isin([0]).any(axis=1).to_numpy())


def columns_by_row(
    codebook: Codebook, frame: pd.DataFrame, names: Sequence[Name], lasting: Sequence[Name] = ()
) -> pd.DataFrame:
    """At least these columns, with the rows that the codebook encodes. A person's `lasting` ones may not change."""
    frame = codebook.without_missing(frame)
    if codebook.waves:
        return codebook.waves.stack(frame).table((), names, lasting)
    return codebook.by_person(frame, [*names, *lasting])


def people_of(index: pd.Index, n_waves: int) -> pd.Index:
    """Each person's label, from those of the encoded rows."""
    return index[::n_waves].droplevel(-1) if n_waves > 1 else index


def any_counts(summary: DataSummary, frame: pd.DataFrame) -> RowWeights:
    """The people that each row stands for. New data need not have the fit's column."""
    source = summary.sources.get("counts")
    return row_weights(frame, source if source in frame else None)


def as_people(rows: Rows, weights: RowWeights) -> tuple[Rows, np.ndarray]:
    """The rows of each person in turn, and the people's positions in the table."""
    if weights.is_complex:
        raise DataError("ArviZ would ignore the sampling weights and design. fit.criteria has LOO and WAIC under them.")
    positions = np.repeat(np.arange(len(rows) // rows.n_waves), weights.counts[:: rows.n_waves].astype(int))
    return rows[rows.of_people(positions)], positions
