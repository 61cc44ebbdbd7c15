"""A gap at one end of a column, and the evidence that what lies beyond it are missing codes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bayesmix.data.coding.frequencies import CODES, MOST_RATINGS, Frequencies

# Evidence is minus the log of a pattern's chance on a real scale. One item among several needs more than they all do.
# Less is needed where a real value would be odd to begin with: below zero, or well above a scale that starts at 1.
TOGETHER, ALONE, ODD = 6.5, 12.0, 2.5
# On a real scale, the least chance that someone at one value goes further, and that an inner value draws an end's.
_ONWARD, _INNER = 0.25, 0.25
# Any value may be a code, but those that are not among the usual `CODES` need this much, and are only so many.
_UNUSUAL, _MOST_UNUSUAL = 16.0, 10
# Just beyond a rating scale, a cliff before the gap and repeats after it must each give this, in so small a share.
_OF_EACH_KIND, _MOST_CODED = 2.0, 0.25
# A scale's step is taken from its last values. A gap skips about one step, or has this much of one empty.
_VALUES_AT_EDGE, _STEPS_IN_A_GAP, _LEAST_EMPTY = 5, 1.9, 0.6
# A far value is this many steps beyond the edge, and a remote one this many times the scale's own reach.
_STEPS_IF_FAR, _REACHES_IF_REMOTE = 10, 1000
# No bipolar scale goes down to this.
_UNDER_BIPOLAR = -7


@dataclass(frozen=True, eq=False)
class End:
    """Possible `codes` beyond the `rest` of a column, both in the direction of `sign`."""

    column: Frequencies
    sign: int
    rest: np.ndarray
    codes: np.ndarray

    @property
    def gap(self) -> tuple[float, float]:
        return min(self.rest[-1], self.codes[0]), max(self.rest[-1], self.codes[0])

    def bar(self, n_items: int) -> float:
        """The evidence that the items must give together."""
        low, high = self.gap
        if self.sign > 0:
            is_odd = self.rest[0] == 1 and high - low > 2
        else:
            is_odd = high - low > 3 or (high > 0 and self.codes.size <= 2)
        if is_odd and n_items > 2:
            return ODD
        # A long tail may end anywhere.
        return TOGETHER if self.column.is_short or self.sign < 0 else ALONE

    def evidence(self, columns: Sequence[Frequencies]) -> float:
        """Real values thin out towards a gap, and few lie beyond it. Codes follow a scale that stops short."""
        last, edge = self.rest[-_VALUES_AT_EDGE:], self.rest[-1]
        n_empty = abs(self.codes[0] - edge) / (np.ptp(last) / (last.size - 1)) - 1
        if n_empty < _LEAST_EMPTY:
            return 0.0
        beyond = sorted((self.codes[0], self.sign * math.inf))
        # Measurements have few people at any one value, so their edge is half as wide as the gap.
        inner = edge if self.column.is_short else edge - (self.codes[0] - edge) / 2
        at_edge = sum(peer.between(*sorted((edge, inner))) for peer in columns)
        n_beyond = sum(peer.between(*beyond) for peer in columns)
        return -at_edge * math.log1p(-_ONWARD) + n_beyond * math.log1p(_INNER * n_empty)

    def is_no_tail(self, holders: Sequence[Frequencies], n_stopping: int) -> bool:
        """Whether the shape alone shows codes. `n_stopping` items stop at this edge, and `holders` go on as this does.

        A real tail thins out before a gap, and its few people beyond it seldom share a value.
        """
        edge, last = self.rest[-1], np.abs(np.diff(self.rest[-_VALUES_AT_EDGE:]))
        # The middle value is unmoved by any codes at the other end.
        width, reach = abs(self.codes[0] - edge), 2 * abs(edge - np.median(self.rest))
        n_beyond = sum(peer.between(*sorted((self.codes[0], self.sign * math.inf))) for peer in holders)
        share = n_beyond / sum(peer.counts.sum() for peer in holders)
        repeats = (n_beyond - self.codes.size) * math.log1p(_INNER * (width / last.mean() - 1))
        cliff = -math.log1p(-_ONWARD) * sum(peer.between(edge, edge) for peer in holders)
        is_rating = self.rest.size <= MOST_RATINGS and (last[-3:] == 1).all()
        # Codes stand together, whereas real values such as 12, 52 and 365 go on spreading.
        if np.ptp([code for code in self.codes if code not in CODES]) > width:
            return False
        # Here it is the rest that are the codes.
        if self.sign > 0 and (edge < 0 or (share > 0.5 and self.codes.size > 1)):
            return False
        is_under_zero = self.codes[0] < 0 <= edge
        if width > max(reach, _STEPS_IF_FAR * last[-1]):
            bar = _UNUSUAL / 2 if is_under_zero or width > 2 * reach else 2 * _UNUSUAL
            is_remote = width > _REACHES_IF_REMOTE * reach and self.codes[0] % 1 == 0
            return bool(is_remote or repeats + (cliff if is_rating else 0) > bar)
        # Codes of kinds, and scores such as 1, 2, 5, may skip a number, and a bipolar scale its middle.
        may_be_bipolar = _UNDER_BIPOLAR < self.codes[0] < 0
        is_apart = (n_stopping > 1 or width > 2) and share < _MOST_CODED and not may_be_bipolar
        is_evident = min(cliff, repeats) > _OF_EACH_KIND and cliff + repeats > _UNUSUAL
        return bool(is_rating and is_apart and is_evident)


def usual_ends(column: Frequencies) -> Iterator[End]:
    """Each way to cut a run of possible codes off an end, the longest first."""
    for sign in (1, -1):
        values = column.values[::sign]
        run = next((n for n in range(values.size) if not column.is_code(values[-1 - n])), values.size)
        for cut in range(max(2, values.size - run), values.size):
            # A bipolar scale may have a hole among its own negative values.
            if sign * values[cut] > 0 and not (_UNDER_BIPOLAR < values[cut] < values[cut - 1] < 0):
                yield End(column, sign, values[:cut], values[cut:])


def unusual_ends(column: Frequencies) -> Iterator[End]:
    """Each way to cut at a gap that leaves a few unusual values, with any usual codes, beyond it."""
    for sign in (1, -1):
        values, n_unusual = column.values[::sign], 0
        for cut in range(values.size - 1, 1, -1):
            n_unusual += values[cut] not in CODES
            if n_unusual > _MOST_UNUSUAL or values[cut] in column.real or sign * values[cut] <= 0:
                break
            gap, step = abs(values[cut] - values[cut - 1]), abs(values[cut - 1] - values[cut - 2])
            if n_unusual and gap > _STEPS_IN_A_GAP * step:
                yield End(column, sign, values[:cut], values[cut:])
