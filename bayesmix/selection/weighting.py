"""Whether sampling weights bear on the number of classes."""

import numpy as np
from scipy import special

from bayesmix.data.sample import Sample
from bayesmix.inference.draws import mean_memberships
from bayesmix.selection.field import Contender

_LEVEL, _MOST_PEOPLE, _MOST_CELLS = 0.05, 20_000, 20_000_000


def are_informative(unweighted: Contender, sample: Sample) -> bool:
    """Whether people's answers predict their log weights beyond what their class probabilities do, by an F test.

    If not, the weights change only the classes' shares, and the sample has the population's classes.
    """
    codebook, rng = unweighted.mixture.codebook, np.random.default_rng(0)
    sizes = [len(item.categories) for item in codebook.categorical]
    most = min(_MOST_PEOPLE, _MOST_CELLS // (sum(sizes) + len(codebook.continuous)))
    chosen = np.sort(rng.choice(sample.n, min(sample.n, most), replace=False))
    people = sample.rows[np.searchsorted(sample.counts.cumsum(), chosen, side="right")]
    logs = np.log(sample.people_weights(chosen))
    known = np.hstack([mean_memberships(unweighted.mixture, people, unweighted.point), people.design])
    indicators = [codes[:, None] == np.arange(size) for codes, size in zip(people.codes.T, sizes)]
    fits = []
    for predictors in (known, np.hstack([known, *indicators, np.nan_to_num(people.scores)])):
        slopes, _, rank, _ = np.linalg.lstsq(predictors, logs, rcond=1e-8)
        fits.append((((logs - predictors @ slopes) ** 2).sum(), len(logs) - rank))
    (before, df_before), (after, df_after) = fits
    if not df_before > df_after > 0:
        return True
    ratio = (before - after) / (df_before - df_after) / max(after / df_after, 1e-12)
    return bool(special.fdtrc(df_before - df_after, df_after, max(ratio, 0)) < _LEVEL)
