"""Rivals for items with lumps, limits or a transformation: the same kinds of item in one class, with a trait.

Other rivals would have a likelihood under another measure, or would lose to the classes by the items' shapes alone.
"""

from typing import Any

from bayesmix.families.censored import Scores
from bayesmix.families.elementwise import Elementwise
from bayesmix.fitting.problem import Problem
from bayesmix.selection.choosing.pool import Contender, ModelPool
from bayesmix.selection.choosing.recast import recast
from bayesmix.selection.choosing.rivals import Rival

_DISPERSED = {"poisson": "negative_binomial", "zero_inflated_poisson": "zero_inflated_negative_binomial"}


def needs_its_items(plain: Contender) -> bool:
    families = plain.mixture.families
    return any(isinstance(family, Scores) or (isinstance(family, Elementwise) and family.lump) for family in families)


def one_class_rivals(pool: ModelPool, plain: Contender) -> list[Rival]:
    """Without a trait and with one. Like any rivals, they allow for overdispersion and, if they can, for skew."""
    model = plain.model
    renamed = {role: wider for role, wider in _DISPERSED.items() if wider not in model.roles}
    one = recast(plain.problem, 1, renamed=renamed)
    traits: Any = 1
    if model.correlated:
        traits = {"trait": [name for name in model.items if name not in (model.continuous or ())]}
    problems = {"one class without a trait": one, "one continuous trait": _changed(one, traits=traits)}
    if model.family == "gaussian" and model.continuous and not model.correlated:
        problems["one continuous trait with skewed scores"] = _changed(one, traits=1, family="skewed")
    fits = {name: pool.maximum(problem) for name, problem in problems.items()}
    effect = plain.sample.design_effect
    return [Rival(name, fit.loglik, fit.n_params, effect, int(bool(fit.model.traits))) for name, fit in fits.items()]


def _changed(problem: Problem, **settings: Any) -> Problem:
    model = problem.model.changed(**settings)
    return Problem(model, model.mixture(problem.mixture.codebook), problem.sample, problem.summary)
