"""Independent Gaussian items that traits shift. If only they measure normal traits, there is a closed form."""

from typing import Any, NamedTuple

import numpy as np

from bayesmix.core.block import Binding, Block, Tensor, Tensors, Workspace, nothing, nothing_at
from bayesmix.core.params import Layout, Params
from bayesmix.core.shifts import Shifts
from bayesmix.data.people.rows import Rows
from bayesmix.families.diagonal import DiagonalGaussian
from bayesmix.native import aligned_zeros
from bayesmix.traits.gaussian_steps import CLOSED, CLOSED_STEPS, GRID_STEPS, ON_GRID

# The names under which the traits hand over every slot's loadings on independent normals, and take their slopes.
ON_NORMALS, ON_NORMALS_SLOPES = "loadings on normals", "slopes of the loadings on normals"


class Regression(NamedTuple):
    """Independent normal traits given the Gaussian answers. Each array begins with classes x rows."""

    means: Any
    covariances: Any
    explained: Any  # how much of the squared distance the traits account for


def regress(residuals: Any, precisions: Any, loadings: Any, arrays: Any = np) -> Regression:
    """`precisions` are like the `residuals`, and zero for a missing answer. `arrays` may be PyTensor's."""
    weighted = precisions[..., None] * loadings
    pulls = (residuals[..., None] * weighted).sum(axis=-2)
    covariances = arrays.linalg.inv(arrays.eye(loadings.shape[-1]) + weighted.mT @ loadings)
    means = (covariances * pulls[..., None, :]).sum(axis=-1)
    return Regression(means, covariances, (means * pulls).sum(axis=-1))


class _OfGaussians(Block):
    """`family_steps` are what is left for the family itself to do."""

    layout, n_params, has_m_step, keeps_scratch = Layout({}, {}), 0, False, True

    def __init__(self, family: DiagonalGaussian) -> None:
        self.family, self.family_steps = family, family.steps._replace(maximise=nothing)

    def _fields(self, rows: Rows, space: Workspace) -> dict[str, Any]:
        return self.family.score_fields(rows, space) | {
            "sd": space.params["z_sd"],
            "mean_slopes": space.cotangents["z_mean"],
            "sd_slopes": space.cotangents["z_sd"],
            "lines": aligned_zeros(3, space.tile.shape[1]),
        }


class ClosedForm(_OfGaussians):
    """What the traits add to the family's own density."""

    steps = CLOSED_STEPS

    def define_addition(self, params: Tensors, scores: Tensor, rows: Rows, shifts: Shifts, loadings: Tensor) -> Tensor:
        """Rows x classes. `loadings` are on independent normals."""
        import pytensor.tensor as pt

        family = self.family
        residuals = scores[:, None, family.columns] - params["z_mean"] - shifts.amounts[..., family.slots]
        precisions = ~np.isnan(family.numbers(rows))[:, None] * params["z_sd"] ** -2
        found = regress(residuals, precisions, loadings[family.slots], pt)
        return (found.explained + pt.log(pt.linalg.det(found.covariances))) / 2

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        family, (n_classes, n_rows) = self.family, space.tile.shape
        loadings, slopes = (space.tiles[name][family.slots] for name in (ON_NORMALS, ON_NORMALS_SLOPES))
        n_traits, seen = loadings.shape[1], space.tiled(1.0 * ~np.isnan(family.numbers(rows)))
        record = space.record(
            CLOSED,
            **self._fields(rows, space),
            loadings=loadings,
            loading_slopes=slopes,
            seen=seen,
            has_gaps=(seen == 0).any(axis=-1).astype(np.int64),
            varying=family.varying,
            trait_means=aligned_zeros(n_classes, n_traits, n_rows),
            covariances=aligned_zeros(n_classes, n_traits**2, n_rows),
            half_log_determinants=aligned_zeros(n_classes, n_rows),
            pulled=aligned_zeros(n_traits, n_rows),
        )
        return Binding(record)


class OnGrid(_OfGaussians):
    """It scores the family's items in each state, in the family's place."""

    steps = GRID_STEPS

    def __init__(self, family: DiagonalGaussian) -> None:
        super().__init__(family)
        self.family_steps = self.family_steps._replace(score=nothing_at, collect=nothing_at)

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        family, shifts = self.family, space.shifts
        df, df_slope = np.empty((2, 0))
        if family.has_tails:
            df, df_slope = space.params["df"].reshape(1), space.cotangents["df"].reshape(1)
        record = space.record(
            ON_GRID,
            **self._fields(rows, space),
            by_state=shifts.by_state[family.slots],
            state_slopes=shifts.state_slopes[family.slots],
            node_tile=shifts.node_tile,
            state_distances=aligned_zeros(shifts.n_states if family.has_tails else 1, space.tile.shape[1]),
            n_seen=space.tiled((~np.isnan(family.numbers(rows))).sum(axis=1, keepdims=True, dtype=float)),
            df=df,
            df_slope=df_slope,
        )
        return Binding(record)


def regress_on_answers(
    family: DiagonalGaussian, point: Params, rows: Rows, amounts: np.ndarray, loadings: np.ndarray
) -> Regression:
    """`amounts` are the family's other shifts, as for `distances`, and `loadings` those on the normals."""
    precisions = ~np.isnan(family.numbers(rows)) / point["z_sd"][:, None] ** 2
    return regress(family.residuals(point, rows, amounts), precisions, loadings[family.slots])
