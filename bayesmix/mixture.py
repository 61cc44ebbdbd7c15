"""A whole mixture: a codebook, a structure for the classes, and a family for each group of items."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import Block, Listing, Steps
from bayesmix.core.latents import ONE_CLASS_A_PERSON, Latent
from bayesmix.core.params import CLASS, GROUP, Layout, Outline, Params, Variables
from bayesmix.core.simplex import NO_MARGIN
from bayesmix.core.symmetry import kinds_by_features
from bayesmix.core.traits import Traits
from bayesmix.curves.blocks import CurveBlocks
from bayesmix.data.codebook import Codebook
from bayesmix.data.coding.items import FEW_VALUES
from bayesmix.data.copies import Copies
from bayesmix.data.frames import Name
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.errors import DataError, in_words, listing, suggestion
from bayesmix.families.family import Family, Profile
from bayesmix.families.family import families as families_by_name
from bayesmix.families.gaussian import Gaussian
from bayesmix.item_blocks import ItemBlocks
from bayesmix.structures.known import Known
from bayesmix.structures.structure import Structure
from bayesmix.traits.within import WithinClasses

_ON_BOUND = 1e-6

type Members = tuple[tuple[type[Family], tuple[Name, ...]], ...]


@dataclass(frozen=True, eq=False)
class Mixture:
    """`members` pairs each family with its items. `outlines` are saved ones, by the family's name.

    `members` and `assumptions` have the user's own items, whatever copies of them the codebook has.
    """

    codebook: Codebook
    members: Members
    assumptions: Assumptions
    outlines: Mapping[str, Outline] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        # Compiled functions cannot travel to a worker, which makes its own.
        return Mixture, (self.codebook, self.members, self.assumptions, self.outlines)

    @property
    def n_classes(self) -> int:
        return self.assumptions.n_classes

    @cached_property
    def structure(self) -> Structure:
        return Structure(self.assumptions, self.codebook)

    @property
    def families(self) -> list[Family]:
        """In the order of the codebook's items."""
        return self.items.families

    @property
    def ordered_members(self) -> Members:
        return tuple(sorted(self.members, key=lambda member: self.codebook.whole.names.index(member[1][0])))

    @property
    def traits(self) -> WithinClasses | None:
        return self.items.traits

    @cached_property
    def items(self) -> ItemBlocks:
        self._require_stated_items()
        families, codebook, assumptions = [], self.codebook, self.assumptions.with_copies(self.codebook.copies)
        for family, names in self.ordered_members:
            wanted = set(names)
            fitted = [name for name in codebook.names if assumptions.origin(name) in wanted]
            families.append(family(*codebook.select(fitted if codebook.copies else names), assumptions))
            if family.name in self.outlines:
                families[-1].outline = self.outlines[family.name]
        if assumptions.has_class_slopes:
            return CurveBlocks(families[0], codebook, assumptions)
        return ItemBlocks(families, codebook, assumptions)

    @property
    def curves(self) -> CurveBlocks | None:
        return self.items if isinstance(self.items, CurveBlocks) else None

    def _require_stated_items(self) -> None:
        family_of = {str(name): family for family, names in self.members for name in names}
        for name in self.assumptions.only_means:
            if not family_of[str(name)].shares_spreads:
                raise DataError(f"free= can free the means alone only of a continuous item, which {name!r} is not.")
        entangled = {"dependent": sum(self.assumptions.dependent, ()), "direct": self.assumptions.direct}
        traits = self.assumptions.traits
        entangled["traits"] = sum((items for _, items in traits.named), ()) or tuple(filter(traits.loads, family_of))
        for setting, names in (self.assumptions.by_item | entangled | {"censored": self.assumptions.censored}).items():
            for name in names:
                if (family := family_of.get(str(name))) is None:
                    raise DataError(f"{setting}= names {name!r}, which is no item. {suggestion(name, family_of)}")
                if setting not in family.takes:
                    others = f" It takes {in_words(f'{taken}=' for taken in family.takes)}." if family.takes else ""
                    raise DataError(f"{setting}= does not apply to the {family.name} item {name!r}.{others}")
                if setting in entangled and "fixed" in family.takes and self.assumptions.mentions(name):
                    raise DataError(
                        f"{name!r} cannot have both {setting}= and probabilities of its own in fixed= or answers=, "
                        "which would then not be its probabilities."
                    )

    @cached_property
    def known(self) -> Known | None:
        return Known(self.n_classes, self.codebook.known) if self.codebook.known else None

    @cached_property
    def blocks(self) -> list[Block]:
        return [self.structure, *self.items.blocks, *filter(None, [self.known])]

    @cached_property
    def layout(self) -> Layout:
        return Layout.join(block.layout for block in self.blocks)

    @cached_property
    def n_params(self) -> int:
        return sum(block.n_params for block in self.blocks)

    @cached_property
    def is_compiled(self) -> bool:
        return all(block.is_compiled for block in self.blocks)

    @cached_property
    def steps(self) -> list[Steps]:
        return list(map(self.items.steps_of, self.blocks))

    @cached_property
    def has_m_step(self) -> bool:
        return all(block.has_m_step for block in self.blocks)

    @property
    def is_conjugate(self) -> bool:
        return all(block.steps.draw is not None for block in self.blocks)

    @cached_property
    def likelihood_kinds(self) -> np.ndarray:
        """Classes of one kind can trade places without changing the likelihood."""
        constraints = (array for block in self.blocks for array in block.class_constraints())
        return kinds_by_features(self.n_classes, constraints)

    @cached_property
    def kinds(self) -> np.ndarray:
        """Classes of one kind can trade places without changing the posterior."""
        priors = (array for block in self.blocks for array in block.class_priors())
        return kinds_by_features(self.n_classes, [self.likelihood_kinds, *priors])

    @cached_property
    def least_class_size(self) -> float:
        return max(family.least_class_size for family in self.families)

    @cached_property
    def coarse_items(self) -> frozenset[Name]:
        """The continuous items with so few values that they can also be read as categories."""
        return frozenset(item.name for item in self.codebook.continuous if item.n_values <= FEW_VALUES)

    def with_common(self, names: Iterable[Name]) -> "Mixture":
        """The same, with these items alike in all classes."""
        return dataclasses.replace(self, assumptions=dataclasses.replace(self.assumptions, common=frozenset(names)))

    def with_traits(self, traits: Traits) -> "Mixture":
        return dataclasses.replace(self, assumptions=dataclasses.replace(self.assumptions, traits=traits))

    def anchored(self, sample: Sample) -> "Mixture":
        """With the anchors that suit this sample, from among the items that are not free if there are enough."""
        traits, names = self.assumptions.traits, self.codebook.whole.names
        if not traits.n_anchors or self.traits is None:
            return self
        common = [name for name in names if name in self.codebook.names]
        anchors = self.traits.components(sample).anchors(traits, common if len(common) >= traits.n_anchors else names)
        return self.with_traits(dataclasses.replace(traits, anchors=anchors))

    def with_free(self, names: Iterable[Name]) -> "Mixture":
        """The same, with just these items free to differ between the groups or waves."""
        # Under a full covariance, what is shared must come before what depends on it.
        members = (sorted(items, key=lambda name: name not in self.assumptions.only_means) for _, items in self.members)
        codebook = Copies.of(self.codebook.whole, frozenset(names), tuple(map(tuple, members)))
        return dataclasses.replace(self, codebook=codebook, outlines={})

    @cached_property
    def simpler(self) -> list["Mixture"]:
        """The special cases of this mixture that its families name, each family's simplest first."""
        return [
            dataclasses.replace(self, members=(*self.members[:at], (simple, items), *self.members[at + 1 :]))
            for at, (family, items) in enumerate(self.members)
            for simple in map(families_by_name().__getitem__, family.simpler)
        ]

    def adopt(self, solution: Params) -> Params:
        """A simpler mixture's solution as a point of this one."""
        start = self.layout.zeros()
        for name in self.layout.dims.keys() & solution.layout.dims.keys():
            start[name][...] = solution[name]
        for family in self.families:
            family.adopt(start, solution)
        return start

    def _restructured(self, latents: tuple[Latent, ...], **changes: Any) -> "Mixture":
        if latents == self.assumptions.latents:
            return self
        codebook = self.codebook.changed(design=None, upper_design=None, **changes)
        assumptions = dataclasses.replace(self.assumptions, latents=latents)
        other = dataclasses.replace(self, codebook=codebook, assumptions=assumptions)
        # Families know nothing of the structure, and some are slow to make.
        vars(other)["items"] = self.items
        return other

    @cached_property
    def without_covariates(self) -> "Mixture":
        return self._restructured(tuple(latent.without_formula() for latent in self.assumptions.latents))

    @cached_property
    def measurement(self) -> "Mixture":
        """The items alone, for independent people with one set of shares. Its parameters are among this one's."""
        groups = self.codebook.groups if self.codebook.copies and GROUP in self.codebook.level_axes else None
        return self._restructured(ONE_CLASS_A_PERSON, nested_in=None, groups=groups)

    def measured(self, params: Params, shares: np.ndarray | float | None = None) -> Params:
        """As those of `measurement`, with other `shares` if given."""
        layout = self.measurement.layout
        kept = {name: params[name] for name in layout.dims}
        return layout.pack(kept if shares is None else kept | {"share": np.asarray(shares)}, params.batch)

    def tidy(self, params: Params) -> None:
        for block in self.blocks:
            block.tidy(params)

    def log_unit(self, rows: Rows) -> np.ndarray:
        """What turns each row's log density of z-scores into that of the user's own units."""
        return ~np.isnan(rows.scores) @ -np.log([item.unit for item in self.codebook.continuous] * rows.n_visits)

    def unconstrain(self, point: Params, margin: float = NO_MARGIN) -> np.ndarray:
        return np.concatenate([block.unconstrain(point, margin) for block in self.blocks], axis=-1)

    def start(self, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator) -> Params:
        starts = self.layout.zeros(len(sharpness))
        # A class that leans on one seed at every level starts out alike in all.
        seeds = self.codebook.spread(self.codebook.fold(seeds), everywhere=True)
        for part in (self.structure, self.items):
            part.start(starts, seeds, sharpness, sample, rng)
        return starts

    def reported(self, params: Params) -> Variables:
        return {name: variable for block in self.blocks for name, variable in block.reported(params).items()}

    def free(self, params: Params) -> Variables:
        return {name: variable for block in self.blocks for name, variable in block.free(params).items()}

    def listings(self, params: Params) -> dict[str, Listing]:
        return {name: listed for block in self.blocks for name, listed in block.listings(params).items()}

    def marginal(self, params: Params) -> Params:
        return self.items.marginal(params)

    def profile(self, params: Params) -> Profile:
        return self._profile(self.marginal(params))

    def profile_at(self, params: Params, normals: np.ndarray) -> Profile:
        """Of the people whose traits these standard normals make."""
        return self._profile(self.items.averaged(params, normals[None], np.ones(1)))

    def _profile(self, params: Params) -> Profile:
        labels, arrays = zip(*(family.profile(params) for family in self.families))
        return [label for part in labels for label in part], np.concatenate(arrays, axis=-1)

    def draw_states(self, point: Params, rows: Rows, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Each row's class and other latent states (from 0), given any classes that are known."""
        return self.structure.draw(point, rows, rng, rows.possible_classes(self.n_classes) + 1e-100)

    def generate(
        self, point: Params, rows: Rows, rng: np.random.Generator, classes: np.ndarray | None = None
    ) -> tuple[Rows, np.ndarray]:
        """New answers with the covariates, gaps and known classes of `rows`, and each row's class (from 0)."""
        classes = self.draw_states(point, rows, rng)[CLASS] if classes is None else classes
        return self.items.generate(point, rows, classes, self.items.draw_normals(rows, rng), rng), classes

    def require_possible(self, rows: Rows) -> None:
        """Refuse answers that the model cannot have, and rows to which the constraints leave no class."""
        for block in self.blocks:
            block.require_valid(rows.by_visit if block in self.families else rows)
        ruled_out = [mask for block in self.blocks if (mask := block.rules_out(rows)) is not None]
        if ruled_out and (impossible := np.any(ruled_out, axis=0).all(axis=1)).any():
            first = rows[impossible][:1]
            answers = self.codebook.decode(first).iloc[0].dropna()
            stated = (name for name in answers.index if self.assumptions.stated("fixed", name))
            facts = [f"{name}={answers[name]}" for name in stated]
            facts += [f"class {k + 1}" for k in first.known[0] if k >= 0]
            raise DataError(
                f"Some rows have {listing(facts)}, which none of the model's {self.n_classes} classes allows. "
                "Correct those rows, or change fixed= or known=."
            )

    def _is_on_bound(self, points: Params, slack: float = _ON_BOUND) -> np.ndarray:
        # An item that its trait determines has no spread of its own, and yet no tie.
        points = self.marginal(points) if self.traits and self.traits.gaussians else points
        return np.concatenate([family.is_on_bound(points, slack) for family in self.families], axis=-1)

    def on_bound(self, point: Params, slack: float = _ON_BOUND) -> list[Name]:
        """The items on whose tied values a class has collapsed."""
        return list(itertools.compress(self._fitted_names, self._is_on_bound(point, slack)))

    @property
    def _fitted_names(self) -> list[Name]:
        return [name for family in self.families for name in family.names]

    @cached_property
    def fits_each_level_a_covariance(self) -> bool:
        """Whether each class has a whole covariance at each level, and so needs enough people at each."""
        full = (family for family in self.families if isinstance(family, Gaussian) and family.correlated)
        return self.structure.has_level_shares and any(family.varying and (family.levels >= 0).any() for family in full)

    def class_sizes(self, points: Params, n: float) -> np.ndarray:
        """... x levels x classes: the rows, of `n`, that each spread rests on. Spreads may have just one level."""
        if self.fits_each_level_a_covariance:
            return self.structure.level_sizes(points, n)
        return n * points["share"][..., None, :]

    def are_degenerate(self, points: Params, n: float) -> np.ndarray:
        """Whether a class is too small for its own spread, or sits on the ties of an item with many values."""
        if self.n_classes == 1:
            return np.zeros(points.batch, bool)
        is_too_small = self.class_sizes(points, n).min(axis=(-2, -1)) < self.least_class_size
        has_many_values = [name not in self.coarse_items for name in self._fitted_names]
        return is_too_small | (self._is_on_bound(points) & has_many_values).any(axis=-1)

    def is_degenerate(self, point: Params, n: float) -> bool:
        return bool(self.are_degenerate(point, n))
