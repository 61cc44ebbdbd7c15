"""Priors by item and class, fixed probabilities and known classes."""

import numpy as np
import pandas as pd
import pytest
from cases import EM, QUICK, SHARES, simulated, z_scores
from scipy import optimize, special, stats
from two_tests import ANSWERS, DATA, PRIORS, exact_moments, five_quantities

import bayesmix as bm
from bayesmix.cli import main
from bayesmix.core.symmetry import try_orders

LCA_DATA, TRUTH = simulated("lca")[1:]


@pytest.mark.parametrize("method", ["nuts", "gibbs"])
def test_two_diagnostic_tests_have_the_exact_posterior(method):
    fit = bm.LCA(2, priors=PRIORS).fit(DATA, method, seed=1, draws=5000)
    means, sds = exact_moments()
    draws = five_quantities(fit)
    assert np.abs((draws.mean(axis=0) - means) / sds).max() < 0.15
    np.testing.assert_allclose(draws.std(axis=0), sds, rtol=0.15)
    assert "only from your priors" in fit.diagnostics.flags["identified by priors"]
    assert not {"unidentified", "far from ML", "labels"} & fit.diagnostics.flags.keys()


def test_a_model_that_its_priors_identify_can_be_recommended():
    result = bm.compare([bm.LCA(1), bm.LCA(2, priors=PRIORS)], pd.concat([DATA] * 5), **QUICK)
    assert result.best.model.n_classes == 2 and "answers alone do not identify" in result.reason


def test_too_few_priors_or_none_in_use_leave_it_unidentified():
    one = bm.Priors(answers={"stool": {1: ANSWERS["stool"][1]}})
    assert "unidentified" in bm.LCA(2, priors=one).fit(DATA, **QUICK).diagnostics.flags
    assert "priors would identify it" in bm.LCA(2, priors=PRIORS).fit(DATA, **EM).diagnostics.flags["unidentified"]


@pytest.mark.parametrize("method", ["nuts", "gibbs", "advi", "em"])
def test_a_class_with_a_prior_keeps_its_number_and_the_rest_go_by_size(method):
    chances = [[0.9] * 4 + [0.1] * 4, [0.1] * 8, [0.1] * 4 + [0.9] * 4, [0.9] * 8]
    data = bm.simulate.latent_classes(1500, [0.4, 0.3, 0.2, 0.1], chances, seed=1)
    priors = bm.Priors(answers={item: {2: {1: 18, 0: 2}} for item in ("item_1", "item_8")})
    fit = bm.LCA(4, priors=priors).fit(data, method, **QUICK)
    np.testing.assert_allclose(fit.shares["estimate"], [0.4, 0.1, 0.3, 0.2], atol=0.04)
    np.testing.assert_allclose(fit.maximum["share"], fit.shares["estimate"], atol=0.01)
    assert "labels" not in fit.diagnostics.flags
    if method == "nuts":
        sampled = fit.idata["sample_stats"]["sampled_label"]
        assert (sampled[..., 1] == 2).all() and len(np.unique(sampled[:, 0, 0])) > 1


def test_priors_on_means_and_shares_choose_the_labels():
    model, data, _ = simulated("diagonal-equal")
    for priors in (bm.Priors(means={"item_2": {1: (170, 5)}}), bm.Priors(shares=[10, 30])):
        fit = bm.LPA(2, priors=priors).fit(data, **QUICK)
        assert np.abs(z_scores(fit.shares, SHARES[::-1])).max() < 4 and "labels" not in fit.diagnostics.flags
    assert (
        "classes 1 and 2 apart"
        in bm.LPA(2, priors=bm.Priors(shares=[2, 3])).fit(data, **QUICK).diagnostics.flags["labels"]
    )


def test_a_prior_on_a_mean_gives_the_conjugate_shrinkage():
    data = pd.DataFrame({"bmi": np.random.default_rng(0).normal(26, 4, 400)})
    fit = bm.LPA(1, priors=bm.Priors(means={"bmi": {1: (25, 0.2)}})).fit(data, seed=1)
    precisions = np.array([400 / data["bmi"].var(), 0.2**-2])
    assert fit.profiles.at[0, "estimate"] == pytest.approx(
        precisions @ [data["bmi"].mean(), 25] / precisions.sum(), abs=0.02
    )


def naive_maximum(data, table_of, n_free, known=None):
    """The best of a few runs of BFGS, for two classes and `table_of(free)`, classes x items x answers."""
    codes = data.fillna(-1).to_numpy(int)

    def loss(free):
        logs = np.pad(np.log(table_of(free[1:]) + 1e-300), ((0, 0), (0, 0), (0, 1)))
        joint = logs[:, np.arange(codes.shape[1]), codes].sum(axis=-1).T + special.log_softmax([0, free[0]])
        allowed = 1 if known is None else np.isnan(known)[:, None] | (known[:, None] == [1, 2])
        return -special.logsumexp(joint, axis=1, b=allowed)[(codes >= 0).any(axis=1)].sum()

    starts = np.random.default_rng(0).normal(size=(4, 1 + n_free))
    return -min(optimize.minimize(loss, start).fun for start in starts)


