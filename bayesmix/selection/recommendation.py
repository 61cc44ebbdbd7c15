"""Which model to recommend, and the sentences that say why."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from bayesmix.data.frames import Name
from bayesmix.errors import Attempts, listing
from bayesmix.fitting.problem import Problem
from bayesmix.inference.identification import unidentified
from bayesmix.inference.settings import Settings
from bayesmix.models import Model
from bayesmix.selection.candidates import Candidate
from bayesmix.selection.contest import RIVAL_MARGIN
from bayesmix.selection.field import Contender, Field, lowest_bic
from bayesmix.selection.overlap import PairTables, without_overlap
from bayesmix.selection.recast import recast
from bayesmix.selection.step_up import REPLICATES, plausible, step_up
from bayesmix.selection.tails import with_tails
from bayesmix.selection.verdict import Verdict, judge
from bayesmix.selection.weighting import are_informative

RULES = ("step-up", "bic")
_UNWEIGHTED = (
    "The weights are unrelated to people's answers within a class, so the number of classes was chosen without them, "
    "which is more precise. The estimates use them."
)


@dataclass(frozen=True, eq=False)
class Recommendation:
    """`model` may be one that was not asked for. Without any eligible fit, there is neither model nor verdict."""

    rule: str
    model: Model | None
    reasons: list[str]
    verdict: Verdict | None = None
    plausible: range = range(0)
    detours: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class _Choice:
    """`as_categories` are the items that had to be read as categories to make it."""

    chosen: Contender
    reasons: list[str]
    detours: tuple[str, ...] = ()
    as_categories: frozenset[Name] = frozenset()


def recommend(
    candidates: list[Candidate],
    prepare: Callable[[Model], Problem],
    settings: Settings,
    rule: str,
    n_jobs: int | None,
    attempt: Attempts,
) -> Recommendation:
    field = Field(candidates, prepare, settings, n_jobs)
    if not field.asked:
        return Recommendation(
            rule, None, ["No model can be recommended: each is unidentified or degenerate, or failed."]
        )
    field, choice = _in_fitting_field(field, prepare, rule)
    choice, verdict = _judged(field, choice, rule, attempt)
    allowed = _allowed(field, choice, verdict)
    if verdict.name == "one population" and rule != "bic" and choice.chosen.n_classes > 1 and field.sizes[0] == 1:
        singles = (own for own in field.tried if own.n_classes == 1)
        single = lowest_bic(
            *(own for own in singles if own in field.asked or own.model.correlated or own.model.dependent)
        )
        if single is None:
            return Recommendation(rule, None, ["No one-class model can be recommended."], verdict, allowed)
        choice = _Choice(single, [f"So {single.model.label}, the best model with one class, is recommended."])
    if (final := _among_those_asked(field, choice)) is None:
        return Recommendation(rule, None, ["None of the models asked for can be recommended."], verdict, allowed)
    if not field.weighted:
        final = dataclasses.replace(final, reasons=[*final.reasons, _UNWEIGHTED], detours=("weights", *final.detours))
    return Recommendation(rule, final.chosen.model, final.reasons, verdict, allowed, final.detours)


def _in_fitting_field(field: Field, prepare: Callable[[Model], Problem], rule: str) -> tuple[Field, _Choice]:
    """The choice without the sampling weights if they say nothing of it, and else with them."""
    sample = field.asked[0].sample
    if sample.is_weighted and rule != "bic":
        unweighted = Field(field.candidates, prepare, field.settings, field.n_jobs, weighted=False)
        if unweighted.asked and not are_informative((own := _choose(unweighted, rule)).chosen, sample):
            return unweighted, own
    return field, _choose(field, rule)


def _judged(field: Field, choice: _Choice, rule: str, attempt: Attempts) -> tuple[_Choice, Verdict]:
    chosen, title = choice.chosen, "Fitting the models without classes"
    with_classes = [own for own in field.asked if own.n_classes > 1 and (choice.as_categories or not own.has_collapsed)]
    classes = chosen if chosen.n_classes > 1 else None
    # One class with freed pairs or heavy tails is set against more classes that have them too.
    classes = classes or (chosen not in field.asked and field.next_larger(chosen)) or lowest_bic(*with_classes)
    verdict = attempt(title, judge, field, chosen, classes, choice.as_categories)
    verdict = verdict or Verdict("unclear", "the models without classes could not be fitted.", pd.DataFrame())
    if rule != "bic" and (correlated := _instead_of_diagonal(field, choice, verdict)):
        second = attempt(title, judge, field, correlated, correlated, frozenset())
        if second and second.name == "classes":
            reason = f"But its classes only stand for correlation, so {correlated.model.label} is recommended."
            return _Choice(correlated, [*choice.reasons[:1], reason], ("correlation",)), second
    return choice, verdict


def _allowed(field: Field, choice: _Choice, verdict: Verdict) -> range:
    chosen = choice.chosen
    if verdict.name == "one population":
        return range(1, 2)
    allowed = range(chosen.n_classes, chosen.n_classes + 1) if choice.as_categories else plausible(field, chosen)
    if verdict.name == "unclear" and chosen.model.continuous:
        return range(1, allowed.stop)
    return range(max(allowed.start, min(2, chosen.n_classes)), allowed.stop) if verdict.name == "classes" else allowed


def _among_those_asked(field: Field, choice: _Choice) -> _Choice | None:
    """The choice, unless it has fewer classes or another covariance than any that the user named."""
    chosen, covariances = choice.chosen, {own.model.covariance for own in field.candidates if not own.added}
    if chosen.n_classes >= field.sizes[0] and (chosen.n_classes == 1 or chosen.model.covariance in covariances):
        return choice
    asked = [own for own in field.asked if own.n_classes > 1]
    if (best := lowest_bic(*(own for own in asked if own.n_classes == chosen.n_classes)) or lowest_bic(*asked)) is None:
        return None
    reason = f"Of the models asked for, {best.model.label} is the best; otherwise it would be {chosen.model.label}."
    return _Choice(best, [reason])


def _with_upper_classes(field: Field, choice: _Choice) -> _Choice:
    """The number of upper classes is a question about the schools, so BIC counts those (Lukociene et al. 2010)."""
    chosen = choice.chosen
    if chosen.model.nested_in is None or chosen.n_classes == 1:
        return choice
    counts = sorted({own.model.upper_classes or 1 for own in field.candidates if own.model.n_classes > 1})
    tried = list(filter(None, (field.get(chosen.model.changed(upper_classes=count)) for count in counts)))
    n_units = len(chosen.sample.units)
    best = min(tried, key=lambda own: own.deviance + own.n_params * math.log(n_units), default=chosen)
    reason = f"With N taken as the {n_units:,} units of {chosen.model.nested_in!r}, BIC prefers {best.model.label}"
    reason += ", the most upper classes tried: extend the grid." if best.model.upper_classes == counts[-1] else "."
    return dataclasses.replace(choice, chosen=best, reasons=choice.reasons + [reason] * (len(counts) > 1))


def _instead_of_diagonal(field: Field, choice: _Choice, verdict: Verdict) -> Contender | None:
    """With many items BIC prefers diagonal classes to a free covariance, even where a factor model beats them."""
    chosen, is_beaten = choice.chosen, len(verdict.rivals) and verdict.rivals["abic_diff"].min() < -RIVAL_MARGIN
    if verdict.name != "unclear" or not is_beaten or chosen.model.correlated or choice.as_categories:
        return None
    best = lowest_bic(*(own for own in field.asked if own.model.correlated and not own.has_collapsed))
    return best if best and best.n_classes > 1 and best.aic < chosen.aic else None


def _bic_name(field: Field) -> str:
    return "design-adjusted BIC" if field.asked[0].sample.is_complex else "BIC" if field.weighted else "unweighted BIC"


def _choose(field: Field, rule: str) -> _Choice:
    lowest = lowest_bic(*field.asked)
    assert lowest
    if field.sizes[0] > 1:
        # Whether there are classes at all is not for the user's list to decide.
        lowest = lowest_bic(lowest, field.resized(lowest, 1)) or lowest
    if lowest.n_classes == 1 and lowest.model.correlated and field.sizes[-1] > 1 and rule != "bic":
        # A covariance for each class can cost more than far-apart classes gain.
        lowest = lowest_bic(lowest, field.get(lowest.model.changed(n_classes=2, covariance="full-equal"))) or lowest
    reason = (
        f"{lowest.model.label} has the lowest {_bic_name(field)} of the fits that are identified and not degenerate"
    )
    if lowest.has_collapsed:
        return _with_upper_classes(field, _despite_ties(field, lowest, f"{reason}, but has collapsed onto tied values"))
    if rule == "bic":
        return _Choice(lowest, [f"{reason}."])
    start, reasons = with_tails(field, lowest), [f"{reason}."]
    detours: tuple[str, ...] = ()
    if start is not lowest:
        detours += ("outliers",)
        reasons = [
            "Some people are outliers, which distort Gaussian classes, so Student-t models were tried too: "
            f"{start.model.label} has the lowest {_bic_name(field)}. The fit's outliers(data) says who they are."
        ]
    chosen = step_up(field, start)
    if chosen is not start:
        reasons.append(
            f"BIC misses small and overlapping classes, and {chosen.model.label} is recommended: "
            f"its gain is beyond chance, by a bootstrap test of {REPLICATES} replicates wherever that was in doubt."
        )
    tables = PairTables(field, chosen)
    freed = without_overlap(field, chosen, tables)
    pairs = []
    if freed and (freed := step_up(field, freed)).n_classes < chosen.n_classes:
        pairs = [pair for pair in freed.model.dependent if pair not in chosen.model.dependent]
        reasons = [
            f"{freed.model.label} is recommended. Without its pairs the choice would be {chosen.model.label}, whose "
            f"further classes only stand for the overlap of {', '.join(f'{a!r} with {b!r}' for a, b in pairs)}."
        ]
        chosen, detours = freed, (*detours, "overlap")
    for dummies in tables.dummies():
        if dummies.are_complete or any(set(pair) <= set(dummies.names) for pair in pairs):
            reasons.append(
                f"{listing(dummies.names)} never occur together, like dummies of one question. If they are, replace "
                "them by that question as one item."
            )
    return _with_upper_classes(field, _Choice(chosen, reasons, detours))


def _despite_ties(field: Field, lowest: Contender, finding: str) -> _Choice:
    """The choice when the lowest BIC belongs to a fit that sits on the ties of items with few values."""
    finding, coarse, bics = (
        f"{finding}, where BIC rewards spurious classes.",
        lowest.mixture.with_free(()).coarse_items,
        {},
    )
    coarse &= frozenset(lowest.model.continuous or ())
    for size in sorted({1, *(own.n_classes for own in field.asked)}):
        problem = recast(lowest.problem, size, as_categories=coarse)
        if unidentified(problem.mixture, problem.sample.rows) is None:
            found = field.maximum(problem, starts=field.settings.starts)
            if not found.is_degenerate:
                bics[size] = found.bic
    n_classes = min(bics, key=bics.__getitem__) if max(bics, default=1) > 1 else None
    if best := lowest_bic(*(own for own in field.asked if own.n_classes == n_classes)):
        remedy = (
            "So an LCA, which reads the items with few values as categories, chose the number of classes: "
            f"{n_classes}. {best.model.label} is the best profile model with that many."
        )
        return _Choice(best, [finding, remedy], ("ties",), coarse)
    if (best := lowest_bic(*(own for own in field.asked if not own.has_collapsed))) is None:
        return _Choice(lowest, [finding, "Every fit has, so treat the classes with doubt."])
    tied = listing(lowest.mixture.on_bound(lowest.point))
    remedy = (
        f"The items are too few for an LCA to choose instead; {best.model.label} is the best fit that has not. Try "
        f"again without {tied}, or with them as categories."
    )
    return _Choice(best, [finding, remedy])
