import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from reference import shared_path

import bayesmix as bm
from bayesmix.cli import main
from bayesmix.cli.analysis import USUAL_OUTPUTS

MODELS = Path(__file__).parents[1] / "models"
CHOICES = {
    "carcinoma": "LCA(3)",
    "cheating": "Log odds against class Rarely cheat",
    "cheating-one-step": "LCA(2, ~ GPA) is recommended",
    "chemistry": "exam",
    "gss82": "LCA(3) is recommended",
    "iris": "LPA(3, full-varying) is recommended",
    "values": "LCA(2) is recommended",
    "wine": "Item relevance",
}


@pytest.fixture
def survey(tmp_path):
    data = bm.datasets.load("carcinoma").add_prefix("Q")
    data.insert(0, "id", [f"{i:03}" for i in range(len(data))])
    data = data.assign(comment="=1+1", **{"class": "5b"}).astype(object)
    data.iloc[3, 1:8] = -99
    data.to_csv(tmp_path / "survey.csv", index=False, sep=";")
    return tmp_path / "survey.csv"


def test_the_main_job_prints_an_analysis_and_no_noise(tmp_path):
    command = [
        sys.executable,
        "-m",
        "bayesmix",
        "run",
        MODELS / "carcinoma.toml",
        "--out",
        tmp_path,
        "--quiet",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    printed = " ".join(done.stdout.split())
    assert all(words in printed for words in ("LCA(3) is recommended", "Adjusted Rand index", "k-means", "k-medians"))
    assert done.stderr == ""
    assert all((tmp_path / name).stat().st_size for name in USUAL_OUTPUTS)


@pytest.mark.parametrize("path", sorted(MODELS.glob("*.toml")), ids=lambda path: path.stem)
def test_every_example_runs(path, capsys):
    assert (
        main(
            ["run", str(path), "--method", "em", "--starts", "20", "--tests", "vlmr"][: 6 if path.stem == "wine" else 8]
        )
        == 0
    )
    assert CHOICES[path.stem] in " ".join(capsys.readouterr().out.split())


def test_membership_keeps_every_row_and_column_and_predict_repeats_it(survey, tmp_path):
    out = tmp_path / "out"
    options = ["--missing", "-99", "--items", "Q*", "--method", "em", "--max-classes", "3", "--out", str(out)]
    assert main(["lca", str(survey), *options]) == 0
    membership = pd.read_csv(out / "membership.csv", dtype={"id": str})
    assert membership["id"].tolist() == [f"{i:03}" for i in range(118)]
    assert set(membership["comment"]) == {"'=1+1"} and set(membership["class"]) == {"5b"}
    assert membership["latent_class"].isna().tolist() == [i == 3 for i in range(118)]
    assert (
        main(
            [
                "predict",
                str(out / "fit.nc"),
                str(survey),
                "--missing=-99",
                "--out",
                str(tmp_path / "again.csv"),
            ]
        )
        == 0
    )
    assert (tmp_path / "again.csv").read_bytes() == (out / "membership.csv").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("lca {file} --missing=-99", "'id' has 118 different values"),
        ("lca {file} --items QA,QB,QC", "holds -99"),
        ("lpa {file} --items QAA", "Did you mean 'QA'"),
        ("lca nowhere.csv", "nowhere.csv"),
        ("lca carcinoma --method mcmc", "method must be one of"),
        ("lpa iris --method gibbs", "needs categorical items"),
        ("lca cheating --outcomes GAP", "no column 'GAP'"),
        ("predict {file} {file}", "not a file that bayesmix saved"),
        ("run {file}", "not valid TOML"),
        ("study --density dense", "density must be one of"),
    ],
)
def test_errors_are_one_line(survey, arguments, words, capsys):
    assert main(arguments.format(file=survey).split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("bayesmix: error:") and words in line


def test_a_misspelt_setting_is_named(tmp_path, capsys):
    (tmp_path / "plan.toml").write_text('[data]\nexample = "values"\n[model]\nkind = "lca"\nmax_clases = 2\n')
    assert main(["run", str(tmp_path / "plan.toml")]) == 1
    assert "Did you mean 'max_classes'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("above", "below", "words"),
    [
        ("title = 2024", "", 'as in title = "2024"'),
        ('baselines = "no"', "", "must be True or False"),
        ("outcomes = 3", "", "[[outcomes]] must be a table"),
        ("", 'title = "Slides"', "above the file's first [table]"),
        ("", "n_classes = []", "n_classes must be a whole number"),
        ("", "n_classes = 2\nupper_classes = 2", "nested_in="),
        ("", '[[outcomes]]\ncolumn = ["A", "B"]', "takes one column"),
    ],
)
def test_a_slip_in_a_plan_is_named_before_any_fit(above, below, words, tmp_path, capsys):
    (tmp_path / "plan.toml").write_text(f'{above}\n[data]\nexample = "carcinoma"\n[model]\nkind = "lca"\n{below}')
    assert main(["run", str(tmp_path / "plan.toml")]) == 1
    printed = capsys.readouterr()
    assert words in printed.err and not printed.out


