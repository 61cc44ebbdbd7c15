import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from reference import expected
from scipy.optimize import linear_sum_assignment, minimize
from scipy.special import softmax
from statsmodels.tools.numdiff import approx_hess

import bayesmix as bm
from bayesmix.auxiliary.logit import FLAT_PRIOR_SD, Logit
from bayesmix.data.people.weights import RowWeights

pytestmark = pytest.mark.filterwarnings("error")


def slope(result, term):
    return result.table.set_index("term").loc[term]


@pytest.mark.parametrize("fit", ["cheating_fit", "cheating_em"])
def test_the_slope_is_within_one_standard_error_of_r3step(fit, cheating, request):
    step = expected("mplus_cheating")["step3"][0]
    result = bm.covariates(request.getfixturevalue(fit), cheating, "GPA", n_jobs=1)
    for term, mplus in zip(["GPA", "Intercept"], step["parameters"]):
        assert abs(slope(result, term)["estimate"] - mplus["est"]) < mplus["se"]
    assert (result.n, result.n_dropped, result.problems) == (step["n_used"], 4, [])


def test_the_correction_recovers_an_effect_that_assignment_shrinks(large_fit, large):
    corrected = slope(bm.covariates(large_fit, large, "x", draws=50), "x")
    assert abs(corrected["estimate"] - 1) < 3 * corrected["sd"] < 0.2
    assert slope(bm.covariates(large_fit, large, "x", correction="none"), "x")["upper"] < 0.8


