"""Models from `build`, changed by a user, and mixtures that bayesmix never saw."""

import matplotlib
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from cases import QUICK, SHARES, assert_same_posterior, simulated, z_scores
from scipy import special
from two_tests import ANSWERS, DATA, exact_moments, five_quantities

import bayesmix as bm

LONGER = QUICK | {"draws": 1000}
THREE = bm.simulate.latent_profiles(300, [0.5, 0.3, 0.2], [[0, 0], [5, 0], [0, 5]], seed=1)


@pytest.fixture(scope="module")
def validated():
    """The priors of the two tests, as the validation studies that they stand for."""
    with bm.LCA(2, priors=bm.Priors(shares=1, probabilities=1)).build(DATA) as model:
        for test, by_class in ANSWERS.items():
            positive = model["probability"][:, model.coords["answer"].index(f"{test}=pos")]
            a, b = (np.array([by_class[k][answer] for k in (1, 2)]) for answer in ("pos", "neg"))
            pm.Potential(f"{test}_study", pm.logp(pm.Beta.dist(a, b), positive).sum())
        pm.Deterministic("prevalence", model["share"][0])
    return bm.from_pymc(model, seed=1, draws=3000, target_accept=0.9)


def test_an_extension_that_identifies_the_classes_gives_the_exact_posterior(validated):
    (means, sds), draws = exact_moments(), five_quantities(validated)
    assert np.abs((draws.mean(axis=0) - means) / sds).max() < 0.15
    np.testing.assert_allclose(draws.std(axis=0), sds, rtol=0.15)
    np.testing.assert_allclose(validated.idata["posterior"]["prevalence"].to_numpy().ravel(), draws[:, 0])
    assert validated.criteria[["loglik", "n_params", "aic", "bic", "entropy"]].isna().all()
    assert np.isfinite(validated.criteria["loo"]) and validated.engine == "pymc"
    assert validated.diagnostics.identified and "identified by priors" in validated.diagnostics.flags


def test_every_later_step_takes_it(validated, tmp_path):
    matplotlib.use("Agg")
    validated.named(["infected", "clear"]).save(tmp_path / "fit.nc")
    fit, rng = bm.load(tmp_path / "fit.nc"), np.random.default_rng(0)
    assert fit.idata.identical(validated.named(["infected", "clear"]).idata) and "with changes in PyMC" in repr(fit)
    data = DATA.assign(age=rng.normal(size=len(DATA)), weight=rng.normal(size=len(DATA)))
    assert fit.membership(data).loc[0, "class"] == "infected"
    follow_ups = {
        "covariates": bm.covariates(fit, data, "age", draws=20),
        "outcomes": bm.outcomes(fit, data, "weight", draws=20),
    }
    page = bm.report(fit, tmp_path / "page.html", data=data, **follow_ups).read_text(encoding="utf-8")
    assert "The model was changed in PyMC: stool_study is added" in page and ">BIC<" not in page and ">LOO<" in page
    assert len(bm.plot.traces(fit)) == 2 and bm.sensitivity(fit, data).problems
    assert "log_prior" in fit.to_arviz(data).children


def test_an_unchanged_model_keeps_its_criteria_and_deterministics_follow_the_labels():
    model, data = bm.LCA(2), bm.datasets.load("values")
    with model.build(data) as built:
        pm.Deterministic("second", built["share"][1])
        pm.Deterministic("chances", pm.math.softmax(built["log_joint"], axis=1), dims=("person", "latent_class"))
    fit, plain = bm.from_pymc(built, **LONGER), model.fit(data, **LONGER)
    assert_same_posterior(fit, plain)
    posterior = fit.idata["posterior"]
    assert fit.criteria["bic"] == plain.criteria["bic"] and np.isfinite(fit.criteria["loo"])
    np.testing.assert_allclose(posterior["second"], posterior["share"][..., 1])
    np.testing.assert_allclose(posterior["chances"].mean(("chain", "draw")), fit.predict_proba(data).dropna())


