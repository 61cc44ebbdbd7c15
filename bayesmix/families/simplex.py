"""Probability vectors under a Dirichlet prior, by stick breaking.

Stick breaking makes a Dirichlet's unconstrained coordinates independent, which suits a diagonal mass matrix.
The prior and the Jacobian together are the product of p ** concentration.
"""

import math

import numpy as np

from bayesmix.families.block import TINY_COUNT, TINY_PROBABILITY
from bayesmix.native import helper


def log_normaliser(size: int, concentration: float) -> float:
    return math.lgamma(size * concentration) - size * math.lgamma(concentration)


def to_sticks(probabilities: np.ndarray, margin: float) -> np.ndarray:
    """The log odds of each category against all later ones, along the last axis."""
    inside = np.maximum(probabilities, margin)
    later = np.cumsum(inside[..., :0:-1], axis=-1)[..., ::-1]
    return np.log(inside[..., :-1] / later)


def draw_sticks(size: int, concentration: float, count: int, rng: np.random.Generator) -> np.ndarray:
    return to_sticks(rng.dirichlet(np.full(size, concentration), count), margin=1e-100)


@helper
def from_sticks(theta: np.ndarray, at: int, probabilities: np.ndarray) -> None:
    remaining = 1.0
    for c in range(len(probabilities) - 1):
        odds_against = np.exp(-theta[at + c])
        probabilities[c] = remaining / (1.0 + odds_against)
        remaining = probabilities[c] * odds_against
    probabilities[len(probabilities) - 1] = remaining


@helper
def stick_gradient(
    probabilities: np.ndarray, counts: np.ndarray, concentration: float, gradient: np.ndarray, at: int
) -> None:
    last = len(probabilities) - 1
    remaining, weight = probabilities[last], counts[last] + concentration
    for c in range(last - 1, -1, -1):
        remaining += probabilities[c]
        weight += counts[c] + concentration
        gradient[at + c] = counts[c] + concentration - weight * probabilities[c] / remaining


@helper
def normalise(counts: np.ndarray, probabilities: np.ndarray) -> None:
    total = 0.0
    for c in range(len(counts)):
        total += counts[c] + TINY_COUNT
    for c in range(len(counts)):
        probabilities[c] = max((counts[c] + TINY_COUNT) / total, TINY_PROBABILITY)


@helper
def draw_dirichlet(counts: np.ndarray, concentration: float, probabilities: np.ndarray) -> None:
    total = 0.0
    for c in range(len(counts)):
        probabilities[c] = np.random.standard_gamma(counts[c] + concentration) + TINY_COUNT
        total += probabilities[c]
    for c in range(len(counts)):
        probabilities[c] /= total
