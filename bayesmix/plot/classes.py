"""What the classes are: their profiles and their shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from bayesmix.data.frames import Name
from bayesmix.data.items import CategoricalItem, ContinuousItem
from bayesmix.errors import suggestion
from bayesmix.plot.canvas import Target, legend, one_or_all, panel, panels, size_with_legend
from bayesmix.plot.dots import as_cube, draw_classes, fit_across, name_axis, rows_size
from bayesmix.plot.style import INK, class_color
from bayesmix.plot.text import class_labels, plain
from bayesmix.results.fit import Fit

# A rating scale with more rows than this gets a panel for each of its categories.
_MOST_ROWS, _MOST_PANELS = 24, 7
# An item whose SD is a smaller part of the axis than this would show as a single dot.
_LEAST_VISIBLE = 0.04


@dataclass(frozen=True)
class _Panel:
    """`cube` is classes x names x (estimate, lower, upper); `runs` are the places that a line joins."""

    names: list[str]
    cube: np.ndarray
    title: str
    is_probability: bool = False
    runs: list[list[int]] | None = None


def profiles(
    source: Any, *, items: Sequence[Name] | None = None, standardize: bool | None = None, ax: Target = None
) -> Any:
    """Each class's answer probabilities or means with 95% intervals, and its share in the legend.

    Mixed items take two panels. A long rating scale takes one for each category, unless `ax` is one axes.

    Args:
        source: a `Fit`, a fitted `KMeans` or `KMedians`, or a `factor_cluster` result.
        items: the items to show, in this order; all if None.
        standardize: show a fit's means as z-scores. If None, only where the items' units differ too much to
            share an axis. Centres are shown on the scale on which they were clustered, unless this is False.
    """
    if isinstance(source, Fit):
        labels = class_labels(source.classes, source.shares["estimate"])
        drawn, stacked = _fit_panels(source, items, standardize, split=not isinstance(ax, Axes))
    else:
        labels, only = _center_panel(source, items, standardize)
        drawn, stacked = [only], True
    across = stacked and all(fit_across(own.names) for own in drawn)
    if not stacked:
        size = rows_size(drawn[0].names, len(labels), 1.5 * len(drawn))
        axes = panels(ax, 1, len(drawn), size_with_legend(*size, labels), sharey=True)
    else:
        sizes = np.array([(6.8, 3.6) if across else rows_size(own.names, len(labels)) for own in drawn])
        size = size_with_legend(sizes[:, 0].max(), sizes[:, 1].sum(), labels)
        axes = panels(ax, len(drawn), 1, size, height_ratios=sizes[:, 1] - 0.8)
    for own_ax, own in zip(axes, drawn):
        runs = [list(range(len(own.names)))] if own.runs is None else own.runs
        draw_classes(own_ax, own.names, own.cube, across=across, joined=runs)
        value = "y" if across else "x"
        own_ax.set(**{f"{value}label": own.title})
        if own.is_probability:
            ticks = np.linspace(0, 1, 6 if stacked else 3)
            own_ax.set(**{f"{value}lim": (-0.04, 1.04), f"{value}ticks": ticks})
            getattr(own_ax, f"{value}axis").set_major_formatter("{x:g}")
    legend(axes[0 if stacked else -1], labels)
    return one_or_all(axes)


def _chosen(known: Sequence[Name], items: Sequence[Name] | None) -> list[int]:
    known, wanted = (
        list(known),
        [items] if isinstance(items, str) else list(known if items is None else items),
    )
    for name in wanted:
        if name not in known:
            raise ValueError(f"There is no item {name!r}. {suggestion(name, known)}")
    if not wanted:
        raise ValueError("items must name at least one item.")
    return [known.index(name) for name in wanted]


def _fit_panels(
    fit: Fit, items: Sequence[Name] | None, standardize: bool | None, split: bool
) -> tuple[list[_Panel], bool]:
    """The panels, and whether they stand above each other rather than side by side."""
    codebook, table = fit.mixture.codebook, fit.profiles
    chosen = [codebook.items[position] for position in _chosen(codebook.names, items)]
    cubes = {item.name: as_cube(table[table["item"] == item.name], len(fit.classes)) for item in chosen}
    categorical = [item for item in chosen if isinstance(item, CategoricalItem)]
    continuous = [item for item in chosen if isinstance(item, ContinuousItem)]
    if split and not continuous and (by_category := _scale_panels(categorical, cubes)):
        return by_category, False
    drawn = [_probability_panel(categorical, cubes)] if categorical else []
    return drawn + ([_mean_panel(continuous, cubes, standardize)] if continuous else []), True


def _scale_panels(items: list[CategoricalItem], cubes: dict[Name, np.ndarray]) -> list[_Panel]:
    """A panel for each category if the items share one long scale; an item may lack some of it."""
    scale = max((item.categories for item in items), key=len)
    shared = all(set(item.categories) <= set(scale) for item in items)
    if not shared or not 2 < len(scale) <= _MOST_PANELS or len(items) * len(scale) <= _MOST_ROWS:
        return []
    cube = np.full((len(scale), len(cubes[items[0].name]), len(items), 3), np.nan)
    for place, item in enumerate(items):
        cube[list(map(scale.index, item.categories)), :, place] = cubes[item.name].swapaxes(0, 1)
    names = [plain(item.name) for item in items]
    return [_Panel(names, own, plain(f"P({category})", 14), True, []) for category, own in zip(scale, cube)]


def _probability_panel(items: list[CategoricalItem], cubes: dict[Name, np.ndarray]) -> _Panel:
    # A binary item's first category says nothing that its second does not.
    shown = [slice(int(len(item.categories) == 2), None) for item in items]
    rows = [(item.name, category) for item, own in zip(items, shown) for category in item.categories[own]]
    cube = np.concatenate([cubes[item.name][:, own] for item, own in zip(items, shown)], axis=1)
    if len({category for _, category in rows}) == 1:
        title = plain(f"Probability of answer {rows[0][1]}")
        return _Panel([plain(name) for name, _ in rows], cube, title, True)
    runs = [[place for place, (name, _) in enumerate(rows) if name == item.name] for item in items]
    names = [plain(f"{name}: {category}") for name, category in rows]
    return _Panel(names, cube, "Probability", True, None if len(rows) == len(items) else runs)


def _mean_panel(
    items: list[ContinuousItem], cubes: dict[Name, np.ndarray], standardize: bool | None
) -> _Panel:
    cube = np.stack([cubes[item.name][:, 0] for item in items], axis=1)
    centers, scales = np.array([(item.center, item.scale) for item in items]).T
    if standardize is None:
        standardize = bool(scales.min() < _LEAST_VISIBLE * np.ptp([centers - scales, centers + scales]))
    if standardize:
        cube = (cube - centers[:, None]) / scales[:, None]
    return _Panel([plain(item.name) for item in items], cube, "Mean (z-score)" if standardize else "Mean")


def _center_panel(
    source: Any, items: Sequence[Name] | None, standardize: bool | None
) -> tuple[list[str], _Panel]:
    if hasattr(source, "pooled"):
        centers, sizes, title = source.centers, source.membership.mean(), "Pooled centre (factor score)"
        cube = as_cube(source.pooled, len(centers))
    elif hasattr(source, "centers_"):
        centers, labels = source.centers_, source.labels_[source.labels_ >= 0]
        sizes = np.bincount(labels, minlength=len(centers)) / len(labels)
        if standardize and not source.standardize:
            raise ValueError("These centres have no z-scores. Fit the estimator with standardize=True.")
        scaled = source.standardize and standardize is not False
        title = "Centre (z-score)" if scaled else "Centre"
        cube = np.full((*centers.shape, 3), np.nan)
        cube[..., 0] = source._features.place(source.cluster_centers_) if scaled else centers
    else:
        raise TypeError(
            "profiles needs a Fit (of a comparison, its .best), a fitted KMeans or KMedians, or a "
            f"factor_cluster result, not this {type(source).__name__}."
        )
    chosen = _chosen(centers.columns, items)
    names = [plain(name) for name in centers.columns[chosen]]
    return class_labels(centers.index, sizes, "Cluster"), _Panel(names, cube[:, chosen], title)


def shares(fit: Fit, *, ax: Target = None) -> Axes:
    """Each class's share of the population, with its 95% interval."""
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
