"""The uncertainty about people's classes, as draws that a user can carry into an analysis of their own."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmix.core.params import CLASS, Params, evenly_spaced
from bayesmix.core.simplex import draw_from
from bayesmix.data.limits import require_memory
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.engines.kernel import Kernel
from bayesmix.errors import DataError, require_count
from bayesmix.inference.bootstrap import bootstrap_refits, simulated_refits
from bayesmix.inference.draws import BLOCK_CELLS
from bayesmix.progress import progress_bar, showing_progress
from bayesmix.results import rows, scoring
from bayesmix.tasks import Stream, derive_seed, resolve_seed

if TYPE_CHECKING:
    import xarray as xr

    from bayesmix.results.fit import Fit

_FEWER = "Ask for fewer draws, or take the rows in parts."
# An average needs no more refits than this, each of which is a whole climb.
_REFITS_TO_AVERAGE = 200


class Scorer:
    """A table under plausible parameters of a fit. Its arrays cover the rows that can be classified, `used`."""

    def __init__(
        self, fit: "Fit", frame: pd.DataFrame, n_draws: int, seed: int | None, n_jobs: int | None, progress: bool
    ) -> None:
        require_count("draws", n_draws)
        self.fit, self.frame, self.n_draws, self._n_jobs, self._progress = fit, frame, n_draws, n_jobs, progress
        self._seed = derive_seed(fit.settings.seed if seed is None else resolve_seed(seed), Stream.DRAWN_CLASSES)
        self.rng = np.random.default_rng(self._seed)
        self.rows, self.index = rows.to_score(fit.mixture, fit.data_summary, frame), fit.mixture.codebook.index(frame)
        self.used = self.rows.usable
        if not fit.has_built_likelihood:
            people, positions = rows.as_people(*fit.encode(frame))
            self._given = fit.fitted_people(people).memberships
            places = scoring.placed(np.arange(len(people)), positions, self.rows)
            self.used = ~np.isnan(places)
            self._place_given = places[self.used].astype(int)
        if not self.used.any():
            raise DataError("No row of the data has an answer and all its covariates, so nobody has a class.")
        self._patterns, pattern_of = self.rows.distinct(self.used)
        self._pattern_of = pattern_of[self.used]
        fit.mixture.require_possible(self._patterns)

    @property
    def counts(self) -> np.ndarray:
        """The people that each of all the rows stands for."""
        weights = rows.any_counts(self.fit.data_summary, self.frame)
        return self.fit.mixture.codebook.weights(self.frame, weights).counts.astype(int)

    @cached_property
    def points(self) -> Params:
        """The posterior's draws, or refits in their place."""
        fit, running = self.fit, (self.n_draws, self._seed, self._n_jobs)
        if fit.draws is not None:
            return fit.params
        from bayesmix.results.source import fitted_sample

        try:
            sample = fitted_sample(fit, self.frame)
        except DataError:
            # Refits to other people's answers would move the classes, so the answers are simulated.
            size = fit.data_summary.n / fit.criteria.get("design_effect", 1)
            with showing_progress(self._progress):
                return simulated_refits(fit.mixture, Sample.collapse(self.rows), fit.point, size, *running)
        with showing_progress(self._progress):
            return bootstrap_refits(fit.mixture, sample, fit.point, *running)

    def spaced(self) -> np.ndarray:
        """The positions of `n_draws` points, or of all."""
        return evenly_spaced(self.points.count, self.n_draws)

    def shuffled(self) -> np.ndarray:
        """The positions of `n_draws` random points, none twice before all have had a turn."""
        return np.resize(self.rng.permutation(self.points.count), self.n_draws)

    def in_parts(self, positions: np.ndarray, n_people: int = 0) -> Iterator[np.ndarray]:
        """A few at a time, so that memory stays flat even if the rows stand for more people."""
        size = max(1, BLOCK_CELLS // 4 // (max(len(self.rows), n_people) * len(self.fit.classes)))
        with progress_bar("Drawing memberships" if self._progress else None, len(positions)) as bar:
            for at in range(0, len(positions), size):
                yield positions[at : at + size]
                bar.update(len(positions[at : at + size]))

    @cached_property
    def _kernel(self) -> Kernel:
        return Kernel(self.fit.mixture, self._patterns)

    @cached_property
    def _answers(self) -> tuple[Kernel, np.ndarray]:
        answers, answers_of = self._patterns.answers
        return Kernel(self.fit.mixture.measurement, answers), answers_of[self._pattern_of]

    def probabilities(self, positions: np.ndarray) -> np.ndarray:
        """Points x classes x used rows."""
        if not self.fit.has_built_likelihood:
            return self._given[positions][:, self._place_given].mT
        return self._kernel.memberships(self.points.at(positions)).take(self._pattern_of, 2)

    def evidence(self, positions: np.ndarray, taken: np.ndarray) -> np.ndarray:
        """Points x classes x `taken` of P(the row's own answers | class), scaled to sum to 1."""
        (kernel, answers_of), mixture = self._answers, self.fit.mixture
        with_even_shares = mixture.measured(self.points.at(positions), 1 / mixture.n_classes)
        return kernel.memberships(with_even_shares).take(answers_of[taken], 2)

    def classes(self, positions: np.ndarray, taken: np.ndarray) -> np.ndarray:
        """Points x `taken` of classes from 0. `taken` are positions among the used rows, a person's in a run."""
        if not self.fit.mixture.structure.links_rows:
            return np.array([draw_from(chances.T[taken], self.rng) for chances in self.probabilities(positions)])
        self.fit.require_built_likelihood("Joint draws of the classes of linked people")
        people, structure = self.rows[np.flatnonzero(self.used)[taken]], self.fit.mixture.structure
        points = list(self.points.at(positions).each())
        has_trait = structure.n_states > structure.n_classes
        evidence = (self._by_node(point, taken) for point in points) if has_trait else self.evidence(positions, taken)
        pairs = zip(points, evidence)
        return np.array([structure.draw(point, people, self.rng, each.T + 1e-300)[CLASS] for point, each in pairs])

    def _by_node(self, point: Params, taken: np.ndarray) -> np.ndarray:
        """`evidence` for each class at each node of a trait, which ties a person's waves together."""
        (kernel, answers_of), mixture = self._answers, self.fit.mixture
        chances = kernel.node_chances(mixture.measured(point, 1 / mixture.n_classes))
        by_state = (chances / mixture.structure.node_weights[:, None, None]).reshape(-1, kernel.n_rows)
        return by_state[:, answers_of[taken]]


def each_person(encoded: Rows, counts: np.ndarray) -> np.ndarray:
    """The rows of each person in turn, where a row may stand for several."""
    return encoded.of_people(np.arange(len(encoded) // encoded.n_waves).repeat(counts[:: encoded.n_waves]))


def membership_draws(scorer: Scorer) -> "xr.DataArray":
    import xarray as xr

    fit, index = scorer.fit, scorer.index
    n_draws = min(scorer.n_draws, fit.params.count) if fit.draws else scorer.n_draws
    require_memory(8 * n_draws * len(index) * len(fit.classes), "These draws of membership", _FEWER)
    positions = scorer.spaced()
    values, at = np.full((n_draws, len(index), len(fit.classes)), np.nan), 0
    for part in scorer.in_parts(positions):
        values[at : at + len(part), scorer.used] = scorer.probabilities(part).mT
        at += len(part)
    people = rows.people_of(index, scorer.rows.n_waves).to_flat_index()
    coords: list[tuple[Any, np.ndarray]] = [("draw", positions), ("person", people.to_numpy())]
    coords += [(axis.name, axis.to_numpy()) for axis in map(fit.axis, fit.mixture.structure.class_dims)]
    return xr.DataArray(values.reshape([len(labels) for _, labels in coords]), coords, name="probability")


def draw_classes(scorer: Scorer) -> pd.DataFrame:
    counts = scorer.counts
    require_memory(24 * scorer.n_draws * counts.sum(), "These drawn classes", _FEWER)
    people = each_person(scorer.rows, counts)
    has_class, columns = scorer.used[people], []
    codes, taken = np.full(len(people), -1), (scorer.used.cumsum() - 1)[people[has_class]]
    labels = scoring.nullable(scorer.fit.classes)
    for part in scorer.in_parts(scorer.shuffled(), len(people)):
        for drawn in scorer.classes(part, taken):
            codes[has_class] = drawn
            columns.append(labels.take(codes, allow_fill=True))
    return pd.DataFrame(dict(enumerate(columns)), scorer.index[people], copy=False).rename_axis(columns="draw")


def coclustering(scorer: Scorer) -> pd.DataFrame:
    n_rows = len(scorer.index)
    require_memory(24 * n_rows**2, f"The co-clustering of {n_rows:,} rows", "Pass a sample of the rows.")
    table = np.full((n_rows, n_rows), np.nan)
    table[np.ix_(scorer.used, scorer.used)] = shared_class(scorer, np.arange(scorer.used.sum()))
    return pd.DataFrame(table, scorer.index, scorer.index, copy=False)


def shared_class(scorer: Scorer, taken: np.ndarray) -> np.ndarray:
    """For these positions among the used rows, the probability that each pair is in one class."""
    if scorer.fit.draws is None:
        scorer.n_draws = min(scorer.n_draws, _REFITS_TO_AVERAGE)
    together, positions = np.zeros((len(taken), len(taken))), scorer.spaced()
    # Given the parameters, the classes of different units are independent.
    for part in scorer.in_parts(positions):
        chances = scorer.probabilities(part).take(taken, 2).reshape(-1, len(taken))
        together += chances.T @ chances
    together /= len(positions)
    if scorer.fit.mixture.structure.links_rows:
        everyone, unit_of = np.arange(scorer.used.sum()), scorer.rows.unit_of[scorer.used][taken]
        drawn = np.vstack([scorer.classes(part, everyone)[:, taken] for part in scorer.in_parts(scorer.shuffled())])
        for unit in pd.Series(unit_of).groupby(unit_of).indices.values():
            marks = np.vstack([drawn[:, unit] == k for k in range(len(scorer.fit.classes))]).astype(float)
            together[np.ix_(unit, unit)] = marks.T @ marks / len(drawn)
    np.fill_diagonal(together, 1)
    return together.clip(0, 1, out=together)
