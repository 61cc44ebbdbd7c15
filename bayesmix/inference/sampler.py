"""nutpie's compiled sampler, without its Python package.

That package imports ArviZ and matplotlib, which takes longer than a small analysis does. Neither this module nor the
way to call it is nutpie's stable API, so its exact version is pinned.
"""

import importlib.machinery
import importlib.util
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from bayesmix.tasks import stop_if_abandoned

_NAME = "nutpie._lib"
# A chain may run on for about this long past a stop, before it is paused.
_MILLISECONDS_A_REPORT = 10
_loading = threading.Lock()


def library() -> Any:
    with _loading:
        if _NAME not in sys.modules:
            package: Any = importlib.util.find_spec("nutpie")
            spec: Any = importlib.machinery.PathFinder.find_spec(_NAME, package.submodule_search_locations)
            module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            # nutpie itself finds it there, if it is imported later.
            sys.modules[_NAME] = module
        return sys.modules[_NAME]


def by_address(
    n_params: int, density: int, record: int, data: int, owner: object, first_point: Callable[[int], np.ndarray]
) -> Callable[..., Any]:
    """What starts a sampler of these C functions. It keeps `owner` alive for as long as it may touch `data`."""
    nutpie = library()
    functions = nutpie.LogpFunc(density, data, owner), nutpie.ExpandFunc(n_params, n_params, record, data, owner)
    sizes = {"parameter": n_params}
    variables = nutpie.PyVariable.new_variables(["theta"], ["float64"], [(n_params,)], sizes, {"theta": ["parameter"]})
    model = nutpie.PyMcModel(*functions, variables, n_params, sizes, {}, first_point, None)
    return lambda settings, *reporting: nutpie.PySampler.from_pymc(settings, 1, model, *reporting)


def by_python(
    n_params: int, density: Callable[[np.ndarray], Any], first_point: Callable[[int], np.ndarray]
) -> Callable[..., Any]:
    from nutpie.compiled_pyfunc import from_pyfunc

    model = from_pyfunc(
        n_params,
        lambda: density,
        lambda *_: lambda theta: {"theta": theta},
        [np.dtype(float)],
        [(n_params,)],
        ["theta"],
        make_initial_point_fn=first_point,
    )
    return lambda settings, *reporting: model._make_sampler(settings, np.zeros(n_params), 1, *reporting)


def run(
    start: Callable[..., Any], seed: int, options: dict[str, Any], stops: Sequence[int], report: Callable[[int], None]
) -> Iterator[tuple[Any, Any]]:
    """One chain's positions and statistics as Arrow batches, each time that it has reached one of these iterations.

    They include the warm-up, and may go past the stop. The chain is paused in between. `report` is told of progress.
    """
    nutpie, finished = library(), 0
    settings = nutpie.PyNutsSettings.Diag(seed)
    settings.update(options | {"num_chains": 1, "num_draws": stops[-1] - options["num_tune"]})

    def follow(chains: list[Any]) -> None:
        nonlocal finished
        report(chains[0].finished_draws - finished)
        finished = chains[0].finished_draws

    def has_ended() -> bool:
        stop_if_abandoned()
        try:
            sampler.wait(_MILLISECONDS_A_REPORT / 1000)
        except TimeoutError:
            return False
        return True

    reporting = nutpie.ProgressType.none(), follow, _MILLISECONDS_A_REPORT
    sampler, is_over = start(settings, *reporting, nutpie.PyStorage.arrow()), False
    try:
        for stop in stops:
            while not is_over and (finished <= stop or stop == stops[-1]):
                is_over = has_ended()
            sampler.pause()
            (positions,), (stats,) = sampler.inspect().get_arrow_trace()
            yield positions, stats
            sampler.resume()
    finally:
        if not is_over:
            sampler.abort()
