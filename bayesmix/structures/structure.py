"""The block that gives people their class probabilities before any answer, from a list of latent variables."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from bayesmix.core import simplex
from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import Binding, Block, Tensor, Tensors, Workspace
from bayesmix.core.latents import MOBILITIES, Latent, Per
from bayesmix.core.params import (
    CLASS,
    GROUP,
    MOBILITY,
    NEXT_CLASS,
    NODE,
    STEP,
    UPPER_CLASS,
    WAVE,
    Coords,
    Layout,
    Params,
    Variables,
    permute,
)
from bayesmix.core.symmetry import kinds_by_trial
from bayesmix.data.codebook import Codebook
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.errors import DataError
from bayesmix.structures import entries, faults, independent, slots, sweep, sweep_with_traits
from bayesmix.structures.layers import Background, Layer, classes_by_wave, go_up, unroll
from bayesmix.structures.rule_steps import draw_tables, rule_constants
from bayesmix.structures.rules import Logit, Nodes, Rule, Table
from bayesmix.structures.summaries import Population, summarise, summary_dims

_CELLS_AT_ONCE = 200_000


class Structure(Block):
    """Its variables are each rule's array, and then the summaries, which `complete` fills in. `share` is always one.

    If it `links_rows`, `combine` works once on the whole ledger. Otherwise it turns one tile into memberships.
    """

    def __init__(self, assumptions: Assumptions, codebook: Codebook) -> None:
        self.latents, self._priors, self._codebook = assumptions.latents, assumptions.priors, codebook
        coords = _coords(assumptions, codebook)
        self.sizes = {dim: len(labels) for dim, labels in coords.items()}
        self.n_classes, self.n_upper, self.n_waves = (self.sizes.get(dim, 1) for dim in (CLASS, UPPER_CLASS, WAVE))
        self.n_groups = self.sizes.get(GROUP, 1)
        # The dimensions of one person's class probabilities, and the word for all that have a class.
        self.class_dims = (WAVE, CLASS) if WAVE in self.sizes else (CLASS,)
        self.row_noun = "person-waves" if WAVE in self.sizes else "people"
        self.rules = [self._rule(latent, coords) for latent in self.latents]
        self._tables = [rule for rule in self.rules if isinstance(rule, Table)]
        self.logits = [rule for rule in self.rules if isinstance(rule, Logit)]
        self.layers = unroll(self.rules, self.sizes, self.n_waves)
        # People keep their traits over the waves, so the answers there depend on a state: a node and a class.
        is_kept = self.n_waves > 1 and assumptions.traits.count
        self.node_weights = assumptions.traits.grid.weights if is_kept else np.ones(1)
        self.n_states = len(self.node_weights) * self.n_classes
        self._summary_dims = summary_dims(self.latents, self.sizes)
        self.links_rows = len(self.layers) > 1
        self.has_m_step = not (self.links_rows and self.logits)
        self.steps = slots.steps if self.links_rows else independent.steps
        self.combine = sweep.combine if self.links_rows else independent.combine
        if self.n_states > self.n_classes:
            self.combine = sweep_with_traits.combine
        if not (self.links_rows or self.logits):
            self.steps = self.steps._replace(draw=draw_tables)
        self.log_prior_constant = math.fsum(rule.log_prior_constant for rule in (*self._tables, *self.logits))

    def _rule(self, latent: Latent, coords: Coords) -> Rule:
        if latent.formula is None:
            return Table(latent, coords, latent.concentration(self._priors))
        design = self._codebook.upper_design if latent.per is Per.SCHOOL else self._codebook.design
        assert design is not None
        return Logit(latent, coords, design, self._priors.coefficient_sd)

    def rule_of(self, dim: str) -> Rule | None:
        return next((rule for rule in self.rules if rule.latent.dim == dim), None)

    @cached_property
    def layout(self) -> Layout:
        dims = {rule.name: rule.dims for rule in self.rules} | self._summary_dims
        # A rule names further dimensions as it cuts its array into pieces.
        return Layout(dims, {dim: labels for rule in self.rules if rule.pieces for dim, labels in rule.coords.items()})

    @cached_property
    def n_params(self) -> int:
        return sum(rule.n_params for rule in self.rules)

    def background(self, rows: Rows) -> Background:
        """One entry for each person."""
        group = rows.group[:: self.n_waves, 0].astype(int) if GROUP in self.sizes else np.zeros(1, int)
        covariates = rows.design.reshape(len(rows) // self.n_waves, self.n_waves, rows.design.shape[1])
        return Background(group, covariates, rows.upper_design[:: self.n_waves])

    def population_of_groups(self) -> Population:
        """One person for each group, which is all that a model without covariates tells apart."""
        parts = np.array(self._codebook.groups.shares if self._codebook.groups and GROUP in self.sizes else [1.0])
        people = Background(np.arange(len(parts)), np.empty((1, self.n_waves, 0)), np.empty((1, 0)))
        return Population(people, parts / parts.sum(), parts / parts.sum())

    def population(self, rows: Rows, weights: np.ndarray) -> Population:
        """These weighted rows' people, as far as the model tells them apart."""
        if not self.logits:
            return self.population_of_groups()
        firsts, kind_of = rows.backgrounds
        of_schools = weights / np.bincount(rows.unit_of)[rows.unit_of]
        totals = [np.bincount(kind_of, each[:: self.n_waves]) for each in (weights, of_schools)]
        return Population(self.background(rows[rows.of_people(firsts)]), *(each / each.sum() for each in totals))

    def complete(self, params: Params, sample: Sample) -> None:
        """Set the summaries in place. The search for the maximum keeps only `share` current."""
        if not self._summary_dims:
            return
        for logit in self.logits:
            logit.center(params)
        population = self.population(sample.rows, sample.weights)
        cells = len(population.weights) * sum(layer.children.size for layer in self.layers)
        for chunk in params.chunks(max(1, _CELLS_AT_ONCE // cells)):
            found = summarise(self.layers, self.sizes, chunk, population, np.stack)
            for name in self._summary_dims:
                chunk[name][:] = found[name].reshape(chunk[name].shape)

    @property
    def has_level_shares(self) -> bool:
        """Whether its shares go by whatever free items do. Those of a measurement model do not."""
        return self._codebook.level_axes.keys() <= self.sizes.keys()

    def level_shares(self, params: Params) -> np.ndarray:
        """... x levels x classes, where a level is a group, a wave or both, as for free items."""
        axes = self._codebook.level_axes
        if GROUP in axes:
            shares = params["group_share"]
            if WAVE in self.sizes and WAVE not in axes:
                shares = shares.mean(axis=-2)
        else:
            shares = params["wave_share" if axes else "share"]
        return shares.reshape(*params.batch, -1, self.n_classes)

    def level_sizes(self, params: Params, n_rows: float) -> np.ndarray:
        """... x levels x classes: the rows expected in each."""
        shares = self.level_shares(params)
        parts = self.population_of_groups().weights if GROUP in self._codebook.level_axes else np.ones(1)
        n_repeats = shares.shape[-2] // len(parts)
        return n_rows * shares * parts.repeat(n_repeats)[:, None] / n_repeats

    def define(self, rows: Rows) -> Tensors:
        import pymc as pm
        import pytensor.tensor as pt

        params = {rule.name: rule.define() for rule in self.rules}
        found = summarise(self.layers, self.sizes, params, self.population(rows, np.ones(len(rows))), pt.stack)
        for name, dims in self._summary_dims.items():
            params[name] = pm.Deterministic(name, found[name].reshape(self.layout.shapes[name]), dims=dims)
        return params

    def probabilities(self, point: Params, rows: Rows, upper: np.ndarray) -> np.ndarray:
        """Rows x classes, before any answer, where `upper` has each row's chances of the upper classes."""
        people = self.background(rows)
        chances = [upper[:: self.n_waves, None], *(layer.chances(point, people) for layer in self.layers[1:])]
        return np.stack(classes_by_wave(self.layers, chances), axis=1).reshape(len(rows), -1)

    def define_log_shares(self, params: Tensors, rows: Rows) -> Tensor:
        """Rows x classes."""
        import pytensor.tensor as pt

        people = self.background(rows)
        by_wave = classes_by_wave(self.layers, [layer.chances(params, people) for layer in self.layers])
        logs = pt.stack(by_wave, axis=1).log()
        return (logs + np.zeros((len(rows) // self.n_waves, 1, 1))).reshape((len(rows), self.n_classes))

    def define_log_likelihoods(self, params: Tensors, densities: Tensor, rows: Rows) -> Tensor:
        """One for each person, from the rows x states of the other blocks' terms. A school's is shared equally."""
        import pytensor.tensor as pt

        if not self.links_rows:
            return pt.logsumexp(densities + self.define_log_shares(params, rows), axis=1)
        by_wave = densities.reshape((len(rows) // self.n_waves, self.n_waves, self.n_states))
        log_scales = pt.logsumexp(by_wave, axis=-1, keepdims=True)
        people, evidence = self.background(rows), pt.exp(by_wave - log_scales) + 1e-300
        chances = [layer.chances(params, people) for layer in self.person_layers]
        logs = go_up(self.person_layers, chances, evidence)[1] + log_scales.sum(axis=1)
        if UPPER_CLASS not in self.sizes:
            return logs[:, 0]
        school, within = rows.unit_of[:: self.n_waves], rows.within[:: self.n_waves]
        by_school = pt.zeros((school.max() + 1, self.n_upper))[school].inc(within * logs)
        by_school = by_school + self._upper_chances(params, people, school).log()
        return (pt.logsumexp(by_school, axis=1) / np.bincount(school, within[:, 0]))[school]

    @cached_property
    def person_layers(self) -> list[Layer]:
        """With the node among them where people keep it. It bears on no summary, so `layers` are without."""
        layers = self.layers
        if self.n_states > self.n_classes:
            *outer, first, later = self.rules
            sizes = self.sizes | {NODE: len(self.node_weights)}
            layers = unroll([*outer, Nodes(self.node_weights), first, later], sizes, self.n_waves)
        return _below_schools(layers)

    def _upper_chances(self, params: Any, people: Background, school: np.ndarray) -> Any:
        """Schools (or 1) x upper classes."""
        firsts = np.unique(school, return_index=True)[1]
        return self.layers[0].chances(params, people._replace(school_covariates=people.school_covariates[firsts]))[:, 0]

    def draw(self, point: Params, rows: Rows, rng: np.random.Generator, evidence: np.ndarray) -> dict[str, np.ndarray]:
        """Each row's state along each dimension. `evidence` is rows x classes or states of P(answers), on any scale."""
        n_people, people, drawn = len(rows) // self.n_waves, self.background(rows), {}
        evidence = evidence.reshape(n_people, self.n_waves, -1)
        layers = self.person_layers
        odds, logs = go_up(layers, [layer.chances(point, people) for layer in layers], evidence)
        nodes, classes = np.zeros(n_people, int), []
        if UPPER_CLASS in self.sizes:
            school = rows.unit_of[:: self.n_waves]
            by_school = np.column_stack([np.bincount(school, each) for each in logs.T])
            by_school += np.log(self._upper_chances(point, people, school) + 1e-300)
            nodes = simplex.draw_from(np.exp(by_school - by_school.max(axis=1, keepdims=True)), rng)[school]
            drawn[UPPER_CLASS] = nodes.repeat(self.n_waves)
        for layer, ways in zip(layers, odds):
            states = simplex.draw_from(ways[np.arange(n_people), nodes], rng)
            nodes = layer.children[nodes, states]
            if layer.wave is None:
                drawn[layer.rule.latent.dim] = states.repeat(self.n_waves)
            else:
                classes.append(states)
        return {CLASS: np.column_stack(classes).ravel(), **drawn}

    @cached_property
    def _constants(self) -> dict[str, Any]:
        return rule_constants(self._tables, self.logits, self.layout, self._priors.coefficient_sd)

    @cached_property
    def _graph(self) -> dict[str, np.ndarray]:
        return slots.graph(_below_schools(self.layers), self.layout)

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        fields = self._constants | {"logs": np.zeros(self.layout.size), "sizes": np.zeros(self.n_classes)}
        fields["share"] = space.params["share"]
        if not self.links_rows:
            return Binding(space.record(independent.RECORD, **fields, **independent.fields(self.rules[0], rows, space)))
        if self.n_states > self.n_classes:
            fields |= entries.fields(self._graph, self.node_weights, rows, space)
            return Binding(space.record(entries.RECORD, **fields))
        return Binding(space.record(sweep.RECORD, **fields, **sweep.fields(self._graph, rows, space)))

    def unconstrain(self, point: Params, margin: float) -> np.ndarray:
        parts = [part for rule in (*self._tables, *self.logits) for part in rule.unconstrain(point, margin)]
        return np.concatenate([part.reshape(*point.batch, part.size // point.count) for part in parts], axis=-1)

    def start(
        self, starts: Params, seeds: Rows, sharpness: np.ndarray, sample: Sample, rng: np.random.Generator
    ) -> None:
        self.restart(starts, np.full(self.n_classes, 1 / self.n_classes), rng)

    def restart(self, start: Params, shares: np.ndarray, rng: np.random.Generator) -> None:
        """Make `start` one with about these class shares, which may go by group and by wave on two further axes."""
        shares = np.broadcast_to(shares, (self.n_groups, self.n_waves, self.n_classes))
        start["share"][:] = shares.mean(axis=(0, 1))
        for rule in self.rules:
            given, dim = rule.latent.given, rule.latent.dim
            odds = np.ones((*start.batch, *rule.is_allowed.shape))
            if dim in (CLASS, NEXT_CLASS):
                at_waves = shares[:, 1:] if STEP in given else shares[:, int(dim == NEXT_CLASS)]
                odds *= at_waves.reshape([self.sizes[each] if each in (GROUP, STEP) else 1 for each in given] + [-1])
            if dim == CLASS and self.n_upper > 1:
                # Upper classes that began alike would stay so.
                odds *= rng.lognormal(0, 0.7, odds.shape)
            if dim == NEXT_CLASS:
                staying = rng.uniform(0, 0.8, (*start.batch, *[1] * rule.is_allowed.ndim))
                odds = staying * np.eye(self.n_classes) + (1 - staying) * odds
            rule.restart(start, odds)

    def is_separate_along(self, dim: str) -> bool:
        """Whether one group's, or one wave's, classes could trade places alone if it shared no item with the others."""
        if dim == GROUP:
            return all(GROUP in each.latent.slopes_by for each in self.logits if each.latent.per is not Per.SCHOOL)
        moves = self.latents[-1]
        return STEP in moves.given and not moves.forbidden and MOBILITY not in self.sizes

    def permute_within(self, params: Params, place: dict[str, int], orders: np.ndarray) -> None:
        """In place, as `Params.permuted` would, but only in the group or at the wave that `place` has, or both."""
        wave = place.get(WAVE)
        for rule in self.rules:
            for dim in (CLASS, NEXT_CLASS):
                at = dict(place)
                if wave is not None and rule.latent.per is Per.STEP:
                    at[STEP] = wave if dim == CLASS else wave - 1
                elif wave:
                    continue
                part = params[rule.name][
                    (..., *(slice(at[d], at[d] + 1) if d in at else slice(None) for d in rule.dims))
                ]
                part[:] = permute(part, rule.dims, orders, (dim,))

    def reported(self, params: Params) -> Variables:
        variables = super().reported(params)
        for logit in self.logits:
            dims, scaled = variables.pop(logit.name)
            variables[logit.latent.coefficient] = dims, logit.design.unscale(scaled)
        return variables

    def free(self, params: Params) -> Variables:
        variables = {name: variable for rule in self.rules for name, variable in rule.free(params).items()}
        return {name: variable for name, variable in variables.items() if name not in self.layout.dims}

    def is_valid(self, params: Params) -> bool:
        names = [*(table.name for table in self._tables), *self._summary_dims]
        return all(simplex.are_probabilities(params[name], [0]) for name in names)

    def class_constraints(self) -> list[np.ndarray]:
        if not self.latents[-1].forbidden:
            return []
        is_allowed = self.rules[-1].open_moves
        return [kinds_by_trial(self.n_classes, lambda order: (is_allowed[np.ix_(order, order)] == is_allowed).all())]

    def class_priors(self) -> list[np.ndarray]:
        return [np.array(self._priors.shares)] if self._priors.has_shares_by_class else []

    def informed(self, params: Params) -> np.ndarray:
        first = self.rule_of(CLASS)
        if first and self._priors.has_shares_by_class and np.mean(self.class_priors()) > 1:
            return params[first.name].reshape(params.count, -1)
        return super().informed(params)

    def problems(self, point: Params) -> list[str]:
        """What is wrong with these maximum-likelihood values, in sentences."""
        return faults.separation(self.logits, point)

    def unidentified(self, rows: Rows) -> str | None:
        if UPPER_CLASS in self.sizes and (reason := faults.too_few_schools(rows, self.n_upper, self.n_classes)):
            return reason
        of_people = [logit for logit in self.logits if logit.latent.per is not Per.SCHOOL]
        reasons = [faults.open_slopes(logit, self.background(rows)) for logit in of_people]
        # A treatment that nobody has at the first wave still has its effect on the moves.
        return reasons[-1] if reasons and all(reasons) else None

    def require_estimable(self, rows: Rows) -> None:
        """Refuse a design that says nothing of some transitions."""
        if moves := self.rule_of(NEXT_CLASS):
            faults.require_moves_seen(moves, rows)

    def require_valid(self, rows: Rows) -> None:
        if not (self.latents[-1].forbidden and rows.known.size):
            return
        evidence = np.where(rows.possible_classes(self.n_classes), 1.0, 1e-100)
        layers, by_wave = self.person_layers, evidence.reshape(-1, self.n_waves, self.n_classes)
        if (go_up(layers, [1.0 * layer.is_open for layer in layers], by_wave)[1] < -50).any():
            raise DataError("Some people's known classes need a move that is forbidden. Correct them, or forbidden=.")


def _below_schools(layers: list[Layer]) -> list[Layer]:
    return [layer for layer in layers if layer.rule.latent.per is not Per.SCHOOL]


def _coords(assumptions: Assumptions, codebook: Codebook) -> Coords:
    """The labels of the dimensions that the latent variables have."""
    classes = list(range(1, assumptions.n_classes + 1))
    labels: Coords = {CLASS: classes, NEXT_CLASS: classes, MOBILITY: list(MOBILITIES)}
    labels |= {UPPER_CLASS: list(range(1, assumptions.upper_classes + 1)), STEP: list(range(1, codebook.n_waves))}
    labels |= {dim: list(map(str, each)) for dim, each in codebook.axes.items()}
    used = {dim for latent in assumptions.latents for dim in (latent.dim, *latent.given)}
    if NEXT_CLASS in used:
        used |= {WAVE, STEP}
    return {dim: each for dim, each in labels.items() if dim in used}
