import numpy as np
import pandas as pd
import pytest

import bayesmix as bm

QUIET = {"seed": 0, "n_jobs": 1, "progress": False}
ITEMS_USED = {
    "kmeans": lambda data, **items: bm.KMeans(2, n_init=2, **items).fit(data).centers_.columns,
    "kmedians": lambda data, **items: bm.KMedians(2, n_init=2, **items).fit(data).centers_.columns,
    "scan": lambda data, **items: (
        bm.scan(data, max_clusters=2, starts=2, references=0, **items, **QUIET).estimators[2].centers_.columns
    ),
    "factor_cluster": lambda data, **items: (
        bm.factor_cluster(data, 1, 2, 1, bootstraps=0, **items, **QUIET).loadings.index
    ),
}


@pytest.fixture
def simulated():
    return bm.simulate.latent_profiles(100, [0.5, 0.5], [[0] * 4, [2] * 4], seed=1)


@pytest.mark.parametrize("items_used", ITEMS_USED.values(), ids=ITEMS_USED)
def test_the_true_class_is_an_item_only_if_named(items_used, simulated):
    assert list(items_used(simulated)) == simulated.attrs["items"]
    assert list(items_used(simulated, items=list(simulated))) == list(simulated)


def test_the_true_class_stays_out_of_the_users_own_imputations(simulated):
    imputed = pd.DataFrame(simulated.to_numpy(), columns=simulated.columns)
    result = bm.factor_cluster(simulated, 1, 2, [imputed], bootstraps=0, **QUIET)
    assert list(result.loadings.index) == simulated.attrs["items"]


def test_the_weights_may_be_named_as_an_item(simulated):
    fit = bm.KMeans(1, items=["true_class"]).fit(simulated, sample_weight="true_class")
    assert fit.cluster_centers_.item() == pytest.approx(np.average(simulated.true_class, weights=simulated.true_class))


def test_a_label_that_has_no_weight_still_gets_a_cluster():
    fit = bm.KMeans(2).fit(pd.DataFrame({"pet": ["cat", "dog", "emu"]}), sample_weight=[2, 1, 0])
    assert fit.centers_["pet=emu"].tolist() == [0, 0] and fit.labels_.min() == 0
