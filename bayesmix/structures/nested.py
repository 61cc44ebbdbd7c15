"""People in schools, where each school has an upper class with its own mix of classes (Vermunt 2003).

The upward pass finds each school's upper class from its people's answers, and the downward pass each person's class.
Both need a logarithm only for each distinct set of answers.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from bayesmix.core.assumptions import Assumptions
from bayesmix.core.block import LEDGER_FIELDS, Binding, Tensor, Tensors, Workspace
from bayesmix.core.params import CLASS, UPPER_CLASS, Layout, Params
from bayesmix.core.priors import Priors
from bayesmix.data.rows import Rows
from bayesmix.native import (
    LANES,
    Fields,
    add_lanes,
    aligned_zeros,
    cube,
    fill,
    helper,
    index_vector,
    layout,
    log_positive,
    matrix,
    softmax_columns,
    step,
    vector,
)
from bayesmix.structures.dirichlets import DIRICHLET_FIELDS, Dirichlets, share_prior
from bayesmix.structures.structure import MEMBERSHIPS, STATISTICS, draw_from

# `mixed` is upper classes x patterns. Upper class w is at [w // LANES, :, w % LANES] of the last three.
_RECORD = layout(
    f"{DIRICHLET_FIELDS} {LEDGER_FIELDS} pattern_of unit_of mixed line unit_line by_pattern by_unit pulled"
)
UPPER_CONCENTRATION = 2.0


@helper
def _composition(block: Fields, w: int, k: int) -> int:
    """The place of an upper class's share of a class, among the probabilities."""
    return len(matrix(block.mixed)) + w * len(matrix(block.densities)) + k


@helper
def _add_up(targets: np.ndarray, target_of: np.ndarray, sources: np.ndarray, source_of: np.ndarray) -> None:
    fill(targets, 0.0)
    for band in range(len(targets)):
        band_targets, band_sources = targets[band], sources[band]
        for i in range(len(target_of)):
            add_lanes(band_targets, target_of[i], band_sources, source_of[i])