def test_only_the_classes_that_a_change_does_not_tell_apart_are_permuted():
    with bm.LPA(3).build(THREE) as model:
        # This bites only at the real classes, nowhere near the model's initial point.
        pm.Potential("expert", -50 * pm.math.maximum(0, 4 - model["mean"][0, 1]) * (model["mean"][:, 0].max() > 4.5))
        pm.Normal("offset", model["mean"][:, 0], 1, shape=3)
    fit = bm.from_pymc(model, **QUICK)
    assert np.abs(z_scores(fit.shares, [0.2, 0.5, 0.3])).max() < 4 and fit.diagnostics.r_hat < 1.05
    sampled, posterior = fit.idata["sample_stats"]["sampled_label"], fit.idata["posterior"]
    assert (sampled[..., 0] == 1).all() and set(np.unique(sampled[..., 1])) == {2, 3}
    np.testing.assert_allclose(posterior["offset"].mean(("chain", "draw")), [0, 0, 5], atol=0.5)


def test_a_replaced_prior_equals_the_same_prior_stated():
    with bm.LPA(3).build(THREE) as model:
        masses = pm.Gamma("mass", [20, 50, 30], 1, dims="latent_class")
    fit = bm.from_pymc(pm.do(model, {"share": masses / masses.sum()}), **LONGER)
    assert_same_posterior(fit, bm.LPA(3, priors=bm.Priors(shares=[20, 50, 30])).fit(THREE, **LONGER))
    assert np.isnan(fit.criteria["bic"]) and fit.extension.changes[1:] == ["share is replaced"]


def test_a_hierarchical_prior_in_place_of_a_reported_variable_starts_from_em():
    with bm.LPA(3).build(THREE) as model:
        spread = pm.HalfNormal("between", 5)
        means = pm.Normal("centers", 0, spread, dims=("latent_class", "item"))
    fit = bm.from_pymc(pm.do(model, {"mean": means}), **QUICK)
    assert np.abs(z_scores(fit.shares, [0.5, 0.3, 0.2])).max() < 4 and fit.diagnostics.r_hat < 1.05
    np.testing.assert_allclose(fit.idata["posterior"]["centers"], fit.idata["posterior"]["mean"])
    np.testing.assert_allclose(
        fit.idata["posterior"]["centers"].mean(("chain", "draw")), [[0, 0], [5, 0], [0, 5]], atol=0.5
    )


def test_an_outcome_of_each_person_voids_loo_and_is_not_saved(tmp_path):
    model, data, truth = simulated("lca", 200)
    exam = np.random.default_rng(0).normal(10.0 * truth, 2)
    with model.build(data) as built:
        levels = pm.Normal("level", 15, 10, dims="latent_class")
        given = pm.math.log_softmax(built["log_joint"], axis=1) + pm.logp(pm.Normal.dist(levels, 2), exam[:, None])
        pm.Potential("exam", pm.math.logsumexp(given, axis=1, keepdims=False))
        pm.Deterministic("residual", exam - levels[0], dims="person")
    fit = bm.from_pymc(built, **QUICK)
    np.testing.assert_allclose(fit.idata["posterior"]["level"].mean(("chain", "draw")), [10, 20], atol=0.7)
    assert np.abs(z_scores(fit.shares, SHARES)).max() < 4 and np.isnan(fit.criteria["loo"])
    with pytest.warns(UserWarning, match="leaves out 'residual'"):
        fit.save(tmp_path / "fit.nc")
    assert {"level"} == {"level", "residual"} & set(bm.load(tmp_path / "fit.nc").idata["posterior"])


def test_other_models_are_refused():
    with pm.Model() as foreign:
        pm.Normal("y", pm.Normal("mu"), observed=[1.0])
    with pytest.raises(ValueError, match="use bayesmix.relabel"):
        bm.from_pymc(foreign)
    with pytest.raises(TypeError, match="needs a pm.Model"):
        bm.from_pymc(bm.LCA(2))
    with pytest.raises(ValueError, match="Create the new prior by name"):
        bm.from_pymc(pm.do(bm.LCA(2).build(DATA), {"share": pm.Dirichlet.dist([20, 80])}))
    with pytest.raises(ValueError, match="Replace coefficient instead"):
        bm.from_pymc(pm.do(bm.LCA(2, covariates="x").build(DATA.assign(x=np.arange(162) % 7)), {"share": [0.9, 0.1]}))
    with bm.LCA(2).build(DATA) as model:
        pm.Bernoulli("coin", 0.5)
    with pytest.raises(ValueError, match="discrete variable 'coin'"):
        bm.from_pymc(model)


