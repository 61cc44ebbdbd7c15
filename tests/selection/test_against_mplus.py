import numpy as np
import pytest
from cases import EM
from reference import dataset, expected
from scipy import stats

import bayesmix as bm
from bayesmix.selection.vlmr import vlmr, weighted_chi_square_tail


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
