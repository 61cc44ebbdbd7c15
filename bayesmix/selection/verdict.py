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
_NARROW = 20.0
_MOST_CELLS, _LEAST_PATTERNS = 1_000_000, 2000
_LEAST_ITEMS_FOR_TWO_TRAITS = 6
_BEYOND_THE_GRID, _QUICK_STARTS = 4, 10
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
    found = [rivals.with_traits(0), rivals.with_traits(1)] if rivals.columns else list(rivals.distributions)
    is_worth_two = plain.n_classes > 2 and len(rivals.columns) >= _LEAST_ITEMS_FOR_TWO_TRAITS
    if is_worth_two and not _winners(found, plain).any():
        found.append(rivals.with_traits(2))
    table, winners, groups = _table(found, plain), _winners(found, plain), "classes" if rivals.columns else "profiles"
    if chosen.mixture.codebook.known:
        return Verdict("classes", "they are taken as given, since some people's class is known.", table)
    if classes is None:
        table[["aic_diff", "abic_diff"]] = math.nan
        if len(rivals.columns) > 2 and field.sizes[-1] > 1 and table["bic"].idxmin() == 0:
            return Verdict("one population", "the data show no classes, since the items are unrelated.", table)
        return Verdict("unclear", "no model with classes could be set against those without.", table)
    label = classes.model.label
    if chosen is not classes and not (rivals.columns and _is_hinted(field, classes)):
        return Verdict("one population", f"the data show no {groups}, since {label} gains too little over one.", table)

    # Two traits mimic weak classes too well to make them unclear.
    usual = np.array([rival.n_traits < 2 for rival in found])
    close = usual & (table[["aic_diff", "abic_diff"]].min(axis=1) <= CLASSES_MARGIN)
    # A Gaussian class gains more by chance than a categorical one, so a narrow win must hold in BIC as well.
    close |= (table["bic"] < plain.bic) & (table["aic_diff"] < _NARROW) & (not rivals.columns)
    at = next(table.loc[rows, "abic_diff"].idxmin() for rows in (winners, close, usual) if rows.any())
    rival = (
        f"{found[at].name} (whose AIC is {_gap(table.at[at, 'aic_diff'])} and aBIC {_gap(table.at[at, 'abic_diff'])})"
    )
    advice = f" {_STEPS}" * (chosen is classes)
    if winners.any():
        evidence = f"{label} fits worse than {rival}"
        if plain.n_classes == field.sizes[-1] and (larger := _catches_up(field, plain, found)):
            return Verdict("unclear", f"{evidence}, but {larger} {groups} do not. Extend the grid.", table)
        if found[at].n_traits:
            return Verdict("continuum", f"people differ by degree and not in kind, since {evidence}.{advice}", table)
        return Verdict("one population", f"the data show no {groups}, since {evidence}.", table)
    if close.any():
        return Verdict(
            "unclear", f"there may be no {groups}, since {label} fits about as well as {rival}.{advice}", table
        )
    if chosen is not classes:
        return Verdict("unclear", f"{label} gains more than chance would, but too little to be recommended.", table)
    return Verdict("classes", f"{label} beats the models without {groups}, such as {rival}.", table)


def _is_hinted(field: Field, classes: Contender) -> bool:
    """Whether classes that aBIC turned down still gain more than chance would."""
    single = field.resized(classes, 1)
    return single is not None and gains_beyond_chance(field, single, classes, penalty=2)


def _winners(rivals: list[Rival], plain: Contender) -> pd.Series:
    table = _table(rivals, plain)
    # A second trait is a second chance to win, so its margin is doubled.
    margins = np.array([RIVAL_MARGIN * max(rival.n_traits, 1) for rival in rivals])
    # In a small sample aBIC hardly charges for parameters, so the costlier rival needs that margin in AIC too.
    return (table["abic_diff"] < -margins) & (table["aic_diff"] < -margins * (table["n_params"] > plain.n_params))


def _catches_up(field: Field, plain: Contender, rivals: list[Rival]) -> int | None:
    """A number of classes just beyond the grid that no rival beats."""
    for left in reversed(range(_BEYOND_THE_GRID)):
        larger = field.maximum(recast(plain.problem, plain.n_classes + 1), starts=_QUICK_STARTS)
        if (
            larger.bic >= plain.bic
            or larger.has_collapsed
            or larger.mixture.is_degenerate(larger.point, larger.sample.n)
        ):
            break
        if not _winners(rivals, larger).any():
            return larger.n_classes
        # Each further class gains less than the one before.
        if min(rival.aic for rival in rivals) < larger.aic - left * (plain.aic - larger.aic):
            break
        plain = larger
    return None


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
    return contender if problem.sample is contender.sample else field.maximum(problem, contender.point, starts=0)


def _table(rivals: list[Rival], plain: Contender) -> pd.DataFrame:
    def criteria(own: Rival | Contender) -> dict[str, float]:
        effective = Attained(own.loglik / plain.sample.design_effect, own.n_params, plain.n_effective)
        return {criterion.__name__: criterion(effective) for criterion in (aic, abic, bic)}

    rows = [{"model": own.name, "n": plain.sample.n, "n_params": own.n_params, "loglik": own.loglik} for own in rivals]
    table = pd.DataFrame(rows).join(pd.DataFrame(map(criteria, rivals)))
    return table.assign(**{f"{name}_diff": table[name] - criteria(plain)[name] for name in ("aic", "abic")})
