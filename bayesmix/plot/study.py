"""The two figures of a simulation study, from its table of one row for each data set and method."""

import numpy as np
import pandas as pd
from matplotlib.patches import Rectangle

from bayesmix.data.frames import column
from bayesmix.plot.canvas import Target, legend, panels, size_with_legend
from bayesmix.plot.dots import rows_size
from bayesmix.plot.heat import draw_cells
from bayesmix.plot.style import FAINT, INK, series_style
from bayesmix.plot.text import plain
from bayesmix.simulate.study_result import factors_of

_FACTORS = {"n_classes": "True number of classes", "true_items": "True items", "error": "Error rate"}
_DASHES = ("-", "--", ":", "-.")


def study_recovery(rows: pd.DataFrame, *, ax: Target = None) -> np.ndarray:
    """Each method's mean ARI against the number of classes, the true items and the error, best first.

    A study of your own has a panel for each of its factors.
    Methods whose names start alike, such as `lca_bic` and `lca_aic`, share a dash pattern.

    Example:
        >>> design = dict(n=[250], n_classes=[2, 3], true_items=[10], masking_items=[0], error=[0.1, 0.2])
        >>> methods = ["lca_bic", "lca_aic"]
        >>> study = bm.simulate.study(**design, density=["equal"], methods=methods, replications=1, n_jobs=1)
        >>> axes = bm.plot.study_recovery(study.rows)
    """
    ari, method = column(rows, "ari"), column(rows, "method")
    methods = ari.groupby(method).mean().sort_values(ascending=False, kind="stable").index
    # Styles go by name, so that a method looks the same whatever its rank.
    names = sorted(map(str, methods))
    families = sorted({name.split("_")[0] for name in names})
    styles = [
        series_style(names.index(name))
        | {"linestyle": _DASHES[families.index(name.split("_")[0]) % len(_DASHES)], "markersize": 5}
        for name in map(str, methods)
    ]
    labels = [plain(name, 26) for name in methods]
    titles = _FACTORS
    if not _FACTORS.keys() <= set(rows):
        titles = {name: plain(name) for name in factors_of(rows) or ["n_classes"]}
    axes = panels(ax, 1, len(titles), size_with_legend(2.8 * max(len(titles), 2), 4.4, labels), sharey=True)
    for panel_ax, (factor, title) in zip(axes, titles.items()):
        means = ari.groupby([column(rows, factor), method]).mean().unstack().reindex(columns=methods)
        is_number = pd.api.types.is_numeric_dtype(means.index)
        places = means.index if is_number else np.arange(len(means))
        for name, style in zip(methods, styles):
            panel_ax.plot(places, means[name], linewidth=1.3, **style)
        panel_ax.set_xticks(places, [f"{level:g}" if is_number else plain(str(level), 12) for level in means.index])
        panel_ax.set_xlabel(title)
        panel_ax.grid(axis="y", color=FAINT)
    axes[0].set_ylabel("Mean adjusted Rand index")
    legend(axes[-1], labels, styles.__getitem__)
    return axes


def study_choices(rows: pd.DataFrame, *, ax: Target = None) -> np.ndarray:
    """For each true K, the percentage of data sets in which each method chose each K; the truth is boxed.

    Example:
        >>> design = dict(n=[250], n_classes=[2, 3], true_items=[10], masking_items=[0], error=[0.1, 0.2])
        >>> methods = ["lca_bic", "lca_aic"]
        >>> study = bm.simulate.study(**design, density=["equal"], methods=methods, replications=1, n_jobs=1)
        >>> axes = bm.plot.study_choices(study.rows)
    """
    method, truth, chosen = (column(rows, name) for name in ("method", "n_classes", "chosen_classes"))
    methods, truths = method.unique(), sorted(truth.unique())
    sizes = range(1, int(max(chosen.max(), truth.max())) + 1)
    labels = [plain(name, 26) for name in methods]
    size = rows_size(labels, 3, len(truths) * (0.4 * len(sizes) + 0.3))
    axes = panels(ax, 1, len(truths), size, sharey=True)
    for panel_ax, true in zip(axes, truths):
        is_true = (truth == true).to_numpy()
        shares = chosen[is_true].groupby(method[is_true]).value_counts(normalize=True).unstack(fill_value=0)
        percent = 100 * shares.reindex(columns=sizes, fill_value=0).reindex(methods).to_numpy(dtype=float)
        draw_cells(panel_ax, percent, labels, list(map(str, sizes)), darkest=100, write=_percentage)
        box = Rectangle((true - 1.5, -0.5), 1, len(methods), fill=False, edgecolor=INK, clip_on=False)
        panel_ax.add_patch(box)
        panel_ax.set_title(f"True K = {true}", fontsize="medium")
        panel_ax.set_xlabel("Chosen K (% of data sets)")
    return axes


def _percentage(value: float) -> str:
    if value == 0:
        return ""
    return "<1" if value < 0.5 else f"{value:.0f}"
