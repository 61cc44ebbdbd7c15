"""Text that stands where an answer should. A mark may mean missing; "Don't know" is an answer, but on no scale."""

import re
import shlex
import sys
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from bayesmix.data.coding.answers import Label, answer_key, spelling_key
from bayesmix.errors import DataError, listing

# The phrases are matched without accents, and with one space, or none, for any other sign between their letters.
_ABSENT = (
    "n a|nan|null|nap|iap|blank|(?:system |user )?missing(?: data| value)?|refus(?:ed|al)(?: to answer)?"
    "|no (?:answer|data|response|reply)(?: given)?|non response|did (?:not|n t) (?:answer|respond|reply)"
    "|not (?:answered|applicable|ascertained|asked|stated|reported|provided)|inapplicable|does (?:not|n t) apply"
    "|(?:legitimate |valid )?skip(?:ped)?|unanswered"
    "|keine (?:angaben?|antwort)|(?:angabe |antwort )?verweigert|(?:pas de|sans|non) reponse|refus(?: de repondre)?"
    "|ne repond pas|no (?:contesta|responde|aplica)|sin respuesta|nao (?:respondeu?|se aplica)|non risponde"
    "|geen antwoord|brak odpowiedzi|odmowa(?: odpowiedzi)?|нет ответа|отказ от ответа|無回答|无回答|拒绝回答|무응답"
)
_UNSURE = (
    "(?:i |i m |i am |i d |i would )?(?:do (?:not|n t) (?:know|remember|recall)|dk|not sure|unsure|unknown|no opinion"
    "|can (?:t|not) (?:say|choose|remember)|(?:prefer|rather|choose) not(?: to)? [a-z]+"
    "|do (?:not|n t) (?:wish|want) to (?:answer|say)|declined? to [a-z]+)"
    "|(?:ich )?weiss (?:ich |es )?nicht|kann ich nicht (?:sagen|beurteilen)|keine meinung"
    "|(?:je )?(?:ne )?sai[st] pas|nsp|ne se prononce pas|sans (?:opinion|avis)"
    "|(?:no|non|nao|nu) (?:lo )?(?:s[eao]|sabe|sei|stiu)|ns n[cr]|(?:ik )?weet (?:ik |het )?niet|geen mening"
    "|(?:jeg |jag )?ve[td] (?:ikke|inte|ej)|en (?:osaa sanoa|tieda)|nie wiem|trudno powiedziec|nevim|neviem|ne znam"
    "|nem tud(?:om|ja)|bilmiyor(?:um)?|fikrim yok|tidak tahu|(?:я )?не зна[юм]|затрудняюсь ответить|важко сказати"
    "|δεν (?:ξερω|γνωριζω)|لا اعرف|不知道|不清楚|(?:わ|分)からない|모름|모르겠다|모르겠음"
)
_SIGNS = re.compile(r"[-?*_./\N{EN DASH}\N{EM DASH}]+|\.[a-z_]|#[a-z/0]{3,}[!?]?|\\n")


def bare(text: str) -> str:
    """Without accents, and with spaces for underscores."""
    letters = "".join(letter for letter in unicodedata.normalize("NFD", text) if not unicodedata.combining(letter))
    return letters.replace("_", " ")


def _phrases(listed: str) -> str:
    return "(?:" + bare(listed).replace(" ", r"\W{0,2}") + ")"


# A label may start with its code, as in "-9. Refused", and one mark may explain another, as in "N/A - not applicable".
_CODE = r"(?:[(\[]?-?\d+\W+)?\W*"
_MARK = re.compile(rf"{_CODE}{_phrases(_ABSENT)}(?:(?:\W+| or ){_phrases(_ABSENT)}){{0,2}}\W*")
_NON_ANSWER = re.compile(
    rf"{_CODE}(?:{_phrases(_ABSENT)}\W+)?{_phrases(_UNSURE)}(?: ?[/,(].*| or .*|\W+{_phrases(_ABSENT)})?\W*"
)


def is_mark(label: object) -> bool:
    return isinstance(key := answer_key(label), str) and bool(_SIGNS.fullmatch(key) or _says(_MARK, key))


def is_non_answer(label: object) -> bool:
    """Whether it is "Don't know", "Prefer not to say" or the like, or a mark that the user has kept."""
    return is_mark(label) or (isinstance(key := answer_key(label), str) and _says(_NON_ANSWER, key))


@lru_cache(maxsize=4096)
def _says(phrases: re.Pattern[str], key: str) -> bool:
    return bool(phrases.fullmatch(bare(key)))


