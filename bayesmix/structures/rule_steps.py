"""The compiled steps of the rules' parameters, whatever pass goes through the rows.

That pass leaves in `cotangents` the expected count of each table's cell, and the slope in each coefficient.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesmix.core.block import SHARED_FIELDS, Steps, nothing_at
from bayesmix.core.params import Layout
from bayesmix.core.simplex import draw_dirichlet, from_sticks, normalise, stick_gradient
from bayesmix.native import Fields, fill, helper, index_matrix, index_vector, inlined, layout, step, vector
from bayesmix.structures.rules import Logit, Table

# Vector v of probabilities has `cells[edges[v] : edges[v + 1]]`. `concentration` and `logs` go by cell. Each row of
# `links` has a coefficient and a coordinate, which `link_weights` join. `sizes` are the classes' expected ones.
RULE_FIELDS = f"{SHARED_FIELDS} cells edges concentration logs links link_weights prior_sd sizes share"
_RECORD = layout(RULE_FIELDS)


def rule_constants(
    tables: Sequence[Table], logits: Sequence[Logit], variables: Layout, prior_sd: float
) -> dict[str, Any]:
    """The tables' coordinates come first, then the logits'. A structure's variables are the first of a mixture's."""
    vectors = [variables.places[table.name].start + cells for table in tables for cells in table.vectors]
    concentration = np.zeros(variables.size)
    for table in tables:
        concentration[variables.places[table.name]] = table.concentrations
    links, weights, n_used = [np.empty((0, 2), int)], [np.empty(0)], sum(table.n_params for table in tables)
    for logit in logits:
        cells, coordinates, entries = logit.from_coordinates
        links.append(np.column_stack([variables.places[logit.name].start + cells, n_used + coordinates]))
        weights.append(entries)
        n_used += logit.n_params
    return {
        "cells": np.concatenate([np.empty(0, int), *vectors]),
        "edges": np.cumsum([0, *map(len, vectors)]),
        "concentration": concentration,
        "links": np.concatenate(links),
        "link_weights": np.concatenate(weights),
        "prior_sd": np.array([prior_sd]),
    }


@inlined
def _n_vectors(block: Fields) -> int:
    return len(index_vector(block.edges)) - 1


@inlined
def _cells(block: Fields, v: int) -> np.ndarray:
    return index_vector(block.cells)[index_vector(block.edges)[v] : index_vector(block.edges)[v + 1]]


@step(_RECORD)
def _constrain(block: Fields) -> float:
    params, theta, links = vector(block.params), vector(block.theta), index_matrix(block.links)
    fill(params[: len(vector(block.logs))], 0.0)
    for v in range(_n_vectors(block)):
        from_sticks(theta, index_vector(block.edges)[v] - v, params, _cells(block, v), 1.0)
    for link in range(len(links)):
        params[links[link, 0]] += vector(block.link_weights)[link] * theta[links[link, 1]]
    return 0.0


@step(_RECORD)
def _prepare(block: Fields) -> float:
    params, counts, logs = vector(block.params), vector(block.cotangents), vector(block.logs)
    fill(counts[: len(logs)], 0.0)
    fill(vector(block.sizes), 0.0)
    for cell in index_vector(block.cells):
        logs[cell] = np.log(params[cell])
        # An extrapolated step of EM that leaves the simplex must fail, even where no log is used.
        counts[cell] = 0.0 if params[cell] >= 0 else np.nan
    return 0.0


@helper
def _add_concentrations(block: Fields) -> float:
    """Add them to the counts, and return the tables' log prior."""
    log_prior = 0.0
    for cell in index_vector(block.cells):
        concentration = vector(block.prior_weight)[0] * vector(block.concentration)[cell]
        vector(block.cotangents)[cell] += concentration
        log_prior += concentration * vector(block.logs)[cell]
    return log_prior


@step(_RECORD)
def _differentiate(block: Fields) -> float:
    theta, gradient, cotangents = vector(block.theta), vector(block.gradient), vector(block.cotangents)
    log_prior, links = _add_concentrations(block), index_matrix(block.links)
    for v in range(_n_vectors(block)):
        stick_gradient(vector(block.params), cotangents, _cells(block, v), gradient, index_vector(block.edges)[v] - v)
    precision = vector(block.prior_weight)[0] / vector(block.prior_sd)[0] ** 2
    for at in range(len(index_vector(block.cells)) - _n_vectors(block), len(theta)):
        log_prior -= 0.5 * precision * theta[at] ** 2
        gradient[at] = -precision * theta[at]
    for link in range(len(links)):
        gradient[links[link, 1]] += vector(block.link_weights)[link] * cotangents[links[link, 0]]
    return log_prior


# As a helper, it would be compiled for one record and reused for a longer one, of which numba warns.
@inlined
def maximise_tables(block: Fields) -> None:
    """It also keeps `share` current, by which the search for the maximum judges a solution."""
    sizes, n_rows = vector(block.sizes), 0.0
    for size in sizes:
        n_rows += size
    for k in range(len(sizes)):
        vector(block.share)[k] = sizes[k] / n_rows
    for v in range(_n_vectors(block)):
        normalise(vector(block.cotangents), vector(block.params), _cells(block, v), 1.0)


@step(_RECORD)
def draw_tables(block: Fields) -> float:
    _add_concentrations(block)
    for v in range(_n_vectors(block)):
        draw_dirichlet(vector(block.cotangents), vector(block.params), _cells(block, v), 1.0)
    return 0.0


@helper
def find_logits(logits: np.ndarray, coefficients: np.ndarray, covariates: np.ndarray, start: int) -> None:
    """One state's, from the terms x people of `covariates`, beginning with person `start`."""
    fill(logits, coefficients[0])
    for p in range(1, len(covariates)):
        coefficient, term = coefficients[p], covariates[p, start:]
        for i in range(len(logits)):
            logits[i] += coefficient * term[i]


@helper
def add_slopes(slopes: np.ndarray, residuals: np.ndarray, covariates: np.ndarray, start: int) -> None:
    """`residuals` are the people's weights in one state, less what the logits expect."""
    for p in range(len(covariates)):
        slope, term = 0.0, covariates[p, start:]
        for i in range(len(residuals)):
            slope += residuals[i] * term[i]
        slopes[p] += slope


# Each pass adds its own `maximise`.
STEPS = Steps(_constrain, _prepare, nothing_at, nothing_at, _differentiate, nothing_at)
