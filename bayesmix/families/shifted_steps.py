"""The compiled steps that shift tables of probabilities, and take the slopes back.

A table is one item in one context, and a cell is one of its answers. An answer's `origin` is its log probability in the
state's class or, for an ordered item, the logit of answering at most that.
"""

import numpy as np

from bayesmix.core.block import IMPOSSIBLE, Steps, nothing
from bayesmix.families import lookup
from bayesmix.families.lookup import pack_logs, unpack_counts
from bayesmix.native import (
    LANES,
    Fields,
    cube,
    exp_nonpositive,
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

SHIFT_FIELDS = "by_context context_slopes class_stride by_state state_slopes stretches stretch_slopes"
# The columns of `tables`, and of `items`, which has one table of each.
FIRST_CELL, SIZE, FIRST_ANSWER, IS_ORDERED, SLOT, CONTEXT = range(6)
# `places` finds each class's answers in the parameters. `base`, `at_most` and `above` are classes x answers. `origins`
# and `origin_slopes` are answers x states; `odds`, `chances`, and the `expected` people in each, cells x states.
# On a grid, the sum over nodes looks the chances up itself, and `logs` and `counts` are empty.
RECORD = layout(
    f"{lookup.LOOKUP_FIELDS} {SHIFT_FIELDS} items tables places is_log base at_most above origins origin_slopes "
    "odds chances expected line whole_shifts"
)
_FARTHEST = 200.0
# A row's weight in a state is never below exp(-200), which must stay negligible when divided by a chance.
_LEAST_CHANCE = 1e-75


@helper
def _find_origins(block: Fields) -> None:
    base, origins = matrix(block.base), matrix(block.origins)
    at_most, above = matrix(block.at_most), matrix(block.above)
    items, n_nodes = index_matrix(block.items), origins.shape[1] // len(base)
    for k in range(len(base)):
        for a in range(base.shape[1]):
            value = vector(block.params)[index_matrix(block.places)[k, a]]
            base[k, a] = np.exp(value) if index_vector(block.is_log)[a] else value
        for j in range(len(items)):
            first, last = items[j, FIRST_ANSWER], items[j, FIRST_ANSWER] + items[j, SIZE] - 1
            # Summing from both ends keeps the digits of both tails.
            at_most[k, first], above[k, last] = base[k, first] + IMPOSSIBLE, IMPOSSIBLE
            for a in range(1, items[j, SIZE]):
                at_most[k, first + a] = at_most[k, first + a - 1] + base[k, first + a]
                above[k, last - a] = above[k, last - a + 1] + base[k, last - a + 1]
            for a in range(first, last + 1):
                origin = log_positive(at_most[k, a] / above[k, a] if items[j, IS_ORDERED] else base[k, a] + IMPOSSIBLE)
                for s in range(k * n_nodes, (k + 1) * n_nodes):
                    origins[a, s] = origin


@helper
def _add_shifts(block: Fields, slot: int, context: int) -> None:
    """Leave each state's in `whole_shifts`."""
    by_state, shifts, n_classes = matrix(block.by_state)[slot], vector(block.whole_shifts), len(matrix(block.base))
    n_nodes = len(shifts) // n_classes
    for k in range(n_classes):
        shift = vector(block.by_context)[context + k * block.class_stride]
        of_class, from_traits = shifts[k * n_nodes :], by_state[k * n_nodes :]
        for q in range(n_nodes):
            of_class[q] = shift + from_traits[q]


@helper
def _shift(block: Fields, table: np.ndarray) -> None:
    """Leave the logs of a table's odds in `odds`."""
    stretches, shifts = vector(block.stretches), vector(block.whole_shifts)
    for a in range(table[SIZE]):
        odds, origin = matrix(block.odds)[table[FIRST_CELL] + a], matrix(block.origins)[table[FIRST_ANSWER] + a]
        if table[IS_ORDERED]:
            _add_shifts(block, table[SLOT], table[CONTEXT])
            for s in range(len(odds)):
                odds[s] = stretches[s] * (origin[s] - shifts[s])
        elif a == 0:
            for s in range(len(odds)):
                odds[s] = origin[s]
        else:
            _add_shifts(block, table[SLOT] + a - 1, table[CONTEXT] + a - 1)
            for s in range(len(odds)):
                odds[s] = origin[s] + shifts[s]


@helper
def _find_chances(block: Fields, table: np.ndarray) -> None:
    odds, chances, line = matrix(block.odds), matrix(block.chances), vector(block.line)
    first, last = table[FIRST_CELL], table[FIRST_CELL] + table[SIZE] - 1
    fill(line, 0.0)
    if table[IS_ORDERED]:
        # The difference of two logistic curves, as a product. `line` has the odds of the answer before.
        for c in range(first, last):
            for s in range(len(line)):
                chances[c, s] = (odds[c, s] - line[s]) / ((1 + odds[c, s]) * (1 + line[s]))
                line[s] = odds[c, s]
        for s in range(len(line)):
            chances[last, s] = 1 / (1 + line[s])
        return
    for c in range(first, last + 1):
        for s in range(len(line)):
            line[s] += odds[c, s]
    for c in range(first, last + 1):
        for s in range(len(line)):
            chances[c, s] = odds[c, s] / line[s]


@step(RECORD)
def _prepare(block: Fields) -> float:
    tables, odds, chances = index_matrix(block.tables), matrix(block.odds), matrix(block.chances)
    logs = cube(block.logs)
    _find_origins(block)
    for at in range(len(tables)):
        _shift(block, tables[at])
    for x in range(odds.size):
        # That exponential holds for positive numbers too, this far.
        odds.flat[x] = exp_nonpositive(odds.flat[x] if odds.flat[x] < _FARTHEST else _FARTHEST)
    for at in range(len(tables)):
        _find_chances(block, tables[at])
    for x in range(chances.size):
        chances.flat[x] = abs(chances.flat[x]) + _LEAST_CHANCE
    fill(matrix(block.expected), 0.0)
    if len(logs):
        for k in range(chances.shape[1]):
            for c in range(len(chances)):
                logs[k // LANES, c, k % LANES] = log_positive(chances[c, k])
        pack_logs(block)
    return 0.0


@helper
def _add_slopes(block: Fields, answer: int, slot: int, context: int, sign: float) -> None:
    """`line` has the slope in an answer's origin, and times `sign` that in its shift."""
    line, n_classes = vector(block.line), len(matrix(block.base))
    origin_slopes, state_slopes = matrix(block.origin_slopes)[answer], matrix(block.state_slopes)[slot]
    for s in range(len(line)):
        origin_slopes[s] += line[s]
        state_slopes[s] += sign * line[s]
    # Context 0 shifts nothing.
    if context == 0:
        return
    n_nodes = len(line) // n_classes
    for k in range(n_classes):
        total = 0.0
        for s in range(k * n_nodes, (k + 1) * n_nodes):
            total += line[s]
        vector(block.context_slopes)[context + k * block.class_stride] += sign * total


@helper
def _unshift_ordered(block: Fields, table: np.ndarray) -> None:
    odds, chances, expected = matrix(block.odds), matrix(block.chances), matrix(block.expected)
    line, shifts = vector(block.line), vector(block.whole_shifts)
    _add_shifts(block, table[SLOT], table[CONTEXT])
    stretches, stretch_slopes = vector(block.stretches), vector(block.stretch_slopes)
    for a in range(table[SIZE] - 1):
        c, origin = table[FIRST_CELL] + a, matrix(block.origins)[table[FIRST_ANSWER] + a]
        for s in range(len(line)):
            density = odds[c, s] / ((1 + odds[c, s]) * (1 + odds[c, s]))
            line[s] = density * (expected[c, s] / chances[c, s] - expected[c + 1, s] / chances[c + 1, s])
        for s in range(len(line)):
            stretch_slopes[s] += line[s] * (origin[s] - shifts[s])
            line[s] *= stretches[s]
        _add_slopes(block, table[FIRST_ANSWER] + a, table[SLOT], table[CONTEXT], -1.0)


@helper
def _unshift_unordered(block: Fields, table: np.ndarray) -> None:
    chances, expected, line = matrix(block.chances), matrix(block.expected), vector(block.line)
    first, people = table[FIRST_CELL], matrix(block.odds)[table[FIRST_CELL]]
    fill(people, 0.0)
    for c in range(first, first + table[SIZE]):
        for s in range(len(line)):
            people[s] += expected[c, s]
    for a in range(table[SIZE]):
        for s in range(len(line)):
            line[s] = expected[first + a, s] - people[s] * chances[first + a, s]
        # The first answer has no shift.
        place, sign = max(a - 1, 0), min(a, 1)
        _add_slopes(block, table[FIRST_ANSWER] + a, table[SLOT] + place, table[CONTEXT] + place, sign)


@helper
def _hand_back(block: Fields, k: int, item: np.ndarray) -> None:
    """From the slopes in one class's origins to those in the logs of its probabilities."""
    base, origin_slopes, places = matrix(block.base)[k], matrix(block.origin_slopes), index_matrix(block.places)[k]
    at_most, above, cotangents = matrix(block.at_most)[k], matrix(block.above)[k], vector(block.cotangents)
    n_nodes, first = origin_slopes.shape[1] // len(matrix(block.base)), item[FIRST_ANSWER]
    end = first + item[SIZE]
    for a in range(first, end - item[IS_ORDERED]):
        slope = 0.0
        for s in range(k * n_nodes, (k + 1) * n_nodes):
            slope += origin_slopes[a, s]
        if item[IS_ORDERED]:
            for b in range(first, end):
                cotangents[places[b]] += slope * (base[b] / at_most[a] if b <= a else -base[b] / above[a])
        else:
            cotangents[places[a]] += slope


@step(RECORD)
def _differentiate(block: Fields) -> float:
    tables, items = index_matrix(block.tables), index_matrix(block.items)
    expected, counts = matrix(block.expected), cube(block.counts)
    if len(counts):
        unpack_counts(block)
        for k in range(expected.shape[1]):
            for c in range(len(expected)):
                expected[c, k] += counts[k // LANES, c, k % LANES]
    fill(matrix(block.origin_slopes), 0.0)
    for at in range(len(tables)):
        if tables[at, IS_ORDERED]:
            _unshift_ordered(block, tables[at])
        else:
            _unshift_unordered(block, tables[at])
    for k in range(len(matrix(block.base))):
        for j in range(len(items)):
            _hand_back(block, k, items[j])
    return 0.0


STEPS = Steps(nothing, _prepare, lookup.score, lookup.collect, _differentiate, nothing)
