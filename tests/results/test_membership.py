"""Draws of membership, against naive sums and simulated truth; and intervals of any level."""

import dataclasses
import functools

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from structured import ITEMS, WAVES, densities, in_schools, in_waves, paths, yes_of

import bayesmix as bm
from bayesmix.cli import main
from bayesmix.data import limits

QUIET = {"seed": 1, "starts": 5, "n_jobs": 1, "progress": False}
ALONE = {"n_jobs": 1, "progress": False}
CARCINOMA = bm.datasets.load("carcinoma")
BY_REGION = {"north": 0.8, "south": 0.3}


@functools.cache
def carcinoma(method="gibbs"):
    return bm.LCA(3).fit(CARCINOMA, method, **QUIET)


def at_its_maximum(fit):
    """As a posterior with one draw, so that exact sums can be had."""
    return dataclasses.replace(fit, draws=dataclasses.replace(carcinoma().draws, params=fit.maximum.reshaped(1, 1)))


@functools.cache
def regions():
    """Overlapping classes whose shares differ by a column that the model lacks."""
    rng = np.random.default_rng(0)
    region = rng.choice(list(BY_REGION), 4000)
    is_first = rng.random(4000) < pd.Series(region).map(BY_REGION).to_numpy()
    answers = rng.random((4000, 6)) < np.where(is_first, 0.72, 0.28)[:, None]
    data = pd.DataFrame(answers * 1, columns=ITEMS).assign(region=region)
    return data, bm.LCA(2, ITEMS).fit(data, draws=250, **QUIET)


def test_draws_are_bayes_rule_under_each_draw_of_the_parameters():
    fit, data = carcinoma(), CARCINOMA.copy()
    data.iloc[3] = np.nan
    draws = fit.membership_draws(data, draws=10**6)
    assert draws.dims == ("draw", "person", "class") and draws.sizes["draw"] == 4000
    np.testing.assert_allclose(draws.mean("draw", skipna=False), fit.predict_proba(data))
    few = fit.membership_draws(CARCINOMA, draws=7)
    one = fit.params.at(int(few["draw"][3]))
    joint = one["share"] * densities(CARCINOMA.astype(int) - 1, fit.mixture.profile(one)[1][:, 1::2])
    np.testing.assert_allclose(few[3], joint / joint.sum(axis=1, keepdims=True))


def test_plausible_values_carry_both_kinds_of_uncertainty():
    fit = carcinoma().named(["sick", "clear", "disputed"])
    chances = fit.membership_draws(CARCINOMA, draws=4000).sel({"class": "disputed"}).to_numpy()
    sizes = (fit.draw_classes(CARCINOMA, draws=2000, seed=1) == "disputed").sum()
    variance = chances.sum(axis=1).var() + (chances * (1 - chances)).sum(axis=1).mean()
    assert sizes.std() == pytest.approx(np.sqrt(variance), rel=0.05) and 3.2 < sizes.std() < 3.8
    first, again, other = (fit.draw_classes(CARCINOMA, seed=seed) for seed in (1, 1, 2))
    assert first.shape == (118, 20) and first.equals(again) and not first.equals(other)


def test_each_person_of_a_counted_row_has_draws_of_their_own():
    patterns = CARCINOMA.value_counts().reset_index()
    drawn = bm.LCA(3).fit(patterns, "gibbs", counts="count", **QUIET).draw_classes(patterns, draws=1000)
    assert drawn.index.value_counts(sort=False).tolist() == patterns["count"].tolist()
    assert 3.2 < (drawn == 3).sum().std() < 3.8


def test_coclustering_is_how_often_drawn_classes_agree():
    drawn = carcinoma().draw_classes(CARCINOMA, draws=2000).to_numpy(int)
    together = carcinoma().coclustering(CARCINOMA)
    np.testing.assert_allclose(together, (drawn[:, None] == drawn).mean(axis=-1), atol=0.05)
    image = bm.plot.coclustering(carcinoma(), CARCINOMA, ax=Figure()).images[0].get_array()
    np.testing.assert_allclose(np.sort(image.ravel()), np.sort(together.to_numpy().ravel()), atol=0.05)


