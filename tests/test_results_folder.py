"""`--out` holds one run's files, whole, and nothing of the user's is lost."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import filelock
import joblib
import numpy as np
import pandas as pd
import pyreadstat
import pytest

import bayesmix as bm
from bayesmix.cli import analysis, main
from bayesmix.selection.comparing import conclusion
from bayesmix.storage.folder import ResultsFolder

EM = ["--method", "em", "--starts", "5", "--quiet"]


def analyse(out, *options, example="carcinoma"):
    return main(["lca", example, "--out", str(out), *EM, *(options or ("--max-classes", "2"))])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file() and "lock" not in path.name}


@pytest.fixture(scope="module")
def former_run(tmp_path_factory):
    assert analyse(folder := tmp_path_factory.mktemp("former") / "out") == 0
    return folder


@pytest.fixture
def out(former_run, tmp_path):
    return shutil.copytree(former_run, tmp_path / "out")


def test_a_users_own_or_edited_file_is_never_replaced(out, tmp_path, capsys):
    (tmp_path / "profiles.csv").write_text("mine")
    (out / "profiles.csv").write_text("my notes")
    for folder in (tmp_path, out):
        before = contents(folder)
        assert analyse(folder) == 1 and contents(folder) == before
        assert "profiles.csv would be replaced" in capsys.readouterr().err


def test_another_run_replaces_all_its_files_and_keeps_their_modes(out):
    (out / "notes.txt").write_text("mine")
    (out / "membership.csv").chmod(0o600)
    assert analyse(out, "--max-classes", "3") == 0
    assert (out / "membership.csv").stat().st_mode & 0o777 == 0o600 and (out / "notes.txt").read_text() == "mine"
    assert pd.read_csv(out / "membership.csv")["class"].max() == bm.load(out / "fit.nc").model.n_classes == 3


def test_any_rewritten_file_keeps_its_mode(tmp_path):
    (path := tmp_path / "fit.nc").touch(0o640)
    bm.LCA(1).fit(bm.datasets.load("values"), "em").save(path)
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("target", ["", "membership.csv", "fit.nc"])
def test_predict_leaves_an_analysis_alone(out, target):
    before = contents(out)
    assert main(["predict", str(out / "fit.nc"), "carcinoma", "--out", str(out / target)]) == 1
    assert contents(out) == before


def test_predict_may_repeat_into_its_own_folder(out, tmp_path):
    assert [main(["predict", str(out / "fit.nc"), "carcinoma", "--out", str(tmp_path / "new")]) for _ in "ab"] == [0, 0]


def test_a_second_run_at_once_is_refused(out, capsys):
    with filelock.FileLock(out / ".bayesmix.lock"):
        assert analyse(out) == 1
    assert "Another run is writing" in capsys.readouterr().err


@pytest.mark.parametrize("at", [0, 4, 8, 11])
def test_an_interrupt_while_moving_the_files_leaves_the_former_run(out, monkeypatch, at):
    before, replace, moves = contents(out), Path.replace, []

    def interrupted(source, target):
        if out in (source.parent, Path(target).parent):
            moves.append(source)
            if len(moves) == at + 1:
                raise KeyboardInterrupt
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    assert analyse(out, "--max-classes", "3") == 130 and contents(out) == before


def test_without_a_recommendation_the_table_is_printed_and_stands_alone(out, capsys):
    capsys.readouterr()
    assert analyse(out, "--n-classes", "3", example="values") == 1
    printed = capsys.readouterr()
    assert "LCA(3)" in printed.out and "No model can be recommended" in printed.err
    assert {name for name in contents(out) if name[0] != "."} == {
        "comparison.csv",
        "report.html",
        "paper.docx",
        "tables.docx",
        "tables.tex",
        "tables.md",
    }


def fail(*arguments, **keywords):
    raise MemoryError


@pytest.mark.swallows("MemoryError")
def test_a_later_step_that_fails_costs_nothing_else(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("bayesmix.baselines.agreement.baseline_agreement", fail)
    monkeypatch.setattr(conclusion, "check_quickly", fail)
    assert analyse(tmp_path) == 1
    printed = capsys.readouterr()
    assert "The baselines could not be done: MemoryError" in printed.err and "Class shares" in printed.out
    assert set(analysis.USUAL_OUTPUTS) <= contents(tmp_path).keys()


@pytest.mark.swallows("MemoryError")
@pytest.mark.parametrize(
    ("step", "title"),
    [
        ("choosing.recommendation.judge", "Fitting the models without classes"),
        ("comparing.conclusion.check_quickly", "The predictive checks"),
        ("comparing.compare.likelihood_ratio_tests", "The likelihood-ratio tests"),
    ],
)
def test_a_step_that_fails_inside_the_comparison_is_an_error_too(step, title, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(f"bayesmix.selection.{step}", fail)
    assert analyse(tmp_path) == 1
    assert f"{title} could not be done: MemoryError" in capsys.readouterr().err
    assert set(analysis.USUAL_OUTPUTS) <= contents(tmp_path).keys()


def test_a_billion_people_are_analysed(tmp_path, capsys):
    table = bm.datasets.load("values").value_counts().rename("n").reset_index()
    table.assign(n=table["n"] * 5_000_000).to_csv(tmp_path / "table.csv", index=False)
    assert main(["lca", str(tmp_path / "table.csv"), "--counts", "n", "--max-classes", "2", *EM]) == 0
    assert "k-medians" in capsys.readouterr().out


def run(*arguments, before="", **environment):
    code = f"import sys\nfrom bayesmix.cli import main\n{before}\nsys.exit(main(sys.argv[1:]))"
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, env=os.environ | environment)


@pytest.mark.skipif(os.name != "posix", reason="it limits the size of files")
def test_a_full_disk_costs_neither_the_printout_nor_the_former_run(out):
    before, limit = contents(out), "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))"
    done = run("lca", "carcinoma", "--out", str(out), *EM, before=limit)
    assert done.returncode == 1 and b"Class shares" in done.stdout and b"Traceback" not in done.stderr
    assert contents(out) == before


def test_a_letter_that_the_terminal_lacks_is_no_error(tmp_path):
    bm.datasets.load("values").rename(columns={"A": "żal"}).to_csv(tmp_path / "data.csv", index=False)
    arguments = str(tmp_path / "data.csv"), "--max-classes", "2", "--out", str(tmp_path / "out"), *EM
    assert run("lca", *arguments, PYTHONIOENCODING="cp1252").returncode == 0
    done = run("predict", str(tmp_path / "out/fit.nc"), arguments[0], PYTHONIOENCODING="cp1252")
    assert done.stdout.decode("utf-8").startswith("żal,")


def test_joblibs_multiprocessing_backend_gives_the_same_table():
    def table():
        return bm.compare(bm.LCA.grid(2), bm.datasets.load("values"), "em", seed=1, n_jobs=2).table

    with joblib.parallel_config(backend="multiprocessing"):
        theirs = table()
    pd.testing.assert_frame_equal(theirs, table())


def test_a_folder_without_a_record_is_left_alone(out, capsys):
    (out / ".bayesmix.json").unlink()
    before, predict = contents(out), ["predict", str(out / "fit.nc"), "carcinoma", "--out"]
    assert analyse(out) == 1 and "no record that bayesmix wrote it" in capsys.readouterr().err
    assert [main([*predict, str(out / name)]) for name in ("membership.csv", "profiles.csv")] == [1, 1]
    assert contents(out) == before


def test_predict_keeps_a_membership_file_that_was_edited(out, tmp_path):
    command = ["predict", str(out / "fit.nc"), "carcinoma", "--out", str(file := tmp_path / "membership.csv")]
    assert main(command) == main(command) == 0
    file.write_text("my notes")
    assert main(command) == 1 and file.read_text() == "my notes"


def test_the_fit_that_holds_the_names_outlives_a_failed_match(tmp_path, capsys):
    def planned(names, example="carcinoma"):
        text = f'class_names = {names}\n[data]\nexample = "{example}"\n[model]\nkind = "lca"\nn_classes = 2\n'
        (tmp_path / "plan.toml").write_text(text)
        return main(["run", str(tmp_path / "plan.toml"), *EM, "--out", str(tmp_path / "t")])

    assert planned('{ High = { Z = "high" } }') == 1 and not (tmp_path / "t").exists()
    assert planned("[]") == 0 and planned('"t/fit.nc"') == 1 and "have no names" in capsys.readouterr().err
    assert planned('["High", "Low"]') == planned('"t/fit.nc"') == 0
    before, _ = contents(tmp_path / "t"), capsys.readouterr()
    assert planned('"t/fit.nc"', "gss82") == 1 and contents(tmp_path / "t") == before
    assert "Class shares" in capsys.readouterr().out


def test_own_columns_come_back_as_the_file_had_them(out, tmp_path):
    data, predict = bm.datasets.load("carcinoma").head(2), ["predict", str(out / "fit.nc")]
    data.assign(country=["NA", "DE"], pets=["Cat;Dog", "Dog"], score=[1.5, None]).to_csv(
        tmp_path / "a.csv", index=False
    )
    assert main([*predict, str(tmp_path / "a.csv"), "--split", "pets", "--out", str(tmp_path / "a.xlsx")]) == 0
    written = pd.read_excel(tmp_path / "a.xlsx", keep_default_na=False, dtype=object)
    assert written.loc[0, ["country", "pets", "score"]].tolist() == ["NA", "Cat;Dog", 1.5]
    pyreadstat.write_sav(data.assign(age=[999, 30]), str(tmp_path / "a.sav"), missing_ranges={"age": [999]})
    assert main([*predict, str(tmp_path / "a.sav"), "--out", str(tmp_path / "b.csv")]) == 0
    assert pd.read_csv(tmp_path / "b.csv")["age"].tolist() == [999, 30]


def stopped_while_writing(name):
    """Code that signals its own process as soon as a table of people is on disk."""
    return f"""
