import arviz as az
import numpy as np
import pandas as pd
import pytest
from cases import EM, QUICK, fitted, naive_log_joint, point_of, simulated
from scipy import special

import bayesmix as bm
from bayesmix.inference.draws import Draws
from bayesmix.inference.em import maximise
from bayesmix.results import predictive
from bayesmix.results.diagnostics import diagnose


@pytest.mark.parametrize("family", ["lca", "full-varying"])
def test_loo_and_waic_equal_arviz_and_the_definition(family):
    fit, data = fitted(family), simulated(family)[1]
    tree = fit.to_arviz(data)
    theirs = az.loo(tree, reff=fit.diagnostics.relative_ess)
    ours = fit.criteria[["loo", "loo_se", "p_loo", "pareto_k"]]
    np.testing.assert_allclose(ours, [-2 * theirs.elpd, 2 * theirs.se, theirs.p, theirs.pareto_k.max()], rtol=1e-7)
    assert fit.criteria["loo"] == pytest.approx(-2 * az.loo(tree).elpd, abs=0.05)
    pointwise = tree["log_likelihood"]["answers"].to_numpy().reshape(-1, int(fit.criteria["n"]))
    elpd = special.logsumexp(pointwise, axis=0, b=1 / len(pointwise)) - pointwise.var(axis=0, ddof=1)
    assert fit.criteria["waic"] == pytest.approx(-2 * elpd.sum())


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_variational_loo_is_corrected_as_in_arviz():
    data = simulated("diagonal-equal")[1]
    fit = bm.LPA(1).fit(data, "raw_fullrank_advi", seed=1)
    tree = fit.to_arviz(data)
    theirs = az.loo_approximate_posterior(tree, tree["sample_stats"]["lp"], tree["sample_stats"]["log_q"])
    assert fit.criteria["loo"] == pytest.approx(-2 * theirs.elpd, abs=1e-6)


def test_subsampled_loo_is_within_its_stated_error(monkeypatch):
    fit, data = fitted("full-varying"), simulated("full-varying")[1]
    monkeypatch.setattr(predictive, "EXACT_UP_TO", 500)
    monkeypatch.setattr(predictive, "SUBSAMPLE", 300)
    totals = pd.DataFrame(
        predictive.predictive(fit.mixture, fit.patterns(data), fit.draws, 1, seed).totals for seed in range(40)
    )
    assert totals["loo"].mean() == pytest.approx(fit.criteria["loo"], abs=3 * totals["loo"].sem())
    assert totals["loo_subsample_se"].mean() == pytest.approx(totals["loo"].std(), rel=0.35)


def test_membership_is_the_posterior_of_bayes_rule():
    data = simulated("lca")[1]
    fit = bm.LCA(2).fit(data, "gibbs", **QUICK | {"draws": 25})
    people, posterior = data.head(6).set_axis(list("aabcde")), fit.idata["posterior"].to_dataset()
    draws = (point_of(posterior.isel(chain=chain, draw=draw)) for chain in range(2) for draw in range(25))
    naive = special.softmax([naive_log_joint(point, people, list(data), []) for point in draws], axis=-1)
    membership = fit.membership(people[people.columns[::-1]].assign(other="ignored"))
    assert membership.index.equals(people.index)
    np.testing.assert_allclose(fit.predict_proba(people), naive.mean(axis=0))
    np.testing.assert_allclose(membership[["lower_2", "upper_2"]].T, np.quantile(naive[..., 1], [0.025, 0.975], axis=0))
    np.testing.assert_allclose(membership["probability"], naive.mean(axis=0).max(axis=1))
    assert (
        membership["class"].tolist() == fit.predict(people).tolist() == (naive.mean(axis=0).argmax(axis=1) + 1).tolist()
    )


def test_scoring_names_an_unseen_category_and_a_lost_column():
    data = bm.datasets.load("gss82")
    fit = bm.LCA(2).fit(data, **EM)
    with pytest.raises(bm.DataError, match="'PURPOSE' holds 'Splendid'"):
        fit.predict(data.assign(PURPOSE="Splendid"))
    with pytest.raises(bm.DataError, match="no column 'ACCURACY'"):
        fit.predict(data.drop(columns="ACCURACY"))


def test_names_reach_every_table_and_stay_text():
    fit, data = fitted("lca").named({2: "<b>high</b>"}), simulated("lca")[1]
    names = ["1", "<b>high</b>"]
    assert fit.shares.index.tolist() == fit.predict_proba(data).columns.tolist() == names
    assert (
        set(fit.predict(data))
        == set(fit.profiles["class"])
        == set(fit.idata["posterior"]["latent_class"].values)
        == set(names)
    )
    assert "<b>" not in fit._repr_html_() and "<b>high</b>" in repr(fit)


def test_a_weakly_identified_posterior_is_reported():
    model = bm.LCA(3, priors=bm.Priors(shares=1, probabilities=1))
    flags = {name: model.fit(bm.datasets.load(name), seed=1).diagnostics.flags for name in ("gss82", "carcinoma")}
    assert "far from ML" in flags["gss82"] and flags["carcinoma"] == {}


def test_the_default_priors_keep_weakly_identified_shares_near_the_maximum():
    shares = bm.LCA(3).fit(bm.datasets.load("gss82"), seed=1).shares["estimate"]
    np.testing.assert_allclose(shares, [0.621, 0.207, 0.172], atol=0.05)


def test_an_empty_class_is_reported():
    data = bm.simulate.latent_profiles(200, [0.5, 0.5], [[0] * 4, [5] * 4], seed=1).drop(columns="true_class")
    assert "empty class" in bm.LPA(5).fit(data, **QUICK).diagnostics.flags


def test_chains_in_different_modes_and_divergences_are_reported():
    fit, data = fitted("lca"), simulated("lca")[1]
    sample = fit.patterns(data)
    stats = fit.draws.stats | {
        "lp": fit.draws.stats["lp"] - [[0], [50]],
        "diverging": np.arange(600).reshape(2, -1) < 9,
    }
    diagnostics = diagnose(
        maximise(fit.mixture, sample, starts=5, seed=1), sample, Draws(fit.draws.params, stats), True, None
    )
    assert {"modes", "divergences"} <= diagnostics.flags.keys() and not diagnostics.converged
    assert "modes" not in fit.diagnostics.flags


@pytest.mark.parametrize("analysis", ["check", "classification", "sensitivity", "invariance", "holdout"])
def test_an_analysis_says_that_it_needs_a_fit(analysis):
    with pytest.raises(TypeError, match=f"{analysis} needs a fit, not this LCA"):
        getattr(bm, analysis)(bm.LCA(2), bm.datasets.load("carcinoma"))
