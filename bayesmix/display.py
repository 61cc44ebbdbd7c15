"""One way for every result to print, in a terminal and in Jupyter, and one way to write each kind of number."""

import html
import math
import re
import textwrap
import unicodedata
from collections.abc import Iterable
from typing import Any

import pandas as pd

type Section = str | pd.DataFrame

# A quoted name or answer is the user's own text, whatever it looks like.
QUOTED = re.compile(r"""(?<![\w=])(?:'[^']*'|"[^"]*")(?!\w)""")


def number(value: float) -> str:
    """Format a number for reading, whatever its unit."""
    size = abs(value)
    if size >= 1e9 or 0 < size < 1e-4:
        return f"{value:.3g}"
    decimals = 1 if size >= 1000 else 4 if 0 < size < 5e-4 else 3
    return f"{value:.{decimals}f}"


def probability(value: float) -> str:
    """Format a probability or a p value."""
    if math.isnan(value):
        return ""
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def p_is(value: float) -> str:
    """A p value within a sentence."""
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def fixed(value: float, decimals: int) -> str:
    if math.isnan(value):
        return ""
    return f"{value:.3g}" if abs(value) >= 1e9 else f"{value:z.{decimals}f}"


def with_interval(estimate: float, lower: float, upper: float, is_probability: bool, decimals: int) -> str:
    texts = [probability(figure) if is_probability else fixed(figure, decimals) for figure in (estimate, lower, upper)]
    return texts[0] if math.isnan(lower) else "{} [{}, {}]".format(*texts)


def class_name(label: object, word: str = "Class") -> str:
    return label if isinstance(label, str) and not label.isdecimal() else f"{word} {label}"


def one_line(text: object) -> str:
    """Control characters are not allowed in a Word file or an SVG, and would end a table's row."""
    if (text := str(text)).isprintable():
        return text
    return "".join(
        " " if unicodedata.category(character) in ("Cc", "Cs", "Cn", "Zl", "Zp") else character for character in text
    )


def bullets(sentences: Iterable[str]) -> str:
    return "\n".join(f"- {sentence}" for sentence in sentences)


def is_chance(column: object) -> bool:
    """Whether a column of this name holds a p or the probability of a sign."""
    return column in ("p", "p_adjusted", "probability_positive", "probability_negative") or str(column).endswith("_p")


class Displayed:
    """A result that shows itself as a list of paragraphs and tables."""

    def sections(self) -> list[Section]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(_as_text(section) for section in self.sections())

    def _repr_html_(self) -> str:
        return "\n".join(_as_html(section) for section in self.sections())


def _as_text(section: Section) -> str:
    if isinstance(section, str):
        return "\n".join(textwrap.fill(line, 100, subsequent_indent="  ") for line in section.splitlines())
    return section.to_string(**_formats(section))


def _as_html(section: Section) -> str:
    if isinstance(section, str):
        return "<p>" + html.escape(section).replace("\n", "<br>") + "</p>"
    return section.to_html(**_formats(section), border=0)


def _formats(table: pd.DataFrame) -> dict[str, Any]:
    chances = {name: probability for name, dtype in table.dtypes.items() if is_chance(name) and dtype.kind == "f"}
    return {"float_format": number, "formatters": chances, "na_rep": "", "max_rows": 80, "index": has_labels(table)}


def has_labels(table: pd.DataFrame) -> bool:
    return not isinstance(table.index, pd.RangeIndex) or table.index.name is not None
