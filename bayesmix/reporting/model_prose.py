"""A fitted model in sentences."""

import math
from collections.abc import Iterator, Mapping

from bayesmix.core.latents import Latent
from bayesmix.core.params import CLASS, GROUP, MOBILITY, NEXT_CLASS, STEP, UPPER_CLASS
from bayesmix.core.statements import as_rows
from bayesmix.data.formulas.design import Design
from bayesmix.data.formulas.words import predictor_words
from bayesmix.errors import counted, in_words
from bayesmix.families.censored import Scores
from bayesmix.families.family import Family
from bayesmix.families.gaussian import Gaussian
from bayesmix.reporting.curve_prose import curves
from bayesmix.results.fit import Fit
from bayesmix.structures.rules import Logit, Rule

_LIKELIHOODS = {
    "categorical": "Each class had its own probabilities for the answers to each categorical item.",
    "ordinal": "Ordinal items followed a cumulative logit model, with thresholds common to the classes and a location "
    "for each class.",
    "poisson": "Counts were Poisson, with a mean for each class.",
    "negative_binomial": "Overdispersed counts were negative binomial, with a mean and a dispersion for each class.",
    "zero_inflated_poisson": "Zero-inflated Poisson counts had a probability of an extra zero and a mean for each "
    "class.",
    "zero_inflated_negative_binomial": "Zero-inflated negative binomial counts had a probability of an extra zero, a "
    "mean and a dispersion for each class.",
    "two_part": "Amounts had two parts, a probability of zero and a lognormal distribution above it, each with "
    "parameters for each class.",
}
_PARENTS = {GROUP: "group", UPPER_CLASS: "upper class", STEP: "step", CLASS: "class of origin"}
_REGRESSED = {
    "upper_share": "The upper class was",
    "first_share": "The first class was",
    "transition": "The transitions were",
}


def predictors(design: Design, fit: Fit) -> str:
    return in_words(predictor_words(design, fit.labels).values())


def slope_parents(latent: Latent, fit: Fit, words: Mapping[str, str] = _PARENTS) -> str:
    """What its slopes differ by, if anything. Two waves have only one step."""
    return in_words(words[dim] for dim in latent.slopes_by if dim != STEP or fit.mixture.codebook.n_waves > 2)


def _limits(fit: Fit) -> Iterator[str]:
    for family in fit.mixture.with_free(()).families:
        if isinstance(family, Scores):
            for item, *pair in zip(family.names, family.floors, family.ceilings):
                if sides := [f"{side} {at:g}" for side, at in zip(("below", "above"), pair) if math.isfinite(at)]:
                    yield f"{fit.label_of(item)} {in_words(sides)}"


def likelihood(fit: Fit) -> list[str]:
    mixture, name = fit.mixture, fit.label_of
    codebook, assumptions = mixture.codebook.whole, mixture.assumptions
    sentences = list(curves(fit) if mixture.curves else map(_likelihood, mixture.families))
    if limits := list(_limits(fit)):
        sentences.append(f"We treated scores at a limit as censored: {'; '.join(limits)}.")
    links = [f"the association of {name(a)} with {name(b)}" for a, b in assumptions.dependent]
    if fit.has_correlations and len(mixture.families) == 1:
        sentences.append("Items could correlate within a class.")
    elif len(codebook.names) > 1:
        if fit.has_correlations:
            links.append("the correlations of the continuous items")
        unrelated = "uncorrelated" if "tails" in fit.listings else "independent"
        exceptions = f", except for {in_words(links)}" if links else ""
        given = " given the traits" if assumptions.traits.count else ""
        sentences.append(f"Items were {unrelated} within a class{given}{exceptions}.")
    if not mixture.curves:
        sentences += _traits(fit)
        sentences += [
            f"{name(item)} also depended directly on {predictors(terms, fit)}." for item, terms in codebook.direct
        ]
    fixed = [f"of {answer} to {name(item)} in class {k} at {p:g}" for item, k, answer, p in as_rows(assumptions.fixed)]
    if fixed:
        sentences.append(f"We fixed the probability {in_words(fixed)}.")
    if codebook.known:
        sentences.append(f"Class was known where {codebook.known.name} gave it.")
    if fit.model.select_items:
        sentences.append(
            "Items that did not lower BIC by differing between classes were held equal across them "
            "(Marbac et al., 2020)."
        )
    if fit.extension and fit.extension.changes:
        sentences.append(f"The model was changed in PyMC: {'; '.join(fit.extension.changes)}.")
    return [*sentences, *_structure(fit)]


def _likelihood(family: Family) -> str:
    if not isinstance(family, Gaussian | Scores):
        stated = "; ".join(family.describe(family.assumptions.priors))
        return _LIKELIHOODS.get(family.name, f"The {family.noun}s followed this model: {stated}.")
    is_single, sharing = len(family.names) == 1, "for each class" if family.varying else "common to the classes"
    subject = f"Within a class, the continuous {'item was' if is_single else 'items were'}"
    variances = "a variance" if is_single else "variances"
    if isinstance(family, Scores):
        scale = "before censoring"
        if family.is_skewed:
            each = "" if is_single else " of each"
            scale = (
                f"after a shifted logarithmic transformation{each}, estimated in the model and common to the classes"
            )
        return f"{subject} normal {scale}, with {variances} {sharing}."
    if not family.has_tails:
        spreads = "a covariance matrix" if family.correlated and not is_single else variances
        return f"{subject} normal, with {spreads} {sharing}."
    shape, spreads = "multivariate t", "a scale matrix" if family.correlated else "scales"
    if is_single:
        shape, spreads = "Student's t", "a scale"
    return f"{subject} {shape}, with estimated degrees of freedom, with {spreads} {sharing}."


