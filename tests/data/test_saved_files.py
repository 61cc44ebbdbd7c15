"""SPSS, Stata, SAS, R and Parquet files as users really save them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import rdata

import bayesmix as bm

WORKSPACE = Path(__file__).with_name("workspace.RData")
LONG_IDS = [2**53 + 1, None, 2**53]


@pytest.mark.parametrize("name", ["données.RDATA", "misnamed.rds"])
def test_a_workspace_that_r_saved(tmp_path, name):
    frame = bm.read(shutil.copy(WORKSPACE, tmp_path / name))
    assert frame.astype(object).where(frame.notna(), None).to_dict("list") == {
        "sex": ["Männlich", "Weiblich", None],
        "id": LONG_IDS,
        "site": ["Köln"] * 3,
        "unasked": [None] * 3,
        "day": [pd.Timestamp("1970-01-01"), None, None],
        "start": [pd.Timestamp("2020-01-31 00:30")] * 3,
        "agrees": ["Ja", "Nein", None],
        "reversed": [2, 1, 2],
    }
    assert frame.attrs["questions"] == {"site": "Größte Stadt"}


def test_r_text_in_another_encoding(tmp_path):
    path = tmp_path / "a.rds"
    rdata.write_rds(path, pd.DataFrame({"a": pd.Series(["caf#", "tea"], dtype=object)}), compression=None)
    # Each string has flags before its length. Without the one for ASCII, it is in the encoding of R's session.
    path.write_bytes(path.read_bytes().replace(b"\0\4\0\t\0\0\0\4caf#", b"\0\0\0\t\0\0\0\4caf\xe9"))
    with pytest.raises(bm.DataError, match="text in a.rds cannot be read.*encoding='cp1252'"):
        bm.read(path)
    assert bm.read(path, encoding="cp1252").a.tolist() == ["café", "tea"]


def test_stata_integers_with_a_blank_are_numbers(tmp_path):
    pd.DataFrame({"age": pd.array([31, None, 45], "Int8")}).to_stata(tmp_path / "a.DTA", write_index=False, version=118)
    pd.testing.assert_series_equal(bm.read(tmp_path / "a.DTA").age, pd.Series([31, np.nan, 45], name="age"))


def test_a_stata_file_that_is_cut_short_in_its_labels(tmp_path):
    path = tmp_path / "a.dta"
    pyreadstat.write_dta(pd.DataFrame({"a": [1, 2]}), path, variable_value_labels={"a": {1: "Sí", 2: "No"}})
    assert bm.read(path).a.tolist() == ["Sí", "No"]
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(bm.DataError, match="cut short"):
        bm.read(path)


def test_a_sas_file_that_is_cut_short_in_its_rows(tmp_path):
    path = tmp_path / "a.xpt"
    pyreadstat.write_xport(pd.DataFrame({"a": np.arange(101.0)}), path)
    assert len(bm.read(path)) == 101
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(bm.DataError, match="cut short"):
        bm.read(path)


@pytest.mark.parametrize("version", [5, 8])
def test_a_sas_file_that_is_cut_short_after_a_whole_record(tmp_path, version):
    path = tmp_path / "a.xpt"
    for n in range(98, 103):
        table = pd.DataFrame({"a": np.arange(1.0, n + 1), "town": "Accra", "b": 2.0})
        pyreadstat.write_xport(table, path, file_format_version=version)
        assert len(bm.read(path)) == n
    path.write_bytes(path.read_bytes()[:-160])
    with pytest.raises(bm.DataError, match="cut short"):
        bm.read(path)


def test_long_ids_in_parquet_keep_their_digits(tmp_path):
    pq.write_table(pa.table({"id": LONG_IDS, "age": [31, None, 45]}), tmp_path / "a.parquet")
    frame = bm.read(tmp_path / "a.parquet")
    assert frame.id.dropna().tolist() == [2**53 + 1, 2**53] and frame.age.dtype == float


def test_a_column_with_one_category(tmp_path):
    bm.datasets.load("values").assign(school=pd.Categorical(["North"] * 216)).to_parquet(tmp_path / "a.parquet")
    frame = bm.read(tmp_path / "a.parquet")
    assert bm.LCA(2, list(frame)[:4]).prepare(frame).summary.n == 216
