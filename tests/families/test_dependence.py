"""Dependent pairs and direct effects, and what is particular to ordinal and count items."""

import itertools

import matplotlib
import numpy as np
import pandas as pd
import pytest
from cases import EM, QUICK, SHARES, fitted, point_of, simulated, with_gaps, z_scores
from scipy import special, stats

import bayesmix as bm
from bayesmix.cli import main

ITEMS = {"categorical": ["a", "b", "c"], "ordinal": ["o", "p"], "continuous": ["y"], "poisson": ["n"]}
MODEL = bm.Mixed(2, **ITEMS, dependent=[("a", "b"), ("o", "p")], direct={"c": "age", "p": "sex", "y": "age + sex"})
TRUE_ASSOCIATIONS, TRUE_EFFECTS = [1.0, 2.0, 0.6], [0.05, 0.9, 0.3, -4]


def simulate(n, seed=1):
    rng = np.random.default_rng(seed)
    z, age, sex = rng.choice(2, n, p=SHARES), rng.normal(40, 10, n).round(), rng.integers(0, 2, n)

    def joint(logits):
        return np.unravel_index(
            (logits + rng.gumbel(size=logits.shape)).reshape(n, -1).argmax(axis=1), logits.shape[1:]
        )

    def ordinal(locations):
        return np.log(np.diff(special.expit(np.array([-np.inf, -1, 0, 1, np.inf]) - locations[:, None])))

    first, second = np.array([[0, -2], [0, 0]])[z], np.array([[0, -1, -2], [0, 0, 0]])[z]
    a, b = joint(first[:, :, None] + second[:, None] + np.outer([0, 1], [0, 1, 2]))
    steps = np.arange(4) - 1.5
    o, p = joint(
        ordinal(2.0 * z - 1)[:, :, None] + ordinal(1.0 - z + 0.9 * sex)[:, None] + 0.6 * np.outer(steps, steps)
    )
    answers = {
        "a": np.array(["no", "yes"])[a],
        "b": b,
        "c": 1 * (rng.logistic(3 * z - 1.5 + 0.05 * (age - 40)) > 0),
        "o": o + 1,
        "p": p + 1,
        "y": rng.normal(50 + 15 * z + 0.3 * age - 4 * sex, 5),
        "n": rng.poisson(1 + 3 * z),
    }
    return with_gaps(pd.DataFrame(answers), 0.1).assign(age=age, sex=np.array(["f", "m"])[sex])


DATA = simulate(1000)


@pytest.fixture(scope="module")
def fit():
    return MODEL.fit(DATA, **QUICK)


@pytest.mark.parametrize("method", ["nuts", "fullrank_advi"])
def test_associations_and_effects_are_recovered_in_the_users_units(method, fit):
    fit = fit if method == "nuts" else MODEL.fit(DATA, method, **QUICK)
    assert fit.associations.iloc[:, :4].to_numpy().tolist() == [
        ["a", "b", "yes", 1],
        ["a", "b", "yes", 2],
        ["o", "p", "", ""],
    ]
    assert fit.direct_effects["term"].tolist() == ["age", "sex[T.m]", "age", "sex[T.m]"]
    for table, truth in (
        (fit.associations, TRUE_ASSOCIATIONS),
        (fit.direct_effects, TRUE_EFFECTS),
        (fit.shares, SHARES),
    ):
        assert np.abs(z_scores(table, truth)).max() < 3.5 and (table["sd"] < 0.35 * np.abs(truth)).all()


