"""The models behind the verdict, against public fits and naive computations."""

import pickle
import types

import numpy as np
import pandas as pd
import pytest
from cases import EM, with_gaps
from reference import dataset
from sklearn.decomposition import FactorAnalysis

import bayesmix as bm
from bayesmix.reporting.material import gather
from bayesmix.reporting.methods import methods
from bayesmix.selection.choosing.plain import PlainAnswers, in_bins
from bayesmix.selection.choosing.pool import ModelPool
from bayesmix.selection.choosing.standings import Standings
from bayesmix.selection.comparing.candidates import Candidate, eligible

SEARCH = {"starts": 10, **EM}


def with_severity(n, means, loading, seed=1):
    rng = np.random.default_rng(seed)
    classes = rng.choice(len(means), n)
    noise = loading * rng.normal(size=(n, 1)) + np.sqrt(1 - loading**2) * rng.normal(size=(n, len(means[0])))
    return pd.DataFrame(np.array(means)[classes] + noise).add_prefix("q"), classes


@pytest.fixture(scope="module")
def likert():
    scores, classes = with_severity(500, [[-1] * 8, [1] * 4 + [-1] * 4, [-1] * 4 + [1] * 4], 0.55)
    data = with_gaps(scores.apply(np.digitize, bins=[-1.3, -0.3, 0.7]), 0.03)
    return bm.compare(bm.LCA.grid(4), data, **SEARCH), data, classes


def test_severity_gets_a_trait_inside_the_classes_and_no_further_class(likert):
    result, data, classes = likert
    assert result.table.head(4)["abic"].idxmin() == 3
    assert (result.verdict, result.best.label) == ("classes", "LCA(3, ordinal, 1 trait)")
    assert result.detours == ("order", "trait") and result.table["recommended"].tolist() == [False] * 4 + [True]
    assert pd.crosstab(classes, result.best.predict(data)).max(axis=1).sum() > 0.85 * len(data)


def test_the_table_holds_the_maxima_of_the_public_models_and_their_scores(likert):
    result, data, _ = likert
    rows = result.considered.set_index("model")
    fits = {
        "3 classes with a trait inside (ordered answers)": result.best,
        "one continuous trait (ordered answers)": bm.LCA(1, ordinal=True, traits=1).fit(data, **SEARCH),
        "3 classes": result["LCA(3)"],
    }
    for name, fit in fits.items():
        assert rows.at[name, "loglik"] == pytest.approx(fit.criteria["loglik"], abs=1)
        assert rows.at[name, "n_params"] == fit.criteria["n_params"]
    charged = rows.index.str.contains("inside")
    by_hand = -2 * rows["loglik"] + 2 * rows["n_params"] * np.log(np.log(500)) + 10 * charged
    np.testing.assert_allclose(rows["score"], by_hand)
    assert f"by {result.rivals['score'].min() - by_hand.min():.1f} in HQ" in result.finding


def test_the_rival_is_a_fit_with_trait_scores_and_is_kept(likert, tmp_path):
    result, data, _ = likert
    assert result.rival.criteria["loglik"] == pytest.approx(result.rivals.nsmallest(1, "score")["loglik"].item(), abs=2)
    result.save(tmp_path / "saved.nc")
    for kept in (bm.load(tmp_path / "saved.nc"), pickle.loads(pickle.dumps(result))):
        pd.testing.assert_frame_equal(kept.rival.trait_scores(data), result.rival.trait_scores(data))
        pd.testing.assert_frame_equal(kept.evidence, result.evidence)
        pd.testing.assert_frame_equal(kept.considered, result.considered)
        assert kept.trail == result.trail


def test_the_rival_of_scores_is_a_factor_model():
    data, _ = with_severity(400, [[0] * 5], 0.7)
    result = bm.compare(bm.LPA.grid(2), data, **SEARCH)
    factor = FactorAnalysis(1, svd_method="lapack", tol=1e-8).fit(data)
    assert result.best.label == "LPA(1, full-equal)"
    assert result.rival.criteria["loglik"] == pytest.approx(factor.score_samples(data).sum(), abs=0.01)


