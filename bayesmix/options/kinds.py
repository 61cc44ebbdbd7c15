"""The kinds of option. A kind has an option's check, its flag, its saved form and the columns that it reads."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from bayesmix.options import checks, flags, json_types
from bayesmix.options.json_types import FINITE, FLAG, NAME, NAMES, TEXT, list_of, optional, row


def _same(value: Any) -> Any:
    return value


def _no_columns(value: Any, frame: Any) -> Iterable[Any]:
    return ()


@dataclass(frozen=True)
class Kind:
    """`flag` has the keywords of argparse's `add_argument`, and `saved_type` is a JSON Schema of what `save` gives."""

    check: checks.Check
    flag: Mapping[str, Any]
    saved_type: json_types.Schema
    save: Callable[[Any], Any] = _same
    load: Callable[[Any], Any] = _same
    columns: Callable[[Any, Any], Iterable[Any]] = _no_columns


@dataclass(frozen=True)
class Option:
    kind: Kind
    help: str
    flag: str | None


def option(default: Any, kind: Kind, help: str, *, flag: str | None = None) -> Any:
    """A field of a dataclass. Its flag is its name with dashes, unless `flag` is another."""
    return dataclasses.field(default=default, kw_only=True, metadata={"option": Option(kind, help, flag)})


def declared(holder: Any) -> dict[str, Option]:
    """The options of a dataclass, or of one of its instances."""
    return {field.name: field.metadata["option"] for field in dataclasses.fields(holder) if "option" in field.metadata}


def _formula_columns(formula: str | None, frame: Any) -> list[Any]:
    from bayesmix.data.formulas.design import formula_columns

    return formula_columns(formula, frame) if formula else []


def _as_rows(nested: Mapping[Any, Any]) -> list[list[Any]]:
    from bayesmix.core.statements import as_rows

    return as_rows(nested)


def _from_rows(rows: list[list[Any]]) -> dict[Any, Any]:
    from bayesmix.core.statements import from_rows

    return from_rows(rows)


def _save_priors(priors: Any) -> dict[str, Any]:
    settings = {name: getattr(priors, name) for name in json_types.PRIORS["properties"]}
    return settings | {name: _as_rows(settings[name]) for name in ("answers", "means")}


def _load_priors(saved: dict[str, Any]) -> Any:
    from bayesmix.core.priors import Priors

    settings: dict[str, Any] = saved | {name: _from_rows(saved[name]) for name in ("answers", "means")}
    return Priors(**settings)


def some_of(*choices: str) -> Kind:
    return Kind(checks.some_of(*choices), flags.values(), list_of({"enum": list(choices)}), load=checks.Words)


def one_of(*choices: str, flag: Mapping[str, Any] | None = None) -> Kind:
    return Kind(checks.one_of(*choices), flag or {"metavar": "X"}, optional({"enum": list(choices)}))


COLUMN = Kind(
    checks.column, {"metavar": "COLUMN"}, optional(NAME), columns=lambda name, frame: [] if name is None else [name]
)
FORMULA = Kind(checks.formula, {"metavar": "FORMULA"}, optional(TEXT), columns=_formula_columns)
FORMULAS = Kind(
    checks.formulas,
    {"nargs": "+", "action": flags.Formulas, "metavar": "ITEM=X"},
    list_of(row(NAME, TEXT)),
    _as_rows,
    _from_rows,
    lambda by_item, frame: [name for formula in by_item.values() for name in _formula_columns(formula, frame)],
)
NOUN = Kind(checks.noun, flags.values(), json_types.NOUN)
SWITCH = Kind(checks.switch, {"action": "store_true", "default": None}, FLAG)
# A command fits a grid, so its flag takes several.
COUNT = Kind(checks.count, flags.values(int), optional(json_types.COUNT | {"minimum": 1}))
DEGREE = Kind(checks.degree, {"type": int, "metavar": "N"}, json_types.COUNT)
TIMES = Kind(checks.times, flags.values(float), optional(list_of(FINITE)))
PAIRS = Kind(checks.pairs, flags.pairs("A:B", str), list_of(row(NAME, NAME)))
MOVES = Kind(
    checks.moves,
    flags.pairs("FROM:TO", int),
    list_of(row(json_types.COUNT, json_types.COUNT)),
    load=lambda saved: checks.moves("forbidden", saved),
)
FREE_ITEMS = Kind(
    checks.free_items,
    flags.columns("*"),
    {"anyOf": [{"const": "all"}, NAMES, list_of(row(NAME, {"enum": list(checks.FREE_PARTS)}))]},
    lambda free: _as_rows(free) if isinstance(free, Mapping) else free,
    lambda saved: dict(saved) if saved and isinstance(saved[0], list) else saved,
)
TRAITS = Kind(
    checks.traits,
    {"nargs": "+", "action": flags.Traits, "metavar": "N|NAME=X"},
    {"anyOf": [json_types.COUNT, list_of(row(TEXT, NAMES))]},
    lambda traits: list(traits.items()) if isinstance(traits, Mapping) else traits,
    lambda saved: dict(saved) if isinstance(saved, list) else saved,
)
ANSWERS = Kind(checks.answers, flags.values(), NAMES)
CODES = Kind(
    checks.codes,
    flags.BY_COLUMN,
    json_types.CODES,
    lambda codes: list((codes if isinstance(codes, Mapping) else {"*": codes} if codes else {}).items()),
    dict,
)
PROBABILITIES = Kind(
    checks.probabilities, flags.settings("A.1.pos=1"), list_of(row(NAME, NAME, NAME, FINITE)), _as_rows, _from_rows
)
LIMITS = Kind(
    checks.limits,
    flags.settings("spent=[0,inf]"),
    list_of(row(NAME, row(json_types.FIGURE, json_types.FIGURE))),
    _as_rows,
    _from_rows,
)
PRIORS = Kind(
    checks.priors, flags.settings("answers.A.1={neg=4,pos=36}"), json_types.PRIORS, _save_priors, _load_priors
)
WAVES = Kind(checks.waves, {"nargs": "+", "action": flags.Waves, "metavar": "X"}, optional(list_of(NAMES)))
