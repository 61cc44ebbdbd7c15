"""Who is in each class: a multinomial logit of class on predictors that leaves the classes as they were."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayesmix.auxiliary.log_odds import Regression, log_odds_table
from bayesmix.auxiliary.logit import FLAT_PRIOR_SD, UNBOUNDED, Logit
from bayesmix.auxiliary.measurement import DEFAULT_DRAWS, LEAST_DRAWS, Evidence, FirstStep, analysis_seed
from bayesmix.auxiliary.moves import Moves, regress_chain
from bayesmix.auxiliary.panel import carried_notes, codebook_of
from bayesmix.auxiliary.people import People, problem_sections, reworded, tally_sentence
from bayesmix.auxiliary.pooling import Estimate, against, normal_draws
from bayesmix.auxiliary.predictors import Predictors
from bayesmix.core.latents import Latent
from bayesmix.core.priors import Priors
from bayesmix.data.coding.questions import questions_of
from bayesmix.data.formulas.design import Design, formula_columns
from bayesmix.data.formulas.words import term_words
from bayesmix.data.frames import Name, Table, as_frame
from bayesmix.data.people.weights import WeightSource
from bayesmix.display import Displayed, Section
from bayesmix.errors import listing, require_choice, require_count
from bayesmix.progress import showing_progress
from bayesmix.results import withheld
from bayesmix.results.regressions import slopes_of
from bayesmix.results.rows import columns_by_row
from bayesmix.results.scarcity import are_scarce, are_scarce_terms, scarce_directions
from bayesmix.results.source import Source, chosen_level
from bayesmix.results.tables import summarise
from bayesmix.tasks import single_threaded_blas

_METHODS = {
    "two-step": "Two-step estimates: they carry classification error and the uncertainty of the classes.",
    "none": "Assigned classes are taken as known, which shrinks effects and their errors.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Covariates(Displayed):
    """A regression of class on predictors. It holds no respondent's row.

    Attributes:
        table: log odds of each class against `reference`, on the user's scale, with odds ratios, the
            probability that each is above zero, and the `p` of its Wald test. For an LTA the class is the first.
        covariance: the covariance matrix of those log odds, by class and term.
        omnibus: for each predictor, the Wald test that it has no effect on any class, nor on any move of an LTA.
        n, n_dropped, n_unclassified: the people used, those who lack a predictor, and those with no class.
        problems: sentences that a user can act on, the fit's own first.
        source: the fit or labels that the classes came from.
        design: a sentence on the strata and PSUs that the errors allow for, if any.
        labels: the predictors' questions, where the data have them.
        sizes: how many of the people used each class holds.
        level: that of the intervals.
    """

    table: pd.DataFrame
    omnibus: pd.DataFrame
    formula: str
    correction: str
    classes: pd.Index
    reference: Any
    n: int
    n_dropped: int
    n_unclassified: int
    problems: list[str]
    source: Source
    design: str
    covariance: pd.DataFrame
    labels: dict[str, str]
    sizes: np.ndarray
    level: float
    latents: tuple[Latent, ...]  # those regressed: the class, and then any moves
    _predictors: Predictors
    _draws: np.ndarray
    _parts: np.ndarray
    _scarce: np.ndarray
    moves: Moves | None = None

    @property
    def _of_lta(self) -> Moves:
        if self.moves is None:
            raise AttributeError("This result has no such table. It comes with the fit of an LTA.")
        return self.moves

    @property
    def transition_effects(self) -> pd.DataFrame:
        """For an LTA: log odds of each move against staying, by step, from, to and term, like `Fit`'s."""
        return self._of_lta.table

    @property
    def covariate_tests(self) -> pd.DataFrame:
        """For an LTA: each predictor's Wald tests of no effect `on` the first "class", and on the "moves"."""
        return self._of_lta.tests

    def slopes(self, table: pd.DataFrame) -> pd.DataFrame:
        # The last variable's slopes go by all that the first one's do.
        return slopes_of(table, self.latents[-1], self.formula_design)

    @property
    def shareable(self) -> "Covariates":
        # Without the log odds and tests that rest on a class, a move or a predictor's level of too few people.
        design, small = self.formula_design, self.classes[withheld.are_few(self.sizes)]
        is_scarce = are_scarce_terms(design, self._scarce) | (self.reference in small)
        table = withheld.blanked(self.table, np.resize(is_scarce, len(self.table)))
        is_shown = [
            not is_scarce[list(places)].any() and len(self.classes) - len(small) > 1
            for places in design.predictors.values()
        ]
        omnibus, moves = self.omnibus[is_shown], self.moves
        if moves:
            tests = moves.tests[moves.tests["predictor"].isin(omnibus.index)]
            moves = dataclasses.replace(moves, table=withheld.blanked(moves.table, moves.is_thin), tests=tests)
        return dataclasses.replace(self, table=withheld.without_classes(table, small), omnibus=omnibus, moves=moves)

    def shareable_probabilities(
        self, predictor: str, values: Iterable[Any] | None, at: Mapping[str, Any] | None
    ) -> pd.DataFrame:
        values, rows = self._predictors.rows(predictor, values, at or {})
        is_small = withheld.are_few(self.sizes)
        # The other classes' probabilities would add up to a small one's.
        is_withheld = are_scarce(rows, self._scarce).repeat(len(self.classes)) | is_small.any()
        return withheld.blanked(self.probabilities(predictor, values, at=at), is_withheld)

    @property
    def variables(self) -> tuple[str, ...]:
        """The columns that the formula uses."""
        return self._predictors.design.variables

    @property
    def formula_design(self) -> Design:
        return self._predictors.design

    def probabilities(
        self, predictor: str, values: Iterable[Any] | None = None, *, at: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """Class probabilities over one predictor's values: its name, class, estimate, sd, lower, upper.

        `values` defaults to its levels or few values, or else to a grid over its middle 95%. The other
        predictors are at their mean or commonest level, unless `at` gives their values. An LTA's classes are those
        at the first wave.

        Example:
            >>> data = bm.datasets.load("cheating")
            >>> fit = bm.LCA(2, data.attrs["items"]).fit(data, "gibbs", seed=1)
            >>> table = bm.covariates(fit, data, "GPA").probabilities("GPA", [1, 5])
            >>> table["estimate"].round(1).tolist()
            [0.7, 0.3, 1.0, 0.0]
        """
        values, rows = self._predictors.rows(predictor, values, at or {})
        chances = (np.einsum("dp,dpk->dk", self._parts, softmax(self._draws @ row, axis=-1)) for row in rows)
        summaries = [pd.DataFrame(summarise(draws, self.level)) for draws in chances]
        table = pd.concat(summaries, ignore_index=True)
        table.insert(0, "class", self.classes[np.tile(np.arange(len(self.classes)), len(values))])
        name = f"{predictor}_value" if predictor in table else predictor
        table.insert(0, name, pd.Series(values).repeat(len(self.classes)).array)
        return table

    def sections(self) -> list[Section]:
        tally = tally_sentence(self.n, self.n_dropped, self.n_unclassified, "a predictor")
        if self.moves is None:
            subject, titled = "Class", {f"Log odds against class {self.reference}": self.table}
            titled["Wald tests of no effect on any class"] = self.omnibus
        else:
            subject = "First class and moves"
            titled = {
                f"Log odds against class {self.reference} at the first wave": self.slopes(self.table),
                "Log odds of each move against staying": self.slopes(self.moves.table),
                "Wald tests of no effect on the first class or on any move": self.omnibus,
                "Wald tests of each of the two": self.moves.tests,
            }
        head = f"{subject} ~ {self.formula.lstrip('~ ')}. {_METHODS[self.correction]} {tally} {self.design}".strip()
        return [head, *(part for section in titled.items() for part in section), *problem_sections(self.problems)]


def covariates(
    fit: Any,
    data: Table,
    formula: str,
    *,
    reference: Any = None,
    slopes_by: Sequence[str] | str = (),
    correction: str = "two-step",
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
) -> Covariates:
    """Regress class on the predictors of a formula such as "age + sex"; for an LTA, the first class and the moves.

    Args:
        fit: a `Fit`. With `correction="none"`, also a fitted `KMeans` or `KMedians`, a column's name, or one
            label a row, where -1 means no class.
        data: the table with the items and the predictors; it is never changed.
        formula: the predictors. A row that lacks one is left out and counted.
        reference: the class that the others are compared with; the first if None.
        slopes_by: for an LTA, what the slopes differ by, as in the model: "origin" (the default), "step" alone, which
            is Mplus's usual form, "group", "upper_class", or several.
        correction: "two-step" (Bakk and Kuha 2018) fits the logit with the measurement model held, and allows
            for that model's uncertainty. "none" takes each person's most probable class as known.
        level: that of the intervals; the fit's if None.
        seed: follows from the fit's seed if None.
        counts, weights: frequencies and sampling weights; those of the fit if None.
        strata, psu: the columns of a survey's design; those of the fit if None. A fit's `nested_in` counts as `psu`.
        keep: values such as 99 that are real, although they look like missing codes.
        draws: measurement models to pool over: posterior draws, or bootstrap refits of an EM fit.
        n_jobs: cores for those refits; all if None.
        progress: show progress on standard error when the work is long.

    Example:
        >>> data = bm.datasets.load("cheating")
        >>> fit = bm.LCA(2, data.attrs["items"]).fit(data, "gibbs", seed=1)
        >>> result = bm.covariates(fit, data, "GPA")
        >>> result.table.query("term == 'GPA'")["odds_ratio"].round(1).item()
        0.5
    """
    require_choice("correction", correction, _METHODS)
    require_count("draws", draws, least=LEAST_DRAWS)
    frame, seed, level = as_frame(data), analysis_seed(fit, seed), chosen_level(level, fit)
    rng = np.random.default_rng(seed)
    sources = {"counts": counts, "weights": weights, "strata": strata, "psu": psu}
    codebook, notes = codebook_of(fit), list[str]()
    if codebook.waves:
        # Checked as the model's own option is.
        slopes_by = fit.model.changed(covariates=formula, slopes_by=slopes_by, priors=Priors()).slopes_by or ("origin",)
        notes = carried_notes(codebook, frame, formula)
    elif slopes_by:
        raise ValueError('slopes_by= needs an LTA. For slopes by group, write an interaction such as "age * sex".')
    people = People.find(fit, frame, correction != "none", sources, keep)
    predictors = columns_by_row(codebook, frame, formula_columns(formula, frame))
    design, matrix, people = people.with_design(formula, predictors)
    classes, n_waves = people.classes, people.n_waves
    position = _reference_position(reference, classes)
    with showing_progress(progress), single_threaded_blas():
        first_step = None if correction == "none" else FirstStep(fit, frame, people, draws, seed, n_jobs, progress)
        if codebook.waves:
            found, moves = regress_chain(fit, frame, people, design, matrix, slopes_by, first_step, rng, level)
        else:
            found, moves = _regress_class(fit, frame, people, design, matrix, first_step, rng), None
        parents = [fit.axis(dim) for dim in found.latents[0].given]
        table, covariance = _log_odds(found, parents, design, classes, position, level)
    omnibus = pd.DataFrame(found.omnibus, pd.Index(design.predictors, name="predictor"), ["statistic", "df", "p"])
    slope_words = list(term_words(design, {}).values())[1:]
    problems = [
        *[f"The design has too few PSUs to test {name!r} as a whole." for name in omnibus.index[omnibus["p"].isna()]],
        *people.problems,
        *people.reused_items(design.variables, "predictor"),
        *notes,
        *people.small_classes(found.sizes),
        *_separation([words for words, is_loose in zip(slope_words, found.is_loose[1:]) if is_loose], bool(moves)),
    ]
    return Covariates(
        table,
        omnibus,
        formula,
        correction,
        classes,
        classes.tolist()[position],
        *people.tally,
        reworded(problems, fit, design),
        people.source,
        people.design,
        covariance,
        questions_of(frame, (), design.variables),
        found.sizes,
        level,
        found.latents,
        Predictors.learn(design, predictors.iloc[::n_waves][people.used], people.weights.total),
        found.draws,
        found.parts,
        scarce_directions(matrix[::n_waves], people.weights.counts),
        moves,
    )


def _reference_position(reference: Any, classes: pd.Index) -> int:
    if reference is None:
        return 0
    # As text, since a class may come from a command line or a TOML file.
    texts = list(map(str, classes))
    if str(reference) not in texts:
        raise ValueError(f"There is no class {reference!r} to refer to; the classes are {listing(classes)}.")
    return texts.index(str(reference))


def _regress_class(
    fit: Any,
    frame: pd.DataFrame,
    people: People,
    design: Design,
    matrix: np.ndarray,
    first_step: FirstStep | None,
    rng: np.random.Generator,
) -> Regression:
    """Without a `first_step`, the classes are taken as known."""
    n_classes = len(people.classes)
    logit = Logit(matrix, people.weights, n_classes)
    if first_step is None:
        free, loose, memberships = _with_known_classes(logit, people.indicators)
    else:
        evidence = Evidence(first_step, frame, people.used)
        free, loose, memberships = _two_step(logit, evidence, fit.mixture.assumptions.priors.coefficient_sd, rng)
    coefficients = free.mapped(logit.to_coefficients)
    draws = coefficients.draws
    if draws is None:
        draws = normal_draws(free.mean, free.covariance, rng, df=free.df) @ logit.to_coefficients.T
    terms = np.eye(len(design.terms))
    slopes = (np.kron(against(n_classes, 0), terms[list(places)]) for places in design.predictors.values())
    return Regression(
        coefficients,
        draws.reshape(len(draws), 1, n_classes, -1),
        np.ones((len(draws), 1)),
        memberships @ people.weights.counts,
        loose,
        [coefficients.mapped(contrasts).wald() for contrasts in slopes],
    )


def _with_known_classes(logit: Logit, indicators: np.ndarray) -> tuple[Estimate, np.ndarray, np.ndarray]:
    """Maximum likelihood, unless separation leaves it with no finite answer."""
    mode = logit.fit(indicators, FLAT_PRIOR_SD)
    loose = logit.loose_terms(mode, UNBOUNDED)
    if loose.any():
        mode = logit.fit(indicators, Priors().coefficient_sd)
    return Estimate(mode.point, mode.covariance, df=logit.df), loose, indicators


def _two_step(
    logit: Logit, evidence: Evidence, prior_sd: float, rng: np.random.Generator
) -> tuple[Estimate, np.ndarray, np.ndarray]:
    """The pooled parameters, the terms that rest on the prior, and the people's class probabilities."""
    averaged = evidence.averaged()
    center = logit.fit(averaged, prior_sd).point
    modes = (logit.fit(drawn, prior_sd, center, tolerance=1e-3) for drawn in evidence)
    pooled = Estimate.pool(((mode.point, mode.covariance) for mode in modes), len(evidence), rng, logit.df)
    loose = logit.loose_terms(logit.fit(averaged, FLAT_PRIOR_SD, center), prior_sd)
    # Each draw's error in the items weakens its slopes, so the draws give only the spread.
    return pooled.centered(center), loose, logit.memberships(center, averaged)


def _log_odds(
    found: Regression, parents: list[pd.Index], design: Design, classes: pd.Index, reference: int, level: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table, and its covariance."""
    unscale = design.unscale(np.eye(len(design.terms))).T
    for_one_parent = np.kron(against(len(classes), reference), unscale)
    contrasts = found.coefficients.mapped(np.kron(np.eye(found.parts.shape[1]), for_one_parent))
    axes = [*parents, classes.delete(reference), pd.Index(design.terms, name="term")]
    index = pd.MultiIndex.from_product(axes)
    covariance = contrasts.covariance if contrasts.draws is None else np.cov(contrasts.draws, rowvar=False)
    return log_odds_table(contrasts, index, level), pd.DataFrame(covariance, index, index)


def _separation(terms: list[str], has_moves: bool) -> list[str]:
    if not terms:
        return []
    absent = "a class or a move" if has_moves else "a class"
    remedy = ' With slopes_by="step", rare moves share their slopes with common ones.' if has_moves else ""
    return [
        f"Separation: at some values of {listing(terms)} {absent} is all but absent, so the data put no limit "
        "on those log odds. A weak prior keeps them finite; trust their sign, not their size. Merge rare "
        f"levels or drop the predictor.{remedy}"
    ]
