"""What a fit has beyond its classes: groups' shares, schools' upper classes, and transitions between waves."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.core.params import Params
from bayesmix.data.frames import Table, as_frame
from bayesmix.data.summary import DataSummary
from bayesmix.display import Section
from bayesmix.results import rows, scoring, tables
from bayesmix.results.estimates import Estimates
from bayesmix.results.uncertainty import PROBABILITY
from bayesmix.structures.markov import Chain

_MOST_GROUPS_COMPARED = 6


class Structured(Estimates):
    """The part of `Fit` that depends on how its people belong together."""

    data_summary: DataSummary

    def _probabilities(self, find: Callable[[Params], np.ndarray]) -> tables.Summary:
        spread = self._uncertainty
        return spread.summary(find(spread.params), PROBABILITY)

    def _require(self, part: object, option: str) -> None:
        if part is None:
            raise AttributeError(f"This model has no such table. It comes with {option}.")

    def require_one_wave(self, purpose: str, remedy: str) -> None:
        if self.mixture.codebook.waves:
            raise ValueError(f"{purpose} one class for each person, but an LTA has one at each wave. {remedy}")

    @property
    def group_shares(self) -> pd.DataFrame:
        """For `groups=`: each class's share of each group. A long table: group, class, estimate, sd, lower, upper."""
        self._require(self.mixture.codebook.groups, "groups=")
        return tables.crossed(self._probabilities(itemgetter("group_share")), self._levels, self.classes)

    @property
    def share_differences(self) -> pd.DataFrame:
        """For `groups=`: a class's share of `group` less its share of `against`, with its sign's probability or p."""
        self._require(self.mixture.codebook.groups, "groups=")
        spread, groups, parts = self._uncertainty, self._levels, []
        shares = spread.params["group_share"]
        for g in range(len(groups) - 1):
            gaps = shares[:, [g], None] - shares[:, None, g + 1 :]
            summary = spread.summary(gaps, (-1, 1)) | spread.signs(gaps)
            parts.append(tables.crossed(summary, groups[[g]], groups[g + 1 :].rename("against"), self.classes))
        return pd.concat(parts, ignore_index=True)

    @property
    def upper_classes(self) -> pd.Index:
        """For `nested_in=`: the labels of the schools' classes, largest first."""
        self._require(self.mixture.codebook.nested_in, "nested_in=")
        return pd.Index(list(range(1, self.mixture.structure.n_upper + 1)), name="upper_class")

    @property
    def upper_shares(self) -> pd.DataFrame:
        """For `nested_in=`: each upper class's share of the schools."""
        index = self.upper_classes
        return tables.by_class(self._probabilities(itemgetter("upper_share")), index)

    @property
    def composition(self) -> pd.DataFrame:
        """For `nested_in=`: each class's share of the people in each upper class's schools, as a long table."""
        index = self.upper_classes
        return tables.crossed(self._probabilities(itemgetter("composition")), index, self.classes)

    def upper_membership(self, data: Table) -> pd.DataFrame:
        """For `nested_in=`: each school's `upper_class` and its probabilities, like `membership`, and its size `n`.

        Example:
            >>> data = bm.simulate.wellbeing(seed=1)
            >>> fit = bm.LCA(3, data.attrs["items"], nested_in="school").fit(data, "em", seed=1)
            >>> fit.upper_membership(data)["upper_class"].value_counts().tolist()
            [25, 15]
        """
        frame, classes, codebook = as_frame(data), self.upper_classes, self.mixture.codebook
        encoded, ids = rows.to_score(self.mixture, self.data_summary, frame), codebook.schools(frame)[1]
        scored, people = np.full((len(ids), 3, len(classes)), np.nan), np.zeros(len(ids), int)
        if encoded.usable.any():
            placed = encoded.distinct(encoded.usable)[0]
            self.mixture.require_possible(placed)
            people = np.bincount(placed.school[:, 0], minlength=len(ids))
            scored[people > 0] = scoring.score_schools(self.mixture, self.params, placed)
        table = scoring.membership_table(scored, classes, pd.Index(ids, name=codebook.nested_in))
        return table.rename(columns={"class": "upper_class"}).assign(n=people)

    @property
    def _chain(self) -> Chain:
        self._require(self.mixture.codebook.waves, "LTA")
        assert isinstance(self.mixture.structure, Chain)
        return self.mixture.structure

    @property
    def _step_labels(self) -> list[pd.Index]:
        steps = pd.Index(list(range(1, self._chain.n_waves)), name="step")
        return [steps, self.classes.rename("from"), self.classes.rename("to")]

    @property
    def wave_shares(self) -> pd.DataFrame:
        """For `LTA`: each class's share at each wave. A long table: wave, class, estimate, sd, lower, upper."""
        return tables.crossed(self._probabilities(self._chain.level_shares), self._levels, self.classes)

    @property
    def transitions(self) -> pd.DataFrame:
        """For `LTA`: the probability of each move. A long table: step, from, to, estimate, sd, lower, upper.

        Step 1 leads from the first wave to the second. With covariates, these are averages over the people.
        """
        return tables.crossed(self._probabilities(self._chain.transitions), *self._step_labels)

    @property
    def transition_effects(self) -> pd.DataFrame:
        """For `LTA` with `covariates=`: log odds of each move against staying, by step, from, to and term."""
        steps, origins, targets = self._step_labels
        self._require(design := self.mixture.codebook.design, "covariates=")
        assert design is not None
        spread = self._uncertainty
        draws = self.mixture.reported(spread.params)["transition_coefficient"][1]
        draws = draws[:, None] if self._chain.is_stationary else draws
        staying = np.diagonal(draws, axis1=2, axis2=3).mT[:, :, :, None]
        draws = np.broadcast_to(draws - staying, (len(draws), len(steps), *draws.shape[2:]))
        table = tables.crossed(
            spread.summary(draws) | spread.signs(draws), steps, origins, targets, pd.Index(design.terms, name="term")
        )
        return tables.with_odds_ratios(table[table["from"] != table["to"]].reset_index(drop=True))

    @property
    def shows_differences(self) -> bool:
        return len(self._levels) <= _MOST_GROUPS_COMPARED and len(self.classes) > 1

    @property
    def has_one_transition(self) -> bool:
        return self._chain.is_stationary and self.mixture.codebook.design is None

    def structure_sections(self) -> list[Section]:
        # The tables above that this model has, for reading.
        codebook, titled = self.mixture.codebook, dict[str, Any]()
        if codebook.groups:
            titled[f"Class shares by {codebook.groups.name}"] = tables.wide(self.group_shares, "class")
            if self.shows_differences:
                titled["Differences in shares"] = tables.without_blanks(self.share_differences)
        if codebook.nested_in is not None:
            titled[f"Upper classes of {codebook.nested_in}"] = tables.without_blanks(self.upper_shares)
            titled["Class shares within each upper class"] = tables.wide(self.composition, "class")
        if codebook.waves:
            titled["Class shares by wave"] = tables.wide(self.wave_shares, "class")
            is_one = self.has_one_transition
            moves = self.transitions.query("step == 1").drop(columns="step") if is_one else self.transitions
            titled["Transitions" + " at every step" * is_one] = tables.wide(moves, "to")
        if codebook.waves and codebook.design and len(self.classes) > 1:
            effects = tables.without_blanks(self.transition_effects)
            effects = effects.query("step == 1").drop(columns="step") if self._chain.is_stationary else effects
            titled["Log odds of each move against staying"] = effects
        return [part for pair in titled.items() for part in pair]
