"""Probability vectors under a Dirichlet prior, by stick breaking.

Stick breaking makes a Dirichlet's unconstrained coordinates independent, which suits a diagonal mass matrix.
The prior and the Jacobian together are the product of p ** concentration. In the compiled helpers, `cells` are
the positions of one vector's free probabilities, which share the `room` that any fixed ones leave.
"""

import math

import numpy as np

from bayesmix.core.block import TINY_COUNT, TINY_PROBABILITY
from bayesmix.native import helper

# As a margin from the boundaries, it only keeps the logarithm of zero finite.
NO_MARGIN = 1e-300


def log_normaliser(concentrations: np.ndarray) -> float:
    each = concentrations.tolist()
    return math.lgamma(sum(each)) - sum(map(math.lgamma, each))


def to_sticks(probabilities: np.ndarray, margin: float) -> np.ndarray:
    """The log odds of each category against all later ones, along the last axis."""
    inside = np.maximum(probabilities, margin)
    later = np.cumsum(inside[..., :0:-1], axis=-1)[..., ::-1]
    return np.log(inside[..., :-1] / later)


def are_probabilities(values: np.ndarray, starts: np.ndarray | list[int]) -> bool:
    """Whether the last axis holds whole distributions that begin at `starts`."""
    return bool((values >= 0).all() and np.allclose(np.add.reduceat(values, starts, axis=-1), 1, rtol=0, atol=1e-6))


def draw_from(odds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Positions along the last axis, drawn in proportion to its entries."""
    thresholds = odds.cumsum(axis=-1)
    return (rng.random((*odds.shape[:-1], 1)) * thresholds[..., -1:] > thresholds[..., :-1]).sum(axis=-1)


@helper
def from_sticks(theta: np.ndarray, at: int, probabilities: np.ndarray, cells: np.ndarray, room: float) -> None:
    for c in range(len(cells) - 1):
        odds_against = np.exp(-theta[at + c])
        probability = room / (1.0 + odds_against)
        probabilities[cells[c]] = probability
        room = probability * odds_against
    probabilities[cells[len(cells) - 1]] = room


@helper
def stick_gradient(
    probabilities: np.ndarray, weights: np.ndarray, cells: np.ndarray, gradient: np.ndarray, at: int
) -> None:
    """`weights` are the counts plus the concentrations."""
    last = cells[len(cells) - 1]
    remaining, weight = probabilities[last], weights[last]
    for c in range(len(cells) - 2, -1, -1):
        cell = cells[c]
        remaining += probabilities[cell]
        weight += weights[cell]
        gradient[at + c] = weights[cell] - weight * probabilities[cell] / remaining


@helper
def normalise(counts: np.ndarray, probabilities: np.ndarray, cells: np.ndarray, room: float) -> None:
    total = 0.0
    for c in range(len(cells)):
        total += counts[cells[c]] + TINY_COUNT
    factor, least = room / total, room * TINY_PROBABILITY
    for c in range(len(cells)):
        probabilities[cells[c]] = max((counts[cells[c]] + TINY_COUNT) * factor, least)


@helper
def draw_dirichlet(weights: np.ndarray, probabilities: np.ndarray, cells: np.ndarray, room: float) -> None:
    total = 0.0
    for c in range(len(cells)):
        probabilities[cells[c]] = np.random.standard_gamma(weights[cells[c]]) + TINY_COUNT
        total += probabilities[cells[c]]
    for c in range(len(cells)):
        probabilities[cells[c]] *= room / total
