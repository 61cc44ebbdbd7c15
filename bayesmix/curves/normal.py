"""A Gaussian outcome around each class's curve. Its normal random effects need no grid."""

import dataclasses
import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayesmix.core.block import Binding, Block, Tensor, Tensors, Workspace
from bayesmix.core.params import WAVE, Layout, Params
from bayesmix.curves.normal_steps import N_ENTRIES, RECORD, STEPS
from bayesmix.curves.random_effects import RandomEffects
from bayesmix.curves.slopes import SLOPE
from bayesmix.data.people.rows import Rows
from bayesmix.families.censored import Scores, bent, straightened, stretching
from bayesmix.families.effects import Normals
from bayesmix.native import aligned_zeros
from bayesmix.traits.gaussian import regress
from bayesmix.traits.loadings import LOADING
from bayesmix.traits.within import SHAPE

LOG_RATIO, WAVE_SD = "log_sd_ratio", 1.0


class WaveSpreads(Normals):
    """The log of each wave's residual SD over their geometric mean."""

    def __init__(self, waves: tuple[float, ...]) -> None:
        from scipy.linalg import helmert  # slow to import, and few models need it

        super().__init__(helmert(len(waves)).T, WAVE_SD)
        self._waves = waves

    @cached_property
    def layout(self) -> Layout:
        return Layout({LOG_RATIO: (WAVE,)}, {WAVE: list(self._waves)})

    def define(self, rows: Rows) -> Tensors:
        import pymc as pm

        return {LOG_RATIO: pm.ZeroSumNormal(LOG_RATIO, self.prior_sd, dims=WAVE)}

    def unidentified(self, rows: Rows) -> str | None:
        silent = np.flatnonzero(np.isnan(rows.scores).all(axis=0))
        if len(silent):
            return f"nobody has an answer at time {self._waves[silent[0]]:g}, to give its residual SD"
        return None


class Given(NamedTuple):
    """What people's answers say at each node of a skewed effect; without one there is a single node.

    Each array begins with nodes x rows x classes. The means and covariances are those of the normals without a skew.
    """

    log_densities: Any
    distances: Any
    means: Any
    covariances: Any


