"""The compiled pass through the layers, for rows that are linked by a person's waves or by a school."""

from typing import Any

import numpy as np

from bayesmix.core.block import Workspace
from bayesmix.data.people.rows import Rows
from bayesmix.native import (
    Fields,
    aligned_zeros,
    code_cube,
    copy,
    cube,
    fill,
    helper,
    index_matrix,
    index_vector,
    layout,
    log_positive,
    matrix,
    step,
    vector,
)
from bayesmix.structures import schools, slots
from bayesmix.structures.rule_steps import add_slopes
from bayesmix.structures.slots import (
    CELL,
    CERTAIN,
    CHILD,
    END_EDGE,
    END_FAN,
    END_NODE,
    FIRST_EDGE,
    FIRST_FAN,
    FIRST_NODE,
    GROUP_STRIDE,
    MEMBERSHIPS,
    N_TERMS,
    NOTHING_MORE,
    PARENT,
    STATISTICS,
    WAVE,
)

# By node: `summed` is what its fan adds up to, `below` that times the node's answers, and `arriving` its weight. These,
# `factors` (by wave and class) and `chances` (by edge) are kept for every tile if schools come between up and down.
RECORD = layout(f"{slots.FIELDS} summed below factors chances arriving slots_are_patterns")


def fields(numbers: dict[str, np.ndarray], rows: Rows, space: Workspace) -> dict[str, Any]:
    """`numbers` is the `slots.graph`."""
    assert space.ledger is not None
    tiles, n_classes, n_nodes = slots.fill_tiles(rows), len(space.ledger.densities), numbers["layers"][-1, END_NODE]
    if rows.n_waves > 1:
        tiles = tiles._replace(slot=tiles.shuffled_within(tiles.group))
    shared, size, n_tiles = slots.fields(tiles, rows, space), tiles.size, len(tiles.tile_groups)
    n_kept, has_logits = n_tiles if rows.are_nested else 1, numbers["layers"][:, N_TERMS].any()
    return {
        **numbers,
        **shared,
        "summed": aligned_zeros(n_kept, n_nodes - n_classes, size),
        "below": aligned_zeros(n_kept, n_nodes, size),
        "factors": aligned_zeros(n_kept, (rows.n_waves - 1) * n_classes, size),
        "chances": aligned_zeros(n_kept, len(numbers["ways"]) if has_logits else 0, size),
        "arriving": aligned_zeros(n_nodes, size),
        # As in schools without waves, groups or covariates. Nothing then needs gathering or scattering.
        "slots_are_patterns": np.array_equal(shared["slot_of"], space.ledger.pattern_of)
        and n_tiles * size == len(space.ledger.log_scales),
    }


@helper
def _weigh_by_answers(block: Fields, b: int, layer: np.ndarray, log_scale: np.ndarray) -> None:
    """Set `below` for a layer's nodes, scaled so that long chains do not underflow."""
    kept, t, densities = b % len(cube(block.below)), layer[WAVE], matrix(block.densities)
    below, patterns = cube(block.below)[kept, layer[FIRST_NODE] : layer[END_NODE]], code_cube(block.patterns)[b, t]
    n_classes, is_last = len(densities), t == code_cube(block.patterns).shape[1] - 1
    factors = below if is_last else cube(block.factors)[kept, t * n_classes : (t + 1) * n_classes]
    if block.slots_are_patterns:
        copy(log_scale, vector(block.log_scales)[b * len(patterns) : (b + 1) * len(patterns)])
        for k in range(n_classes):
            copy(factors[k], densities[k, b * len(patterns) : (b + 1) * len(patterns)])
        return
    for i in range(len(patterns)):
        log_scale[i] += vector(block.log_scales)[patterns[i]]
    for k in range(n_classes):
        factor, density = factors[k], densities[k]
        for i in range(len(patterns)):
            factor[i] = density[patterns[i]]
    if is_last:
        return
    summed, totals = cube(block.summed)[kept, layer[FIRST_NODE] :], matrix(block.lines)[1]
    fill(totals, 0.0)
    for node in range(len(below)):
        factor = factors[node % n_classes]
        for i in range(len(totals)):
            totals[i] += summed[node, i] * factor[i]
    for i in range(len(totals)):
        log_scale[i] += log_positive(totals[i])
        totals[i] = 1.0 / totals[i]
    for k in range(n_classes):
        for i in range(len(totals)):
            factors[k, i] *= totals[i]
    for node in range(len(below)):
        factor = factors[node % n_classes]
        for i in range(len(totals)):
            below[node, i] = summed[node, i] * factor[i]


