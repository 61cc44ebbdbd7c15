"""Numbers that stand for no answer, such as -1, 9 or 99999, told from real ones by all the items together."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import NoReturn

import numpy as np

from bayesmix.data.coding.answers import answer_label
from bayesmix.data.coding.ends import ALONE, ODD, TOGETHER, End, unusual_ends, usual_ends
from bayesmix.data.coding.frequencies import CODES, MOST_RATINGS, NINES, SHORT_CODES, Frequencies, far_codes
from bayesmix.data.coding.marks import CodesError
from bayesmix.errors import DataError, counted, listing

# Weights from here on may be codes, if they are whole.
_SUSPECT_WEIGHT = 90
# In a wide range, a run of nines from here on is a code if it is this many times commoner than the numbers around it.
_LONG_NINES, _TIMES_COMMONER = 99_999, 200
# A wide range has more values than the first, and no more negative codes than the second.
_VALUES_IF_WIDE, _MOST_NEGATIVE_CODES = 20, 5
# A scale with more than this part of its answers under zero really goes there.
_SHARE_IF_BIPOLAR = 0.05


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
    alike: dict[tuple[int, float], list[End]] = {}
    for column in columns:
        for end in unusual_ends(column):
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
    if not (suspects := np.unique(weights[(weights >= _SUSPECT_WEIGHT) & (weights % 1 == 0)])).size:
        return
    values, counts = np.unique(weights, return_counts=True)
    suspects = suspects if values.size > MOST_RATINGS else suspects[np.isin(suspects, list(CODES))]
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
            end = End(column, sign, rest[::sign], codes)
            bar = ODD if abs(codes[0] - edge) > 2 else TOGETHER
            if codes[-1] < 0 <= edge or (rest.size > 1 and end.evidence([column]) > bar):
                found += codes.tolist()
    return found


def _beyond_a_gap(column: Frequencies, peers: Sequence[Frequencies]) -> list[float]:
    found = []
    for end in usual_ends(column):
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
        if is_bipolar and _share_below_zero(together or [column]) > _SHARE_IF_BIPOLAR:
            continue
        if end.evidence(together) > end.bar(len(peers)) or end.evidence([column]) > ALONE:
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
    found = [code for code in NINES if abs(code) >= _LONG_NINES and column.is_code(code) and _stands_out(column, code)]
    negative, rest = values[values < 0], values[values >= 0]
    is_heap = (negative < -9).all() and column.between(-math.inf, -1) >= negative.size + 4
    if (
        0 < negative.size <= _MOST_NEGATIVE_CODES
        and rest.size > _VALUES_IF_WIDE
        and (is_heap or all(map(column.is_code, negative)))
    ):
        lowest, after_those = rest[:_VALUES_IF_WIDE], rest[_VALUES_IF_WIDE]
        is_fine = np.median(np.diff(lowest)) < 0.5
        is_coarse = after_those > 200
        is_far = negative[-1] < -9 and -negative[-1] > after_those - lowest[0]
        is_repeated = column.between(-math.inf, -1) >= max(3, 3 * np.median(column.counts))
        if is_far or is_coarse or (is_fine and is_repeated):
            found += negative.tolist()
    return found


def _stands_out(column: Frequencies, code: float) -> bool:
    """Among enough people, someone does earn 99,999. It is a code if it is far commoner than the numbers around it."""
    if not (people := column.between(code, code)):
        return False
    low, high = np.clip(sorted((0.9 * code, 1.1 * code)), column.values[0], column.values[-1])
    return bool(people * (high - low + 1) > _TIMES_COMMONER * (column.between(low, high) - people))


def unexpected_codes(column: Frequencies) -> tuple[float, ...]:
    """The codes to refuse in new data, where a single row may have to be judged."""
    codes = list(far_codes(column.values))
    if column.is_short and column.values.size > 1:
        codes += [code for code in SHORT_CODES if _would_stand_apart(column, code)]
    return tuple(filter(column.is_code, codes))


def _would_stand_apart(column: Frequencies, code: float) -> bool:
    sign = int(np.sign(code))
    rest = column.values[::sign]
    is_beyond = sign * code > sign * rest[-1] and (abs(code) >= 7 or rest[-1] >= 0)
    return is_beyond and End(column, sign, rest, np.array([code])).evidence([column]) > TOGETHER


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
