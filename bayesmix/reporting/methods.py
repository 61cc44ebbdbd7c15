"""The methods section, written from what was run."""

from bayesmix.auxiliary.covariates import Covariates
from bayesmix.auxiliary.odds import PRIOR_SD
from bayesmix.auxiliary.outcome_result import Outcomes
from bayesmix.core.params import GROUP, WAVE
from bayesmix.core.priors import Priors
from bayesmix.errors import counted, in_words
from bayesmix.reporting import model_prose
from bayesmix.reporting.analysis_tables import compared_in, model_number
from bayesmix.reporting.choice_prose import choice
from bayesmix.reporting.material import Material
from bayesmix.reporting.prior_prose import priors
from bayesmix.results.fit import Fit
from bayesmix.results.tables import percent
from bayesmix.selection.choosing.trail import classes

_ROLES = {
    "counts": "Rows were counted by the frequencies",
    "weights": "People were weighted by the sampling weights",
    "strata": "The design's strata were given",
    "psu": "The design's primary sampling units were given",
}
_UNCORRECTED = "taking each person's assigned class as known"
_UNCONVERGED = "The estimation did not pass its convergence checks."
_ALONG = {WAVE: " at {} waves", GROUP: " in {} groups"}


def methods(material: Material) -> list[str]:
    """Paragraphs on the model, its choice, its estimation, and what followed."""
    fit, described, comparison = material.fit, material.described, material.comparison
    paragraphs = [
        [*_data(material), *(model_prose.likelihood(fit) if fit else ())],
        [_search(described, bool(comparison)), *(choice(comparison, described) if comparison else ())],
        [*(_posterior(fit) if fit.draws else _errors(fit)), *fit.caveats] if fit else [],
        [*_follow_ups(material), _software(described)],
    ]
    return [" ".join(sentences) for sentences in paragraphs if sentences]


def _data(material: Material) -> list[str]:
    fit = material.described
    summary, codebook = fit.data_summary, fit.mixture.codebook
    members = zip(fit.mixture.families, fit.mixture.ordered_members)
    items = in_words([counted(len(names), family.noun) for family, (_, names) in members])
    where = "".join(_ALONG[axis].format(len(labels)) for axis, labels in reversed(codebook.axes.items()))
    if codebook.nested_in is not None:
        where += " and" if codebook.groups else ""
        where += f" nested in {fit.criteria['n_units']:,.0f} units defined by {fit.label_of(codebook.nested_in)}"
    source = " (Lazarsfeld & Henry, 1968)" if material.kind == "profile" else " (Collins & Lanza, 2010)"
    kind = "growth mixture" if codebook.visits and fit.mixture.traits else f"latent {material.kind}"
    models = f"{kind} models" if material.comparison else f"a {kind} model with {classes(fit.model.n_classes)}"
    people, first = f"{summary.n:,} people{where}", fit.label_of(codebook.whole.names[0])
    if fit.mixture.curves:
        sentences = [f"We fitted {models} to the data of {people}, with {first} as the outcome."]
    elif len(codebook.whole.names) == 1:
        sentences = [f"We fitted {models}{source} to one {fit.mixture.families[0].noun}, {first}, from {people}."]
    else:
        sentences = [f"We fitted {models}{source} to {items} from {people}."]
    if codebook.visits:
        sentences.append(
            "Everyone with an answer at any visit was included, and missed visits were taken as missing at random."
        )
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
    use = " before the changes in PyMC, only to start the posterior's search" if fit.is_changed else ""
    starts = ""
    if is_compared or fit.model.n_classes > 1:
        starts = f", from {counted(fit.settings.starts, 'random start')} and further starts around the best"
    climb = "" if fit.mixture.has_m_step else " and, where that has no closed form, by quasi-Newton steps"
    return f"Likelihoods were maximised{use} by the EM algorithm (Dempster et al., 1977){climb}{starts}."