def test_a_half_missing_pair_is_summed_over_and_a_covariate_shifts_the_cumulative_logits():
    data = DATA.head(150).dropna(subset=["a", "o", "p"], how="all")
    model = bm.LCA(2, ["a", "o", "p"], ordinal=["o", "p"], dependent=[("a", "o"), ("p", "o")], direct={"p": "age"})
    fit = model.fit(data, "advi", **QUICK)
    point = point_of(fit.idata["posterior"].to_dataset().isel(chain=0, draw=0))
    cuts = np.pad(point["threshold"].reshape(2, 3), ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))

    def naive(person, k):
        locations = point["location"][k] + [0, point["direct_effect"][0] * (person.age - data["age"].mean())]
        ordinal, (a_o, p_o) = np.diff(special.expit(cuts - locations[:, None])), point["log_odds_ratio"]
        total = seen = 0
        for a, o, p in itertools.product(range(2), range(4), range(4)):
            tilt = np.exp((o - 1.5) * (a_o * (a - 0.5) + p_o * (p - 1.5)))
            weight = point["probability"][k, a] * ordinal[0, o] * ordinal[1, p] * tilt
            given = zip((person.a, person.o, person.p), (["no", "yes"][a], o + 1, p + 1))
            total, seen = total + weight, seen + weight * all(pd.isna(own) or own == cell for own, cell in given)
        return point["share"][k] * seen / total

    expected = [np.log(naive(person, 0) + naive(person, 1)) for person in data.itertuples()]
    np.testing.assert_allclose(fit.to_arviz(data)["log_likelihood"]["answers"][0, 0], expected, rtol=1e-9)


@pytest.mark.parametrize("covariance", ["diagonal-equal", "full-equal"])
def test_direct_effects_in_one_class_are_least_squares(covariance):
    data = DATA.dropna()
    fit = bm.LPA(1, ["y", "n"], covariance, direct={"y": "age", "n": "age"}).fit(data, **EM)
    slopes = [stats.linregress(data["age"], data[name]).slope for name in ("y", "n")]
    np.testing.assert_allclose(fit.direct_effects["estimate"], slopes, rtol=1e-4, atol=1e-6)


def test_profiles_are_what_simulated_people_answer(fit):
    em = bm.LCA(2, ["a", "b", "c", "o", "p"], ordinal=["o", "p"], dependent=[("a", "b"), ("o", "p")]).fit(DATA, **EM)
    people = bm.simulate.from_fit(em, 100_000, seed=1)
    for _, row in em.profiles.iterrows():
        own = people.loc[people["true_class"] == row["class"], row["item"]]
        found = own.mean() if row["parameter"] == "mean" else (own == row["parameter"]).mean()
        assert row["estimate"] == pytest.approx(found, abs=0.015)
    again = MODEL.fit(bm.simulate.from_fit(fit, like=pd.concat([DATA] * 5, ignore_index=True), seed=1), starts=5, **EM)
    assert np.abs(z_scores(fit.direct_effects, again.direct_effects["estimate"])).max() < 3.5


def test_counts_equal_repeats_and_weights_move_the_estimates():
    data = DATA.head(300).assign(times=1 + np.arange(300) % 3)
    repeated = MODEL.fit(data.loc[data.index.repeat(data["times"])], starts=10, **EM)
    counted = MODEL.fit(data, counts="times", starts=10, **EM)
    weighted = MODEL.fit(data, weights="times", **QUICK)
    np.testing.assert_allclose(counted.criteria, repeated.criteria, rtol=1e-7)
    assert np.abs(z_scores(weighted.direct_effects, counted.direct_effects["estimate"])).max() < 0.5
    assert weighted.criteria["loglik"] == pytest.approx(counted.criteria["loglik"] / 2, abs=0.01)


