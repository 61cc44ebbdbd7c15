"""Numbers that are independent within a class: counts, amounts, and censored or skewed scores.

A family of these lists its `Parameter`s, from which its PyMC priors, its coordinates and its compiled steps follow. A
shift adds to the unconstrained location: a log mean, a mean log amount, or a mean z-score.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import Binding, Tensor, Tensors, Workspace
from bayesmix.core.params import CLASS, Coords, Dims, Layout, Outline, Params, Variables
from bayesmix.core.shifts import Shifts
from bayesmix.data.coding.items import ContinuousItem
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.families.densities import DensityFamily
from bayesmix.families.distributions import AT_CEILING, AT_FLOOR, AT_ZERO, ORDINARY
from bayesmix.families.elementwise_steps import LINEAR, LOG, LOG_BASE, LOGIT, MIDDLE, RECORD, SPREAD, STEPS
from bayesmix.families.family import Profile
from bayesmix.families.lookup import entry_fields

_FREE_NAMES = {LINEAR: "{}_z", LOG: "log_{}", SPREAD: "{}_spread", LOGIT: "{}_chance"}


@dataclass(frozen=True, eq=False)
class Parameter:
    """One for each class and item. The links, with their `prior`, `offset` and `unit`, are in `elementwise_steps`.

    Attributes:
        by_class: False if it is common to the classes.
        shared_with: the item whose value each item has, where copies of a free item share one.
    """

    name: str
    link: int
    prior: tuple[Any, Any] = (0.0, 0.0)
    offset: Any = 0.0
    unit: Any = 1.0
    by_class: bool = True
    shared_with: np.ndarray | None = None

    def free_value(self, value: np.ndarray, margin: float) -> np.ndarray:
        """That of its PyMC variable, at least `margin` from any boundary."""
        if self.link == LINEAR:
            return (value - self.offset) / self.unit
        if self.link == LOG:
            return np.log(np.maximum(value - self.offset, margin))
        if self.link == SPREAD:
            return np.sqrt(np.maximum(value**2 - self.offset**2, margin * self.offset**2)) / self.unit
        return np.clip(value, margin, 1 - max(margin, 1e-15))

    def theta(self, value: np.ndarray, margin: float) -> np.ndarray:
        free = self.free_value(value, margin)
        if self.link == SPREAD:
            return np.log(free)
        return special.logit(free) if self.link == LOGIT else free

    def define_free(self, name: str, dims: Dims, first: np.ndarray, second: np.ndarray) -> Tensor:
        import pymc as pm

        if self.link == LOGIT:
            return pm.Beta(name, 1, 1, dims=dims)
        return (pm.Gamma if self.link == SPREAD else pm.Normal)(name, first, second, dims=dims)

    def define_value(self, free: Tensor) -> Tensor:
        if self.link == SPREAD:
            return (self.offset**2 + (self.unit * free) ** 2).sqrt()
        return self.offset + self.unit * (free.exp() if self.link == LOG else free)


class Elementwise(DensityFamily):
    """A subclass states its parameters, and writes its distribution in PyMC and for simulation.

    Attributes:
        location, spread, lump, skew: its parameters, where it has them. A lump is the chance of an outright zero.
    """

    steps = STEPS
    is_compiled = completes_exactly = True
    takes: ClassVar[tuple[str, ...]] = ("direct", "traits")
    pair_remedy = "Let such items go together within a class through traits=."
    location: Parameter
    spread: Parameter | None = None
    lump: Parameter | None = None
    skew: Parameter | None = None

    def __init__(self, items: Sequence[ContinuousItem], columns: slice, assumptions: Assumptions) -> None:
        super().__init__(items, columns, assumptions)
        self.settings, self._shape = assumptions.priors, (self.n_classes, len(items))
        self._state_parameters()
        self.parameters = [each for each in (self.location, self.spread, self.lump, self.skew) if each]
        self.has_m_step = not (self.skew or (self.spread and self.spread.link == LOG))
        # Parameters x classes x items: the value that each is tied to, which is itself where it is free.
        cells = np.arange(len(self.parameters) * math.prod(self._shape)).reshape(-1, *self._shape)
        for of_parameter, parameter in zip(cells, self.parameters):
            of_parameter[:] = np.where(self.relevant & parameter.by_class, of_parameter, of_parameter[0])
            if parameter.shared_with is not None:
                of_parameter[:] = of_parameter[:, parameter.shared_with]
        self._owners, self._places = np.unique(cells.ravel(), return_inverse=True)
        self._links = self._stacked([each.link for each in self.parameters]).take(self._owners).astype(np.int64)
        self._priors = np.array([self._stacked([each.prior[at] for each in self.parameters]) for at in (0, 1)])
        first, second = self._priors.reshape(2, -1)[:, self._owners]
        is_normal, is_gamma = np.isin(self._links, (LINEAR, LOG)), self._links == SPREAD
        gammas = first[is_gamma] * np.log(second[is_gamma]) - special.gammaln(first[is_gamma])
        self.log_prior_constant = gammas.sum() - np.log(second[is_normal] * math.sqrt(2 * math.pi)).sum()

    @abstractmethod
    def _state_parameters(self) -> None:
        """Set `location` and whichever of the others it has."""

    @abstractmethod
    def _define_density(self, params: Tensors, answers: Tensor, shift: Any) -> Tensor:
        """Elementwise, and without any lump. Like the next three, it has items on the last axis."""

    @abstractmethod
    def _draw(self, location: np.ndarray, params: dict[str, np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """`location` has been shifted."""

    @abstractmethod
    def _moments(self, location: np.ndarray, params: Params) -> tuple[np.ndarray, np.ndarray]:
        """Means and variances."""

    @abstractmethod
    def _read(self, answers: np.ndarray, j: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Answers to the items `j` as the compiled steps take them, and what is constant in their log density."""

    @abstractmethod
    def _columns(self, params: Params) -> dict[str, np.ndarray]:
        """What the profiles show beside the mean, each ... x classes x items."""

    def _stacked(self, values: Sequence[Any]) -> np.ndarray:
        return np.array([np.broadcast_to(value, self._shape) for value in values], float)

    def values(self, params: Params) -> np.ndarray:
        """A view of all its `parameters`, side by side."""
        return params.packed[..., params.layout.span(self.layout)][..., : len(self._places)]

    def _spread(self, name: str, floors: np.ndarray, unit: Any, **sharing: Any) -> Parameter:
        """An SD like a Gaussian item's."""
        prior = self.settings.sd_shape, self.settings.sd_shape / self.settings.sd_mean
        return Parameter(name, SPREAD, prior, np.maximum(floors / math.sqrt(2 * math.pi), 1e-5 * unit), unit, **sharing)

    def _batches(self, at: int) -> Iterator[tuple[str, Dims, np.ndarray]]:
        """A parameter's free PyMC variables: the name, dimensions and items of each."""
        parameter, n_items = self.parameters[at], len(self.items)
        is_owner = True if parameter.shared_with is None else parameter.shared_with == np.arange(n_items)
        differs = self.relevant & parameter.by_class
        for by_class in (True, False):
            if len(items := np.flatnonzero(is_owner & (differs == by_class))):
                suffix = "_common" if parameter.by_class and not by_class else ""
                dim = self.item_dim if len(items) == n_items else f"{parameter.name}{suffix}_item"
                name = _FREE_NAMES[parameter.link].format(parameter.name) + suffix
                yield name, (CLASS, dim) if by_class else (dim,), items

    @cached_property
    def outline(self) -> Outline:
        batches = (batch for at in range(len(self.parameters)) for batch in self._batches(at))
        coords: Coords = {dims[-1]: [str(self.names[j]) for j in items] for _, dims, items in batches}
        dims: dict[str, Dims] = {parameter.name: (CLASS, self.item_dim) for parameter in self.parameters}
        return Outline(Layout(dims, self.coords | coords), len(self._owners))

    def free(self, params: Params) -> Variables:
        variables = {}
        for at, parameter in enumerate(self.parameters):
            values = parameter.free_value(params[parameter.name], 1e-300 if parameter.link == LOG else 1e-16)
            for name, dims, items in self._batches(at):
                variables[name] = dims, values[..., items] if CLASS in dims else values[..., 0, items]
        return variables

    def define(self, rows: Rows | None) -> Tensors:
        import pymc as pm
        import pytensor.tensor as pt

        params = {}
        for at, parameter in enumerate(self.parameters):
            free = pt.zeros(self._shape)
            for name, dims, items in self._batches(at):
                prior = self._priors[:, at, slice(None) if CLASS in dims else 0][..., items]
                free = free[:, items].set(parameter.define_free(name, dims, *prior))
            free = free if parameter.shared_with is None else free[:, parameter.shared_with]
            dims = (CLASS, self.item_dim)
            params[parameter.name] = pm.Deterministic(parameter.name, parameter.define_value(free), dims=dims)
        return params

    def define_term(self, params: Tensors, codes: Tensor, scores: Tensor, rows: Rows, shifts: Shifts) -> Tensor:
        import pytensor.tensor as pt

        stand_ins, seen = self.filled(rows)
        answers = self._within_limits(pt.where(seen, scores[:, self.columns], stand_ins))[:, None]
        terms = self._define_density(params, answers, shifts.amounts[..., self.slots])
        if self.lump:
            lump = params[self.lump.name]
            terms += pt.log1p(-lump)
            at_zero = pt.logaddexp(terms, lump.log()) if self.is_discrete else lump.log()
            terms = pt.where(pt.eq(answers, 0), at_zero, terms)
        return (terms * seen[:, None]).sum(axis=-1)

    def _shifted(self, location: Any, shift: Any) -> Any:
        """For arrays and tensors alike."""
        return location * np.exp(shift) if self.location.link == LOG else location + self.location.unit * shift

    def random(self, params: Params, classes: np.ndarray, rng: np.random.Generator, shift: Any = 0.0) -> np.ndarray:
        of_people = {parameter.name: params[parameter.name][classes] for parameter in self.parameters}
        answers = self._draw(self._shifted(of_people[self.location.name], shift), of_people, rng)
        return np.where(rng.random(answers.shape) < of_people[self.lump.name], 0, answers) if self.lump else answers

    def moments(self, params: Params, shift: Any = 0.0) -> tuple[np.ndarray, np.ndarray]:
        means, variances = self._moments(self._shifted(params[self.location.name], shift), params)
        lump = params[self.lump.name] if self.lump else 0.0
        return (1 - lump) * means, np.sqrt((1 - lump) * (variances + lump * means**2))

    def generate(
        self, point: Params, classes: np.ndarray, rows: Rows, rng: np.random.Generator, shifts: Shifts
    ) -> Rows:
        drawn = self.random(point, classes, rng, shifts.amounts[:, self.slots])
        return self._with_scores(rows, np.where(np.isnan(self.numbers(rows)), np.nan, drawn))

    def complete(
        self, point: Params, classes: np.ndarray, rows: Rows, rng: np.random.Generator, shifts: Shifts
    ) -> Rows:
        answers, drawn = self.numbers(rows), self.random(point, classes, rng, shifts.amounts[:, self.slots])
        return self._with_scores(rows, np.where(np.isnan(answers), drawn, answers))

    def unshifted(self, rows: Rows, shifts: Shifts) -> np.ndarray:
        return self.numbers(rows) * np.exp(-shifts.amounts[:, self.slots])

    def profile(self, params: Params) -> Profile:
        columns = self._columns(params)
        columns = columns if "mean" in columns else {"mean": self.moments(params)[0]} | columns
        values = np.stack(list(columns.values()), axis=-1).reshape(*params.batch, self.n_classes, -1)
        return [(item, name) for item in self.names for name in columns], values

    def _kinds(self, answers: np.ndarray, j: np.ndarray) -> np.ndarray:
        return np.where((answers == 0) & bool(self.lump), AT_ZERO, ORDINARY)

    def _within_limits(self, answers: Any) -> Any:
        """For arrays and tensors alike: the answers, with any beyond a limit moved to it."""
        return answers

    def _log_atom_widths(self, j: np.ndarray) -> np.ndarray:
        """What is taken off the log probability of a limit or a lump of these items, to make it a density."""
        return np.zeros(len(j))

    def _half_cells(self, j: np.ndarray) -> np.ndarray:
        """For a family with a skew: half the range that an ordinary answer to each of these items stands for."""
        return np.zeros(len(j))

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        slots, shifts = self.slot_edges[:-1], space.shifts
        contexts = np.column_stack([shifts.contexts.get(slot, np.zeros(len(rows), np.int64)) for slot in slots])
        of_rows, items, contexts, answers = _entries(self._within_limits(self.numbers(rows)), contexts)
        kinds = np.append(ORDINARY, self._kinds(answers, items))
        firsts = np.flatnonzero(np.diff(items, prepend=-1) | np.diff(contexts, prepend=-1))
        first, end = 1 + firsts, 1 + np.append(firsts, len(items))[1:]
        ordinary = first + np.isin(kinds[first], (AT_FLOOR, AT_ZERO)), end - (kinds[end - 1] == AT_CEILING)
        scores, log_bases = (np.append(0.0, part) for part in self._read(answers, items))
        log_bases = np.where(kinds == ORDINARY, log_bases, np.append(0.0, -self._log_atom_widths(items)))
        cells = np.zeros((LOG_BASE + 1, len(kinds)))
        cells[MIDDLE], cells[LOG_BASE] = scores, log_bases
        record = space.record(
            RECORD,
            **entry_fields(of_rows, len(kinds), space, by_state=True),
            **shifts.fields("by_context context_slopes class_stride by_state state_slopes"),
            values=self.values(space.params).reshape(-1, *self._shape),
            offsets=self._stacked([parameter.offset for parameter in self.parameters]),
            units=self._stacked([parameter.unit for parameter in self.parameters]),
            slopes=np.zeros((len(self.parameters), *self._shape)),
            given_slopes=self.values(space.cotangents).reshape(-1, *self._shape),
            links=self._links,
            places=self._places,
            owners=self._owners,
            priors=self._priors.reshape(2, -1).take(self._owners, axis=1),
            n_nodes=shifts.n_states // self.n_classes,
            is_count=self.is_discrete,
            has_spread=bool(self.spread),
            lump_at=self.parameters.index(self.lump) if self.lump else 0,
            skew_at=self.parameters.index(self.skew) if self.skew else 0,
            runs=np.column_stack([first, *ordinary, end, items[firsts], slots[items[firsts]], contexts[firsts]]),
            kinds=kinds,
            answers=scores,
            half_cells=np.append(0.0, self._half_cells(items)) * (kinds == ORDINARY),
            log_bases=log_bases,
            cells=cells,
            # A shifted negative binomial's mean has no closed form.
            has_mean_step=self.has_m_step or not (self.is_loaded.any() or contexts.any()),
            sizes=np.zeros((3, *self._shape)),
            pooled=np.zeros((2, self.n_params)),
            line=np.zeros(len(kinds)),
        )
        return Binding(record)

    def unconstrain(self, point: Params, margin: float) -> np.ndarray:
        return np.take([each.theta(point[each.name], margin) for each in self.parameters], self._owners)

    def start(
        self, starts: Params, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> None:
        seeded, lean = self.numbers(seeds).reshape(-1, *self._shape), np.minimum(0.95, 1.5 * sharpness)[:, None, None]
        self._start(starts, seeded, lean, sample, rng)
        if self.lump:
            answers = self.numbers(sample.rows)
            zeros = (sample.weights @ (answers == 0) + 0.5) / (sample.weights @ ~np.isnan(answers) + 1)
            leanings = np.where(np.isnan(seeded), zeros, zeros + lean / 2 * ((seeded == 0) - zeros))
            starts[self.lump.name][:] = leanings * rng.uniform(0.3 if self.is_discrete else 0.9, 1, seeded.shape)
        values = self.values(starts)
        values[:] = values[:, self._owners[self._places]]

    @abstractmethod
    def _start(
        self, starts: Params, seeded: np.ndarray, lean: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> None:
        """All but the lump. Each class leans that far towards its `seeded` answers, starts x classes x items."""

    def is_valid(self, params: Params) -> bool:
        are_positive = all((params[each.name] > 0).all() for each in self.parameters if each.link in (LOG, SPREAD))
        return are_positive and not (self.lump and (np.abs(params[self.lump.name] - 0.5) > 0.5).any())

    def class_priors(self) -> list[np.ndarray]:
        return list(self._priors[:, 0])

    def identifies_classes(self, rows: Rows) -> bool:
        # Teicher (1961), and Yakowitz and Spragins (1968). But one item cannot say whose its lump of zeros is.
        return bool(self.relevant.any()) and not self.lump

    def is_on_bound(self, points: Params, slack: float) -> np.ndarray:
        if not self.spread or self.spread.link != SPREAD:
            return super().is_on_bound(points, slack)
        return (points[self.spread.name] <= self.spread.offset * (1 + slack)).any(axis=-2) & self.relevant


def _entries(answers: np.ndarray, contexts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Rows x items of entries, where 0 is a missing answer. Then, in order, each other's item, context and answer."""
    of_rows, parts, n_entries = np.zeros(answers.shape, np.uint32), [], 1
    for j, (column, of_item) in enumerate(zip(answers.T, contexts.T)):
        seen = ~np.isnan(column)
        values, which = np.unique(column[seen], return_inverse=True)
        if of_item.any():
            pairs, which = np.unique(of_item[seen] * len(values) + which, return_inverse=True)
            parts.append((np.full(len(pairs), j), pairs // max(len(values), 1), values[pairs % max(len(values), 1)]))
        else:
            parts.append((np.full(len(values), j), np.zeros(len(values), np.int64), values))
        of_rows[seen, j] = n_entries + which
        n_entries += len(parts[-1][0])
    items, distinct_contexts, distinct_answers = map(np.concatenate, zip(*parts))
    return of_rows, items, distinct_contexts, distinct_answers
