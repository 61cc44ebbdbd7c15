"""The classes' Gaussians over two continuous items."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Polygon

from bayesmix.data.frames import Name, Table
from bayesmix.errors import require_choice
from bayesmix.plot.canvas import Target, legend, panel, size_with_legend
from bayesmix.plot.people import people_note, shown_people
from bayesmix.plot.style import class_style
from bayesmix.plot.text import class_labels, plain
from bayesmix.results.fit import Fit
from bayesmix.results.withheld import small_classes


def ellipses(
    fit: Fit,
    data: Table | None = None,
    x: Name | None = None,
    y: Name | None = None,
    *,
    level: float = 0.95,
    ax: Target = None,
) -> Axes:
    """For each class, the ellipse that holds `level` of it, over the people coloured by assigned class.

    `x` and `y` default to the first two continuous items. Without `data`, only the ellipses are drawn.

    Example:
        >>> data = bm.datasets.load("iris").drop(columns="species")
        >>> fit = bm.LPA(3, covariance="full-equal").fit(data, "em", seed=1)
        >>> ax = bm.plot.ellipses(fit, data, "petal_length", "petal_width")
    """
    family: Any = next((family for family in fit.mixture.families if hasattr(family, "radius")), None)
    names = family.names if family else []
    if len(names) < 2 or (x is not None and x == y):
        raise ValueError("Ellipses need two different continuous items. Use plot.profiles.")
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, not {level!r}.")
    x = next(name for name in names if name != y) if x is None else x
    y = next(name for name in names if name != x) if y is None else y
    require_choice("x", x, names)
    require_choice("y", y, names)
    labels, title = class_labels(fit.classes, fit.shares["estimate"]), f"Ellipses hold {level:.0%} of a class"
    ax = panel(ax, size_with_legend(5.4, 4.6, labels))
    if data is not None:
        people, places, total = shown_people(fit, data)
        assigned = fit.predict_proba(people, progress=False).to_numpy()[places].argmax(axis=1)
        items, scores = fit.mixture.codebook.continuous, fit.mixture.codebook.encode(people).scores[places]
        xs, ys = (
            item.decode(values).to_numpy()
            for name in (x, y)
            for item, values in zip(items, scores.T)
            if item.name == name
        )
        for k in range(len(labels)):
            is_assigned = assigned == k
            ax.scatter(xs[is_assigned], ys[is_assigned], s=18, alpha=0.55, linewidths=0, **class_style(k))
        title = f"{people_note(fit, len(places), total)}. {title}"
    angles = np.linspace(0, 2 * np.pi, 120)
    pair, point = [names.index(x), names.index(y)], fit.params.mean()
    for k, (mean, sd, correlation) in enumerate(zip(*_moments(fit, family, level, pair))):
        if fit.classes[k] in small_classes(fit):
            continue
        unit = np.column_stack([np.cos(angles), np.cos(angles - np.arccos(correlation))])
        style = class_style(k)
        outline = family.as_recorded(mean + sd * unit, point, pair)
        ax.add_patch(Polygon(outline, fill=False, edgecolor=style["color"], linewidth=1.6))
        ax.plot(*family.as_recorded(mean, point, pair), markersize=9, markeredgecolor="white", **style)
    ax.set(xlabel=plain(fit.label_of(x), 55), ylabel=plain(fit.label_of(y), 45))
    ax.set_title(title, fontsize="medium")
    legend(ax, labels)
    return ax


def _moments(fit: Fit, family: Any, level: float, pair: list[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each class's two means, the ellipse's two half widths, and the correlation."""
    marginal, traits = fit.mixture.marginal(fit.params), fit.mixture.traits
    variables = {name: draws for name, (_, draws) in family.reported(marginal).items()}
    means, sds = (variables[name][..., pair].mean(axis=0) for name in (family.mean_name, family.spread_name))
    sds *= family.radius(fit.params, level)
    if "correlation" in variables:
        return means, sds, variables["correlation"][..., pair[0], pair[1]].mean(axis=0)
    covariance = traits.covariances(fit.params.mean())[*family.slot_edges[pair]] if traits else 0.0
    return means, sds, covariance / family.shifted_sds(marginal.mean())[:, pair].prod(axis=1)
