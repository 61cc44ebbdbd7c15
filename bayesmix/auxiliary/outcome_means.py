"""An outcome's class means, corrected for classification error or with the classes taken as known."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from bayesmix.auxiliary import classical
from bayesmix.auxiliary.bch import class_means, class_regressions
from bayesmix.auxiliary.logit import Logit
from bayesmix.auxiliary.measurement import Evidence
from bayesmix.auxiliary.odds import class_log_odds, known_log_odds
from bayesmix.auxiliary.outcome_column import OutcomeColumn
from bayesmix.auxiliary.patterns import PatternEvidence, require_two_patterns
from bayesmix.auxiliary.people import People
from bayesmix.auxiliary.pooling import Estimate, normal_draws
from bayesmix.core.priors import Priors
from bayesmix.errors import DataError, listing
from bayesmix.results.tables import LEVEL, ends
from bayesmix.results.withheld import are_few

_SEPARATION = (
    "Separation: in some class, or at some value of a covariate, everyone has the same outcome. A weak prior keeps the "
    "odds ratios finite; trust their direction, not their size."
)
_LEAST_OVERLAP, _LEAST_DF = 0.05, 3
# A prior of ten standard deviations about the overall mean: it matters only in draws where a class is empty.
_PRIOR_PEOPLE = 0.01


@dataclass(frozen=True, eq=False)
class Analysis:
    """`means` is flattened classes x columns. `bounds` replace its intervals, and `test` its Wald test.

    `sizes` are the people in each class. A binary outcome has each class's `log_odds`. With covariates there are
    `slopes`, and `memberships`, classes x rows.
    """

    means: Estimate
    within_variance: float
    problems: list[str]
    sizes: np.ndarray
    test: dict[str, Any] | None = None
    bounds: dict[str, np.ndarray] = field(default_factory=dict)
    log_odds: Estimate | None = None
    slopes: Estimate | None = None
    memberships: np.ndarray | None = None


def by_bch(
    people: People,
    evidence: Evidence | PatternEvidence,
    outcome: OutcomeColumn,
    adjusters: np.ndarray,
    rng: np.random.Generator,
    by_class: bool = False,
) -> tuple[Analysis, People]:
    """The people come back without any pattern that turns out to have too few of them."""
    # Those who have the outcome may fall into the classes in other shares than the fit's people did.
    weights, prior_sd, n_classes = people.weights, Priors().coefficient_sd, len(people.classes)
    central, n_means = _pooled(evidence.central, n_classes), n_classes * outcome.values.shape[1]
    shares = Logit(np.ones((len(adjusters), 1)), weights, len(central))
    center = shares.fit(central, prior_sd).point
    # Among the rare patterns, the class at each wave has a prior of one standard deviation.
    prior = np.where(np.arange(len(evidence.central)) < n_classes, _PRIOR_PEOPLE, people.n_waves**-2.0)
    within, overlaps, sizes = [], [], []
    odds: list[tuple[np.ndarray, np.ndarray]] = []
    slopes: list[tuple[np.ndarray, np.ndarray]] = []
    regress = class_regressions if by_class else class_means

    def fits() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for drawn in evidence:
            pooled = _pooled(drawn, n_classes)
            mode = shares.fit(pooled, prior_sd, center, tolerance=1e-2)
            memberships = shares.memberships(normal_draws(mode.point, mode.covariance, rng, 1)[0], pooled)
            if len(drawn) > n_classes:
                memberships = np.vstack([memberships[:-1], memberships[-1] * drawn[n_classes:] / pooled[-1]])
            fitted = regress(
                memberships, outcome.values, adjusters, weights, bool(outcome.categories), prior, n_classes
            )
            if adjusters.size:
                slopes.append((fitted.slopes, fitted.slope_covariance))
            if outcome.kind == "binary" and not by_class:
                log_odds, covariance = class_log_odds(memberships, outcome.values[:, 1], adjusters, weights, prior)
                odds.append((log_odds[:n_classes], covariance[:n_classes, :n_classes]))
            within.append(fitted.within[0])
            overlaps.append(fitted.overlap)
            sizes.append(memberships[:n_classes] @ weights.counts)
            covariance = fitted.covariance[:n_means, :n_means]
            if isinstance(evidence, PatternEvidence) and not outcome.categories:
                covariance = _widened(covariance, fitted.df[:n_classes])
            yield fitted.means.ravel()[:n_means], covariance

    means = Estimate.pool(fits(), len(evidence), rng, weights.spread.df)
    log_odds = Estimate.pool(odds, len(odds), rng, weights.spread.df) if odds else None
    typical = np.median(sizes, axis=0)
    if isinstance(evidence, PatternEvidence):
        # Unlike medians, these add up to the people who are not in rare patterns.
        typical = shares.memberships(center, central)[:n_classes] @ weights.counts
        is_kept = ~are_few(typical)
        require_two_patterns(is_kept.sum())
        kept, people = np.eye(n_classes)[is_kept], dataclasses.replace(people, classes=people.classes[is_kept])
        means, typical = means.mapped(np.kron(kept, np.eye(outcome.values.shape[1]))), typical[is_kept]
        if log_odds is not None:
            log_odds = log_odds.mapped(kept)
    if (empty := people.classes[typical < 0.5]).size:
        raise DataError(
            f"Class {listing(empty)} has nobody among the rows that can be used, so its outcome is unknown. "
            'Use more rows or fewer classes, or correction="none", which leaves that class out.'
        )
    problems = people.small_classes(typical) + _confounding(float(np.quantile(overlaps, 0.025))) + _instability(means)
    analysis = Analysis(means, float(np.median(within)), problems, typical, log_odds=log_odds)
    if slopes:
        pooled = Estimate.pool(slopes, len(slopes), rng, weights.spread.df)
        analysis = dataclasses.replace(analysis, slopes=pooled, memberships=shares.memberships(center, central))
    return analysis, people


def _widened(covariance: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Many patterns have so few people that their variance is rough. This gives each mean the interval of a t."""
    factors = special.stdtrit(df.clip(_LEAST_DF), ends(LEVEL)[1]) / special.ndtri(ends(LEVEL)[1])
    return covariance * np.outer(factors, factors)


