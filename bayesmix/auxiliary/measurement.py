"""The first step: what each person's answers say about their class, under each plausible measurement model.

Only the item parameters are carried over. Class shares, and the coefficients of a one-step fit, describe the
people of the fit, who need not be those of the analysis.
"""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayesmix.data.sample import Rows, Sample
from bayesmix.data.weights import RowWeights
from bayesmix.families.mixture import Mixture
from bayesmix.inference.draws import mean_memberships, spread_out
from bayesmix.inference.em import Climber
from bayesmix.inference.kernel import Kernel
from bayesmix.results.fit import Fit
from bayesmix.tasks import derive_seed, progress_bar, resolve_seed, run_tasks

DEFAULT_DRAWS = 200
LEAST_DRAWS = 20


def analysis_seed(source: object, seed: int | None) -> int:
    """The given seed, or one that follows from the fit's, so that the same call gives the same result."""
    if seed is not None:
        return resolve_seed(seed)
    return derive_seed(source.settings.seed if isinstance(source, Fit) else 0, 50)


def items_only(mixture: Mixture) -> Mixture:
    return dataclasses.replace(mixture, codebook=dataclasses.replace(mixture.codebook, design=None))


class Evidence:
    """Classes x used rows of P(answers | class), scaled to sum to 1: one array for each draw in turn."""

    def __init__(
        self,
        fit: Fit,
        frame: pd.DataFrame,
        weights: RowWeights,
        used: np.ndarray,
        draws: int,
        seed: int,
        n_jobs: int | None,
        progress: bool,
    ) -> None:
        mixture = items_only(fit.mixture)
        patterns, pattern_of = mixture.codebook.encode(frame).distinct(used)
        self._values = _plausible_values(fit, frame, weights, draws, seed, n_jobs)
        self._values[..., 0] = 1 / mixture.n_classes
        self._kernel, self._pattern_of = Kernel(mixture, patterns), pattern_of[used]
        self._label = "Pooling over draws" if progress else None
        self.average = mean_memberships(mixture, patterns, spread_out(self._values, 50)).T[:, self._pattern_of]

    def __len__(self) -> int:
        return len(self._values)

    def __iter__(self) -> Iterator[np.ndarray]:
        with progress_bar(self._label, len(self)) as bar:
            for values in self._values:
                yield self._kernel.memberships(values[None])[0][:, self._pattern_of]
                bar.update()


def _without_coefficients(mixture: Mixture, values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.delete(values, slice(1, mixture.class_block.width), axis=-1))


def _plausible_values(
    fit: Fit, frame: pd.DataFrame, weights: RowWeights, count: int, seed: int, n_jobs: int | None
) -> np.ndarray:
    """Draws x classes x width for the mixture of the items alone."""
    if fit.draws is not None:
        return _without_coefficients(fit.mixture, spread_out(fit.draws.flat, count))
    if (sample := _fitted_sample(fit, frame, weights)) is not None:
        return _without_coefficients(fit.mixture, fit.plausible_values(sample, count, seed, n_jobs))
    # Refits to other people would move the classes, so resample from the fitted model instead.
    from bayesmix.inference.relabel import align

    mixture, maximum = items_only(fit.mixture), _without_coefficients(fit.mixture, fit.maximum)
    sample = Sample.collapse(mixture.codebook.encode(frame), weights)
    size = round(fit.data_summary.n / sample.design_effect)
    seeds = [derive_seed(seed, 6, replicate) for replicate in range(count)]
    refits = run_tasks(functools.partial(_refit_simulated, mixture, maximum, size), seeds, n_jobs=n_jobs)
    return align(mixture, sample, np.array(list(refits)), maximum)


def _fitted_sample(fit: Fit, frame: pd.DataFrame, weights: RowWeights) -> Sample | None:
    """The table's sample if it is the one that was fitted, which its log-likelihood tells."""
    design = fit.mixture.codebook.design
    if design is not None and not set(design.variables) <= set(map(str, frame.columns)):
        return None
    rows = fit.mixture.codebook.encode(frame)
    if not (weights.total[rows.usable] > 0).any():
        return None
    sample = Sample.collapse(rows, weights)
    loglik = Kernel(fit.mixture, sample.rows).log_likelihoods(fit.maximum[None])[0] @ sample.weights
    return sample if np.isclose(loglik, fit.criteria["loglik"], rtol=1e-6) else None


def _refit_simulated(mixture: Mixture, maximum: np.ndarray, size: int, seed: int) -> np.ndarray:
    codebook = mixture.codebook
    complete = Rows(
        np.zeros((size, len(codebook.categorical)), np.int8),
        np.zeros((size, len(codebook.continuous))),
        np.empty((size, 0)),
    )
    rows, _ = mixture.generate(maximum, complete, np.random.default_rng(seed))
    climber = Climber(mixture, Sample.collapse(rows))
    inside = climber.kernel.constrain(mixture.unconstrain(maximum, margin=1e-3)[None])[0]
    return climber.climb(inside, tolerance=1e-6).values
