import dataclasses

import numpy as np
import pandas as pd
import pytest
from cases import EM
from reference import dataset, expected
from scipy import stats

import bayesmix as bm
from bayesmix.reporting.material import gather
from bayesmix.reporting.methods import methods
from bayesmix.selection.comparing.vlmr import vlmr, weighted_chi_square_tail


@pytest.fixture(scope="module")
def arizona():
    data = dataset("crdc_arizona")
    return (
        data,
        bm.compare(bm.LCA.grid(6), data, tests=["vlmr"], **EM),
        expected("mplus_crdc_arizona")["fits"],
    )


@pytest.mark.parametrize("k", range(2, 7))
def test_fit_and_classification(arizona, k):
    data, result, theirs = arizona[0], arizona[1], arizona[2][k - 1]
    row, quality = result.table.iloc[k - 1], bm.classification(result.fits[k - 1], data)
    np.testing.assert_allclose(
        row[["loglik", "bic", "abic"]].astype(float),
        [theirs[n] for n in ("loglik", "bic", "sabic")],
        atol=0.01,
    )
    assert row["entropy"] == pytest.approx(theirs["entropy"], abs=0.002)
    order = np.argsort(theirs["shares"])[::-1]
    np.testing.assert_allclose(
        quality.by_assigned, np.array(theirs["avg_posterior_by_modal"])[order][:, order], atol=0.003
    )
    np.testing.assert_allclose(quality.by_true, np.array(theirs["p_modal_given_class"])[order][:, order], atol=0.003)
    assert quality.classes["modal_count"].tolist() == np.array(theirs["modal_counts"])[order].tolist()
    avepp, share = np.diag(theirs["avg_posterior_by_modal"])[order[0]], max(theirs["shares"])
    assert quality.classes.at[1, "occ"] == pytest.approx(avepp / (1 - avepp) / (share / (1 - share)), rel=0.03)


@pytest.mark.parametrize("k", range(2, 6))
def test_vlmr(arizona, k):
    data, result, theirs = arizona[0], arizona[1], arizona[2][k - 1]
    ours = vlmr(result.fits[k - 2], result.fits[k - 1], result.best.patterns(data))
    np.testing.assert_allclose(
        [ours.mean, ours.sd], [theirs["vlmr"]["mean"], theirs["vlmr"]["sd"]], atol=0.002 if k < 4 else 0.05
    )
    assert result.table.at[k - 1, "vlmr_p"] == pytest.approx(theirs["vlmr"]["p"], abs=0.001)
    assert result.table.at[k - 1, "lmr_p"] == pytest.approx(theirs["lmr_adjusted"]["p"], abs=0.001)
    assert result.picks["vlmr_p"] == "LCA(4)"


def test_where_mplus_prints_a_normal_tail_the_reference_distribution_still_agrees():
    # Mplus 8.11: poLCA/c5_election.out and c6_election.out in github.com/immerse-ucsb/lca-bookdown.
    data = dataset("election")[["MORALB", "CARESB", "KNOWB", "LEADB", "DISHONB", "INTELB"]]
    four, five, six = (bm.LCA(k).fit(data, starts=100, **EM) for k in (4, 5, 6))
    lower, upper = vlmr(four, five, six.patterns(data)), vlmr(five, six, six.patterns(data))
    np.testing.assert_allclose([lower.statistic, lower.mean, lower.sd], [232.323, 21.246, 39.873], rtol=1e-3)
    np.testing.assert_allclose([upper.statistic, upper.mean, upper.sd], [107.581, 182.044, 225.680], rtol=1e-3)
    assert lower.p == pytest.approx(0.0003, abs=5e-5)
    assert stats.norm.sf(upper.statistic, upper.mean, upper.sd) == pytest.approx(0.6293, abs=5e-4)
    assert upper.p == pytest.approx(0.494, abs=0.001)


