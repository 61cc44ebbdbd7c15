"""Codes, waves and IDs that could be misread: each gives the right reading, or an error whose advice does."""

import ast
import pickle
import re
import shlex

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from cases import EM
from reference import shared_path

import bayesmix as bm
from bayesmix.cli import main
from bayesmix.data.coding.marks import is_non_answer
from bayesmix.data.people.weights import row_weights

Q4, Q5 = ["q1", "q2", "q3", "q4"], ["q1", "q2", "q3", "q4", "q5"]
LONG = bm.LTA(2, Q4, person="id", time="wave")
QUICK = ["--method", "em", "--starts", "2", "--quiet", "--n-classes", "2", "--jobs", "1"]


def path(name):
    return str(shared_path(f"inputs/panels/{name}"))


def read(name, **options):
    return bm.read(path(name), **options)


def fitted(model, data, **settings):
    return model.fit(data, **EM, starts=4, **settings)


def book(model, data):
    return model.prepare(data).mixture.codebook


def notes(model, data):
    return " ".join(model.prepare(data).summary.sentences)


def refusal(model, data):
    with pytest.raises(bm.DataError) as caught:
        model.prepare(data)
    return str(pickle.loads(pickle.dumps(caught.value)))


def advice(model, data):
    return ast.literal_eval(re.search(r"missing=(\{.*?\}|\[.*?\])", refusal(model, data))[1])


def has_shares(fit, shares):
    return fit.shares["estimate"].tolist() == pytest.approx(shares, abs=0.011)


def staying(fit):
    return sorted(fit.transitions.query("`from` == to")["estimate"].head(2))


def ratings(low, high, n=300):
    return pd.DataFrame(np.random.default_rng(0).integers(low, high + 1, (n, 4)), columns=Q4)


def labelled(data, labels, tmp_path):
    pyreadstat.write_sav(data, str(tmp_path / "a.sav"), variable_value_labels=labels)
    return bm.read(tmp_path / "a.sav")


def panel(waves, n=30):
    rows = ratings(0, 1, n * len(waves))
    return rows.assign(id=np.arange(n).repeat(len(waves)), wave=list(waves) * n)


def test_the_advice_on_codes_erases_no_answer(capsys):
    name = "advice-erases-answers.csv"
    missing = advice(bm.LPA(2), data := read(name))
    fit = fitted(bm.LPA(2, missing=missing), data)
    assert fit.data_summary.n_missing == read(name, missing=missing).isna().sum().sum() == 51
    assert has_shares(fit, [0.61, 0.39])
    flags = shlex.split(re.search(r"\((--missing.*?)\)", refusal(bm.LPA(2), data))[1])
    assert main(["lpa", path(name), *QUICK, *flags]) == 0 and "51 missing answers" in capsys.readouterr().out


def test_a_code_in_the_middle_of_a_scale_is_questioned():
    data, blanked = read("advice-erases-answers.csv"), read("advice-erases-answers.csv", missing=[9, 8, 7])
    for model, table in ((bm.LPA(2, missing=[9, 8, 7]), data), (bm.LPA(2), blanked)):
        assert "blank 7, 8, 9 in column 'trust1', in the middle" in refusal(model, table)
    assert "middle of the scale was made missing in 'q1'" in notes(bm.LCA(2, missing={"q1": 3}), ratings(1, 5))
    # Beside other codes, a code is on no scale.
    coded = ratings(1, 5).mask(ratings(1, 20) > 17, ratings(1, 20) + 79)
    assert advice(bm.LCA(2, missing=[98]), coded) == {"q1,q2,q3,q4": [99, 97]}


def test_an_unusual_code_hides_no_others():
    missing = advice(bm.LCA(2), data := read("odd-code-hides-codes.csv"))
    fit = fitted(bm.LCA(2, missing=missing), data)
    assert missing == {",".join(Q5): [-99, -98, -94]} and fit.criteria["n"] == 251 and has_shares(fit, [0.64, 0.36])


