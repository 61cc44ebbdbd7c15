"""A model's arguments, checked and frozen."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bayesmix.core.statements import Statements, is_number, statements
from bayesmix.data.frames import Name
from bayesmix.data.missing import MissingCodes, by_column
from bayesmix.errors import DataError, listing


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
