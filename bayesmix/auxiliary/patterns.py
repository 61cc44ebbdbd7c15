"""An LTA's patterns of classes over the waves, as the classes that an outcome is compared between.

Only the common patterns have a mean of their own. Taking all the rest as one class would bias those means, since a rare
pattern is mistaken for the common ones that resemble it, in its outcome too. So among the rest the outcome has an
effect of the class at each wave, in rows of evidence that follow the patterns' and are never shown.
"""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from bayesmix.auxiliary.chain import HeldItems, chain_of
from bayesmix.auxiliary.measurement import Evidence, FirstStep
from bayesmix.auxiliary.people import People
from bayesmix.core.priors import Priors
from bayesmix.data.people.sample import Sample
from bayesmix.errors import DataError
from bayesmix.results.fit import Fit
from bayesmix.results.withheld import FEWEST_PEOPLE, are_few
from bayesmix.structures.paths import commonest_paths, path_memberships, path_shares

MOST_PATTERNS = 32


def pattern_labels(paths: Sequence[Sequence[int]] | np.ndarray, classes: pd.Index) -> pd.Index:
    return pd.Index([" → ".join(map(str, classes[list(path)])) for path in paths], name="pattern")


def require_two_patterns(count: int) -> None:
    if count < 2:
        raise DataError(
            f"Fewer than two patterns over the waves have {FEWEST_PEOPLE} people who can be used, so there is nothing "
            "to compare. Compare the classes at one wave, with wave=."
        )


class PatternEvidence:
    """Like `Evidence`, with a row for each of `paths`, and then the rows that add up to that of all other patterns."""

    def __init__(self, fit: Fit, frame: pd.DataFrame, people: People, first_step: FirstStep) -> None:
        mixture, start = chain_of(fit)
        sample = Sample.collapse(mixture.codebook.encode(frame), people.at_each_wave(people.given.among(people.used)))
        chain, structure = HeldItems(mixture, sample, start), mixture.structure
        self._point = chain.params(chain.mode(chain.start, Priors().coefficient_sd))
        self._layers, self._population = structure.person_layers, structure.population_of_groups()
        self._by_wave = Evidence(first_step, frame, people.used.repeat(people.n_waves), structure.node_weights)
        self._shape = -1, people.n_waves, structure.n_states
        self.paths = commonest_paths(self._layers, self._point, self._population, MOST_PATTERNS)
        self.paths = self.paths[~are_few(self._memberships(self._by_wave.central)[0] @ people.weights.counts)]
        require_two_patterns(len(self.paths))
        self._shares = path_shares(self._layers, self._point, self._population, self.paths)
        self.central = self._under(self._by_wave.central)

    def _memberships(self, evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        by_person = evidence.T.reshape(self._shape) + 1e-100
        return path_memberships(self._layers, self._point, self._population.background, by_person, self.paths)

    def _under(self, evidence: np.ndarray) -> np.ndarray:
        of_paths, of_classes = self._memberships(evidence)
        rows, rest = of_paths / self._shares[:, None], 1 - self._shares.sum()
        if rest < 1e-9:
            return rows
        n_waves, n_classes = of_classes.shape[:2]
        passes_through = self.paths.T[:, None] == np.arange(n_classes)[:, None]
        of_others = (of_classes - passes_through @ of_paths).clip(1e-100).reshape(n_waves * n_classes, -1)
        return np.vstack([rows, of_others / (n_waves * rest)])

    def __len__(self) -> int:
        return len(self._by_wave)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self._under, self._by_wave)


def by_assigned_pattern(people: People) -> tuple[People, np.ndarray]:
    """With the patterns of their assigned classes as known classes, and those paths. A rare one counts as no class."""
    assert people.labels is not None
    paths, path_of = np.unique(people.labels, axis=0, return_inverse=True)
    sizes = np.bincount(path_of, people.given.counts * people.used)
    common = np.argsort(-sizes, kind="stable")[: min(MOST_PATTERNS, (~are_few(sizes)).sum())]
    require_two_patterns(len(common))
    labels = pd.Index(common).get_indexer(pd.Index(path_of))
    is_rare, classes = people.used & (labels < 0), pattern_labels(paths[common], people.classes)
    classified, used = people.classified & ~is_rare, people.used & ~is_rare
    return dataclasses.replace(people, classes=classes, labels=labels, classified=classified, used=used), paths[common]
