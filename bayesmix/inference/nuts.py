"""One NUTS chain. nutpie calls a compiled kernel by its address, so chains share neither Python nor the GIL."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types

from bayesmix.engines.engine import Engine
from bayesmix.engines.passes import KERNEL, log_posterior
from bayesmix.inference import sampler
from bayesmix.inference.draws import Chains
from bayesmix.inference.settings import Settings
from bayesmix.native import Fields, callback, is_finite, vector

_FLOATS, _KERNEL = types.CPointer(types.float64), numba.from_dtype(KERNEL)
_DIVERGENCE = 4  # nutpie's code for a point to reject without giving up
_HARMLESS_FALL, _LEAST_JITTER = 10.0, 1e-9
_STATS = {
    "lp": "logp",
    "diverging": "diverging",
    "energy": "energy",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "tree_depth": "depth",
}


@callback(types.int64(types.int64, _FLOATS, _FLOATS, _FLOATS, _KERNEL))
def _density(n_params: int, position: Any, slope: Any, density: Any, kernel: Fields) -> int:
    theta, gradient = vector(kernel.theta), vector(kernel.gradient)
    for i in range(n_params):
        theta[i] = position[i]
    density[0] = log_posterior(kernel)
    total = density[0]
    for i in range(n_params):
        slope[i] = gradient[i]
        total += gradient[i]
    return 0 if is_finite(total) else _DIVERGENCE


@callback(types.int64(types.int64, types.int64, _FLOATS, _FLOATS, _KERNEL))
def _record(n_params: int, n_recorded: int, position: Any, recorded: Any, kernel: Fields) -> int:
    for i in range(n_params):
        recorded[i] = position[i]
    return 0


def run_chain(
    engine: Engine, start: np.ndarray, n: float, settings: Settings, seed: int, advance: Callable[[int], Any]
) -> Chains:
    """Sample from near `start`, for `n` people, reporting finished iterations to `advance`."""
    record, reported, jitter = engine.native(), 0, _harmless_jitter(engine, start, min(0.05, n**-0.5))

    def first_point(attempt: int) -> np.ndarray:
        # nutpie rejects a start where any gradient entry is exactly zero.
        return np.random.default_rng(attempt).normal(start, jitter)

    def report(finished: int) -> None:
        nonlocal reported
        finished, reported = finished - reported, finished
        advance(finished)

    def density(theta: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = engine.evaluate(theta)
        return value if np.isfinite(gradient.sum()) else np.nan, gradient

    if record is None:
        model = sampler.by_python(engine.n_params, density, first_point)
    else:
        model = sampler.by_address(
            engine.n_params, _density.address, _record.address, record.address, engine, first_point
        )
    options = {"num_tune": settings.n_tune, "num_draws": settings.n_draws, "target_accept": settings.acceptance}
    positions, stats = sampler.run(model, seed, options | {"maxdepth": settings.max_depth}, report)
    thetas = _column(positions, "theta").reshape(-1, engine.n_params)[settings.n_tune :]
    if len(thetas) != settings.n_draws:
        raise RuntimeError(f"The sampler stopped after {len(thetas)} of {settings.n_draws} draws.")
    kept = {name: _column(stats, source)[None, settings.n_tune :] for name, source in _STATS.items()}
    return Chains(thetas[None], kept)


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
