"""The pieces of a page: paragraphs, tables and pictures, ready for the template."""

import base64
import io
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from bayesmix.display import Section, number

# Text stays text, so the browser's fonts cover every script; a fixed salt makes the page reproducible.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "bayesmix"}
_PIXELS_AN_INCH = 96


@dataclass(frozen=True)
class Passage:
    """`kind` is a style of paragraph or table in the template, or "picture" with a data URL."""

    kind: str
    content: str
    description: str = ""
    width: int = 0


def table(frame: pd.DataFrame, *, escaped: bool = False) -> Passage:
    """A whole table. Its cells are escaped here, unless they are `escaped` already."""
    labelled = not isinstance(frame.index, pd.RangeIndex) or frame.index.name is not None
    html = frame.to_html(float_format=number, na_rep="", index=labelled, border=0, escape=not escaped)
    return Passage("table", Markup(html))


def printed(sections: Iterable[Section]) -> list[Passage]:
    """What a result prints."""
    return [block for section in sections for block in _blocks(section)]


def _blocks(section: Section) -> list[Passage]:
    if not isinstance(section, str):
        return [table(section.dropna(axis=1, how="all"))]
    if section.startswith("- "):
        return problems(section.removeprefix("- ").split("\n- "))
    return [Passage("text" if section.endswith(".") else "caption", section)]


def problems(sentences: Iterable[str]) -> list[Passage]:
    return [Passage("problem", sentence) for sentence in sentences]


def picture(description: str, draw: Callable[..., Any], *arguments: Any) -> Passage:
    """A plot as an SVG inside the page, whatever the user's matplotlib style or backend."""
    with matplotlib.style.context(["default", _SVG]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure, drawing = Figure(), io.BytesIO()
        draw(*arguments, ax=figure)
        figure.savefig(drawing, format="svg", metadata={"Date": None, "Creator": None})
    address = "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()
    return Passage("picture", address, description, round(figure.get_figwidth() * _PIXELS_AN_INCH))
