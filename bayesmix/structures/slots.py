"""What the compiled sweeps over linked rows share: the layers as tables of numbers, and the people in their slots.

People with the same history (answers, group and covariates) share a slot, whatever their school. Slots go by in tiles
of one group. Going up gives each slot's likelihood under each upper class; going down hands its weight to the classes
at each wave, and to the parameters. A fan is the edges out of one node.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesmix.core.block import LEDGER_FIELDS, LONGEST_TILE, Workspace, in_tiles, tile_length
from bayesmix.core.params import Layout
from bayesmix.data.people.rows import Rows
from bayesmix.native import (
    Fields,
    aligned_zeros,
    code_cube,
    cube,
    exponentiate_columns,
    fill,
    helper,
    index_matrix,
    index_vector,
    inlined,
    layout,
    matrix,
    step,
    vector,
)
from bayesmix.structures import schools
from bayesmix.structures.layers import Layer
from bayesmix.structures.rule_steps import RULE_FIELDS, STEPS, find_logits, maximise_tables
from bayesmix.structures.rules import Logit

# What `combine` is asked to leave in the ledger, beside each unit's log-likelihood.
NOTHING_MORE, MEMBERSHIPS, STATISTICS = range(3)
# The columns of `layers`, `fans` and `ways`. A layer's nodes are those that it leads to.
FIRST_FAN, END_FAN, FIRST_NODE, END_NODE, WAVE, N_TERMS, GROUP_STRIDE = range(7)
PARENT, FIRST_EDGE, END_EDGE = range(3)
CHILD, CELL = range(2)
# The cell of a stayer's one edge, whose chance is 1 and no parameter.
CERTAIN = -1

FIELDS = (
    f"{RULE_FIELDS} {LEDGER_FIELDS} {schools.FIELDS} layers fans ways tile_groups patterns covariates lines "
    "slot_of slot_logs slot_weights slot_memberships"
)


def graph(layers: Sequence[Layer], variables: Layout) -> dict[str, np.ndarray]:
    """The layers below the schools' as tables of numbers. The first nodes are the upper classes."""
    listed, fans, ways, first_parent = [], list[tuple[int, ...]](), list[tuple[int, int]](), 0
    for layer in layers:
        rule, first_child, first_fan = layer.rule, first_parent + len(layer.children), len(fans)
        for node, is_open in enumerate(layer.is_open):
            fans.append((first_parent + node, len(ways), len(ways) + is_open.sum()))
            for state in np.flatnonzero(is_open):
                cell = variables.places[rule.name].start + (layer.rows[0, node] * rule.n_states + state) * rule.n_terms
                ways.append((first_child + layer.children[node, state], CERTAIN if layer.is_stayer[node] else cell))
        nodes, wave = (first_child, first_child + layer.n_children), -1 if layer.wave is None else layer.wave
        stride = rule.is_allowed.size * rule.n_terms // len(layer.rows) if len(layer.rows) > 1 else 0
        listed.append((first_fan, len(fans), *nodes, wave, rule.n_terms if isinstance(rule, Logit) else 0, stride))
        first_parent = first_child
    return {"layers": np.array(listed), "fans": np.array(fans), "ways": np.array(ways)}


class Tiles(NamedTuple):
    """Each history's `group` and `slot`, and each tile's group."""

    size: int
    group: np.ndarray
    slot: np.ndarray
    tile_groups: np.ndarray

    def shuffled_within(self, sets: np.ndarray) -> np.ndarray:
        """The slots. In order, neighbours would share answers, and each would wait for the other to add to a tally."""
        return self.slot[np.lexsort((np.random.default_rng(0).random(len(sets)), sets))]