def test_further_traits_inside_the_classes_make_no_further_class():
    rng = np.random.default_rng(1)
    classes, traits = rng.choice(3, 600), rng.normal(size=(600, 3)).repeat(4, axis=1)
    means = 2.5 * np.array([[0] * 12, [1, 0] * 6, [0, 1] * 6])
    noise = 0.6 * traits + 0.8 * rng.normal(size=(600, 12))
    data = pd.DataFrame(means[classes] + rng.uniform(0.6, 1.4, (3, 12))[classes] * noise)
    result = bm.compare(bm.LPA.grid(5, covariance="diagonal-varying"), data, checks=False, **SEARCH)
    assert result.table.head(5)["bic"].idxmin() > 2
    assert (result.verdict, result.best.model.n_classes) == ("classes", 3)


def test_further_traits_are_not_tried_over_waves_where_their_grid_would_take_minutes(monkeypatch):
    tried, get = [], ModelPool.get

    def without_further_traits(pool, model, *limit):
        tried.append(model.traits)
        return None if model.traits > 1 else get(pool, model, *limit)

    monkeypatch.setattr(ModelPool, "get", without_further_traits)
    means = 2.5 * np.array([[0] * 6, [1, 0] * 3, [0, 1] * 3])
    data = pd.DataFrame(np.hstack([with_severity(300, means, 0.7, seed)[0] for seed in (1, 2)]))
    models = bm.LTA.grid(3, waves=np.arange(12).reshape(2, 6).tolist(), continuous=True, covariance="full-equal")
    result = bm.compare(models, data, checks=False, **SEARCH)
    assert "trait inside" in result.considered.nsmallest(1, "score")["model"].item()
    assert max(tried) <= 1
    assert (result.verdict, result.best.model.n_classes) == ("classes", 3)


def test_the_figure_shows_the_dip_that_the_rival_misses():
    data = bm.simulate.latent_classes(3000, [0.5, 0.5], np.array([[0.75] * 14, [0.25] * 14]), seed=1)
    result = bm.compare(bm.LCA.grid(2), data, **SEARCH)
    table = result.evidence
    np.testing.assert_allclose(table[["people", "classes", "rival"]].sum(), 100)
    errors = table[["classes", "rival"]].sub(table["people"], axis=0).abs().sum()
    assert errors["classes"] < errors["rival"] / 2
    drawn = [line.get_ydata() for line in bm.plot.evidence(result).lines]
    np.testing.assert_allclose(drawn, table[["classes", "rival"]].T)


def test_no_margin_changes_the_contest_of_scores():
    scores, _ = with_severity(300, [[0, 0, 0, 0], [2, 2, -2, 0]], 0)
    plain, bent = (bm.compare(bm.LPA.grid(3), data, **SEARCH) for data in (scores, np.exp(scores / 2)))
    pd.testing.assert_frame_equal(plain.considered, bent.considered)
    assert (plain.best.model.n_classes, bent.best.model.n_classes, bent.best.model.family) == (2, 2, "skewed")


def test_bins_are_equal_keep_ties_together_and_count_people():
    numbers = np.r_[np.zeros(30), np.arange(1, 31), np.nan]
    codes = in_bins(numbers, np.ones(61))
    assert len(set(codes[:30])) == 1 and codes[-1] == -1 and np.bincount(codes[30:60])[3:].tolist() == [10, 10, 10]
    values, counts = np.unique(numbers[:60], return_counts=True)
    assert in_bins(values, counts).tolist() == codes[29:60].tolist()


@pytest.mark.parametrize(("kept", "repeats"), [(0, 1), (1, 4)])
def test_waves_count_once_if_nobody_changes_an_answer(kept, repeats):
    answers = np.random.default_rng(1).integers(2, size=(4, 1000, 8))
    data = pd.DataFrame(np.hstack([answers[0 if kept else wave] for wave in range(4)]))
    problem = bm.LTA(2, waves=np.arange(32).reshape(4, 8).tolist()).prepare(data)
    assert PlainAnswers(problem).repeats == pytest.approx(repeats, abs=0.02)


