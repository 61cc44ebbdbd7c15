"""Items ranked: by how far they separate the classes, and in pairs by what the classes leave unexplained."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from bayesmix.errors import require_count
from bayesmix.plot.canvas import Entries, Target, legend, panel, size_with_legend
from bayesmix.plot.dots import BOUNDS, draw_dots, name_axis, rows_size
from bayesmix.plot.style import ALERT, INK, MUTED
from bayesmix.plot.text import plain
from bayesmix.results.fit import Fit
from bayesmix.selection.checks.check import PAIR_LEVEL, Check
from bayesmix.selection.classification import Classification


def pairs(
    check: Check, most: int = 15, *, level: float = PAIR_LEVEL, label: Callable[[object], str] = str, ax: Target = None
) -> Axes:
    """The pairs of items with the largest residuals in a `check`.

    It shows `most` of them, and those with an adjusted p at or below `level` stand out.
    `label` gives the text for an item, as a fit's `label_of` does.

    Example:
        >>> data = bm.datasets.load("carcinoma")
        >>> fit = bm.LCA(2).fit(data, "em", seed=1)
        >>> ax = bm.plot.pairs(bm.check(fit, data, replicates=99))
    """
    require_count("most", most)
    worst = check.pairs.head(most)
    if worst.empty:
        raise ValueError("A single item has no pairs to plot.")
    names = [_pair_name(label(a), label(b)) for a, b in zip(worst["item_a"], worst["item_b"])]
    verdicts = (f"Adjusted p ≤ {level:g}", "Within chance")
    ax = _bars(ax, names, worst["residual"], worst["p_adjusted"] <= level, verdicts)
    shown = f", largest {len(worst)} of {len(check.pairs):,}" if len(worst) < len(check.pairs) else ""
    ax.set_xlabel(f"Residual (z){shown}")
    # Without a floor on the scale, noise would fill the plot.
    left, right = ax.get_xlim()
    ax.set_xlim(min(-4, left) if (worst["residual"] < 0).any() else left, max(4, right))
    return ax


def _pair_name(a: str, b: str) -> str:
    together = f"{a} × {b}"
    return plain(together) if len(together) <= 40 else f"{plain(a, 75)}\n× {plain(b, 75)}"


def relevance(source: Fit | Classification, *, label: Callable[[object], str] | None = None, ax: Target = None) -> Axes:
    """How much each item matters, strongest first.

    Of a fit with `select_items=True`, it shows each item's `bic_gain`, and the `probability` of those left out.
    Of a `classification` of any fit, it shows the share of each item's variation that the classes explain, with
    intervals. `label` gives the text for an item, as a fit's `label_of` does.

    Example:
        >>> data = bm.datasets.load("carcinoma")
        >>> fit = bm.LCA(2).fit(data, "em", seed=1)
        >>> ax = bm.plot.relevance(bm.classification(fit, data))
    """
    if isinstance(source, Classification):
        table = source.separation.sort_values("estimate", ascending=False, kind="stable")
        names = [plain((label or str)(name)) for name in table.index]
        ax = panel(ax, rows_size(names))
        draw_dots(ax, np.arange(len(table)), table[BOUNDS].to_numpy(), {"color": INK, "marker": "o"})
        name_axis(ax, names)
        ax.set(xlim=(-0.02, 1.02), xlabel="Share of the item's variation that the classes explain")
        return ax
    if not source.model.select_items:
        raise ValueError("This fit selected no items. Pass bayesmix.classification(fit, data) instead.")
    table = source.relevance.sort_values("bic_gain", ascending=False, kind="stable")
    names = [plain((label or source.label_of)(name)) for name in table.index]
    ax = _bars(ax, names, table["bic_gain"], table["selected"], ("Selected", "Not selected"))
    # A long bar to the left would otherwise be read as strong evidence of no difference.
    for row, chance in enumerate(table["probability"]):
        if not (table["selected"].iloc[row] or np.isnan(chance)):
            ax.annotate(f"{chance:.0%}", (0, row), (3, 0), textcoords="offset points", va="center", fontsize="small")
    ax.set_xlabel("Fall in BIC when the item differs between classes\n(%: probability that it differs all the same)")
    return ax


def _bars(target: Target, names: list[str], values: ArrayLike, marked: ArrayLike, verdicts: tuple[str, str]) -> Axes:
    ax = panel(target, size_with_legend(*rows_size(names, width=4.4), verdicts))
    ax.barh(range(len(names)), values, 0.65, color=np.where(marked, ALERT, MUTED))
    ax.axvline(0, color=INK, linewidth=0.8)
    name_axis(ax, names)
    entries: Entries = {verdict: Patch(color=color) for verdict, color in zip(verdicts, (ALERT, MUTED))}
    legend(ax, [], extra=entries)
    return ax
