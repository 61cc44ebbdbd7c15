"""Posterior predictive checks: do data simulated from the fit look like the real data?"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from bayesmix.data.frames import Table
from bayesmix.data.sample import Rows, Sample
from bayesmix.display import Displayed, Section
from bayesmix.errors import DataError, listing, require_count
from bayesmix.results.fit import Fit
from bayesmix.selection.discrepancies import PairResiduals, shape, table_fit
from bayesmix.tasks import derive_seed, run_tasks

MOST_PEOPLE = 10_000
# Together these keep the chance that a true model is flagged below one in ten.
_PAIR_LEVEL, _OTHER_LEVEL = 0.05, 0.02
_CENTRING_DRAWS, _BOOTSTRAP_REFITS = 30, 20


@dataclass(frozen=True, eq=False, repr=False)
class Check(Displayed):
    """What a fit leaves unexplained. `p_adjusted` allows for the number of rows in its table.

    Attributes:
        pairs: item_a, item_b, residual (a z score), p, p_adjusted and the largest residual correlation,
            worst first.
        overall: G2 and X2 at the maximum likelihood, with df, the chi-square p where the table is complete and
            not sparse, and the predictive p. Empty if any item is continuous.
        shape: each continuous item's skewness and kurtosis beside the replicates' 95% range.
        problems: the findings, in sentences.
    """

    pairs: pd.DataFrame
    overall: pd.DataFrame
    shape: pd.DataFrame
    problems: list[str]
    n_checked: int

    @property
    def g2(self) -> float:
        return float(self.overall["value"].get("g2", math.nan))

    @property
    def x2(self) -> float:
        return float(self.overall["value"].get("x2", math.nan))

    @property
    def has_dependent_pairs(self) -> bool:
        return bool((self.pairs["p_adjusted"] <= _PAIR_LEVEL).any())

    def sections(self) -> list[Section]:
        tables = {
            "Overall fit": self.overall,
            "Worst pairs": self.pairs.head(8),
            "Marginal shape": self.shape,
        }
        shown: list[Section] = [
            part for title, table in tables.items() if len(table) for part in (title, table)
        ]
        return [
            *shown,
            "\n".join(f"- {problem}" for problem in self.problems) or "The checks found no misfit.",
        ]


def check(
    fit: Fit, data: Table, *, replicates: int = 200, seed: int | None = None, n_jobs: int | None = None
) -> Check:
    """Compare the data with `replicates` data sets from the fit, which have the same answers missing.

    Beyond 10,000 people, the replicates use a random 10,000. The seed defaults to the fit's.
    """
    require_count("replicates", replicates, least=50)
    sample = fit.sample(data)
    if sample.is_weighted:
        raise DataError(
            "Predictive checks do not hold under sampling weights. Check a fit made without them."
        )
    return check_sample(fit, sample, replicates, fit.settings.seed if seed is None else seed, n_jobs)


def check_sample(
    fit: Fit, sample: Sample, replicates: int = 200, seed: int = 0, n_jobs: int | None = None
) -> Check:
    mixture, codebook = fit.mixture, fit.mixture.codebook
    counts = sample.counts.astype(int)
    if sample.n > MOST_PEOPLE:
        counts = np.random.default_rng(derive_seed(seed, 7)).multinomial(
            MOST_PEOPLE, sample.counts / sample.n
        )
        counts = np.minimum(counts, sample.counts.astype(int))
    people = sample.rows[np.repeat(np.arange(len(sample)), counts)]
    checked = Sample.collapse(people)
    draws = fit.plausible_values(checked, replicates if fit.draws else _BOOTSTRAP_REFITS, seed, n_jobs)
    residuals = PairResiduals(codebook)

    def replicate(index: int) -> tuple[np.ndarray, Rows]:
        values = draws[index % len(draws)]
        return values, mixture.generate(values, people, np.random.default_rng(derive_seed(seed, 8, index)))[0]

    def covariances(index: int) -> np.ndarray:
        values, rows = replicate(replicates + index)
        return np.array([residuals.covariances(mixture, values, own) for own in (people, rows)])

    observed, typical = (
        sum(run_tasks(covariances, range(_CENTRING_DRAWS), n_jobs=1), np.zeros(())) / _CENTRING_DRAWS
    )
    scales = residuals.scales(typical, people)

    def pair_sizes(summed: np.ndarray) -> np.ndarray:
        # The cube root of a sum of squares is close to normal (Wilson and Hilferty 1931).
        return np.cbrt(residuals.by_pair(np.add, ((summed - typical) * scales) ** 2)).astype(np.float32)

    def measure(index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        values, rows = replicate(index)
        worse = np.zeros(2)
        if not codebook.continuous:
            worse = table_fit(mixture, values, Sample.collapse(rows)) >= table_fit(mixture, values, checked)
        return pair_sizes(residuals.covariances(mixture, values, rows)), shape(rows), worse

    threads = n_jobs if len(people) * len(codebook.items) > 20_000 else 1
    sizes, shapes, worse = map(
        np.array, zip(*run_tasks(measure, range(replicates), n_jobs=threads, where="here"))
    )
    pairs = _pair_table(
        fit,
        residuals,
        (observed - typical) * scales,
        _calibrate(pair_sizes(observed), sizes, two_sided=False),
    )
    overall = _overall_table(fit, sample, (worse.sum(axis=0) + 1) / (replicates + 1))
    shape_table = _shape_table(fit, shape(people), shapes)
    return Check(pairs, overall, shape_table, _problems(pairs, overall, shape_table), len(people))


def _calibrate(observed: np.ndarray, replicated: np.ndarray, two_sided: bool) -> dict[str, np.ndarray]:
    """z scores against the replicates; the adjusted p asks how often any statistic of a replicate is as extreme."""
    center, spread = replicated.mean(axis=0), replicated.std(axis=0, ddof=1) + 1e-12
    z, null = ((observed - center) / spread).astype(float), (replicated - center) / spread
    size, null = (np.abs(z), np.abs(null)) if two_sided else (z, null)
    worst = np.sort(null.max(axis=1, initial=-np.inf))
    adjusted = (1 + len(worst) - np.searchsorted(worst, size)) / (len(worst) + 1)
    p = special.ndtr(-size) * (1 + two_sided)
    return {"residual": z, "p": p, "p_adjusted": np.maximum(adjusted, p)}


def _pair_table(
    fit: Fit, residuals: PairResiduals, correlations: np.ndarray, tests: dict[str, np.ndarray]
) -> pd.DataFrame:
    names, (first, second) = pd.Index(fit.mixture.codebook.names), residuals.pairs
    has_sign = residuals.widths[first] * residuals.widths[second] == 1
    largest = np.where(
        has_sign, residuals.by_pair(np.add, correlations), residuals.by_pair(np.maximum, np.abs(correlations))
    )
    table = pd.DataFrame({"item_a": names[first], "item_b": names[second], **tests, "correlation": largest})
    return table.sort_values("residual", ascending=False, kind="stable", ignore_index=True)


def _overall_table(fit: Fit, sample: Sample, predictive_p: np.ndarray) -> pd.DataFrame:
    codebook = fit.mixture.codebook
    if codebook.continuous:
        return pd.DataFrame(columns=["value", "df", "chi_square_p", "p"], dtype=float)
    values = table_fit(fit.mixture, fit.maximum, sample)
    cells = math.prod(len(item.categories) for item in codebook.categorical)
    one_table = sample.rows.observed.all() and codebook.design is None and cells < 1e15
    df = cells - 1 - fit.mixture.n_params if one_table else math.nan
    classical = special.chdtrc(df, values) if df > 0 and sample.n >= 5 * cells else math.nan
    columns = {"value": values, "df": float(df), "chi_square_p": classical, "p": predictive_p}
    return pd.DataFrame(columns, index=pd.Index(["g2", "x2"], name="statistic"))


def _shape_table(fit: Fit, observed: np.ndarray, replicated: np.ndarray) -> pd.DataFrame:
    names = [item.name for item in fit.mixture.codebook.continuous]
    flat = replicated.reshape(len(replicated), -1)
    lower, upper = np.quantile(flat, [0.025, 0.975], axis=0)
    columns = {"observed": observed.ravel(), "expected": flat.mean(axis=0), "lower": lower, "upper": upper}
    labels = {"item": pd.Index(names).repeat(2), "statistic": ["skewness", "kurtosis"] * len(names)}
    return pd.DataFrame(labels | columns | _calibrate(observed.ravel(), flat, two_sided=True))


def _problems(pairs: pd.DataFrame, overall: pd.DataFrame, shapes: pd.DataFrame) -> list[str]:
    problems = []
    dependent = pairs[pairs["p_adjusted"] <= _PAIR_LEVEL]
    if len(dependent):
        named = ", ".join(f"{a!r} with {b!r}" for a, b in zip(dependent["item_a"][:3], dependent["item_b"]))
        more = f", and {len(dependent) - 3} more pairs" if len(dependent) > 3 else ""
        problems.append(f"The classes do not explain the association of {named}{more}.")
    if overall["p"].get("g2", 1) <= _OTHER_LEVEL:
        problems.append(
            f"The model does not reproduce the response patterns (G2, predictive p = {overall['p']['g2']:.3f})."
        )
    if misshapen := list(dict.fromkeys(shapes.loc[shapes["p_adjusted"] <= _OTHER_LEVEL, "item"])):
        problems.append(f"The model misses the skew or the tails of {listing(misshapen)}.")
    return problems
