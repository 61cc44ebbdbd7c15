"""What the classes are: their profiles and their shares."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from bayesmix.data.coding.answers import Label
from bayesmix.data.frames import Name
from bayesmix.errors import require_choice
from bayesmix.plot.along_predictors import curves
from bayesmix.plot.bars import stacked_bars
from bayesmix.plot.canvas import Target, legend, one_or_all, panel, panels, size_with_legend
from bayesmix.plot.dots import fit_across, name_axis, rows_size, strips_size
from bayesmix.plot.profile_panels import KINDS, Panel, Shown, center_panel, draw_panel, fit_panels, is_tangled
from bayesmix.plot.structures import groups
from bayesmix.plot.style import INK, class_color
from bayesmix.plot.text import class_labels, plain
from bayesmix.results.fit import Fit

_MOST_CLASS_PANELS, _HEADING = 8, 11


def profiles(
    source: Any,
    *,
    items: Sequence[Name] | None = None,
    standardize: bool | None = None,
    kind: str = "auto",
    collapse: Sequence[Label] | Mapping[str, Sequence[Label]] | None = None,
    ax: Target = None,
) -> Any:
    """What each class is like: its answer probabilities, expected scores or means with intervals, and its share.

    Mixed items take a panel for each kind. Unless `ax` is one axes, five to eight classes over many items take a panel
    each. A fit with free items is drawn by `groups`, and a growth model by `curves`.

    Args:
        source: a `Fit`, a fitted `KMeans` or `KMedians`, or a `factor_cluster` result.
        items: the items to show, in this order; all if None.
        standardize: show a fit's means as z-scores. If None, only where the items' units differ too much to
            share an axis. Centres are shown on the scale on which they were clustered, unless this is False.
        kind: how categorical items are shown. "scores" gives each class's expected score, "bars" its answers as stacked
            bars, and "probabilities" a dot for every answer. "auto" takes scores for ordinal items and for a shared
            scale of four or more ordered answers, and bars for another shared scale that would take over 24 rows.
        collapse: answers to take together, as `Fit.collapsed` does: `[4, 5]`, or `{"No": [1, 2], "Yes": [4, 5]}`.

    Example:
        >>> data = bm.simulate.wellbeing(seed=1)
        >>> fit = bm.LCA(3, data.attrs["items"]).fit(data, "em", seed=1)
        >>> axes = bm.plot.profiles(fit, kind="bars")
    """
    require_choice("kind", kind, KINDS)
    split = not isinstance(ax, Axes)
    if isinstance(source, Fit) and source.mixture.codebook.visits:
        return curves(source, ax=ax)
    if isinstance(source, Fit) and source.mixture.codebook.copies:
        return groups(source, items=items, standardize=standardize, kind=kind, collapse=collapse, ax=ax)
    if isinstance(source, Fit):
        sizes, shown = source.shares["estimate"], Shown.of(source, items, collapse)
        legends = partial(class_labels, source.classes, sizes)
        has_room = split and len(sizes) <= _MOST_CLASS_PANELS
        if kind == "bars" or (kind == "auto" and has_room and shown.has_long_scale and not shown.rated(kind)):
            if shown.continuous:
                raise ValueError('kind="bars" cannot show continuous items. Choose the categorical ones with items=.')
            return stacked_bars(shown.categorical, shown.cubes, legends(width=_HEADING), ax)
        drawn = fit_panels(shown, kind, standardize, split)
    else:
        sizes, only = center_panel(source, items, standardize)
        legends, drawn = partial(class_labels, sizes.index, sizes, "Cluster"), [only]
    first, labels = drawn[0], legends()
    if split and len(drawn) == 1 and is_tangled(first) and len(labels) <= _MOST_CLASS_PANELS:
        is_shown = ~np.isnan(first.cube[:, 0, 0])
        overall = np.average(first.cube[is_shown, :, 0], axis=0, weights=sizes[is_shown]) if is_shown.any() else None
        whole = dataclasses.replace(first, joined=False, overall=overall)
        drawn = [
            dataclasses.replace(whole, cube=first.cube[[k]], heading=label, first_class=k)
            for k, label in enumerate(legends(width=_HEADING))
        ]
    return _side_by_side(drawn, labels, ax) if drawn[0].heading else _stacked(drawn, labels, ax)


def _stacked(drawn: list[Panel], labels: list[str], target: Target) -> Any:
    across = all(fit_across(content.names) for content in drawn)
    sizes = np.array([(6.8, 3.6) if across else rows_size(content.names, len(labels) + 1) for content in drawn])
    size = size_with_legend(sizes[:, 0].max(), sizes[:, 1].sum(), labels)
    axes = panels(target, len(drawn), 1, size, height_ratios=sizes[:, 1] - 0.8)
    for ax, content in zip(axes, drawn):
        draw_panel(ax, content, across, n_ticks=6)
        (ax.set_ylabel if across else ax.set_xlabel)(plain(content.quantity, 70))
    legend(axes[0], labels)
    return one_or_all(axes)


def _side_by_side(drawn: list[Panel], labels: list[str], target: Target) -> np.ndarray:
    n_series = len(drawn[0].cube)
    names = drawn[0].names
    if n_series > 1:
        width, height = rows_size(names, n_series, 1.4 * len(drawn))
        size = size_with_legend(width, height + 0.5, labels)
    else:
        width, height = strips_size(names, len(drawn))
        size = width + 0.3, height + 0.5
    axes = panels(target, 1, len(drawn), size, sharex=True, sharey=True)
    for ax, content in zip(axes, drawn):
        draw_panel(ax, content, across=False, n_ticks=3)
        ax.set_title(content.heading, fontsize="medium")
        ax.tick_params(labeltop=True)
    title = plain(drawn[0].quantity, 70)
    if drawn[0].overall is not None:
        title += "\nTicks: all classes together"
    axes[(len(axes) - 1) // 2].set_xlabel(title)
    if n_series > 1:
        legend(axes[-1], labels)
    return axes


def shares(fit: Fit, *, ax: Target = None) -> Axes:
    """Each class's share of the population, with its interval.

    Example:
        >>> data = bm.datasets.load("carcinoma")
        >>> fit = bm.LCA(2).fit(data, "em", seed=1)
        >>> ax = bm.plot.shares(fit)
    """
    table = fit.shares
    names, places = class_labels(fit.classes, table["estimate"]), range(len(table))
    ax = panel(ax, rows_size(names, 4))
    ax.barh(places, table["estimate"], 0.65, color=[class_color(place) for place in places])
    # The white edge keeps an interval visible on a dark bar.
    for color, width in (("white", 3.5), (INK, 1.5)):
        ax.hlines(places, table["lower"], table["upper"], colors=color, linewidth=width)
    name_axis(ax, names)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.set_xlabel("Share of the population")
    return ax
