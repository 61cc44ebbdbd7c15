"""What the curves or regressions leave of an outcome, in the real people and in replicates of them.

Each real person gets a class and random effects, drawn given their answers. If the model is true, what those leave of
each answer is independent of all before it. So the statistics hold even where people drop out because of their answers.
"""

import numpy as np
import pandas as pd

from bayesmix.core.params import CLASS, Params
from bayesmix.curves.slopes import SLOPE
from bayesmix.data.people.rows import Rows
from bayesmix.errors import listing
from bayesmix.inference.draws import class_evidence
from bayesmix.inference.given_answers import draw_normals
from bayesmix.results import tables
from bayesmix.results.fit import Fit
from bayesmix.selection.checks.discrepancies import calibrate
from bayesmix.selection.checks.marginals import is_crowded
from bayesmix.tasks import Stream, derive_seed

_REAL_DRAWS = 10
_CARRY_OVER, _SKEWED_EFFECT = "carry-over", "skewness of the random intercept"
_SHARES = "predictors by class"
# Each statistic's finding, which has a place for the outcome, and its remedy.
_FINDINGS = {
    "dispersion": ("{} varies around the curves by another amount than the model expects.", "Try another family=."),
    "skewness": ("The model misses the skew of {} around the curves.", "Try a transformation, or another family=."),
    "kurtosis": ("The model misses the tails of {} around the curves.", "Look for outliers, or try another family=."),
    "curvature": ("Within the classes, {} bends more than the model allows.", "Try a higher degree, or more terms."),
    "change in spread": ("The spread of {} changes along the curves.", "Try a transformation, or residual=."),
    "floor": ("The model misses how many answers to {} are at their lowest.", "Try censored=, or extra zeros."),
    "ceiling": ("The model misses how many answers to {} are at their highest.", "Try censored=."),
    _SHARES: (
        "The classes differ in the predictors of {}, which biases their shares.",
        "Put those in covariates= too.",
    ),
    _SKEWED_EFFECT: ("People's levels of {} are skewed within the classes.", "Try skewed_trait=True."),
}