def test_a_file_and_a_folder_are_not_taken_for_each_other(survey, capsys):
    assert main(["lca", "carcinoma", "--out", str(survey)]) == 1
    assert "is a file, but --out names a folder" in capsys.readouterr().err
    (folder := survey.with_name("folder.csv")).mkdir()
    with pytest.raises(IsADirectoryError, match="it is a folder"):
        bm.write(pd.DataFrame({"a": [1]}), folder)


def test_the_input_is_never_overwritten(survey, capsys):
    source = survey.rename(survey.with_name("profiles.csv"))
    assert main(["lca", str(source), "--out", str(source.parent)]) == 1
    assert "would overwrite" in capsys.readouterr().err


def test_the_study_writes_its_tables_and_figures(tmp_path):
    levels = "--n 250 --n-classes 2 3 --true-items 10 --masking-items 0 --error 0.1,0.2 --density equal"
    options = f"{levels} --methods lca_bic kmeans_ch --replications 1 --jobs 1 --out {tmp_path}"
    assert main(["study", *options.split()]) == 0
    assert len(pd.read_csv(tmp_path / "rows.csv")) == 8 and (tmp_path / "recovery.png").stat().st_size


def test_import_and_help_load_nothing_heavy():
    script = (
        "import sys, contextlib, bayesmix.cli\n"
        "with contextlib.suppress(SystemExit): bayesmix.cli.main(['--help'])\n"
        "print({'pymc', 'matplotlib', 'numba', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")


QUICK = ["--method", "em", "--starts", "5", "--n-classes", "2", "--jobs", "1", "--quiet"]


def test_missing_touches_only_the_items_and_the_fit_remembers_it(tmp_path, capsys):
    data = pd.read_csv(shared_path("inputs/high-code.csv")).assign(land="NA", version="1.10")
    data.loc[0, "Q1_1"], data.loc[1, "visits"] = -8, 999
    data.columns = [name.replace("_", "[SQ00") + "]" * ("_" in name) for name in data]
    data.to_csv(file := tmp_path / "data.csv", index=False)
    options = ["--items", "Q1[*]", "--missing", "-8,9", "visits=999", "--covariates", "visits", *QUICK]
    assert main(["lca", str(file), *options, "--out", str(tmp_path / "out")]) == 0
    assert "149" in capsys.readouterr().out
    written = (tmp_path / "out/membership.csv").read_text(encoding="utf-8-sig").splitlines()
    assert [line.split(",")[:10] for line in written] == [line.split(",") for line in file.read_text().splitlines()]
    assert main(["predict", str(tmp_path / "out/fit.nc"), str(file)]) == 0
    assert capsys.readouterr().out.splitlines() == written


def test_coding_options_on_the_command_line_and_in_toml(tmp_path, capsys):
    rows = [
        f"{['Nie', 'Oft', 'Selten', 'N/A'][at % 4]} {['x', '.'][at % 3 > 0]} {['a;b', 'a', 'b'][at % 5 % 3]}"
        for at in range(60)
    ]
    (tmp_path / "data.dat").write_text("\n".join(rows).replace(" ", "\t"))
    options = "--names q,box,list --order Nie,Selten,Oft --ticks box --split list --keep N/A --items q box list*"
    assert main(["lca", str(tmp_path / "data.dat"), *options.split(), *QUICK, "--out", str(tmp_path)]) == 0
    profiles = pd.read_csv(tmp_path / "profiles.csv", keep_default_na=False)
    assert profiles["parameter"].head(6).tolist() == ["Nie", "Selten", "Oft", "N/A", "Not ticked", "Ticked"]
    assert profiles["item"].unique().tolist() == ["q", "box", "list - a", "list - b"]
    printed = capsys.readouterr().out
    (tmp_path / "plan.toml").write_text(
        '[data]\nfile = "data.dat"\nnames = ["q", "box", "list"]\norder = ["Nie", "Selten", "Oft"]\nticks = true\n'
        'split = ["list"]\n[model]\nkind = "LCA"\nn_classes = 2\nkeep = ["N/A"]\nitems = ["q", "box", "list*"]\n'
        '[fit]\nmethod = "em"\nstarts = 5\nn_jobs = 1\n'
    )
    assert main(["run", str(tmp_path / "plan.toml"), "--quiet"]) == 0
    assert printed.startswith(capsys.readouterr().out)