def overlapping(seed):
    """Three classes on six binary items, whose log odds on `x` are 0, 1 and -1. The third lies between the others."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=500)
    classes = (np.outer(x, [0, 1, -1]) + rng.gumbel(size=(500, 3))).argmax(axis=1)
    chances = np.where(np.arange(6) < np.array([[6], [0], [3]]), 0.78, 0.22)
    return pd.DataFrame(1 * (rng.random((500, 6)) < chances[classes]), columns=list("abcdef")).assign(x=x), chances


def likelihoods(data, chances):
    """Classes x people, after any leading axes of `chances`."""
    return np.where(data[list("abcdef")].to_numpy(), chances[..., None, :], 1 - chances[..., None, :]).prod(axis=-1)


def second_step(x, evidence):
    """The maximum-likelihood log odds against the first of three classes, and their covariance."""

    def deviance(free):
        logits = np.vstack([np.zeros(2), free.reshape(2, 2)]) @ [np.ones(len(x)), x]
        return -np.log((softmax(logits, axis=0) * evidence).sum(axis=0)).sum()

    found = minimize(deviance, np.zeros(4)).x
    return found, np.linalg.inv(approx_hess(found, deviance))


# A vague prior, so that plain maximum likelihood is the reference.
VAGUE = bm.LCA(3, list("abcdef"), priors=bm.Priors(coefficient_sd=100))
BRIEF = {"seed": 1, "chains": 2, "draws": 300, "tune": 200, "starts": 10, "n_jobs": 1, "progress": False}


def test_an_em_fit_gives_the_two_step_estimator_with_wider_errors_than_its_second_step():
    data = overlapping(0)[0]
    fit = VAGUE.fit(data, "em", **BRIEF)
    chances = fit.profiles.query("parameter == 1")["estimate"].to_numpy().reshape(3, 6)
    direct, covariance = second_step(data["x"], likelihoods(data, chances))
    table = bm.covariates(fit, data, "x", draws=40, n_jobs=1).table
    np.testing.assert_allclose(table["estimate"], direct, atol=1e-3)
    assert (table["sd"] > np.sqrt(np.diag(covariance))).all()


def test_a_posterior_s_evidence_is_its_class_probabilities_over_its_shares():
    data = overlapping(0)[0]
    fit = VAGUE.fit(data, "gibbs", **BRIEF)
    shares = fit.params["share"]
    joint = shares[..., None] * likelihoods(data, fit.params["probability"][..., 1::2])
    evidence = (joint / joint.sum(axis=1, keepdims=True)).mean(axis=0) / shares.mean(axis=0)[:, None]
    direct, covariance = second_step(data["x"], evidence)
    table = bm.covariates(fit, data, "x", draws=40).table
    np.testing.assert_allclose(table["estimate"], direct, atol=1e-3)
    assert (table["sd"] > np.sqrt(np.diag(covariance))).all()


def test_a_middle_class_has_the_slope_that_the_true_items_give():
    gaps = []
    for seed in range(150):
        data, chances = overlapping(seed)
        fit, evidence = VAGUE.fit(data, "gibbs", **BRIEF), likelihoods(data, chances)
        order = linear_sum_assignment(evidence / evidence.sum(axis=0) @ fit.predict_proba(data), maximize=True)[1]
        first, _, middle = fit.classes[order]
        table = bm.covariates(fit, data, "x", reference=first, draws=20).table.set_index(["class", "term"])
        gaps.append(table.loc[(middle, "x"), "estimate"] - second_step(data["x"], evidence)[0][3])
    # With the items held at their posterior mean, the gap is about 0.08.
    assert abs(np.mean(gaps)) < 0.04


def test_the_second_step_equals_a_direct_maximisation():
    rng = np.random.default_rng(0)
    design = np.column_stack([np.ones(300), rng.normal(size=300)])
    evidence = rng.dirichlet(np.full(3, 0.2), 300).T
    direct, covariance = second_step(design[:, 1], evidence)
    logit = Logit(design, RowWeights(np.ones(300), np.ones(300)), 3)
    mode = logit.fit(evidence, FLAT_PRIOR_SD)
    mapping = np.kron([[-1, 1, 0], [-1, 0, 1]], np.eye(2)) @ logit.to_coefficients
    np.testing.assert_allclose(mapping @ mode.point, direct, atol=1e-5)
    np.testing.assert_allclose(mapping @ mode.covariance @ mapping.T, covariance, atol=1e-6)


def test_known_classes_give_statsmodels_multinomial_logit(labelled):
    result = bm.covariates("group", labelled, "age * score + `home town`", correction="none")
    model = smf.mnlogit("group ~ age * score + town", labelled.rename(columns={"home town": "town"})).fit(disp=0)
    table = result.table.assign(term=result.table["term"].str.replace("home ", "").str.replace("`", ""))
    for name, reference in (("estimate", model.params), ("sd", model.bse)):
        ours = table.pivot(index="term", columns="class", values=name).loc[reference.index]
        np.testing.assert_allclose(ours, reference, rtol=1e-5)
    own = np.tile(model.params.index.str.startswith("town"), 2)
    values, covariance = model.params.to_numpy().T.ravel()[own], model.cov_params().to_numpy()[own][:, own]
    town = result.omnibus[result.omnibus.index.str.contains("town")].iloc[0]
    assert (town["statistic"], town["df"]) == pytest.approx((values @ np.linalg.solve(covariance, values), 4))


def test_sampling_weights_give_the_sandwich_errors(labelled):
    ours = bm.covariates("passed", labelled, "age", correction="none", weights="weight").table
    design, total = sm.add_constant(labelled["age"].to_numpy()), labelled["weight"].to_numpy()
    model = sm.GLM(labelled["passed"].astype(float), design, sm.families.Binomial(), var_weights=total)
    reference = model.fit(cov_type="HC0")
    np.testing.assert_allclose(ours[["estimate", "sd"]].T, [reference.params, reference.bse], rtol=1e-5)


def test_another_reference_class_reverses_the_odds(cheating_fit, cheating):
    first, second = (bm.covariates(cheating_fit, cheating, "GPA", reference=k).table for k in (1, 2))
    np.testing.assert_allclose(first[["estimate", "lower"]], -second[["estimate", "upper"]])
    np.testing.assert_allclose(first["odds_ratio_lower"], 1 / second["odds_ratio_upper"])
    with pytest.raises(ValueError, match="no class 3.*1, 2"):
        bm.covariates(cheating_fit, cheating, "GPA", reference=3)


def test_units_and_origin_do_not_change_the_answer(cheating_fit, cheating):
    data = cheating.assign(income=cheating["GPA"] * 1e4 + 1e6)
    plain, scaled = (bm.covariates(cheating_fit, data, f"{x} + I({x} ** 2)") for x in ("GPA", "income"))
    columns = ["estimate", "sd", "lower", "upper"]
    np.testing.assert_allclose(
        plain.table.loc[2, columns].astype(float) / 1e8, scaled.table.loc[2, columns].astype(float), rtol=1e-6
    )
    np.testing.assert_allclose(plain.probabilities("GPA")[columns], scaled.probabilities("income")[columns], rtol=1e-6)


def test_probabilities_follow_the_coefficients(labelled):
    result = bm.covariates("passed", labelled, "age + `home town`", correction="none")
    model = smf.logit("passed ~ age + Q('home town')", labelled.astype({"passed": int})).fit(disp=0)
    by_town = result.probabilities("home town", at={"age": 40})
    assert list(by_town) == ["home town", "class", "estimate", "sd", "lower", "upper"]
    passing = by_town[by_town["class"]]
    np.testing.assert_allclose(passing["estimate"], model.predict(passing.assign(age=40)), atol=0.005)
    np.testing.assert_allclose(result.probabilities("age").groupby("age")["estimate"].sum(), np.ones(25))
    assert result.probabilities("age", [20, 30])["age"].tolist() == [20, 20, 30, 30]
    with pytest.raises(ValueError, match="Did you mean 'age'"):
        result.probabilities("aeg")
    with pytest.raises(bm.DataError, match="'south'"):
        result.probabilities("home town", ["south"])


@pytest.mark.parametrize("correction", ["two-step", "none"])
def test_separation_gives_finite_estimates_and_a_problem(cheating_fit, cheating, correction):
    data = cheating.assign(told=(cheating_fit.predict(cheating) == 2).astype(int))
    result = bm.covariates(cheating_fit, data, "told", correction=correction)
    assert np.isfinite(result.table.select_dtypes("number")).all(axis=None)
    assert 0 < slope(result, "told")["lower"] < slope(result, "told")["upper"] < 40
    assert any("Separation" in problem and "'told'" in problem for problem in result.problems)


def test_collinear_predictors_are_named(cheating_fit, cheating):
    with pytest.raises(bm.DataError, match="'GPA', 'twice' are collinear"):
        bm.covariates(cheating_fit, cheating.assign(twice=2 * cheating["GPA"]), "GPA + twice")


def test_a_missing_code_is_refused_unless_kept(cheating_fit, cheating):
    data = cheating.fillna({"GPA": 99})
    with pytest.raises(bm.DataError, match="99"):
        bm.covariates(cheating_fit, data, "GPA")
    assert bm.covariates(cheating_fit, data, "GPA", keep=[99]).n == len(data)


def test_without_predictors_the_shares_of_the_fit_come_back(cheating_fit, cheating):
    shares = cheating_fit.params["share"]
    posterior = pd.Series(np.log(shares[:, 1] / shares[:, 0]))
    intercept = slope(bm.covariates(cheating_fit, cheating.assign(x=np.arange(319) % 2), "center(x)"), "Intercept")
    # Counting the first step twice, or not at all, would move the sd by 30% or more.
    assert intercept["sd"] == pytest.approx(posterior.std(), rel=0.15)
    assert intercept["estimate"] == pytest.approx(posterior.mean(), abs=0.3 * posterior.std())
