"""A model in words: its short label, and its likelihood and priors line by line."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from bayesmix.core.latents import describe_latents
from bayesmix.core.statements import as_rows
from bayesmix.core.traits import describe_traits
from bayesmix.errors import counted, in_words, listing
from bayesmix.models.stated import Stated


def label_of(model: Stated) -> str:
    has_scores = model.continuous != ()
    others = [role for role in model.roles if role not in ("categorical", "continuous")]
    free = "all" if model.free == "all" else " + ".join(_free_parts(model))
    moves = ", ".join(f"{a + 1} to {b + 1}" for a, b in model.latents()[-1].forbidden)
    parts: dict[Any, Any] = {
        str(model.n_classes): True,
        model.covariance: has_scores,
        **dict.fromkeys(others, True),
        model.family: has_scores and model.family != "gaussian",
        "censored": model.censored,
        "bounded": model.bounded,
        _traits(model): model.traits,
        "response style": model.response_style,
        "located": model.within_classes.is_located,
        "stationary": getattr(model, "stationary", False),
        "stayers": getattr(model, "stayers", False),
        f"never {moves}": moves,
        **_grouping_parts(model),
        " by ".join([f"{free} free", *model.free_by]): model.free,
        "selected items": model.select_items,
        "fixed": model.fixed,
        **_knowledge_parts(model),
        **{f"{a} with {b}": True for a, b in model.dependent},
        **{f"{item} on {_bare(formula)}": True for item, formula in model.direct.items()},
        **_covariate_parts(model),
    }
    return f"{type(model).__name__}({', '.join(part for part, applies in parts.items() if applies)})"


def structure_parts(model: Stated) -> dict[Any, Any]:
    """Each part of a label on how people come by their class, and whether it applies."""
    return _grouping_parts(model) | _knowledge_parts(model) | _covariate_parts(model)


def _grouping_parts(model: Stated) -> dict[str, Any]:
    return {
        f"by {model.groups}": model.groups is not None,
        f"{model.upper_classes} upper {'class' if model.upper_classes == 1 else 'classes'}": model.upper_classes,
        f"upper ~ {_bare(model.upper_covariates)}": model.upper_covariates,
    }


def _knowledge_parts(model: Stated) -> dict[str, Any]:
    by_class = model.priors.answers or model.priors.means or model.priors.has_shares_by_class
    return {"known": model.known is not None, "priors by class": by_class}


def _covariate_parts(model: Stated) -> dict[str, Any]:
    return {f"~ {_bare(model.covariates)}": model.covariates, f"slopes by {in_words(model.slopes_by)}": model.slopes_by}


def _traits(model: Stated) -> str:
    traits = model.within_classes
    if traits.named:
        names = " + ".join(name for name, _ in traits.named)
        return f"{'traits' if traits.count > 1 else 'trait'} {'skewed ' if traits.is_skewed else ''}{names}"
    if traits.is_skewed:
        return "1 skewed trait" if traits.count == 1 else f"{traits.count} traits, one skewed"
    return counted(traits.count, "trait")


def _bare(formula: str | None) -> str:
    return (formula or "").lstrip("~ ")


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
