"""The compiled steps from the traits' parameters to each slot's shift in each state, and back."""

import math

from bayesmix.core.block import SHARED_FIELDS, Steps, nothing, nothing_at
from bayesmix.native import Fields, fill, helper, layout, matrix, step, vector

# Each parameter has its slope beside it, and stands in a spare array if the model lacks it. `normals` is nodes x
# traits, and `bent` the same after any skew. `styles` has each node's response style. `values` is traits x states.
PARAMETERS = ("loadings", "root", "places", "skew", "style")
RECORD = layout(
    f"{SHARED_FIELDS} {' '.join(f'{name} {name}_slopes' for name in PARAMETERS)} normals styles bent values "
    "value_slopes by_state state_slopes stretches stretch_slopes"
)


@helper
def bend(z: float, skew: float) -> tuple[float, float]:
    """(exp(skew z) - 1) / skew, and its slope in the skew."""
    x = skew * z
    if abs(x) < 1e-4:
        return z * (1 + x / 2 + x * x / 6), z * z * (1 / 2 + x / 3 + x * x / 8)
    return math.expm1(x) / skew, (x * math.exp(x) - math.expm1(x)) / (skew * skew)


@step(RECORD)
def _prepare(block: Fields) -> float:
    loadings, root, normals = matrix(block.loadings), matrix(block.root), matrix(block.normals)
    bent, values, by_state = matrix(block.bent), matrix(block.values), matrix(block.by_state)
    n_nodes, n_traits = normals.shape
    for q in range(n_nodes):
        bent[q, 0] = bend(normals[q, 0], vector(block.skew)[0])[0]
        stretch = math.exp(vector(block.style)[0] * vector(block.styles)[q])
        for k in range(len(vector(block.places))):
            vector(block.stretches)[k * n_nodes + q] = stretch
            for d in range(n_traits):
                value = vector(block.places)[k]
                for e in range(d + 1):
                    value += root[d, e] * bent[q, e]
                values[d, k * n_nodes + q] = value
    fill(by_state, 0.0)
    for slot in range(len(by_state)):
        for d in range(n_traits):
            loading = loadings[slot, d]
            for s in range(by_state.shape[1]):
                by_state[slot, s] += loading * values[d, s]
    fill(matrix(block.state_slopes), 0.0)
    fill(vector(block.stretch_slopes), 0.0)
    return 0.0


@step(RECORD)
def _differentiate(block: Fields) -> float:
    loadings, root, normals = matrix(block.loadings), matrix(block.root), matrix(block.normals)
    values, value_slopes, state_slopes = matrix(block.values), matrix(block.value_slopes), matrix(block.state_slopes)
    n_nodes, n_traits = normals.shape
    fill(value_slopes, 0.0)
    for slot in range(len(loadings)):
        for d in range(n_traits):
            loading, slope = loadings[slot, d], 0.0
            for s in range(values.shape[1]):
                slope += state_slopes[slot, s] * values[d, s]
                value_slopes[d, s] += state_slopes[slot, s] * loading
            matrix(block.loadings_slopes)[slot, d] += slope
    for q in range(n_nodes):
        in_skew = bend(normals[q, 0], vector(block.skew)[0])[1]
        for k in range(len(vector(block.places))):
            s = k * n_nodes + q
            in_style = vector(block.stretches)[s] * vector(block.styles)[q]
            vector(block.style_slopes)[0] += vector(block.stretch_slopes)[s] * in_style
            for d in range(n_traits):
                vector(block.places_slopes)[k] += value_slopes[d, s]
                vector(block.skew_slopes)[0] += value_slopes[d, s] * root[d, 0] * in_skew
                for e in range(d + 1):
                    matrix(block.root_slopes)[d, e] += value_slopes[d, s] * matrix(block.bent)[q, e]
    return 0.0


STEPS = Steps(nothing, _prepare, nothing_at, nothing_at, _differentiate, nothing)
