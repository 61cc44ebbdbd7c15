"""The tables of one fit: its classes, its structure, its regressions and its classification."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from bayesmix.core.params import GROUP, WAVE
from bayesmix.data.formulas.design import Design
from bayesmix.data.formulas.words import predictor_words, term_words
from bayesmix.data.frames import Table as Data
from bayesmix.display import class_name, p_is, probability
from bayesmix.errors import in_words
from bayesmix.reporting.cells import NO_FIGURE, assembled, by_class, listed
from bayesmix.results import withheld
from bayesmix.results.fit import Fit
from bayesmix.results.ratings import are_ratings, ends_in_words
from bayesmix.results.regressions import SUBJECTS, slopes_of
from bayesmix.results.scarcity import DIRECT
from bayesmix.results.tables import LISTING_TITLES, percent
from bayesmix.selection.classification import Classification
from bayesmix.typesetting.table import Table

type Named = dict[str, Table]

_PARAMETERS = {
    "mean": "Mean",
    "median": "Median",
    "sd": "SD",
    "scale": "Scale",
    "dispersion": "Dispersion",
    "zeros": "Zeros",
    "extra_zeros": "Extra zeros",
    "count_mean": "Mean without extra zeros",
    "median_amount": "Median amount",
    "log_sd": "SD of the log",
    "uncensored_mean": "Mean without limits",
    "uncensored_sd": "SD without limits",
}
_MOST_PAIRS = 300


def interval_note(fit: Fit) -> str:
    if fit.draws:
        return f"Posterior means with {percent(fit.level)} credible intervals."
    if fit.has_intervals:
        return f"Maximum-likelihood estimates with {percent(fit.level)} confidence intervals."
    return "Maximum-likelihood estimates."


def classes(fit: Fit) -> Named:
    codebook, notes = fit.mixture.codebook, [interval_note(fit)]
    profiles, options = parameter_words(fit, withheld.describing(fit, fit.profiles_by_copy))
    are_answers = options["is_probability"]
    kinds = ["answer probabilities"] if are_answers.any() else []
    if not are_answers.all():
        kinds.append("parameters")
    found = {
        "shares": listed(
            fit.averaged("Class shares"),
            fit.shares,
            notes=notes,
            quantity="Share",
            is_probability=True,
            level=fit.level,
        ),
        **_curves(fit),
        "profiles": by_class(
            fit.profiles_title if fit.mixture.curves else f"Profiles: each class's {in_words(kinds)}",
            profiles,
            fit.label_of,
            [*notes, *fit.caveats],
            **options,
        ),
    }
    if are_ratings(items := codebook.whole.categorical):
        ends = ends_in_words(items)
        scale = [f"Scores: {ends}."] if ends else []
        title, scores = "Each class's expected scores", withheld.describing(fit, fit.expected_scores)
        found["scores"] = by_class(title, scores, fit.label_of, notes + scale, is_probability=False)
    if fit.has_correlations:
        found["correlations"] = _correlations(fit)
    for name, listing in _listings(fit).items():
        found[name] = listed(LISTING_TITLES.get(name, name), listing, fit.label_of, notes, level=fit.level)
    return found


def parameter_words(fit: Fit, profiles: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The profiles as they are shown, and the keywords that `by_class` needs for them."""
    profiles = fit.without_complements(profiles)
    are_answers = fit.are_answers(profiles)
    names = profiles["parameter"].astype(object)
    worded = profiles.assign(parameter=names.where(are_answers, names.replace(_PARAMETERS)))
    heading = "Answer" if are_answers.all() else "Parameter"
    return worded, {"is_probability": are_answers, "headings": {"parameter": heading}}


def slope_words(fit: Fit, slopes: pd.DataFrame) -> pd.DataFrame:
    codebook = fit.mixture.codebook
    words = term_words(codebook.direct[0][1], fit.labels)
    if codebook.visits:
        time = codebook.visits.time_name
        words = {term: fit.label_of(time) + term.removeprefix(time) for term in slopes["term"].unique()[1:]}
    return slopes.replace({"term": words})


def _curves(fit: Fit) -> Named:
    found, notes = {}, [interval_note(fit)]
    for name, titled in fit.curve_tables().items():
        table = withheld.of_curves(fit, titled.table)
        if name == "slopes":
            found[name] = by_class(titled.title, slope_words(fit, table), str, notes, is_probability=False)
        else:
            found[name] = listed(titled.title, table, str, notes, level=fit.level)
    return found


def _listings(fit: Fit) -> dict[str, pd.DataFrame]:
    listings, direct = fit.listings, fit.mixture.codebook.direct
    terms = {name: text for _, design in direct for name, text in term_words(design, fit.labels).items()}
    if (effects := listings.get("direct_effects")) is not None:
        listings["direct_effects"] = withheld.blanked(effects, effects["term"].isin(withheld.scarce_terms(fit, DIRECT)))
    listings = {name: withheld.describing(fit, table) for name, table in listings.items()}
    return {name: table.replace({"term": terms}) if terms else table for name, table in listings.items()}


