"""Posterior predictive checks: do data simulated from the fit look like the real data?"""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesmix.core.params import Params
from bayesmix.data.frames import Name, Table
from bayesmix.data.sample import Rows, Sample
from bayesmix.display import Displayed, Section
from bayesmix.errors import DataError, listing, require_count
from bayesmix.inference.climb import Climber
from bayesmix.results.fit import Fit
from bayesmix.selection.discrepancies import PairResiduals, shape, table_fit
from bayesmix.tasks import derive_seed, run_tasks

MOST_PEOPLE = 10_000
# Together these keep the chance that a true model is flagged below one in ten.
PAIR_LEVEL, _OTHER_LEVEL = 0.05, 0.02
_CENTRING_DRAWS = 20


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
        return bool((self.pairs["p_adjusted"] <= PAIR_LEVEL).any())

    def sections(self) -> list[Section]:
        tables = {
            "Overall fit": self.overall,
            "Worst pairs": self.pairs.head(8),
            "Marginal shape": self.shape,
        }
        shown: list[Section] = [part for title, table in tables.items() if len(table) for part in (title, table)]
        return [
            *shown,
            "\n".join(f"- {problem}" for problem in self.problems) or "The checks found no misfit.",
        ]


def check(fit: Fit, data: Table, *, replicates: int = 200, seed: int | None = None, n_jobs: int | None = None) -> Check:
    """Compare the data with `replicates` data sets from the fit, which have the same answers missing.

    An EM fit's replicates come from its maximum, and are refitted for the overall p.
    Beyond 10,000 people, the replicates use a random 10,000. The seed defaults to the fit's.
    """
    require_count("replicates", replicates, least=50)
    sample = fit.patterns(data)
    if sample.is_weighted:
        raise DataError("Predictive checks do not hold under sampling weights. Check a fit made without them.")
    return check_sample(fit, sample, replicates, fit.settings.seed if seed is None else seed, n_jobs)


def check_sample(
    fit: Fit, sample: Sample, replicates: int, seed: int, n_jobs: int | None, quick: bool = False
) -> Check:
    """`quick` skips the overall p where most patterns are unique, which is where it is slow and powerless."""
    mixture, codebook, people = fit.mixture, fit.mixture.codebook, _people(sample, seed)
    checked = Sample.collapse(people)
    tests_table = not codebook.continuous and not (quick and len(checked) > len(people) / 2)
    residuals = PairResiduals(codebook)

    def replicate(values: Params, *keys: int) -> Rows:
        return mixture.generate(values, people, np.random.default_rng(derive_seed(seed, 8, *keys)))[0]

    centring = list(fit.params.spread_out(_CENTRING_DRAWS).each())
    observed: Any = sum(residuals.covariances(mixture, values, people) for values in centring) / len(centring)
    own_draws = enumerate(itertools.islice(itertools.cycle(centring), _CENTRING_DRAWS))
    typical: Any = sum(residuals.covariances(mixture, v, replicate(v, 0, d)) for d, v in own_draws) / _CENTRING_DRAWS
    scales = residuals.scales(typical, people)
    draws = list(fit.params.spread_out(replicates).each())

    def pair_sizes(summed: np.ndarray) -> np.ndarray:
        # The cube root of a sum of squares is close to normal (Wilson and Hilferty 1931).
        return np.cbrt(residuals.by_pair(np.add, ((summed - typical) * scales) ** 2)).astype(np.float32)

    def measure(index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        values = draws[index % len(draws)]
        rows, worse = replicate(values, 1, index), np.full(2, np.nan)
        if tests_table:
            simulated = Sample.collapse(rows)
            # The real data are judged at their own maximum, so without draws a replicate must be too.
            own = values if fit.draws else Climber(mixture, simulated).climb(values, 30, 1e-3).point
            worse = table_fit(mixture, own, simulated) >= table_fit(mixture, values, checked)
        return pair_sizes(residuals.covariances(mixture, values, rows)), shape(rows), worse

    threads = n_jobs if len(people) * len(codebook.items) > 50_000 else 1
    sizes, shapes, worse = map(np.array, zip(*run_tasks(measure, range(replicates), n_jobs=threads, where="here")))
    tests = _calibrate(pair_sizes(observed), sizes, two_sided=False)
    pairs = _pair_table(fit, residuals, (observed - typical) * scales, tests)
    overall = _overall_table(fit, sample, (worse.sum(axis=0) + 1) / (replicates + 1))
    shape_table = _shape_table(fit, shape(people), shapes)
    return Check(pairs, overall, shape_table, _problems(fit, pairs, overall, shape_table), len(people))


def _people(sample: Sample, seed: int) -> Rows:
    if sample.n <= MOST_PEOPLE:
        return sample.people()
    chosen = np.random.default_rng(derive_seed(seed, 7)).choice(sample.n, MOST_PEOPLE, replace=False)
    return sample.rows[np.searchsorted(sample.counts.cumsum(), np.sort(chosen), side="right")]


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
    values = table_fit(fit.mixture, fit.point, sample)
    cells = math.prod(len(item.categories) for item in codebook.categorical)
    one_table = sample.rows.observed.all() and not codebook.variables and codebook.known is None and cells < 1e15
    df = cells - 1 - fit.criteria["n_params"] if one_table else math.nan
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


def _problems(fit: Fit, pairs: pd.DataFrame, overall: pd.DataFrame, shapes: pd.DataFrame) -> list[str]:
    problems, family_of = [], {name: family for family in fit.mixture.families for name in family.names}
    dependent = pairs[pairs["p_adjusted"] <= PAIR_LEVEL]
    if len(dependent):
        named = ", ".join(f"{a!r} with {b!r}" for a, b in zip(dependent["item_a"][:3], dependent["item_b"]))
        more = f", and {len(dependent) - 3} more pairs" if len(dependent) > 3 else ""
        worst = list(zip(dependent["item_a"].tolist(), dependent["item_b"].tolist()))[:3]
        problems.append(
            " ".join([f"The classes do not explain the association of {named}{more}.", *_remedies(fit, worst)])
        )
    if overall["p"].get("g2", 1) <= _OTHER_LEVEL:
        problems.append(
            f"The model does not reproduce the response patterns (G2, predictive p = {overall['p']['g2']:.3f})."
        )
    if misshapen := list(dict.fromkeys(shapes.loc[shapes["p_adjusted"] <= _OTHER_LEVEL, "item"])):
        remedies = filter(None, dict.fromkeys(family_of[name].shape_remedy for name in misshapen))
        problems.append(" ".join([f"The model misses the skew or the tails of {listing(misshapen)}.", *remedies]))
    return problems


def _remedies(fit: Fit, pairs: list[tuple[Name, Name]]) -> list[str]:
    """The options that would model these associations."""
    family_of = {name: family for family in fit.mixture.families for name in family.names}
    freed = list(fit.mixture.assumptions.dependent)
    new = [pair for pair in pairs if set(pair) not in map(set, freed)]
    can_pair = [pair for pair in new if all("dependent" in family_of[name].takes for name in pair)]
    remedies = [f"Allow for it with dependent={freed + can_pair!r}."] * bool(can_pair)
    remedies += filter(None, dict.fromkeys(family_of[a].pair_remedy for a, b in new if family_of[a] is family_of[b]))
    return remedies or ["Try more classes, or leave out one item of each pair."]
