"""The tables of the analyses that follow a fit: covariates, outcomes and invariance."""

import numpy as np
import pandas as pd

from bayesmix.auxiliary.covariates import Covariates
from bayesmix.auxiliary.outcome_result import Outcomes
from bayesmix.core.latents import Latent
from bayesmix.core.params import GROUP, WAVE
from bayesmix.data.formulas.words import predictor_words, term_words
from bayesmix.errors import in_words
from bayesmix.reporting.cells import Namer, by_class, listed
from bayesmix.reporting.fit_tables import Named, odds_ratios, stated_test, with_named_steps
from bayesmix.reporting.material import Material
from bayesmix.results.fit import Fit
from bayesmix.results.regressions import regression_title
from bayesmix.results.tables import percent
from bayesmix.selection.invariance.models import Invariance
from bayesmix.typesetting.table import Table

_CORRECTIONS = {
    "two-step": "Two-step estimates, corrected for classification error.",
    "bch": "BCH estimates, corrected for classification error.",
    "none": "Each person's most probable class was taken as known.",
}


def model_number(result: Covariates, material: Material) -> str:
    """What tells one of several covariate models from the others, in a title."""
    return f" (model {material.covariates.index(result) + 1})" if len(material.covariates) > 1 else ""


def predictors(result: Covariates, number: str = "") -> Named:
    result = result.shareable
    design, names = result.formula_design, predictor_words(result.formula_design, result.labels)

    def tested(subject: str, tests: pd.DataFrame) -> str:
        stated = [f"{names[str(name)]}, {stated_test(row.to_dict())}" for name, row in tests.dropna().iterrows()]
        return f"Tests of no effect on {subject}: {'; '.join(stated)}." if stated else ""

    def slopes(latent: Latent, table: pd.DataFrame, *tests: str) -> Table:
        title = regression_title(latent, result.reference) + number
        notes = [f"N = {result.n:,}.", _CORRECTIONS[result.correction], result.design, *tests]
        return odds_ratios(title, table, design, result.labels, notes, result.level)

    first, of_class = result.latents[0], result.slopes(result.table)
    if result.moves is None:
        return {"odds_ratios": slopes(first, of_class, tested("any class", result.omnibus))}
    tests, moves = result.moves.tests.set_index("predictor"), result.slopes(result.moves.table)
    any_move = tested("any move", tests[tests["on"] == "moves"])
    either = tested("the first class or any move", result.omnibus)
    return {
        "odds_ratios": slopes(first, of_class, tested("the first class", tests[tests["on"] == "class"])),
        "move_odds_ratios": slopes(result.latents[1], with_named_steps(result.moves.waves, moves), any_move, either),
    }


def outcome(result: Outcomes) -> Named:
    result = result.shareable
    name = result.labels.get(str(result.column), str(result.column))
    notes = [f"N = {result.n:,}.", _CORRECTIONS[result.correction]]
    if result.adjusted_for:
        adjusters = in_words(result.labels.get(column, column) for column in result.adjusted_for)
        notes.append(f"At the average of {adjusters}." if result.by_class else f"Adjusted for {adjusters}.")
    notes.append(result.design)
    key = str(result.column) if result.wave is None else f"{result.column}_wave{result.wave}"
    found = {f"outcome_{key}": _means(result, name, notes), f"contrasts_{key}": _contrasts(result, name, notes)}
    if not result.slopes.empty:
        found[f"slopes_{key}"] = _slopes(result, name)
    return found


def _means(result: Outcomes, name: str, notes: list[str]) -> Table:
    tests = [
        f"Test of no difference between {result.compared}: {stated_test(test)}."
        for test in result.omnibus.to_dict("records")
    ]
    title, notes = f"{name}, by {result.grouping}", [*notes, result.rare_patterns, *tests]
    if result.kind == "categorical":
        notes.insert(0, f"Proportions with {percent(result.level)} intervals.")
        across, word = ("category", "Answer") if result.paths else ("class", "Class")
        return by_class(title, result.table.reset_index(), str, notes, across=across, word=word)
    quantity = f"Proportion {result.categories[-1]}" if result.categories else "Mean"
    means = result.table.assign(people=result.sizes.round()) if result.paths else result.table
    return listed(
        title, means, str, notes, quantity=quantity, is_probability=bool(result.categories), level=result.level
    )