@helper
def _upward(block: Fields) -> float:
    densities, mixed, upper = matrix(block.densities), matrix(block.mixed), matrix(block.upper_memberships)
    by_pattern, by_unit, line = cube(block.by_pattern), cube(block.by_unit), vector(block.line)
    log_scales, log_likelihoods, weights = (
        vector(block.log_scales),
        vector(block.log_likelihoods),
        vector(block.weights),
    )
    fill(mixed, 0.0)
    for w in range(len(mixed)):
        for k in range(len(densities)):
            share = vector(block.probability)[_composition(block, w, k)]
            for p in range(len(line)):
                mixed[w, p] += share * densities[k, p]
        for p in range(len(line)):
            line[p] = log_positive(mixed[w, p]) + log_scales[p]
        for p in range(len(line)):
            by_pattern[w // LANES, p, w % LANES] = line[p]
    _add_up(by_unit, index_vector(block.unit_of), by_pattern, index_vector(block.pattern_of))
    for w in range(len(upper)):
        for u in range(upper.shape[1]):
            upper[w, u] = by_unit[w // LANES, u, w % LANES] + vector(block.logs)[w]
    softmax_columns(upper, log_likelihoods, vector(block.unit_line))
    total = 0.0
    for u in range(len(weights)):
        total += weights[u] * log_likelihoods[u]
    return total


@helper
def _downward(block: Fields) -> None:
    densities, mixed, upper = matrix(block.densities), matrix(block.mixed), matrix(block.upper_memberships)
    by_unit, pulled, line = cube(block.by_unit), cube(block.pulled), vector(block.line)
    expected, counts = matrix(block.expected), vector(block.counts)
    for w in range(len(upper)):
        for u in range(upper.shape[1]):
            by_unit[w // LANES, u, w % LANES] = vector(block.weights)[u] * upper[w, u]
            counts[w] += by_unit[w // LANES, u, w % LANES]
    _add_up(pulled, index_vector(block.pattern_of), by_unit, index_vector(block.unit_of))
    fill(expected, 0.0)
    for w in range(len(upper)):
        for p in range(len(line)):
            line[p] = pulled[w // LANES, p, w % LANES] / mixed[w, p]
        for k in range(len(densities)):
            share, count = vector(block.probability)[_composition(block, w, k)], 0.0
            for p in range(len(line)):
                people = line[p] * share * densities[k, p]
                expected[k, p] += people
                count += people
            counts[_composition(block, w, k)] += count


@helper
def _classify(block: Fields) -> None:
    densities, mixed, upper = matrix(block.densities), matrix(block.mixed), matrix(block.upper_memberships)
    memberships, patterns, units = (
        matrix(block.memberships),
        index_vector(block.pattern_of),
        index_vector(block.unit_of),
    )
    for i in range(len(patterns)):
        for k in range(len(densities)):
            total = 0.0
            for w in range(len(upper)):
                total += (
                    upper[w, units[i]] * vector(block.probability)[_composition(block, w, k)] / mixed[w, patterns[i]]
                )
            memberships[k, i] = total * densities[k, patterns[i]]


@step(_RECORD)
def _combine(block: Fields, wanted: int) -> float:
    total = _upward(block)
    if wanted == STATISTICS:
        _downward(block)
    elif wanted == MEMBERSHIPS:
        _classify(block)
    return total


class Nested(Dirichlets):
    """`share` is the chance of each class for a person in a random school."""

    combine, links_rows = _combine, True

    def __init__(self, assumptions: Assumptions) -> None:
        super().__init__(assumptions)
        self.n_upper = assumptions.upper_classes

    @staticmethod
    def describe(priors: Priors, name: object) -> list[str]:
        return [
            f"upper class of a {name} ~ Categorical(upper_share)",
            f"upper_share ~ Dirichlet({UPPER_CONCENTRATION:g})",
            "class | upper class ~ Categorical(composition)",
            f"composition ~ {share_prior(priors)}",
        ]

    @cached_property
    def layout(self) -> Layout:
        dims = {"upper_share": (UPPER_CLASS,), "composition": (UPPER_CLASS, CLASS), "share": (CLASS,)}
        return Layout(dims, self.classes | {UPPER_CLASS: list(range(1, self.n_upper + 1))})

    @property
    def concentrations(self) -> dict[str, np.ndarray | float]:
        return {"upper_share": UPPER_CONCENTRATION, "composition": self.concentration}

    def summaries(self, params: Any) -> Tensors:
        return {"share": (params["composition"] * params["upper_share"][..., None]).sum(axis=-2)}

    def define_term(self, params: Tensors, codes: Tensor, scores: Tensor, rows: Rows) -> Tensor:
        return params["share"].log()[None]

    def define_log_likelihoods(self, params: Tensors, densities: Tensor, rows: Rows) -> Tensor:
        """Each person has an equal part of their school's."""
        import pytensor.tensor as pt

        sizes = np.bincount(rows.unit_of)
        people = pt.logsumexp(densities[:, None] + params["composition"].log(), axis=2)
        schools = pt.zeros((len(sizes), self.n_upper))[rows.unit_of].inc(people) + params["upper_share"].log()
        return (pt.logsumexp(schools, axis=1) / sizes)[rows.unit_of]

    def bind(self, rows: Rows, space: Workspace) -> Binding:
        ledger, bands = space.ledger, -(-self.n_upper // LANES)
        assert ledger is not None
        n_patterns, n_units = len(ledger.log_scales), len(ledger.weights)
        record = space.record(
            _RECORD,
            **self._fields(space),
            **ledger.fields,
            pattern_of=ledger.pattern_of,
            unit_of=rows.unit_of,
            mixed=aligned_zeros(self.n_upper, n_patterns),
            line=aligned_zeros(n_patterns),
            unit_line=aligned_zeros(n_units),
            by_pattern=aligned_zeros(bands, n_patterns, LANES),
            pulled=aligned_zeros(bands, n_patterns, LANES),
            by_unit=aligned_zeros(bands, n_units, LANES),
        )
        return Binding(record)

    def draw_levels(
        self, point: Params, rows: Rows, rng: np.random.Generator, evidence: np.ndarray | float = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's class, and its school's upper class."""
        evidence = np.broadcast_to(evidence, (len(rows), self.n_classes))
        each = np.log(evidence @ point["composition"].T).T
        logs = np.log(point["upper_share"]) + np.column_stack([np.bincount(rows.unit_of, own) for own in each])
        upper = draw_from(np.exp(logs - logs.max(axis=1, keepdims=True)), rng)[rows.unit_of]
        return draw_from(point["composition"][upper] * evidence, rng), upper

    def draw_classes(
        self, point: Params, rows: Rows, rng: np.random.Generator, evidence: np.ndarray | float = 1.0
    ) -> np.ndarray:
        return self.draw_levels(point, rows, rng, evidence)[0]

    def restart(self, start: Params, shares: np.ndarray, rng: np.random.Generator) -> None:
        # Upper classes that began alike would stay so.
        odds = shares * rng.lognormal(0, 0.7 * (self.n_upper > 1), start["composition"].shape)
        start["upper_share"][:], start["composition"][:] = 1 / self.n_upper, odds / odds.sum(axis=-1, keepdims=True)
        self.tidy(start)

    def unidentified(self, rows: Rows) -> str | None:
        # A mixture of multinomials needs three trials, and as many possible tallies as it has parameters.
        sizes, n_cells = np.bincount(rows.unit_of), self.n_upper * self.n_classes
        if self.n_upper > len(sizes):
            return f"it has more upper classes than the {len(sizes)} units in the data"
        if self.n_upper > 1 and (sizes.max() < 3 or math.comb(sizes.max() + self.n_classes - 1, sizes.max()) < n_cells):
            return f"units of at most {sizes.max()} people cannot tell {self.n_upper} upper classes apart"
        return None
