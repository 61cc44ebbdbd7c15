"""The default answer on data whose truth is known. Its rates are in benchmarks/study_choice.py."""

import numpy as np
import pandas as pd
import pytest
from cases import EM, QUICK, with_gaps

import bayesmix as bm
from bayesmix.cli import main
from bayesmix.reporting.material import gather
from bayesmix.reporting.methods import methods
from bayesmix.selection.choosing import pool

LOW_HALF_HIGH = np.array([[0] * 8, [1] * 4 + [0] * 4, [1] * 8])
SEARCH = {"starts": 10, **EM}


def classes(n, shares, patterns, chance, seed=1):
    return bm.simulate.latent_classes(n, shares, np.where(patterns, chance, 1 - chance), seed=seed)


def scales(n, n_items, loading=0.7, seed=1):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(loading * rng.normal(size=(n, 1)) + np.sqrt(1 - loading**2) * rng.normal(size=(n, n_items)))


def two_profiles(n=300):
    return bm.simulate.latent_profiles(n, [0.6, 0.4], [[0, 0, 0, 0], [2.5, 2.5, -2.5, 1]], seed=1)


def methods_of(result):
    return " ".join(methods(gather(result)))


@pytest.fixture(scope="module")
def continuum():
    return bm.compare(bm.LCA.grid(4), pd.DataFrame(np.digitize(scales(600, 16), [-1, 0, 1])), **SEARCH)


def test_one_trait_is_a_continuum_whose_best_model_still_has_classes(continuum):
    assert continuum.verdict == "continuum" and continuum.best.model.n_classes > 1
    assert continuum.rivals.set_index("model").at["one continuous trait (ordered answers)", "score_diff"] < -12
    assert "not kinds of people" in continuum.finding


def test_the_verdict_opens_the_printout_and_the_report_and_is_saved(continuum, tmp_path):
    opening = 'The verdict is "continuum"'
    assert repr(continuum).startswith(opening) and repr(continuum).count(opening) == 1
    page = bm.report(continuum, tmp_path / "report.html").read_text()
    assert "continuum" in page[page.index('class="lead"') :][:60] and "one continuous trait" in page
    continuum.save(tmp_path / "saved.nc")
    loaded = bm.load(tmp_path / "saved.nc")
    assert (loaded.verdict, loaded.plausible, repr(loaded)) == ("continuum", continuum.plausible, repr(continuum))
    pd.testing.assert_frame_equal(loaded.rivals, continuum.rivals)


def test_two_traits_are_a_continuum_too():
    data = 1 * (pd.concat([scales(1200, 6, 0.75), scales(1200, 6, 0.75, seed=2)], axis=1, ignore_index=True) > 0)
    result = bm.compare(bm.LCA.grid(5), data, **SEARCH)
    assert result.verdict == "continuum" and "2 continuous traits" in result.finding


def test_five_scales_make_no_classes():
    parts = [scales(1000, 4, 0.8, seed) for seed in range(5)]
    result = bm.compare(bm.LCA.grid(4), 1 * (pd.concat(parts, axis=1, ignore_index=True) > 0), **SEARCH)
    assert result.verdict != "classes"


def test_the_default_finds_classes_that_bic_misses():
    found = []
    for seed in range(8):
        data = classes(500, [0.5, 0.3, 0.2], LOW_HALF_HIGH, 0.73, seed)
        results = [bm.compare(bm.LCA.grid(4), data, rule=rule, **SEARCH) for rule in ("evidence", "bic")]
        assert results[1].best.label == results[1].picks["bic"] and 3 in results[0].plausible
        found.append([result.best.model.n_classes == 3 for result in results])
    assert np.sum(found, axis=0)[0] >= 6 > np.sum(found, axis=0)[1]


@pytest.mark.parametrize(
    ("change", "verdicts"),
    [
        # Four skewed scores seldom speak clearly against profiles.
        (lambda x: np.exp(0.3 * x), {"one population", "unclear"}),
        (lambda x: x.div(np.sqrt(np.random.default_rng(2).chisquare(5, len(x)) / 5), axis=0), {"one population"}),
    ],
    ids=["skewed", "heavy-tailed"],
)
def test_skew_and_heavy_tails_make_no_profiles(change, verdicts):
    data = with_gaps(change(scales(500, 4)), 0.05)
    result = bm.compare(bm.LPA.grid(3), data, **SEARCH)
    assert result.table.head(12).query("eligible").nsmallest(1, "bic")["n_classes"].item() > 1
    assert result.verdict in verdicts and (result.best.model.n_classes, list(result.plausible)) == (1, [1])


