import numpy as np
import pandas as pd
import pytest
from cases import EM, QUICK, assert_same_posterior
from scipy import stats
from structured import GROUP_SHARES, ITEMS, YES, covers, densities, in_groups, yes_of

import bayesmix as bm
from bayesmix.fitting.pipeline import estimate

MODEL = bm.LCA(3, ITEMS, groups="sex")


@pytest.fixture(scope="module")
def fit():
    return MODEL.fit(in_groups(), **QUICK)


def test_shares_and_their_differences_hold_the_truth(fit):
    assert fit.group_shares["group"].tolist() == ["female"] * 3 + ["male"] * 3
    assert covers(fit.group_shares, GROUP_SHARES) and covers(fit.share_differences, GROUP_SHARES[0] - GROUP_SHARES[1])
    assert fit.share_differences["probability_positive"].round().tolist()[::2] == [1, 0]
    parts = in_groups()["sex"].value_counts(normalize=True).sort_index().to_numpy()
    np.testing.assert_allclose(fit.shares["estimate"], parts @ fit.group_shares["estimate"].to_numpy().reshape(2, 3))


def test_gibbs_has_the_same_posterior(fit):
    assert_same_posterior(fit, MODEL.fit(in_groups(), "gibbs", **QUICK | {"draws": 2000}))


def test_a_free_item_has_the_naive_likelihood_and_memberships():
    data = in_groups(shift=2.0)
    fit = MODEL.changed(free=["d"]).fit(data, **EM)
    shares = fit.group_shares.pivot(index="group", columns="class", values="estimate")
    joint = np.empty((len(data), 3))
    for sex, own in data.groupby("sex"):
        joint[own.index] = densities(own[ITEMS], yes_of(fit, group=sex)) * shares.loc[sex].to_numpy()
    assert fit.criteria["loglik"] == pytest.approx(np.log(joint.sum(axis=1)).sum(), abs=1e-6)
    assert fit.criteria["n_params"] == 2 * 2 + 3 * 7
    np.testing.assert_allclose(fit.predict_proba(data), joint / joint.sum(axis=1, keepdims=True), atol=1e-9)
    assert (yes_of(fit, group="male") != yes_of(fit, group="female")).any(axis=0).tolist() == [j == "d" for j in ITEMS]


@pytest.mark.parametrize("method", ["em", "nuts"])
def test_wholly_free_classes_are_aligned_by_profile_and_not_by_size(method):
    # The men's classes are in another order of size than the women's.
    data = in_groups(seed=4)
    data = data.drop(data.query("sex == 'male' and a == 0").sample(frac=0.8, random_state=0).index)
    fit = MODEL.changed(free="all").fit(data, method, **QUICK | {"draws": 1000})
    men = fit.group_shares.query("group == 'male'")["estimate"]
    assert not men.is_monotonic_decreasing and "unlike classes" not in fit.diagnostics.flags
    assert np.abs(yes_of(fit, group="male") - yes_of(fit, group="female"))[:, 1:].max() < 0.2
    assert method == "em" or fit.diagnostics.r_hat < 1.05


def test_a_group_whose_labels_switch_alone_is_relabelled():
    from bayesmix.inference.levels import permuted_in, separate_parts
    from bayesmix.inference.relabel import Labelling

    fit = MODEL.changed(free="all").fit(in_groups(), **QUICK)
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(3), (fit.params.count, 1)), axis=1)
    switched = permuted_in(fit.mixture, fit.params, separate_parts(fit.mixture)[1], orders)
    restored = Labelling(fit.mixture, fit.patterns(in_groups()), fit.point).refine(switched, fit.mixture.kinds)
    np.testing.assert_allclose(restored.packed, fit.params.packed, atol=1e-12)


def test_invariance_finds_the_item_that_differs():
    data = in_groups(shift=2.0)
    result = bm.invariance(bm.LCA(3, ITEMS).fit(data, **EM), data, "sex", progress=False)
    assert result.items.index[result.items["differs"]].tolist() == ["d"] and result.best.model.free == ("d",)
    assert result.table.index.tolist() == ["pooled", "invariant", "partly free", "free"]
    assert result.table["n_params"].tolist() == [20, 22, 25, 40] and result.table["loglik"].is_monotonic_increasing
    gain = 2 * (result.table.at["partly free", "loglik"] - result.table.at["invariant", "loglik"])
    assert result.items.at["d", "statistic"] == pytest.approx(gain, abs=0.01)
    assert result.items.at["d", "p_adjusted"] == pytest.approx(6 * stats.chi2.sf(gain, 3), rel=0.02)
    assert "groups differ" in " ".join(bm.check(result.fits["invariant"], data).problems)
    assert "groups differ" not in " ".join(bm.check(result.best, data).problems)


def test_different_shares_are_not_taken_for_different_items(fit):
    result = bm.invariance(fit, in_groups(), method="em", progress=False)
    assert not result.items["differs"].any() and result.chosen == "invariant"
    assert "The class shares differ" in result.finding


def test_a_design_never_strengthens_the_evidence_against_invariance():
    # Each stratum holds the same people twice, so the design's variance is estimated as zero.
    data = in_groups(300, shift=0.5)
    twice = pd.concat([data.assign(psu=0), data.assign(psu=1)]).assign(stratum=np.arange(600) % 30)
    plain, designed = (
        bm.invariance(MODEL.fit(twice, **own, **EM), twice, progress=False).items["p"]
        for own in ({}, {"strata": "stratum", "psu": "psu"})
    )
    assert designed.min() >= plain.min() > 0