import os, pathlib, signal
write_text = pathlib.Path.write_text
def stopping(path, *arguments, **keywords):
    write_text(path, *arguments, **keywords)
    if path.name.endswith(("membership.csv", "classes.csv")):
        os.kill(os.getpid(), signal.{name})
pathlib.Path.write_text = stopping
"""


@pytest.mark.skipif(os.name != "posix", reason="it sends signals")
def test_a_terminated_run_leaves_no_rows_behind(out):
    before = contents(out)
    done = run("lca", "carcinoma", "--max-classes", "2", "--out", out, *EM, before=stopped_while_writing("SIGTERM"))
    assert done.returncode == 143 and contents(out) == before
    assert list(out.rglob("*membership.csv")) == [out / "membership.csv"]


@pytest.mark.skipif(os.name != "posix", reason="it sends signals")
@pytest.mark.parametrize("target", ["", "classes.csv"])
def test_the_next_run_clears_what_a_killed_one_left(former_run, tmp_path, target):
    command = ["predict", str(former_run / "fit.nc"), "carcinoma", "--out", str(tmp_path / target)]
    assert run(*command, before=stopped_while_writing("SIGKILL")).returncode == -9
    assert len(list(tmp_path.rglob(".*.csv"))) == 1
    assert main(command) == 0 and list(tmp_path.rglob("*.csv")) == [tmp_path / (target or "membership.csv")]


@pytest.mark.parametrize(("platform", "is_private"), [("linux", True), ("win32", False)])
def test_files_are_staged_in_private_only_where_they_do_not_stay_so(tmp_path, monkeypatch, platform, is_private):
    modes, mkdir = [], os.mkdir
    monkeypatch.setattr("bayesmix.storage.folder.sys", SimpleNamespace(platform=platform))
    monkeypatch.setattr(os, "mkdir", lambda path, mode: modes.append(mode) or mkdir(path, mode))
    with ResultsFolder(tmp_path, "a test", []).replacing():
        assert (0o700 in modes) == is_private


def test_a_winner_that_the_comparison_added_has_its_tables_written(tmp_path, capsys):
    rng = np.random.default_rng(0)
    classes, trait = rng.integers(2, size=(400, 1)), rng.normal(size=(400, 1))
    scores = classes * np.tile([3, -3], 3) + trait + rng.normal(0, 0.6, (400, 6))
    pd.DataFrame(scores, columns=list("abcdef")).to_csv(file := tmp_path / "scores.csv", index=False)
    grid = ["--max-classes", "2", "--covariance", "diagonal-equal", "--jobs", "1"]
    assert main(["lpa", str(file), *grid, *EM, "--out", str(out := tmp_path / "out")]) == 0
    assert bm.load(out / "fit.nc").model.traits == 1 and "loadings.csv" in capsys.readouterr().out
    assert pd.read_csv(out / "loadings.csv")["item"].tolist() == list("abcdef")
