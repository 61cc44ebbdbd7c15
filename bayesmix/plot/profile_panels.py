"""A result's profiles, arranged as the panels of a plot."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayesmix.data.coding.items import CategoricalItem, ContinuousItem
from bayesmix.data.frames import Name
from bayesmix.errors import suggestion
from bayesmix.plot.dots import as_cube, draw_classes
from bayesmix.plot.style import INK, class_color
from bayesmix.plot.text import plain
from bayesmix.results import withheld
from bayesmix.results.fit import Fit
from bayesmix.results.ratings import are_ratings, ends_in_words, scores_of, shared_scale

KINDS = ("auto", "scores", "bars", "probabilities")
# A scale with more rows than this is drawn as bars, or with a panel for each of its categories.
_MOST_ROWS, _MOST_PANELS = 24, 7
# An item whose SD is a smaller part of the axis than this would show as a single dot.
_LEAST_VISIBLE = 0.04
# More classes than this, over more rows than this, are a tangle in one panel.
_CLEAR_CLASSES, _CLEAR_ROWS = 4, 12


@dataclass(frozen=True)
class Panel:
    """`cube` is classes x names x (estimate, lower, upper). Panels with a `heading` stand side by side."""

    names: list[str]
    cube: np.ndarray
    quantity: str
    is_probability: bool = False
    joined: bool = True
    heading: str = ""
    first_class: int = 0
    # The ends of a rating scale, and each name's value in all classes together.
    span: tuple[float, float] | None = None
    overall: np.ndarray | None = None


def is_tangled(content: Panel) -> bool:
    return len(content.cube) > _CLEAR_CLASSES and len(content.names) > _CLEAR_ROWS


def draw_panel(ax: Axes, content: Panel, across: bool, n_ticks: int) -> None:
    positions = range(content.first_class, content.first_class + len(content.cube))
    joined = content.joined and not is_tangled(content)
    draw_classes(ax, content.names, content.cube, across=across, joined=joined, positions=positions)
    if content.overall is not None:
        places, color = np.arange(len(content.names)), class_color(content.first_class)
        ax.hlines(places, content.overall, content.cube[0, :, 0], colors=color, alpha=0.3, linewidth=5)
        ax.plot(content.overall, places, linestyle="none", marker="|", color=INK, markersize=7)
    axis, set_limits = (ax.yaxis, ax.set_ylim) if across else (ax.xaxis, ax.set_xlim)
    if content.span:
        margin = 0.04 * np.ptp(content.span)
        set_limits(content.span[0] - margin, content.span[1] + margin)
        axis.set_major_locator(MaxNLocator(6 if n_ticks > 3 else 5, integer=True))
    if content.is_probability:
        set_limits(-0.05, 1.05)
        ticks = np.linspace(0, 1, n_ticks)
        axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])


def _chosen(known: Sequence[Name], items: Sequence[Name] | None) -> list[int]:
    known = list(known)
    wanted = [items] if isinstance(items, str) else list(known if items is None else items)
    for name in wanted:
        if name not in known:
            raise ValueError(f"There is no item {name!r}. {suggestion(name, known)}")
    if not wanted:
        raise ValueError("items must name at least one item.")
    return [known.index(name) for name in wanted]


@dataclass(frozen=True)
class Shown:
    """The chosen items under their labels, each with its estimates: classes x parameters x (estimate, lower, upper)."""

    categorical: list[CategoricalItem]
    continuous: list[ContinuousItem]
    cubes: dict[Name, np.ndarray]
    scores: dict[Name, np.ndarray]
    leading: dict[Name, str]

    @classmethod
    def of(cls, fit: Fit, items: Sequence[Name] | None, collapse: Any = None, level: int = 0) -> "Shown":
        codebook = fit.mixture.codebook.whole

        def by_label(table: pd.DataFrame) -> dict[Name, pd.DataFrame]:
            table = withheld.describing(fit, table)
            table = table[fit.levels_of(table) == level] if fit.mixture.codebook.copies else table
            return {fit.label_of(name): rows for name, rows in table.groupby("item", sort=False)}

        chosen = [codebook.items[position] for position in _chosen(codebook.names, items)]
        chosen = [replace(item, name=fit.label_of(item.name)) for item in chosen]
        categorical = [item for item in chosen if isinstance(item, CategoricalItem)]
        continuous = [item for item in chosen if isinstance(item, ContinuousItem)]
        tables, scores = by_label(fit.profiles), {}
        if collapse is not None:
            merged = by_label(fit.collapsed(collapse))
            tables |= merged
            categorical = [_collapsed(item, merged[item.name]) if item.name in merged else item for item in categorical]
        elif any(map(scores_of, categorical)):
            scores = by_label(fit.expected_scores)
        return cls(
            categorical,
            continuous,
            cubes={name: as_cube(rows, len(fit.classes)) for name, rows in tables.items()},
            scores={name: as_cube(rows, len(fit.classes)) for name, rows in scores.items()},
            leading={name: rows["parameter"].iloc[0] for name, rows in tables.items()},
        )

    @property
    def has_long_scale(self) -> bool:
        """Whether the items share answers that would take too many rows."""
        scale = shared_scale(self.categorical)
        return (
            not self.continuous and 2 < len(scale) <= _MOST_PANELS and len(self.categorical) * len(scale) > _MOST_ROWS
        )

    def rated(self, kind: str) -> list[CategoricalItem]:
        """The items to show by their expected scores."""
        scored = [item for item in self.categorical if item.name in self.scores]
        if kind == "scores" and not scored:
            raise ValueError('kind="scores" needs answers that are numbers or lie on a scale, and no collapse=.')
        if kind == "auto" and not are_ratings(scored):
            return [item for item in scored if are_ratings([item])]
        return [] if kind == "probabilities" else scored


def _collapsed(item: CategoricalItem, table: pd.DataFrame) -> CategoricalItem:
    names = tuple(table["parameter"].unique())
    scores = tuple(map(float, range(len(names)))) if scores_of(item) else ()
    return CategoricalItem(item.name, names, label_scores=scores)


def fit_panels(shown: Shown, kind: str, standardize: bool | None, split: bool) -> list[Panel]:
    """A panel for each kind of item or, if `split` allows it, for each category of a long scale."""
    rated, continuous, cubes, leading = shown.rated(kind), shown.continuous, shown.cubes, shown.leading
    categorical = [item for item in shown.categorical if item not in rated]
    if split and not rated and shown.has_long_scale:
        return _scale_panels(categorical, cubes)
    drawn = [_score_panel(rated, shown.scores)] if rated else []
    if categorical:
        drawn.append(_probability_panel(categorical, cubes))
    # A family leads each item's profile with the parameter that describes it best.
    for parameter in dict.fromkeys(leading[item.name] for item in continuous):
        alike = [item for item in continuous if leading[item.name] == parameter]
        drawn.append(_number_panel(alike, cubes, parameter, standardize))
    return drawn


def _scale_panels(items: list[CategoricalItem], cubes: dict[Name, np.ndarray]) -> list[Panel]:
    """A panel for each category of the scale that the items share; an item may lack some of it."""
    scale = shared_scale(items)
    cube = np.full((len(scale), len(cubes[items[0].name]), len(items), 3), np.nan)
    for place, item in enumerate(items):
        answers = list(map(scale.index, item.categories))
        cube[answers, :, place] = cubes[item.name][:, : len(answers)].swapaxes(0, 1)
    names = [plain(item.name) for item in items]
    return [
        Panel(names, part, "Probability", is_probability=True, joined=False, heading=plain(category, 14))
        for category, part in zip(scale, cube)
    ]


def _score_panel(items: list[CategoricalItem], cubes: dict[Name, np.ndarray]) -> Panel:
    scores, ends = np.concatenate([scores_of(item) for item in items]), ends_in_words(items)
    cube, span = np.concatenate([cubes[item.name] for item in items], axis=1), (np.nanmin(scores), np.nanmax(scores))
    title = f"Expected score ({ends})" if ends else "Expected score"
    return Panel([plain(item.name) for item in items], cube, title, span=span)


def _probability_panel(items: list[CategoricalItem], cubes: dict[Name, np.ndarray]) -> Panel:
    # A binary item's first category says nothing that its second does not.
    shown = [slice(1 if len(item.categories) == 2 else 0, len(item.categories)) for item in items]
    rows = [(item.name, category) for item, answers in zip(items, shown) for category in item.categories[answers]]
    cube = np.concatenate([cubes[item.name][:, answers] for item, answers in zip(items, shown)], axis=1)
    if len({category for _, category in rows}) == 1:
        title = f"Probability of answer {rows[0][1]}"
        return Panel([plain(name) for name, _ in rows], cube, title, is_probability=True)
    names = [plain(f"{name}: {category}") for name, category in rows]
    return Panel(names, cube, "Probability", is_probability=True, joined=len(rows) == len(items))


def _number_panel(
    items: list[ContinuousItem], cubes: dict[Name, np.ndarray], parameter: str, standardize: bool | None
) -> Panel:
    cube = np.stack([cubes[item.name][:, 0] for item in items], axis=1)
    if parameter != "mean":
        return Panel([plain(item.name) for item in items], cube, parameter.replace("_", " ").capitalize())
    centers, scales = np.array([(item.center, item.scale) for item in items]).T
    if standardize is None:
        standardize = bool(scales.min() < _LEAST_VISIBLE * np.ptp([centers - scales, centers + scales]))
    if standardize:
        cube = (cube - centers[:, None]) / scales[:, None]
    return Panel([plain(item.name) for item in items], cube, "Mean (z-score)" if standardize else "Mean")


def center_panel(source: Any, items: Sequence[Name] | None, standardize: bool | None) -> tuple[pd.Series, Panel]:
    """The clusters' shares, and their centres."""
    if hasattr(source, "pooled"):
        centers, sizes, title = source.centers, source.membership.mean(), "Pooled centre (factor score)"
        cube, n_people = as_cube(source.pooled, len(centers)), len(source.membership.dropna())
    elif hasattr(source, "centers_"):
        centers, labels = source.centers_, source.labels_[source.labels_ >= 0]
        sizes, n_people = np.bincount(labels, minlength=len(centers)) / len(labels), len(labels)
        if standardize and not source.standardize:
            raise ValueError("These centres have no z-scores. Fit the estimator with standardize=True.")
        scaled = source.standardize and standardize is not False
        title = "Centre (z-score)" if scaled else "Centre"
        cube = np.full((*centers.shape, 3), np.nan)
        cube[..., 0] = source.scaled_centers_ if scaled else centers
    else:
        raise TypeError(
            "profiles needs a Fit (of a comparison, its .best), a fitted KMeans or KMedians, or a "
            f"factor_cluster result, not this {type(source).__name__}."
        )
    cube = np.where(withheld.are_few(sizes * n_people)[:, None, None], np.nan, cube)
    chosen = _chosen(centers.columns, items)
    names = [plain(name) for name in centers.columns[chosen]]
    return pd.Series(sizes, centers.index), Panel(names, cube[:, chosen], title)
