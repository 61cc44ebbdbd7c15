"""The enumeration table set for a reader: rounded, with each criterion's best value marked."""

from collections.abc import Collection, Sequence

import pandas as pd

from bayesmix.display import is_chance, probability
from bayesmix.selection.comparing.table import TITLES, best_rows, had_short_run, is_rough, unmixed, waic_has_failed
from bayesmix.typesetting.table import Table

_LESS_READ = ("caic", "awe", "bf", "cmp", "loo_diff_se")


def _bayes_factor(value: float) -> str:
    if value > 100:
        return ">100"
    return "<0.01" if value < 0.01 else f"{value:.2f}"


def _cell(name: str, value: object) -> str:
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return ""
    assert isinstance(value, int | float)
    if name == "n_params":
        return f"{value:.0f}"
    if name == "bf":
        return _bayes_factor(value)
    is_probability = is_chance(name) or name in ("cmp", "entropy", "smallest_class", "posterior_smallest_class")
    return probability(value) if is_probability else f"{value:.1f}"


def enumeration(
    table: pd.DataFrame, names: Collection[str] = TITLES, title: str = "", notes: Sequence[str] = ()
) -> Table:
    """Those of these columns that say anything."""
    best, columns = best_rows(table), {}
    for name in TITLES:
        if name not in table or name not in names:
            continue
        cells = [_cell(name, value) for value in table[name].tolist()]
        if any(cells):
            columns[name] = [
                f"({cell})" if cell and rough else cell for cell, rough in zip(cells, is_rough(table, name))
            ]
    bold = {(best[name], c) for c, name in enumerate(columns) if name in best and columns[name][best[name]]}
    worded = frozenset(c for c, name in enumerate(columns) if name in ("model", "flags"))
    notes = [*notes, *_footnotes(table)] if columns.keys() & {"loo", "waic"} else notes
    return Table(
        title, [TITLES[name] for name in columns], list(zip(*columns.values())), notes, worded, frozenset(bold)
    )


def for_a_terminal(table: pd.DataFrame) -> Table:
    return enumeration(table, TITLES.keys() - _LESS_READ)


def _footnotes(table: pd.DataFrame) -> list[str]:
    causes = {
        "a short run of a model that is far behind or cannot be recommended": had_short_run(table).any(),
        "chains that mixed poorly": (unmixed(table) & table["loo"].notna()).any(),
        "a WAIC that has broken down": (waic_has_failed(table) & ~had_short_run(table) & ~unmixed(table)).any(),
    }
    found = " or ".join(cause for cause, applies in causes.items() if applies)
    return [f"Figures in parentheses come from {found}, and choose nothing."] if found else []


def with_marks(table: pd.DataFrame) -> pd.DataFrame:
    """The whole unrounded table, with a column that lists the criteria by which each row is best."""
    best = best_rows(table)
    return table.assign(best_by=[" ".join(name for name in best if best[name] == row) for row in table.index])
