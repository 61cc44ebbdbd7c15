"""Markov chains before and after relabelling."""

from typing import Any

import numpy as np

from bayesmix.core.params import Params
from bayesmix.data.frames import Name
from bayesmix.errors import listing
from bayesmix.plot.canvas import Target, legend, panels, size_with_legend
from bayesmix.plot.style import MUTED, class_style, series_style
from bayesmix.plot.text import class_labels, plain
from bayesmix.results.fit import Fit

_CHAIN_MEAN: dict[str, Any] = {"linestyle": "none", "markeredgecolor": "white", "markersize": 8, "zorder": 3}


def traces(fit: Fit, item: Name | None = None, parameter: object = None, *, ax: Target = None) -> np.ndarray:
    """The draws under the sampler's own labels, above the same draws after relabelling.

    It shows the class shares, or else one `item` and `parameter` of `fit.profiles`. The parameter defaults to
    the item's first.

    Example:
        >>> data = bm.datasets.load("carcinoma")
        >>> fit = bm.LCA(2).fit(data, draws=200, seed=1)
        >>> axes = bm.plot.traces(fit)
    """
    if fit.draws is None:
        raise ValueError('An EM fit has no draws to trace. Refit with method="nuts".')
    after, title = _quantity(fit, fit.draws.params, item, parameter)
    before = np.empty_like(after)
    np.put_along_axis(before, fit.draws.stats["sampled_label"].astype(int) - 1, after, axis=-1)
    n_chains, n_draws, n_classes = after.shape
    names, sampled = class_labels(fit.classes), class_labels(range(1, n_classes + 1), word="Label")
    width, height = size_with_legend(6.8, 2.4, names)
    axes = panels(ax, 2, 1, (width, 2 * height), sharex=True, sharey=True)
    stages = [("As sampled", before, sampled, series_style), ("After relabelling", after, names, class_style)]
    places = np.arange(n_chains * n_draws).reshape(n_chains, n_draws)
    for panel_ax, (stage, draws, labels, style) in zip(axes, stages):
        for k in range(n_classes):
            panel_ax.plot(places.T, draws[..., k].T, color=style(k)["color"], linewidth=0.5, alpha=0.8)
            means = draws[..., k].mean(axis=1)
            panel_ax.plot(places.mean(axis=1), means, **_CHAIN_MEAN, **style(k))
        for start in places[1:, 0]:
            panel_ax.axvline(start, color=MUTED, linewidth=0.8)
        panel_ax.set_xticks(places.mean(axis=1), [f"Chain {chain + 1}" for chain in range(n_chains)])
        panel_ax.set(xlim=(0, places.size), ylabel=title)
        panel_ax.set_title(stage, fontsize="medium")
        legend(panel_ax, labels, style)
    return axes


def _quantity(fit: Fit, values: Params, item: Name | None, parameter: object) -> tuple[np.ndarray, str]:
    """Chains x draws x classes, and their name."""
    if item is None:
        return values["share"], "Share"
    labels, quantities = fit.mixture.profile(values)
    for place, (name, of_item) in enumerate(labels):
        if name == item and parameter in (None, of_item):
            is_answer = fit.are_answers([(name, of_item)])[0]
            title = f"P({fit.label_of(name)} = {of_item})" if is_answer else f"{fit.label_of(name)}: {of_item}"
            return quantities[..., place], plain(title, 24)
    raise ValueError(f"The profiles have no {(item, parameter)!r}. They have {listing(labels)}.")
