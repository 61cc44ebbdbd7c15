"""Whatever is meant for sharing withholds the estimates that rest on fewer than five people."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from bayesmix.core.params import CLASS, GROUP, NEXT_CLASS, STEP, UPPER_CLASS, WAVE
from bayesmix.data.coding.groups import are_few
from bayesmix.data.frames import Name
from bayesmix.data.limits import FEWEST_IN_GROUP
from bayesmix.results.fit import Fit
from bayesmix.results.regressions import SUBJECTS
from bayesmix.results.scarcity import DIRECT

FEWEST_PEOPLE = FEWEST_IN_GROUP
WITHHELD = f"Estimates that rest on fewer than {FEWEST_PEOPLE} people are withheld."


def blanked(table: pd.DataFrame, rows: np.ndarray | pd.Series | bool) -> pd.DataFrame:
    """With no figure in these rows. The columns before the estimate say what a row is of, and stay."""
    figures = table.iloc[:, table.columns.isin(["estimate", "difference"]).argmax() :]
    is_blank = np.broadcast_to(np.asarray(rows), len(table))
    blank = {name: values.mask(is_blank, False if values.dtype == bool else np.nan) for name, values in figures.items()}
    return table.assign(**{str(name): values for name, values in blank.items()})


def without_classes(table: pd.DataFrame, classes: Iterable[object]) -> pd.DataFrame:
    """With no figure in the rows that describe these classes, or compare another with them."""
    named = table.reset_index().filter(["class", "against"])
    return blanked(table, named.isin(list(classes)).any(axis=1))


def small_classes(fit: Fit) -> pd.Index:
    """A prior inflates a small class's share, so the maximum's counts if it is the lower."""
    n = fit.data_summary.n
    sizes = n * np.minimum(fit.point["share"], fit.params.mean()["share"])
    is_small = are_few(sizes)
    # A class's weight is no count of its people, and only the least count is known. By Cauchy-Schwarz, these
    # are all the classes whose weight so few people could carry.
    if "design_effect" in fit.criteria and are_few(np.array(fit.criteria.get("fewest_people", np.inf))):
        is_small |= sizes**2 <= FEWEST_PEOPLE * n * fit.criteria["design_effect"]
    return fit.classes[is_small]


def describing(fit: Fit, table: pd.DataFrame) -> pd.DataFrame:
    """A table of what the fit's classes are like, such as its profiles."""
    table, is_thin = without_classes(table, small_classes(fit)), np.zeros(len(table), bool)
    thin = {(fit.classes[k], name) for k, name in fit.diagnostics.thin_cells}
    if not thin:
        return table
    for column in table.filter(["item", "other_item"]):
        names = _as_fitted(fit, table, column)
        # What is common to the classes rests on all their people.
        classes = [[label] for label in table["class"]] if "class" in table else [fit.classes] * len(table)
        is_thin |= [all((label, name) in thin for label in labels) for labels, name in zip(classes, names)]
    return blanked(table, is_thin)


def of_curves(fit: Fit, table: pd.DataFrame) -> pd.DataFrame:
    """One of the tables of a `Growth` or a `Regression`."""
    table = describing(fit, table)
    return blanked(table, table["term"].isin(scarce_terms(fit, DIRECT))) if "term" in table else table


def _as_fitted(fit: Fit, table: pd.DataFrame, column: str) -> list[Name]:
    """The items in a column, with a free one's copy at the row's group or wave in its place."""
    codebook = fit.mixture.codebook
    if not (codebook.copies and set(codebook.level_axes) <= set(table)):
        return table[column].tolist()
    copy_of = {origin: name for name, origin in codebook.copies.items()}
    return [copy_of.get(pair, pair[0]) for pair in zip(table[column].tolist(), fit.levels_of(table))]


def of_belonging(fit: Fit, table: pd.DataFrame) -> pd.DataFrame:
    """A table of shares, moves or their log odds, without the rows that are about too few people."""
    rows, small = table.reset_index(), small_classes(fit)
    is_few = are_few(_people_behind(fit, rows))
    if "against" in rows:
        is_few |= are_few(_people_behind(fit, rows.assign(group=rows["against"])))
    if "from" in rows:
        is_few |= rows["from"].isin(small)
    if "pattern" in rows:
        # A pattern has a class at every wave, so it rests on the people of the thinnest.
        is_few |= are_few(rows["estimate"] * _answering(fit).sum(axis=0).min())
    if "term" in rows:
        subject = NEXT_CLASS if "to" in rows else CLASS if "class" in rows else UPPER_CLASS
        is_few |= rows["term"].isin(scarce_terms(fit, subject))
        is_reference_small = "class" in rows and fit.classes[0] in small
        is_few |= rows.filter(["class", "to"]).isin(list(small)).any(axis=1) | is_reference_small
    return blanked(table, is_few)


def _answering(fit: Fit) -> np.ndarray:
    """Groups x waves of the people who answered. A fit that does not say is taken to have everyone at each wave."""
    structure, summary = fit.mixture.structure, fit.data_summary
    if summary.n_answering:
        return np.array(summary.n_answering)
    return summary.n * structure.population_of_groups().weights[:, None].repeat(structure.n_waves, axis=1)


def _people_behind(fit: Fit, rows: pd.DataFrame) -> np.ndarray:
    """For each row, about how many answered in its group, upper class and wave, or left its class at its step."""
    structure, mean, answering = fit.mixture.structure, fit.params.mean(), _answering(fit)

    def places(dim: str, column: str | None = None) -> np.ndarray:
        return fit.axis(dim).get_indexer(rows[column or dim])

    # The last of each axis is for the rows that are about all of it.
    groups = places(GROUP) if GROUP in rows else np.full(len(rows), -1)
    by_wave = np.vstack([answering, answering.sum(axis=0)])[groups]
    if "from" in rows:
        shares = np.broadcast_to(mean["wave_share"], (len(rows), *mean["wave_share"].shape))
        if GROUP in rows:
            shares = np.concatenate([mean["group_share"], shares[:1]])[groups]
        leaving = shares[np.arange(len(rows)), :-1, places(CLASS, "from")]
        by_wave = leaving * np.minimum(by_wave[:, :-1], by_wave[:, 1:])
    along = STEP if "from" in rows else WAVE
    by_wave = np.column_stack([by_wave, by_wave.max(axis=1)])
    is_by_wave = along in rows and (along == WAVE or STEP in structure.latents[-1].given)
    people = by_wave[np.arange(len(rows)), places(along) if is_by_wave else -1]
    if UPPER_CLASS not in rows:
        return people
    # A fit that does not say is taken to have schools of one size and one mix of groups.
    sizes = np.array(fit.diagnostics.upper_sizes or [mean["upper_share"].tolist()] * len(answering))
    sizes = np.vstack([sizes, sizes.sum(axis=0)])
    parts = np.column_stack([sizes / sizes.sum(axis=1, keepdims=True), np.ones(len(sizes))])
    return people * parts[groups, places(UPPER_CLASS)]


def scarce_terms(fit: Fit, subject: str) -> list[str]:
    return [term for predicted, term in fit.diagnostics.scarce_terms if predicted == subject]


def covariate_tests(fit: Fit) -> pd.DataFrame:
    """Without those of a regression that has anything withheld, which a test would give away."""
    tests = fit.covariate_tests
    for logit, titled in fit.regression_tables().values():
        if of_belonging(fit, titled.table)["estimate"].count() < titled.table["estimate"].count():
            tests = tests[tests["on"] != SUBJECTS[logit.latent.dim]]
    return tests
