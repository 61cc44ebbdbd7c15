"""Correlated Gaussian items: scores | class k ~ MvNormal(mean[k], covariance[k]), equal or varying.

covariance = diag(floor ** 2) + diag(spread) R diag(spread), with R ~ LKJ. Every conditional variance is then
at least its item's floor, in any order of the items.

Copies of free items at different levels are never seen together, so the root of R is zero between them. The items of
any one level then have exactly that prior. Copies of which only the means are free share a row of the root.
"""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import Binding, Tensor, Tensors, Workspace
from bayesmix.core.params import CLASS, Dims, Layout, Outline, Params, Variables
from bayesmix.core.priors import Priors
from bayesmix.data.coding.items import ContinuousItem
from bayesmix.data.coding.screening import refuse_linear_dependence
from bayesmix.data.limits import MAX_CORRELATED_ITEMS, require_at_most
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.errors import DataError
from bayesmix.families.correlated_steps import RECORD, STEPS
from bayesmix.families.gaussian import BY_ITEM, Gaussian
from bayesmix.native import aligned_zeros

_BY_PAIR = (*BY_ITEM, "other_item")
_BY_LEVEL = ("factor_level", "factor_row", "factor_column")
_CELLS_AT_ONCE = 4_000_000


class CorrelatedGaussian(Gaussian):
    steps, correlated, keeps_scratch = STEPS, True, True

    def __init__(self, items: Sequence[ContinuousItem], columns: slice, assumptions: Assumptions) -> None:
        super().__init__(items, columns, assumptions)
        n = self.n_items
        require_at_most(n, MAX_CORRELATED_ITEMS, "items under a full covariance", "Use a diagonal one.")
        self._n_covariances = self.n_classes if self.varying else 1
        # Levels x the items that each has, the common ones first.
        self._sets = np.array(
            [np.flatnonzero(np.isin(self.levels, (-1, at))) for at in range(max(self.levels.max(), 0) + 1)]
        )
        self._together = (self.levels[:, None] == self.levels) | (np.minimum.outer(self.levels, self.levels) < 0)
        # Each row of the root has its log spread, then its entries over its diagonal one.
        entries = np.tril(self._together, -1)
        widths = (entries.sum(axis=1) + 1) * self.has_spread
        starts = (np.cumsum(widths) - widths)[self.spread_of]
        self._slots = np.where(entries, starts[:, None] + entries.cumsum(axis=1), np.diag(starts + 1) - 1)
        sizes = entries[self.has_spread].sum(axis=1)
        lkj = lkj_normaliser(self.settings.lkj, self._sets.shape[1], sizes)
        normaliser = self._normaliser(self.prior_sds, self._n_covariances * len(sizes))
        self.log_prior_constant = normaliser + self._n_covariances * lkj
        if self.varying:
            self.least_class_size = max(self.least_class_size, 2 * (self._sets.shape[1] + 1))

    @classmethod
    def describe(cls, priors: Priors) -> list[str]:
        correlation = f"correlation of spreads ~ LKJ({priors.lkj:g})"
        return ["scores | class ~ MvNormal(mean, covariance)", *super().describe(priors), correlation]

    @cached_property
    def outline(self) -> Outline:
        n, coords = self.n_items, self.coords | {"other_item": self.coords["item"]}
        if len(self._sets) > 1:
            coords |= {dim: list(range(size)) for dim, size in zip(_BY_LEVEL, (*self._sets.shape, self._sets.shape[1]))}
        layout = Layout({"z_mean": BY_ITEM, "z_covariance": _BY_PAIR}, coords)
        return Outline(layout, self.n_classes * n + self._n_covariances * int(self._slots.max() + 1))

    @property
    def _factor_dims(self) -> Dims:
        dims = _BY_LEVEL if len(self._sets) > 1 else _BY_PAIR[1:]
        return (CLASS, *dims) if self.varying else dims

    def items_along(self, dim: str) -> np.ndarray | None:
        return super().items_along("item" if dim == "other_item" else dim)

    def _by_level(self, matrices: np.ndarray) -> np.ndarray:
        """... x items x items as ... x levels x the items of one x the items of one."""
        return matrices[..., self._sets[:, :, None], self._sets[:, None]]

    def tidy(self, params: Params) -> None:
        if len(self._sets) > 1:
            covariances, common = params["z_covariance"], self.levels < 0
            links = (covariances - np.diag(self.floors**2))[..., common]
            implied = links @ np.linalg.pinv(links[..., common, :], hermitian=True) @ links.mT
            covariances[..., ~self._together] = implied[..., ~self._together]

    def sds(self, params: Params) -> np.ndarray:
        return np.sqrt(np.diagonal(params["z_covariance"], axis1=-2, axis2=-1))

    def distances(self, point: Params, rows: Rows, amounts: np.ndarray) -> np.ndarray:
        residuals, distances = self.residuals(point, rows, amounts), np.empty((self.n_classes, len(rows)))
        masks, mask_of, sizes = np.unique(
            ~np.isnan(self.numbers(rows)), axis=0, return_inverse=True, return_counts=True
        )
        for mask, members in zip(masks, np.split(np.argsort(mask_of), np.cumsum(sizes))):
            seen, covariances = residuals[:, members][..., mask].mT, point["z_covariance"][:, mask][..., mask]
            distances[:, members] = (seen * np.linalg.solve(covariances, seen)).sum(axis=1)
        return distances

    def regress(self, point: Params, classes: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        precisions, missing = np.linalg.inv(point["z_covariance"]), np.isnan(residuals[0])
        filled, n_missing = np.nan_to_num(residuals), missing.sum(axis=1)
        pulls = self._times(precisions, classes, filled)
        # People with equally many gaps share one call, and each solves a system only as large as their gaps.
        for count in np.unique(n_missing[n_missing > 0]):
            alike = np.flatnonzero(n_missing == count)
            for people in np.array_split(alike[:, None], 1 + len(alike) * count**2 // _CELLS_AT_ONCE):
                gaps = np.nonzero(missing[people[:, 0]])[1].reshape(-1, count)
                blocks = precisions[classes[people][..., None], gaps[:, :, None], gaps[:, None]]
                solved = np.linalg.solve(blocks, np.moveaxis(pulls[:, people, gaps], 0, -1))
                filled[:, people, gaps] = -np.moveaxis(solved, -1, 0)
        return filled, (filled * self._times(precisions, classes, filled)).sum(axis=-1)

    @staticmethod
    def _times(matrices: np.ndarray, classes: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Each person's class's matrix times their vector, which is ... x people x items."""
        products = np.empty_like(vectors)
        for k, of_class in enumerate(matrices):
            products[..., classes == k, :] = vectors[..., classes == k, :] @ of_class.T
        return products

    def _noise(self, point: Params, classes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        roots = np.linalg.cholesky(point["z_covariance"])
        return self._times(roots, classes, rng.standard_normal((len(classes), self.n_items)))

    def reported(self, params: Params) -> Variables:
        sds = self.sds(params)
        correlations = params["z_covariance"] / (sds[..., :, None] * sds[..., None, :])
        correlations[..., range(self.n_items), range(self.n_items)] = 1.0
        return super().reported(params) | {"correlation": (_BY_PAIR, correlations)}

    def free(self, params: Params) -> Variables:
        roots = self._roots(params, 1e-16)
        roots = roots if self.varying else roots[..., 0, :, :]
        spreads = np.linalg.norm(roots, axis=-1)
        marginals = {
            "mean_z": (BY_ITEM, params["z_mean"]),
            "spread_z": (self._spread_dims(BY_ITEM), spreads[..., self.has_spread]),
        }
        n_levels, n_together = self._sets.shape
        if n_together == 1:
            return marginals
        factors = roots / spreads[..., None]
        if n_levels > 1:
            factors = self._by_level(factors)
        return marginals | {"correlation_factor": (self._factor_dims, factors)}

    def define(self, rows: Rows | None) -> Tensors:
        import pymc as pm
        import pytensor.tensor as pt

        n, (n_levels, size) = self.n_items, self._sets.shape
        means, spreads = self._define_marginals("", BY_ITEM, slice(None))
        factors = pt.eye(n)
        if size > 1:
            shape = tuple(len(self.layout.coords[dim]) for dim in self._factor_dims)
            factors = define_correlation_root("correlation_factor", self.settings.lkj, shape, self._factor_dims)
        if size > 1 and n_levels > 1:
            # The shared rows are the first level's. The other levels' only sample their prior.
            places = self._sets.argsort(axis=None, kind="stable")
            level, row = np.divmod(places[np.unique(self._sets.take(places), return_index=True)[1]], size)
            factors = factors[..., level[self.spread_of, None], row[:, None], row] * np.tril(self._together)
        roots = spreads[..., None] * factors
        covariances = pt.broadcast_to(roots @ roots.mT + np.diag(self.floors**2), (self.n_classes, n, n))
        sds = pt.sqrt(pt.diagonal(covariances, axis1=1, axis2=2))
        correlations = covariances / (sds[:, :, None] * sds[:, None, :])
        means, sds = self._define_reported(means, sds)
        correlations = pm.Deterministic("correlation", correlations, dims=_BY_PAIR)
        return {"z_mean": means, "z_covariance": correlations * sds[:, :, None] * sds[:, None, :]}

    def define_distances(self, params: Tensors, residuals: Tensor, seen: np.ndarray) -> tuple[Tensor, Tensor]:
        import pytensor.tensor as pt

        # A missing item gets a unit variance, no covariance and a zero residual, so it adds nothing.
        n = self.n_items
        masks, mask_of = np.unique(seen, axis=0, return_inverse=True)
        kept = (masks[:, :, None] & masks[:, None, :])[:, None]
        covariances = pt.where(kept, params["z_covariance"], np.eye(n))
        roots = pt.linalg.cholesky(covariances)
        whiteners = pt.linalg.solve_triangular(roots, pt.eye(n), lower=True, b_ndim=2)
        whitened = (whiteners[mask_of] * residuals[..., None, :]).sum(axis=-1)
        half_log_determinants = pt.diagonal(roots, axis1=-2, axis2=-1).log().sum(axis=-1)
        return (whitened**2).sum(axis=-1), half_log_determinants[mask_of]

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        n_classes, n, n_rows = self.n_classes, self.n_items, space.tile.shape[1]
        n_missing = np.isnan(self.numbers(rows)).sum(axis=1, dtype=np.int64)
        most = np.minimum(n_missing, n - n_missing).max()
        names = ("roots", "whiteners", "precisions", "products", "sparse_inverses")
        squares = dict(zip(names, np.zeros((len(names), n_classes, n, n))))
        record = space.record(
            RECORD,
            **self._fields(rows, space),
            **squares,
            covariance=space.params["z_covariance"],
            n_missing=space.tiled(n_missing[:, None]).reshape(-1, n_rows),
            leaders=_leaders(np.isnan(space.tiled(self.numbers(rows))), n_missing.any()),
            corrections=np.zeros((self._n_covariances, n_rows)),
            slots=self._slots,
            n_together=self._sets.shape[1],
            gaps=np.zeros((n_rows, n), dtype=np.int64),
            gap_pulls=aligned_zeros(n, n_rows),
            log_peaks=np.zeros(n_classes),
            residuals=aligned_zeros(n_classes, n, n_rows),
            inverses=np.zeros((self._n_covariances * n_rows, most, most)),
            sizes=np.zeros(n_classes),
            sparse_sizes=np.zeros(n_classes),
            pulled=np.zeros(n_classes),
            sums=np.zeros((n_classes, n)),
            work=np.zeros((3, n, n)),
            line=aligned_zeros(2 * n_rows),
            lkj=self.settings.lkj,
        )
        return Binding(record)

    def _in_floors(self, covariances: np.ndarray) -> np.ndarray:
        """Each level's covariances in units of the floors, where the bound on the eigenvalues is 1."""
        return self._by_level(covariances / np.outer(self.floors, self.floors))

    def _roots(self, params: Params, margin: float) -> np.ndarray:
        """The Cholesky factor of each covariance that is a parameter, less the floors."""
        variances, directions = np.linalg.eigh(
            self._in_floors(params["z_covariance"][..., : self._n_covariances, :, :])
        )
        roots = self.floors[self._sets, None] * directions * np.sqrt(np.maximum(variances - 1, margin))[..., None, :]
        # QR gives the factor without squaring an ill-conditioned matrix.
        lower = np.linalg.qr(roots.mT, mode="r").mT
        whole = np.zeros((*lower.shape[:-3], self.n_items, self.n_items))
        signs = np.sign(np.diagonal(lower, axis1=-2, axis2=-1))[..., None, :]
        whole[..., self._sets[:, :, None], self._sets[:, None]] = lower * signs
        return whole

    def unconstrain(self, point: Params, margin: float) -> np.ndarray:
        roots, is_free = self._roots(point, margin), (self._slots >= 0) & self.has_spread[:, None]
        entries = roots / np.diagonal(roots, axis1=1, axis2=2)[..., None]
        entries[:, *np.diag_indices(self.n_items)] = np.log(np.linalg.norm(roots, axis=-1))
        return np.concatenate([point["z_mean"].ravel(), entries[:, is_free][:, self._slots[is_free].argsort()].ravel()])

    def start(
        self, starts: Params, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> None:
        filled = np.nan_to_num(self.numbers(sample.rows))
        overall = filled.T @ (filled * sample.weights[:, None]) / sample.weights.sum()
        # Half the starts see distances as k-means does, half through the overall correlations.
        correlated = 0.99 * (rng.random(len(sharpness)) < 0.5)[:, None, None]
        shapes = correlated * overall + (1 - correlated) * np.eye(self.n_items)
        sds = self._start_sds(sharpness, rng)
        covariances = sds[:, :, None] * shapes * sds[:, None, :] + np.diag(self.floors**2)
        starts["z_covariance"][:] = covariances[:, None]
        starts["z_mean"][:] = self._start_means(seeds, sharpness, rng)

    def adopt(self, start: Params, solution: Params) -> None:
        if "z_sd" in solution.layout.dims:
            start["z_covariance"][:] = solution["z_sd"][..., None] ** 2 * np.eye(self.n_items)

    def firmer_priors(self) -> list[tuple[Priors, str]]:
        # Under a weak prior a second covariance can cost more than far-apart classes gain.
        if not self.varying or self.settings.lkj != Priors.lkj:
            return []
        steps = [lkj for lkj in self._sets.shape[1] * np.array([0.5, 2.0]) if lkj > Priors.lkj]
        return [(dataclasses.replace(self.settings, lkj=lkj), f"lkj={lkj:g}") for lkj in steps]

    def is_valid(self, params: Params) -> bool:
        covariances = params["z_covariance"]
        return np.allclose(covariances, covariances.mT) and bool((np.linalg.eigvalsh(covariances) > 0).all())

    def require_estimable(self, rows: Rows) -> None:
        for level, items in enumerate(self._sets):
            scores = self.numbers(rows)
            if len(self._sets) > 1:
                scores = scores[~np.isnan(scores[:, self.levels == level]).all(axis=1)]
            if len(scores) <= len(items):
                raise DataError(
                    f"A full covariance of {len(items)} items needs more than {len(scores)} different rows. "
                    "Use a diagonal one, or fewer items."
                )
            refuse_linear_dependence([self.names[j] for j in items], scores[:, items])

    def unidentified(self, rows: Rows) -> str | None:
        seen = (~np.isnan(self.numbers(rows))).astype(np.float32)
        never_together = np.argwhere((seen.T @ seen == 0) & self._together)
        if len(never_together):
            a, b = never_together[0]
            return f"nobody answered both {self.names[a]!r} and {self.names[b]!r}, so their correlation is unknown"
        return None

    def is_on_bound(self, points: Params, slack: float) -> np.ndarray:
        covariances = self._in_floors(points.flat["z_covariance"][:, : self._n_covariances])
        found, bound = np.zeros((points.count, self.n_items), bool), (1 + slack) ** 2
        # EM asks this after every climb, and the directions cost most.
        for at in np.flatnonzero(np.linalg.eigvalsh(covariances).min(axis=(1, 2, 3)) <= bound):
            variances, directions = np.linalg.eigh(covariances[at])
            involved = (directions**2 * (variances <= bound)[..., None, :]).sum(axis=-1).max(axis=0)
            found[at, self._sets[involved > 0.5 / self._sets.shape[1]]] = True
        return found.reshape(*points.batch, self.n_items)


def lkj_normaliser(lkj: float, n: int, row_sizes: Iterable[int]) -> float:
    """Under LKJ, a row of the root with a entries over its diagonal one is a multivariate t in a dimensions."""
    power = lkj + (n - 1) / 2
    return sum(math.lgamma(power) - math.lgamma(power - a / 2) - a / 2 * math.log(math.pi) for a in row_sizes)


def define_correlation_root(name: str, lkj: float, shape: tuple[int, ...], dims: Dims) -> Tensor:
    import pymc as pm
    from pymc.distributions.transforms import CholeskyCorrTransform

    # PyMC's compute_log_likelihood fails on a transform with an underscore in its name, as this one has.
    transform = CholeskyCorrTransform(shape[-1])
    transform.name = "correlation"
    return pm.LKJCorr(name, n=shape[-1], eta=lkj, shape=shape, dims=dims, default_transform=transform)


def _leaders(missing: np.ndarray, has_gaps: np.bool) -> np.ndarray:
    """For tiles x items x rows: the first row in its tile that has the same gaps as each."""
    n_tiles, _, n_rows = missing.shape
    if not has_gaps:
        return np.zeros((n_tiles, n_rows), np.int64)
    masks = np.ascontiguousarray(np.packbits(missing, axis=1).mT)
    kinds = np.unique(masks.view((np.void, masks.shape[-1])), return_inverse=True)[1].reshape(n_tiles, n_rows)
    _, first, which = np.unique(kinds * n_tiles + np.arange(n_tiles)[:, None], return_index=True, return_inverse=True)
    return first[which].reshape(n_tiles, n_rows) % n_rows


class FullEqual(CorrelatedGaussian):
    name, varying = "full-equal", False
    simpler = ("diagonal-equal",)


class FullVarying(CorrelatedGaussian):
    name, varying = "full-varying", True
    simpler = ("diagonal-equal", "diagonal-varying", "full-equal")