@pytest.mark.parametrize(
    ("low", "high", "codes"),
    [
        *((1, 4, codes) for codes in ([6], [6, 7, 8, 9], [-94], [95, -94], [-(2**31)], [55, 99])),
        *[(1, 2, [6, 9]), (0, 1, [-13, 44]), (0, 10, [95]), (0, 10, [15, 88]), (-3, 3, [-94, -9])],
        *[(1, 5, list(range(-96, -90))), (0, 100, [-94]), (0, 300_000, [-94]), (0, 40, [95])],
        *[(18, 90, [-94]), (18, 90, [995, 999]), (0, 300_000, [-(2**31)]), (15, 45, [999.9])],
    ],
)
def test_codes_are_known_by_their_gap(low, high, codes):
    rng, data = np.random.default_rng(1), ratings(low, high).astype(float)
    coded = data.mask(is_code := rng.random(data.shape) < 0.08, rng.choice(codes, data.shape))
    assert bm.LPA(1, missing=advice(bm.LPA(1), coded)).prepare(coded).summary.n_missing == is_code.sum()
    assert bm.LPA(1, keep=codes).prepare(coded).summary.n_missing == 0


@pytest.mark.parametrize(
    "values",
    [[0, 1, 12, 52, 365], [0, 1, 2, 4, 8, 30], [0, 25, 50, 100], [1, 2, 5], [1, 10, 100, 1000], [0, 0.5, 1, 2, 3]],
)
def test_uneven_scales_pass(values):
    assert book(bm.LCA(1), ratings(0, len(values) - 1).map(values.__getitem__)).items[0].categories == tuple(values)


def test_a_label_in_unknown_words_does_not_close_the_gap(tmp_path):
    data = ratings(1, 4).mask(ratings(1, 20) > 18, ratings(1, 20) - 13)
    labels = dict(zip([1, 2, 3, 4, 6, 7], ["yksi", "kaksi", "kolme", "neljä", "ei koske", "kieltäytyi"]))
    assert advice(bm.LCA(2), labelled(data, dict.fromkeys(Q4, labels), tmp_path)) == {",".join(Q4): [7, 6]}


@pytest.mark.parametrize(
    ("labels", "code"), [({1: "Yes", 2: "No"}, 0), ({1: "Low", 5: "High"}, 0), ({1: "b", 2: "a"}, 3)]
)
def test_an_unlabelled_value_beyond_a_labelled_scale(labels, code, tmp_path):
    data = ratings(1, max(labels))
    data.loc[:40, "q2"] = code
    data = labelled(data, dict.fromkeys(Q4, labels), tmp_path)
    assert advice(bm.LCA(2), data) == advice(bm.LCA(2, ["q1", "q3"], covariates="q2"), data) == {"q2": [code]}
    assert code in book(bm.LCA(2, keep=[code]), data).items[1].categories


def test_rows_that_are_filled_with_one_value():
    assert advice(bm.LCA(3), read("zero-for-no-answer.csv")) == {"q1,q2,q3,q4,q5,q6": [0]}
    data = ratings(1, 5)
    data.iloc[:20] = 6
    assert advice(bm.LPA(2), data) == {",".join(Q4): [6]}


@pytest.mark.parametrize("seed", [4, 9])
def test_a_small_class_with_one_answer_to_several_items_is_no_filled_row(seed):
    data = bm.simulate.masking(250, 4, 30, 0, 0.05, "small", seed=seed)
    assert bm.LCA(4).prepare(data).summary.n == 250


@pytest.mark.parametrize("code", [9999, 995, 99])
def test_a_code_among_weights(code):
    data = read("code-among-weights.csv")
    with pytest.raises(bm.DataError, match=f"'w' hold {code} in 6 rows"):
        bm.LCA(2, Q5, missing=[9999]).fit(data.replace({"w": {9999: code}}), weights="w")
    assert has_shares(fitted(bm.LCA(2, Q5), data.query("w < 9999"), weights="w"), [0.64, 0.37])
    for real in (np.repeat([1.2, 1.5, 400], 100), np.repeat([1, 2, 9], 100), data["w"].clip(upper=2) * 100):
        assert row_weights(data, weights=real).sampling.tolist() == list(real)