@pytest.fixture(scope="module")
def switching():
    """Draws of a three-component mixture under shuffled labels, and the same in order."""
    rng = np.random.default_rng(0)
    y = rng.normal(rng.choice([-3, 4, 0], 150, p=[0.55, 0.3, 0.15]))
    mu, w = rng.normal([-3, 4, 0], 0.1, (2, 80, 3)), rng.dirichlet([110, 60, 30], (2, 80))
    joint = np.log(w)[:, :, None] - (y[:, None] - mu[:, :, None]) ** 2 / 2
    orders = rng.permuted(np.broadcast_to([0, 1, 2], mu.shape), axis=-1)

    def tree(orders):
        own = np.take_along_axis(joint, orders[:, :, None], -1)
        means = np.take_along_axis(mu, orders, -1)
        variables = {
            "mu": (("chain", "draw", "component"), means),
            "gap": (("chain", "draw", "component", "other"), means[..., None] - means[..., None, :]),
            "joint": (("chain", "draw", "row", "component"), own),
            "p": (("chain", "draw", "row", "component"), special.softmax(own, axis=-1)),
            "z": (("chain", "draw", "row"), own.argmax(axis=-1)),
        }
        return xr.DataTree.from_dict({"posterior": xr.Dataset(variables, {"chain": [0, 1], "draw": np.arange(80)})})

    return tree(orders), tree(np.sort(orders))


@pytest.mark.parametrize("given", [{"membership": "p"}, {"membership": "joint", "log": True}])
def test_relabel_restores_any_mixtures_draws(switching, given):
    shuffled, ordered = switching
    before = shuffled.copy(deep=True)
    found = bm.relabel(shuffled, class_dim=["component", "other"], labels="z", **given)
    xr.testing.assert_allclose(found["posterior"].to_dataset(), ordered["posterior"].to_dataset())
    assert shuffled.identical(before) and found["sample_stats"]["sampled_label"].dims == ("chain", "draw", "component")


def test_relabel_warns_of_what_it_cannot_permute(switching):
    posterior = switching[0]["posterior"].to_dataset().drop_vars(["z", "gap"])
    noise = (("chain", "draw"), np.random.default_rng(0).normal(size=(2, 80)))
    tree = xr.DataTree.from_dict({"posterior": posterior.assign(first=posterior["mu"][..., 0], sigma=noise)})
    with pytest.warns(UserWarning, match="^'first' changed with the labels"):
        bm.relabel(tree, "p", "component")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("q", "component"), "no variable 'q'"),
        (("p", "k"), "no dimension 'k'"),
        (("joint", "component"), "log=True"),
        (("mu", "component"), "for each row"),
    ],
)
def test_relabel_names_what_is_wrong(switching, arguments, words):
    with pytest.raises(ValueError, match=words):
        bm.relabel(switching[0], *arguments)


def test_pymc_samples_a_built_model_and_relabel_mends_its_draws():
    data = bm.datasets.load("values")
    with bm.LCA(2).build(data) as model:
        pm.Deterministic("p", pm.math.softmax(model["log_joint"], axis=1), dims=("person", "latent_class"))
        trace = pm.sample(400, tune=300, chains=4, random_seed=1, quiet=True)
    assert "log_joint" not in trace["posterior"]
    shares = bm.relabel(trace, "p")["posterior"]["share"].mean("draw")
    expected = bm.LCA(2).fit(data, seed=1, progress=False).shares["estimate"]
    np.testing.assert_allclose(shares, pd.concat([expected] * 4, axis=1).T, atol=0.03)
