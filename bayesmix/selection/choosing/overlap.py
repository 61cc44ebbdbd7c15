"""Items that overlap make classes of their own, which hide the overlap from any check. So it is sought beforehand."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesmix.data.frames import Name
from bayesmix.selection.choosing.plain import PlainAnswers

type Pair = tuple[Name, Name]

_MOST_ANSWERS = 2000
# Answers exclude each other if they never meet, although chance would have them meet this often.
_EXPECTED_MEETINGS = 10


@dataclass(frozen=True)
class Dummies:
    """Two-answer items that never occur together. `are_complete` if everyone has one of them."""

    names: tuple[Name, ...]
    are_complete: bool

    @property
    def pairs(self) -> list[Pair]:
        return list(itertools.combinations(self.names, 2))


class PairTables:
    """The two-way tables of all the items, as one matrix of answers x answers. It is empty if they are too many."""

    def __init__(self, answers: PlainAnswers) -> None:
        sample = answers.sample
        sizes = sample.rows.codes.max(axis=0).astype(int) + 1
        self._names = answers.names if sizes.sum() <= _MOST_ANSWERS else []
        self._sizes, codes = sizes[: len(self._names)], sample.rows.codes[:, : len(self._names)]
        self._starts, item_of = (
            np.cumsum(self._sizes) - self._sizes,
            np.repeat(np.arange(len(self._names)), self._sizes),
        )
        self._given, self._answered = codes[:, item_of] == np.arange(len(item_of)) - self._starts[item_of], codes >= 0
        weights = (sample.weights / sample.design_effect / answers.repeats)[:, None]
        self._observed = self._given.T @ (self._given * weights)
        together = (self._answered.T @ (self._answered * weights))[np.ix_(item_of, item_of)]
        self._margins = np.diag(self._observed) / np.diag(together)
        self._expected = together * np.outer(self._margins, self._margins)

    def standing_out(self, by: float) -> list[Pair]:
        """The pairs whose G-squared is so much above any that either item has with a third, the farthest first."""
        if not self._names:
            return []
        cells = 2 * special.rel_entr(self._observed, self._expected + 1e-9)
        sizes = np.add.reduceat(np.add.reduceat(cells, self._starts, axis=0), self._starts, axis=1)
        sizes -= np.outer(self._sizes - 1, self._sizes - 1)
        sizes = np.maximum(sizes, 0)
        np.fill_diagonal(sizes, 0)
        partners, (seconds, firsts) = sizes.argmax(axis=1), np.sort(sizes, axis=1)[:, -2:].T
        # The root of a chi-square has the same error at any size.
        leads = np.sqrt(firsts) - np.sqrt(np.maximum(seconds, seconds[partners]))
        found = [(a, partners[a]) for a in np.argsort(-leads) if leads[a] > by and a < partners[a]]
        return [(self._names[a], self._names[b]) for a, b in found]

    def dummies(self) -> list[Dummies]:
        binary = np.flatnonzero(self._sizes == 2)
        ticks = self._starts[binary] + 1
        expected = self._expected[np.ix_(ticks, ticks)]
        exclusive = (self._observed[np.ix_(ticks, ticks)] == 0) & (expected > 0)
        found, left = [], np.argsort(-self._margins[ticks], kind="stable").tolist()
        while left:
            members = [left[0]]
            for other in left[1:]:
                if exclusive[other, members].all():
                    members.append(other)
            members.sort()
            if np.triu(expected[np.ix_(members, members)], 1).sum() < _EXPECTED_MEETINGS:
                left.pop(0)
                continue
            left, asked = [at for at in left if at not in members], self._answered[:, binary[members]].all(axis=1)
            are_complete = bool(asked.any() and self._given[np.ix_(asked, ticks[members])].any(axis=1).all())
            found.append(Dummies(tuple(self._names[j] for j in binary[members]), are_complete))
        return found