def fill_tiles(rows: Rows, longest: int = LONGEST_TILE) -> Tiles:
    """With the histories in their order."""
    group = rows.group[rows.histories[0] * rows.n_waves].sum(axis=1)
    counts = np.bincount(group)
    in_a_group = -(-len(group) // int(np.count_nonzero(counts)))
    size = tile_length(in_a_group, longest)
    n_tiles = -(-counts // size)
    slot = np.arange(len(group)) + ((n_tiles.cumsum() - n_tiles) * size - (counts.cumsum() - counts))[group]
    return Tiles(size, group, slot, np.repeat(np.arange(len(n_tiles)), n_tiles))


def fields(tiles: Tiles, rows: Rows, space: Workspace) -> dict[str, Any]:
    """`patterns` and `covariates` are tiles x columns x slots, with the waves' columns in turn."""
    assert space.ledger is not None
    ledger, (first_people, history_of) = space.ledger, rows.histories
    # A slot that is left over repeats some person, and has no weight.
    people = np.zeros(len(tiles.tile_groups) * tiles.size, int)
    people[tiles.slot] = first_people
    n_upper = len(ledger.upper_memberships)
    return {
        **ledger.fields,
        **schools.fields(rows, n_upper, len(people)),
        "tile_groups": tiles.tile_groups,
        "patterns": in_tiles(rows.by_person(ledger.pattern_of[:, None])[people].astype(np.uint32), tiles.size),
        "covariates": in_tiles(rows.by_person(rows.design)[people], tiles.size),
        "lines": aligned_zeros(3, tiles.size),
        "slot_of": tiles.slot[history_of],
        "slot_logs": aligned_zeros(n_upper, len(people)),
        "slot_weights": aligned_zeros(n_upper, len(people)),
        "slot_memberships": np.zeros((rows.n_waves * len(ledger.memberships), len(people))),
    }


@inlined
def terms_of(block: Fields, b: int, layer: np.ndarray) -> np.ndarray:
    """Terms x slots: a tile's covariates at a layer's wave."""
    return cube(block.covariates)[b, layer[WAVE] * layer[N_TERMS] : (layer[WAVE] + 1) * layer[N_TERMS]]


@helper
def find_odds(block: Fields, b: int, layer: np.ndarray, fan: np.ndarray, odds: np.ndarray) -> None:
    """For a fan with logits: set its edges' rows of `odds`, and leave their totals in the second of the `lines`."""
    ways, lines = index_matrix(block.ways), matrix(block.lines)
    shift = index_vector(block.tile_groups)[b] * layer[GROUP_STRIDE]
    for e in range(fan[FIRST_EDGE], fan[END_EDGE]):
        find_logits(odds[e], vector(block.params)[ways[e, CELL] + shift :], terms_of(block, b, layer), 0)
    exponentiate_columns(odds[fan[FIRST_EDGE] : fan[END_EDGE]], lines[2], lines[1])


@helper
def weigh_people(block: Fields) -> None:
    """Without schools, a slot's weight is that of its people."""
    slot_of, slot_weights = index_vector(block.slot_of), matrix(block.slot_weights)[0]
    fill(slot_weights, 0.0)
    for p in range(len(slot_of)):
        slot_weights[slot_of[p]] += vector(block.weights)[p]


@helper
def add_memberships(block: Fields, w: int) -> None:
    """Add each row's, from those of its slot under upper class `w`."""
    memberships, of_slots = matrix(block.memberships), matrix(block.slot_memberships)
    slot_of, unit_of, upper = index_vector(block.slot_of), index_vector(block.unit_of), matrix(block.upper_memberships)
    n_states, n_waves = len(memberships), code_cube(block.patterns).shape[1]
    for k in range(n_states):
        for t in range(n_waves):
            for p in range(len(slot_of)):
                memberships[k, p * n_waves + t] += upper[w, unit_of[p]] * of_slots[t * n_states + k, slot_of[p]]


@helper
def add_up_units(block: Fields) -> float:
    """The weighted log-likelihood. Schools have theirs already, and people get their slot's."""
    logs, weights, total = vector(block.log_likelihoods), vector(block.weights), 0.0
    if not len(vector(block.within)):
        slot_of, of_slots = index_vector(block.slot_of), matrix(block.slot_logs)[0]
        for p in range(len(slot_of)):
            logs[p] = of_slots[slot_of[p]]
    for u in range(len(weights)):
        total += weights[u] * logs[u]
    return total


@step(layout(FIELDS))
def _maximise(block: Fields) -> float:
    expected, sizes = matrix(block.expected), vector(block.sizes)
    for k in range(len(expected)):
        size = 0.0
        for p in range(expected.shape[1]):
            size += expected[k, p]
        sizes[k] = size
    maximise_tables(block)
    return 0.0


steps = STEPS._replace(maximise=_maximise)
