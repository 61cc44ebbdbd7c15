"""Changes in PyMC that bear on single people: a replaced `log_joint`, what is refused, and what is never saved."""

import itertools

import arviz_stats
import matplotlib
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from cases import QUICK
from scipy import special, stats

import bayesmix as bm
from bayesmix.definition import following_from
from bayesmix.results.rows import as_people

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
LOADING = 1.5


@pytest.fixture(scope="module")
def ratings():
    """Two classes, and a normal effect of each person on the logit of every answer. The first row is blank."""
    rng = np.random.default_rng(3)
    logits = np.where(rng.random((400, 1)) < 0.35, 1, -1) * np.repeat([1.5, -1.5], 4) + LOADING * rng.normal(
        size=(400, 1)
    )
    data = pd.DataFrame(rng.random((400, 8)) < special.expit(logits), columns=list("abcdefgh")).astype(float)
    data.iloc[0] = np.nan
    return data


@pytest.fixture(scope="module")
def fit(ratings):
    yes = ratings.dropna().to_numpy()
    with bm.LCA(2).build(ratings) as model:
        loading = pm.HalfNormal("loading", 2)
        logits = pm.math.logit(model["probability"][:, 1::2])[..., None] + loading * NODES
        by_node = pt.tensordot(yes, logits, axes=[[1], [1]]) - pt.softplus(logits).sum(axis=1)
        log_joint = model["share"].log() + pt.logsumexp(by_node + np.log(WEIGHTS / WEIGHTS.sum()), axis=2)
    return bm.from_pymc(pm.do(model, {"log_joint": log_joint}), **QUICK)


@pytest.fixture(scope="module")
def naive_joint(fit, ratings):
    """Chains x draws x people x classes, from the draws of the parameters alone."""
    posterior, (patterns, which) = fit.idata["posterior"], np.unique(ratings.dropna(), axis=0, return_inverse=True)
    logits = special.logit(posterior["probability"].to_numpy()[..., None, :, 1::2])
    joint = 0
    for node, weight in zip(NODES, WEIGHTS / WEIGHTS.sum()):
        chances = special.expit(logits + node * posterior["loading"].to_numpy()[..., None, None, None])
        joint = joint + weight * np.where(patterns[:, None], chances, 1 - chances).prod(axis=-1)
    return (joint * posterior["share"].to_numpy()[:, :, None])[:, :, which]


def test_the_likelihood_is_the_users(fit, ratings, naive_joint):
    loading = fit.idata["posterior"]["loading"]
    assert abs(loading.mean() - LOADING) < 3 * loading.std() < 1.5
    tree = fit.to_arviz(ratings)
    np.testing.assert_allclose(tree["log_likelihood"]["answers"], np.log(naive_joint.sum(axis=-1)))
    assert "posterior_predictive" not in tree.children and "log_joint is replaced" in fit.extension.changes
    loo = arviz_stats.loo(tree)
    np.testing.assert_allclose(fit.criteria[["loo", "loo_se"]], [-2 * loo.elpd, 2 * loo.se], rtol=2e-3)
    np.testing.assert_allclose(fit.criteria[["waic", "p_loo", "p_waic"]], [-2 * loo.elpd, loo.p, loo.p], atol=0.3)
    assert fit.criteria["loo"] < bm.LCA(2).fit(ratings, **QUICK).criteria["loo"] - 20


def test_memberships_are_the_users(fit, ratings, naive_joint):
    chances = (naive_joint / naive_joint.sum(axis=-1, keepdims=True)).reshape(-1, *naive_joint.shape[2:])
    table = fit.membership(ratings)
    assert table.iloc[0].isna().all()
    np.testing.assert_allclose(fit.predict_proba(ratings)[1:], chances.mean(axis=0))
    np.testing.assert_allclose(table["upper_2"][1:], np.quantile(chances[..., 1], 0.975, axis=0))
    matplotlib.use("Agg")
    assert "399 people" in bm.plot.membership(fit, ratings).get_xlabel()


def test_what_cannot_follow_is_refused(fit, ratings, tmp_path):
    data = ratings.assign(age=np.random.default_rng(0).normal(size=len(ratings)))
    for analysis in (bm.check, bm.classification, bm.sensitivity, type(fit).outliers):
        with pytest.raises(ValueError, match="that of the model without them"):
            analysis(fit, data)
    for analysis, argument in ((bm.covariates, "age"), (bm.outcomes, "age"), (bm.plot.person, 1)):
        with pytest.raises(ValueError, match="that of the model without them"):
            analysis(fit, data, argument)
    for method, others in itertools.product((fit.predict, fit.to_arviz), (data[:50], data[::-1])):
        with pytest.raises(bm.DataError, match="only for the people that it was fitted to"):
            method(others)
    page = bm.report(fit, tmp_path / "page.html", data=data).read_text(encoding="utf-8")
    assert "There are no predictive checks" in page and "Classification quality" not in page and "k-means" not in page
    with pytest.warns(UserWarning, match="'log_joint'"):
        fit.save(tmp_path / "fit.nc")
    loaded = bm.load(tmp_path / "fit.nc")
    assert loaded.criteria["loo"] == fit.criteria["loo"] and "loading" in loaded.idata["posterior"]
    with pytest.raises(ValueError, match="are not saved"):
        loaded.predict(data)


def test_pymc_itself_follows_a_term_added_to_log_joint(ratings):
    model = bm.LCA(2).build(ratings)
    with pytest.warns(UserWarning, match="do_log_joint"):
        raised = pm.do(model, {"log_joint": model["log_joint"] + 0.5})
    before, after = (one.compile_logp(mode="FAST_COMPILE")(model.initial_point()) for one in (model, raised))
    assert after - before == pytest.approx(0.5 * 399)


