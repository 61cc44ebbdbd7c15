"""A fit's regressions on covariates: of the class, of the moves between waves, and of the upper class."""

import numpy as np
import pandas as pd

from bayesmix.core.latents import Latent
from bayesmix.core.params import CLASS, GROUP, MOBILITY, NEXT_CLASS, STEP, UPPER_CLASS, Params
from bayesmix.core.simplex import NO_MARGIN
from bayesmix.data.formulas.design import Design
from bayesmix.display import Section, class_name
from bayesmix.results import tables
from bayesmix.results.estimates import Estimates
from bayesmix.results.wald import wald_test
from bayesmix.structures.rules import Logit

_REMEDIES = {
    CLASS: "This model has no covariates of the class. Use covariates= or bayesmix.covariates.",
    NEXT_CLASS: "This model has no such table. It comes with LTA and covariates=.",
    UPPER_CLASS: "This model has no such table. It comes with upper_covariates=.",
}
SUBJECTS = {CLASS: "class", NEXT_CLASS: "moves", UPPER_CLASS: "upper class"}
TABLE_NAMES = {CLASS: "coefficients", NEXT_CLASS: "transition_effects", UPPER_CLASS: "upper_coefficients"}
_TITLES = {
    CLASS: "Predictors of class{when}, against {reference}",
    NEXT_CLASS: "Predictors of each move, against staying",
    UPPER_CLASS: "Predictors of the upper class, against upper class 1",
}


def regression_title(latent: Latent, reference: object) -> str:
    return _TITLES[latent.dim].format(when=latent.when, reference=class_name(reference, "class"))


def slopes_of(table: pd.DataFrame, latent: Latent, design: Design) -> pd.DataFrame:
    """A table of log odds without the intercepts, and with each common slope once."""
    common = {GROUP, UPPER_CLASS, MOBILITY, STEP} - {latent.dim, *latent.slopes_by}
    table = table[table["term"] != design.terms[0]].drop(columns=common, errors="ignore")
    return table.drop_duplicates(list(table.loc[:, :"term"])).reset_index(drop=True)


