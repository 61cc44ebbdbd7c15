"""Missing codes meet covariates, labels, ordered answers and tick boxes; IDs and headers are told from answers."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from cases import EM

import bayesmix as bm
from bayesmix.cli import main
from bayesmix.data.coding.items import CategoricalItem
from bayesmix.data.coding.scale_words import scale_scores
from bayesmix.data.formulas.design import Design

N, ITEMS = 240, ["a", "b", "c", "d"]
QUICK = ["--method", "em", "--starts", "5", "--quiet", "--n-classes", "2", "--jobs", "1"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def data(rng):
    high = rng.random(N) < 0.5
    return pd.DataFrame({name: 1 + rng.binomial(4, 0.25 + 0.5 * high) for name in ITEMS})


@pytest.fixture
def saved(tmp_path):
    def save(frame, name="data.csv"):
        frame.to_csv(tmp_path / name, index=False)
        return str(tmp_path / name)

    return save


def with_code(values, code):
    return [code] * 20 + list(values)[20:]


def codebook(model, frame):
    return model.prepare(frame).mixture.codebook


@pytest.mark.parametrize(
    ("answers", "code", "missing"),
    [
        *(([1, 2], -9, missing) for missing in ([-9], [])),
        *(([1, 2, 3, 4, 5], 9, missing) for missing in ([9], [])),
        ([0, 1, 2, 3, 4, 5, 12, 30], -9, []),
        ([0, 1, 2], -1, [-1]),
        ([1, 2, 3], 6, [6]),
        (["north", "south"], "Refused", ["refused"]),
        (["north", "south"], -9, [-9]),
    ],
)
def test_a_code_in_a_covariate_or_outcome_is_refused(data, rng, answers, code, missing):
    data["x"] = with_code(rng.choice(answers, N).tolist(), code)
    fit = bm.LCA(2, ITEMS, missing=missing).fit(data, **EM)
    for use in (
        lambda: bm.covariates(fit, data, "x"),
        lambda: bm.outcomes(fit, data, "x"),
        lambda: bm.outcomes(fit, data, "a", covariates="x"),
        lambda: bm.LCA(2, ITEMS, missing=missing, covariates="x").prepare(data),
    ):
        with pytest.raises(bm.DataError, match=f"--missing=x={code}"):
            use()


def test_a_schools_covariate_is_judged_by_schools_and_not_by_pupils(data, rng):
    sizes = np.append(rng.choice(np.arange(200, 500), 23, replace=False), 1270)
    data = data.assign(school=np.arange(N) // 10, size=sizes.repeat(10))
    with pytest.raises(bm.DataError, match="holds 1270"):
        bm.LCA(2, ITEMS, covariates="size").prepare(data)
    nested = bm.LCA(2, ITEMS, nested_in="school", upper_covariates="size")
    assert nested.prepare(data).summary.n == N
    fit = bm.LCA(2, ITEMS).fit(data, psu="school", **EM)
    assert "size" in set(bm.covariates(fit, data, "size", progress=False).table["term"])
    for code in (-9, 9999, 5_555_555):
        with pytest.raises(bm.DataError, match=f"holds {code}"):
            nested.prepare(data.replace({"size": {1270: code}}))


def test_the_advice_on_a_covariates_code_works(data, rng, saved, capsys):
    data = data.assign(sex=with_code(rng.integers(1, 3, N), -9), visits=rng.integers(0, 10, N))
    command = ["lca", saved(data), *QUICK, "--covariates", "sex + visits", "--missing=-9,9"]
    assert main(command) == 1 and "--missing=sex=-9" in capsys.readouterr().err
    assert main([*command, "--missing=sex=-9"]) == 0 and "lack of a predictor: 20." in capsys.readouterr().out
    assert main([*command, "--keep=-9"]) == 0 and "lack of" not in capsys.readouterr().out


def test_a_one_step_covariate_remembers_the_readers_codes(data, rng, saved):
    file = saved(data.assign(age=with_code(rng.integers(18, 80, N), 999)))
    book = codebook(bm.LCA(2, covariates="age"), bm.read(file, missing={"age": [999]}))
    assert book.encode(bm.read(file)).usable.tolist() == [False] * 20 + [True] * (N - 20)


@pytest.mark.parametrize(("code", "label"), [(9, "Keine Angabe"), (99, "Keine Angabe"), (999, "Did not answer")])
@pytest.mark.parametrize("model", [bm.LCA(2), bm.LPA(2)])
def test_a_label_does_not_make_a_code_real(data, tmp_path, code, label, model):
    data.loc[:19, "a"], data.loc[20:29, "a"] = code, 8
    labels = dict(zip([1, 2, 3, 4, 5, 8, code], [*["one", "two", "three", "four", "five"], "Don't know", label]))
    pyreadstat.write_sav(data, str(tmp_path / "a.sav"), variable_value_labels=dict.fromkeys(ITEMS, labels))
    with pytest.raises(bm.DataError, match=f"--missing=a={code}"):
        model.prepare(frame := bm.read(tmp_path / "a.sav"))
    assert codebook(bm.LCA(2, missing=[code]), frame).items[0].categories[-1] == "Don't know"


@pytest.mark.parametrize("mark", ["No response", "Did not answer", "Not Applicable (N/A)", "N/A - not applicable"])
def test_marks_in_other_words(data, mark):
    with pytest.raises(bm.DataError, match="among its answers"):
        bm.LCA(2).prepare(data.assign(e=with_code(["Agree", "Disagree"] * (N // 2), mark)))


def test_saved_categories_that_are_now_one_answer_stay_apart():
    frame = pd.DataFrame({"x": ["Yes", "y", "N", "no"]})
    assert CategoricalItem("x", ("N", "No", "Y", "Yes")).encode(frame).tolist() == [3, 2, 0, 1]
    assert CategoricalItem("x", ("No", "Yes")).encode(frame).tolist() == [1, 1, 0, 0]
    assert CategoricalItem("x", ("N", "Y")).encode(frame).tolist() == [1, 1, 0, 0]
    for answer in ("Yes", "Y"):
        matrix = Design.learn(f'I(x == "{answer}")', frame).matrix(frame)
        assert (matrix[:, 1] > 0).tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    "scale",
    [
        "Not at all likely|Unlikely|Neutral|Likely|Very likely",
        "Not at all satisfied|Dissatisfied|Neutral|Satisfied|Very satisfied",
        "Not at all likely|Somewhat unlikely|Neutral|Somewhat likely|Very likely",
        "Somewhat difficult|Very difficult|Extremely difficult",
        "Not difficult at all|Somewhat difficult|Very difficult",
        "Very difficult|Difficult|Neutral",
        "Strongly disagree|Disagree",
        "Very poor|Poor|Acceptable|Good|Very good",
        "Never|1-2 times|3-5 times|6-10 times|More than 10 times",
        "Never|Once|2-3 times|4 or more times",
    ],
)
def test_scales(scale):
    assert list(scale_scores(sorted(scale.split("|")))) == scale.split("|")


@pytest.mark.parametrize("words", ["Not very likely|Unlikely|Likely", "Not at all difficult|Easy|Difficult"])
def test_no_order_is_better_than_a_wrong_one(words):
    assert scale_scores(words.split("|")) == {}


def test_a_models_missing_reaches_order_and_ticks(data, saved, tmp_path):
    scale = ["Nie", "Selten", "Manchmal", "Oft", "Immer"]
    frame = data.map(lambda code: scale[code - 1]).assign(
        t1=np.where(data["a"] > 3, "x", ""), t2=np.where(data["b"] > 2, "Cat", ""), p=["Cat;Dog", "Dog", ""] * 80
    )
    frame.loc[:4], frame.loc[5:9] = "k.A.", "-9"
    file, model = saved(frame), bm.LCA(2, missing=["k.A.", -9])
    clean = codebook(bm.LCA(2), right := bm.read(file, order=scale, ticks="t*", split="p", missing=model.missing))
    options = f"--order {','.join(scale)} --ticks t* --split p --missing k.A.,-9 --rule bic --out".split()
    assert main(["lca", file, *QUICK, *options, str(tmp_path / "out")]) == 0
    assert bm.load(tmp_path / "out/fit.nc").mixture.codebook.items == clean.items
    assert main(["predict", str(tmp_path / "out/fit.nc"), file, "--ticks", "t*", "--split", "p"]) == 0
    read = bm.read(file, order=scale, ticks="t*", split="p", missing={"p": "k.A."})
    assert (book := codebook(model, read)).items == clean.items and book.items[0].categories == tuple(scale)
    assert (book.encode(read).codes == clean.encode(right).codes).all()
    with pytest.raises(bm.DataError, match="made a box of 'k.A.'"):
        model.prepare(bm.read(file, ticks="t*", split="p"))


def test_zeros_are_never_ticks(saved):
    assert set(bm.read(saved(pd.DataFrame({"t": [0] * 5, "u": 1})), ticks="t")["t"]) == {"Not ticked"}


def test_commas_that_separate_no_boxes(data, saved):
    bm.LCA(2).prepare(data.assign(e=["Yes", "No", "Yes, sometimes", "No, sometimes"] * 60))
    file = saved(
        pd.DataFrame({"p": ["Yes, often, Cat", "Cat", "Yes, often"], "q": ["Fish (cod, eel), Cat", "Cat", ""]})
    )
    ticked = bm.read(file, split={"p": ["Yes, often", "Cat"], "q": None}) == "Ticked"
    assert ticked.sum().to_dict() == {"p - Yes, often": 2, "p - Cat": 2, "q - Cat": 2, "q - Fish (cod, eel)": 1}


def test_new_data_need_not_tick_every_box(data, saved):
    data["p"] = ["Cat;Dog", "Dog", "Cat"] * 80
    book = codebook(bm.LCA(2), whole := bm.read(saved(data), split="p"))
    batch = saved(data.iloc[1::3])
    assert (book.encode(bm.read(batch, split="p")).codes == book.encode(whole).codes[1::3]).all()
    with pytest.raises(bm.DataError, match=r"split=\['p'\]"):
        book.encode(bm.read(batch))


@pytest.mark.parametrize("given", ["refused, skipped", "Refused, skipped"])
def test_missing_words_after_a_comma_and_a_space(data, saved, given):
    data["e"] = ["refused", "skipped", "No", "No, never", "Yes"] * 48
    assert main(["lca", saved(data), *QUICK, "--missing", given]) == 0


@pytest.mark.parametrize("name", ["CNTSCHID", "IDSCHOOL", "idno", "PROLIFIC_PID", "StudyID", "ResponseId"])
def test_more_ids(data, rng, name):
    is_school = "SCH" in name
    problem = bm.LCA(2).prepare(data.assign(**{name: rng.integers(1, 30, N) if is_school else np.arange(N) // 3}))
    assert problem.mixture.codebook.names == ITEMS and is_school != ("240 rows from 80 IDs" in str(problem.summary))


@pytest.mark.parametrize(("values", "is_noted"), [(range(1, 11), True), ("ABCDEFGH", True), (range(1, 6), False)])
def test_an_item_named_like_an_id_is_noted(data, rng, values, is_noted):
    summary = bm.LCA(2).prepare(data.assign(school=rng.choice(list(values), N))).summary
    assert ("named like IDs: 'school'" in str(summary)) == is_noted


@pytest.mark.parametrize(
    ("top", "options"),
    [("name,Do you smoke?,drink,\n,1,2,late form", {}), ("name,drink,Smoke?,\n,,Yes,late form", {"header_row": 1})],
)
def test_a_respondent_without_a_name_is_no_header(tmp_path, top, options):
    (tmp_path / "a.csv").write_text(top + "\n" + "Ann,1,Yes,\nBo,2,No,\n" * 5)
    assert len(bm.read(tmp_path / "a.csv", **options)) == 11


@pytest.mark.parametrize("late", ["007", "12345678901234567891", "9007199254740993", "+4420123456"])
def test_an_id_far_down_stays_text(saved, late):
    ids = [*map(str, range(1, 1500)), late]
    assert bm.read(saved(pd.DataFrame({"id": ids, "zip": "01234"})))["id"].tolist() == ids