def _traits(fit: Fit) -> Iterator[str]:
    mixture, traits = fit.mixture, fit.mixture.assumptions.traits
    if traits.count:
        kind = ""
        if traits.count > 1:
            kind = "correlated " if len(traits.named) > 1 else "independent "
        who = "Within a class, people" if mixture.n_classes > 1 else "People"
        kept = ", which each kept over the waves" if mixture.codebook.waves else ""
        common = ", with loadings common to the classes" if mixture.n_classes > 1 else ""
        yield f"{who} differed on {counted(traits.count, f'{kind}standard normal trait')}{kept}{common}."
    for name, items in traits.named:
        yield f"The trait {name} was measured by {in_words(map(fit.label_of, items))}."
    if traits.is_skewed:
        yield "The first trait z was skewed, as (exp(gz) − 1)/g, with g estimated."
    if traits.has_style:
        yield "A log-normal response style multiplied each person's cumulative logits."
    if traits.is_located:
        yield "The classes' own parameters were held equal, so that they differed only in their place on one scale."
    anchors = list(map(fit.label_of, traits.anchors))
    if anchors and traits.count:
        zeros = (f"{name} had no loading beyond trait {d}" for d, name in enumerate(anchors, 1))
        yield f"To fix the rotation, {in_words(zeros)}."
    elif anchors:
        yield f"The loading of {anchors[0]} was fixed at 1."
    if traits.count and mixture.traits and mixture.traits.grid:
        yield (
            f"The traits were integrated out on an even grid of {len(mixture.traits.grid.weights):,} nodes; a finer "
            f"one changed the log-likelihood by at most {max(fit.diagnostics.quadrature_error, 0.01):.2f}."
        )


def _structure(fit: Fit) -> Iterator[str]:
    for rule in fit.mixture.structure.rules:
        yield from _latent(fit, rule)
    codebook, free = fit.mixture.codebook, fit.model.free
    if free == "all":
        yield f"All item parameters were free to differ between the {codebook.levels_name}."
    elif free:
        only_means = fit.mixture.assumptions.only_means
        parts = [f"{'the means' if name in only_means else 'those'} of {fit.label_of(name)}" for name in free]
        yield f"Item parameters were common, except that {in_words(parts)} differed between the {codebook.levels_name}."
    elif codebook.axes:
        subject = "The classes' own parameters" if fit.mixture.curves else "Item parameters"
        yield f"{subject} were the same in all {in_words(f'{axis}s' for axis in codebook.axes)}."


def _latent(fit: Fit, rule: Rule) -> Iterator[str]:
    """How people or units come by one latent variable."""
    latent, codebook = rule.latent, fit.mixture.codebook
    parents = _PARENTS | {
        GROUP: f"group defined by {fit.placing_labels.get(GROUP)}",
        MOBILITY: "kind (mover or stayer)",
    }
    settings = [parents[dim] for dim in latent.given if dim not in (STEP, CLASS)]
    outer = in_words(settings)
    if len(settings) > 1:
        outer = f"combination of {outer.removeprefix('group defined by ')}"
    if latent.dim == UPPER_CLASS:
        count = "1 upper class" if rule.n_states == 1 else f"{rule.n_states} upper classes"
        yield f"The units fell into {count} (Vermunt, 2003)."
        if "weights" in fit.data_summary.sources:
            yield "A unit's weight was the mean of its people's, and theirs were scaled to sum to the unit's size."
    elif latent.dim == MOBILITY:
        yield "Each person was a mover or a stayer, and stayers kept their first class throughout."
        if outer:
            yield f"Each {outer} had its own share of stayers."
    elif latent.dim == CLASS and outer:
        yield f"Each {outer} had its own class shares{latent.when}."
    elif latent.dim == NEXT_CLASS:
        steps = "free to differ" if STEP in latent.given else "the same"
        clause = f", with transitions {steps} at each step" if codebook.n_waves > 2 else ""
        yield f"Class followed a first-order Markov chain{clause}."
        if outer:
            yield f"Each {outer} had its own transitions."
        if moves := [f"from class {fit.classes[a]} to class {fit.classes[b]}" for a, b in latent.forbidden]:
            yield f"Nobody could move {in_words(moves, 'or')}."
    if isinstance(rule, Logit) and rule.n_params:
        subject = _REGRESSED.get(latent.table, "Class was")
        slopes = ", with common slopes" if latent.given else ""
        if by := slope_parents(latent, fit, parents):
            slopes = f", with slopes for each {by}"
        yield f"{subject} regressed on {predictors(rule.design, fit)} by multinomial logit in the same model{slopes}."