class Regressions(Estimates):
    """The part of `Fit` that reports its logits."""

    def _logit(self, dim: str) -> Logit:
        rule = self.mixture.structure.rule_of(dim)
        if not isinstance(rule, Logit):
            raise AttributeError(_REMEDIES[dim])
        return rule

    def _against_first(self, dim: str) -> tuple[np.ndarray, list[pd.Index]]:
        """Points x parents x the later states x terms of log odds, and the labels of those axes."""
        logit = self._logit(dim)
        values = logit.design.unscale(self._uncertainty.params[logit.name])
        axes = [*map(self.axis, logit.latent.given), self.axis(dim)[1:], pd.Index(logit.design.terms, name="term")]
        return values[..., 1:, :] - values[..., :1, :], axes

    def _log_odds_table(self, values: np.ndarray, axes: list[pd.Index]) -> pd.DataFrame:
        spread = self._uncertainty
        return tables.with_odds_ratios(tables.crossed(spread.summary(values), *axes)).assign(**spread.signs(values))

    @property
    def coefficients(self) -> pd.DataFrame:
        """For `covariates=`: log odds of each class (at the first wave) against the first, with odds ratios.

        Each has its `probability_positive` or, in an EM fit, its `p`. With groups, upper classes or stayers, the table
        begins with those columns, and has every term for each.
        """
        return self._log_odds_table(*self._against_first(CLASS))

    @property
    def upper_coefficients(self) -> pd.DataFrame:
        """For `upper_covariates=`: log odds of each upper class against the first, like `coefficients`."""
        return self._log_odds_table(*self._against_first(UPPER_CLASS))

    @property
    def coefficient_covariance(self) -> pd.DataFrame:
        """The covariance matrix of `coefficients`, by class and term."""
        values, axes = self._against_first(CLASS)
        index = pd.MultiIndex.from_product(axes)
        return pd.DataFrame(self._uncertainty.covariance(values), index, index)

    @property
    def transition_effects(self) -> pd.DataFrame:
        """For `LTA` with `covariates=`: log odds of each move against staying, by step, from, to and term.

        With groups or upper classes, the table begins with those columns.
        """
        logit = self._logit(NEXT_CLASS)
        values, axes, is_move = self.against_staying(logit, self._uncertainty.params[logit.name])
        return self._log_odds_table(values, axes)[is_move].reset_index(drop=True)

    def against_staying(self, logit: Logit, coefficients: np.ndarray) -> tuple[np.ndarray, list[pd.Index], np.ndarray]:
        # Points x parents x next classes x terms of log odds, those axes' labels, and which cells are possible moves.
        values = logit.design.unscale(coefficients)
        staying = np.diagonal(values, axis1=-3, axis2=-2).mT[..., None, :]
        values, axes = self._by_step(values - staying, logit.dims[:-1])
        is_move = logit.open_moves & ~np.eye(logit.n_states, dtype=bool)
        terms = pd.Index(logit.design.terms, name="term")
        return values, [*axes, terms], np.broadcast_to(is_move[..., None], values.shape[1:]).ravel()

    def _by_step(self, values: np.ndarray, dims: tuple[str, ...]) -> tuple[np.ndarray, list[pd.Index]]:
        """Points x these dimensions, with the steps' axis even if all are alike; and the labels of the axes."""
        at = dims.index(CLASS)
        if STEP not in dims:
            values = np.stack([values] * (self.mixture.structure.n_waves - 1), axis=1 + at)
            dims = (*dims[:at], STEP, *dims[at:])
        return values, [self.axis(dim).rename("from") if dim == CLASS else self.axis(dim) for dim in dims]

    @property
    def covariate_tests(self) -> pd.DataFrame:
        """For each covariate in the model, the Wald test that it has no effect: on, predictor, statistic, df, p.

        `on` is "class" (the first, in an LTA), "moves" or "upper class". A posterior's test uses its mean and
        covariance. A covariate with a slope on a boundary has no test.
        """
        if not self.mixture.structure.logits:
            raise AttributeError(_REMEDIES[CLASS])
        spread, rows = self._uncertainty, []
        for logit in filter(lambda logit: logit.n_params, self.mixture.structure.logits):
            values, term_of = _coordinates(logit, spread.params)
            for predictor, terms in logit.design.predictors.items():
                slopes = values[:, np.isin(term_of, terms)]
                mean = slopes.mean(axis=0) if spread.df is None else slopes[0]
                test = wald_test(mean, spread.covariance(slopes), spread.df or np.inf)
                rows.append({"on": SUBJECTS[logit.latent.dim], "predictor": predictor, **test})
        return pd.DataFrame(rows, columns=["on", "predictor", "statistic", "df", "p"])

    def regression_tables(self) -> dict[str, tuple[Logit, tables.Titled]]:
        # Each regression with its table for reading, which has every slope once, under that table's name.
        found = {}
        for logit in filter(lambda logit: logit.n_params, self.mixture.structure.logits):
            latent, name = logit.latent, TABLE_NAMES[logit.latent.dim]
            # The full table of moves has every step, even where the variable does not go by them.
            table = getattr(self, name).drop(columns={STEP} - set(latent.given), errors="ignore")
            is_slope = table["term"] != logit.design.terms[0]
            for parent in set(latent.given) - {*latent.slopes_by, CLASS}:
                table = table.assign(**{parent: table[parent].astype(object).mask(is_slope, "all")})
            table = table.drop_duplicates(list(table.loc[:, :"term"]), keep="last").reset_index(drop=True)
            found[name] = logit, tables.Titled(regression_title(latent, self.classes[0]), table, quantity="Log odds")
        return found

    def regression_sections(self) -> list[Section]:
        sections = [part for _, titled in self.regression_tables().values() for part in titled.sections()]
        if sections and self.has_intervals:
            sections += ["Tests of no effect", self.covariate_tests]
        return sections


def _coordinates(logit: Logit, params: Params) -> tuple[np.ndarray, np.ndarray]:
    """Points x the logit's free parameters, and the term of each."""
    values = np.hstack([part.reshape(params.count, -1) for part in logit.unconstrain(params, NO_MARGIN)])
    cells, coordinates, _ = logit.from_coordinates
    term_of = np.empty(logit.n_params, int)
    term_of[coordinates] = cells % logit.n_terms
    return values, term_of