def test_copies_of_each_person_are_no_evidence_against_invariance():
    data = in_groups(500, shift=0.5).reset_index(names="person")
    once = bm.invariance(MODEL.fit(data, **EM), data, progress=False)
    stacked = data.loc[data.index.repeat(4)]
    often = bm.invariance(MODEL.fit(stacked, psu="person", **EM), stacked, progress=False)
    np.testing.assert_allclose(often.items["likelihood_ratio"], 4 * once.items["statistic"], atol=0.02)
    np.testing.assert_allclose(often.items["p"], once.items["p"], atol=0.01)


def test_a_missing_group_is_left_out_and_an_unseen_one_refused(fit):
    data = in_groups().assign(sex=lambda own: own["sex"].mask(own.index < 7))
    assert "Column 'sex' is missing in 7 rows" in str(MODEL.fit(data, **EM).data_summary.sentences)
    assert fit.predict(data).isna().sum() == 7
    with pytest.raises(bm.DataError, match="'sex' holds the group 'other', which the fitted data did not"):
        fit.predict(data.fillna({"sex": "other"}))


@pytest.mark.parametrize(
    ("sex", "settings", "words"),
    [
        (np.arange(1600), {}, "one row for each of its 1,600 values"),
        ("female", {}, "only the group 'female'"),
        (["femal"] + ["female"] * 799 + ["male"] * 800, {}, "group 'femal' has fewer than 5"),
        (np.arange(1600) // 10, {}, "160 groups in column 'sex'.*nested_in"),
        (np.nan, {}, "missing in every row"),
        (np.where(in_groups()["a"].isna(), "x", "y"), {"free": ["a"]}, "Nobody answered 'a' in group 'x'"),
        (in_groups()["sex"], {"free": ["z"]}, "free= names 'z', which is no item"),
    ],
)
def test_a_bad_grouping_is_named(sex, settings, words):
    with pytest.raises(bm.DataError, match=words):
        MODEL.changed(**settings).fit(in_groups().assign(sex=sex), **EM)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"free": ["a"]}, "needs groups="),
        ({"groups": "sex", "nested_in": "sex"}, "two different columns"),
        ({"upper_classes": 2}, "needs nested_in="),
    ],
)
def test_settings_that_do_not_go_together(settings, words):
    with pytest.raises(ValueError, match=words):
        bm.LCA(2, ITEMS, **settings)


def test_free_items_keep_their_pairs_effects_and_fixed_values():
    data = in_groups().assign(age=np.random.default_rng(0).normal(size=1600))
    extras = {"dependent": [("a", "b")], "direct": {"c": "age"}, "fixed": {"e": {1: {1: YES[0, 4]}}}}
    fit = MODEL.changed(free=["a", "c", "e"], **extras).fit(data, **EM, starts=5)
    assert fit.associations["item_a"].tolist() == ["a (female)", "a (male)"]
    assert fit.direct_effects["item"].tolist() == ["c (female)", "c (male)"]
    assert yes_of(fit, group="male")[0, 4] == yes_of(fit, group="female")[0, 4] == YES[0, 4]
    assert fit.criteria["loglik"] > MODEL.changed(**extras).fit(data, **EM, starts=5).criteria["loglik"]


def test_invariance_leaves_out_a_declared_code_of_the_groups():
    data = in_groups(500).assign(sex=lambda own: np.where(own.index < 20, 9, 1 + (own["sex"] == "male")))
    result = bm.invariance(MODEL.changed(missing={"sex": [9]}).fit(data, **EM, starts=5), data, progress=False)
    assert {own.criteria["n"] for own in result.fits.values()} == {480}


def test_names_reach_the_fits_with_free_items():
    data = bm.simulate.wellbeing(seed=1)
    names = {"Content": {"q1": "low", "q5": "low"}, "Anxious": {"q2": "high"}, "Disengaged": {"q5": "high"}}
    fit = bm.LCA(3, data.attrs["items"]).fit(data, "em", starts=10, seed=1, progress=False).named(names)
    for own in bm.invariance(fit, data, "sex", progress=False).fits.values():
        assert own.expected_scores.query("item == 'q1'").groupby("class")["estimate"].mean().idxmax() == "Anxious"
        assert own.named(names).class_names == own.class_names


def test_invariance_runs_only_a_model_to_report_for_longer(monkeypatch):
    data, lengthened = in_groups(), {}
    fit = bm.LCA(3, ITEMS, groups="sex").fit(data, **EM, starts=5)

    def recorded(problem, settings, lengthen, **running):
        lengthened[problem.model] = lengthen
        return estimate(problem, settings, **running)

    monkeypatch.setattr("bayesmix.selection.invariance.models.estimate", recorded)
    result = bm.invariance(fit, data, progress=False)
    assert lengthened[result.best.model] and not lengthened[result.fits["pooled"].model]
    assert result.chosen != "free" and not lengthened[result.fits["free"].model]


def test_invariance_keeps_a_fit_whose_means_alone_are_free():
    data = bm.simulate.latent_profiles(300, [0.5, 0.5], [[0] * 3, [4] * 3], seed=1).iloc[:, :3]
    twice = pd.concat([data.assign(sex="female"), data.assign(sex="male")], ignore_index=True)
    fit = bm.LPA(2, list(data), groups="sex", free={"item_1": "means"}).fit(twice, **EM, starts=5)
    counts = bm.invariance(fit, twice, n_jobs=1, progress=False).table["n_params"]
    assert counts["partly free"] == counts["invariant"] + 2 == fit.criteria["n_params"]
