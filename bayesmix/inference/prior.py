"""Independent draws from the prior."""

import numpy as np

from bayesmix.data.sample import Sample
from bayesmix.families.mixture import Mixture
from bayesmix.inference.kernel import Kernel


def draw_prior(mixture: Mixture, sample: Sample, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` x classes x width."""
    thetas = np.hstack([block.draw_prior(count, rng) for block in mixture.blocks])
    values = Kernel(mixture, sample.rows[:1]).constrain(thetas)
    mixture.complete(values, sample)
    return values
