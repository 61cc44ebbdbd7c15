"""What each part of the report shows. None of it is a person's row."""

import html
from typing import TYPE_CHECKING

import pandas as pd

from bayesmix import plot
from bayesmix.auxiliary.covariates import Covariates
from bayesmix.auxiliary.outcomes import Outcomes
from bayesmix.data.limits import MAX_CLASSES
from bayesmix.reporting.passages import Passage, picture, printed, problems, table
from bayesmix.results.fit import Fit
from bayesmix.results.tables import marked, titled, wide
from bayesmix.selection import export
from bayesmix.selection.checks import Check
from bayesmix.selection.classification import Classification
from bayesmix.selection.comparison import Comparison
from bayesmix.selection.table import TITLES

if TYPE_CHECKING:
    from bayesmix.baselines.agreement import Agreement

_MOST_CURVES = 6
_RIVAL_TITLES = TITLES | {"n": "N", "aic_diff": "AIC less the classes'", "abic_diff": "aBIC less the classes'"}


def data_summary(fit: Fit) -> list[Passage]:
    codebook = fit.mixture.codebook.whole
    values = [", ".join(map(str, item.categories)) for item in codebook.categorical]
    values += [f"numbers: mean {item.center:.4g}, SD {item.scale:.4g}" for item in codebook.continuous]
    items = pd.DataFrame({"Item": list(map(str, codebook.names)), "Answers": values})
    return [*printed(fit.data_summary.sections()), Passage("words", table(items).content)]


def comparison(result: Comparison) -> list[Passage]:
    shown = export.readable(result.table, "<strong>{}</strong>".format, html.escape, leave_out=("flags",))
    troubled = result.table[result.table["problems"] != ""]
    return [
        Passage("text", "Lower is better for every information criterion. Bold marks each criterion's choice."),
        table(shown, escaped=True),
        *printed(export.footnotes(result.table)),
        picture("Information criteria against the number of classes", plot.criteria, result),
        *problems(troubled["model"] + ": " + troubled["problems"]),
        *printed(["Models without classes", result.rivals.rename(columns=_RIVAL_TITLES)] if len(result.rivals) else []),
    ]


def criteria(fit: Fit) -> list[Passage]:
    known = fit.criteria.dropna()
    row = {title: known[name] for name, title in TITLES.items() if name in known}
    counts = {TITLES["n_params"]: int} if "n_params" in known else {}
    return [table(pd.DataFrame([row]).astype(counts))] if row else []


def classes(fit: Fit) -> list[Passage]:
    intervals = " Lines and brackets are 95% intervals." * (fit.draws is not None)
    order = ", largest class first" * fit.shares["estimate"].is_monotonic_decreasing
    # A narrow cell may break before its interval, but not inside it.
    cells = wide(fit.profiles_by_copy, "class").map(lambda cell: cell.replace(", ", ",\N{NO-BREAK SPACE}"))
    blocks = [
        Passage("text", " ".join([f"{fit.label}{order}.{intervals}", *fit.caveats])),
        picture("Each class's profile over the items", plot.profiles, fit),
        *printed(
            [
                "Class shares" + ", averaged over the waves" * bool(fit.mixture.codebook.waves),
                fit.shares,
                *marked(fit.marks),
                "Profiles",
            ]
        ),
        Passage("words", table(cells).content),
        *printed(titled(fit.listings)),
    ]
    if fit.model.n_classes > 1 and fit.model.select_items:
        blocks += printed(["Item relevance", fit.relevance])
        blocks.append(picture("The evidence that each item separates the classes", plot.relevance, fit))
    if fit.model.n_classes > 1 and fit.mixture.codebook.design is not None:
        blocks += printed(["Log odds against the first class", fit.coefficients])
        blocks.append(picture("Log odds of each class for each term", plot.effects, fit))
    return blocks


def structure(fit: Fit) -> tuple[str, list[Passage]]:
    """The heading and chapter on a fit's groups, schools or waves. It is empty without any."""
    codebook, tables = fit.mixture.codebook, printed(fit.structure_sections())
    if codebook.waves:
        text = "A transition is the probability of each class at the next wave, for someone in the row's class."
        return "Transitions", [Passage("text", text), picture("Flows between the classes", plot.flows, fit), *tables]
    if codebook.nested_in is not None:
        text = f"Each unit of {codebook.nested_in} has an upper class, which gives its people their mix of classes."
        return "Upper classes", [
            Passage("text", text),
            picture("The mix of classes in each", plot.schools, fit),
            *tables,
        ]
    # With free items, the profiles' own picture goes by group.
    by_group = (
        [picture("Profiles and shares by group", plot.groups, fit)] if codebook.groups and not codebook.copies else []
    )
    return "Groups", [*tables, *by_group]


def classification(quality: Classification) -> list[Passage]:
    explanation = (
        "avepp is the mean probability of a class among those assigned to it, and occ the odds of a correct "
        "assignment against those of guessing. Entropy is 1 when everyone's class is certain."
    )
    separation = picture("How far each item separates the classes", plot.relevance, quality)
    # A probability of 1e-26 is better read as 0.
    tables = [part if isinstance(part, str) else part.round(3) for part in quality.sections()]
    return [Passage("text", explanation), *printed(tables), separation]


def checks(fit: Fit, check: Check | None) -> list[Passage]:
    blocks = printed(["Estimation", *fit.diagnostics.sections()])
    if check is None:
        return [*blocks, Passage("text", "The predictive checks were not run. They need the data.")]
    blocks += printed(check.sections())
    if len(check.pairs):
        blocks.append(picture("The largest residuals of pairs of items", plot.pairs, check))
    return blocks


def baselines(agreement: "Agreement") -> list[Passage]:
    blocks = printed(agreement.sections())
    first, *others = agreement.ari.index
    for other in others:
        # A column of IDs among the methods would otherwise list the respondents.
        if max(len(agreement.partitions[name].labels) for name in (first, other)) <= MAX_CLASSES:
            blocks.append(picture(f"People by {first} and {other}", plot.agreement, agreement, first, other))
    return blocks


def covariates(result: Covariates) -> list[Passage]:
    curves = [
        picture(f"Class probabilities over {name}", plot.probabilities, result, name)
        for name in result.variables[:_MOST_CURVES]
    ]
    effects = picture("Log odds of each class for each term", plot.effects, result)
    return [*printed(result.sections()), effects, *curves]


def outcome(result: Outcomes) -> list[Passage]:
    return [*printed(result.sections()), picture(f"{result.column} in each class", plot.outcomes, result)]