def _errors(fit: Fit) -> list[str]:
    sentences = ["We report maximum-likelihood estimates of this model."]
    if fit.probes:
        is_design = "design_bic" in fit.criteria
        source = "a design-based sandwich estimator (Binder, 1983)" if is_design else "the observed information"
        sentences.append(
            f"Standard errors came from {source} by the delta method, with estimates on a boundary held fixed, and "
            f"{percent(fit.level)} confidence intervals for probabilities were formed on the logit scale."
        )
    if not fit.diagnostics.converged:
        sentences.append(_UNCONVERGED)
    return sentences


def _posterior(fit: Fit) -> list[str]:
    assert fit.draws is not None
    settings, diagnostics, (n_chains, n_draws) = fit.settings, fit.diagnostics, fit.draws.params.batch
    run = f"in {counted(n_chains, 'chain')} of {n_draws:,} draws after {settings.n_tune:,} warm-up iterations"
    if settings.is_variational:
        family = "full-rank" if settings.is_full_rank else "mean-field"
        how = f"approximated by {family} ADVI (Kucukelbir et al., 2017), and {n_draws:,} draws were taken"
        if not fit.is_approximate:
            how += " from short Hamiltonian Monte Carlo chains that began at that approximation and corrected it"
    elif fit.method == "gibbs":
        how = f"sampled by Gibbs sampling, {run}"
        if settings.thinning > 1:
            how += f", keeping one sweep in {settings.thinning}"
    else:
        how = f"sampled by the No-U-Turn sampler (NUTS; Hoffman & Gelman, 2014), {run}"
    sentences = [*priors(fit), f"Starting from the EM solution, the posterior was {how}."]
    if fit.model.n_classes > 1:
        sentences.append("Label switching was undone by relabelling the draws (Stephens, 2000).")
    if "design_bic" in fit.criteria:
        sentences.append(
            "The draws were rescaled to allow for the sampling design by an infinitesimal jackknife, which in a large "
            "sample is the sandwich adjustment (Williams & Savitsky, 2021)."
        )
    if not settings.is_variational:
        divergences = f", with {counted(diagnostics.divergences, 'divergence')}" if fit.method == "nuts" else ""
        sentences.append(
            f"The largest R-hat (Vehtari et al., 2021) was {diagnostics.r_hat:.3f} and the smallest effective sample "
            f"size {min(diagnostics.ess_bulk, diagnostics.ess_tail):,.0f}{divergences}."
        )
    if not diagnostics.converged:
        sentences.append(_UNCONVERGED)
    return [*sentences, f"We report posterior means with {percent(fit.level)} equal-tailed credible intervals."]


def _follow_ups(material: Material) -> list[str]:
    fit, sentences = material.described, []
    if check := material.check:
        source = (
            "posterior predictive replicates (Gelman et al., 1996)" if fit.draws else "parametric bootstrap replicates"
        )
        found = "found some misfit" if check.problems else "found no misfit"
        is_partial = check.n_checked < fit.data_summary.n
        people = f"a random {check.n_checked:,} people's data" if is_partial else "the data"
        sentences.append(f"We checked the model against {source} of {people}, and {found}.")
    if material.invariance:
        between = " and between the ".join(dict.fromkeys(compared_in(fit, tested) for tested in material.invariance))
        is_corrected = any("design_bic" in tested.table for tested in material.invariance)
        corrected = ", corrected for the design (Rao & Scott, 1984)" if is_corrected else ""
        sentences.append(
            f"Each item's invariance was tested between the {between} by a likelihood ratio{corrected}, freeing "
            "flagged items in turn and allowing for their number (Holm, 1979)."
        )
    draws = f"{'posterior draws' if fit.draws else 'bootstrap refits'} of the measurement model"
    sentences += _covariates(material, draws) + _outcomes(material.outcomes, fit, draws)
    if corrections := {outcome.correction for outcome in material.outcomes if "odds_ratio" in outcome.contrasts}:
        uses = {"bch": "under BCH weights", "none": "where the outcome separated the assigned classes"}
        sentences.append(
            f"Odds ratios of a binary outcome came from a logistic regression, with a normal prior of SD {PRIOR_SD:g} "
            f"on its coefficients {in_words(text for name, text in uses.items() if name in corrections)}."
        )
    if holdout := material.holdout:
        sentences.append(
            f"We fitted the same model to a hold-out sample of {holdout.refit.data_summary.n:,} people, and classified "
            "that sample by both solutions. Classes were matched one to one by the likeness of their probabilities, "
            "and agreement was measured by the adjusted Rand index (Hubert & Arabie, 1985)."
        )
    if agreement := material.agreement:
        sentences.append(
            f"Agreement between {in_words(agreement.ari)} was measured by the adjusted Rand index "
            "(Hubert & Arabie, 1985)."
        )
    return sentences


