"""The manual's examples run as they stand, and its links lead somewhere."""

import re
from pathlib import Path

import matplotlib
import pytest

from bayesmix.analysis import Plan

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.stem)
@pytest.mark.filterwarnings("error::FutureWarning", "error::RuntimeWarning")
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {})
    assert capsys.readouterr().out or any(tmp_path.iterdir())


def test_the_toml_example_is_a_valid_plan(tmp_path):
    (tmp_path / "plan.toml").write_text(*blocks(ROOT / "docs/command-line.md", "toml"))
    assert Plan.from_toml(tmp_path / "plan.toml").data["file"] == tmp_path / "survey.csv"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_resolve(page):
    for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