def test_a_persons_waves_are_drawn_together():
    data = in_waves(300)
    fit = bm.LTA(3, waves=WAVES).fit(data, "em", **QUIET)
    yes = fit.mixture.profile(fit.maximum)[1][:, 1::2]
    joint = paths(data[:30], fit.maximum["first_share"], fit.maximum["transition"], [yes] * 3)
    joint /= joint.sum(axis=(1, 2, 3), keepdims=True)
    drawn = at_its_maximum(fit).draw_classes(data[:30], draws=1500).to_numpy(int).reshape(30, 3, -1) - 1
    found = [np.bincount(np.ravel_multi_index(person, (3, 3, 3)), minlength=27) / 1500 for person in drawn]
    np.testing.assert_allclose(found, joint.reshape(30, 27), atol=0.05)
    assert fit.membership_draws(data[:30], draws=3, **ALONE).dims == ("draw", "person", "wave", "class")
    by_age = fit.shares_by(data.assign(old=data["age"] > 40), "old", draws=20, **ALONE)
    assert list(by_age)[:3] == ["old", "wave", "class"] and len(by_age) == 18


def test_a_trait_ties_the_waves_draws_together():
    rng = np.random.default_rng(0)
    logits = rng.choice([-1, 1], (300, 2)).repeat(6, axis=1) * np.tile([1.5, 0.5], 6) + 2 * rng.normal(size=(300, 1))
    data = pd.DataFrame(rng.logistic(size=logits.shape) < logits, columns=[*WAVES[0], *WAVES[1]])
    fit = bm.LTA(2, waves=WAVES[:2], traits=1).fit(data, "em", **QUIET | {"starts": 2})
    drawn = at_its_maximum(fit).draw_classes(data[:20], draws=600, **ALONE)
    np.testing.assert_allclose((drawn == 1).mean(axis=1).astype(float), fit.predict_proba(data[:20])[1], atol=0.07)


def test_a_schools_pupils_are_drawn_together():
    data = in_schools(30)
    fit = bm.LCA(3, ITEMS, nested_in="school").fit(data, "em", **QUIET)
    pair = pd.DataFrame({"school": "new", "d": [0.0, 0.0]}).reindex(columns=[*ITEMS, "school"])
    evidence, point = densities(pair[ITEMS], yes_of(fit)), fit.maximum
    joint = np.einsum("u,ua,ub,a,b->ab", point["upper_share"], point["composition"], point["composition"], *evidence)
    joint /= joint.sum()
    drawn = at_its_maximum(fit).draw_classes(pair, draws=3000).to_numpy(int)
    assert (drawn[0] == drawn[1]).mean() == pytest.approx(np.trace(joint), abs=0.025)
    assert np.trace(joint) > joint.sum(axis=0) @ joint.sum(axis=1) + 0.04
    together = at_its_maximum(fit).coclustering(pair, draws=3000)
    assert together.iloc[0, 1] == pytest.approx(np.trace(joint), abs=0.025)


@pytest.mark.parametrize("rows", [4000, 200], ids=["fitted people", "others"])
def test_refits_give_an_em_fit_the_spread_of_a_posterior(rows):
    data, exact = regions()
    draws = bm.LCA(2, ITEMS).fit(data, "em", **QUIET).membership_draws(data[:rows], draws=150, **ALONE)
    expected = exact.membership_draws(data[:rows], draws=1000)
    assert float(draws.std("draw").mean() / expected.std("draw").mean()) == pytest.approx(1, abs=0.15)
    np.testing.assert_allclose(draws.mean("draw"), expected.mean("draw"), atol=0.02)


def test_shares_by_an_outside_column_do_not_shrink():
    data, fit = regions()
    corrected, counted = (fit.shares_by(data, "region", correction=way)[::2] for way in ("two-step", "none"))
    truth = np.array(list(BY_REGION.values()))
    assert (abs(corrected["estimate"] - truth) < 3 * corrected["sd"]).all()
    assert np.ptp(counted["estimate"]) < 0.7 * np.ptp(truth)
    averaged = fit.predict_proba(data)[1].groupby(data["region"]).mean()
    np.testing.assert_allclose(counted["estimate"], averaged, atol=0.01)
    in_model = bm.LCA(2, ITEMS, groups="region").fit(data, draws=250, **QUIET)
    for table in (corrected, in_model.shares_by(data, "region")[::2]):
        np.testing.assert_allclose(table["sd"], in_model.group_shares["sd"][::2], rtol=0.25)


