"""What each part of the report shows. None of it is a person's row."""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd

from bayesmix import plot
from bayesmix.auxiliary.covariates import Covariates
from bayesmix.auxiliary.outcome_result import Outcomes
from bayesmix.auxiliary.people import INHERITED
from bayesmix.core.params import CLASS, NEXT_CLASS, UPPER_CLASS
from bayesmix.data.frames import Table
from bayesmix.data.limits import MAX_CLASSES
from bayesmix.display import class_name, fixed, probability
from bayesmix.errors import in_words
from bayesmix.reporting import analysis_tables, fit_tables, journal
from bayesmix.reporting.cells import listed, matrix, words
from bayesmix.reporting.holdout_tables import holdout_tables
from bayesmix.reporting.material import Material
from bayesmix.reporting.methods import methods
from bayesmix.reporting.passages import Chapter, Passage, Text, folded, picture, problems, reworded
from bayesmix.reporting.references import cited_in
from bayesmix.reporting.sample_table import sample_table
from bayesmix.results import withheld
from bayesmix.results.fit import Fit
from bayesmix.results.ratings import are_ratings, shared_scale
from bayesmix.results.scarcity import DIRECT
from bayesmix.results.tables import percent
from bayesmix.selection.checks.check import Check
from bayesmix.selection.classification import Classification
from bayesmix.selection.comparing.comparison import Comparison
from bayesmix.selection.comparing.table import TITLES

if TYPE_CHECKING:
    from bayesmix.baselines.agreement import Agreement

_MOST_CURVES, _MOST_BARS = 6, 400
_CLASS_HEADINGS = {"class growth": "Curves", "class regression": "Regressions"}
_PLOTTED_EFFECTS = {CLASS: "class", NEXT_CLASS: "move"}
_MISFIT = "These results assume that the model fits the data, and the predictive checks found misfit: see Checks."
_INHERITED = "The warnings about the fit, in the Summary, hold for these results too."
_HQ = "HQ is the Hannan-Quinn criterion, which weighs misfit against the number of parameters, as BIC does."
_SCORE = "The score is the criterion that decided. Differences are from the best model with classes; lower is better."
_NO_CHECKS = (
    "There are no predictive checks or classification tables, since they could not allow for the changes in PyMC."
)


def contents(material: Material) -> list[Chapter]:
    chapters: list[Chapter] = [("Summary", _summary(material))]
    if material.comparison:
        chapters.append(("Model comparison", _comparison(material.comparison)))
    if material.fit:
        chapters += _results(material, material.fit)
    paragraphs = methods(material)
    chapters += [
        ("Baselines", _other_methods(material)),
        ("Data", _data(material.described)),
        ("Methods", list(map(Text, paragraphs))),
        ("References", [Text(work, "reference") for work in cited_in(paragraphs)]),
    ]
    return [(heading, [reworded(part, material.noun) for part in parts]) for heading, parts in chapters if parts]


def _results(material: Material, fit: Fit) -> Iterator[Chapter]:
    yield _CLASS_HEADINGS.get(material.kind, "Profiles"), _profiles(fit)
    yield _structure(fit, material.data)
    for tested in material.invariance:
        between = f" between the {analysis_tables.compared_in(fit, tested)}" if len(material.invariance) > 1 else ""
        yield f"Invariance{between}", [Text(tested.finding, "note"), *analysis_tables.item_tests(fit, tested).values()]
    if material.quality:
        yield "Classification quality", _classification(fit, material.quality)
    doubts = []
    if fit.diagnostics.problems:
        doubts.append(_INHERITED)
    if material.check and material.check.problems:
        doubts.append(_MISFIT)
    for model in material.covariates:
        number = analysis_tables.model_number(model, material)
        yield f"Covariates{number}", [*problems(doubts), *_covariates(model, number)]
    for outcome in material.outcomes:
        by = f", by {outcome.grouping}" if fit.mixture.codebook.waves else ""
        yield f"Outcome: {fit.label_of(outcome.column)}{by}", [*problems(doubts), *_outcome(outcome)]
    if again := material.holdout:
        yield "Hold-out sample", [Text(again.finding), *problems(again.problems), *holdout_tables(again).values()]
    yield "Checks", _checks(fit, material.check)


def _summary(material: Material) -> list[Passage]:
    fit, comparison = material.fit, material.comparison
    if fit is None:
        return problems([comparison.reason] if comparison else [])
    stated = f"{fit.label}, fitted by {fit.method.upper()} to {fit.data_summary.n:,} people."
    passages: list[Passage] = [Text((comparison and comparison.finding) or stated, "lead")]
    if comparison:
        if "HQ" in comparison.finding:
            passages.append(Text(_HQ))
        if len(comparison.evidence):
            passages.append(
                picture("The people, and what models with and without classes expect", plot.evidence, comparison)
            )
        passages.append(Text(comparison.choice or f"The recommended model is {stated}"))
    passages += problems([*fit.diagnostics.problems, *(material.check.problems if material.check else ())])
    if small := [class_name(label, "class") for label in withheld.small_classes(fit)]:
        passages.append(Text(f"{withheld.WITHHELD} That leaves out the description of {in_words(small)}."))
    intervals = f", with {percent(fit.level)} intervals" if fit.has_intervals else ""
    if fit.mixture.curves:
        return [*passages, *_curves(fit, material.data, intervals)]
    return [*passages, picture(f"Each class's profile over the items{intervals}", plot.profiles, fit)]


