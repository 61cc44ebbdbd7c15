"""The compiled sweep where people keep their traits over the waves, so that it must be made at every node of the grid.

The grid's nodes lie side by side in strips, where `sweep.py` has people. That leaves people free to merge further,
into the entries of `entries.py`, which also describes the arrays. "Node" means the graph's below.
"""

import numpy as np

from bayesmix.native import (
    STRIP,
    Fields,
    add_to_lanes,
    code_cube,
    cube,
    fill,
    helper,
    in_a_strip,
    index_matrix,
    index_vector,
    inlined,
    log_positive,
    matrix,
    plus,
    plus_product,
    set_lanes,
    step,
    strip_at,
    sum_of_lanes,
    times,
    vector,
)
from bayesmix.structures import schools, slots
from bayesmix.structures.entries import RECORD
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
    PARENT,
    STATISTICS,
    WAVE,
)


@helper
def _n_strips(block: Fields) -> int:
    return len(cube(block.by_state)) // (len(matrix(block.densities)) + 1)


@inlined
def _patterns(block: Fields, b: int, layer: np.ndarray) -> np.ndarray:
    return code_cube(block.patterns)[b, max(layer[WAVE], 0)]


@helper
def _find_chances(block: Fields, b: int, layer: np.ndarray, fan: np.ndarray, n: int) -> None:
    ways, params, chances = index_matrix(block.ways), vector(block.params), matrix(block.chances)
    shift, totals = index_vector(block.tile_groups)[b] * layer[GROUP_STRIDE], matrix(block.lines)[1]
    if ways[fan[FIRST_EDGE], CELL] == CERTAIN or not layer[N_TERMS]:
        for e in range(fan[FIRST_EDGE], fan[END_EDGE]):
            fill(chances[e, :n], 1.0 if ways[e, CELL] == CERTAIN else params[ways[e, CELL] + shift])
        return
    slots.find_odds(block, b, layer, fan, chances)
    for e in range(fan[FIRST_EDGE], fan[END_EDGE]):
        for i in range(n):
            chances[e, i] /= totals[i]


@helper
def _rescale(block: Fields, b: int, at: int) -> None:
    """Set a layer's `rescaled` and `entry_logs`, once the layers after it are summed."""
    layer, n_entries = index_matrix(block.layers)[at], index_matrix(block.n_entries)[b]
    onward, logs, later_logs = code_cube(block.onward)[b, at], matrix(block.entry_logs)[at], matrix(block.lines)[2]
    factors, n_later = matrix(block.rescaled)[at], n_entries[at + 1]
    below = cube(block.summed)[layer[FIRST_NODE] * _n_strips(block) : layer[END_NODE] * _n_strips(block)]
    for i in range(n_later):
        total = in_a_strip(0.0)
        for row in range(len(below)):
            total = plus(total, strip_at(below[row], i))
        factors[i] = sum_of_lanes(total)
    for i in range(n_later):
        later_logs[i] = matrix(block.entry_logs)[at + 1, i] + log_positive(factors[i])
        factors[i] = 1.0 / factors[i]
    for i in range(n_entries[at]):
        logs[i] = later_logs[onward[i]]
    if layer[WAVE] >= 0:
        patterns = code_cube(block.patterns)[b, layer[WAVE]]
        for i in range(n_entries[at]):
            logs[i] += vector(block.log_scales)[patterns[i]]


@inlined
def _run_ends(block: Fields, b: int, at: int) -> np.ndarray:
    return code_cube(block.run_ends)[b, at, : index_matrix(block.n_runs)[b, at]]


@helper
def _add_edge(block: Fields, b: int, at: int, parent: int, e: int) -> None:
    onward, patterns = code_cube(block.onward)[b, at], _patterns(block, b, index_matrix(block.layers)[at])
    chances, factors, n_strips = matrix(block.chances)[e], matrix(block.rescaled)[at], _n_strips(block)
    likelihoods = matrix(block.top)[parent if at == 0 else 0]
    for s in range(n_strips):
        densities = cube(block.by_state)[index_vector(block.class_of)[e] * n_strips + s]
        later = cube(block.summed)[index_matrix(block.ways)[e, CHILD] * n_strips + s]
        summed, first = cube(block.summed)[parent * n_strips + s], np.uint32(0)
        for end in _run_ends(block, b, at):
            below = times(strip_at(later, onward[first]), in_a_strip(factors[onward[first]]))
            for i in range(first, end):
                on_the_edge = times(strip_at(densities, patterns[i]), below)
                if at == 0:
                    likelihoods[i] += chances[i] * sum_of_lanes(on_the_edge)
                else:
                    set_lanes(summed, i, plus_product(strip_at(summed, i), on_the_edge, in_a_strip(chances[i])))
            first = end


@helper
def _clear(strips: np.ndarray, n_entries: int) -> None:
    for row in range(len(strips)):
        fill(strips[row, :n_entries], 0.0)


