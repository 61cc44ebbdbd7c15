"""Which model to recommend, and the trail of moves that led to it."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from bayesmix.errors import Attempts
from bayesmix.fitting.problem import Problem
from bayesmix.inference.settings import Settings
from bayesmix.models import Mixed, Model
from bayesmix.selection.choosing import forms
from bayesmix.selection.choosing.judging import Judgement, judge
from bayesmix.selection.choosing.policy import POLICY
from bayesmix.selection.choosing.pool import Contender, ModelPool, lowest_bic
from bayesmix.selection.choosing.trail import Move, Trail
from bayesmix.selection.choosing.verdict import Verdict, facts_of, state
from bayesmix.selection.choosing.weighting import are_informative
from bayesmix.selection.comparing.candidates import Candidate

DEFAULT_RULE = "evidence"
RULES = (DEFAULT_RULE, "bic")
NONE_ELIGIBLE = "No model can be recommended: each is unidentified or degenerate, or failed."


@dataclass(frozen=True, eq=False)
class Recommendation:
    """`model` may be one that was not asked for. Where there is none, `why_none` says why.

    There is no verdict without an eligible fit, or if reaching one failed.
    """

    rule: str
    model: Model | None
    trail: Trail = ()
    verdict: Verdict | None = None
    plausible: range = range(0)
    why_none: str = ""


@dataclass(frozen=True, eq=False)
class _Choice:
    """`fit` is the last that was chosen; `model` is its own, or a form of it that has yet to be fitted."""

    fit: Contender
    model: Model
    trail: Trail = ()

    def then(self, rule: str, to: Contender | None = None, **facts: Any) -> "_Choice":
        """After a rule has moved the choice `to` a model, or has left it where it was."""
        move = Move(rule, to.model.label if to else None, facts)
        return _Choice(to or self.fit, to.model if to else self.model, (*self.trail, move))


def recommend(
    candidates: list[Candidate],
    prepare: Callable[[Model], Problem],
    settings: Settings,
    rule: str,
    n_jobs: int | None,
    attempt: Attempts,
) -> Recommendation:
    pool = ModelPool(candidates, prepare, settings, n_jobs)
    if not pool.asked:
        return Recommendation(rule, None, why_none=NONE_ELIGIBLE)
    judged_in, judgement, moves = _judge(pool, prepare, attempt)
    if rule == "bic" or judgement is None:
        choice = _by_bic(pool, moves[-1:])
    else:
        choice = _by_judgement(judged_in, judgement, moves)
    size = choice.model.n_classes
    if judgement is None:
        return Recommendation(rule, choice.model, choice.trail, None, range(size, size + 1))
    verdict = state(judged_in, judgement, choice.model, attempt)
    return Recommendation(rule, choice.model, choice.trail, verdict, _plausible(pool, judgement, size))


def _judge(
    pool: ModelPool, prepare: Callable[[Model], Problem], attempt: Attempts
) -> tuple[ModelPool, Judgement | None, Trail]:
    """Without the sampling weights if they say nothing of the classes, which is more precise."""
    sample, moves, title = pool.asked[0].sample, list[Move](), "Fitting the models without classes"
    if sample.is_weighted:
        unweighted = ModelPool(pool.candidates, prepare, pool.settings, pool.n_jobs, weighted=False)
        if unweighted.asked:
            if (judgement := attempt(title, judge, unweighted)) is None:
                return pool, None, (Move("no verdict"),)
            fit = forms.best_asked(unweighted, judgement.n_classes) or _lowest(unweighted)
            if not are_informative(fit, sample):
                return unweighted, judgement, (Move("weights"), Move("verdict", None, facts_of(judgement)))
            moves.append(Move("informative weights"))
    if (judgement := attempt(title, judge, pool)) is None:
        return pool, None, (Move("no verdict"),)
    return pool, judgement, (*moves, Move("verdict", None, facts_of(judgement)))


def _lowest(pool: ModelPool) -> Contender:
    """By BIC, with at least as many classes as were asked for."""
    return lowest_bic(*(fit for fit in pool.asked if fit.n_classes >= pool.sizes[0])) or pool.asked[0]


def _by_bic(pool: ModelPool, trail: Trail) -> _Choice:
    best = _lowest(pool)
    if best.has_collapsed:
        sound = (fit for fit in pool.asked if fit.n_classes >= pool.sizes[0] and not fit.has_collapsed)
        best = lowest_bic(*sound) or best
    facts = {"criterion": _bic_name(pool), "is_restricted": _lowest(pool) is not lowest_bic(*pool.asked)}
    return _with_ties(pool, _Choice(best, best.model, trail).then("lowest BIC", best, **facts))


def _by_judgement(pool: ModelPool, judgement: Judgement, trail: Trail) -> _Choice:
    if (choice := _sized(pool, judgement, trail)) is None:
        return _by_bic(pool, trail)
    choice = _in_its_best_form(pool, _with_upper_classes(pool, choice), judgement)
    return _with_advice(_with_ties(pool, choice), judgement)


def _with_ties(pool: ModelPool, choice: _Choice) -> _Choice:
    if not (lowest := _lowest(pool)).has_collapsed:
        return choice
    return choice.then("ties", tied=lowest.mixture.on_bound(lowest.point), has_collapsed=choice.fit.has_collapsed)


def _bic_name(pool: ModelPool) -> str:
    if pool.asked[0].sample.is_complex:
        return "design-adjusted BIC"
    return "BIC" if pool.weighted else "unweighted BIC"


def _sized(pool: ModelPool, judgement: Judgement, trail: Trail) -> _Choice | None:
    """The best model with the judged number of classes or, failing that, with the best number that can be had."""
    wanted, ranked = judgement.n_classes, [size for size in judgement.sizes if size > 1]
    by_distance = sorted(pool.sizes, key=lambda size: abs(size - wanted))
    for size in dict.fromkeys([wanted, *ranked, *by_distance]):
        if size not in pool.sizes:
            continue
        if fit := forms.best_asked(pool, size) or _best_form(pool, judgement, size):
            n_models = sum(each.n_classes == size for each in pool.asked)
            facts = {"n_classes": size, "wanted": wanted, "was_asked": wanted in pool.sizes, "n_models": n_models}
            return _Choice(fit, fit.model, trail).then("classes", fit, **facts, criterion=_bic_name(pool))
    return None


def _best_form(pool: ModelPool, judgement: Judgement, size: int) -> Contender | None:
    if judgement.space is None:
        return judgement.sizes.get(size)
    if judgement.over_waves and judgement.over_waves.n_classes == size:
        return judgement.over_waves
    return forms.best_density(pool, size, judgement.form_with(size)) if judgement.space.answers.binned else None


def _with_upper_classes(pool: ModelPool, choice: _Choice) -> _Choice:
    """The number of upper classes is a question about the schools, so BIC counts those (Lukociene et al. 2010)."""
    chosen = choice.fit
    if chosen.model.nested_in is None or chosen.n_classes == 1:
        return choice
    counts = sorted({each.model.upper_classes or 1 for each in pool.candidates if each.model.n_classes > 1})
    tried = list(filter(None, (pool.get(chosen.model.changed(upper_classes=count)) for count in counts)))
    n_units = len(chosen.sample.units)
    best = min(tried, key=lambda fit: fit.deviance + fit.n_params * math.log(n_units), default=chosen)
    if len(counts) == 1 and best is chosen:
        return choice
    facts = {"n_units": n_units, "column": chosen.model.nested_in, "tried": counts}
    return choice.then("upper classes", best, **facts, is_most_tried=best.model.upper_classes == counts[-1])


def _in_its_best_form(pool: ModelPool, choice: _Choice, judgement: Judgement) -> _Choice:
    """With what the user did not ask for, where that fits clearly better."""
    asked, size, space = choice.fit, choice.fit.n_classes, judgement.space
    stated = [each.model for each in pool.candidates if each.model.n_classes == size and not each.added]
    if stated and not any(fit.n_classes == size for fit in pool.asked):
        # No model that was asked for is usable, so the choice is a form already.
        facts: dict[str, Any] = {"replaced": None, **forms.differences(asked.model, stated[0])}
        return choice.then("form", asked, **facts)
    fit, model, lead = asked, None, 0.0
    if space is None or space.answers.binned or judgement.over_waves:
        found = _best_form(pool, judgement, size)
        if found and found not in pool.asked:
            # The form may have been found with another number of upper classes than has since been chosen.
            found = pool.get(found.model.changed(upper_classes=asked.model.upper_classes))
        if found and found not in pool.asked:
            lead = asked.hq - found.hq if space else asked.bic - found.bic
            if lead > 0 or asked.has_collapsed:
                fit, model = found, found.model
    elif (winner := judgement.sizes.get(size)) and (size >= judgement.n_classes or not winner.model.traits):
        # With too few classes a trait would stand for the others. The contest has measured the lead already.
        plain = space.get(space.answers.model(space.answers.ordered, asked.model.dependent).changed(n_classes=size))
        form = space.get(cast(Mixed, winner.model).changed(located=False))
        lead = _inflated(plain, winner).hq - _inflated(form, winner).hq if plain and form else 0.0
        model = forms.like(asked.model, winner.model) if lead > POLICY.unasked_charge else None
    if model is not None:
        model = model.changed(upper_classes=asked.model.upper_classes)
    if model is None or model == asked.model or not pool.allows(model):
        return choice
    # The likelihood of a collapsed fit is no measure.
    facts = {"replaced": None if asked.has_collapsed else asked.model.label, "criterion": "HQ" if space else "BIC"}
    facts |= {"lead": lead, **forms.differences(model, asked.model)}
    return _Choice(fit, model, (*choice.trail, Move("form", model.label, facts)))


def _inflated(fit: Contender, like: Contender) -> Contender:
    return dataclasses.replace(fit, inflation=like.inflation)


def _with_advice(choice: _Choice, judgement: Judgement) -> _Choice:
    if (space := judgement.space) is None:
        return choice
    found = judgement.winner.dependent if judgement.winner else ()
    numbers = [list(pair) for pair in found if set(pair) & set(space.answers.binned)]
    if numbers and not choice.model.correlated:
        are_scores = all(set(pair) <= set(choice.model.continuous or ()) for pair in numbers)
        can_correlate = are_scores and choice.model.can_correlate
        choice = choice.then("overlapping numbers", pairs=numbers, can_correlate=can_correlate)
    for dummies in space.pair_tables.dummies():
        if dummies.are_complete or any(set(pair) <= set(dummies.names) for pair in choice.model.dependent):
            choice = choice.then("dummies", items=list(dummies.names))
    return choice


def _plausible(pool: ModelPool, judgement: Judgement, recommended: int) -> range:
    if judgement.verdict == "one population":
        return range(1, 2)
    sizes, standings = [recommended, judgement.n_classes], judgement.standings
    if judgement.ranks_sizes and judgement.sizes:
        scores = {size: standings.score(fit) for size, fit in judgement.sizes.items()}
        sizes += [size for size, score in scores.items() if score < min(scores.values()) + POLICY.plausible]
    else:
        sizes += [fit.n_classes for fit in standings.fits if judgement.verdict != "classes"]
    fewest = min(2, recommended) if judgement.verdict == "classes" else 1
    return range(max(min(sizes), fewest), max(min(max(sizes), pool.sizes[-1]), recommended) + 1)
