"""Data from a fit, from a model's priors, or from parameters.

Each table has a `true_class` column, which models do not take as an item by default. Schools add
`true_upper_class`, stayers `true_mobility`, and wide waves have `true_class_1`, `true_class_2` and so on.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesmix.core.params import CLASS, NODE, Params
from bayesmix.data.codebook import Codebook
from bayesmix.data.frames import Name, Table, as_frame
from bayesmix.data.people.rows import Rows
from bayesmix.data.repeated import Repeated
from bayesmix.errors import require_count
from bayesmix.mixture import Mixture
from bayesmix.models import Model
from bayesmix.results.fit import Fit
from bayesmix.results.source import require_fit
from bayesmix.tasks import Stream, derive_seed, resolve_seed

TRUE_CLASS = "true_class"


def from_fit(fit: Fit, n: int | None = None, *, like: Table | None = None, seed: int | None = None) -> pd.DataFrame:
    """New people from one posterior draw of a fit (from its maximum, for EM).

    Either `n` complete rows (the fit's N by default), or one for each row of `like`, with that row's missing
    answers, covariates, group and school. Without `like`, groups have the fitted shares, and schools the mean size.

    Example:
        >>> data = bm.datasets.load("carcinoma")
        >>> fit = bm.LCA(2).fit(data, "em", seed=1)
        >>> bm.simulate.from_fit(fit, 500, seed=1).shape
        (500, 8)
    """
    require_fit("from_fit", fit)
    rng = np.random.default_rng(seed)
    values = fit.params.at(rng.integers(fit.params.count))
    size = fit.criteria["n"] / fit.criteria.get("n_units", fit.criteria["n"])
    return _generate(fit.mixture, values, fit.classes, fit.data_summary.n if n is None else n, like, rng, size)


def from_model(model: Model, like: Table, *, seed: int | None = None) -> pd.DataFrame:
    """New people from parameters drawn from a model's priors, with the items, gaps and covariates of `like`.

    Example:
        >>> bm.simulate.from_model(bm.LCA(2), bm.datasets.load("carcinoma"), seed=1).shape
        (118, 8)
    """
    return next(_from_priors(model, like, 1, resolve_seed(seed)))


def prior_predictive(model: Model, data: Table, draws: int = 20, *, seed: int | None = None) -> pd.DataFrame:
    """`draws` data sets that the priors expect before seeing the answers, indexed by draw and row.

    Example:
        >>> data = bm.datasets.load("carcinoma")
        >>> bm.prior_predictive(bm.LCA(2), data, draws=5, seed=1).index.names[0]
        'draw'
    """
    require_count("draws", draws)
    return pd.concat(dict(enumerate(_from_priors(model, data, draws, resolve_seed(seed)))), names=["draw"])


def _from_priors(model: Model, like: Table, count: int, seed: int) -> Iterator[pd.DataFrame]:
    from bayesmix.definition import draw_prior

    if not isinstance(model, Model):
        raise TypeError(f"Data from the priors need a model, such as a fit's .model, not this {type(model).__name__}.")
    problem, rng = model.prepare(like), np.random.default_rng(derive_seed(seed, Stream.SIMULATED_PEOPLE))
    labels = pd.RangeIndex(1, model.n_classes + 1)
    for point in draw_prior(problem.mixture, problem.sample, count, derive_seed(seed, Stream.PRIOR_DRAWS)).each():
        yield _generate(problem.mixture, point, labels, problem.sample.n, like, rng)


def _generate(
    mixture: Mixture,
    values: Params,
    labels: pd.Index,
    n: int,
    like: Table | None,
    rng: np.random.Generator,
    school_size: float = 1,
) -> pd.DataFrame:
    codebook = mixture.codebook
    require_count("n", n)
    rows, others = _blank_people(codebook, n, school_size) if like is None else _people_like(codebook, as_frame(like))
    states = mixture.draw_states(values, rows, rng)
    classes, normals = states.pop(CLASS), mixture.items.draw_normals(rows, rng)
    rows = mixture.items.generate(values, rows, classes, normals, rng)
    states.pop(NODE, None)
    truth = {f"true_{dim}": np.array(mixture.layout.coords[dim])[drawn] for dim, drawn in states.items()}
    if mixture.traits and (count := mixture.traits.traits.count):
        by_class = mixture.traits.values(values, normals)
        names = [f"true_trait_{label}" for label in mixture.traits.traits.labels] if count > 1 else ["true_trait"]
        truth |= dict(zip(names, by_class[np.arange(len(rows)), classes % by_class.shape[1]].T))
    truth = {TRUE_CLASS: labels[classes], **truth}
    if isinstance(codebook, Repeated):
        return _with_visits(codebook, rows, others.assign(**truth), list(truth), like)
    answers = codebook.decode(rows).set_axis(others.index)
    table, items, latent = pd.concat([answers, others], axis=1).assign(**truth), codebook.whole.names, list(truth)
    if codebook.waves and codebook.waves.columns:
        table, items, by_wave = _as_wide(table, codebook.waves.columns)
        latent = [*by_wave, *latent[1:]]
    elif codebook.waves:
        table = table.reset_index()[rows.observed.any(axis=1)].reset_index(drop=True)
    table.attrs = {"items": items, "not_items": latent}
    return table


def _blank_people(codebook: Codebook, n: int, school_size: float) -> tuple[Rows, pd.DataFrame]:
    """Rows to simulate into, and the other columns that they need to be read again."""
    if codebook.variables:
        raise ValueError("A model with covariates needs their values: pass like=data.")
    rows, index = codebook.blank(n, school_size), pd.RangeIndex(n)
    if waves := codebook.waves:
        people = range(n) if waves.columns else range(1, n + 1)
        index = pd.MultiIndex.from_product([people, waves.labels], names=[waves.person, waves.time])
    others = pd.DataFrame(index=index)
    if codebook.groups:
        others[codebook.groups.name] = pd.Index(codebook.groups.labels)[rows.group[:, 0]]
    if codebook.nested_in is not None:
        others[codebook.nested_in] = rows.school[:, 0] + 1
    return rows, others


def _people_like(codebook: Codebook, frame: pd.DataFrame) -> tuple[Rows, pd.DataFrame]:
    rows, named = codebook.encode(frame), list(codebook.placing_columns)
    if codebook.known:
        named.append(codebook.known.name)
    names = [name for name in frame.columns if str(name) in codebook.variables or name in named]
    frame = codebook.by_row(frame, []).reset_index(drop=True).reindex(range(len(rows))).set_axis(codebook.index(frame))
    return rows[rows.usable], frame.loc[rows.usable, names]


def _with_visits(
    codebook: Repeated, rows: Rows, people: pd.DataFrame, latent: list[str], like: Table | None
) -> pd.DataFrame:
    """The table of a growth model, wide or long as the fitted one was. `people` has all but their answers."""
    visits, answers = codebook.visits, codebook.decode(rows.by_visit).iloc[:, 0]
    if visits.columns:
        by_wave = {name: answers.iloc[at :: rows.n_visits].array for at, name in enumerate(visits.columns)}
        table = pd.concat([pd.DataFrame(by_wave, index=people.index), people], axis=1)
    else:
        ids, times = people.index + 1 if like is None else people.index, np.tile(visits.usual, (len(rows), 1))
        if like is not None:
            schedule = codebook.schedule(as_frame(like))
            times = schedule.times[schedule.stack.people.get_indexer(ids)]
        seen = {visits.person: ids.repeat(rows.n_visits), visits.time: times.ravel(), answers.name: answers}
        repeated = people.iloc[np.arange(len(rows)).repeat(rows.n_visits)].reset_index(drop=True)
        table = pd.concat([pd.DataFrame(seen), repeated], axis=1)[answers.notna()].reset_index(drop=True)
    table.attrs = {"items": codebook.answer_columns, "not_items": latent}
    return table


def _as_wide(table: pd.DataFrame, waves: Sequence[Sequence[Name]]) -> tuple[pd.DataFrame, list[Name], list[str]]:
    """The table of person-waves with a row a person, its columns of answers, and those of true classes."""
    by_wave = [table.iloc[at :: len(waves)].droplevel(1).rename_axis(None) for at in range(len(waves))]
    answers = [at_wave[list(waves[0])].set_axis(list(names), axis=1) for at_wave, names in zip(by_wave, waves)]
    truth = {f"{TRUE_CLASS}_{at}": at_wave[TRUE_CLASS].array for at, at_wave in enumerate(by_wave, 1)}
    wide = pd.concat([*answers, by_wave[0].drop(columns=[*waves[0], TRUE_CLASS])], axis=1).assign(**truth)
    return wide, [name for names in waves for name in names], list(truth)


def draw_classes(n: int, shares: ArrayLike, n_classes: int, rng: np.random.Generator) -> np.ndarray:
    require_count("n", n)
    shares = np.asarray(shares, dtype=float)
    if shares.shape != (n_classes,) or (shares < 0).any() or not np.isclose(shares.sum(), 1):
        raise ValueError(f"shares must be {n_classes} probabilities that sum to 1, not {shares.tolist()}.")
    return rng.choice(n_classes, n, p=shares / shares.sum())


def _table(answers: np.ndarray, classes: np.ndarray, items: Sequence[Name] | None) -> pd.DataFrame:
    n_items = answers.shape[1]
    items = [f"item_{j + 1}" for j in range(n_items)] if items is None else list(items)
    if len(items) != n_items:
        raise ValueError(f"items= must name {n_items} items, not {len(items)}.")
    table = pd.DataFrame(answers, columns=items).assign(**{TRUE_CLASS: classes + 1})
    table.attrs = {"items": items, "not_items": [TRUE_CLASS]}
    return table


def latent_classes(
    n: int,
    shares: ArrayLike,
    probabilities: ArrayLike,
    *,
    items: Sequence[Name] | None = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """Answers 0, 1, ... from `probabilities`: classes x items x categories, or classes x items for P(1).

    Example:
        >>> data = bm.simulate.latent_classes(100, [0.7, 0.3], [[0.9, 0.8], [0.1, 0.2]], seed=1)
        >>> list(data)
        ['item_1', 'item_2', 'true_class']
    """
    rng = np.random.default_rng(seed)
    table = np.asarray(probabilities, dtype=float)
    table = np.stack([1 - table, table], axis=-1) if table.ndim == 2 else table
    if table.ndim != 3 or (table < 0).any() or not np.allclose(table.sum(axis=-1), 1):
        raise ValueError("probabilities must be classes x items x categories, summing to 1 over the categories.")
    classes = draw_classes(n, shares, len(table), rng)
    answers = np.empty((n, table.shape[1]), dtype=np.int8)
    for j, thresholds in enumerate(np.cumsum(table[..., :-1], axis=-1).transpose(1, 0, 2)):
        answers[:, j] = (rng.random((n, 1)) > thresholds[classes]).sum(axis=1)
    return _table(answers, classes, items)


def latent_profiles(
    n: int,
    shares: ArrayLike,
    means: ArrayLike,
    sds: ArrayLike = 1.0,
    correlations: ArrayLike | None = None,
    *,
    items: Sequence[Name] | None = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """Gaussian scores around `means` (classes x items).

    `sds` is one number, one for each item, or classes x items. `correlations` is one matrix, or one for each class.

    Example:
        >>> bm.simulate.latent_profiles(100, [0.7, 0.3], [[0, 0], [3, 2]], seed=1).shape
        (100, 3)
    """
    rng = np.random.default_rng(seed)
    centers = np.atleast_2d(np.asarray(means, dtype=float))
    n_classes, n_items = centers.shape
    classes = draw_classes(n, shares, n_classes, rng)
    class_sds, matrices = spreads_by_class(sds, correlations, n_classes, n_items)
    noise = rng.standard_normal((n, n_items))
    for k, root in enumerate(np.linalg.cholesky(matrices)):
        noise[classes == k] = noise[classes == k] @ root.T
    return _table(centers[classes] + noise * class_sds[classes], classes, items)


def spreads_by_class(
    sds: ArrayLike, correlations: ArrayLike | None, n_classes: int, n_items: int
) -> tuple[np.ndarray, np.ndarray]:
    """The SDs as classes x items, and the correlations as classes x items x items."""
    try:
        class_sds = np.broadcast_to(sds, (n_classes, n_items))
    except ValueError:
        raise ValueError(f"sds must be a number, one for each of {n_items} items, or classes x items.") from None
    matrices = np.eye(n_items) if correlations is None else np.asarray(correlations, dtype=float)
    shape = (n_classes, n_items, n_items)
    if not (
        matrices.shape in (shape, shape[1:], (1, *shape[1:]))
        and np.allclose(matrices, matrices.mT)
        and np.allclose(matrices.diagonal(axis1=-2, axis2=-1), 1)
        and (np.linalg.eigvalsh(matrices) > 0).all()
    ):
        raise ValueError(
            f"correlations must be a {n_items} x {n_items} matrix, or one for each class: symmetric and positive "
            "definite, with ones on the diagonal."
        )
    return class_sds, np.broadcast_to(matrices, shape)
