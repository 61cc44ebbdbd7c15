"""What both analyses promise about any fit, any labels and any table."""

import dataclasses
import functools
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import bayesmix as bm

pytestmark = pytest.mark.filterwarnings("error")
QUIET = {"seed": 1, "n_jobs": 1, "progress": False}
NUMBERS = ["estimate", "sd", "lower", "upper"]


@pytest.fixture(params=["covariates", "outcomes"])
def analyse(request):
    kind = {"kind": "continuous"} if request.param == "outcomes" else {}
    return functools.partial(getattr(bm, request.param), draws=40, n_jobs=1, **kind)


@pytest.fixture(scope="module")
def gss82():
    data = bm.datasets.load("gss82")
    return data.assign(x=np.random.default_rng(0).normal(size=len(data)))


@pytest.fixture(scope="module")
def weak_fit(gss82):
    return bm.LCA(3, gss82.attrs["items"]).fit(gss82, "gibbs", chains=2, draws=100, starts=10, **QUIET)


def assert_same(first, second):
    np.testing.assert_allclose(first.table[NUMBERS], second.table[NUMBERS], rtol=1e-6)
    assert (first.n, first.n_dropped) == (second.n, second.n_dropped)


def assert_close(result, reference):
    assert ((result.table["estimate"] - reference.table["estimate"]).abs() < reference.table["sd"]).all()
    np.testing.assert_allclose(result.table["sd"], reference.table["sd"], rtol=0.5)


@pytest.fixture(scope="module", params=["gibbs", "raw_advi", "one-step", "one-step em"])
def other_fit(request, cheating_model, cheating):
    if request.param.startswith("one-step"):
        model = dataclasses.replace(cheating_model, covariates="GPA")
        return model.fit(cheating, "em" if "em" in request.param else "nuts", **QUIET)
    return cheating_model.fit(cheating, request.param, **QUIET)


def test_every_kind_of_fit_gives_nearly_the_same(analyse, other_fit, cheating_fit, cheating):
    result = analyse(other_fit, cheating, "GPA")
    assert_close(result, analyse(cheating_fit, cheating, "GPA"))
    assert any("ADVI" in problem for problem in result.problems) == (other_fit.method == "raw_advi")


@pytest.mark.parametrize("options", [{}, {"correction": "none"}])
def test_every_problem_of_the_fit_is_passed_on(analyse, weak_fit, gss82, options):
    result = analyse(weak_fit, gss82, "x", **options)
    assert {"ess", "r-hat"} <= weak_fit.diagnostics.flags.keys()
    for problem in weak_fit.diagnostics.problems:
        assert f"Inherited from the fit: {problem}" in result.problems
        assert problem in " ".join(repr(result).split())


def test_a_problem_that_is_no_failure_to_converge_is_passed_on(analyse, cheating_fit, cheating):
    flagged = dataclasses.replace(cheating_fit.diagnostics, flags={"far from ML": "The posterior is far."})
    assert flagged.converged and flagged.identified and not flagged.degenerate
    result = analyse(dataclasses.replace(cheating_fit, diagnostics=flagged), cheating, "GPA")
    assert result.problems == ["Inherited from the fit: The posterior is far."]


def test_an_em_fit_keeps_its_classes_on_part_of_the_data(analyse, cheating_em, cheating_fit, cheating):
    part = cheating[(cheating["GPA"] <= 2) | (np.arange(len(cheating)) % 2 == 0)]
    assert_close(analyse(cheating_em, part, "GPA"), analyse(cheating_fit, part, "GPA"))


@pytest.mark.parametrize("name", ["cheating_fit", "cheating_em"])
def test_a_loaded_fit_repeats_the_result(analyse, name, cheating, tmp_path, request):
    fit = request.getfixturevalue(name)
    fit.save(tmp_path / "fit.nc")
    result = analyse(fit, cheating, "GPA")
    assert_same(analyse(bm.load(tmp_path / "fit.nc"), cheating, "GPA"), result)
    assert not analyse(fit, cheating, "GPA", seed=2).table.equals(result.table)


@pytest.mark.parametrize("options", [{}, {"correction": "none"}])
def test_names_row_order_a_duplicated_index_and_blank_rows_change_nothing(analyse, cheating_fit, cheating, options):
    blank = pd.DataFrame({"GPA": [1.0, 5.0, np.nan]})
    awkward = pd.concat([cheating, blank]).sample(frac=1, random_state=0)
    before = awkward.copy()
    result = analyse(cheating_fit.named(["honest", "<cheats>"]), awkward, "GPA", **options)
    assert_same(result, analyse(cheating_fit, cheating, "GPA", **options))
    assert result.n_unclassified == 3
    assert "<cheats>" in repr(result) and "&lt;cheats&gt;" in result._repr_html_()
    pd.testing.assert_frame_equal(awkward, before)


@pytest.mark.parametrize("options", [{}, {"correction": "none"}])
def test_the_counts_of_a_fit_equal_repeated_rows(analyse, cheating_model, cheating_em, cheating, options):
    table = cheating.value_counts(dropna=False).reset_index()
    fit = cheating_model.fit(table, "em", counts="count", **QUIET)
    assert_same(analyse(fit, table, "GPA", **options), analyse(cheating_em, cheating, "GPA", **options))
    with pytest.raises(bm.DataError, match="column 'count'.*counts="):
        analyse(fit, cheating, "GPA", **options)


