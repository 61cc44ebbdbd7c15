"""Student-t profiles: one multivariate t a class, in any of the four structures, with one df for all classes.

A t is a Gaussian whose precision each person multiplies by a gamma variable. So the Gaussian steps leave each row's
squared distance in a tile, `Tails` turns it into the t's density, and hands back that multiplier's expectation.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from bayesmix.core import simplex
from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import SHARED_FIELDS, Binding, Block, Listing, Steps, Tensor, Tensors, Workspace, nothing
from bayesmix.core.params import Layout, Params, Variables
from bayesmix.core.priors import Priors
from bayesmix.data.coding.items import ContinuousItem
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.families.correlated import CorrelatedGaussian
from bayesmix.families.diagonal import DiagonalGaussian
from bayesmix.families.gaussian import Gaussian
from bayesmix.native import Fields, cube, digamma, layout, log_positive, matrix, step, vector

# Above the first a class has a variance. Beyond the second a t is a Gaussian, and its log-gammas lose their digits.
LEAST_DF, MOST_DF = 2.0, 1000.0
_RANGE, _PRIOR_SHAPE = MOST_DF - LEAST_DF, 2.0
_RECORD = layout(f"{SHARED_FIELDS} df slope n_seen distances pulls peaks peak_slopes", "prior_rest")


@step(_RECORD)
def _constrain(block: Fields) -> float:
    vector(block.df)[0] = LEAST_DF + _RANGE / (1 + np.exp(-vector(block.theta)[0]))
    return 0.0


@step(_RECORD)
def _prepare(block: Fields) -> float:
    half = vector(block.df)[0] / 2
    for n in range(len(vector(block.peaks))):
        vector(block.peaks)[n] = math.lgamma(half + n / 2) - math.lgamma(half) - n / 2 * np.log(half)
        vector(block.peak_slopes)[n] = (digamma(half + n / 2) - digamma(half) - n / 2 / half) / 2
    return 0.0


@step(_RECORD)
def _score(block: Fields, t: int) -> float:
    tile, distances, n_seen, df = matrix(block.tile), matrix(block.distances), cube(block.n_seen), vector(block.df)[0]
    for k in range(len(tile)):
        for i in range(tile.shape[1]):
            peak = vector(block.peaks)[int(n_seen[t, 0, i])]
            tile[k, i] += peak - (df + n_seen[t, 0, i]) / 2 * log_positive(1 + distances[k, i] / df)
    return 0.0


@step(_RECORD)
def _collect(block: Fields, t: int) -> float:
    tile, distances, n_seen, df = matrix(block.tile), matrix(block.distances), cube(block.n_seen), vector(block.df)[0]
    slope = 0.0
    for k in range(len(tile)):
        for i in range(tile.shape[1]):
            ratio, multiplier = distances[k, i] / df, (df + n_seen[t, 0, i]) / (df + distances[k, i])
            matrix(block.pulls)[k, i] = tile[k, i] * multiplier
            peak_slope = vector(block.peak_slopes)[int(n_seen[t, 0, i])]
            slope += tile[k, i] * (peak_slope + (multiplier * ratio - log_positive(1 + ratio)) / 2)
    vector(block.slope)[0] += slope
    return 0.0


@step(_RECORD)
def _differentiate(block: Fields) -> float:
    theta, weight = vector(block.theta)[0], vector(block.prior_weight)[0]
    part, rest = 1 / (1 + np.exp(-theta)), 1 / (1 + np.exp(theta))
    prior_slope = _PRIOR_SHAPE * rest - block.prior_rest * part
    vector(block.gradient)[0] = vector(block.slope)[0] * _RANGE * part * rest + weight * prior_slope
    return weight * (_PRIOR_SHAPE * np.log(part) + block.prior_rest * np.log(rest))


class Tails(Block):
    """The df, whose place within its range has a beta prior. With so wide a range that is nearly a gamma."""

    steps, has_m_step = Steps(_constrain, _prepare, _score, _collect, _differentiate, nothing), False
    layout, n_params, keeps_scratch = Layout({"df": ()}, {}), 1, True

    def __init__(self, family: Gaussian) -> None:
        self._family = family
        self._prior = np.array([1, _RANGE / (family.settings.df_mean - LEAST_DF) - 1]) * _PRIOR_SHAPE
        self.log_prior_constant = simplex.log_normaliser(self._prior)

    def free(self, params: Params) -> Variables:
        return {"df_fraction": ((), (params["df"] - LEAST_DF) / _RANGE)}

    def define(self, rows: Rows) -> Tensors:
        import pymc as pm

        return {"df": pm.Deterministic("df", LEAST_DF + _RANGE * pm.Beta("df_fraction", *self._prior))}

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        n_seen = (~np.isnan(self._family.numbers(rows))).sum(axis=1, keepdims=True, dtype=float)
        record = space.record(
            _RECORD,
            **{name: space.shared_tile(name) for name in ("distances", "pulls")},
            **{name: np.zeros(1 + self._family.n_items) for name in ("peaks", "peak_slopes")},
            df=space.params["df"].reshape(1),
            slope=space.cotangents["df"].reshape(1),
            n_seen=space.tiled(n_seen),
            prior_rest=self._prior[1],
        )
        return Binding(record)

    def unconstrain(self, point: Params, margin: float) -> np.ndarray:
        gaps = np.maximum([point["df"] - LEAST_DF, MOST_DF - point["df"]], max(10 * margin, 1e-9))
        return np.log(gaps[:1] / gaps[1:])

    def start(
        self, starts: Params, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> None:
        starts["df"][:] = LEAST_DF + rng.lognormal(2, 0.7, starts.count)

    def is_valid(self, params: Params) -> bool:
        return bool(((params["df"] >= LEAST_DF) & (params["df"] <= MOST_DF)).all())

    def listings(self, params: Params) -> dict[str, Listing]:
        return {"tails": Listing(("parameter",), [("df",)], params["df"][..., None])}


class Student(Gaussian):
    """What turns a Gaussian family into a t. Its spreads are then scales, which are smaller than the SDs."""

    has_tails, selects_items, spread_name = True, False, "scale"
    shape_remedies: ClassVar[Mapping[str, str]] = {
        **Gaussian.shape_remedies,
        "heavy tails": "A few people may be the cause: fit.outliers(data) marks them.",
        **dict.fromkeys(("floor", "ceiling", "zeros"), 'Give the limit in censored=, with family="gaussian".'),
    }

    def __init__(self, items: Sequence[ContinuousItem], columns: slice, assumptions: Assumptions) -> None:
        super().__init__(items, columns, assumptions)
        self.companions = [Tails(self)]

    @classmethod
    def describe(cls, priors: Priors) -> list[str]:
        shape = "scale matrix" if cls.correlated else "diagonal scale matrix"
        rest = (line.replace("sd^2", "scale^2") for line in super().describe(priors)[1:])
        tails = f"df ~ Beta(shape {_PRIOR_SHAPE:g}, mean {priors.df_mean:g}) from {LEAST_DF:g} to {MOST_DF:g}"
        return [f"scores | class ~ MvStudentT(df, mean, {shape})", *rest, tails]

    def define_falloff(self, params: Tensors, distances: Tensor, n_seen: np.ndarray) -> Tensor:
        import pytensor.tensor as pt

        half, n = params["df"] / 2, n_seen / 2
        return pt.gammaln(half + n) - pt.gammaln(half) - n * pt.log(half) - (half + n) * pt.log1p(distances / 2 / half)

    def widening(self, point: Params, distances: np.ndarray, n_seen: np.ndarray, rng: np.random.Generator) -> Any:
        return np.sqrt((point["df"] + distances) / rng.chisquare(point["df"] + n_seen))

    def moments(self, params: Params) -> tuple[np.ndarray, np.ndarray]:
        df = params["df"][..., None, None]
        return params["z_mean"], self.sds(params) * np.sqrt(df / np.maximum(df - 2, 1e-9))

    def radius(self, params: Params, level: float) -> Any:
        return np.sqrt(params["df"] * ((1 - level) ** (-2 / params["df"]) - 1)).mean()


class StudentDiagonalEqual(Student, DiagonalGaussian):
    name, varying = "student diagonal-equal", False


class StudentDiagonalVarying(Student, DiagonalGaussian):
    name, varying = "student diagonal-varying", True
    simpler = ("student diagonal-equal",)


class StudentFullEqual(Student, CorrelatedGaussian):
    name, varying = "student full-equal", False
    simpler = ("student diagonal-equal",)


class StudentFullVarying(Student, CorrelatedGaussian):
    name, varying = "student full-varying", True
    simpler = ("student diagonal-equal", "student diagonal-varying", "student full-equal")
