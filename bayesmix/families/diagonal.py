"""Independent Gaussian items: score[j] | class k ~ Normal(mean[k, j], sd[k, j]), sd equal or varying."""

from collections.abc import Sequence

import numpy as np

from bayesmix.data.frames import Name
from bayesmix.data.items import ContinuousItem
from bayesmix.data.sample import Rows, Sample
from bayesmix.families.block import TINY_COUNT, Binding, Steps, Tensor, Workspace
from bayesmix.families.gaussian import HALF_LOG_TAU, Gaussian, gaussian_layout, mean_prior, spread_prior
from bayesmix.families.priors import Priors
from bayesmix.native import Fields, cube, fill, helper, index_vector, matrix, step, vector

# `sizes`, `sums` and `squares` are the statistics of the residuals from the current means.
_RECORD = gaussian_layout("relevant margins log_peaks sizes sums squares")
_FEWEST_ANSWERS = 2.5


@helper
def _n_free(block: Fields, j: int) -> tuple[int, int]:
    """How many means and how many spreads an item has."""
    n_means = len(matrix(block.values)) if index_vector(block.relevant)[j] else 1
    return n_means, n_means if block.varying else 1


@step(_RECORD)
def _constrain(block: Fields) -> float:
    theta, values, floors = vector(block.theta), matrix(block.values), vector(block.floors)
    at = 0
    for j in range(len(floors)):
        n_means, n_spreads = _n_free(block, j)
        for k in range(len(values)):
            values[k, block.column + j] = theta[at + min(k, n_means - 1)]
            excess = np.exp(2 * theta[at + n_means + min(k, n_spreads - 1)])
            values[k, block.column + len(floors) + j] = np.sqrt(floors[j] * floors[j] + excess)
        at += n_means + n_spreads
    return 0.0


@step(_RECORD)
def _prepare(block: Fields) -> float:
    values, log_peaks = matrix(block.values), matrix(block.log_peaks)
    n_classes, n_items = log_peaks.shape
    for k in range(n_classes):
        for j in range(n_items):
            log_peaks[k, j] = -np.log(values[k, block.column + n_items + j]) - HALF_LOG_TAU
    fill(matrix(block.sizes), TINY_COUNT)
    fill(matrix(block.sums), 0.0)
    fill(matrix(block.squares), 0.0)
    return 0.0


@step(_RECORD)
def _score(block: Fields, t: int) -> float:
    tile, values, scores = matrix(block.tile), matrix(block.values), cube(block.scores)
    n_items = scores.shape[1]
    for k in range(len(tile)):
        for j in range(n_items):
            mean, sd = values[k, block.column + j], values[k, block.column + n_items + j]
            log_peak, decay = matrix(block.log_peaks)[k, j], 0.5 / (sd * sd)
            for i in range(tile.shape[1]):
                score = scores[t, j, i]
                tile[k, i] += log_peak - decay * (score - mean) * (score - mean) if score == score else 0.0
    return 0.0


@step(_RECORD)
def _collect(block: Fields, t: int) -> float:
    tile, values, scores = matrix(block.tile), matrix(block.values), cube(block.scores)
    for k in range(len(tile)):
        for j in range(scores.shape[1]):
            mean = values[k, block.column + j]
            size, total, squares = 0.0, 0.0, 0.0
            for i in range(tile.shape[1]):
                score, weight = scores[t, j, i], tile[k, i]
                residual = score - mean if score == score else 0.0
                size += weight if score == score else 0.0
                total += weight * residual
                squares += weight * residual * residual
            matrix(block.sizes)[k, j] += size
            matrix(block.sums)[k, j] += total
            matrix(block.squares)[k, j] += squares
    return 0.0


@step(_RECORD)
def _differentiate(block: Fields) -> float:
    theta, gradient, values = vector(block.theta), vector(block.gradient), matrix(block.values)
    sizes, sums, squares = matrix(block.sizes), matrix(block.sums), matrix(block.squares)
    n_classes, n_items = sizes.shape
    at, log_prior = 0, 0.0
    for j in range(n_items):
        n_means, n_spreads = _n_free(block, j)
        for m in range(at, at + n_means + n_spreads):
            term, gradient[m] = mean_prior(block, theta[m]) if m < at + n_means else spread_prior(block, theta[m])
            log_prior += term
        for k in range(n_classes):
            sd = values[k, block.column + n_items + j]
            precision, spread_at = 1.0 / (sd * sd), at + n_means + min(k, n_spreads - 1)
            gradient[at + min(k, n_means - 1)] += sums[k, j] * precision
            gradient[spread_at] += (squares[k, j] * precision - sizes[k, j]) * precision * np.exp(2 * theta[spread_at])
        at += n_means + n_spreads
    return log_prior


@helper
def _best_variance(size: float, scatter: float, floor: float) -> tuple[float, float]:
    """The variance that is best within the bound, and its expected log-likelihood."""
    variance = max(scatter / size, floor * floor)
    return variance, -0.5 * (size * np.log(variance) + scatter / variance)


