"""The best model of the user's own data with a given number of classes: one that was asked for, or a form of it."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from bayesmix.data.frames import Name
from bayesmix.inference.draws import mean_memberships
from bayesmix.models import LCA, Mixed, Model
from bayesmix.models.stated import WITHOUT_TRAITS
from bayesmix.selection.choosing.policy import POLICY
from bayesmix.selection.choosing.pool import Contender, ModelPool, lowest_bic
from bayesmix.selection.choosing.standings import charged_hq

# Standard errors, from which the skew within the classes is worth a fit.
_SKEW_Z, _MOST_PEOPLE = 4.0, 5000


def changed(model: Model, **changes: Any) -> Model | None:
    """None where the user's own settings exclude the change."""
    try:
        return model.changed(**changes)
    except ValueError:
        return None


def can_all_correlate(model: Model) -> bool:
    """Whether all its items are numbers that one Gaussian could describe, with any correlations."""
    return model.can_correlate and len(model.continuous or ()) == len(model.items)


def like(model: Model, winner: Model) -> Model | None:
    """The user's model with what the `winner` of the plain answers has: pairs, ordered answers and a trait."""
    ordered = winner.roles.get("ordinal") or ()
    stated = model.roles.get("ordinal") or ()
    pairs = [pair for pair in winner.dependent if set(pair) <= {*stated, *(model.categorical or ())}]
    pairs = [pair for pair in pairs if not {pair, pair[::-1]} & set(model.dependent)]
    # An ordinal pair has a single association, which cannot say that one item repeats the other.
    ordinal = [name for name in stated if not any(name in pair for pair in pairs)]
    ordinal += [name for name in model.categorical or () if name in ordered]
    changes = {"dependent": [*model.dependent, *pairs], "traits": model.traits or winner.traits}
    return changed(model, **changes, **({} if ordinal == list(stated) else _with_ordinal(model, ordinal)))


def _with_ordinal(model: Model, ordinal: list[Name]) -> dict[str, Any]:
    """The settings by which these discrete items are ordinal, and the others categorical."""
    rest = [name for role in ("categorical", "ordinal") for name in model.roles.get(role) or () if name not in ordinal]
    if isinstance(model, LCA):
        return {"ordinal": ordinal if rest else True}
    further = {**getattr(model, "further", {}), "ordinal": ordinal}
    return {"further": further, "categorical": rest} if isinstance(model, Mixed) else {"further": further}


def as_rival(model: Model, rival: Model) -> Model | None:
    """The user's items in one class, with the traits that `rival` has of the plain answers."""
    shape = {"covariance": "diagonal-equal"} if model.continuous else {}
    unstated = {"select_items": False, "fixed": {}, "priors": model.priors.without_classes, **WITHOUT_TRAITS}
    single = changed(model, n_classes=1, **shape, **unstated)
    if single is None or (ordered := like(single, rival)) is None:
        return None
    has_style = rival.response_style and "ordinal" in ordered.roles
    return changed(ordered, skewed_trait=rival.skewed_trait, response_style=has_style)


def differences(model: Model, asked: Model) -> dict[str, Any]:
    """What a form has that the model asked for has not, for the trail."""
    pairs = [list(pair) for pair in model.dependent if pair not in asked.dependent]
    new_family = None if model.family == asked.family else model.family
    new_covariance = None if model.covariance == asked.covariance else model.covariance
    features = {
        "overlap": bool(pairs),
        "order": not set(model.roles.get("ordinal") or ()) <= set(asked.roles.get("ordinal") or ()),
        "trait": model.traits != asked.traits,
        "outliers": new_family == "student",
        "skew": new_family == "skewed",
        "limits": model.bounded and not asked.bounded,
        "variances": new_covariance == "diagonal-equal" and new_family is None and model.bounded == asked.bounded,
    }
    return {"features": [name for name, differs in features.items() if differs], "pairs": pairs}


def best_asked(pool: ModelPool, n_classes: int) -> Contender | None:
    """By BIC. A class that has collapsed onto tied values has a likelihood that means nothing, so it comes last."""
    fits = [fit for fit in pool.asked if fit.n_classes == n_classes]
    return lowest_bic(*(fit for fit in fits if not fit.has_collapsed)) or lowest_bic(*fits)


def best_like_any(pool: ModelPool, winners: Iterable[Model]) -> Contender | None:
    """Among the user's models with as many classes as any of these, and their forms that gain the charge."""
    fits = []
    for winner in winners:
        if asked := best_asked(pool, winner.n_classes):
            forms = _sound_fits(pool, [like(asked.model, winner)])
            fits += [asked, *(form for form in forms if form.hq + POLICY.unasked_charge < asked.hq)]
    return min(fits, key=charged_hq, default=None)


