"""The studies write their own tables into the manual."""

import argparse
import re
import runpy
import sys
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGE = "".join((ROOT / f"docs/{name}.md").read_text(encoding="utf-8") for name in ("validation", "performance"))


def published_names():
    """The names that scripts give to `publish`, with * for what an f-string fills in."""
    scripts = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "benchmarks").glob("*.py"))
    return [re.sub(r"\{.*?\}", "*", name) for name in re.findall(r'publish\(\s*f?"(.+?)",', scripts)]


def test_every_section_has_a_script_and_every_script_a_section():
    sections, names = re.findall(r"<!-- study: (.+) -->", PAGE), published_names()
    assert sections == re.findall(r"<!-- end: (.+) -->", PAGE) and len(set(sections)) == len(sections) > 0
    for section in sections:
        assert any(fnmatchcase(section, name) for name in names), section
    for name in names:
        assert any(fnmatchcase(section, name) for section in sections), name


def test_a_study_replaces_its_own_section_and_only_when_asked(tmp_path, monkeypatch, capsys):
    publish, page = runpy.run_path(str(ROOT / "benchmarks/studies.py"))["publish"], tmp_path / "validation.md"
    other = "<!-- study: ab -->\nkept\n<!-- end: ab -->\n"
    page.write_text(f"{other}Design\n<!-- study: a -->\nold\n<!-- end: a -->\nAfter\n")
    monkeypatch.setattr(sys, "argv", ["/anywhere/study_a.py", "--only", "two words", "--publish"])
    rows, table = [{"Design": "x", "Right": "9%"}], "| Design | Right |\n| --- | --- |\n| x | 9% |\n"

    publish("a", rows, argparse.Namespace(publish=False, datasets=3), page)
    assert table in capsys.readouterr().out and "old" in page.read_text()

    publish("a", rows, argparse.Namespace(publish=True, datasets=3), page)
    source = "From `python benchmarks/study_a.py --only 'two words' --publish`. Replications: 3."
    assert page.read_text() == f"{other}Design\n<!-- study: a -->\n\n{table}\n{source}\n\n<!-- end: a -->\nAfter\n"

    with pytest.raises(LookupError, match="no section 'b'"):
        publish("b", rows, argparse.Namespace(publish=True), page)
