"""Posterior draws, and what is computed from them over blocks of rows so that memory stays flat."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from bayesmix.core.params import CLASS, Params, Variables
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.engines.kernel import Kernel
from bayesmix.mixture import Mixture
from bayesmix.tasks import run_tasks

# About 32 MB of floats: the most that one block of draws x rows x classes holds.
BLOCK_CELLS = 4_000_000
SAMPLED = ("chain", "draw")


@dataclass(frozen=True, eq=False)
class Chains:
    """What a sampler returns: points in its engine's coordinates, and statistics, all by chain and draw."""

    thetas: np.ndarray
    stats: dict[str, np.ndarray]

    @classmethod
    def join(cls, chains: list["Chains"]) -> "Chains":
        stats = {name: np.concatenate([chain.stats[name] for chain in chains]) for name in chains[0].stats}
        return cls(np.concatenate([chain.thetas for chain in chains]), stats)


@dataclass(frozen=True, eq=False)
class Draws:
    """Relabelled parameters and statistics by chain and draw, and the variables of a user's own PyMC model.

    `stats["sampled_label"]` says which label each class had in the sampler.
    """

    params: Params
    stats: dict[str, np.ndarray]
    model_variables: Variables = field(default_factory=dict)

    @property
    def labelled_stats(self) -> Variables:
        return {name: ((CLASS, "cell")[: stat.ndim - len(SAMPLED)], stat) for name, stat in self.stats.items()}


def over_row_blocks(
    summarise: Callable[[Kernel], np.ndarray],
    mixture: Mixture,
    rows: Rows,
    cells_a_row: int,
    n_jobs: int | None = 1,
    label: str | None = None,
) -> np.ndarray:
    """Stack `summarise(kernel)`, which has one leading entry a row or unit, over blocks of whole units."""
    size = max(16, min(BLOCK_CELLS // cells_a_row, 50_000))

    def summarise_block(block: slice) -> np.ndarray:
        return summarise(Kernel(mixture, rows[block]))

    blocks = run_tasks(summarise_block, rows.blocks(size), n_jobs=n_jobs, label=label, where="here")
    return np.concatenate(list(blocks))


def mean_memberships(
    mixture: Mixture, rows: Rows, params: Params, n_jobs: int | None = 1, label: str | None = None
) -> np.ndarray:
    """Rows x classes, at one point or averaged over many."""

    def average(kernel: Kernel) -> np.ndarray:
        # A few draws at a time stay in the cache.
        parts = (kernel.memberships(chunk).sum(axis=0) for chunk in params.chunks(8))
        return sum(parts, np.zeros(())).T / params.count

    return over_row_blocks(average, mixture, rows, 256 * mixture.n_classes, n_jobs, label)


def total_log_likelihoods(mixture: Mixture, sample: Sample, params: Params) -> np.ndarray:
    """The weighted log-likelihood of the whole sample under each draw."""
    kernel, size = Kernel(mixture, sample.rows), max(1, BLOCK_CELLS // len(sample))
    return np.concatenate([kernel.log_likelihoods(chunk) @ sample.units.weights for chunk in params.chunks(size)])


def class_evidence(mixture: Mixture, rows: Rows, point: Params) -> np.ndarray:
    """Rows x the structure's states, which are mostly the classes, of P(answers | state), each row on its own scale."""
    kernel, even = Kernel(mixture.measurement, rows), mixture.measured(point, 1 / mixture.n_classes)
    return evidence_by_state(kernel, even, mixture.structure.node_weights).T


def evidence_by_state(kernel: Kernel, even: Params, node_weights: np.ndarray) -> np.ndarray:
    """The same as states x rows, from the measurement model with even shares."""
    if len(node_weights) == 1:
        return kernel.memberships(even)
    return (kernel.node_chances(even) / node_weights[:, None, None]).reshape(-1, kernel.n_rows)
