"""The layouts and formats that survey and statistics programs write."""

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from reference import shared_path

import bayesmix as bm

ITEMS = [f"Q1_{number}" for number in range(1, 7)]


@pytest.fixture
def read_text(tmp_path):
    def written(text, **options):
        (tmp_path / "data.csv").write_text(text, encoding="utf-8")
        return bm.read(tmp_path / "data.csv", **options)

    return written


@pytest.mark.parametrize(
    ("name", "options", "shift"), [("mplus.dat", {"names": ITEMS}, 0), ("r-table.txt", {}, 0), ("sas.xpt", {}, 1)]
)
def test_files_of_other_programs(name, options, shift):
    frame = bm.read(shared_path(f"inputs/{name}"), **options).drop(columns="id", errors="ignore")
    assert list(frame) == ITEMS
    np.testing.assert_array_equal(frame + shift, pd.read_csv(shared_path("inputs/codes.csv"))[ITEMS])


def test_a_file_without_names(read_text):
    text = "   1.000   2.000       .\n   2.000   1.000   3.500\n   1.000   1.000   2.500\n"
    np.testing.assert_array_equal(read_text(text, names="a b c").c, [np.nan, 3.5, 2.5])
    with pytest.raises(bm.DataError, match="Line 1 looks like answers.*names="):
        read_text(text)
    for names in ("a b", "a b c d"):
        with pytest.raises(bm.DataError, match="Line 1.*3 cells, but names= has"):
            read_text(text, names=names)


@pytest.mark.parametrize("separator", " \t,;")
def test_row_names_of_write_table(read_text, separator):
    text = '"a"|"b"\n"1"|"Not sure"|2\n"4"|"Yes"|NA\n"7"|"No"|1\n'.replace("|", separator)
    frame = read_text(text)
    assert frame.a.to_dict() == {1: "Not sure", 4: "Yes", 7: "No"} and list(frame) == ["a", "b"]


def test_spaces_that_separate_nothing(read_text):
    assert list(read_text('"a" "b" \n"1" 5 2 \n"2" 6 1 \n')) == ["a", "b"]
    assert read_text("My answer\nStrongly agree\nStrongly disagree\nStrongly agree\n").shape == (3, 1)


def test_unquoted_decimal_commas_are_no_row_names(read_text):
    with pytest.raises(bm.DataError, match="Line 2.*3 cells"):
        read_text("id,score\n1,2,5\n2,3,5\n3,1,5\n")


def test_spss_portable_and_latin_1(tmp_path):
    table = pd.DataFrame({"A": [1.0, 2.0, 1.0]})
    pyreadstat.write_por(table, tmp_path / "a.por")
    assert bm.read(tmp_path / "a.por").A.tolist() == [1, 2, 1]
    pyreadstat.write_sav(table, tmp_path / "a.sav", variable_value_labels={"A": {1: "caf#", 2: "tea"}})
    (tmp_path / "a.sav").write_bytes((tmp_path / "a.sav").read_bytes().replace(b"caf#", b"caf\xe9"))
    assert bm.read(tmp_path / "a.sav", encoding="latin-1").A.tolist() == ["café", "tea", "café"]


def test_a_formula_without_a_value_is_reported(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1, 2], [2, None], [3, 4]):
        book.active.append(row)
    book.active["B3"].number_format = "0.00"
    book.save(tmp_path / "a.xlsx")
    np.testing.assert_array_equal(bm.read(tmp_path / "a.xlsx").b, [2, np.nan, 4])
    book.active["B3"] = "=A3*2"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(bm.DataError, match="Cell B3 .* formula with no saved value"):
        bm.read(tmp_path / "a.xlsx")


def test_surveymonkey():
    path = shared_path("inputs/surveymonkey.csv")
    frame, raw = bm.read(path, ticks=True), pd.read_csv(path, header=None, skiprows=2)
    assert frame.shape == (150, 13)
    assert list(frame)[6:9] == [
        "How bad was symptom 6?",
        *(f"Which pets do you have? - {pet}" for pet in ("Cat", "Dog")),
    ]
    np.testing.assert_array_equal(frame.iloc[:, 7:] == "Ticked", raw.iloc[:, 7:].notna())
    assert frame.iloc[:, 1:7].isna().sum().sum() == 47
    with pytest.raises(bm.DataError, match="Cat' is constant.*ticks="):
        bm.LCA(2, frame.columns[1:]).fit(bm.read(path))


@pytest.mark.parametrize(
    ("upper", "lower", "names"),
    [
        (
            "Respondent ID,Rate these,,Why",
            ",Tea,Milk,Open-Ended Response",
            ["Rate these - Tea", "Rate these - Milk", "Why"],
        ),
        ("RespondentID,Rate these,,", ",Tea,Milk,Jam", ["Rate these - Tea", "Rate these - Milk", "Rate these - Jam"]),
        ("No,Tea?,Milk?,Jam?", ",Response,Response,Response", ["Tea?", "Milk?", "Jam?"]),
        (
            "No,Pick,Unnamed: 2,Jam",
            ",Response,Other (please specify),Response",
            ["Pick", "Pick - Other (please specify)", "Jam"],
        ),
    ],
)
@pytest.mark.parametrize("title", ["", "My survey\n\n"])
def test_two_header_rows(read_text, title, upper, lower, names):
    frame = read_text(f"{title}{upper}\n{lower}\n11,1,2,3\n12,2,2,1\n13,1,1,1\n")
    assert list(frame)[1:] == names and frame.iloc[:, 0].tolist() == [11, 12, 13]


