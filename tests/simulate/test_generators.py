import functools

import numpy as np
import pandas as pd
import pytest
from cases import CATEGORICAL, CONTINUOUS, EM, survey

import bayesmix as bm


def test_masking_data_follow_the_design():
    data = bm.simulate.masking(30_000, 3, 10, 5, 0.2, "large", seed=1)
    np.testing.assert_allclose(data["true_class"].value_counts(normalize=True), [0.6, 0.2, 0.2], atol=0.01)
    first = data[data["true_class"] == 1]
    np.testing.assert_allclose(first["true_4"].value_counts(normalize=True), [0.8, 0.1, 0.1], atol=0.01)
    np.testing.assert_allclose(first["masking_5"].value_counts(normalize=True), 1 / 3, atol=0.015)


def test_the_chemistry_stand_in_has_the_published_moments():
    by_class = bm.simulate.chemistry(40_000, seed=1).groupby("true_class")
    np.testing.assert_allclose(
        by_class["self_efficacy"].agg(["mean", "var"]), [[0.663, 0.423], [-0.689, 0.660]], atol=0.02
    )
    np.testing.assert_allclose(by_class["exam"].mean(), [70.8, 62.5], atol=0.3)
    np.testing.assert_allclose(by_class["specifications_grading"].mean(), 0.56, atol=0.015)


def test_data_from_a_fit_give_back_its_parameters():
    model = bm.Mixed(2, CATEGORICAL, CONTINUOUS, "full-varying")
    fit = model.fit(survey(), **EM)
    data = bm.simulate.from_fit(fit, 40_000, seed=1)
    second, profile = (
        data[data["true_class"] == 2],
        fit.profiles.set_index(["class", "item", "parameter"])["estimate"],
    )
    assert (second["mood"] == "high").mean() == pytest.approx(profile[2, "mood", "high"], abs=0.015)
    assert (second["sleep"] == 2).mean() == pytest.approx(profile[2, "sleep", 2], abs=0.015)
    assert second["read"].std() == pytest.approx(profile[2, "read", "sd"], rel=0.03)
    np.testing.assert_allclose(second[CONTINUOUS].corr(), fit.idata["maximum_likelihood"]["correlation"][1], atol=0.03)


def test_prior_predictive_data_keep_the_gaps_and_covariates():
    data = survey().dropna(subset=CATEGORICAL, how="all")
    draws = bm.prior_predictive(bm.LCA(2, CATEGORICAL, covariates="age"), data, 200, seed=1)
    pd.testing.assert_frame_equal(draws.loc[3][[*CATEGORICAL, "age"]].isna(), data[[*CATEGORICAL, "age"]].isna())
    np.testing.assert_allclose(draws["mood"].value_counts(normalize=True), 1 / 3, atol=0.05)


def test_items_may_be_named_by_a_tables_columns():
    data = bm.simulate.latent_classes(10, [0.5, 0.5], [[0.1, 0.2], [0.9, 0.8]], items=pd.Index(["a", "b"]))
    assert list(data) == ["a", "b", "true_class"]


@pytest.mark.parametrize(
    "stated",
    [
        {"correlations": [[1, 0.5], [0, 1]]},
        {"correlations": [[4, 1], [1, 4]]},
        {"correlations": [[1, 2], [2, 1]]},
        {"correlations": 0.3},
        {"sds": [1, 2, 3]},
    ],
    ids=["a triangle", "covariances", "impossible", "a number", "too many"],
)
def test_spreads_that_would_be_misread_are_refused(stated):
    for simulate in (functools.partial(bm.simulate.latent_profiles, 10), bm.power):
        with pytest.raises(ValueError, match=f"{next(iter(stated))} must be"):
            simulate(shares=[0.5, 0.5], means=[[0, 0], [3, 3]], **stated)
