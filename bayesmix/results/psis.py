"""Pareto-smoothed importance sampling (Vehtari et al. 2024) for many rows at once.

It equals ArviZ's, which goes row by row and holds the GIL for longer than a model takes to sample.
"""

import numpy as np


def log_sum_exp(values: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    top = values.max(axis=-1, keepdims=True)
    return np.log(np.exp(values - top).sum(axis=-1)) + top[..., 0]


def scalable(log_prior: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """ArviZ's power-scaling raises on a constant. A trace of noise lets it report the true sensitivity, zero."""
    return log_prior + rng.normal(0, 1e-8, log_prior.shape) if np.ptp(log_prior) < 1e-10 else log_prior


def smooth(log_ratios: np.ndarray, relative_ess: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Normalised log weights for rows x draws, and each row's Pareto k (NaN where no tail can be fitted)."""
    n_draws = log_ratios.shape[1]
    length = int(3 * np.sqrt(n_draws / relative_ess) if n_draws * relative_ess > 225 else n_draws / 5)
    logs = log_ratios - log_ratios.max(axis=1, keepdims=True)
    places = np.argpartition(logs, -length - 1, axis=1)[:, -length - 1 :]
    places = np.take_along_axis(places, np.take_along_axis(logs, places, axis=1).argsort(axis=1), axis=1)
    largest = np.take_along_axis(logs, places, axis=1)
    cutoff = np.exp(largest[:, :1])
    with np.errstate(all="ignore"):
        shape, scale = _fit_generalised_pareto(np.exp(largest[:, 1:]) - cutoff)
        levels = (np.arange(length) + 0.5) / length
        expected = np.log(cutoff + scale * np.expm1(-shape * np.log1p(-levels)) / shape)
    tail = np.where(np.isfinite(expected), np.minimum(expected, 0), largest[:, 1:])
    np.put_along_axis(logs, places[:, 1:], tail, axis=1)
    return logs - log_sum_exp(logs)[:, None], shape[:, 0]


def _fit_generalised_pareto(excesses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Zhang and Stephens' (2009) estimate for each sorted row, the shape shrunk a little towards 0.5."""
    n = excesses.shape[1]
    n_grid = 30 + int(np.sqrt(n))
    quartile = excesses[:, [int(n / 4 - 0.5)]]
    quartile = np.where(quartile > excesses[:, :1], quartile, np.nan)
    grid = 1 / excesses[:, -1:] + (1 - np.sqrt(n_grid / (np.arange(n_grid) + 0.5))) / (3 * quartile)
    shapes = np.column_stack([np.log1p(-rate[:, None] * excesses).mean(axis=1) for rate in grid.T])
    profile = n * (np.log(-grid / shapes) - shapes - 1)
    rate = (grid * np.exp(profile - log_sum_exp(profile)[:, None])).sum(axis=1, keepdims=True)
    shape = np.log1p(-rate * excesses).mean(axis=1, keepdims=True)
    return (n * shape + 5) / (n + 10), -shape / rate