def test_every_later_step_takes_it(fit, tmp_path):
    matplotlib.use("Agg")
    fit.save(tmp_path / "fit.nc")
    loaded = bm.load(tmp_path / "fit.nc")
    assert (loaded.model, repr(loaded)) == (fit.model, repr(fit)) and loaded.idata.identical(fit.idata)
    data = DATA.assign(exam=np.random.default_rng(0).normal(size=len(DATA)))
    assert bm.check(loaded, data, replicates=100).problems == []
    predictors, outcome = (
        bm.covariates(loaded, data, "age + sex", draws=20),
        bm.outcomes(loaded, data, "exam", draws=20),
    )
    assert (predictors.omnibus["p"] > 0.001).all()
    page = bm.report(loaded, tmp_path / "page.html", data=data, covariates=predictors, outcomes=outcome)
    assert all(
        words in page.read_text(encoding="utf-8") for words in ("log odds ratios", "Direct effects", "Thresholds")
    )
    assert len(bm.covariates(MODEL.fit(DATA, starts=5, **EM), data.head(500), "age", draws=20).table) == 2


def test_check_names_the_option_and_compare_ranks_the_freed_model_with_the_plain():
    data = DATA[["a", "b", "c", "o", "p"]]
    plain = bm.LCA(2, ordinal=["o", "p"])
    assert "Allow for it with dependent=[('o', 'p')" in bm.check(plain.fit(data, **EM), data).problems[0]
    freed = bm.LCA(2, ordinal=["o", "p"], dependent=[("o", "p"), ("a", "b")])
    result = bm.compare([bm.LCA(2), plain, freed], data, **EM)
    assert result.table["eligible"].all() and result.best.model.dependent == freed.dependent


@pytest.mark.parametrize(
    ("family", "model", "words"),
    [
        ("student diagonal-equal", bm.LPA(2), 'family="student"'),
        ("full-equal", bm.LPA(2), 'covariance="full-equal"'),
        ("negative_binomial", bm.Mixed(2, poisson=["item_1", "item_2"]), "negative_binomial="),
    ],
)
def test_check_names_the_family_that_would_help(family, model, words):
    data = simulated(family)[1]
    assert words in " ".join(bm.check(model.fit(data, **EM), data).problems)


def test_pairs_can_leave_a_model_unidentified():
    data = bm.datasets.load("values")
    assert bm.LCA(2, dependent=[("A", "B")]).fit(data, **EM).diagnostics.identified
    assert not bm.LCA(2, list("ABC"), dependent=[("A", "B")]).fit(data, **EM).diagnostics.identified
    apart = data.assign(A=data["A"].where(data.index % 2 == 0), B=data["B"].where(data.index % 2 == 1))
    assert (
        "nobody answered both 'A' and 'B'" in bm.LCA(1, dependent=[("A", "B")]).fit(apart, **EM).diagnostics.problems[0]
    )


def test_an_order_comes_from_numbers_a_categorical_or_a_files_codes(tmp_path):
    import pyreadstat

    numbers, words = simulated("ordinal")[1] + 1, {1: "nie", 2: "selten", 3: "oft", 4: "immer"}
    pyreadstat.write_sav(numbers, tmp_path / "a.sav", variable_value_labels=dict.fromkeys(numbers, words))
    text = numbers.apply(lambda own: own.map(words))
    tables = [text.astype(pd.CategoricalDtype(words.values(), ordered=True)), bm.read(tmp_path / "a.sav")]
    expected = bm.LCA(2, ordinal=True).fit(numbers, starts=5, **EM).profiles["estimate"]
    for table in (*tables, numbers.astype(pd.CategoricalDtype([4, 1, 3, 2]))):
        np.testing.assert_allclose(bm.LCA(2, ordinal=True).fit(table, starts=5, **EM).profiles["estimate"], expected)
    for table in (text, text.astype("category")):
        with pytest.raises(bm.DataError, match="order of the answers .* 'item_1' is not known.*ordered=True"):
            bm.LCA(2, ordinal=True).fit(table, **EM)


