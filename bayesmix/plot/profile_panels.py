"""A result's profiles, arranged as the panels of a plot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesmix.data.frames import Name
from bayesmix.data.items import CategoricalItem, ContinuousItem
from bayesmix.errors import suggestion
from bayesmix.plot.dots import as_cube, draw_classes
from bayesmix.plot.text import plain
from bayesmix.results.fit import Fit

# A rating scale with more rows than this gets a panel for each of its categories.
_MOST_ROWS, _MOST_PANELS = 24, 7
# An item whose SD is a smaller part of the axis than this would show as a single dot.
_LEAST_VISIBLE = 0.04
# More classes than this, over more rows than this, are a tangle in one panel.
_TANGLE = (4, 12)


@dataclass(frozen=True)
class Panel:
    """`cube` is classes x names x (estimate, lower, upper). Panels with a `heading` stand side by side."""

    names: list[str]
    cube: np.ndarray
    quantity: str
    is_probability: bool = False
    joined: bool = True
    heading: str = ""
    first_class: int = 0


def is_tangled(own: Panel) -> bool:
    return bool(np.greater(own.cube.shape[:2], _TANGLE).all())


def draw_panel(ax: Axes, own: Panel, across: bool, n_ticks: int) -> None:
    positions = range(own.first_class, own.first_class + len(own.cube))
    joined = own.joined and not is_tangled(own)
    draw_classes(ax, own.names, own.cube, across=across, joined=joined, positions=positions)
    if own.is_probability:
        (ax.set_ylim if across else ax.set_xlim)(-0.05, 1.05)
        ticks = np.linspace(0, 1, n_ticks)
        (ax.yaxis if across else ax.xaxis).set_ticks(ticks, [f"{tick:g}" for tick in ticks])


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


def fit_panels(
    fit: Fit, items: Sequence[Name] | None, standardize: bool | None, split: bool, level: int = 0
) -> list[Panel]:
    """A panel for each kind of item or, if `split` allows it, for each category of a long scale."""
    codebook, table = fit.mixture.codebook.whole, fit.profiles
    if fit.mixture.codebook.copies:
        table = table[table[codebook.level_name] == codebook.levels[level]]
    chosen = [codebook.items[position] for position in _chosen(codebook.names, items)]
    cubes = {item.name: as_cube(table[table["item"] == item.name], len(fit.classes)) for item in chosen}
    categorical = [item for item in chosen if isinstance(item, CategoricalItem)]
    continuous = [item for item in chosen if isinstance(item, ContinuousItem)]
    if split and not continuous and (by_category := _scale_panels(categorical, cubes)):
        return by_category
    drawn = [_probability_panel(categorical, cubes)] if categorical else []
    # A family leads each item's profile with the parameter that describes it best.
    leading = table.groupby("item", sort=False)["parameter"].first()
    for parameter in dict.fromkeys(leading[item.name] for item in continuous):
        own = [item for item in continuous if leading[item.name] == parameter]
        drawn.append(_number_panel(own, cubes, parameter, standardize))
    return drawn


def _scale_panels(items: list[CategoricalItem], cubes: dict[Name, np.ndarray]) -> list[Panel]:
    """A panel for each category if the items share one long scale; an item may lack some of it."""
    scale = max((item.categories for item in items), key=len)
    shared = all(set(item.categories) <= set(scale) for item in items)
    if not shared or not 2 < len(scale) <= _MOST_PANELS or len(items) * len(scale) <= _MOST_ROWS:
        return []
    cube = np.full((len(scale), len(cubes[items[0].name]), len(items), 3), np.nan)
    for place, item in enumerate(items):
        cube[list(map(scale.index, item.categories)), :, place] = cubes[item.name][:, : len(item.categories)].swapaxes(
            0, 1
        )
    names = [plain(item.name) for item in items]
    return [Panel(names, own, "Probability", True, False, plain(category, 14)) for category, own in zip(scale, cube)]


def _probability_panel(items: list[CategoricalItem], cubes: dict[Name, np.ndarray]) -> Panel:
    # A binary item's first category says nothing that its second does not.
    shown = [slice(int(len(item.categories) == 2), len(item.categories)) for item in items]
    rows = [(item.name, category) for item, own in zip(items, shown) for category in item.categories[own]]
    cube = np.concatenate([cubes[item.name][:, own] for item, own in zip(items, shown)], axis=1)
    if len({category for _, category in rows}) == 1:
        title = plain(f"Probability of answer {rows[0][1]}")
        return Panel([plain(name) for name, _ in rows], cube, title, True)
    names = [plain(f"{name}: {category}") for name, category in rows]
    return Panel(names, cube, "Probability", True, joined=len(rows) == len(items))


def _number_panel(
    items: list[ContinuousItem], cubes: dict[Name, np.ndarray], parameter: str, standardize: bool | None
) -> Panel:
    cube = np.stack([cubes[item.name][:, 0] for item in items], axis=1)
    if parameter != "mean":
        return Panel([plain(item.name) for item in items], cube, plain(parameter.replace("_", " ").capitalize()))
    centers, scales = np.array([(item.center, item.scale) for item in items]).T
    if standardize is None:
        standardize = bool(scales.min() < _LEAST_VISIBLE * np.ptp([centers - scales, centers + scales]))
    if standardize:
        cube = (cube - centers[:, None]) / scales[:, None]
    return Panel([plain(item.name) for item in items], cube, "Mean (z-score)" if standardize else "Mean")


def center_panel(source: Any, items: Sequence[Name] | None, standardize: bool | None) -> tuple[pd.Series, Panel]:
    """The clusters' shares, and their centres."""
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
        cube[..., 0] = source.scaled_centers_ if scaled else centers
    else:
        raise TypeError(
            "profiles needs a Fit (of a comparison, its .best), a fitted KMeans or KMedians, or a "
            f"factor_cluster result, not this {type(source).__name__}."
        )
    chosen = _chosen(centers.columns, items)
    names = [plain(name) for name in centers.columns[chosen]]
    return pd.Series(sizes, centers.index), Panel(names, cube[:, chosen], title)
