"""What follows from class: an outcome's mean or proportions in each class, and their contrasts."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.auxiliary.measurement import DEFAULT_DRAWS, LEAST_DRAWS, Evidence, FirstStep, analysis_seed
from bayesmix.auxiliary.moderation import equality_tests, scarce_slopes, slope_table
from bayesmix.auxiliary.outcome_column import KINDS, OutcomeColumn, has_value
from bayesmix.auxiliary.outcome_means import Analysis, by_bch, with_known_classes, with_odds
from bayesmix.auxiliary.outcome_result import CORRECTIONS, Outcomes
from bayesmix.auxiliary.panel import codebook_of, outcome_by_person
from bayesmix.auxiliary.patterns import PatternEvidence, by_assigned_pattern, pattern_labels
from bayesmix.auxiliary.people import People, reworded
from bayesmix.auxiliary.pooling import Estimate, against
from bayesmix.data.coding.questions import questions_of
from bayesmix.data.formulas.design import Design
from bayesmix.data.frames import Name, Table, as_frame
from bayesmix.data.people.weights import WeightSource
from bayesmix.errors import DataError, require_choice, require_count
from bayesmix.progress import showing_progress
from bayesmix.results.source import chosen_level
from bayesmix.results.tables import with_odds_ratios
from bayesmix.tasks import single_threaded_blas


def outcomes(
    fit: Any,
    data: Table,
    column: Name,
    *,
    wave: int | None = None,
    covariates: str | None = None,
    by_class: bool = False,
    kind: str | None = None,
    correction: str = "bch",
    level: float | None = None,
    seed: int | None = None,
    counts: WeightSource = None,
    weights: WeightSource = None,
    strata: Name | None = None,
    psu: Name | None = None,
    keep: Sequence[float] = (),
    draws: int = DEFAULT_DRAWS,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Outcomes:
    """Compare the classes on a column that is not one of their items.

    Args:
        fit: a `Fit`. With `correction="none"`, also a fitted `KMeans` or `KMedians`, a column's name, or one
            label a row, where -1 means no class.
        data: the table with the items and the outcome; it is never changed.
        column: the outcome. A row that lacks it, or a covariate, is left out and counted.
        wave: for an LTA, the wave whose classes are compared, from 1. If None, the patterns over the waves are.
        covariates: a formula to adjust for, linearly and with the same slopes in every class.
        by_class: let those slopes differ by class (moderation). Classes are then compared at the average covariates.
        kind: "continuous", "binary" or "categorical". If None, two values are binary; text, a pandas
            Categorical or up to nine whole numbers, which may be codes, are categorical; other numbers are continuous.
        correction: "bch" weights people to undo classification error under each of several draws of the
            measurement model, and pools. "none" takes each person's most probable class as known.
        level: that of the intervals; the fit's if None.
        seed: follows from the fit's seed if None.
        counts, weights: frequencies and sampling weights; those of the fit if None.
        strata, psu: the columns of a survey's design; those of the fit if None. A fit's `nested_in` counts as `psu`.
        keep: values such as 99 that are real, although they look like missing codes.
        draws: measurement models to pool over: posterior draws, or bootstrap refits of an EM fit.
        n_jobs: cores for those refits; all if None.
        progress: show progress on standard error when the work is long.

    Example:
        >>> data = bm.simulate.wellbeing(seed=1)
        >>> fit = bm.LCA(3, data.attrs["items"]).fit(data, "em", seed=1)
        >>> bm.outcomes(fit, data, "exam", draws=20).table["estimate"].round().tolist()
        [62.0, 61.0, 52.0]
    """
    require_choice("correction", correction, CORRECTIONS)
    require_choice("kind", kind, (None, *KINDS))
    require_count("draws", draws, least=LEAST_DRAWS)
    if pd.api.types.is_list_like(column):
        raise TypeError("column must be the name of one column. Call outcomes once for each outcome.")
    frame, seed, level = as_frame(data), analysis_seed(fit, seed), chosen_level(level, fit)
    sources = {"counts": counts, "weights": weights, "strata": strata, "psu": psu}
    codebook, wave_label = codebook_of(fit), None
    if wave is not None:
        if codebook.waves is None:
            raise ValueError("wave= needs the fit of an LTA.")
        require_count("wave", wave, most=codebook.n_waves)
        wave_label = codebook.waves.labels[wave - 1]
    is_by_pattern = codebook.waves is not None and wave is None
    if by_class and covariates is None:
        raise ValueError("by_class=True gives each class its own slopes, so it needs covariates=.")
    if by_class and is_by_pattern:
        raise ValueError("For an LTA, by_class=True needs the wave= whose classes have the slopes.")
    at_wave, design = None if wave is None else wave - 1, None
    people = People.find(fit, frame, correction != "none", sources, keep, at_wave)
    table = outcome_by_person(codebook, frame, column, covariates, at_wave)
    present = has_value(table, column)
    if not present[people.used].any():
        raise DataError(f"Outcome {column!r} is empty in every row that has a class.")
    people = people.having(present)
    adjusters, variables = np.empty((len(table), 0)), tuple[str, ...]()
    if covariates is not None:
        design, matrix, people = people.with_design(covariates, table)
        adjusters, variables = np.zeros((len(table), matrix.shape[1] - 1)), design.variables
        adjusters[people.used] = matrix[:, 1:]
        if str(column) in variables:
            raise DataError(f"Column {column!r} cannot be both the outcome and a covariate.")
    people.refuse_codes(table, [column])
    paths = np.empty((0, 0), int)
    if is_by_pattern and correction == "none":
        people, paths = by_assigned_pattern(people)
    adjusters = adjusters[people.used]
    outcome = OutcomeColumn.read(table[people.used], column, kind, people.weights.counts, people.keep)
    with showing_progress(progress), single_threaded_blas():
        if correction == "none":
            analysis = with_known_classes(people, outcome, adjusters, level, by_class)
            analysis = analysis if by_class else with_odds(analysis, people, outcome, adjusters)
        else:
            first_step = FirstStep(fit, frame, people, draws, seed, n_jobs, progress)
            evidence: Evidence | PatternEvidence
            if is_by_pattern:
                evidence = PatternEvidence(fit, frame, people, first_step)
                paths = evidence.paths
                people = dataclasses.replace(people, classes=pattern_labels(paths, fit.classes))
            else:
                evidence = _evidence_at(at_wave or 0, first_step, frame, people)
            analysis, people = by_bch(people, evidence, outcome, adjusters, np.random.default_rng(seed), by_class)
    classes = people.classes
    paths = paths[pattern_labels(paths, people.source.classes).isin(classes)]
    shown = _as_proportions(analysis.means, len(classes)) if outcome.categories else analysis.means
    problems = [
        *people.problems,
        *people.reused_items([column], "outcome"),
        *people.reused_items(variables, "covariate"),
        *outcome.notes,
        *analysis.problems,
        *_impossible_proportions(analysis.means, outcome, people),
    ]
    return Outcomes(
        _table(shown.summary(level) | analysis.bounds, outcome, classes),
        _contrasts(shown, analysis, outcome, classes, level),
        pd.DataFrame([analysis.test or _wald(analysis.means, outcome)], pd.Index([column], name="outcome")),
        column,
        outcome.kind,
        outcome.categories,
        covariates,
        correction,
        classes,
        *people.tally,
        reworded(problems, fit, column, outcome.categories, design),
        people.source,
        people.design,
        questions_of(frame, (), [column, *variables]),
        variables,
        analysis.sizes,
        level,
        wave,
        wave_label,
        tuple(map(tuple, paths.tolist())),
        **(_slope_fields(analysis, design, adjusters, outcome, people, by_class, level) if design else {}),
    )


def _slope_fields(
    analysis: Analysis,
    design: Design,
    adjusters: np.ndarray,
    outcome: OutcomeColumn,
    people: People,
    by_class: bool,
    level: float,
) -> dict[str, Any]:
    assert analysis.slopes and analysis.memberships is not None
    counts = (analysis.memberships if by_class else np.ones((1, 1))) * people.weights.counts
    width = len(outcome.categories) if outcome.kind == "categorical" else 1
    found = {
        "slopes": slope_table(analysis.slopes, design, outcome, people.classes if by_class else None, level),
        "formula_design": design,
        "scarce_slopes": tuple(scarce_slopes(design, adjusters, counts, width).tolist()),
    }
    return found | ({"slope_tests": equality_tests(analysis.slopes, design, outcome, len(counts))} if by_class else {})


def _evidence_at(wave: int, first_step: FirstStep, frame: pd.DataFrame, people: People) -> Evidence:
    """The class at a wave is judged by that wave's answers alone.

    Other waves' answers tell of it too. But they also tell of the classes then, on which the outcome may depend, and so
    are not independent of the outcome within a class, as BCH weights need.
    """
    return Evidence(first_step, frame, np.outer(people.used, np.arange(people.n_waves) == wave).ravel())


def _as_proportions(means: Estimate, n_classes: int) -> Estimate:
    """Negative weights and linear adjustment can take a proportion past 0 or 1."""

    def bounded(flat: np.ndarray) -> np.ndarray:
        shares = flat.reshape(*flat.shape[:-1], n_classes, -1).clip(0, None)
        return (shares / shares.sum(axis=-1, keepdims=True).clip(1e-300)).reshape(flat.shape)

    if means.draws is None:
        return dataclasses.replace(means, mean=bounded(means.mean))
    draws = bounded(means.draws)
    return dataclasses.replace(means, mean=draws.mean(axis=0), draws=draws)


def _table(summary: dict[str, np.ndarray], outcome: OutcomeColumn, classes: pd.Index) -> pd.DataFrame:
    table = pd.DataFrame(summary, index=classes.repeat(outcome.values.shape[1]))
    if outcome.kind == "continuous":
        table[["estimate", "lower", "upper"]] += outcome.center
        return table
    table[["lower", "upper"]] = table[["lower", "upper"]].clip(0, 1)
    if outcome.kind == "binary":
        return table.iloc[1::2]
    table.insert(0, "category", list(outcome.categories) * len(classes))
    return table


def _contrasts(
    means: Estimate, analysis: Analysis, outcome: OutcomeColumn, classes: pd.Index, level: float
) -> pd.DataFrame:
    first, second = np.triu_indices(len(classes), 1)
    identity, columns = np.eye(len(classes)), outcome.shown_columns
    matrix = np.kron(identity[first] - identity[second], columns)
    differences, variance = means.mapped(matrix), analysis.within_variance
    labels = {str(classes.name): classes[first].repeat(len(columns)), "against": classes[second].repeat(len(columns))}
    if outcome.kind == "categorical":
        labels["category"] = list(outcome.categories) * len(first)
    table = pd.DataFrame(labels | differences.summary(level)).rename(columns={"estimate": "difference"})
    if outcome.categories:
        table[["lower", "upper"]] = table[["lower", "upper"]].clip(-1, 1)
        table["effect_size"] = matrix @ (2 * np.arcsin(np.sqrt(means.mean.clip(0, 1))))
    else:
        table["effect_size"] = differences.mean / np.sqrt(variance) if variance > 0 else np.nan
    above, below = differences.sign_probabilities()
    # As in the omnibus test, a proportion that is held at its bound is tested as it was estimated.
    table = table.assign(probability_positive=above, probability_negative=below, p=analysis.means.mapped(matrix).p)
    if analysis.log_odds is None:
        return table
    ratios = with_odds_ratios(pd.DataFrame(analysis.log_odds.mapped(identity[first] - identity[second]).summary(level)))
    return table.join(ratios.filter(like="odds_ratio"))


def _wald(means: Estimate, outcome: OutcomeColumn) -> dict[str, Any]:
    n_classes = len(means.mean) // outcome.values.shape[1]
    return {"test": "Wald", **means.mapped(np.kron(against(n_classes, 0), outcome.tested_columns)).wald()}


def _impossible_proportions(means: Estimate, outcome: OutcomeColumn, people: People) -> list[str]:
    negative = (means.mean < -1e-3).reshape(len(people.classes), -1).any(axis=1)
    if not (outcome.categories and negative.any()):
        return []
    if people.classes.name == "pattern":
        return ["A proportion in some pattern came out below zero and is held at the bound. The answer is rare there."]
    return [
        people.warning(
            "A proportion in ",
            people.classes[negative],
            " came out below zero and is held at the bound. The category is rare there, or it is tied to the items "
            "within classes.",
        )
    ]
