"""Slopes by parents, upper covariates, stayers, forbidden moves and free means, against real data and known truths."""

import contextlib
import functools

import numpy as np
import pandas as pd
import pytest
from cases import EM, QUICK
from combined import ITEMS, case, people
from reference import dataset, expected
from scipy import special, stats
from structured import WAVES, YES, answers, covers, drawn, in_schools, in_waves

import bayesmix as bm
from bayesmix.engines.kernel import Kernel, unit_scores

TOBACCO = ["ECIGT", "ECIGAR", "ESLT", "EELCIGT", "EHOOKAH"]
BY_SCHOOL_LEVEL = {"items": TOBACCO, "groups": "high_school", "covariates": "female"}
REFERENCES = {
    ("groups_covariates_nyts18", 0): BY_SCHOOL_LEVEL,
    ("groups_covariates_nyts18", 1): BY_SCHOOL_LEVEL | {"slopes_by": "group"},
    ("multilevel_nyts18_covariates", 0): {
        "items": TOBACCO,
        "nested_in": "school",
        "covariates": "female + high_school",
    },
    ("multilevel_nyts18_cluster_class", 0): {
        "items": TOBACCO,
        "nested_in": "school",
        "covariates": "female",
        "slopes_by": "upper_class",
        "upper_covariates": "high_school",
    },
    ("lta_groups_addhealth", 0): {"groups": "female"},
    ("mover_stayer_psid", 0): {"stayers": True, "stationary": True},
    ("lta_lsay2_female", 0): {"covariates": "FEMALE", "slopes_by": "step"},
}


@functools.cache
def fitted(name, position=0):
    reference = expected(name)
    theirs, data = reference["fits"][position], dataset(reference["data"][5:-4])
    kind = functools.partial(bm.LTA, waves=reference["waves"]) if "waves" in reference else bm.LCA
    data = data.dropna() if reference.get("rows") == "complete" else data
    return kind(theirs["k"], **REFERENCES[name, position]).fit(data, **EM), theirs


@pytest.mark.parametrize(("name", "position"), REFERENCES)
def test_log_likelihoods_and_counts_are_those_of_other_programs(name, position):
    fit, theirs = fitted(name, position)
    assert (fit.criteria["n_params"], fit.criteria["n"]) == (theirs["n_params"], theirs["n_used"])
    # multilevLCA stopped short on the way to a separated slope.
    most = 0.1 if name == "multilevel_nyts18_cluster_class" else 0.01
    assert -0.01 < fit.criteria["loglik"] - theirs["loglik"] < most and fit.diagnostics.identified


def test_common_slopes_are_glcas_and_are_printed_once():
    fit, theirs = fitted("groups_covariates_nyts18")
    slopes = np.array(theirs["class_coef"])[0, :2, 1]
    for _, table in fit.coefficients.query("term == 'female'").groupby("group"):
        np.testing.assert_allclose(table["estimate"], slopes, atol=1e-3)
    printed = fit.regression_tables()["coefficients"][1].table.query("term == 'female'")
    assert printed["group"].tolist() == ["all", "all"]


def test_a_covariates_test_is_near_its_likelihood_ratio():
    fit, _ = fitted("groups_covariates_nyts18")
    without = bm.LCA(3, TOBACCO, groups="high_school").fit(dataset("nyts18_covariates"), **EM)
    (test,) = fit.covariate_tests.itertuples()
    assert (test.predictor, test.df) == ("female", 2)
    assert test.statistic == pytest.approx(2 * (fit.criteria["loglik"] - without.criteria["loglik"]), rel=0.1)


def test_transitions_by_group_are_lmests():
    fit, theirs = fitted("lta_groups_addhealth")
    for female, table in fit.transitions.groupby("group"):
        moves = special.softmax(np.array(theirs["transition_coef"]) @ [1, female], axis=1)
        np.testing.assert_allclose(np.sort(table["estimate"]), np.sort(moves.ravel()), atol=2e-3)