def _contrasts(result: Outcomes, name: str, notes: list[str]) -> Table:
    headings = {"difference": "estimate", "effect_size": "Cohen's h" if result.categories else "Cohen's d"}
    unshown = ["probability_negative", "probability_positive"]
    contrasts = result.main_contrasts.drop(columns=unshown).rename(columns=headings).reset_index(drop=True)
    notes = [*notes, "Each p is that of one pair, with no allowance for the number of pairs."]
    if result.correction == "bch":
        notes.append("It is a Wald test's, whereas the interval comes from draws, so the two can disagree near 0.05.")
    between = "the commonest pattern and the others" if result.paths else f"classes{result.when}"
    title = f"{name}: differences between {between}"
    return listed(title, contrasts, str, notes, quantity="Difference", level=result.level)


def _slopes(result: Outcomes, name: str) -> Table:
    assert result.formula_design
    design, notes = result.formula_design, [f"N = {result.n:,}.", _CORRECTIONS[result.correction], result.design]
    if result.categories:
        notes.append("A slope is the change in the proportion for one unit of the predictor.")
    names = {"all together": "all together"} | predictor_words(design, result.labels)
    tests = [f"{names[str(of)]}, {stated_test(row.to_dict())}" for of, row in result.slope_tests.dropna().iterrows()]
    if tests:
        notes.append(f"Tests of equal slopes in all classes: {'; '.join(tests)}.")
    slopes = result.slopes.replace({"term": term_words(design, result.labels)}).rename(columns={"term": "predictor"})
    title = f"{name}: each class's slopes" if result.by_class else f"{name}: slopes, common to the {result.compared}"
    return listed(title, slopes, str, notes, quantity="Slope", level=result.level)


def compared_in(fit: Fit, result: Invariance) -> str:
    """The groups or waves that a test of invariance is about."""
    codebook = result.fits["invariant"].mixture.codebook
    words = {GROUP: f"groups defined by {fit.label_of(codebook.groups and codebook.groups.name)}", WAVE: "waves"}
    return in_words(words[axis] for axis in codebook.level_axes)


def item_tests(fit: Fit, result: Invariance) -> Named:
    def free(tested: Fit) -> str:
        return "All" if tested.model.free == "all" else "; ".join(map(fit.label_of, tested.model.free))

    models = result.table.assign(
        model=result.table["model"].str.capitalize(), free=list(map(free, result.fits.values()))
    )
    models = models.drop(columns=["flags", "loo_se", "aic"], errors="ignore").reset_index(drop=True)
    between = f"The items are compared between the {compared_in(fit, result)}."
    notes = [between, "Each model is tested against the one above."]
    if result.chosen == "partly free":
        notes.append("The partly free model has no p, since the data chose its items.")
    if 0 < models["loo"].count() < len(models):
        notes.append("A model whose chains mixed poorly has no LOO.")
    adjusted = [between, "Items were freed one at a time. The adjusted p allows for their number."]
    return {
        "invariance": _likelihood_ratios("Models of measurement invariance", models, str, notes),
        "invariance_items": _likelihood_ratios(
            "Tests of each item's invariance", result.items.rename_axis("item"), fit.label_of, adjusted
        ),
    }


def _likelihood_ratios(title: str, tests: pd.DataFrame, label_of: Namer, notes: list[str]) -> Table:
    """Each row has the statistic and the degrees of freedom from which its p comes."""
    if "df_residual" not in tests:
        return listed(title, tests.rename(columns={"statistic": "likelihood ratio"}), label_of, notes)
    notes = [*notes, "F is the likelihood ratio with Rao and Scott's correction for the sampling design."]
    tests = tests.drop(columns="likelihood_ratio").rename(columns={"statistic": "F"})
    if np.isinf(tests["df_residual"]).any():
        tests, notes = tests.drop(columns="df_residual"), [*notes, "Its denominator df are infinite."]
    return listed(title, tests, label_of, notes)
