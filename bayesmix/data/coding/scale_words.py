"""The order of the usual English answer scales, and of labels that carry their number."""

import re
from collections.abc import Sequence

from bayesmix.data.coding.answers import Label, answer_key
from bayesmix.data.coding.marks import bare, is_non_answer

# Lowest first. Words between two commas have one place.
_LADDERS = [
    [rung.split("|") for rung in ladder.split(", ")]
    for ladder in (
        "never|none of the time|not at all, almost never|hardly ever|very rarely, rarely|seldom|a little of the time, "
        "occasionally|once in a while, sometimes|some of the time, about half the time|half the time, "
        "fairly often|a good bit of the time, often|frequently, very often|very frequently, "
        "usually|most of the time|mostly, almost always|nearly always, always|all of the time|all the time",
        "not at all, several days, more than half the days, nearly every day",
        "never, rarely, less than once a year, once a year|yearly|annually, a few times a year|several times a year, "
        "less than monthly|less than once a month|monthly or less, monthly|once a month, "
        "a few times a month|several times a month|2 3 times a month|2 4 times a month, less than once a week, "
        "weekly|once a week, 2 3 times a week, a few times a week|several times a week, "
        "4 6 times a week|4 or more times a week, almost daily|almost every day|most days, "
        "daily|every day|once a day|daily or almost daily, several times a day|more than once a day",
        "never, once, once or twice, twice, a few times|more than once, several times, many times",
        "not at all|none|none at all, very little|very slightly or not at all|not much|not very, "
        "a little|a little bit|slightly|a bit, somewhat|some, moderately|a moderate amount|fairly|a fair amount, "
        "quite a bit|quite a lot|quite|much|mostly, a lot|very, very much|a great deal, extremely|completely",
        "none|absent|normal, minimal|very mild, slight, mild, moderate, moderately severe, severe, "
        "very severe, extreme|profound",
        "terrible|awful, very poor|very bad, poor|bad, below average, fair|average|ok|okay|satisfactory|neutral"
        "|acceptable|adequate, "
        "above average, good, very good, excellent, outstanding",
        "none, very low, low, medium|moderate|average|middle|mid, high, very high",
        "far below average, below average, average, above average, far above average",
        "definitely not|definitely no, probably not|probably no, might or might not|maybe|possibly, "
        "probably|probably yes, definitely|definitely yes",
        "no, maybe|sometimes|somewhat|partly, yes",
    )
]
_DEGREES = {
    word: degree
    for degree, words in enumerate(
        (
            "not at all|not",
            "not very|not too|not so|not that|hardly",
            "slightly|a little|a bit|mildly",
            "somewhat|tend to|partly|partially",
            "moderately|fairly|rather",
            "mostly|quite",
            "",
            "very|strongly|much|a lot|highly",
            "extremely|completely|totally|very strongly|very much|definitely|certainly|entirely",
        )
    )
    for word in words.split("|")
}
# Degrees below this deny their word.
_NOUGHT = 1.5
_OPPOSITES = {
    "disagree": "agree",
    "dissatisfied": "satisfied",
    "unsatisfied": "satisfied",
    "disapprove": "approve",
    "dislike": "like",
    "oppose": "support|favor|favour",
    "false": "true",
    "bad": "good",
    "poor": "good",
    "worse": "better",
    "less": "more",
    "difficult": "easy",
    "negative": "positive",
    "inaccurate": "accurate",
    "ineffective": "effective",
    "inappropriate": "appropriate",
}
_UN = re.compile(
    "un(likely|important|happy|comfortable|true|helpful|safe|fair|acceptable|favou?rable|clear|interested)"
)
# These are only ever the low half of a scale. Degrees of any other word alone, such as "difficult", are amounts of it.
_LOW_HALF = re.compile("dis.*|oppose|un(satisfied|likely|important|true)|false|poor|worse|less")
_TIMES = {"never": 0.0, "none": 0.0, "not at all": 0.0, "once": 1.0, "once or twice": 1.0, "twice": 2.0}
_MIDDLE = re.compile(r"neutral|undecided|uncertain|neither( .*)?|(about )?the same|no change")
_DEGREE = "|".join(sorted(filter(None, _DEGREES), key=len, reverse=True))
_GRADED = re.compile(rf"(?:(?P<before>{_DEGREE}) )?(?P<stem>.+?)(?: (?P<after>{_DEGREE})| at all)?")
_NUMBERED = re.compile(r"[(\[]?([+-]?\d+)(?:[.):\]]?\s*[-=:\N{EN DASH}]?\s*)(?<!\d)\(?[^\W\d].*|\D+ \(([+-]?\d+)\)")
_BAND = re.compile(r"(\d+) ?(?:\+|(?:-|\N{EN DASH}|to) ?\d+|or \w+)(?: \D*)?")
_LAST_BAND = re.compile(r"(\d+)(?: [^\W\d]+)? ?(?:\+|(?:or|and) \w+)(?: \D*)?|(?:[<>]=|[≤≥]) ?(\d+)(?: \D*)?")
_OPEN_BAND = re.compile(r"(?:(under|below|less than|fewer than|<)|over|above|more than|>) ?(\d+)(?: \D*)?")
_UNIT = re.compile(r"\d\+? (?:times? (?:a|per) )?(minute|hour|day|week|month|year)")


