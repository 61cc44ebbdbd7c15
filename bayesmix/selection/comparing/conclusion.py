"""A comparison's result: the recommended fit is checked, and the table and its paragraph are written."""

import pandas as pd

from bayesmix.errors import Attempts
from bayesmix.selection.checks.check import check_quickly
from bayesmix.selection.choosing import trail
from bayesmix.selection.choosing.recommendation import Recommendation
from bayesmix.selection.classification import classify_sample
from bayesmix.selection.comparing.candidates import Candidate, eligible
from bayesmix.selection.comparing.comparison import Comparison, cautions
from bayesmix.selection.comparing.effort import Fits
from bayesmix.selection.comparing.rival import UnfittedRival
from bayesmix.selection.comparing.table import build_table, disagreements

_NO_VERDICT = "There is no verdict on whether there are classes, because fitting the models without them failed."


def conclude(
    candidates: list[Candidate],
    fits: Fits,
    position: int | None,
    recommendation: Recommendation,
    extras: dict[str, dict[int, float]],
    checks: bool,
    n_jobs: int | None,
    attempt: Attempts,
) -> Comparison:
    table, verdict = build_table(candidates, position, extras), recommendation.verdict
    reasons = [recommendation.why_none] if position is None else trail.reasons(recommendation.trail)
    reasons, check, quality = [*reasons, *disagreements(table)], None, None
    if position is not None:
        fit, problem = candidates[position].fit, candidates[position].problem
        assert fit and problem
        fit = fit.at_level(fits.level)
        sample, allowed, n_classes = problem.sample, recommendation.plausible, fit.model.n_classes
        if fit.has_built_likelihood:
            check = attempt("The predictive checks", check_quickly, fit, sample, n_jobs) if checks else None
            quality = attempt("The classification tables", classify_sample, fit, sample, n_jobs)
        sizes = {candidate.model.n_classes for candidate in candidates if not candidate.added}
        if len(allowed) > 1:
            reasons.append(f"The evidence allows K = {allowed[0]} to {allowed[-1]}.")
        if n_classes == max(sizes) and len(sizes) > 1 and not _has_looked_further(recommendation, n_classes):
            reasons.append(f"K = {n_classes} is the largest tried, so more classes may fit better: extend the grid.")
        reasons += _left_out(candidates)
        reasons += cautions(fit, check)
    repeats = next((candidate.problem.summary.repeats for candidate in candidates if candidate.problem), "")
    without_verdict = _NO_VERDICT if any(move.rule == "no verdict" for move in recommendation.trail) else ""
    finding = " ".join(filter(None, [verdict.sentence if verdict else without_verdict, repeats]))
    noun = next(each.fit for each in candidates if each.fit).noun.sparing([each.model for each in candidates])
    finding, reasons = noun(finding), list(map(noun, reasons))
    rival = None
    if verdict and verdict.rival:
        rival = UnfittedRival(verdict.rival, fits.seed, fits.level, n_jobs, fits.progress)
    return Comparison(
        table.assign(problems=table["problems"].map(noun)),
        fits,
        " ".join(filter(None, [finding, *reasons, *attempt.failures])),
        check,
        quality,
        rule=recommendation.rule,
        verdict=verdict.name if verdict else None,
        finding=finding,
        considered=verdict.considered if verdict else pd.DataFrame(),
        evidence=verdict.evidence if verdict else pd.DataFrame(),
        without_classes=rival,
        plausible=recommendation.plausible,
        trail=recommendation.trail,
        failures=tuple(attempt.failures),
    )


def _has_looked_further(recommendation: Recommendation, n_classes: int) -> bool:
    """Whether the rule tried more classes than the grid has, and did not want them."""
    wanted = next((move.facts["wanted"] for move in recommendation.trail if move.rule == "classes"), None)
    if wanted is None or (verdict := recommendation.verdict) is None:
        return False
    return verdict.name == "continuum" or wanted <= n_classes < verdict.considered["n_classes"].max()


def _left_out(candidates: list[Candidate]) -> list[str]:
    """The models that could not be recommended, in a sentence for each cause."""
    usable, labels = eligible(candidates), dict[str, list[str]]()
    for at, candidate in enumerate(candidates):
        if at in usable:
            continue
        if candidate.fit is None:
            cause = "because fitting failed"
        elif not candidate.fit.diagnostics.identified:
            cause = "as not identified"
        elif candidate.fit.diagnostics.degenerate:
            cause = "as degenerate"
        elif candidate.fault_of_form:
            cause = f"because {candidate.fault_of_form}"
        elif candidate.measured_otherwise(next(each for each in candidates if each.fit)):
            cause = "for having densities where the first model has probabilities, or the reverse"
        else:
            cause = "for having other people, answers or nesting"
        labels.setdefault(cause, []).append(candidate.model.label)
    return [f"Left out {cause}: {', '.join(models)}." for cause, models in labels.items()]