def test_movers_and_stayers_are_lmests_and_give_the_patterns():
    fit, theirs = fitted("mover_stayer_psid")
    (staying, moving), first, moves = theirs["upper_shares"], theirs["initial"], np.array(theirs["transitions"][1])
    np.testing.assert_allclose(fit.stayer_shares["estimate"], [moving, staying], atol=1e-3)
    np.testing.assert_allclose(fit.transitions.query("step == 3")["estimate"], moves.ravel(), atol=1e-3)
    patterns = fit.common_patterns(most=200)
    assert len(patterns) == 2**7 and patterns["estimate"].sum() == pytest.approx(1)
    assert (patterns["pattern"][0], patterns["moves"][0]) == (" → ".join("1" * 7), 0)
    always = staying * first[0][0] + moving * first[1][0] * moves[0, 0] ** 6
    assert patterns["estimate"][0] == pytest.approx(always, abs=1e-3)


def test_patterns_under_covariates_are_averaged_over_the_people():
    fit, _ = fitted("lta_lsay2_female")
    with pytest.raises(ValueError, match="Pass data="):
        fit.common_patterns()
    joint = fit.wave_shares["estimate"].to_numpy()[:4].repeat(4) * fit.transitions["estimate"]
    np.testing.assert_allclose(fit.common_patterns(dataset("lsay_3step2"))["estimate"], np.sort(joint)[:-11:-1])


@pytest.mark.parametrize("method", ["em", "nuts"])
def test_forbidden_moves_number_the_classes_and_have_no_chance(method):
    rng, moves = np.random.default_rng(4), np.array([[0.6, 0.3, 0.1], [0, 0.7, 0.3], [0, 0, 1]])
    classes = [rng.choice(3, 800, p=[0.3, 0.6, 0.1])]
    for _ in range(2):
        classes.append(drawn(moves[classes[-1]], rng))
    data = pd.concat([answers(YES[each], rng, names) for each, names in zip(classes, WAVES)], axis=1)
    fit = bm.LTA(3, waves=WAVES, stationary=True, forbidden=[(2, 1), (3, 1), (3, 2)]).fit(
        data, **EM | {"method": method}
    )
    table, is_free = fit.transitions.query("step == 1"), (moves % 1 > 0).ravel()
    assert fit.criteria["n_params"] == 18 + 2 + 3 and not fit.diagnostics.problems
    assert table["estimate"][~is_free].tolist() == [0, 0, 0, 1] and covers(table[is_free], moves.ravel()[is_free])


def test_a_grid_keeps_the_forbidden_moves_that_each_model_has():
    grid = bm.LTA.grid(3, waves=WAVES, forbidden=[(2, 1), (3, 1)])
    assert [model.label for model in grid] == ["LTA(1)", "LTA(2, never 2 to 1)", "LTA(3, never 2 to 1, 3 to 1)"]
    assert grid[1].changed(n_classes=3) == grid[2]


def two_profiles(n_small, shift=1.0):
    """Three SDs apart, among 300 people. In the small group, `a` is higher by `shift`."""
    rng, is_small = np.random.default_rng(0), np.arange(300) < n_small
    scores = rng.normal(size=(300, 3)) + 3 * (np.arange(300) % 2)[:, None] + np.outer(is_small, [shift, 0, 0])
    return pd.DataFrame(scores, columns=list("abc")).assign(g=np.where(is_small, "few", "many"))


