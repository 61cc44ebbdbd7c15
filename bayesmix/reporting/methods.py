"""The methods paragraph, written from what was run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bayesmix.auxiliary.covariates import Covariates
from bayesmix.auxiliary.outcomes import Outcomes
from bayesmix.results.fit import Fit
from bayesmix.selection.checks import Check
from bayesmix.selection.comparison import Comparison
from bayesmix.selection.invariance import Invariance
from bayesmix.selection.step_up import REPLICATES

if TYPE_CHECKING:
    from bayesmix.baselines.agreement import Agreement

_CORRECTIONS = {
    "two-step": "by the two-step method (Bakk and Kuha 2018), pooled over {draws} of the measurement model",
    "bch": "with BCH weights (Bolck, Croon and Hagenaars 2004), pooled over {draws} of the measurement model",
    "none": "taking each person's assigned class as known",
}
_ROLES = {
    "counts": "Rows were counted by the frequencies",
    "weights": "People were weighted by the sampling weights",
    "strata": "The design's strata were those",
    "psu": "The design's primary sampling units were those",
}


def methods_paragraph(
    fit: Fit,
    comparison: Comparison | None = None,
    check: Check | None = None,
    agreement: "Agreement | None" = None,
    covariates: Covariates | None = None,
    outcomes: Sequence[Outcomes] = (),
    invariance: Invariance | None = None,
) -> str:
    """`fit` is the reported fit or, if a comparison recommends none, any of its fits."""
    reported = comparison is None or comparison.recommended is not None
    sentences = [*_data(fit), *(_selection(comparison) if comparison else ()), _search(fit)]
    if reported:
        sentences += [_model(fit), *_posterior(fit), *fit.caveats]
    if check is not None:
        source = "posterior predictive" if fit.draws else "parametric bootstrap"
        sentences.append(f"Fit was checked against {source} replicates of {check.n_checked:,} people.")
    if invariance is not None:
        corrected = ", with Rao and Scott's (1984) correction" * ("design_bic" in invariance.table)
        sentences.append(
            f"Each item's invariance was tested by a likelihood ratio{corrected}, freeing flagged items in turn and "
            "allowing for their number by Holm's (1979) method."
        )
    draws = "posterior draws" if fit.draws else "bootstrap refits"
    if covariates is not None:
        how = _CORRECTIONS[covariates.correction].format(draws=draws)
        sentences.append(f"Class was regressed on {covariates.formula.lstrip('~ ')} {how}.")
    for outcome in outcomes:
        how = _CORRECTIONS[outcome.correction].format(draws=draws)
        adjusted = f", adjusting for {outcome.covariates.lstrip('~ ')}" if outcome.covariates else ""
        sentences.append(f"Classes were compared on {outcome.column} {how}{adjusted}.")
    if agreement is not None:
        sentences.append(
            f"Agreement between {_in_words(list(map(str, agreement.ari)))} was measured by the adjusted Rand "
            "index (Hubert and Arabie 1985)."
        )
    software = _in_words([f"{name} {version}" for name, version in fit.versions.items()])
    return " ".join([*sentences, f"The random seed was {fit.settings.seed}, and the software {software}."])


def _in_words(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _data(fit: Fit) -> list[str]:
    summary = fit.data_summary
    codebook, members = fit.mixture.codebook, zip(fit.mixture.families, fit.mixture.ordered_members)
    items = _in_words([_count(len(names), family.noun) for family, (_, names) in members])
    where = f" at {codebook.n_waves} waves" * bool(codebook.waves)
    where += f" in {len(codebook.levels)} groups of {codebook.groups.name}" if codebook.groups else ""
    if codebook.nested_in is not None:
        where += f" nested in {fit.criteria['n_units']:,.0f} units of {codebook.nested_in} (Vermunt 2003)"
    sentences = [f"We analysed {items} from {summary.n:,} people{where}."]
    if summary.n_missing:
        missing = _count(summary.n_missing, "missing answer")
        sentences.append(f"The likelihood marginalised {missing}, taken as missing at random.")
    for role, name in summary.sources.items():
        sentences.append(f"{_ROLES[role]} {'supplied' if name is None else f'in {name}'}.")
    return sentences


def _selection(comparison: Comparison) -> list[str]:
    table = comparison.table
    fewest, most = table["n_classes"].min(), table["n_classes"].max()
    span = f"K = {fewest} to {most}" if fewest < most else f"K = {most}"
    structures = list(table["covariance"].dropna().unique())
    span += f"; covariance {_in_words(structures)}" if structures else ""
    criterion = "design_bic" if "design_bic" in table else "bic"
    name = "design-adjusted BIC" if criterion == "design_bic" else "BIC"
    sentences = [
        f"We compared {_count(len(table), 'model')} ({span}) by {name}, among the fits that were identified "
        "and not degenerate."
    ]
    if comparison.rule == "step-up" and fewest < most:
        sentences.append(
            "From the best, a class was added for as long as sample-size adjusted BIC preferred it and its gain was "
            f"beyond chance, by a parametric bootstrap of {REPLICATES} replicates wherever that was in doubt."
        )
    if "upper_classes" in table and table["upper_classes"].nunique() > 1 and comparison.rule == "step-up":
        sentences.append("The number of upper classes was chosen by BIC with N taken as the number of units.")
    if len(comparison.rivals):
        sentences.append(
            "The classes were compared by AIC and sample-size adjusted BIC with "
            f"{_in_words(list(comparison.rivals['model']))}, which have none. "
            f'The verdict was "{comparison.verdict}".'
        )
    chosen, lowest = table.loc[table["recommended"], criterion], table.loc[table["eligible"], criterion].min()
    if chosen.empty:
        sentences.append("None could be recommended.")
    elif chosen.iloc[0] > lowest + 1e-5:
        sentences.append(f"The lowest {name} was passed over, for the reason given with the recommendation.")
    tests = ["the Vuong-Lo-Mendell-Rubin test"] * ("vlmr_p" in table)
    if comparison.replicates:
        tests.append(f"the bootstrap likelihood-ratio test with {comparison.replicates:,} replicates")
    return sentences + ([f"K - 1 was tested against K classes by {_in_words(tests)}."] if tests else [])


def _search(fit: Fit) -> str:
    use = "information criteria use that maximum"
    if fit.is_changed:
        use = "that was before the changes in PyMC, and served only to start the posterior's search"
    return (
        f"Likelihoods were maximised by EM from {_count(fit.settings.starts, 'random start')} and further "
        f"starts around the best; {use}."
    )


def _model(fit: Fit) -> str:
    unused = " Maximum likelihood does not use the priors." * (fit.draws is None)
    selection = " Items that did not lower BIC by differing between classes were held equal across them."
    lines = "; ".join(fit.model.describe())
    if fit.extension and fit.extension.changes:
        lines += f". It was changed in PyMC: {'; '.join(fit.extension.changes)}"
    return f"The reported model is {fit.model.label}: {lines}.{unused}{selection * fit.model.select_items}"


def _posterior(fit: Fit) -> list[str]:
    if fit.draws is None:
        return []
    settings, diagnostics = fit.settings, fit.diagnostics
    density = "the PyMC model"
    if fit.engine == "kernel":
        density = "bayesmix's compiled log density, which is tested equal to the PyMC model"
    n_chains, n_draws = fit.draws.params.batch
    run = (
        f"{_count(n_chains, 'chain')} started at the EM solutions, each with {n_draws:,} draws after "
        f"{settings.n_tune:,} warm-up iterations"
    )
    if settings.is_variational:
        family = "mean-field" if fit.method == "advi" else "full-rank"
        how = f"approximated by {family} ADVI on {density}, and {n_draws:,} draws were taken"
    elif fit.method == "gibbs":
        how = f"sampled by conjugate Gibbs sampling: {run}"
        how += f", keeping one sweep in {settings.thinning}" * (settings.thinning > 1)
    else:
        how = f"sampled by nutpie's NUTS on {density}: {run}, at a target acceptance of {settings.acceptance:g}"
    sentences = [
        f"The posterior was {how}.",
        *["Classes that nothing tells apart were relabelled by Stephens' (2000) algorithm."]
        * (fit.model.n_classes > 1),
        *["Draws were widened to allow for the sampling design (Williams and Savitsky 2021)."]
        * ("design_bic" in fit.criteria),
    ]
    if not settings.is_variational:
        divergences = f", with {_count(diagnostics.divergences, 'divergence')}" * (fit.method == "nuts")
        sentences.append(
            f"The largest R-hat was {diagnostics.r_hat:.3f} and the smallest effective sample size "
            f"{min(diagnostics.ess_bulk, diagnostics.ess_tail):,.0f}{divergences}."
        )
    sentences += ["The fit did not pass the convergence checks."] * (not diagnostics.converged)
    return [*sentences, "Estimates are posterior means, with 95% equal-tailed intervals."]
