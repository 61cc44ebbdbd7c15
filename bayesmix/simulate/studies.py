"""A study of methods on simulated data: the masking paper's 729 conditions, any part of them, or a user's own."""

import functools
import inspect
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import joblib
import numpy as np
from joblib.func_inspect import get_func_code

from bayesmix.errors import listing, require_choice, require_count
from bayesmix.simulate.contest import DEFAULT_METHODS, METHODS, Generator, Method, contest, true_parameters
from bayesmix.simulate.papers import DENSITIES, masking
from bayesmix.simulate.study_result import Study
from bayesmix.simulate.trials import run_trials
from bayesmix.storage.output import PathLike

_MASKING_LEVELS: dict[str, Sequence[Any]] = {
    "n": (250, 500, 1000),
    "n_classes": (2, 3, 4),
    "true_items": (10, 20, 30),
    "masking_items": (0, 5, 10),
    "error": (0.05, 0.1, 0.2),
    "density": tuple(DENSITIES),
}
_TAKEN_NAMES = {"replication", "method", "chosen_classes", "ari"}


def study(
    generator: Generator | None = None,
    *,
    methods: Sequence[str | Method] | Mapping[str, Method] | None = None,
    replications: int = 50,
    seed: int = 1,
    out: PathLike | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
    **levels: Sequence[Any],
) -> Study:
    """Run every combination of the levels. A data set depends only on its condition, replication and seed.

    Args:
        generator: takes one of each factor's levels and `seed` as keywords, and returns a table with a `true_class`
            column. If None it is `masking`, whose factors n, n_classes, true_items, masking_items, error and density
            have the paper's levels unless you give others.
        methods: those to compare, by default the built-in ones. `["all"]` adds "lca_loo" and "lca_waic", which need
            draws and take far longer. Your own are functions of the data and a seed, in the list or under names. Each
            returns a fit, a comparison or a label for each row, alone or paired with a dict of further figures.
        replications: data sets for each condition.
        out: a folder for a journal of the finished data sets. A later call computes only what is not in it.
        **levels: a list for each factor.

    Example:
        >>> design = dict(n=[250], n_classes=[2, 3], true_items=[10], masking_items=[0], error=[0.1, 0.2])
        >>> methods = ["lca_bic", "lca_aic"]
        >>> study = bm.simulate.study(**design, density=["equal"], methods=methods, replications=1, n_jobs=1)
        >>> study.summary.shape[0]
        2
        >>> def scores(gap, seed):
        ...     return bm.simulate.latent_profiles(200, [0.5, 0.5], [[0, 0], [gap, gap]], seed=seed)
        >>> def profiles(data, seed):
        ...     return bm.LPA(2).fit(data, "em", starts=5, seed=seed)
        >>> study = bm.simulate.study(scores, gap=[1, 8], methods=[profiles], replications=1, n_jobs=1)
        >>> study.rows.query("gap == 8")["ari"].tolist()
        [1.0]
    """
    require_count("replications", replications)
    levels = {name: _distinct(name, values) for name, values in levels.items()}
    if generator is None:
        if unknown := levels.keys() - _MASKING_LEVELS.keys():
            raise TypeError(f"The masking study has no factor {listing(sorted(unknown))}. Pass your own generator.")
        levels = _MASKING_LEVELS | levels
        levels["error"] = list(map(float, levels["error"]))
    elif taken := levels.keys() & _TAKEN_NAMES:
        raise ValueError(f"A factor cannot be named {listing(sorted(taken))}, as a column of the results is.")
    conditions = [dict(zip(levels, values)) for values in itertools.product(*levels.values())]
    if generator is None:
        for condition in conditions:
            require_count("n", condition["n"], least=20)
            # A level that is out of range shows now, and not in a worker.
            true_parameters(condition)
    names, given = _methods(methods, has_oracle=generator is None)
    trial = functools.partial(contest, generator or masking, given)
    design = "masking" if out is None or not (generator or given) else _fingerprint(generator, given)
    running: dict[str, Any] = {"seed": seed, "design": design, "out": out, "n_jobs": n_jobs, "progress": progress}
    return Study(run_trials(trial, conditions, names, replications, **running))


def _distinct(name: str, values: Any) -> list[Any]:
    """As plain Python values, which print alike from run to run, and which tables can be grouped by."""
    if isinstance(values, str) or not isinstance(values, Iterable) or not (listed := list(values)):
        raise ValueError(f"{name}= must be a list of one or more levels.")
    return list(dict.fromkeys(map(_plain, listed)))


def _plain(level: Any) -> Any:
    level = level.tolist() if isinstance(level, np.ndarray | np.generic) else level
    return tuple(map(_plain, level)) if isinstance(level, list | tuple) else level


def _methods(methods: Any, has_oracle: bool) -> tuple[list[str], dict[str, Method]]:
    """Every method's name, and the user's own by theirs."""
    available = [name for name in METHODS if has_oracle or name != "oracle"]
    if methods is None:
        return [name for name in DEFAULT_METHODS if name in available], {}
    methods = [methods] if isinstance(methods, str) or callable(methods) else methods
    if isinstance(methods, Mapping):
        return list(methods), dict(methods)
    names, given = [], dict[str, Method]()
    for method in methods:
        if callable(method):
            name = getattr(method, "__name__", "<lambda>")
            if name == "<lambda>" or name in given:
                raise ValueError("Methods without names of their own go in a dict, as in methods={'mine': function}.")
            given[name] = method
            names.append(name)
        else:
            require_choice("Each method", method, (*available, "all"))
            names += available if method == "all" else [method]
    return list(dict.fromkeys(names)), given


def _fingerprint(generator: Generator | None, given: Mapping[str, Method]) -> str:
    """Of the user's functions: their code, and the values that it names."""
    functions = [function for function in (generator, *given.values()) if function]
    sources = [get_func_code(getattr(function, "func", function))[0] for function in functions]
    return str(joblib.hash([list(given), sources, list(map(_values_in, functions))]))


def _values_in(function: Any) -> Any:
    if isinstance(function, functools.partial):
        return _values_in(function.func), function.args, function.keywords
    if not inspect.isfunction(function):
        return function
    seen = inspect.getclosurevars(function)
    values = {**seen.globals, **seen.nonlocals}
    plain = {name: value for name, value in values.items() if not (callable(value) or inspect.ismodule(value))}
    return function.__defaults__, function.__kwdefaults__, plain
