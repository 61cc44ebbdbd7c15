"""The grounds of a comparison: criteria against the number of classes, and the evidence for any classes at all."""

import re
from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from bayesmix.errors import require_choice
from bayesmix.plot.canvas import (
    Entries,
    Target,
    count_along_x,
    key,
    legend,
    one_or_all,
    panel,
    panels,
    size_with_legend,
)
from bayesmix.plot.style import CHOSEN, FAINT, MUTED, series_style
from bayesmix.plot.text import plain
from bayesmix.results.criteria import deciding_bic
from bayesmix.selection.comparing.comparison import Comparison
from bayesmix.selection.comparing.table import LOWER_IS_BETTER, TITLES, best_rows, lineages

_USUAL = ("aic", "bic", "design_bic", "abic", "icl", "loo")


def criteria(result: Comparison, names: str | Sequence[str] | None = None, *, ax: Target = None) -> Any:
    """Criteria against K, with a ring on each one's choice and a hollow mark on fits that are left out.

    For one kind of model, the lines are the criteria in `names`, by default the usual ones. For several, such
    as covariance structures, the lines are the kinds and each criterion has a panel; the default is BIC.

    Example:
        >>> data = bm.datasets.load("carcinoma")
        >>> result = bm.compare(bm.LCA.grid(3), data, "em", seed=1)
        >>> ax = bm.plot.criteria(result, ["aic", "bic"])
    """
    table = result.table[result.table["loglik"].notna()].sort_values("n_classes", kind="stable")
    kinds = lineages(table)
    order = list(kinds.sort_index().unique())
    computed = [name for name in TITLES if name in table and table[name].notna().any()]
    computed = [name for name in computed if name not in ("model", "flags")]
    if names is None:
        deciding = deciding_bic(computed)
        names = [name for name in _USUAL if name in computed] if len(order) == 1 else [deciding]
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        require_choice("A criterion", name, computed)
    together = len(order) == 1 and len(names) > 1 and set(names) <= set(LOWER_IS_BETTER)
    if together:
        labels, titles = [TITLES[name] for name in names], ["Criterion (lower is better)"]
        lines = [[(table, name) for name in names]]
    else:
        labels = [plain(kind, 28) for kind in order]
        titles = [f"{TITLES[name]} (lower is better)" if name in LOWER_IS_BETTER else TITLES[name] for name in names]
        lines = [[(table[kinds == kind], name) for kind in order] for name in names]
    best = best_rows(result.table)
    extra: Entries = {"The criterion's choice": key(**CHOSEN)} if best.keys() & set(names) else {}
    if not table["eligible"].all():
        extra["Left out"] = key(marker="o", linestyle="none", color=MUTED, markerfacecolor="white")
    axes = panels(ax, 1, len(lines), size_with_legend(2.4 + 3 * len(lines), 3.8, [*labels, *extra]))
    for panel_ax, title, panel_lines in zip(axes, titles, lines):
        for position, (rows, name) in enumerate(panel_lines):
            _draw_line(panel_ax, rows, name, position, best.get(name))
        panel_ax.set(xlabel="Number of classes, K", ylabel=title)
        panel_ax.ticklabel_format(axis="y", style="plain", useOffset=False)
        panel_ax.grid(axis="y", color=FAINT)
        panel_ax.margins(y=0.08)
        count_along_x(panel_ax)
    legend(axes[-1], labels, series_style, extra)
    return one_or_all(axes)


def evidence(result: Comparison, *, ax: Target = None) -> Axes:
    """The people along the axis that best separates the classes, beside what the classes and the rival each expect.

    Real classes leave bumps or dips that the rival misses. Where the two lines agree, this axis cannot tell them apart.

    Example:
        >>> data = bm.datasets.load("carcinoma")
        >>> result = bm.compare(bm.LCA.grid(3), data, "em", seed=1)
        >>> ax = bm.plot.evidence(result)
    """
    table = result.evidence
    if table.empty:
        raise ValueError("This comparison did not set classes against a model without, so it has no evidence to draw.")
    ranked = result.considered.sort_values("score", kind="stable")
    names = [ranked.query(which)["model"].iloc[0] for which in ("n_classes > 1", "n_classes == 1")]
    labels = [plain(re.sub(r" \([a-z][^=]*\)$", "", name), 34) for name in names]
    noun = result.reported.noun if result.reported else str
    extra: Entries = {noun("The people"): key(marker="s", linestyle="none", color=FAINT, markeredgecolor=MUTED)}
    axes = panel(ax, size_with_legend(5.4, 3.6, [*labels, *extra]))
    edges = [*table["from"], table["to"].iloc[-1]]
    axes.stairs(table["people"], edges, fill=True, facecolor=FAINT, edgecolor=MUTED, linewidth=0.8)
    for position, column in enumerate(("classes", "rival")):
        axes.plot((table["from"] + table["to"]) / 2, table[column], **series_style(position))
    axes.set(xlabel="Place on the axis that best separates the classes (SDs)", ylabel=noun("Percent of the people"))
    legend(axes, labels, series_style, extra)
    return axes


def _draw_line(ax: Axes, rows: pd.DataFrame, name: str, position: int, best: int | None) -> None:
    style, left_out = series_style(position), rows[~rows["eligible"]]
    ax.plot(rows["n_classes"], rows[name], **style)
    ax.plot(left_out["n_classes"], left_out[name], linestyle="none", markerfacecolor="white", **style)
    if best in rows.index:
        ax.plot(rows.at[best, "n_classes"], rows.at[best, name], **CHOSEN | {"color": style["color"]})
