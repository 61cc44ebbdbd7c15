"""Each class's answers on a shared scale, as stacked bars."""

import math
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from bayesmix.data.coding.answers import Label
from bayesmix.data.coding.items import CategoricalItem
from bayesmix.data.frames import Name
from bayesmix.plot.canvas import Target, panels
from bayesmix.plot.dots import name_axis, strips_size
from bayesmix.plot.style import FAINT, series_style
from bayesmix.plot.text import plain, width_of
from bayesmix.results.ratings import scores_of, shared_scale


def stacked_bars(
    items: Sequence[CategoricalItem], cubes: dict[Name, np.ndarray], headings: list[str], target: Target
) -> np.ndarray:
    """A panel for each class, and in it a bar for each item."""
    if not (scale := shared_scale(items)):
        raise ValueError('kind="bars" needs items that share at most 12 answers. Choose such items with items=.')
    shares = np.zeros((len(headings), len(items), len(scale)))
    for at, item in enumerate(items):
        shares[:, at, list(map(scale.index, item.categories))] = cubes[item.name][:, : len(item.categories), 0]
    names, answers = [plain(item.name) for item in items], [plain(answer, 22) for answer in scale]
    width, height = strips_size(names, len(headings))
    n_columns = int(np.clip(width // (width_of(answers) + 0.7), 1, len(scale)))
    legend_height = 0.4 + 0.3 * math.ceil(len(scale) / n_columns)
    axes = panels(target, 1, len(headings), (width + 0.3, height + legend_height), sharey=True)
    colors = _colors(scale, next(scores_of(item) for item in items if item.categories == scale))
    for ax, heading, of_class in zip(axes, headings, shares):
        for part, start, color in zip(of_class.T, (of_class.cumsum(axis=1) - of_class).T, colors):
            ax.barh(range(len(items)), part, 0.78, start, color=color, edgecolor="white", linewidth=0.4)
        name_axis(ax, names)
        ax.set(xlim=(0, 1), xticks=[0, 0.5])
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        ax.set_title(heading, fontsize="medium")
        ax.tick_params(axis="y", length=0)
    place = "outside lower center" if axes[0].figure.get_constrained_layout() else "lower center"
    axes[0].figure.legend([Patch(color=color) for color in colors], answers, loc=place, ncols=n_columns, frameon=False)
    return axes


def _colors(scale: Sequence[Label], scores: Sequence[float]) -> list[Any]:
    """From orange to purple along a scale, and grey off it. Answers of no order get unrelated colours."""
    if not scores:
        return [series_style(at)["color"] for at in range(len(scale))]
    on_scale = np.flatnonzero(~np.isnan(scores))
    ramp = matplotlib.colormaps["PuOr"](np.linspace(0.12, 0.88, len(on_scale)))
    colors: list[Any] = ["#777777"] * len(scale)
    for at, color in zip(on_scale[np.argsort(np.take(scores, on_scale), kind="stable")], ramp):
        # The middle of that ramp is all but white.
        colors[at] = FAINT if color.min() > 0.93 else tuple(color)
    return colors
