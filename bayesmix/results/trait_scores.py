"""People's traits under a fit, for any table with its items."""

import numpy as np
import pandas as pd
from scipy import special

from bayesmix.core.params import TRAIT, Params
from bayesmix.data.people.rows import Rows
from bayesmix.engines.kernel import Kernel
from bayesmix.inference.draws import over_row_blocks
from bayesmix.inference.given_answers import Moments, trait_moments
from bayesmix.mixture import Mixture
from bayesmix.results.rows import people_of
from bayesmix.results.tables import SUMMARY_COLUMNS

# The parameters' uncertainty is the smaller part of a person's, so this many draws are enough for it.
_DRAWS = 100
_HALVINGS = 30


def trait_scores(
    mixture: Mixture, values: Params, rows: Rows, index: pd.Index, ends: tuple[float, float], n_jobs: int | None
) -> pd.DataFrame:
    """A row for each person and trait; NaN for a person without answers or covariates. `index` labels the `rows`."""
    traits, usable, draws = mixture.assumptions.traits, rows.usable, values.spread_out(_DRAWS)
    scored = np.full((len(rows), traits.n_scales, len(SUMMARY_COLUMNS)), np.nan)

    def summarise(kernel: Kernel) -> np.ndarray:
        return _summary(_pooled(kernel, draws), ends)

    if usable.any():
        patterns, pattern_of = rows.distinct(usable)
        mixture.require_possible(patterns)
        n_nodes = len(mixture.traits.population.weights) if mixture.traits else 1
        cells = 8 * mixture.n_classes * max(n_nodes, len(mixture.codebook.names) * traits.n_scales) * rows.n_visits
        scored[usable] = over_row_blocks(summarise, mixture, patterns, cells, n_jobs)[pattern_of[usable]]
    people = people_of(index, rows.n_waves)
    figures = dict(zip(SUMMARY_COLUMNS, scored[:: rows.n_waves].reshape(-1, len(SUMMARY_COLUMNS)).T))
    return pd.DataFrame({TRAIT: traits.labels * len(people), **figures}, index=people.repeat(traits.n_scales))


def _pooled(kernel: Kernel, draws: Params) -> Moments:
    chances, sums, squares = np.zeros((3, 1, 1, 1))
    for point in draws.each():
        found = trait_moments(kernel, point)
        weights = found.chances[..., None] + 1e-100
        chances, sums = chances + weights, sums + weights * found.means
        squares = squares + weights * (found.variances + found.means**2)
    return Moments(chances / draws.count, sums / chances, np.maximum(squares / chances - (sums / chances) ** 2, 1e-12))


def _summary(moments: Moments, ends: tuple[float, float]) -> np.ndarray:
    """Rows x traits x the summary's columns. Someone between two classes has a normal curve for each."""
    chances, means, variances = moments
    mean, sds = (chances * means).sum(axis=0), np.sqrt(variances)
    figures = [mean, np.sqrt((chances * (variances + (means - mean) ** 2)).sum(axis=0))]
    for end in ends:
        of_classes = means + special.ndtri(end) * sds
        low, high = of_classes.min(axis=0), of_classes.max(axis=0)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            is_below = (chances * special.ndtr((middle - means) / sds)).sum(axis=0) < end
            low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
        figures.append((low + high) / 2)
    return np.stack(figures, axis=-1)
