"""What a fit says of the items that selection left out."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesmix as bm
from bayesmix.results.relevance import log_bayes_factor

QUIET = {"seed": 1, "starts": 10, "n_jobs": 1, "progress": False}
VERSION_1 = Path(__file__).parent / "version1"
HAS = np.array([[0, 0, 0, 0], [1, 1, 1, 1], [1, 0, 1, 0]]) - 0.5
# Twelve clear items, twelve weak ones and four masking ones.
GAPS = np.hstack([np.tile(0.8 * HAS, 3), np.tile(0.12 * HAS, 3), 0 * HAS])


@pytest.fixture(scope="module", params=["lca", "diagonal-equal", "diagonal-varying"])
def case(request):
    if request.param == "lca":
        data = bm.simulate.latent_classes(500, [0.5, 0.3, 0.2], 0.5 + GAPS, seed=1)
        return bm.LCA(3, select_items=True).fit(data, "gibbs", chains=2, draws=500, **QUIET), data
    data = bm.simulate.latent_profiles(500, [0.5, 0.3, 0.2], 2.5 * GAPS, seed=1)
    model = bm.LPA(3, covariance=request.param, select_items=True)
    return model.fit(data, chains=1, draws=500, tune=200, **QUIET), data


@pytest.mark.parametrize("df", [1, 2, 8, 400])
def test_the_bayes_factor_is_a_ratio_of_chi_square_densities(df):
    statistics = df * np.array([0.1, 1, 3])
    expected = np.mean([stats.ncx2.pdf(statistics, df, 500 * w**2) for w in (0.05, 0.1, 0.2, 0.4)], axis=0)
    found = log_bayes_factor(statistics, np.full(3, df), 500)
    np.testing.assert_allclose(found, np.log(expected / stats.chi2.pdf(statistics, df)), rtol=1e-6)
    assert np.isfinite(log_bayes_factor(np.array([0, 1e7]), np.full(2, df), 1e7)).all()


def test_weak_items_are_not_graded_strongly_against(case):
    table = case[0].relevance
    weak = table.iloc[12:24].query("not selected")
    assert (weak["bic_gain"] < -6).sum() >= 3 and not weak["evidence"].isin(["strong", "very strong"]).any()
    assert (table["evidence"].iloc[:12] == "very strong").all() and not table["selected"].iloc[24:].any()


def test_enough_people_do_give_strong_evidence_against_a_masking_item():
    data = bm.simulate.masking(20_000, 2, 6, 3, 0.1, seed=1)
    table = bm.LCA(2, select_items=True).fit(data, "em", **QUIET).relevance
    assert table["evidence"].iloc[6:].isin(["strong", "very strong"]).all() and table["selected"].sum() == 6


@pytest.mark.parametrize("weighted", [False, True])
def test_with_certain_classes_the_probability_is_that_of_the_g_test(weighted):
    data = bm.simulate.masking(400, 2, 30, 2, 0.05, seed=1).assign(w=1 + weighted * 4 * (np.arange(400) % 2))
    model = bm.LCA(2, data.attrs["items"], select_items=True)
    fit, weights = model.fit(data, "em", weights="w", **QUIET), data["w"] / data["w"].mean()
    effect, table = (weights**2).mean(), pd.crosstab(data["true_class"], data["masking_1"], weights, aggfunc="sum")
    g = stats.chi2_contingency(table, lambda_="log-likelihood").statistic / effect
    odds = stats.ncx2.pdf(g, 2, 400 / effect * np.array([0.05, 0.1, 0.2, 0.4]) ** 2).mean() / stats.chi2.pdf(g, 2)
    assert fit.relevance.at["masking_1", "probability"] == pytest.approx(odds / (1 + odds), rel=1e-3)


def test_unselected_items_get_the_intervals_of_their_true_classes(case):
    fit, data = case
    left_out = fit.relevance.query("not selected").index
    shown = fit.profiles.query("parameter in [1, 'mean']").set_index(["class", "item"])
    by_class = data.groupby("true_class")[left_out]
    means, errors = by_class.mean().stack(), by_class.sem().stack()
    shown = shown.loc[means.index]
    assert (np.abs(shown["estimate"].to_numpy() - means) < errors).all()
    np.testing.assert_allclose(shown["sd"], errors, rtol=0.3)


def test_scoring_ignores_unselected_items(case):
    fit, data = case
    left_out = fit.relevance.query("not selected").index
    shuffled = data.assign(**{name: data[name].to_numpy()[::-1] for name in left_out})
    np.testing.assert_allclose(fit.predict_proba(shuffled), fit.predict_proba(data), atol=1e-9)


def test_a_loaded_fit_has_the_same_tables(case, tmp_path):
    fit = case[0]
    fit.save(tmp_path / "fit.nc")
    loaded = bm.load(tmp_path / "fit.nc")
    assert loaded.profiles.equals(fit.profiles) and loaded.relevance.equals(fit.relevance)
    assert loaded.idata["profiles"].identical(fit.idata["profiles"])


def test_where_noise_dissolves_the_classes_there_is_no_interval():
    data = bm.simulate.latent_classes(300, [0.5, 0.3, 0.2], 0.5 + np.hstack([0.7 * HAS] * 2 + [0 * HAS] * 30), seed=1)
    fit = bm.LCA(3, select_items=True).fit(data, "gibbs", chains=1, **QUIET)
    has_interval = fit.profiles.groupby("item", sort=False)["lower"].count() > 0
    assert has_interval.equals(fit.relevance["selected"]) and "with no intervals" in " ".join(fit.caveats)


def test_without_their_own_draws_unselected_items_have_no_interval(case):
    """As in a fit that version 0.1 saved."""
    fit = case[0]
    stats = {name: own for name, own in fit.draws.stats.items() if name != "unselected"}
    former = dataclasses.replace(fit, draws=dataclasses.replace(fit.draws, stats=stats))
    has_interval = former.profiles.groupby("item", sort=False)["lower"].count() > 0
    assert has_interval.tolist() == fit.relevance["selected"].tolist()
    assert "with no intervals" in " ".join(repr(former).split())


def test_released_fits_are_graded_and_print():
    fit = bm.load(VERSION_1 / "lca.nc")
    assert fit.relevance["evidence"].notna().all() and "Item relevance" in repr(fit)
    assert "may be too narrow" in " ".join(repr(bm.load(VERSION_1 / "mixed.nc")).split())