def test_answers_that_persist_over_waves_make_no_classes():
    rng = np.random.default_rng(1)
    waves = [rng.integers(2, size=(400, 8))]
    for _ in range(3):
        waves.append(np.where(rng.random((400, 8)) < 0.9, waves[-1], rng.integers(2, size=(400, 8))))
    models = bm.LTA.grid(3, waves=np.arange(32).reshape(4, 8).tolist())
    result = bm.compare(models, pd.DataFrame(np.hstack(waves)), **SEARCH)
    assert result.picks["bic"] == "LTA(3)" and (result.verdict, result.best.label) == ("one population", "LTA(1)")


def test_histories_tell_a_class_from_a_stable_trait_where_pooled_waves_cannot():
    found, pooled = [], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        first = rng.choice(3, 600, p=[0.5, 0.3, 0.2])
        second = np.where(rng.random(600) < 0.7, first, rng.permutation(first))
        means = 1.5 * np.array([[0] * 8, [1] * 4 + [0] * 4, [0] * 4 + [1] * 4])
        noise = 0.5 * rng.normal(size=(600, 1)) + 0.87 * rng.normal(size=(600, 16))
        data = pd.DataFrame(1 * (np.hstack([means[first], means[second]]) + noise > 0.9))
        result = bm.compare(bm.LTA.grid(4, waves=np.arange(16).reshape(2, 8).tolist()), data, checks=False, **SEARCH)
        found.append(result.best.model.n_classes)
        pooled.append(2 if "pooled waves slightly favour 2 classes" in result.reason else found[-1])
    assert found.count(3) > max(pooled.count(3), 4)


@pytest.mark.parametrize("n_items", [1, 2, 5])
def test_a_gap_along_one_scale_is_classes(n_items):
    data, _ = with_severity(300, [[0] * n_items, [7] * n_items], 0.7)
    result = bm.compare(bm.LPA.grid(3), data, **SEARCH)
    assert (result.verdict, result.best.model.n_classes) == ("classes", 2)


def test_the_points_of_a_scale_are_no_gaps_and_two_items_prove_no_classes():
    scores, _ = with_severity(600, [[0, 0]], 0.7)
    for data in (scores.round(), np.exp(scores)):
        assert bm.compare(bm.LPA.grid(3), data, **SEARCH).verdict != "classes"


def test_classes_beyond_the_grid_are_classes_and_the_grid_is_to_be_extended():
    data = bm.simulate.latent_classes(800, [0.25] * 4, 0.1 + 0.8 * np.eye(4).repeat(3, axis=1), seed=1)
    result = bm.compare(bm.LCA.grid(2), data, **SEARCH)
    assert (result.verdict, result.best.label) == ("classes", "LCA(2)")
    assert "prefers 4 classes" in result.reason and "extend the grid" in result.reason


def test_a_free_item_does_not_leave_the_other_groups_out_of_the_contest():
    data = bm.simulate.latent_classes(360, [1 / 3] * 3, 0.15 + 0.7 * np.eye(3).repeat(3, axis=1), seed=1)
    models = bm.LCA.grid(3, groups="g", free=["item_1"])
    result = bm.compare(models, data.assign(g=np.arange(360) % 6), checks=False, **SEARCH)
    assert result.best.model.n_classes == 3 and (result.considered["n"] == 360).all()


def test_the_verdict_under_weights_is_the_same_by_any_rule():
    data = bm.simulate.latent_classes(400, [0.5, 0.5], np.array([[0.75] * 6, [0.25] * 6]), seed=1)
    search = {"weights": np.random.default_rng(1).lognormal(size=400), "checks": False, **SEARCH}
    default, by_bic = (bm.compare(bm.LCA.grid(2), data, rule=rule, **search) for rule in ("evidence", "bic"))
    assert default.finding == by_bic.finding and "chosen without them" not in by_bic.reason


