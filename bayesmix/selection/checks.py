"""Posterior predictive checks: do data simulated from the fit look like the real data?"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from bayesmix.data.frames import Name, Table
from bayesmix.data.sample import Rows, Sample
from bayesmix.display import Displayed, Section
from bayesmix.errors import DataError, listing, require_count
from bayesmix.results.fit import Fit
from bayesmix.selection import marginals
from bayesmix.selection.discrepancies import Discrepancies, calibrate
from bayesmix.selection.overall import Overall
from bayesmix.selection.pairs import affordable_widths
from bayesmix.tasks import derive_seed, run_tasks

# With many items or answers there are fewer people, so that a replicate has about `_MOST_VALUES` features.
MOST_PEOPLE, _LEAST_PEOPLE, _MOST_VALUES = 10_000, 200, 2_000_000
# Together these keep the chance that a true model is flagged below one in ten.
PAIR_LEVEL, _OTHER_LEVEL = 0.05, 0.02
# Columns of `pairs` that are there only if the check was cut down. They are saved with it, and printed as sentences.
_POOLED, _SAMPLED = "pooled", "share_checked"


@dataclass(frozen=True, eq=False, repr=False)
class Check(Displayed):
    """What a fit leaves unexplained. `p_adjusted` allows for the number of rows in its table.

    Attributes:
        pairs: item_a, item_b, residual (a z score), p, p_adjusted and the residual correlation, worst first. The
            residual has the correlation's sign. With more than two answers there is no sign, and the correlation is
            the largest of any two answers.
        overall: G2 and X2 at the maximum likelihood, with df, the chi-square p where the table is complete and
            not sparse, and the predictive p. Empty if any item is continuous.
        shape: each continuous item's skewness and kurtosis, and a count's dispersion within classes, beside the
            replicates' 95% range.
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

    @property
    def left_out(self) -> list[str]:
        """What was not checked, to bound the cost, in sentences."""
        pairs, notes = self.pairs, []
        n_items = len({*pairs["item_a"], *pairs["item_b"]})
        if len(pairs) < math.comb(n_items, 2):
            notes.append(
                f"Of {math.comb(n_items, 2):,} pairs of items, the check took the {len(pairs):,} within runs of "
                "neighbouring items and left out the rest."
            )
        if _POOLED in pairs:
            notes.append(f"For {pairs[_POOLED].sum():,} pairs, the check pooled an item's neighbouring answers.")
        if _SAMPLED in pairs:
            everyone = round(self.n_checked / pairs[_SAMPLED].iloc[0])
            notes.append(f"Of {everyone:,} people, the check took a random {self.n_checked:,} and left out the rest.")
        if self.overall["p"].isna().any():
            notes.append("The overall p was left out, because most response patterns are unique.")
        return notes

    def sections(self) -> list[Section]:
        tables = {
            "Overall fit": self.overall,
            "Worst pairs": self.pairs.head(8).drop(columns=[_POOLED, _SAMPLED], errors="ignore"),
            "Marginal shape": self.shape,
        }
        shown: list[Section] = [part for title, table in tables.items() if len(table) for part in (title, table)]
        findings = "\n".join(f"- {problem}" for problem in self.problems) or "The checks found no misfit."
        return [*shown, *filter(None, [" ".join(self.left_out)]), findings]


def check(fit: Fit, data: Table, *, replicates: int = 200, seed: int | None = None, n_jobs: int | None = None) -> Check:
    """Compare the data, with any missing answers drawn from the fit, with `replicates` data sets from the fit.

    An EM fit's replicates come from its maximum, and are refitted for the overall p. Very large data are checked
    in part, as the result's `left_out` says. The seed defaults to the fit's.
    """
    require_count("replicates", replicates, least=50)
    sample = fit.patterns(data)
    if sample.is_weighted:
        raise DataError("Predictive checks do not hold under sampling weights. Check a fit made without them.")
    return check_sample(fit, sample, replicates, fit.settings.seed if seed is None else seed, n_jobs)


