"""Items with parameters of their own in each group or at each wave.

Such an item becomes one copy for each level, which the people of every other level did not answer. Every family
marginalises missing answers, so none needs to know more.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.data.codebook import Codebook, fields_of
from bayesmix.data.coding.items import CategoricalItem
from bayesmix.data.coding.roles import refuse_repeats
from bayesmix.data.frames import Name
from bayesmix.data.limits import FEWEST_IN_GROUP, MAX_ITEMS, require_at_most
from bayesmix.data.people.rows import Rows
from bayesmix.errors import DataError

type ItemsByFamily = tuple[tuple[Name, ...], ...]


@dataclass(frozen=True)
class Copies(Codebook):
    """`source` with its free items copied. `origins` has each copy's item and level."""

    source: Codebook = field(default_factory=lambda: Codebook((), ()))
    origins: dict[Name, tuple[Name, int]] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Codebook, free: frozenset[Name], members: ItemsByFamily) -> Codebook:
        """Each family's `members` stay together: first its common items, then each level's copies."""
        if not free:
            return source
        items, designs = dict(zip(source.names, source.items)), dict(source.direct)
        origins: dict[Name, tuple[Name, int]] = {}
        listed: list[Any] = []
        for names in sorted(members, key=lambda names: source.names.index(names[0])):
            copies: dict[Name, tuple[Name, int]] = {
                f"{n} ({label})": (n, at) for at, label in enumerate(source.levels) for n in names if n in free
            }
            listed += [items[name] for name in names if name not in free]
            listed += [replace(items[name], name=copy) for copy, (name, _) in copies.items()]
            origins |= copies
        refuse_repeats(item.name for item in listed)
        require_at_most(len(listed), MAX_ITEMS, "items, counting each free one at each level", "Free fewer.")
        n_coded = sum(isinstance(item, CategoricalItem) for item in listed)
        direct = [(name, design) for name, design in source.direct if name not in free]
        direct += [(copy, designs[name]) for copy, (name, _) in origins.items() if name in designs]
        categorical, continuous = tuple(listed[:n_coded]), tuple(listed[n_coded:])
        fields = fields_of(source, categorical=categorical, continuous=continuous, direct=tuple(direct))
        return cls(**fields, source=source, origins=origins)

    @property
    def whole(self) -> Codebook:
        return self.source

    @property
    def copies(self) -> dict[Name, tuple[Name, int]]:
        return self.origins

    @cached_property
    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        """Each item's position in `source`, and its level; -1 for one that is common to all."""
        position = {name: at for at, name in enumerate(self.source.names)}
        origins = [self.origins.get(name, (name, -1)) for name in self.names]
        return np.array([position[name] for name, _ in origins]), np.array([level for _, level in origins])

    @cached_property
    def _direct_columns(self) -> np.ndarray:
        widths = [len(design.terms) - 1 for _, design in self.source.direct]
        columns = dict(zip(dict(self.source.direct), np.split(np.arange(sum(widths)), np.cumsum(widths))))
        return np.array([at for name, _ in self.direct for at in columns[self.origins.get(name, (name,))[0]]], int)

    def spread(self, rows: Rows, everywhere: bool = False) -> Rows:
        (places, levels), n_coded = self._places, len(self.categorical)
        absent = (levels >= 0) & (levels != (levels if everywhere else self.level_of(rows)[:, None]))
        absent = np.broadcast_to(absent, (len(rows), len(levels)))
        codes = np.where(absent[:, :n_coded], np.int8(-1), rows.codes.take(places[:n_coded], axis=1))
        scores = rows.scores.take(places[n_coded:] - len(self.source.categorical), axis=1)
        direct = rows.direct.take(self._direct_columns, axis=1)
        return replace(rows, codes=codes, scores=np.where(absent[:, n_coded:], np.nan, scores), direct=direct)

    @cached_property
    def columns(self) -> np.ndarray:
        (places, levels), columns = self._places, np.empty((len(self.levels), len(self.source.names)), int)
        for at, of_level in enumerate(columns):
            present = np.flatnonzero((levels < 0) | (levels == at))
            of_level[places[present]] = present
        return columns

    def fold(self, rows: Rows) -> Rows:
        columns, n_coded = self.columns[self.level_of(rows)], len(self.source.categorical)
        codes = np.take_along_axis(rows.codes, columns[:, :n_coded], axis=1)
        scores = np.take_along_axis(rows.scores, columns[:, n_coded:] - len(self.categorical), axis=1)
        direct = rows.direct.take(np.unique(self._direct_columns, return_index=True)[1], axis=1)
        return replace(rows, codes=codes, scores=scores, direct=direct)

    def changed(self, **changes: Any) -> "Copies":
        return replace(self, **changes, source=self.source.changed(**changes))

    def blank(self, n: int, school_size: float = 1) -> Rows:
        return self.spread(self.source.blank(n, school_size))

    def encode(self, frame: pd.DataFrame, weightless: np.ndarray | None = None) -> Rows:
        return self.spread(self.source.encode(frame, weightless))

    def decode(self, rows: Rows) -> pd.DataFrame:
        return self.source.decode(self.fold(rows))

    def require_answers(self, rows: Rows, counts: np.ndarray) -> None:
        """A copy's estimates would give away the answers of a few people, and say nothing of any others."""
        has_answered = rows.observed.reshape(-1, rows.n_waves, len(self.names)).any(axis=1)
        for name, n_people in zip(self.names, counts[:: rows.n_waves] @ has_answered):
            if name in self.origins and n_people < FEWEST_IN_GROUP:
                item, level = self.origins[name]
                who = f"Fewer than {FEWEST_IN_GROUP} people" if n_people else "Nobody"
                raise DataError(
                    f"{who} answered {item!r} in {self.describe_level(level)}, so it cannot have parameters of its "
                    "own there. Leave it out of free=."
                )
