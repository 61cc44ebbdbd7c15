"""People who are far from every class."""

import numpy as np
from scipy import special

from bayesmix.core.params import Params
from bayesmix.data.people.sample import Sample
from bayesmix.mixture import Mixture

# The chance that Gaussian classes without outliers have anyone flagged.
_LEVEL = 0.01


def outlying(mixture: Mixture, point: Params, sample: Sample) -> np.ndarray:
    """Whether each pattern is farther from its nearest class than any of this many Gaussian people should be."""
    flagged = np.zeros(len(sample), bool)
    for family, distances in mixture.items.distances(point, sample.rows):
        n_seen = (~np.isnan(family.numbers(sample.rows.by_visit))).reshape(len(sample), -1).sum(axis=1)
        nearest, df = distances.min(axis=0), np.maximum(n_seen, 1)
        ratios, counts = nearest / special.chdtri(df, 0.5), sample.counts * (n_seen > 0)
        # A t's scale is narrower than its people's spread. Tied values must not make everyone else look far.
        typical = max(np.quantile(ratios, 0.5, weights=counts, method="inverted_cdf"), 0.5)
        flagged |= special.chdtrc(df, nearest / typical) < _LEVEL / sample.n
    return flagged
