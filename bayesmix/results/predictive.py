"""LOO and WAIC, from one class-marginalised log-likelihood a person, or a school."""

from dataclasses import dataclass

import numpy as np

from bayesmix.data.people.sample import Sample
from bayesmix.engines.kernel import Kernel
from bayesmix.inference.draws import Draws, over_row_blocks
from bayesmix.inference.soundness import require_a_class
from bayesmix.mixture import Mixture
from bayesmix.results.psis import log_sum_exp, smooth
from bayesmix.tasks import Stream, derive_seed

EXACT_UP_TO, SUBSAMPLE = 20_000, 10_000
RELIABLE_K = 0.7
_CELLS_SMOOTHED = 200_000
COLUMNS = ("loo", "loo_se", "p_loo", "waic", "waic_se", "p_waic", "pareto_k", "loo_subsample_se")


@dataclass(frozen=True, eq=False)
class Predictive:
    """Each unit's expected log predictive density, and the totals under the names in `COLUMNS`."""

    loo: np.ndarray
    waic: np.ndarray
    totals: dict[str, float]


def deviance_error(pointwise: np.ndarray, sample: Sample) -> float:
    """The standard error of -2 x the sum over a sample of units."""
    deviations = pointwise - np.average(pointwise, weights=sample.weights)
    variance = max(sample.spread.covariance(deviations[:, None]).item(), 0)
    return float(2 * np.sqrt(variance * (1 if sample.spread.survey else sample.n / max(sample.n - 1, 1))))


def predictive(
    mixture: Mixture,
    sample: Sample,
    draws: Draws,
    relative_ess: float,
    seed: int,
    n_jobs: int | None = 1,
    label: str | None = None,
) -> Predictive:
    """Exact for up to `EXACT_UP_TO` patterns; beyond that, a subsample corrects a cheap approximation."""
    values = draws.params.flat
    correction, log_weights, approximation_k = _variational_correction(draws, sample)
    weights = np.exp(log_weights)

    def summarise(kernel: Kernel) -> np.ndarray:
        # The kernel prepares each draw once a block, so its blocks are large. The smoothing's stay in the cache.
        by_unit, size = kernel.log_likelihoods(values).T, max(1, _CELLS_SMOOTHED // values.count)
        return np.vstack([densities_of(by_unit[at : at + size].copy()) for at in range(0, len(by_unit), size)])

    def densities_of(log_likelihoods: np.ndarray) -> np.ndarray:
        require_a_class(log_likelihoods)
        left_out, pareto_k = smooth(correction - log_likelihoods, relative_ess)
        fitted = log_sum_exp(log_likelihoods + log_weights)
        deviations = log_likelihoods - (log_likelihoods @ weights)[:, None]
        variance = deviations**2 @ weights / max(1 - weights @ weights, 1e-12)
        return np.column_stack([log_sum_exp(log_likelihoods + left_out), fitted - variance, fitted, pareto_k])

    rows, units = sample.rows, sample.units
    chosen = np.arange(len(units))
    if len(units) > EXACT_UP_TO:
        chosen = _subsample(units, np.random.default_rng(derive_seed(seed, Stream.LOO_SUBSAMPLE)))
    cells_a_row = -(-values.count // rows.n_waves)
    exact = over_row_blocks(summarise, mixture, rows[rows.of_units(chosen)], cells_a_row, n_jobs, label)
    densities, subsample_error = exact[:, :3], 0.0
    if len(chosen) < len(units):
        center = values.mean().flat
        rough = over_row_blocks(lambda kernel: kernel.log_likelihoods(center).T, mixture, rows, 1, n_jobs)
        densities, subsample_error = _extend(rough, densities, chosen, units)
    loo, waic, fitted = units.weights @ densities
    totals = (
        *(-2 * loo, deviance_error(densities[:, 0], units), fitted - loo),
        *(-2 * waic, deviance_error(densities[:, 1], units), fitted - waic),
        *(np.fmax.reduce(exact[:, 3], initial=approximation_k), subsample_error),
    )
    return Predictive(densities[:, 0], densities[:, 1], dict(zip(COLUMNS, map(float, totals))))


def _variational_correction(draws: Draws, sample: Sample) -> tuple[np.ndarray, np.ndarray, float]:
    """Log ratios of the posterior to its approximation, the draws' log weights, and their Pareto k.

    Ratios with a heavy tail rest on a few draws and bias LOO more than no correction does, so those are
    dropped and only their k is reported.
    """
    n_draws, pareto_k = draws.params.count, np.nan
    if {"lp", "log_q"} <= draws.stats.keys() and not sample.is_complex:
        ratios = (draws.stats["lp"] - draws.stats["log_q"]).ravel()
        (log_weights,), (pareto_k,) = smooth(ratios[None])
        if pareto_k <= RELIABLE_K and np.exp(2 * log_weights).sum() < 10 / n_draws:
            return ratios, log_weights, pareto_k
    return np.zeros(n_draws), np.full(n_draws, -np.log(n_draws)), pareto_k


def _chances(sample: Sample) -> np.ndarray:
    return np.minimum(1, SUBSAMPLE * sample.weights / sample.weights.sum())


def _subsample(sample: Sample, rng: np.random.Generator) -> np.ndarray:
    return np.flatnonzero(rng.random(len(sample)) < _chances(sample))


def _extend(rough: np.ndarray, exact: np.ndarray, chosen: np.ndarray, sample: Sample) -> tuple[np.ndarray, float]:
    """The difference estimator (Magnusson et al. 2020) for all patterns, and its error in the LOO deviance."""
    chances, errors = _chances(sample)[chosen], exact - rough[chosen]
    stands_for = sample.weights[chosen] * (1 / chances - 1)
    typical = np.average(errors, axis=0, weights=stands_for)
    densities = rough + typical
    densities[chosen] = exact
    spread = sample.weights[chosen] / chances * (errors[:, 0] - typical[0])
    return densities, float(2 * np.sqrt((1 - chances) @ spread**2))