class NormalCurves(Block):
    """It scores the outcome in its family's place, whose level, SD and any transformation for skew it takes."""

    steps, has_m_step, keeps_scratch = STEPS, False, True
    layout, n_params = Layout({}, {}), 0

    def __init__(self, family: Scores, effects: RandomEffects | None, is_by_wave: bool) -> None:
        self.family, self._effects, self._is_by_wave = family, effects, is_by_wave
        self._center, self._scale = float(family.centers[0]), float(family.scales[0])
        self._n_effects, self._grid = (effects.traits.count, effects.grid) if effects else (0, None)

    def _curves(self, params: Any, rows: Rows) -> Any:
        """Rows x classes x visits, as z-scores."""
        predictors = rows.direct.reshape(len(rows), rows.n_visits, -1)
        return (params[self.family.mean_name] - self._center) / self._scale + params[SLOPE] @ predictors.mT

    def _sds(self, params: Any) -> Any:
        """Classes x visits (or 1), as z-scores."""
        sds = params[self.family.spread_name] / self._scale
        return sds * np.exp(params[LOG_RATIO]) if self._is_by_wave else sds

    def _terms(self, rows: Rows) -> np.ndarray:
        """Rows x visits x what the random effects multiply."""
        times = rows.direct.reshape(len(rows), rows.n_visits, -1)[..., 0]
        return np.stack([np.ones_like(times), times], axis=-1)[..., : self._n_effects]

    def _straight(self, params: Any, scores: Any) -> Any:
        z = (scores - self._center) / self._scale
        return straightened(z, params["skew"][0]) if self.family.skew else z

    def given(self, params: Any, rows: Rows, scores: Any = None, arrays: Any = np) -> Given:
        """At one point. With PyTensor's `arrays`, the `scores` are a tensor in place of the rows' own."""
        seen = ~np.isnan(rows.scores)
        scores = arrays.where(seen, rows.scores if scores is None else scores, self._center)
        residuals, sds = (self._straight(params, scores)[:, None] - self._curves(params, rows))[None], self._sds(params)
        precisions, first_normal = seen[:, None] / sds**2, int(self._grid is not None)
        log_peaks = -arrays.log(sds * self._scale * math.sqrt(2 * math.pi))
        if self.family.skew:
            stretches = stretching((scores - self._center) / self._scale, params["skew"][0])
            log_peaks = log_peaks + arrays.log(stretches)[:, None]
        if self._effects:
            loadings = (self._terms(rows) @ params[LOADING])[:, None]
        if self._effects and self._grid:
            residuals = residuals - self._skewed(params)[:, None, None, None] * loadings[..., 0]
        distances, log_densities = (precisions * residuals**2).sum(axis=-1), (seen[:, None] * log_peaks).sum(axis=-1)
        if self._n_effects == first_normal:
            return Given(log_densities - distances / 2, distances, None, None)
        found = regress(residuals, precisions[None], loadings[..., first_normal:], arrays)
        log_densities = log_densities + arrays.log(arrays.linalg.det(found.covariances)) / 2
        distances = distances - found.explained
        return Given(log_densities - distances / 2, distances, found.means, found.covariances)

    def _skewed(self, params: Any) -> Any:
        """The skewed normal at each node."""
        assert self._effects and self._grid
        return self._effects.bent(params, self._grid.nodes.repeat(self._n_effects, axis=1))[:, 0, 0]

    def define_densities(self, params: Tensors, scores: Tensor, rows: Rows) -> Tensor:
        import pytensor.tensor as pt

        return self.given(params, rows, scores, pt).log_densities

    def _axes(self, point: Params, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each node's chance, nodes x rows x classes, and there the means and variances of the independent normals."""
        found, first_normal = self.given(point, rows), int(self._grid is not None)
        log_weights = np.log(self._grid.weights)[:, None, None] if self._grid else 0
        chances = special.softmax(found.log_densities + log_weights, axis=0)
        means = np.zeros((*chances.shape, self._n_effects))
        covariances = np.zeros((1, *chances.shape[1:], self._n_effects, self._n_effects))
        if found.means is not None:
            means[..., first_normal:], covariances[..., first_normal:, first_normal:] = found.means, found.covariances
        return chances, means, covariances[0]

    def effect_moments(self, point: Params, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Classes x rows x effects, in the user's units: their means and variances, given the answers."""
        assert self._effects
        (chances, normals, covariances), root = self._axes(point, rows), point[LOADING].T @ self._effects.unscaling
        if self._grid:
            normals[..., 0] = self._skewed(point)[:, None, None]
        at_nodes = normals @ root
        means = (chances[..., None] * at_nodes).sum(axis=0)
        between_nodes = (chances[..., None] * (at_nodes - means) ** 2).sum(axis=0)
        within_nodes = (covariances @ root * root).sum(axis=-2)
        variances = between_nodes + within_nodes
        return means.swapaxes(0, 1), variances.swapaxes(0, 1)

    def draw_normals(self, point: Params, rows: Rows, classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Rows x axes, given the answers and these classes."""
        (chances, means, covariances), each = self._axes(point, rows), np.arange(len(rows))
        nodes = (chances[:-1, each, classes].cumsum(axis=0) < rng.random(len(rows))).sum(axis=0)
        roots = np.linalg.cholesky(covariances[each, classes] + 1e-12 * np.eye(self._n_effects))
        normals = means[nodes, each, classes] + (roots @ rng.standard_normal((len(rows), self._n_effects, 1)))[..., 0]
        if self._grid:
            normals[:, 0] = self._grid.nodes[nodes, 0]
        return normals

    def _expected(self, point: Params, rows: Rows, classes: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Rows x visits of z-scores, for people with these classes and effects."""
        curves = self._curves(point, rows)[np.arange(len(rows)), classes]
        if self._effects is None:
            return curves
        return curves + (self._terms(rows) * self._effects.standardised(point, normals)).sum(axis=-1)

    def residuals(self, point: Params, rows: Rows, classes: np.ndarray, normals: np.ndarray) -> np.ndarray:
        expected = self._expected(point, rows, classes, normals)
        return (self._straight(point, rows.scores) - expected) / self._sds(point)[classes]

    def generate(
        self, point: Params, rows: Rows, classes: np.ndarray, normals: np.ndarray, rng: np.random.Generator
    ) -> Rows:
        z = rng.normal(self._expected(point, rows, classes, normals), self._sds(point)[classes])
        scores = self._center + self._scale * (bent(z, point["skew"][0]) if self.family.skew else z)
        return dataclasses.replace(rows, scores=np.where(np.isnan(rows.scores), np.nan, scores))

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        family, seen, (n_classes, n_rows) = self.family, ~np.isnan(rows.scores), space.tile.shape
        fields: dict[str, np.ndarray] = {}
        for suffix, params in (("", space.params), ("_slopes", space.cotangents)):
            fields |= {
                f"root{suffix}": params[LOADING] if self._effects else np.empty((0, 0)),
                f"skew{suffix}": params[SHAPE] if self._grid else np.zeros(1),
            }
        normals, weights = (self._grid.nodes[:, 0].copy(), self._grid.weights) if self._grid else np.empty((2, 0))
        tiled = space.tiled(1.0 * seen)
        record = space.record(
            RECORD,
            **fields,
            answers=space.tiled(np.nan_to_num((rows.scores - self._center) / self._scale)),
            seen=tiled,
            predictors=space.tiled(rows.direct * seen.repeat(rows.direct.shape[1] // rows.n_visits, axis=1)),
            n_visits=rows.n_visits - tiled.any(axis=2)[:, ::-1].argmax(axis=1),
            values=family.values(space.params).reshape(-1, n_classes),
            value_slopes=family.values(space.cotangents).reshape(-1, n_classes),
            slopes=space.params[SLOPE],
            slope_slopes=space.cotangents[SLOPE],
            log_ratios=space.params[LOG_RATIO] if self._is_by_wave else np.zeros(rows.n_visits),
            ratio_slopes=space.cotangents[LOG_RATIO] if self._is_by_wave else np.zeros(rows.n_visits),
            normals=normals,
            log_weights=np.log(weights),
            bent=np.zeros((2, len(normals))),
            effects=np.zeros(5),
            **{name: aligned_zeros(rows.n_visits, n_rows) for name in ("straight", "straight_slopes")},
            residuals=aligned_zeros(n_classes, rows.n_visits, n_rows),
            lines=aligned_zeros(n_classes, N_ENTRIES),
            sizes=np.zeros(n_classes),
            least_sd=float(family.parameters[1].offset[0]),
            is_transformed=bool(family.skew),
            varying=family.varying,
            center=self._center,
            scale=self._scale,
        )
        return Binding(record)