def check_sample(
    fit: Fit, sample: Sample, replicates: int, seed: int, n_jobs: int | None, quick: bool = False
) -> Check:
    """`quick` skips the overall p where most patterns are unique."""
    people = _people(fit, sample, seed)
    real, draws = Discrepancies(fit, people, seed), list(fit.params.spread_out(replicates).each())
    whole = Overall(fit, real.completion, seed, quick)

    def measure(index: int) -> tuple[np.ndarray, ...]:
        values = draws[index % len(draws)]
        replicate = real.replicate(values, 1, index)
        return *real.of_replicate(values, replicate), whole.is_worse(values, replicate, index)

    threads = n_jobs if len(people) * len(fit.mixture.codebook.items) > 50_000 else 1
    sizes, shapes, worse = map(np.array, zip(*run_tasks(measure, range(replicates), n_jobs=threads, where="here")))
    pairs = _pair_table(fit, real, sizes, len(people) / sample.n)
    overall = whole.table(sample, (worse.sum(axis=0) + 1) / (replicates + 1))
    shape = _shape_table(fit, real, shapes)
    problems = [*_pair_problems(fit, pairs), *_overall_problems(overall), *_shape_problems(fit, shape, real)]
    return Check(pairs, overall, shape, problems, len(people))


def _people(fit: Fit, sample: Sample, seed: int) -> Rows:
    most = np.clip(_MOST_VALUES // affordable_widths(fit.mixture.codebook).sum(), _LEAST_PEOPLE, MOST_PEOPLE)
    if sample.n <= most:
        return sample.people()
    chosen = np.random.default_rng(derive_seed(seed, 7)).choice(sample.n, most, replace=False)
    return sample.rows[np.searchsorted(sample.counts.cumsum(), np.sort(chosen), side="right")]


def _pair_table(fit: Fit, real: Discrepancies, replicated: np.ndarray, share_checked: float) -> pd.DataFrame:
    names, pairs = pd.Index(fit.mixture.codebook.names), real.pairs
    tests = calibrate(real.sizes, replicated, two_sided=False)
    largest = pairs.by_pair(np.maximum, np.abs(real.correlations))
    signs = np.where((pairs.n_cells == 1) & (pairs.by_pair(np.add, real.correlations) < 0), -1, 1)
    # The misfit has no sign, so its tail is shared between the two of a z score that has.
    size = np.abs(special.ndtri_exp(special.log_ndtr(-tests["residual"]) - math.log(2)))
    columns = {name: np.where(real.sizes > 0, own, 1) for name, own in tests.items()}
    columns |= {"residual": signs * size * (real.sizes > 0), "correlation": signs * largest}
    if pairs.is_pooled.any():
        columns[_POOLED] = pairs.is_pooled[pairs.first] | pairs.is_pooled[pairs.second]
    if share_checked < 1:
        columns[_SAMPLED] = np.full(len(size), share_checked)
    table = pd.DataFrame({"item_a": names[pairs.first], "item_b": names[pairs.second], **columns})
    return table.sort_values("residual", key=abs, ascending=False, kind="stable", ignore_index=True)


def _shape_table(fit: Fit, real: Discrepancies, replicated: np.ndarray) -> pd.DataFrame:
    lower, upper = np.quantile(replicated, [0.025, 0.975], axis=0)
    columns = {"observed": real.shapes, "expected": replicated.mean(axis=0), "lower": lower, "upper": upper}
    table = marginals.labels([item.name for item in fit.mixture.codebook.continuous], real.is_count)
    return table.assign(**columns, **calibrate(real.shapes, replicated, two_sided=True))


def _pair_problems(fit: Fit, pairs: pd.DataFrame) -> list[str]:
    dependent = pairs[pairs["p_adjusted"] <= PAIR_LEVEL]
    worst = list(zip(dependent["item_a"].tolist(), dependent["item_b"].tolist()))[:3]
    if not worst:
        return []
    named = ", ".join(f"{a!r} with {b!r}" for a, b in worst)
    more = f", and {len(dependent) - 3} more pairs" if len(dependent) > 3 else ""
    return [" ".join([f"The classes do not explain the association of {named}{more}.", *_remedies(fit, worst)])]


def _overall_problems(overall: pd.DataFrame) -> list[str]:
    p = overall["p"].get("g2", 1)
    return [f"The model does not reproduce the response patterns (G2, predictive p = {p:.3f})."] * int(
        p <= _OTHER_LEVEL
    )


def _shape_problems(fit: Fit, shape: pd.DataFrame, real: Discrepancies) -> list[str]:
    family_of = {name: family for family in fit.mixture.families for name in family.names}
    lopsided = dict(zip((item.name for item in fit.mixture.codebook.continuous), real.lopsidedness))
    found = marginals.findings(shape, shape["p_adjusted"] <= _OTHER_LEVEL, lopsided)
    problems = []
    for finding, names in found.items():
        remedies = filter(None, dict.fromkeys(family_of[name].shape_remedies.get(finding) for name in names))
        problems.append(" ".join([marginals.FINDINGS[finding].format(listing(names)), *remedies]))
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
