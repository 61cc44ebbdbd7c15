"""Columns that say who or where a row is. They are no items unless named, and a person's should not repeat."""

import re
from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from bayesmix.data.coding.answers import holds_scalars
from bayesmix.errors import in_words, listing

_NUMBER = "(?: ?(?:id|identifier|code|number|num|no|nr))"
# Large surveys run words together, as in CNTSCHID and IDSTUD.
_PERSON = re.compile(
    r"(?:id ?|cnt)?(?:respondent|resp|participant|subject|subj|case|record|person|student|pupil|patient|child|user"
    rf"|worker){_NUMBER}?|(?:id|uid){_NUMBER}?|pid|pidp|seqn|identifier|mi id|idstud"
    r"|(?:study|response|prolific|mturk|panel(?:ist)?|(?:cnt)?stu) ?p?id"
)
_GROUP = re.compile(
    r"(?:id ?|cnt)?(?:school|sch|class|classroom|teach(?:er)?|cluster|psu|stratum|strata|site|cent(?:er|re)|clinic"
    rf"|hospital|household|hh|family|team|firm|company|village|district){_NUMBER}?"
)
_PLACE = re.compile(rf"(?:id ?)?(?:country|cntry|cnt|nation|state|region|province){_NUMBER}?")
_IMPUTATION = re.compile(r"imp|imputation|mi m|imputation number")
_WAVE = re.compile(r"wave|time|timepoint|time point|occasion|visit|round|year")
_ROW_NAMES = re.compile(r"Unnamed: 0|\.\.\.1|X|rownames|row\.names")
# Up to so many values may be a rating, such as of one's school, or a party ID.
_MOST_RATINGS = 12


def _words(name: Hashable) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)))).casefold()


def has_id_name(name: Hashable) -> bool:
    words = _words(name)
    return bool(_PERSON.fullmatch(words) or {"id", "uid", "caseid", "identifier"}.intersection(words.split()))


def identifiers(frame: pd.DataFrame) -> list[Hashable]:
    """Row names, IDs that repeat, and with a person's repeated ID the number of the wave or imputation."""
    found = [name for at, (name, values) in enumerate(frame.items()) if _is_identifier(values, is_first=at == 0)]
    if persons := [name for name in found if _PERSON.fullmatch(_words(name))]:
        occasions = [name for name in frame.columns if _WAVE.fullmatch(_words(name))]
        stacks = [name for name in frame.columns if _IMPUTATION.fullmatch(_words(name))]
        found += stacks
        if not frame.duplicated([persons[0], *stacks, *occasions]).any():
            found += occasions
    return found


def _is_identifier(values: pd.Series, is_first: bool) -> bool:
    name, words = values.name, _words(values.name)
    is_numeric = values.dtype.kind in "iuf"
    if is_first and _ROW_NAMES.fullmatch(str(name)):
        counts_up = is_numeric and values.is_monotonic_increasing and values.iloc[:2].tolist() == [1, 2]
        return values.is_unique and (name != "X" or counts_up) and values.dtype.kind != "f"
    is_unit = bool(_PERSON.fullmatch(words) or _GROUP.fullmatch(words))
    if not (is_unit or has_id_name(name)) or not holds_scalars(values):
        return False
    seen = values.dropna()
    n_values = seen.nunique()
    # An ID without repeats is refused by name when it is read as an item.
    if n_values in (0, len(seen)) or (is_numeric and (seen % 1 != 0).any()):
        return False
    says_id = bool(re.search(rf"{_NUMBER}$|^id", words)) and words != "pid"
    if says_id and (is_unit or n_values > _MOST_RATINGS):
        return True
    comes_in_runs = 1 + np.count_nonzero(seen.to_numpy()[1:] != seen.to_numpy()[:-1]) == n_values
    if n_values <= _MOST_RATINGS:
        return is_unit and n_values > 2 and comes_in_runs and len(seen) >= 2 * n_values
    if comes_in_runs or not is_numeric or has_id_name(name):
        return True
    # A score or a count named "school" or "hospital" starts near 0 and thins out; numbered schools do neither.
    return bool(seen.min() > 100 or (seen.min() >= 1 and n_values > 0.9 * (np.ptp(seen) + 1) and _is_flat(seen)))


def _is_flat(values: pd.Series) -> bool:
    counts = values.value_counts().sort_index().to_numpy()
    quarter = len(counts) // 4
    return bool(min(counts[:quarter].mean(), counts[-quarter:].mean()) > 0.5 * counts.mean())


def _may_be_identifier(frame: pd.DataFrame, name: Hashable, items: Collection[Hashable]) -> bool:
    """An item named as a unit, unless it has the answers of the others, as a rating of one's school would."""
    if not (_GROUP.fullmatch(_words(name)) or has_id_name(name)):
        return False
    answers = set(frame[name].dropna().unique())
    is_measured = any(isinstance(value, float) and value % 1 for value in answers)
    return (
        len(answers) > 2
        and not is_measured
        and not any(answers <= set(frame[other].unique()) for other in items if other != name)
    )


def identifier_notes(
    frame: pd.DataFrame, items: Collection[Hashable], counted: np.ndarray, groups: pd.Series | None = None
) -> tuple[list[str], str]:
    """A note on the IDs that are no items, and a warning if the `counted` rows repeat a person's."""
    others = frame.loc[:, ~frame.columns.isin(items) & ~frame.columns.duplicated(keep=False)]
    names = identifiers(others)
    notes = [f"Taken as IDs, not as items: {listing(names)}."] if names else []
    if doubtful := [name for name in items if _may_be_identifier(frame, name, items)]:
        notes.append(f"Taken as items, although named like IDs: {listing(doubtful)}. To leave one out, name the items.")
    # Pupils may be numbered anew in each school or country, but the same people come again at each wave.
    places = [name for name in names if _GROUP.fullmatch(_words(name))]
    places += [name for name in others if _PLACE.fullmatch(_words(name)) and name not in places]
    if groups is not None and not _WAVE.fullmatch(_words(groups.name)):
        others, places = pd.concat([others, groups], axis=1), [*places, groups.name]
    for person in (name for name in names if _PERSON.fullmatch(_words(name))):
        people = others.loc[counted, [person, *places]].dropna(subset=[person])
        if people.duplicated().any():
            n_ids = people[person].nunique()
            return notes, (
                f"The data has {len(people):,} rows from {n_ids:,} IDs in column {person!r}, and each row is counted "
                "as another person, which overstates the evidence. Fit one wave or one imputation at a time. "
                f"Or allow for the repeats with psu={person!r}, or model change between waves with LTA."
            )
        if people[person].duplicated().any():
            notes.append(f"The IDs in {person!r} are taken to start anew in each {in_words(map(repr, places))}.")
    return notes, ""
