"""The priors' settings."""

import math
from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class Priors:
    """Prior settings. Continuous items and covariates are standardised, so these need no units.

    Attributes:
        shares: Dirichlet concentration of the class shares.
        probabilities: Dirichlet concentration of each item's probabilities in a class.
        mean_sd: standard deviation of the zero-centred normal prior on class means.
        sd_mean: mean of the gamma prior on within-class standard deviations.
        sd_shape: shape of that gamma prior.
        lkj: LKJ concentration of within-class correlations; 1 is uniform.
        coefficient_sd: scale of the zero-sum normal prior on covariate coefficients.
    """

    shares: float = 1.0
    probabilities: float = 1.0
    mean_sd: float = 2.5
    sd_mean: float = 1.0
    sd_shape: float = 2.0
    lkj: float = 2.0
    coefficient_sd: float = 2.5

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not isinstance(value, int | float) or not 0 < value < math.inf:
                raise ValueError(f"The prior setting {name} must be a positive number, not {value!r}.")
