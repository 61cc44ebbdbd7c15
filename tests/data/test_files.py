import numpy as np
import pandas as pd
import pyreadstat
import pytest
from reference import shared_path

from bayesmix.data.coding.answers import answer_key
from bayesmix.data.frames import column, numbers
from bayesmix.data.reading.files import read
from bayesmix.errors import DataError

ITEMS = [f"Q1_{number}" for number in range(1, 7)]
PEOPLE = pd.DataFrame({"id": ["a", "b", "c"], "age": [31, 45, 28], "score": [1.5, -2.25, 1234.5]})
PLAIN = "id,age,score\na,31,1.5\nb,45,-2.25\nc,28,1234.5\n"


@pytest.fixture
def read_text(tmp_path):
    def written(text, **options):
        (tmp_path / "data.csv").write_bytes(text.encode())
        return read(tmp_path / "data.csv", **options)

    return written


def as_codes(frame):
    code_of = {"none": 1, "mild": 2, "severe": 3, 1: 1, 2: 2, 3: 3, None: np.nan}
    return np.array([[code_of[answer_key(cell)] for cell in row] for row in frame[ITEMS].to_numpy()])


def survey_codes():
    return pd.read_csv(shared_path("inputs/codes.csv"))[ITEMS].to_numpy()


@pytest.mark.parametrize(
    "name",
    ["codes.csv", "words.csv", "typed.csv", "european.csv", "titled.xlsx", "labelled.sav", "labelled.dta"],
)
def test_one_survey_in_many_files(name):
    frame = read(shared_path(f"inputs/{name}"))
    assert list(frame) == ["id", *ITEMS]
    np.testing.assert_array_equal(as_codes(frame), survey_codes())
    assert "(47 cells)" in frame.attrs["notes"][-1]


@pytest.mark.parametrize("missing", [[-99], ["-99"], "-99.0", dict.fromkeys(ITEMS, [-99])])
def test_declared_missing_code(missing):
    frame = read(shared_path("inputs/undeclared-missing.csv"), missing=missing)
    np.testing.assert_array_equal(frame[ITEMS], survey_codes())
    assert frame.attrs["notes"] == ["Read as missing: -99 (47 cells)."]


def test_patterns_keep_their_counts():
    assert read(shared_path("inputs/patterns.csv")).n.sum() == 150


def test_qualtrics_csv():
    with pytest.warns(UserWarning, match="1 Qualtrics preview") as caught:
        frame = read(shared_path("inputs/qualtrics.csv"))
    assert [warning.filename for warning in caught] == [__file__]
    np.testing.assert_array_equal(as_codes(frame), survey_codes())
    assert frame.attrs["questions"]["Q1_2"] == "How bad was it, last week? - Symptom 2"


@pytest.mark.parametrize("names", [["Status", "ResponseId", "Q1"], ["STATUS", "RESPONSEID", "Q1"]])
def test_qualtrics_excel_with_status_codes(tmp_path, names):
    rows = [["Response Type", "Response ID", "How old?"], [1, "R_0", 5], [0, "R_1", 30], [0, "R_2", 40]]
    pd.DataFrame(rows, columns=names).to_excel(tmp_path / "q.xlsx", index=False)
    with pytest.warns(UserWarning, match="preview"):
        assert read(tmp_path / "q.xlsx").Q1.to_dict() == {0: 30, 1: 40}


@pytest.mark.parametrize(
    "text",
    [
        *(PLAIN.replace(",", separator) for separator in [",", ";", "\t", "|", ", ", " "]),
        *(PLAIN.replace("\n", end) for end in ["\r\n", "\r", ",\n", "\n\n", "\n  \n"]),
        "Survey, wave 1\n\n" + PLAIN,
        "Exported,2024-01-01\nBy,Ann\n\n" + PLAIN + ",,\n,,\n",
        "Person,,Test\n" + PLAIN,
        "sep=;\n" + PLAIN.replace(",", ";"),
        PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        PLAIN.replace("1234.5", '"1,234.5"').replace("-", "\N{MINUS SIGN}"),
    ],
)
def test_layouts_of_one_table(read_text, text):
    pd.testing.assert_frame_equal(read_text(text), PEOPLE)


def test_one_column(read_text):
    np.testing.assert_array_equal(read_text("item\n1,5\n\n2\n3,25\n\n").item, [1.5, np.nan, 2, 3.25])


