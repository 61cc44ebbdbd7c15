"""Options' values, checked and frozen. Each check takes the option's name and what the user gave."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from bayesmix.errors import DataError, listing, require_choice, require_count

type Name = str | int | float
type Check = Callable[[str, Any], Any]

# What `free=` can free of an item.
FREE_PARTS = ("all", "means")
_HIGHEST_DEGREE = 5


class Moves(tuple[tuple[int, int], ...]):
    """Pairs of classes that have been checked. Smaller models of a grid keep them, and use those that they have."""


class Words(tuple[str, ...]):
    """Choices that have been checked, as those of a copied or a saved model have."""


def _plain(value: Any) -> Any:
    """A NumPy number or text as Python's."""
    return value.item() if getattr(value, "shape", None) == () else value


def _is_sequence(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | Mapping | set)


def _entries(stated: Any) -> list[Any]:
    """A lone value counts as one entry, so that the check which refuses it can show it."""
    if stated is None:
        return []
    return list(stated) if isinstance(stated, Iterable) and not isinstance(stated, str) else [stated]


def as_names(names: Iterable[Any] | str) -> tuple[Any, ...]:
    if not isinstance(names, Iterable):
        raise TypeError(f"Name the columns in a list, such as ['a', 'b'], not as {names!r}.")
    plain = tuple(map(_plain, [names] if isinstance(names, str) else names))
    if odd := [name for name in plain if not isinstance(name, str | int | float)]:
        raise DataError(f"Column names must be text or numbers, not {listing(odd)}. Rename the columns.")
    return plain


def column(option: str, name: Any) -> Name | None:
    if not isinstance(name, str | numbers.Integral | None):
        raise TypeError(f"{option}= must name a column. Put the values in one, and pass its name.")
    return _plain(name)


def noun(option: str, words: Any) -> tuple[str, ...] | None:
    if words is None:
        return None
    if not (_is_sequence(words) and len(words) == 2 and all(isinstance(word, str) and word.strip() for word in words)):
        raise ValueError(f'{option}= takes a singular and a plural, such as ["slide", "slides"], not {words!r}.')
    return tuple(" ".join(word.split()) for word in words)


def switch(option: str, value: Any) -> bool:
    if not isinstance(_plain(value), int | None):
        raise TypeError(f"{option}= must be True or False, not {value!r}.")
    return bool(value)


def count(option: str, value: Any) -> int | None:
    if value is None:
        return None
    require_count(option, value)
    return int(value)


def one_of(*choices: str) -> Check:
    """Or None, which a flag or a TOML file writes as "none"."""

    def check(option: str, stated: Any) -> str | None:
        stated = None if stated == "none" else stated
        require_choice(option, stated, (None, *choices))
        return stated

    return check


def degree(option: str, value: Any) -> int:
    require_count(option, value, most=_HIGHEST_DEGREE)
    return int(value)


def times(option: str, stated: Any) -> tuple[float, ...] | None:
    if stated is None:
        return None
    listed = list(map(_plain, stated)) if _is_sequence(stated) else [stated]
    if odd := [time for time in listed if type(time) not in (int, float) or not math.isfinite(time)]:
        raise DataError(f"{option}= must be numbers, such as ages or years, not {odd[0]!r}.")
    if repeated := [time for at, time in enumerate(listed) if time in listed[:at]]:
        raise DataError(f"{option}= has the time {repeated[0]:g} twice. Give each column its own.")
    return tuple(map(float, listed))


def some_of(*choices: str) -> Check:
    def check(option: str, stated: Any) -> tuple[str, ...]:
        if stated is None:
            return Words()
        words = list(stated) if isinstance(stated, list | tuple | set) else [stated]
        for word in words:
            require_choice(option, word, choices)
        return Words(choice for choice in choices if choice in words)

    return check


def _is_formula(value: Any) -> bool:
    parts = value if isinstance(value, tuple | list) else (value,)
    return bool(parts) and all(isinstance(part, str) and part.strip() for part in parts)


def formula(option: str, stated: Any) -> str | None:
    """A list of covariates becomes their sum."""
    if stated is not None and not _is_formula(stated):
        raise ValueError(f'{option}= must be a formula such as "age + sex", not {stated!r}.')
    return stated if stated is None or isinstance(stated, str) else " + ".join(stated)


def formulas(option: str, by_item: Any) -> Mapping[Name, str]:
    from bayesmix.core.statements import Statements, statements

    stated = statements(option, by_item, ("item",), 'a formula such as "age + sex"', _is_formula)
    return Statements({name: formula(option, effects) for name, effects in stated.items()})


def _filled(limits: tuple[Any, Any]) -> tuple[Any, Any]:
    return -math.inf if limits[0] is None else limits[0], math.inf if limits[1] is None else limits[1]


def _are_limits(value: Any) -> bool:
    if not (isinstance(value, tuple) and len(value) == 2 and all(type(end) in (int, float) for end in _filled(value))):
        return False
    floor, ceiling = _filled(value)
    return floor < ceiling and (math.isfinite(floor) or math.isfinite(ceiling))


