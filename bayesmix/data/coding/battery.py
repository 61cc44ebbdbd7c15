"""A set of items judged together, before each is read by its family."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmix.data.coding.answers import Label, answer_key, answer_label, factorize_answers
from bayesmix.data.coding.codes import codes_in, declared_apart, refuse, refuse_codes
from bayesmix.data.coding.frequencies import CODES, Frequencies
from bayesmix.data.coding.items import FEW_VALUES, frequencies
from bayesmix.data.coding.marks import CodesError, is_non_answer, marks_among, refuse_marks
from bayesmix.data.coding.missing import MissingCodes, by_column
from bayesmix.data.coding.roles import ITEM
from bayesmix.data.coding.scales import in_awaited_order, on_common_scales
from bayesmix.data.coding.screening import refuse_free_text
from bayesmix.data.coding.ticks import refuse_lists, refuse_strays
from bayesmix.data.frames import Name, column, file_codes, is_ordered, match_columns, refuse_dates
from bayesmix.errors import DataError, listing

_OTHER = re.compile(r"[\W\d]*other\b", re.IGNORECASE)


def screened(
    frame: pd.DataFrame,
    names: Sequence[Name],
    counts: np.ndarray,
    keep: Sequence[object],
    declared: Sequence[object] = (),
) -> pd.DataFrame:
    """The table with its items on common scales. Missing codes, marks and lists of ticks are refused."""
    refuse_marks({name: _marks(frame, name, counts, keep, declared) for name in names})
    refuse_codes_within_scales(frame, frame.attrs.get("missing"), names)
    spreads = [spread for name in names if (spread := _spread(frame, name, counts, keep)).values.size]
    refuse_codes(spreads)
    _refuse_unlabelled(frame, spreads)
    _refuse_filled_rows(frame, spreads, counts)
    return on_common_scales(in_awaited_order(frame, names), names)


def refuse_codes_in_variables(
    frame: pd.DataFrame,
    names: Iterable[Name],
    counts: np.ndarray,
    keep: Sequence[object],
    declared: Iterable[object],
    groups: Name | None = None,
    clusterings: Sequence[np.ndarray] = (),
) -> None:
    """Refuse missing codes in covariates, outcomes or `groups`, which those `declared` for the items do not reach.

    Each of the `clusterings` numbers the rows' schools, PSUs or people.
    """
    keys = set(map(answer_key, declared)) - set(map(answer_key, keep))
    for name in names:
        values, spread = column(frame, name), _spread(frame, name, counts, keep)
        levels = _levels(spread, name == groups)
        spread = replace(spread, real=spread.real | levels)
        found: list[Label] = [answer_label(code) for code in declared_apart(spread, keys - levels)]
        if keys and values.dtype.kind == "O":
            labels, codes = factorize_answers(values[counts > 0])[1], file_codes(frame, name)
            words = [label for label in labels if isinstance(label, str)]
            found += [word for word in words if answer_key(word) in keys]
            found += [codes[word] for word in words if is_non_answer(word) and answer_key(codes.get(word)) in keys]
            # Among words, a number has no range to belong to.
            numbers = [label for label in labels if label not in words]
            if len(words) > 1 and not codes and keys.issuperset(numbers):
                found += numbers
        if found := list(dict.fromkeys(found)):
            finding = f"Column {name!r} holds {listing(found)}, which is declared missing for the items alone."
            raise CodesError(finding, {name: found}, is_item=False)
        if spread.values.size:
            shared: set[float] = set()
            if clusterings:
                shared = _clusters_values(spread, _numbers(frame, name, counts), counts, clusterings)
            refuse_codes([replace(spread, real=spread.real | shared)], is_item=False)
            _refuse_unlabelled(frame, [spread], is_item=False)


def _clusters_values(
    spread: Frequencies, numbers: np.ndarray, counts: np.ndarray, clusterings: Sequence[np.ndarray]
) -> set[float]:
    """The values that look like codes only because a school's people share them. A usual code stays suspect."""
    used = np.isfinite(numbers) & (counts > 0)
    numbers, real = numbers[used], set[float]()
    for clusters in clusterings:
        _, first_rows, cluster_of = np.unique(clusters[used], return_index=True, return_inverse=True)
        if len(first_rows) < len(numbers) and (numbers == numbers[first_rows][cluster_of]).all():
            by_cluster = replace(spread, counts=np.unique(numbers[first_rows], return_counts=True)[1])
            codes = codes_in([by_cluster], is_item=False).get(spread.name, ())
            real |= set(spread.values.tolist()) - CODES - set(codes)
    return real


