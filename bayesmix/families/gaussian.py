"""What the Gaussian families share: standardised items, and a lower bound on each one's spread.

A variance is floor ** 2 + spread ** 2, with floor = resolution / sqrt(2 pi), so that no tied value can get a
probability above 1. Priors: mean ~ Normal(0, mean_sd) and spread ~ Gamma(sd_shape, sd_shape / sd_mean).
"""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import SHARED_FIELDS, Tensor, Tensors, Workspace, nothing
from bayesmix.core.params import CLASS, Coords, Dims, Params, Variables
from bayesmix.core.priors import Priors
from bayesmix.core.shifts import Shifts
from bayesmix.core.statements import as_rows
from bayesmix.data.coding.items import ContinuousItem
from bayesmix.data.coding.kinds import learn_score
from bayesmix.data.people.rows import Rows
from bayesmix.families.densities import DensityFamily
from bayesmix.families.distributions import HALF_LOG_TAU
from bayesmix.native import Fields, code_cube, cube, helper, index_vector, layout, matrix, vector

BY_ITEM = (CLASS, "item")
# Keeps covariances invertible in double precision when an item has no ties at all.
_LEAST_FLOOR = 1e-5
# `raw` has the scores of the `shifted_items` as given, and `contexts` each one's place in `by_context`.
SCORE_FIELDS = "mean scores shifted_items raw contexts by_context context_slopes has_tails distances pulls"


def gaussian_layout(words: str, reals: str = "") -> np.dtype:
    shared = "prior_means prior_precisions floors spread_of varying"
    return layout(f"{SHARED_FIELDS} {SCORE_FIELDS} {shared} {words}", f"sd_shape sd_rate {reals}")


@helper
def unshift(block: Fields, t: int) -> None:
    """Take the covariates' shifts out of a tile's scores."""
    scores, items, contexts = cube(block.scores), index_vector(block.shifted_items), code_cube(block.contexts)
    for e in range(len(items)):
        for i in range(scores.shape[2]):
            scores[t, items[e], i] = cube(block.raw)[t, e, i] - vector(block.by_context)[contexts[t, e, i]]


@helper
def hand_back(block: Fields, t: int, e: int, slopes: np.ndarray) -> None:
    """Give each row's slope in its mean of one shifted item to its context."""
    contexts = code_cube(block.contexts)[t, e]
    for i in range(len(contexts)):
        vector(block.context_slopes)[contexts[i]] += slopes[i]


@helper
def mean_prior(block: Fields, k: int, j: int) -> tuple[float, float]:
    """The log prior of a mean, and its derivative."""
    excess = matrix(block.mean)[k, j] - matrix(block.prior_means)[k, j]
    slope = -vector(block.prior_weight)[0] * matrix(block.prior_precisions)[k, j] * excess
    return 0.5 * excess * slope, slope


@helper
def spread_prior(block: Fields, log_spread: float) -> tuple[float, float]:
    """The log prior of a log spread, and its derivative."""
    weight, decay = vector(block.prior_weight)[0], block.sd_rate * np.exp(log_spread)
    return weight * (block.sd_shape * log_spread - decay), weight * (block.sd_shape - decay)


def describe_priors(priors: Priors, varying: bool) -> list[str]:
    return [
        f"mean ~ Normal(0, {priors.mean_sd:g}), for standardised items",
        *(f"mean of {item} in class {k} ~ Normal({m:g}, {sd:g})" for item, k, (m, sd) in as_rows(priors.means)),
        f"spread ~ Gamma(shape {priors.sd_shape:g}, mean {priors.sd_mean:g}), "
        + ("for each class" if varying else "the same in all classes"),
        "sd^2 = spread^2 + resolution^2 / (2 pi)",
    ]


