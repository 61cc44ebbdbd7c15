"""Missing codes, marks, scale words and IDs: each gives the clean survey's fit, or an error that names it."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from cases import EM
from reference import shared_path

import bayesmix as bm
from bayesmix.baselines.agreement import baseline_agreement
from bayesmix.data.coding.battery import screened
from bayesmix.data.coding.scale_words import scale_scores
from bayesmix.results.non_answers import non_answer_flags

ITEMS = [f"Q1_{number}" for number in range(1, 7)]
AGREEMENT = ["Strongly disagree", "Disagree", "Neither agree nor disagree", "Agree", "Strongly agree"]


def read(name, **options):
    return bm.read(shared_path(f"inputs/{name}"), **options)


def fitted(model, data):
    return model.fit(data, **EM, starts=10)


def ratings(low, high, n=200):
    return pd.DataFrame(np.random.default_rng(0).integers(low, high + 1, (n, 4)), columns=list("abcd"))


def with_cells(data, value, n=2):
    data = data.astype(object if isinstance(value, str) else float)
    data.iloc[:n, 1] = value
    return data


@pytest.mark.parametrize(
    ("name", "words", "missing"),
    [
        ("high-code.csv", r"holds 9,.*missing={'Q1_1,.*,Q1_6': \[9\]}.*keep=\[9\]", [9]),
        ("low-code.csv", r"holds -1,.*--missing=Q1_1,.*,Q1_6=-1", -1),
        ("refused.sav", "-9, labelled 'Refused'", [-9]),
        ("refused.sav", "-9, labelled 'Refused'", "refused"),
        ("marks.csv", r"'N/A'.*missing=\['N/A', '-'\].*keep=", ["N/A", "-"]),
    ],
)
def test_codes_and_marks_are_refused_until_declared(name, words, missing, tmp_path):
    data = read(name)
    for model in (bm.LCA(2, ITEMS), bm.LPA(2, ITEMS), bm.KMeans(2, items=ITEMS)):
        with pytest.raises(bm.DataError, match=words):
            model.fit(data)
    fit = fitted(bm.LCA(2, ITEMS, missing=missing), data)
    assert fit.criteria[["n", "n_params", "loglik"]].tolist() == pytest.approx([150, 25, -781.643], abs=1e-3)
    assert "Declared missing, but" not in str(fit.data_summary)
    fit.save(tmp_path / "fit.nc")
    loaded, clean = bm.load(tmp_path / "fit.nc"), read(name, missing=missing)
    assert loaded.model == fit.model and loaded.predict_proba(data).equals(fit.predict_proba(clean))
    assert baseline_agreement(fit, data).ari.equals(baseline_agreement(fit, clean).ari)
    scores = fitted(bm.LPA(2, ITEMS), clean)
    assert scores.predict_proba(data).equals(scores.predict_proba(clean))


@pytest.mark.parametrize(
    ("low", "high", "code"),
    [
        *((1, 5, code) for code in (-1, -7, -8, -9, 7, 8, 9, 99_999, -999_999_999)),
        *((0, 10, code) for code in (-1, -9, 77, 98)),
        *[(0, 1, -1), (0, 3, -1), (-3, 3, -9), (1, 2, 8), (18, 90, -1)],
        *((0, 300_000, code) for code in (99_999, -9, -999)),
    ],
)
def test_a_rare_code_is_found_or_kept(low, high, code):
    data = with_cells(ratings(low, high), code)
    with pytest.raises(bm.DataError, match=rf"'b' holds {code},"):
        bm.LPA(1).prepare(data)
    assert bm.LPA(1, keep=[code]).prepare(data).summary.n_missing == 0
    assert bm.LPA(1, missing={"b": code}).prepare(data).summary.n_missing == 2


@pytest.mark.parametrize("values", [[-1, 1], [-1, 0, 1], [-2, -1, 1, 2], [1, 3, 5, 7, 9], range(1, 10), range(-3, 4)])
def test_real_scales_pass(values):
    data = pd.DataFrame(np.random.default_rng(0).choice(values, (300, 4)))
    assert bm.LCA(1).prepare(data).mixture.codebook.categorical[0].categories == tuple(values)


def test_no_reference_data_set_is_refused():
    for path in shared_path("reference/data").glob("*.csv"):
        data = bm.read(path)
        for names in (list(data), *([name] for name in data)):
            assert len(screened(data, names, np.ones(len(data)), ())) == len(pd.read_csv(path))


def test_a_code_in_new_data_is_refused():
    fit = fitted(bm.LPA(1), ratings(1, 5))
    for code in (9, -1, 99_999):
        with pytest.raises(bm.DataError, match=f"'b' holds {code},"):
            fit.predict(with_cells(ratings(1, 5).head(1), code))


def test_a_models_codes_touch_only_the_items_and_named_columns():
    data = read("high-code.csv")
    assert bm.LCA(2, ITEMS, covariates="visits", missing=[9]).prepare(data).summary.n == 150
    named = bm.LCA(2, ITEMS, covariates="visits", missing={"Q*": [9], "visits": [9]})
    assert named.prepare(data).summary.n == (data.visits != 9).sum() < 150
    with pytest.raises(bm.DataError, match="'visits', which this model does not use"):
        bm.LCA(2, ITEMS, missing={"visits": 9}).prepare(data)
    with pytest.raises(bm.DataError, match="Did you mean 'visits'"):
        bm.LCA(2, ITEMS, missing={"vists": 9}).prepare(data)
    with pytest.raises(bm.DataError, match="--missing=visits=999"):
        bm.LCA(2, ITEMS, covariates="visits", missing=[9, 999]).prepare(data.replace({"visits": {9: 999}}))
    pd.testing.assert_frame_equal(data, read("high-code.csv"))


@pytest.mark.parametrize("mark", ["N/A", "n.a.", "-", "--", ".a", "?", "x", "#DIV/0!", "Refused", "9. No answer"])
@pytest.mark.parametrize("answers", [[1, 2, 3], ["No", "Yes", "No"], ["cat", "dog", "emu"]])
def test_marks_are_refused_or_kept(answers, mark):
    data = with_cells(ratings(0, 2).map(answers.__getitem__), mark)
    with pytest.raises(bm.DataError, match="'b' holds .*missing=.*keep="):
        bm.LCA(1).prepare(data)
    assert mark in bm.LCA(1, keep=[mark]).prepare(data).mixture.codebook.categorical[1].categories


@pytest.mark.parametrize(
    "answers",
    [
        ["+", "-"],
        ["F", "M", "Other"],
        ["I", "II", "III"],
        ["N", "Y", "Maybe"],
        ["No, never", "Yes, often", "Yes, once"],
    ],
)
def test_answers_that_only_resemble_marks(answers):
    data = ratings(0, len(answers) - 1).map(answers.__getitem__)
    assert set(bm.LCA(1).prepare(data).mixture.codebook.categorical[0].categories) == set(answers)


def test_y_is_yes():
    one, other = (fitted(bm.LCA(2, ITEMS), read(name)) for name in ("yes-no.csv", "yes-y.csv"))
    pd.testing.assert_frame_equal(one.profiles, other.profiles)


def test_warnings_call_the_classes_by_their_names():
    data = ratings(0, 4).map(AGREEMENT.__getitem__)
    data.iloc[:40] = "Don't know"
    result = bm.compare([bm.LCA(2)], data, **EM, starts=10).named(["Unsure", "Sure"]).named(["Sure", "Unsure"])
    for text in (repr(result.best), result.reason, result.table.at[0, "problems"]):
        assert "Class 'Unsure' is defined by not answering" in text
    assert "not answering" not in result.grounds


def test_dont_know_is_listed_and_its_class_named():
    data = ratings(0, 4).map(AGREEMENT.__getitem__)
    data.iloc[:40] = "Don't know"
    fit = fitted(bm.LCA(2), data)
    assert fit.mixture.codebook.categorical[0].categories == (*AGREEMENT, "Don't know")
    assert '"Don\'t know" (160 answers)' in " ".join(fit.data_summary.notes)
    assert "Class 2 is defined by not answering" in non_answer_flags(fit.mixture, fit.point)["non-answers"]
    assert baseline_agreement(fit, data).ari.shape == (3, 3)
    for model in (bm.LPA(2), bm.LCA(2, ordinal=True)):
        with pytest.raises(bm.DataError, match="no place on its scale.*missing="):
            model.prepare(data)
    scattered = fitted(bm.LCA(2, ITEMS), read("words.csv").fillna("Prefer not to say"))
    assert non_answer_flags(scattered.mixture, scattered.point) == {}


@pytest.mark.parametrize(
    "scale",
    [
        "|".join(AGREEMENT),
        "Disagree strongly|Disagree a little|Neutral|Agree a little|Agree strongly",
        "Strongly disagree|Disagree|Somewhat disagree|Somewhat agree|Agree|Strongly agree",
        "Very dissatisfied|Somewhat dissatisfied|Neither|Somewhat satisfied|Very satisfied",
        "Extremely unlikely|Unlikely|Likely|Extremely likely",
        "Not at all important|Slightly important|Moderately important|Very important|Extremely important",
        "Not difficult at all|Somewhat difficult|Very difficult|Extremely difficult",
        "Not true|Somewhat true|Certainly true",
        "Much worse|Somewhat worse|About the same|Somewhat better|Much better",
        "Never|Rarely|Sometimes|Often|Always",
        "Never|Almost never|Sometimes|Fairly often|Very often",
        "Not at all|Several days|More than half the days|Nearly every day",
        "Not at all|A little bit|Moderately|Quite a bit|Extremely",
        "Never|Monthly or less|2-4 times a month|2-3 times a week|4 or more times a week",
        "Poor|Fair|Good|Very good|Excellent",
        "None|Mild|Moderate|Severe",
        "1 - Worst|2|9|10 - Best",
        "-1 Against|0 Neither|+1 For",
        "1 = Every week|2 = Every day|10 = Hourly",
        "0|1-2 times|3-9 times|10+",
        "Under 18|18-24|25-64|65 or older",
    ],
)
def test_scales(scale):
    labels = scale.split("|")
    assert list(scale_scores(sorted(labels))) == list(scale_scores(sorted(labels)[::-1])) == labels


@pytest.mark.parametrize(
    "words", ["Cat|Dog", "Agree|Often", "3 days|2 weeks", "Red|Very blue", "01/02/2020|15/01/2020"]
)
def test_words_of_no_known_order(words):
    assert scale_scores(words.split("|")) == {}


def test_ordered_answers_are_scores_after_a_rename_or_merge():
    expected = fitted(bm.LPA(2, ITEMS), read("codes.csv")).profiles["estimate"]
    renamed = [f"x{name}" for name in ITEMS]
    for name in ("scale-words.csv", "labelled.sav", "labelled.dta"):
        data = read(name).rename(columns=dict(zip(ITEMS, renamed)))
        for table in (data, data.merge(pd.DataFrame({"id": data["id"].tolist(), "x": 1}))):
            np.testing.assert_allclose(fitted(bm.LPA(2, renamed), table).profiles["estimate"], expected)
            assert bm.LCA(2, renamed, ordinal=True).prepare(table).mixture.codebook.categorical[0].scores == (1, 2, 3)


def test_a_files_codes_survive_a_rename(tmp_path):
    labels = {0: "Cold", 1: "Warm", 2: "Hot"}
    pyreadstat.write_sav(ratings(0, 2), tmp_path / "a.sav", variable_value_labels=dict.fromkeys("abcd", labels))
    fit = fitted(bm.LPA(1), bm.read(tmp_path / "a.sav").add_prefix("new_"))
    assert "Scores in 4 items: Cold = 0, Warm = 1, Hot = 2." in fit.data_summary.notes


def test_an_answer_that_nobody_gave_shifts_no_score():
    codes = ratings(1, 5).assign(a=lambda own: own.a.clip(2), b=lambda own: own.b.replace(3, 4))
    words = codes.map(lambda code: AGREEMENT[code - 1])
    fit = fitted(bm.LPA(1), words)
    np.testing.assert_allclose(fit.profiles.query("parameter == 'mean'")["estimate"], codes.mean())
    np.testing.assert_allclose(bm.KMeans(1, n_init=1).fit(words).cluster_centers_[0], codes.mean())


def test_any_other_order(tmp_path):
    order = ["Nie", "Selten", "Oft"]
    ratings(0, 2).map(order.__getitem__).assign(sex=["f", "m"] * 100).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(bm.DataError, match="order of the answers .* order="):
        bm.LPA(1, ["a"]).prepare(bm.read(tmp_path / "a.csv"))
    for given in (order, {"a,b": order}):
        item = bm.LPA(1, ["a"]).prepare(bm.read(tmp_path / "a.csv", order=given)).mixture.codebook.continuous[0]
        assert dict(zip(item.labels, item.scores)) == {"Nie": 1, "Selten": 2, "Oft": 3}
    for given in (order[:2], {"a": order[:2]}):
        with pytest.raises(bm.DataError, match="'a' holds 'Oft', which order= does not list"):
            bm.LCA(1).prepare(bm.read(tmp_path / "a.csv", order=given))


def test_repeated_ids_are_stated():
    fit = fitted(bm.LCA(2), read("repeated-ids.csv"))
    assert fit.model.items == tuple(ITEMS) and fit.criteria["loglik"] == pytest.approx(-781.643, abs=1e-3)
    assert all(words in fit.data_summary.sentences[1] for words in ("150 rows from 50 IDs", "psu=", "LTA"))


SHUFFLED = np.random.default_rng(1).permutation(200)


@pytest.mark.parametrize(
    ("name", "values", "is_item", "repeats"),
    [
        ("Unnamed: 0", np.arange(200) * 2 + 1, False, False),
        ("SCH_ID", SHUFFLED % 5, False, False),
        ("school", SHUFFLED % 20 + 1, False, False),
        ("school", np.arange(200) // 25, False, False),
        ("ParticipantID", [f"P{own % 50}" for own in SHUFFLED], False, True),
        ("subject", np.arange(200) // 20, False, True),
        ("party_id", SHUFFLED % 7, True, False),
        ("school", SHUFFLED % 5 + 1, True, False),
        ("subject", [["Art", "Maths", "Music"][own % 3] for own in SHUFFLED], True, False),
        ("hospital", np.random.default_rng(0).geometric(0.2, 200) - 1, True, False),
    ],
)
def test_ids_are_no_items_by_default(name, values, is_item, repeats):
    problem = bm.LCA(1).prepare(pd.concat([pd.Series(values, name=name), ratings(1, 3)], axis=1))
    assert (name in problem.model.items, bool(problem.summary.repeats)) == (is_item, repeats)


def test_stacked_imputations():
    stacked = pd.concat([ratings(1, 3).assign(**{".imp": m, ".id": range(200)}) for m in (1, 2, 3)])
    problem = bm.LCA(1).prepare(stacked)
    assert problem.model.items == tuple("abcd") and "600 rows from 200 IDs" in problem.summary.repeats