def test_scores_that_repeat_each_other_are_named_and_keep_their_rival():
    scores, _ = with_severity(300, [[0] * 5, [2, 2, -2, 1, 0]], 0)
    scores["again"] = scores["q4"] + np.random.default_rng(2).normal(0, 0.3, 300)
    result = bm.compare(bm.LPA.grid(3, covariance="diagonal-equal"), scores, checks=False, **SEARCH)
    assert result.best.model.n_classes == 2 and "'q4' with 'again'" in result.reason and result.rival is not None


def test_a_trait_model_that_was_asked_for_is_recommended_for_a_continuum():
    data = with_severity(400, [[0] * 8], 0.75)[0].apply(np.digitize, bins=[-1, 0, 1])
    trait = bm.LCA(1, ordinal=True, traits=1)
    assert bm.compare([*bm.LCA.grid(2), trait], data, checks=False, **SEARCH).best.label == trait.label


def test_classes_that_would_predict_better_are_never_called_a_continuum():
    def fit(n_classes, traits, hq, aic):
        model = types.SimpleNamespace(traits=traits)
        return types.SimpleNamespace(n_classes=n_classes, model=model, hq=hq, aic=aic)

    trait = fit(1, 1, hq=100, aic=50)
    assert Standings([trait, fit(3, 0, hq=125, aic=51)]).verdict == "continuum"
    assert Standings([trait, fit(3, 0, hq=125, aic=49)]).verdict == "unclear"
    assert Standings([trait, fit(2, 1, hq=115, aic=49), fit(3, 0, hq=160, aic=70)]).verdict == "continuum"
    # Five behind, and fifteen only with the charge for its trait.
    assert Standings([trait, fit(2, 1, hq=105, aic=49), fit(3, 0, hq=160, aic=70)]).verdict == "unclear"


def test_four_diseases_are_no_continuum_of_four_traits():
    data = dataset("soybean4").drop(columns="Class")
    result = bm.compare(bm.LCA.grid(5), data, "em", seed=1, starts=10, checks=False, progress=False)
    assert result.verdict in ("classes", "unclear") and result.best.model.n_classes == 4


def test_a_trait_that_is_one_of_the_items_does_not_lower_the_number_of_classes():
    data = dataset("lsay_issues").filter(like="KA47")
    result = bm.compare(bm.LCA.grid(5), data, "em", seed=1, starts=10, checks=False, progress=False)
    assert "in effect one of the items: LCA(2, 1 trait)" in result.reason
    assert result.best.label == "LCA(4)" and "only stood for further ones" in " ".join(methods(gather(result)))


def test_heaps_at_a_scales_whole_numbers_are_no_gaps():
    result = bm.compare(bm.LPA.grid(5, covariance="full-equal"), dataset("pisa488"), checks=False, **EM)
    assert result.verdict in ("unclear", "one population") and result.best.model.n_classes == 1


def test_a_form_whose_chains_disagree_gives_way_to_the_model_asked_for(monkeypatch):
    data = bm.simulate.wellbeing(seed=1).head(200)
    monkeypatch.setattr("bayesmix.inference.settings.DEFAULT_DRAWS", 25)
    monkeypatch.setattr("bayesmix.inference.settings.DEFAULT_TUNE", 40)
    monkeypatch.setattr("bayesmix.selection.comparing.candidates.USABLE_ESS", 10**6)
    result = bm.compare(bm.LCA(3, data.attrs["items"]), data, seed=1, chains=2, starts=5, checks=False, progress=False)
    assert result.best.label == "LCA(3)" and "because its chains disagree: LCA(3, ordinal)" in result.reason
    text = " ".join(methods(gather(result)))
    assert "We compared 1 model with 3 classes. LCA(3, ordinal) was chosen at first" in text


def test_a_trait_that_takes_the_classes_place_in_the_posterior_is_not_recommended():
    data = dataset("house_votes84")
    running = {"seed": 1, "chains": 2, "starts": 10, "checks": False, "progress": False}
    result = bm.compare(bm.LCA(2, list(data.columns.drop("party"))), data, **running)
    assert "the trait takes the place of the classes: LCA(2, 1 trait)" in result.reason
    parties = pd.crosstab(result.best.predict(data), data["party"])
    assert parties.max(axis=1).sum() > 0.85 * len(data)


