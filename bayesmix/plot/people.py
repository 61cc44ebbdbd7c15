"""How sure a fit is of each person's class."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from bayesmix.core.params import evenly_spaced
from bayesmix.data.frames import Table, as_frame
from bayesmix.engines.kernel import Kernel
from bayesmix.errors import DataError
from bayesmix.plot.canvas import Entries, Target, legend, panel, size_with_legend
from bayesmix.plot.dots import draw_one_a_class, rows_size
from bayesmix.plot.style import FAINT, MUTED, class_color, class_style
from bayesmix.plot.text import class_labels, plain, width_of
from bayesmix.results.fit import Fit
from bayesmix.results.membership import Scorer, shared_class
from bayesmix.results.rows import any_counts
from bayesmix.results.tables import percent, summarise
from bayesmix.tasks import Stream, derive_seed

_MOST_PEOPLE, _MOST_PAIRED, _DRAWS_SHOWN = 3000, 600, 400
_CORNERS = np.array([[0.5, np.sqrt(0.75)], [0, 0], [1, 0]])


def shown_people(fit: Fit, data: Table, most: int = _MOST_PEOPLE) -> tuple[pd.DataFrame, np.ndarray, int]:
    """A table to score, the scored row of each person to show, and their full number. Of very many, `most`."""
    frame, codebook = as_frame(data), fit.mixture.codebook
    rows, weights = codebook.read(frame, any_counts(fit.data_summary, frame))
    ends = (weights.counts * rows.usable).astype(int).cumsum()
    if not ends.any():
        raise DataError("No row of the data has an answer, so there is nobody to plot.")
    rng = np.random.default_rng(derive_seed(fit.settings.seed, Stream.CHECKED_PEOPLE))
    people = rng.choice(ends[-1], min(ends[-1], most), replace=False)
    places = np.searchsorted(ends, np.sort(people), "right")
    # A linked row's class depends on the rest of its unit, and a user's own log_joint knows only the whole table.
    if rows.are_linked or codebook.visits or not fit.has_built_likelihood:
        return frame, places, int(ends[-1])
    return frame.iloc[places], np.arange(len(places)), int(ends[-1])


def people_note(fit: Fit, shown: int, total: int) -> str:
    everyone = fit.noun(f"{total:,} {fit.mixture.structure.row_noun}")
    return everyone if shown == total else f"A random {shown:,} of {everyone}"


def membership(fit: Fit, data: Table, *, ax: Target = None) -> Axes:
    """Each person's probability of their most probable class, sorted within classes, with intervals.

    Example:
        >>> data = bm.datasets.load("carcinoma")
        >>> fit = bm.LCA(2).fit(data, "em", seed=1)
        >>> ax = bm.plot.membership(fit, data)
    """
    people, places, total = shown_people(fit, data)
    table = fit.membership(people, progress=False).iloc[places].sort_values("probability", ascending=False)
    labels, start = class_labels(fit.classes), 0
    extra: Entries = {}
    if fit.draws is not None:
        extra[f"{percent(fit.level)} interval"] = Patch(color=MUTED, alpha=0.3, linewidth=0)
    ax = panel(ax, size_with_legend(6.5, 3.6, [*labels, *extra]))
    for position, label in enumerate(fit.classes):
        members, style = table[table["class"] == label], class_style(position)
        if members.empty:
            continue
        edges, start = start + np.arange(len(members) + 1), start + len(members)
        if fit.draws is not None:
            band = {"fill": True, "color": style["color"], "alpha": 0.25, "linewidth": 0}
            ax.stairs(members["upper"], edges, baseline=members["lower"], **band)
        ax.stairs(members["probability"], edges, baseline=None, color=style["color"], linewidth=2)
        ax.plot(edges.mean(), members["probability"].iloc[len(members) // 2], **style)
    ax.set(xlim=(0, start), ylim=(0, 1.03), ylabel="Probability of the assigned class")
    ax.set_xlabel(f"{people_note(fit, start, total)}, by class and from most to least certain")
    ax.grid(axis="y", color=FAINT)
    legend(ax, labels, extra=extra)
    return ax


def person(fit: Fit, data: Table, row: Hashable, *, ax: Target = None) -> Axes:
    """The posterior of one person's class probabilities: draws, mean and interval.

    `row` is the person's label in the data's index; for an `LTA`, their (person, wave).

    Example:
        >>> data = bm.datasets.load("carcinoma")
        >>> fit = bm.LCA(2).fit(data, draws=200, seed=1)
        >>> ax = bm.plot.person(fit, data, row=60)
    """
    fit.require_built_likelihood("The draws of one person's class probabilities")
    frame, codebook = as_frame(data), fit.mixture.codebook
    found = np.flatnonzero(codebook.index(frame).to_flat_index().isin([row]))
    if len(found) != 1:
        raise DataError(f"row must be the index label of one row, but {len(found)} rows have {row!r}.")
    if fit.mixture.structure.links_rows or codebook.visits:
        rows, place = codebook.encode(frame), found[0]
    else:
        rows, place = codebook.encode(frame.iloc[found]), 0
    if not rows.usable[place]:
        raise DataError(f"Row {row!r} has no answer, or lacks a covariate, so it has no class.")
    unit = rows.usable & (rows.unit_of == rows.unit_of[place])
    kernel = Kernel(fit.mixture, rows[unit])
    draws = np.concatenate([kernel.memberships(part)[..., unit[:place].sum()] for part in fit.params.chunks(100)])
    names = class_labels(fit.classes)
    width, height = rows_size(names, 8)
    ax = panel(ax, (width, height + 0.3))
    if fit.draws is not None:
        for position, chances in enumerate(draws[evenly_spaced(len(draws), _DRAWS_SHOWN)].T):
            heights = position + np.linspace(0.12, 0.42, len(chances))
            ax.scatter(chances, heights, 4, class_color(position), alpha=0.3, linewidths=0)
    summary = summarise(draws, fit.level)
    draw_one_a_class(ax, names, np.column_stack([summary[name] for name in ("estimate", "lower", "upper")]))
    ax.set(xlim=(-0.03, 1.03), xlabel="Probability of membership", title=plain(f"Row {row}", 60))
    return ax


def simplex(fit: Fit, data: Table, *, ax: Target = None) -> Axes:
    """People's probabilities of three classes in a triangle. A corner is certainty; area counts people.

    Example:
        >>> data = bm.datasets.load("carcinoma")
        >>> ax = bm.plot.simplex(bm.LCA(3).fit(data, "em", seed=1), data)
    """
    if len(fit.classes) != 3:
        raise ValueError(f"The simplex shows three classes, not {len(fit.classes)}. Use plot.membership.")
    people, places, total = shown_people(fit, data)
    shares, counts = np.unique(fit.predict_proba(people, progress=False).iloc[places], axis=0, return_counts=True)
    ax = panel(ax, (5.6, 5))
    ax.plot(*_CORNERS[[0, 1, 2, 0]].T, color=MUTED, linewidth=1, zorder=0)
    areas = counts * min(36, 900 / counts.max())
    for position, (corner, name) in enumerate(zip(_CORNERS, class_labels(fit.classes))):
        border = np.array([_CORNERS.mean(axis=0), (_CORNERS.sum(axis=0) - corner) / 2])
        ax.plot(*border.T, color=MUTED, linewidth=0.8, linestyle=":", zorder=0)
        is_assigned = shares.argmax(axis=1) == position
        x, y = (shares[is_assigned] @ _CORNERS).T
        ax.scatter(x, y, s=areas[is_assigned].clip(8), alpha=0.6, linewidths=0, **class_style(position))
        up = position == 0
        offset = (0, 18 if up else -18)
        ax.annotate(name, corner, offset, textcoords="offset points", ha="center", va="bottom" if up else "top")
    ax.text(-0.12, 0.8, plain(people_note(fit, len(places), total), 18), color=MUTED)
    ax.set(aspect="equal", xlim=(-0.15, 1.15), ylim=(-0.1, 0.97))
    ax.set_axis_off()
    return ax


def coclustering(fit: Fit, data: Table, *, ax: Target = None) -> Axes:
    """A heat map of the probability that two people share a class. Sharp blocks are classes that the data settle.

    People are sorted by class, and within it from the most to the least certain.

    Example:
        >>> data = bm.datasets.load("carcinoma")
        >>> ax = bm.plot.coclustering(bm.LCA(3).fit(data, "gibbs", seed=1), data)
    """
    people, places, total = shown_people(fit, data, _MOST_PAIRED)
    scorer = Scorer(fit, people, _DRAWS_SHOWN, None, None, False)
    together = shared_class(scorer, (scorer.used.cumsum() - 1)[places])
    chances = fit.predict_proba(people, progress=False).to_numpy()[places]
    assigned = chances.argmax(axis=1)
    order = np.lexsort((-chances.max(axis=1), assigned))
    present, sizes = np.unique(assigned, return_counts=True)
    names = [class_labels(fit.classes)[position] for position in present]
    ax = panel(ax, (5.8 + width_of(names), 4.8))
    image = ax.imshow(together[np.ix_(order, order)], cmap="Purples", vmin=0, vmax=1, interpolation="nearest")
    for edge in sizes.cumsum()[:-1] - 0.5:
        ax.axhline(edge, color=MUTED, linewidth=0.6)
        ax.axvline(edge, color=MUTED, linewidth=0.6)
    ax.set_yticks(sizes.cumsum() - (sizes + 1) / 2, names)
    ax.set(xticks=[], xlabel=f"{people_note(fit, len(places), total)}, in the same order")
    ax.tick_params(length=0)
    ax.figure.colorbar(image, ax=ax, label="Probability of the same class")
    return ax