@pytest.mark.parametrize(("value", "words"), [(2.5, "2.5 is a fraction"), (-1, "-1 is negative")])
def test_what_is_no_count_is_named_in_fitting_and_scoring(value, words):
    model, data, _ = simulated("poisson")
    wrong = data.assign(item_2=[value, *data["item_2"][1:]])
    for step in (model.fit, fitted("poisson", "em").predict):
        with pytest.raises(bm.DataError, match=f"'item_2' must hold counts, but {words}"):
            step(wrong)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"dependent": ("a", "b")}, "takes pairs of two different items"),
        ({"dependent": 2}, "takes pairs of two different items.*not 2"),
        ({"dependent": [("a", "a")]}, "takes pairs of two different items"),
        ({"dependent": [("a", "b"), ("b", "a")]}, "'b', 'a' twice"),
        ({"dependent": [("a", "bb")]}, "dependent= names 'bb', which is no item. Did you mean 'b'"),
        ({"dependent": [("a", "y")]}, "dependent= does not apply to the diagonal-equal item 'y'"),
        ({"dependent": [("n", "a")]}, "dependent= does not apply to the poisson item 'n'"),
        ({"direct": {"a": "agee"}}, "agee"),
        ({"direct": {"a": "b"}}, "'b' cannot be both an item"),
        ({"direct": ["a"]}, "direct must be a dictionary"),
        ({"direct": {"a": "age"}, "fixed": {"a": {1: {"no": 0.5}}}}, "'a' cannot have both direct= and"),
        ({"fixed": {"o": {1: {1: 0.5}}}}, "fixed= does not apply to the ordinal item 'o'"),
        ({"dependent": [("a", "b")], "select_items": True}, "cannot go with dependent="),
        ({"family": "t"}, "'gaussian', 'student'"),
    ],
)
def test_what_cannot_work_is_refused_by_name(settings, words):
    with pytest.raises(ValueError, match=words):
        bm.Mixed(2, **ITEMS, **settings).fit(DATA, **EM)


def test_gibbs_and_too_large_a_cluster_are_refused():
    with pytest.raises(ValueError, match='method="gibbs" needs'):
        bm.LCA(2, ["a", "b", "c"], dependent=[("a", "b")]).fit(DATA, "gibbs")
    wide = pd.DataFrame(np.random.default_rng(0).integers(0, 7, (300, 5)))
    with pytest.raises(bm.DataError, match="16,807 joint answers to the linked items 0, 1, 2, 3, 4"):
        bm.LCA(2, dependent=list(itertools.pairwise(range(5)))).fit(wide)


def test_the_command_line_and_toml_state_the_same(tmp_path, capsys):
    DATA.head(300).to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "plan.toml").write_text(
        '[data]\nfile = "data.csv"\n[model]\nkind = "lca"\nn_classes = 2\nitems = ["a", "b", "o", "p"]\n'
        'ordinal = ["o", "p"]\ndependent = [["o", "p"]]\ndirect = { p = "sex" }\n[fit]\nmethod = "em"\n'
    )
    small = bm.LCA(2, ["a", "b", "o", "p"], ordinal=["o", "p"], dependent=[("o", "p")], direct={"p": "sex"})
    families = "--categorical a,b,c --ordinal o p --poisson n --continuous y --covariance diagonal-equal"
    commands = {
        "run plan.toml": small,
        "lca data.csv --items a b o p --ordinal o p --dependent o p --direct p=sex": small,
        "lca data.csv --items o p b --ordinal": bm.LCA(2, ["o", "p", "b"], ordinal=True),
        "lpa data.csv --items y age --family student --covariance full-equal": bm.LPA(
            2, ["y", "age"], "full-equal", family="student"
        ),
        f"mixed data.csv {families} --dependent a:b o:p --direct c=age p=sex y=age y=sex": MODEL,
    }
    for command, model in commands.items():
        name, file, *options = command.split()
        options += ["--n-classes=2"] * (name != "run") + [f"--out={tmp_path / 'out'}"] * (name == "mixed")
        assert main([name, str(tmp_path / file), *options, "--method=em", "--starts=5"]) == 0
        assert model.label in capsys.readouterr().out
    assert MODEL.label in pd.read_csv(tmp_path / "out/comparison.csv")["model"].tolist()