@helper
def _go_up(block: Fields, b: int) -> None:
    layers, n_entries, n_strips = index_matrix(block.layers), index_matrix(block.n_entries)[b], _n_strips(block)
    fill(matrix(block.top), 1e-300)
    for at in range(len(layers) - 1, -1, -1):
        _rescale(block, b, at)
        for f in range(layers[at, FIRST_FAN], layers[at, END_FAN]):
            fan = index_matrix(block.fans)[f]
            _find_chances(block, b, layers[at], fan, n_entries[at])
            if at > 0:
                _clear(cube(block.summed)[fan[PARENT] * n_strips : (fan[PARENT] + 1) * n_strips], n_entries[at])
            for e in range(fan[FIRST_EDGE], fan[END_EDGE]):
                _add_edge(block, b, at, fan[PARENT], e)


@helper
def _hand_down_edge(block: Fields, b: int, at: int, parent: int, e: int) -> float:
    """Returns the people on the edge. For logits, it also leaves each entry's in `counts`."""
    layer, n, n_strips = index_matrix(block.layers)[at], index_matrix(block.n_entries)[b, at], _n_strips(block)
    onward, patterns, has_logits = code_cube(block.onward)[b, at], _patterns(block, b, layer), layer[N_TERMS] > 0
    chances, factors, counts = matrix(block.chances)[e], matrix(block.rescaled)[at], matrix(block.counts)[e]
    if has_logits:
        fill(counts[:n], 0.0)
    total, slopes = in_a_strip(0.0), matrix(block.top)[parent if at == 0 else 0]
    for s in range(n_strips):
        state, child = index_vector(block.class_of)[e] * n_strips + s, index_matrix(block.ways)[e, CHILD] * n_strips + s
        densities, expected = cube(block.by_state)[state], cube(block.state_expected)[state]
        arriving, later = cube(block.arriving)[child], cube(block.summed)[child]
        leaving, first = cube(block.arriving)[parent * n_strips + s], np.uint32(0)
        for end in _run_ends(block, b, at):
            entry, factor = onward[first], in_a_strip(factors[onward[first]])
            below, passed = times(strip_at(later, entry), factor), in_a_strip(0.0)
            for i in range(first, end):
                if at == 0:
                    passing = in_a_strip(slopes[i] * chances[i])
                else:
                    passing = times(strip_at(leaving, i), in_a_strip(chances[i]))
                passing = times(passing, strip_at(densities, patterns[i]))
                set_lanes(expected, patterns[i], plus_product(strip_at(expected, patterns[i]), passing, below))
                passed = plus(passed, passing)
                if has_logits:
                    counts[i] += sum_of_lanes(times(passing, below))
            add_to_lanes(arriving, entry, times(passed, factor))
            total, first = plus_product(total, passed, below), end
    return sum_of_lanes(total)


@helper
def _hand_to_logits(block: Fields, b: int, layer: np.ndarray, fan: np.ndarray, n: int) -> None:
    counts, totals, residuals = matrix(block.counts), matrix(block.lines)[1, :n], matrix(block.lines)[2, :n]
    slopes = vector(block.cotangents)[index_vector(block.tile_groups)[b] * layer[GROUP_STRIDE] :]
    fill(totals, 0.0)
    for e in range(fan[FIRST_EDGE], fan[END_EDGE]):
        for i in range(n):
            totals[i] += counts[e, i]
    for e in range(fan[FIRST_EDGE], fan[END_EDGE]):
        for i in range(n):
            residuals[i] = counts[e, i] - matrix(block.chances)[e, i] * totals[i]
        add_slopes(slopes[index_matrix(block.ways)[e, CELL] :], residuals, slots.terms_of(block, b, layer), 0)


@helper
def _go_down(block: Fields, b: int) -> None:
    layers, n_entries, n_strips = index_matrix(block.layers), index_matrix(block.n_entries)[b], _n_strips(block)
    ways, group = index_matrix(block.ways), index_vector(block.tile_groups)[b]
    for at in range(len(layers)):
        layer, n_later = layers[at], n_entries[at + 1]
        _clear(cube(block.arriving)[layer[FIRST_NODE] * n_strips : layer[END_NODE] * n_strips], n_later)
        for f in range(layer[FIRST_FAN], layer[END_FAN]):
            fan = index_matrix(block.fans)[f]
            is_certain = ways[fan[FIRST_EDGE], CELL] == CERTAIN
            for e in range(fan[FIRST_EDGE], fan[END_EDGE]):
                people = _hand_down_edge(block, b, at, fan[PARENT], e)
                if not (is_certain or layer[N_TERMS]):
                    vector(block.cotangents)[ways[e, CELL] + group * layer[GROUP_STRIDE]] += people
            if layer[N_TERMS] and not is_certain:
                _hand_to_logits(block, b, layer, fan, n_entries[at])


