"""Trait models recover simulated truth, and reach every later step."""

import functools

import numpy as np
import pandas as pd
import pytest
from cases import EM, QUICK, with_gaps, z_scores
from matplotlib.figure import Figure

import bayesmix as bm
from bayesmix.cli import main

ITEMS = [f"q{j}" for j in range(10)]
LOCATIONS = np.array([[-1.5] * 5 + [1.5] * 5, [1.5] * 5 + [-1.5] * 5])
LOADINGS = np.array([1.4, 1.0, 0.8, -1.0, 1.2] * 2)
FEW = EM | {"starts": 10}


@functools.cache
def severity(n=700):
    """Scores and binary answers of two classes with one trait, and what made them."""
    rng = np.random.default_rng(4)
    classes, trait = 1 * (rng.random(n) < 0.35), rng.normal(size=n)
    locations = LOCATIONS[classes] + np.outer(trait, LOADINGS)
    others = {"k": classes, "trait": trait, "exam": rng.normal(10 * classes), "half": np.arange(n) % 2}
    answers = {"scores": 50 + 10 * rng.normal(locations), "binary": 1 * (rng.logistic(locations) > 0)}
    return {kind: with_gaps(pd.DataFrame(x, columns=ITEMS), 0.05).assign(**others) for kind, x in answers.items()}


@functools.cache
def fitted(kind, method="nuts"):
    return (bm.LCA if kind == "binary" else bm.LPA)(2, ITEMS, traits=1).fit(severity()[kind], method, **QUICK)


@pytest.mark.parametrize("method", ["nuts", "em", "advi"])
@pytest.mark.parametrize(("kind", "unit"), [("binary", 1), ("scores", 10)])
def test_loadings_shares_and_averaged_profiles_are_recovered(kind, unit, method):
    fit = fitted(kind, method)
    assert np.abs(z_scores(fit.loadings, unit * LOADINGS)).max() < 3.5
    assert np.abs(z_scores(fit.shares, [0.65, 0.35])).max() < 3
    if kind == "binary":
        # Against what the true classes' people answered, which leaves the luck of the sample out.
        answered = severity()[kind].groupby("k")[ITEMS].mean()
        assert np.abs(z_scores(fit.profiles.query("parameter == 1"), answered)).max() < 1.5
    else:
        sds = np.tile(10 * np.hypot(1, LOADINGS), 2)
        assert np.abs(z_scores(fit.profiles.query("parameter == 'sd'"), sds)).max() < 3.5


@pytest.mark.parametrize("kind", ["binary", "scores"])
def test_trait_scores_cover_the_truth_and_survive_saving(kind, tmp_path):
    fit, data = fitted(kind), severity()[kind].set_axis(range(1000, 1700))
    data.loc[1000, ITEMS] = np.nan
    scores = fit.trait_scores(data)
    assert scores.index.equals(data.index) and scores.loc[1000].drop("trait").isna().all()
    assert 0.92 < data["trait"].between(scores["lower"], scores["upper"]).mean() < 0.98
    # A trait is a place within the class, whose own mean and SD no data can tell.
    within = data.groupby("k")["trait"].transform(lambda trait: (trait - trait.mean()) / trait.std())
    assert ((scores["estimate"] - within) / scores["sd"]).std() == pytest.approx(1, abs=0.08)
    fit.save(tmp_path / "fit.nc")
    loaded = bm.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.trait_scores(data), scores)
    assert loaded.model == fit.model and str(loaded) == str(fit)


@pytest.mark.parametrize("kind", ["binary", "scores"])
def test_checks_pass_with_the_trait_and_name_it_without(kind):
    fit, data = fitted(kind), severity()[kind]
    assert not bm.check(fit, data, replicates=99).has_dependent_pairs and not fit.outliers(data).any()
    plain = fit.model.changed(traits=0).fit(data, **FEW)
    assert "traits=1" in " ".join(bm.check(plain, data, replicates=99).problems)


def test_simulated_people_have_the_fitted_trait():
    fit = fitted("scores", "em")
    people = bm.simulate.from_fit(fit, 20_000, seed=1).query("true_class == 1")
    np.testing.assert_allclose(people.cov().loc[ITEMS, "true_trait"], fit.loadings["estimate"], atol=0.6)


def test_outcomes_figures_and_the_paper(tmp_path):
    fit, data = fitted("binary"), severity()["binary"]
    assert np.abs(z_scores(bm.outcomes(fit, data, "exam", progress=False).table, [0, 10])).max() < 3
    rising, falling = bm.plot.traits(fit, items=["q0", "q3"], ax=Figure())
    assert (np.diff(rising.lines[0].get_ydata()) > 0).all() and (np.diff(falling.lines[1].get_ydata()) < 0).all()
    bm.report(fit, tmp_path / "report.html", data=data)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Answers along the trait" in page and "Loadings" in page and "even grid" in page


