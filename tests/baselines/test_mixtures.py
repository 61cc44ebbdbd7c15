"""The mixtures as scikit-learn estimators, and the tables of other libraries."""

import numpy as np
import pandas as pd
import pyarrow
import pytest
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from structured import ITEMS, densities, in_groups

import bayesmix as bm

QUICK = {"n_init": 2, "random_state": 1}


@pytest.mark.parametrize("estimator", [bm.LatentClasses, bm.LatentProfiles])
def test_passes_scikit_learns_checks(estimator):
    results = check_estimator(estimator(n_init=1, method="em"), on_skip=None, on_fail=None)
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []


def test_held_out_scores_in_a_pipeline_are_those_of_scikit_learns_mixture():
    data = bm.simulate.latent_profiles(300, [0.6, 0.4], [[0, 0], [4, 30]], [1, 10], seed=1).drop(columns="true_class")
    pair = (
        bm.LatentProfiles(2, "diagonal-varying", method="em", **QUICK),
        GaussianMixture(2, covariance_type="diag", tol=1e-9, random_state=1),
    )
    ours, theirs = (cross_val_score(make_pipeline(StandardScaler(), last), data, cv=2) for last in pair)
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_a_grid_search_finds_the_classes_and_scores_by_the_posterior():
    data = in_groups()[ITEMS]
    search = GridSearchCV(bm.LatentClasses(**QUICK), {"n_classes": [1, 2, 3]}, cv=KFold(2)).fit(data)
    best, new = search.best_estimator_, data[:5].assign(a=[1, 0, np.nan, 7, 1])
    assert search.best_params_ == {"n_classes": 3}
    points = best.result_.params
    known = new.replace(7, np.nan)
    joint = [
        densities(known, yes) @ share
        for yes, share in zip(best.result_.mixture.profile(points)[1][..., 1::2], points["share"])
    ]
    np.testing.assert_allclose(best.score_samples(new), np.log(np.mean(joint, axis=0)))
    np.testing.assert_array_equal(best.predict(new.to_numpy()), best.result_.predict(known) - 1)


def test_the_score_of_medians_is_minus_the_distance_to_them():
    data = bm.datasets.load("iris").drop(columns="species")
    fit, new = bm.KMedians(3, **QUICK).fit(data[::2]), data[1::2].to_numpy()
    distances = np.linalg.norm(new[:, None] - fit.cluster_centers_, axis=-1).min(axis=1)
    assert fit.score(new) == pytest.approx(-distances.sum())


def test_an_arrow_table_is_read_as_the_dataframe_is():
    data = in_groups(300).assign(
        a=lambda table: table["a"].map({0: "No", 1: "Yes"}), b=lambda table: table["b"].astype("Int8")
    )
    table = pyarrow.Table.from_pandas(data).replace_schema_metadata()
    fit, same = (bm.LCA(2, groups="sex").fit(given, "em", seed=1, starts=3) for given in (data, table))
    pd.testing.assert_frame_equal(same.profiles, fit.profiles)
    pd.testing.assert_frame_equal(fit.membership(table), fit.membership(data))
    for estimator in (bm.KMeans(2, items=ITEMS, **QUICK), bm.LatentClasses(items=ITEMS, method="em", **QUICK)):
        np.testing.assert_array_equal(estimator.fit(table).predict(data), estimator.fit(data).predict(table))
