"""A result's parts agree with each other."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from cases import EM, QUICK

import bayesmix as bm
from bayesmix.cli import main

GSS82 = bm.datasets.load("gss82")
KINDS = {
    "Ideal": {"PURPOSE": "Good", "UNDERSTA": "Good"},
    "Believers": {"PURPOSE": "Good", "UNDERSTA": "Fair/Poor"},
    "Sceptics": {"PURPOSE": "Waste of time"},
}


@pytest.fixture(scope="module")
def fits():
    """The second and third classes trade places between these."""
    return bm.LCA(3).fit(GSS82, **EM), bm.LCA(3, priors=bm.Priors(shares=1, probabilities=1)).fit(GSS82, **QUICK)


def test_classification_counts_the_people_that_predict_does(fits):
    at_maximum, posterior = (bm.classification(fit, GSS82) for fit in fits)
    for quality, fit in zip((at_maximum, posterior), fits):
        assert quality.classes["modal_count"].tolist() == fit.predict(GSS82).value_counts().sort_index().tolist()
    assert sorted(posterior.ml_classes["modal_count"]) == sorted(at_maximum.classes["modal_count"])
    assert "by assigned class (posterior)" in repr(posterior) and "class (maximum likelihood)" in repr(posterior)
    assert "by assigned class (posterior)" not in repr(at_maximum)


def test_names_follow_what_a_class_is_like(fits):
    first, second = (fit.named(KINDS) for fit in fits)
    assert first.class_names == ("Ideal", "Believers", "Sceptics") != second.class_names
    assert fits[1].named(first).class_names == second.class_names
    for fit in (first, second):
        assert "PURPOSE = Waste of time" in fit.marks["Sceptics"] and "Class Sceptics is marked by" in repr(fit)


def test_continuous_classes_are_described_as_high_or_low():
    iris = bm.datasets.load("iris")
    length = iris.attrs["items"][2]
    fit = bm.LPA(3, iris.attrs["items"]).fit(iris, **EM).named({"Small": {length: "low"}, "Large": {length: "high"}})
    means = iris.groupby(fit.predict(iris))[length].mean()
    assert (means.idxmin(), means.idxmax()) == ("Small", "Large") and f"low {length}" in fit.marks["Small"]


def test_scale_words_are_high_or_low_and_match_in_any_spelling():
    words = np.array(["Disagree", "Neutral", "Agree"])
    data = bm.simulate.latent_classes(300, [0.7, 0.3], [[[0.7, 0.2, 0.1]] * 4, [[0.1, 0.2, 0.7]] * 4], seed=1)
    answers = pd.DataFrame(words[data.iloc[:, :4]], columns=list("abcd"))
    fit = bm.LCA(2).fit(answers, **EM).named({"For": {"a": "high"}, "Against": {"a": ["Disagree", "Neutral"]}})
    assert fit.class_names == ("Against", "For")
    shouted = pd.DataFrame(np.char.upper(words)[2 - data.iloc[:, :4]], columns=list("abcd"))
    assert bm.LCA(2).fit(shouted, **EM).named(fit).class_names == ("For", "Against")
    with pytest.raises(bm.DataError, match="No class is left"):
        fit.named({"Mixed": {"a": "high", "b": "low"}})


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ({"A": {"PURPOS": "Good"}}, "no item"),
        ({"A": {"PURPOSE": "Bad"}}, "'Bad'"),
        ({"A": {}}, "Say what 'A' is like"),
        (KINDS | {"More": {"PURPOSE": "Good"}}, "4 names for 3 classes"),
        ({name: {"PURPOSE": "Waste of time"} for name in "ABC"}, "No class is left"),
    ],
)
def test_a_wrong_description_is_named(fits, names, words):
    with pytest.raises(ValueError, match=words):
        fits[0].named(names)


def test_a_plan_takes_its_names_from_a_saved_fit(fits, tmp_path, capsys):
    fits[1].named(KINDS).save(tmp_path / "earlier.nc")
    plan = 'class_names = "earlier.nc"\n[data]\nexample = "gss82"\n[model]\nkind = "lca"\nn_classes = 3\n'
    (tmp_path / "plan.toml").write_text(plan)
    assert main(["run", str(tmp_path / "plan.toml"), "--method", "em"]) == 0
    printed = capsys.readouterr().out
    assert "Class Believers is marked by UNDERSTA = Fair/Poor" in printed and "criteria agree" not in printed


def test_loo_from_chains_that_did_not_mix_chooses_nothing():
    result = bm.compare(bm.LCA.grid(4), bm.datasets.load("carcinoma"), **QUICK)
    table = result.table.assign(ess=[900, 900, 900, 10.0], loo=[1000, 700, 650, 123.4])
    doubted = dataclasses.replace(result, table=table)
    assert doubted.picks["loo"] == "LCA(3)" and "(123.4)" in repr(doubted) and "mixed poorly" in doubted.to_markdown()
    assert "Entropy (ML)" in repr(result)
    np.testing.assert_allclose(table["posterior_smallest_class"], [fit.shares["estimate"].min() for fit in result.fits])


def test_a_class_of_those_who_do_not_know_is_named():
    rng = np.random.default_rng(1)
    answers = pd.DataFrame(rng.choice(["Yes", "No"], (300, 5)), columns=list("abcde"))
    answers = answers.mask((np.arange(300) < 60)[:, None] & (rng.random((300, 5)) < 0.9), "Don't know")
    assert any("Don't know" in problem for problem in bm.LCA(2).fit(answers, starts=5, **EM).diagnostics.problems)


def test_far_apart_classes_survive_a_covariance_each():
    data = bm.simulate.latent_profiles(300, [0.5, 0.5], [[0] * 26, [1] * 26], seed=0)
    fit = bm.LPA(2, covariance="full-varying").fit(data, **QUICK | {"draws": 500})
    assert abs((fit.predict(data) == data["true_class"]).mean() - 0.5) > 0.46
    assert ("firmer prior" in fit.diagnostics.flags) == (fit.model.priors.lkj > 2)