def _correlations(fit: Fit) -> Table:
    table, notes = fit.correlations, [interval_note(fit)]
    pairs = table.groupby("class", sort=False).cumcount()
    if pairs.max() >= _MOST_PAIRS:
        table = table[pairs.isin(table["estimate"].abs().groupby(pairs).max().nlargest(_MOST_PAIRS).index)]
        notes.append(f"These are the {_MOST_PAIRS} strongest of {pairs.max() + 1:,} pairs.")
    if str(fit.model.covariance).endswith("equal"):
        common = table[table["class"] == fit.classes[0]].drop(columns="class").reset_index(drop=True)
        common = withheld.describing(fit, common)
        title = "Correlations within a class, common to the classes"
        return listed(title, common, fit.label_of, notes, quantity="Correlation", level=fit.level)
    table = withheld.describing(fit, table)
    return by_class("Correlations within each class", table, fit.label_of, notes, is_probability=False)


def structure(fit: Fit, data: Data | None) -> Named:
    found = {}
    for name, (title, table, across, quantity) in fit.structure_tables(data).items():
        table = with_named_steps(fit.mixture.codebook.axes.get(WAVE, ()), withheld.of_belonging(fit, table))
        notes = [interval_note(fit)]
        if across == "to":
            notes.append("Each row gives the probability of each class at the next wave.")
            found[name] = by_class(title, _with_fixed_moves(fit, table), str, notes, across="to", word="To class")
        elif across:
            found[name] = by_class(title, table, str, notes)
        else:
            found[name] = listed(
                title, table, str, notes, quantity=quantity, is_probability="Share" in quantity, level=fit.level
            )
    return _with_groups_heading(fit, found)


def _with_fixed_moves(fit: Fit, moves: pd.DataFrame) -> pd.DataFrame:
    """A forbidden move is no estimate, and nor is staying where that alone is left."""
    is_open = fit.mixture.structure.rules[-1].open_moves
    is_fixed = ~is_open | (is_open.sum(axis=1, keepdims=True) == 1)
    origins, targets = (fit.classes.get_indexer(moves[name]) for name in ("from", "to"))
    return moves.assign(fixed=is_fixed[origins, targets] & moves["estimate"].notna())


def _with_groups_heading(fit: Fit, named: Named) -> Named:
    """Groups such as 0 and 1 say nothing without their column's name."""
    heading = {"Group": f"Group ({fit.placing_labels.get(GROUP)})"}
    return {
        name: dataclasses.replace(table, headings=[heading.get(text, text) for text in table.headings])
        for name, table in named.items()
    }


def with_named_steps(waves: Sequence[object], table: pd.DataFrame) -> pd.DataFrame:
    if "step" not in table:
        return table
    return table.assign(step=[f"{waves[step - 1]} to {waves[step]}" for step in table["step"]])


def odds_ratios(
    title: str, slopes: pd.DataFrame, design: Design, labels: Mapping[str, str], notes: list[str], level: float
) -> Table:
    slopes = slopes.assign(term=slopes["term"].map(term_words(design, labels))).rename(columns={"term": "predictor"})
    if {"p", "probability_positive"} <= set(slopes):
        slopes = slopes.drop(columns="probability_positive")
    return listed(title, slopes, str, notes, quantity="Log odds", level=level)


def one_step(fit: Fit) -> Named:
    found = {}
    for name, (logit, titled) in fit.regression_tables().items():
        notes = [interval_note(fit), "Estimated together with the classes."]
        names = predictor_words(logit.design, fit.labels)
        table = slopes_of(withheld.of_belonging(fit, titled.table), logit.latent, logit.design)
        table = with_named_steps(fit.mixture.codebook.axes.get(WAVE, ()), table)
        tests = withheld.covariate_tests(fit).dropna()
        tests = tests[tests["on"] == SUBJECTS[logit.latent.dim]]
        if len(tests):
            stated = (f"{names[row['predictor']]}, {stated_test(row)}" for row in tests.to_dict("records"))
            notes.append(f"Tests of no effect: {'; '.join(stated)}.")
        found[name] = odds_ratios(titled.title, table, logit.design, fit.labels, notes, fit.level)
    return _with_groups_heading(fit, found)


def classification(fit: Fit, quality: Classification) -> Named:
    if len(fit.classes) == 1:
        return {}
    unit = fit.mixture.structure.row_noun
    is_few = quality.classes["modal_count"].to_numpy() < withheld.FEWEST_PEOPLE
    counts = quality.classes.drop(columns="avepp").assign(occ=quality.classes["occ"].mask(is_few))
    sizes = listed("", counts.rename(columns={"modal_count": f"{unit} assigned"}))
    columns = [(name, [row[c] for row in sizes.rows], c == 0) for c, name in enumerate(sizes.headings)]
    for name, means in quality.by_assigned.items():
        columns.append(
            (class_name(name), [NO_FIGURE if few else probability(mean) for mean, few in zip(means, is_few)], False)
        )
    entropy = quality.entropy["estimate"].get("maximum likelihood", math.nan)
    notes = [
        f"{unit.capitalize()} are assigned to their most probable class. The columns by class give the mean "
        f"probability of each class among the {unit} assigned to the row's.",
        f"The estimated share is that mean over all {unit}.",
    ]
    if not math.isnan(entropy):
        notes.append(f"Relative entropy at the maximum likelihood is {entropy:.3f}.")
    return {"classification": assembled("Classification quality", columns, notes)}


def stated_test(row: Mapping[Any, Any]) -> str:
    test = row.get("test", "Wald")
    name = "Wald statistic" if test == "Wald" else test
    df = ", ".join(f"{row[column]:.0f}" for column in ("df", "df_residual") if column in row)
    return f"{name} = {row['statistic']:.2f}, df = {df}, {p_is(row['p'])}"
