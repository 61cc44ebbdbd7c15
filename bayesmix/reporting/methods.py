"""The methods section, written from what was run."""

from bayesmix.auxiliary.odds import PRIOR_SD
from bayesmix.errors import as_sentence, counted, in_words
from bayesmix.reporting import model_prose
from bayesmix.reporting.material import Material
from bayesmix.results.fit import Fit
from bayesmix.selection.comparison import Comparison
from bayesmix.selection.step_up import REPLICATES
from bayesmix.selection.table import had_short_run

_CORRECTIONS = {
    "two-step": "by the two-step method (Bakk & Kuha, 2018), pooled over {draws} of the measurement model",
    "bch": "with BCH weights (Bolck et al., 2004), pooled over {draws} of the measurement model",
    "none": "taking each person's assigned class as known",
}
_ROLES = {
    "counts": "Rows were counted by the frequencies",
    "weights": "People were weighted by the sampling weights",
    "strata": "The design's strata were given",
    "psu": "The design's primary sampling units were given",
}
_VERDICTS = {
    "classes": "That comparison supported the classes.",
    "unclear": "That comparison left it unclear whether there are distinct classes.",
    "continuum": "A continuous trait fitted better, so the classes are to be read as steps on a scale.",
    "one population": "The data did not support more than one class.",
}
_DETOURS = {
    "weights": "Since the weights were unrelated to the answers within a class, they were left out of this choice.",
    "outliers": "Since some people were outliers, models with t distributions were tried too, and one was preferred.",
    "overlap": "Models with associated pairs of items were tried too, and one was preferred to more classes.",
    "ties": "Since a class had collapsed onto tied values, the number of classes was then taken from the BIC of "
    "a model that read the items with few values as categories.",
    "correlation": "Since a factor model fitted better than classes of uncorrelated items, the best model that lets "
    "the items correlate was preferred.",
}
_COVARIANCES = {
    "diagonal-equal": "common variances",
    "diagonal-varying": "variances for each class",
    "full-equal": "a common covariance matrix",
    "full-varying": "a covariance matrix for each class",
}


def methods(material: Material) -> list[str]:
    """Paragraphs on the model, its choice, its estimation, and what followed."""
    fit, described, comparison = material.fit, material.described, material.comparison
    paragraphs = [
        [*_data(material), *(model_prose.likelihood(fit) if fit else ())],
        [_search(described, bool(comparison)), *(_selection(comparison, described) if comparison else ())],
        [*(_posterior(fit) if fit.draws else _errors(fit)), *fit.caveats] if fit else [],
        [*_follow_ups(material), _software(described)],
    ]
    return [" ".join(sentences) for sentences in paragraphs if sentences]


def _classes(count: int) -> str:
    return f"{count} class{'' if count == 1 else 'es'}"


def _data(material: Material) -> list[str]:
    fit = material.described
    summary, codebook = fit.data_summary, fit.mixture.codebook
    members = zip(fit.mixture.families, fit.mixture.ordered_members)
    items = in_words([counted(len(names), family.noun) for family, (_, names) in members])
    where = f" at {codebook.n_waves} waves" * bool(codebook.waves)
    where += f" in {len(codebook.levels)} groups" if codebook.groups else ""
    if codebook.nested_in is not None:
        where += f" nested in {fit.criteria['n_units']:,.0f} units of {fit.label_of(codebook.nested_in)}"
    source = "Lazarsfeld & Henry, 1968" if material.kind == "profile" else "Collins & Lanza, 2010"
    models = f"latent {material.kind} models"
    models = models if material.comparison else f"a {models[:-1]} with {_classes(fit.model.n_classes)}"
    sentences = [f"We fitted {models} ({source}) to {items} from {summary.n:,} people{where}."]
    if summary.n_missing:
        sentences.append(
            f"The {counted(summary.n_missing, 'missing answer')} {'was' if summary.n_missing == 1 else 'were'} "
            "taken as missing at random, so that every answer given was used."
        )
    if summary.n_without_covariates:
        sentences.append(f"We left out {counted(summary.n_without_covariates, 'row')} for lack of a covariate.")
    for role, name in summary.sources.items():
        sentences.append(f"{_ROLES[role]} {'supplied' if name is None else f'in the variable {name}'}.")
    return sentences


