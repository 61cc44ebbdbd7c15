"""What covariates and traits add to the items' locations, as families receive it.

A slot is one location that can shift: a number's or an ordered item's only one, or the log odds of an unordered item's
answer against its first. Slots are numbered through all the families.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bayesmix.native import LANES


class Shifts(NamedTuple):
    """For NumPy and PyTensor. `amounts` has slots on its last axis; `stretch` has the axes before that, or is 1.

    A response style multiplies an ordered item's cumulative logits by `stretch`.
    """

    amounts: Any
    stretch: Any = 1.0

    def at(self, rows: slice) -> "Shifts":
        return Shifts(self.amounts[rows], self.stretch[rows] if np.ndim(self.stretch) else self.stretch)


@dataclass
class ShiftArrays:
    """For compiled steps. A row's shift in a state is `by_context[its context + answer] + by_state[slot, state]`.

    A context is one combination of an item's covariates. A state is a class or, where traits are integrated on a grid,
    class x nodes + node. Families add the log-likelihood's slope in each shift to the arrays of `slopes`. The predictor
    and the traits, which are bound before any family, replace the arrays of a model that has neither.
    """

    by_state: np.ndarray  # slots x states
    state_slopes: np.ndarray
    stretches: np.ndarray  # one a state
    stretch_slopes: np.ndarray
    by_context: np.ndarray
    context_slopes: np.ndarray
    # On a grid, families score into this in place of the classes' tile. State s is at [s // LANES, :, s % LANES].
    node_tile: np.ndarray = field(default_factory=lambda: np.empty((0, 0, LANES)))
    # Each row's context, under the first slot of each item with direct effects. Context 0 shifts nothing.
    contexts: dict[int, np.ndarray] = field(default_factory=dict)
    # Where slopes differ by class, each class's contexts lie this far after those of the one before.
    class_stride: int = 0

    @classmethod
    def zeros(cls, n_slots: int, n_states: int) -> "ShiftArrays":
        by_state, state_slopes = np.zeros((2, n_slots, n_states))
        return cls(by_state, state_slopes, np.ones(n_states), np.zeros(n_states), np.zeros(n_slots), np.zeros(n_slots))

    @property
    def n_states(self) -> int:
        return len(self.stretches)

    def fields(self, names: str) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in names.split()}
