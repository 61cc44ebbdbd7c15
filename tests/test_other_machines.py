"""What must hold on another Python, another shell, another system and in other people's programs."""

import ast
import csv
import fnmatch
import importlib.metadata
import io
import ntpath
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pyreadstat
import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

import bayesmix as bm
from bayesmix.cli import main
from bayesmix.data.coding import marks
from bayesmix.data.frames import match_columns
from bayesmix.storage.spreadsheets import csv_text

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def imported_in(folder):
    nodes = [node for file in folder.rglob("*.py") for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))]
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names - {"bayesmix"}


def test_every_package_that_is_imported_is_declared():
    lines = PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dask"]
    declared = {canonicalize_name(Requirement(line).name) for line in lines}
    providers, imported = importlib.metadata.packages_distributions(), imported_in(ROOT / "bayesmix")
    assert {"pytensor", "llvmlite"} <= imported
    assert [name for name in imported if declared.isdisjoint(map(canonicalize_name, providers[name]))] == []


def test_nutpie_is_pinned_to_the_version_that_these_tests_run():
    assert f"nutpie=={importlib.metadata.version('nutpie')}" in PROJECT["dependencies"]


@pytest.mark.parametrize("minor", range(9, 18))
def test_bootstrap_takes_only_a_python_that_the_package_allows(minor):
    choose = runpy.run_path(str(ROOT / "bootstrap.py"))["choose_python"]
    choose.__globals__["sys"] = SimpleNamespace(version_info=(3, minor, 0), executable=f"3.{minor}")
    allowed = SpecifierSet(PROJECT["requires-python"])
    assert choose() in allowed and "3.15" not in allowed
    assert (choose() == f"3.{minor}") == (f"3.{minor}" in allowed)


def test_patterns_mind_case_as_on_any_system(monkeypatch):
    monkeypatch.setattr(fnmatch, "os", SimpleNamespace(path=ntpath))
    assert fnmatch.filter(["AGE"], "a*") == ["AGE"]
    assert match_columns(["a*"], ["a1", "AGE", "a2"]) == ["a1", "a2"]


def test_advice_has_quotes_that_the_shell_removes(monkeypatch, capsys):
    def advice(text):
        return marks.declaring({"q": [text]}).rpartition("(")[2][:-1]

    for text in ("No answer", "Don't know", "?", "$5 or less", 'a "b"', "-9"):
        assert shlex.split(advice(text)) == [f"--missing={text}"]
    assert advice("$5 or less") == "--missing='$5 or less'"
    monkeypatch.setattr(marks, "sys", SimpleNamespace(platform="win32"))
    for text in ("No answer", "Don't know", "R&D", "$5 or less"):
        assert advice(text) == f'--missing="{text}"'
    with pytest.raises(SystemExit):
        main(["lca", "--help"])
    assert " '" not in capsys.readouterr().out


@pytest.mark.parametrize(("encoding", "word"), [("euc-kr", "한국어"), ("Shift_JIS", "日本語"), ("euc_jp", "日本語")])
def test_an_spss_file_is_read_in_an_east_asian_encoding(tmp_path, encoding, word):
    pyreadstat.write_sav(pd.DataFrame({"a": ["QQQQQQ"]}), str(path := tmp_path / "a.sav"))
    path.write_bytes(path.read_bytes().replace(b"QQQQQQ", word.encode(encoding)))
    assert bm.read(path, encoding=encoding)["a"].tolist() == [word]
    for wrong in ("ascii", "hz"):
        with pytest.raises(bm.DataError, match=f"cannot be read as {wrong}. Name the right one"):
            bm.read(path, encoding=wrong)


def test_no_cell_is_a_formula_where_excel_splits_at_semicolons():
    texts = ["ok;=1+1", "a; @b;c", 'ok;"=1+1"', "two\n=1+1", "Cat;Dog", "1;-2;3"]
    written = csv_text(pd.DataFrame({"id": range(6), "x;=1": texts}))
    cells = [cell for row in csv.reader(io.StringIO(written), delimiter=";") for cell in row]
    assert "'=1+1" in cells and not any(cell.lstrip(' "').startswith(("=", "@")) for cell in cells)
    assert pd.read_csv(io.StringIO(written)).iloc[4:, 1].tolist() == texts[4:]


@pytest.fixture(scope="module")
def foreign_tables():
    names = ["α Ωμέγα", "«żółć» ą", "Тревога їжак", "中 Việt"]
    return bm.tables(bm.LCA(2).fit(bm.datasets.load("values").set_axis(names, axis=1), "em", seed=1))


def test_latex_keeps_its_text_and_defines_each_letter(foreign_tables):
    latex = foreign_tables["profiles"].to_latex()
    assert "Тревога їжак" in latex and r"\bmletter{α}{\bmfont{cmmi10}\char11 }" in latex
    assert all(f"{{{letter}}}{{" in latex for letter in latex if not letter.isascii())


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="it needs pdfLaTeX")
@pytest.mark.parametrize("preamble", ["", r"\usepackage[T1]{fontenc}"])
def test_pdflatex_sets_the_tables_without_a_package(foreign_tables, tmp_path, preamble):
    foreign_tables.save(tmp_path / "tables.tex")
    source = rf"\documentclass{{article}}{preamble}\begin{{document}}\input{{tables}}\end{{document}}"
    (tmp_path / "paper.tex").write_text(source)
    subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, check=True, capture_output=True)
    assert b"Missing character" not in (tmp_path / "paper.log").read_bytes()


def test_the_tables_from_polca_say_so():
    assert all("poLCA" in bm.datasets.describe(file.stem) for file in (ROOT / "bayesmix/datasets").glob("*.csv"))
    assert "white" in bm.datasets.describe("gss82")
