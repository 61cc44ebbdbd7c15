"""How well a fit tells its classes apart."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.data.frames import Table
from bayesmix.data.people.sample import Sample
from bayesmix.display import Displayed, Section
from bayesmix.engines.kernel import Kernel
from bayesmix.inference.draws import mean_memberships, over_row_blocks
from bayesmix.results.criteria import confusion, relative_entropy
from bayesmix.results.fit import Fit
from bayesmix.results.source import require_fit
from bayesmix.results.tables import summarise

_ENTROPY_DRAWS, _ENTROPY_PATTERNS = 400, 5000
_MAXIMUM = "maximum likelihood"
_TITLES = {
    "classes": "Model and modal shares",
    "by_assigned": "Mean class probabilities, by assigned class",
    "by_true": "Assignment probabilities, by class",
}


@dataclass(frozen=True, eq=False, repr=False)
class Classification(Displayed):
    """Classification quality, from the class probabilities that `predict` uses.

    Attributes:
        classes: each class's `model_share`, `modal_share`, `modal_count`, `avepp` and `occ`.
        by_assigned: the mean probability of each class (columns) among those assigned to each (rows).
        by_true: the probability of each assignment (columns) for a member of each class (rows).
        entropy: relative entropy at the maximum likelihood, and over the posterior with its interval.
        separation: for each item, the share of its variation that the classes explain, with an interval, and
            the `largest_difference` between two classes, in probability or in within-class SDs.
        basis: whether the first three tables are those of the "posterior" or of the "maximum likelihood".
        level: that of the intervals.
        ml_classes, ml_by_assigned, ml_by_true: those three at the maximum likelihood, as other programs give
            them. None for a model changed in PyMC.
    """

    classes: pd.DataFrame
    by_assigned: pd.DataFrame
    by_true: pd.DataFrame
    entropy: pd.DataFrame
    separation: pd.DataFrame
    basis: str
    level: float
    ml_classes: pd.DataFrame | None
    ml_by_assigned: pd.DataFrame | None
    ml_by_true: pd.DataFrame | None

    def relabelled(self, classes: pd.Index) -> "Classification":
        true, assigned = classes.rename("class"), classes.rename("assigned")
        changes: dict[str, Any] = {}
        prefixes = [""] if self.ml_classes is None else ["", "ml_"]
        for prefix in prefixes:
            by_class, by_assigned, by_true = self._tables(prefix)
            changes[f"{prefix}classes"] = by_class.set_axis(true)
            changes[f"{prefix}by_assigned"] = by_assigned.set_axis(assigned).set_axis(true, axis=1)
            changes[f"{prefix}by_true"] = by_true.set_axis(true).set_axis(assigned, axis=1)
        return dataclasses.replace(self, **changes)

    def _tables(self, prefix: str) -> list[pd.DataFrame]:
        return [getattr(self, prefix + name) for name in _TITLES]

    def sections(self) -> list[Section]:
        bases = {self.basis: ""}
        if self.ml_classes is not None:
            bases[_MAXIMUM] = "ml_"
        tables = {
            f"{title} ({basis})": table
            for basis, prefix in bases.items()
            for title, table in zip(_TITLES.values(), self._tables(prefix))
        }
        tables |= {"Entropy": self.entropy, "Share of each item's variation that the classes explain": self.separation}
        return [part for titled in tables.items() for part in titled]


def classification(fit: Fit, data: Table, *, level: float | None = None, n_jobs: int | None = None) -> Classification:
    """Classification tables, AvePP, OCC, entropy, and how far each item separates the classes.

    Args:
        fit: the fit to describe.
        data: the table that it was fitted to.
        level: that of the intervals; the fit's if None.
        n_jobs: cores to use; all if None.

    Example:
        >>> data = bm.datasets.load("carcinoma")
        >>> fit = bm.LCA(2).fit(data, "em", seed=1)
        >>> bm.classification(fit, data).classes["avepp"].round(2).tolist()
        [1.0, 1.0]
    """
    require_fit("classification", fit)
    return classify_sample(fit.at_level(level), fit.patterns(data), n_jobs)


def classify_sample(fit: Fit, sample: Sample, n_jobs: int | None) -> Classification:
    memberships = mean_memberships(fit.mixture, sample.rows, fit.params, n_jobs)
    at_maximum: list[pd.DataFrame | None] = [None] * len(_TITLES)
    entropy = {}
    if fit.maximum is not None:
        likeliest = (
            memberships if fit.draws is None else mean_memberships(fit.mixture, sample.rows, fit.maximum, n_jobs)
        )
        at_maximum = [*_tables(likeliest, sample)]
        total = confusion(likeliest.T, sample.weights)
        entropy[_MAXIMUM] = summarise(
            relative_entropy(total, sample.counts.sum(), fit.model.n_classes)[None], fit.level
        )
    if fit.draws is not None:
        entropy["posterior"] = summarise(_entropy_draws(fit, sample, n_jobs), fit.level)
    entropy_table = pd.concat([pd.DataFrame(row, index=[name]) for name, row in entropy.items()])
    basis = _MAXIMUM if fit.draws is None else "posterior"
    tables = *_tables(memberships, sample), entropy_table, _separation(fit)
    return Classification(*tables, basis, fit.level, *at_maximum).relabelled(fit.classes)


def _tables(memberships: np.ndarray, sample: Sample) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    n_classes, assigned = memberships.shape[1], memberships.argmax(axis=1)
    joint = np.column_stack([np.bincount(assigned, sample.weights * column, n_classes) for column in memberships.T])
    shares, modal = joint.sum(axis=0) / joint.sum(), joint.sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        by_assigned, by_true = joint / modal[:, None], joint.T / joint.sum(axis=0)[:, None]
        avepp = np.diag(by_assigned)
        occ = avepp / (1 - avepp) / (shares / (1 - shares)) if n_classes > 1 else np.nan
    classes = {
        "model_share": shares,
        "modal_share": modal / modal.sum(),
        "modal_count": np.bincount(assigned, sample.counts, n_classes).round().astype(int),
        "avepp": avepp,
        "occ": occ,
    }
    return pd.DataFrame(classes), pd.DataFrame(by_assigned), pd.DataFrame(by_true)


def _entropy_draws(fit: Fit, sample: Sample, n_jobs: int | None) -> np.ndarray:
    values = fit.params.spread_out(_ENTROPY_DRAWS)
    part = sample.thinned(_ENTROPY_PATTERNS, np.random.default_rng(0))

    def each_rows(kernel: Kernel) -> np.ndarray:
        memberships = kernel.memberships(values)
        return -(memberships * np.log(memberships)).sum(axis=1).T

    entropies = over_row_blocks(each_rows, fit.mixture, part.rows, 3 * values["share"].size, n_jobs)
    return relative_entropy(part.weights @ entropies, part.weights.sum(), fit.model.n_classes)


def _separation(fit: Fit) -> pd.DataFrame:
    values = fit.mixture.marginal(fit.described.spread_out(1000))
    measures = [family.separation(values) for family in fit.mixture.families]
    explained, difference = (np.hstack(parts) for parts in zip(*measures))
    index = pd.Index(fit.mixture.codebook.names, name="item")
    return pd.DataFrame(summarise(explained, fit.level) | {"largest_difference": difference.mean(axis=0)}, index=index)
