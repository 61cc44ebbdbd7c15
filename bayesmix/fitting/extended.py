"""A PyMC model from `build`, however a user has changed it, fitted like any other."""

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmix.core.block import Tensor
from bayesmix.data.rows import Rows
from bayesmix.fitting.pipeline import estimate, find_maximum
from bayesmix.fitting.problem import Problem
from bayesmix.inference.em import DEFAULT_STARTS
from bayesmix.inference.settings import Settings
from bayesmix.native import compilation_notice
from bayesmix.results.fit import Fit
from bayesmix.results.specification import Extension
from bayesmix.tasks import resolve_seed

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, eq=False)
class _Origin:
    """What `build` made a model from. It rides on the observed variable's Op, which `pm.do` and its like keep."""

    problem: Problem
    answers: np.ndarray
    terms: dict[str, Tensor]
    sources: dict[str, set[str]]


def build(problem: Problem, people: Rows, seed: int) -> "pm.Model":
    from bayesmix.definition import define

    settings = Settings(seed, "em")
    problem.require_feasible(settings)
    if problem.model.select_items:
        best = find_maximum(problem, settings)
        problem = dataclasses.replace(problem, mixture=best.mixture, margins=best.margins)
    model = define(problem.mixture, people)
    (answers,) = model.observed_RVs
    terms = {variable.name: variable for variable in (*model.basic_RVs, *model.deterministics)}
    sources = {name: _sources(variable, model) for name, variable in terms.items()}
    answers.owner.op.bayesmix_origin = _Origin(problem, model.rvs_to_values[answers].data, terms, sources)
    return model


def from_pymc(
    model: "pm.Model",
    method: str = "nuts",
    *,
    seed: int | None = None,
    chains: int = 4,
    draws: int | None = None,
    tune: int | None = None,
    starts: int = DEFAULT_STARTS,
    target_accept: float | None = None,
    progress: bool = True,
    n_jobs: int | None = None,
) -> Fit:
    """Fit a PyMC model from `build` that you have extended, or in which `pm.do` has replaced a prior.

    Chains start at the EM solution of the model as built, under the labels that your model prefers. Classes that
    your changes tell apart keep their numbers; the others are relabelled and ordered by size. Your variables are in
    the fit's `idata`, and criteria that no longer hold are NaN.

    Args:
        model: the `pm.Model`; it is not changed.
        method: "nuts", "advi" or "fullrank_advi".

    The other arguments are those of `Model.fit`.

    Example:
        >>> import pymc as pm
        >>> with bm.LCA(2).build(bm.datasets.load("values")) as model:
        ...     ratio = pm.Deterministic("ratio", model["share"][0] / model["share"][1])
        >>> "ratio" in bm.from_pymc(model, draws=200, seed=1).idata["posterior"]
        True
    """
    from bayesmix.engines.pymc_model import ExtendedEngine

    settings = Settings(resolve_seed(seed), method, chains, draws, tune, starts, target_accept, engine="pymc")
    answers, origin = _find_origin(model)
    _require_named(model)
    with compilation_notice(progress):
        engine = ExtendedEngine(origin.problem.mixture, model, answers)
        _require_own_shares(engine, origin.problem)
        extension = _describe(engine, origin)
        return estimate(origin.problem, settings, engine=engine, extension=extension, n_jobs=n_jobs, progress=progress)[
            0
        ]


def _find_origin(model: "pm.Model") -> tuple[Tensor, _Origin]:
    import pymc as pm

    if not isinstance(model, pm.Model):
        raise TypeError(f"from_pymc needs a pm.Model from build(data), not this {type(model).__name__}.")
    found = [variable for variable in model.observed_RVs if hasattr(variable.owner.op, "bayesmix_origin")]
    if len(found) != 1:
        raise ValueError(
            "from_pymc needs a model that has the observed answers of one build(data). For the draws of any other "
            "mixture, use bayesmix.relabel."
        )
    origin = found[0].owner.op.bayesmix_origin
    if not np.array_equal(getattr(model.rvs_to_values[found[0]], "data", ()), origin.answers):
        raise ValueError("The model's answers are not those that it was built from. Build it from the new data.")
    return found[0], origin


def _require_named(model: "pm.Model") -> None:
    from pymc.distributions.distribution import MeasurableOp
    from pytensor.graph import ancestors

    named = set(model.basic_RVs)
    for variable in ancestors([*model.deterministics, *model.potentials], blockers=named):
        if variable not in named and variable.owner and isinstance(variable.owner.op, MeasurableOp):
            raise ValueError(
                "The model uses a distribution that is not one of its variables, as .dist() gives. Create the new "
                'prior by name inside "with model:", then pass that variable to pm.do.'
            )


def _require_own_shares(engine: Any, problem: Problem) -> None:
    point = engine.constrain(np.random.default_rng(0).normal(engine.coordinates.initial, 0.1))
    completed = point.copy()
    problem.mixture.structure.complete(completed, problem.sample)
    if not np.allclose(point["share"], completed["share"], equal_nan=True):
        raise ValueError("With covariates=, share only summarises the coefficients. Replace coefficient instead.")


def _sources(variable: Tensor, model: "pm.Model") -> set[str]:
    """The free variables on which this one rests, itself included."""
    from pytensor.graph import ancestors

    return {str(own.name) for own in set(ancestors([variable])) & set(model.free_RVs)}


def _describe(engine: Any, origin: _Origin) -> Extension:
    from pymc.printing import str_for_dist
    from pytensor.graph import graph_inputs

    model, built, n_people = engine.model, origin.terms, len(origin.answers)
    terms = [*model.basic_RVs, *model.potentials]
    added = [term for term in terms if term.name not in built]
    now = {name: _sources(model[name], model) if name in model.named_vars else set() for name in built}
    changed = [name for name in built if now[name] != origin.sources[name] and name != engine.answers.name]
    # What follows from a replaced free variable has not been replaced itself.
    replaced = [name for name in changed if origin.sources[name].isdisjoint(set(changed) - {name})]
    changes = [
        f"{own.name} is added to the log density" if own in model.potentials else str_for_dist(own) for own in added
    ]
    changes += [f"{name} is replaced" for name in replaced]
    informs = bool(changed) or any(_sources(own, model) & built.keys() for own in added)
    # A model rebuilt from its graph may have changed in ways that no name shows.
    if not changes and any(term is not built[term.name] for term in terms):
        changes, informs = ["the model's graph is rebuilt"], True
    own = engine.own_variables(engine.coordinates.initial[None], np.arange(engine.mixture.n_classes)[None])
    by_person = [name for name, (dims, values) in own.items() if name not in built and n_people in values.shape[1:]]
    inputs = graph_inputs([*added, *(model.rvs_to_values[own] for own in added if own in model.observed_RVs)])
    sizes = {
        n for own in inputs for n in np.shape(own.get_value() if hasattr(own, "get_value") else getattr(own, "data", 0))
    }
    used = {dim for dims, _ in own.values() for dim in dims} - {"person", *engine.mixture.layout.coords}
    coords = {dim: list(map(_plain, model.coords[dim])) for dim in sorted(used) if model.coords.get(dim)}
    free = [variable.name for variable in model.free_RVs]
    return Extension(changes, coords, free, by_person, n_people in sizes or bool(set(by_person) & set(free)), informs)


def _plain(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, str | int | float) else str(label)