def limits(option: str, by_item: Any) -> Mapping[Name, tuple[float, float]]:
    """A limit of None becomes infinite."""
    from bayesmix.core.statements import Statements, statements

    stated = statements(option, by_item, ("item",), "a floor below a ceiling, as (0, 100) or (0, None)", _are_limits)
    return Statements({name: tuple(map(float, _filled(pair))) for name, pair in stated.items()})


def pairs(option: str, stated: Any) -> tuple[tuple[Name, ...], ...]:
    found: dict[frozenset[Name], tuple[Name, ...]] = {}
    for pair in _entries(stated):
        if not _is_sequence(pair) or len(pair) != 2 or pair[0] == pair[1]:
            raise ValueError(f'{option}= takes pairs of two different items, as in [("a", "b")], not {pair!r}.')
        if frozenset(pair) in found:
            raise ValueError(f"{option}= names the pair {listing(pair)} twice.")
        found[frozenset(pair)] = as_names(pair)
    return tuple(found.values())


def moves(option: str, stated: Any) -> Moves:
    listed = _entries(stated)
    for move in listed:
        is_pair = _is_sequence(move) and len(move) == 2 and move[0] != move[1]
        if not (is_pair and all(isinstance(k, numbers.Integral) and int(k) >= 1 for k in move)):
            raise ValueError(f"{option}= takes moves from one class to another, as in [(2, 1)], not {move!r}.")
    return Moves(sorted({(int(a), int(b)) for a, b in listed}))


def free_items(option: str, stated: Any) -> Any:
    """The word "all", the items, or each item with the part of it that is free."""
    from bayesmix.core.statements import statements

    if isinstance(stated, Mapping):
        parts = statements(option, stated, ("item",), '"all" or "means"', FREE_PARTS.__contains__)
        return parts if "means" in parts.values() else tuple(parts)
    if stated is True or (isinstance(stated, str) and stated == "all"):
        return "all"
    return () if stated is None or stated is False else as_names(stated)


def traits(option: str, stated: Any) -> Any:
    """Their number, or each one's items under its name."""
    from bayesmix.core.statements import Statements
    from bayesmix.data.coding.roles import refuse_repeats

    if stated is None or stated == {}:
        return 0
    if not isinstance(stated, Mapping):
        if not isinstance(stated, numbers.Integral) or int(stated) < 0:
            raise ValueError(
                f'{option}= takes a number, or items by trait as in {{"verbal": ["a", "b"]}}, not {stated!r}.'
            )
        return int(stated)
    named = {str(name): as_names(items) for name, items in stated.items()}
    for name, items in named.items():
        if not items:
            raise ValueError(f"{option}= gives the trait {name!r} no items.")
        refuse_repeats(items)
    return Statements(named)


def answers(option: str, stated: Any) -> tuple[Any, ...]:
    from bayesmix.data.coding.missing import as_labels

    return as_labels(stated)


def codes(option: str, stated: Any) -> Any:
    """A tuple of codes for all the items, or else the codes by column."""
    from bayesmix.core.statements import Statements
    from bayesmix.data.coding.missing import by_column

    found = by_column(stated)
    return found.get("*", ()) if found.keys() <= {"*"} else Statements(found)


def probabilities(option: str, stated: Any) -> Mapping[Any, Any]:
    from bayesmix.core.statements import is_number, statements

    levels = ("item", "class", "answer")
    return statements(option, stated, levels, "a probability", lambda value: is_number(value) and 0 <= value <= 1)


def priors(option: str, stated: Any) -> Any:
    from bayesmix.core.priors import Priors

    if not isinstance(stated, Priors | None):
        raise TypeError(f"{option} must be a bayesmix.Priors, not {stated!r}.")
    return stated or Priors()


def waves(option: str, stated: Any) -> tuple[tuple[Name, ...], ...] | None:
    from bayesmix.data.coding.roles import refuse_repeats
    from bayesmix.data.limits import MAX_LEVELS, require_at_most

    if stated is None:
        return None
    if not _is_sequence(stated) or len(stated) < 2:
        raise ValueError(f'{option}= needs two or more waves, as in [["a1", "b1"], ["a2", "b2"]].')
    require_at_most(len(stated), MAX_LEVELS, "waves", "Use fewer.")
    if any(isinstance(wave, str | int) for wave in stated):
        raise ValueError(f'{option}= takes a list of columns for each wave, even of one item: [["a1"], ["a2"]].')
    lists = tuple(map(as_names, stated))
    for at, wave in enumerate(lists, 1):
        if len(wave) != len(lists[0]) or not wave:
            raise DataError(
                f"The waves have different items: wave 1 has {len(lists[0])} ({listing(lists[0])}), and wave {at} has "
                f"{len(wave)} ({listing(wave)}). List the same items in the same order. For one that a wave did not "
                "ask, add an empty column."
            )
    refuse_repeats(name for wave in lists for name in wave)
    return lists
