"""How large a sample must be: the whole analysis, repeated on simulated samples of each size."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import joblib
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from bayesmix.data.codebook import Codebook
from bayesmix.data.frames import Table, as_frame
from bayesmix.errors import DataError, require_choice, require_count
from bayesmix.inference.settings import METHODS
from bayesmix.models import LCA, LPA, Model
from bayesmix.results.fit import Fit
from bayesmix.results.rows import any_counts
from bayesmix.results.source import Source, chosen_level, require_fit
from bayesmix.selection.comparing.compare import compare
from bayesmix.selection.comparing.rules import PREDICTIVE_RULES, RULES
from bayesmix.simulate.generators import TRUE_CLASS, from_fit, latent_classes, latent_profiles, spreads_by_class
from bayesmix.simulate.power_result import Power
from bayesmix.simulate.trials import Condition, Row, run_trials
from bayesmix.storage.output import PathLike

_STARTS = 20


@dataclasses.dataclass(frozen=True)
class _Plan:
    """`simulate` takes a size and `seed`. `model` is the true one."""

    simulate: Callable[..., pd.DataFrame]
    model: Model
    max_classes: int
    rule: str
    level: float


def power(
    fit: Fit | None = None,
    sizes: Sequence[int] = (200, 500, 1000),
    datasets: int = 100,
    *,
    shares: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
    means: ArrayLike | None = None,
    sds: ArrayLike = 1.0,
    correlations: ArrayLike | None = None,
    like: Table | None = None,
    max_classes: int | None = None,
    rule: str = "evidence",
    method: str = "advi",
    level: float | None = None,
    seed: int = 1,
    checkpoints: PathLike | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Power:
    """Simulate samples of each size, and see how often `compare` finds the classes, and how well they are estimated.

    Args:
        fit: the truth, such as a pilot study's fit. Each data set has its own posterior draw, or an EM fit's maximum.
        sizes: the numbers of people.
        datasets: data sets for each size.
        shares, probabilities: in place of a fit, classes as `simulate.latent_classes` takes them.
        means, sds, correlations: or, with `shares`, profiles as `simulate.latent_profiles` takes them.
        like: with a fit, a table whose people or schools are resampled for their covariates and missing answers.
        max_classes: the comparisons have 1 to this many classes of the true model; one more than the truth if None.
        rule: how they choose, as in `compare`.
        method: how the model with the true number of classes is fitted, for the accuracy and the intervals.
        level: that of the intervals; the fit's if None.
        seed: a data set depends only on this, its size and its number.
        checkpoints: a folder for a journal of the finished data sets. A later call computes only what is not in it.
        n_jobs: cores to use; all if None.
        progress: show progress on standard error.

    Example:
        >>> classes = dict(shares=[0.6, 0.4], probabilities=[[0.9] * 5, [0.1] * 5])
        >>> bm.power(**classes, sizes=[200], datasets=2, n_jobs=1).table["right"].tolist()
        [1.0]
    """
    if sum(given is not None for given in (fit, probabilities, means)) != 1 or (fit is None) == (shares is None):
        raise ValueError("power needs a fit, or else shares= with either probabilities= or means=.")
    if fit is None:
        if like is not None:
            raise ValueError("like= goes with a fit.")
        simulate, model = _stated(shares, probabilities, means, sds, correlations)
        truth: Any = simulate.keywords
    else:
        simulate, model = _fitted(fit, None if like is None else as_frame(like))
        truth = Source.of_fit(fit).digest, simulate.args[1]
    max_classes = model.n_classes + 1 if max_classes is None else max_classes
    require_count("max_classes", max_classes, least=model.n_classes)
    require_count("datasets", datasets)
    require_choice("rule", rule, RULES)
    require_choice("method", method, METHODS)
    if np.ndim(sizes) != 1 or not len(sizes):
        raise ValueError("sizes must be a list of numbers of people, such as [200, 400].")
    for size in sizes:
        require_count("Each size", size, least=20)
    # What is wrong with the truth shows now, and not in a worker.
    simulate(min(sizes), seed=0)
    level = chosen_level(level, fit)
    trial = functools.partial(_trial, _Plan(simulate, model, max_classes, rule, level))
    design = str(joblib.hash([truth, model.to_dict(), max_classes, rule, level]))
    running: dict[str, Any] = {"seed": seed, "design": design, "n_jobs": n_jobs, "progress": progress}
    conditions = [{"n": size} for size in sorted(set(map(int, sizes)))]
    return Power(run_trials(trial, conditions, [method], datasets, out=checkpoints, **running), model, rule, level)


def _stated(
    shares: Any, probabilities: Any, means: Any, sds: Any, correlations: Any
) -> tuple[functools.partial[pd.DataFrame], Model]:
    """With the simplest covariance that holds what is stated."""
    if means is None:
        return functools.partial(latent_classes, shares=shares, probabilities=probabilities), LCA(np.size(shares))
    n_classes, n_items = np.atleast_2d(means).shape
    is_equal = all((stated == stated[0]).all() for stated in spreads_by_class(sds, correlations, n_classes, n_items))
    covariance = f"{'diagonal' if correlations is None else 'full'}-{'equal' if is_equal else 'varying'}"
    simulate = functools.partial(latent_profiles, shares=shares, means=means, sds=sds, correlations=correlations)
    return simulate, LPA(n_classes, covariance=covariance)


def _fitted(fit: Fit, like: pd.DataFrame | None) -> tuple[functools.partial[pd.DataFrame], Model]:
    require_fit("power", fit)
    assert isinstance(fit.model, Model)
    if fit.is_changed:
        raise ValueError(
            "A model changed in PyMC cannot be fitted again here. Use simulate.study with your own method."
        )
    codebook = fit.mixture.codebook
    if like is None and codebook.known:
        raise ValueError("A model with known classes needs to see whose are known: pass like=data.")
    if like is not None:
        like = like.iloc[np.arange(len(like)).repeat(any_counts(fit.data_summary, like).counts.astype(int))]
    return functools.partial(_from_fit, fit, like), fit.model


def _from_fit(fit: Fit, like: pd.DataFrame | None, n: int, *, seed: int) -> pd.DataFrame:
    if like is None:
        return from_fit(fit, n, seed=seed)
    return from_fit(fit, like=_resampled(fit.mixture.codebook, like, n, np.random.default_rng([seed, 1])), seed=seed)


def _resampled(codebook: Codebook, frame: pd.DataFrame, n: int, rng: np.random.Generator) -> pd.DataFrame:
    """About `n` people, in whole schools if there are any. Each copy has IDs of its own."""
    arrangement = codebook.waves or codebook.visits
    person = arrangement.person if arrangement else None
    unit = person if codebook.nested_in is None else codebook.nested_in
    if unit is None:
        return frame.iloc[rng.integers(len(frame), size=n)].reset_index(drop=True)
    units = list(frame.groupby(unit).indices.values())
    n_people = len(frame) if person is None else frame[person].nunique()
    chosen = [units[at] for at in rng.integers(len(units), size=max(1, round(n * len(units) / n_people)))]
    drawn = frame.iloc[np.concatenate(chosen)].reset_index(drop=True)
    copy = np.arange(len(chosen)).repeat(list(map(len, chosen)))
    for name in {person, unit} - {None}:
        drawn[name] = drawn.groupby([copy, drawn[name]]).ngroup() + 1
    return drawn


def _trial(plan: _Plan, condition: Condition, methods: Sequence[str], seed: int) -> list[Row]:
    data, (method,) = plan.simulate(condition["n"], seed=seed), methods
    running: dict[str, Any] = {"seed": seed, "starts": _STARTS, "n_jobs": 1, "progress": False}
    row: Row = dict.fromkeys(("chosen_classes", "verdict", "accuracy", "share_width", "profile_width", "problem"))
    try:
        fit = plan.model.fit(data, method, level=plan.level, **running)
        widths = (float((table["upper"] - table["lower"]).mean()) for table in (fit.shares, fit.profiles))
        row |= {"accuracy": _accuracy(fit, data), **dict(zip(("share_width", "profile_width"), widths))}
        models = [plan.model.changed(n_classes=k) for k in range(1, plan.max_classes + 1)]
        result = compare(
            models, data, method if plan.rule in PREDICTIVE_RULES else "em", rule=plan.rule, checks=False, **running
        )
        row["verdict"] = result.verdict
        if result.reported is not None:
            row["chosen_classes"] = result.reported.model.n_classes
    except DataError as error:
        # A real sample of this size could be refused too, as when nobody gives some answer.
        row["problem"] = str(error)
    return [row]


def _accuracy(fit: Fit, data: pd.DataFrame) -> float:
    """The share of people whose most probable class is their true one, under the best matching of the labels."""
    assigned, waves = fit.predict(data, n_jobs=1, progress=False), fit.mixture.codebook.waves
    if waves and not waves.columns:
        assigned = assigned.reindex(pd.MultiIndex.from_frame(data[[waves.person, waves.time]]))
    if (visits := fit.mixture.codebook.visits) and visits.person is not None:
        data = data.drop_duplicates(visits.person)
        assigned = assigned.reindex(data[visits.person])
    truth = data[[name for name in data.attrs["not_items"] if name.startswith(TRUE_CLASS)]].to_numpy().ravel()
    counts = pd.crosstab(truth, assigned.array).to_numpy()
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / counts.sum())
