"""The shifts that covariates give to items' locations (`direct=`), made once here for every family."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesmix.core.block import SHARED_FIELDS, Binding, Block, Steps, Workspace, nothing, nothing_at
from bayesmix.core.params import Layout
from bayesmix.data.codebook import Codebook
from bayesmix.data.people.rows import Rows
from bayesmix.families.effects import DIRECT, Effects
from bayesmix.families.family import Family
from bayesmix.native import Fields, fill, index_matrix, layout, step, vector

# Each of the `links` is a shift and a parameter, which adds to it times that link's covariate.
_RECORD = layout(f"{SHARED_FIELDS} by_context context_slopes links covariates")


@step(_RECORD)
def _prepare(block: Fields) -> float:
    shifts, links = vector(block.by_context), index_matrix(block.links)
    fill(shifts, 0.0)
    fill(vector(block.context_slopes), 0.0)
    for m in range(len(links)):
        shifts[links[m, 0]] += vector(block.params)[links[m, 1]] * vector(block.covariates)[m]
    return 0.0


@step(_RECORD)
def _differentiate(block: Fields) -> float:
    slopes, links = vector(block.context_slopes), index_matrix(block.links)
    for m in range(len(links)):
        vector(block.cotangents)[links[m, 1]] += slopes[links[m, 0]] * vector(block.covariates)[m]
    return 0.0


class _Term(NamedTuple):
    """One item's direct effects. `effects` is its `columns` of `rows.direct` x its `slots`: positions in DIRECT."""

    slots: np.ndarray
    columns: np.ndarray
    effects: np.ndarray


class Predictor(Block):
    """`effects` is the block of its parameters, which stands before it."""

    steps = Steps(nothing, _prepare, nothing_at, nothing_at, _differentiate, nothing)
    layout, n_params = Layout({}, {}), 0

    def __init__(self, families: Sequence[Family], codebook: Codebook, prior_sd: float) -> None:
        home = {name: (family, j) for family in families for j, name in enumerate(family.names)}
        self._n_slots, self._terms, n_columns = families[-1].slots.stop, [], 0
        labels: list[tuple[Any, ...]] = []
        units: list[float] = []
        for name, design in codebook.direct:
            family, j = home[name]
            slots, columns = np.arange(*family.slot_edges[j : j + 2]), n_columns + np.arange(len(design.terms) - 1)
            effects = len(labels) + np.arange(len(columns) * len(slots)).reshape(len(columns), len(slots))
            self._terms.append(_Term(slots, columns, effects))
            labels += [(name, label, term) for term in design.terms[1:] for label in family.contrast_labels(j).values()]
            units += [family.shift_unit(j) / scale for scale in design.scale[1:] for _ in slots]
            n_columns += len(columns)
        self.effects = Effects("direct_effect", "direct_effects", ("item", "answer", "term"), labels, units, prior_sd)

    def amounts(self, params: Any, rows: Rows) -> Any:
        """Rows x slots, at one point of arrays or tensors."""
        slots = np.concatenate([np.tile(term.slots, len(term.columns)) for term in self._terms])
        columns = np.concatenate([term.columns.repeat(len(term.slots)) for term in self._terms])
        return (params[DIRECT] * rows.direct[:, columns]) @ (1.0 * (slots[:, None] == np.arange(self._n_slots)))

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        places = space.params.layout.positions(DIRECT)
        shifts, links, covariates = space.shifts, [], []
        n_shifts = len(shifts.by_context)
        for term in self._terms:
            distinct, context_of = np.unique(rows.direct[:, term.columns], axis=0, return_inverse=True)
            shifts.contexts[term.slots[0]] = n_shifts + context_of * len(term.slots)
            context, column, slot = np.indices((len(distinct), *term.effects.shape)).reshape(3, -1)
            targets = n_shifts + context * len(term.slots) + slot
            links.append(np.column_stack([targets, places[term.effects[column, slot]]]))
            covariates.append(distinct[context, column])
            n_shifts += len(distinct) * len(term.slots)
        shifts.by_context, shifts.context_slopes = np.zeros((2, n_shifts))
        arrays = shifts.fields("by_context context_slopes")
        return Binding(space.record(_RECORD, **arrays, links=np.vstack(links), covariates=np.concatenate(covariates)))
