"""Are there classes at all? What the contest with the rivals shows, in a sentence."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesmix.data.frames import Name
from bayesmix.errors import in_words
from bayesmix.inference.identification import unidentified
from bayesmix.selection.choosing.contest import CLASSES_MARGIN, Contest, plain_form, ratings
from bayesmix.selection.choosing.look_alikes import beats_look_alikes, has_awkward_margins
from bayesmix.selection.choosing.one_class import needs_its_items, one_class_rivals
from bayesmix.selection.choosing.pool import Contender, ModelPool
from bayesmix.selection.choosing.recast import recast

_BEYOND_THE_GRID, _QUICK_STARTS = 4, 10
_STEPS = "Read the classes as steps on a scale, not as kinds of people."


@dataclass(frozen=True, eq=False)
class Verdict:
    """`evidence` completes the sentence that names the verdict. `is_cut_short` if the grid ended too soon to tell.

    `facts` say how it was reached, for the trail.
    """

    name: str
    evidence: str
    rivals: pd.DataFrame
    is_cut_short: bool = False
    facts: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def sentence(self) -> str:
        return f'The verdict is "{self.name}": {self.evidence}'


def judge(pool: ModelPool, chosen: Contender, classes: Contender | None, as_categories: frozenset[Name]) -> Verdict:
    """`classes` is `chosen` or, if that has one class, the best model with more."""
    as_categories = as_categories or (ratings(chosen) if chosen is classes else frozenset())
    plain, codebook = plain_form(pool, classes or chosen, as_categories), chosen.mixture.codebook
    if codebook.is_structured and chosen is classes and unidentified(plain.mixture, plain.sample.rows):
        return Verdict(
            "unclear", "one person's answers at one time are too few to test for a continuum.", pd.DataFrame()
        )
    judged = (classes or chosen).model
    facts: dict[str, Any] = {"judged": judged.label, "n": plain.sample.n}
    if plain.model != judged:
        shape = {"n_classes": plain.n_classes, "n_items": len(plain.model.items), "family": plain.model.family}
        facts["plain_form"] = shape | {"as_categories": len(as_categories)}

    def clusters_more(df: float) -> bool | None:
        facts["beat_look_alikes"] = found = beats_look_alikes(pool, plain, df)
        return found

    contest = Contest(plain, one_class_rivals(pool, plain)) if needs_its_items(plain) else Contest.against_rivals(plain)
    verdict = _read(pool, contest, chosen, classes, as_categories, clusters_more)
    evidence, facts["is_cut_short"] = verdict.evidence, verdict.is_cut_short
    if codebook.is_structured:
        pooled = in_words(f"{kind}s" for kind in chosen.sample.rows.places)
        largest = in_words(codebook.level_axes)
        facts["where"] = f"in the largest {largest} alone" if codebook.copies else f"with the {pooled} pooled"
        if chosen is classes:
            evidence += f" That was judged {facts['where']}."
    return dataclasses.replace(verdict, evidence=evidence, facts=facts)


def _read(
    pool: ModelPool,
    contest: Contest,
    chosen: Contender,
    classes: Contender | None,
    as_categories: frozenset[Name],
    clusters_more: Callable[[float], bool | None],
) -> Verdict:
    plain, table, groups = contest.plain, contest.table, "profiles" if chosen.model.continuous else "classes"
    if chosen.mixture.codebook.known:
        return Verdict("classes", "they are taken as given, since some people's class is known.", table)
    if classes is None:
        table = table.assign(aic_diff=math.nan, abic_diff=math.nan)
        could_tell = not chosen.model.continuous and len(plain.model.items) > 2 and pool.sizes[-1] > 1
        if could_tell and table["bic"].idxmin() == 0:
            return Verdict("one population", "the data show no classes, since the items are unrelated.", table)
        return Verdict("unclear", "no model with classes could be set against those without.", table)
    label = classes.model.label
    if chosen is not classes:
        return Verdict("one population", f"the data show no {groups}, since {label} gains too little over one.", table)

    label = f"an LCA of the ratings with {plain.n_classes} classes" if as_categories else label
    rival, gaps = contest.rivals[contest.foremost], table.loc[contest.foremost]
    named = f"{rival.name} (whose AIC is {_gap(gaps['aic_diff'])} and aBIC {_gap(gaps['abic_diff'])})"
    if contest.winners.any():
        evidence = f"{label} fits worse than {named}"
        if plain.n_classes == pool.sizes[-1] and (larger := _catches_up(pool, contest)):
            return Verdict("unclear", f"{evidence}, but {larger} {groups} do not. Extend the grid.", table, True)
        more = pool.next_larger(classes)
        if more and plain_form(pool, more, as_categories).aic < table["aic"].min() - CLASSES_MARGIN:
            return Verdict("unclear", f"{evidence}, but {more.model.label} fits better than both by AIC.", table)
        if clusters_more(rival.df):
            doubt = "but the scores cluster more than in data of the same shape without profiles"
            return Verdict("unclear", f"{evidence}, {doubt}. There may be profiles that are not Gaussian.", table)
        if rival.n_traits:
            return Verdict("continuum", f"people differ by degree and not in kind, since {evidence}. {_STEPS}", table)
        return Verdict("one population", f"the data show no {groups}, since {evidence}.", table)
    if contest.close.any():
        evidence = f"there may be no {groups}, since {label} fits about as well as {named}"
        return Verdict("unclear", f"{evidence}. {_STEPS}", table)
    if contest.is_continuous and has_awkward_margins(plain) and clusters_more(rival.df) is False:
        doubt = "but the scores cluster no more than in data with the same ties, bounds and correlations"
        return Verdict("unclear", f"{label} beats {named}, {doubt}. {_STEPS}", table)
    return Verdict("classes", f"{label} beats the models without {groups}, such as {named}.", table)


def _catches_up(pool: ModelPool, contest: Contest) -> int | None:
    """A number of classes just beyond the grid that no rival beats."""
    plain = contest.plain
    for left in reversed(range(_BEYOND_THE_GRID)):
        larger = pool.maximum(recast(plain.problem, plain.n_classes + 1), starts=_QUICK_STARTS)
        if larger.bic >= plain.bic or larger.has_collapsed or larger.is_degenerate:
            break
        if not Contest(larger, contest.rivals).winners.any():
            return larger.n_classes
        # Each further class gains less than the one before.
        if contest.table["aic"].min() < larger.aic - left * (plain.aic - larger.aic):
            break
        plain = larger
    return None


def _gap(difference: float) -> str:
    return f"{abs(difference):,.1f} {'higher' if difference > 0 else 'lower'}"