def test_the_sampling_weights_of_a_fit_undo_informative_sampling(simulate):
    population = simulate(12000, seed=3)
    chance = np.where((population["y"] > 0.5) ^ (population["x"] > 0), 0.6, 0.15)
    chance = chance * np.where(population["y"] > 1, 1.6, 0.8)
    data = population.assign(w=1 / chance)[np.random.default_rng(4).random(len(chance)) < chance]
    fit = bm.LCA(2, items=list("abcde")).fit(data, "em", weights="w", **QUIET)
    for name, analysis, truth in (("x", bm.covariates, [-0.8, 1]), ("y", bm.outcomes, [0, 1])):
        analyse = functools.partial(analysis, fit, draws=40, n_jobs=1)
        weighted, ignoring = analyse(data, name), analyse(data, name, weights=np.ones(len(data)))
        assert ((weighted.table["estimate"] - truth).abs() < 3 * weighted.table["sd"]).all()
        assert ((ignoring.table["estimate"] - truth).abs() > 3 * weighted.table["sd"]).any()
        assert_same(analyse(data.assign(w=data["w"] * 1000), name), weighted)


def test_bare_weights_must_be_passed_again(analyse, cheating_model, cheating_fit, cheating):
    weights = 1.0 + np.arange(len(cheating)) % 3
    fit = cheating_model.fit(cheating, "em", weights=weights, **QUIET)
    with pytest.raises(bm.DataError, match="bare numbers.*weights="):
        analyse(fit, cheating, "GPA")
    assert analyse(fit, cheating, "GPA", weights=weights).n == 315
    assert "without the sampling weights" in analyse(cheating_fit, cheating, "GPA", weights=weights).problems[0]


def test_labels_come_from_a_clusterer_an_array_a_series_or_a_column(analyse, labelled):
    data = labelled.assign(score=labelled["score"].mask(labelled.index < 5))
    clusterer = bm.KMeans(2, items=["score"], n_init=3, random_state=0).fit(data)
    data["cluster"] = clusterer.labels_
    result = analyse(clusterer, data, "age", correction="none")
    assert (result.n, result.n_unclassified, result.classes.tolist()) == (395, 5, [0, 1])
    for source in (clusterer.labels_, data["cluster"], "cluster"):
        assert_same(analyse(source, data, "age", correction="none"), result)
        with pytest.raises(ValueError, match='correction="none"'):
            analyse(source, data, "age")
    assert "also an item" in analyse(clusterer, data, "score", correction="none").problems[0]
    with pytest.raises(bm.DataError, match="another index"):
        analyse(data["cluster"][::-1], data, "age", correction="none")
    with pytest.raises(bm.DataError, match="400 labels"):
        analyse([0, 1], data, "age", correction="none")


def test_a_class_with_nobody_left_is_reported(analyse, labelled):
    data = labelled.assign(age=labelled["age"].mask(labelled["group"] == 1))
    result = analyse("group", data, "age", correction="none")
    assert result.classes.tolist() == [0, 2] and "Class 1 has nobody" in result.problems[0]
    assert_same(analyse("group", data.dropna(), "age", correction="none"), dataclasses.replace(result, n_dropped=0))


def test_one_class_and_an_unfitted_model_are_refused(analyse, cheating_model, cheating):
    with pytest.raises(ValueError, match="one-class"):
        analyse(dataclasses.replace(cheating_model, n_classes=1).fit(cheating, "em", **QUIET), cheating, "GPA")
    with pytest.raises(TypeError, match="model.fit"):
        analyse(cheating_model, cheating, "GPA")


def test_an_item_is_named_as_a_problem(analyse, cheating_fit, cheating):
    assert "'FRAUD' is also an item" in analyse(cheating_fit, cheating, "FRAUD").problems[0]


def test_a_result_holds_no_row_and_memory_does_not_grow_with_draws(analyse, large_fit, large):
    small = analyse(large_fit, large.head(500), "x")
    tracemalloc.start()
    result = analyse(large_fit, large, "x", draws=200)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 200 * len(large) * 2 / 4
    assert abs(len(pickle.dumps(result)) - len(pickle.dumps(small))) < 500


def test_codes_that_the_fit_declared_for_a_column_are_missing_in_it(analyse):
    data = bm.simulate.latent_classes(400, [0.6, 0.4], [[0.9] * 5, [0.1] * 5], seed=1)
    items, sex = data.attrs["items"], np.resize([1, 2] * 10 + [9], len(data))
    fit = bm.LCA(2, items, groups="sex", missing={"sex": [9]}).fit(data.assign(sex=sex), "em", starts=5, **QUIET)
    coded, blank = (analyse(fit, data.assign(sex=values), "sex") for values in (sex, np.where(sex == 9, np.nan, sex)))
    assert coded.n == (sex != 9).sum()
    pd.testing.assert_frame_equal(coded.table, blank.table)
