"""What a model says of each item's answers, over the answers that were given."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from bayesmix.core.params import Params, evenly_spaced
from bayesmix.data.coding.items import CategoricalItem, Item
from bayesmix.data.frames import Name, Table
from bayesmix.data.people.rows import Rows
from bayesmix.engines.kernel import Kernel
from bayesmix.errors import DataError, require_count, suggestion
from bayesmix.inference.draws import mean_memberships
from bayesmix.mixture import Mixture
from bayesmix.models import Model
from bayesmix.plot.canvas import Entries, Target, key, legend, panel, panels, size_with_legend
from bayesmix.plot.style import INK, class_color
from bayesmix.plot.text import class_labels, plain
from bayesmix.results.fit import Fit
from bayesmix.results.source import chosen_level
from bayesmix.results.tables import ends, percent
from bayesmix.tasks import Stream, derive_seed, resolve_seed

_MOST_PEOPLE, _MOST_ITEMS, _ACROSS = 20_000, 24, 4
_GRID, _BACKGROUNDS, _DRAWS, _MOST_BINS = 200, 100, 50, 40
_OBSERVED = "#cfcfcf"


def densities(fit: Fit, data: Table, item: Name, *, ax: Target = None) -> Axes:
    """Each class's density, times its share, and their sum, over one item's histogram.

    Categories and counts get probabilities. Groups, waves and covariates are pooled, and a lump at a bound is left to
    the histogram.

    Example:
        >>> data = bm.datasets.load("iris").drop(columns="species")
        >>> ax = bm.plot.densities(bm.LPA(3).fit(data, "em", seed=1), data, "petal_length")
    """
    mixture = fit.mixture
    if mixture.codebook.visits:
        raise ValueError("A growth model has another density at each time. Use plot.curves or plot.predictive.")
    (shown,) = _items(mixture, [item])
    rows, weights = fit.patterns(data).people(_MOST_PEOPLE)
    values, params = _column(mixture, rows, shown), fit.params.spread_out(_DRAWS)
    if not (has_answer := ~np.isnan(values)).any():
        raise DataError(f"Nobody in the data has answered {item!r}.")
    members = (mean_memberships(mixture, rows, params) * weights[:, None])[has_answer]
    values, weights, is_discrete = values[has_answer], weights[has_answer], _is_discrete(mixture, shown)
    if is_discrete:
        grid = np.unique(np.linspace(0, _largest(shown, values), _GRID).round())
    else:
        # Midpoints never fall on a bound, where a lump has a probability and no density.
        grid = np.linspace(values.min(), values.max(), 2 * _GRID + 1)[1::2]
    curves = _curves(mixture, params, rows[has_answer].unlinked(), members, shown, grid)
    labels = class_labels(fit.classes)
    extra: Entries = {"All classes": key(color=INK, linestyle="--"), "Answers": Patch(color=_OBSERVED)}
    ax = panel(ax, size_with_legend(5.6, 3.8, [*labels, *extra]))
    _draw_observed(ax, shown, values, weights, _edges(shown, values, is_discrete), is_discrete)
    style: dict[str, Any] = {}
    if is_discrete and len(grid) <= _MOST_BINS:
        style = {"marker": "o", "markersize": 4, "linewidth": 1}
    for position, curve in enumerate(curves):
        ax.plot(grid, curve, color=class_color(position), **style)
    ax.plot(grid, curves.sum(axis=0), color=INK, linestyle="--", **style)
    ax.set(xlabel=plain(fit.label_of(item), 55), ylabel="Proportion" if is_discrete else "Density")
    legend(ax, labels, lambda position: {"color": class_color(position)}, extra)
    return ax


def _curves(
    mixture: Mixture, params: Params, rows: Rows, members: np.ndarray, item: Item, grid: np.ndarray
) -> np.ndarray:
    """Classes x grid: the likelihood of people who gave only this answer, in the places of some real ones."""
    codebook = mixture.codebook
    some = evenly_spaced(len(rows), _BACKGROUNDS if codebook.copies or codebook.direct else 1)
    blank, at = codebook.fold(rows[some.repeat(len(grid))]), codebook.whole.names.index(item.name)
    codes, scores = np.full_like(blank.codes, -1), np.full_like(blank.scores, np.nan)
    if isinstance(item, CategoricalItem):
        codes[:, at] = np.tile(grid, len(some))
    else:
        encoded = (grid - item.center) / item.scale if item.standardized else grid
        scores[:, at - codes.shape[1]] = np.tile(encoded, len(some))
    alone = dataclasses.replace(blank, codes=codes, scores=scores, known=np.full_like(blank.known, -1))
    kernel = Kernel(mixture.measurement, codebook.spread(alone))
    equal_shares = mixture.measured(params, 1 / mixture.n_classes)
    joint = np.exp(kernel.log_likelihoods(equal_shares))[:, None] * kernel.memberships(equal_shares)
    by_person = mixture.n_classes * joint.mean(axis=0).reshape(mixture.n_classes, len(some), len(grid))
    parts = members[some].T + 1e-300
    within = np.einsum("kp,kpg->kg", parts / parts.sum(axis=1, keepdims=True), by_person)
    return within * (members.sum(axis=0) / members.sum())[:, None]


def predictive(
    source: Fit | Model,
    data: Table,
    items: Sequence[Name] | None = None,
    *,
    draws: int = 200,
    level: float | None = None,
    seed: int | None = None,
    ax: Target = None,
) -> np.ndarray:
    """For each item, the answers given, under the range of those in simulated data sets of the same people.

    Args:
        source: a fit, for the posterior predictive distribution, or a model, for the prior one. An EM fit's data sets
            all come from its maximum.
        data: the table of answers. Of over 20,000 people, so many are drawn.
        items: the items to show; the first 24 if None.
        draws: simulated data sets.
        level: the share of them that a band holds; a fit's own if None.
        seed: follows from a fit's seed if None.

    Example:
        >>> data = bm.datasets.load("carcinoma")
        >>> before = bm.plot.predictive(bm.LCA(2), data, ["A", "B"], draws=20, seed=1)
        >>> after = bm.plot.predictive(bm.LCA(2).fit(data, "gibbs", seed=1), data, ["A", "B"])
    """
    require_count("draws", draws, least=2)
    level = chosen_level(level, source)
    label_of: Callable[[object], str]
    if isinstance(source, Fit):
        kind, label_of = "Posterior" if source.draws else "Fitted", source.label_of
        seed = source.settings.seed if seed is None else resolve_seed(seed)
        mixture, sample = source.mixture, source.patterns(data)
        points = source.params.at(np.resize(evenly_spaced(source.params.count, draws), draws))
    else:
        from bayesmix.definition import draw_prior

        kind, label_of = "Prior", str
        problem, seed = source.prepare(data), resolve_seed(seed)
        mixture, sample = problem.mixture, problem.sample
        points = draw_prior(mixture, sample, draws, derive_seed(seed, Stream.PRIOR_DRAWS))
    shown = _items(mixture, mixture.codebook.whole.names[:_MOST_ITEMS] if items is None else items)
    rows, weights = sample.people(_MOST_PEOPLE)
    rng = np.random.default_rng(derive_seed(seed, Stream.REPLICATES))
    weights = weights.repeat(rows.n_visits)
    observed = [_column(mixture, rows, item) for item in shown]
    edges = [_edges(item, values, _is_discrete(mixture, item)) for item, values in zip(shown, observed)]
    heights: list[list[np.ndarray]] = [[] for _ in shown]
    for point in points.each():
        simulated = mixture.generate(point, rows, rng)[0]
        for item, bins, found in zip(shown, edges, heights):
            found.append(_heights(_column(mixture, simulated, item), weights, bins))
    across = min(_ACROSS, len(shown))
    down, color = math.ceil(len(shown) / across), class_color(0)
    entries: Entries = {
        "Answers": Patch(color=_OBSERVED),
        f"{kind} predictive mean": key(color=color),
        f"{percent(level)} of the data sets": Patch(color=color, alpha=0.3, linewidth=0),
    }
    axes = panels(ax, down, across, size_with_legend(2.5 * across, 2.1 * down + 0.2, list(entries)))
    for panel_ax, item, values, bins, found in zip(axes, shown, observed, edges, heights):
        _draw_observed(panel_ax, item, values, weights, bins, _is_discrete(mixture, item))
        lower, upper = np.quantile(found, ends(level), axis=0)
        panel_ax.stairs(upper, bins, baseline=lower, fill=True, color=color, alpha=0.3, linewidth=0)
        panel_ax.stairs(np.mean(found, axis=0), bins, baseline=None, color=color, linewidth=1.5)
        panel_ax.set_ylim(bottom=0)
        panel_ax.set_title(plain(label_of(item.name), 26), fontsize="medium")
        panel_ax.set_ylabel("Proportion" if _is_discrete(mixture, item) else "Density")
    for spare in axes[len(shown) :]:
        spare.set_axis_off()
    legend(axes[across - 1], [], extra=entries)
    return axes[: len(shown)]


def _items(mixture: Mixture, names: Sequence[Name]) -> list[Item]:
    known = {item.name: item for item in mixture.codebook.whole.items}
    names = [names] if isinstance(names, str) else list(names)
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"The model has no item {unknown[0]!r}. {suggestion(unknown[0], known)}")
    if not names:
        raise ValueError("items must name at least one item.")
    return [known[name] for name in names]


def _is_discrete(mixture: Mixture, item: Item) -> bool:
    return next(family.is_discrete for family, names in mixture.members if item.name in names)


def _column(mixture: Mixture, rows: Rows, item: Item) -> np.ndarray:
    """Categories by their position, numbers in their own units, and NaN where missing."""
    rows, at = mixture.codebook.fold(rows).by_visit, mixture.codebook.whole.names.index(item.name)
    if isinstance(item, CategoricalItem):
        return np.where(rows.codes[:, at] < 0, np.nan, rows.codes[:, at])
    return item.decode(rows.scores[:, at - rows.codes.shape[1]]).to_numpy(float)


def _largest(item: Item, values: np.ndarray) -> float:
    return len(item.categories) - 1 if isinstance(item, CategoricalItem) else np.nanmax(values, initial=0)


def _edges(item: Item, values: np.ndarray, is_discrete: bool) -> np.ndarray:
    """Each bin holds the same number of the values that the item can take, and numbers get room beyond those seen."""
    if isinstance(item, CategoricalItem):
        return np.arange(len(item.categories) + 1) - 0.5
    seen = values[~np.isnan(values)]
    high = seen.max(initial=item.center)
    if is_discrete:
        low, step, n_bins, spare_below = 0, 1.0, _MOST_BINS, 0
    else:
        low, step, spare_below = seen.min(initial=item.center), item.resolution, 2
        n_bins = np.clip(2 * np.sqrt(len(seen)), 8, _MOST_BINS)
    width = step * max(1, math.ceil((high - low) / n_bins / step))
    return low - step / 2 + width * np.arange(-spare_below, math.ceil((high - low + step) / width) + 3)


def _heights(values: np.ndarray, weights: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """As a density over all the answers, those beyond the edges included."""
    seen = ~np.isnan(values)
    return np.histogram(values[seen], edges, weights=weights[seen])[0] / np.diff(edges) / (weights[seen].sum() or 1)


def _draw_observed(
    ax: Axes, item: Item, values: np.ndarray, weights: np.ndarray, edges: np.ndarray, is_discrete: bool
) -> None:
    widths = np.diff(edges) * (0.85 if is_discrete else 1)
    ax.bar((edges[1:] + edges[:-1]) / 2, _heights(values, weights, edges), widths, color=_OBSERVED, linewidth=0)
    if isinstance(item, CategoricalItem):
        names = [plain(answer, 14) for answer in item.categories]
        ax.set_xticks(range(len(names)), names)
        if len("".join(names)) > 18:
            ax.tick_params(axis="x", labelrotation=40, labelrotation_mode="xtick")