def test_response_can_be_an_answer(read_text):
    assert len(read_text("week4,week8\nResponse,Response\nNo response,Relapse\nResponse,Relapse\n")) == 3


def test_blank_is_not_ticked_but_a_declared_code_is_missing(read_text):
    text = "id,p1,p2,other,n\n1,1,x,my newt,-9\n2,,X,,2\n3,-9,,a crow,3\n4,0,Yes,,\n"
    frame = read_text(text, ticks=["p*", "other"], missing=[-9])
    assert frame[["p1", "p2", "other"]].apply(lambda own: own.cat.codes).to_numpy().T.tolist() == [
        [1, 0, -1, 0],
        [1, 1, 0, 1],
        [1, 0, 1, 0],
    ]
    np.testing.assert_array_equal(frame.n, [np.nan, 2, 3, np.nan])
    with pytest.raises(bm.DataError, match="'p1' holds -9 beside its ticks, so it is not one tick box"):
        bm.LCA(1, ["p1"]).prepare(read_text(text, ticks="p1"))


@pytest.mark.parametrize(
    ("cat", "dog", "mark"), [("Cat", "Dog", ";"), ("Cat", "Dog", ", "), (1, 3, ","), ("A, b", "C", ";")]
)
@pytest.mark.parametrize("separator", ",;")
def test_lists_of_ticks_are_split_or_refused(read_text, separator, cat, dog, mark):
    cells = [f"{cat}{mark}{dog}", cat, dog, "", cat, dog]
    text = pd.DataFrame({"pets": cells, "age": list("121212")}).to_csv(index=False, sep=separator)
    frame = read_text(text, split="pets")
    assert list(frame) == [f"pets - {cat}", f"pets - {dog}", "age"]
    assert (frame.iloc[:, :2] == "Ticked").to_numpy().T.tolist() == [[1, 1, 0, 0, 1, 0], [1, 0, 1, 0, 0, 1]]
    assert (read_text(text, split={"pets": [cat, dog, "Emu"]})["pets - Emu"] == "Not ticked").all()
    with pytest.raises(bm.DataError, match=r"split=\['pets'\]"):
        bm.LCA(1).prepare(read_text(text))


def test_ticks_among_decimal_commas(read_text):
    with pytest.raises(bm.DataError, match="Line 2 holds '1,3'.*decimal=.*split="):
        read_text("pets;bmi\n1,3;20,1\n2;31,4\n2,3;25\n")
    assert read_text("pets;bmi\n1,3;20,1\n2;31,4\n", decimal=",").pets.tolist() == [1.3, 2]
    assert read_text("a;b\n1,5;2,1\n2;1,3\n2,5;4\n").to_numpy().tolist() == [[1.5, 2.1], [2, 1.3], [2.5, 4]]


def long_file(last_row):
    rng = np.random.default_rng(0)
    rows = [f"{9999 - at},{rng.integers(1, 4)},{rng.normal():.4f}" for at in range(3000)]
    return "\n".join(["id,code,score", *rows, last_row, "1234,1,0.5"])


def test_cells_far_down_a_file_count_as_much_as_the_first(read_text):
    frame = read_text(long_file("0007,NA,-99"), missing=[-99])
    assert frame.id.iloc[-2] == "0007" and frame.iloc[-2, 1:].isna().all() and frame.score.iloc[-1] == 0.5
    assert read_text(long_file("7,1,absent")).score.iloc[-2] == "absent"
    assert read_text(long_file("7,1,absent"), missing="absent").score.iloc[-2:].fillna(0).tolist() == [0, 0.5]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("7,1", "Line 3002.*2 cells"),
        ('"7,1",2', "Line 3002.*2 cells"),
        ("7,1,2,3\n7,1", "Line 3002.*4 cells"),
        ('7,"two\nlines",1\n7,1', "Line 3004.*2 cells"),
        ('7,"open,1\n8,"shut",1', "Line 3002.*quotation mark"),
        ("id,code,score", "Line 3002 repeats"),
    ],
)
def test_faults_far_down_a_file_get_their_line(read_text, row, message):
    with pytest.raises(bm.DataError, match=message):
        read_text(long_file(row))


def test_cells_as_written(read_text):
    frame = read_text("id,land,v,q\n8,NA,1.10,9\n9,DE,2,\n", missing=[9], as_written=True)
    assert frame.fillna(0).to_numpy().tolist() == [[8, "NA", "1.10", 9], [9, "DE", "2", 0]]
