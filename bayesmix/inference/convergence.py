"""Rank-normalised split R-hat and effective sample sizes (Vehtari et al. 2021), for many parameters at once.

ArviZ computes the same one parameter at a time, which takes longer than sampling a model of 40 items.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

MOST_R_HAT, LEAST_ESS = 1.01, 400
_CELLS_A_CHUNK = 100_000


@dataclass(frozen=True)
class Mixing:
    """One entry a parameter."""

    r_hat: np.ndarray
    ess_bulk: np.ndarray
    ess_tail: np.ndarray


def mixing(draws: np.ndarray) -> Mixing:
    """For chains x draws x parameters. Constant parameters are left out."""
    distinct, copy_of = np.unique(_originals(draws), return_inverse=True)
    return Mixing(*(np.concatenate(figures)[copy_of] for figures in zip(*_in_chunks(draws, distinct))))


def is_precise(draws: np.ndarray) -> bool:
    """It looks no further than the first parameters that are not."""
    return all(
        r_hat.max() <= MOST_R_HAT and min(bulk.min(), tail.min()) >= LEAST_ESS
        for r_hat, bulk, tail in _in_chunks(draws, np.unique(_originals(draws)))
    )


def _originals(draws: np.ndarray) -> list[int]:
    """For each parameter that varies, the first with the same draws. A common covariance is there many times over."""
    varying = np.flatnonzero(np.ptp(draws, axis=(0, 1)) > 1e-14)
    first: dict[int, int] = {}
    return [first.setdefault(hash(draws[..., at].tobytes()), at) for at in varying.tolist()]


def _in_chunks(draws: np.ndarray, parameters: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """R-hat, bulk ESS and tail ESS."""
    half = draws.shape[1] // 2
    size = max(1, _CELLS_A_CHUNK // (len(draws) * draws.shape[1]))
    for at in range(0, len(parameters), size):
        chunk = draws[..., parameters[at : at + size]].transpose(2, 0, 1)
        split = np.concatenate([chunk[..., :half], chunk[..., -half:]], axis=1)
        ordered = np.sort(chunk.reshape(len(chunk), -1))
        low, median, high = np.quantile(ordered, [0.05, 0.5, 0.95], axis=1)[..., None, None]
        bulk = _normal_scores(split)
        r_hat = np.maximum(_r_hat(bulk), _r_hat(_normal_scores(np.abs(split - median))))
        yield r_hat, _ess(bulk), np.minimum(_ess(split <= low), _ess(split <= high))


def _normal_scores(split: np.ndarray) -> np.ndarray:
    flat = split.reshape(len(split), -1)
    n = flat.shape[1]
    order = np.argsort(flat, axis=1)
    # Tied draws share their average rank; twice that is a whole number, which indexes a table.
    is_new = np.diff(np.take_along_axis(flat, order, axis=1), axis=1) > 0
    doubled = np.broadcast_to(2 * np.arange(n), flat.shape)
    if not is_new.all():
        first = np.maximum.accumulate(np.pad(is_new, ((0, 0), (1, 0))) * np.arange(n), axis=1)
        after = np.maximum.accumulate(np.pad(is_new[:, ::-1], ((0, 0), (1, 0))) * np.arange(n), axis=1)
        doubled = first + n - 1 - after[:, ::-1]
    scores = np.empty_like(flat)
    np.put_along_axis(scores, order, special.ndtri((np.arange(2 * n - 1) / 2 + 5 / 8) / (n + 1 / 4))[doubled], axis=1)
    return scores.reshape(split.shape)


def _r_hat(split: np.ndarray) -> np.ndarray:
    n = split.shape[-1]
    within = np.maximum(split.var(axis=-1, ddof=1).mean(axis=-1), 1e-300)
    return np.sqrt((n - 1) / n + split.mean(axis=-1).var(axis=-1, ddof=1) / within)


def _ess(split: np.ndarray) -> np.ndarray:
    from scipy import fft  # slow to import, and EM needs none of it

    n_chains, n = split.shape[1:]
    means = split.mean(axis=-1)
    length = fft.next_fast_len(2 * n, real=True)
    spectrum = fft.rfft((split - means[..., None]).astype(np.float32), length)
    covariance = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), length)[:, :n] / n
    total = np.maximum(covariance[:, :1] + means.var(axis=-1, ddof=1, keepdims=True), 1e-30)
    correlation = 1 - (covariance[:, :1] * n / (n - 1) - covariance) / total
    correlation[:, 0] = 1
    # Geyer's initial monotone sequence of sums of adjacent autocorrelations.
    n_pairs = (n - 1) // 2
    pairs = correlation[:, 0 : 2 * n_pairs : 2] + correlation[:, 1 : 2 * n_pairs : 2]
    pairs[:, -1] = 0
    stop = (pairs <= 0).argmax(axis=1)
    leftover = np.maximum(correlation[np.arange(len(split)), 2 * stop], 0)
    time = -1 + 2 * np.maximum(np.minimum.accumulate(pairs, axis=1), 0).sum(axis=1) + leftover
    return n_chains * n / np.maximum(time, 1 / np.log10(n_chains * n))
