"""Do the items measure the classes alike in every group, or at every wave?"""

import contextlib
import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.core.params import GROUP, STEP, WAVE
from bayesmix.data.coding.answers import factorize_answers
from bayesmix.data.coding.missing import by_column
from bayesmix.data.frames import Name, Table, as_frame, column
from bayesmix.data.people.sample import Sample
from bayesmix.display import Displayed, Section, p_is
from bayesmix.errors import DataError, in_words, listing
from bayesmix.fitting.pipeline import estimate
from bayesmix.fitting.problem import Problem
from bayesmix.models import Model
from bayesmix.progress import showing_progress
from bayesmix.results.fit import Fit
from bayesmix.results.predictive import RELIABLE_K
from bayesmix.results.rows import sources_of
from bayesmix.results.source import Source, require_fit
from bayesmix.selection.comparing.table import unmixed
from bayesmix.selection.invariance.item_tests import Solution, nested_test, test_items
from bayesmix.tasks import single_threaded_blas

_CRITERIA = ("n_params", "loglik", "aic", "bic", "abic", "design_bic", "loo", "loo_se")


@dataclass(frozen=True, eq=False, repr=False)
class Invariance(Displayed):
    """Which items differ between groups or waves for people of the same class. It holds no respondent's row.

    Attributes:
        table: the "pooled", "invariant", "partly free" and "free" models, with their criteria, and each one's
            likelihood-ratio test against the row before. Waves have no pooled model. The partly free one is there if
            some items differ, and then has no p, or if the fit had free items. Under weights or a design, `statistic`
            is the corrected F on `df` and `df_residual`, and `likelihood_ratio` the uncorrected figure.
        items: for each item, the likelihood-ratio test of freeing it, `p_adjusted` for the number of items, and
            whether it `differs`.
        fits: the table's fits, by the same names. One that is only there for comparison is not run longer if it fails
            to converge, and has no LOO in the table if its chains mixed poorly.
        chosen: the name of the model to report.
        finding: all that in a few sentences.
        source: the fit that it was made from.
    """

    table: pd.DataFrame
    items: pd.DataFrame
    fits: dict[str, Fit]
    chosen: str
    finding: str
    source: Source

    @property
    def best(self) -> Fit:
        """The fit that frees just the items that differ."""
        return self.fits[self.chosen]

    def test_sections(self) -> list[Section]:
        return [self.finding, "Models", self.table.drop(columns="model").dropna(axis=1, how="all"), "Items", self.items]

    def sections(self) -> list[Section]:
        return [*self.test_sections(), *self.best.structure_sections()]


