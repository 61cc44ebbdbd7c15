"""Zero-inflated, two-part, censored and skewed items: shifted, compared, checked and refused."""

import functools

import numpy as np
import pandas as pd
import pytest
from cases import EM, THREE, fitted, point_of, simulated, with_gaps
from reference import dataset
from scipy import special, stats

import bayesmix as bm
from bayesmix.cli import main
from bayesmix.cli.plan import Plan
from bayesmix.engines.kernel import Kernel
from bayesmix.inference.climb import Climber
from bayesmix.reporting.material import gather
from bayesmix.reporting.methods import methods

QUICK_EM = EM | {"starts": 3, "n_jobs": 1}
ITEMS = {"poisson": ["calls"], "zero_inflated_negative_binomial": ["days"], "two_part": ["spent"]}
SHIFTED = bm.Mixed(2, continuous=["score"], censored={"score": (0, 30)}, traits=1, **ITEMS)
NAMES, LOADINGS, EFFECTS = (
    ["score", "calls", "spent", "days"],
    np.array([4, 0.4, 0.5, 0.5]),
    np.array([2, 0.3, -0.4, 0.2]),
)


@functools.cache
def shifted():
    rng = np.random.default_rng(4)
    second, trait, x = rng.random(500) < 0.4, rng.normal(size=500), rng.integers(-1, 2, 500)
    means = (
        np.where(second[:, None], [24, 0.5, 5, 3], [5, 2.5, 3, 1]) + np.outer(trait, LOADINGS) + np.outer(x, EFFECTS)
    )
    answers = {
        "score": rng.normal(means[:, 0], 4).clip(0, 30),
        "calls": rng.poisson(np.exp(means[:, 1])),
        "spent": rng.lognormal(means[:, 2], 0.6) * (rng.random(500) < 0.7),
        "days": rng.negative_binomial(5, 5 / (5 + np.exp(means[:, 3]))) * (rng.random(500) < 0.8),
    }
    data = with_gaps(pd.DataFrame(answers), 0.1).assign(x=x).dropna(subset=NAMES, how="all")
    return SHIFTED.changed(direct=dict.fromkeys(NAMES, "x")).fit(data, **QUICK_EM), data


def test_shifted_items_have_the_naive_integral_and_recover_their_shifts():
    fit, data = shifted()
    point, nodes = point_of(fit.idata["maximum_likelihood"].to_dataset()), np.linspace(-7, 7, 141)[:, None, None]
    tables = fit.loadings.set_index("item").loc[NAMES], fit.direct_effects.set_index("item").loc[NAMES]
    for table, truth in zip(tables, (LOADINGS, EFFECTS)):
        assert (abs(table["estimate"] - truth) < 3.5 * table["sd"]).all()
    x = (data["x"] - data["x"].mean()).to_numpy()[:, None]
    # Nodes x people x classes.
    score, calls, spent, days = (nodes * a + x * b for a, b in zip(*(table["estimate"] for table in tables)))
    y = {name: data[[name]].to_numpy() for name in NAMES}
    of = {name: values[:, 0] for name, values in point.items() if np.ndim(values) == 2}
    normal = stats.norm(of["uncensored_mean"] + score, of["uncensored_sd"])
    amounts = stats.lognorm.pdf(y["spent"], of["two_part_log_sd"], scale=np.exp(of["two_part_log_mean"] + spent))
    size, zeros = 1 / of["zero_inflated_dispersion"], of["zero_inflated_negative_binomial_extra_zeros"]
    counts = stats.nbinom.pmf(
        y["days"], size, size / (size + of["zero_inflated_negative_binomial_mean"] * np.exp(days))
    )
    chances = [
        np.select([y["score"] == 0, y["score"] == 30], [normal.cdf(0), normal.sf(30)], normal.pdf(y["score"])),
        stats.poisson.pmf(y["calls"], of["poisson_mean"] * np.exp(calls)),
        np.where(y["spent"] == 0, of["two_part_zeros"], (1 - of["two_part_zeros"]) * amounts),
        zeros * (y["days"] == 0) + (1 - zeros) * counts,
    ]
    by_person = (np.nanprod(chances, axis=0) * 0.1 * stats.norm.pdf(nodes)).sum(axis=0) @ point["share"]
    assert fit.criteria["loglik"] == pytest.approx(np.log(by_person).sum(), abs=0.02)


