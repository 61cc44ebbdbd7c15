"""Each class's own slopes on the outcome's predictors, and the shifts that they give."""

from functools import cached_property

import numpy as np

from bayesmix.core.block import SHARED_FIELDS, Binding, Block, Steps, Tensors, Workspace, nothing, nothing_at
from bayesmix.core.params import CLASS, Layout, Params, Variables
from bayesmix.data.codebook import Codebook
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.data.repeated import Repeated
from bayesmix.errors import DataError
from bayesmix.families.effects import Normals
from bayesmix.native import Fields, fill, layout, matrix, step

SLOPE = "z_slope"
_DIMS = (CLASS, "slope_term")
# `predictors` is terms x contexts, and `by_context` classes x contexts.
_RECORD = layout(f"{SHARED_FIELDS} by_context context_slopes predictors slopes slope_slopes")


@step(_RECORD)
def _prepare(block: Fields) -> float:
    shifts, predictors, slopes = matrix(block.by_context), matrix(block.predictors), matrix(block.slopes)
    fill(shifts, 0.0)
    fill(matrix(block.context_slopes), 0.0)
    for k in range(len(slopes)):
        for j in range(len(predictors)):
            slope = slopes[k, j]
            for c in range(shifts.shape[1]):
                shifts[k, c] += slope * predictors[j, c]
    return 0.0


@step(_RECORD)
def _differentiate(block: Fields) -> float:
    pulls, predictors = matrix(block.context_slopes), matrix(block.predictors)
    for k in range(len(pulls)):
        for j in range(len(predictors)):
            total = 0.0
            for c in range(pulls.shape[1]):
                total += pulls[k, c] * predictors[j, c]
            matrix(block.slope_slopes)[k, j] += total
    return 0.0


class Slopes(Normals):
    """Classes x terms, on standardised predictors or on orthonormal polynomials of time.

    Attributes:
        terms: the user's, after the intercept.
        unscaling: takes a level at the average predictors and these slopes to an intercept and slopes on those terms.
    """

    def __init__(self, codebook: Codebook, n_classes: int, unit: float, prior_sd: float) -> None:
        (outcome, design), self._n_classes = codebook.direct[0], n_classes
        if len(design.terms) == 1:
            raise DataError(f"The formula has no predictor of {outcome!r}. Add one, or fit LPA or Mixed to that item.")
        self.terms, self.unscaling = list(design.terms), design.unscale(np.eye(len(design.terms)))
        if isinstance(codebook, Repeated):
            time, degree = codebook.visits.time_name, len(design.terms) - 1
            self.terms[1:] = [time, *(f"{time}^{power}" for power in range(2, degree + 1))]
            self.unscaling = _as_powers(codebook, degree)
        self.unscaling[1:] *= unit
        super().__init__(np.eye(n_classes * (len(self.terms) - 1)), prior_sd)

    @cached_property
    def layout(self) -> Layout:
        return Layout({SLOPE: _DIMS}, {CLASS: list(range(1, self._n_classes + 1)), _DIMS[1]: self.terms[1:]})

    def define(self, rows: Rows) -> Tensors:
        import pymc as pm

        scaled = pm.Normal("slope_z", 0, self.prior_sd, dims=_DIMS)
        pm.Deterministic("slope", scaled @ self.unscaling[1:, 1:], dims=_DIMS)
        return {SLOPE: scaled}

    def reported(self, params: Params) -> Variables:
        return {"slope": (_DIMS, params[SLOPE] @ self.unscaling[1:, 1:])}

    def free(self, params: Params) -> Variables:
        return {"slope_z": (_DIMS, params[SLOPE])}

    def start(
        self, starts: Params, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> None:
        n_terms = len(self.terms) - 1
        starts[SLOPE][:] = rng.normal(size=starts[SLOPE].shape) * sharpness[:, None, None] / np.sqrt(1 + n_terms)


def _as_powers(codebook: Repeated, degree: int) -> np.ndarray:
    """Each orthonormal polynomial's coefficients on the powers of time, after those of the constant."""
    low, high = codebook.visits.span
    times, found = np.linspace(low, high if high > low else low + 1, degree + 1), np.eye(degree + 1)
    for power, values in enumerate(codebook.powers(times).T, 1):
        found[power, : power + 1] = np.polynomial.Polynomial.fit(times, values, power).convert().coef
    return found


class ClassPredictor(Block):
    """It hands a family each class's shift in each context, where `Predictor` hands it one for all."""

    steps = Steps(nothing, _prepare, nothing_at, nothing_at, _differentiate, nothing)
    layout, n_params = Layout({}, {}), 0

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        distinct, context_of = np.unique(rows.direct, axis=0, return_inverse=True)
        predictors, shifts = np.vstack([np.zeros(distinct.shape[1]), distinct]), space.shifts
        by_context, context_slopes = np.zeros((2, len(space.tile), len(predictors)))
        shifts.by_context, shifts.context_slopes = by_context.ravel(), context_slopes.ravel()
        shifts.contexts[0], shifts.class_stride = 1 + context_of, len(predictors)
        record = space.record(
            _RECORD,
            by_context=by_context,
            context_slopes=context_slopes,
            predictors=np.ascontiguousarray(predictors.T),
            slopes=space.params[SLOPE],
            slope_slopes=space.cotangents[SLOPE],
        )
        return Binding(record)