def invariance(
    fit: Fit,
    data: Table,
    groups: Name | None = None,
    *,
    level: float = 0.03,
    method: str | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Invariance:
    """Test each item for a difference between groups or waves within the classes, and fit the models that follow.

    The item that differs most is freed first and the rest are tested again, so that one item's difference is not
    blamed on the others. The tests allow for the fit's sampling weights, strata and PSUs.

    Args:
        fit: gives the number of classes, the items, the priors, the design, the seed and the intervals' level.
        groups: the column of groups; the fit's own if None. An `LTA` is compared between its waves, unless
            this or its `free_by` says otherwise.
        level: the nominal chance that any item is flagged when none differs. In samples of the usual size the tests
            are somewhat liberal, so that the default gives about 5%.
        method: for the models of the table; the fit's own if None.

    Example:
        >>> data = bm.simulate.wellbeing(seed=1)
        >>> fit = bm.LCA(3, data.attrs["items"]).fit(data, "em", seed=1)
        >>> bm.invariance(fit, data, "sex").items.query("differs").index.tolist()
        ['q2']
    """
    require_fit("invariance", fit)
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, not {level!r}.")
    model, frame = _invariant_model(fit, groups), as_frame(data)
    settings = dataclasses.replace(fit.settings, effort=0)
    if method is not None:
        settings = dataclasses.replace(settings, method=method, engine="kernel", batch_size=None)
    sources, shared = sources_of(fit.data_summary), dict[Any, Any]()

    def fitted(problem: Problem, may_be_reported: bool = True) -> Fit:
        # The tests need only the maximum, and a model that the data do not bear out mixes worst.
        refit = estimate(problem, settings, lengthen=may_be_reported, n_jobs=n_jobs, progress=progress)[0]
        refit = refit.at_level(fit.level)
        # With free items a class may be like none of the fit's, and then they keep their numbers.
        with contextlib.suppress(DataError):
            return refit.named(fit) if fit.class_names else refit
        return refit

    def with_free(free: Any) -> Problem:
        return model.changed(free=free).prepare(frame, shared=shared, **sources)

    with showing_progress(progress):
        problem, fits = with_free(()), {}
        if GROUP in problem.mixture.codebook.level_axes and WAVE not in problem.mixture.codebook.level_axes:
            group_of = factorize_answers(column(problem.mixture.codebook.without_missing(frame), model.groups))[0]
            fits["pooled"] = fitted(_pooled(model).prepare(frame[group_of >= 0], **sources), may_be_reported=False)
        fits["invariant"] = fitted(problem)
        with single_threaded_blas():
            items = test_items(_solution(fits["invariant"], problem.sample), level, n_jobs)
        differing, testable = items.index[items["differs"]].tolist(), items["p"].dropna()
        stated = () if differing or fit.model.free == "all" else fit.model.free
        if 0 < len(differing or stated) < len(testable):
            fits["partly free"] = fitted(with_free(differing or stated))
        chosen = "invariant"
        if differing:
            chosen = "partly free" if "partly free" in fits else "free"
        every = "all" if len(testable) == len(items) else list(testable.index)
        fits["free"] = fitted(with_free(every), may_be_reported=chosen == "free")
        table = _table(fits, problem.sample, is_data_driven=not stated)
    return Invariance(
        table, items, fits, chosen, _finding(model, table, items, fits, chosen, level), Source.of_fit(fit)
    )


def _invariant_model(fit: Fit, groups: Name | None) -> Model:
    if fit.mixture.curves:
        raise ValueError("Invariance is tested item by item, and this model has one outcome. Fit each group alone.")
    model = fit.model
    assert isinstance(model, Model)
    if fit.is_changed:
        raise ValueError("This fit's model was changed in PyMC, so it cannot be fitted again with groups.")
    if groups is None and model.groups is None and model.arrangement is None:
        raise ValueError('invariance needs the column of groups, as in invariance(fit, data, "sex").')
    # Selected items are common to the classes, and may still differ between groups.
    model = model.changed(groups=model.groups if groups is None else groups, free=(), select_items=False)
    if model.groups is None or model.arrangement is None:
        return model
    return model.changed(free_by=(model.free_by or WAVE) if groups is None else GROUP)


def _pooled(model: Model) -> Model:
    """The special case of a model in which its groups are alike."""
    codes = {name: declared for name, declared in by_column(model.missing).items() if str(name) != str(model.groups)}
    slopes_by = [parent for parent in model.slopes_by if parent != GROUP]
    # With none named, an LTA's slopes would go by origin, which is no special case.
    if model.slopes_by and not slopes_by and STEP in model.latents()[-1].given:
        slopes_by = [STEP]
    return model.changed(groups=None, missing=codes, free_by=(), slopes_by=slopes_by)


def _solution(fit: Fit, sample: Sample) -> Solution:
    spread = dataclasses.replace(sample, rows=fit.mixture.codebook.spread(sample.rows))
    return Solution(fit.mixture, spread, fit.point, float(fit.criteria["loglik"]))


def _table(fits: dict[str, Fit], sample: Sample, is_data_driven: bool) -> pd.DataFrame:
    rows: list[dict[str, Any]] = []
    for before, (name, fit) in zip([None, *fits.values()], fits.items()):
        free = fit.model.free if isinstance(fit.model.free, str) else ", ".join(map(str, fit.model.free))
        test = {} if before is None else nested_test(_solution(before, sample), _solution(fit, sample))
        if name == "partly free" and is_data_driven:
            test["p"] = math.nan
        known = {criterion: fit.criteria[criterion] for criterion in _CRITERIA if criterion in fit.criteria}
        rows.append({"model": name, "free": free, **known, **test, "flags": ", ".join(fit.diagnostics.flags)})
    table = pd.DataFrame(rows).astype({"n_params": int})
    is_unmixed = unmixed(table.assign(ess=[fit.diagnostics.ess_bulk for fit in fits.values()]))
    is_unreliable = np.array([fit.criteria["pareto_k"] > RELIABLE_K for fit in fits.values()])
    table.loc[is_unmixed | is_unreliable, ["loo", "loo_se"]] = math.nan
    return table[[*table.columns.drop("flags"), "flags"]].set_index("model", drop=False).rename_axis(None)


def _finding(
    model: Model, table: pd.DataFrame, items: pd.DataFrame, fits: dict[str, Fit], chosen: str, level: float
) -> str:
    places = {GROUP: f"the groups of {model.groups!r}", WAVE: "the waves"}
    between = in_words(places[axis] for axis in fits["invariant"].mixture.codebook.level_axes)
    differing, allowing = items.index[items["differs"]].tolist(), f"allowing for {len(items)} tests at level {level:g}"
    if not differing:
        sentences = [f"No item is found to differ between {between} within a class, {allowing}."]
        sentences.append("The invariant model is the one to report. Small differences can go unseen in a small sample.")
    else:
        verb = "differs" if len(differing) == 1 else "differ"
        sentences = [f"{listing(differing)} {verb} between {between} within a class, {allowing}."]
        sentences.append(f"Compare shares under the {chosen} model.")
    if 2 * len(differing) >= len(items):
        sentences.append("With so many, the classes may not mean the same throughout, nor their shares be comparable.")
    if "pooled" in fits and not differing and model.n_classes > 1:
        p = table.at["invariant", "p"]
        sentences.append(f"The class shares {'differ' if p < level else 'are not found to differ'} ({p_is(p)}).")
    if untested := items.index[items["p"].isna()].tolist():
        sentences.append(f"{listing(untested)} could not be tested, for lack of answers somewhere or of other items.")
    for name in dict.fromkeys(["invariant", chosen]):
        if problems := fits[name].diagnostics.problems:
            sentences += [f"{name.capitalize()} model:", *problems]
    return " ".join(sentences)