def test_a_log_joint_that_ignores_the_parameters_is_refused(ratings):
    with bm.LCA(2).build(ratings) as model:
        log_joint = model["share"].log() + pm.Normal("level", shape=2) * ratings.dropna()[["a"]].to_numpy()
    with pytest.raises(ValueError, match="does not depend on 'probability_2'"):
        bm.from_pymc(pm.do(model, {"log_joint": log_joint}))


@pytest.mark.parametrize("structure", [{"nested_in": "school"}, {"groups": "sex"}, {"covariates": "sex"}, None])
def test_likelihoods_and_memberships_follow_under_every_structure(structure):
    """The built log_joint, lowered so far that its exponential is 0, must give the kernel's figures."""
    data, items = bm.simulate.wellbeing(seed=1), ["q1", "q3", "q5"]
    model = bm.LCA(2, items, **structure) if structure else bm.LTA(2, waves=[items, [f"{q}_t2" for q in items]])
    fit = model.fit(data, "em", seed=1, starts=3, n_jobs=1, progress=False)
    built, people = fit.build(data), as_people(*fit.encode(data))[0]
    known = fit.mixture.reported(fit.point) | fit.mixture.free(fit.point)
    values = {variable: known[variable.name][1] for variable in built.free_RVs}
    log_joint = built["log_joint"].eval(values, mode="FAST_COMPILE")
    log_likelihoods, memberships = following_from(fit.mixture, people, fit.params, log_joint - 2000)
    assert log_likelihoods.sum() + 2000 * len(people) == pytest.approx(fit.criteria["loglik"], abs=1e-3)
    np.testing.assert_allclose(memberships[0], fit.predict_proba(data).dropna(), atol=1e-6)


@pytest.fixture(scope="module")
def subsample():
    """An outcome, added as a Potential, and an effect for a third of the people, under their IDs."""
    data = bm.simulate.latent_classes(90, [0.6, 0.4], [[0.9] * 4, [0.1] * 4], items=list("abcd"), seed=1)
    exam = stats.norm(data["true_class"][:30]).rvs(random_state=1)
    with bm.LCA(2, list("abcd")).build(data) as model:
        model.add_coords({"patient": [f"ID-{number}" for number in range(30)], "site": ["north", "south"]})
        level, effect = pm.Normal("level", 1, 2, dims="latent_class"), pm.Normal("effect", dims="patient")
        pm.Normal("site_effect", dims="site")
        pm.Normal("unnamed", shape=7)
        chances = pm.math.log_softmax(model["log_joint"][:30], axis=1)
        pm.Potential("exam", pt.logsumexp(chances - (level + effect[:, None] - exam[:, None]) ** 2 / 2, axis=1))
        pm.Deterministic("first_effect", effect[0])
        pm.Deterministic("first_chances", chances[0], dims="latent_class")
        pm.Deterministic("gap", level[1] - level[0])
    return bm.from_pymc(model, shareable=["site"], **QUICK), data


def test_a_potential_on_some_people_leaves_their_figures_unknown(subsample, tmp_path):
    fit, data = subsample
    assert fit.criteria[["loo", "waic"]].isna().all()
    for method in (fit.predict, fit.to_arviz):
        with pytest.raises(ValueError, match="into log_joint with pm.do"):
            method(data)
    page = bm.report(fit, tmp_path / "page.html", data=data).read_text(encoding="utf-8")
    assert "There are no predictive checks" in page and ">LOO<" not in page


def test_only_what_is_known_not_to_be_of_people_is_saved(subsample, tmp_path):
    fit = subsample[0]
    assert fit.idata["posterior"]["effect"]["patient"][0] == "ID-0"
    with pytest.warns(UserWarning, match="leaves out 'effect', 'unnamed', 'first_effect', 'first_chances'"):
        fit.save(tmp_path / "fit.nc")
    loaded = bm.load(tmp_path / "fit.nc")
    assert set(loaded.draws.model_variables) - {"share", "probability", "probability_2"} == {
        "level",
        "site_effect",
        "gap",
    }
    assert loaded.extension.coords["site"] == ["north", "south"] and "ID-" not in repr(loaded.extension)
    assert b"ID-1" not in (tmp_path / "fit.nc").read_bytes()


def test_it_is_compared_person_by_person_and_gives_draws_of_membership(fit, ratings, naive_joint, tmp_path):
    plain = bm.LCA(2).fit(ratings, "gibbs", seed=1, starts=5, chains=2)
    result = bm.compare([plain, fit], ratings)
    assert result.best is fit and result.rule == "loo" and result.verdict is None and result.check is None
    assert "bic" not in result.picks and "differently" not in result.reason
    theirs = arviz_stats.compare({"plain": plain.to_arviz(ratings), "own": fit.to_arviz(ratings)}, round_to="none")
    expected = [-2 * theirs.at["plain", "elpd_diff"], 2 * theirs.at["plain", "dse"]]
    np.testing.assert_allclose(result.table.loc[0, ["loo_diff", "loo_diff_se"]].tolist(), expected, rtol=0.02)
    page = bm.report(result, tmp_path / "page.html", data=ratings).read_text("utf-8")
    assert "with changes in PyMC had the lowest LOO" in page and "shares" in bm.tables(result, data=ratings)
    with pytest.raises(ValueError, match="only LOO and WAIC"):
        bm.compare([plain, fit], ratings, rule="bic")
    chances = (naive_joint / naive_joint.sum(axis=-1, keepdims=True)).reshape(-1, *naive_joint.shape[2:])
    np.testing.assert_allclose(fit.membership_draws(ratings, len(chances))[:, 1:], chances)