def _levels(spread: Frequencies, are_groups: bool) -> set[float]:
    """The values that name kinds, such as grades 3, 4 and 8. Coded answers would run from 0 or 1, and codes be few."""
    values = spread.values
    if not 0 < values.size <= FEW_VALUES or not (are_groups or values[0] > 1):
        return set()
    are_names = values[0] > 1 and (are_groups or (np.diff(values[:3]) > 1).all())
    common = values[are_names | (spread.counts >= spread.counts.mean() / 2)].tolist()
    return {value for value in common if value > 0 and (value < 10 or value not in CODES)}


def _refuse_unlabelled(frame: pd.DataFrame, spreads: Sequence[Frequencies], is_item: bool = True) -> None:
    """Refuse a value or two without a label beyond the ends of a labelled scale, such as 0 under 1 = Yes, 2 = No."""
    found = {}
    for spread in spreads:
        codes = file_codes(frame, spread.name)
        labelled = [code for code in codes.values() if not isinstance(code, str)]
        scale, known = [code for code in labelled if code in spread.values], {*labelled, *map(answer_key, codes)}
        if len(scale) > 1 and min(labelled, key=abs) <= 1 and not CODES.intersection(scale[:2]):
            outside = spread.values[(spread.values < min(scale)) | (spread.values > max(scale))].tolist()
            strays = [value for value in outside if value not in known and value not in spread.real]
            if 0 < len(strays) <= 2 and sum(value > max(scale) for value in strays) < 2:
                found[spread.name] = strays
    if found:
        refuse(found, is_item, "which has no label and lies beyond its labelled answers")


def _refuse_filled_rows(frame: pd.DataFrame, spreads: Sequence[Frequencies], counts: np.ndarray) -> None:
    """Refuse the value at the scales' end if a few people have it throughout and hardly anyone else has it at all.

    There may be no gap, as with 0 under 1 and 2. But a real extreme would have people on the way to it.
    """
    scales = [spread for spread in spreads if spread.is_short and spread.values.size > 2]
    for at in (0, -1):
        # Where any item with the same answers often gets this one, it is an answer, and its people a class.
        in_use = {
            tuple(spread.values)
            for spread in scales
            if spread.counts[at] >= spread.counts.sum() / 4 and np.diff(spread.values)[at] <= 1
        }
        rare = [spread for spread in scales if tuple(spread.values) not in in_use]
        for code in {float(spread.values[at]) for spread in rare}:
            holders = [spread for spread in rare if spread.values[at] == code and code not in spread.real]
            n_given = sum(spread.counts[at] for spread in holders)
            # Such people alone would make the value about equally common in all the items.
            if len(holders) < 3 or 3 * min(spread.counts[at] for spread in holders) < n_given / len(holders):
                continue
            given, answered = np.zeros((2, len(frame)), np.int16)
            for spread in holders:
                numbers = _numbers(frame, spread.name, counts)
                given += numbers == code
                answered += ~np.isnan(numbers)
            is_filled = (given == answered) & (given >= 3)
            n_filled, n_near = counts @ is_filled, counts @ ((given > 1) & (2 * given >= answered) & ~is_filled)
            if n_filled >= max(5, 10 * n_near) and 2 * (counts * given) @ is_filled > n_given:
                reason = f"which {n_filled:,.0f} people have in all of {len(holders)} items and hardly anyone else has"
                refuse({spread.name: [code] for spread in holders}, reason=reason)


