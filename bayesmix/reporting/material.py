"""All that a report or a set of tables is made from: one fit, and the analyses that belong to it."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from bayesmix.auxiliary.covariates import Covariates
from bayesmix.auxiliary.outcome_result import Outcomes
from bayesmix.baselines.holdout import Holdout
from bayesmix.data.coding.questions import as_texts
from bayesmix.data.frames import Table
from bayesmix.data.people.noun import Noun
from bayesmix.errors import DataError
from bayesmix.reporting.belonging import analysis_of_fit, holdout_of_fit, invariance_of_fit
from bayesmix.results.fit import Fit
from bayesmix.results.source import fitted_sample
from bayesmix.selection.checks.check import Check
from bayesmix.selection.classification import Classification, classification
from bayesmix.selection.comparing.comparison import Comparison
from bayesmix.selection.invariance.models import Invariance

if TYPE_CHECKING:
    from bayesmix.baselines.agreement import Agreement

type Several[Result] = Result | Iterable[Result] | None


@dataclass(frozen=True, eq=False)
class Material:
    """`fit` is None if a comparison has none to report. `described` is then any of its fits, for the data and methods.

    `agreement` was asked for. `baselines` were not, and are only shown for information, or else say why they failed.
    """

    comparison: Comparison | None
    fit: Fit | None
    described: Fit
    check: Check | None = None
    quality: Classification | None = None
    covariates: tuple[Covariates, ...] = ()
    outcomes: tuple[Outcomes, ...] = ()
    invariance: tuple[Invariance, ...] = ()
    agreement: "Agreement | None" = None
    baselines: "Agreement | str | None" = None
    data: Table | None = None
    holdout: Holdout | None = None

    @cached_property
    def noun(self) -> Noun:
        comparison, tested = self.comparison, [result.fits["invariant"].mixture.codebook for result in self.invariance]
        compared = comparison and (comparison.choice_reason, comparison.table["model"].tolist())
        methods = self.agreement and list(self.agreement.partitions)
        return self.described.noun.sparing(compared, self.covariates, self.outcomes, tested, methods)

    @property
    def kind(self) -> str:
        mixture = self.described.mixture
        if mixture.codebook.waves:
            return "transition"
        if mixture.curves:
            return "class growth" if mixture.codebook.visits else "class regression"
        return "class" if any(family.is_discrete for family in mixture.families) else "profile"


def require_result(name: str, kind: type, given: object) -> None:
    if given is not None and not isinstance(given, kind):
        raise TypeError(f"{name}= takes what bayesmix.{name} returns.")


def _as_list[Result](name: str, kind: type[Result], given: Any) -> list[Result]:
    results = list(given) if isinstance(given, Iterable) else [given]
    for result in results:
        require_result(name, kind, result)
    return [result for result in results if result is not None]


def gather(
    result: Comparison | Fit,
    data: Table | None = None,
    covariates: Several[Covariates] = (),
    outcomes: Several[Outcomes] = (),
    invariance: Several[Invariance] = (),
    labels: Mapping[Any, str] | None = None,
    holdout: Holdout | None = None,
) -> Material:
    """Under the reported fit's class names, and with one set of labels throughout."""
    if not isinstance(result, Comparison | Fit):
        raise TypeError(f"This needs the result of compare or of fit, not a {type(result).__name__}.")
    covariates = _as_list("covariates", Covariates, covariates)
    outcomes = _as_list("outcomes", Outcomes, outcomes)
    invariance = _as_list("invariance", Invariance, invariance)
    require_result("holdout", Holdout, holdout)
    comparison, fit = (None, result) if isinstance(result, Fit) else (result, result.reported)
    described = fit or next(filter(None, comparison.fits if comparison else ()), None)
    if described is None:
        raise DataError("This comparison was saved without any fit, so it has only its table to show.")
    if not described.has_built_likelihood:
        data = None
    # Counts or weights that were bare numbers cannot be found again, and then nothing is computed from the table.
    if data is not None and None not in described.data_summary.sources.values():
        fitted_sample(described, data)
    analyses: list[Covariates | Outcomes] = [*covariates, *outcomes]
    texts = {name: text for analysis in analyses for name, text in analysis.labels.items()}
    texts |= described.labels | as_texts(labels or {})
    described = dataclasses.replace(described, data_summary=dataclasses.replace(described.data_summary, labels=texts))
    fit = fit and described
    check, quality = (comparison.check, comparison.classification) if comparison else (None, None)
    return Material(
        comparison,
        fit,
        described,
        check,
        classification(fit, data) if fit and data is not None and quality is None else quality,
        tuple(dataclasses.replace(analysis_of_fit("covariates", model, fit), labels=texts) for model in covariates),
        tuple(dataclasses.replace(analysis_of_fit("outcomes", outcome, fit), labels=texts) for outcome in outcomes),
        tuple(invariance_of_fit(test, fit) for test in invariance),
        data=None if None in described.data_summary.sources.values() else data,
        holdout=holdout and holdout_of_fit(holdout, fit),
    )