def test_shares_of_known_classes_have_the_beta_posterior_or_the_designs_error():
    rng = np.random.default_rng(0)
    site = np.arange(600) // 15
    is_first = rng.random(600) < rng.beta(3, 2, 40)[site]
    data = pd.DataFrame(is_first[:, None] ^ (rng.random((600, 12)) < 0.01)).astype(int)
    model, data = bm.LCA(2, list(data)), data.assign(everyone="all", site=site + 1, w=rng.uniform(0.5, 2, 600))
    plain = model.fit(data, draws=100, **QUIET).shares_by(data, "everyone", draws=2000, level=0.8).iloc[0]
    beta = stats.beta(is_first.sum() + 0.5, (~is_first).sum() + 0.5)
    assert [plain["lower"], plain["upper"], plain["n"]] == pytest.approx([*beta.interval(0.8), 600], abs=0.003)
    complex_ = model.fit(data, "em", weights="w", psu="site", **QUIET).shares_by(data, "everyone", draws=200, **ALONE)
    share = np.average(is_first, weights=data["w"])
    totals = np.bincount(site, data["w"] * (is_first - share)) / data["w"].sum()
    assert complex_.at[0, "estimate"] == pytest.approx(share, abs=0.01)
    assert complex_.at[0, "sd"] == pytest.approx(np.sqrt(40 / 39 * totals @ totals), rel=0.15)


@pytest.mark.parametrize("call", ["membership_draws", "draw_classes", "coclustering"])
def test_a_call_that_would_not_fit_in_memory_says_so(call, monkeypatch):
    fit, memory = carcinoma("em"), limits.psutil.virtual_memory()._replace(available=20_000)
    monkeypatch.setattr(limits.psutil, "virtual_memory", lambda: memory)
    with pytest.raises(bm.DataError, match="GB of memory"):
        getattr(fit, call)(CARCINOMA)


def test_intervals_follow_the_level():
    fit, (data, by_region) = carcinoma(), regions()
    bounds = np.quantile(fit.membership_draws(CARCINOMA, draws=4000).sel({"class": 2}), [0.05, 0.95], axis=0)
    np.testing.assert_allclose(fit.membership(CARCINOMA, level=0.9)[["lower_2", "upper_2"]].T, bounds)
    np.testing.assert_allclose(fit.at_level(0.5).shares["upper"], np.quantile(fit.params["share"], 0.75, axis=0))
    means = bm.LPA(1).fit(bm.datasets.load("iris").iloc[:, :1], "em", level=0.99).profiles.iloc[0]
    assert means["upper"] - means["estimate"] == pytest.approx(stats.norm.ppf(0.995) * means["sd"])
    narrow = by_region.at_level(0.5)
    predictors, outcome = bm.covariates(narrow, data, "region", draws=20), bm.outcomes(narrow, data, "region", draws=20)
    for table in (predictors.table, predictors.probabilities("region"), outcome.table, outcome.contrasts):
        np.testing.assert_allclose((table["upper"] - table["lower"]) / table["sd"], 1.35, rtol=0.1)
    text = " ".join(
        table.to_markdown() for table in bm.tables(narrow, covariates=predictors, outcomes=outcome).values()
    )
    assert "50% credible" in text and "50% interval" in text and "95%" not in text
    with pytest.raises(ValueError, match="between 0 and 1"):
        fit.membership(CARCINOMA, level=90)


def test_the_commands_give_plausible_values_and_other_levels(tmp_path):
    carcinoma().save(tmp_path / "fit.nc")
    options = ["--draws", "3", "--seed", "2", "--level", "0.5", "--out", str(tmp_path / "drawn.csv")]
    assert main(["predict", str(tmp_path / "fit.nc"), "carcinoma", *options]) == 0
    table = pd.read_csv(tmp_path / "drawn.csv")
    np.testing.assert_array_equal(table.filter(like="draw_"), carcinoma().draw_classes(CARCINOMA, 3, seed=2))
    np.testing.assert_allclose(table["lower"], carcinoma().membership(CARCINOMA, level=0.5)["lower"])
    result = bm.compare(bm.LCA.grid(2), CARCINOMA, "em", level=0.8, **QUIET)
    assert result.best.level == result[1].level == result.choose(1).best.level == 0.8
