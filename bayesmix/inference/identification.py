"""Whether data of this form could tell every parameter apart, however many people answered."""

import dataclasses

import numpy as np

from bayesmix.data.sample import Rows
from bayesmix.families.mixture import Mixture
from bayesmix.inference.kernel import Kernel, row_scores


def unidentified(mixture: Mixture, rows: Rows) -> str | None:
    """The reason why the model is not identified, or None if it is."""
    for block in mixture.item_blocks:
        if reason := block.unidentified(rows):
            return reason
    if mixture.n_classes == 1 or any(block.identifies_classes(rows) for block in mixture.item_blocks):
        return None
    measurement = dataclasses.replace(mixture, codebook=dataclasses.replace(mixture.codebook, design=None))
    rank = _jacobian_rank(measurement, rows)
    if rank == measurement.n_params:
        return None
    return f"the items can determine only {rank} of its {measurement.n_params} parameters"


def _jacobian_rank(mixture: Mixture, answered: Rows) -> int:
    """At a random interior point, because estimates on a boundary lower the rank of identified models."""
    rng = np.random.default_rng(0)
    n_rows = 20 * mixture.n_params + 500
    sizes = [len(item.categories) for item in mixture.codebook.categorical]
    codes = rng.integers(0, sizes, (n_rows, len(sizes))).astype(np.int8)
    # Without a complete row, only the items that someone answered together inform each other.
    if not (answered.codes >= 0).all(axis=1).any():
        gaps = np.unique(answered.codes < 0, axis=0)
        codes[gaps[np.arange(n_rows) % len(gaps)]] = -1
    rows = Rows(codes, rng.normal(size=(n_rows, len(mixture.codebook.continuous))), np.empty((n_rows, 0)))
    rows = rows.distinct(rows.usable)[0]
    ranks = []
    for _ in range(3):
        seeds = Kernel(mixture, rows[:1]).constrain(rng.normal(size=(1, mixture.n_params)))[0]
        # Pulling towards uniform keeps late categories, which get what is left of the stick, off zero.
        scores = row_scores(mixture, rows, mixture.unconstrain(seeds, margin=0.02))
        lengths = np.linalg.norm(scores, axis=0)
        singular = np.linalg.svd(scores / np.maximum(lengths, 1e-6 * lengths.max()), compute_uv=False)
        ranks.append(int((singular > 1e-9 * singular[0]).sum()))
        if ranks[-1] == mixture.n_params:
            break
    return max(ranks)
