"""People who are seen at several visits, from stated curves."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesmix.simulate.generators import TRUE_CLASS, draw_classes


def trajectories(
    n: int,
    shares: ArrayLike,
    curves: ArrayLike,
    times: Iterable[float],
    *,
    intercept_sd: float = 1.0,
    slope_sd: float = 0.0,
    residual_sd: float = 1.0,
    seed: int | None = None,
) -> pd.DataFrame:
    """Long data of Gaussian scores around `curves`, which is classes x (intercept, slope, any higher powers of time).

    People's own intercepts and slopes vary independently around their class's.

    Example:
        >>> data = bm.simulate.trajectories(100, [0.7, 0.3], [[10, 0], [14, 2]], times=[0, 1, 3], seed=1)
        >>> data.shape, list(data)
        ((300, 4), ['person', 'time', 'score', 'true_class'])
    """
    rng, coefficients, when = np.random.default_rng(seed), np.atleast_2d(np.asarray(curves, float)), np.array([*times])
    classes = draw_classes(n, shares, len(coefficients), rng)
    means = coefficients[classes] @ np.vander(when, coefficients.shape[1], increasing=True).T
    scores = rng.normal(
        means + rng.normal(0, intercept_sd, (n, 1)) + rng.normal(0, slope_sd, (n, 1)) * when, residual_sd
    )
    people = np.arange(n).repeat(len(when))
    columns = {"person": people + 1, "time": np.tile(when, n), "score": scores.ravel(), TRUE_CLASS: classes[people] + 1}
    table = pd.DataFrame(columns)
    table.attrs = {"items": ["score"], "not_items": [TRUE_CLASS]}
    return table
