"""Do profiles describe how items go together, or only each item's own shape?

Floors, ties and bounds make Gaussian classes fit well, and a transformation for skew fit better still, whatever the
people are like. So the profiles are also fitted to look-alikes: data with each item's very values and the same
correlations, but joined by one Gaussian or t copula (after Ruscio and Kaczetow 2008).
"""

import dataclasses

import numpy as np
import pandas as pd
from scipy import special

from bayesmix.data.people.sample import Sample
from bayesmix.families.densities import DensityFamily
from bayesmix.selection.choosing.pool import Contender, ModelPool
from bayesmix.selection.choosing.recast import recast
from bayesmix.tasks import Stream, derive_seed, run_tasks

_COUNT, _STARTS, _MOST_PEOPLE, _ADJUSTMENTS = 12, 4, 2000, 6
_PEOPLE_AN_ITEM, _MOST_CORRELATED = 5, 60
# The real data must gain this many of the look-alikes' SDs, and this much in log-likelihood.
_LEAST_SDS, _LEAST_GAIN = 3.5, 8.0
# Beside such a gain the last digits of a maximum are nothing, and EM crawls towards them where there are no classes.
_TOLERANCE = 1e-3
# Margins that no rival can follow: few values, a pile on one, or tails lighter than this excess kurtosis.
_FEW_VALUES, _PILE, _LIGHT = 30, 0.1, -0.7
# Two classes have a gap between them if its middle holds under this part of the people around either mean.
_GAP, _LEAST_AROUND = 0.3, 10


def has_awkward_margins(plain: Contender) -> bool:
    """Whether some item's shape could pass for profiles. A real gap between two classes' values cannot."""
    awkward = False
    for family in (
        family for family in plain.mixture.families if isinstance(family, DensityFamily) and not family.is_discrete
    ):
        for scores, means in zip(family.numbers(plain.sample.rows).T, np.sort(family.moments(plain.point)[0].T)):
            seen = ~np.isnan(scores)
            values, which = np.unique(scores[seen], return_inverse=True)
            people = np.bincount(which, plain.sample.counts[seen])
            if len(values) <= _FEW_VALUES or people.max() > _PILE * people.sum():
                awkward = True
            elif _has_gap(values, people, means):
                return False
            else:
                squares = (values - np.average(values, weights=people)) ** 2
                awkward |= (
                    np.average(squares**2, weights=people) / np.average(squares, weights=people) ** 2 < 3 + _LIGHT
                )
    return bool(awkward)


def _has_gap(values: np.ndarray, people: np.ndarray, means: np.ndarray) -> bool:
    for low, high in zip(means, means[1:]):
        below, between, above = (
            people[np.abs(values - at) < (high - low) / 6].sum() for at in np.linspace(low, high, 3)
        )
        if min(below, above) >= _LEAST_AROUND and between < _GAP * min(below, above):
            return True
    return False


def beats_look_alikes(pool: ModelPool, plain: Contender, df: float) -> bool | None:
    """Whether profiles fit the real scores far better than their look-alikes. None without two such items."""
    model, seed, sample = plain.model, pool.settings.seed, plain.sample
    if (n_items := len(model.continuous or ())) < 2:
        return None
    forms = {(2, "diagonal-equal"), (plain.n_classes, "diagonal-equal")}
    if _PEOPLE_AN_ITEM * n_items <= min(sample.n, _MOST_PEOPLE) and n_items <= _MOST_CORRELATED:
        forms.add((2, "full-equal"))
    others = set(model.items) - set(model.continuous or ())
    problems = [
        recast(plain.problem, size, leave_out=others, covariance=covariance, family="gaussian", censored={})
        for size, covariance in sorted(forms)
    ]
    rows = problems[0].sample.people(_MOST_PEOPLE, derive_seed(seed, Stream.LOOK_ALIKES))[0]
    normal = _normal_scores(rows.scores)

    def logliks(index: int) -> list[float]:
        rng = np.random.default_rng(derive_seed(seed, Stream.LOOK_ALIKES, index))
        scores = normal if index == 0 else _look_alike(normal, df, rng)
        # With ties broken at random every margin is normal, and the classes have nothing to gain from it.
        people = Sample.collapse(
            dataclasses.replace(rows, scores=_normal_scores(scores + rng.normal(0, 1e-9, scores.shape)))
        )
        return [
            pool.maximum(dataclasses.replace(problem, sample=people), starts=_STARTS, tolerance=_TOLERANCE).loglik
            for problem in problems
        ]

    real, *alike = run_tasks(logliks, range(1 + _COUNT), n_jobs=pool.n_jobs, where="here")
    gains, sds = real - np.mean(alike, axis=0), np.std(alike, axis=0, ddof=1)
    return bool((gains > np.maximum(_LEAST_SDS * sds, _LEAST_GAIN)).any())


def _normal_scores(scores: np.ndarray) -> np.ndarray:
    table = pd.DataFrame(scores)
    return special.ndtri((table.rank() / (table.count() + 1)).to_numpy())


def _look_alike(normal: np.ndarray, df: float, rng: np.random.Generator) -> np.ndarray:
    """Each column's values in a new order. Ties weaken correlations, so those of the copula are found by trial."""
    noise, values = rng.normal(size=normal.shape), np.sort(normal, axis=0)
    if np.isfinite(df):
        noise *= np.sqrt(df / rng.chisquare(df, (len(noise), 1)))
    target = latent = _correlations(normal)
    for _ in range(_ADJUSTMENTS):
        variances, directions = np.linalg.eigh(latent)
        drawn = noise @ (directions * np.sqrt(variances.clip(1e-6))) @ directions.T
        # Missing cells sort last, in the data and here alike.
        ranks = np.where(np.isnan(normal), np.inf, drawn).argsort(axis=0).argsort(axis=0)
        alike = np.take_along_axis(values, ranks, axis=0)
        latent = latent + target - _correlations(alike)
    return alike


def _correlations(scores: np.ndarray) -> np.ndarray:
    """Each over the rows that have both."""
    seen, deviations = 1.0 * ~np.isnan(scores), np.nan_to_num(scores - np.nanmean(scores, axis=0))
    squares = (deviations**2).T @ seen
    return deviations.T @ deviations / np.sqrt(squares * squares.T + 1e-300)
