"""Variational inference with a Gaussian on the unconstrained scale, mean-field or full-rank.

It starts at the EM solution with the curvature there, and takes natural-gradient steps on antithetic,
reparameterised draws. Iterates are averaged over windows of falling step size; it has converged when two
successive averages agree to a small fraction of a posterior standard deviation.
"""

import numpy as np

from bayesmix.data.limits import require_at_most
from bayesmix.data.sample import Sample
from bayesmix.families.mixture import Mixture
from bayesmix.inference.curvature import LEAST_CURVATURE, curvature, principal_curvatures
from bayesmix.inference.draws import Draws
from bayesmix.inference.kernel import Kernel
from bayesmix.inference.settings import Settings
from bayesmix.tasks import derive_seed, progress_bar, stop_if_abandoned

MOST_FULL_RANK_PARAMETERS = 2000
_MINIBATCH_FROM, _DEFAULT_BATCH = 20_000, 2048
_PAIRS, _MOST_WINDOWS = 8, 9
_MEAN_TOLERANCE, _SD_TOLERANCE = 0.1, 0.05


class _Gradients:
    """The posterior's gradient, from all rows or from a minibatch corrected by a full pass at an anchor."""

    def __init__(self, mixture: Mixture, sample: Sample, batch_size: int | None, rng: np.random.Generator) -> None:
        order = rng.permutation(len(sample))
        self.kernel = Kernel(mixture, sample.rows[order], sample.weights[order])
        batch_size = batch_size or (_DEFAULT_BATCH if len(sample) > _MINIBATCH_FROM else len(sample))
        self._batch_tiles = min(self.kernel.n_tiles, -(-batch_size // self.kernel.tile_size))
        self._rng = rng

    def anchor_at(self, theta: np.ndarray) -> None:
        self._anchor = theta[None].copy()
        self._at_anchor = self.kernel.log_posterior(self._anchor)[1] - self.kernel.log_prior(self._anchor)[1]

    def pick_tiles(self, count: int) -> np.ndarray | None:
        return self._rng.choice(self.kernel.n_tiles, count, replace=False) if count < self.kernel.n_tiles else None

    def on(self, thetas: np.ndarray, tiles: np.ndarray | None) -> np.ndarray:
        if tiles is None:
            return self.kernel.log_posterior(thetas)[1]
        points = np.vstack([self._anchor, thetas])
        prior = self.kernel.log_prior(points)[1]
        batch = (self.kernel.log_posterior(points, tiles)[1] - prior) * self.kernel.n_tiles / len(tiles)
        return prior[1:] + self._at_anchor + batch[1:] - batch[0]

    def __call__(self, thetas: np.ndarray) -> np.ndarray:
        return self.on(thetas, self.pick_tiles(self._batch_tiles))


def _curvature_root(gradients: _Gradients, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The curvature's diagonal, and a root of its inverse: a matrix, or a vector for a very large model."""
    tiles = gradients.pick_tiles(_MINIBATCH_FROM // gradients.kernel.tile_size)
    too_large = len(theta) > MOST_FULL_RANK_PARAMETERS
    found = curvature(lambda thetas: gradients.on(thetas, tiles), theta, diagonal=too_large)
    if too_large:
        diagonal = np.maximum(np.abs(found), LEAST_CURVATURE)
        return diagonal, diagonal**-0.5
    strengths, directions = principal_curvatures(found)
    return directions**2 @ strengths, directions / np.sqrt(strengths)


def _times(root: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`root @ row` for each row, where a vector stands for a diagonal matrix."""
    return rows * root if root.ndim == 1 else rows @ root.T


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
    slopes = gradients(mean + _times(root, noise))
    if not np.isfinite(slopes).all():
        return mean, root
    # What is left of the whitened gradient after the approximation's own: zero if it were exact.
    misfit = _times(root.T, slopes) + noise
    if root.ndim == 1:
        new_root = root * np.exp(np.clip(rate / 2 * (misfit * noise).mean(axis=0), -0.2, 0.2))
    else:
        metric = root
        pull = misfit * rate / (4 * len(noise))
        pull /= max(1, 4 * np.sqrt(((pull @ pull.T) * (noise @ noise.T)).sum() / np.sqrt(len(mean))))
        new_root = root + _times(root, pull).T @ noise + _times(root, noise).T @ pull
    move = np.clip(rate * _times(metric.T, slopes.mean(axis=0)), -0.5, 0.5)
    return mean + _times(metric, move), new_root


def approximate(
    mixture: Mixture,
    sample: Sample,
    start: np.ndarray,
    settings: Settings,
    label: str | None,
) -> tuple[Draws, bool]:
    """Draws from the fitted approximation, and whether the optimiser converged."""
    full_rank = settings.method == "fullrank_advi"
    rng = np.random.default_rng(derive_seed(settings.seed, 2))
    gradients = _Gradients(mixture, sample, settings.batch_size, rng)
    mean = mixture.unconstrain(start, margin=min(0.01, 3 / sample.n))
    gradients.anchor_at(mean)
    diagonal, metric = _curvature_root(gradients, mean)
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
    noise = rng.standard_normal((settings.n_draws, len(mean)))
    thetas = mean + _times(root, noise)
    values = gradients.kernel.constrain(thetas)
    log_volume = np.linalg.slogdet(root)[1] if full_rank else np.log(root).sum()
    log_q = -0.5 * (noise**2 + np.log(2 * np.pi)).sum(axis=1) - log_volume
    stats = {"log_q": log_q[None]}
    # On a large sample the exact density of every draw would cost many times the fit.
    if len(sample) <= _MINIBATCH_FROM:
        stats["lp"] = gradients.kernel.log_posterior(thetas)[0][None]
    return Draws(values[None], stats), bool(converged)


def require_size(mixture: Mixture, settings: Settings) -> None:
    if settings.method == "fullrank_advi":
        require_at_most(mixture.n_params, MOST_FULL_RANK_PARAMETERS, "parameters for full-rank ADVI", 'Use "advi".')
