"""Each option is declared once, and so reaches Python, the command line, TOML and saved files alike."""

import inspect
import subprocess
import sys

import pytest
from combined import ITEMS, people

import bayesmix as bm
from bayesmix.cli import main
from bayesmix.cli.parser import make_parser
from bayesmix.options.kinds import declared


@pytest.mark.parametrize(("command", "kind"), [("lca", bm.LCA), ("lpa", bm.LPA), ("mixed", bm.Mixed), ("lta", bm.LTA)])
def test_every_keyword_has_a_flag_and_a_description(command, kind):
    flags = vars(make_parser().parse_args([command, "file"]))
    named_otherwise = {"models", "data", "checkpoints", "progress", "n_jobs"}
    assert {*declared(kind), *inspect.signature(bm.compare).parameters} - named_otherwise <= flags.keys()
    described = bm.models.Model.__doc__ + kind.__doc__
    assert all(f"{name}:" in described or f" {name}," in described for name in declared(kind))


def test_the_declarations_import_no_numpy():
    code = "import sys, bayesmix.options.of_models, bayesmix.options.of_runs; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_flags_and_toml_give_the_model_that_python_does(tmp_path):
    people(10, 12, 3).to_csv(tmp_path / "long.csv", index=False)
    flags = (
        "--items a,b,c,d,e --person id --time wave --n-classes 2 --groups sex --nested-in school --upper-classes 1 "
        "--upper-covariates private --one-step age --slopes-by group,step --stayers --forbidden 2:1 --free a "
        "--free-by group --method em --starts 3 --quiet"
    )
    assert main(["lta", str(tmp_path / "long.csv"), *flags.split(), "--out", str(tmp_path / "flags")]) == 0
    options = {"person": "id", "time": "wave", "groups": "sex", "nested_in": "school", "upper_classes": 1}
    options |= {"upper_covariates": "private", "covariates": "age", "slopes_by": ["group", "step"], "free": ["a"]}
    options |= {"free_by": "group", "forbidden": [[2, 1]]}
    lines = [f"{name} = {value!r}" for name, value in options.items()]
    head = f"[data]\nfile = 'long.csv'\n[fit]\nmethod = 'em'\nstarts = 3\n[model]\nkind = 'lta'\nitems = {ITEMS}"
    (tmp_path / "plan.toml").write_text("\n".join([head, "n_classes = 2", "stayers = true", *lines]))
    assert main(["run", str(tmp_path / "plan.toml"), "--quiet", "--out", str(tmp_path / "toml")]) == 0
    for folder in ("flags", "toml"):
        assert bm.load(tmp_path / folder / "fit.nc").model == bm.LTA(2, ITEMS, stayers=True, **options)
        assert {"common_patterns.csv", "stayer_shares.csv"} <= {path.name for path in (tmp_path / folder).iterdir()}


def test_free_by_without_free_is_only_for_a_test_of_invariance(tmp_path, capsys):
    people(10, 12, 2).to_csv(file := tmp_path / "long.csv", index=False)
    flags = "--items a,b,c,d,e --person id --time wave --n-classes 2 --groups sex --free-by group --method em"
    command = ["lta", str(file), *flags.split(), "--starts", "3", "--jobs", "1", "--quiet"]
    assert main(command) == 1 and "free_by= says" in capsys.readouterr().err
    assert main([*command, "--invariance"]) == 0 and "pooled" in capsys.readouterr().out