def test_an_unasked_trait_that_makes_steps_of_items_is_left_out():
    """Two ratings are the trait itself, cut into five. A user who asks for the model still gets it."""
    rng = np.random.default_rng(1)
    trait, kind = rng.normal(size=(600, 1)), rng.integers(2, size=(600, 1))
    locations = 3 * (kind - 0.5) * np.repeat([1, -1], 3) + trait
    ratings = np.digitize(trait + rng.normal(0, 0.03, (600, 2)), [-1, -0.3, 0.3, 1])
    data = pd.DataFrame(np.hstack([ratings, rng.logistic(locations) > 0])).add_prefix("q")
    model = bm.LCA(2, list(data), ordinal=True, traits=1)
    problem, fit = model.prepare(data), model.fit(data, starts=5, **EM)
    assert "determined item" in fit.diagnostics.flags
    assert eligible([Candidate(model, problem, fit)])
    assert "one of the items" in Candidate(model, problem, fit, added=True).fault_of_form


def test_many_pairs_of_six_point_items_are_identified():
    data = dataset("bfi").filter(regex=r"^[ACENO]\d$")
    pairs = [("N1", "N2"), ("C4", "C5"), ("E2", "E4"), ("C1", "C2"), ("A3", "A5")]
    assert bm.LCA(1, dependent=pairs).fit(data, starts=1, **EM).diagnostics.identified


def test_the_evidence_of_one_trait_on_yes_or_no_items_has_no_teeth():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.logistic(np.linspace(2, -2, 8) + 2.2 * rng.normal(size=(2000, 1))) > 0)
    people = bm.compare(bm.LCA.grid(3), data, starts=5, checks=False, **EM).evidence["people"].to_numpy()
    assert people.sum() == pytest.approx(100) and (people[1:-1] > 0.7 * np.minimum(people[:-2], people[2:])).all()


def test_a_forms_lead_is_over_a_model_with_as_many_upper_classes():
    """Here BIC of the people prefers one upper class, and BIC of the schools two."""
    rng, school, items = np.random.default_rng(1), np.arange(600) // 20, ["s0", "s1", "s2", "s3"]
    is_high = rng.random(600) < np.where(school % 2, 0.39, 0.61)
    data = pd.DataFrame(np.exp(0.5 * rng.normal(2.5 * np.outer(is_high, [1, 1, -1, -1]))), columns=items)
    models = [bm.LPA(2, items, nested_in="school", upper_classes=count) for count in (1, 2)]
    result = bm.compare(models, data.assign(school=school), "em", seed=1, starts=10, checks=False, progress=False)
    one, two, form = result.fits[0].criteria, result.fits[1].criteria, result.best.criteria
    assert one["bic"] < two["bic"] and result.best.model.upper_classes == 2
    charge = 2 * np.log(np.log(600)) * (form["n_params"] - two["n_params"])
    (lead,) = (move.facts["lead"] for move in result.trail if move.rule == "form")
    assert lead == pytest.approx(2 * (form["loglik"] - two["loglik"]) - charge, abs=0.01)


def test_a_full_covariance_is_advised_only_for_overlapping_items_that_can_have_one():
    rng = np.random.default_rng(0)
    centers = np.array([[1, 1, 1, 2, 2, 2], [2, 2, 2, 1, 1, 1]])[rng.integers(2, size=1200)]
    centers = centers + np.outer(rng.normal(size=1200), [0.6, 0.6, 0, 0, 0, 0])
    counts = pd.DataFrame(rng.poisson(np.exp(centers))).add_prefix("q")
    scores = pd.DataFrame(rng.normal(centers, 0.4)).add_prefix("q")
    advice = "The association of 'q0' with 'q1' goes beyond the classes. Leave one of them out"
    of_counts = bm.compare(bm.Mixed.grid(2, poisson=list(counts)), counts, **SEARCH).reason
    assert advice + "." in of_counts and "covariance" not in of_counts
    of_scores = bm.compare(bm.LPA.grid(2, covariance="diagonal-equal"), scores, **SEARCH).reason
    assert advice + ", or use a full covariance." in of_scores
