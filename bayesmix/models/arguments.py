"""A model's arguments, checked and frozen."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bayesmix.core.statements import Statements, is_number, statements
from bayesmix.data.frames import Name
from bayesmix.data.missing import MissingCodes, by_column
from bayesmix.errors import DataError, listing, require_count, suggestion
from bayesmix.families.family import families


def as_pairs(pairs: Any) -> tuple[tuple[Name, ...], ...]:
    found: dict[frozenset[Name], tuple[Name, ...]] = {}
    for pair in [pairs] if isinstance(pairs, str) else pairs or ():
        if not isinstance(pair, list | tuple | np.ndarray) or len(pair) != 2 or pair[0] == pair[1]:
            raise ValueError(f'dependent= takes pairs of two different items, as in [("a", "b")], not {pair!r}.')
        if frozenset(pair) in found:
            raise ValueError(f"dependent= names the pair {listing(pair)} twice.")
        found[frozenset(pair)] = as_names(pair)
    return tuple(found.values())


def _is_formula(value: Any) -> bool:
    parts = value if isinstance(value, tuple) else (value,)
    return bool(parts) and all(isinstance(part, str) and part.strip() for part in parts)


def _is_probability(value: Any) -> bool:
    return is_number(value) and 0 <= value <= 1


def as_names(names: Iterable[Any] | str) -> tuple[Name, ...]:
    if not isinstance(names, Iterable):
        raise TypeError(f"Name the columns in a list, such as ['a', 'b'], not as {names!r}.")
    plain = tuple(
        name.item() if isinstance(name, np.generic) else name for name in ([names] if isinstance(names, str) else names)
    )
    if odd := [name for name in plain if not isinstance(name, str | int | float)]:
        raise DataError(f"Column names must be text or numbers, not {listing(odd)}. Rename the columns.")
    return plain


def as_name(setting: str, name: Any) -> Name | None:
    if not isinstance(name, str | int | np.integer | None):
        raise TypeError(f"{setting}= must name one column. Put the values in one, and pass its name.")
    return None if name is None else as_names([name])[0]


def as_numbers(setting: str, stated: Any, most: int) -> list[Any]:
    """Those in a list, or all from 1 up to one number."""
    if isinstance(stated, list | tuple | range | np.ndarray) and len(stated):
        return list(stated)
    require_count(setting, stated, most=most)
    return list(range(1, stated + 1))


def further_families() -> list[str]:
    """The families that `Mixed` takes by their own name."""
    return [name for name, family in families().items() if family.has_keyword]


def split_families(kind: str, settings: dict[str, Any], shared: list[str], roles: list[str]) -> dict[str, Any]:
    """Take the keywords that name families out of `settings`."""
    further = dict(settings.pop("further", {}))
    for name in [name for name in settings if name not in shared]:
        if name not in roles:
            raise TypeError(f"{kind} has no setting or family {name!r}. {suggestion(name, [*shared, *roles])}")
        further[name] = settings.pop(name)
    return dict(sorted(further.items()))


def as_missing(missing: MissingCodes) -> Any:
    """A tuple of codes for all the items, or else the codes by column."""
    codes = by_column(missing)
    return codes.get("*", ()) if codes.keys() <= {"*"} else Statements(codes)


def as_fixed(fixed: Any) -> Statements:
    return statements("fixed", fixed, ("item", "class", "answer"), "a probability", _is_probability)


def as_formulas(direct: Any) -> Statements:
    """A list of covariates becomes their sum."""
    stated = statements("direct", direct, ("item",), 'a formula such as "age + sex"', _is_formula)
    return Statements({name: own if isinstance(own, str) else " + ".join(own) for name, own in stated.items()})
