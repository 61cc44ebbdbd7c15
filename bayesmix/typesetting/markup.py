"""A grid as Markdown, LaTeX or HTML. Whatever its cells hold stays text."""

import html
import math
import re
import unicodedata
from collections.abc import Iterator

from bayesmix.typesetting.grid import PADDING, Grid, Part, ems_of, fitted, unbroken
from bayesmix.typesetting.letters import with_letters_defined

# The text block of LaTeX's article class, in points, and its commands for sizes of type.
_PAGE, _HEIGHT, _SIZES = 345.0, 440.0, {9.0: "small", 8.0: "footnotesize", 7.0: "scriptsize"}
_BREADTH = 1.22
_UNBROKEN = r'<span style="white-space: nowrap">\1</span>'
_LATEX = str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "|": r"\textbar{}",
        '"': "''",
        "<": "$<$",
        ">": "$>$",
        "†": r"\dag{}",
        "×": r"$\times$",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        **{symbol: f"\\{symbol}" for symbol in "&%$#_{}"},
    }
)


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_|<>\[\]~$&])", r"\\\1", text)


def as_markdown(grid: Grid, number: int | None = None) -> str:
    def cell(r: int, c: int) -> str:
        text = _markdown(grid.rows[r][c]) if c in grid.worded else grid.rows[r][c]
        return f"**{text}**" if (r, c) in grid.bold else text

    columns = range(len(grid.headings))
    rows = [list(map(_markdown, grid.headings)), [":--" if c in grid.worded else "--:" for c in columns]]
    rows += [[cell(r, c) for c in columns] for r in range(len(grid.rows))]
    name = f"Table {number}" if number else "Table"
    title = f"**{name}.** {_markdown(grid.title)}" if grid.title else ""
    notes = f"*Note.* {_markdown(' '.join(grid.notes))}" if grid.notes else ""
    return "\n\n".join(filter(None, [title, "\n".join(f"| {' | '.join(row)} |" for row in rows), notes])) + "\n"


def as_latex(grid: Grid) -> str:
    """Floats with a caption; without a title, one bare `tabular` for the user's own."""
    return with_letters_defined(_floats(grid))


def _caption(title: str) -> str:
    # A list of tables is set outside the reach of this table's own letters.
    listed = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode()
    return rf"\caption{{{title}}}" if title.isascii() else rf"\caption[{{{listed}}}]{{{title}}}"


def _floats(grid: Grid) -> str:
    notes = " ".join(grid.notes).translate(_LATEX)
    if not grid.title:
        whole = Part(list(range(len(grid.headings))), [math.inf] * len(grid.headings), size=1, is_tight=False)
        tabular = "\n".join(_tabular(grid, whole, range(len(grid.rows))))
        return f"{tabular}\n\n{notes}\n" if notes else f"{tabular}\n"
    pieces = [(part, rows) for part in fitted(grid, _PAGE, list(_SIZES), _BREADTH) for rows in _pages(grid, part)]
    lines = []
    for at, (part, rows) in enumerate(pieces):
        lines += [r"\begin{table}[htbp]"]
        if at > 0:
            lines += [r"\addtocounter{table}{-1}"]
        lines += [_caption(grid.title.translate(_LATEX) + (" (continued)" if at else ""))]
        lines += [rf"\smallskip\centering\{_SIZES[part.size]}\setlength{{\tabcolsep}}{{{PADDING / 2:g}pt}}"]
        lines += _tabular(grid, part, rows)
        if notes and at == len(pieces) - 1:
            lines += [rf"\par\smallskip\raggedright\emph{{Note.}} {notes}"]
        lines += [r"\end{table}"]
        # LaTeX can hold only so many floats.
        if len(pieces) > 2:
            lines += [r"\clearpage"]
    return "\n".join(lines) + "\n"


def _height(grid: Grid, part: Part, r: int) -> float:
    """That of a row, in points, once its cells are wrapped."""
    lengths = (
        ems_of(grid.rows[r][c]) * part.size * _BREADTH / (width - PADDING)
        for c, width in zip(part.columns, part.widths)
    )
    return 1.2 * part.size * max(1, math.ceil(max(lengths) - 1e-6))


def _pages(grid: Grid, part: Part) -> Iterator[range]:
    """A page ends, if it can, where a new label begins."""
    start, last_label, height = 0, 0, 0.0
    for r, row in enumerate(grid.rows):
        if row[0]:
            last_label = r
        height += _height(grid, part, r)
        if height > _HEIGHT and r > start:
            end = last_label if last_label > start else r
            yield range(start, end)
            start, height = end, sum(_height(grid, part, carried) for carried in range(end, r + 1))
    yield range(start, len(grid.rows))


def _tabular(grid: Grid, part: Part, rows: range) -> list[str]:
    is_bare = math.isinf(part.widths[0])

    def cell(text: str, c: int, is_bold: bool = False) -> str:
        text = text.translate(_LATEX)
        if part.is_tight and c not in grid.worded:
            text = unbroken(text, "~")
        if is_bold:
            text = rf"\textbf{{{text}}}"
        # After the end of a row, LaTeX would take a bracket or a star for an argument.
        if text.startswith(("[", "*")):
            text = "{}" + text
        if is_bare:
            return text
        return rf"\raggedright {text}" if c in grid.worded else rf"\raggedleft {text}"

    end = r" \\" if is_bare else r" \tabularnewline"
    kinds = ["l" if c in grid.worded else "r" for c in part.columns]
    kinds = kinds if is_bare else [f"p{{{width - PADDING:.1f}pt}}" for width in part.widths]
    head = " & ".join(cell(grid.headings[c], c) for c in part.columns) + end
    body = [" & ".join(cell(grid.rows[r][c], c, (r, c) in grid.bold) for c in part.columns) + end for r in rows]
    return [rf"\begin{{tabular}}{{{''.join(kinds)}}}", r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"]


def as_html(grid: Grid, number: int | None = None) -> str:
    def cell(tag: str, text: str, c: int, is_bold: bool = False) -> str:
        text = html.escape(text)
        text = f"<strong>{text}</strong>" if is_bold else text
        if c in grid.worded:
            return f'<{tag} style="text-align: left">{text}</{tag}>'
        # A narrow cell may break before its interval, but not inside it.
        return f"<td>{re.sub(r'(\[.*\])', _UNBROKEN, text)}</td>" if tag == "td" else f"<th>{text}</th>"

    head = "".join(cell("th", text, c) for c, text in enumerate(grid.headings))
    rows = (
        "".join(cell("td", text, c, (r, c) in grid.bold) for c, text in enumerate(row))
        for r, row in enumerate(grid.rows)
    )
    caption = f"Table {number}. {grid.title}" if number else grid.title
    title = f'<p class="caption">{html.escape(caption)}</p>' if grid.title else ""
    notes = f'<p class="note">{html.escape(" ".join(grid.notes))}</p>' if grid.notes else ""
    body = "\n".join(f"<tr>{row}</tr>" for row in rows)
    return (
        f'{title}<div class="table"><table><thead><tr>{head}</tr></thead><tbody>\n{body}\n</tbody></table></div>{notes}'
    )
