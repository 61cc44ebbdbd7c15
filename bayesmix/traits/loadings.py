"""How far each slot of each item shifts for one unit of each trait.

By default the loadings' SD is learned. Under a fixed, wide one the posterior gives the trait part of what sets the
classes apart, because large loadings leave the other parameters more room.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import Listing, Tensors
from bayesmix.core.effect_prior import LEARNED
from bayesmix.core.params import GROUP, TRAIT, Layout, Params, Variables
from bayesmix.core.priors import LEARNED_DF, LEARNED_SCALE
from bayesmix.data.codebook import Codebook
from bayesmix.data.people.rows import Rows
from bayesmix.errors import counted, listing
from bayesmix.families.effects import Normals, as_coordinate
from bayesmix.families.family import Family

LOADING, _SLOT, _FREE = "z_loading", "loaded_item", "free_loading"
_DIMS = (_SLOT, TRAIT)


class Loadings(Normals):
    """Slots x traits, with zeros where a trait leaves an item alone. The copies of a free item have their own.

    Attributes:
        labels: each slot's item and answer.
        keys: the same with the user's item in the place of a copy, and `origins` numbers those.
        sets: for each slot, a number that it shares with all that the same people answer, directly or in a chain.
        is_free: slots x traits.
    """

    def __init__(self, families: Sequence[Family], codebook: Codebook, assumptions: Assumptions) -> None:
        self._traits, self._assumptions, self._n_waves = assumptions.traits, assumptions, codebook.n_waves
        slots = [(family, j) for family in families for j in range(len(family.names))]
        self.labels = [
            (family.names[j], answer) for family, j in slots for answer in family.contrast_labels(j).values()
        ]
        self._units = np.array([[family.shift_unit(j)] for family, j in slots for _ in family.contrast_labels(j)])
        self.items = [assumptions.origin(name) for name, _ in self.labels]
        self.keys = keys = [(item, answer) for item, (_, answer) in zip(self.items, self.labels)]
        number_of = {key: at for at, key in enumerate(dict.fromkeys(keys))}
        self.origins = np.array([number_of[key] for key in keys])
        self.sets = self._find_sets(codebook)
        self.is_free, fixed = self._pattern()
        # Copies of which only the means are free share their loadings.
        owners = [keys.index(key) if key[0] in assumptions.only_means else at for at, key in enumerate(keys)]
        owned = (np.array(owners)[:, None] * fixed.shape[1] + np.arange(fixed.shape[1])).ravel()
        self._free_cells = np.unique(owned[self.is_free.ravel()[owned]])
        offsets = fixed.ravel()[owned]
        prior_sd = self._traits.loading_sd(assumptions.priors) or LEARNED
        super().__init__(1.0 * (owned[:, None] == self._free_cells), prior_sd, offsets)

    def _find_sets(self, codebook: Codebook) -> np.ndarray:
        levels = np.array([codebook.copies.get(name, (name, -1))[1] for name, _ in self.labels])
        is_loaded = np.array(list(map(self._traits.loads, self.items)))
        if GROUP not in codebook.level_axes or (levels[is_loaded] < 0).any() or self._assumptions.only_means:
            return np.zeros(len(levels), int)
        return np.maximum(levels, 0) * len(codebook.axes[GROUP]) // len(codebook.levels)

    def _pattern(self) -> tuple[np.ndarray, np.ndarray]:
        """Which loadings are free, and the values of the others."""
        traits = self._traits
        is_free, fixed = np.ones((len(self.items), traits.n_scales), bool), np.zeros((len(self.items), traits.n_scales))
        for d, (_, items) in enumerate(traits.named):
            is_free[:, d] = [item in items for item in self.items]
        for d, slots in enumerate(self.anchor_slots):
            if traits.count:
                is_free[slots, d + 1 :] = False
            else:
                # The classes' places are common to all sets, so one anchor gives the unit for all.
                is_free[slots[0], 0], fixed[slots[0], 0] = False, 1.0
        return is_free, fixed

    @cached_property
    def anchor_slots(self) -> list[np.ndarray]:
        """For each anchor, the slot of its last answer: in each set, that of the first copy."""
        anchors = self._traits.anchors or list(dict.fromkeys(self.items))[: self._traits.n_anchors]
        found = []
        for anchor in anchors:
            last = self.origins[max(at for at, item in enumerate(self.items) if item == anchor)]
            slots = np.flatnonzero(self.origins == last)
            found.append(slots[np.unique(self.sets[slots], return_index=True)[1]])
        return found

    @cached_property
    def layout(self) -> Layout:
        traits = self._traits.labels
        cells = [as_coordinate((*label, trait)) for label in self.labels for trait in traits]
        coords: dict[str, list[Any]] = {_SLOT: list(map(as_coordinate, self.labels)), TRAIT: list(traits)}
        return Layout({LOADING: _DIMS}, coords | {_FREE: [cells[at] for at in self._free_cells]})

    def define(self, rows: Rows) -> Tensors:
        import pymc as pm

        if self.prior_sd == LEARNED:
            root = LEARNED_SCALE * np.eye(self.n_params)
            free = pm.MvStudentT("loading_z", nu=LEARNED_DF, mu=np.zeros(self.n_params), chol=root, dims=_FREE)
        else:
            free = pm.Normal("loading_z", 0, self.prior_sd, dims=_FREE)
        scaled = (self.offsets + free[self.basis.argmax(axis=1)] * self.basis.max(axis=1)).reshape(self.is_free.shape)
        return {LOADING: pm.Deterministic("loading", scaled * self._units, dims=_DIMS) / self._units}

    def reported(self, params: Params) -> Variables:
        return {"loading": (_DIMS, params[LOADING] * self._units)}

    def free(self, params: Params) -> Variables:
        return {"loading_z": ((_FREE,), self.coordinates(params))}

    def listings(self, params: Params) -> dict[str, Listing]:
        traits, slots = np.nonzero(self.is_free.T if self._traits.named else np.ones_like(self.is_free.T))
        labels = [(self._traits.labels[d], *self.labels[slot]) for d, slot in zip(traits, slots)]
        values = self.reported(params)["loading"][1][..., slots, traits]
        return {"loadings": Listing((TRAIT, "item", "answer"), labels, values)}

    def unidentified(self, rows: Rows) -> str | None:
        """A grid makes a trait look discrete, so the rank of the likelihood's slopes can miss what counting shows."""
        traits, items = self._traits, set(self.items)
        if not traits.count or self._n_waves > 1:
            return None
        least = 2 if len(traits.named) > 1 else 3
        if short := [name for name, of_trait in traits.named if len(of_trait) < least]:
            return f"a trait needs {least} items here, and {listing(short)} has fewer"
        # Ledermann's bound: no more parameters than covariances.
        if not traits.named and max(len(items) - traits.count, 0) ** 2 < len(items) + traits.count:
            return f"{counted(len(items), 'item')} cannot measure {counted(traits.count, 'trait')}"
        return None
