"""Estimates with their intervals against a list of names: the mark that most plots are made of."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesmix.plot.canvas import Size
from bayesmix.plot.style import FAINT, class_style
from bayesmix.plot.text import height_of, width_of

BOUNDS = ["estimate", "lower", "upper"]


def as_cube(table: pd.DataFrame, n_classes: int) -> np.ndarray:
    """A long table, one class after another, as classes x names x (estimate, lower, upper)."""
    return table[BOUNDS].to_numpy(dtype=float).reshape(n_classes, -1, 3)


def rows_size(names: Sequence[str], n_series: int = 1, width: float = 4.8) -> Size:
    """The inches that a row for each name needs, with `width` for the values."""
    pitch = max(height_of(names) + 0.08, min(0.06 * n_series + 0.1, 0.6))
    return width + width_of(names), max(1.0 + pitch * len(names), 2.0)


def strips_size(names: Sequence[str], count: int) -> Size:
    """For so many panels of one series side by side, which suit a page if they can."""
    return rows_size(names, 1, count * float(np.clip((7.8 - width_of(names)) / count, 0.9, 2.2)))


def fit_across(names: Sequence[str]) -> bool:
    """Whether the names can stand side by side under a plot."""
    return len(names) * max(width_of(names) + 0.1, 0.4) <= 7


def name_axis(ax: Axes, names: Sequence[str], across: bool = False) -> None:
    """Put the names along the bottom, or down the side, and a grid on the other axis."""
    if across:
        ax.set_xticks(range(len(names)), names)
        ax.set_xlim(-0.5, len(names) - 0.5)
    else:
        ax.set_yticks(range(len(names)), names)
        ax.set_ylim(len(names) - 0.5, -0.5)
    ax.grid(axis="y" if across else "x", color=FAINT)


def draw_dots(ax: Axes, places: np.ndarray, bounds: np.ndarray, style: dict[str, Any], across: bool = False) -> None:
    """One series. `bounds` is places x (estimate, lower, upper); a NaN bound draws no interval."""
    estimate, lower, upper = bounds.T
    (ax.vlines if across else ax.hlines)(places, lower, upper, colors=style["color"], linewidth=1.2)
    coordinates = (places, estimate) if across else (estimate, places)
    style = {"linestyle": "none", "markersize": 5, **style}
    ax.plot(*coordinates, **style)


def draw_classes(
    ax: Axes,
    names: Sequence[str],
    cube: np.ndarray,
    *,
    across: bool = False,
    joined: bool = False,
    positions: Sequence[int] | None = None,
) -> None:
    """Each class's dots, set slightly apart, and `joined` by a line if asked."""
    room = 0.22
    if joined:
        # Points on a line are told apart by the line, so only their intervals need room.
        room = 0.1 if np.isfinite(cube[..., 1]).any() else 0.02
    step = min(room, 0.7 / len(cube))
    for k, (position, bounds) in enumerate(zip(positions or range(len(cube)), cube)):
        places, style = np.arange(len(names)) + step * (k - (len(cube) - 1) / 2), class_style(position)
        if joined:
            line = (places, bounds[:, 0])
            ax.plot(*(line if across else line[::-1]), color=style["color"], linewidth=1.2, alpha=0.55)
        draw_dots(ax, places, bounds, style, across)
    name_axis(ax, names, across)
    if not across:
        for place in range(1, len(names), 2):
            ax.axhspan(place - 0.5, place + 0.5, color=FAINT, alpha=0.35, linewidth=0, zorder=0)


def draw_one_a_class(ax: Axes, names: Sequence[str], bounds: np.ndarray) -> None:
    """A row for each class."""
    for position, of_class in enumerate(bounds):
        draw_dots(ax, np.array([position]), of_class[None], class_style(position) | {"markersize": 7})
    name_axis(ax, names)
