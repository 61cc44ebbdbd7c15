"""The tables of a paper, each under its name."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from bayesmix.auxiliary.covariates import Covariates
from bayesmix.auxiliary.outcome_result import Outcomes
from bayesmix.baselines.holdout import Holdout
from bayesmix.data.frames import Table as Data
from bayesmix.errors import in_words
from bayesmix.reporting.analysis_tables import item_tests, model_number, outcome, predictors
from bayesmix.reporting.fit_tables import Named, classes, classification, one_step, structure
from bayesmix.reporting.holdout_tables import holdout_tables
from bayesmix.reporting.material import Material, Several, gather
from bayesmix.reporting.sample_table import sample_table
from bayesmix.results.fit import Fit
from bayesmix.selection.comparing import export
from bayesmix.selection.comparing.comparison import Comparison
from bayesmix.selection.comparing.table import TITLES
from bayesmix.selection.invariance.models import Invariance
from bayesmix.typesetting.table import Table, Tables

_MAIN_CRITERIA = {"model", "n_params", "loglik", "aic", "bic", "design_bic", "unit_bic", "abic", "loo", "vlmr_p"}
_MAIN_CRITERIA |= {"blrt_p", "entropy", "smallest_class"}
_SHORT_FORMS = {
    "loglik": "LL = maximised log-likelihood",
    "design_bic": "design BIC = BIC adjusted for the sampling design",
    "unit_bic": "BIC (units) = BIC with N taken as the number of units",
    "abic": "aBIC = sample-size adjusted BIC",
    "caic": "CAIC = consistent AIC",
    "awe": "AWE = approximate weight of evidence",
    "icl": "ICL = integrated completed likelihood",
    "bf": "BF = approximate Bayes factor against one more class",
    "cmp": "cmP = approximate probability of the model",
    "loo": "LOO = leave-one-out deviance",
    "waic": "WAIC = widely applicable information criterion",
    "wbic": "WBIC = widely applicable BIC",
    "vlmr_p": "VLMR = Vuong-Lo-Mendell-Rubin test against one class fewer",
    "lmr_p": "LMR = its adjusted form",
    "blrt_p": "BLRT = bootstrap likelihood-ratio test against one class fewer",
    "smallest_class": "Smallest = share of the smallest class; ML = at the maximum likelihood",
}


def tables(
    result: Comparison | Fit,
    *,
    data: Data | None = None,
    covariates: Several[Covariates] = (),
    outcomes: Several[Outcomes] = (),
    invariance: Several[Invariance] = (),
    holdout: Holdout | None = None,
    labels: Mapping[Any, str] | None = None,
) -> Tables:
    """The tables of a paper, by name. All of them, or any one, can be saved for Word, LaTeX or Markdown.

    Args:
        result: a comparison or a single fit, fresh or loaded.
        data: the fitted table, for the classification table where `result` has none.
        covariates: one or several results of `covariates`.
        outcomes: one or several results of `outcomes`.
        invariance: one or several results of `invariance`.
        holdout: a result of `holdout`, to set the solution beside that of a hold-out sample.
        labels: a text for any column, to show in place of its name or of its question in the file.

    Example:
        >>> data = bm.datasets.load("carcinoma")
        >>> result = bm.compare(bm.LCA.grid(3), data, "em", seed=1)
        >>> tables = bm.tables(result, labels={"A": "First pathologist"})
        >>> list(tables)
        ['enumeration', 'criteria', 'shares', 'profiles', 'classification', 'sample']
    """
    return all_tables(gather(result, data, covariates, outcomes, invariance, labels, holdout))


def all_tables(material: Material) -> Tables:
    found = enumeration(material.comparison) if material.comparison else {}
    if fit := material.fit:
        found |= classes(fit) | structure(fit, material.data) | one_step(fit)
        found |= classification(fit, material.quality) if material.quality else {}
        analyses = [
            *(predictors(result, model_number(result, material)) for result in material.covariates),
            *map(outcome, material.outcomes),
            *(item_tests(fit, result) for result in material.invariance),
        ]
        if material.holdout:
            analyses.append(holdout_tables(material.holdout, [material.holdout.finding]))
        times = Counter[str]()
        for named in analyses:
            times.update(list(named))
            found |= {name if times[name] == 1 else f"{name}_{times[name]}": table for name, table in named.items()}
    found |= sample_table(material.described)
    return Tables({name: table.reworded(material.noun) for name, table in found.items()})


def enumeration(result: Comparison) -> Named:
    table = result.table

    def criteria(title: str, names: set[str], *notes: str) -> Table:
        forms = [
            text for name, text in _SHORT_FORMS.items() if name in names and name in table and table[name].notna().any()
        ]
        notes += ("Bold marks each criterion's choice.",)
        if forms:
            notes += (f"{'; '.join(forms)}.",)
        return export.enumeration(table, names, title, list(notes))

    excluded, fit = table.loc[~table["eligible"], "model"], result.reported
    notes = [f"N = {fit.data_summary.n:,}. The reported model is {fit.model.label}."] if fit else []
    if len(excluded):
        notes.append(f"Not identified, degenerate or not comparable: {in_words(excluded)}.")
    further = (TITLES.keys() - _MAIN_CRITERIA - {"flags", "posterior_smallest_class", "loo_diff_se"}) | {"model"}
    return {
        "enumeration": criteria("Fit of the models compared", _MAIN_CRITERIA, *notes),
        "criteria": criteria("Further criteria for the models compared", further),
    }
