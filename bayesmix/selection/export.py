"""The enumeration table set for a reader: rounded, with each criterion's best value marked."""

import re
from collections.abc import Callable

import pandas as pd

from bayesmix.selection.table import TITLES, best_rows, had_short_run, is_rough, unmixed

LESS_READ = ("caic", "awe", "bf", "cmp", "loo_diff_se")
_LATEX_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    **{symbol: f"\\{symbol}" for symbol in "&%$#_{}"},
}


def _cell(name: str, value: object) -> str:
    if pd.isna(value) or isinstance(value, str):
        return value if isinstance(value, str) else ""
    assert isinstance(value, int | float)
    if name == "n_params":
        return f"{value:.0f}"
    if name == "bf":
        return ">100" if value > 100 else "<0.01" if value < 0.01 else f"{value:.2f}"
    if name == "cmp" or name.endswith("_p"):
        return "<0.001" if value < 0.001 else f"{value:.3f}"
    return f"{value:.3f}" if name in ("entropy", "smallest_class", "posterior_smallest_class") else f"{value:.1f}"


def readable(
    table: pd.DataFrame,
    mark: Callable[[str], str],
    escape: Callable[[str], str] = str,
    leave_out: tuple[str, ...] = (),
) -> pd.DataFrame:
    """The main columns as text, under their titles."""
    best = best_rows(table)
    columns = {}
    for name in (name for name in TITLES if name in table and name not in leave_out):
        cells = [escape(_cell(name, value)) for value in table[name].tolist()]
        cells = [f"({cell})" if cell and rough else cell for cell, rough in zip(cells, is_rough(table, name))]
        if name in best:
            cells[best[name]] = cells[best[name]] and mark(cells[best[name]])
        if any(cells):
            columns[escape(TITLES[name])] = cells
    return pd.DataFrame(columns)


def footnotes(table: pd.DataFrame) -> list[str]:
    causes = {
        "a short run of a model that is far behind": had_short_run(table).any(),
        "chains that mixed poorly": (unmixed(table) & table["loo"].notna()).any(),
    }
    found = " or ".join(cause for cause, applies in causes.items() if applies)
    return [f"Figures in brackets come from {found}, and choose nothing."] * bool(found)


def with_marks(table: pd.DataFrame) -> pd.DataFrame:
    """The whole unrounded table, with a column that lists the criteria by which each row is best."""
    best = best_rows(table)
    return table.assign(best_by=[" ".join(name for name in best if best[name] == row) for row in table.index])


def as_markdown(table: pd.DataFrame) -> str:
    text = readable(table, lambda cell: f"**{cell}**", lambda cell: re.sub(r"([\\`*_|<>\[\]~])", r"\\\1", cell))
    rule = [":--" if title in ("Model", "Problems") else "--:" for title in text]
    return "".join(f"| {' | '.join(row)} |\n" for row in [list(text), rule, *text.to_numpy()]) + "".join(
        f"\n{note}\n" for note in footnotes(table)
    )


def as_latex(table: pd.DataFrame) -> str:
    text = readable(
        table, lambda cell: rf"\textbf{{{cell}}}", lambda cell: cell.translate(str.maketrans(_LATEX_ESCAPES))
    )
    alignment = "".join("l" if title in ("Model", "Problems") else "r" for title in text)
    head, *body = (" & ".join(row) + r" \\" for row in [list(text), *text.to_numpy()])
    lines = [
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\hline",
        head,
        r"\hline",
        *body,
        r"\hline",
        r"\end{tabular}",
        *(f"\n{note}" for note in footnotes(table)),
    ]
    return "\n".join(lines) + "\n"
