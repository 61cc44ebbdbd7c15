"""What a printed fit says: the caveats of its estimates, and its tables in their order."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from bayesmix.display import Section
from bayesmix.inference.unselected import UNSELECTED
from bayesmix.results import tables

if TYPE_CHECKING:
    from bayesmix.results.fit import Fit

_MOST_PAIRS = 66


def caveats(fit: "Fit") -> Iterator[str]:
    mixture, codebook = fit.mixture, fit.mixture.codebook
    if not fit.has_intervals:
        yield "This EM fit has point estimates only: it is too large for standard errors, or was saved without them."
    elif fit.model.select_items:
        yield "Intervals are conditional on the selection of items."
    if fit.draws and UNSELECTED in fit.draws.stats:
        yield (
            "Scoring treats unselected items as common to all classes; their profiles come from a second run with "
            "every item free."
        )
    if fit.lacks_unselected:
        yield (
            "Unselected items show their overall values, with no intervals: the classes may still differ a little "
            "on them."
        )
    if fit.model.n_classes > 1 and len(codebook.copies) == len(codebook.names):
        yield "Every item is free, so classes are matched only by likeness, and need not mean the same throughout."
    if mixture.items.predictor:
        yield "Profiles are those of people with average covariates."
    if mixture.assumptions.traits.count and not mixture.curves:
        yield "Profiles are averaged over the traits."
    if not fit.has_built_likelihood:
        yield (
            "The changes in PyMC bear on people's answers or classes, so the shares and profiles are parameters of "
            "the changed model, and need not describe the people of a class."
        )
    if fit.is_changed and math.isnan(fit.criteria["loo"]) and not math.isnan(fit.criteria["pareto_k"]):
        yield (
            "LOO and WAIC are left out: they are unreliable where each person's own effect is sampled, not "
            "integrated out."
        )


def sections(fit: "Fit") -> list[Section]:
    head = f"{fit.label}, fitted by {fit.method.upper()} ({fit.engine} engine, seed {fit.settings.seed})."
    shown: list[Section] = [" ".join([head, *fit.caveats]), *fit.data_summary.sections()]
    shown += [fit.averaged("Class shares"), tables.without_blanks(fit.shares), *fit.structure_sections()]
    if fit.mixture.curves:
        shown += [part for titled in fit.curve_tables().values() for part in titled.sections()]
    elif len(fit.classes) > 1:
        shown.append("\n".join(f"Class {name} is marked by {marks}." for name, marks in fit.marks.items()))
    profiles = fit.without_complements(fit.profiles_by_copy)
    shown += [fit.profiles_title, tables.wide(profiles, "class", fit.are_answers(profiles))]
    if np.any(profiles.get("boundary", False)):
        shown.append(tables.ON_BOUNDARY)
    if fit.has_correlations and math.comb(len(fit.mixture.codebook.continuous), 2) <= _MOST_PAIRS:
        shown += ["Correlations within a class", tables.wide(fit.correlations, "class", False)]
    shown += fit.regression_sections()
    for name, table in fit.listings.items():
        shown += [tables.LISTING_TITLES.get(name, name), tables.without_blanks(table)]
    if fit.model.select_items:
        shown += ["Item relevance", fit.relevance]
    return [*shown, *fit.diagnostics.sections()]
