import dataclasses
import json

import pandas as pd
import pytest
from reference import dataset

import bayesmix as bm
from bayesmix.models import model_from_dict


def test_a_model_is_immutable_and_prints_its_priors():
    model = bm.LPA(3, ["a", "b"], "full-varying", priors=bm.Priors(lkj=4))
    assert all(
        words in repr(model) for words in ("LPA(3, full-varying) of 'a', 'b'", "MvNormal", "LKJ(4)", "Dirichlet(2)")
    )
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.n_classes = 2


def test_grids():
    assert [model.n_classes for model in bm.LCA.grid(3)] == [1, 2, 3]
    assert len(set(bm.LPA.grid(6, items=["a", "b"]))) == 24 and len(bm.LPA.grid(6, items=["a"])) == 12
    assert {model.covariance for model in bm.LPA.grid(2, covariance="full-equal")} == {"full-equal"}
    assert bm.LPA.grid(2, ["a", "b"], "full-equal") == [bm.LPA(k, ["a", "b"], "full-equal") for k in (1, 2)]
    assert {model.covariance for model in bm.LPA.grid(2, select_items=True)} == {
        "diagonal-equal",
        "diagonal-varying",
    }


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: bm.LCA(0), "n_classes must be a whole number from 1 to 100"),
        (lambda: bm.LCA(2.5), "whole number"),
        (lambda: bm.LPA(2, covariance="VVV"), "'diagonal-equal', 'diagonal-varying'"),
        (lambda: bm.LPA(2, covariance="full-equal", select_items=True), "or diagonal Gaussian"),
        (lambda: bm.Mixed(2, ["a"], ["a"]), "'a' more than once"),
        (lambda: bm.Regression(2, "y ~ x", priors=bm.Priors(answers={"y": {1: {0: 5}}})), "answers=. does not apply"),
        (lambda: bm.Priors(lkj=0), "positive"),
    ],
)
def test_bad_settings_are_refused(make, words):
    with pytest.raises(ValueError, match=words):
        make()


@pytest.mark.parametrize("name", ["carcinoma", "cheating", "gss82", "values"])
def test_bundled_tables_are_the_published_ones(name):
    ours, theirs = (table.value_counts(dropna=False).sort_index() for table in (bm.datasets.load(name), dataset(name)))
    pd.testing.assert_series_equal(ours, theirs)


def test_every_public_name_resolves():
    assert all(callable(getattr(bm, name)) or name in ("datasets", "plot", "simulate") for name in dir(bm))


def test_one_continuous_item_has_no_correlations_to_compare():
    data = bm.datasets.load("iris")
    result = bm.compare(bm.Mixed.grid(2, continuous=[data.columns[2]]), data, "em", seed=1, starts=5, progress=False)
    assert result.table["covariance"].tolist() == ["diagonal-equal"] * 2 + ["diagonal-varying"] * 2
    assert result.verdict == "classes"


def test_none_names_no_items_of_a_mixed_model():
    assert bm.Mixed(2, categorical=None, continuous=["a", "b"]) == bm.Mixed(2, continuous=["a", "b"])


def test_an_lta_takes_other_waves():
    waves = [["a1", "b1"], ["a2", "b2"], ["a3", "b3"]]
    later = bm.LTA(2, waves=waves[1:], ordinal=True)
    assert bm.LTA(2, waves=waves, ordinal=True).changed(waves=waves[1:]) == later
    long = bm.LTA(2, ["a", "b"], person="id", time="wave", ordinal=True)
    assert long.changed(waves=waves[1:], person=None, time=None) == later


def test_free_by_needs_free_items_except_in_the_copy_that_invariance_tests():
    design = {"waves": [["a1", "b1"], ["a2", "b2"]], "groups": "sex", "free_by": "group"}
    with pytest.raises(ValueError, match="free_by= says what the items in free= differ by"):
        bm.LTA(2, **design)
    invariant = bm.LTA(2, free="all", **design).changed(free=())
    assert model_from_dict(json.loads(json.dumps(invariant.to_dict()))).free_by == invariant.free_by == ("group",)
