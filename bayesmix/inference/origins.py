"""Where chains start: the EM solutions and the labels that the posterior prefers, in an engine's coordinates."""

from dataclasses import dataclass

import numpy as np

from bayesmix.core.ascent import Peak, ascend
from bayesmix.core.params import Params
from bayesmix.core.symmetry import try_orders
from bayesmix.data.people.sample import Sample
from bayesmix.engines.engine import Engine
from bayesmix.inference.em import Maximum
from bayesmix.inference.relabel import Labelling

# Other labels with more than about a twentieth of the density are worth a warning.
_CLOSE_LABELS, _CLOSE_MODES = 3.0, 2.0
_BLUR, _MOST_STEPS = 0.02, 300


@dataclass(frozen=True, eq=False)
class Origins:
    """Starting points, best first. `doubtful` are the classes that could nearly as well have other numbers."""

    thetas: list[np.ndarray]
    doubtful: tuple[int, ...] = ()


def find_origins(engine: Engine, maximum: Maximum, sample: Sample, margin: float) -> Origins:
    solutions = [maximum.point, *maximum.rivals, *maximum.denser]
    if engine.keeps_margins and not engine.kinds.any() and not maximum.denser:
        return Origins([engine.unconstrain(point, margin) for point in solutions])
    ranked = sorted((_labellings(engine, point, margin) for point in solutions), key=lambda peaks: -peaks[0].height)
    best, *others = ranked[0]
    if not np.isfinite(best.height):
        raise FloatingPointError("The model's log density is not finite at the EM solution, under any labels.")
    labelling, doubtful = Labelling(maximum.mixture, sample, engine.constrain(best.theta)), set()
    for other in others:
        if best.height - other.height < _CLOSE_LABELS:
            order = labelling.order(engine.constrain(other.theta), np.zeros_like(engine.kinds))
            doubtful |= set(np.flatnonzero(engine.kinds[order] != engine.kinds).tolist())
    close = [peaks[0].theta for peaks in ranked if best.height - peaks[0].height < _CLOSE_MODES]
    return Origins(close, tuple(sorted(doubtful)))


def _labellings(engine: Engine, point: Params, margin: float) -> list[Peak]:
    def attempt(order: np.ndarray) -> Peak:
        return _climb(engine, engine.unconstrain(point.permuted(order), margin))

    return try_orders(engine.kinds, attempt, lambda peak: peak.height)


def _climb(engine: Engine, theta: np.ndarray) -> Peak:
    """Towards the posterior's mode. A slight blur keeps the climb out of a hierarchical prior's funnel."""
    blur = np.random.default_rng(0).normal(0, _BLUR, len(theta))

    def blurred(theta: np.ndarray) -> tuple[float, np.ndarray]:
        densities, gradients = engine.log_posterior(np.array([theta + blur, theta - blur]))
        return densities.mean(), gradients.mean(axis=0)

    peak = ascend(blurred, theta, _MOST_STEPS, tolerance=1e-5)
    height = engine.evaluate(peak.theta)[0]
    return Peak(peak.theta, height if np.isfinite(height) else -np.inf, peak.settled)
