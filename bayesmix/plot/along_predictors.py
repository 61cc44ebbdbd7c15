"""Each class's curve over time, or its regression along a predictor."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesmix.auxiliary.predictors import Predictors
from bayesmix.data.frames import Name, Table, as_frame, by_text, numbers
from bayesmix.data.people.rows import Rows
from bayesmix.data.repeated import Repeated
from bayesmix.errors import require_choice, require_count
from bayesmix.plot.canvas import Target, legend, panel, size_with_legend
from bayesmix.plot.style import class_color
from bayesmix.plot.text import class_labels, plain
from bayesmix.results.fit import Fit
from bayesmix.results.withheld import describing
from bayesmix.tasks import Stream, derive_seed


def curves(
    fit: Fit, data: Table | None = None, predictor: Name | None = None, *, people: int = 100, ax: Target = None
) -> Axes:
    """Each class's mean outcome with its band: over time for a `Growth`, and along a predictor for a `Regression`.

    Args:
        fit: one of those two.
        data: the table to take people from. A `Regression` also needs it for its predictors' typical values, at which
            the others are held.
        predictor: that of a `Regression` to show; its first if None.
        people: how many random people to draw behind the curves, coloured by their most probable class. Use 0 for a
            figure that is to be shared.

    Example:
        >>> data = bm.simulate.trajectories(300, [0.7, 0.3], [[10, 0], [14, 2]], times=range(5), seed=1)
        >>> fit = bm.Growth(2, "score", person="person", time="time").fit(data, "em", seed=1)
        >>> ax = bm.plot.curves(fit, data)
    """
    codebook = fit.mixture.codebook
    if fit.mixture.curves is None:
        raise ValueError("This fit has no curves. They come with Growth and Regression; use plot.profiles.")
    require_count("people", people, least=0)
    frame = None if data is None else as_frame(data)
    variables = codebook.direct[0][1].variables
    name = variables[0] if predictor is None else str(predictor)
    require_choice("predictor", name, variables)
    table = describing(fit, fit.curves(None if codebook.visits else _along(fit, frame, name)))
    labels = class_labels(fit.classes, fit.shares["estimate"])
    ax = panel(ax, size_with_legend(5.6, 3.8, labels))
    along = 1 + variables.index(name)  # the class comes first
    is_numeric = table.iloc[:, along].dtype.kind in "iuf"
    if frame is not None and people and is_numeric:
        _draw_people(ax, fit, frame, name, people)
    for k, (_, of_class) in enumerate(table.groupby("class", sort=False)):
        places = of_class.iloc[:, along]
        if not is_numeric:
            places = [plain(level, 14) for level in places]
        ax.plot(places, of_class["estimate"], color=class_color(k), linewidth=2.2, marker="" if is_numeric else "o")
        ax.fill_between(places, of_class["lower"], of_class["upper"], color=class_color(k), alpha=0.25, linewidth=0)
    outcome, item = fit.label_of(codebook.names[0]), codebook.items[0]
    if fit.mixture.curves.family.name == "binary":
        outcome = f"P({outcome} = {item.categories[-1]})"  # type: ignore[union-attr]
    ax.set(xlabel=plain(fit.label_of(name), 60), ylabel=plain(outcome, 40))
    legend(ax, labels, lambda k: {"color": class_color(k), "linewidth": 2.2})
    return ax


def _along(fit: Fit, frame: pd.DataFrame | None, name: str) -> pd.DataFrame:
    """The values of one predictor, with the others at their typical ones."""
    if frame is None:
        raise ValueError("A regression's lines need the data, for the range of its predictors. Pass data=.")
    codebook, (rows, weights) = fit.mixture.codebook, fit.encode(frame)
    used = codebook.without_missing(frame)[rows.usable]
    predictors = Predictors.learn(codebook.direct[0][1], used, weights.total[rows.usable])
    table = pd.DataFrame(predictors.typical | {name: predictors.grids[name]})
    table.attrs["codes"] = predictors.codes
    return table


def _draw_people(ax: Axes, fit: Fit, frame: pd.DataFrame, name: str, most: int) -> None:
    codebook, classes = fit.mixture.codebook, fit.classes.get_indexer(fit.predict(frame, progress=False))
    rng = np.random.default_rng(derive_seed(fit.settings.seed, Stream.CHECKED_PEOPLE))
    if isinstance(codebook, Repeated):
        places, style = codebook.schedule(frame).times, {"linewidth": 0.6, "markersize": 1.5, "alpha": 0.3}
    else:
        places = numbers(codebook.without_missing(frame), by_text(frame.columns)[name])[:, None]
        style = {"linewidth": 0, "markersize": 3.5, "alpha": 0.5}
    answers = _answers(fit, codebook.encode(frame))
    for person in rng.permutation(np.flatnonzero(classes >= 0))[:most]:
        seen = np.flatnonzero(~np.isnan(answers[person]))
        seen = seen[places[person, seen].argsort()]
        color = class_color(classes[person])
        ax.plot(places[person, seen], answers[person, seen], color=color, marker="o", markeredgewidth=0, **style)  # type: ignore[arg-type]


def _answers(fit: Fit, rows: Rows) -> np.ndarray:
    """People x visits, on the scale of the curves."""
    assert fit.mixture.curves
    return np.append(fit.mixture.curves.answer_values, np.nan)[rows.codes] if rows.codes.size else rows.scores
