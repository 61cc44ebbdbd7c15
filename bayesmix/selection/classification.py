"""How well a fit tells its classes apart."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesmix.data.frames import Table
from bayesmix.data.sample import Sample
from bayesmix.display import Displayed, Section
from bayesmix.engines.kernel import Kernel
from bayesmix.inference.draws import mean_memberships, over_row_blocks
from bayesmix.results.criteria import confusion, relative_entropy
from bayesmix.results.fit import Fit
from bayesmix.results.tables import summarise

_ENTROPY_DRAWS, _ENTROPY_PATTERNS = 400, 5000


@dataclass(frozen=True, eq=False, repr=False)
class Classification(Displayed):
    """Classification quality. As in other programs, the tables use the maximum-likelihood probabilities.

    For a model changed in PyMC, they use those at the posterior mean.

    Attributes:
        classes: each class's `model_share`, `modal_share`, `modal_count`, `avepp` and `occ`.
        by_assigned: the mean probability of each class (columns) among those assigned to each (rows).
        by_true: the probability of each assignment (columns) for a member of each class (rows).
        entropy: relative entropy at the maximum likelihood, and over the posterior with its interval.
        separation: for each item, the share of its variation that the classes explain, with an interval, and
            the `largest_difference` between two classes, in probability or in within-class SDs.
    """

    classes: pd.DataFrame
    by_assigned: pd.DataFrame
    by_true: pd.DataFrame
    entropy: pd.DataFrame
    separation: pd.DataFrame

    def relabelled(self, classes: pd.Index) -> "Classification":
        true, assigned = classes.rename("class"), classes.rename("assigned")
        return dataclasses.replace(
            self,
            classes=self.classes.set_axis(true),
            by_assigned=self.by_assigned.set_axis(assigned).set_axis(true, axis=1),
            by_true=self.by_true.set_axis(true).set_axis(assigned, axis=1),
        )

    def sections(self) -> list[Section]:
        return [
            *("Model and modal shares", self.classes),
            *("Mean class probabilities, by assigned class", self.by_assigned),
            *("Assignment probabilities, by class", self.by_true),
            *("Entropy", self.entropy),
            *("Share of each item's variation that the classes explain", self.separation),
        ]


def classification(fit: Fit, data: Table, *, n_jobs: int | None = None) -> Classification:
    """Classification tables, AvePP, OCC, entropy, and how far each item separates the classes."""
    return classify_sample(fit, fit.patterns(data), n_jobs)


def classify_sample(fit: Fit, sample: Sample, n_jobs: int | None) -> Classification:
    n_classes = fit.model.n_classes
    memberships = mean_memberships(fit.mixture, sample.rows, fit.point, n_jobs)
    assigned = memberships.argmax(axis=1)
    joint = np.column_stack([np.bincount(assigned, sample.weights * column, n_classes) for column in memberships.T])
    shares, modal = joint.sum(axis=0) / joint.sum(), joint.sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        by_assigned, by_true = joint / modal[:, None], joint.T / joint.sum(axis=0)[:, None]
        avepp = np.diag(by_assigned)
        occ = avepp / (1 - avepp) / (shares / (1 - shares)) if n_classes > 1 else np.nan
    counts = np.bincount(assigned, sample.counts, n_classes).round().astype(int)
    classes = {
        "model_share": shares,
        "modal_share": modal / modal.sum(),
        "modal_count": counts,
        "avepp": avepp,
        "occ": occ,
    }
    at_maximum = relative_entropy(confusion(memberships.T, sample.weights), sample.n, n_classes)
    entropy = {} if fit.maximum is None else {"maximum likelihood": summarise(at_maximum[None])}
    if fit.draws is not None:
        entropy["posterior"] = summarise(_entropy_draws(fit, sample, n_jobs))
    entropy_table = pd.concat([pd.DataFrame(row, index=[name]) for name, row in entropy.items()])
    tables = pd.DataFrame(classes), pd.DataFrame(by_assigned), pd.DataFrame(by_true)
    return Classification(*tables, entropy_table, _separation(fit)).relabelled(fit.classes)


def _entropy_draws(fit: Fit, sample: Sample, n_jobs: int | None) -> np.ndarray:
    values, part = (
        fit.params.spread_out(_ENTROPY_DRAWS),
        sample.thinned(_ENTROPY_PATTERNS, np.random.default_rng(0)),
    )

    def each_rows(kernel: Kernel) -> np.ndarray:
        memberships = kernel.memberships(values)
        return -(memberships * np.log(memberships)).sum(axis=1).T

    entropies = over_row_blocks(each_rows, fit.mixture, part.rows, 3 * values["share"].size, n_jobs)
    return relative_entropy(part.weights @ entropies, part.weights.sum(), fit.model.n_classes)


def _separation(fit: Fit) -> pd.DataFrame:
    values = fit.mixture.marginal(fit.params.spread_out(1000))
    measures = [family.separation(values) for family in fit.mixture.families]
    explained, difference = (np.hstack(parts) for parts in zip(*measures))
    index = pd.Index(fit.mixture.codebook.names, name="item")
    return pd.DataFrame(summarise(explained) | {"largest_difference": difference.mean(axis=0)}, index=index)
