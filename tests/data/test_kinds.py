"""Awkward but ordinary input gives the right result, or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest
from cases import CATEGORICAL, CONTINUOUS, COVARIANCES, EM, simulated, survey
from hypothesis import given
from hypothesis import strategies as st
from reference import shared_path

import bayesmix as bm

CODES = simulated("lca")[1].head(200)
SCORES = simulated("diagonal-equal")[1].head(200).dropna(how="all").round(1)
FEW_STARTS = EM | {"starts": 10}


def summary(model, data, **settings):
    return model.fit(data, **FEW_STARTS, **settings).criteria[["n", "n_params", "loglik"]].tolist()


@pytest.mark.filterwarnings("ignore:.*preview")
@pytest.mark.parametrize(
    "name",
    [
        "codes.csv",
        "words.csv",
        "typed.csv",
        "european.csv",
        "titled.xlsx",
        "qualtrics.csv",
        "labelled.sav",
        "labelled.dta",
        "patterns.csv",
        "undeclared-missing.csv",
    ],
)
def test_every_export_of_one_survey_gives_polcas_fit(name):
    data = bm.read(shared_path(f"inputs/{name}"), missing=[-99] if name.startswith("undeclared") else [])
    model = bm.LCA(2, [f"Q1_{j}" for j in range(1, 7)])
    assert summary(model, data, counts="n" if name == "patterns.csv" else None) == pytest.approx(
        [150, 25, -781.643], abs=0.001
    )


@given(
    st.sampled_from(
        [
            (1, 2, 3),
            (1, 2, 5),
            (-1, 0, 1),
            ("None", "Mild", "Severe"),
            ("1", "2.0", " 3"),
            ("Don't know", "no", "yes"),
        ]
    ),
    st.sampled_from([None, "NA", " ", np.nan]),
    st.sampled_from([object, "category"]),
    st.randoms(use_true_random=False),
)
def test_coding_case_and_dtype_do_not_matter(labels, blank, dtype, random):
    def spell(code):
        label = blank if np.isnan(code) else labels[int(code)]
        return (
            random.choice([label, label.upper(), label.lower() + " "])
            if isinstance(label, str) and label != blank
            else label
        )

    recoded = CODES.map(spell).astype(dtype)
    assert summary(bm.LCA(2), recoded) == pytest.approx(summary(bm.LCA(2), CODES))


@given(
    st.permutations(range(120)),
    st.permutations(CATEGORICAL),
    st.permutations(CONTINUOUS),
    st.sampled_from(COVARIANCES),
)
def test_order_and_index_do_not_matter(rows, categorical, continuous, covariance):
    shuffled = survey().iloc[rows, ::-1].set_axis([0] * 120)
    untouched = shuffled.copy()
    fit = bm.Mixed(2, categorical, continuous, covariance).fit(shuffled, **FEW_STARTS)
    original = bm.Mixed(2, CATEGORICAL, CONTINUOUS, covariance).fit(survey(), **FEW_STARTS)
    np.testing.assert_allclose(fit.predict_proba(shuffled), original.predict_proba(survey()).iloc[rows], atol=1e-4)
    pd.testing.assert_frame_equal(shuffled, untouched)


@given(st.integers(-6, 9), st.sampled_from([0, 1e3, -1e7]), st.sampled_from(COVARIANCES))
def test_units_and_offsets_do_not_matter(power, offset, covariance):
    unit, model = 10.0**power, bm.LPA(2, covariance=covariance)
    plain, scaled = model.fit(SCORES, **FEW_STARTS), model.fit((SCORES + offset) * unit, **FEW_STARTS)
    jacobian = SCORES.count().sum() * np.log(unit)
    assert scaled.criteria["loglik"] + jacobian == pytest.approx(plain.criteria["loglik"], abs=1e-4)
    shift = offset * (plain.profiles["parameter"] == "mean")
    np.testing.assert_allclose(scaled.profiles["estimate"] / unit - shift, plain.profiles["estimate"], atol=1e-3)


def test_arrays_nullable_boolean_and_unused_categories():
    expected = summary(bm.LCA(2), CODES)
    for data in (CODES.to_numpy(), CODES.astype("Int64"), CODES.astype(pd.CategoricalDtype([0, 1, 2, 3]))):
        assert summary(bm.LCA(2), data) == pytest.approx(expected)
    binary = CODES.clip(0, 1)
    assert summary(bm.LCA(2), binary.astype("boolean")) == pytest.approx(summary(bm.LCA(2), binary))
    for data in (SCORES.astype("Float64"), SCORES.astype(str), SCORES.astype(str).fillna("NA")):
        assert summary(bm.LPA(2), data) == pytest.approx(summary(bm.LPA(2), SCORES))
    assert "'NA' was read as missing" in bm.LPA(1).fit(data, **EM).data_summary.notes[0]


@pytest.mark.parametrize("code", [-99, 99, 999])
@pytest.mark.parametrize("kind", [bm.LCA, bm.LPA])
def test_an_undeclared_missing_code_is_refused_unless_kept(kind, code):
    data = CODES.fillna({"item_2": code})
    with pytest.raises(
        bm.DataError, match=rf"'item_2' holds {code}.*missing={{'item_2': \[{code}\]}}.*keep=\[{code}\]"
    ):
        kind(2).fit(data)
    assert summary(kind(1, keep=[code]), data)[0] == 200
    with pytest.raises(bm.DataError, match=f"'item_2' holds {code}"):
        kind(1).fit(CODES, **EM).predict(data)


def test_an_exam_score_of_99_is_a_score():
    data = pd.DataFrame({"exam": [*np.random.default_rng(0).integers(40, 90, 60), 98, 99]})
    assert bm.LPA(1).fit(data, **EM).profiles.at[0, "estimate"] == pytest.approx(data["exam"].mean())
    with pytest.raises(bm.DataError, match="holds 99"):
        bm.LPA(1).fit(pd.DataFrame({"likert": [1, 2, 3, 4, 5] * 5 + [98, 99]}))


BAD_COLUMNS = {
    "numbered rows": (np.arange(200), "ID"),
    "text id": ([f"R{i}" for i in range(200)], "ID|text 'R"),
    "dates": (pd.date_range("2020", periods=5).repeat(40), "dates"),
    "typed dates": (["2020-01-05", "2020-02-05"] * 100, "dates|text '2020"),
    "free text": ([f"I think {i}" if i % 3 == 0 else None for i in range(200)], "free text|text 'I think"),
    "infinity": ([1, 2, np.inf, 3] * 50, "inf"),
    "constant": (3, "constant"),
    "empty": (np.nan, "empty"),
    "typed blank": ([1, 2, "n/a", 3] * 50, "'n/a'"),
}


@pytest.mark.parametrize("kind", [bm.LCA, bm.LPA])
@pytest.mark.parametrize("name", BAD_COLUMNS)
def test_a_column_that_is_no_item_is_named(kind, name):
    values, words = BAD_COLUMNS[name]
    with pytest.raises(bm.DataError, match=f"'extra'.*({words})"):
        kind(2).fit(CODES.assign(extra=values))


@pytest.mark.parametrize(
    ("model", "data", "words"),
    [
        (bm.LCA(2), CODES.fillna(CODES.mean()), "'item_1' holds 0.7.*mean"),
        (bm.LCA(2), CODES.rename(columns={"item_2": "item_1"}), "'item_1' more than once"),
        (bm.LCA(2, ["item_1"]), CODES.rename(columns={"item_2": "item_1"}), "2 columns named 'item_1'"),
        (
            bm.LPA(2, covariance="full-equal"),
            SCORES.assign(total=SCORES["item_1"] + SCORES["item_3"]),
            "'item_1', 'item_3', 'total' are",
        ),
        (bm.LPA(6), SCORES.dropna().head(5), "6 classes are more than the 5 rows"),
        (bm.LCA(2, ["itme_3"]), CODES, "Did you mean 'item_3'"),
        (bm.LCA(2), CODES.assign(word=["Yes", "No", "-99", "No"] * 50), "'word' holds -99"),
        (bm.LPA(2), CODES.assign(codes=[1, 2, 3, 888, 999] * 40), "'codes' holds 999"),
        (
            bm.LPA(2),
            CODES.assign(code=np.random.default_rng(0).permutation(500)[:200]),
            "'code' looks like an ID",
        ),
        (bm.LCA(2), CODES.head(0), "no rows"),
        (bm.LCA(2), "survey.csv", "bayesmix.read"),
        (bm.LCA(2), pd.DataFrame({"a": np.arange(3000) % 101}), "101 categories.*limit is 100"),
        (bm.LCA(2), np.zeros((3, 5001)), "5,001 items; the limit is 5,000"),
    ],
)
def test_data_that_cannot_be_used_is_named(model, data, words):
    with pytest.raises(bm.DataError, match=words):
        model.fit(data)


def test_a_request_beyond_memory_is_refused_at_once():
    with pytest.raises(bm.DataError, match="GB of memory.*fewer draws"):
        bm.LCA(3).fit(CODES, draws=10**10)


def test_blank_rows_stay_without_a_class():
    data = pd.concat([CODES.head(1) * np.nan, CODES], ignore_index=True)
    fit = bm.LCA(2).fit(data, **FEW_STARTS)
    assert fit.criteria["n"] == 200 and fit.data_summary.n_blank == 1
    assert fit.predict(data).isna().tolist() == [True] + [False] * 200
    assert fit.membership(data).iloc[0].isna().all()


@pytest.mark.parametrize("family", ["lca", "full-varying"])
def test_a_split_questionnaire_fits(family):
    model, data, _ = simulated(family)
    split = data.mask(np.arange(len(data))[:, None] % 3 == np.arange(data.shape[1]) % 3)
    fit = model.fit(split, **FEW_STARTS)
    assert split.dropna().empty and fit.diagnostics.problems == []
    assert fit.shares.at[1, "estimate"] == pytest.approx(0.65, abs=0.07)


@pytest.mark.parametrize("kind", [bm.LCA, bm.LPA])
def test_a_thousand_items_do_not_underflow(kind):
    data = bm.simulate.masking(100, 2, 1000, 0, 0.4, seed=1)
    truth = data.pop("true_class")
    fit = kind(2).fit(data, **FEW_STARTS)
    assert fit.criteria["loglik"] < -745 * 100
    assert pd.crosstab(fit.predict(data), truth).max().sum() == 100