def test_dont_know_in_other_words():
    missing = advice(bm.LPA(2), data := read("dont-know-in-other-words.sav"))
    assert missing == ["Weiß nicht"] and bm.LPA(2, missing=missing).prepare(data).summary.n == 269
    unsure = "do_not_know|DontKnow|dont_know|Weiss nicht|weiß nicht / keine Angabe|Ne sait pas|No sabe / No contesta"
    unsure += "|NS/NC|Não sabe|Non so|Weet niet|Vet ej|Nie wiem|Затрудняюсь ответить|不知道|わからない|모름|not_sure"
    assert [label for label in unsure.split("|") if not is_non_answer(label)] == []
    assert not any(map(is_non_answer, ["No", "Non", "Not at all", "Nie", "Weiss", "Know", "No, sometimes", "None"]))


def test_codes_that_follow_the_alphabet():
    data, scale = read("alphabetical-codes-items.dta"), "Strongly disagree|Disagree|Neutral|Agree|Strongly agree"
    for table in (data, pd.read_stata(path("alphabetical-codes-items.dta"))):
        assert book(bm.LPA(2), table).items[0].labels == tuple(scale.split("|"))
    assert has_shares(fitted(bm.LCA(2, ordinal=True), data), [0.69, 0.31])
    ranks = data["q5"].astype(str).map(scale.split("|").index) + 1
    assert book(bm.LCA(2, Q4, covariates="I(q5)"), data).design.center[1] == pytest.approx(ranks.mean())
    waves = fitted(LONG, read("alphabetical-codes-waves.dta"))
    assert waves.mixture.codebook.waves.labels == ("pre", "post")
    assert staying(waves) == pytest.approx([0.63, 0.90], abs=0.011)


@pytest.mark.parametrize(
    ("labels", "scores"),
    [
        (["Always", "Often", "Seldom"], [1, 2, 3]),
        (["Always", "Never", "Sometimes"], [3, 1, 2]),
        (["1", "10", "2"], [1, 10, 2]),
        (["Alpha", "Beta", "Gamma"], [1, 2, 3]),
    ],
)
def test_only_a_known_scale_overrules_the_codes(labels, scores, tmp_path):
    data = labelled(ratings(1, 3), dict.fromkeys(Q4, dict(enumerate(labels, 1))), tmp_path)
    expected = ratings(0, 2)["q1"].map(scores.__getitem__).mean()
    assert book(bm.LPA(1), data).items[0].center == pytest.approx(expected)


def test_unknown_words_that_follow_the_alphabet_have_no_order(tmp_path):
    words = ["immer", "manchmal", "nie", "oft"]
    data = labelled(ratings(1, 4), dict.fromkeys(Q4, dict(enumerate(words, 1))), tmp_path)
    assert "order=" in refusal(bm.LPA(1), data)
    assert book(bm.LPA(1), bm.read(tmp_path / "a.sav", order=words)).items[0].labels == tuple(words)


def test_one_label_on_a_number(tmp_path):
    data = read("one-label-on-a-number.sav")
    fit, ages = fitted(bm.LCA(2, Q4), data), data["age"].astype(object).replace("89 or older", 89).astype(float)
    expected = bm.covariates(fit, data.assign(age=ages), "age").table
    for table in (data, data.astype({"age": str})):
        pd.testing.assert_frame_equal(bm.covariates(fit, table, "age").table, expected)
    pd.testing.assert_frame_equal(*(bm.outcomes(fit, table, "age").table for table in (data, data.assign(age=ages))))
    unknown = labelled(ratings(1, 5).assign(age=ages[:300]), {"age": {89: "Don't know"}}, tmp_path)
    assert advice(bm.LCA(2, covariates="age"), unknown) == {"age": ["Don't know"]}


