"""What one cell means: missing, a number, or a word whose case and spacing do not matter."""

import functools
import math
import numbers
import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pandas as pd

type Key = float | str
type Label = bool | int | float | str

# What R, Stata, SAS, Excel, SQL and pandas write for "no value". "None" and "N/A" can be answers.
MISSING_MARKERS = frozenset({"", "NA", "NaN", "nan", "<NA>", "#N/A", "#NULL!", "NULL", "."})
_TRUTH_VALUES = {"true": 1.0, "false": 0.0}
_SHORT_FORMS: dict[Key | None, Key] = {"y": "yes", "n": "no"}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|[+-]?inf(inity)?", re.ASCII)


def tidy_text(text: str) -> str:
    """Text in one Unicode form, with single inner spaces and none around it."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def answer_key(value: object) -> Key | None:
    """The key under which equal answers meet; None for a missing one."""
    key = spelling_key(value)
    return _SHORT_FORMS.get(key, key)


def other_forms(value: object) -> list[Key | None]:
    """The spellings that are the same answer as this one without being its word, as Y is for Yes."""
    key, spelling = answer_key(value), spelling_key(value)
    forms = [key, *(short for short, word in _SHORT_FORMS.items() if word == key)]
    return [form for form in forms if form != spelling]


def spelling_key(value: object) -> Key | None:
    """The key under which spellings of one word or number meet."""
    if isinstance(value, str):
        return _text_key(value)
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    if isinstance(value, numbers.Real | np.bool_):
        return float(value)
    return _text_key(str(value))


@functools.lru_cache(maxsize=4096)
def _text_key(text: str) -> Key | None:
    text = tidy_text(text)
    if text in MISSING_MARKERS:
        return None
    folded = (
        unicodedata.normalize("NFKC", text)
        .casefold()
        .replace("\N{MINUS SIGN}", "-")
        .replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    )
    if _NUMBER.fullmatch(folded):
        return float(folded)
    # A typed full stop makes no new answer.
    folded = folded.removesuffix(".") if folded[-2:-1].isalpha() else folded
    return _TRUTH_VALUES.get(folded, folded)


def answer_label(value: object) -> Label:
    """An answer as it is shown: a plain Python value, with 2.0 and "2" both as 2."""
    key = answer_key(value)
    if str(value).strip().casefold() in _TRUTH_VALUES:
        return bool(key)
    if isinstance(key, float):
        return int(key) if math.isfinite(key) and key.is_integer() else key
    return tidy_text(str(value))


def holds_scalars(column: pd.Series) -> bool:
    """Whether its cells are single values rather than lists, to judge by the first."""
    return all(map(pd.api.types.is_scalar, column.dropna().head(1)))


def markers_in(column: pd.Series) -> frozenset[str]:
    """The texts that mean no value in it: all the usual ones but those that `read` was told to keep."""
    return MISSING_MARKERS.difference(column.attrs.get("keep", ()))


def factorize_answers(
    column: pd.Series, key_of: Callable[[object], Key | None] = answer_key
) -> tuple[np.ndarray, list[Label]]:
    """Number a column's distinct answers: codes (-1 where missing) and one label for each code.

    Answers keep a categorical column's order; otherwise numbers come first, ascending, then words.
    Of several spellings, the most frequent is the label, and a word goes before its initial.
    """
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    raw_codes, spellings = pd.factorize(column, sort=declared)
    frequency = np.bincount(raw_codes[raw_codes >= 0], minlength=len(spellings))
    kept = MISSING_MARKERS - markers_in(column)
    keys = [spelling.casefold() if kept and spelling in kept else key_of(spelling) for spelling in spellings]
    order = list(dict.fromkeys(key for key in keys if key is not None))
    if not declared:
        order.sort(key=lambda key: (isinstance(key, str), key))
    texts = [str(spelling) for spelling in spellings]
    ranked = sorted(zip((len(text.strip()) > 1 for text in texts), frequency, texts, range(len(keys))))
    commonest = {keys[position]: spellings[position] for *_, position in ranked}
    code_of = {key: code for code, key in enumerate(order)}
    recode = np.array([-1 if key is None else code_of[key] for key in keys] + [-1])
    return recode[raw_codes], [answer_label(commonest[key]) for key in order]