class Gaussian(DensityFamily):
    """The parameters are those of the z-scores: `z_mean`, and their covariance in the subclass's own form."""

    is_compiled = has_m_step = completes_exactly = shares_spreads = True
    takes: ClassVar[tuple[str, ...]] = ("means", "direct")
    has_keyword = has_tails = False
    mean_name, spread_name = "mean", "sd"
    shape_remedies: ClassVar[Mapping[str, str]] = {
        "skew": 'Skew can pass for extra classes: try family="skewed", which fits a transformation, or ordinal= for an '
        "item with few values.",
        **dict.fromkeys(("floor", "ceiling"), "A pile can pass for a class: give the limit in censored=."),
        "zeros": "A pile can pass for a class: give the floor in censored=, or try two_part= if a zero is an answer of "
        "another kind.",
        "heavy tails": 'Heavy tails can pass for extra classes: try family="student".',
        "light tails": "A bounded scale does that, and so do too few classes. Try ordinal= if there are few values.",
    }
    noun, item_dim = "continuous item", "item"
    # Fewer people are outliers rather than a group, and their class's means would give away their answers.
    least_class_size: float = 5
    # Whether the covariance differs between classes.
    varying: ClassVar[bool]
    # One function for all structures, so that a grid encodes its data once.
    learn = staticmethod(learn_score)  # type: ignore[assignment]

    def __init__(self, items: Sequence[ContinuousItem], columns: slice, assumptions: Assumptions) -> None:
        super().__init__(items, columns, assumptions)
        self.n_items, self.settings = len(items), assumptions.priors
        resolutions = np.array([item.resolution for item in items]) / self.scales
        self.floors = np.maximum(resolutions / math.sqrt(2 * math.pi), _LEAST_FLOOR)
        if self.n_classes == 1:
            # Without a class to sit on ties, an item that its trait determines is a sound maximum.
            self.floors[self.is_loaded] /= 10
        # The item whose spread each has: its own, or that of the first copy if only the means are free.
        origins = list(map(assumptions.origin, self.names))
        self.spread_of = np.array(
            [origins.index(name) if name in assumptions.only_means else j for j, name in enumerate(origins)]
        )
        self.has_spread = self.spread_of == np.arange(self.n_items)
        if not self.has_spread.all():
            # The M step would part the shared spreads, so the optimiser takes its place.
            self.steps, self.has_m_step = self.steps._replace(maximise=nothing), False
        self._sd_rate = self.settings.sd_shape / self.settings.sd_mean
        self.prior_means = np.zeros((self.n_classes, self.n_items))
        self.prior_sds = np.full_like(self.prior_means, self.settings.mean_sd)
        for j, item in enumerate(items):
            for k, (mean, sd) in assumptions.stated("means", item.name).items():
                self.prior_means[k, j], self.prior_sds[k, j] = (mean - item.center) / item.scale, sd / item.scale

    @classmethod
    def describe(cls, priors: Priors) -> list[str]:
        return describe_priors(priors, cls.varying)

    @abstractmethod
    def sds(self, params: Params) -> np.ndarray:
        """Standard deviations of the z-scores, ... x classes x items."""

    @abstractmethod
    def define_distances(self, params: Tensors, residuals: Tensor, seen: np.ndarray) -> tuple[Tensor, Tensor]:
        """The squared distance and half the log determinant over the items seen, each rows x classes."""

    def define_falloff(self, params: Tensors, distances: Tensor, n_seen: np.ndarray) -> Tensor:
        return -distances / 2

    def define_term(self, params: Tensors, codes: Tensor, scores: Tensor, rows: Rows, shifts: Shifts) -> Tensor:
        seen = ~np.isnan(self.numbers(rows))
        means = params["z_mean"] + shifts.amounts[..., self.slots]
        residuals = (scores[:, None, self.columns] - means) * seen[:, None]
        distances, half_log_determinants = self.define_distances(params, residuals, seen)
        n_seen = seen.sum(axis=1, keepdims=True)
        return self.define_falloff(params, distances, n_seen) - half_log_determinants - HALF_LOG_TAU * n_seen

    def residuals(self, point: Params, rows: Rows, amounts: np.ndarray) -> np.ndarray:
        """Classes x rows x items, zero where missing."""
        return np.nan_to_num(self.numbers(rows) - amounts - point["z_mean"][:, None])

    def regress(self, point: Params, classes: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From sets x people x items, NaN where missing: the expectations of the missing, and squared distances."""
        return np.zeros_like(residuals), np.nansum((residuals / self.sds(point)[classes]) ** 2, axis=-1)

    def widening(self, point: Params, distances: np.ndarray, n_seen: np.ndarray, rng: np.random.Generator) -> Any:
        """What multiplies each person's spreads, drawn given their squared distance over the answers seen."""
        return 1.0

    def _noise(self, point: Params, classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Gaussian deviations from the class's means."""
        return rng.standard_normal((len(classes), self.n_items)) * self.sds(point)[classes]

    def random(self, params: Params, classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        noise, nothing_seen = self._noise(params, classes, rng), np.zeros((len(classes), 1))
        return params["z_mean"][classes] + noise * self.widening(params, nothing_seen, nothing_seen, rng)

    def random_given(
        self, point: Params, classes: np.ndarray, answers: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        # What a regression on the answers seen leaves of fresh noise has the conditional covariance.
        means, noise, seen = point["z_mean"][classes], self._noise(point, classes, rng), ~np.isnan(answers)
        expected, distances = self.regress(point, classes, np.array([answers - means, np.where(seen, noise, np.nan)]))
        widening = self.widening(point, distances[0][:, None], seen.sum(axis=1, keepdims=True), rng)
        return means + expected[0] + (noise - expected[1]) * widening

    def radius(self, params: Params, level: float) -> float:
        """The distance, in spreads, within which `level` of a class lies on two items."""
        return math.sqrt(-2 * math.log(1 - level))

    def shifted_sds(self, params: Params) -> np.ndarray:
        """On the scale that shifts have."""
        return self.moments(params)[1]

    def as_recorded(self, scores: np.ndarray, point: Params, items: list[int]) -> np.ndarray:
        """The answers that go with these items' Gaussian scores."""
        return scores

    @property
    def fits_raw_covariances(self) -> bool:
        return self.correlated and not self.has_tails

    def bulk(self, params: Params) -> tuple[np.ndarray, np.ndarray]:
        return params["z_mean"], self.sds(params)

    def moments(self, params: Params) -> tuple[np.ndarray, np.ndarray]:
        return self.bulk(params)

    def reported(self, params: Params) -> Variables:
        return {
            "mean": (BY_ITEM, self.centers + self.scales * params["z_mean"]),
            self.spread_name: (BY_ITEM, self.scales * self.sds(params)),
        }

    def _normaliser(self, prior_sds: np.ndarray, n_spreads: int) -> float:
        shape = self.settings.sd_shape
        gamma = shape * math.log(self._sd_rate) - math.lgamma(shape)
        return n_spreads * gamma - (HALF_LOG_TAU + np.log(prior_sds)).sum()

    def score_fields(self, rows: Rows, space: Workspace) -> dict[str, Any]:
        contexts = space.shifts.contexts
        items = np.flatnonzero(np.isin(self.slot_edges[:-1], list(contexts)))
        of_items = np.array([contexts[slot] for slot in self.slot_edges[items]], np.uint32).reshape(-1, len(rows))
        return space.shifts.fields("by_context context_slopes") | {
            "mean": space.params["z_mean"],
            "scores": space.tiled(self.numbers(rows)),
            "shifted_items": items,
            "raw": space.tiled(self.numbers(rows)[:, items]),
            "contexts": space.tiled(of_items.T),
            "has_tails": self.has_tails,
            # With tails, people pull on a class's mean by less than their weight.
            "distances": space.shared_tile("distances"),
            "pulls": space.shared_tile("pulls") if self.has_tails else space.tile,
        }

    def _fields(self, rows: Rows, space: Workspace) -> dict[str, Any]:
        return self.score_fields(rows, space) | {
            "prior_means": self.prior_means,
            "prior_precisions": self.prior_sds**-2,
            "floors": self.floors,
            "spread_of": self.spread_of,
            "varying": self.varying,
            "sd_shape": self.settings.sd_shape,
            "sd_rate": self._sd_rate,
        }

    def _spread_dims(self, mean_dims: Dims) -> Dims:
        dims = mean_dims if self.has_spread.all() else (CLASS, "spread_item")
        return dims if self.varying else dims[-1:]

    @property
    def coords(self) -> Coords:
        with_spreads = [str(name) for name, has_spread in zip(self.names, self.has_spread) if has_spread]
        return super().coords | ({} if self.has_spread.all() else {"spread_item": with_spreads})

    def _define_marginals(self, suffix: str, dims: Dims, items: np.ndarray | slice) -> tuple[Tensor, Tensor]:
        import pymc as pm

        means, sds = (prior[slice(None) if CLASS in dims else 0, items] for prior in (self.prior_means, self.prior_sds))
        means, shape = pm.Normal(f"mean_z{suffix}", means, sds, dims=dims), np.float64(self.settings.sd_shape)
        spreads = pm.Gamma(f"spread_z{suffix}", shape, self._sd_rate, dims=self._spread_dims(dims))
        return means, spreads if self.has_spread.all() else spreads[..., self.has_spread.cumsum()[self.spread_of] - 1]

    def _define_reported(self, means: Tensor, sds: Tensor) -> tuple[Tensor, Tensor]:
        """The same z-scale values by way of the reported variables, so that a user can replace those too."""
        import pymc as pm

        means = pm.Deterministic("mean", self.centers + self.scales * means, dims=BY_ITEM)
        sds = pm.Deterministic(self.spread_name, self.scales * sds, dims=BY_ITEM)
        return (means - self.centers) / self.scales, sds / self.scales

    def _start_means(self, seeds: Rows, sharpness: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        scores = self.numbers(seeds)
        scores = np.where(np.isnan(scores), rng.normal(size=scores.shape), scores) + rng.normal(0, 0.02, scores.shape)
        return scores.reshape(len(sharpness), self.n_classes, -1) * np.minimum(1, 3 * sharpness)[:, None, None]

    def _start_sds(self, sharpness: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Starts x items. A third of the starts are sharp on one item alone, since classes may slice along it."""
        slicing = rng.random((len(sharpness), 1)) < 1 / 3
        chosen = rng.integers(self.n_items, size=(len(sharpness), 1)) == np.arange(self.n_items)
        return np.where(slicing, np.where(chosen, 0.2, 2.0), 1.15 - sharpness[:, None])

    def class_priors(self) -> list[np.ndarray]:
        return [self.prior_means, self.prior_sds]

    def informed(self, params: Params) -> np.ndarray:
        return params["z_mean"][:, self.prior_sds < self.settings.mean_sd]

    def identifies_classes(self, rows: Rows) -> bool:
        return bool(self.relevant.any())