def test_words_at_the_ends_of_a_scale():
    message = refusal(bm.LPA(2), read("words-at-scale-ends.csv"))
    assert "order=" in message and "missing" not in message
    item = book(bm.LPA(2), read("words-at-scale-ends.csv", order=["No trust", 2, 3, 4, "Full trust"])).items[0]
    assert item.scores == (1, 2, 3, 4, 5)
    capped = ratings(0, 5).astype(object).replace(5, "5+")
    for model in (bm.LPA(1), bm.Mixed(1, poisson=Q4)):
        assert fitted(model, capped).criteria["loglik"] == pytest.approx(
            fitted(model, ratings(0, 5)).criteria["loglik"]
        )
    assert book(bm.LPA(1), capped).items[0].center == pytest.approx(ratings(0, 5)["q1"].mean())


def test_half_steps_and_grades_are_real():
    for model in (bm.LCA(2), bm.LCA(2, keep=[0.5])):
        assert book(model, read("half-step-scale.csv")).items[0].categories == (0, 0.5, 1, 2, 3)
    data, model = read("real-grades-as-codes.csv"), bm.LCA(2, Q5, groups="grade")
    for grades in ((3, 4, 8), (1, 2, 9), (36, 40, 840)):
        assert book(model, data.replace({"grade": dict(zip((3, 4, 8), grades))})).groups.labels == grades
    rare = data.assign(grade=np.where(data.index < 12, 9, 1 + data.index % 2))
    assert advice(model, rare) == {"grade": [9]}


@pytest.mark.parametrize(
    "waves",
    [
        [94, 96, 0, 2],
        [99, 1, 2, 3],
        ["w98", "w00"],
        ["6 months before", "3 months before"],
        ["vor 6 Monaten", "vor 3 Monaten"],
        ["il y a 2 ans", "il y a 1 an"],
        ["T-2", "T-1"],
        ["12.2020", "01.2021"],
        [12.20, 6.21],
        [2020.8, 2020.9, 2020.1, 2020.11],
        [122020, 12021],
        [31012020, 1022020],
        [11, 12, 1, 2],
        ["pre", "baseline"],
    ],
)
def test_an_order_of_waves_that_is_not_sure_is_asked_for(waves, tmp_path):
    panel(waves).to_csv(tmp_path / "a.csv", index=False)
    assert "order={'wave'" in refusal(LONG, bm.read(tmp_path / "a.csv"))
    data = bm.read(tmp_path / "a.csv", order={"wave": waves})
    assert book(LONG, data).waves.stack(data).rows[0].tolist() == list(range(len(waves)))


@pytest.mark.parametrize(
    "waves",
    [
        [0, 6, 12, 24],
        [0.5, 1, 1.5],
        [79, 81, 83],
        [201912, 202001],
        [1, 2, 12],
        ["day 0", "day 30", "day 90"],
        ["T-1", "T0", "T1"],
        ["wave-2", "wave-10"],
        ["3 month follow-up", "12 month follow-up"],
        ["Survey round 2", "Survey round 10"],
    ],
)
def test_a_sure_order_of_waves_is_taken(waves):
    for data in (panel(waves), panel(waves)[::-1]):
        assert book(LONG, data).waves.labels == tuple(waves)


def test_two_digit_years():
    assert "order=" in refusal(LONG, read("two-digit-years.csv"))
    assert book(LONG, read("two-digit-years.csv", order={"wave": [94, 96, 0, 2]})).waves.labels == (94, 96, 0, 2)


@pytest.mark.parametrize(
    ("first", "later"), [(int, str), (float, "{:03}".format), ("ab{}".format, " AB{}".format), (str, "{}.0".format)]
)
def test_ids_are_matched_whatever_their_type_or_case(first, later):
    data = panel([1, 2])
    ids = pd.Series([(first, later)[wave - 1](id) for id, wave in zip(data["id"], data["wave"])], dtype=object)
    assert LONG.prepare(data.assign(id=ids)).summary.n == 30
    assert "nested in 30 units" in notes(bm.LCA(2, Q4, nested_in="id"), data.assign(id=ids))


