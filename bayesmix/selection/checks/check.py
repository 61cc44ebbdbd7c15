"""Posterior predictive checks: do data simulated from the fit look like the real data?"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesmix.data.frames import Name, Table
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.display import Displayed, Section, bullets
from bayesmix.errors import counted, listing, require_count
from bayesmix.families.family import Family
from bayesmix.progress import showing_progress
from bayesmix.results.fit import Fit
from bayesmix.results.source import require_fit
from bayesmix.results.tables import ends
from bayesmix.selection.checks import marginals
from bayesmix.selection.checks.around_curves import CurveCheck
from bayesmix.selection.checks.discrepancies import TESTED, Discrepancies, calibrate
from bayesmix.selection.checks.overall import OverallTest, empty_table
from bayesmix.selection.checks.pairs import affordable_widths
from bayesmix.tasks import Stream, current_task, derive_seed, run_tasks

# With many items or answers there are fewer people, so that a replicate has about `_MOST_VALUES` features.
MOST_PEOPLE, _LEAST_PEOPLE, _MOST_VALUES = 10_000, 200, 2_000_000
# Together these keep the chance that a true model is flagged below one in ten.
PAIR_LEVEL, _OTHER_LEVEL = 0.05, 0.02
# Columns of `pairs` that are there only if the check was cut down. They are saved with it, and printed as sentences.
_POOLED, _SAMPLED = "pooled", "share_checked"
_MANY_PAIRS = 4
_ACROSS_WAVES = (
    "People's answers carry over between waves beyond their class, which makes staying look too likely. A trait that "
    "they keep (traits=), more classes or covariates may help."
)


@dataclass(frozen=True, eq=False, repr=False)
class Check(Displayed):
    """What a fit leaves unexplained. `p_adjusted` allows for the number of rows in its table.

    Attributes:
        pairs: item_a, item_b, residual (a z score), p, p_adjusted and the residual correlation, worst first. The
            residual has the correlation's sign. With more than two answers there is no sign, and the correlation is
            the largest of any two answers.
        overall: G2 and X2 at the maximum likelihood, with df, the chi-square p where the table is complete and
            not sparse, and the predictive p; not if any item is continuous. With groups, waves or schools, `between`
            is how far they differ beyond what the model allows; it is left out under `psu=`.
        shape: each continuous item's skewness and kurtosis, a count's dispersion within classes, and the share of
            answers at a crowded floor, ceiling or zero, beside the replicates' central range. For `Growth` and
            `Regression` these are of the residuals, and `pairs` has those of a visit with the next.
        problems: the findings, in sentences.
        level: the share of the replicates that those ranges hold. The findings do not depend on it.
    """

    pairs: pd.DataFrame
    overall: pd.DataFrame
    shape: pd.DataFrame
    problems: list[str]
    n_checked: int
    level: float

    @property
    def g2(self) -> float:
        return float(self.overall["value"].get("g2", math.nan))

    @property
    def x2(self) -> float:
        return float(self.overall["value"].get("x2", math.nan))

    @property
    def has_dependent_pairs(self) -> bool:
        """Whether any two items are more associated than the classes explain."""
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
            notes.append(f"Of N = {everyone:,}, the check took a random {self.n_checked:,} and left out the rest.")
        if self.overall["p"].isna().any():
            notes.append("The overall p was left out, because most response patterns are unique.")
        return notes

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {
            "Overall fit": self.overall,
            "Worst pairs": self.pairs.head(8).drop(columns=[_POOLED, _SAMPLED], errors="ignore"),
            "Marginal shape": self.shape,
        }

    def sections(self) -> list[Section]:
        shown: list[Section] = [part for title, table in self.tables.items() if len(table) for part in (title, table)]
        findings = bullets(self.problems) or "The checks found no misfit."
        return [*shown, *filter(None, [" ".join(self.left_out)]), findings]


def check(
    fit: Fit,
    data: Table,
    *,
    replicates: int = 200,
    level: float | None = None,
    seed: int | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Check:
    """Compare the data, with any missing answers drawn from the fit, with `replicates` data sets from the fit.

    An EM fit's replicates come from its maximum, and are refitted for the overall p. Replicates take
    the people's sampling weights, and clustering is allowed for by its design effect. Very large data are checked
    in part, as the result's `left_out` says.

    Args:
        fit: the fit to check.
        data: the table that it was fitted to.
        replicates: the number of simulated data sets.
        level: that of the replicates' ranges; the fit's if None.
        seed: the fit's own if None.
        n_jobs: cores to use; all if None.
        progress: show progress on standard error when the work is long.

    Example:
        >>> data = bm.datasets.load("carcinoma")
        >>> fit = bm.LCA(2).fit(data, "em", seed=1)
        >>> bm.check(fit, data, replicates=99).has_dependent_pairs
        False
    """
    require_fit("check", fit)
    require_count("replicates", replicates, least=50)
    seed = fit.settings.seed if seed is None else seed
    with showing_progress(progress):
        return check_sample(fit.at_level(level), fit.patterns(data), replicates, seed, n_jobs)


def check_quickly(fit: Fit, sample: Sample, n_jobs: int | None) -> Check:
    """What a comparison keeps for the model that it reports."""
    return check_sample(fit, sample, 99, fit.settings.seed, n_jobs, quick=True)


def check_sample(
    fit: Fit, sample: Sample, replicates: int, seed: int, n_jobs: int | None, quick: bool = False
) -> Check:
    """`quick` skips the overall p where most patterns are unique."""
    most = np.clip(_MOST_VALUES // affordable_widths(fit.mixture.codebook.whole).sum(), _LEAST_PEOPLE, MOST_PEOPLE)
    people, weights = sample.people(int(most), derive_seed(seed, Stream.CHECKED_PEOPLE))
    if fit.mixture.curves:
        found = CurveCheck(fit, people, weights, sample.cluster_effect, replicates, seed)
        problems = list(map(fit.noun, found.problems(PAIR_LEVEL)))
        return Check(found.pairs, empty_table(), found.shape, problems, len(people), fit.level)
    real = Discrepancies(fit, people, weights / weights.mean(), sample.cluster_effect, seed)
    whole, draws = OverallTest(fit, real, sample, seed, quick), list(fit.params.spread_out(replicates).each())

    def measure(index: int) -> tuple[Any, ...]:
        current_task().advance(0.8 / replicates)
        values = draws[index % len(draws)]
        replicate = real.replicate(values, TESTED, index)
        return *real.of_replicate(values, replicate), whole.is_worse(values, replicate, index)

    threads = n_jobs if len(people) * len(fit.mixture.codebook.items) > 50_000 else 1
    measured = run_tasks(measure, range(replicates), n_jobs=threads, where="here")
    sizes, shapes, between, worse = map(np.array, zip(*measured))
    n_checked = len(people) // people.n_waves
    pairs = _pair_table(fit, real, sizes, n_checked / sample.n)
    overall = whole.table((worse.sum(axis=0) + 1) / (replicates + 1))
    # PSUs make groups differ by far more than they inflate associations. `invariance` allows for that.
    if sample.row_weights is None or sample.row_weights.spread.added is None:
        chances = ((between >= real.between).sum(axis=0) + 1) / (replicates + 1)
        for name, value, p in zip(_between_rows(people), real.between, chances):
            if not np.isnan(value):
                overall.loc[name] = value, math.nan, math.nan, p
    shape = _shape_table(fit, real, shapes)
    problems = [*_pair_problems(fit, pairs), *_overall_problems(people, overall), *_shape_problems(fit, shape, real)]
    overall = overall.rename_axis("statistic") if len(overall) else overall
    return Check(pairs, overall, shape, list(map(fit.noun, problems)), n_checked, fit.level)


def _checked_items(fit: Fit) -> dict[Name, tuple[Name, int]]:
    """Each name in the table of pairs, with its item and wave."""
    codebook = fit.mixture.codebook.whole
    names: list[Any] = codebook.person_columns if codebook.waves else codebook.names
    return dict(zip(names, ((name, at) for at in range(codebook.n_waves) for name in codebook.names)))


def _family_of(fit: Fit) -> dict[Name, Family]:
    return {
        name: family for family, (_, names) in zip(fit.mixture.families, fit.mixture.ordered_members) for name in names
    }


def _pair_table(fit: Fit, real: Discrepancies, replicated: np.ndarray, share_checked: float) -> pd.DataFrame:
    names, pairs = pd.Index(list(_checked_items(fit))), real.pairs
    tests = calibrate(real.sizes, replicated, two_sided=False)
    largest = pairs.by_pair(np.maximum, np.abs(real.correlations))
    signs = np.where((pairs.n_cells == 1) & (pairs.by_pair(np.add, real.correlations) < 0), -1, 1)
    # The misfit has no sign, so its tail is shared between the two of a z score that has.
    size = np.abs(special.ndtri_exp(special.log_ndtr(-tests["residual"]) - math.log(2)))
    columns = {name: np.where(real.sizes > 0, figures, 1) for name, figures in tests.items()}
    columns |= {"residual": signs * size * (real.sizes > 0), "correlation": signs * largest}
    if pairs.is_pooled.any():
        columns[_POOLED] = pairs.is_pooled[pairs.first] | pairs.is_pooled[pairs.second]
    if share_checked < 1:
        columns[_SAMPLED] = np.full(len(size), share_checked)
    table = pd.DataFrame({"item_a": names[pairs.first], "item_b": names[pairs.second], **columns})
    return table.sort_values("residual", key=abs, ascending=False, kind="stable", ignore_index=True)


def _shape_table(fit: Fit, real: Discrepancies, replicated: np.ndarray) -> pd.DataFrame:
    lower, upper = np.quantile(replicated, ends(fit.level), axis=0)
    columns = {"observed": real.shapes, "expected": replicated.mean(axis=0), "lower": lower, "upper": upper}
    table = marginals.labels([item.name for item in fit.mixture.codebook.whole.continuous], real.is_count, real.ends)
    return table.assign(**columns, **calibrate(real.shapes, replicated, two_sided=True))


def _pair_problems(fit: Fit, pairs: pd.DataFrame) -> list[str]:
    dependent = pairs[pairs["p_adjusted"] <= PAIR_LEVEL]
    worst = list(zip(dependent["item_a"].tolist(), dependent["item_b"].tolist()))[:3]
    if not worst:
        return []
    named = ", ".join(f"{a!r} with {b!r}" for a, b in worst)
    more = f", and {counted(len(dependent) - 3, 'more pair')}" if len(dependent) > 3 else ""
    finding = f"The classes do not explain the association of {named}{more}."
    return [" ".join([finding, *_remedies(fit, worst, len(dependent))])]


def _between_rows(people: Rows) -> dict[str, str]:
    """The name of each row on differences between places, with its kind of place."""
    return {"between" if len(people.places) == 1 else f"between {kind}s": kind for kind in people.places}


def _overall_problems(people: Rows, overall: pd.DataFrame) -> list[str]:
    findings = {"g2": "The model does not reproduce the response patterns (G2, predictive p = {:.3f})."}
    for name, kind in _between_rows(people).items():
        findings[name] = (
            "The units differ by more than their upper classes explain (predictive p = {:.3f}). Try more of those."
            if kind == "unit"
            else f"The {kind}s differ in their answers within a class (predictive p = {{:.3f}}). "
            "bayesmix.invariance finds the items, for free=."
        )
    return [text.format(p) for name, text in findings.items() if (p := overall["p"].get(name, 1)) <= _OTHER_LEVEL]


def _shape_problems(fit: Fit, shape: pd.DataFrame, real: Discrepancies) -> list[str]:
    family_of = _family_of(fit)
    lopsided = dict(zip((item.name for item in fit.mixture.codebook.whole.continuous), real.lopsidedness))
    found = marginals.findings(shape, shape["p_adjusted"] <= _OTHER_LEVEL, lopsided)
    problems = []
    for finding, names in found.items():
        remedies = filter(None, dict.fromkeys(family_of[name].shape_remedies.get(finding) for name in names))
        problems.append(" ".join([marginals.FINDINGS[finding].format(listing(names)), *remedies]))
    return problems


def _remedies(fit: Fit, pairs: list[tuple[Name, Name]], n_dependent: int) -> list[str]:
    """The options that would model these associations."""
    family_of = _family_of(fit)
    freed, origins = list(fit.mixture.assumptions.dependent), _checked_items(fit)
    is_across_waves = any(origins[a][1] != origins[b][1] for a, b in pairs)
    pairs = list(dict.fromkeys((origins[a][0], origins[b][0]) for a, b in pairs if origins[a][1] == origins[b][1]))
    new = [pair for pair in pairs if set(pair) not in map(set, freed)]
    can_pair = [pair for pair in new if all("dependent" in family_of[name].takes for name in pair)]
    remedies = [f"Allow for it with dependent={freed + can_pair!r}."] if can_pair else []
    remedies += filter(None, dict.fromkeys(family_of[a].pair_remedy for a, b in new if family_of[a] is family_of[b]))
    if is_across_waves:
        remedies.append(_ACROSS_WAVES)
    if n_dependent >= _MANY_PAIRS and all("traits" in family.takes for family in fit.mixture.families):
        count = fit.mixture.assumptions.traits.count + 1
        remedies.insert(0, f"So many pairs suggest that people differ within a class: try traits={count}.")
    return remedies or ["Try more classes, or leave out one item of each pair."]
