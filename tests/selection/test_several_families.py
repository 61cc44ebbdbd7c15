"""Comparisons and fits that mix encodings, or whose classes are narrow."""

import numpy as np
import pandas as pd
from cases import EM, QUICK

import bayesmix as bm


def test_tests_and_stacking_hold_across_encodings():
    rng = np.random.default_rng(1)
    ratings = pd.DataFrame(np.digitize(rng.logistic(3 * (rng.random((300, 1)) < 0.4), size=(300, 4)), [0, 1.5, 3]))
    result = bm.compare(bm.LCA.grid(2) + bm.LCA.grid(2, ordinal=True), ratings, tests=["vlmr"], **QUICK)
    table = result.table
    assert result.picks["vlmr_p"] == result.best.label == table.at[table["stacking"].idxmax(), "model"]
    assert table["stacking"].notna().all() and (table["loo_diff_se"] > 0).sum() == 3
    # The same people in both encodings differ far less than two unrelated totals would.
    assert table.at[1, "loo_diff_se"] < table.at[1, "loo_se"] / 2


def test_chains_keep_classes_of_large_counts():
    rng = np.random.default_rng(0)
    classes = rng.choice(3, 400, p=[0.5, 0.3, 0.2])
    counts = pd.DataFrame(rng.poisson(np.array([50_000, 51_000, 52_000])[classes, None], (400, 3)))
    shares = bm.Mixed(3, poisson=[0, 1, 2]).fit(counts, **QUICK).shares["estimate"]
    np.testing.assert_allclose(shares, np.bincount(classes) / 400, atol=0.02)


def test_a_direct_effect_on_an_item_asked_of_one_group_is_unidentified():
    data = bm.simulate.latent_classes(300, [0.5, 0.5], [[0.85] * 5, [0.15] * 5], seed=1).assign(sex=["f", "m"] * 150)
    model = bm.LCA(2, direct={"item_1": "sex"})
    assert model.fit(data, starts=5, **EM).diagnostics.identified
    data["item_1"] = data["item_1"].where(data["sex"] == "f")
    assert "'item_1'" in model.fit(data, starts=5, **EM).diagnostics.flags["unidentified"]


def test_one_correlated_t_makes_no_student_profiles():
    rng = np.random.default_rng(1)
    scores = (rng.normal(size=(400, 1)) + rng.normal(size=(400, 4))) * np.sqrt(4 / rng.chisquare(4, (400, 1)))
    models = bm.LPA.grid(2, covariance="full-varying") + bm.LPA.grid(2, covariance="diagonal-equal", family="student")
    result = bm.compare(models, pd.DataFrame(scores), starts=10, **EM)
    assert result.verdict == "one population" and result.best.model.n_classes == 1 and result.best.model.correlated
