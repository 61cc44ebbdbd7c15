"""The order in which a long table's waves happened. It is taken only where it is sure."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesmix.data.coding.answers import Label, factorize_answers
from bayesmix.data.coding.scale_words import are_alphabetical
from bayesmix.data.frames import Name, column, file_codes, is_ordered
from bayesmix.errors import DataError, listing

# Words for occasions, in the order in which they happen.
_OCCASIONS = [
    r"base ?line|pre ?(test|treatment|intervention)?|before",
    r"mid ?(line|test|point)?",
    r"post ?(test|treatment|intervention)?|after|endline",
    r"follow ?up",
]
_FORWARDS = re.compile(r"\b(after|post|later|since|follow ?up|fu|wave|time|visit|old)\b")
_BACKWARDS = re.compile(r"(?<![a-z])(before|prior|pre|ago|earlier|back|until|to|minus|lag|vor|avant|antes)(?![a-z])|前")
_DURATION = re.compile(r"day|week|month|hour|min|sec|age", re.IGNORECASE)


def waves_in_order(frame: pd.DataFrame, name: Name, who: np.ndarray) -> list[Label]:
    """The labels in a column of waves. `who` numbers each row's person."""
    values = column(frame, name)
    seen, (places, labels) = values.dropna().drop_duplicates().astype(object), factorize_answers(values)
    # A file's codes may only follow the alphabet, which puts "post" before "pre", and "T10" before "T2".
    is_stated = name in frame.attrs.get("ordered", ()) or (is_ordered(values) and not are_alphabetical(labels))
    if is_stated or len(labels) < 2:
        return labels
    if pd.api.types.infer_dtype(seen).startswith(("date", "period", "timedelta")):
        return [str(date) for date in seen.sort_values()]
    if all(re.fullmatch(r"\d{4}-\d\d(-\d\d)?( [\d:]+)?", str(label)) for label in labels):
        return sorted(labels, key=str)
    if any(isinstance(label, str) for label in labels):
        times = _times_of_words(labels)
    else:
        times = [] if _may_hide_dates(labels, str(name)) or _starts_again(labels, places, who) else list(labels)
    if len(set(times)) == len(labels):
        return [labels[at] for at in np.argsort(times)]
    if is_ordered(values) and not file_codes(frame, name):
        return labels
    raise DataError(
        f"The order of the waves {listing(labels)} in column {name!r} is not clear. State it with "
        f"order={{{name!r}: [first, ..., last]}} in bayesmix.read (--order), or number the waves 1, 2, ..."
    )


def _times_of_words(labels: Sequence[Label]) -> list[Label]:
    """A number for each label; none unless they are known occasions, or differ only in a number that counts up."""
    # A minus stands alone or after one letter, as in "day -7" and "T-1". In "wave-1" it is a hyphen.
    texts = [
        re.sub(r"^([a-z])-(?=\d)", r"\1 -", str(label).casefold().replace("\N{MINUS SIGN}", "-")) for label in labels
    ]
    texts = [re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text) for text in texts]
    texts = [" ".join(re.sub(r"(?!(?<!\S)-\d)[\W_]", " ", text).split()) for text in texts]
    stages = [next((at for at, words in enumerate(_OCCASIONS) if re.fullmatch(words, text)), None) for text in texts]
    numbered = [text for text, stage in zip(texts, stages) if stage is None]
    stems = {re.sub(r"s\b", "", re.sub(r"-?\d+", "#", text)) for text in numbered}
    numbers = [int(digits) for text in numbered for digits in re.findall(r"-?\d+", text)]
    if numbered:
        text, stem = numbered[0], min(stems)
        # Numbered waves may follow a baseline; among other words their place is anyone's guess.
        is_one_count = (
            len({each.replace(" ", "") for each in stems}) == 1
            and len(numbers) == len(numbered)
            and set(stages) <= {None, 0}
        )
        counts_up = stem.endswith("#") or len(stem.replace("#", " ").split()) < 2 or _FORWARDS.search(text)
        may_count_down = _BACKWARDS.search(text) or all(re.match(r"[a-z] -\d", each) for each in numbered)
        if not (is_one_count and counts_up) or may_count_down or (min(numbers) < 0 and 0 in stages):
            return []
        if _may_hide_dates(numbers, text):
            return []
    return [1 + numbers.pop(0) if stage is None else stage for stage in stages]


def _may_hide_dates(labels: Sequence[Label], unit: str) -> bool:
    """Whether the numbers can be read as dates that come in another order."""
    numbers = np.sort(np.array(labels, dtype=float))
    if not np.isfinite(numbers).all() or numbers[0] < 0:
        return False
    whole, decimals = np.divmod(np.round(numbers * 10_000), 10_000)
    if decimals.any():
        # 12.2020 or 12.20 before 1.2021; and 2020.9 before 2020.10.
        is_month_first = whole[0] >= 1 and whole[-1] <= 12 and decimals.min() > 0 and np.ptp(decimals) <= 1000
        is_year_first = whole[0] >= 1900 and (decimals % 1000 == 0).sum() > 1 and np.isin(decimals, [1100, 1200]).any()
        return bool(is_year_first or (is_month_first and (np.diff(decimals) < 0).any()))
    years = whole % 10_000
    if whole[0] > 10_000 and ((years >= 1900) & (years < 2100)).all():
        # 122020 before 12021, and 31012020 before 1022020.
        return bool(whole[-1] > 1_000_000 or (np.diff(years) < 0).any())
    # 94 and 96 before 00 and 02.
    is_split = whole[-1] < 100 and not ((whole > 30) & (whole < 60)).any() and whole[0] + 100 - whole[-1] <= 25
    return bool(is_split and not _DURATION.search(unit))


def _starts_again(labels: Sequence[Label], places: np.ndarray, who: np.ndarray) -> bool:
    """Whether everyone's rows go on from the highest numbers to the lowest, as months 11, 12, 1, 2 do."""
    gaps = np.diff(np.array(labels, dtype=float))
    if len(gaps) < 2 or gaps.max() <= 2 * np.sort(gaps)[-2]:
        return False
    turned = pd.Series((places - gaps.argmax() - 1) % len(labels))[places >= 0]
    return bool((steps := turned.groupby(who[places >= 0]).diff().dropna()).size >= 10 and (steps > 0).all())
