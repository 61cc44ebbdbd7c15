"""People's class probabilities under a fit, for any table with its items."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.core.params import Params
from bayesmix.data.limits import require_memory
from bayesmix.data.people.rows import Rows
from bayesmix.engines.kernel import Kernel
from bayesmix.inference.draws import mean_memberships, over_row_blocks
from bayesmix.mixture import Mixture
from bayesmix.results.tables import LEVEL, ends

_MOST_CELLS, _FEWEST_DRAWS = 20_000_000, 200


def score(
    mixture: Mixture,
    values: Params,
    rows: Rows,
    level: float | None,
    n_jobs: int | None,
    label: str | None,
) -> np.ndarray:
    """Rows x (mean, and with a `level` lower and upper) x classes; NaN for a row without answers or covariates."""
    shape = (3 if level else 1, mixture.n_classes)
    require_memory(24 * len(rows) * shape[0] * shape[1], "Scoring these rows", "Score them in parts.")
    usable = rows.usable
    scored = np.full((len(rows), *shape), np.nan)
    if not usable.any():
        return scored
    patterns, pattern_of = rows.distinct(usable)
    mixture.require_possible(patterns)

    def with_bounds(kernel: Kernel, level: float) -> np.ndarray:
        # A school is scored whole, so a very large one gets its bounds from fewer draws.
        some = values.spread_out(max(_FEWEST_DRAWS, _MOST_CELLS // (kernel.n_rows * mixture.n_classes)))
        draws = np.sort(np.ascontiguousarray(kernel.memberships(some).T), axis=-1)
        places = np.multiply(ends(level), some.count - 1)
        below, step = places.astype(int), places % 1
        bounds = draws[..., below] * (1 - step) + draws[..., below + 1] * step
        means = draws.mean(axis=-1) if some.count == values.count else mean_memberships(mixture, kernel.rows, values)
        return np.concatenate([means[..., None], bounds], axis=-1).transpose(0, 2, 1)

    if level and values.count > 1:
        cells = 2 * values.count * mixture.n_classes
        summarise = functools.partial(with_bounds, level=level)
        scored[usable] = over_row_blocks(summarise, mixture, patterns, cells, n_jobs, label)[pattern_of[usable]]
    else:
        scored[usable, 0] = mean_memberships(mixture, patterns, values, n_jobs, label)[pattern_of[usable]]
    return scored


def placed(scored: np.ndarray, positions: np.ndarray, rows: Rows) -> np.ndarray:
    """People's scores at their `positions` in the table of these rows, and NaN elsewhere."""
    table = np.full((len(rows) // rows.n_waves, rows.n_waves, *scored.shape[1:]), np.nan)
    table[positions] = scored.reshape(len(positions), *table.shape[1:])
    return table.reshape(len(rows), *scored.shape[1:])


def score_schools(mixture: Mixture, values: Params, rows: Rows, level: float = LEVEL) -> np.ndarray:
    """Schools x (mean, lower, upper) x upper classes, for rows that stand together by school."""

    def summarise(kernel: Kernel) -> np.ndarray:
        draws = kernel.upper_memberships(values)
        bounds = np.quantile(draws, ends(level), axis=0) if values.count > 1 else np.full((2, *draws.shape[1:]), np.nan)
        return np.array([draws.mean(axis=0), *bounds]).transpose(2, 0, 1)

    return over_row_blocks(summarise, mixture, rows, values.count * mixture.structure.n_upper // 4 + 1)


def modal_codes(probabilities: np.ndarray) -> np.ndarray:
    """The position of each row's most probable class, -1 where the probabilities are missing."""
    return np.where(np.isnan(probabilities[:, 0]), -1, np.nan_to_num(probabilities).argmax(axis=1))


def nullable(classes: pd.Index) -> Any:
    """The labels as an array that can hold a missing one."""
    return pd.array(classes, dtype="Int64" if pd.api.types.is_integer_dtype(classes) else "str")


def modal_classes(probabilities: np.ndarray, classes: pd.Index, index: pd.Index) -> pd.Series:
    """The most probable class of each row, missing where the probabilities are."""
    return pd.Series(nullable(classes).take(modal_codes(probabilities), allow_fill=True), index=index, name="class")


def membership_table(scored: np.ndarray, classes: pd.Index, index: pd.Index) -> pd.DataFrame:
    names = ("probability", "lower", "upper")
    of_modal_class = scored[np.arange(len(scored)), :, modal_codes(scored[:, 0])]
    columns = {"class": modal_classes(scored[:, 0], classes, index).array, **dict(zip(names, of_modal_class.T))}
    for k, label in enumerate(classes):
        columns |= {f"{name}_{label}": scored[:, position, k] for position, name in enumerate(names)}
    return pd.DataFrame(columns, index=index)