@helper
def _sum_fan(block: Fields, b: int, layer: np.ndarray, fan: np.ndarray) -> None:
    kept, ways, params = b % len(cube(block.below)), index_matrix(block.ways), vector(block.params)
    below, summed = cube(block.below)[kept], cube(block.summed)[kept, fan[PARENT]]
    shift, n_terms = index_vector(block.tile_groups)[b] * layer[GROUP_STRIDE], layer[N_TERMS]
    fill(summed, 0.0)
    if ways[fan[FIRST_EDGE], CELL] == CERTAIN or not n_terms:
        for e in range(fan[FIRST_EDGE], fan[END_EDGE]):
            chance = 1.0 if ways[e, CELL] == CERTAIN else params[ways[e, CELL] + shift]
            child = below[ways[e, CHILD]]
            for i in range(len(summed)):
                summed[i] += chance * child[i]
        return
    chances, totals = cube(block.chances)[kept], matrix(block.lines)[1]
    slots.find_odds(block, b, layer, fan, chances)
    for i in range(len(totals)):
        totals[i] = 1.0 / totals[i]
    for e in range(fan[FIRST_EDGE], fan[END_EDGE]):
        chances_of, child = chances[e], below[ways[e, CHILD]]
        for i in range(len(summed)):
            chances_of[i] *= totals[i]
            summed[i] += chances_of[i] * child[i]


@helper
def _go_up(block: Fields, b: int) -> None:
    layers, kept, log_scale = index_matrix(block.layers), b % len(cube(block.below)), matrix(block.lines)[0]
    summed, slot_logs = cube(block.summed)[kept], matrix(block.slot_logs)
    fill(log_scale, 0.0)
    for turn in range(len(layers)):
        layer = layers[len(layers) - 1 - turn]
        if layer[WAVE] >= 0:
            _weigh_by_answers(block, b, layer, log_scale)
        else:
            copy(cube(block.below)[kept, layer[FIRST_NODE] :], summed[layer[FIRST_NODE] : layer[END_NODE]])
        for f in range(layer[FIRST_FAN], layer[END_FAN]):
            _sum_fan(block, b, layer, index_matrix(block.fans)[f])
    for w in range(len(slot_logs)):
        logs = slot_logs[w, b * len(log_scale) :]
        for i in range(len(log_scale)):
            logs[i] = log_positive(summed[w, i] + 1e-300) + log_scale[i]


@helper
def _hand_down_fan(block: Fields, b: int, layer: np.ndarray, fan: np.ndarray) -> None:
    kept, ways, arriving = b % len(cube(block.below)), index_matrix(block.ways), matrix(block.arriving)
    shift, n_terms = index_vector(block.tile_groups)[b] * layer[GROUP_STRIDE], layer[N_TERMS]
    leaving, summed, residuals = arriving[fan[PARENT]], cube(block.summed)[kept, fan[PARENT]], matrix(block.lines)[1]
    for e in range(fan[FIRST_EDGE], fan[END_EDGE]):
        child, below, cell = arriving[ways[e, CHILD]], cube(block.below)[kept, ways[e, CHILD]], ways[e, CELL] + shift
        if ways[e, CELL] == CERTAIN:
            for i in range(len(child)):
                child[i] += leaving[i]
        elif n_terms:
            chances = cube(block.chances)[kept, e]
            for i in range(len(child)):
                passing = leaving[i] * chances[i]
                child[i] += passing
                residuals[i] = passing * (below[i] - summed[i])
            add_slopes(vector(block.cotangents)[cell:], residuals, slots.terms_of(block, b, layer), 0)
        else:
            chance, count = vector(block.params)[cell], 0.0
            for i in range(len(child)):
                child[i] += chance * leaving[i]
                count += leaving[i] * below[i]
            vector(block.cotangents)[cell] += chance * count


