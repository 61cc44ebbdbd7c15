"""A formula's model matrix, frozen at fit time."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmix.data.coding.answers import Label, answer_key, factorize_answers
from bayesmix.data.coding.items import CategoricalItem, screen_variable
from bayesmix.data.coding.kinds import learn_predictor
from bayesmix.data.coding.roles import PREDICTOR
from bayesmix.data.formulas.syntax import ParsedFormula, parse, quote_columns
from bayesmix.data.formulas.values import REFERENCE_FUNCTIONS, Evaluator, State
from bayesmix.data.frames import by_text, column
from bayesmix.data.people.weights import RowWeights
from bayesmix.errors import DataError, listing, suggestion

type Levels = dict[str, tuple[Label, ...]]


@dataclass(frozen=True)
class Design:
    """The columns of a formula, with the levels, transforms and scaling of the rows it was learned from.

    `center` and `scale` have one entry for each of `terms` (0 and 1 for the intercept). `levels` maps
    each categorical predictor to its levels, the reference first.
    """

    formula: str
    terms: tuple[str, ...]
    variables: tuple[str, ...]
    predictors: dict[str, tuple[int, ...]]
    center: tuple[float, ...]
    scale: tuple[float, ...]
    levels: Levels
    quoted_formula: str
    transforms: dict[str, State]

    @classmethod
    def learn(
        cls, formula: str, frame: pd.DataFrame, weights: np.ndarray | None = None, keep: Sequence[float] = ()
    ) -> Self:
        """Learn from the rows that have every variable and a positive weight.

        `keep` lists values such as 99 that are real, though they look like missing codes.
        """
        quoted = quote_columns(formula, [str(name) for name in frame.columns])
        parsed = parse(quoted)
        weights = np.ones(len(frame)) if weights is None else np.asarray(weights, dtype=float)
        table = _variables_table(frame, parsed.variables)
        used = _complete(table) & (weights > 0)
        _require_rows(used, parsed.variables)
        # Weights stand for numbers of people, of whom there are at least as many as rows.
        weights = weights[used] / min(1.0, weights[used].mean())
        rows = Evaluator(table[used], weights, {})
        for name in parsed.variables:
            screen_variable(rows.frame[name], keep, PREDICTOR)
        learned = {name: _levels(factor, rows, keep) for name, factor in parsed.factors.items()}
        levels = {name: found for name, found in learned.items() if found}
        raw, terms, predictors = _model_matrix(parsed, levels, rows)
        center, scale = _moments(raw, terms, weights)
        _refuse_collinear((raw - center) / scale, terms)
        scaling = tuple(center.tolist()), tuple(scale.tolist())
        return cls(formula, terms, parsed.variables, predictors, *scaling, levels, quoted, rows.states)

    @staticmethod
    def has_variables(formula: str, frame: pd.DataFrame) -> np.ndarray:
        """The rows that have every variable of a formula. It is an error if none has."""
        variables = parse(quote_columns(formula, [str(name) for name in frame.columns])).variables
        complete = _complete(_variables_table(frame, variables))
        _require_rows(complete, variables)
        return complete

    def is_complete(self, frame: pd.DataFrame) -> np.ndarray:
        return _complete(_variables_table(frame, self.variables))

    def matrix(self, frame: pd.DataFrame) -> np.ndarray:
        """Rows x terms, standardised except for the intercept; all NaN in a row that lacks a variable."""
        table = _variables_table(frame, self.variables)
        complete = _complete(table)
        result = np.full((len(frame), len(self.terms)), np.nan)
        if complete.any():
            rows = Evaluator(table[complete], np.ones(complete.sum()), self.transforms)
            raw, _, _ = _model_matrix(parse(self.quoted_formula), self.levels, rows)
            result[complete] = (raw - self.center) / self.scale
        return result

    @property
    def is_indicator(self) -> np.ndarray:
        """Which terms take just two consecutive whole numbers, as their mean and SD give away."""
        shares = np.array(self.center) % 1
        return np.isclose(np.square(self.scale), shares * (1 - shares), rtol=1e-6, atol=0)

    def unscale(self, coef: np.ndarray) -> np.ndarray:
        """Coefficients [..., terms] of the standardised columns, on the user's scale."""
        result = np.asarray(coef) / np.array(self.scale)
        result[..., 0] -= result @ np.array(self.center)
        return result

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        parse(saved["quoted_formula"])
        sequences = {key: tuple(saved[key]) for key in ("terms", "variables", "center", "scale")}
        mappings = {
            key: {name: tuple(values) for name, values in saved[key].items()} for key in ("predictors", "levels")
        }
        fields: dict[str, Any] = saved | sequences | mappings
        return cls(**fields)


