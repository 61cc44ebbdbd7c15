"""The numbers that a formula's expressions stand for.

Expressions are interpreted here, never passed to `eval`, since a saved fit may come from anyone.
Transforms that learn from the data do so with weights, which formulaic's own do not take.
"""

import ast
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.data.coding.answers import factorize_answers, other_forms, spelling_key
from bayesmix.data.frames import column, numbers
from bayesmix.errors import DataError, require_count, suggestion

type State = dict[str, Any]

OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.float_power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_MAX_DEGREE = 10


def _center(state: State, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
    if "mean" not in state:
        state["mean"] = float(np.average(x, weights=weights))
    return x - state["mean"]


def _scale(state: State, weights: np.ndarray, x: np.ndarray) -> np.ndarray:
    centered = _center(state, weights, x)
    if "sd" not in state:
        state["sd"] = float(np.sqrt(weights @ centered**2 / (weights.sum() - 1))) or 1.0
    return centered / state["sd"]


def _poly(state: State, weights: np.ndarray, x: np.ndarray, degree: int = 1, raw: bool = False) -> np.ndarray:
    """Orthonormal polynomials, as R's poly gives them."""
    require_count("The degree", degree, most=_MAX_DEGREE)
    if raw:
        return np.vander(x, degree + 1, increasing=True)[:, 1:]
    powers = np.vander(_scale(state, weights, x), degree + 1, increasing=True)
    if "basis" not in state:
        if np.unique(x).size <= degree:
            raise ValueError("the degree must be less than the number of different values")
        triangle = np.linalg.qr(powers * np.sqrt(weights)[:, None], mode="r")
        state["basis"] = (np.linalg.inv(triangle) * np.sign(np.diag(triangle)))[:, 1:].tolist()
    return powers @ np.array(state["basis"])


def _bs(
    state: State,
    weights: np.ndarray,
    x: np.ndarray,
    df: int | None = None,
    knots: list[float] | None = None,
    degree: int = 3,
) -> np.ndarray:
    """B-splines with knots at quantiles, continued beyond the fitted range as R's bs does."""
    from scipy.interpolate import BSpline

    require_count("The degree", degree, most=_MAX_DEGREE)
    if "knots" not in state:
        if knots is None:
            df = degree if df is None else df
            require_count("df", df, least=degree, most=50)
            order = np.argsort(x)
            ends = np.cumsum(weights[order])
            # The first and last rank that each value would have if rows were repeated by their weights.
            ranks = np.column_stack([ends - weights[order], ends - np.minimum(weights[order], 1)]).ravel()
            wanted = np.linspace(0, ranks[-1], df - degree + 2)[1:-1]
            knots = np.interp(wanted, ranks, np.repeat(x[order], 2)).tolist()
        low, high = _round_range(x)
        state["knots"] = np.pad([low, *sorted(knots), high], degree, mode="edge").tolist()
    return BSpline.design_matrix(x, state["knots"], degree, extrapolate=True).toarray()[:, 1:]


def _round_range(x: np.ndarray) -> tuple[float, float]:
    """Round numbers around the values. A spline's curves are the same, and a saved fit has nobody's extreme value."""
    step = 10 ** np.floor(np.log10(np.ptp(x) or 1)) / 2
    return min(np.floor(x.min() / step) * step, x.min()), max(np.ceil(x.max() / step) * step, x.max())


_LEARNED: dict[str, Callable[..., np.ndarray]] = {
    "center": _center,
    "scale": _scale,
    "poly": _poly,
    "bs": _bs,
}
_ELEMENTWISE: dict[str, Callable[..., np.ndarray]] = {"I": np.asarray} | {
    prefix + name: getattr(np, name)
    for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs")
    for prefix in ("", "np.")
}
FUNCTIONS = ("C", *_LEARNED, *_ELEMENTWISE)
REFERENCE_FUNCTIONS = ("Treatment", "contr.treatment")


@dataclass(frozen=True)
class Evaluator:
    """Evaluates expressions on complete rows. What `states` lacks is learned from them and added."""

    frame: pd.DataFrame
    weights: np.ndarray
    states: dict[str, State]

    def values(self, node: ast.expr) -> np.ndarray:
        """An expression's finite value for each row, in one column or several."""
        name = ast.unparse(node)
        try:
            with np.errstate(all="ignore"):
                result = np.asarray(self._evaluate(node))
            if result.shape[:1] != (len(self.frame),):
                raise ValueError("it uses no column")
            finite = np.isfinite(result).all()
        except DataError:
            raise
        except (TypeError, ValueError, OverflowError) as error:
            raise DataError(f"The formula's {name} cannot be computed: {str(error).rstrip('.')}.") from None
        if not finite:
            raise DataError(
                f"The formula's {name} is infinite or undefined in some rows, as the log of 0 is. "
                "Choose another transformation, such as log1p, or make those values missing."
            )
        return result

    def _evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(id=name):
                return numbers(self.frame, name)
            case ast.Constant(value=value):
                return value
            case ast.List(elts=elements):
                return [self._evaluate(element) for element in elements]
            case ast.UnaryOp(op=op, operand=operand):
                return OPERATORS[type(op)](self._evaluate(operand))
            case ast.Compare(ast.Name(id=name), [ast.Eq() | ast.NotEq() as op], [ast.Constant(str(answer))]):
                return self._equals(name, answer, self._state(node)) == isinstance(op, ast.Eq)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return OPERATORS[type(op)](self._number(left), self._number(right))
            case ast.Call(func, [argument], []) if ast.unparse(func) in _ELEMENTWISE:
                function = _ELEMENTWISE[ast.unparse(func)]
                return function(self._number(argument) if function is not np.asarray else self.values(argument))
            case ast.Call(ast.Name(id=name), [argument, *rest], keywords) if name in _LEARNED:
                x = self.values(argument).astype(float)
                options = {str(keyword.arg): self._evaluate(keyword.value) for keyword in keywords}
                return _LEARNED[name](self._state(node), self.weights, x, *map(self._evaluate, rest), **options)
        raise ValueError(f"{ast.unparse(node)} cannot be used there or with those arguments")

    def _number(self, node: ast.expr) -> np.ndarray:
        return np.asarray(self._evaluate(node), dtype=float)

    def _state(self, node: ast.expr) -> State:
        return self.states.setdefault(ast.unparse(node), {})

    def _equals(self, name: str, answer: str, state: State) -> np.ndarray:
        spellings = [spelling_key(answer), *state.setdefault("other_forms", other_forms(answer))]
        codes, labels = factorize_answers(column(self.frame, name), spelling_key)
        matches = np.array([spelling_key(label) in spellings for label in labels])
        # New rows need not give the answer, but at fit time its absence is a misspelling.
        if not state.setdefault("seen", bool(matches.any())):
            raise DataError(f"Column {name!r} has no answer {answer!r}. {suggestion(answer, labels)}")
        return matches[codes]
