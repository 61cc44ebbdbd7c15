"""What the latent variables come to in a population: its shares and moves, overall and by group or upper class."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayesmix.core.latents import Latent
from bayesmix.core.params import CLASS, GROUP, MOBILITY, NEXT_CLASS, STEP, UPPER_CLASS, WAVE, Dims
from bayesmix.structures.layers import Background, Layer, go_down

_OUTER = (GROUP, UPPER_CLASS, MOBILITY)


class Population(NamedTuple):
    """Kinds of people, with each one's part of the people and of the schools. Both sum to 1."""

    background: Background
    weights: np.ndarray
    school_weights: np.ndarray


def summary_dims(latents: Sequence[Latent], sizes: Mapping[str, int]) -> dict[str, Dims]:
    """The summaries of a model with these dimensions, apart from those that are its parameters."""
    by_wave = (WAVE, CLASS) if WAVE in sizes else (CLASS,)
    found: dict[str, Dims] = {"share": (CLASS,)}
    if GROUP in sizes:
        found["group_share"] = (GROUP, *by_wave)
    if UPPER_CLASS in sizes:
        found |= {"upper_share": (UPPER_CLASS,), "composition": (UPPER_CLASS, *by_wave)}
    if MOBILITY in sizes:
        found["mobility_share"] = (MOBILITY,)
    if WAVE in sizes:
        move = (STEP, CLASS, NEXT_CLASS)
        found |= {"wave_share": by_wave, "transition": (*(dim for dim in (GROUP, UPPER_CLASS) if dim in sizes), *move)}
        if any(dim in sizes for dim in _OUTER):
            found["overall_transition"] = move
    tables = {latent.table for latent in latents if latent.formula is None}
    return {name: dims for name, dims in found.items() if name not in tables}


def summarise(
    layers: Sequence[Layer], sizes: Mapping[str, int], params: Any, population: Population, stack: Callable[..., Any]
) -> dict[str, Any]:
    """Every summary, with an axis of length 1 for each dimension that the model lacks. `stack` suits the values."""
    people, outer = population.background, [sizes.get(dim, 1) for dim in _OUTER]
    in_group = (np.arange(outer[0])[:, None] == people.group) * population.weights
    flows, by_wave = go_down(layers, [layer.chances(params, people) for layer in layers]), []
    for layer, flow in zip(layers, flows):
        if layer.wave is not None:
            batch = [flow.shape[axis] for axis in range(flow.ndim - 3)]
            totals = in_group @ flow.reshape((*batch, len(population.weights), layer.children.size))
            by_wave.append(totals.reshape((*batch, *outer, sizes[CLASS] if layer.wave else 1, sizes[CLASS])))
    # Groups x upper classes x mobility x waves x classes.
    shares = stack([flow.sum(axis=-2) for flow in by_wave], axis=-2)
    found = {
        "share": shares.sum(axis=(-5, -4, -3)).mean(axis=-2),
        "wave_share": shares.sum(axis=(-5, -4, -3)),
        "group_share": _normalised(shares.sum(axis=(-4, -3))),
        "composition": _normalised(shares.sum(axis=(-5, -3))),
        "mobility_share": shares[..., 0, :].sum(axis=(-4, -3, -1)),
    }
    if UPPER_CLASS in sizes:
        found["upper_share"] = (flows[0][..., 0, :] * population.school_weights[:, None]).sum(axis=-2)
    if WAVE in sizes:
        moves = stack(by_wave[1:], axis=-3)
        # The first mobility is the movers', or everyone's.
        found["transition"] = _normalised(moves[..., 0, :, :, :])
        found["overall_transition"] = _normalised(moves.sum(axis=(-6, -5, -4)))
    return found


def _normalised(masses: Any) -> Any:
    masses = masses + 1e-300
    return masses / masses.sum(axis=-1, keepdims=True)