def test_fixed_probabilities_give_the_constrained_maximum():
    data = LCA_DATA.iloc[:300, 2:5]

    def table_of(free):
        table = special.softmax(np.pad(free.reshape(2, 3, 2), ((0, 0), (0, 0), (0, 1))), axis=-1)
        table[0, 0] = [0, 0, 1]
        table[1, 1] = [0.15, *0.85 * table[1, 1, 1:] / table[1, 1, 1:].sum()]
        return table

    fit = bm.LCA(2, fixed={"item_3": {1: {2: 1.0}}, "item_4": {2: {0: 0.15}}}).fit(data, **EM)
    assert fit.criteria["loglik"] == pytest.approx(naive_maximum(data, table_of, 12), abs=1e-3)
    assert fit.criteria["n_params"] == 13 - 3 and fit.shares.at[1, "estimate"] < 0.5


@pytest.mark.parametrize("method", ["nuts", "gibbs"])
def test_the_free_answers_share_what_the_fixed_leave(method):
    data = LCA_DATA[["item_1"]].dropna().head(30)
    fit = bm.LCA(1, fixed={"item_1": {1: {1: 0.2}}}, priors=bm.Priors(probabilities=1)).fit(data, method, seed=1)
    exact = stats.beta(1 + (data["item_1"] == 0).sum(), 1 + (data["item_1"] == 2).sum(), scale=0.8)
    np.testing.assert_allclose(fit.profiles["estimate"], [exact.mean(), 0.2, 0.8 - exact.mean()], atol=0.006)
    np.testing.assert_allclose(fit.profiles["sd"], [exact.std(), 0, exact.std()], atol=0.005)


def test_fixing_identifies_two_tests():
    fit = bm.LCA(2, fixed={"stool": {2: {"pos": 0}}, "serology": {2: {"pos": 0.3}}}).fit(DATA, **EM)
    assert fit.diagnostics.identified and fit.criteria["n_params"] == 3
    assert fit.predict_proba(DATA).loc[DATA["stool"] == "pos", 1].min() == 1


def test_known_classes_give_the_semi_supervised_maximum():
    data = LCA_DATA.iloc[:300, 2:5]
    known = (3 - TRUTH[:300]).where(np.arange(300) % 4 == 0)
    fit = bm.LCA(2, known="k").fit(data.assign(k=known), **EM)

    def table_of(free):
        return special.softmax(np.pad(free.reshape(2, 3, 2), ((0, 0), (0, 0), (0, 1))), axis=-1)

    assert fit.criteria["loglik"] == pytest.approx(naive_maximum(data, table_of, 12, known.to_numpy()), abs=1e-3)
    assert fit.model.items == tuple(data) and fit.shares.at[1, "estimate"] < 0.5
    assert (fit.predict(data.assign(k=known)) == known).sum() == 75
    assert fit.predict_proba(data).loc[known.notna()].max(axis=1).min() < 0.9


def test_words_name_the_classes_and_serve_in_priors():
    data = LCA_DATA.assign(biopsy=TRUTH.map({1: "well", 2: "ill"}).where(np.arange(800) < 60))
    model = bm.LCA(2, known="biopsy", fixed={"item_1": {"ILL": {0: 0.1}}})
    fit = model.fit(data, **QUICK)
    assert fit.shares.index.tolist() == ["ill", "well"] and fit.profiles.at[0, "estimate"] == pytest.approx(0.1)
    assert np.abs(z_scores(fit.shares, SHARES[::-1])).max() < 4
    assert bm.check(fit, data).problems == []
    assert bm.simulate.from_fit(fit, like=data, seed=1).dropna(subset="biopsy").eval("biopsy == true_class").all()
    with pytest.raises(bm.DataError, match="'biopsy' holds the class 'dead'"):
        fit.predict(data.assign(biopsy="dead"))


def test_known_classes_alone_identify_two_tests():
    truth = np.random.default_rng(0).choice([1, 2, np.nan], len(DATA))
    assert bm.LCA(2, known="k").fit(DATA.assign(k=truth), **EM).diagnostics.identified


