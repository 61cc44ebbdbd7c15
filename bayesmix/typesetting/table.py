"""A table whose cells are finished text, and a set of them that can be saved."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from bayesmix.display import Displayed, Section, one_line
from bayesmix.errors import listing, suggestion
from bayesmix.storage.output import PathLike, replacing
from bayesmix.typesetting import markup, word
from bayesmix.typesetting.grid import Grid

FORMATS = (".docx", ".tex", ".md")


@dataclass(frozen=True, repr=False)
class Table(Grid, Displayed):
    """One table for a journal: rounded, with words for headings. It prints itself, also in Jupyter.

    Attributes:
        title: its caption.
        headings: one for each column.
        rows: the cells, as text.
        notes: the sentences under it.
    """

    def __post_init__(self) -> None:
        object.__setattr__(self, "title", one_line(self.title))
        object.__setattr__(self, "rows", [list(map(one_line, row)) for row in self.rows])
        for name in ("headings", "notes"):
            object.__setattr__(self, name, list(map(one_line, getattr(self, name))))

    def reworded(self, reword: Callable[[str], str]) -> "Table":
        # The cells stay, since they hold the user's names and answers.
        headings, notes = list(map(reword, self.headings)), list(map(reword, self.notes))
        return dataclasses.replace(self, title=reword(self.title), headings=headings, notes=notes)

    def to_frame(self, mark: str = "") -> pd.DataFrame:
        """The cells as a DataFrame of text.

        Args:
            mark: what to put before the cells that are bold elsewhere.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> fit = bm.LCA(2).fit(data, "em", seed=1)
            >>> table = bm.tables(fit)["shares"]
            >>> list(table.to_frame())
            ['Class', 'Share [95% interval]']
        """
        cells = [
            [mark + text if (r, c) in self.bold else text for c, text in enumerate(row)]
            for r, row in enumerate(self.rows)
        ]
        return pd.DataFrame(cells, columns=list(self.headings))

    def to_markdown(self) -> str:
        """The table in GitHub's and Pandoc's Markdown.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> fit = bm.LCA(2).fit(data, "em", seed=1)
            >>> table = bm.tables(fit)["shares"]
            >>> table.to_markdown().splitlines()[0]
            '**Table.** Class shares'
        """
        return markup.as_markdown(self)

    def to_latex(self) -> str:
        r"""The table in LaTeX that needs no package. One that is too wide or too long for a page is cut into several.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> fit = bm.LCA(2).fit(data, "em", seed=1)
            >>> table = bm.tables(fit)["shares"]
            >>> print(table.to_latex().splitlines()[1])
            \caption{Class shares}
        """
        return markup.as_latex(self)

    def save(self, path: PathLike) -> Path:
        """Write the table as Word, LaTeX or Markdown, and return the path.

        Args:
            path: a file whose name ends in .docx, .tex or .md.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> fit = bm.LCA(2).fit(data, "em", seed=1)
            >>> table = bm.tables(fit)["shares"]
            >>> table.save("shares.tex").name
            'shares.tex'
        """
        return _save([self], path)

    def sections(self) -> list[Section]:
        return [*filter(None, [self.title]), self.to_frame("*"), *filter(None, [" ".join(self.notes)])]

    def _repr_html_(self) -> str:
        return markup.as_html(self)


class Tables(Mapping[str, Table], Displayed):
    """The journal tables of an analysis, by name."""

    def __init__(self, tables: Mapping[str, Table]) -> None:
        self._tables = dict(tables)

    def __getitem__(self, name: str) -> Table:
        if name not in self._tables:
            raise KeyError(f"There is no table {name!r}. {suggestion(name, self._tables)}")
        return self._tables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def save(self, path: PathLike) -> Path:
        """Write all the tables, numbered, to one Word, LaTeX or Markdown file, and return the path.

        Args:
            path: a file whose name ends in .docx, .tex or .md.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> fit = bm.LCA(2).fit(data, "em", seed=1)
            >>> bm.tables(fit).save("tables.docx").name
            'tables.docx'
        """
        return _save(list(self.values()), path)

    def sections(self) -> list[Section]:
        return [section for table in self.values() for section in table.sections()]

    def _repr_html_(self) -> str:
        return "\n".join(map(markup.as_html, self.values()))


def _save(tables: Sequence[Table], path: PathLike) -> Path:
    if (kind := Path(path).suffix.lower()) not in FORMATS:
        raise ValueError(f"Tables are saved as {listing(FORMATS)}, so {Path(path).name!r} needs one of those endings.")
    with replacing(path) as scratch:
        if kind == ".docx":
            document = word.Document()
            for table in tables:
                document.add_table(table)
            document.save(scratch)
        elif kind == ".tex":
            scratch.write_text("\n".join(map(markup.as_latex, tables)), encoding="utf-8")
        else:
            texts = (markup.as_markdown(table, number) for number, table in enumerate(tables, 1))
            scratch.write_text("\n".join(texts), encoding="utf-8")
    return Path(path).expanduser()
