"""A judgement as it is told: one sentence, the models that were considered, and the figure's counts."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesmix.errors import Attempts
from bayesmix.fitting.problem import Problem
from bayesmix.models import Model
from bayesmix.selection.choosing.evidence import along_the_axis
from bayesmix.selection.choosing.forms import as_rival
from bayesmix.selection.choosing.judging import Judgement
from bayesmix.selection.choosing.policy import POLICY
from bayesmix.selection.choosing.pool import ModelPool
from bayesmix.selection.choosing.standings import in_plain_words


@dataclass(frozen=True, eq=False)
class Verdict:
    """`grounds` completes the sentence that names the verdict. `rival` is the best model without classes."""

    name: str
    grounds: str
    considered: pd.DataFrame
    evidence: pd.DataFrame
    rival: Problem | None

    @property
    def sentence(self) -> str:
        return f'The verdict is "{self.name}": {self.grounds}'


def state(pool: ModelPool, judgement: Judgement, recommended: Model, attempt: Attempts) -> Verdict:
    standings, rival = judgement.standings, None
    considered = standings.table(lambda model: _name(judgement, model))
    if standings.rival:
        rival = as_rival(recommended, standings.rival.model) if judgement.basis == "plain" else standings.rival.model
    evidence = attempt("The figure of the evidence", along_the_axis, standings, pool.settings.seed)
    problem = pool.prepared(rival) if rival else None
    grounds = _grounds(judgement.verdict, facts_of(judgement), "profiles" if recommended.continuous else "classes")
    return Verdict(judgement.verdict, grounds, considered, pd.DataFrame() if evidence is None else evidence, problem)


def facts_of(judgement: Judgement) -> dict[str, Any]:
    """What the trail keeps of it."""
    standings = judgement.standings
    facts = judgement.facts | {"basis": judgement.basis, "criterion": standings.criterion}
    facts |= {"n_classes": judgement.n_classes, "n_models": len(standings.fits)}
    if standings.classes and standings.rival:
        facts |= {"rival": _name(judgement, standings.rival.model), "lead": standings.lead}
        facts["aic_favours_classes"] = standings.aic_favours_classes
    scores = {size: standings.score(fit) for size, fit in judgement.sizes.items() if size > 1}
    if judgement.ranks_sizes and len(scores) > 1 and next(iter(scores)) == judgement.n_classes:
        (_, best), (size, second), *_ = scores.items()
        facts |= {"runner_up": size, "runner_up_behind": second - best}
        facts["is_without_traits"] = judgement.basis == "plain" and judgement.verdict == "continuum"
    return facts


def _name(judgement: Judgement, model: Model) -> str:
    return in_plain_words(model) if judgement.basis == "plain" and judgement.space else model.label


def _grounds(verdict: str, facts: dict[str, Any], groups: str) -> str:
    match facts["basis"]:
        case "known":
            return "they are taken as given, since some people's class is known."
        case "gaps":
            return f"the people fall into at least {facts['n_apart']} {groups}, with hardly anyone between them."
        case "too few":
            return f"with fewer than three items, {groups} cannot be told from the shape of one distribution."
    if "lead" not in facts:
        return f"no model with {groups} could be set against one without."
    if facts.get("by_bic") == "identification" and verdict != "classes":
        return "one person's answers at one time are too few to test for a continuum."
    size, rival = f"{abs(facts['lead']):,.1f} in {facts['criterion']}", facts["rival"]
    where = f" That was judged {facts['where']}." if facts.get("where") else ""
    if verdict == "classes":
        return f"{groups} fit better than any model without them, by {size}. The closest is {rival}.{where}"
    if verdict == "unclear" and facts["basis"] != "scores" and -facts["lead"] >= POLICY.rival_margin:
        doubt = f"AIC prefers {groups}"
        if not facts["aic_favours_classes"]:
            doubt = f"{groups} with a trait inside fit almost as well"
        return f"the best model without {groups}, {rival}, leads by {size}, but {doubt}.{where}"
    if verdict == "unclear":
        side = "ahead" if facts["lead"] < 0 else "behind"
        return f"{groups} fit about as well as the best model without them, {rival}, which is {size} {side}.{where}"
    found = f"the best model, {rival}, has none, and leads by {size}"
    if verdict == "continuum":
        return f"people differ by degree. Any {groups} are a summary and not kinds of people, since {found}.{where}"
    return f"the data show no {groups}, since {found}.{where}"
