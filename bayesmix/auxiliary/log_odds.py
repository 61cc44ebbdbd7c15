"""What a second step finds of the predictors of class, and its table of log odds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesmix.auxiliary.pooling import Estimate
from bayesmix.core.latents import ONE_CLASS_A_PERSON, Latent
from bayesmix.results.tables import with_odds_ratios


@dataclass(frozen=True, eq=False)
class Regression:
    """The logit of the class, which in an LTA is the first one.

    Attributes:
        coefficients: flattened parents x classes x standardised terms.
        draws: draws x parents x classes x standardised terms.
        parts: draws x parents: their shares of the people.
        sizes: the people in each class.
        is_loose: the terms that rest on the prior.
        omnibus: each predictor's Wald test of no effect at all.
        latents: the variables that were regressed, beginning with this class, whose parents each have intercepts.
    """

    coefficients: Estimate
    draws: np.ndarray
    parts: np.ndarray
    sizes: np.ndarray
    is_loose: np.ndarray
    omnibus: list[dict[str, float]]
    latents: tuple[Latent, ...] = ONE_CLASS_A_PERSON


def log_odds_table(contrasts: Estimate, index: pd.MultiIndex, level: float) -> pd.DataFrame:
    table = with_odds_ratios(index.to_frame(index=False).assign(**contrasts.summary(level)))
    return table.assign(probability_positive=contrasts.sign_probabilities()[0], p=contrasts.p)
