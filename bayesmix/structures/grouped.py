"""Known groups, each with class shares of its own. The likelihood is conditional on the group."""

from functools import cached_property
from typing import Any

import numpy as np

from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import Binding, Tensor, Tensors, Workspace
from bayesmix.core.params import CLASS, Layout, Params, permute
from bayesmix.core.priors import Priors
from bayesmix.data.groups import Groups
from bayesmix.data.rows import Rows
from bayesmix.native import Fields, index_matrix, index_vector, layout, matrix, step, vector
from bayesmix.structures.dirichlets import DIRICHLET_FIELDS, STEPS, Dirichlets, draw, share_prior

# Patterns are sorted by group, so a tile has few runs of one group: rows of (group, start, stop), from `first_runs[t]`.
_RECORD = layout(f"{DIRICHLET_FIELDS} runs first_runs")


@step(_RECORD)
def _score(block: Fields, t: int) -> float:
    tile, runs = matrix(block.tile), index_matrix(block.runs)
    for r in range(index_vector(block.first_runs)[t], index_vector(block.first_runs)[t + 1]):
        for k in range(len(tile)):
            own, log_share = tile[k, runs[r, 1] : runs[r, 2]], vector(block.logs)[runs[r, 0] * len(tile) + k]
            for i in range(len(own)):
                own[i] += log_share
    return 0.0


@step(_RECORD)
def _collect(block: Fields, t: int) -> float:
    tile, runs = matrix(block.tile), index_matrix(block.runs)
    for r in range(index_vector(block.first_runs)[t], index_vector(block.first_runs)[t + 1]):
        for k in range(len(tile)):
            own, size = tile[k, runs[r, 1] : runs[r, 2]], 0.0
            for i in range(len(own)):
                size += own[i]
            vector(block.counts)[runs[r, 0] * len(tile) + k] += size
    return 0.0


class Grouped(Dirichlets):
    """`share` is the groups' average, by their parts of the population."""

    steps, has_separate_levels = STEPS._replace(score=_score, collect=_collect, draw=draw), True

    def __init__(self, assumptions: Assumptions, groups: Groups) -> None:
        super().__init__(assumptions)
        self._labels, self._parts = list(map(str, groups.labels)), np.array(groups.shares) / sum(groups.shares)

    @staticmethod
    def describe(priors: Priors, name: object) -> list[str]:
        return [f"class ~ Categorical(group_share of the person's {name})", f"group_share ~ {share_prior(priors)}"]

    @cached_property
    def layout(self) -> Layout:
        return Layout({"group_share": ("group", CLASS), "share": (CLASS,)}, self.classes | {"group": self._labels})

    @property
    def concentrations(self) -> dict[str, np.ndarray | float]:
        return {"group_share": self.concentration}

    def summaries(self, params: Any) -> Tensors:
        return {"share": (params["group_share"] * self._parts[:, None]).sum(axis=-2)}

    def define_term(self, params: Tensors, codes: Tensor, scores: Tensor, rows: Rows) -> Tensor:
        return params["group_share"].log()[rows.level[:, 0].astype(int)]

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        groups = space.tiled(rows.level.astype(np.int64))[:, 0]
        tiles, starts = np.nonzero(np.diff(groups, prepend=-1))
        stops = np.append(starts[1:], 0)
        runs = np.column_stack([groups[tiles, starts], starts, np.where(stops, stops, groups.shape[1])])
        first_runs = np.searchsorted(tiles, np.arange(len(groups) + 1))
        return Binding(space.record(_RECORD, **self._fields(space), runs=runs, first_runs=first_runs))

    def probabilities(self, point: Params, rows: Rows) -> np.ndarray:
        return point["group_share"][rows.level[:, 0]]

    def restart(self, start: Params, shares: np.ndarray, rng: np.random.Generator) -> None:
        start["group_share"][:] = shares
        self.tidy(start)

    def level_shares(self, params: Params) -> np.ndarray:
        return params["group_share"]

    def permute_level(self, params: Params, level: int, orders: np.ndarray) -> None:
        params["group_share"][..., level, :] = permute(params["group_share"][..., level, :], (CLASS,), orders)