@pytest.mark.parametrize(
    "change", [lambda x: x.clip(0), lambda x: np.exp(x / 2), lambda x: x.assign(drinks=scales(400, 1)[0].clip(0) ** 2)]
)
def test_floors_and_skew_do_not_erase_real_profiles(change):
    result = bm.compare(bm.LPA.grid(4), change(two_profiles(400).drop(columns="true_class")), **SEARCH)
    assert (result.verdict, result.best.model.n_classes) == ("classes", 2)


@pytest.mark.parametrize("cuts", [[-1.2, -0.4, 0.4, 1.2], np.linspace(-1.5, 1.5, 12)], ids=["ratings", "short scales"])
def test_ties_and_bounds_make_no_classes(cuts):
    result = bm.compare(bm.LPA.grid(3), pd.DataFrame(np.digitize(scales(1000, 5), cuts)), **SEARCH)
    assert result.picks["bic"] != "LPA(1, full-equal)" and result.verdict != "classes"


@pytest.mark.parametrize("covariance", ["full-equal", "full-varying"])
def test_far_apart_classes_on_many_items_are_classes(covariance):
    data = bm.simulate.latent_profiles(300, [0.5, 0.5], [[0] * 26, [1] * 26], seed=2)
    result = bm.compare(bm.LPA.grid(2, covariance=covariance), data, **SEARCH)
    assert (result.verdict, result.best.label) == ("classes", f"LPA(2, {covariance})")


def test_profiles_of_many_correlated_scores_get_a_full_covariance():
    data = scales(200, 16, 0.55) + np.outer(np.arange(200) % 2, [1, -1] * 8)
    result = bm.compare(bm.LPA.grid(3, covariance=["diagonal-equal", "full-equal"]), data, **SEARCH)
    assert (result.verdict, result.best.label) == ("classes", "LPA(2, full-equal)")


def test_an_outlier_does_not_hide_classes_of_selected_items():
    data = two_profiles()
    data.iloc[0, :4] += 10
    result = bm.compare(bm.LPA.grid(3, select_items=True), data, **SEARCH)
    assert (result.verdict, result.best.model.n_classes) == ("classes", 2)


def test_a_copy_among_independent_items_is_one_population():
    data = 1 * (scales(500, 7, 0) > 0)
    data[4] = data[4].mask(np.arange(500) % 5 < 3, data[1])
    result = bm.compare(bm.LCA.grid(3), data, **SEARCH)
    assert (result.verdict, result.best.label) == ("one population", "LCA(1, 1 with 4)")


def test_a_copied_ordinal_item_gets_a_nominal_pair():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(np.digitize(rng.logistic(2.5 * (rng.random((500, 1)) < 0.4), size=(500, 6)), [-1, 0.5, 2, 3]))
    data[4] = data[4].mask(np.arange(500) % 5 < 3, data[1])
    best = bm.compare(bm.LCA.grid(4, ordinal=True), data, **SEARCH).best
    assert best.model.n_classes == 2 and best.model.categorical == (1, 4)


def test_the_order_of_weighted_rows_does_not_change_the_replicates():
    data = classes(200, [0.6, 0.4], LOW_HALF_HIGH[::2, :4], 0.8).assign(w=np.random.default_rng(2).lognormal(size=200))
    forwards, backwards = (bm.LCA(2).prepare(own, weights="w").sample for own in (data, data.iloc[::-1]))
    np.testing.assert_allclose(forwards.people()[1], backwards.people()[1])


def test_one_factor_behind_many_scores_makes_no_profiles():
    result = bm.compare(bm.LPA.grid(4, covariance="diagonal-equal"), scales(70, 25), **SEARCH)
    assert (result.verdict, result.best.model.n_classes) == ("one population", 1)


@pytest.mark.parametrize(("model", "data"), [(bm.LPA(2), scales(400, 4)), (bm.LCA(2), 1 * (scales(400, 6, 0) > 0))])
def test_a_user_who_asks_only_for_two_classes_gets_them_with_the_verdict(model, data):
    result = bm.compare([model], data, **SEARCH)
    assert (result.verdict, result.best.model.n_classes) == ("one population", 2)


@pytest.mark.parametrize("method", ["em", "gibbs"])
def test_a_copied_item_gets_a_pair_instead_of_classes(method):
    data = classes(500, [0.6, 0.4], LOW_HALF_HIGH[::2], 0.8)
    data["item_5"] = data["item_5"].mask(np.arange(500) % 5 < 3, data["item_2"])
    result = bm.compare(bm.LCA.grid(4), data, **QUICK | {"method": method})
    assert result.table.head(4)["bic"].idxmin() > 1 and result.table["recommended"].tolist() == [False] * 4 + [True]
    assert result.best.label == "LCA(2, item_2 with item_5)" and "'item_2' with 'item_5'" in result.reason
    assert result.verdict == "classes" and result.best.method == {"em": "em", "gibbs": "nuts"}[method]
    assert result.detours == ("overlap",) and "association of item_2 with item_5, the model had" in methods_of(result)