def formula_columns(formula: str, frame: pd.DataFrame) -> list[Any]:
    """The columns of the table that a formula uses."""
    name_of = by_text(frame.columns)
    return [name_of[name] for name in parse(quote_columns(formula, list(name_of))).variables]


def _require_rows(used: np.ndarray, variables: Sequence[str]) -> None:
    if not used.any():
        raise DataError(f"No row has a value for all of {listing(variables)}. Remove the emptiest from the formula.")


def _variables_table(frame: pd.DataFrame, variables: Sequence[str]) -> pd.DataFrame:
    """The formula's columns, under their names as text."""
    name_of = by_text(frame.columns)
    columns = {name: column(frame, name_of.get(name, name)).array for name in variables}
    table = pd.DataFrame(columns, index=range(len(frame)))
    table.attrs = {key: frame.attrs[key] for key in ("codes", "keep") if key in frame.attrs}
    return table


def _complete(table: pd.DataFrame) -> np.ndarray:
    complete = table.notna().to_numpy(dtype=bool).all(axis=1)
    for _, values in table.items():
        if not pd.api.types.is_numeric_dtype(values):
            complete &= factorize_answers(values)[0] >= 0
    return complete


def _is_marked_categorical(factor: ast.expr) -> bool:
    return isinstance(factor, ast.Call) and ast.unparse(factor.func) == "C" and bool(factor.args)


def _answers(factor: ast.expr, rows: Evaluator) -> pd.Series:
    """The values that a categorical factor sorts into levels."""
    if isinstance(factor, ast.Call) and _is_marked_categorical(factor):
        factor = factor.args[0]
    if isinstance(factor, ast.Name):
        return rows.frame[factor.id]
    values = rows.values(factor)
    if values.ndim != 1:
        raise DataError(f"{ast.unparse(factor)} has several columns, so it cannot be categorical.")
    return pd.Series(values, name=ast.unparse(factor))


def _levels(factor: ast.expr, rows: Evaluator, keep: Sequence[float]) -> tuple[Label, ...]:
    """A factor's levels, the reference first; none if it is numeric."""
    marked = _is_marked_categorical(factor)
    if not marked and not isinstance(factor, ast.Name):
        return ()
    # Only weights that are all whole can be frequencies.
    counts = np.ones(len(rows.weights)) if (rows.weights % 1).any() else rows.weights
    item = learn_predictor(_answers(factor, rows), RowWeights(counts, rows.weights / counts), keep, marked)
    if not isinstance(item, CategoricalItem):
        return ()
    leading = _leading_levels(factor) if isinstance(factor, ast.Call) else []
    label_of = {answer_key(label): label for label in item.categories}
    for level in leading:
        if answer_key(level) not in label_of:
            raise DataError(f"Column {item.name!r} has no level {level!r}. {suggestion(level, item.categories)}")
    return tuple(label_of[key] for key in dict.fromkeys([*map(answer_key, leading), *label_of]))