def _covariates(material: Material, draws: str) -> list[str]:
    fit, sentences = material.described, []
    prior = "a zero-sum normal prior of SD {:g} on the log odds of standardised, orthogonalised predictors"
    for covariates in material.covariates:
        regressed = _regressed(covariates, fit) + model_number(covariates, material)
        if covariates.correction == "none":
            sentences.append(
                f"{regressed} {_UNCORRECTED}, by maximum likelihood or, where a predictor separated the classes, under "
                f"{prior.format(Priors().coefficient_sd)}."
            )
        else:
            sentences.append(f"{regressed} by the two-step method (Bakk & Kuha, 2018).")
    if any(covariates.correction != "none" for covariates in material.covariates):
        whose = "Its" if len(material.covariates) == 1 else "The two-step"
        sentences.append(
            f"{whose} coefficients are the mode under {prior.format(fit.mixture.assumptions.priors.coefficient_sd)}, "
            f"and their uncertainty was pooled over {draws}."
        )
    return sentences


def _regressed(covariates: Covariates, fit: Fit) -> str:
    predictors = model_prose.predictors(covariates.formula_design, fit)
    if covariates.moves is None:
        return f"Class was regressed on {predictors}"
    parents = model_prose.slope_parents(covariates.latents[-1], fit)
    slopes = f"slopes for each {parents}" if parents else "slopes common to the classes of origin"
    return f"The first class and the transitions, with {slopes}, were regressed on {predictors}"


def _outcomes(outcomes: tuple[Outcomes, ...], fit: Fit, draws: str) -> list[str]:
    alike: dict[tuple[str, str], list[str]] = {}
    for outcome in outcomes:
        subject, how = "Classes", _UNCORRECTED
        if outcome.paths:
            subject = "The common patterns of classes over the waves"
        elif outcome.wave is not None:
            subject = f"The classes at wave {outcome.wave_label}"
        if outcome.correction == "bch":
            basis = " from that wave's answers" if outcome.wave else ""
            how = f"with BCH weights (Bolck et al., 2004){basis} under proportional assignment, pooled over {draws}"
        if outcome.adjusted_for:
            how += f", adjusting for {in_words(map(fit.label_of, outcome.adjusted_for))}"
        if outcome.by_class:
            how += " with slopes for each class, whose equality had a Wald test"
        alike.setdefault((subject, how), []).append(fit.label_of(outcome.column))
    sentences = [f"{subject} were compared on {in_words(names)} {how}." for (subject, how), names in alike.items()]
    if any(outcome.rare_patterns and outcome.correction == "bch" for outcome in outcomes):
        sentences.append("Among the rarer patterns, an outcome had an additive effect of the class at each wave.")
    return sentences


def _software(fit: Fit) -> str:
    others = []
    if fit.method == "nuts" and "nutpie" in fit.versions:
        others.append(f"nutpie {fit.versions['nutpie']}")
    if "pymc" in fit.versions:
        others.append(f"PyMC {fit.versions['pymc']} (Abril-Pla et al., 2023)")
    libraries = f" with {in_words(others)}" if others else ""
    return (
        f"The analyses used bayesmix {fit.versions['bayesmix']}{libraries} in Python "
        f"{fit.versions['Python']}, and the random seed {fit.settings.seed}."
    )