def test_a_wave_of_other_people_is_named():
    assert "Wave 1 shares nobody" in refusal(LONG, data := read("unlinked-wave.csv"))
    assert LONG.prepare(data.assign(id=data["id"] % 5000)).summary.n == 150
    assert "Only 3 of the 150" in notes(LONG, data.assign(id=data["id"].mask(data["id"] < 5004, data["id"] % 5000)))
    renumbered = panel([1, 2, 3, 4]).assign(id=lambda rows: rows["id"] + 100 * (rows["wave"] > 2))
    assert "nobody has both 2 and 3" in refusal(LONG, renumbered)


def test_irregular_visits_are_no_waves():
    data, model = read("irregular-times.csv"), LONG.changed(time="month", stationary=True)
    assert "Nobody has more than 3 of the 15 waves" in refusal(model, data)
    visits = data.assign(month=data.groupby("id")["month"].rank())
    assert staying(fitted(model, visits)) == pytest.approx([0.70, 0.92], abs=0.011)
    planned = read("irregular-times.csv", order={"month": sorted(set(data["month"]))})
    assert "Nobody has more than 3 of the 15 waves" in notes(model, planned)


def test_the_advice_on_many_waves_applies():
    assert "cut each person's series" in refusal(LONG, data := read("many-waves.csv"))
    stretches = data.assign(id=data["id"] * 10 + (data["wave"] - 1) // 35, wave=(data["wave"] - 1) % 35 + 1)
    assert book(LONG.changed(stationary=True), stretches).n_waves == 35
    assert "number each one's visits" in refusal(LONG, panel([1, 2], 60).assign(wave=range(1000, 1120)))


def test_wide_waves_with_other_items(capsys):
    assert main(["lta", path("waves-with-other-items.csv"), "--waves", "*_t1", "*_t2", *QUICK]) == 1
    assert "'q2_t1', 'q5_t2' are each at one wave only" in capsys.readouterr().err
    names = [f"v{number}" for number in range(1, 17)]
    data = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (50, 16)), columns=names)
    assert book(bm.LTA(2, waves=[names[at : at + 4] for at in range(0, 16, 4)]), data).n_waves == 4


def test_each_wave_has_its_own_missing_codes(tmp_path):
    data, waves = ratings(1, 5), [["q1", "q2"], ["q3", "q4"]]
    fit = fitted(bm.LTA(2, waves=waves, continuous=True, missing={"q1": [5]}), data)
    fit.save(tmp_path / "fit.nc")
    assert fit.data_summary.n_missing == (data["q1"] == 5).sum()
    assert bm.load(tmp_path / "fit.nc").predict_proba(data).equals(fit.predict_proba(data.replace({"q1": {5: np.nan}})))
    assert fit.predict(data.head(0)).empty and fit.membership(pd.DataFrame(columns=Q4)).empty
    data.loc[:20, "q3"] = 9
    assert advice(bm.LTA(2, waves=waves), data) == {"q1,q3": [9]}


def test_an_answer_may_appear_later_but_a_scale_may_not_change():
    assert "Nobody answered 2 to 'q1' at wave 1" in notes(LONG, read("answer-appears-later.csv"))
    data = ratings(1, 5).assign(id=np.arange(150).repeat(2), wave=[1, 2] * 150)
    for items, wave, top in ((Q4, 1, 4), (["q1"], 1, 3), (["q1"], 2, 4)):
        changed = data.copy()
        changed.loc[data["wave"] == wave, items] = data[items].clip(upper=top)
        assert "The waves have different answers" in refusal(LONG, changed)


def test_ids_may_start_anew_in_each_group_but_not_at_each_wave():
    data = read("ids-restart-by-group.csv")
    for name, groups, repeats in [("country",) * 2 + (False,), ("country", None, False), ("wave", "wave", True)]:
        summary = bm.LCA(2, Q5, groups=groups).prepare(data.rename(columns={"country": name})).summary
        assert summary.n == 300 and bool(summary.repeats) == repeats


