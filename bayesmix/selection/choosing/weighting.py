"""Whether sampling weights bear on the number of classes."""

import numpy as np
from scipy import special

from bayesmix.data.people.sample import Sample
from bayesmix.inference.draws import mean_memberships
from bayesmix.selection.choosing.pool import Contender

_LEVEL, _MOST_PEOPLE, _MOST_CELLS = 0.05, 20_000, 20_000_000


def are_informative(unweighted: Contender, sample: Sample) -> bool:
    """Whether people's answers predict their log weights beyond what their class probabilities do, by an F test.

    If not, the weights change only the classes' shares, and the sample has the population's classes.
    """
    mixture, codebook = unweighted.mixture, unweighted.mixture.codebook
    sizes = [len(item.categories) for item in codebook.categorical]
    most = min(_MOST_PEOPLE, _MOST_CELLS // (sum(sizes) + len(codebook.continuous)))
    people, weights = sample.people(most // sample.rows.n_waves)
    logs = np.log(weights[:: people.n_waves])
    groups = people.group.sum(axis=1, keepdims=True) == np.unique(people.group)
    known = [mean_memberships(mixture, people, unweighted.point), people.design, people.upper_design, groups]
    answers = [
        *(codes[:, None] == np.arange(size) for codes, size in zip(people.codes.T, sizes)),
        np.nan_to_num(people.scores),
    ]
    fits = []
    for columns in (known, known + answers):
        predictors = people.by_person(np.hstack(columns))
        slopes, _, rank, _ = np.linalg.lstsq(predictors, logs, rcond=1e-8)
        fits.append((((logs - predictors @ slopes) ** 2).sum(), len(logs) - rank))
    (before, df_before), (after, df_after) = fits
    if not df_before > df_after > 0:
        return True
    ratio = (before - after) / (df_before - df_after) / max(after / df_after, 1e-12)
    return bool(special.fdtrc(df_before - df_after, df_after, max(ratio, 0)) < _LEVEL)
