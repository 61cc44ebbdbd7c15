"""Numbers that stand for no answer, such as -1, 9 or 99999, told from real ones by all the items together."""

import math
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NoReturn, Self

import numpy as np

from bayesmix.data.coding.answers import answer_label
from bayesmix.data.coding.marks import CodesError
from bayesmix.errors import DataError, counted, listing


def _signed(*codes: float) -> tuple[float, ...]:
    return tuple(float(sign * code) for sign in (1, -1) for code in codes)


_NINES = _signed(*(10**digits - 1 for digits in range(2, 13)))
_RELATED = _signed(
    *(66, 77, 88, 96, 97, 98, 666),
    *(digit * (10**digits - 1) // 9 for digit in (7, 8) for digits in range(3, 10)),
    *(10**digits - less for less in (2, 3, 4) for digits in range(3, 11)),
)
_SHORT = (*map(float, range(-9, 0)), 7.0, 8.0, 9.0)
CODES = frozenset((*_NINES, *_RELATED, *_SHORT))

# Evidence is minus the log of a pattern's chance on a real scale. One item among several needs more than they all do.
# Less is needed where a real value would be odd to begin with: below zero, or well above a scale that starts at 1.
_TOGETHER, _ALONE, _ODD = 6.5, 12.0, 2.5
# On a real scale, the least chance that someone at one value goes further, and that an inner value draws an end's.
_ONWARD, _INNER = 0.25, 0.25
# Any value may be a code, but those that are not among the usual `CODES` need this much, and are only so many.
_UNUSUAL, _MOST_UNUSUAL = 16.0, 10


@dataclass(frozen=True, eq=False)
class Frequencies:
    """A column's different numbers in order, and the people at each. `real` ones are no codes, whatever they are."""

    name: Hashable
    values: np.ndarray
    counts: np.ndarray
    real: frozenset[object] = frozenset()

    def is_code(self, value: float) -> bool:
        return value in CODES and value not in self.real

    def between(self, low: float, high: float) -> float:
        """The number of people from `low` to `high`."""
        return float(self.counts[np.searchsorted(self.values, low) : np.searchsorted(self.values, high, "right")].sum())

    def without(self, codes: Sequence[float]) -> Self:
        kept = ~np.isin(self.values, codes)
        return replace(self, values=self.values[kept], counts=self.counts[kept])

    @cached_property
    def is_short(self) -> bool:
        """Whether it could be a rating scale."""
        return self.values.size <= 25 and all(
            value % 1 == 0 and (abs(value) <= 10 or value in CODES) for value in self.values
        )

    def ends(self) -> Iterator["_End"]:
        """Each way to cut a run of possible codes off an end, the longest first."""
        for sign in (1, -1):
            values = self.values[::sign]
            run = next((n for n in range(values.size) if not self.is_code(values[-1 - n])), values.size)
            for cut in range(max(2, values.size - run), values.size):
                # A bipolar scale may have a hole among its own negative values.
                if sign * values[cut] > 0 and not (-7 < values[cut] < values[cut - 1] < 0):
                    yield _End(self, sign, values[:cut], values[cut:])

    def unusual_ends(self) -> Iterator["_End"]:
        """Each way to cut at a gap that leaves a few unusual values, with any usual codes, beyond it."""
        for sign in (1, -1):
            values, n_unusual = self.values[::sign], 0
            for cut in range(values.size - 1, 1, -1):
                n_unusual += values[cut] not in CODES
                if n_unusual > _MOST_UNUSUAL or values[cut] in self.real or sign * values[cut] <= 0:
                    break
                if n_unusual and abs(values[cut] - values[cut - 1]) > 1.9 * abs(values[cut - 1] - values[cut - 2]):
                    yield _End(self, sign, values[:cut], values[cut:])


@dataclass(frozen=True, eq=False)
class _End:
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
            return _ODD
        # A long tail may end anywhere.
        return _TOGETHER if self.column.is_short or self.sign < 0 else _ALONE

    def evidence(self, columns: Sequence[Frequencies]) -> float:
        """Real values thin out towards a gap, and few lie beyond it. Codes follow a scale that stops short."""
        last, edge = self.rest[-5:], self.rest[-1]
        n_empty = abs(self.codes[0] - edge) / (np.ptp(last) / (last.size - 1)) - 1
        if n_empty < 0.6:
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
        edge, last = self.rest[-1], np.abs(np.diff(self.rest[-5:]))
        # The middle value is unmoved by any codes at the other end.
        width, reach = abs(self.codes[0] - edge), 2 * abs(edge - np.median(self.rest))
        n_beyond = sum(peer.between(*sorted((self.codes[0], self.sign * math.inf))) for peer in holders)
        share = n_beyond / sum(peer.counts.sum() for peer in holders)
        repeats = (n_beyond - self.codes.size) * math.log1p(_INNER * (width / last.mean() - 1))
        cliff = -math.log1p(-_ONWARD) * sum(peer.between(edge, edge) for peer in holders)
        is_rating = self.rest.size <= 25 and (last[-3:] == 1).all()
        # Codes stand together, whereas real values such as 12, 52 and 365 go on spreading.
        if np.ptp([code for code in self.codes if code not in CODES]) > width:
            return False
        # Here it is the rest that are the codes.
        if self.sign > 0 and (edge < 0 or (share > 0.5 and self.codes.size > 1)):
            return False
        is_under_zero = self.codes[0] < 0 <= edge
        if width > max(reach, 10 * last[-1]):
            bar = _UNUSUAL / 2 if is_under_zero or width > 2 * reach else 2 * _UNUSUAL
            is_remote = width > 1000 * reach and self.codes[0] % 1 == 0
            return bool(is_remote or repeats + (cliff if is_rating else 0) > bar)
        # Codes of kinds, and scores such as 1, 2, 5, may skip a number, and a bipolar scale its middle.
        is_apart = (n_stopping > 1 or width > 2) and share < 0.25 and not -7 < self.codes[0] < 0
        return bool(is_rating and is_apart and min(cliff, repeats) > 2 and cliff + repeats > _UNUSUAL)


def refuse_codes(columns: Sequence[Frequencies], is_item: bool = True) -> None:
    """Refuse the columns with values that are likelier codes than answers."""
    if found := codes_in(columns, is_item):
        refuse(found, is_item)


def codes_in(columns: Sequence[Frequencies], is_item: bool = True) -> dict[Hashable, list[float]]:
    """Each column's codes. One may hide another, so the search goes on without those that it has found."""
    found: dict[Hashable, list[float]] = {}
    while more := _usual_codes(columns, is_item) or _unusual_codes(columns):
        for name, codes in more.items():
            found.setdefault(name, []).extend(codes)
        # What is a code in one item needs less evidence in another, unless that may be bipolar.
        known = {code for codes in found.values() for code in codes if abs(code) > 2}
        columns = [column.without(more.get(column.name, [])) for column in columns]
        columns = [column for column in columns if column.values.size]
        for at, column in enumerate(columns):
            if codes := declared_apart(column, known - column.real):
                found.setdefault(column.name, []).extend(codes)
                columns[at] = column.without(codes)
    return found


def _usual_codes(columns: Sequence[Frequencies], is_item: bool) -> dict[Hashable, list[float]]:
    scales, found = [column for column in columns if column.is_short], {}
    # Items with the same values get the same verdict from the others.
    verdicts: dict[tuple[float, ...], list[float]] = {}
    for column in columns:
        scale = tuple(column.values) if column.is_short else ()
        if scale in verdicts:
            peers = []
        elif scale:
            peers = scales
        else:
            peers = [column]
        # A covariate has no peers to show where its scale ends, so only a cliff under 0 tells.
        is_judged = is_item or _has_cliff_under_zero(column)
        codes = _beyond_a_gap(column, peers) + _below_zero(column, peers if is_judged else []) + _heaped(column)
        codes += [code for code in far_codes(column.values) if column.is_code(code) and column.between(code, code)]
        if scale:
            codes += verdicts.setdefault(scale, list(codes))
        if codes := [code for code in codes if code not in column.real]:
            found[column.name] = codes
    return found


def _has_cliff_under_zero(column: Frequencies) -> bool:
    n_zeros = column.between(0, 0)
    return n_zeros > 10 * column.between(-2, -1) and n_zeros > 0.5 * column.between(1, 1)


def _unusual_codes(columns: Sequence[Frequencies]) -> dict[Hashable, list[float]]:
    """Values of any size that stand apart as only codes do. Items that stop at the same place pool their evidence."""
    alike: dict[tuple[int, float], list[_End]] = {}
    for column in columns:
        for end in column.unusual_ends():
            alike.setdefault((end.sign, end.rest[-1]), []).append(end)
    found: dict[Hashable, list[float]] = {}
    for (sign, edge), ends in alike.items():
        n_stopping = len(ends) + sum(column.values[::sign][-1] == edge for column in columns)
        for end in ends:
            holders = [other.column for other in ends if other.codes[0] == end.codes[0]]
            if end.is_no_tail(holders, n_stopping):
                found.setdefault(end.column.name, []).extend(end.codes.tolist())
    return found


def refuse_codes_in_weights(subject: str, weights: np.ndarray) -> None:
    """Weights may be trimmed, or few and far apart, so only a large whole number is suspect."""
    if not (suspects := np.unique(weights[(weights >= 90) & (weights % 1 == 0)])).size:
        return
    values, counts = np.unique(weights, return_counts=True)
    suspects = suspects if values.size > 25 else suspects[np.isin(suspects, list(CODES))]
    column = Frequencies(subject, values, counts, frozenset(values[~np.isin(values, suspects)].tolist()))
    if codes := sorted(set(codes_in([column], is_item=False).get(subject, ()))):
        n_rows = int(np.isin(weights, codes).sum())
        raise DataError(
            f"{subject} hold {listing(map(answer_label, codes))} in {counted(n_rows, 'row')}, "
            "apart from the others, as a missing code would be. Remove those rows, or give them their weights. "
            "If it is a real weight, divide the weights by their mean."
        )


def declared_apart(column: Frequencies, declared: Collection[object]) -> list[float]:
    """The values that are codes in other columns and stand apart in this one, which takes less evidence."""
    is_code = np.isin(column.values, [code for code in declared if isinstance(code, float)])
    rest, found = column.values[~is_code], []
    if not rest.size:
        return []
    for sign in (1, -1):
        edge = rest[::sign][-1]
        if (codes := column.values[sign * column.values > sign * edge][::sign]).size:
            end = _End(column, sign, rest[::sign], codes)
            bar = _ODD if abs(codes[0] - edge) > 2 else _TOGETHER
            if codes[-1] < 0 <= edge or (rest.size > 1 and end.evidence([column]) > bar):
                found += codes.tolist()
    return found


def _beyond_a_gap(column: Frequencies, peers: Sequence[Frequencies]) -> list[float]:
    found = []
    for end in column.ends():
        low, high = end.gap
        # Items that stop before the gap say nothing about it, nor do ratings from 1 about counts from 0.
        reaching = [peer for peer in peers if (end.sign * peer.values).max() >= end.sign * end.rest[-1]]
        reaching = [peer for peer in reaching if end.sign < 0 or (peer.values[0] > 0) == (column.values[0] > 0)]
        alike = [peer for peer in reaching if not ((peer.values > low) & (peer.values < high)).any()]
        together = alike if 3 * len(alike) >= 2 * len(reaching) else []
        lowest = min(peer.values[0] for peer in together or [column])
        highest = max(peer.values[-1] for peer in together or [column])
        # As -1 and 1, or -3 to 3 without a middle.
        is_bipolar = end.codes[0] in (-1, -2) and low < 0 < high and -lowest >= max(highest - 1, min(highest, 2))
        if is_bipolar and _share_below_zero(together or [column]) > 0.05:
            continue
        if end.evidence(together) > end.bar(len(peers)) or end.evidence([column]) > _ALONE:
            found += end.codes.tolist()
    return found


def _share_below_zero(columns: Sequence[Frequencies]) -> float:
    return sum(column.between(-9, -1) for column in columns) / sum(column.counts.sum() for column in columns)


def _below_zero(column: Frequencies, peers: Sequence[Frequencies]) -> list[float]:
    """-1, or -1 and -2, under a scale from 0. There is no gap, but a real scale would slope down to them."""
    negative = column.values[column.values < 0].tolist()
    if not (peers and negative in ([-1], [-2], [-2, -1]) and all(map(column.is_code, negative))):
        return []
    if sum(peer.values[0] < -2 for peer in peers) > len(peers) / 3:
        return []
    # An item from -1 to 1 is not judged by longer scales beside it.
    top = column.values[-1]
    alike = [peer for peer in peers if peer.values[0] >= -2 and (peer.values[-1] > 2) == (top > 2)]
    lowest, highest = min(peer.values[0] for peer in peers), max(peer.values[-1] for peer in alike)
    n_codes, n_zeros, n_ones = (sum(peer.between(*span) for peer in alike) for span in ((-2, -1), (0, 0), (1, 1)))
    total, at_top = sum(peer.counts.sum() for peer in alike), sum(peer.between(highest, highest) for peer in alike)
    if lowest < -2 or (lowest == -2 and highest <= 2) or not n_zeros:
        return []
    # Two standard errors allow for chance.
    most, least = n_codes + 2 * math.sqrt(n_codes), n_codes - 2 * math.sqrt(n_codes + n_zeros)
    if highest <= 2:
        return negative if most < min(0.1 * n_zeros, 0.035 * total) and n_zeros > 0.2 * n_ones else []
    is_cliff = most < 0.2 * n_zeros and n_zeros > 0.7 * n_ones
    # With so many at 0 or at -1, a real scale would have someone at -2.
    is_floor = lowest == -1 and (n_zeros > max(80, 0.08 * total) or least > 0.6 * n_zeros)
    # No bipolar scale ends there, and differences have no ceiling.
    is_rating = (highest == 10 and at_top > 0.015 * total) or (
        highest in (4, 6) and min(at_top, n_zeros) > 0.04 * total
    )
    return negative if is_cliff or is_floor or is_rating else []


def _heaped(column: Frequencies) -> list[float]:
    """Codes that a wide range hides: 99999 among incomes, or -9 below them."""
    values = column.values
    found = [code for code in _NINES if abs(code) >= 99_999 and column.is_code(code) and _stands_out(column, code)]
    negative, rest = values[values < 0], values[values >= 0]
    is_heap = (negative < -9).all() and column.between(-math.inf, -1) >= negative.size + 4
    if 0 < negative.size <= 5 and rest.size > 20 and (is_heap or all(map(column.is_code, negative))):
        is_fine = np.median(np.diff(rest[:20])) < 0.5
        is_coarse = rest[min(20, rest.size - 1)] > 200
        is_far = negative[-1] < -9 and -negative[-1] > rest[20] - rest[0]
        is_repeated = column.between(-math.inf, -1) >= max(3, 3 * np.median(column.counts))
        if is_far or is_coarse or (is_fine and is_repeated):
            found += negative.tolist()
    return found


def _stands_out(column: Frequencies, code: float) -> bool:
    """Among enough people, someone does earn 99,999. It is a code if it is far commoner than the numbers around it."""
    if not (people := column.between(code, code)):
        return False
    low, high = np.clip(sorted((0.9 * code, 1.1 * code)), column.values[0], column.values[-1])
    return bool(people * (high - low + 1) > 200 * (column.between(low, high) - people))


def far_codes(values: np.ndarray) -> tuple[float, ...]:
    """The long codes that lie, or would lie, beyond all other values by more than their range."""
    others = values[~np.isin(values, _NINES) & ~np.isnan(values)]
    if others.size == 0:
        return ()
    # Codes come in families (97, 98, 99), whose other members must not pass for the item's range.
    reach = np.abs(others[~np.isin(others, _RELATED)]).max(initial=0)
    far = [code for code in _RELATED if abs(code) > 3 * reach > 0]
    others = others[~np.isin(others, far)]
    low, high = others.min(), others.max()
    usual = [code for code in _NINES if max(low - code, code - high) > high - low]
    return (*usual, *(code for code in far if abs(code) > 10 * reach))


def unexpected_codes(column: Frequencies) -> tuple[float, ...]:
    """The codes to refuse in new data, where a single row may have to be judged."""
    codes = list(far_codes(column.values))
    if column.is_short and column.values.size > 1:
        codes += [code for code in _SHORT if _would_stand_apart(column, code)]
    return tuple(filter(column.is_code, codes))


def _would_stand_apart(column: Frequencies, code: float) -> bool:
    sign = int(np.sign(code))
    rest = column.values[::sign]
    is_beyond = sign * code > sign * rest[-1] and (abs(code) >= 7 or rest[-1] >= 0)
    return is_beyond and _End(column, sign, rest, np.array([code])).evidence([column]) > _TOGETHER


def refuse_present(name: Hashable, values: np.ndarray, codes: Sequence[float], is_item: bool = True) -> None:
    # One pass over a long column, in place of one for each code.
    least = min(map(abs, codes), default=np.inf)
    if found := np.intersect1d(values[np.abs(values) >= least], codes).tolist():
        refuse({name: found}, is_item)


def refuse(
    found: Mapping[Hashable, Sequence[float]], is_item: bool = True, reason: str = "apart from its other values"
) -> NoReturn:
    # The usual code first, then the others of its family.
    codes = {name: list(map(answer_label, sorted(set(each), key=abs, reverse=True))) for name, each in found.items()}
    name, first = next(iter(codes.items()))
    others = " Other items hold such codes too." if len(codes) > 1 else ""
    finding = f"Column {name!r} holds {' and '.join(map(str, first))}, {reason}, as a missing code"
    raise CodesError(f"{finding} would be.{others}", codes, is_item)