@helper
def _follow_edge(block: Fields, b: int, at: int, parent: int, e: int) -> None:
    """Here `arriving` goes by slot."""
    patterns, n_strips = _patterns(block, b, index_matrix(block.layers)[at]), _n_strips(block)
    chances, factors, onward = matrix(block.chances)[e], matrix(block.rescaled)[at], code_cube(block.onward)[b, at]
    for s in range(n_strips):
        densities = cube(block.by_state)[index_vector(block.class_of)[e] * n_strips + s]
        arriving = cube(block.arriving)[index_matrix(block.ways)[e, CHILD] * n_strips + s]
        leaving = cube(block.arriving)[parent * n_strips + s]
        for i, entry in enumerate(index_vector(block.entry_of)):
            passing = in_a_strip(matrix(block.top)[parent, i]) if at == 0 else strip_at(leaving, i)
            passing = times(passing, in_a_strip(chances[entry] * factors[onward[entry]]))
            add_to_lanes(arriving, i, times(passing, strip_at(densities, patterns[entry])))


@helper
def _follow_slots(block: Fields, b: int) -> None:
    """Go down with the slots kept apart, and leave their `slot_memberships`."""
    layers, entry_of, n_strips = index_matrix(block.layers), index_vector(block.entry_of), _n_strips(block)
    for i in range(len(entry_of)):
        entry_of[i] = i
    for at in range(len(layers)):
        layer = layers[at]
        fill(cube(block.arriving)[layer[FIRST_NODE] * n_strips : layer[END_NODE] * n_strips], 0.0)
        for f in range(layer[FIRST_FAN], layer[END_FAN]):
            fan = index_matrix(block.fans)[f]
            for e in range(fan[FIRST_EDGE], fan[END_EDGE]):
                _follow_edge(block, b, at, fan[PARENT], e)
        for i in range(len(entry_of)):
            entry_of[i] = code_cube(block.onward)[b, at, entry_of[i]]
        if layer[WAVE] >= 0:
            _record_states(block, b, layer)


@helper
def _record_states(block: Fields, b: int, layer: np.ndarray) -> None:
    entry_of, n_strips = index_vector(block.entry_of), _n_strips(block)
    n_classes, n_states, size = len(matrix(block.densities)), len(matrix(block.memberships)), len(entry_of)
    for state in range(n_states):
        q, k = divmod(state, n_classes)
        memberships = matrix(block.slot_memberships)[layer[WAVE] * n_states + state, b * size : (b + 1) * size]
        fill(memberships, 0.0)
        for node in range(layer[FIRST_NODE] + k, layer[END_NODE], n_classes):
            row = node * n_strips + q // STRIP
            arriving, later = cube(block.arriving)[row], cube(block.summed)[row]
            for i in range(size):
                memberships[i] += arriving[i, q % STRIP] * later[entry_of[i], q % STRIP]


@helper
def _sweep_tiles(block: Fields, wanted: int) -> None:
    top, log_scales = matrix(block.top), matrix(block.entry_logs)[0]
    for b in range(len(code_cube(block.patterns))):
        _go_up(block, b)
        for w in range(len(top)):
            line, first = top[w], b * top.shape[1]
            logs, weights = matrix(block.slot_logs)[w, first:], matrix(block.slot_weights)[w, first:]
            for i in range(len(line)):
                logs[i] = log_positive(line[i]) + log_scales[i]
                line[i] = weights[i] / line[i]
        if wanted == STATISTICS:
            _go_down(block, b)
        elif wanted == MEMBERSHIPS:
            _follow_slots(block, b)


@helper
def _collect_statistics(block: Fields) -> None:
    expected, n_strips = matrix(block.expected), _n_strips(block)
    by_state = cube(block.state_expected)[: len(expected) * n_strips]
    fill(by_state, 0.0)
    _sweep_tiles(block, STATISTICS)
    fill(expected, 0.0)
    for row in range(len(by_state)):
        of_class, strips = expected[row // n_strips], by_state[row]
        for p in range(len(of_class)):
            of_class[p] += sum_of_lanes(strip_at(strips, p))


@step(RECORD)
def combine(block: Fields, wanted: int) -> float:
    """Work through the whole ledger, and return the weighted log-likelihood."""
    by_state, slot_weights = cube(block.by_state), matrix(block.slot_weights)
    has_schools = len(vector(block.within)) > 0
    # The sum over the grid has left each state's density over its class's.
    for row in range(len(by_state) - _n_strips(block)):
        strips, of_class = by_state[row], matrix(block.densities)[row // _n_strips(block)]
        for p in range(len(of_class)):
            set_lanes(strips, p, times(strip_at(strips, p), in_a_strip(of_class[p])))
    if has_schools or wanted == slots.NOTHING_MORE:
        _sweep_tiles(block, slots.NOTHING_MORE)
    if has_schools:
        schools.classify(block)
    if wanted == STATISTICS:
        if has_schools:
            schools.hand_down(block)
        else:
            slots.weigh_people(block)
        _collect_statistics(block)
    elif wanted == MEMBERSHIPS:
        fill(matrix(block.memberships), 0.0)
        for w in range(len(slot_weights)):
            fill(slot_weights, 0.0)
            fill(slot_weights[w], 1.0)
            _sweep_tiles(block, MEMBERSHIPS)
            slots.add_memberships(block, w)
    return slots.add_up_units(block)
