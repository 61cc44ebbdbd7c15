import numpy as np
import pandas as pd
import pytest
from Bio.Cluster import clustercentroids, kcluster
from reference import dataset, expected
from scipy.optimize import minimize
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

import bayesmix as bm
from bayesmix.baselines import lloyd

KINDS = {
    "kmeans": lambda k, **settings: bm.KMeans(k, **settings),
    "geometric": lambda k, **settings: bm.KMedians(k, **settings),
    "coordinate": lambda k, **settings: bm.KMedians(k, "coordinate", **settings),
}
each_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


@pytest.fixture
def blobs():
    return pd.DataFrame(make_blobs(120, 3, cluster_std=2.5, random_state=0)[0], columns=["a", "b", "c"])


@each_kind
def test_passes_scikit_learns_checks(make):
    results = check_estimator(make(3, n_init=2), on_skip=None, on_fail=None)
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []


@pytest.mark.parametrize("name", ["iris", "penguins"])
def test_kmeans_matches_r_with_centres_on_the_users_scale(name):
    reference = expected(f"kmeans_{name}")
    data, items, three = dataset(name), reference["variables"], reference["fits"][2]
    fit = bm.KMeans(3, items=items, standardize=True, random_state=0).fit(data)
    assert fit.inertia_ == pytest.approx(three["wss"])
    assert np.bincount(fit.labels_[fit.labels_ >= 0]).tolist() == three["sizes"]
    z_scores = (fit.centers_ - data[items].mean()) / data[items].std()
    np.testing.assert_allclose(z_scores, three["centers"], atol=1e-8)


def test_geometric_medians_minimise_the_summed_distance(blobs):
    fit = bm.KMedians(3, random_state=0).fit(blobs)
    total = 0
    for label, center in enumerate(fit.cluster_centers_):
        members = blobs.to_numpy()[fit.labels_ == label]
        naive = minimize(lambda c, x=members: np.linalg.norm(x - c, axis=1).sum(), members.mean(axis=0))
        np.testing.assert_allclose(center, naive.x, atol=1e-4)
        total += naive.fun
    assert fit.inertia_ == pytest.approx(total)


def test_geometric_median_can_be_a_data_point():
    points = np.array([[0, 0]] * 5 + [[1, 0], [0, 1], [9, 9]])
    for seed in range(5):
        center = bm.KMedians(1, random_state=seed).fit(points).cluster_centers_
        np.testing.assert_allclose(center, [[0, 0]], atol=1e-6)


def test_coordinate_medians_match_biopython(blobs):
    points = blobs.to_numpy().copy()
    fit = bm.KMedians(3, "coordinate", random_state=0).fit(points)
    labels, error, _ = kcluster(points, 3, method="m", dist="b", initialid=fit.labels_)
    np.testing.assert_array_equal(labels, fit.labels_)
    np.testing.assert_allclose(fit.cluster_centers_, clustercentroids(points, clusterid=labels, method="m")[0])
    assert fit.inertia_ == pytest.approx(3 * error)
    starts = [np.random.default_rng(seed).permutation(120) % 3 for seed in range(20)]
    best = min(kcluster(points, 3, method="m", dist="b", initialid=start)[1] for start in starts)
    assert fit.inertia_ <= 3 * best + 1e-9


@pytest.mark.parametrize("rule", [lloyd.MEAN, lloyd.GEOMETRIC_MEDIAN, lloyd.COORDINATE_MEDIAN])
def test_an_empty_cluster_is_restarted(rule):
    points, start = np.array([[0.0], [1.0], [10.0]]), np.array([[0.0], [500.0]])
    assert lloyd.refine(points, np.ones(3), start, rule, 100, 1e-9).labels.tolist() == [0, 0, 1]


@each_kind
def test_order_units_and_cores_do_not_matter(make, blobs):
    model = make(5, n_init=1, standardize=True, random_state=3)
    labels = model.fit_predict(blobs)
    moved = (blobs * [1e-6, 1, 1e9] + [0, 1e6, 1e12]).iloc[::-1, ::-1].set_axis([0] * 120)
    with threadpool_limits(1):
        np.testing.assert_array_equal(model.fit_predict(moved)[::-1], labels)


@each_kind
def test_weights_equal_repeats_and_their_scale_moves_no_centre(make, blobs):
    counts = np.random.default_rng(0).integers(4, size=120)
    repeated = make(3, random_state=0).fit(blobs.loc[blobs.index.repeat(counts)])
    for factor in (1, 0.001):
        weighted = make(3, random_state=0).fit(blobs.assign(w=counts * factor), sample_weight="w")
        np.testing.assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, atol=1e-5)
        assert weighted.inertia_ == pytest.approx(repeated.inertia_ * factor)
        np.testing.assert_array_equal(weighted.labels_, repeated.predict(blobs))