def test_blank_respondents_stay(read_text):
    frame = read_text("a,b\n1,2\n,\n\n3,4\n,\n")
    np.testing.assert_array_equal(frame, [[1, 2], [np.nan, np.nan], [3, 4]])
    assert frame.attrs["notes"][0] == "Skipped 1 empty row below the table."


@pytest.mark.parametrize("below", ["", ",\n,\n"])
def test_a_last_respondent_without_answers_stays_in_a_long_file(read_text, below):
    scores = pd.DataFrame(np.random.default_rng(0).normal(size=(1200, 2)).round(2), columns=["a", "b"])
    scores.iloc[-1] = np.nan
    text = scores.to_csv(index=False, na_rep="NA") + below
    pd.testing.assert_frame_equal(read_text(text), scores)
    assert len(read_text(text, as_written=True)) == len(scores)


def test_boxes_can_be_listed_for_a_pattern_of_columns(read_text):
    boxes = read_text('id,pets_now\n1,"Cat,Dog, large"\n2,Cat\n', split={"pets_*": ["Cat", "Dog, large", "Fish"]})
    assert (boxes == "Ticked").sum()[1:].to_dict() == {
        "pets_now - Cat": 2,
        "pets_now - Dog, large": 1,
        "pets_now - Fish": 0,
    }


def test_markers_words_and_ids(read_text):
    text = "id,long,a,b\n007,12345678901234567891,None,1\n8,2,NA,refused\n9,3,N/A,.\n"
    frame = read_text(text, missing=["Refused", 77])
    assert frame.astype(object).fillna("-").to_dict("list") == {
        "id": ["007", "8", "9"],
        "long": ["12345678901234567891", "2", "3"],
        "a": ["None", "-", "N/A"],
        "b": [1, "-", "-"],
    }
    assert frame.attrs["notes"] == [
        "Read as missing: 'NA' (1 cell), '.' (1 cell), 'Refused' (1 cell).",
        "Declared missing, but found in no cell: 77.",
    ]


def test_missing_by_column(read_text):
    frame = read_text("a;b\n9,0;9\n1,5;2\n", missing={"a": [9]})
    np.testing.assert_array_equal(frame, [[np.nan, 9], [1.5, 2]])
    with pytest.raises(DataError, match="Did you mean 'age'"):
        read_text(PLAIN, missing={"aeg": [9]})


def test_column_names(read_text):
    frame = read_text(",q,q\n0,1,2\n1,3,4\n")
    assert list(frame) == ["Unnamed: 0", "q", "q"]
    with pytest.raises(DataError, match="2 columns named 'q'"):
        column(frame, "q")
    assert list(read_text("0,1,2\n1,1,2\n2,1,1\n")) == ["0", "1", "2"]
    assert list(read_text("5,3\n1,2\n", header_row=1)) == ["5", "3"]


def test_a_stray_word_among_decimal_commas_is_the_one_named(read_text):
    with pytest.raises(DataError, match="the text 'absent'"):
        numbers(read_text("a;b\n1,5;1\n2,5;2\nabsent;3\n"), "a")


