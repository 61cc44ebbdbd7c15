"""Which model to recommend, and the sentences that say why."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesmix.data.codebook import Codebook
from bayesmix.data.items import CategoricalItem
from bayesmix.data.sample import Rows
from bayesmix.families.mixture import Mixture
from bayesmix.inference.em import maximise
from bayesmix.inference.identification import unidentified
from bayesmix.inference.settings import Settings
from bayesmix.models import Model
from bayesmix.results.criteria import Evidence, design_bic
from bayesmix.results.estimate import Problem
from bayesmix.results.fit import Fit
from bayesmix.selection.candidates import Candidate

# A BIC difference below this is, by Raftery's (1995) scale, not worth more than a mention.
_AS_GOOD = 2.0


@dataclass(frozen=True)
class Recommendation:
    position: int | None
    reasons: list[str]


def is_one_gaussian(model: Model) -> bool:
    """Whether a model is the single correlated Gaussian that profiles have to beat."""
    return bool(model.continuous) and model.n_classes == 1 and model.correlated


def eligible(candidates: list[Candidate]) -> dict[int, Fit]:
    """The fits that may be recommended: identified, not degenerate, and of the same data as the first."""
    fitted = [candidate for candidate in candidates if candidate.fit]
    return {
        position: fit
        for position, candidate in enumerate(candidates)
        if (fit := candidate.fit) and candidate.evidence == fitted[0].evidence
        if fit.diagnostics.identified and not fit.diagnostics.degenerate
    }


def recommend(candidates: list[Candidate], settings: Settings) -> Recommendation:
    fits = eligible(candidates)
    if not fits:
        return Recommendation(
            None, ["No model can be recommended: each is unidentified or degenerate, or failed."]
        )
    weighted = "design_bic" in next(iter(fits.values())).criteria
    name = "design-adjusted BIC" if weighted else "BIC"
    # Rounding lets the first of two forms of the same model win, such as all structures at K = 1.
    scores = {
        position: round(fit.criteria["design_bic" if weighted else "bic"], 6)
        for position, fit in fits.items()
    }

    def lowest(allowed: Callable[[Fit], bool]) -> int:
        return min((position for position in fits if allowed(fits[position])), key=scores.__getitem__)

    best = lowest(lambda fit: True)
    label = fits[best].model.label
    reasons = [f"{label} has the lowest {name} of the fits that are identified and not degenerate."]
    problem = candidates[best].problem
    if problem and fits[best].mixture.on_bound(fits[best].maximum):
        sizes = sorted({fit.model.n_classes for fit in fits.values()})
        n_classes = _classes_by_lca(problem, sizes, settings)
        if n_classes is not None:
            best = lowest(lambda fit: fit.model.n_classes == n_classes)
            reasons = [
                f"{label} has the lowest {name}, but has collapsed onto tied values, where BIC rewards spurious "
                f"classes. The items have few values, so an LCA of them chose the number of classes: {n_classes}. "
                f"{fits[best].model.label} is the best profile model with that many."
            ]
    guards = [position for position in fits if is_one_gaussian(candidates[position].model)]
    if guards and scores[guards[0]] < scores[best]:
        best = guards[0]
        reasons.append(f"One correlated Gaussian, {fits[best].model.label}, has a lower {name} still.")
    if guards and fits[best].model.n_classes == 1:
        reasons.append("The data show no profiles beyond what correlation between the items explains.")
    elif guards and scores[guards[0]] - scores[best] < _AS_GOOD:
        reasons.append(
            "One correlated Gaussian fits about as well, so the profiles may only reflect correlation."
        )
    return Recommendation(best, reasons + _limits(candidates, fits, best))


def _limits(candidates: list[Candidate], fits: dict[int, Fit], best: int) -> list[str]:
    asked = {candidate.model.n_classes for candidate in candidates if not candidate.added}
    n_classes, sentences = fits[best].model.n_classes, []
    if n_classes == max(asked) and len(asked) > 1:
        sentences.append(
            f"K = {n_classes} is the largest tried, so more classes may fit better: extend the grid."
        )
    if left_out := [
        candidate.model.label for position, candidate in enumerate(candidates) if position not in fits
    ]:
        sentences.append(f"Left out, for the reasons under problems: {', '.join(left_out)}.")
    return sentences


def _classes_by_lca(problem: Problem, sizes: list[int], settings: Settings) -> int | None:
    """The K with the lowest BIC when every value of a continuous item is read as a category."""
    codebook, sample = problem.mixture.codebook, problem.sample
    items, columns = list(codebook.categorical), [sample.rows.codes]
    for item, scores in zip(codebook.continuous, sample.rows.scores.T):
        codes, values = pd.factorize(scores, sort=True)
        items.append(CategoricalItem(item.name, tuple(range(len(values)))))
        columns.append(codes[:, None].astype(np.int8))
    rows = Rows(np.hstack(columns), np.empty((len(sample), 0)), sample.rows.design)
    scores = {}
    for n_classes in sizes:
        mixture = Mixture(
            n_classes, Codebook(tuple(items), (), codebook.design), problem.mixture.priors, None
        )
        if unidentified(mixture, rows) is None:
            maximum = maximise(
                mixture, dataclasses.replace(sample, rows=rows), starts=settings.starts, seed=settings.seed
            )
            scores[n_classes] = design_bic(
                Evidence(maximum.loglik, mixture.n_params, sample.n, 0, sample.design_effect)
            )
    return min(scores, key=scores.__getitem__, default=None)
