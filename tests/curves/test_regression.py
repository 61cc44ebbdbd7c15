"""Mixtures of regressions, and outcomes whose slopes differ between classes that items define."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import special, stats

import bayesmix as bm
from bayesmix.cli.commands import main

QUICK = {"seed": 1, "starts": 10, "n_jobs": 1, "progress": False}


@pytest.fixture(scope="module")
def data():
    """Items of middling quality, and an outcome whose slope on age is 0.5 in one class and -0.3 in the other."""
    rng = np.random.default_rng(4)
    table = bm.simulate.latent_classes(3000, [0.6, 0.4], [[0.75] * 4, [0.25] * 4], seed=4)
    second, sex = table["true_class"] == 2, rng.choice(["f", "m"], len(table))
    age = rng.normal(40 + 4 * second, 8)
    wage = np.where(second, 50 - 0.3 * age, 5 + 0.5 * age) + 2 * (sex == "m") + rng.normal(0, 2 + second)
    return table.assign(age=age, sex=sex, wage=wage)


@pytest.fixture(scope="module")
def classes(data):
    return bm.LCA(2, data.attrs["items"]).fit(data, "em", **QUICK)


def test_the_tables_give_the_likelihood(data, tmp_path):
    few = data.head(400)
    fit = bm.Regression(2, "wage ~ age + sex").fit(few, "em", **QUICK)
    assert fit.slopes["term"].tolist() == ["Intercept", "age", "sex[T.m]"] * 2
    means = np.c_[np.ones(400), few["age"], few["sex"] == "m"] @ fit.slopes["estimate"].to_numpy().reshape(2, 3).T
    logs = stats.norm.logpdf(few[["wage"]], means, fit.residual_sds["estimate"])
    assert fit.criteria["loglik"] == pytest.approx(special.logsumexp(logs, axis=1, b=fit.shares["estimate"]).sum())
    np.testing.assert_allclose(fit.curves(few.head(3))["estimate"], means[:3].T.ravel())
    assert bm.plot.curves(fit, few, "sex", ax=Figure()).lines[0].get_xdata().tolist() == ["f", "m"]
    # The second class is the older one.
    assert any("covariates=" in problem for problem in bm.check(fit, few, replicates=99).problems)
    assert not bm.check(fit.model.changed(covariates="age").fit(few, "em", **QUICK), few, replicates=99).problems
    fit.save(tmp_path / "fit.nc")
    assert bm.load(tmp_path / "fit.nc").slopes.equals(fit.slopes)


def test_a_skewed_residual_is_a_rival_that_explains_false_classes():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"x": (x := rng.normal(size=500)), "y": 2 * x + rng.lognormal(0, 0.6, 500)})
    model = bm.Regression(2, "y ~ x")
    plain, skewed, _ = (rival.fit(table, "em", **QUICK).criteria["bic"] for rival in model.rivals())
    assert skewed < model.fit(table, "em", **QUICK).criteria["bic"] < plain


def test_a_plan_in_toml(data, tmp_path):
    data.head(300).assign(wage=data["wage"].clip(upper=40)).to_csv(tmp_path / "wages.csv", index=False)
    (tmp_path / "plan.toml").write_text(
        '[data]\nfile = "wages.csv"\n[model]\nkind = "regression"\nformula = "wage ~ age"\nn_classes = 2\n'
        'censored = [-inf, 40]\n[fit]\nmethod = "em"\nrule = "bic"\nstarts = 10\n'
    )
    assert main(["run", str(tmp_path / "plan.toml"), "--quiet", "--jobs", "1", "--out", str(tmp_path / "out")]) == 0
    slopes = pd.read_csv(tmp_path / "out" / "slopes.csv").query("term == 'age'")
    assert (np.abs(slopes["estimate"] - [0.5, -0.3]) < 3 * slopes["sd"]).all()


def test_moderated_slopes_are_corrected_for_misclassification(classes, data):
    options = {"covariates": "age + sex", "by_class": True, "draws": 20, "n_jobs": 1}
    corrected, naive = (bm.outcomes(classes, data, "wage", correction=name, **options) for name in ("bch", "none"))
    assert corrected.slopes[["class", "term"]].to_numpy().tolist() == [
        [k, term] for k in (1, 2) for term in ("age", "sex[T.m]")
    ]
    errors = [np.abs(each.slopes["estimate"] - [0.5, 2, -0.3, 2]) / each.slopes["sd"] for each in (corrected, naive)]
    assert errors[0].max() < 3 < errors[1].max()
    assert corrected.slope_tests.loc["age", "p"] < 1e-6 and corrected.slope_tests.loc["sex", "p"] > 0.01
    assert corrected.slope_tests["df"].tolist() == [1, 1, 2]
    named = bm.tables(classes.named(["Rising", "Falling"]), outcomes=corrected)["slopes_wage"]
    assert named.rows[0][:2] == ["Rising", "age"]


@pytest.mark.parametrize("by_class", [False, True])
def test_with_known_classes_the_slopes_are_those_of_least_squares(data, by_class):
    found = bm.outcomes("true_class", data, "wage", covariates="age", by_class=by_class, correction="none").slopes
    indicators = np.eye(2)[data["true_class"] - 1]
    terms = np.c_[indicators, data[["age"]].to_numpy() * (indicators if by_class else 1)]
    pulls = np.linalg.pinv(terms)
    left = data["wage"].to_numpy() - terms @ pulls @ data["wage"]
    np.testing.assert_allclose(found["estimate"], (pulls @ data["wage"])[2:])
    np.testing.assert_allclose(found["sd"], np.sqrt(pulls**2 @ (left**2 / (1 - (terms * pulls.T).sum(axis=1))))[2:])


def test_a_slope_that_rests_on_a_handful_is_withheld(data):
    rare = data.assign(rare=(data["true_class"] == 1) & (data["sex"] == "m"))
    rare.loc[rare.index[rare["true_class"] == 2][:3], "rare"] = True
    shared = bm.outcomes("true_class", rare, "wage", covariates="rare", by_class=True, correction="none").shareable
    assert shared.slopes["estimate"].isna().tolist() == [False, True] and shared.slope_tests.empty


@pytest.mark.parametrize("formula", ["wage ~ 1", "wage ~ age - age"])
def test_a_formula_needs_a_predictor(data, formula):
    with pytest.raises(bm.DataError, match="no predictor of 'wage'"):
        bm.Regression(2, formula).fit(data, "em", **QUICK)