def _leading_levels(call: ast.Call) -> list[object]:
    """The levels that C(x, Treatment('b')) or C(x, levels=['b', 'a']) puts first."""
    leading: list[object] = []
    for option in [*call.args[1:], *(keyword.value for keyword in call.keywords)]:
        listed = option.elts if isinstance(option, ast.List) else [option]
        if isinstance(option, ast.Call) and ast.unparse(option.func) in REFERENCE_FUNCTIONS:
            listed = [*option.args, *(keyword.value for keyword in option.keywords)]
        try:
            levels = [ast.literal_eval(level) for level in listed]
        except (ValueError, TypeError):
            raise DataError(
                f"{ast.unparse(call)} cannot be read. Choose a reference as in C(sex, Treatment('male'))."
            ) from None
        leading = leading + levels if isinstance(option, ast.List) else levels + leading
    return leading


def _model_matrix(
    parsed: ParsedFormula, levels: Levels, rows: Evaluator
) -> tuple[np.ndarray, tuple[str, ...], dict[str, tuple[int, ...]]]:
    """The unscaled matrix, its column names, and each formula term's positions in it."""
    from formulaic import Formula

    # formulaic chooses the contrasts. It sees only stand-in names and numbers, never the user's text.
    stand_in = {name: f"f{position}" for position, name in enumerate(parsed.factors)}
    table = pd.DataFrame(index=range(len(rows.frame)))
    bases: dict[str, dict[int, np.ndarray]] = {}
    for name, factor in parsed.factors.items():
        if name in levels:
            answers = _answers(factor, rows)
            codes = CategoricalItem(str(answers.name), levels[name]).positions(answers)
            table[stand_in[name]] = pd.Categorical(codes, categories=range(len(levels[name])))
        elif (values := rows.values(factor).astype(float)).ndim == 1:
            table[stand_in[name]] = values
        else:
            bases[stand_in[name]] = dict(enumerate(values.T, start=1))
    formula = " + ".join(["1", *(":".join(stand_in[name] for name in term) for term in parsed.terms)])
    matrix = Formula(formula).get_model_matrix(table, context=bases, output="numpy", na_action="ignore")

    def restored(match: re.Match[str]) -> str:
        name = list(parsed.factors)[int(match[1])]
        if match[3] is None:
            return name
        return f"{name}[{match[2] or ''}{levels[name][int(match[3])] if name in levels else match[3]}]"

    def shown(name: object) -> str:
        return re.sub(r"f(\d+)(?:\[(T\.)?(\d+)\])?", restored, str(name))

    spec = matrix.model_spec
    positions = {shown(term): tuple(found) for term, found in spec.term_indices.items() if term.degree}
    return np.asarray(matrix, dtype=float), tuple(map(shown, spec.column_names)), positions


def _moments(raw: np.ndarray, terms: Sequence[str], weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    center = np.average(raw, axis=0, weights=weights)
    scale = np.sqrt(np.average((raw - center) ** 2, axis=0, weights=weights))
    center[0], scale[0] = 0, 1
    constant = np.flatnonzero(np.ptp(raw, axis=0) <= 1e-14 * np.abs(center))[1:]
    if constant.size:
        raise DataError(
            f"The formula's {terms[constant[0]]!r} is constant in the rows that can be used. Remove it, "
            "or if it is a combination of levels that nobody has, merge levels."
        )
    return center, scale


def _refuse_collinear(standardised: np.ndarray, terms: Sequence[str]) -> None:
    if len(standardised) < len(terms):
        raise DataError(
            f"The formula has {len(terms)} coefficients, but only {len(standardised)} rows have all of "
            "its variables. Use fewer predictors."
        )
    _, singular, directions = np.linalg.svd(standardised, full_matrices=False)
    dependent = np.abs(directions[singular < 1e-7 * singular[0]])
    if dependent.size:
        involved = [term for term, load in zip(terms[1:], dependent.max(axis=0)[1:]) if load > 1e-5]
        raise DataError(
            f"Predictors {listing(involved, 20)} are collinear: one follows from the others, so their "
            "effects cannot be told apart. Remove one from the formula."
        )
