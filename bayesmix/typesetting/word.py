"""A Word document in the manner of the APA: numbered tables and figures, with horizontal rules only."""

import datetime
import io
import itertools
import re
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

from bayesmix.typesetting.grid import PADDING, Grid, Part, fitted, unbroken

# In points. The text block fits both A4 and Letter.
WIDTH, HEIGHT, _SIZES = 451.0, 500.0, (10.0, 9.0, 8.0)
_FONT, _KEPT_WHOLE = "Times New Roman", 25
# Each style's size, and the space before and after it.
_STYLES = {
    "Normal": (11, 0, 6),
    "Title": (18, 0, 12),
    "Heading 1": (13, 16, 6),
    "Caption": (11, 12, 4),
    "Note": (9, 4, 12),
    "Reference": (11, 0, 4),
    **{f"Cell {size:g}": (int(size), 1, 1) for size in _SIZES},
}
# A heading may wrap before "[95% interval]" or "(N = 600)", but not inside it.
_BRACKETED, _NO_BREAK = re.compile(r"\[\S+ interval\]|\(N = \S+\)"), "\N{NO-BREAK SPACE}"
_RULE = 'w:val="single" w:sz="6" w:space="0" w:color="000000"'


class Document:
    def __init__(self, title: str = "") -> None:
        import docx
        from docx.enum.style import WD_STYLE_TYPE
        from docx.shared import Pt, RGBColor

        self._file, self._counts = docx.Document(), {"Table": 0, "Figure": 0}
        properties, section, styles = self._file.core_properties, self._file.sections[0], self._file.styles
        properties.title, properties.author, properties.comments = title[:255], "", ""
        properties.created = properties.modified = datetime.datetime.now(datetime.UTC)
        section.left_margin = section.right_margin = Pt((612 - WIDTH) / 2)
        for name, (size, before, after) in _STYLES.items():
            style: Any = styles[name] if name in styles else styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
            # A theme's font would override the named one.
            style.element.remove_all("w:rPr")
            style.element.get_or_add_pPr().remove_all("w:pBdr")
            style.font.name, style.font.size, style.font.color.rgb = _FONT, Pt(size), RGBColor(0, 0, 0)
            style.font.bold = name in ("Title", "Heading 1")
            style.paragraph_format.space_before, style.paragraph_format.space_after = Pt(before), Pt(after)
            style.paragraph_format.line_spacing = 1.15 if name == "Normal" else 1
        hanging: Any = styles["Reference"]
        hanging.paragraph_format.left_indent, hanging.paragraph_format.first_line_indent = Pt(24), Pt(-24)
        if title:
            self.add_text(title, "Title")

    def add_text(self, text: str, style: str = "Normal") -> None:
        self._file.add_paragraph(text, style)

    def _add_caption(self, kind: str, text: str, is_continued: bool = False) -> None:
        if not is_continued:
            self._counts[kind] += 1
        caption = self._file.add_paragraph(style="Caption")
        caption.paragraph_format.keep_with_next = True
        caption.add_run(f"{kind} {self._counts[kind]}. ").bold = True
        caption.add_run(f"{text} (continued)" if is_continued else text).italic = True

    def add_figure(self, caption: str, png: bytes, width: float, height: float) -> None:
        """Its size is in points. It shrinks to fit the page."""
        from docx.shared import Pt

        self._add_caption("Figure", caption)
        picture = self._file.add_picture(io.BytesIO(png), Pt(width * min(1, WIDTH / width, HEIGHT / height)))
        picture._inline.docPr.set("descr", caption)

    def add_table(self, grid: Grid) -> None:
        from docx.oxml import parse_xml

        for at, part in enumerate(fitted(grid, WIDTH, _SIZES, 1.04)):
            self._add_caption("Table", grid.title, is_continued=at > 0)
            self._file.element.body.sectPr.addprevious(parse_xml(_table(grid, part)))
        note = self._file.add_paragraph(style="Note")
        if grid.notes:
            note.add_run("Note. ").italic = True
            note.add_run(" ".join(grid.notes))

    def save(self, path: Path) -> None:
        self._file.save(str(path))


def _kept_with_next(grid: Grid) -> set[int]:
    """The rows after which a page may not end: all of a short table, and in a long one those under one label."""
    if len(grid.rows) <= _KEPT_WHOLE:
        return set(range(len(grid.rows)))
    n_labels = next(c for c in itertools.count() if c not in grid.worded)
    starts = [r for r, row in enumerate(grid.rows) if any(row[: max(n_labels - 1, 0)])]
    runs = [range(start, end - 1) for start, end in itertools.pairwise([*starts, len(grid.rows)])]
    return {r for run in runs if len(run) < _KEPT_WHOLE for r in run}


def _table(grid: Grid, part: Part) -> str:
    """As XML, since python-docx's own cells take minutes for a table of thousands of rows."""
    from docx.oxml.ns import nsdecls

    widths, kept = [round(20 * width) for width in part.widths], _kept_with_next(grid)

    def cell(r: int | None, c: int, width: int) -> str:
        is_worded = c in grid.worded
        if r is None:
            text = _BRACKETED.sub(lambda found: found[0].replace(" ", _NO_BREAK), grid.headings[c])
        elif part.is_tight and not is_worded:
            text = unbroken(grid.rows[r][c], _NO_BREAK)
        else:
            text = grid.rows[r][c]
        heading = f'<w:tcBorders><w:bottom {_RULE}/></w:tcBorders><w:vAlign w:val="bottom"/>' if r is None else ""
        keep = "<w:keepNext/>" if r is None or r in kept else ""
        style = f'<w:pStyle w:val="Cell{part.size:g}"/>{keep}<w:jc w:val="{"left" if is_worded else "right"}"/>'
        weight = "<w:rPr><w:b/></w:rPr>" if (r, c) in grid.bold else ""
        run = f'<w:r>{weight}<w:t xml:space="preserve">{escape(text)}</w:t></w:r>'
        properties = f'<w:tcPr><w:tcW w:w="{width}" w:type="dxa"/>{heading}</w:tcPr>'
        return f"<w:tc>{properties}<w:p><w:pPr>{style}</w:pPr>{run}</w:p></w:tc>"

    rows = (
        f"<w:tr><w:trPr><w:cantSplit/>{'<w:tblHeader/>' if r is None else ''}</w:trPr>"
        f"{''.join(cell(r, c, width) for c, width in zip(part.columns, widths))}</w:tr>"
        for r in (None, *range(len(grid.rows)))
    )
    margins = "".join(f'<w:{side} w:w="{round(10 * PADDING)}" w:type="dxa"/>' for side in ("left", "right"))
    return (
        f'<w:tbl {nsdecls("w")}><w:tblPr><w:tblW w:w="{sum(widths)}" w:type="dxa"/>'
        f'<w:tblBorders><w:top {_RULE}/><w:bottom {_RULE}/></w:tblBorders><w:tblLayout w:type="fixed"/>'
        f"<w:tblCellMar>{margins}</w:tblCellMar></w:tblPr>"
        f"<w:tblGrid>{''.join(f'<w:gridCol w:w="{width}"/>' for width in widths)}</w:tblGrid>{''.join(rows)}</w:tbl>"
    )
