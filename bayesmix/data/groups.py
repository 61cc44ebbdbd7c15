"""Columns that sort people into a few known groups, or into many units such as schools."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bayesmix.data.answers import Label, factorize_answers
from bayesmix.data.frames import Name, column, refuse_dates
from bayesmix.data.items import UNSEEN, CategoricalItem
from bayesmix.data.limits import MAX_LEVELS, require_at_most
from bayesmix.data.weights import RowWeights
from bayesmix.errors import DataError, listing, unseen

# The estimates of a smaller group would give away its people's answers.
FEWEST_IN_GROUP = 5


@dataclass(frozen=True)
class Groups:
    """`shares` are the groups' parts of the population, by which their class shares are averaged."""

    name: Name
    labels: tuple[Label, ...]
    shares: tuple[float, ...]

    @classmethod
    def learn(cls, frame: pd.DataFrame, name: Name, weights: RowWeights) -> Self:
        values = column(frame, name)[weights.total > 0]
        refuse_dates(values)
        codes, labels = factorize_answers(values)
        people, totals = (np.bincount(codes, own[weights.total > 0]) for own in (weights.counts, weights.total))
        if len(labels) < 2:
            raise DataError(f"Column {name!r} has only the group {listing(labels)}. Leave out groups=.")
        refuse_singles(name, people, "groups")
        require_at_most(len(labels), MAX_LEVELS, f"groups in column {name!r}", "For schools, use nested_in=.")
        if small := [label for label, size in zip(labels, people) if size < FEWEST_IN_GROUP]:
            raise DataError(
                f"In column {name!r}, the group {listing(small)} has fewer than {FEWEST_IN_GROUP} people with "
                "answers: too few for shares of its own. Correct the spelling, merge it with another, or make it "
                "missing. For many small groups, use nested_in=."
            )
        return cls(name, tuple(labels), tuple((totals / totals.sum()).round(12).tolist()))

    def encode(self, frame: pd.DataFrame, counted: np.ndarray) -> np.ndarray:
        """Each row's group from 0, and -1 where it is missing. An unseen one is refused in the `counted` rows."""
        codes = CategoricalItem(self.name, self.labels).encode(frame)
        for row in np.flatnonzero((codes == UNSEEN) & counted)[:1]:
            group = frame[self.name].iloc[row : row + 1].tolist()[0]
            raise unseen(self.name, f"the group {group!r}", "groups", self.labels, "Recode it or make it missing.")
        return np.maximum(codes, -1)


def refuse_singles(name: Name, people: np.ndarray, setting: str) -> None:
    """`people` counts those in each group or unit."""
    if people.max() == 1 or (setting == "groups" and (people == 1).sum() > people.sum() / 2):
        raise DataError(
            f"Column {name!r} has {'about ' * int(people.max() > 1)}one row for each of its {len(people):,} values, "
            f"like a person's ID, so it groups nobody. Give {setting}= a column that people share."
        )
