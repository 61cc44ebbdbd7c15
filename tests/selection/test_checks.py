import numpy as np
import pytest
from cases import EM, QUICK, fitted, simulated
from reference import dataset, expected
from scipy import stats

import bayesmix as bm


@pytest.mark.parametrize("name", ["carcinoma", "gss82", "values", "cheating"])
def test_g2_and_x2_equal_polca(name):
    reference, data = expected(f"lca_{name}"), dataset(name)
    for theirs in reference["fits"]:
        check = bm.check(bm.LCA(theirs["k"], reference["items"]).fit(data, **EM), data, replicates=50)
        np.testing.assert_allclose([check.g2, check.x2], [theirs["g2"], theirs["x2"]], rtol=1e-3)


def test_g2_with_missing_answers_sums_the_tables_of_each_pattern():
    data = simulated("lca")[1].iloc[:, :2].dropna(how="all")
    fit = bm.LCA(1).fit(data, **EM)
    margins, g2 = [data[name].value_counts(normalize=True) for name in data], 0
    for _, group in data.groupby([data[name].isna() for name in data]):
        for answers, count in group.value_counts(dropna=False).items():
            chance = np.prod([margin[answer] for margin, answer in zip(margins, answers) if answer == answer])
            g2 += 2 * count * np.log(count / (len(group) * chance))
    check = bm.check(fit, data)
    assert check.g2 == pytest.approx(g2) and check.overall.at["g2", "p"] < 0.02


@pytest.mark.parametrize("family", ["lca", "diagonal-varying", "full-varying"])
def test_a_true_model_is_not_far_off(family):
    check = bm.check(fitted(family), simulated(family)[1])
    assert check.pairs["p_adjusted"].min() > 0.005 and not (check.shape["p_adjusted"] <= 0.005).any()


def test_a_copied_item_is_named_first_and_compare_warns():
    data = simulated("lca")[1]
    data = data.assign(item_5=data["item_5"].mask(np.random.default_rng(0).random(len(data)) < 0.4, data["item_2"]))
    result = bm.compare(bm.LCA.grid(2), data, **QUICK)
    assert result.check.pairs.loc[0, ["item_a", "item_b"]].tolist() == ["item_2", "item_5"]
    assert "'item_2' with 'item_5'" in result.reason and "absorbing dependence" in result.reason


def test_residual_correlation_and_shape_are_found():
    correlations = np.eye(4)
    correlations[2, 3] = correlations[3, 2] = -0.5
    data = bm.simulate.latent_profiles(800, [0.5, 0.5], [[0] * 4, [6, 6, 0, 0]], 1, correlations, seed=1)
    data = data.assign(true_class=np.random.default_rng(1).exponential(size=800)).rename(
        columns={"true_class": "skewed"}
    )
    check = bm.check(bm.LPA(2).fit(data, **QUICK), data)
    worst = check.pairs.iloc[0]
    assert (worst["item_a"], worst["item_b"]) == ("item_3", "item_4")
    assert worst["correlation"] == pytest.approx(-0.5, abs=0.1)
    assert check.shape.query("item == 'skewed'")["observed"].tolist() == pytest.approx(
        [stats.skew(data["skewed"]), stats.kurtosis(data["skewed"])]
    )
    assert "'skewed'" in check.problems[-1]


def test_entropy_has_an_interval_and_separation_matches_the_truth():
    fit, (_, data, truth) = fitted("diagonal-equal"), simulated("diagonal-equal")
    quality = bm.classification(fit, data)
    posterior = quality.entropy.loc["posterior"]
    assert posterior["lower"] < fit.criteria["entropy"] < posterior["upper"]
    explained = 1 - (data - data.groupby(truth).transform("mean")).var() / data.var()
    np.testing.assert_allclose(quality.separation["estimate"], explained, atol=0.03)
    np.testing.assert_allclose(quality.separation["largest_difference"], [3, 3, 2], atol=0.35)


def test_power_scaling_notices_a_strong_prior_only():
    model, data, _ = simulated("diagonal-equal")
    assert bm.sensitivity(fitted("diagonal-equal"), data).problems == []
    strong = bm.sensitivity(bm.LPA(2, priors=bm.Priors(mean_sd=0.1)).fit(data, **QUICK), data).table
    assert (strong.query("parameter == 'mean'")["diagnosis"] != "").all()
