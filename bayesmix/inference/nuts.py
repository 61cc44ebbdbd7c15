"""One NUTS chain. nutpie calls a compiled kernel by its address, so chains share neither Python nor the GIL."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types

from bayesmix.engines.engine import Engine
from bayesmix.engines.passes import KERNEL, log_posterior
from bayesmix.inference.draws import Chains
from bayesmix.inference.settings import Settings
from bayesmix.native import Fields, Record, callback, is_finite, vector
from bayesmix.tasks import stop_if_abandoned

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
    import nutpie

    record, reported, jitter = engine.native(), 0, _harmless_jitter(engine, start, min(0.05, n**-0.5))

    def first_point(attempt: int) -> np.ndarray:
        # nutpie rejects a start where any gradient entry is exactly zero.
        return np.random.default_rng(attempt).normal(start, jitter)

    def report(finished: int) -> None:
        nonlocal reported
        finished, reported = finished - reported, finished
        advance(finished)

    sampler = nutpie.sample(
        _by_python(engine, first_point) if record is None else _by_address(engine, record, first_point),
        draws=settings.n_draws,
        tune=settings.n_tune,
        target_accept=settings.acceptance,
        chains=1,
        cores=1,
        seed=seed,
        progress_bar=False,
        progress_callback=lambda chains: report(chains[0].finished_draws),
        # Each chain ends by waiting out one such interval.
        progress_rate=20,
        return_raw_trace=True,
        blocking=False,
    )
    (positions,), (stats,) = _wait(sampler).get_arrow_trace()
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


def _by_python(engine: Engine, first_point: Callable[[int], np.ndarray]) -> Any:
    from nutpie.compiled_pyfunc import from_pyfunc

    def density(theta: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = engine.evaluate(theta)
        return value if np.isfinite(gradient.sum()) else np.nan, gradient

    return from_pyfunc(
        engine.n_params,
        lambda: density,
        lambda *_: lambda theta: {"theta": theta},
        [np.dtype(float)],
        [(engine.n_params,)],
        ["theta"],
        make_initial_point_fn=first_point,
    )


def _by_address(engine: Engine, record: Record, first_point: Callable[[int], np.ndarray]) -> Any:
    from nutpie.compile_pymc import CompiledPyMCModel

    model_class: Any = CompiledPyMCModel
    n_params = engine.n_params
    return model_class(
        dims={},
        compiled_logp_func=_density,
        compiled_expand_func=_record,
        initial_point_func=first_point,
        # Holding the kernel here keeps its arrays alive for as long as the sampler may touch them.
        shared_data={"kernel": engine},
        shared_var_keys={},
        user_data=record.memory,
        n_expanded=n_params,
        shape_info=(["theta"], [slice(n_params)], [(n_params,)]),
        logp_func=None,
        expand_func=None,
        _n_dim=n_params,
        _shapes={"theta": (n_params,)},
        _coords={},
    )


def _wait(sampler: Any) -> Any:
    """nutpie's own blocking call swallows Ctrl-C and returns a short trace."""
    while True:
        try:
            stop_if_abandoned()
            return sampler.wait(timeout=0.2)
        except TimeoutError:
            continue
        except BaseException:
            sampler.cancel()
            raise


def _column(batch: Any, name: str) -> np.ndarray:
    import pyarrow

    values = pyarrow.array(batch.column(name))
    return (values.flatten() if hasattr(values, "flatten") else values).to_numpy(zero_copy_only=False)
