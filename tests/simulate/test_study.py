import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import adjusted_rand_score

import bayesmix as bm
from bayesmix.simulate import studies, trials
from bayesmix.simulate.contest import METHODS

PART = {
    "n": [250],
    "n_classes": [2, 3],
    "true_items": [10],
    "masking_items": [5],
    "error": [0.1, 0.2],
    "density": ["equal"],
}
FEW = {"methods": ["lca_bic", "kmeans_ch", "oracle"], "replications": 2, "n_jobs": 1}


@pytest.fixture(scope="module")
def study():
    return bm.simulate.study(**PART, **FEW)


def test_every_method_recovers_two_clear_classes():
    rows = bm.simulate.study(**PART | {"n_classes": [2], "error": [0.1]}, methods=["all"], replications=1).rows
    assert rows["method"].tolist() == list(METHODS)
    assert rows.set_index("method")["ari"].drop(["kmeans_gap", "lca_aic", "lca_loo", "lca_waic"]).min() > 0.95


def test_anova_and_tukey_equal_sums_by_hand(study):
    means = study.rows.groupby(["method", "n_classes", "error"])["ari"].mean()
    cube = means.to_numpy().reshape(3, 2, 2)
    residual = cube
    for axis in range(3):
        residual = residual - residual.mean(axis=axis, keepdims=True)
    of_method = 4 * ((cube.mean(axis=(1, 2)) - cube.mean()) ** 2).sum()
    eta = study.anova(FEW["methods"]).at["method", "partial_eta_squared"]
    assert eta == pytest.approx(of_method / (of_method + (residual**2).sum()))
    difference = study.tukey(FEW["methods"]).set_index(["a", "b"]).at[("kmeans_ch", "oracle"), "difference"]
    assert difference == pytest.approx(np.mean(means["oracle"] - means["kmeans_ch"]))


def test_a_killed_study_resumes_with_the_same_rows(study, tmp_path, monkeypatch):
    bm.simulate.study(**PART, **FEW | {"replications": 1}, out=tmp_path)
    journal = tmp_path / trials.JOURNAL
    journal.write_bytes(journal.read_bytes()[:-40])
    contest, calls = studies.contest, []
    monkeypatch.setattr(studies, "contest", lambda *task: calls.append(task) or contest(*task))
    pd.testing.assert_frame_equal(bm.simulate.study(**PART, **FEW, out=tmp_path).rows, study.rows)
    assert len(calls) == 5
    bm.simulate.study(**PART, **FEW | {"replications": 1}, out=tmp_path, seed=2)
    assert len(calls) == 9


def test_a_generator_and_methods_of_ones_own(tmp_path):
    sizes = {"n": 200}

    def scores(gap, shares, seed):
        return bm.simulate.latent_profiles(sizes["n"], shares, [[0, 0], [gap, gap]], seed=seed)

    def halves(data, seed):
        return data["item_1"] > data["item_1"].median(), {"people": len(data), "seed": seed}

    def profiles(data, seed):
        return bm.LPA(2).fit(data, "em", starts=3, seed=seed)

    design = {"gap": [1, 8], "shares": [[0.5, 0.5], [0.8, 0.2]], "methods": [halves, profiles, "kmeans_ch"]}
    result = bm.simulate.study(scores, **design, replications=1, out=tmp_path, n_jobs=1)
    first = result.rows.iloc[0]
    data = scores(1, [0.5, 0.5], int(first["seed"]))
    assert first["ari"] == pytest.approx(adjusted_rand_score(data["true_class"], halves(data, 0)[0]))
    assert (result.rows.query("gap == 8 and method != 'halves'")["ari"] == 1).all()
    assert {"gap", "method:shares"} <= set(result.anova().index) and result.summary.at["profiles", "right_k"] == 1
    assert [ax.get_xlabel() for ax in bm.plot.study_recovery(result.rows, ax=Figure())] == ["gap", "shares"]
    journal = (tmp_path / trials.JOURNAL).read_bytes()
    pd.testing.assert_frame_equal(bm.simulate.study(scores, **design, replications=1, out=tmp_path).rows, result.rows)
    assert (tmp_path / trials.JOURNAL).read_bytes() == journal
    sizes["n"] = 50
    assert bm.simulate.study(scores, **design, replications=1, out=tmp_path, n_jobs=1).rows["people"].max() == 50


def test_one_method_needs_no_list():
    rows = bm.simulate.study(**PART, **FEW | {"methods": "oracle"}).rows
    assert set(rows["method"]) == {"oracle"}