class CurveCheck:
    """`table` has each statistic of the real people, beside the replicates' range, with its tests."""

    def __init__(
        self, fit: Fit, people: Rows, weights: np.ndarray, cluster_effect: float, replicates: int, seed: int
    ) -> None:
        mixture, rng = fit.mixture, np.random.default_rng(derive_seed(seed, Stream.REPLICATES))
        assert mixture.curves
        self._fit, self._curves, self._people = fit, mixture.curves, people
        self._seen = people.by_visit.observed.reshape(len(people), -1)
        self._people_parts = weights / weights.sum()
        self._parts = self._seen * weights[:, None] / (weights @ self._seen.sum(axis=1))
        answers = people.scores[~np.isnan(people.scores)]
        ends = {"floor": answers.min(initial=np.inf), "ceiling": answers.max(initial=-np.inf)}
        self._ends = {name: value for name, value in ends.items() if is_crowded(answers, value)}
        draws, real, replicated = list(fit.params.spread_out(replicates).each()), [], []
        for at in range(_REAL_DRAWS):
            point = draws[at * len(draws) // _REAL_DRAWS]
            states = mixture.structure.draw(point, people, rng, class_evidence(mixture, people, point))
            real.append(self._measure(point, people, states[CLASS], draw_normals(mixture, people, point, states, rng)))
        for at in range(replicates):
            point = draws[at % len(draws)]
            classes, normals = mixture.draw_states(point, people, rng)[CLASS], mixture.items.draw_normals(people, rng)
            replicate = mixture.items.generate(point, people, classes, normals, rng)
            replicated.append(self._measure(point, replicate, classes, normals))
        observed, simulated = pd.DataFrame(real).mean(), pd.DataFrame(replicated).to_numpy()
        expected, (lower, upper) = simulated.mean(axis=0), np.quantile(simulated, tables.ends(fit.level), axis=0)
        # Replicates have no clusters, so the real people's deviations are scaled to what they would be without.
        tests = calibrate(expected + (observed.to_numpy() - expected) / np.sqrt(cluster_effect), simulated, True)
        figures = {"observed": observed, "expected": expected, "lower": lower, "upper": upper}
        self.table = pd.DataFrame(figures | tests)

    def _measure(self, point: Params, rows: Rows, classes: np.ndarray, normals: np.ndarray) -> dict[str, float]:
        residuals = np.nan_to_num(self._curves.residuals(point, rows, classes, normals))
        parts, squares, along = self._parts, residuals**2, self._along(point, classes)
        variance, found = (parts * squares).sum(), {}
        if not self._curves.tables:
            found["dispersion"] = variance
            found["skewness"] = (parts * squares * residuals).sum() / variance**1.5
            found["kurtosis"] = (parts * squares**2).sum() / variance**2 - 3
            found["change in spread"] = (parts * (squares / variance - 1) * along).sum()
        # Classes may bend in opposite ways, so their sums are squared. The cube root is then close to normal.
        degree = point[SLOPE].shape[-1] if self._fit.mixture.codebook.visits else 1
        bends = np.bincount(classes, (parts * residuals * np.polynomial.HermiteE.basis(degree + 1)(along)).sum(axis=1))
        found["curvature"] = np.cbrt((bends**2).sum())
        for name, value in self._ends.items():
            found[name] = (parts * (rows.scores <= value if name == "floor" else rows.scores >= value)).sum()
        if not self._fit.mixture.codebook.visits and len(point["share"]) > 1:
            totals = (self._people_parts * (classes == np.arange(len(point["share"]))[:, None])) @ rows.direct
            found[_SHARES] = np.cbrt((totals**2).sum())
        if rows.n_visits > 1:
            both = parts[:, 1:] * self._seen[:, :-1]
            found[_CARRY_OVER] = (both * residuals[:, 1:] * residuals[:, :-1]).sum() / (both.sum() * variance + 1e-300)
            if normals.size:
                found[_SKEWED_EFFECT] = self._people_parts @ (normals[:, 0] ** 3 - 3 * normals[:, 0])
        return found

    def _along(self, point: Params, classes: np.ndarray) -> np.ndarray:
        """People x visits, standardised: the time or, in a regression, what the class's slopes predict."""
        rows = self._people
        if self._fit.mixture.codebook.visits:
            return rows.direct.reshape(len(rows), rows.n_visits, -1)[..., 0]
        predicted = rows.direct @ point[SLOPE].T
        return np.take_along_axis(predicted / (predicted.std(axis=0) + 1e-300), classes[:, None], axis=1)

    @property
    def pairs(self) -> pd.DataFrame:
        """As a `Check` has them. The only pair is that of a visit with the next."""
        found = self.table[self.table.index == _CARRY_OVER].reset_index(drop=True)
        named = found.assign(item_a="a visit", item_b="the next", correlation=found["observed"] - found["expected"])
        return named[["item_a", "item_b", "residual", "p", "p_adjusted", "correlation"]]

    @property
    def shape(self) -> pd.DataFrame:
        table = self.table[self.table.index != _CARRY_OVER].rename_axis("statistic").reset_index()
        table.insert(0, "item", self._curves.family.names[0])
        return table

    def problems(self, level: float) -> list[str]:
        codebook, flagged = self._fit.mixture.codebook, self.table.index[self.table["p_adjusted"] <= level]
        outcome, found = listing([self._fit.label_of(codebook.names[0])]), []
        if _CARRY_OVER in flagged:
            richer = [model.random for model in self._fit.model.elaborations()]  # type: ignore[attr-defined]
            remedy = f"Try random={richer[0]!r}" if richer else "Try a higher degree"
            found.append(
                f"What the curves leave of {outcome} carries over from one visit to the next, and classes may stand in "
                f"for that. {remedy}."
            )
        found += [" ".join(_FINDINGS[name]).format(outcome) for name in flagged if name in _FINDINGS]
        return found if codebook.visits else [text.replace("curves", "regressions") for text in found]
