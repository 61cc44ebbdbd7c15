"""One data set of a study: the masking paper's methods, each choosing K from 1 to 6, and any of the user's."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesmix.baselines.rand_index import adjusted_rand, cross_counts
from bayesmix.baselines.scan import scan
from bayesmix.data.frames import as_frame, column
from bayesmix.fitting.pipeline import estimate
from bayesmix.inference.settings import Settings
from bayesmix.models import LCA, Encodings
from bayesmix.results.fit import Fit
from bayesmix.selection.comparing.comparison import Comparison
from bayesmix.simulate.generators import TRUE_CLASS
from bayesmix.simulate.papers import masking_parameters
from bayesmix.simulate.trials import Condition, Row

MAX_CLASSES, STARTS, GAP_REFERENCES = 6, 10, 10
_INDICES = {"mrpc": "mrpc", "ch": "calinski_harabasz", "silhouette": "silhouette", "gap": "gap"}
# For each way of fitting an LCA: its method, whether it selects items, and the criterion of each contestant.
_LCA_FITS = (
    ("em", False, {"lca_aic": "aic", "lca_bic": "bic", "lca_abic": "abic"}),
    ("em", True, {"lca_select": "bic"}),
    ("gibbs", False, {"lca_loo": "loo", "lca_waic": "waic"}),
)
PAPER_METHODS = (
    "lca_aic",
    "lca_bic",
    "kmeans_mrpc",
    "kmeans_ch",
    "kmeans_silhouette",
    "kmedians_ch",
    "kmedians_silhouette",
)
DEFAULT_METHODS = (*PAPER_METHODS, "lca_abic", "kmeans_gap", "lca_select", "oracle")
METHODS = (*DEFAULT_METHODS, "lca_loo", "lca_waic")

type Generator = Callable[..., Any]
type Method = Callable[[pd.DataFrame, int], Any]
type Choice = tuple[str, int, np.ndarray]


def contest(
    generator: Generator, given: Mapping[str, Method], condition: Condition, methods: Sequence[str], seed: int
) -> list[Row]:
    """Each method's chosen number of classes, and its ARI against the true classes. `given` are the user's methods."""
    data = as_frame(generator(**condition, seed=seed))
    truth = pd.factorize(column(data, TRUE_CLASS), sort=True)[0]
    data, built_in = data.drop(columns=TRUE_CLASS), [method for method in methods if method not in given]
    choices = [*_latent_classes(data, built_in, seed), *_distances(data, built_in, seed)]
    if "oracle" in built_in:
        choices.append(_oracle(data, condition))
    rows = {method: _scored(chosen, labels, truth) for method, chosen, labels in choices}
    rows |= {name: _of_result(name, given[name](data.copy(), seed), data, truth) for name in methods if name in given}
    true_k = {} if "n_classes" in condition else {"n_classes": int(truth.max()) + 1}
    return [true_k | rows[method] for method in methods]


def _scored(chosen: int, labels: ArrayLike, truth: np.ndarray) -> Row:
    codes = pd.factorize(pd.Series(labels), sort=True)[0]
    return {"chosen_classes": int(chosen), "ari": adjusted_rand(cross_counts(truth, codes, np.ones(len(truth))))}


def _of_result(name: str, result: Any, data: pd.DataFrame, truth: np.ndarray) -> Row:
    if isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping):
        return _of_result(name, result[0], data, truth) | dict(result[1])
    result = result.best if isinstance(result, Comparison) else result
    labels = result.predict(data, n_jobs=1, progress=False) if isinstance(result, Fit) else result
    if np.shape(labels) != truth.shape:
        raise ValueError(f"The method {name!r} must return a fit, a comparison or a label for each row of its data.")
    return _scored(result.model.n_classes if isinstance(result, Fit) else pd.Series(labels).nunique(), labels, truth)


def _latent_classes(data: pd.DataFrame, methods: Sequence[str], seed: int) -> Iterator[Choice]:
    encodings: Encodings = {}
    for method, select_items, criteria in _LCA_FITS:
        if criteria.keys().isdisjoint(methods):
            continue
        settings = Settings(seed, method, chains=2, draws=500, tune=200, starts=STARTS)
        problems = (model.prepare(data, shared=encodings) for model in LCA.grid(MAX_CLASSES, select_items=select_items))
        fits = [estimate(problem, settings, n_jobs=1)[0] for problem in problems]
        fits = [fit for fit in fits if fit.diagnostics.identified]
        labels = {}
        for name, criterion in criteria.items():
            best = fits[np.argmin([fit.criteria[criterion] for fit in fits])]
            if best not in labels:
                labels[best] = best.predict(data, n_jobs=1, progress=False).to_numpy(int) - 1
            yield name, best.model.n_classes, labels[best]


def _distances(data: pd.DataFrame, methods: Sequence[str], seed: int) -> Iterator[Choice]:
    for family in ("kmeans", "kmedians"):
        wanted = {name: index for short, index in _INDICES.items() if (name := f"{family}_{short}") in methods}
        if wanted:
            references = GAP_REFERENCES if "gap" in wanted.values() else 0
            result = scan(
                data,
                family,
                MAX_CLASSES,
                starts=STARTS,
                references=references,
                seed=seed,
                n_jobs=1,
                progress=False,
            )
            for name, index in wanted.items():
                chosen = result.picks.get(index, 1)
                yield name, chosen, result.estimators[chosen].labels_


def true_parameters(condition: Condition) -> tuple[np.ndarray, np.ndarray]:
    """The shares and answer probabilities of one of the masking study's conditions."""
    return masking_parameters(**{factor: level for factor, level in condition.items() if factor != "n"})


def _oracle(data: pd.DataFrame, condition: Condition) -> Choice:
    shares, probabilities = true_parameters(condition)
    likelihoods = np.log(probabilities + 1e-300)[:, np.arange(data.shape[1]), data.to_numpy()].sum(axis=-1)
    return "oracle", condition["n_classes"], (likelihoods.T + np.log(shares)).argmax(axis=1)