def test_dummies_of_one_question_are_named_and_fit_like_that_question():
    data = classes(500, [0.6, 0.4], LOW_HALF_HIGH[::2, :6], 0.8)
    question = np.digitize(np.random.default_rng(1).normal(0.8 * data["true_class"]), [0.7, 1.7])
    dummies = data.assign(**{name: question == c for c, name in enumerate("abc")})
    result = bm.compare(bm.LCA.grid(4), dummies, **SEARCH)
    assert "'a', 'b', 'c' never occur together, like dummies" in result.reason and result.plausible.start == 2
    as_one, two = bm.LCA(2).fit(data.assign(question=question), **EM), result.best.model.changed(n_classes=2)
    assert two.fit(dummies, **EM).criteria["loglik"] == pytest.approx(as_one.criteria["loglik"], abs=0.01)


@pytest.mark.parametrize("distance", [12, 3000])
def test_an_outlier_neither_gets_a_class_nor_hides_the_real_ones(distance):
    data = two_profiles()
    data.iloc[17, :4] += distance
    result = bm.compare(bm.LPA.grid(3, covariance=["diagonal-equal", "diagonal-varying"]), data, **QUICK)
    assert result.best.model.n_classes == 2 and result.verdict == "classes"
    assert (result.best.predict(data) == data["true_class"]).mean() > 0.95
    assert np.flatnonzero(result.best.outliers(data)).tolist() == [17]
    assert "ith t distributions for the outliers" in methods_of(result)


def test_outliers_are_named_in_the_terminal_and_the_memberships_only(tmp_path, capsys):
    data = two_profiles().drop(columns="true_class")
    data.iloc[216] = 31.4159
    data.to_csv(tmp_path / "scores.csv", index=False)
    arguments = ["lpa", str(tmp_path / "scores.csv"), "--max-classes", "3", "--method", "em", "--starts", "10"]
    assert main([*arguments, "--covariance", "diagonal-equal", "--out", str(tmp_path / "out")]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("The verdict") and "in row 217" in printed
    assert np.flatnonzero(pd.read_csv(tmp_path / "out/membership.csv")["outlier"]).tolist() == [216]
    for name in ("report.html", "profiles.csv", "comparison.csv"):
        assert not any(text in (tmp_path / "out" / name).read_text() for text in ("row 217", "31.41"))


@pytest.mark.parametrize("covariance", ["diagonal-equal", "full-varying"])
def test_clean_profiles_have_no_outliers_and_gain_no_rows(covariance):
    data = with_gaps(two_profiles().drop(columns="true_class"), 0.15)
    result = bm.compare(bm.LPA.grid(3, covariance=covariance), data, **SEARCH)
    assert not result.best.outliers(data).any() and not result.table["model"].str.contains("student").any()


def test_weights_are_set_aside_for_the_choice_only_if_unrelated_to_the_answers():
    data = classes(500, [0.5, 0.3, 0.2], LOW_HALF_HIGH, 0.8)
    noise = np.random.default_rng(1).lognormal(0, 1.15, 500)
    unrelated = bm.compare(bm.LCA.grid(4), data, weights=noise * data["true_class"], **SEARCH)
    assert unrelated.best.model.n_classes == 3 and "chosen without them" in unrelated.reason
    assert unrelated.best.criteria["design_bic"] < unrelated.best.criteria["bic"]
    related = bm.compare(bm.LCA.grid(4), data, weights=1 + 3 * (data["item_1"] == 1), **SEARCH)
    assert "weights" not in related.detours and related.best.model.n_classes == 3


def test_the_methods_say_that_weights_were_set_aside_whatever_the_verdict(tmp_path):
    data, weights = np.exp(0.3 * scales(500, 4)), np.random.default_rng(2).lognormal(0, 0.5, 500)
    result = bm.compare(bm.LPA.grid(3), data, weights=weights, **SEARCH)
    assert result.verdict != "classes" and "chosen without them" in result.reason
    result.save(tmp_path / "saved.nc")
    said = methods_of(bm.load(tmp_path / "saved.nc"))
    assert "left out of the choice" in said and "effective sample size" not in said


def test_large_data_are_judged_on_a_sample():
    result = bm.compare(bm.LCA.grid(4), classes(25_000, [0.5, 0.3, 0.2], np.tile(LOW_HALF_HIGH, 3), 0.7), **SEARCH)
    assert (result.verdict, result.best.model.n_classes) == ("classes", 3)
    assert result.rivals["n"].max() < 1.05 * pool.MOST_PATTERNS


def test_the_choice_does_not_depend_on_the_cores():
    data = classes(200, [0.5, 0.3, 0.2], LOW_HALF_HIGH, 0.76)
    one, two = (bm.compare(bm.LCA.grid(4), data, n_jobs=n_jobs, **SEARCH) for n_jobs in (1, 2))
    assert one.reason == two.reason