def refuse_codes_within_scales(frame: pd.DataFrame, missing: MissingCodes, names: Sequence[Name]) -> None:
    """Refuse a code for all items, or a pattern's, that leaves a hole in one's scale. `frame` has lost the codes."""
    stated = by_column(missing).items()
    for name in names:
        reaching = [(wanted, codes) for wanted, codes in stated if name in match_columns([wanted], [name])]
        # Whoever names a column has looked at it.
        named = {code for wanted, codes in reaching if "*" not in str(wanted) for code in codes}
        if inner := codes_within(frame, name, {code for _, codes in reaching for code in codes} - named):
            raise DataError(
                f"missing= would blank {listing(inner)} in column {name!r}, in the middle of its scale. Give each "
                "code for just the columns in which it means no answer, as in missing={'q1,q2': [9]} "
                f"(--missing=q1,q2=9). If it means no answer in {name!r} too, name that column there."
            )


def codes_within(frame: pd.DataFrame, name: Name, declared: Iterable[Label]) -> list[Label]:
    """The declared numbers that leave a hole between a column's answers, once they are made missing."""
    codes = np.array(sorted(code for code in declared if not isinstance(code, str)))
    if not (codes.size and column(frame, name).hasnans):
        return []
    values = _spread(frame, name, np.ones(len(frame)), ()).values
    off_scale = [code for label, code in file_codes(frame, name).items() if is_non_answer(label)]
    filled, inner = np.union1d(values[values % 1 == 0], codes), []
    for run in np.split(filled, np.flatnonzero(np.diff(filled) > 1) + 1):
        # Between 97 and 99, 98 is on no scale.
        if not CODES.issuperset(answers := np.setdiff1d(run, codes)):
            inner += [code for code in codes if answers[0] < code < answers[-1] and code not in off_scale]
    return list(map(answer_label, inner))


def _marks(
    frame: pd.DataFrame, name: Name, counts: np.ndarray, keep: Sequence[object], declared: Sequence[object]
) -> dict[Label, Label]:
    values = column(frame, name)
    if values.dtype.kind in "iuf":
        return {}
    refuse_dates(values)
    places, labels = factorize_answers(values.where(counts > 0))
    refuse_strays(frame, name, labels, declared)
    refuse_lists(name, labels, keep)
    # An "n/a" among comments is not what is wrong with them.
    if sum(isinstance(label, str) for label in labels) > 20:
        refuse_free_text(name, labels, int(np.minimum(counts, 2) @ (places >= 0)), ITEM)
    # Numbers with a word become a Categorical only if the user says that all are answers.
    is_stated = values.dtype == "category" and not is_ordered(values)
    if is_stated and sum(not isinstance(label, str) for label in labels) > 1:
        return {}
    return marks_among(labels, keep, file_codes(frame, name))


def _spread(frame: pd.DataFrame, name: Name, counts: np.ndarray, keep: Sequence[object]) -> Frequencies:
    numbers, codes, real = _numbers(frame, name, counts), file_codes(frame, name), set(map(answer_key, keep))
    real |= {code for label, code in codes.items() if answer_key(label) in real}
    # Labels show that a scale runs on, even through answers that nobody gave.
    for code in sorted(code for code in codes.values() if not isinstance(code, str) and code >= 0):
        if code < 3 or (code - 1 in real and (code < 10 or code not in CODES)):
            real.add(code)
    used = np.isfinite(numbers) & (counts > 0)
    return Frequencies(name, *frequencies(numbers[used], counts[used]), frozenset(real))


def _numbers(frame: pd.DataFrame, name: Hashable, counts: np.ndarray) -> np.ndarray:
    """A column's numbers, or the codes of its labels; NaN for any other answer."""
    values = column(frame, name)
    if values.dtype.kind in "iuf":
        return values.to_numpy(dtype=float, na_value=np.nan)
    refuse_dates(values)
    places, labels = factorize_answers(values.where(counts > 0))
    codes = file_codes(frame, name)
    # "Don't know" and "Other" are answers off the scale, so they close no gap.
    keys = (label if is_non_answer(label) or _OTHER.match(str(label)) else codes.get(label, label) for label in labels)
    return np.array([np.nan if isinstance(key, str) else key for key in keys] + [np.nan], dtype=float)[places]
