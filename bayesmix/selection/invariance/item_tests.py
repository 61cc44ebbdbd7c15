"""Likelihood-ratio tests of freeing one item at a time between groups or waves."""

import dataclasses
import functools
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from bayesmix.core.params import Params
from bayesmix.data.frames import Name
from bayesmix.data.people.sample import Sample
from bayesmix.data.people.survey import Spread
from bayesmix.engines.kernel import scores_in_parts
from bayesmix.inference.climb import Climber
from bayesmix.inference.draws import total_log_likelihoods
from bayesmix.inference.levels import copied
from bayesmix.mixture import Mixture
from bayesmix.tasks import run_tasks

_LEAST_INFORMATION = 1e-6


@dataclass(frozen=True, eq=False)
class Solution:
    mixture: Mixture
    sample: Sample
    point: Params
    loglik: float


def nested_test(smaller: Solution, larger: Solution) -> dict[str, float]:
    """The likelihood-ratio test. Under a design, the statistic is Rao and Scott's (1984) corrected F."""
    ratio, df = max(2 * (larger.loglik - smaller.loglik), 0), larger.mixture.n_params - smaller.mixture.n_params
    if df <= 0:
        return {"statistic": ratio, "df": df, "p": math.nan}
    if not smaller.sample.is_complex:
        return {"statistic": ratio, "df": df, "p": float(special.chdtrc(df, ratio))}
    effects = _design_effects(smaller, larger)
    # Unequal effects act like fewer degrees of freedom (Satterthwaite).
    fewer = effects.sum() ** 2 / (effects @ effects) * df / len(effects)
    # With rare answers, the effect is estimated far too low in just the samples whose statistic is high.
    statistic, residual = ratio / max(effects.mean(), 1) / df, fewer * smaller.sample.units.spread.df
    p = special.fdtrc(fewer, min(residual, 1e9), statistic)
    return {"likelihood_ratio": ratio, "statistic": statistic, "df": fewer, "df_residual": residual, "p": float(p)}


def figures_of(sample: Sample) -> list[str]:
    """What `nested_test` gives for this sample."""
    return (
        ["likelihood_ratio", "statistic", "df", "df_residual", "p"] if sample.is_complex else ["statistic", "df", "p"]
    )


def _design_effects(smaller: Solution, larger: Solution) -> np.ndarray:
    """Of the directions that only the larger model has: those of its scores that the smaller one's explain least."""
    units, n_larger = smaller.sample.units, larger.mixture.n_params

    def covariance(spread: Spread) -> np.ndarray:
        parts = (
            scores_in_parts(solution.mixture, solution.sample.rows, solution.mixture.unconstrain(solution.point, 1e-9))
            for solution in (larger, smaller)
        )
        return spread.covariance_in_parts(map(np.hstack, zip(*parts)))

    products = covariance(Spread(units.weights))
    ours, other = _whitening(products[:n_larger, :n_larger]), _whitening(products[n_larger:, n_larger:])
    overlap = ours.T @ products[:n_larger, n_larger:] @ other
    n_added = np.clip(ours.shape[1] - other.shape[1], 1, n_larger - smaller.mixture.n_params)
    added = ours @ np.linalg.eigh(overlap @ overlap.T)[1][:, :n_added]
    return np.linalg.eigvalsh(added.T @ covariance(units.spread)[:n_larger, :n_larger] @ added).clip(1e-9)


def _whitening(products: np.ndarray) -> np.ndarray:
    """It leaves out the directions in which an estimate is on its boundary."""
    variances, directions = np.linalg.eigh(products)
    return directions[:, variances > _LEAST_INFORMATION] / np.sqrt(variances[variances > _LEAST_INFORMATION])


def _freeing(invariant: Solution, current: Solution, name: Name) -> Solution | None:
    """The maximum nearest the current one with one more item free; None if some level has no answer to it."""
    free = {name, *(item for item, _ in current.mixture.codebook.copies.values())}
    mixture = invariant.mixture.with_free(free)
    sample = dataclasses.replace(invariant.sample, rows=mixture.codebook.spread(invariant.sample.rows))
    if not sample.rows.observed.any(axis=0).all():
        return None
    start = copied(mixture, current.mixture, current.point)
    mixture.tidy(start)
    point = Climber(mixture, sample).refit(start)
    mixture.structure.complete(point, sample)
    loglik = float(total_log_likelihoods(mixture, sample, point)[0])
    return Solution(mixture, sample, point, loglik) if math.isfinite(loglik) else None


def test_items(invariant: Solution, level: float, n_jobs: int | None) -> pd.DataFrame:
    """Holm's procedure, in which each item that is flagged is freed before the rest are tested again."""
    names, current, least = invariant.mixture.codebook.names, invariant, 0.0
    table = pd.DataFrame(np.nan, pd.Index(names, name="item"), [*figures_of(invariant.sample), "p_adjusted"])
    waiting = list(names)
    while waiting:
        tried = list(run_tasks(functools.partial(_freeing, invariant, current), waiting, n_jobs=n_jobs, where="here"))
        freed = {name: solution for name, solution in zip(waiting, tried) if solution is not None}
        tests = sorted(
            ((nested_test(current, solution), name) for name, solution in freed.items()),
            key=lambda named_test: (named_test[0]["p"], -named_test[0]["statistic"]),
        )
        adjusted = np.maximum.accumulate(
            [max(least, min(1, test["p"] * (len(tests) - at))) for at, (test, _) in enumerate(tests)]
        )
        for (test, name), p_adjusted in zip(tests, adjusted):
            table.loc[name] = pd.Series(test | {"p_adjusted": p_adjusted})
        if not tests or not adjusted[0] <= level:
            break
        worst, least = tests[0][1], adjusted[0]
        current, waiting = freed[worst], [name for name in freed if name != worst]
    table = table.assign(differs=table["p_adjusted"] <= level)
    return table if invariant.sample.is_complex else table.astype({"df": "Int64"})