@helper
def _arrive(block: Fields, b: int, layer: np.ndarray, wanted: int) -> None:
    """Record the weight of each class at a layer's wave, and turn `arriving` into what leaves its nodes."""
    kept, t, expected = b % len(cube(block.below)), layer[WAVE], matrix(block.expected)
    below, patterns = cube(block.below)[kept], code_cube(block.patterns)[b, t]
    n_classes, size, is_last = len(expected), len(patterns), t == code_cube(block.patterns).shape[1] - 1
    for k in range(n_classes):
        weights = matrix(block.lines)[1]
        if wanted == MEMBERSHIPS:
            weights = matrix(block.slot_memberships)[t * n_classes + k, b * size : (b + 1) * size]
        elif block.slots_are_patterns:
            weights = expected[k, b * size : (b + 1) * size]
        fill(weights, 0.0)
        for node in range(layer[FIRST_NODE] + k, layer[END_NODE], n_classes):
            arriving = matrix(block.arriving)[node]
            for i in range(size):
                weights[i] += arriving[i] * below[node, i]
            if not is_last:
                factor = cube(block.factors)[kept, t * n_classes + k]
                for i in range(size):
                    arriving[i] *= factor[i]
        if wanted == STATISTICS and not block.slots_are_patterns:
            of_class = expected[k]
            for i in range(size):
                of_class[patterns[i]] += weights[i]


@helper
def _go_down(block: Fields, b: int, wanted: int) -> None:
    layers, arriving, slot_weights = index_matrix(block.layers), matrix(block.arriving), matrix(block.slot_weights)
    summed, size = cube(block.summed)[b % len(cube(block.below))], arriving.shape[1]
    fill(arriving, 0.0)
    for w in range(len(slot_weights)):
        weights = slot_weights[w, b * size :]
        for i in range(size):
            arriving[w, i] = weights[i] / (summed[w, i] + 1e-300)
    for at in range(len(layers)):
        for f in range(layers[at, FIRST_FAN], layers[at, END_FAN]):
            _hand_down_fan(block, b, layers[at], index_matrix(block.fans)[f])
        if layers[at, WAVE] >= 0:
            _arrive(block, b, layers[at], wanted)


@helper
def _sweep_schools(block: Fields, wanted: int) -> None:
    n_tiles, slot_weights = len(code_cube(block.patterns)), matrix(block.slot_weights)
    for b in range(n_tiles):
        _go_up(block, b)
    schools.classify(block)
    if wanted == STATISTICS:
        schools.hand_down(block)
        for b in range(n_tiles):
            _go_down(block, b, wanted)
    elif wanted == MEMBERSHIPS:
        for w in range(len(slot_weights)):
            fill(slot_weights, 0.0)
            fill(slot_weights[w], 1.0)
            for b in range(n_tiles):
                _go_down(block, b, wanted)
            slots.add_memberships(block, w)


@helper
def _sweep_people(block: Fields, wanted: int) -> None:
    """Each person's weight is known beforehand, so a tile goes down while it is still in the processor's cache."""
    if wanted == STATISTICS:
        slots.weigh_people(block)
    else:
        fill(matrix(block.slot_weights), 1.0)
    for b in range(len(code_cube(block.patterns))):
        _go_up(block, b)
        if wanted != NOTHING_MORE:
            _go_down(block, b, wanted)
    if wanted == MEMBERSHIPS:
        slots.add_memberships(block, 0)


@step(RECORD)
def combine(block: Fields, wanted: int) -> float:
    """Work through the whole ledger, and return the weighted log-likelihood."""
    fill(matrix(block.memberships) if wanted == MEMBERSHIPS else matrix(block.expected), 0.0)
    if len(vector(block.within)):
        _sweep_schools(block, wanted)
    else:
        _sweep_people(block, wanted)
    return slots.add_up_units(block)