def test_profiles_are_the_moments_of_a_whole_class():
    fit, data = shifted()
    rows = fit.mixture.codebook.encode(data.dropna().assign(x=data["x"].mean()))[np.zeros(200_000, int)]
    marginal, means = fit.mixture.marginal(fit.point), fit.profiles.query("parameter == 'mean'")
    sds = np.hstack([family.moments(marginal)[1] for family in fit.mixture.families])
    for k in range(2):
        people = fit.mixture.generate(fit.point, rows, np.random.default_rng(k), np.full(len(rows), k))[0].scores
        np.testing.assert_allclose(means[means["class"] == k + 1]["estimate"], people.mean(axis=0), rtol=0.015)
        np.testing.assert_allclose(sds[k], people.std(axis=0), rtol=0.03)


def test_a_true_model_of_shifted_items_passes_its_check():
    fit, data = shifted()
    assert bm.check(fit, data, replicates=99, n_jobs=1).problems == []
    assert not fit.outliers(data).any()


def test_skewed_profiles_are_in_the_users_units():
    fit, (_, data, truth) = fitted("skewed", "em"), simulated("skewed")
    for statistic, name in (("mean", "mean"), ("std", "sd"), ("median", "median")):
        ours = fit.profiles[fit.profiles["parameter"] == name]["estimate"]
        np.testing.assert_allclose(ours, data.groupby(truth).agg(statistic).to_numpy().ravel(), rtol=0.15)
    assert fit.skews["item"].tolist() == THREE and (fit.skews["lower"] > 0).all()
    assert np.flatnonzero(fit.outliers(pd.DataFrame([[8, 900, 5], *data.to_numpy()], columns=THREE))).tolist() == [0]


def test_a_skewed_classs_contour_holds_its_people():
    (_, data, truth), ax = simulated("skewed"), bm.plot.ellipses(fitted("skewed", "em"), level=0.8)
    for k, contour in enumerate(ax.patches, 1):
        assert contour.get_path().contains_points(data[truth == k].dropna()[THREE[:2]]).mean() == pytest.approx(
            0.8, abs=0.06
        )
    assert k == 2


@pytest.mark.parametrize("skew", [-2, 0, 0.7, 3])
def test_no_transformation_gives_tied_scores_more_than_all_the_probability(skew):
    scores = pd.DataFrame({"sum": np.random.default_rng(0).poisson(1.2, 300)})
    mixture = bm.LPA(1, family="skewed").prepare(scores).mixture
    point = mixture.layout.pack({"share": 1, "transformed_mean": 1, "transformed_sd": 0.5, "skew": skew})
    rows = mixture.codebook.encode(scores.head(1))[np.zeros(4001, int)]
    rows.scores[:, 0] = np.arange(-2000, 2001)
    assert special.logsumexp(Kernel(mixture, rows).log_likelihoods(point)) == pytest.approx(0, abs=1e-6)


def test_only_likelihoods_under_one_measure_are_ranked():
    data = simulated("two_part")[1].head(200)
    limits = dict.fromkeys(THREE, (0, None))
    models = [
        bm.Mixed(1, two_part=THREE),
        bm.LPA(1, censored=limits),
        # Nobody is at that ceiling.
        bm.LPA(1, censored=limits | {"item_1": (0, 1e6)}, family="skewed"),
        bm.LPA(1),
        bm.LPA(1, censored={"item_1": (0, None)}),
    ]
    result = bm.compare(models, data, **QUICK_EM)
    assert result.table["eligible"].tolist() == [True, True, True, False, False]
    assert "'item_2', 'item_3' have a probability in it and a density" in result.table["problems"].iloc[-1]
    assert "other people" not in result.reason


@functools.cache
def rated():
    """Whole scores from 0 to 12, and their class."""
    rng = np.random.default_rng(6)
    second = rng.random(1500) < 0.3
    scores = rng.normal(np.where(second[:, None], [7, 11, 6, 5], [1, 6, 0.5, 1.5]), 2.5).round().clip(0, 12)
    return pd.DataFrame(scores, columns=list("abcd")), second


@pytest.mark.parametrize("family", ["gaussian", "skewed"])
def test_a_bounded_items_likelihood_is_a_density_over_its_scale(family):
    halves = rated()[0][["b"]].clip(2) / 2
    fit = bm.LPA(1, bounded=True, family=family).fit(halves, **QUICK_EM)
    every_score = fit.mixture.codebook.encode(pd.DataFrame({"b": np.arange(1, 6.5, 0.5)}))
    chances = 0.5 * np.exp(Kernel(fit.mixture, every_score).log_likelihoods(fit.point))
    assert chances.sum() == pytest.approx(1, abs=0.003)
    assert fit.profiles["estimate"].iloc[0] == pytest.approx(chances @ np.arange(1, 6.5, 0.5), abs=0.01)