@each_kind
def test_large_tables_finish_on_all_rows(make):
    points, truth = make_blobs(15_000, 4, centers=10 * np.eye(4), random_state=0)
    fit = make(4, n_init=5, random_state=0).fit(points)
    assert adjusted_rand_score(truth, fit.labels_) == 1
    alone = make(1, random_state=0).fit(points[fit.labels_ == 0])
    np.testing.assert_allclose(fit.cluster_centers_[0], alone.cluster_centers_[0], atol=1e-3)


@each_kind
def test_wholly_blank_rows_stay_and_move_nothing(make, blobs):
    padded = blobs.reindex(range(-5, 120))
    plain, fit = (make(3, standardize=True, random_state=0).fit(table) for table in (blobs, padded))
    assert fit.labels_.tolist() == fit.predict(padded).tolist() == [-1] * 5 + plain.labels_.tolist()
    np.testing.assert_array_equal(fit.cluster_centers_, plain.cluster_centers_)


def test_a_blank_cell_counts_as_the_mean_at_fit_time(blobs):
    holed = blobs.assign(a=blobs["a"].mask(blobs.index < 30))
    before = holed.copy()
    fit, filled = (bm.KMeans(3, random_state=0).fit(table) for table in (holed, holed.fillna(holed.mean())))
    np.testing.assert_allclose(fit.cluster_centers_, filled.cluster_centers_)
    np.testing.assert_array_equal(fit.predict(holed[:30]), filled.labels_[:30])
    pd.testing.assert_frame_equal(holed, before)


def test_ordered_labels_count_as_ranks_or_as_the_files_codes():
    scale = pd.Categorical(["low", "low", "top", "top"], ["low", "unused", "top"], ordered=True)
    data = pd.DataFrame({"q": scale})
    assert sorted(bm.KMeans(2).fit(data).centers_["q"]) == [1, 3]
    data.attrs["codes"] = {"q": {"low": 0, "unused": 2, "top": 7}}
    fit = bm.KMeans(2).fit(data)
    assert sorted(fit.centers_["q"]) == [0, 7]
    new = pd.DataFrame({"q": ["TOP", "unused", 6]})
    assert fit.centers_["q"][fit.predict(new)].tolist() == [7, 0, 7]
    data.attrs["codes"] = {"q": {"low": "l", "top": "t"}}
    assert bm.KMeans(2).fit(data).centers_.columns.tolist() == ["q=low", "q=top"]


@each_kind
@pytest.mark.parametrize("standardize", [False, True])
def test_two_unordered_labels_count_as_zero_and_one(make, standardize, blobs):
    flag = np.random.default_rng(0).integers(2, size=120)
    coded, worded = (
        make(1, standardize=standardize, random_state=0).fit(blobs.assign(q=q))
        for q in (flag, np.array(["no", "yes"])[flag])
    )
    assert worded.inertia_ == pytest.approx(coded.inertia_)
    assert worded.centers_["q=yes"][0] == pytest.approx(coded.centers_["q"][0], abs=1e-6)


def test_unordered_labels_give_shares_and_an_unseen_one_is_refused():
    fit = bm.KMeans(1).fit(pd.DataFrame({"pet": ["cat", "Cat", "cat", "dog", "None", None]}))
    assert fit.centers_.loc[0].to_dict() == pytest.approx({"pet=cat": 0.6, "pet=dog": 0.2, "pet=None": 0.2})
    with pytest.raises(bm.DataError, match="'pet' holds 'emu'"):
        fit.predict(pd.DataFrame({"pet": ["emu"]}))


def test_predict_matches_columns_by_name(blobs):
    fit = bm.KMedians(3, items=["c", "a"], random_state=0).fit(blobs)
    np.testing.assert_array_equal(fit.predict(blobs[["a", "b", "c"]].assign(note="x")), fit.labels_)
    np.testing.assert_array_equal(fit.predict(blobs[["c", "a"]].to_numpy()), fit.labels_)
    with pytest.raises(bm.DataError, match="no column 'c'"):
        fit.predict(blobs[["a", "b"]])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (range(120), "looks like an ID"),
        ([1, 2, -99] * 40, "holds -99"),
        ([f"note {i}" for i in range(120)], "free text"),
        (["1", "2", "n/a"] * 40, "'n/a' among its answers"),
        ([1, 2, np.inf] * 40, "inf"),
        (pd.date_range("2020", periods=120), "dates"),
        (4, "constant"),
        (np.nan, "empty"),
    ],
)
def test_unusable_columns_are_named(blobs, values, message):
    for analyse in (bm.KMeans(2).fit, bm.scan, bm.factor_cluster):
        with pytest.raises(bm.DataError, match=f"'extra'.*{message}"):
            analyse(blobs.assign(extra=values))


def test_a_kept_code_is_a_value(blobs):
    fit = bm.KMeans(1, keep=[-99]).fit(blobs.assign(extra=[1, 2, -99] * 40))
    assert fit.centers_["extra"][0] == pytest.approx(-32)


def test_more_clusters_than_different_rows_is_refused():
    with pytest.raises(bm.DataError, match="2 different rows"):
        bm.KMedians(3).fit([[0], [1], [1], [0]])