@pytest.mark.parametrize("covariance", ["diagonal-equal", "diagonal-varying", "full-equal", "full-varying"])
def test_free_means_share_their_spreads(covariance):
    data, model = two_profiles(120), bm.LPA(2, list("abc"), covariance, groups="g")
    fit, plain = model.changed(free={"a": "means"}).fit(data, **EM, starts=10), model.fit(data, **EM, starts=10)
    assert fit.criteria["n_params"] == plain.criteria["n_params"] + 2
    best, total = fit.idata["maximum_likelihood"], 0
    covariances = []
    for group, rows in data.groupby("g"):
        items = [f"a ({group})", "b", "c"]
        means, sds = (best[name].sel(item=items).to_numpy() for name in ("mean", "sd"))
        shape = best["correlation"].sel(item=items, other_item=items).to_numpy() if "full" in covariance else np.eye(3)
        covariances.append(shape * sds[:, :, None] * sds[:, None])
        each = [stats.multivariate_normal.pdf(rows[list("abc")], *normal) for normal in zip(means, covariances[-1])]
        total += np.log(best["group_share"].sel(group=group).to_numpy() @ each).sum()
    np.testing.assert_allclose(*covariances, atol=1e-12)
    assert fit.criteria["loglik"] == pytest.approx(total) and total > plain.criteria["loglik"] + 15
    problem = fit.model.prepare(data)
    kernel = Kernel(problem.mixture, problem.sample.rows, problem.sample.weights)
    assert np.abs(kernel.log_likelihood(problem.mixture.unconstrain(fit.point)[None])[1]).max() < 1e-2
    theta = np.random.default_rng(1).normal(0, 0.3, kernel.n_params)
    above, below = (kernel.log_posterior(theta + shift * np.eye(len(theta)))[0] for shift in (1e-5, -1e-5))
    np.testing.assert_allclose(kernel.evaluate(theta)[1], (above - below) / 2e-5, atol=1e-4)


@pytest.mark.parametrize("covariance", [None, "diagonal-varying"])
def test_a_small_group_with_a_free_item_does_not_cost_a_profile(covariance):
    models = bm.LPA.grid(3, list("abc"), covariance=covariance, groups="g", free=["a"])
    assert bm.compare(models, two_profiles(8), **EM, starts=20).best.model.n_classes == 2


def test_a_group_too_small_for_its_own_covariances_is_named():
    fit = bm.LPA(2, list("abc"), "full-varying", groups="g", free=["a"]).fit(two_profiles(8), **EM, starts=10)
    assert "in group 'few'" in fit.diagnostics.flags["degenerate"]


@pytest.mark.parametrize("free_by", ["group", "wave", ()])
def test_free_items_go_by_group_by_wave_or_by_both(free_by):
    model, data, _ = case("groups+waves", 20, 30, 2)
    fit = model.changed(free="all", free_by=free_by).fit(data, **QUICK)
    levels = [free_by] if free_by else ["group", "wave"]
    assert list(fit.profiles)[: len(levels) + 1] == [*levels, "class"]
    assert fit.criteria["n_params"] == 6 + 10 * 2 ** len(levels) and fit.diagnostics.r_hat < 1.05
    yes = fit.profiles.query("parameter == 1").groupby("class")["estimate"]
    assert (yes.max() - yes.min()).max() < 0.25


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: bm.LCA(2, covariates="x", priors=bm.Priors(shares=5)), r"Priors\(shares=\) would have no effect"),
        (lambda: bm.LTA(2, waves=WAVES, covariates="x", priors=bm.Priors(transitions=5)), "no effect"),
        (lambda: bm.Mixed(2, ["a"], covariance="nonsense"), "this model has none"),
        (lambda: bm.Mixed(2, ["a"], family="student"), "this model has none"),
        (lambda: bm.Mixed.grid(2, ["a"], covariance="full-equal"), "this model has none"),
        (lambda: bm.LTA(2, waves=WAVES, covariance="full-equal"), "this model has none"),
        (lambda: bm.LCA(2, slopes_by="group", groups="g"), "needs covariates="),
        (lambda: bm.LCA(2, slopes_by="group", covariates="x"), "needs groups="),
        (lambda: bm.LCA(2, slopes_by="origin", covariates="x"), "needs an LTA"),
        (lambda: bm.LCA(2, slopes_by="school", covariates="x"), "must be one of"),
        (lambda: bm.LCA(2, upper_covariates="x"), "needs nested_in="),
        (lambda: bm.LTA(2, waves=WAVES, forbidden=[(3, 1)]), "has 2 classes"),
        (lambda: bm.LTA(2, waves=WAVES, forbidden=[(1, 1)]), "from one class to another"),
        (lambda: bm.LTA(2, waves=WAVES, forbidden=2), "from one class to another"),
        (lambda: bm.LTA(2, waves=WAVES, free={"a1": "means"}).fit(in_waves()), "only of a continuous item"),
    ],
)
def test_no_option_is_dropped_silently(make, words):
    with pytest.raises(ValueError, match=words):
        make()


