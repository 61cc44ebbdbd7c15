"""How people belong together: profiles by group, the composition of schools, and flows between waves."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from bayesmix.core.params import GROUP, UPPER_CLASS, WAVE
from bayesmix.data.frames import Name, Table, as_frame
from bayesmix.errors import require_choice
from bayesmix.plot.canvas import Target, legend, one_or_all, panel, panels, size_with_legend
from bayesmix.plot.dots import fit_across, rows_size
from bayesmix.plot.profile_panels import KINDS, Shown, draw_panel, fit_panels
from bayesmix.plot.style import class_color
from bayesmix.plot.text import class_labels, plain
from bayesmix.results import withheld
from bayesmix.results.fit import Fit

_MOST_LEVELS = 8
# The width of a wave's bars, the gap between them, and the least share that has room for its label.
_BAR, _GAP, _LABELLED = 0.2, 0.03, 0.04


def _swatch(position: int) -> dict[str, Any]:
    return {"color": class_color(position), "marker": "s", "markersize": 10, "linestyle": "none"}


def _place_name(fit: Fit, place: dict[str, Any]) -> str:
    starts = {GROUP: f"{fit.placing_labels.get(GROUP)}: ", WAVE: "Wave "}
    return ", ".join(f"{starts[axis]}{label}" for axis, label in place.items())


def groups(
    fit: Fit,
    *,
    levels: Sequence[Any] | None = None,
    items: Sequence[Name] | None = None,
    standardize: bool | None = None,
    kind: str = "auto",
    collapse: Any = None,
    ax: Target = None,
) -> Any:
    """Each group's or wave's profiles in a panel of its own, with its class shares.

    Args:
        levels: the groups or waves to show; the first eight if None. Where items are free by both, pairs of
            a group and a wave.
        items, standardize, kind, collapse: as in `profiles`, but without bars.

    Example:
        >>> data = bm.simulate.wellbeing(seed=1)
        >>> fit = bm.LCA(3, data.attrs["items"], groups="sex").fit(data, "em", seed=1)
        >>> axes = bm.plot.groups(fit)
    """
    require_choice("For several groups or waves, kind", kind, [name for name in KINDS if name != "bars"])
    mixture = fit.mixture
    if not mixture.codebook.copies and fit.has(GROUP):
        mixture = replace(mixture, codebook=mixture.codebook.changed(free_by=(GROUP,)))
    along = mixture.codebook.level_axes
    if not along:
        raise ValueError("This fit has neither groups nor waves. Use plot.profiles.")
    every = list(itertools.product(*along.values()))
    known: list[Any] = every if len(along) > 1 else [label for (label,) in every]
    for label in levels or ():
        require_choice("Each level", label, known)
    places = [known.index(label) for label in levels or known[:_MOST_LEVELS]]
    drawn = [fit_panels(Shown.of(fit, items, collapse, at), kind, standardize, split=False) for at in places]
    shares = mixture.structure.level_shares(fit.params).mean(axis=0)
    labels = [class_labels(fit.classes, shares[at]) for at in places]
    across = all(fit_across(content.names) for content in drawn[0])
    if across:
        width, height = size_with_legend(6.8 if len(drawn[0]) == 1 else 5.0 * len(drawn[0]), 2.5, labels[0])
        size = width, height * len(places)
        axes = panels(ax, len(places), len(drawn[0]), size, sharey="col").reshape(len(places), -1)
    else:
        sizes = np.array([rows_size(content.names, len(fit.classes) + 1, 2.3 * len(places)) for content in drawn[0]])
        size = sizes[:, 0].max(), sizes[:, 1].sum() + 0.6 + 0.25 * len(fit.classes)
        layout = {"sharex": "row", "sharey": "row", "height_ratios": sizes[:, 1] - 0.8}
        axes = panels(ax, len(drawn[0]), len(places), size, **layout).reshape(-1, len(places)).T
    for at, level_axes, contents, entries in zip(places, axes, drawn, labels):
        for panel_ax, content in zip(level_axes, contents):
            draw_panel(panel_ax, content, across, n_ticks=3)
            (panel_ax.set_ylabel if across else panel_ax.set_xlabel)(plain(content.quantity, 24))
        title = _place_name(fit, dict(zip(along, every[at])))
        level_axes[0].set_title(plain(title, 50 if across else 24), fontsize="medium")
        legend(level_axes[-1], entries, below=not across)
    return one_or_all(axes.ravel())


def schools(fit: Fit, data: Table | None = None, *, ax: Target = None) -> Any:
    """The mix of classes in each upper class, with intervals on its share of the schools.

    With `data`, a second panel has a bar for each school, without its name, sorted within its likeliest upper class.
    Schools of fewer than five people are left out.

    Example:
        >>> data = bm.simulate.wellbeing(seed=1)
        >>> fit = bm.LCA(3, data.attrs["items"], nested_in="school").fit(data, "em", seed=1)
        >>> axes = bm.plot.schools(fit, data)
    """
    upper, labels = fit.upper_shares, class_labels(fit.classes)
    width = 1.2 + 1.1 * len(upper)
    if data is None:
        axes = panels(ax, 1, 1, size_with_legend(width, 3.8, labels))
    else:
        axes = panels(ax, 1, 2, size_with_legend(width + 6, 3.8, labels), width_ratios=[width - 0.6, 6], sharey=True)
    mixes = withheld.of_belonging(fit, fit.composition).groupby(["upper_class", "class"], sort=False)["estimate"].mean()
    mixes = mixes.to_numpy().reshape(len(upper), -1)
    _stacked_bars(axes[0], np.arange(len(upper)), mixes, 0.8, is_labelled=True)
    spans = ["" if np.isnan(row.lower) else f"\n[{row.lower:.0%}, {row.upper:.0%}]" for row in upper.itertuples()]
    names = [f"{label}\n{share:.0%}{span}" for (label, share), span in zip(upper["estimate"].items(), spans)]
    axes[0].set_xticks(range(len(upper)), names)
    axes[0].set(xlabel="Upper class, and\nits share of the units", ylabel=fit.noun("Share of the people"), ylim=(0, 1))
    axes[0].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    if data is not None:
        _each_school(axes[1], fit, data)
    legend(axes[-1], labels, _swatch)
    return one_or_all(axes)


def _each_school(ax: Axes, fit: Fit, data: Table) -> None:
    frame, name = as_frame(data), fit.placing_labels[UPPER_CLASS]
    units = fit.upper_membership(frame).reset_index(drop=True)
    assigned = units.loc[~withheld.are_few(units["n"]), "upper_class"]
    if assigned.empty:
        raise ValueError(f"No unit has {withheld.FEWEST_PEOPLE} people, so none can be shown. Leave out the data.")
    mixes = (
        fit.predict_proba(frame, progress=False)
        .groupby(fit.mixture.codebook.encode(frame).school[:, 0])
        .mean()
        .loc[assigned.index]
        .to_numpy()
    )
    kinds = assigned.to_numpy(int)
    order = np.lexsort((-mixes[:, 0], kinds))
    places = np.arange(len(order)) + (kinds[order] - 1) * max(1, len(order) / 30)
    _stacked_bars(ax, places, mixes[order], 0.85 if len(order) < 100 else 1, is_labelled=False)
    present = np.unique(kinds)
    ticks = [places[kinds[order] == kind].mean() for kind in present]
    ax.set_xticks(ticks, [f"{kind}\n{(kinds == kind).sum():,} units" for kind in present])
    ax.set(xlabel=plain(f"Each unit ({name}), by its likeliest upper class", 70), xlim=(-1, places[-1] + 1))


def _stacked_bars(ax: Axes, places: np.ndarray, shares: np.ndarray, width: float, is_labelled: bool) -> None:
    """Class 1 is on top, as in the legend."""
    for k, (heights, bottoms) in enumerate(zip(shares.T, 1 - shares.cumsum(axis=1).T)):
        ax.bar(places, heights, width, bottoms, color=class_color(k), linewidth=0)
        if is_labelled:
            for place, height, bottom in zip(places, heights, bottoms):
                _write_share(ax, place, bottom, height)
    ax.tick_params(axis="x", length=0)


def _write_share(ax: Axes, x: float, bottom: float, share: float) -> None:
    if share >= _LABELLED:
        box = {"facecolor": "white", "alpha": 0.85, "linewidth": 0, "pad": 1}
        ax.text(x, bottom + share / 2, f"{share:.0%}", ha="center", va="center", fontsize="small", bbox=box)


def flows(fit: Fit, *, ax: Target = None) -> Axes:
    """Each class's share at each wave, joined by bands as wide as the share of all people who make that move.

    A band has the colour of the class that it leaves. The intervals are in `fit.overall_transitions`.

    Example:
        >>> data = bm.simulate.wellbeing(seed=1)
        >>> waves = [["q1", "q3", "q5", "q7"], ["q1_t2", "q3_t2", "q5_t2", "q7_t2"]]
        >>> fit = bm.LTA(3, waves=waves).fit(data, "em", seed=1)
        >>> ax = bm.plot.flows(fit)
    """
    n_classes, labels = len(fit.classes), class_labels(fit.classes)
    shares = fit.wave_shares["estimate"].to_numpy().reshape(-1, n_classes)
    moves = fit.overall_transitions
    moving = shares[:-1, :, None] * moves["estimate"].to_numpy().reshape(-1, n_classes, n_classes)
    ax = panel(ax, size_with_legend(min(2.4 + 2.2 * (len(shares) - 1), 8), 4.4, labels))
    gap = min(_GAP, 0.2 / n_classes)
    tops = -(shares.cumsum(axis=1) - shares + gap * np.arange(n_classes))
    is_shown = withheld.of_belonging(fit, moves)["estimate"].notna().to_numpy().reshape(moving.shape)
    along = np.linspace(0, 1, 40)
    eased = along * along * (3 - 2 * along)
    for step, joint in enumerate(moving):
        # Means of products are not quite products of means, so each side is scaled to its own bar.
        arriving = joint * shares[step + 1] / np.maximum(joint.sum(axis=0), 1e-12)
        left, right = tops[step][:, None] - joint.cumsum(axis=1), tops[step + 1] - arriving.cumsum(axis=0)
        for origin, target in np.argwhere((joint > 1e-4) & is_shown[step]):
            lower = left[origin, target] + eased * (right[origin, target] - left[origin, target])
            width = joint[origin, target] + eased * (arriving[origin, target] - joint[origin, target])
            x = step + _BAR / 2 + along * (1 - _BAR)
            ax.fill_between(x, lower, lower + width, color=class_color(origin), alpha=0.4, linewidth=0)
    for (wave, k), share in np.ndenumerate(shares):
        ax.bar(wave, share, _BAR, tops[wave, k] - share, color=class_color(k))
        _write_share(ax, wave, tops[wave, k] - share, share)
    ax.set_xticks(range(len(shares)), [plain(_place_name(fit, {WAVE: label}), 14) for label in fit.axis(WAVE)])
    ax.set(yticks=[], xlim=(-_BAR, len(shares) - 1 + _BAR))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    legend(ax, labels, _swatch)
    return ax
