import numpy as np
import pandas as pd
import pytest
from reference import dataset, expected
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.metrics import calinski_harabasz_score, silhouette_score

import bayesmix as bm
from bayesmix.baselines import indices
from bayesmix.baselines.gap import first_within_one_error

QUICK = {"starts": 5, "references": 4, "seed": 0, "progress": False}


@pytest.fixture
def blobs():
    points, _ = make_blobs(150, centers=8 * np.eye(3), random_state=0)
    return pd.DataFrame(points, columns=["a", "b", "c"])


def scan_reference(name, **settings):
    reference = expected(f"kmeans_{name}")
    data = dataset(name)[reference["variables"]]
    return reference, bm.scan(data, max_clusters=6, standardize=True, seed=0, n_jobs=1, **settings)


@pytest.mark.parametrize("name", ["iris", "penguins"])
def test_indices_match_r(name):
    reference, result = scan_reference(name, starts=500, references=0)
    columns = ["wss", "silhouette", "calinski_harabasz"]
    np.testing.assert_allclose(result.table[columns], pd.DataFrame(reference["fits"])[columns], rtol=1e-8)
    assert result.n == reference["n_used"]
    assert result.table["gap"].isna().all() and "gap" not in result.picks


@pytest.mark.parametrize("name", ["iris", "penguins"])
@pytest.mark.parametrize(("box", "setting"), [("pca", "squared_pca"), ("columns", "squared_box")])
def test_gap_matches_r_within_monte_carlo_error(name, box, setting):
    reference, result = scan_reference(name, references=100, gap_box=box)
    gap, se = (np.array(reference["gap"][setting][key]) for key in ("gap", "se"))
    # Both sides average 100 sets: four standard errors of the difference of the means, and of the sds.
    assert (np.abs(result.table["gap"] - gap) < 4 * se * np.sqrt(2 / 100)).all()
    np.testing.assert_allclose(result.table["gap_se"], se, rtol=4 * np.sqrt(1 / 100))
    assert first_within_one_error(gap, se) == reference["gap"][setting]["k_tibshirani"]


def test_mrpc_and_elbow_by_hand():
    wss = np.array([100.0, 50, 10, 9, 8.1])
    np.testing.assert_allclose(indices.mrpc(wss), [np.nan, 0.5 / 0.8, 0.8 / 0.1, 1, np.nan])
    assert np.nanargmax(indices.depth_below_chord(wss)) == 2


@pytest.mark.parametrize(
    ("method", "median", "metric"),
    [("kmeans", "geometric", "l2"), ("kmedians", "geometric", "l2"), ("kmedians", "coordinate", "l1")],
)
def test_finds_three_clusters_and_agrees_with_scikit_learn(blobs, method, median, metric):
    result = bm.scan(blobs, method, 7, median=median, **QUICK)
    assert result.picks == dict.fromkeys(["elbow", "mrpc", "calinski_harabasz", "silhouette", "gap"], 3)
    for row in result.table[1:].itertuples():
        labels = result.estimators[row.n_clusters].labels_
        assert row.silhouette == pytest.approx(silhouette_score(blobs, labels, metric=metric))
        assert row.calinski_harabasz == pytest.approx(calinski_harabasz_score(blobs, labels))
    np.testing.assert_array_equal(clone(result.estimators[7]).fit_predict(blobs), labels)
    assert "gap 3" in repr(result) and "<table" in result._repr_html_()


def test_gap_finds_no_clusters_in_one_cloud():
    points = np.random.default_rng(0).normal(size=(300, 4))
    assert bm.scan(points, max_clusters=4, starts=10, references=20, seed=0).picks["gap"] == 1


def test_the_maximum_rule_picks_the_largest_gap():
    _, result = scan_reference("penguins", starts=10, references=10, gap_rule="maximum")
    assert result.picks["gap"] == result.table.set_index("n_clusters")["gap"].idxmax()


@pytest.mark.parametrize("method", ["kmeans", "kmedians"])
def test_counts_equal_repeated_rows_on_any_number_of_cores(blobs, method):
    counts = np.random.default_rng(0).integers(4, size=150)
    rows = blobs.loc[blobs.index.repeat(counts)]
    counted = bm.scan(blobs.assign(n=counts), method, 4, counts="n", n_jobs=2, **QUICK)
    repeated = bm.scan(rows, method, 4, n_jobs=1, **QUICK)
    pd.testing.assert_frame_equal(counted.table, repeated.table)
    assert counted.table["silhouette"][3] == pytest.approx(silhouette_score(rows, repeated.estimators[4].labels_))


def test_sampling_weights_count_whatever_their_scale(blobs):
    weights = np.where(blobs["a"] > 4, 3, 1)
    small, large = (bm.scan(blobs, max_clusters=3, weights=weights * unit, **QUICK) for unit in (0.01, 70))
    pd.testing.assert_frame_equal(small.table, large.table)
    counted = bm.scan(blobs, max_clusters=3, counts=weights, **QUICK)
    np.testing.assert_allclose(small.table["wss"] / 150, counted.table["wss"] / weights.sum(), rtol=1e-6)


def test_large_data_is_sampled():
    points, _ = make_blobs(12_000, centers=8 * np.eye(3), random_state=0)
    result = bm.scan(points, max_clusters=4, **QUICK)
    labels = result.estimators[3].predict(points[:3000])
    assert result.table["silhouette"][2] == pytest.approx(silhouette_score(points[:3000], labels), abs=0.01)
    assert result.picks["gap"] == 3 and "random 5,000" in " ".join(repr(result).split())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["kmeans", "kmedians"])
def test_as_many_clusters_as_patterns_or_only_one(method):
    data = pd.DataFrame({"a": [0, 0, 1, 1] * 5, "b": [0, 1, 0, 1] * 5})
    assert bm.scan(data, method, 4, **QUICK).table["wss"].iloc[[0, 3]].tolist() == [10, 0]
    assert bm.scan(data, method, 1, **QUICK).picks == {"gap": 1}
    with pytest.raises(bm.DataError, match="4 different rows"):
        bm.scan(data, method, 5)
