"""Each class's answers along a trait."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesmix.core.params import Params
from bayesmix.data.frames import Name
from bayesmix.errors import require_choice
from bayesmix.plot.canvas import Target, legend, one_or_all, panels, size_with_legend
from bayesmix.plot.style import class_color
from bayesmix.plot.text import class_labels, plain
from bayesmix.results.fit import Fit
from bayesmix.results.tables import ends
from bayesmix.results.withheld import small_classes

_MOST_ITEMS, _COLUMNS, _DRAWS = 12, 4, 200
_NORMALS = np.linspace(-2.5, 2.5, 21)


def traits(fit: Fit, trait: str | int | None = None, *, items: Sequence[Name] | None = None, ax: Target = None) -> Any:
    """For each item, what each class's people answer from low to high on a trait, with a posterior's bands.

    A panel shows an item's expected score or mean or, if it has neither, the probability of its last answer.

    Args:
        fit: one with `traits=`.
        trait: its name or number; the first if None.
        items: the items to show; if None, the trait's first twelve.

    Example:
        >>> data = bm.datasets.load("carcinoma")
        >>> fit = bm.LCA(1, traits=1).fit(data, "em", seed=1)
        >>> axes = bm.plot.traits(fit, items=["A", "B"])
    """
    mixture, stated = fit.mixture, fit.mixture.assumptions.traits
    if mixture.curves or not (mixture.traits and stated.count):
        raise ValueError("This fit has no traits. They come with traits=.")
    trait = stated.labels[0] if trait is None else trait
    require_choice("trait", trait, stated.labels)
    position = list(stated.labels).index(trait)  # type: ignore[arg-type]
    names = _item_names(fit, position, items)
    places, labels, curves = _curves(fit, fit.params.spread_out(_DRAWS), position)
    legends = class_labels(fit.classes, fit.shares["estimate"]) if len(fit.classes) > 1 else []
    n_rows = math.ceil(len(names) / _COLUMNS)
    n_columns = math.ceil(len(names) / n_rows)
    size = size_with_legend(0.4 + 2.1 * n_columns, 0.4 + 1.9 * n_rows, legends)
    axes = panels(ax, n_rows, n_columns, size, sharex=True)
    shown_classes = np.flatnonzero(~fit.classes.isin(small_classes(fit))).tolist()
    for panel, name in zip(axes, names):
        columns = [at for at, (item, _) in enumerate(labels) if item == name]
        is_answer = fit.are_answers([labels[at] for at in columns])
        if is_answer.all():
            column = columns[-1]
            panel.set(ylim=(-0.02, 1.02), ylabel=plain(f"P({labels[column][1]})", 20))
        else:
            column = columns[is_answer.argmin()]
            panel.set(ylabel=plain(str(labels[column][1]).replace("_", " ").capitalize(), 20))
        for k in shown_classes:
            if (k, name) not in map(tuple, fit.diagnostics.thin_cells):
                values = curves[..., k, column]
                panel.plot(places[:, k], values.mean(axis=1), color=class_color(k))
                band = np.quantile(values, ends(fit.level), axis=1)
                panel.fill_between(places[:, k], *band, color=class_color(k), alpha=0.2, linewidth=0)
        panel.set_title(plain(fit.label_of(name), 24), fontsize="medium")
    for panel in axes[len(names) :]:
        panel.set_visible(False)
    if not stated.named:
        trait = f"Trait {trait}" if stated.count > 1 else "Trait"
    for panel in axes[max(len(names) - n_columns, 0) : len(names)]:
        panel.set_xlabel(plain(trait, 24))
        panel.tick_params(labelbottom=True)
    if legends:
        legend(axes[n_columns - 1], legends, lambda k: {"color": class_color(k)})
    return one_or_all(axes[: len(names)])


def _item_names(fit: Fit, position: int, items: Sequence[Name] | None) -> list[Name]:
    """The items asked for, or else the first that load on the trait at this position."""
    assert fit.mixture.traits
    loadings = fit.mixture.traits.loadings
    for name in items or ():
        require_choice("items", name, fit.mixture.codebook.whole.names)
    wanted = [item in items for item in loadings.items] if items else loadings.is_free[:, position]
    names = list(dict.fromkeys(name for (name, _), is_wanted in zip(loadings.labels, wanted) if is_wanted))
    return names if items else names[:_MOST_ITEMS]


def _curves(fit: Fit, draws: Params, position: int) -> tuple[np.ndarray, list[tuple[Name, Any]], np.ndarray]:
    """The trait's values, places x classes; the profiles' labels; and places x draws x classes x labels.

    Correlated traits go along with it as far as they do on average.
    """
    mixture, mean = fit.mixture, draws.mean()
    within = mixture.traits
    assert within
    normals = _NORMALS[:, None] * within.direction(mean, position)
    profiles = [mixture.profile_at(draws, at) for at in normals]
    places = np.broadcast_to(within.values(mean, normals)[..., position], (len(normals), mixture.n_classes))
    return places, profiles[0][0], np.array([values for _, values in profiles])
