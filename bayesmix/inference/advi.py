"""Variational inference with a Gaussian on the unconstrained scale, mean-field or full-rank.

It starts at the EM solution with the curvature there, and takes natural-gradient steps on antithetic,
reparameterised draws. Iterates are averaged over windows of falling step size; it has converged when two
successive averages agree to a small fraction of a posterior standard deviation.

That Gaussian is too narrow wherever classes overlap. So unless the raw approximation is asked for, short Markov chains
on all the rows then correct its draws.
"""

import numpy as np

from bayesmix.data.limits import require_at_most
from bayesmix.engines.engine import Engine
from bayesmix.engines.kernel import Kernel
from bayesmix.inference.correction import N_WALKERS, Density, Walkers, least_mass, times
from bayesmix.inference.curvature import LEAST_CURVATURE, curvature, principal_curvatures
from bayesmix.inference.draws import Chains
from bayesmix.inference.settings import Settings
from bayesmix.progress import progress_bar
from bayesmix.tasks import Stream, current_task, derive_seed, stop_if_abandoned

MOST_FULL_RANK_PARAMETERS = 2000
_MINIBATCH_FROM, _DEFAULT_BATCH = 20_000, 2048
# A minibatch is whole tiles, and short ones come closer to the size that was asked for.
_BATCH_TILE = 128
_PAIRS, _MOST_WINDOWS = 8, 9
_MEAN_TOLERANCE, _SD_TOLERANCE = 0.1, 0.05
# Among the statistics of raw draws: the least posterior mass that their 95% intervals hold.
INTERVAL_MASS = "interval_mass"
# Among those of corrected draws: the short chain that each came from.
WALKER = "walker"
_BOUND_DRAWS, _CHECKING_TURNS = 2000, 32


