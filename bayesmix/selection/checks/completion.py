"""Real people with their missing answers drawn from the fit.

Whether an answer is missing may depend on the person's other answers, so replicates cannot be given the same gaps.
But if answers are missing at random and the model is true, completed people are like complete replicates.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesmix.core.params import CLASS, Params
from bayesmix.data.people.rows import Rows
from bayesmix.engines.kernel import Kernel
from bayesmix.inference.draws import class_evidence
from bayesmix.inference.given_answers import draw_normals
from bayesmix.mixture import Mixture

_METROPOLIS_STEPS = 40


class Completion:
    """`template` has the people's covariates and no gaps, for replicates to be drawn into."""

    def __init__(self, mixture: Mixture, people: Rows) -> None:
        self._mixture, codebook = mixture, mixture.codebook
        # A person's waves, or a school's people, inform each other's classes.
        self._gapped = np.bincount(people.unit_of, ~codebook.fold(people).observed.all(axis=1))[people.unit_of] > 0
        self._rows, self.has_gaps = people[self._gapped], bool(self._gapped.any())
        # Whose class is known may depend on the answers too, so the classes are kept only if everyone's is.
        self._people = people if (people.known >= 0).all() else replace(people, known=np.full_like(people.known, -1))
        blank = replace(self._people, codes=np.zeros_like(people.codes), scores=np.zeros_like(people.scores))
        self.template, self._everyone = self._without_other_levels(blank), people
        self._is_inexact = np.zeros(people.scores.shape[1], bool)
        for family in mixture.families:
            if not family.completes_exactly:
                self._is_inexact[family.columns] = True

    def _without_other_levels(self, rows: Rows) -> Rows:
        """Without answers to the copies of free items that belong to other groups or waves."""
        return self._mixture.codebook.spread(self._mixture.codebook.fold(rows))

    def _states(self, values: Params, rows: Rows, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return self._mixture.structure.draw(values, rows, rng, class_evidence(self._mixture, rows, values))

    def everyones_class(self, values: Params, rng: np.random.Generator) -> np.ndarray:
        return self._states(values, self._everyone, rng)[CLASS]

    def draw(self, values: Params, rng: np.random.Generator) -> Rows:
        if not self.has_gaps:
            return self._people
        states = self._states(values, self._rows, rng)
        classes, normals = states[CLASS], draw_normals(self._mixture, self._rows, values, states, rng)

        def propose() -> Rows:
            return self._without_other_levels(self._mixture.items.complete(values, self._rows, classes, normals, rng))

        filled = propose()
        if np.isnan(self._rows.scores[:, self._is_inexact]).any():
            self._correct(values, classes, filled, propose, rng)
        codes, scores = self._people.codes.copy(), self._people.scores.copy()
        codes[self._gapped], scores[self._gapped] = filled.codes, filled.scores
        return replace(self._people, codes=codes, scores=scores)

    def _correct(
        self, values: Params, classes: np.ndarray, filled: Rows, propose: Callable[[], Rows], rng: np.random.Generator
    ) -> None:
        """Independence Metropolis, in place, for families whose draws ignore the answers given."""
        weights = self._log_weights(values, classes, filled)
        for step in range(_METROPOLIS_STEPS):
            proposal = propose()
            proposed = self._log_weights(values, classes, proposal)
            if step == 0 and np.allclose(proposed, weights, rtol=0, atol=1e-6):
                return  # the items are independent, so the first draw was exact
            taken = proposed + rng.exponential(size=len(weights)) > weights
            filled.scores[taken], weights[taken] = proposal.scores[taken], proposed[taken]

    def _log_weights(self, values: Params, classes: np.ndarray, filled: Rows) -> np.ndarray:
        """The log density of those families' given answers, given the class and the drawn ones."""
        hidden = self._is_inexact & ~np.isnan(self._rows.scores)
        joint, values = [], self._mixture.measured(values)
        for rows in (filled, replace(filled, scores=np.where(hidden, np.nan, filled.scores))):
            kernel = Kernel(self._mixture.measurement, rows)
            of_drawn_class = kernel.memberships(values)[classes, np.arange(len(classes))]
            joint.append(kernel.log_likelihoods(values) + np.log(np.maximum(of_drawn_class, 1e-300)))
        return joint[0] - joint[1]
