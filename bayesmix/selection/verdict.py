"""Are there classes at all? The chosen model is set against rivals that have none."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesmix.data.frames import Name
from bayesmix.families.clusters import linked_sets
from bayesmix.results.criteria import Attained, abic, aic, bic
from bayesmix.selection.field import MOST_PATTERNS, Contender, Field
from bayesmix.selection.recast import recast
from bayesmix.selection.rivals import Rival, Rivals
from bayesmix.selection.step_up import gains_beyond_chance

# Classes must beat every rival by this much in both AIC and aBIC, and a rival must beat them by that much in aBIC.
# BIC would let a rival beat weak true classes.
CLASSES_MARGIN, RIVAL_MARGIN = 4.0, 6.0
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
    rivals = Rivals(plain.problem)
    found = [rivals.with_traits(0), rivals.with_traits(1)] if rivals.columns else rivals.distributions
    table = _table(found, plain)
    winners, close = _wins(table), table[["aic_diff", "abic_diff"]].min(axis=1) <= CLASSES_MARGIN
    # A Gaussian class gains more by chance than a categorical one, so profiles must win on BIC as well.
    close |= (table["bic"] < plain.bic) & (not rivals.columns)
    if plain.n_classes > 2 and len(rivals.columns) >= _LEAST_ITEMS_FOR_TWO_TRAITS and not winners.any():
        table = _table(found := [*found, rivals.with_traits(2)], plain)
        # Two traits mimic weak classes too well to make them unclear, so they count only where they win outright.
        winners, close = (
            _wins(table) & (table["aic_diff"] < -RIVAL_MARGIN),
            close.reindex(table.index, fill_value=False),
        )
    if chosen.mixture.codebook.known:
        return Verdict("classes", "they are taken as given, since some people's class is known.", table)
    if classes is None:
        table[["aic_diff", "abic_diff"]] = math.nan
        return Verdict("unclear", "no model with classes could be set against those without.", table)

    label, groups = classes.model.label, "classes" if rivals.columns else "profiles"
    if chosen is not classes and not (rivals.columns and gains_beyond_chance(field, chosen, classes, penalty=2)):
        return Verdict("one population", f"the data show no {groups}, since {label} gains too little over one.", table)
    usual = np.array([rival.n_traits < 2 for rival in found])
    row = table.loc[next(table.loc[rows, "abic_diff"].idxmin() for rows in (winners, close, usual) if rows.any())]
    against = f"(whose AIC is {_gap(row['aic_diff'])} and aBIC {_gap(row['abic_diff'])})"
    advice = f" {_STEPS}" * (chosen is classes)
    if winners.any():
        evidence = f"{label} fits worse than {row['model']} {against}."
        if found[row.name].n_traits:
            return Verdict("continuum", f"people differ by degree and not in kind, since {evidence}{advice}", table)
        return Verdict("one population", f"the data show no {groups}, since {evidence}", table)
    if close.any():
        evidence = f"there may be no {groups}, since {label} fits about as well as {row['model']} {against}."
        return Verdict("unclear", evidence + advice, table)
    if chosen is not classes:
        return Verdict("unclear", f"{label} gains more than chance would, but too little to be recommended.", table)
    return Verdict("classes", f"{label} beats the models without {groups}, such as {row['model']} {against}.", table)


def _wins(table: pd.DataFrame) -> pd.Series:
    return (table["abic_diff"] < -RIVAL_MARGIN) & (table["aic_diff"] < 0)


def _gap(difference: float) -> str:
    return f"{abs(difference):,.1f} {'higher' if difference > 0 else 'lower'}"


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


def _table(rivals: list[Rival], plain: Contender) -> pd.DataFrame:
    def criteria(own: Rival | Contender) -> dict[str, float]:
        effective = Attained(own.loglik / plain.sample.design_effect, own.n_params, plain.n_effective)
        return {criterion.__name__: criterion(effective) for criterion in (aic, abic, bic)}

    rows = [{"model": own.name, "n": plain.sample.n, "n_params": own.n_params, "loglik": own.loglik} for own in rivals]
    table = pd.DataFrame(rows).join(pd.DataFrame(map(criteria, rivals)))
    return table.assign(**{f"{name}_diff": table[name] - criteria(plain)[name] for name in ("aic", "abic")})
