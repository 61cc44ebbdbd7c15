"""A fitted model's priors in sentences."""

from collections.abc import Iterator

from bayesmix.core.params import CLASS, MOBILITY, NEXT_CLASS, UPPER_CLASS
from bayesmix.core.priors import LEARNED_DF, LEARNED_SCALE
from bayesmix.core.statements import as_rows
from bayesmix.core.traits import SHAPE_SD
from bayesmix.curves.normal import WAVE_SD
from bayesmix.errors import in_words
from bayesmix.families.censored import SKEW_SD, Scores
from bayesmix.families.counts import USUAL_DISPERSION, Counts
from bayesmix.families.gaussian import Gaussian
from bayesmix.results.fit import Fit

_LEARNED = (
    f"whose common variance was scaled inverse chi-square with {LEARNED_DF:g} degrees of freedom and scale "
    f"{LEARNED_SCALE**2:g}"
)
_TABLES = {
    CLASS: "the class shares",
    UPPER_CLASS: "the upper classes' shares",
    MOBILITY: "the shares of movers and stayers",
    NEXT_CLASS: "the transitions out of each class",
}


def priors(fit: Fit) -> Iterator[str]:
    if used := [*_of_structure(fit), *_of_categories(fit), *_of_scores(fit), *_of_counts(fit), *_of_effects(fit)]:
        start = "Before the changes in PyMC, the" if fit.is_changed else "The"
        listed = in_words(used) if len(used) < 3 else f"{'; '.join(used[:-1])}; and {used[-1]}"
        yield f"{start} priors were {listed}."
    if stated := list(_informative(fit)):
        yield f"Informative priors had {in_words(stated)}."


def _of_structure(fit: Fit) -> Iterator[str]:
    settings = fit.mixture.assumptions.priors
    estimated = [rule.latent for rule in fit.mixture.structure.rules if rule.n_params]
    # The class comes first, and then the regressions, which have one prior between them.
    estimated.sort(key=lambda latent: (latent.dim != CLASS, latent.formula is None))
    of_logits = f"zero-sum normal with SD {settings.coefficient_sd:g} for the log odds of standardised predictors"
    yield from dict.fromkeys(
        f"{latent.dirichlet(settings)} for {_TABLES[latent.dim]}" if latent.formula is None else of_logits
        for latent in estimated
    )


def _of_categories(fit: Fit) -> Iterator[str]:
    names, settings = {family.name for family in fit.mixture.families}, fit.mixture.assumptions.priors
    if names & {"categorical", "binary"}:
        if settings.probabilities:
            yield f"Dirichlet({settings.probabilities:g}) for the answer probabilities"
        else:
            yield (
                "Dirichlet for the answer probabilities, with concentration 0.5 + (C − 1)m for an answer with overall "
                "share m among C answers"
            )
    if "ordinal" in names:
        if settings.effect_sd:
            yield f"zero-sum normal with SD {settings.effect_sd:g} for the ordinal locations"
        else:
            yield f"zero-sum normal for the ordinal locations, {_LEARNED}"
        yield f"Dirichlet({settings.probabilities or 1:g}) for the probabilities that the thresholds imply"


def _of_scores(fit: Fit) -> Iterator[str]:
    mixture, settings = fit.mixture, fit.mixture.assumptions.priors
    if any(isinstance(family, Gaussian | Scores) for family in mixture.families):
        means, spreads = "the means of standardised items", "their spreads"
        if mixture.curves:
            means, spreads = "the class means of the standardised outcome", "its residual SD"
        elif len(mixture.codebook.names) == 1:
            means, spreads = "the class means of the standardised item", "its spread"
        yield f"normal with mean 0 and SD {settings.mean_sd:g} for {means}"
        yield f"gamma with mean {settings.sd_mean:g} and shape {settings.sd_shape:g} for {spreads}"
    if fit.has_correlations:
        yield f"LKJ({settings.lkj:g}) for the correlations (Lewandowski et al., 2009)"
    if "tails" in fit.listings:
        yield f"a scaled beta with mean {settings.df_mean:g} for the degrees of freedom"
    if "skews" in fit.listings:
        yield f"normal with mean 0 and SD {SKEW_SD:g} for the transformations' skews"


def _of_counts(fit: Fit) -> Iterator[str]:
    """And of amounts, which share their priors."""
    families, settings = fit.mixture.families, fit.mixture.assumptions.priors
    counts = [family for family in families if isinstance(family, Counts)]
    has_amounts = any(family.name == "two_part" for family in families)
    around_mean = f"normal with SD {settings.mean_sd:g} around the log of the item's mean"
    if counts:
        yield f"{around_mean} for the counts' log means"
    if any(family.is_dispersed for family in counts):
        yield f"normal around log({USUAL_DISPERSION:g}) with SD {settings.dispersion_sd:g} for the log dispersions"
    if has_amounts:
        yield f"{around_mean} for the means of log amounts"
        yield f"gamma with mean {settings.sd_mean:g} and shape {settings.sd_shape:g} for their spreads"
    if has_amounts or any(family.lump for family in counts):
        yield "uniform for the probabilities of a lump at zero"


def _of_effects(fit: Fit) -> Iterator[str]:
    """Of whatever shifts an item: other items, covariates, time and traits."""
    mixture, assumptions = fit.mixture, fit.mixture.assumptions
    settings, traits = assumptions.priors, assumptions.traits
    effect = f"normal with SD {settings.effect_scale:g}"
    if assumptions.dependent or mixture.items.predictor:
        yield f"{effect} for associations and direct effects"
    if mixture.curves:
        terms = "orthonormal polynomials of time" if mixture.codebook.visits else "standardised predictors"
        yield f"{effect} for the slopes on {terms}"
        if traits.count > 1:
            yield f"{effect} for the entries of the random effects' Cholesky factor"
        elif traits.count and traits.is_skewed:
            yield f"{effect} for the scale of the skewed random term"
        elif traits.count:
            yield f"half-normal with scale {settings.effect_scale:g} for the SD of the random intercept"
    elif traits.n_scales and traits.loading_sd(settings):
        yield f"{effect} for the loadings"
    elif traits.n_scales:
        yield f"normal with mean 0 for the loadings, {_LEARNED}"
    if assumptions.sd_by_wave:
        yield f"zero-sum normal with SD {WAVE_SD:g} for the waves' log residual SDs"
    if "trait_correlations" in fit.listings:
        yield f"LKJ({settings.lkj:g}) for the traits' correlations (Lewandowski et al., 2009)"
    if traits.is_located:
        yield f"zero-sum {effect} for the classes' places"
    if traits.is_skewed:
        yield f"normal with SD {SHAPE_SD:g} for the trait's skew"
    if traits.has_style:
        yield f"half-normal with scale {SHAPE_SD:g} for the SD of the log response style"


def _informative(fit: Fit) -> Iterator[str]:
    settings = fit.mixture.assumptions.priors
    for item, k, answer, concentration in as_rows(settings.answers):
        yield f"a concentration of {concentration:g} for {answer} to {fit.label_of(item)} in class {k}"
    for item, k, (mean, sd) in as_rows(settings.means):
        yield f"mean {mean:g} and SD {sd:g} for the mean of {fit.label_of(item)} in class {k}"