def test_an_item_with_a_prior_of_its_own_is_never_made_common():
    data = bm.simulate.masking(500, 2, 6, 3, seed=1)
    plain = bm.LCA(2, select_items=True).fit(data, **EM).relevance["selected"]
    masking, answer = plain.index[~plain][0], data.iat[0, 0]
    fit = bm.LCA(2, select_items=True, fixed={masking: {1: {answer: 0.3}}}).fit(data, **EM)
    assert fit.relevance["selected"].tolist() == (plain | (plain.index == masking)).tolist()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"fixed": {"stol": {1: {"pos": 1}}}}, "fixed= names 'stol', which is no item. Did you mean 'stool'"),
        ({"fixed": {"stool": {3: {"pos": 1}}}}, "names the class 3, which the model does not have"),
        ({"fixed": {"stool": {0: {"pos": 1}}}}, "names the class 0"),
        ({"fixed": {"stool": {1: {"positive": 1}}}}, "names the answer 'positive'.*'neg', 'pos'"),
        ({"fixed": {"stool": {1: {"pos": 0.7, "neg": 0.7}}}}, "'stool' in class 1 sum to 1.4"),
        ({"fixed": {"stool": {1: {"pos": 0.2, "neg": 0.2}}}}, "sum to 0.4"),
        ({"fixed": {"stool": {1: {"pos": 0.2, "POS": 0.3}}}}, "'POS' twice"),
        ({"fixed": {"stool": {1: {"pos": 2}}}}, r"fixed\['stool'\]\[1\]\['pos'\] must be a probability"),
        ({"fixed": {"stool": {1: 0.5}}}, "dictionary of answer -> a probability"),
        ({"fixed": {"stool": {1: {"pos": 0}, 2: {"pos": 0}}}}, "'stool=pos', which none of the model's 2 classes"),
        ({"priors": {"shares": [1, 2, 3]}}, "3 concentrations, but the model has 2 classes"),
        ({"priors": {"shares": [1, -2]}}, "shares must be a positive number"),
        ({"priors": {"answers": {"stool": {1: {"pos": 0}}}}}, "must be a positive number"),
        ({"priors": {"means": {"stool": {1: (1, 1)}}}}, "means= does not apply to the categorical item 'stool'"),
        ({"priors": {"means": {"stool": {1: 22}}}}, r"must be \(mean, sd\)"),
        ({"known": "zero"}, "'zero' holds 0, which is no class"),
        ({"known": "three"}, "leaves none for 3"),
        ({"known": "blank"}, "gives nobody's class"),
        ({"known": "tree"}, "no column 'tree'. Did you mean 'three'"),
        ({"known": "stool"}, "cannot be both an item"),
    ],
)
def test_what_is_wrong_is_named(settings, words):
    data = DATA.assign(zero=np.arange(len(DATA)) % 2, three=1 + np.arange(len(DATA)) % 3, blank=np.nan)
    with pytest.raises(ValueError, match=words):
        bm.LCA(2, list(DATA), **settings | {"priors": bm.Priors(**settings.get("priors", {}))}).fit(data, **EM)


@pytest.mark.parametrize("kinds", [[0, 1, 2], [0, 1, 0, 0], [0, 1, 2, 3, 4, 5]])
def test_the_search_over_orders_finds_an_assignment(kinds):
    kinds, wanted = np.array(kinds), np.random.default_rng(0).permutation(kinds)
    found = try_orders(kinds, lambda order: order, lambda order: (wanted[order] == kinds).sum())
    assert (wanted[found[0]] == kinds).all() and len(found) < 100


def test_the_command_line_and_toml_state_the_same(tmp_path):
    DATA.assign(k=pd.Series({0: 1})).to_csv(tmp_path / "tests.csv", index=False)
    (tmp_path / "plan.toml").write_text(
        '[data]\nfile = "tests.csv"\n[model]\nkind = "lca"\nn_classes = 2\nknown = "k"\nfixed.stool.2.pos = 0\n'
        "priors = { shares = [8, 2], answers.serology.1 = { neg = 4, pos = 36 } }\n[fit]\ndraws = 200\n"
    )
    options = "--n-classes 2 --known k --fixed stool.2.pos=0 --priors shares=[8,2] answers.serology.1={neg=4,pos=36}"
    assert main(["run", str(tmp_path / "plan.toml"), "--out", str(tmp_path / "a")]) == 0
    assert main(["lca", str(tmp_path / "tests.csv"), *options.split(), "--draws=200", f"--out={tmp_path / 'b'}"]) == 0
    priors = bm.Priors(shares=[8, 2], answers={"serology": {1: {"neg": 4, "pos": 36}}})
    model = bm.LCA(2, known="k", fixed={"stool": {2: {"pos": 0}}}, priors=priors)
    expected = model.fit(bm.read(tmp_path / "tests.csv"), seed=1, draws=200).profiles
    assert all(bm.load(tmp_path / folder / "fit.nc").profiles.equals(expected) for folder in "ab")
