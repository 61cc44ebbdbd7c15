"""All the blocks that give a row's answers their density within a class. They know nothing of the structure."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import Block, Steps, Tensor, Tensors, nothing
from bayesmix.core.params import Params
from bayesmix.core.shifts import Shifts
from bayesmix.data.codebook import Codebook
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.families.censored import Scores
from bayesmix.families.clusters import Cluster, Member, join_pairs
from bayesmix.families.family import Family
from bayesmix.families.predictor import Predictor
from bayesmix.families.shifted import ShiftedTables
from bayesmix.families.tabulated import TableFamily
from bayesmix.traits.gaussian import ClosedForm, regress, regress_on_answers
from bayesmix.traits.within import WithinClasses

_CELLS_AT_ONCE = 2_000_000


class ItemBlocks:
    """The families, what shifts their items, and what joins them. Each of the last is None in a model without it.

    Attributes:
        blocks: all, in an order in which each finds what it needs before it.
    """

    def __init__(self, families: Sequence[Family], codebook: Codebook, assumptions: Assumptions) -> None:
        self.families, self._n_classes = list(families), assumptions.n_classes
        prior_sd = assumptions.priors.effect_scale
        for family, following in zip(families, families[1:]):
            following.first_slot = family.slots.stop
        self.n_slots = families[-1].slots.stop
        self.predictor = Predictor(families, codebook, prior_sd) if codebook.direct else None
        tables = [family for family in families if isinstance(family, TableFamily)]
        shifted = [Member(family, int(j)) for family in tables for j in np.flatnonzero(~family.is_plain)]
        self.clusters: list[Cluster] = []
        self.blocks: list[Block] = [self.predictor.effects, self.predictor] if self.predictor else []
        if assumptions.dependent:
            associations, self.clusters = join_pairs(shifted, assumptions.dependent, prior_sd)
            self.blocks.append(associations)
        self.tables = ShiftedTables(shifted, self.clusters) if shifted else None
        self.traits = None
        if assumptions.traits.n_scales:
            self.traits = WithinClasses(families, self.tables, codebook, assumptions)
        # Whatever draws answers or describes classes: a later one has the last word on its items.
        self._sources: list[Family | ShiftedTables] = [*families, *filter(None, [self.tables])]
        self.blocks += self.traits.before if self.traits else []
        self.blocks += [block for family in families for block in (family, *family.companions)]
        self.blocks += [self.tables, *self.clusters] if self.tables else []
        self.blocks += self.traits.after if self.traits else []

    def steps_of(self, block: Block) -> Steps:
        """A family's own counts do not give the M step of items that another block scores."""
        if self.traits and self.traits.gaussians and block is self.traits.gaussians.family:
            return self.traits.gaussians.family_steps
        if self.tables and block in self.tables.families:
            return block.steps._replace(maximise=nothing)
        return block.steps

    def rows_for(self, block: Block, rows: Rows) -> Rows:
        """The rows as one of these blocks takes them."""
        return rows

    def start(
        self, starts: Params, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> None:
        for block in self.blocks:
            block.start(starts, seeds, sharpness, sample, rng)

    def direct_amounts(self, params: Any, rows: Rows) -> Any:
        """Rows (or 1) x slots: the covariates' shifts at one point."""
        return self.predictor.amounts(params, rows) if self.predictor else np.zeros((1, self.n_slots))

    def define_densities(self, params: Tensors, codes: Tensor, scores: Tensor, rows: Rows) -> Tensor:
        """Nodes x rows x classes of log densities, with one node unless there is a grid."""
        import pytensor.tensor as pt

        shifts, traits, n_nodes = Shifts(pt.as_tensor(self.direct_amounts(params, rows))[:, None]), self.traits, 1
        if traits and traits.grid:
            (amounts, stretch), n_nodes = traits.shifts(params, traits.grid.nodes), len(traits.grid.nodes)
            shifts = Shifts(shifts.amounts + amounts[:, None], stretch if np.isscalar(stretch) else stretch[:, None])
        terms = [source.define_term(params, codes, scores, rows, shifts) for source in self._sources]
        if traits and isinstance(traits.gaussians, ClosedForm):
            terms.append(traits.gaussians.define_addition(params, scores, rows, shifts, traits.on_normals(params)))
        return pt.broadcast_to(sum(terms), (n_nodes, len(rows), self._n_classes))

    def draw_normals(self, rows: Rows, rng: np.random.Generator) -> np.ndarray:
        """Rows x axes: what makes new people's traits, the same at all their waves."""
        n_axes = self.traits.traits.n_axes if self.traits else 0
        return rng.standard_normal((len(rows) // rows.n_waves, n_axes)).repeat(rows.n_waves, axis=0)

    def shifts(self, point: Params, rows: Rows, classes: np.ndarray, normals: np.ndarray) -> Shifts:
        """Rows x slots, of people with these classes and traits."""
        amounts = np.broadcast_to(self.direct_amounts(point, rows), (len(rows), self.n_slots))
        if self.traits is None:
            return Shifts(amounts)
        of_traits, stretch = self.traits.shifts(point, normals)
        amounts = amounts + of_traits[np.arange(len(rows)), classes % of_traits.shape[1]]
        return Shifts(amounts, stretch if np.isscalar(stretch) else stretch[:, 0])  # type: ignore[index]

    def generate(
        self, point: Params, rows: Rows, classes: np.ndarray, normals: np.ndarray, rng: np.random.Generator
    ) -> Rows:
        """`rows` with their observed answers redrawn."""
        shifts = self.shifts(point, rows, classes, normals)
        for source in self._sources:
            rows = source.generate(point, classes, rows, rng, shifts)
        return rows

    def complete(
        self, point: Params, rows: Rows, classes: np.ndarray, normals: np.ndarray, rng: np.random.Generator
    ) -> Rows:
        """`rows` with their missing answers drawn, given the others."""
        shifts = self.shifts(point, rows, classes, normals)
        for source in self._sources:
            rows = source.complete(point, classes, rows, rng, shifts)
        return rows

    def marginal(self, params: Params) -> Params:
        """For describing items one at a time: each one's distribution in a whole class, at average covariates."""
        if self.traits is None:
            return self.averaged(params, np.empty((1, 0)), np.ones(1)) if self.clusters else params
        return self.averaged(params, *self.traits.population)

    def averaged(self, params: Params, normals: np.ndarray, weights: np.ndarray) -> Params:
        """The same over just these nodes."""
        found, size = params.copy(), max(1, _CELLS_AT_ONCE // (len(weights) * self._n_classes * self.n_slots))
        for part, into in zip(params.chunks(size), found.chunks(size)):
            shifts = Shifts(np.zeros((part.count, 1, 1, self.n_slots)))
            if self.traits:
                shifts = self.traits.shifts(part, normals)
            for source in self._sources:
                source.average(part, into, shifts, weights)
        return found

    def distances(self, point: Params, rows: Rows) -> Iterator[tuple[Family, np.ndarray]]:
        """Each family that has outliers, with classes x rows of squared Mahalanobis distances."""
        traits, amounts = self.traits, self.direct_amounts(point, rows)
        if traits:
            amounts = amounts + traits.shifts(point, np.zeros((1, traits.traits.n_axes))).amounts[0, :, None]
        for family in self.families:
            distances = family.distances(point, rows, amounts[..., family.slots])
            if traits and traits.traits.count and traits.gaussians and traits.gaussians.family is family:
                given = traits.gaussians.family, point, rows, amounts[..., family.slots], traits.on_normals(point)
                distances = distances - regress_on_answers(*given).explained
            elif traits and traits.traits.count and isinstance(family, Scores):
                residuals = family.residuals(point, rows, amounts[..., family.slots])
                distances = distances - regress(*residuals, traits.on_normals(point)[family.slots]).explained
            if distances is not None:
                yield family, distances
