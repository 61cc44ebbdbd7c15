"""A table of numbers as shaded, labelled cells."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes

from bayesmix.plot.style import INK


def draw_cells(
    ax: Axes,
    values: np.ndarray,
    rows: Sequence[str],
    columns: Sequence[str],
    *,
    darkest: float,
    write: Callable[[float], str],
) -> None:
    ax.imshow(values, cmap="Purples", vmin=0, vmax=darkest, aspect="auto", interpolation="nearest")
    for (row, column), value in np.ndenumerate(values):
        if np.isfinite(value):
            color = "white" if value > 0.55 * darkest else INK
            ax.text(column, row, write(value), ha="center", va="center", color=color, fontsize="small")
    ax.set_xticks(range(len(columns)), columns)
    ax.set_yticks(range(len(rows)), rows)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
