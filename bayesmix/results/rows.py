"""A user's table read again as a fit read it."""

import numpy as np
import pandas as pd

from bayesmix.data.sample import Rows
from bayesmix.data.summary import DataSummary
from bayesmix.data.weights import RowWeights, row_weights
from bayesmix.errors import DataError
from bayesmix.mixture import Mixture


def as_fitted(mixture: Mixture, summary: DataSummary, frame: pd.DataFrame) -> tuple[Rows, RowWeights]:
    for role, name in summary.sources.items():
        if name is None:
            raise DataError(
                f"This fit's {role} were bare numbers, so they cannot be found in the data again. "
                f"Put them in a column and refit with {role}= its name."
            )
    weights = row_weights(frame, summary.sources.get("counts"), summary.sources.get("weights"))
    rows = mixture.codebook.encode(frame, weights.total == 0)
    return rows, weights.among(rows.usable)


def to_score(mixture: Mixture, summary: DataSummary, frame: pd.DataFrame) -> Rows:
    """New data need no counts or weights, but where they have them, a zero still excuses an unseen answer."""
    sources = [name for name in summary.sources.values() if name in frame.columns]
    return mixture.codebook.encode(frame, frame[sources].isin([0]).any(axis=1).to_numpy())


def as_people(rows: Rows, weights: RowWeights) -> tuple[Rows, np.ndarray]:
    """One row a person, and their positions in the table."""
    if np.ptp(weights.sampling[weights.counts > 0]) > 0:
        raise DataError("ArviZ would ignore the sampling weights. fit.criteria has the weighted LOO and WAIC.")
    positions = np.repeat(np.arange(len(rows)), weights.counts.astype(int))
    return rows[positions], positions
