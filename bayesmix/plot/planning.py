"""What a larger sample buys."""

import numpy as np

from bayesmix.plot.canvas import Target, panels
from bayesmix.plot.style import FAINT, series_style
from bayesmix.results.tables import percent
from bayesmix.simulate.power_result import Power

_PANELS = {
    "Proportion of the data sets": {"right": "Right number of classes", "classes": 'Verdict "classes"'},
    "Share assigned to their true class": {"accuracy": "Accuracy"},
    "Mean width of the {level} intervals": {"share_width": "Shares", "profile_width": "Profiles"},
}


def power(result: Power, *, ax: Target = None) -> np.ndarray:
    """The choice of classes, the accuracy and the intervals' width against sample size, with two Monte Carlo errors.

    Example:
        >>> classes = dict(shares=[0.6, 0.4], probabilities=[[0.9] * 5, [0.1] * 5])
        >>> axes = bm.plot.power(bm.power(**classes, sizes=[100, 200], datasets=1, n_jobs=1))
    """
    table, axes = result.table, panels(ax, 1, len(_PANELS), (10, 4))
    for panel_ax, (title, series) in zip(axes, _PANELS.items()):
        for position, (name, label) in enumerate(series.items()):
            style, reach = series_style(position), 2 * table[f"{name}_se"]
            upper = table[name] + reach if name.endswith("width") else (table[name] + reach).clip(upper=1)
            # The second series stands a little to the right, or its intervals would hide the first's.
            places = table["n"] + 0.015 * position * np.ptp(table["n"])
            panel_ax.vlines(places, (table[name] - reach).clip(0), upper, color=style["color"], linewidth=1)
            panel_ax.plot(places, table[name], label=label, linestyle="--" if position else "-", **style)
        panel_ax.set(xlabel="Sample size", ylabel=title.format(level=percent(result.level)))
        panel_ax.grid(axis="y", color=FAINT)
        if len(series) > 1:
            panel_ax.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1))
    axes[0].set_ylim(-0.03, 1.03)
    axes[1].set_ylim(top=1.0)
    axes[2].set_ylim(bottom=0)
    return axes
