"""The latent variables unrolled over the waves, and the passes through them for arrays and tensors alike.

Each layer draws one variable. It leads from nodes to nodes, a node being a joint state of the variables that later
layers still depend on. Going up sums the states out; going down hands their probabilities on. `sweep.py` and
`sweep_with_traits.py` are the compiled forms.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesmix.core.latents import MOBILITIES, Per
from bayesmix.core.params import CLASS, GROUP, MOBILITY, NEXT_CLASS, NODE, STEP, Dims
from bayesmix.structures.rules import Rule


class Background(NamedTuple):
    """What is known of people before their answers. An array that is the same for all may have just one person."""

    group: np.ndarray
    covariates: np.ndarray  # people x waves x terms
    school_covariates: np.ndarray  # people x terms

    def cells(self, parents: Dims) -> np.ndarray:
        """People x waves, numbered by the states of those parents that are observed."""
        places = {GROUP: self.group[:, None], STEP: np.arange(self.covariates.shape[1])}
        numbers = np.zeros(self.covariates.shape[:2], int)
        for place in (places[parent] for parent in parents if parent in places):
            numbers = numbers * (place.max() + 1) + place
        return numbers


@dataclass(frozen=True, eq=False)
class Layer:
    """`wave` is that of the answers which depend on the state drawn here, if any do."""

    rule: Rule
    wave: int | None
    rows: np.ndarray  # groups x nodes: the rule's row
    children: np.ndarray  # nodes x states: the node that each state leads to
    is_stayer: np.ndarray  # nodes

    @property
    def n_children(self) -> int:
        return int(self.children.max()) + 1

    @cached_property
    def staying(self) -> np.ndarray:
        """Nodes x states: where a stayer's node has its one way on."""
        nodes, states = np.indices(self.children.shape)
        return self.is_stayer[:, None] & (nodes % self.rule.n_states == states)

    @property
    def is_open(self) -> np.ndarray:
        """Nodes x states: the ways on that have any chance."""
        is_allowed = self.rule.is_allowed.reshape(-1, self.rule.n_states)[self.rows[0]]
        return np.where(self.is_stayer[:, None], self.staying, is_allowed)

    def chances(self, params: Any, people: Background) -> Any:
        """... x people x nodes x states."""
        rows = self.rows[people.group] if len(self.rows) > 1 else self.rows
        is_of_school = self.rule.latent.per is Per.SCHOOL
        covariates = people.school_covariates if is_of_school else people.covariates[:, self.wave or 0]
        chances = self.rule.chances(params, rows, covariates)
        if self.is_stayer.any():
            chances = chances * (1.0 - self.is_stayer[:, None]) + self.staying
        return chances


def unroll(rules: Sequence[Rule], sizes: Mapping[str, int], n_waves: int) -> list[Layer]:
    """`sizes` has the length of every dimension. Nodes are numbered as in an array over their variables, in order."""
    turns = [(rule, t) for rule in rules for t in range(n_waves)[rule.latent.waves]]
    layers: list[Layer] = []
    held: Dims = ()
    for turn, (rule, t) in enumerate(turns):
        dim, shape = rule.latent.dim, [sizes[name] for name in held]
        nodes = np.arange(math.prod(shape))
        states = dict(zip(held, np.unravel_index(nodes, shape))) if held else {}
        states |= {GROUP: np.arange(sizes.get(GROUP, 1))[:, None], STEP: np.array(t - 1)}
        rows = np.zeros((1, len(nodes)), int)
        for parent in rule.latent.given:
            rows = rows * sizes[parent] + states[parent]
        is_stayer, kept = np.zeros(len(nodes), bool), nodes
        if dim == NEXT_CLASS:
            # The new class takes the place of the previous one.
            kept = nodes // rule.n_states
            is_stayer |= states.get(MOBILITY, 0) == MOBILITIES.index("stayer")
        else:
            held += (dim,)
        if turn == len(turns) - 1:
            # Only a trait's node still bears on the last wave's answers.
            kept = kept % sizes.get(NODE, 1)
        children = kept[:, None] * rule.n_states + np.arange(rule.n_states)
        layers.append(Layer(rule, t if dim in (CLASS, NEXT_CLASS) else None, rows, children, is_stayer))
    return layers


def go_up(layers: Sequence[Layer], chances: Sequence[Any], evidence: Any) -> tuple[list[Any], Any]:
    """`evidence` is people x waves x classes of P(answers | class), or the same by node and class.

    Returns each layer's people x nodes x states, in proportion to their chance given the node and all later answers,
    and the log-likelihood as people x the first layer's nodes.
    """
    below, log_scale, odds = np.ones((1, layers[-1].n_children)), 0.0, []
    for layer, chance in zip(reversed(layers), reversed(chances)):
        if layer.wave is not None:
            below = below * evidence[:, layer.wave][:, np.arange(layer.n_children) % evidence.shape[-1]]
            total = below.sum(axis=-1, keepdims=True)
            below, log_scale = below / total, log_scale + np.log(total)
        odds.append(chance * below[:, layer.children])
        below = odds[-1].sum(axis=-1)
    return odds[::-1], np.log(below + 1e-300) + log_scale


def go_down(layers: Sequence[Layer], chances: Sequence[Any]) -> list[Any]:
    """Each layer's ... x people x nodes x states: the chance of coming to that node and taking that way."""
    flows = [chances[0]]
    for before, chance in zip(layers, chances[1:]):
        leads_to = 1.0 * (before.children[..., None] == np.arange(before.n_children))
        flows.append(_contract(flows[-1], leads_to)[..., None] * chance)
    return flows


def classes_by_wave(layers: Sequence[Layer], chances: Sequence[Any]) -> list[Any]:
    """For each wave, people (or 1) x classes."""
    return [flow.sum(axis=-2) for layer, flow in zip(layers, go_down(layers, chances)) if layer.wave is not None]


def _contract(flow: Any, leads_to: np.ndarray) -> Any:
    """Sum over the last two axes of `flow` and the first two of `leads_to`."""
    leading = [flow.shape[axis] for axis in range(flow.ndim - 2)]
    return flow.reshape((*leading, leads_to[..., 0].size)) @ leads_to.reshape(-1, leads_to.shape[-1])