@step(_RECORD)
def _maximise(block: Fields) -> float:
    values, floors, relevant = matrix(block.values), vector(block.floors), index_vector(block.relevant)
    sizes, sums, squares = matrix(block.sizes), matrix(block.sums), matrix(block.squares)
    penalty, paid = vector(block.penalty)[0], 0.0
    n_classes, n_items = sizes.shape
    for j in range(n_items):
        mean_at, sd_at = block.column + j, block.column + n_items + j
        size, grand_mean, within, own_fit = 0.0, 0.0, 0.0, 0.0
        for k in range(n_classes):
            shift = sums[k, j] / sizes[k, j]
            scatter = squares[k, j] - shift * sums[k, j]
            variance, fit = _best_variance(sizes[k, j], scatter, floors[j])
            values[k, mean_at] += shift
            values[k, sd_at] = np.sqrt(variance)
            size += sizes[k, j]
            grand_mean += sizes[k, j] * values[k, mean_at]
            within += scatter
            own_fit += fit
        grand_mean /= size
        variance, pooled_fit = _best_variance(size, within, floors[j])
        own_fit = own_fit if block.varying else pooled_fit
        for k in range(n_classes):
            # A class that was hardly asked this item has no spread of its own to estimate.
            if not block.varying or sizes[k, j] < _FEWEST_ANSWERS:
                values[k, sd_at] = np.sqrt(variance)
        between = 0.0
        for k in range(n_classes):
            between += sizes[k, j] * (values[k, mean_at] - grand_mean) ** 2
        variance, common_fit = _best_variance(size, within + between, floors[j])
        if penalty > 0:
            cost = penalty * (n_classes - 1) * (1 + block.varying)
            vector(block.margins)[j] = own_fit - common_fit - cost
            relevant[j] = own_fit - common_fit > cost
            paid += cost * relevant[j]
        for k in range(0 if relevant[j] else n_classes):
            values[k, mean_at], values[k, sd_at] = grand_mean, np.sqrt(variance)
    return paid


class DiagonalGaussian(Gaussian):
    steps = Steps(_constrain, _prepare, _score, _collect, _differentiate, _maximise)

    def __init__(
        self,
        n_classes: int,
        items: Sequence[ContinuousItem],
        relevant: np.ndarray,
        priors: Priors,
        varying: bool,
    ) -> None:
        super().__init__(n_classes, items, relevant, priors, varying)
        self.width = 2 * self.n_items
        self._n_means = np.where(relevant, n_classes, 1)
        self._n_spreads = np.where(relevant & varying, n_classes, 1)
        self.n_params = int(self._n_means.sum() + self._n_spreads.sum())
        self.log_prior_constant = self._normaliser(self._n_means.sum(), self._n_spreads.sum())
        self.least_class_size = 5 if varying else 0

    @staticmethod
    def describe(priors: Priors, varying: bool) -> list[str]:
        return ["score | class ~ Normal(mean, sd), items independent", *Gaussian.describe(priors, varying)]

    def sds(self, values: np.ndarray) -> np.ndarray:
        return values[..., self.n_items :]

    def deviations(self, values: np.ndarray, classes: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return noise * self.sds(values)[classes]

    def define_priors(self, rows: Rows) -> Tensor:
        import pymc as pm
        import pytensor.tensor as pt

        means, spreads = pt.zeros((self.n_classes, self.n_items)), pt.zeros((self.n_classes, self.n_items))
        for relevant in sorted(set(self.relevant.tolist()), reverse=True):
            chosen = np.flatnonzero(self.relevant == relevant)
            item_dim = "item"
            if not self.relevant.all():
                item_dim = "item_selected" if relevant else "item_common"
                pm.modelcontext(None).add_coord(item_dim, [str(self.names[j]) for j in chosen])
            mean, spread = self._define_marginals("" if relevant else "_common", item_dim, relevant)
            means, spreads = means[:, chosen].set(mean), spreads[:, chosen].set(spread)
        sds = pt.sqrt(self.floors**2 + spreads**2)
        self._define_reported(means, sds)
        return pt.concatenate([means, sds], axis=1)

    def define_log_density(self, values: Tensor, codes: Tensor, scores: Tensor, rows: Rows) -> Tensor:
        import pymc as pm

        normal = pm.Normal.dist(values[:, : self.n_items], self.sds(values))
        return (pm.logp(normal, scores[:, None]) * ~np.isnan(rows.scores)[:, None]).sum(axis=-1)

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        margins = np.zeros(self.n_items)
        tables = dict(zip(("log_peaks", "sizes", "sums", "squares"), np.zeros((4, self.n_classes, self.n_items))))
        fields = {"relevant": self.relevant.astype(np.int64), "margins": margins}
        return Binding(space.record(_RECORD, **self._fields(rows, space), **tables, **fields), margins)

    def draw_prior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        free = zip(self._n_means, self._n_spreads)
        return np.hstack([np.hstack(self._draw_marginals(count, means, spreads, rng)) for means, spreads in free])

    def unconstrain(self, values: np.ndarray, margin: float) -> np.ndarray:
        log_spreads = 0.5 * np.log(np.maximum(self.sds(values) ** 2 - self.floors**2, margin * self.floors**2))
        free = enumerate(zip(self._n_means, self._n_spreads))
        return np.concatenate([np.r_[values[:means, j], log_spreads[:spreads, j]] for j, (means, spreads) in free])

    def start(self, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator) -> np.ndarray:
        means = self._start_means(seeds, sharpness, rng)
        sds = np.maximum(self._start_sds(sharpness, rng)[:, None], self.floors)
        return np.concatenate([means, np.broadcast_to(sds, means.shape)], axis=-1)

    def on_bound(self, values: np.ndarray, slack: float) -> list[Name]:
        tight = (self.sds(values) <= self.floors * (1 + slack)).any(axis=0) & self.relevant
        return [self.names[j] for j in np.flatnonzero(tight)]