def _pooled(evidence: np.ndarray, n_classes: int) -> np.ndarray:
    """With one row for all those after the classes', which are of the rare patterns."""
    if len(evidence) == n_classes:
        return evidence
    return np.vstack([evidence[:n_classes], evidence[n_classes:].sum(axis=0)])


def with_odds(analysis: Analysis, people: People, outcome: OutcomeColumn, adjusters: np.ndarray) -> Analysis:
    if outcome.kind != "binary":
        return analysis
    log_odds, is_separated = known_log_odds(people.indicators, outcome.values[:, 1], adjusters, people.weights)
    problems = [*analysis.problems, _SEPARATION] if is_separated else analysis.problems
    return dataclasses.replace(analysis, log_odds=log_odds, problems=problems)


def with_known_classes(
    people: People, outcome: OutcomeColumn, adjusters: np.ndarray, level: float, by_class: bool = False
) -> Analysis:
    indicators, weights, regress = people.indicators, people.weights, class_regressions if by_class else class_means
    robust = regress(indicators, outcome.values, adjusters, weights, bool(outcome.categories))
    sizes, means = indicators @ weights.counts, Estimate(robust.means.ravel(), robust.covariance, df=weights.spread.df)
    analysis = Analysis(
        means, float(robust.within[0]), people.small_classes(sizes) + _confounding(robust.overlap), sizes
    )
    if adjusters.size:
        slopes = Estimate(robust.slopes, robust.slope_covariance, df=weights.spread.df)
        analysis = dataclasses.replace(analysis, slopes=slopes, memberships=indicators)
    if by_class or weights.is_complex or (outcome.categories and adjusters.size):
        return analysis
    if not outcome.categories:
        means, test = classical.compare_means(indicators, outcome.values[:, 0], adjusters, weights.counts)
        return dataclasses.replace(analysis, means=means, test=test)
    crosstab = (indicators * weights.counts) @ outcome.values
    means, test, sparse = classical.compare_shares(crosstab)
    bounds = classical.wilson_bounds(crosstab, level)
    return dataclasses.replace(analysis, means=means, problems=analysis.problems + sparse, test=test, bounds=bounds)


def _confounding(overlap: float) -> list[str]:
    if overlap >= _LEAST_OVERLAP:
        return []
    return [
        "The covariates all but determine the class, so their effect on the outcome cannot be told from its "
        "own and the adjusted values are unstable. Adjust for fewer."
    ]


def _instability(means: Estimate) -> list[str]:
    summary = means.summary()
    # A normal interval is 3.9 standard deviations wide; a few wild draws make that far fewer.
    if (summary["upper"] - summary["lower"] >= 2.5 * summary["sd"]).all():
        return []
    return [
        "In some draws the items barely tell two classes apart, which makes the estimates and the test "
        "unstable. Rely on the intervals, and consider fewer classes."
    ]
