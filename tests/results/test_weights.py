import numpy as np
import pandas as pd
import pytest
from cases import EM, QUICK, simulated

import bayesmix as bm
from bayesmix.baselines.agreement import agreement


@pytest.mark.parametrize("method", ["em", "nuts", "gibbs", "advi"])
def test_counts_equal_repeated_rows(method):
    data = bm.datasets.load("carcinoma")
    table = pd.concat([data.value_counts().reset_index(), data.head(1).assign(A=7, count=0)])
    repeated, counted = (
        bm.LCA(2).fit(data, method, **QUICK),
        bm.LCA(2).fit(table, method, counts="count", **QUICK),
    )
    np.testing.assert_array_equal(counted.params.packed, repeated.params.packed)
    assert counted.criteria.equals(repeated.criteria)
    table = table[table["count"] > 0]
    for analysis in (
        lambda *pair: bm.check(*pair, replicates=50).pairs,
        lambda *pair: bm.classification(*pair).classes,
    ):
        pd.testing.assert_frame_equal(analysis(counted, table), analysis(repeated, data))
    assert agreement({"lca": counted, "A": "A"}, table).ari.equals(agreement({"lca": repeated, "A": "A"}, data).ari)


@pytest.fixture(scope="module")
def weighted():
    model, data, truth = simulated("diagonal-equal")
    data = data.assign(w=np.where(truth == 2, 5.0, 1.0) * np.random.default_rng(0).lognormal(0, 0.7, len(data)))
    return data, model.fit(data, weights="w", **QUICK)


def test_weights_are_unchanged_by_rescaling(weighted):
    data, fit = weighted
    rescaled = bm.LPA(2).fit(data.assign(w=data["w"] * 1234.567), weights="w", **QUICK)
    np.testing.assert_array_equal(rescaled.params.packed, fit.params.packed)


def test_a_weighted_mean_has_the_design_based_standard_error(weighted):
    data = weighted[0].dropna(subset="item_1")
    weights, values = data["w"] / data["w"].sum(), data["item_1"]
    mean = weights @ values
    profile = bm.LPA(1, ["item_1"]).fit(data, weights="w", seed=1).profiles.iloc[0]
    assert profile["estimate"] == pytest.approx(mean, abs=0.02)
    assert profile["sd"] == pytest.approx(np.sqrt(weights**2 @ (values - mean) ** 2), rel=0.07)


def test_equal_weights_change_nothing():
    model, data, _ = simulated("lca")
    assert model.fit(data.assign(w=0.3), weights="w", **EM).criteria.equals(model.fit(data, **EM).criteria)


def test_analyses_honour_weights_or_refuse(weighted):
    data, fit = weighted
    assert bm.classification(fit, data).ml_classes.at[1, "model_share"] == pytest.approx(
        fit.maximum["share"][0], abs=1e-5
    )
    for analysis in (bm.sensitivity, bm.Fit.to_arviz):
        with pytest.raises(bm.DataError, match="sampling weights"):
            analysis(fit, data)
    with pytest.raises(ValueError, match="sampling weights"):
        bm.compare(bm.LPA.grid(2), data, weights="w", tests=["vlmr"])
    with pytest.raises(bm.DataError, match="no column 'w'"):
        bm.classification(fit, data.drop(columns="w"))
    with pytest.raises(bm.DataError, match="bare numbers"):
        bm.classification(bm.LPA(2, fit.model.items).fit(data, weights=np.sqrt(data["w"]), **EM), data)


@pytest.mark.parametrize(
    ("role", "value", "words"),
    [("weights", -1, "is -1"), ("weights", np.nan, "is missing"), ("counts", 1.5, "whole")],
)
def test_bad_weights_are_named(role, value, words):
    data = bm.datasets.load("values").assign(w=1.0)
    data.loc[5, "w"] = value
    with pytest.raises(bm.DataError, match=f"column 'w'.*{words}"):
        bm.LCA(2).fit(data, **{role: "w"})


def test_weights_taken_from_a_column_keep_it_out_of_the_items(weighted):
    data, fit = weighted
    again = bm.LPA(2).fit(data, weights=(data["w"] / 7).to_numpy(), **EM)
    assert again.model.items == fit.model.items and again.data_summary.sources == {"weights": "w"}


def test_an_answer_only_in_rows_outside_the_fit_is_no_error():
    data = bm.datasets.load("cheating").assign(n=1)
    for column, value in (("n", 0), ("GPA", np.nan)):
        odd = pd.concat([data, data.tail(1).assign(FRAUD=3, **{column: value})], ignore_index=True)
        fit = bm.LCA(2, covariates="GPA").fit(odd, counts="n", **EM)
        assert (fit.criteria["n"], fit.criteria["n_params"]) == (315, 10) and pd.isna(fit.predict(odd).iloc[-1])
