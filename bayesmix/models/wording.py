"""A model in words: its short label, and its likelihood and priors line by line."""

import dataclasses
from typing import TYPE_CHECKING

from bayesmix.core.statements import as_rows
from bayesmix.errors import listing

if TYPE_CHECKING:
    from bayesmix.models.base import Model


def label_of(model: "Model") -> str:
    others = (role for role in model.roles if role not in ("categorical", "continuous"))
    parts = [str(model.n_classes), model.covariance if model.continuous != () else None, *others]
    parts += ["student" * (model.family == "student" and model.continuous != ())]
    parts += [*model.structure_label, "selected items" * model.select_items, "fixed" * bool(model.fixed)]
    by_class = model.priors.answers or model.priors.means or model.priors.has_shares_by_class
    parts += ["known" * (model.known is not None), "priors by class" * bool(by_class)]
    parts += [f"{a} with {b}" for a, b in model.dependent]
    parts += [f"{item} on {formula.lstrip('~ ')}" for item, formula in model.direct.items()]
    parts.append(model.covariates and f"~ {model.covariates.lstrip('~ ')}")
    return f"{type(model).__name__}({', '.join(filter(None, parts))})"


def lines_of(model: "Model") -> list[str]:
    lines, free = model.describe_structure(), "every item" if model.free == "all" else listing(model.free, 12)
    if model.groups is not None or model.arrangement:
        levels = "waves" if model.arrangement else "groups"
        lines.append(
            f"the parameters of {free} differ between {levels}" if model.free else f"items are alike in all {levels}"
        )
    lines += [f"class is known where {model.known} gives it"] * (model.known is not None)
    for family, names in model.members:
        means = {item: own for item, own in model.priors.means.items() if names is None or str(item) in map(str, names)}
        lines += family.describe(dataclasses.replace(model.priors, means=means))
    normal = f"Normal(0, {model.priors.effect_sd:g}), common to the classes"
    lines += [f"log odds ratio of {a} with {b} ~ {normal}" for a, b in model.dependent]
    lines += [f"effect of standardised [{own}] on {item} ~ {normal}" for item, own in model.direct.items()]
    return lines + [
        f"P({item} = {answer} | class {k}) is fixed at {p:g}" for item, k, answer, p in as_rows(model.fixed)
    ]
