"""One self-contained HTML page for a comparison or a fit."""

from collections.abc import Iterable
from importlib import resources
from pathlib import Path

import jinja2

from bayesmix.auxiliary.covariates import Covariates
from bayesmix.auxiliary.outcomes import Outcomes
from bayesmix.baselines.agreement import Agreement, baseline_agreement
from bayesmix.data.frames import Table
from bayesmix.data.output import PathLike, replacing
from bayesmix.errors import DataError
from bayesmix.reporting import chapters
from bayesmix.reporting.belonging import own_agreement, own_analysis, own_invariance
from bayesmix.reporting.methods import methods_paragraph
from bayesmix.reporting.passages import Passage, printed, problems
from bayesmix.results.fit import Fit
from bayesmix.selection.checks import Check, check
from bayesmix.selection.classification import Classification, classification
from bayesmix.selection.comparison import Comparison
from bayesmix.selection.invariance import Invariance

_MISFIT = "These results assume that the model fits the data, and the predictive checks found misfit: see Checks."


def report(
    result: Comparison | Fit,
    path: PathLike,
    *,
    data: Table | None = None,
    agreement: Agreement | None = None,
    covariates: Covariates | None = None,
    outcomes: Outcomes | Iterable[Outcomes] = (),
    invariance: Invariance | None = None,
    title: str | None = None,
) -> Path:
    """Write the whole analysis as one HTML file that needs no other, and return its path.

    The page holds no respondent's row, so it can be shared. It refuses an analysis that was made from another fit
    than the reported one, and shows every analysis under the reported fit's class names.

    Args:
        result: a comparison or a single fit, fresh or loaded.
        path: the file to write; it is replaced only once the page is complete.
        data: the fitted table. With it, the page gains what `result` lacks: classification quality,
            predictive checks, and agreement with k-means and k-medians.
        agreement: a result of `agreement`, to show instead of those two baselines.
        covariates: a result of `covariates`.
        outcomes: one or several results of `outcomes`.
        invariance: a result of `invariance`.
        title: the page's heading.
    """
    if not isinstance(result, Comparison | Fit):
        raise TypeError(f"report needs the result of compare or of fit, not a {type(result).__name__}.")
    outcomes = [outcomes] if isinstance(outcomes, Outcomes) else list(outcomes)
    for name, kind, given in (
        ("agreement", Agreement, [agreement]),
        ("covariates", Covariates, [covariates]),
        ("outcomes", Outcomes, outcomes),
        ("invariance", Invariance, [invariance]),
    ):
        if not all(own is None or isinstance(own, kind) for own in given):
            raise TypeError(f"{name}= takes what bayesmix.{name} returns.")
    fit = result if isinstance(result, Fit) else result.recommended
    agreement = agreement and own_agreement(agreement, fit)
    covariates = covariates and own_analysis("covariates", covariates, fit)
    outcomes = [own_analysis("outcomes", own, fit) for own in outcomes]
    invariance = invariance and own_invariance(invariance, fit)
    with replacing(path) as scratch:
        contents = _contents(result, fit, data, agreement, covariates, outcomes, invariance)
        template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
        page = environment.from_string(template).render(title=title or _title(result), chapters=contents)
        scratch.write_text(page, encoding="utf-8")
    return Path(path).expanduser()


def _any_fit(result: Comparison | Fit) -> Fit:
    return result if isinstance(result, Fit) else result.recommended or next(filter(None, result.fits))


def _title(result: Comparison | Fit) -> str:
    codebook = _any_fit(result).mixture.codebook
    return f"Latent {'transition' if codebook.waves else 'class' if codebook.categorical else 'profile'} analysis"


def _contents(
    result: Comparison | Fit,
    fit: Fit | None,
    data: Table | None,
    agreement: Agreement | None,
    covariates: Covariates | None,
    outcomes: list[Outcomes],
    invariance: Invariance | None,
) -> list[tuple[str, list[Passage]]]:
    comparison = result if isinstance(result, Comparison) else None
    checked, quality = _assessments(fit, comparison, data) if fit else (None, None)
    misfit = checked.problems if checked else []
    if isinstance(result, Fit):
        lead = [Passage("lead", f"{result.label}, fitted by {result.method.upper()}.")]
        opening = ("Summary", [*lead, *problems([*result.diagnostics.problems, *misfit]), *chapters.criteria(result)])
    else:
        lead = [Passage("lead", result.finding or fit.model.label)] if fit else []
        reason = result.explanation if fit else result.reason
        opening = ("Recommendation", [*lead, Passage("text" if fit else "problem", reason)])
    described = fit or _any_fit(result)
    contents = [opening, ("Data", chapters.data_summary(described))]
    if comparison:
        contents.append(("Model comparison", chapters.comparison(comparison)))
    baselines = []
    if fit:
        contents += [("Profiles", chapters.classes(fit)), chapters.structure(fit)]
        contents.append(("Invariance", printed(invariance.test_sections()) if invariance else []))
        if quality and fit.model.n_classes > 1:
            contents.append(("Classification quality", chapters.classification(quality)))
        contents.append(("Checks", chapters.checks(fit, checked)))
        if agreement is None and data is not None and fit.model.n_classes > 1 and not fit.mixture.codebook.waves:
            try:
                agreement = baseline_agreement(fit, data)
            except DataError as error:
                baselines = problems([f"k-means and k-medians could not be run. {error}"])
    contents.append(("Baselines", chapters.baselines(agreement) if agreement else baselines))
    doubt = problems([_MISFIT] * bool(misfit))
    contents.append(("Covariates", [*doubt, *chapters.covariates(covariates)] if covariates else []))
    contents += [(f"Outcome: {outcome.column}", [*doubt, *chapters.outcome(outcome)]) for outcome in outcomes]
    methods = methods_paragraph(described, comparison, checked, agreement, covariates, outcomes, invariance)
    return [(heading, blocks) for heading, blocks in [*contents, ("Methods", [Passage("text", methods)])] if blocks]


def _assessments(
    fit: Fit, comparison: Comparison | None, data: Table | None
) -> tuple[Check | None, Classification | None]:
    """Those that a comparison carries, or else what the data allow."""
    checked, quality = (comparison.check, comparison.classification) if comparison else (None, None)
    if data is not None and checked is None:
        checked = check(fit, data)
    if data is not None and quality is None:
        quality = classification(fit, data)
    return checked, quality
