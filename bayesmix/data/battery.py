"""A set of items judged together, before each is read by its family."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesmix.data.answers import Label, answer_key, factorize_answers
from bayesmix.data.codes import Spread, refuse_codes
from bayesmix.data.frames import Name, column, file_codes, is_ordered, refuse_dates
from bayesmix.data.items import frequencies
from bayesmix.data.marks import is_non_answer, marks_among, refuse_marks
from bayesmix.data.roles import ITEM
from bayesmix.data.scales import on_common_scales
from bayesmix.data.screening import refuse_free_text
from bayesmix.data.ticks import refuse_lists


def screened(frame: pd.DataFrame, names: Sequence[Name], counts: np.ndarray, keep: Sequence[object]) -> pd.DataFrame:
    """The table with its items on common scales. Missing codes, marks and lists of ticks are refused."""
    spreads, marks = zip(*(_survey(frame, name, counts, keep) for name in names))
    refuse_marks(dict(zip(names, marks)))
    refuse_codes([own for own in spreads if own.values.size])
    return on_common_scales(frame, names)


def _survey(
    frame: pd.DataFrame, name: Name, counts: np.ndarray, keep: Sequence[object]
) -> tuple[Spread, dict[Label, Label]]:
    """A column's numbers and its marks."""
    values, real, marks = column(frame, name), set(map(answer_key, keep)), {}
    if values.dtype.kind in "iuf":
        numbers = values.to_numpy(dtype=float, na_value=np.nan)
    else:
        refuse_dates(values)
        places, labels = factorize_answers(values.where(counts > 0))
        codes = file_codes(frame, name)
        refuse_lists(name, labels, keep)
        # An "n/a" among comments is not what is wrong with them.
        if sum(isinstance(label, str) for label in labels) > 20:
            refuse_free_text(name, labels, int(np.minimum(counts, 2) @ (places >= 0)), ITEM)
        # Numbers with a word become a Categorical only if the user says that all are answers.
        is_stated = values.dtype == "category" and not is_ordered(values)
        if not (is_stated and sum(not isinstance(label, str) for label in labels) > 1):
            marks = marks_among(labels, keep, codes)
        # A label such as "Other" says what its code means, though a negative one is still suspect.
        real |= {own for label, own in codes.items() if is_non_answer(label) or answer_key(label) in real}
        real |= {own for own in codes.values() if not isinstance(own, str) and own > 0}
        keys = (codes.get(label, label) for label in labels)
        numbers = np.array([np.nan if isinstance(key, str) else key for key in keys] + [np.nan], dtype=float)[places]
    used = np.isfinite(numbers) & (counts > 0)
    return Spread(name, *frequencies(numbers[used], counts[used]), frozenset(real)), marks
