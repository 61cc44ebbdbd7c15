"""Posterior draws, and what is computed from them over blocks of rows so that memory stays flat."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesmix.data.sample import Rows, Sample
from bayesmix.families.mixture import Mixture
from bayesmix.inference.kernel import Kernel
from bayesmix.tasks import run_tasks

# About 32 MB of floats: the most that one block of draws x rows x classes holds.
BLOCK_CELLS = 4_000_000


@dataclass(frozen=True, eq=False)
class Draws:
    """`values` is chains x draws x classes x width; each of `stats` is chains x draws.

    After relabelling, `stats["sampled_label"]` also says which label each class had in the sampler.
    """

    values: np.ndarray
    stats: dict[str, np.ndarray]

    @property
    def flat(self) -> np.ndarray:
        return self.values.reshape(-1, *self.values.shape[2:])

    @property
    def labelled_stats(self) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
        return {name: (("chain", "draw", "latent_class")[: stat.ndim], stat) for name, stat in self.stats.items()}

    @classmethod
    def join(cls, chains: list["Draws"]) -> "Draws":
        stats = {name: np.concatenate([chain.stats[name] for chain in chains]) for name in chains[0].stats}
        return cls(np.concatenate([chain.values for chain in chains]), stats)


def spread_out(values: np.ndarray, most: int) -> np.ndarray:
    """At most `most` evenly spaced draws."""
    return values[np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int)]


def over_row_blocks(
    summarise: Callable[[Kernel], np.ndarray],
    mixture: Mixture,
    rows: Rows,
    cells_a_row: int,
    n_jobs: int | None = 1,
    label: str | None = None,
) -> np.ndarray:
    """Stack `summarise(kernel)`, which has one leading entry a row, over blocks of the rows."""
    size = max(16, min(BLOCK_CELLS // cells_a_row, 50_000))

    def summarise_block(at: int) -> np.ndarray:
        return summarise(Kernel(mixture, rows[at : at + size]))

    blocks = run_tasks(summarise_block, range(0, len(rows), size), n_jobs=n_jobs, label=label, where="here")
    return np.concatenate(list(blocks))


def mean_memberships(
    mixture: Mixture, rows: Rows, values: np.ndarray, n_jobs: int | None = 1, label: str | None = None
) -> np.ndarray:
    """Rows x classes, averaged over draws x classes x width."""

    def average(kernel: Kernel) -> np.ndarray:
        # A few draws at a time stay in the cache.
        parts = (kernel.memberships(values[at : at + 8]).sum(axis=0) for at in range(0, len(values), 8))
        return sum(parts, np.zeros(())).T / len(values)

    return over_row_blocks(average, mixture, rows, 256 * mixture.n_classes, n_jobs, label)


def total_log_likelihoods(mixture: Mixture, sample: Sample, values: np.ndarray) -> np.ndarray:
    """The weighted log-likelihood of the whole sample under each draw."""
    kernel, size = Kernel(mixture, sample.rows), max(1, BLOCK_CELLS // len(sample))
    parts = (kernel.log_likelihoods(values[d : d + size]) @ sample.weights for d in range(0, len(values), size))
    return np.concatenate(list(parts))