def best_density(pool: ModelPool, n_classes: int, winner: Model | None) -> Contender | None:
    """For numbers, whose margins the plain answers hide: also with tails, limits or skew, where the fits show any."""
    asked = best_asked(pool, n_classes)
    stated = [each.model for each in pool.candidates if each.problem and each.model.n_classes == n_classes]
    stated = [model for model in stated if model.family == "gaussian" and model.continuous]
    if n_classes == 1:
        # Heavy tails would otherwise stand in for the correlations that one diagonal class lacks.
        stated = [model for model in stated if model.correlated] or stated
    models: list[Model | None] = []
    # A t cannot select items, so it takes the place of a selection only if that found no classes.
    lowest = lowest_bic(*pool.asked)
    is_selected = lowest is not None and lowest.model.select_items and lowest.n_classes > 1
    if stated and not is_selected and n_classes >= pool.fewest_with_outliers:
        models += [changed(model, family="student", select_items=False) for model in stated]
    if stated and asked is None:
        models.append(changed(stated[0], covariance="diagonal-equal"))
    if asked and n_classes > 1:
        if winner and not asked.model.correlated:
            models.append(like(asked.model, winner))
        models += _with_other_margins(pool, [model for model in stated if not model.correlated], asked, winner)
    best = lowest_bic(*_sound_fits(pool, models))
    if best and (asked is None or asked.has_collapsed or best.hq + POLICY.unasked_charge < asked.hq):
        return best
    return asked


def _with_other_margins(
    pool: ModelPool, diagonals: list[Model], asked: Contender, winner: Model | None
) -> list[Model | None]:
    """Each of the models with the limits that the items have, and with skew if the fit leaves any."""
    items = [item for item in asked.mixture.codebook.whole.continuous if item.name in (asked.model.continuous or ())]
    has_limits = any(item.floor is not None or item.ceiling is not None for item in items)
    bounded = _sound_fits(pool, [changed(model, bounded=True) for model in diagonals]) if has_limits else []
    models: list[Model | None] = [fit.model for fit in bounded]
    best = lowest_bic(*bounded)
    if best and winner:
        models.append(like(best.model, winner))
    # Skew and a trait together would take a fine grid, and far longer than all the rest.
    if _is_skewed(asked):
        models += [changed(model, family="skewed") for model in [fit.model for fit in bounded] or diagonals]
    return models


def best_of_any_covariance(pool: ModelPool, n_classes: int, winner: Model | None) -> Contender | None:
    """For judging only. Classes must not lose to one Gaussian just because the grid's covariance does not suit them."""
    fits = [best := best_density(pool, n_classes, winner)]
    if best and best.model.continuous and n_classes > 1:
        models = (changed(best.model, covariance=name, **WITHOUT_TRAITS) for name in ("diagonal-equal", "full-equal"))
        fits += _sound_fits(pool, models)
    return min(filter(None, fits), key=charged_hq, default=None)


def hq_with_further_traits(pool: ModelPool, n_classes: int) -> float:
    """For judging only. Where the classes' variances differ, a second trait inside would otherwise pass for a class.

    Each trait is charged for. Only plain Gaussian scores without waves are tried, whose traits need no grid.
    """
    lowest, asked = math.inf, best_asked(pool, n_classes)
    if asked is None or not can_all_correlate(asked.model) or asked.mixture.codebook.waves:
        return lowest
    for count in range(2, POLICY.most_traits + 1):
        fits = _sound_fits(pool, [changed(asked.model, covariance="diagonal-varying", family="gaussian", traits=count)])
        if not fits or (score := fits[0].hq + count * POLICY.unasked_charge) >= lowest:
            break
        lowest = score
    return lowest


def _sound_fits(pool: ModelPool, models: Iterable[Model | None]) -> list[Contender]:
    first = pool.asked[0]
    limit = POLICY.node_limit(len(first.model.items), first.sample.rows.n_waves)
    most_nodes = limit if first.model.continuous else math.inf
    fits = (pool.get(model, most_nodes) for model in filter(None, models))
    return [fit for fit in fits if fit and not fit.has_collapsed]


def _is_skewed(fit: Contender) -> bool:
    people, _ = fit.sample.people(_MOST_PEOPLE)
    classes = mean_memberships(fit.mixture, people, fit.point).argmax(axis=1)
    scores = np.ma.masked_invalid(fit.mixture.codebook.fold(people).scores)
    residuals = np.ma.vstack([scores[classes == k] - scores[classes == k].mean(axis=0) for k in np.unique(classes)])
    skews = (residuals**3).mean(axis=0) / residuals.std(axis=0) ** 3 * np.sqrt(residuals.count(axis=0) / 6)
    return bool(np.ma.sum(skews**2) > len(skews) + _SKEW_Z * math.sqrt(2 * len(skews)) + _SKEW_Z**2)
