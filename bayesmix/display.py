"""One way for every result to print, in a terminal and in Jupyter."""

import html
import textwrap

import pandas as pd

type Section = str | pd.DataFrame


def number(value: float) -> str:
    """Format a number for reading, whatever its unit."""
    size = abs(value)
    if size >= 1e9 or 0 < size < 1e-4:
        return f"{value:.3g}"
    decimals = 1 if size >= 1000 else 4 if 0 < size < 5e-4 else 3
    return f"{value:.{decimals}f}"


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
    return section.to_string(float_format=number, na_rep="", max_rows=80, index=_has_labels(section))


def _as_html(section: Section) -> str:
    if isinstance(section, str):
        return "<p>" + html.escape(section).replace("\n", "<br>") + "</p>"
    return section.to_html(float_format=number, na_rep="", max_rows=80, index=_has_labels(section), border=0)


def _has_labels(table: pd.DataFrame) -> bool:
    return not isinstance(table.index, pd.RangeIndex) or table.index.name is not None