def _search(fit: Fit, is_compared: bool) -> str:
    use = " before the changes in PyMC, only to start the posterior's search" * fit.is_changed
    starts = f", from {counted(fit.settings.starts, 'random start')} and further starts around the best"
    starts *= is_compared or fit.model.n_classes > 1
    return f"Likelihoods were maximised{use} by the EM algorithm (Dempster et al., 1977){starts}."


def _selection(comparison: Comparison, fit: Fit) -> list[str]:
    table = comparison.table
    fewest, most = table["n_classes"].min(), table["n_classes"].max()
    span = f"{fewest} to {_classes(most)}" if fewest < most else _classes(most)
    structures = [_COVARIANCES[name] for name in table["covariance"].dropna().unique()]
    span += f" and {in_words(structures, 'or')}," if len(structures) > 1 else ""
    adjusted = ", adjusted for the sampling design" * ("design_bic" in table and "weights" not in comparison.detours)
    sentences = [
        f"We compared {counted(len(table), 'model')} with {span} by the Bayesian information criterion (BIC; Schwarz, "
        f"1978){adjusted}, leaving out any that was not identified or had a degenerate class."
    ]
    steps_up = not (fit.model.select_items or "ties" in comparison.detours)
    if comparison.rule == "step-up" and fewest < most and steps_up:
        sentences.append(
            "Starting from the lowest BIC, a class was added for as long as the sample-size adjusted BIC "
            "(Sclove, 1987) preferred it and its gain was beyond chance, by a parametric bootstrap of "
            f"{REPLICATES} replicates wherever that was in doubt."
        )
    sentences += [_DETOURS[name] for name in comparison.detours]
    if "upper_classes" in table and table["upper_classes"].nunique() > 1 and comparison.rule == "step-up":
        sentences.append("The number of upper classes was chosen by BIC with N taken as the number of units.")
    tests = ["the Vuong-Lo-Mendell-Rubin test (Lo et al., 2001)"] * ("vlmr_p" in table)
    if comparison.replicates:
        tests.append(f"the bootstrap likelihood-ratio test (McLachlan, 1987) with {comparison.replicates:,} replicates")
    sentences += [f"Each number of classes was also tested against one fewer by {in_words(tests)}."] * bool(tests)
    if table["loo"].notna().any():
        rough = ", from short runs for the models that were far behind" * bool(had_short_run(table).any())
        sentences.append(f"We also computed the leave-one-out deviance and WAIC (Vehtari et al., 2017){rough}.")
    if len(comparison.rivals) and not fit.mixture.codebook.known:
        sentences.append(
            "To test whether there are classes at all, we compared them by AIC (Akaike, 1974) and sample-size adjusted "
            f"BIC with models that have none: {in_words(comparison.rivals['model'])}. "
            f"{_VERDICTS[str(comparison.verdict)]}"
        )
    return sentences + _outcome(comparison)


def _outcome(comparison: Comparison) -> list[str]:
    def described(mark: str) -> str:
        row = comparison.table[comparison.table[mark]].iloc[0]
        return f"the model with {_classes(row['n_classes'])}, {row['model']}"

    has_one = comparison.table["recommended"].any()
    sentences = [
        f"The selection procedure gave {described('recommended')}." if has_one else "No model could be recommended."
    ]
    if comparison.is_chosen:
        differs = has_one and not comparison.table["chosen"].equals(comparison.table["recommended"])
        sentences.append(f"We report {described('chosen')}{', instead' * bool(differs)}.")
        sentences += [f"Our reason: {as_sentence(comparison.choice_reason)}"] * bool(comparison.choice_reason)
    return sentences


def _errors(fit: Fit) -> list[str]:
    sentences = ["We report maximum-likelihood estimates."]
    if fit.probes:
        is_design = "design_bic" in fit.criteria
        source = "a design-based sandwich estimator (Binder, 1983)" if is_design else "the observed information"
        sentences.append(
            f"Standard errors came from {source} by the delta method, with estimates on a boundary held fixed, and 95% "
            "confidence intervals for probabilities were formed on the logit scale."
        )
    return sentences + ["The estimation did not pass its convergence checks."] * (not fit.diagnostics.converged)


