"""Classes against what lies outside the items: covariates and outcomes."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesmix.auxiliary.covariates import Covariates
from bayesmix.auxiliary.outcome_result import Outcomes
from bayesmix.data.formulas.design import Design
from bayesmix.data.formulas.words import term_words
from bayesmix.display import class_name
from bayesmix.plot.canvas import Target, legend, panel, size_with_legend
from bayesmix.plot.dots import BOUNDS, as_cube, draw_classes, draw_dots, draw_one_a_class, name_axis, rows_size
from bayesmix.plot.style import FAINT, INK, class_style, series_style
from bayesmix.plot.text import class_labels, plain
from bayesmix.results import withheld
from bayesmix.results.fit import Fit
from bayesmix.results.regressions import slopes_of

# Up to this many values of a predictor are shown one by one rather than as a curve.
_FEW_VALUES = 2


def effects(source: Covariates | Fit, *, moves: bool = False, ax: Target = None) -> Axes:
    """Each term's log odds against the reference class, with intervals; the intercept is left out.

    `source` is a `covariates` result, or a fit of a model with `covariates=`. With `moves`, the log odds are those of
    an LTA's moves against staying.

    Example:
        >>> data = bm.datasets.load("cheating")
        >>> fit = bm.LCA(2, data.attrs["items"]).fit(data, "gibbs", seed=1)
        >>> ax = bm.plot.effects(bm.covariates(fit, data, "GPA"))
    """
    design, table = _slopes(source, moves)
    across = "to" if moves else "class"
    labels, words = class_labels(source.classes), term_words(design, source.labels)
    table = table.iloc[np.argsort(pd.Index(design.terms).get_indexer(table["term"]), kind="stable")]
    parents = [name for name in table.loc[:, :across].columns[:-1] if name == "from" or table[name].nunique() > 1]

    def name_of(row: Mapping[Any, Any]) -> str:
        within = [f"{name.replace('_', ' ')} {row[name]}" for name in parents if name != "from"]
        if moves:
            within.append(f"from {class_name(row['from'], 'class')}")
        return plain(", ".join([words[row["term"]], *within]))

    positions, series = np.unique(source.classes.get_indexer(table[across]), return_inverse=True)
    places = table.groupby(["term", *parents], sort=False).ngroup()
    names = list(map(name_of, table[~places.duplicated()].to_dict("records")))
    cube = np.full((len(positions), len(names), 3), np.nan)
    cube[series, places] = table[BOUNDS]
    if moves:
        labels, reference = [plain(f"To {class_name(label, 'class')}", 26) for label in source.classes], "staying"
    else:
        reference = next(label for position, label in enumerate(labels) if position not in positions)
    compared = [labels[position] for position in positions]
    ax = panel(ax, size_with_legend(*rows_size(names, 2 * len(compared)), compared))
    ax.axvline(0, color=INK, linewidth=0.8)
    draw_classes(ax, names, cube, positions=positions.tolist())
    ax.set_xlabel(f"Log odds against {reference}")
    legend(ax, compared, lambda k: class_style(positions[k]))
    return ax


def _slopes(source: Covariates | Fit, moves: bool) -> tuple[Design, pd.DataFrame]:
    if isinstance(source, Covariates):
        shared = source.shareable
        return source.formula_design, shared.slopes(shared.transition_effects if moves else shared.table)
    if (source.transition_effects if moves else source.coefficients).empty:
        raise ValueError("A single class has no effects to plot.")
    logit, titled = source.regression_tables()["transition_effects" if moves else "coefficients"]
    return logit.design, slopes_of(withheld.of_belonging(source, titled.table), logit.latent, logit.design)


def probabilities(
    result: Covariates,
    predictor: str | None = None,
    values: Iterable[Any] | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    ax: Target = None,
) -> Axes:
    """Class probabilities over one predictor, by default the first, with intervals.

    `values` and `at` are those of `Covariates.probabilities`.

    Example:
        >>> data = bm.datasets.load("cheating")
        >>> fit = bm.LCA(2, data.attrs["items"]).fit(data, "gibbs", seed=1)
        >>> ax = bm.plot.probabilities(bm.covariates(fit, data, "GPA"), "GPA")
    """
    predictor = result.variables[0] if predictor is None else predictor
    table, labels = result.shareable_probabilities(predictor, values, at), class_labels(result.classes)
    levels = table.iloc[:: len(labels), 0]
    cube = as_cube(table, len(levels)).swapaxes(0, 1)
    if len(levels) <= _FEW_VALUES or not pd.api.types.is_numeric_dtype(levels):
        names = [plain(f"{level:g}" if isinstance(level, float) else level) for level in levels]
        ax = _proportions(ax, names, cube, labels)
        ax.set_xlabel("Probability of the class")
        ax.set_title(plain(result.labels.get(predictor, predictor), 55), fontsize="medium")
        return ax
    ax = panel(ax, size_with_legend(5.6, 3.8, labels))
    order = np.argsort(levels.to_numpy())
    grid = levels.to_numpy()[order]
    for position, (estimate, lower, upper) in enumerate(cube[:, order].transpose(0, 2, 1)):
        style = class_style(position)
        ax.fill_between(grid, lower, upper, color=style["color"], alpha=0.15, linewidth=0)
        ax.plot(grid, estimate, markevery=max(1, len(grid) // 6), **style)
    ax.set(ylim=(0, None), xlabel=plain(result.labels.get(predictor, predictor), 55), ylabel="Probability of the class")
    ax.grid(axis="y", color=FAINT)
    legend(ax, labels)
    return ax


def outcomes(result: Outcomes, *, ax: Target = None) -> Axes:
    """An outcome's mean, or its proportions, in each class or pattern, with intervals.

    Example:
        >>> data = bm.datasets.load("chemistry")
        >>> fit = bm.LPA(2, data.attrs["items"]).fit(data, draws=200, seed=1)
        >>> ax = bm.plot.outcomes(bm.outcomes(fit, data, "exam"))
    """
    labels, name = class_labels(result.classes), result.labels.get(str(result.column), result.column)
    cube = as_cube(result.shareable.table, len(labels))
    answers = [plain(category) for category in result.categories]
    title = f"Proportion with {name} = {result.categories[-1]}" if result.categories else f"Mean of {name}"
    if result.paths:
        ax = _by_pattern(ax, [plain(pattern, 50) for pattern in result.classes], cube, answers)
        title = f"Proportion of the pattern, by {name}" if result.kind == "categorical" else title
    elif result.kind == "categorical":
        ax = _proportions(ax, answers, cube, labels)
        title = f"Proportion of the class, by {name}"
    else:
        ax = panel(ax, rows_size(labels, 4))
        draw_one_a_class(ax, labels, cube[:, 0])
    if result.wave is not None:
        ax.set_title(plain(f"Classes at wave {result.wave_label}"), fontsize="medium")
    ax.set_xlabel(plain(title if result.covariates is None else f"{title}, adjusted", 55))
    return ax


def _by_pattern(target: Target, patterns: list[str], cube: np.ndarray, answers: list[str]) -> Axes:
    """A pattern is no class, so it has no class's colour."""
    n_series = cube.shape[1]
    size = rows_size(patterns, 2 * n_series)
    ax = panel(target, size if n_series == 1 else size_with_legend(*size, answers))
    for at, bounds in enumerate(cube.swapaxes(0, 1)):
        draw_dots(ax, np.arange(len(patterns)) + 0.6 * (at - (n_series - 1) / 2) / n_series, bounds, series_style(at))
    name_axis(ax, patterns)
    if n_series > 1:
        legend(ax, answers, series_style)
    return ax


def _proportions(target: Target, names: list[str], cube: np.ndarray, labels: list[str]) -> Axes:
    ax = panel(target, size_with_legend(*rows_size(names, 2 * len(labels)), labels))
    draw_classes(ax, names, cube)
    ax.set_xlim(left=-0.01)
    legend(ax, labels)
    return ax
