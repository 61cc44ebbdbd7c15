"""The last guard before estimates become a fit: they are numbers, and they can classify the fitted rows."""

import numpy as np

from bayesmix.core.params import Params
from bayesmix.data.people.rows import Rows
from bayesmix.engines.kernel import Kernel
from bayesmix.mixture import Mixture

_MOST_CELLS, _MOST_POINTS = 5_000_000, 50
_REMEDY = "No fit is returned. Try fewer classes, a simpler model or another method."


def require_finite(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise FloatingPointError(f"The estimation broke down: some estimates are not finite numbers. {_REMEDY}")


def require_classifiable(mixture: Mixture, rows: Rows, params: Params) -> None:
    """Every row must be possible in some class, at as many of the points as are quick to try."""
    require_finite(params.packed)
    points = params.flat.spread_out(np.clip(_MOST_CELLS // len(rows), 1, _MOST_POINTS))
    require_a_class(Kernel(mixture, rows).log_likelihoods(points))


def require_a_class(log_likelihoods: np.ndarray) -> None:
    if not np.isfinite(log_likelihoods).all():
        raise FloatingPointError(f"The estimation broke down: its estimates leave some rows with no class. {_REMEDY}")
