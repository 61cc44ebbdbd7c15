"""A model in words: its short label, and its likelihood and priors line by line."""

import dataclasses
from collections.abc import Iterator, Mapping

from bayesmix.core.latents import describe_latents
from bayesmix.core.statements import as_rows
from bayesmix.core.traits import describe_traits
from bayesmix.errors import counted, in_words, listing
from bayesmix.models.stated import Stated


def label_of(model: Stated) -> str:
    parts = [
        str(model.n_classes),
        *_family_parts(model),
        *_trait_parts(model),
        *_transition_parts(model),
        *_grouping_parts(model),
        *_constraint_parts(model),
        *_knowledge_parts(model),
        *(f"{a} with {b}" for a, b in model.dependent),
        *(f"{item} on {_bare(formula)}" for item, formula in model.direct.items()),
        *_covariate_parts(model),
    ]
    return f"{type(model).__name__}({', '.join(parts)})"


def structure_parts(model: Stated) -> list[str]:
    """The parts of a label on how people come by their class."""
    return [*_grouping_parts(model), *_knowledge_parts(model), *_covariate_parts(model)]


def _family_parts(model: Stated) -> Iterator[str]:
    has_scores = model.continuous != ()
    if has_scores:
        yield str(model.covariance)
    yield from (role for role in model.roles if role not in ("categorical", "continuous"))
    if has_scores and model.family != "gaussian":
        yield str(model.family)
    if model.censored:
        yield "censored"
    if model.bounded:
        yield "bounded"


def _trait_parts(model: Stated) -> Iterator[str]:
    if model.traits:
        yield _traits(model)
    if model.response_style:
        yield "response style"
    if model.within_classes.is_located:
        yield "located"


def _transition_parts(model: Stated) -> Iterator[str]:
    if getattr(model, "stationary", False):
        yield "stationary"
    if getattr(model, "stayers", False):
        yield "stayers"
    if forbidden := model.latents()[-1].forbidden:
        yield "never " + ", ".join(f"{a + 1} to {b + 1}" for a, b in forbidden)


def _grouping_parts(model: Stated) -> Iterator[str]:
    if model.groups is not None:
        yield f"by {model.groups}"
    if model.upper_classes:
        yield "1 upper class" if model.upper_classes == 1 else f"{model.upper_classes} upper classes"
    if model.upper_covariates:
        yield f"upper ~ {_bare(model.upper_covariates)}"


def _constraint_parts(model: Stated) -> Iterator[str]:
    if model.free:
        free = "all" if model.free == "all" else " + ".join(_free_parts(model))
        yield " by ".join([f"{free} free", *model.free_by])
    if model.select_items:
        yield "selected items"
    if model.fixed:
        yield "fixed"


def _knowledge_parts(model: Stated) -> Iterator[str]:
    if model.known is not None:
        yield "known"
    if model.priors.answers or model.priors.means or model.priors.has_shares_by_class:
        yield "priors by class"


def _covariate_parts(model: Stated) -> Iterator[str]:
    if model.covariates:
        yield f"~ {_bare(model.covariates)}"
    if model.slopes_by:
        yield f"slopes by {in_words(model.slopes_by)}"


def _traits(model: Stated) -> str:
    traits = model.within_classes
    if traits.named:
        noun = "traits" if traits.count > 1 else "trait"
        names = " + ".join(name for name, _ in traits.named)
        return f"{noun} skewed {names}" if traits.is_skewed else f"{noun} {names}"
    if traits.is_skewed:
        return "1 skewed trait" if traits.count == 1 else f"{traits.count} traits, one skewed"
    return counted(traits.count, "trait")


def _bare(formula: str) -> str:
    return formula.lstrip("~ ")


def _free_parts(model: Stated) -> list[str]:
    parts = model.free if isinstance(model.free, Mapping) else dict.fromkeys(model.free, "all")
    return [f"means of {name}" if part == "means" else str(name) for name, part in parts.items()]


def lines_of(model: Stated) -> list[str]:
    lines = describe_latents(model.latents(), model.priors)
    present = [axis for axis, part in (("group", model.groups), ("wave", model.arrangement)) if part is not None]
    if model.free:
        free = "every item" if model.free == "all" else listing(_free_parts(model), 12)
        lines.append(f"the parameters of {free} differ between {in_words(f'{x}s' for x in model.free_by or present)}")
    elif present:
        lines.append(f"items are alike in all {in_words(f'{axis}s' for axis in present)}")
    if model.known is not None:
        lines.append(f"class is known where {model.known} gives it")
    for family, names in model.members:
        stated = model.priors.means.items()
        means = {item: by_class for item, by_class in stated if names is None or str(item) in map(str, names)}
        lines += family.describe(dataclasses.replace(model.priors, means=means))
    lines += [f"{item} is censored to [{low:g}, {high:g}]" for item, (low, high) in model.censored.items()]
    if model.bounded:
        lines.append("an item is censored at its lowest or highest score, if several people share that")
    lines += describe_traits(model.within_classes, model.priors, model.arrangement is not None)
    normal = f"Normal(0, {model.priors.effect_scale:g}), common to the classes"
    lines += [f"log odds ratio of {a} with {b} ~ {normal}" for a, b in model.dependent]
    lines += [f"effect of standardised [{terms}] on {item} ~ {normal}" for item, terms in model.direct.items()]
    return lines + [
        f"P({item} = {answer} | class {k}) is fixed at {p:g}" for item, k, answer, p in as_rows(model.fixed)
    ]