def test_limits_are_found_unasked_and_the_shares_are_right(tmp_path):
    data, second = rated()
    result = bm.compare(bm.LPA.grid(3), data, **QUICK_EM)
    assert result.best.label == "LPA(2, diagonal-equal, bounded)" and "floor or ceiling" in result.reason
    assert result.best.shares["estimate"].iloc[1] == pytest.approx(second.mean(), abs=0.015)
    means = result.best.profiles.query("parameter == 'uncensored_mean'")["estimate"]
    np.testing.assert_allclose(means, [1, 6, 0.5, 1.5, 7, 11, 6, 5], atol=0.3)
    assert result.check.problems == [] and "censored: a below 0 and above 12" in " ".join(methods(gather(result)))
    result.best.save(tmp_path / "fit.nc")
    # A new person beyond a limit counts as one at it.
    newcomers = pd.DataFrame([[0, 12, 3, 3], [-2, 13, 3, 3]], columns=list("abcd"))
    chances = bm.load(tmp_path / "fit.nc").predict_proba(newcomers).to_numpy()
    np.testing.assert_array_equal(chances[0], chances[1])


def test_a_trait_that_is_one_bounded_item_is_not_recommended():
    data = dataset("cps1985")[["log_wage", "education", "experience"]]
    best = bm.compare(bm.LPA.grid(3), data, **QUICK_EM, checks=False).best
    assert "coarse grid" not in best.diagnostics.flags
    assert best.profiles.query("item == 'log_wage' and parameter == 'mean'")["sd"].min() > 0.02


@pytest.mark.parametrize("is_cut_from_a_score", [False, True])
def test_a_trait_is_added_to_mixed_items_unless_it_is_one_of_them(is_cut_from_a_score):
    rng = np.random.default_rng(1)
    classes, trait = rng.integers(2, size=(400, 1)), rng.normal(size=(400, 1))
    data = pd.DataFrame(rng.normal(2 * classes * [1, -1, 1, -1] + trait, 0.7), columns=list("abcd"))
    data[["e", "f"]] = rng.logistic(3 * classes - 1.5 + trait, size=(400, 2)) > 0
    if is_cut_from_a_score:
        data["a"] = trait[:, 0]
        data["e"] = data["a"] > 0
    models = [bm.Mixed(n_classes, ["e", "f"], list("abcd")) for n_classes in (1, 2)]
    best = bm.compare(models, data, **QUICK_EM, checks=False).best
    assert best.model.n_classes == 2 and bool(best.model.traits) != is_cut_from_a_score
    assert best.diagnostics.flags.keys().isdisjoint({"coarse grid", "determined item"})


def test_an_extreme_score_that_few_people_share_is_no_limit():
    data = pd.DataFrame({"a": [0.5] * 4 + [1.0, 1.5, 2.0] * 9 + [2.5] * 5})
    (item,) = bm.LPA(1, bounded=True).prepare(data).mixture.codebook.continuous
    assert (item.floor, item.ceiling) == (None, 2.5)


def test_scores_skewed_within_classes_get_the_variances_that_they_need():
    rng = np.random.default_rng(3)
    second = rng.random(1000) < 0.4
    data = pd.DataFrame(rng.gamma(4, 0.5, (1000, 5)) + 1.5 * second[:, None])
    best = bm.compare(bm.LPA.grid(3), data, **QUICK_EM, checks=False).best
    assert best.label == "LPA(2, diagonal-varying, skewed)"
    assert best.shares["estimate"].iloc[1] == pytest.approx(second.mean(), abs=0.02)


def test_one_censored_trait_is_no_set_of_profiles():
    rng = np.random.default_rng(2)
    data = pd.DataFrame((rng.normal(size=(300, 1)) + rng.normal(0.5, 0.8, (300, 4))).clip(0), columns=list("abcd"))
    models = bm.LPA.grid(3, censored=dict.fromkeys(data, (0, None)))
    assert {model.covariance for model in models} == {"diagonal-equal", "diagonal-varying"}
    result = bm.compare(models[:3], data, **QUICK_EM)
    assert result.verdict in ("continuum", "unclear") and "one continuous trait" in result.finding
    assert result.rival.model == bm.LPA(1, list(data), censored=models[0].censored, traits=1)
    text = " ".join(methods(gather(result)))
    assert "normal before censoring" in text and "censored: a below 0; b below 0" in text


@pytest.mark.parametrize(
    ("family", "model", "advice"),
    [
        ("zero_inflated_poisson", bm.Mixed(2, poisson=THREE), "more zeros in .* zero_inflated_poisson="),
        ("two_part", bm.LPA(2), "more zeros in .* censored=, or try two_part="),
        ("censored", bm.LPA(2), "'item_2' pile up at their ceiling.* censored="),
        ("skewed", bm.LPA(2), 'misses the skew .* family="skewed"'),
    ],
)
def test_a_check_names_the_option_that_helps(family, model, advice):
    data = simulated(family)[1].dropna()
    wrong, right = (bm.check(fit, data, replicates=99) for fit in (model.fit(data, **QUICK_EM), fitted(family, "em")))
    assert pd.Series(wrong.problems).str.contains(advice).any()
    assert right.shape["p_adjusted"].min() > 0.02


