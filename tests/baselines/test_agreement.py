import numpy as np
import pandas as pd
import pytest
from cases import fitted, simulated
from sklearn.metrics import adjusted_rand_score

import bayesmix as bm


@pytest.fixture(scope="module")
def compared():
    _, data, truth = simulated("lca")
    methods = {
        "lca": fitted("lca"),
        "kmeans": bm.KMeans(3, random_state=0),
        "truth": truth.map({1: "z", 2: "a"}),
    }
    return data, truth, bm.agreement(methods, data)


def test_ari_equals_scikit_learn(compared):
    data, truth, result = compared
    clusters = bm.KMeans(3, random_state=0).fit(data).labels_
    assert result.ari.at["lca", "truth"] == pytest.approx(adjusted_rand_score(fitted("lca").predict(data), truth))
    assert result.ari.at["truth", "kmeans"] == pytest.approx(adjusted_rand_score(truth, clusters))


def test_the_interval_holds_the_ari_of_the_true_classes(compared):
    result = compared[2]
    interval = result.intervals.set_index(["a", "b"]).loc["lca", "kmeans"]
    assert abs(interval["estimate"] - result.ari.at["truth", "kmeans"]) < 3 * interval["sd"] < 0.1


def test_cross_tables_are_aligned_and_labelled(compared):
    data, truth, result = compared
    table = result.crosstab("lca", "truth")
    assert table.columns.tolist() == ["z", "a"]
    np.testing.assert_array_equal(table, pd.crosstab(fitted("lca").predict(data), truth))
    both = result.tables["lca", "truth"]
    np.testing.assert_allclose(both["% of row"].sum(axis=1), 100)
    np.testing.assert_allclose(both["% of column"].sum(), 100)


def test_disagreements_list_the_people_off_the_diagonal(compared):
    data, truth, result = compared
    people = result.disagreements("lca", "truth")
    assert people.index.equals(data.index[fitted("lca").predict(data) != truth])
    np.testing.assert_allclose(people["lca probability_1"], fitted("lca").predict_proba(data).loc[people.index, 1])


def test_labels_are_matched_by_index_and_blanks_leave_their_pairs():
    labels = pd.Series([-1, -1, 1, 1, None], index=list("abcde"))
    assert bm.agreement({"a": labels, "b": labels[::-1], "c": [5, 5, 6, 6, 5]}).ari.eq(1).all(axis=None)
    with pytest.raises(bm.DataError, match="5 labels"):
        bm.agreement({"a": labels, "b": [1, 2]})


def test_an_estimator_that_takes_no_weights_is_refused_under_them():
    data = bm.datasets.load("carcinoma")
    with pytest.raises(bm.DataError, match="LatentClasses takes no counts or weights"):
        bm.agreement({"lca": bm.LatentClasses(), "first": "A"}, data, weights=np.linspace(1, 2, len(data)))
