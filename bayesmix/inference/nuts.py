"""One NUTS chain. nutpie calls a compiled kernel by its address, so chains share neither Python nor the GIL."""

from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from numba import types

from bayesmix.engines.engine import Engine
from bayesmix.engines.passes import KERNEL, log_posterior
from bayesmix.inference import sampler
from bayesmix.inference.draws import Chains
from bayesmix.inference.guide import Guide
from bayesmix.inference.settings import Settings
from bayesmix.native import Fields, Record, call, callback, is_finite, layout, matrix, step, vector

# `theta` and `gradient` are the kernel's. Without a guide, `root` is empty and a position is a theta.
_TARGET = layout("evaluate kernel theta gradient center root")
_FLOATS, _TARGET_TYPE = types.CPointer(types.float64), numba.from_dtype(_TARGET)
_DIVERGENCE = 4  # nutpie's code for a point to reject without giving up
_HARMLESS_FALL, _LEAST_JITTER = 10.0, 1e-9
# The most skew that a guide may have for paths of one step.
_SKEW_FOR_ONE_STEP = 0.2
_STATS = {
    "lp": "logp",
    "diverging": "diverging",
    "energy": "energy",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "tree_depth": "depth",
}


@step(KERNEL)
def _evaluate(kernel: Fields) -> float:
    return log_posterior(kernel)


@callback(types.int64(types.int64, _FLOATS, _FLOATS, _FLOATS, _TARGET_TYPE))
def _density(n_params: int, position: Any, slope: Any, density: Any, target: Fields) -> int:
    theta, gradient, root = vector(target.theta), vector(target.gradient), matrix(target.root)
    for i in range(n_params):
        total = vector(target.center)[i] if len(root) else position[i]
        for j in range(len(root)):
            total += root[i, j] * position[j]
        theta[i] = total
    total = density[0] = call(target.evaluate, target.kernel)
    for i in range(n_params):
        slope[i] = 0.0 if len(root) else gradient[i]
        total += gradient[i]
    for i in range(len(root)):
        pull = gradient[i]
        for j in range(n_params):
            slope[j] += pull * root[i, j]
    return 0 if is_finite(total) else _DIVERGENCE


@callback(types.int64(types.int64, types.int64, _FLOATS, _FLOATS, _TARGET_TYPE))
def _record(n_params: int, n_recorded: int, position: Any, recorded: Any, target: Fields) -> int:
    for i in range(n_params):
        recorded[i] = position[i]
    return 0


def run_chain(
    engine: Engine, start: np.ndarray | Guide, n: float, settings: Settings, seed: int, advance: Callable[[int], Any]
) -> Iterator[Chains]:
    """The chain at each of its `settings.lengths`, for `n` people. Finished iterations are reported to `advance`."""
    options = {"num_tune": settings.n_tune, "target_accept": settings.acceptance, "maxdepth": settings.max_depth}
    if isinstance(start, Guide):
        guide, near, jitter = start, np.zeros(engine.n_params), 1.0
        options |= {"exact_normal_trajectory": True, **_paths(guide)}
    else:
        guide, near, jitter = None, start, _harmless_jitter(engine, start, min(0.05, n**-0.5))

    def first_point(attempt: int) -> np.ndarray:
        # nutpie rejects a start where any gradient entry is exactly zero.
        return np.random.default_rng(attempt).normal(near, jitter)

    stops = [settings.n_tune + length for length in settings.lengths]
    traces = sampler.run(_model(engine, guide, first_point), seed, options, stops, advance)
    for stop, (positions, stats) in zip(stops, traces):
        places = _column(positions, "theta").reshape(-1, engine.n_params)
        if len(places) < stop:
            raise RuntimeError(f"The sampler stopped after {len(places)} of {stop} iterations.")
        kept = slice(settings.n_tune, stop)
        thetas = guide.thetas(places[kept]) if guide else places[kept]
        yield Chains(thetas[None], {name: _column(stats, source)[None, kept] for name, source in _STATS.items()})


def _paths(guide: Guide) -> dict[str, float]:
    """A step is an angle of the guide's orbit, and a quarter turn gives a Gaussian's next independent draw.

    NUTS would go on to a half turn, which swings a chain from side to side.
    """
    # With this time, a path is one step if that is over 1.2, three steps if they are over 0.6, and so on.
    short = {"mindepth": 1, "target_integration_time": 2.4}
    return short | {"max_step_size": 0.9 if guide.skew > _SKEW_FOR_ONE_STEP else np.pi / 2}


def _model(engine: Engine, guide: Guide | None, first_point: Callable[[int], np.ndarray]) -> Callable[..., Any]:
    def density(theta: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = engine.evaluate(theta)
        return value if np.isfinite(gradient.sum()) else np.nan, gradient

    if (kernel := engine.native()) is None:
        return sampler.by_python(engine.n_params, density, first_point)
    target = Record(
        _TARGET,
        evaluate=_evaluate.address,
        kernel=kernel.address,
        theta=kernel.fields["theta"],
        gradient=kernel.fields["gradient"],
        center=guide.center if guide else np.empty(0),
        root=guide.root if guide else np.empty((0, 0)),
    )
    owners = engine, target
    return sampler.by_address(engine.n_params, _density.address, _record.address, target.address, owners, first_point)


def _harmless_jitter(engine: Engine, start: np.ndarray, jitter: float) -> float:
    """Small enough to stay in the mode. Where classes are narrow, as with large counts, that is very small."""
    noise, height = np.random.default_rng(0).normal(size=len(start)), engine.evaluate(start)[0]
    while jitter > _LEAST_JITTER and not engine.evaluate(start + jitter * noise)[0] > height - _HARMLESS_FALL:
        jitter /= 4
    return jitter


def _column(batch: Any, name: str) -> np.ndarray:
    import pyarrow

    values = pyarrow.array(batch.column(name))
    return (values.flatten() if hasattr(values, "flatten") else values).to_numpy(zero_copy_only=False)