@pytest.mark.parametrize(
    ("settings", "design", "words"),
    [
        ({"nested_in": "school", "upper_covariates": "sex"}, {}, "one value for each unit, but 'sex' varies"),
        ({"nested_in": "school"}, {"psu": "id"}, "lies in more than one PSU"),
        ({"groups": "wave"}, {}, "value in column 'wave' of person 0 differs between waves"),
        ({"known": "known", "forbidden": [(1, 2), (2, 1)]}, {}, "need a move that is forbidden"),
    ],
)
def test_data_that_contradict_the_structure_are_named(settings, design, words):
    with pytest.raises(bm.DataError, match=words):
        bm.LTA(2, ITEMS, person="id", time="wave", **settings).fit(people(12, 20, 3), **EM, **design)


def test_a_covariate_that_only_repeats_the_groups_is_not_identified():
    fit = bm.LCA(2, ITEMS, groups="sex", covariates="sex").fit(people(10, 20, 1), **EM, starts=3)
    assert "does not vary enough within the groups" in fit.diagnostics.flags["unidentified"]


def test_a_covariate_that_only_repeats_the_waves_is_not_identified():
    data = people(10, 20, 3).assign(grade=lambda table: table["wave"] + 7)
    fit = bm.LTA(2, ITEMS, person="id", time="wave", covariates="grade").fit(data, **EM, starts=3)
    assert "does not vary enough among the people at a wave" in fit.diagnostics.flags["unidentified"]
    data["treated"] = data["sex"] * (data["wave"] > 1)
    assert fit.model.changed(covariates="treated").fit(data, **EM, starts=3).diagnostics.identified


def test_naming_the_schools_as_psus_does_not_count_their_clustering_twice():
    data, model = in_schools().assign(stratum=0), bm.LCA(3, list("abcde"), nested_in="school")
    implied, named = (model.fit(data, strata="stratum", **psu, **EM, starts=3) for psu in ({}, {"psu": "school"}))
    assert named.criteria["design_effect"] == implied.criteria["design_effect"] == 1
    pd.testing.assert_frame_equal(named.shares, implied.shares)


@pytest.mark.parametrize(
    ("options", "n_waves", "unasked", "refusal"),
    [
        ({"stayers": True}, 2, [], "three waves"),
        ({"stayers": True}, 3, [], None),
        ({"groups": "cohort"}, 3, WAVES[2], "group 'old' has an answer at wave 3"),
        ({"groups": "cohort", "stationary": True}, 3, WAVES[2], None),
        ({"groups": "cohort", "stationary": True}, 3, WAVES[1] + WAVES[2], "group 'old' has answers at two waves"),
    ],
)
def test_a_design_is_refused_where_the_information_on_its_moves_is_singular(options, n_waves, unasked, refusal):
    data = in_waves(300).assign(cohort=["old", "young"] * 150)
    data.loc[data["cohort"] == "old", unasked] = np.nan
    model = bm.LTA(2, waves=WAVES[:n_waves], **options)
    single = model.changed(n_classes=1).prepare(data)
    mixture = model.mixture(single.mixture.codebook)
    theta = np.random.default_rng(0).normal(size=mixture.n_params)
    rank = np.linalg.matrix_rank(unit_scores(mixture, single.sample.rows, theta), tol=1e-7)
    assert (rank < len(theta)) == bool(refusal)
    with pytest.raises(bm.DataError, match=refusal) if refusal else contextlib.nullcontext():
        model.prepare(data)