def scale_scores(labels: Sequence[Label]) -> dict[Label, float]:
    """The labels from lowest to highest, with their own numbers or else 1, 2, ...; empty if no order is known."""
    keys = [answer_key(label) for label in labels]
    words = [" ".join(re.findall(r"\w+", str(key))) for key in keys]
    # Yes and no are two categories, and no scale.
    if len(labels) < 2 or not any(isinstance(key, str) for key in keys) or set(words) == {"yes", "no"}:
        return {}
    for places, are_scores in (_numbers(keys), (_on_ladder(words), False), (_graded(words), False)):
        if len(set(places)) == len(labels):
            ranked = enumerate(sorted(range(len(labels)), key=places.__getitem__), 1)
            return {labels[at]: float(places[at] if are_scores else rank) for rank, at in ranked}
    return {}


def end_number(label: object) -> float | None:
    """The number of a label that closes a run of numbers, such as "5+" or "89 or older"."""
    found = _LAST_BAND.fullmatch(str(answer_key(label)))
    return float(found[1] or found[2]) if found else None


def are_alphabetical(labels: Sequence[Label]) -> bool:
    """Whether they are sorted as text. Programs differ on whether case, accents and spaces count."""
    folded = [bare(str(label).casefold()) for label in labels]
    forms = list(map(str, labels)), folded, [re.sub(r"\W", "", text) for text in folded]
    return any(texts == sorted(texts) for texts in forms)


def despite_alphabet(labels: Sequence[Label]) -> dict[Label, float]:
    """The scores of labels that only the alphabet has put in this order, as Stata's `encode` does; else empty."""
    if len(labels) < 3 or not are_alphabetical(labels):
        return {}
    answers = [label for label in labels if not is_non_answer(label)]
    numbers = {label: key for label in answers if isinstance(key := answer_key(label), float)}
    scores = dict(sorted(numbers.items(), key=lambda pair: pair[1])) if len(numbers) == len(answers) else {}
    scores = scores or scale_scores(answers)
    # "Always", "Often", "Seldom" run down their scale, as a questionnaire's codes may.
    is_in_order = list(scores) in (list(labels[: len(scores)]), list(labels[: len(scores)])[::-1])
    return {} if is_in_order else scores


def _numbers(keys: Sequence[object]) -> tuple[list[float], bool]:
    """Each label's number, and whether those are scores. Bands such as 18-24 have only an order."""
    numbers, are_scores = [], True
    has_bands = any(_BAND.fullmatch(str(key)) or _OPEN_BAND.fullmatch(str(key)) for key in keys)
    n_plain = sum(isinstance(key, float) for key in keys)
    for key in keys:
        if isinstance(key, float):
            numbers.append(key)
        elif n_plain >= max(2, len(keys) - 2) and (end := end_number(key)) is not None:
            numbers.append(end)
        elif has_bands and key in _TIMES:
            numbers.append(_TIMES[str(key)])
        elif found := _BAND.fullmatch(str(key)):
            numbers.append(float(found[1]))
            are_scores = False
        elif found := _OPEN_BAND.fullmatch(str(key)):
            numbers.append(float(found[2]) + (-0.5 if found[1] else 0.5))
            are_scores = False
        elif found := _NUMBERED.fullmatch(str(key)):
            numbers.append(float(found[1] or found[2]))
        else:
            return [], False
    # "3 days" is less than "2 weeks", but "1 = Every day" and "2 = Every week" have their codes.
    units = {found[1] for key in keys if (found := _UNIT.search(str(key)))}
    return (numbers, are_scores) if len(units) < 2 else ([], False)


def _on_ladder(words: Sequence[str]) -> list[float]:
    for ladder in _LADDERS:
        place_of = {word: float(place) for place, rung in enumerate(ladder) for word in rung}
        if all(word in place_of for word in words):
            return [place_of[word] for word in words]
    return []


def _graded(words: Sequence[str]) -> list[float]:
    """Degrees of one word, or of a word and its opposite about a middle."""
    graded = {word: found for word in words if not _MIDDLE.fullmatch(word) and (found := _GRADED.fullmatch(word))}
    stems = {found["stem"] for found in graded.values()}
    negative = {stem for stem in stems if stem in _OPPOSITES or _UN.fullmatch(stem)}
    opposites = {opposite for stem in negative for opposite in _OPPOSITES.get(stem, stem.removeprefix("un")).split("|")}
    if len(stems) != 1 and not (len(stems) == 2 and len(negative) == 1 and stems - negative <= opposites):
        return []
    degrees = {word: _degree(found) for word, found in graded.items()}
    denied = [word for word in graded if degrees[word] < 0]
    if len(stems) == 2:
        # "Not at all likely" is the low end, but "not very likely" has no sure place beside "unlikely".
        if any("at all" not in word or graded[word]["stem"] in negative for word in denied):
            return []
        degrees |= dict.fromkeys(denied, _NOUGHT - _DEGREES["extremely"])
    elif denied or (len(graded) == len(words) and not _LOW_HALF.fullmatch(min(stems))):
        negative = set()
    places = {word: -degree if graded[word]["stem"] in negative else degree for word, degree in degrees.items()}
    # The middle word has no degree.
    return [places.get(word, 0) for word in words]


def _degree(found: re.Match[str]) -> float:
    return _DEGREES[found["before"] or found["after"] or ""] - _NOUGHT
