"""Tests of K - 1 against K classes: the bootstrap test, and Vuong-Lo-Mendell-Rubin as Mplus computes it."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from bayesmix.core.params import Params
from bayesmix.data.sample import Sample
from bayesmix.engines.kernel import Kernel, row_scores
from bayesmix.inference.curvature import curvature
from bayesmix.inference.em import maximise
from bayesmix.inference.settings import Settings
from bayesmix.mixture import Mixture
from bayesmix.results.fit import Fit
from bayesmix.selection.candidates import Candidate
from bayesmix.tasks import derive_seed, run_tasks

TESTS = ("vlmr", "blrt")
# A parameter with less information than this sits on a boundary, and is held there.
_LEAST_INFORMATION = 1e-4


@dataclass(frozen=True)
class Vlmr:
    """The likelihood ratio, the mean and SD of its reference distribution, and the plain and adjusted p."""

    statistic: float
    mean: float
    sd: float
    p: float
    adjusted_p: float


def likelihood_ratio_tests(
    candidates: list[Candidate],
    predecessors: dict[int, int],
    tests: list[str],
    replicates: int,
    settings: Settings,
    n_jobs: int | None,
    progress: bool,
) -> dict[str, dict[int, float]]:
    """The table's columns of p values, each by the position of the larger model."""
    names = ["vlmr_p", "lmr_p"] * ("vlmr" in tests) + ["blrt_p"] * ("blrt" in tests)
    columns: dict[str, dict[int, float]] = {name: {} for name in names}
    for position, before in predecessors.items():
        larger, smaller, problem = (
            candidates[position].fit,
            candidates[before].fit,
            candidates[position].problem,
        )
        if not (larger and smaller and problem and larger.diagnostics.identified):
            continue
        if "vlmr" in tests:
            test = vlmr(smaller, larger, problem.sample)
            columns["vlmr_p"][position], columns["lmr_p"][position] = test.p, test.adjusted_p
        if "blrt" in tests:
            label = f"Bootstrap test of {larger.model.label}" if progress else None
            columns["blrt_p"][position] = blrt(smaller, larger, problem.sample, replicates, settings, n_jobs, label)
    return columns


def _statistic(smaller: Fit, larger: Fit) -> float:
    return float(2 * (larger.criteria["loglik"] - smaller.criteria["loglik"]))


def _null_statistic(smaller: Mixture, values: Params, larger: Mixture, sample: Sample, starts: int, seed: int) -> float:
    simulated = Sample.collapse(smaller.generate(values, sample.people(), np.random.default_rng(seed))[0])
    null = maximise(smaller, simulated, starts=-(-starts // 5), seed=seed, guess=values)
    # The same search as for the real data: a weaker one would make the observed ratio look extreme.
    return 2 * (maximise(larger, simulated, starts=starts, seed=seed).loglik - null.loglik)


def blrt(
    smaller: Fit,
    larger: Fit,
    sample: Sample,
    replicates: int,
    settings: Settings,
    n_jobs: int | None,
    label: str | None,
) -> float:
    """The p value from refits to data simulated from the smaller fit, with the same answers missing."""
    simulate = functools.partial(
        _null_statistic, smaller.mixture, smaller.point, larger.mixture, sample, settings.starts
    )
    seeds = [derive_seed(settings.seed, 6, larger.model.n_classes, replicate) for replicate in range(replicates)]
    null = np.fromiter(run_tasks(simulate, seeds, n_jobs=n_jobs, label=label), float)
    return float((1 + (null >= _statistic(smaller, larger) - 1e-6).sum()) / (replicates + 1))


def _scores_and_information(fit: Fit, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Per-pattern scores and the observed information of the parameters that are off the boundary."""
    theta = fit.mixture.unconstrain(fit.point, margin=1e-12)
    scores = row_scores(fit.mixture, sample.rows, theta)
    free = np.flatnonzero(sample.counts @ scores**2 > _LEAST_INFORMATION)
    kernel = Kernel(fit.mixture, sample.rows, sample.counts)
    information = curvature(lambda thetas: kernel.log_likelihood(thetas)[1], theta)
    return scores[:, free], information[np.ix_(free, free)]


def vlmr(smaller: Fit, larger: Fit, sample: Sample) -> Vlmr:
    (scores_1, information_1), (scores_0, information_0) = (
        _scores_and_information(fit, sample) for fit in (larger, smaller)
    )

    def cross(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return left.T @ (right * sample.counts[:, None])

    def sandwich(scores: np.ndarray, information: np.ndarray) -> np.ndarray:
        inverse = np.linalg.pinv(information, hermitian=True, rtol=1e-10)
        return inverse @ cross(scores, scores) @ inverse

    variance_1, variance_0 = sandwich(scores_1, information_1), sandwich(scores_0, information_0)
    blocks = [
        [cross(scores_1, scores_1) @ variance_1, cross(scores_1, scores_0) @ variance_0],
        [-cross(scores_0, scores_1) @ variance_1, -cross(scores_0, scores_0) @ variance_0],
    ]
    weights = np.linalg.eigvals(np.block(blocks)).real
    statistic = _statistic(smaller, larger)
    adjustment = 1 + 1 / ((larger.mixture.n_params - smaller.mixture.n_params) * math.log(sample.n))
    tails = (weighted_chi_square_tail(value, weights) for value in (statistic, statistic / adjustment))
    return Vlmr(statistic, float(weights.sum()), float(np.sqrt(2 * weights @ weights)), *tails)


def weighted_chi_square_tail(value: float, weights: np.ndarray) -> float:
    """P(sum of weights x independent chi-squares with 1 df > value), by Davies' (1973) inversion."""
    sd = np.sqrt(2 * weights @ weights)
    spacing = 2 * np.pi / (abs(value - weights.sum()) + 40 * sd)
    total = 0.0
    for at in range(0, 400_000, 2000):
        halves = np.arange(at, at + 2000) + 0.5
        log_transform = -0.5 * np.log(1 - 2j * spacing * np.outer(halves, weights)).sum(axis=1)
        total += (np.exp(log_transform - 1j * spacing * halves * value).imag / halves).sum()
        if log_transform[-1].real < -25:
            break
    return float(np.clip(0.5 + total / np.pi, 0, 1))