@pytest.mark.parametrize("family", ["zero_inflated_poisson", "zero_inflated_negative_binomial", "two_part", "censored"])
def test_no_start_is_lost_on_a_boundary(family):
    model, data, _ = simulated(family)
    logliks = [model.fit(data, **QUICK_EM | {"starts": 1, "seed": seed}).criteria["loglik"] for seed in range(4)]
    assert logliks == pytest.approx([fitted(family, "em").criteria["loglik"]] * 4, abs=1e-4)


def test_one_item_cannot_say_whose_its_zeros_are():
    data = simulated("two_part")[1]
    assert fitted("two_part", "em").diagnostics.identified
    assert not bm.Mixed(2, two_part=THREE[:1]).fit(data, **QUICK_EM).diagnostics.identified


def test_mostly_zeros_do_not_widen_the_amounts():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"spent": rng.lognormal(5, 0.05, 1000) * (rng.random(1000) < 0.1)})
    sd = bm.Mixed(1, two_part=["spent"]).fit(data, **EM).profiles.set_index("parameter").at["log_sd", "estimate"]
    assert sd == pytest.approx(np.log(data["spent"][data["spent"] > 0]).std(ddof=0), rel=1e-3)


def test_a_class_on_a_censored_items_ties_is_degenerate():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": np.append(rng.normal(1, 1, 200).clip(0).round(2), [1.5] * 100)})
    problem = bm.LPA(2, None, "diagonal-varying", censored={"a": (0, None)}).prepare(data)
    point = problem.mixture.layout.pack({"share": 0.5, "uncensored_mean": [[1], [1.5]], "uncensored_sd": [[1], [0.05]]})
    solution = Climber(problem.mixture, problem.sample).climb(point)
    assert solution.degenerate and problem.mixture.on_bound(solution.point) == ["a"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bm.LPA(2, censored={"item_1": (5, 1)}), "must be a floor below a ceiling"),
        (lambda: bm.LPA(2, censored={"item_1": (None, None)}), "must be a floor below a ceiling"),
        (lambda: bm.LPA(2, censored=["item_1"]), "must be a dictionary"),
        (lambda: bm.LPA(2, censored={"item1": (0, None)}), "names 'item1', which is no item"),
        (lambda: bm.LPA(2, censored={"item_1": (10, None)}), "holds 9.* below its limit of 10"),
        (lambda: bm.LPA(2, None, "full-equal", censored={"item_1": (0, None)}), "needs a diagonal covariance"),
        (lambda: bm.LPA(2, None, "full-equal", family="skewed"), "needs a diagonal covariance"),
        (lambda: bm.LPA(2, family="student", censored={"item_1": (0, None)}), "cannot go with"),
        (lambda: bm.LPA(2, bounded=True, censored={"item_1": (0, None)}), "Use one of the two"),
        (lambda: bm.LPA(2, None, "full-equal", bounded=True), "bounded=True needs a diagonal covariance"),
        (lambda: bm.Regression(2, "item_1 ~ item_2", bounded=True), "limits stated"),
        (lambda: bm.LCA(2, censored={"item_1": (0, None)}), "this model has none"),
        (lambda: bm.Mixed(2, two_part=THREE), "'item_3' must hold amounts of zero or more"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make().fit(simulated("censored")[1], **EM)


def test_flags_and_toml_give_the_model_that_python_does(tmp_path):
    shifted()[1].head(150).to_csv(tmp_path / "people.csv", index=False)
    flags = (
        "--continuous score --censored score=[0,30] --poisson calls --zero-inflated-negative-binomial days --two-part "
        "spent --covariance diagonal-equal --n-classes 1 --method em --quiet"
    )
    assert main(["mixed", str(tmp_path / "people.csv"), *flags.split(), "--out", str(tmp_path / "flags")]) == 0
    assert bm.load(tmp_path / "flags" / "fit.nc").model == SHIFTED.changed(n_classes=1, traits=0)
    head = "[data]\nfile = 'people.csv'\n[model]\nkind = 'lpa'\nitems = ['spent']\nfamily = 'skewed'\n"
    (tmp_path / "plan.toml").write_text(head + "censored = {spent = [0, inf]}")
    models = Plan.from_toml(tmp_path / "plan.toml").models(shifted()[1])
    assert models == bm.LPA.grid(5, ["spent"], family="skewed", censored={"spent": (0, None)})