def test_vlmr_is_nan_when_estimates_run_to_infinity():
    """The classes share no answer, so one class's level and the gap between them run off together."""
    answers = np.random.default_rng(0).integers(2, size=(500, 6))
    answers[:150] += 2
    data = pd.DataFrame(answers).add_prefix("q")
    one, two = (bm.LCA(k, ordinal=True).fit(data, starts=5, **EM) for k in (1, 2))
    test = vlmr(one, two, two.patterns(data))
    assert test.statistic > 500 and np.isnan([test.p, test.adjusted_p]).all()


def test_vlmr_holds_a_class_that_always_gives_the_top_answer_on_its_boundary():
    rng = np.random.default_rng(0)
    answers = np.digitize(rng.logistic(size=(500, 6)), [-1.5, 0, 1.5])
    answers[:150] = 3
    data = pd.DataFrame(answers).add_prefix("q")
    one, two = (bm.LCA(k, ordinal=True).fit(data, starts=5, **EM) for k in (1, 2))
    test = vlmr(one, two, two.patterns(data))
    assert test.statistic > 500 and max(test.p, test.adjusted_p) < 1e-6


def test_vlmr_is_nan_at_a_saddle():
    data = bm.datasets.load("values")
    one, two = (bm.LCA(k).fit(data, **EM) for k in (1, 2))
    saddle = two.point.copy()
    saddle["probability"][:] = one.point["probability"]
    assert np.isnan(vlmr(one, dataclasses.replace(two, maximum=saddle), two.patterns(data)).p)


def test_a_skewed_reference_distribution_has_the_simulated_tail():
    weights = np.array([150, 40, 10, 1, 1, -8, -12.0])
    sums = np.random.default_rng(0).chisquare(1, (200_000, len(weights))) @ weights
    assert weighted_chi_square_tail(107, weights) == pytest.approx((sums > 107).mean(), abs=0.004)


def test_weighted_chi_square_tail():
    assert weighted_chi_square_tail(12, np.full(4, 1.5)) == pytest.approx(stats.chi2.sf(8, 4), abs=1e-6)
    assert weighted_chi_square_tail(0, np.array([1, 1, 1, -2, -2.0])) == pytest.approx(
        stats.f.sf(4 / 3, 3, 2), abs=1e-6
    )


def bootstrap_p(seed, n_jobs=1):
    data = bm.simulate.latent_classes(400, [0.6, 0.4], [[0.85] * 6, [0.2] * 6], seed=seed)
    return bm.compare(bm.LCA.grid(3), data, tests="blrt", replicates=19, starts=5, n_jobs=n_jobs, **EM).table["blrt_p"]


def test_the_bootstrap_test_finds_real_classes_and_seldom_more():
    p = np.array([bootstrap_p(seed) for seed in range(12)])
    assert np.isnan(p[:, 0]).all() and (p[:, 1] == 1 / 20).all()
    # Under the null the p values are uniform, so their mean has a standard error of 0.083.
    assert p[:, 2].mean() == pytest.approx(0.525, abs=0.25)
    np.testing.assert_array_equal(bootstrap_p(0, n_jobs=2), p[0])


def test_the_default_bootstrap_test_stops_at_the_tenth_replicate_that_is_as_large():
    data = bm.simulate.latent_classes(400, [0.6, 0.4], [[0.85] * 6, [0.2] * 6], seed=0)
    result = bm.compare(bm.LCA.grid(3), data, tests="blrt", starts=5, **EM)
    (_, significant, stopped), count = result.table["blrt_p"], int(result.table["blrt_replicates"][2])
    assert significant == 1 / 100 and 19 <= count < 99 and stopped == 10 / count
    in_full = bm.compare(bm.LCA.grid(3)[1:], data, tests="blrt", replicates=count, starts=5, **EM).table
    assert in_full["blrt_p"][1] == 11 / (count + 1)
    assert "until 10 had reached the observed ratio" in " ".join(methods(gather(result)))