class CodesError(DataError):
    """Values that seem to mean no answer. `codes` has those of each column, so that the advice touches no others."""

    def __init__(self, finding: str, codes: Mapping[Any, Sequence[Label]], is_item: bool = True) -> None:
        super().__init__(finding, codes, is_item)
        self.finding, self.codes, self.is_item = finding, codes, is_item

    def __str__(self) -> str:
        values = _together(self.codes)
        return (
            f"{self.finding} If that means no answer, pass {declaring(self.codes, self.is_item)}. If it is a real "
            f"answer, pass keep={values!r} ({_option('keep', values)}) when you fit."
        )


def declaring(codes: Mapping[Any, Sequence[Label]], is_item: bool = True) -> str:
    """How to declare each column's values missing, in Python and on the command line."""
    taker, values = "the model or to bayesmix.read" if is_item else "bayesmix.read", _together(codes)
    # A word means the same in every item, whereas one item's code may be another's answer.
    if is_item and all(isinstance(value, str) for value in values):
        return f"missing={values!r} to {taker} ({_option('missing', values)})"
    sharing: dict[tuple[Label, ...], list[Any]] = {}
    for name, found in codes.items():
        sharing.setdefault(tuple(found), []).append(name)
    stated: dict[Any, list[Label]] = {}
    for found, names in sharing.items():
        can_join = len(names) > 1 and not any(re.search("[,*?]", str(name)) for name in names)
        stated |= dict.fromkeys([",".join(map(str, names))] if can_join else names, list(found))
    flags = (_option("missing", [f"{name}={found[0]}", *found[1:]]) for name, found in stated.items())
    return f"missing={stated!r} to {taker} ({' '.join(flags)})"


def _together(codes: Mapping[Any, Sequence[Label]]) -> list[Label]:
    return list({answer_key(code): code for found in codes.values() for code in found}.values())


def text_among_numbers(name: object, words: Sequence[Label], otherwise: str = "") -> DataError:
    """The error for words in a column of numbers. Only those that mean no answer are advised to be made missing."""
    start = f"Column {name!r} holds mostly numbers, but also the text {listing(words, 3)}."
    if absent := [word for word in words if is_non_answer(word)]:
        return DataError(f"{start} Pass {declaring({name: absent}, is_item=False)}.")
    return DataError(
        f"{start} Where a word stands for a number, as at the end of a scale, write that number. {otherwise} Only a "
        "word that means no answer belongs in missing=."
    )


def _option(name: str, values: Sequence[object]) -> str:
    text = ",".join(map(str, values))
    # Double quotes suit every shell, whereas cmd.exe keeps single ones. Inside them, sh still acts on a few signs.
    if shlex.quote(text) == text or (sys.platform != "win32" and re.search(r'[$`"\\!]', text)):
        return f"--{name}={shlex.quote(text)}"
    return '--{}="{}"'.format(name, text.replace('"', '""'))


def marks_among(labels: Sequence[Label], keep: Sequence[object], codes: Mapping[Label, Label]) -> dict[Label, Label]:
    """The marks that are not kept, each with its code in a labelled file or else itself."""
    found = [label for label in labels if is_mark(label) and not (label == "-" and "+" in labels)]
    kept, coded = set(map(answer_key, keep)), {mark: codes.get(mark, mark) for mark in found + _stray_letters(labels)}
    return {mark: code for mark, code in coded.items() if kept.isdisjoint(map(answer_key, (mark, code)))}


def refuse_marks(marks: Mapping[Any, Mapping[Label, Label]]) -> None:
    """Name the first column that has marks, with fixes for those of all the columns."""
    marked = [name for name, found in marks.items() if found]
    if not marked:
        return
    name, found = marked[0], marks[marked[0]]
    shown = (repr(mark) if mark == code else f"the code {code!r}, labelled {mark!r}," for mark, code in found.items())
    codes = {name: list(marks[name].values())[:12] for name in marked}
    others = ", and other items hold more such marks" if len(_together(codes)) > len(found) else ""
    raise CodesError(f"Column {name!r} holds {' and '.join(shown)} among its answers{others}.", codes)


def _stray_letters(labels: Sequence[Label]) -> list[Label]:
    """Single letters among numbers, or one among words."""
    keys = [spelling_key(label) for label in labels]
    letters = [label for label, key in zip(labels, keys) if isinstance(key, str) and re.fullmatch("[a-z]", key)]
    if {"yes", "no"} <= set(map(answer_key, labels)):
        letters = [letter for letter in letters if answer_key(letter) not in ("yes", "no")]
    n_numbers = sum(isinstance(key, float) for key in keys)
    if n_numbers >= max(2, len(letters)):
        return letters
    # As I among II and III, or L beside XL.
    short = [key for key in keys if isinstance(key, str) and 1 < len(key) <= 3 and key not in ("yes", "no")]
    is_lone = len(letters) == 1 and len(labels) > 2 and not any(str(letters[0]).lower() in key for key in short)
    return letters if is_lone else []