def _curves(fit: Fit, data: Table | None, intervals: str) -> list[Passage]:
    """No person is drawn. A regression's lines need the data, and would give away a slope that is withheld."""
    if fit.mixture.codebook.visits:
        return [picture(f"Each class's curve{intervals}", plot.curves, fit)]
    if data is None or withheld.scarce_terms(fit, DIRECT):
        return []
    return [
        picture(f"Each class's regression on {fit.label_of(name)}{intervals}", plot.curves, fit, data, name, people=0)
        for name in fit.mixture.codebook.direct[0][1].variables[:_MOST_CURVES]
    ]


def _comparison(result: Comparison) -> list[Passage]:
    tables, fit = journal.enumeration(result), result.reported
    others = result.table[(result.table["problems"] != "") & (result.table["model"] != (fit and fit.model.label))]
    grounds = [Text(result.grounds, "note")] if fit and result.grounds else []
    considered, rivals = result.considered, []
    if len(considered):
        considered = considered.assign(model=considered["model"].map(words))
        rivals.append(listed("Models with and without classes", considered, notes=[_SCORE]))
    return [
        *grounds,
        tables["enumeration"],
        picture("Information criteria against the number of classes", plot.criteria, result),
        *folded("Further criteria", [tables["criteria"]]),
        *folded("The models behind the verdict", rivals),
        *folded(f"Warnings about other models ({len(others)})", problems(others["model"] + ": " + others["problems"])),
    ]


def _profiles(fit: Fit) -> list[Passage]:
    codebook, has_classes = fit.mixture.codebook, fit.model.n_classes > 1
    passages: list[Passage] = list(fit_tables.classes(fit).values())
    items = codebook.categorical
    if (
        are_ratings(items)
        and shared_scale(items)
        and not codebook.copies
        and len(items) * len(fit.classes) <= _MOST_BARS
    ):
        bars = functools.partial(plot.profiles, items=[item.name for item in items], kind="bars")
        passages.insert(1, picture("Each class's answers", bars, fit))
    if fit.mixture.assumptions.traits.count and not fit.mixture.curves:
        for trait in fit.mixture.assumptions.traits.labels:
            along = f"the trait {trait}" if fit.mixture.assumptions.traits.count > 1 else "the trait"
            passages.append(picture(f"Answers along {along}, for its first items", plot.traits, fit, trait=trait))
    if has_classes and fit.model.select_items:
        passages.append(listed("Item relevance", fit.relevance, fit.label_of))
        passages.append(picture("The evidence that each item separates the classes", plot.relevance, fit))
    regressed = [logit.latent.dim for logit in fit.mixture.structure.logits if logit.n_params]
    effects = [_effects(fit, dim) for dim in regressed if dim in _PLOTTED_EFFECTS]
    return [*passages, *fit_tables.one_step(fit).values(), *effects]


def _effects(source: Fit | Covariates, dim: str, when: str = "", number: str = "") -> Passage:
    caption = f"Log odds of each {_PLOTTED_EFFECTS[dim]}{when} for each term{number}"
    return picture(caption, plot.effects, source, moves=dim == NEXT_CLASS)


def _structure(fit: Fit, data: Table | None) -> Chapter:
    """On a fit's groups, schools and waves. It is empty without any."""
    codebook, tables = fit.mixture.codebook, fit_tables.structure(fit, data)
    headings = {"group_shares": "groups", "upper_shares": "upper classes", "wave_shares": "transitions"}
    passages: list[Passage] = []
    for name, table in tables.items():
        if name == "upper_shares":
            nesting = f"People are nested in units defined by {fit.placing_labels[UPPER_CLASS]}."
            passages.append(Text(f"{nesting} Each unit has an upper class, which gives its mix of classes."))
            passages.append(picture(fit.averaged("The mix of classes in each upper class"), plot.schools, fit))
        if name == "wave_shares":
            passages.append(picture("Flows between the classes", plot.flows, fit))
        passages.append(table)
    # With free items, the profiles' own picture goes by group.
    if "group_shares" in tables and not (codebook.copies or fit.mixture.curves):
        passages.append(picture(fit.averaged("Profiles and shares by group"), plot.groups, fit))
    return in_words(heading for name, heading in headings.items() if name in tables).capitalize(), passages