def test_decimal_settles_an_ambiguous_number(read_text):
    assert read_text("a;b\n1.234;1\n", decimal=",").a[0] == 1234
    assert read_text("a;b\n1.234;1\n", decimal=".").a[0] == 1.234
    assert read_text('a,b\n"1,3",1\n2,2\n', decimal=".").a.tolist() == ["1,3", "2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\n5;1\n1.234;2\n", "Line 3 holds '1.234' in column 'a'.*decimal="),
        ('a,b\n"1,234",1\n', "Line 2 holds '1,234'"),
        ('a,b\n"1,3",1\n2,2\n', "Line 2 holds '1,3'"),
        (PLAIN + "d,3", "Line 5.*2 cells.*cut short"),
        (PLAIN + "d,3,4,5\n", "Line 5.*4 cells"),
        (PLAIN + 'd,"3', "Line 5.*quotation mark"),
        (PLAIN + "Total,104,1233.75\n", "Line 5 is a summary"),
        (PLAIN + PLAIN, "Line 5 repeats the column names"),
        (PLAIN.replace("score\n", "score\n,years,points\n"), "Line 2 looks like a second header"),
        ("1,2,2\n2,1,2\n1,1,1\n", "Line 1 looks like answers"),
        ("yes,no\nno,no\nyes,yes\n", "Line 1 looks like answers"),
        ("a,b\n", "no rows"),
        ("\n\n", "empty"),
        ("", "empty"),
    ],
)
def test_doubtful_files_are_refused(read_text, text, message):
    with pytest.raises(DataError, match=message):
        read_text(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding(tmp_path, encoding):
    (tmp_path / "data.csv").write_text("a,b\nété,1\n", encoding=encoding)
    with pytest.raises(DataError, match="encoding="):
        read(tmp_path / "data.csv")
    assert read(tmp_path / "data.csv", encoding=encoding).a[0] == "été"


def test_sheets(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["A survey"]}).to_excel(book, sheet_name="Notes", index=False)
        PEOPLE.to_excel(book, sheet_name="Wave 1", index=False, startrow=2, startcol=1)
    pd.testing.assert_frame_equal(read(tmp_path / "book.xlsx"), PEOPLE)
    with pd.ExcelWriter(tmp_path / "book.xlsx", mode="a") as book:
        PEOPLE[:2].to_excel(book, sheet_name="Wave 2", index=False)
    with pytest.raises(DataError, match="'Wave 1', 'Wave 2' with sheet="):
        read(tmp_path / "book.xlsx")
    assert read(tmp_path / "book.xlsx", sheet="Wave 2").id.tolist() == ["a", "b"]


@pytest.mark.parametrize(("suffix", "writer"), [(".sav", pyreadstat.write_sav), (".dta", pyreadstat.write_dta)])
def test_value_labels(tmp_path, suffix, writer):
    codes = pd.DataFrame({"ends": [1, 2, 3, 8, 9], "twice": [1, 2, 3, 1, 2], "age": [30, 40, 50, 60, 9]})
    labels = {
        "ends": {1: "Never", 3: "Always", 8: "Unsure", 9: "Refused"},
        "twice": {1: "Other", 2: "other", 3: "Main"},
        "age": {9: "Refused"},
    }
    writer(codes, str(tmp_path / f"data{suffix}"), variable_value_labels=labels)
    frame = read(tmp_path / f"data{suffix}", missing=["refused", "8"])
    assert frame.ends.cat.ordered
    assert frame.ends.cat.categories.tolist() == ["Never", 2, "Always"]
    assert frame.twice.cat.categories.tolist() == ["Other (1)", "other (2)", "Main"]
    np.testing.assert_array_equal(numbers(frame, "ends"), [1, 2, 3, np.nan, np.nan])
    np.testing.assert_array_equal(numbers(frame, "twice"), codes.twice)
    np.testing.assert_array_equal(frame.age, [30, 40, 50, 60, np.nan])


def test_spss_declared_missing_is_no_category():
    assert read(shared_path("inputs/labelled.sav")).Q1_1.cat.categories.tolist() == ["None", "Mild", "Severe"]


def test_parquet(tmp_path):
    table = PEOPLE.assign(word=["None", "NA", "x"], kind=pd.Categorical(["z", "y", "x"], ["z", "y", "x"]))
    table.set_index("id").to_parquet(tmp_path / "data.parquet")
    frame = read(tmp_path / "data.parquet", missing=[45, "X"])
    assert frame.id.tolist() == ["a", "b", "c"]
    assert frame.isna().sum().to_dict() == {"id": 0, "age": 1, "score": 0, "word": 2, "kind": 1}
    assert frame.kind.cat.categories.tolist() == ["z", "y"]


@pytest.mark.parametrize("name", ["titled.xlsx", "labelled.sav", "labelled.dta"])
def test_truncated_files(tmp_path, name):
    whole = shared_path(f"inputs/{name}").read_bytes()
    (tmp_path / name).write_bytes(whole[: len(whole) * 2 // 3])
    with pytest.raises(DataError, match="cut short"):
        read(tmp_path / name)


@pytest.mark.parametrize("name", ["a.xlsx", "a.sav", "a.dta", "a.parquet", "a.pdf", "a.csv"])
def test_foreign_files(tmp_path, name):
    (tmp_path / name).write_bytes(bytes(range(128)))
    with pytest.raises(DataError, match=rf"^{name} [^\n]*$"):
        read(tmp_path / name)


def test_absent_file(tmp_path):
    with pytest.raises(FileNotFoundError, match="no file"):
        read(tmp_path / "absent.csv")