def test_a_country_called_na(tmp_path, capsys):
    model, name = bm.LCA(2, Q5, groups="country"), "group-named-na.csv"
    assert "'country' reads NA in 102 rows" in notes(model, read(name))
    fit = fitted(model, data := read(name, keep=["NA"]))
    fit.save(tmp_path / "fit.nc")
    assert fit.mixture.codebook.groups.labels == ("BW", "NA", "ZA")
    assert bm.load(tmp_path / "fit.nc").predict(data).count() == fit.criteria["n"] == 300
    assert book(bm.LCA(2, Q5, covariates="country"), data).design.levels == {"country": ("BW", "NA", "ZA")}
    assert main(["lca", path(name), "--groups", "country", "--keep", "NA", *QUICK]) == 0
    assert "N = 300" in capsys.readouterr().out
    (tmp_path / "a.csv").write_text("land,q,word\nNA,1,NA\nZA,NA,yes\n")
    assert bm.read(tmp_path / "a.csv", keep="NA").count().tolist() == [2, 1, 2]
    assert bm.read(tmp_path / "a.csv", keep={"land": "NA"}).count().tolist() == [2, 1, 1]


@pytest.mark.parametrize("model", [bm.LCA(2), bm.LCA(2, ordinal=True)])
def test_a_declared_level_that_nobody_gave_says_nothing(model, tmp_path):
    data = ratings(1, 3).astype(pd.CategoricalDtype([1, 2, 3, 4], ordered=True))
    fitted(model, data).save(tmp_path / "fit.nc")
    fit, row = bm.load(tmp_path / "fit.nc"), data.head(1)
    assert fit.predict_proba(row.assign(q1=4)).equals(fit.predict_proba(row.assign(q1=np.nan)))
    assert fit.predict(data.head(0)).empty
    with pytest.raises(bm.DataError, match="'q1' holds 5"):
        fit.predict(row.assign(q1=5))


def test_r_files(tmp_path):
    import rdata

    assert read("r-file.rda").shape == (100, 5) and bm.LCA(2).prepare(read("r-file.rda")).summary.n == 100
    scale = ["nie", "selten", "oft"]
    data = pd.DataFrame({"a": pd.Categorical(["oft", None, "nie"], scale), "b": pd.Categorical(["m", "f", "m"])})
    data = data.assign(n=pd.array([1, None, -9], "Int32"), text=pd.Series(["ü", None, "x"], dtype=object))
    rdata.write_rds(tmp_path / "a.rds", data)
    rdata.write_rda(tmp_path / "a.RData", {"first": data, "second": data.head(2)})
    for frame in (bm.read(tmp_path / "a.rds", missing=-9), bm.read(tmp_path / "a.RData", sheet="first", missing=-9)):
        assert frame["a"].cat.categories.tolist() == scale and frame["a"].cat.ordered and not frame["b"].cat.ordered
        assert frame.count().tolist() == [2, 3, 1, 2] and frame.iloc[0].tolist() == ["oft", "m", 1, "ü"]
    with pytest.raises(bm.DataError, match="'first', 'second' with sheet="):
        bm.read(tmp_path / "a.RData")
    rdata.write_rds(tmp_path / "b.rds", np.arange(3.0))
    with pytest.raises(bm.DataError, match="no data frame"):
        bm.read(tmp_path / "b.rds")


@pytest.mark.parametrize(
    ("name", "option"),
    [
        *(("labelled.sav", option) for option in ({"separator": ";"}, {"decimal": ","}, {"header_row": 2})),
        *[("titled.xlsx", {"separator": ";"}), ("titled.xlsx", {"encoding": "cp1252"}), ("codes.csv", {"sheet": "a"})],
    ],
)
def test_an_option_that_the_format_ignores_is_refused(name, option):
    with pytest.raises(bm.DataError, match=f"{next(iter(option))}=.* has no effect"):
        bm.read(shared_path(f"inputs/{name}"), **option)


def test_the_note_on_non_answers_counts_every_visit():
    person, visit = np.divmod(np.arange(120), 4)
    answers = pd.Categorical.from_codes((person + visit) % 3, ["No", "Not sure", "Yes"], ordered=True)
    data = pd.DataFrame({"id": person, "visit": visit, "agrees": answers})
    problem = bm.Growth(1, "agrees", person="id", time="visit", family="ordinal").prepare(data)
    assert "'Not sure' (40 answers)" in problem.summary.notes[0]
