"""Are there classes at all? The chosen model is set against rivals that have none."""

import dataclasses
import math
from dataclasses import dataclass

import pandas as pd

from bayesmix.data.frames import Name
from bayesmix.families.clusters import linked_sets
from bayesmix.results.criteria import Attained, design_bic
from bayesmix.selection.field import MOST_PATTERNS, Contender, Field
from bayesmix.selection.recast import recast
from bayesmix.selection.rivals import Rival, Rivals

# By how much in AIC the classes, or a rival, must win. BIC would let a rival beat weak true classes.
CLASSES_MARGIN, RIVAL_MARGIN = 4.0, 6.0
# A trait that is not there still gains about 2 for each of its parameters.
_CHANCE_EACH = 2.4
_MOST_CELLS, _LEAST_PATTERNS = 1_000_000, 2000
_LEAST_ITEMS_FOR_TWO_TRAITS = 6
_STEPS = "Read the classes as steps on a scale, not as kinds of people."


@dataclass(frozen=True, eq=False)
class Verdict:
    """`evidence` completes the sentence that names the verdict."""

    name: str
    evidence: str
    rivals: pd.DataFrame

    @property
    def sentence(self) -> str:
        return f'The verdict is "{self.name}": {self.evidence}'


def judge(field: Field, chosen: Contender, classes: Contender | None, as_categories: frozenset[Name]) -> Verdict:
    """`classes` is `chosen` or, if that has one class, the best model with more."""
    plain = _plain(field, classes or chosen, as_categories)
    rivals, label = Rivals(plain.problem), (classes or chosen).model.label
    found = [rivals.with_traits(0), rivals.with_traits(1)] if rivals.columns else rivals.distributions
    best, simplest = min(found, key=lambda rival: rival.aic), found[0]
    # Two traits mimic weak classes too well to make them unclear, so they count only where they win outright.
    is_worth_two = plain.n_classes > 2 and len(rivals.columns) >= _LEAST_ITEMS_FOR_TWO_TRAITS
    if is_worth_two and plain.aic < best.aic + RIVAL_MARGIN:
        found.append(rivals.with_traits(2))
        best = found[-1] if found[-1].aic < plain.aic - RIVAL_MARGIN else best
    table, lead = _table(found, plain, label if classes else None), best.aic - plain.aic
    groups = "classes" if rivals.columns else "profiles"

    if chosen.mixture.codebook.known:
        return Verdict("classes", "they are taken as given, since some people's class is known.", table)
    beyond_chance = _CHANCE_EACH * (best.n_params - simplest.n_params) + RIVAL_MARGIN
    has_trait = best.n_traits > 0 and (chosen is classes or simplest.deviance - best.deviance > beyond_chance)
    if classes is None:
        return Verdict("unclear", "no model with classes could be set against those without.", table)
    if chosen is not classes and not has_trait:
        evidence = f"the data show no {groups}, since {label} does not gain enough over one class."
        return Verdict("one population", evidence, table)
    if lead > CLASSES_MARGIN and chosen is classes:
        evidence = f"{label} fits better than any model without {groups}; it beats {best.name} by {lead:.1f} in AIC."
        return Verdict("classes", evidence, table)
    if lead > -RIVAL_MARGIN:
        gap = f"{abs(lead):.1f} {'higher' if lead > 0 else 'lower'}"
        evidence = f"there may be no {groups}, since {best.name} fits about as well as {label} (its AIC is {gap})."
        return Verdict("unclear", f"{evidence} {_STEPS}" if chosen is classes else evidence, table)
    evidence = (
        f"{best.name} fit{'s' * (best.n_traits == 1 or not rivals.columns)} better than {label}, by {-lead:.1f} in AIC"
    )
    if has_trait:
        advice = f" {_STEPS}" * (chosen is classes)
        return Verdict("continuum", f"people differ by degree, since {evidence}.{advice}", table)
    return Verdict("one population", f"the data show no {groups}, since {evidence}.", table)


def _plain(field: Field, contender: Contender, as_categories: frozenset[Name]) -> Contender:
    """The model without what the rivals lack: covariates, constraints, and all but one of any overlapping items."""
    model, names = contender.model, contender.mixture.codebook.names
    leave_out = {name for linked in linked_sets(names, model.dependent) for name in linked[1:]}
    common = contender.mixture.assumptions.common
    leave_out |= common if len(common) < len(names) else set()
    most = min(MOST_PATTERNS, max(_LEAST_PATTERNS, _MOST_CELLS // len(names)))
    problem = dataclasses.replace(contender.problem, sample=field.subsample(contender.sample, most))
    codebook = contender.mixture.codebook
    if common or leave_out or as_categories or model.fixed or codebook.variables or codebook.known:
        return field.maximum(recast(problem, model.n_classes, leave_out=leave_out, as_categories=as_categories))
    return contender if problem.sample is contender.sample else field.maximum(problem, contender.point, starts=1)


def _table(rivals: list[Rival], plain: Contender, label: str | None) -> pd.DataFrame:
    sample = plain.sample
    rows = [
        {
            "model": rival.name,
            "n": sample.n,
            "n_params": rival.n_params,
            "loglik": rival.loglik,
            "aic": rival.aic,
            "bic": design_bic(Attained(rival.loglik, rival.n_params, sample.n, 0, sample.design_effect)),
            "aic_diff": math.nan if label is None else rival.aic - plain.aic,
        }
        for rival in rivals
    ]
    return pd.DataFrame(rows)
