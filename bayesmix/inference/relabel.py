"""Stephens' (2000) relabelling: permute each draw so that its memberships match their common average."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import linear_sum_assignment

from bayesmix.data.sample import Rows, Sample
from bayesmix.families.mixture import Mixture
from bayesmix.inference.draws import Draws, mean_memberships
from bayesmix.inference.kernel import Kernel
from bayesmix.tasks import stop_if_abandoned

_MOST_PATTERNS, _MOST_PASSES, _DRAWS_A_CHUNK = 2000, 10, 32


def stephens(
    memberships: Callable[[slice], np.ndarray], n_draws: int, weights: np.ndarray, pivot: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each draw's permutation (new class k is old class `permutation[k]`), and the average memberships.

    `memberships(draws)` gives draws x classes x rows; `pivot` is classes x rows.
    """
    permutations, average = np.full((n_draws, len(pivot)), -1), pivot
    for _ in range(_MOST_PASSES):
        target = (np.log(average + 1e-3 / weights.sum()) * weights).T
        former, total = permutations.copy(), np.zeros(pivot.shape)
        for at in range(0, n_draws, _DRAWS_A_CHUNK):
            stop_if_abandoned()
            chunk = memberships(slice(at, at + _DRAWS_A_CHUNK))
            for d, (draw, fit) in enumerate(zip(chunk, chunk @ target), at):
                permutations[d] = linear_sum_assignment(fit.T, maximize=True)[1]
                total += draw[permutations[d]]
        average = total / n_draws
        # In an overfitted model a few draws trade places between empty classes for ever.
        if (permutations != former).any(axis=1).mean() < 0.01:
            break
    return permutations, average


def _witnesses(mixture: Mixture, sample: Sample, pivot: np.ndarray) -> tuple[Rows, np.ndarray]:
    """Enough patterns to tell the classes apart, small classes included, with their weights."""
    if len(sample) <= _MOST_PATTERNS:
        return sample.rows, sample.weights
    classes = mean_memberships(mixture, sample.rows, pivot[None]).argmax(axis=1)
    weights = np.zeros(len(sample))
    for k in np.unique(classes):
        members = np.flatnonzero(classes == k)
        stride = -(-len(members) * mixture.n_classes // _MOST_PATTERNS)
        weights[members[::stride]] = sample.weights[members[::stride]] * stride
    return sample.rows[weights > 0], weights[weights > 0]


def relabel(mixture: Mixture, sample: Sample, draws: Draws, pivot: np.ndarray) -> tuple[Draws, np.ndarray]:
    """The draws with common labels, and the pivot labelled to match."""
    flat = draws.flat
    permutations, partners = np.zeros((len(flat), 1), dtype=int), np.zeros(1, dtype=int)
    if mixture.n_classes > 1:
        rows, weights = _witnesses(mixture, sample, pivot)
        kernel = Kernel(mixture, rows)
        at_pivot = kernel.memberships(pivot[None])[0]
        permutations, average = stephens(lambda part: kernel.memberships(flat[part]), len(flat), weights, at_pivot)
        partners = linear_sum_assignment((average * weights) @ at_pivot.T, maximize=True)[1]
    values = flat[np.arange(len(flat))[:, None], permutations].reshape(draws.values.shape)
    labels = (permutations + 1).reshape(values.shape[:3])
    return Draws(values, draws.stats | {"sampled_label": labels}), pivot[partners]


def align(mixture: Mixture, sample: Sample, values: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Draws x classes x width, each permuted to agree best with the classes of `target`."""
    rows, weights = _witnesses(mixture, sample, target)
    kernel = Kernel(mixture, rows)
    weighted = kernel.memberships(target[None])[0] * weights
    overlaps = (weighted @ kernel.memberships(draw[None])[0].T for draw in values)
    return np.array([draw[linear_sum_assignment(fit, maximize=True)[1]] for draw, fit in zip(values, overlaps)])