def _classification(fit: Fit, quality: Classification) -> list[Passage]:
    if fit.model.n_classes == 1:
        return []
    squares = {f"Probability of each assignment, by class ({quality.basis})": (quality.by_true, "Class")}
    if quality.ml_by_true is not None and quality.basis == "posterior":
        squares["Mean class probabilities at the maximum likelihood"] = quality.ml_by_assigned, "Assigned to"
        squares["Probability of each assignment at the maximum likelihood"] = quality.ml_by_true, "Class"
    small = withheld.small_classes(fit)
    details: list[Passage] = [
        *(matrix(name, rows.drop(small), corner, class_name, probability) for name, (rows, corner) in squares.items()),
        listed(
            "Relative entropy, which is 1 when everyone's class is certain",
            quality.entropy,
            is_probability=True,
            level=quality.level,
        ),
    ]
    # Curves that cross separate their classes, although they are alike at the average visit.
    if not fit.mixture.curves:
        title = "Share of each item's variation that the classes explain"
        # The largest difference between two classes would often be that of the small one.
        separation = quality.separation if small.empty else quality.separation.drop(columns="largest_difference")
        details += [
            listed(title, separation, fit.label_of, is_probability=True, level=quality.level),
            picture("How far each item separates the classes", plot.relevance, quality, label=fit.label_of),
        ]
    return [*fit_tables.classification(fit, quality).values(), *folded("More on classification", details)]


def _checks(fit: Fit, check: Check | None) -> list[Passage]:
    figures, findings = fit.diagnostics.sections()
    assert isinstance(figures, pd.DataFrame) and isinstance(findings, str)
    known = fit.criteria.filter([name for name in TITLES if name != "smallest_class"]).dropna()
    details: list[Passage] = [listed("Estimation", figures)]
    if len(known):
        details.append(listed("Fit", pd.DataFrame([known]).reset_index(drop=True)))
    passages = problems(fit.diagnostics.problems) or [Text(findings)]
    if not fit.has_built_likelihood:
        passages.append(Text(_NO_CHECKS))
    elif check is None:
        passages.append(Text("The predictive checks were not run. They need the data."))
    else:
        passages += [
            *(problems(check.problems) or [Text("The predictive checks found no misfit.")]),
            *map(Text, check.left_out),
        ]
        tables = check.tables | {"Overall fit": check.overall.rename(index=words)}
        details += [
            listed(title, table, fit.label_of, level=check.level) for title, table in tables.items() if len(table)
        ]
        if len(check.pairs) and not fit.mixture.curves:
            details.append(picture("The largest residuals of pairs of items", plot.pairs, check, label=fit.label_of))
    return [*passages, *folded("The figures behind the checks", details)]


def _other_methods(material: Material) -> list[Passage]:
    if material.agreement:
        return baselines(material.agreement)
    if material.baselines is None:
        return []
    unasked = material.baselines
    shown = problems([unasked]) if isinstance(unasked, str) else baselines(unasked)
    return folded("Agreement with k-means and k-medians", shown)


def baselines(agreement: "Agreement") -> list[Passage]:
    passages: list[Passage] = [
        matrix("Adjusted Rand index of the assigned classes", agreement.ari, "Method", str, lambda ari: fixed(ari, 3))
    ]
    if len(agreement.intervals):
        title = "Posterior of the index, allowing for uncertain membership"
        passages.append(listed(title, agreement.intervals, level=agreement.level))
    first, *others = agreement.ari.index
    for other in others:
        # A column of IDs among the methods would otherwise list the respondents.
        if max(len(agreement.partitions[name].labels) for name in (first, other)) <= MAX_CLASSES:
            passages.append(picture(f"People by {first} and {other}", plot.agreement, agreement, first, other))
    return passages


def _new_problems(result: Covariates | Outcomes) -> list[Passage]:
    return problems(problem for problem in result.problems if not problem.startswith(INHERITED))


def _covariates(result: Covariates, number: str) -> list[Passage]:
    when = result.latents[0].when
    curves = [
        picture(f"Class probabilities{when} by {result.labels.get(name, name)}", plot.probabilities, result, name)
        for name in result.variables[:_MOST_CURVES]
    ]
    effects = [_effects(result, latent.dim, latent.when, number) for latent in result.latents]
    tables = analysis_tables.predictors(result, number).values()
    return [*_new_problems(result), *tables, *effects, *folded("Class probabilities by each predictor", curves)]


def _outcome(result: Outcomes) -> list[Passage]:
    caption = f"{result.labels.get(str(result.column), result.column)}, in each {result.grouping}"
    return [
        *_new_problems(result),
        *analysis_tables.outcome(result).values(),
        picture(caption, plot.outcomes, result),
    ]


def _data(fit: Fit) -> list[Passage]:
    texts = [(name, fit.labels[name]) for name in map(str, fit.mixture.codebook.whole.names) if name in fit.labels]
    columns = [listed("The items' columns", pd.DataFrame(texts, columns=["column", "text"]))] if texts else []
    return [
        Text(" ".join(fit.data_summary.sentences), "note"),
        *sample_table(fit).values(),
        *folded("The items' columns", columns),
    ]
