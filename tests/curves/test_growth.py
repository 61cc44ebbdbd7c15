"""Growth mixtures: their likelihood against naive sums, how tables are read, and all that follows a fit."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesmix as bm
from bayesmix.cli.commands import main
from bayesmix.engines.kernel import Kernel

LONG = {"outcome": "score", "person": "person", "time": "time"}
QUICK = {"seed": 1, "starts": 10, "n_jobs": 1, "progress": False}


@pytest.fixture(scope="module")
def data():
    """People at their own times, of whom some drop out, with columns that describe each."""
    rng = np.random.default_rng(3)
    table = bm.simulate.trajectories(240, [0.65, 0.35], [[10, 0], [14, 2]], range(5), slope_sd=0.4, seed=2)
    delay, who = rng.uniform(-0.3, 0.3, len(table)), table["person"] - 1
    classes = table.groupby("person")["true_class"].first().to_numpy()
    return table.assign(
        wave=table["time"],
        time=table["time"] + delay,
        score=table["score"] + 2 * (table["true_class"] - 1) * delay,
        risk=rng.normal(classes)[who],
        later=rng.normal(3 * classes)[who],
        sex=np.where(who % 2, "f", "m"),
        site=who % 20,
        weight=rng.uniform(0.5, 2, 240)[who],
    )[table["time"] <= rng.choice(5, 240, p=[0.1, 0.1, 0.1, 0.1, 0.6])[who]].sample(frac=1, random_state=1)


@pytest.fixture(scope="module")
def fit(data):
    return bm.Growth(2, **LONG, random="slope").fit(data, "em", **QUICK)


def by_class(table):
    return table["estimate"].to_numpy().reshape(table["class"].nunique(), -1)


def test_the_tables_give_the_likelihood_and_everyones_effects(fit, data):
    effects = fit.random_effects.set_index("parameter")["estimate"]
    sds, correlation = effects[["intercept sd", "slope sd"]].to_numpy(), effects["correlation"]
    between, joint, means = np.outer(sds, sds) * [[1, correlation], [correlation, 1]], [], []
    for _, visits in data.groupby("person"):
        terms = np.c_[np.ones(len(visits)), visits["time"]]
        covariance = terms @ between @ terms.T + fit.residual_sds["estimate"][0] ** 2 * np.eye(len(visits))
        left = visits["score"].to_numpy() - by_class(fit.slopes) @ terms.T
        joint.append(np.log(fit.shares["estimate"]) + stats.multivariate_normal(cov=covariance).logpdf(left))
        means.append(special.softmax(joint[-1]) @ left @ np.linalg.solve(covariance, terms @ between))
    assert fit.criteria["loglik"] == pytest.approx(special.logsumexp(joint, axis=1).sum())
    assert fit.criteria["n"] == 240 and (data["person"].value_counts() == 1).any()
    np.testing.assert_allclose(fit.predict_proba(data).loc[1:240], special.softmax(joint, axis=1), atol=1e-8)
    np.testing.assert_allclose(fit.trait_scores(data)["estimate"], np.ravel(means), atol=1e-6)
    np.testing.assert_allclose(by_class(fit.curves([0, 3])), by_class(fit.slopes) @ [[1, 1], [0, 3]])


def test_a_random_intercept_of_counts_is_integrated_out(data):
    counts = data[data["person"] <= 80].assign(score=lambda table: (table["score"] / 3).round() ** 2 // 3)
    fit = bm.Growth(1, **LONG, family="poisson").fit(counts, "em", **QUICK)
    (intercept, slope), sd = fit.slopes["estimate"], fit.random_effects["estimate"].item()
    nodes = np.linspace(-7, 7, 401)
    weights = stats.norm.pdf(nodes) * (nodes[1] - nodes[0])
    rates = np.exp(intercept + slope * counts[["time"]].to_numpy() + sd * nodes)
    logs = pd.DataFrame(stats.poisson.logpmf(counts[["score"]], rates)).groupby(counts["person"].to_numpy()).sum()
    assert fit.criteria["loglik"] == pytest.approx(np.log(np.exp(logs) @ weights).sum(), abs=0.02)
    assert fit.curves([2])["estimate"].item() == pytest.approx(np.exp(intercept + 2 * slope + sd**2 / 2), rel=1e-3)


@pytest.mark.parametrize(
    "settings",
    [
        {"random": None, "degree": 3, "residual": "class"},
        {"random": "slope", "time": "wave", "residual": "wave", "family": "skewed"},
        {"random": "intercept", "skewed_trait": True, "nested_in": "site"},
        {"random": "slope", "skewed_trait": True, "residual": "class"},
        {"censored": (0, 40), "groups": "sex"},
    ],
    ids=str,
)
def test_the_gradient_is_that_of_the_density(data, settings):
    problem = bm.Growth(3, **LONG | settings).prepare(data)
    kernel, rng = Kernel(problem.mixture, problem.sample.rows), np.random.default_rng(0)
    theta, steps = rng.normal(0, 0.5, kernel.n_params), 1e-5 * np.eye(kernel.n_params)
    differences = (kernel.log_posterior(theta + steps)[0] - kernel.log_posterior(theta - steps)[0]) / 2e-5
    np.testing.assert_allclose(kernel.evaluate(theta)[1], differences, rtol=1e-5, atol=1e-5)


def test_calendar_years_go_in_as_they_are(data):
    model = bm.Growth(2, **LONG, degree=2)
    plain, dated = (model.fit(table, "em", **QUICK) for table in (data, data.assign(time=data["time"] + 2000)))
    assert dated.criteria["loglik"] == pytest.approx(plain.criteria["loglik"], abs=1e-5)
    at_2002 = by_class(dated.slopes) @ 2002.0 ** np.arange(3)
    np.testing.assert_allclose(at_2002, by_class(plain.slopes) @ 2.0 ** np.arange(3), rtol=1e-4)


def test_wide_and_long_tables_give_one_fit(data):
    wide = data.pivot(index="person", columns="wave", values="score").add_prefix("score_")
    by_wave = {"random": "slope", "residual": "wave"}
    fit = bm.Growth(2, list(wide), times=range(5), **by_wave).fit(wide, "em", **QUICK)
    long = bm.Growth(2, **LONG | {"time": "wave"}, **by_wave).fit(data, "em", **QUICK)
    assert fit.criteria["loglik"] == pytest.approx(long.criteria["loglik"])
    np.testing.assert_allclose(fit.predict_proba(wide), long.predict_proba(data), atol=1e-4)
    assert fit.residual_sds["wave"].tolist() == [0, 1, 2, 3, 4] * 2 and fit.label_of("score_0") == "score"
    assert bm.simulate.from_fit(fit, like=wide, seed=1)[list(wide)].isna().equals(wide.isna())


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda table: table.assign(time="week " + table["wave"].astype(str)), {}, "'time' must hold times.*'week"),
        (lambda table: table.assign(time=pd.Timestamp("2020-01-01")), {}, "'time' must hold times"),
        (lambda table: pd.concat([table, table.query("person == 7")]), {}, "Person 7 .* twice at time"),
        (lambda table: table.assign(time=table["time"].where(table["person"] != 3)), {}, "'time' is missing in row"),
        (lambda table: table.query("wave < 2"), {"time": "wave", "degree": 2}, "needs 3 different times"),
        (lambda table: table.drop_duplicates("person"), {}, "Nobody has an answer at two visits"),
        (lambda table: table, {"covariates": "wave"}, "'wave' of person .* differs between visits"),
        (lambda table: table, {"residual": "wave"}, "needs times that people share"),
        (lambda table: table.assign(score=table["wave"] % 3), {"family": "binary"}, "needs two"),
        (lambda table: table, {"family": "poisson", "random": "slope"}, "needs a Gaussian outcome"),
        (lambda table: table, {"traits": 1}, "traits= does not apply"),
    ],
)
def test_what_cannot_be_fitted_is_named(data, change, settings, message):
    with pytest.raises(ValueError, match=message):
        bm.Growth(2, **LONG | settings).prepare(change(data))


def test_a_saved_fit_scores_people_with_more_visits(fit, data, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = bm.load(tmp_path / "fit.nc")
    assert loaded.model == fit.model and str(loaded) == str(fit)
    times = np.linspace(0, 4, 9)
    new = pd.DataFrame({"person": ["a"] * 9 + ["b"], "time": [*times, 4], "score": [*(14 + 2 * times), 10]})
    assert loaded.predict(new).to_dict() == {"a": 2, "b": 1}


def test_analyses_count_people(fit, data):
    assert bm.covariates(fit, data, "risk", draws=20, n_jobs=1).n == 240
    later = bm.outcomes(fit, data, "later", draws=20, n_jobs=1)
    assert later.n == 240 and (np.abs(later.table["estimate"] - [3, 6]) < 3 * later.table["sd"]).all()
    assert fit.shares_by(data, "sex", draws=20, n_jobs=1)["n"].tolist() == [120] * 4
    simulated = bm.simulate.from_fit(fit, like=data, seed=1)
    assert simulated[["person", "time"]].equals(
        data.sort_values(["person", "time"], ignore_index=True)[["person", "time"]]
    )


def test_the_check_finds_missing_random_effects(fit, data):
    assert not bm.check(fit, data, replicates=99).problems
    checked = bm.check(bm.Growth(2, **LONG, random=None).fit(data, "em", **QUICK), data, replicates=99)
    assert checked.has_dependent_pairs and "random='intercept'" in checked.problems[0]


def test_a_skewed_outcome_is_straightened_and_checked(data):
    skewed = data.assign(score=np.exp(data["score"] / 6))
    fit = bm.Growth(2, **LONG, random="slope", family="skewed").fit(skewed, "em", **QUICK)
    assert not bm.check(fit, skewed, replicates=99).problems and not fit.outliers(skewed).any()
    at_start = skewed.query("wave == 0").groupby("true_class")["score"].mean()
    np.testing.assert_allclose(fit.curves([0])["estimate"], at_start, rtol=0.05)
    assert fit.trait_scores(skewed)["estimate"].count() == 480 and "transformed outcome" in str(fit)


def test_the_posterior_under_a_design_is_near_the_maximum(data):
    model, design = bm.Growth(2, **LONG, covariates="risk", groups="sex"), {"weights": "weight", "psu": "site"}
    best, sampled = (model.fit(data, method, **design, **QUICK, draws=150, chains=2) for method in ("em", "nuts"))
    assert (np.abs(sampled.slopes["estimate"] - best.slopes["estimate"]) < 0.5 * best.slopes["sd"]).all()
    np.testing.assert_allclose(sampled.slopes["sd"], best.slopes["sd"], rtol=0.4)


def test_the_sensitivity_to_priors_covers_the_slopes(data):
    fit = bm.Growth(2, **LONG).fit(data, **QUICK, draws=300, chains=2)
    assert bm.sensitivity(fit, data).table.query("parameter == 'time'")["prior"].lt(0.05).tolist() == [True, True]


def test_rivals_and_elaborations():
    model = bm.Growth(3, **LONG, random=None, residual="class")
    assert [other.random for other in model.elaborations()] == ["intercept", "slope"]
    assert {rival.n_classes for rival in model.rivals()} == {1}
    shapes = {(rival.random, rival.skewed_trait, rival.family) for rival in model.rivals()}
    assert {("slope", False, "gaussian"), ("slope", True, "gaussian"), ("slope", False, "skewed")} <= shapes
    assert len(bm.Growth.grid(3, **LONG)) == 9 and len(bm.Growth.grid(3, **LONG, family="binary")) == 6


def test_the_command_writes_of_people_and_curves(data, tmp_path, capsys):
    data.to_csv(tmp_path / "visits.csv", index=False)
    options = "--outcome score --person person --time time --random slope --max-classes 2 --method em --rule bic"
    options += " --starts 10 --jobs 1 --quiet --outcomes later --adjust risk --by-class"
    assert main(["growth", str(tmp_path / "visits.csv"), *options.split(), "--out", str(tmp_path / "out")]) == 0
    assert pd.read_csv(tmp_path / "out" / "slopes.csv")["estimate"].round().tolist() == [10, 0, 14, 2]
    membership = pd.read_csv(tmp_path / "out" / "membership.csv")
    assert len(membership) == len(data) and (membership["class"] == membership["true_class"]).mean() > 0.97
    report = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "its own linear curve over time" in report and "Tests of equal slopes" in report
    assert "transition" not in capsys.readouterr().out + (tmp_path / "out" / "tables.md").read_text(encoding="utf-8")


def test_people_are_drawn_only_when_given(fit, data):
    from matplotlib.figure import Figure

    assert len(bm.plot.curves(fit, ax=Figure()).lines) == 2
    assert len(bm.plot.curves(fit, data, people=30, ax=Figure()).lines) == 32


def test_a_comparison_sets_curves_against_one_skewed_population():
    visits, search = (
        {"outcome": "score", "person": "person", "time": "time"},
        {"starts": 5, "seed": 1, "progress": False},
    )
    one = bm.simulate.trajectories(300, [1.0], [[10, 0.5]], range(4), intercept_sd=0.5, seed=1)
    one["score"] += np.random.default_rng(1).lognormal(1, 0.7, 300)[one["person"] - 1]
    two = bm.simulate.trajectories(300, [0.7, 0.3], [[10, 0], [12, 1.8]], range(4), seed=1)
    models = bm.Growth.grid(2, **visits, random="intercept")
    skewed, real = (bm.compare(models, data, "em", checks=False, **search) for data in (one, two))
    assert skewed.verdict != "classes" and skewed.best.model.n_classes == 1 and skewed.rival.model.skewed_trait
    assert (real.verdict, real.best.model.n_classes) == ("classes", 2)
    assert real.evidence["people"].sum() == pytest.approx(100)
