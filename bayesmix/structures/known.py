"""Classes that are known for some people: a term that rules out their other classes."""

import numpy as np

from bayesmix.core.block import SHARED_FIELDS, Binding, Block, Steps, Workspace, nothing, nothing_at
from bayesmix.core.params import Layout
from bayesmix.data.coding.known import KnownClasses
from bayesmix.data.people.rows import Rows
from bayesmix.errors import DataError, listing
from bayesmix.native import Fields, cube, layout, matrix, step

_RECORD = layout(f"{SHARED_FIELDS} known")
# Finite, so that it can be multiplied by zero, and beyond any difference between two log densities.
_RULED_OUT = -1e30


@step(_RECORD)
def _score(block: Fields, t: int) -> float:
    tile, known = matrix(block.tile), cube(block.known)
    for k in range(len(tile)):
        for i in range(tile.shape[1]):
            tile[k, i] += _RULED_OUT if 0 <= known[t, 0, i] != k else 0.0
    return 0.0


class Known(Block):
    steps = Steps(nothing, nothing, _score, nothing_at, nothing, nothing, nothing)
    layout, n_params = Layout({}, {}), 0

    def __init__(self, n_classes: int, column: KnownClasses) -> None:
        self.n_classes, self.column = n_classes, column
        if beyond := [label for label, k in zip(column.labels, column.positions) if k >= n_classes]:
            raise DataError(
                f"Column {column.name!r} holds the classes {listing(column.labels)}, but the model has only "
                f"{n_classes}, which leaves none for {listing(beyond)}. Correct the column, or use more classes."
            )

    def rules_out(self, rows: Rows) -> np.ndarray:
        return ~rows.possible_classes(self.n_classes)

    def log_densities(self, rows: Rows) -> np.ndarray:
        return _RULED_OUT * self.rules_out(rows)

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        return Binding(
            space.record(_RECORD, known=space.tiled(rows.known.max(axis=1, initial=-1, keepdims=True) * 1.0))
        )

    def class_constraints(self) -> list[np.ndarray]:
        return [np.arange(self.n_classes)[:, None] == self.column.positions]
