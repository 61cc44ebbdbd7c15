"""The prior of a set of effects: independent normals around zero, with one SD that is stated or else learned.

A learned variance has a scaled inverse chi-square prior and is integrated out, which leaves one multivariate t.
"""

import math

import numpy as np

from bayesmix.core.priors import LEARNED_DF, LEARNED_SCALE
from bayesmix.native import helper

# In the place of an SD.
LEARNED = 0.0
_PRIOR_SQUARES = LEARNED_DF * LEARNED_SCALE**2


def log_normaliser(n_effects: int, sd: float) -> float:
    half = n_effects / 2
    if sd != LEARNED:
        return -half * math.log(2 * math.pi * sd**2)
    return math.lgamma(LEARNED_DF / 2 + half) - math.lgamma(LEARNED_DF / 2) - half * math.log(math.pi * _PRIOR_SQUARES)


@helper
def effects_prior(squares: float, n_effects: int, sd: float, weight: float) -> tuple[float, float]:
    """From the effects' sum of squares: the log prior less its constant, and the precision that gives its slopes."""
    if sd != LEARNED:
        precision = weight / sd**2
        return -0.5 * precision * squares, precision
    total_df = weight * (LEARNED_DF + n_effects)
    return -0.5 * total_df * np.log1p(squares / _PRIOR_SQUARES), total_df / (_PRIOR_SQUARES + squares)
