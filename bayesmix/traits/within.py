"""A model's traits as a whole: their blocks, the shifts that they give, and the signs that make draws comparable."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import Binding, Block, Workspace
from bayesmix.core.params import Layout, Params
from bayesmix.core.shifts import Shifts
from bayesmix.core.traits import MOST_ON_A_GRID, SHAPE_SD, Grid, Traits
from bayesmix.data.codebook import Codebook
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.errors import DataError
from bayesmix.families.diagonal import DiagonalGaussian
from bayesmix.families.effects import Effects
from bayesmix.families.family import Family
from bayesmix.families.shifted import ShiftedTables
from bayesmix.families.tabulated import TableFamily
from bayesmix.native import LANES, aligned_zeros
from bayesmix.traits.components import Components
from bayesmix.traits.distribution import PLACE, ROOT, Correlations, Places
from bayesmix.traits.gaussian import ON_NORMALS, ON_NORMALS_SLOPES, ClosedForm, OnGrid
from bayesmix.traits.loadings import LOADING, Loadings
from bayesmix.traits.nodes import NodeSum, NodeWeights
from bayesmix.traits.shift_steps import PARAMETERS, RECORD, STEPS

# A skew is the first of these parameters, and a response style the last.
SHAPE = "z_trait_shape"
_LEAST_STARTING_VARIANCE = 0.2


def shape_effects(traits: Traits) -> Effects:
    """The block that holds `SHAPE`."""
    labels = []
    if traits.is_skewed:
        labels.append(("skew",))
    if traits.has_style:
        labels.append(("response style",))
    return Effects("trait_shape", "trait_shape", ("parameter",), labels, [1.0] * len(labels), SHAPE_SD)


class WithinClasses(Block):
    """A person's traits are root @ (independent normals, the first of them skewed) + their class's place.

    As a block, it turns those into each slot's shift in each state.

    Attributes:
        before, after: its blocks that stand before all the families, and those that follow them.
        gaussians: the block for any Gaussian items that it shifts.
        grid: None where the integral has a closed form.
    """

    steps, layout, n_params = STEPS, Layout({}, {}), 0

    def __init__(
        self, families: Sequence[Family], tables: ShiftedTables | None, codebook: Codebook, assumptions: Assumptions
    ) -> None:
        self.traits, self._families, self._n_classes = assumptions.traits, list(families), assumptions.n_classes
        traits, priors = self.traits, assumptions.priors
        self.loadings = Loadings(families, codebook, assumptions)
        self.before: list[Block] = [self.loadings]
        if len(traits.named) > 1:
            self.before.append(Correlations([name for name, _ in traits.named], priors.lkj))
        if traits.is_located:
            self.before.append(Places(self._n_classes, priors.effect_scale))
        if traits.is_skewed or traits.has_style:
            self.before.append(shape_effects(traits))
        self.before.append(self)
        loaded = [family for family in families if family.is_loaded.any()]
        gaussian = next((family for family in loaded if isinstance(family, DiagonalGaussian)), None)
        is_normal = not (traits.is_skewed or traits.has_style or traits.is_located or codebook.waves)
        self.grid: Grid | None = None
        self.gaussians: ClosedForm | OnGrid | None = None
        if gaussian and loaded == [gaussian] and is_normal and not gaussian.has_tails:
            self.gaussians = ClosedForm(gaussian)
            self.after: list[Block] = [self.gaussians]
            return
        if traits.n_axes > MOST_ON_A_GRID:
            raise DataError(
                f"This model's traits are integrated on a grid, which allows {MOST_ON_A_GRID}, counting a response "
                "style as one. Only Gaussian items without waves can have more."
            )
        self.grid = traits.grid
        if gaussian:
            self.gaussians = OnGrid(gaussian)
        # A family of numbers scores every state, if only to take a covariate's shift.
        has_logs = bool(tables and tables.clusters) or not all(isinstance(family, TableFamily) for family in families)
        if has_logs:
            self.before.append(NodeWeights(self.grid.weights))
        self.after = [self.gaussians] if self.gaussians else []
        self.after.append(NodeSum(self.grid.weights, tables, has_logs))

    def bent(self, params: Any, normals: np.ndarray) -> Any:
        """... x people x 1 x traits: people x axes of standard normals after any skew, for arrays and tensors."""
        traits = self.traits
        values: Any = normals[:, None, : traits.count] if traits.count else np.zeros((len(normals), 1, 1))
        if traits.is_skewed:
            # The formula is 0 / 0 where a chain in PyMC begins.
            skew = params[SHAPE][..., :1, None, None] + 1e-9
            values = values + (np.expm1(skew * values[..., :1]) / skew - values[..., :1]) * np.eye(traits.count)[0]
        return values

    def values(self, params: Any, normals: np.ndarray) -> Any:
        """The same as traits, with classes in place of the 1 if they are located."""
        traits, values = self.traits, self.bent(params, normals)
        if len(traits.named) > 1:
            values = values @ params[ROOT][..., None, :, :].mT
        return values + params[PLACE][..., None, :, None] if traits.is_located else values

    def shifts(self, params: Any, normals: np.ndarray) -> Shifts:
        """The same, with slots in the place of traits."""
        amounts = self.values(params, normals) @ params[LOADING][..., None, :, :].mT
        if not self.traits.has_style:
            return Shifts(amounts)
        return Shifts(amounts, np.exp(params[SHAPE][..., -1:, None] * normals[:, -1:]))

    def on_normals(self, params: Any) -> Any:
        """Slots x traits: the loadings on the independent normals, apart from any skew."""
        return params[LOADING] @ params[ROOT] if len(self.traits.named) > 1 else params[LOADING]

    def direction(self, point: Params, d: int) -> np.ndarray:
        """The normals of a typical person who is one SD up on one trait."""
        root = point[ROOT] if len(self.traits.named) > 1 else np.eye(self.traits.count)
        return np.append(root[d], [0.0] * (self.traits.n_axes - self.traits.count))

    def covariances(self, point: Params) -> np.ndarray:
        """Slots x slots: what the traits add within a class."""
        amounts = self.shifts(point, self.population.nodes).amounts[:, 0]
        return np.cov(amounts.T, aweights=self.population.weights, ddof=0)

    @cached_property
    def population(self) -> Grid:
        """Nodes to average a class over. A closed form needs only the right means and covariances."""
        if self.grid is not None:
            return self.grid
        axes = math.sqrt(self.traits.count) * np.eye(self.traits.count)
        return Grid(np.vstack([axes, -axes]), np.full(2 * len(axes), 1 / (2 * len(axes))))

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        traits, shifts, n_scales = self.traits, space.shifts, self.traits.n_scales
        # In closed form, the shifts at the unit vectors are the loadings that it needs.
        nodes, n_classes = (np.eye(n_scales), 1) if self.grid is None else (self.grid.nodes, self._n_classes)
        by_state, state_slopes = np.zeros((2, len(shifts.by_state), n_classes * len(nodes)))
        stretches, stretch_slopes = np.zeros((2, by_state.shape[1]))
        if self.grid is None:
            space.tiles.update({ON_NORMALS: by_state, ON_NORMALS_SLOPES: state_slopes})
        else:
            shifts.by_state, shifts.state_slopes = by_state, state_slopes
            shifts.stretches, shifts.stretch_slopes = stretches, stretch_slopes
            shifts.node_tile = aligned_zeros(by_state.shape[1] // LANES, space.tile.shape[1], LANES)
        fields: dict[str, np.ndarray] = {}
        for suffix, params in (("", space.params), ("_slopes", space.cotangents)):
            arrays = (
                params[LOADING],
                params[ROOT] if len(traits.named) > 1 else np.eye(n_scales),
                params[PLACE] if traits.is_located else np.zeros(n_classes),
                params[SHAPE][:1] if traits.is_skewed else np.zeros(1),
                params[SHAPE][-1:] if traits.has_style else np.zeros(1),
            )
            fields |= {name + suffix: array for name, array in zip(PARAMETERS, arrays)}
        normals = nodes[:, : traits.count].copy() if traits.count else np.zeros((len(nodes), 1))
        record = space.record(
            RECORD,
            **fields,
            **dict(zip(("values", "value_slopes"), np.zeros((2, n_scales, by_state.shape[1])))),
            normals=normals,
            bent=normals.copy(),
            styles=nodes[:, -1].copy() if traits.has_style else np.zeros(len(nodes)),
            by_state=by_state,
            state_slopes=state_slopes,
            stretches=stretches,
            stretch_slopes=stretch_slopes,
        )
        return Binding(record)

    def components(self, sample: Sample, memberships: np.ndarray | None = None) -> Components:
        return Components(self._families, self.loadings, sample, memberships)

    def start(
        self, starts: Params, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> None:
        components = self.components(sample)
        for start in starts.each():
            n_others = 0 if self.traits.is_located else int(rng.integers(self._n_classes + 1))
            self.restart(start, components.start(self.traits, n_others, rng))

    def start_beside(self, start: Params, sample: Sample, memberships: np.ndarray, rng: np.random.Generator) -> None:
        """Give a start that has the classes of a solution without traits its loadings, along what those leave."""
        self.restart(start, self.components(sample, memberships).start(self.traits, 0, rng))

    def restart(self, start: Params, loadings: np.ndarray) -> None:
        start[LOADING][:] = loadings
        if self.gaussians:
            # A spread that began small would sink to its floor, where its log has no slope to come back by.
            left = start["z_sd"] ** 2 - (loadings[self.gaussians.family.slots] ** 2).sum(axis=-1)
            start["z_sd"][:] = np.sqrt(np.maximum(left, _LEAST_STARTING_VARIANCE))
        if self.traits.has_style:
            # Without a style, the likelihood has no slope in it.
            start[SHAPE][-1] = SHAPE_SD / 2

    def adopt(self, start: Params, source: "WithinClasses", solution: Params) -> None:
        """Give each copy of an item the loadings that it has in a model with fewer items free."""
        slot_of = {key: at for at, key in enumerate(source.loadings.keys)}
        start[LOADING][:] = solution[LOADING][[slot_of[key] for key in self.loadings.keys]]

    def _reflections(self) -> Iterator[tuple[int, np.ndarray, bool]]:
        """Each trait, slots whose loadings on it can change sign together, and whether the trait itself then does."""
        traits, sets = self.traits, self.loadings.sets
        for d in range(traits.count):
            is_symmetric = not (traits.is_located or len(traits.named) > 1 or (traits.is_skewed and d == 0))
            if is_symmetric:
                for number in np.unique(sets):
                    yield d, sets == number, False
            else:
                yield d, np.ones(len(sets), bool), True

    def reflect(self, params: Params, like: Params | None = None) -> None:
        """In place, point each trait the way that it does in `like` or, without that, the way of most loadings."""
        target = np.ones(self.loadings.is_free.shape) if like is None else like[LOADING]
        for d, slots, turns_trait in self._reflections():
            signs = np.where(params[LOADING][..., slots, d] @ target[slots, d] < 0, -1.0, 1.0)[..., None]
            params[LOADING][..., slots, d] *= signs
            if not turns_trait:
                continue
            if len(self.traits.named) > 1:
                params[ROOT][..., d, :] *= signs
                params[ROOT][..., :, d] *= signs
            if self.traits.is_located:
                params[PLACE][:] *= signs
            if self.traits.is_skewed and d == 0:
                params[SHAPE][..., :1] *= signs
        if self.traits.has_style:
            params[SHAPE][..., -1] = np.abs(params[SHAPE][..., -1])