def test_two_unnamed_traits_keep_one_rotation_and_sign():
    rng = np.random.default_rng(5)
    truth = np.array([[1, 0], [1, 0], [1, 0.5], [0, 1], [0, 1], [0.5, 1], [0.7, 0.7]])
    data = pd.DataFrame(rng.normal(rng.normal(size=(500, 2)) @ truth.T, 0.7))
    fit = bm.LPA(1, traits=2).fit(data, **QUICK)
    found = fit.loadings.pivot(index="item", columns="trait", values="estimate").to_numpy()
    assert fit.diagnostics.r_hat < 1.05 and fit.criteria["n_params"] == 7 * 4 - 1
    np.testing.assert_allclose(found @ found.T, truth @ truth.T, atol=0.25)


def test_a_weak_trait_is_turned_one_way_in_every_draw():
    rng = np.random.default_rng(6)
    data = pd.DataFrame(rng.normal(0.3 * rng.normal(size=(150, 1)), size=(150, 6)))
    loadings = bm.LPA(1, traits=1).fit(data, **QUICK).idata["posterior"]["loading"].to_numpy().reshape(-1, 6)
    assert (loadings @ loadings.mean(axis=0) > 0).mean() > 0.97


def test_free_items_in_groups_are_two_separate_fits():
    data, model = severity()["binary"], bm.LCA(2, ITEMS, traits=1)
    together = model.changed(groups="half", free="all").fit(data, **FEW)
    apart = [model.fit(half, **FEW).criteria for _, half in data.groupby("half")]
    assert together.criteria["loglik"] == pytest.approx(sum(each["loglik"] for each in apart), abs=0.05)
    assert together.criteria["n_params"] == sum(each["n_params"] for each in apart)


def test_weights_of_two_are_counts_and_schools_without_meaning_add_little():
    data, model = severity()["binary"].assign(w=lambda table: 1 + table["half"]), bm.LCA(2, ITEMS, traits=1)
    counted, weighted = (model.fit(data, **FEW, **{role: "w"}) for role in ("counts", "weights"))
    np.testing.assert_allclose(weighted.loadings["estimate"], counted.loadings["estimate"], atol=0.01)
    nested = model.changed(nested_in="s").fit(data.assign(s=data.index // 20), **FEW)
    assert -0.02 < nested.criteria["loglik"] - fitted("binary", "em").criteria["loglik"] < 6
    assert nested.trait_scores(data.assign(s=data.index // 20))["estimate"].corr(data["trait"]) > 0.7


def test_a_kept_trait_gives_the_true_moves_and_outcomes():
    rng, n = np.random.default_rng(7), 900
    first, trait = 1 * (rng.random(n) < 0.35), rng.normal(size=(n, 1))
    second = np.where(rng.random(n) < 0.7, first, 1 - first)
    answers = np.hstack([rng.logistic(LOCATIONS[k] + trait * LOADINGS) > 0 for k in (first, second)])
    waves = [ITEMS, [f"{item}_2" for item in ITEMS]]
    data = with_gaps(pd.DataFrame(1 * answers, columns=sum(waves, [])), 0.05).assign(
        exam=rng.normal(first + 2 * second)
    )
    fit = bm.LTA(2, waves=waves, traits=1).fit(data, **QUICK)
    moves = pd.crosstab(first, second, normalize="index")
    assert np.abs(z_scores(fit.transitions, moves)).max() < 1.5
    scores = fit.trait_scores(data)
    assert len(scores) == n and 0.92 < pd.Series(trait[:, 0]).between(scores["lower"], scores["upper"]).mean() < 0.98
    means = bm.outcomes(fit, data, "exam", draws=20, progress=False).table.sort_values("estimate")
    assert np.abs(z_scores(means, [0, 1, 2, 3])).max() < 3
    assert not bm.check(fit, data, replicates=60).has_dependent_pairs


def test_the_command_line_takes_named_traits(tmp_path):
    severity()["scores"][ITEMS].to_csv(tmp_path / "scores.csv", index=False)
    options = "--n-classes 2 --covariance diagonal-equal --method em --traits left=q0,q1,q2,q3,q4 right=q5,q6,q7,q8,q9"
    assert main(["lpa", str(tmp_path / "scores.csv"), *options.split(), "--out", str(tmp_path / "out")]) == 0
    assert pd.read_csv(tmp_path / "out/loadings.csv")["trait"].tolist() == ["left"] * 5 + ["right"] * 5
    assert pd.read_csv(tmp_path / "out/membership.csv")["trait_left"].corr(severity()["scores"]["trait"]) > 0.8


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bm.LPA(2, ITEMS, "full-equal", traits=1), "Use a diagonal one"),
        (lambda: bm.LCA(2, ITEMS, skewed_trait=True), "needs traits="),
        (lambda: bm.LCA(2, ITEMS, traits=1, response_style=True), "needs ordinal="),
        (lambda: bm.LCA(2, ITEMS, traits=["q1"]), "takes a number"),
        (lambda: bm.LCA(2, ITEMS, traits={"a": ["q1", "x2"]}).fit(severity()["binary"], **EM), "no item"),
        (lambda: bm.LCA(2, ITEMS, traits=5).fit(severity()["binary"], **EM), "allows 4"),
    ],
)
def test_what_cannot_be_meant_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("model", [bm.LCA(1, ITEMS[:2], traits=1), bm.LCA(2, ITEMS[:3], traits=1)])
def test_too_few_items_are_unidentified(model):
    assert not model.fit(severity()["binary"], **EM, starts=1).diagnostics.identified