class _Gradients:
    """The posterior's gradient from all rows."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def anchor_at(self, theta: np.ndarray) -> None:
        return

    def steady(self) -> Density:
        """A log posterior that is the same at every call, and costs a bounded number of rows."""
        return self.engine.log_posterior

    def __call__(self, thetas: np.ndarray) -> np.ndarray:
        return self.engine.log_posterior(thetas)[1]


class _Minibatches(_Gradients):
    """The same from some of the kernel's tiles, corrected by a full pass at an anchor."""

    def __init__(self, kernel: Kernel, batch_size: int, rng: np.random.Generator) -> None:
        order = rng.permutation(kernel.n_rows)
        self.engine = self._kernel = Kernel(kernel.mixture, kernel.rows[order], kernel.weights[order], _BATCH_TILE)
        self._batch_size, self._rng = batch_size, rng

    def anchor_at(self, theta: np.ndarray) -> None:
        self._anchor = theta[None].copy()
        self._at_anchor = self._kernel.log_likelihood(self._anchor)[1][0]

    def _on_some(self, n_rows: int) -> Density:
        kernel = self._kernel
        tiles = self._rng.choice(kernel.n_tiles, min(kernel.n_tiles, -(-n_rows // kernel.tile_size)), replace=False)
        scale = kernel.n_tiles / len(tiles)
        correction = self._at_anchor - scale * kernel.log_likelihood(self._anchor, tiles)[1][0]

        def density(thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            (prior, pulls), (batch, slopes) = kernel.log_prior(thetas), kernel.log_likelihood(thetas, tiles)
            return prior + scale * batch + thetas @ correction, pulls + scale * slopes + correction

        return density

    def steady(self) -> Density:
        return self._on_some(_MINIBATCH_FROM)

    def __call__(self, thetas: np.ndarray) -> np.ndarray:
        return self._on_some(self._batch_size)(thetas)[1]


def _curvature_root(density: Density, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The curvature's diagonal, and a root of its inverse: a matrix, or a vector for a very large model."""
    too_large = len(theta) > MOST_FULL_RANK_PARAMETERS
    found = curvature(lambda thetas: density(thetas)[1], theta, diagonal=too_large)
    if too_large:
        diagonal = np.maximum(np.abs(found), LEAST_CURVATURE)
        return diagonal, diagonal**-0.5
    strengths, directions = principal_curvatures(found)
    return directions**2 @ strengths, directions / np.sqrt(strengths)


def _sds(root: np.ndarray) -> np.ndarray:
    return root if root.ndim == 1 else np.linalg.norm(root, axis=1)


def _step(
    gradients: _Gradients,
    mean: np.ndarray,
    root: np.ndarray,
    metric: np.ndarray,
    rate: float,
    noise: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    slopes = gradients(mean + times(root, noise))
    if not np.isfinite(slopes).all():
        return mean, root
    # What is left of the whitened gradient after the approximation's own: zero if it were exact.
    misfit = times(root.T, slopes) + noise
    if root.ndim == 1:
        new_root = root * np.exp(np.clip(rate / 2 * (misfit * noise).mean(axis=0), -0.2, 0.2))
    else:
        metric = root
        pull = misfit * rate / (4 * len(noise))
        pull /= max(1, 4 * np.sqrt(((pull @ pull.T) * (noise @ noise.T)).sum() / np.sqrt(len(mean))))
        new_root = root + times(root, pull).T @ noise + times(root, noise).T @ pull
    move = np.clip(rate * times(metric.T, slopes.mean(axis=0)), -0.5, 0.5)
    return mean + times(metric, move), new_root


def approximate(engine: Engine, start: np.ndarray, settings: Settings, label: str | None) -> tuple[Chains, bool]:
    """Draws by way of the approximation fitted from `start`, and whether they rest on an optimiser that converged."""
    rng = np.random.default_rng(derive_seed(settings.seed, Stream.ADVI))
    gradients = _Gradients(engine)
    is_large = isinstance(engine, Kernel) and engine.n_rows > _MINIBATCH_FROM and not engine.rows.are_linked
    if isinstance(engine, Kernel) and (is_large or settings.batch_size):
        gradients = _Minibatches(engine, settings.batch_size or _DEFAULT_BATCH, rng)
    mean, root, converged = _optimise(gradients, start, settings.is_full_rank, rng, label)
    if not settings.is_raw:
        # The chains' own mixing decides whether these draws can be trusted.
        return _corrected(_walkers(engine.log_posterior, mean, root, rng), settings, label), True
    noise = rng.standard_normal((settings.n_draws, len(mean)))
    thetas = mean + times(root, noise)
    log_volume = np.linalg.slogdet(root)[1] if settings.is_full_rank else np.log(root).sum()
    log_q = -0.5 * (noise**2 + np.log(2 * np.pi)).sum(axis=1) - log_volume
    gradients.anchor_at(mean)
    mass = _interval_mass(engine, gradients.steady(), mean, root, rng)
    stats = {"log_q": log_q[None], INTERVAL_MASS: np.full((1, len(thetas)), mass)}
    # On a large sample the exact density of every draw would cost many times the fit.
    if not is_large:
        stats["lp"] = engine.log_posterior(thetas)[0][None]
    return Chains(thetas[None], stats), converged


def _optimise(
    gradients: _Gradients, mean: np.ndarray, full_rank: bool, rng: np.random.Generator, label: str | None
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The approximation's mean, a root of its covariance, and whether they converged."""
    gradients.anchor_at(mean)
    diagonal, metric = _curvature_root(gradients.steady(), mean)
    root = metric if full_rank else diagonal**-0.5
    # A full matrix learns from rank-one updates, so its steps must shrink with its size.
    rate = min(0.2, 2 * _PAIRS / len(mean)) if full_rank else 0.2
    converged = False
    with progress_bar(label, _MOST_WINDOWS) as bar:
        for window in range(_MOST_WINDOWS):
            former_mean, former_sds, mean_sum, root_sum = mean, _sds(root), 0 * mean, 0 * root
            n_steps = int(max(50 * 1.5**window, 3 / rate))
            for _ in range(n_steps):
                stop_if_abandoned()
                noise = rng.standard_normal((_PAIRS, len(mean)))
                mean, root = _step(gradients, mean, root, metric, rate, np.vstack([noise, -noise]))
                mean_sum, root_sum = mean_sum + mean, root_sum + root
            mean, root, rate = mean_sum / n_steps, root_sum / n_steps, rate * 0.75
            moved = np.abs(mean - former_mean) / np.maximum(_sds(root), _sds(metric))
            stretched = np.abs(np.log(_sds(root) / former_sds))
            converged = window > 0 and moved.max() < _MEAN_TOLERANCE and stretched.max() < _SD_TOLERANCE
            if converged:
                break
            gradients.anchor_at(mean)
            bar.update()
            current_task().advance(0.5 / _MOST_WINDOWS)
    return mean, root, bool(converged)


def _walkers(density: Density, mean: np.ndarray, root: np.ndarray, rng: np.random.Generator) -> Walkers:
    """Chains that began at draws from the approximation, and are ready to sample."""
    noise = rng.standard_normal((N_WALKERS, len(mean)))
    if root.ndim == 2:
        walkers = Walkers(density, mean, root, noise, rng)
    else:
        # Independent Gaussians are narrowest just where the chains must go, so the curvature guides those.
        guide = _curvature_root(density, mean)[1]
        places = noise * root / guide if guide.ndim == 1 else np.linalg.solve(guide, (noise * root).T).T
        walkers = Walkers(density, mean, guide, places, rng)
    walkers.warm_up()
    return walkers


def _corrected(walkers: Walkers, settings: Settings, label: str | None) -> Chains:
    """One run of draws, which come from the short chains in turn."""
    n_draws, turns = settings.n_draws, []
    n_turns = -(-n_draws // N_WALKERS)
    with progress_bar(f"{label}, correcting" if label else None, n_turns) as bar:
        for turn in walkers.walk(n_turns, settings.thinning):
            turns.append(turn)
            bar.update()
            current_task().advance(0.5 / n_turns)
    thetas, heights = (np.concatenate(part)[None, :n_draws] for part in zip(*turns))
    return Chains(thetas, {"lp": heights, WALKER: np.arange(n_draws)[None] % N_WALKERS})


def _interval_mass(
    engine: Engine, density: Density, mean: np.ndarray, root: np.ndarray, rng: np.random.Generator
) -> float:
    """Pareto k would not do: it judges the joint density, which fails in many dimensions while intervals are right."""
    thetas = mean + times(root, rng.standard_normal((_BOUND_DRAWS, len(mean))))
    exact = [points for points, _ in _walkers(density, mean, root, rng).walk(_CHECKING_TURNS)]
    return least_mass(engine.constrain(thetas), engine.constrain(np.concatenate(exact)))


def require_size(n_params: int, settings: Settings) -> None:
    if settings.is_full_rank:
        require_at_most(n_params, MOST_FULL_RANK_PARAMETERS, "parameters for full-rank ADVI", 'Use "advi".')