def _posterior(fit: Fit) -> list[str]:
    assert fit.draws is not None
    settings, diagnostics, (n_chains, n_draws) = fit.settings, fit.diagnostics, fit.draws.params.batch
    run = f"in {counted(n_chains, 'chain')} of {n_draws:,} draws after {settings.n_tune:,} warm-up iterations"
    if settings.is_variational:
        family = "mean-field" if fit.method == "advi" else "full-rank"
        how = f"approximated by {family} ADVI (Kucukelbir et al., 2017), and {n_draws:,} draws were taken"
    elif fit.method == "gibbs":
        how = (
            f"sampled by Gibbs sampling, {run}{f', keeping one sweep in {settings.thinning}' * (settings.thinning > 1)}"
        )
    else:
        how = f"sampled by the No-U-Turn sampler (NUTS; Hoffman & Gelman, 2014), {run}"
    sentences = [*model_prose.priors(fit), f"Starting from the EM solution, the posterior was {how}."]
    sentences += ["Label switching was undone by relabelling the draws (Stephens, 2000)."] * (fit.model.n_classes > 1)
    if "design_bic" in fit.criteria:
        sentences.append("The draws were rescaled to allow for the sampling design (Williams & Savitsky, 2021).")
    if not settings.is_variational:
        divergences = f", with {counted(diagnostics.divergences, 'divergence')}" * (fit.method == "nuts")
        sentences.append(
            f"The largest R-hat (Vehtari et al., 2021) was {diagnostics.r_hat:.3f} and the smallest effective sample "
            f"size {min(diagnostics.ess_bulk, diagnostics.ess_tail):,.0f}{divergences}."
        )
    sentences += ["The estimation did not pass its convergence checks."] * (not diagnostics.converged)
    return [*sentences, "We report posterior means with 95% equal-tailed credible intervals."]


def _follow_ups(material: Material) -> list[str]:
    fit, sentences = material.described, []
    if check := material.check:
        source = (
            "posterior predictive replicates (Gelman et al., 1996)" if fit.draws else "parametric bootstrap replicates"
        )
        found = "found some misfit" if check.problems else "found no misfit"
        sentences.append(f"We checked the model against {source} of the data, and {found}.")
    if invariance := material.invariance:
        corrected = ", corrected for the design (Rao & Scott, 1984)" * ("design_bic" in invariance.table)
        sentences.append(
            f"Each item's invariance was tested by a likelihood ratio{corrected}, freeing flagged items in turn and "
            "allowing for their number (Holm, 1979)."
        )
    draws = "posterior draws" if fit.draws else "bootstrap refits"
    if covariates := material.covariates:
        how = _CORRECTIONS[covariates.correction].format(draws=draws)
        sentences.append(f"Class was regressed on {model_prose.predictors(covariates.formula_design, fit)} {how}.")
    alike: dict[str, list[str]] = {}
    for outcome in material.outcomes:
        how = _CORRECTIONS[outcome.correction].format(draws=draws)
        adjusted = f", adjusting for {in_words(map(fit.label_of, outcome.adjusted_for))}" * bool(outcome.adjusted_for)
        alike.setdefault(how + adjusted, []).append(fit.label_of(outcome.column))
    sentences += [f"Classes were compared on {in_words(names)} {how}." for how, names in alike.items()]
    if corrections := {outcome.correction for outcome in material.outcomes if outcome.kind == "binary"}:
        prior = f", which under BCH weights had a normal prior of SD {PRIOR_SD:g}" * ("bch" in corrections)
        sentences.append(f"Odds ratios of a binary outcome came from a logistic regression{prior}.")
    if agreement := material.agreement:
        sentences.append(
            f"Agreement between {in_words(agreement.ari)} was measured by the adjusted Rand index "
            "(Hubert & Arabie, 1985)."
        )
    return sentences


def _software(fit: Fit) -> str:
    used = {"nutpie": fit.method == "nuts", "pymc": "pymc" in fit.versions}
    names = {"nutpie": "nutpie {}", "pymc": "PyMC {} (Abril-Pla et al., 2023)"}
    others = [names[name].format(fit.versions[name]) for name in names if used[name] and name in fit.versions]
    return (
        f"The analyses used bayesmix {fit.versions['bayesmix']}{f' with {in_words(others)}' * bool(others)} in Python "
        f"{fit.versions['Python']}, and the random seed {fit.settings.seed}."
    )
