"""How flags take lists, pairs, formulas or nested settings. The functions give keywords of `add_argument`."""

import argparse
import re
import tomllib
from collections.abc import Sequence
from typing import Any


class _Values(argparse.Action):
    """Values given as `a b`, as `a,b`, or by repeating the option."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        try:
            parts = [self.const(part.strip()) for value in values for part in value.split(",") if part.strip()]
        except ValueError:
            parser.error(f"{option} takes numbers, not {' '.join(values)!r}")
        setattr(namespace, self.dest, (getattr(namespace, self.dest) or []) + parts)


class _Settings(argparse.Action):
    """Nested settings, each written as a line of TOML."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        lines = vars(namespace).setdefault(f"{self.dest}_lines", [])
        lines += values
        try:
            setattr(namespace, self.dest, tomllib.loads("\n".join(lines)))
        except tomllib.TOMLDecodeError as error:
            parser.error(f'{option} takes settings such as "{self.const}", not {" ".join(values)!r}: {error}')


class _ByColumn(argparse.Action):
    """Answers for all columns, as `a b` or `a,b`, and for some, as `column=a,b`."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        answers = getattr(namespace, self.dest) or {}
        for value in values:
            # "1 = Never" is an answer, not a column.
            stated = re.fullmatch(r"([^=]*[^\s\d=][^=]*(?<!\s))=(.+)", value.strip())
            name, listed = stated.groups() if stated else ("*", value)
            answers.setdefault(name, []).extend(_parts(listed, self.dest == "missing"))
        setattr(namespace, self.dest, answers)


def _parts(value: str, are_missing: bool) -> list[str]:
    """The comma in "Yes, often" separates nothing, but the one in "refused, skipped" does."""
    parts = [part.strip() for part in re.split(r",(?! +[a-z])", value) if part.strip()]
    if not (are_missing and any("," in part for part in parts)):
        return parts
    from bayesmix.data.coding.marks import is_non_answer

    def pieces(part: str) -> list[str]:
        words = [piece.strip() for piece in part.split(",")]
        is_phrase = words[0] in ("yes", "no") or (part[0].isupper() and not all(map(is_non_answer, words)))
        return [part] if is_phrase else words

    return [piece for part in parts for piece in pieces(part)]


def with_negative_lists(argv: Sequence[str]) -> list[str]:
    """argparse takes -9,-8 for an option, but not after a space."""
    return [f" {word}" if re.match(r"-[\d.]+,", word) else word for word in argv]


class _Pairs(argparse.Action):
    """Pairs given as `a:b c:d`, or as `a b` with the option repeated."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        pairs = [re.split("[:,]", value) for value in values]
        pairs = [values] if all(len(pair) == 1 for pair in pairs) else pairs
        try:
            pairs = [[self.const(first), self.const(second)] for first, second in pairs]
        except ValueError:
            parser.error(
                f"{option} takes pairs such as {'2:1' if self.const is int else 'q2:q5'}, not {' '.join(values)!r}"
            )
        setattr(namespace, self.dest, (getattr(namespace, self.dest) or []) + pairs)


class Waves(argparse.Action):
    """A wave for each value, as `a1,b1 a2,b2` or `"*_1" "*_2"`, or for each use of the option, as `a1 b1`."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        uses = vars(namespace).setdefault(f"{self.dest}_uses", [])
        uses.append(values)
        setattr(namespace, self.dest, uses if len(uses) > 1 else [[value] for value in values])


class Formulas(argparse.Action):
    """A formula for each item, given as `item=formula`."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        formulas = getattr(namespace, self.dest) or {}
        for item, *formula in (re.split("[=~:]", value, maxsplit=1) for value in values):
            if not formula:
                parser.error(f"{option} takes effects such as q1=sex, not {item!r}")
            formulas.setdefault(item.strip(), []).append(formula[0].strip())
        setattr(namespace, self.dest, formulas)


class Traits(argparse.Action):
    """A number of traits, or each one's items, given as `name=a,b,c`."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        if len(values) == 1 and values[0].isdecimal():
            setattr(namespace, self.dest, int(values[0]))
            return
        pairs, former = [value.split("=", 1) for value in values], getattr(namespace, self.dest) or {}
        if isinstance(former, int) or any(len(pair) != 2 for pair in pairs):
            parser.error(f"{option} takes a number, or traits such as verbal=a,b,c, not {' '.join(values)!r}")
        setattr(namespace, self.dest, former | {name.strip(): _parts(items, False) for name, items in pairs})


class Labels(argparse.Action):
    """A text for each column, given as `column=text`."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        pairs = [value.split("=", 1) for value in values]
        if any(len(pair) != 2 for pair in pairs):
            parser.error(f'{option} takes labels such as "q1=Sleeps well", not {" ".join(values)!r}')
        setattr(namespace, self.dest, (getattr(namespace, self.dest) or {}) | {a.strip(): b for a, b in pairs})


def as_outcome(text: str) -> dict[str, str]:
    """A column, or `column:kind`."""
    column, _, kind = text.rpartition(":")
    return (
        {"column": column, "kind": kind}
        if kind in ("continuous", "binary", "categorical") and column
        else {"column": text}
    )


BY_COLUMN = {"nargs": "+", "action": _ByColumn, "metavar": "X"}


def columns(nargs: str = "+") -> dict[str, Any]:
    return {"nargs": nargs, "action": "extend", "metavar": "X"}


def values(kind: type = str) -> dict[str, Any]:
    return {"nargs": "+", "action": _Values, "const": kind, "metavar": "X"}


def pairs(metavar: str, kind: type) -> dict[str, Any]:
    return {"nargs": "+", "action": _Pairs, "const": kind, "metavar": metavar}


def settings(example: str) -> dict[str, Any]:
    return {"nargs": "+", "action": _Settings, "const": example, "metavar": "SETTING=VALUE"}
