"""A model with classes and its rivals without, on equal terms."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesmix.data.frames import Name
from bayesmix.families.clusters import linked_sets
from bayesmix.results.criteria import Attained, abic, aic, bic
from bayesmix.results.outliers import outlying
from bayesmix.selection.choosing.pool import MOST_PATTERNS, Contender, ModelPool, lowest_bic
from bayesmix.selection.choosing.recast import recast
from bayesmix.selection.choosing.rivals import Rival, Rivals

# Classes must beat every rival by this much in both AIC and aBIC, and a rival must beat them by that much in aBIC.
# BIC would let a rival beat weak true classes.
CLASSES_MARGIN, RIVAL_MARGIN, _NARROW = 4.0, 6.0, 20.0
_MOST_CELLS, _LEAST_PATTERNS = 1_000_000, 2000
_LEAST_ITEMS_FOR_TWO_TRAITS, _RATING_POINTS = 6, 7


@dataclass(frozen=True, eq=False)
class Contest:
    """`plain` is the class model as it is judged."""

    plain: Contender
    rivals: list[Rival]

    @classmethod
    def against_rivals(cls, plain: Contender) -> "Contest":
        rivals = Rivals(plain.problem)
        contest = cls(plain, [rivals.with_traits(0), rivals.with_traits(1)] if rivals.columns else rivals.distributions)
        if plain.n_classes > 2 and len(rivals.columns) >= _LEAST_ITEMS_FOR_TWO_TRAITS and not contest.winners.any():
            return cls(plain, [*contest.rivals, rivals.with_traits(2)])
        return contest

    @property
    def is_continuous(self) -> bool:
        return not any(family.is_discrete for family in self.plain.mixture.families)

    @cached_property
    def table(self) -> pd.DataFrame:
        ours, n = _criteria(self.plain, self.plain), self.plain.sample.n
        rows = [
            {"model": rival.name, "n": n, "n_params": rival.n_params, "loglik": rival.loglik} for rival in self.rivals
        ]
        table = pd.DataFrame(rows).join(pd.DataFrame([_criteria(rival, self.plain) for rival in self.rivals]))
        return table.assign(**{f"{name}_diff": table[name] - ours[name] for name in ("aic", "abic")})

    @property
    def _has_two_traits(self) -> np.ndarray:
        return np.array([rival.n_traits == 2 for rival in self.rivals])

    @property
    def winners(self) -> pd.Series:
        # A second trait is a second chance to win, so its margin is doubled.
        margins = RIVAL_MARGIN * (1 + self._has_two_traits)
        # In a small sample aBIC hardly charges for parameters, so a costlier rival needs its margin in AIC too.
        in_both = (self.table["n_params"] > self.plain.n_params) | self._has_two_traits
        return (self.table["abic_diff"] < -margins) & (self.table["aic_diff"] < -margins * in_both)

    @property
    def close(self) -> pd.Series:
        """The rivals that the classes do not clearly beat. Two traits mimic weak classes too well to count."""
        table = self.table
        close = (table[["aic_diff", "abic_diff"]].min(axis=1) <= CLASSES_MARGIN) & ~self._has_two_traits
        # A Gaussian class gains more by chance than a categorical one, so a narrow win must hold in BIC as well.
        return close | ((table["bic"] < self.plain.bic) & (table["aic_diff"] < _NARROW) & self.is_continuous)

    @property
    def foremost(self) -> int:
        """The position of the rival that decides."""
        kinds = (self.winners, self.close, ~self._has_two_traits)
        return next(self.table.loc[rows, "abic_diff"].idxmin() for rows in kinds if rows.any())


def _criteria(model: Rival | Contender, plain: Contender) -> dict[str, float]:
    effective = Attained(model.loglik / plain.sample.design_effect, model.n_params, plain.n_effective)
    return {criterion.__name__: criterion(effective) for criterion in (aic, abic, bic)}


def ratings(contender: Contender) -> frozenset[Name]:
    """The continuous items, if all have so few values that no density describes them."""
    scores = [
        item for item in contender.mixture.codebook.whole.continuous if item.name in (contender.model.continuous or ())
    ]
    are_ratings = len(scores) > 2 and all(item.n_values <= _RATING_POINTS for item in scores)
    return frozenset(item.name for item in scores) if are_ratings else frozenset()


def plain_form(pool: ModelPool, contender: Contender, as_categories: frozenset[Name]) -> Contender:
    """The model without what the rivals lack: covariates, constraints, structure, and items that overlap others."""
    model, codebook, common = contender.model, contender.mixture.codebook.whole, contender.mixture.assumptions.common
    leave_out = {name for linked in linked_sets(codebook.names, model.dependent) for name in linked[1:]}
    if len(common) < len(codebook.names):
        leave_out |= common
    most = min(MOST_PATTERNS, max(_LEAST_PATTERNS, _MOST_CELLS // len(codebook.names)))
    problem, plain = dataclasses.replace(contender.problem, sample=pool.subsample(contender.sample, most)), contender
    if (
        common
        or leave_out
        or as_categories
        or model.fixed
        or codebook.variables
        or codebook.known
        or codebook.is_structured
    ):
        # Gaussian classes of ratings are often too many.
        sizes = range(min(2, model.n_classes) if as_categories else model.n_classes, model.n_classes + 1)
        fits = [pool.maximum(recast(problem, size, leave_out=leave_out, as_categories=as_categories)) for size in sizes]
        plain = min(fits, key=lambda fit: _criteria(fit, fit)["abic"])
    elif problem.sample is not contender.sample:
        plain = pool.maximum(problem, contender.point, starts=0)
    if (
        plain.model.family == "gaussian"
        and not plain.model.censored
        and outlying(plain.mixture, plain.point, plain.sample).any()
    ):
        # The rivals can discount outliers, so the classes must be able to.
        return lowest_bic(plain, pool.maximum(recast(plain.problem, plain.n_classes, family="student"))) or plain
    return plain
