"""Which model to recommend, and the sentences that say why."""

from collections.abc import Callable
from dataclasses import dataclass

from bayesmix.errors import listing
from bayesmix.fitting.problem import Problem
from bayesmix.inference.em import maximise
from bayesmix.inference.identification import unidentified
from bayesmix.inference.settings import Settings
from bayesmix.models import Model
from bayesmix.results.criteria import Attained, design_bic
from bayesmix.results.fit import Fit
from bayesmix.selection.candidates import Candidate
from bayesmix.selection.coarse import as_categories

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


def _score(fit: Fit) -> float:
    # Rounding lets the first of two forms of one model win, such as all structures at K = 1.
    return round(float(fit.criteria.get("design_bic", fit.criteria["bic"])), 6)


def _lowest(fits: dict[int, Fit], allowed: Callable[[Fit], bool]) -> int | None:
    return min(
        (position for position in fits if allowed(fits[position])),
        key=lambda at: _score(fits[at]),
        default=None,
    )


def _has_collapsed(fit: Fit) -> bool:
    return fit.model.n_classes > 1 and bool(fit.mixture.on_bound(fit.point))


def recommend(candidates: list[Candidate], settings: Settings) -> Recommendation:
    fits = eligible(candidates)
    best = _lowest(fits, lambda fit: True)
    if best is None:
        return Recommendation(None, ["No model can be recommended: each is unidentified or degenerate, or failed."])
    name = "design-adjusted BIC" if "design_bic" in fits[best].criteria else "BIC"
    reason = f"{fits[best].model.label} has the lowest {name} of the fits that are identified and not degenerate."
    if (problem := candidates[best].problem) and _has_collapsed(fits[best]):
        best, remedy = _despite_ties(fits, best, problem, settings)
        reason = f"{reason[:-1]}, but has collapsed onto tied values, where BIC rewards spurious classes. {remedy}"
    # An unidentified Gaussian still has its maximised likelihood, so it can veto profiles.
    gaussian = next(
        (c.fit for c in candidates if is_one_gaussian(c.model) and c.evidence == candidates[best].evidence),
        None,
    )
    if gaussian and _score(gaussian) < _score(fits[best]) and fits[best].model.n_classes > 1:
        reason += f" But one correlated Gaussian has a lower {name} than {fits[best].model.label}."
        if (best := _lowest(fits, lambda fit: fit.model.n_classes == 1)) is None:
            return Recommendation(None, [f"No model can be recommended. {reason}"])
    return Recommendation(
        best,
        [reason, *_against_one_gaussian(candidates, fits[best], gaussian), *_limits(candidates, fits, best)],
    )


def _despite_ties(fits: dict[int, Fit], lowest: int, problem: Problem, settings: Settings) -> tuple[int, str]:
    """The choice when the lowest BIC belongs to a fit that sits on the ties of items with few values."""
    n_classes = _classes_by_categories(problem, sorted({fit.model.n_classes for fit in fits.values()}), settings)
    best = _lowest(fits, lambda fit: fit.model.n_classes == n_classes)
    if best is not None:
        return best, (
            f"So an LCA, which reads the items with few values as categories, chose the number of classes: "
            f"{n_classes}. {fits[best].model.label} is the best profile model with that many."
        )
    best = _lowest(fits, lambda fit: not _has_collapsed(fit))
    if best is None:
        return lowest, "Every fit has, so treat the classes with doubt."
    return (
        best,
        f"The items are too few for an LCA to choose instead; {fits[best].model.label} is the best fit that has not.",
    )


def _against_one_gaussian(candidates: list[Candidate], best: Fit, gaussian: Fit | None) -> list[str]:
    if not best.model.continuous:
        return []
    if gaussian is None:
        return ["One correlated Gaussian could not be fitted, so any profiles may only reflect correlation."]
    if best.model.n_classes > 1:
        close = _score(gaussian) - _score(best) < _AS_GOOD
        return ["One correlated Gaussian fits about as well, so the profiles may only reflect correlation."] * close
    tied = (c.fit for c in candidates if c.fit and _has_collapsed(c.fit) and _score(c.fit) < _score(best))
    if fit := min(tied, key=_score, default=None):
        return [
            f"Fits with more classes do better only by collapsing onto tied values of "
            f"{listing(fit.mixture.on_bound(fit.point))}. Try again without those items, or with them as categories."
        ]
    return ["The data show no profiles beyond what correlation between the items explains."]


def _limits(candidates: list[Candidate], fits: dict[int, Fit], best: int) -> list[str]:
    asked = {candidate.model.n_classes for candidate in candidates if not candidate.added}
    n_classes, sentences = fits[best].model.n_classes, []
    if n_classes == max(asked) and len(asked) > 1:
        sentences.append(f"K = {n_classes} is the largest tried, so more classes may fit better: extend the grid.")
    if left_out := [candidate.model.label for position, candidate in enumerate(candidates) if position not in fits]:
        sentences.append(f"Left out, for the reasons under problems: {', '.join(left_out)}.")
    return sentences


def _classes_by_categories(problem: Problem, sizes: list[int], settings: Settings) -> int | None:
    """The K with the lowest BIC when items with few values are categorical; None if no K > 1 is identified."""
    sample, bics = problem.sample, {}
    for n_classes in sizes:
        mixture, recoded = as_categories(problem, n_classes)
        if unidentified(mixture, recoded.rows) is None:
            maximum = maximise(mixture, recoded, starts=settings.starts, seed=settings.seed)
            if not mixture.is_degenerate(maximum.point, sample.n):
                bics[n_classes] = design_bic(
                    Attained(maximum.loglik, mixture.n_params, sample.n, 0, sample.design_effect)
                )
    return min(bics, key=bics.__getitem__) if max(bics, default=1) > 1 else None
