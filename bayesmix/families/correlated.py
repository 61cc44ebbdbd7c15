"""Correlated Gaussian items: scores | class k ~ MvNormal(mean[k], covariance[k]), equal or varying.

covariance = diag(floor ** 2) + diag(spread) R diag(spread), with R ~ LKJ. Every conditional variance is then
at least its item's floor, in any order of the items. Values: the means, then the flattened covariance.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesmix.data.frames import Name
from bayesmix.data.items import ContinuousItem
from bayesmix.data.limits import MAX_CORRELATED_ITEMS, require_at_most
from bayesmix.data.sample import Rows, Sample
from bayesmix.data.screening import refuse_linear_dependence
from bayesmix.errors import DataError
from bayesmix.families.block import Binding, Tensor, Variables, Workspace
from bayesmix.families.correlated_steps import RECORD, STEPS
from bayesmix.families.gaussian import HALF_LOG_TAU, Gaussian
from bayesmix.families.priors import Priors
from bayesmix.native import aligned_zeros


class CorrelatedGaussian(Gaussian):
    steps = STEPS
    correlated = True

    def __init__(
        self,
        n_classes: int,
        items: Sequence[ContinuousItem],
        relevant: np.ndarray,
        priors: Priors,
        varying: bool,
    ) -> None:
        super().__init__(n_classes, items, relevant, priors, varying)
        n = self.n_items
        require_at_most(n, MAX_CORRELATED_ITEMS, "items under a full covariance", "Use a diagonal one.")
        self.width = n + n * n
        self._n_covariances = n_classes if varying else 1
        self.n_params = n_classes * n + self._n_covariances * n * (n + 1) // 2
        # Under LKJ, row a of the unconstrained correlations is a multivariate t in a dimensions.
        power = priors.lkj + (n - 1) / 2
        lkj = sum(math.lgamma(power) - math.lgamma(power - a / 2) - a / 2 * math.log(math.pi) for a in range(n))
        self.log_prior_constant = self._normaliser(n_classes * n, self._n_covariances * n) + self._n_covariances * lkj
        self.least_class_size = 2 * (n + 1) if varying else 0

    @staticmethod
    def describe(priors: Priors, varying: bool) -> list[str]:
        likelihood = "scores | class ~ MvNormal(mean, covariance)"
        return [
            likelihood,
            *Gaussian.describe(priors, varying),
            f"correlation of spreads ~ LKJ({priors.lkj:g})",
        ]

    def _covariances(self, values: Any) -> Any:
        return values[..., self.n_items :].reshape((*values.shape[:-1], self.n_items, self.n_items))

    def sds(self, values: np.ndarray) -> np.ndarray:
        return np.sqrt(values[..., self.n_items :: self.n_items + 1])

    def deviations(self, values: np.ndarray, classes: np.ndarray, noise: np.ndarray) -> np.ndarray:
        deviations = np.empty_like(noise)
        for k, root in enumerate(np.linalg.cholesky(self._covariances(values))):
            deviations[classes == k] = noise[classes == k] @ root.T
        return deviations

    def coords(self) -> dict[str, list[Any]]:
        coords = super().coords()
        return coords | {"other_item": coords["item"]}

    def variables(self, values: np.ndarray) -> Variables:
        sds = self.sds(values)
        correlations = self._covariances(values) / (sds[..., :, None] * sds[..., None, :])
        correlations[..., range(self.n_items), range(self.n_items)] = 1.0
        return super().variables(values) | {"correlation": (("item", "other_item"), correlations)}

    def define_priors(self, rows: Rows) -> Tensor:
        import pymc as pm
        import pytensor.tensor as pt

        n = self.n_items
        means, spreads = self._define_marginals("", "item", by_class=True)
        factors = pt.ones((1, 1))
        if n > 1:
            dims = ("latent_class",) * self.varying + ("item", "other_item")
            shape = (self.n_classes,) * self.varying + (n, n)
            factors = pm.LKJCorr("correlation_factor", n=n, eta=self.priors.lkj, shape=shape, dims=dims)
        roots = spreads[..., None] * factors
        covariances = pt.broadcast_to(roots @ roots.mT + np.diag(self.floors**2), (self.n_classes, n, n))
        sds = pt.sqrt(pt.diagonal(covariances, axis1=1, axis2=2))
        self._define_reported(means, sds)
        correlations = covariances / (sds[:, :, None] * sds[:, None, :])
        pm.Deterministic("correlation", correlations, dims=("latent_class", "item", "other_item"))
        return pt.concatenate([means, covariances.reshape((self.n_classes, n * n))], axis=1)

    def define_log_density(self, values: Tensor, codes: Tensor, scores: Tensor, rows: Rows) -> Tensor:
        import pytensor.tensor as pt

        # A missing item gets a unit variance, no covariance and a zero residual, so it adds nothing.
        n, seen = self.n_items, ~np.isnan(rows.scores)
        masks, mask_of = np.unique(seen, axis=0, return_inverse=True)
        kept = (masks[:, :, None] & masks[:, None, :])[:, None]
        covariances = pt.where(kept, values[:, n:].reshape((self.n_classes, n, n)), np.eye(n))
        roots = pt.linalg.cholesky(covariances)
        whiteners = pt.linalg.solve_triangular(roots, pt.eye(n), lower=True, b_ndim=2)
        residuals = (scores[:, None] - values[:, :n]) * seen[:, None]
        whitened = (whiteners[mask_of] * residuals[:, :, None, :]).sum(axis=-1)
        half_log_determinants = pt.diagonal(roots, axis1=-2, axis2=-1).log().sum(axis=-1)
        constants = HALF_LOG_TAU * seen.sum(axis=1, keepdims=True)
        return -0.5 * (whitened**2).sum(axis=-1) - half_log_determinants[mask_of] - constants

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        n_classes, n, n_rows = self.n_classes, self.n_items, space.tile.shape[1]
        n_missing = np.isnan(rows.scores).sum(axis=1, dtype=np.int64)
        most = n_missing.max()
        squares = dict(zip(("roots", "whiteners", "precisions", "products"), np.zeros((4, n_classes, n, n))))
        record = space.record(
            RECORD,
            **self._fields(rows, space),
            **squares,
            n_missing=space.tiled(n_missing[:, None]).reshape(-1, n_rows),
            gaps=np.zeros((n_rows, n), dtype=np.int64),
            log_peaks=np.zeros(n_classes),
            residuals=aligned_zeros(n_classes, n, n_rows),
            conditionals=np.zeros((n_classes * n_rows, most, most)),
            sizes=np.zeros(n_classes),
            sums=np.zeros((n_classes, n)),
            work=np.zeros((3, n, n)),
            line=aligned_zeros(max(n, n_rows)),
            lkj=self.priors.lkj,
        )
        return Binding(record)

    def _in_floors(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Eigenvalues and eigenvectors of each covariance in units of the floors, where the bound is 1."""
        return np.linalg.eigh(self._covariances(values) / np.outer(self.floors, self.floors))

    def draw_prior(self, count: int, rng: np.random.Generator) -> np.ndarray:
        n = self.n_items
        means, log_spreads = self._draw_marginals(count, self.n_classes * n, self._n_covariances * n, rng)
        parts = [means]
        for position, log_spread in enumerate(log_spreads.T):
            a = position % n
            mixing = rng.chisquare(2 * self.priors.lkj + n - 1 - a, (count, 1))
            parts += [log_spread[:, None], rng.standard_normal((count, a)) / np.sqrt(mixing)]
        return np.hstack(parts)

    def unconstrain(self, values: np.ndarray, margin: float) -> np.ndarray:
        parts = [values[:, : self.n_items].ravel()]
        for variances, directions in zip(*self._in_floors(values[: self._n_covariances])):
            # QR gives the Cholesky factor without squaring an ill-conditioned matrix.
            root = self.floors[:, None] * directions * np.sqrt(np.maximum(variances - 1, margin))
            lower = np.linalg.qr(root.T, mode="r").T
            for a, row in enumerate(lower * np.sign(np.diag(lower))):
                parts.append(np.r_[np.log(np.linalg.norm(row)), row[:a] / row[a]])
        return np.concatenate(parts)

    def start(self, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator) -> np.ndarray:
        filled = np.nan_to_num(sample.rows.scores)
        overall = filled.T @ (filled * sample.weights[:, None]) / sample.weights.sum()
        # Half the starts see distances as k-means does, half through the overall correlations.
        correlated = 0.99 * (rng.random(len(sharpness)) < 0.5)[:, None, None]
        shapes = correlated * overall + (1 - correlated) * np.eye(self.n_items)
        sds = self._start_sds(sharpness, rng)
        covariances = sds[:, :, None] * shapes * sds[:, None, :] + np.diag(self.floors**2)
        flat = np.repeat(covariances.reshape(len(sharpness), 1, -1), self.n_classes, axis=1)
        return np.concatenate([self._start_means(seeds, sharpness, rng), flat], axis=-1)

    def require_estimable(self, rows: Rows) -> None:
        if len(rows) <= self.n_items:
            raise DataError(
                f"A full covariance of {self.n_items} items needs more than {len(rows)} different rows. "
                "Use a diagonal one, or fewer items."
            )
        refuse_linear_dependence(self.names, rows.scores)

    def unidentified(self, rows: Rows) -> str | None:
        seen = (~np.isnan(rows.scores)).astype(np.float32)
        for a, b in np.argwhere(seen.T @ seen == 0):
            return f"nobody answered both {self.names[a]!r} and {self.names[b]!r}, so their correlation is unknown"
        return None

    def on_bound(self, values: np.ndarray, slack: float) -> list[Name]:
        variances, directions = self._in_floors(values)
        involved = (directions**2 * (variances <= (1 + slack) ** 2)[:, None, :]).sum(axis=-1).max(axis=0)
        return [self.names[j] for j in np.flatnonzero(involved > 0.5 / self.n_items)]
