"""The priors' settings."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmix.core.statements import Statements, is_number, statements

# Of the scaled inverse chi-square prior on a variance that is learned. The SD is then probably between 0.5 and 6.
LEARNED_DF, LEARNED_SCALE = 2.0, 1.0
LEARNED_VARIANCE = f"InverseGamma({LEARNED_DF / 2:g}, {LEARNED_DF * LEARNED_SCALE**2 / 2:g})"
SCALAR_SETTINGS = (
    "mean_sd",
    "sd_mean",
    "sd_shape",
    "lkj",
    "coefficient_sd",
    "dispersion_sd",
    "df_mean",
    "transitions",
)


@dataclass(frozen=True)
class Priors:
    """Prior settings. Continuous items and covariates are standardised, so only `means` has units.

    A class is named by its number, from 1, or by its label in the model's `known` column. Classes whose priors
    differ keep their numbers.

    Args:
        shares: Dirichlet concentration of the class shares: one number, or one a class. If None, 2; with
            `answers` or `means`, which can leave the data little to say about the shares, the flat 1.
        probabilities: Dirichlet concentration of each item's probabilities in a class. If None, each answer has
            0.5 + (C - 1) x its overall share, for an item of C answers; an ordinal item's have 1.
        mean_sd: standard deviation of the zero-centred normal prior on class means; for counts, on log means.
        sd_mean: mean of the gamma prior on within-class standard deviations.
        sd_shape: shape of that gamma prior.
        lkj: LKJ concentration of within-class correlations, and of those between traits; 1 is uniform.
        coefficient_sd: scale of the zero-sum normal prior on covariate coefficients.
        answers: item -> class -> answer -> concentration, as in `{"A": {1: {"neg": 4, "pos": 36}}}`. Any answer
            left out has `probabilities`.
        means: item -> class -> (mean, sd) of a normal prior in the item's own units, as in `{"bmi": {1: (22, 2)}}`.
            For a count, the prior is the lognormal with that mean and SD.
        effect_sd: scale of the normal priors on ordinal locations, associations, direct effects and loadings. If
            None, 2.5, except that those of the locations and of a trait's loadings are learned from the items.
        dispersion_sd: standard deviation of the normal prior on a negative binomial's log dispersion.
        df_mean: mean of the prior on Student-t degrees of freedom, between 2 and 1,000.
        transitions: Dirichlet concentration of the transitions out of each class.

    Example:
        >>> priors = bm.Priors(shares=[8, 2], answers={"A": {1: {1: 36, 2: 4}}})
        >>> bm.LCA(2, priors=priors).label
        'LCA(2, priors by class)'
    """

    shares: float | Sequence[float] | None = None
    probabilities: float | None = None
    mean_sd: float = 2.5
    sd_mean: float = 1.0
    sd_shape: float = 2.0
    lkj: float = 2.0
    coefficient_sd: float = 2.5
    answers: Mapping[Any, Any] = Statements()
    means: Mapping[Any, Any] = Statements()
    effect_sd: float | None = None
    dispersion_sd: float = 1.5
    df_mean: float = 20.0
    transitions: float = 1.0

    def __post_init__(self) -> None:
        for name in SCALAR_SETTINGS:
            object.__setattr__(self, name, _positive(name, getattr(self, name)))
        for name in ("probabilities", "effect_sd"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, _positive(name, getattr(self, name)))
        if not 2 < self.df_mean < 1000:
            raise ValueError(f"The prior setting df_mean must lie between 2 and 1,000, not {self.df_mean:g}.")
        shares: Any = self.shares
        if shares is None:
            shares = 1 if self.answers or self.means else 2
        by_class = isinstance(shares, list | tuple | np.ndarray) and len(shares) > 0
        shares = tuple(_positive("shares", one) for one in shares) if by_class else _positive("shares", shares)
        object.__setattr__(self, "shares", shares)
        answers = statements("answers", self.answers, ("item", "class", "answer"), "a positive number", _is_positive)
        means = statements("means", self.means, ("item", "class"), "(mean, sd) with a positive sd", _is_normal)
        object.__setattr__(self, "answers", answers)
        object.__setattr__(self, "means", means)

    @property
    def effect_scale(self) -> float:
        # For the effects whose scale is never learned.
        return self.effect_sd or 2.5

    @property
    def without_classes(self) -> "Priors":
        # What is stated by class has no meaning without the classes.
        return dataclasses.replace(self, shares=None, answers={}, means={})

    @property
    def has_shares_by_class(self) -> bool:
        return isinstance(self.shares, tuple)


def _is_positive(value: Any) -> bool:
    return is_number(value) and value > 0


def _is_normal(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) == 2 and is_number(value[0]) and _is_positive(value[1])


def _positive(name: str, value: Any) -> float:
    if not _is_positive(value):
        raise ValueError(f"The prior setting {name} must be a positive number, not {value!r}.")
    return float(value)
