"""Class shares that are the same for everyone: share ~ Dirichlet(concentration)."""

from functools import cached_property
from typing import Any

import numpy as np

from bayesmix.core.block import Binding, Tensor, Tensors, Workspace
from bayesmix.core.params import CLASS, Layout
from bayesmix.core.priors import Priors
from bayesmix.data.rows import Rows
from bayesmix.native import Fields, matrix, step, vector
from bayesmix.structures.dirichlets import RECORD, STEPS, Dirichlets, draw, share_prior


@step(RECORD)
def _score(block: Fields, _: int) -> float:
    tile, log_shares = matrix(block.tile), vector(block.logs)
    for k in range(len(tile)):
        log_share = log_shares[k]
        for i in range(tile.shape[1]):
            tile[k, i] += log_share
    return 0.0


@step(RECORD)
def _collect(block: Fields, _: int) -> float:
    tile, sizes = matrix(block.tile), vector(block.counts)
    for k in range(len(tile)):
        size = 0.0
        for i in range(tile.shape[1]):
            size += tile[k, i]
        sizes[k] += size
    return 0.0


class Flat(Dirichlets):
    steps = STEPS._replace(score=_score, collect=_collect, draw=draw)

    @staticmethod
    def describe(priors: Priors) -> list[str]:
        return ["class ~ Categorical(share)", f"share ~ {share_prior(priors)}"]

    @cached_property
    def layout(self) -> Layout:
        return Layout({"share": (CLASS,)}, self.classes)

    @property
    def concentrations(self) -> dict[str, np.ndarray | float]:
        return {"share": self.concentration}

    def summaries(self, params: Any) -> Tensors:
        return {}

    def define_term(self, params: Tensors, codes: Tensor, scores: Tensor, rows: Rows) -> Tensor:
        return params["share"].log()[None]

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        return Binding(space.record(RECORD, **self._fields(space)))
