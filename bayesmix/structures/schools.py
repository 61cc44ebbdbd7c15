"""The top of the compiled sweep: each school's upper class, from its people's likelihoods under each (Vermunt 2003)."""

from typing import Any

import numpy as np

from bayesmix.data.people.rows import Rows
from bayesmix.native import (
    LANES,
    Fields,
    add_to_lanes,
    aligned_zeros,
    cube,
    fill,
    helper,
    in_all_lanes,
    index_vector,
    lanes_at,
    matrix,
    softmax_columns,
    times,
    vector,
)
from bayesmix.structures.rule_steps import add_slopes, find_logits

# `unit_of` and `within` go by person; `within` is empty without schools. `school_covariates` is terms x schools.
# Upper class w is at [w // LANES, :, w % LANES] of `by_slot` and `by_school`. The upper rule's cells are the first.
FIELDS = "unit_of within school_covariates school_chances school_line by_slot by_school"


def fields(rows: Rows, n_upper: int, n_slots: int) -> dict[str, Any]:
    unit_of, n_bands = rows.unit_of[:: rows.n_waves], -(-n_upper // LANES)
    n_schools = unit_of.max() + 1 if rows.are_nested else 0
    covariates = np.zeros((rows.upper_design.shape[1], n_schools))
    if rows.are_nested:
        covariates[:, rows.unit_of] = rows.upper_design.T
    return {
        "unit_of": np.ascontiguousarray(unit_of),
        "within": rows.within[:: rows.n_waves].flatten(),
        "school_covariates": covariates,
        "school_chances": aligned_zeros(n_upper, n_schools),
        "school_line": aligned_zeros(n_schools),
        "by_slot": aligned_zeros(n_bands, n_slots if rows.are_nested else 0, LANES),
        "by_school": aligned_zeros(n_bands, n_schools, LANES),
    }


@helper
def _add_up(
    targets: np.ndarray, target_of: np.ndarray, sources: np.ndarray, source_of: np.ndarray, weights: np.ndarray
) -> None:
    fill(targets, 0.0)
    for band in range(len(targets)):
        band_targets, band_sources = targets[band], sources[band]
        for p in range(len(weights)):
            add_to_lanes(
                band_targets, target_of[p], times(lanes_at(band_sources, source_of[p]), in_all_lanes(weights[p]))
            )


@helper
def classify(block: Fields) -> None:
    """From `slot_logs`, leave each school's log-likelihood and its memberships."""
    upper, slot_logs, covariates = (
        matrix(block.upper_memberships),
        matrix(block.slot_logs),
        matrix(block.school_covariates),
    )
    by_slot, by_school, chances = cube(block.by_slot), cube(block.by_school), matrix(block.school_chances)
    log_totals = vector(block.log_likelihoods)
    for w in range(len(upper)):
        lanes = by_slot[w // LANES]
        for slot in range(slot_logs.shape[1]):
            lanes[slot, w % LANES] = slot_logs[w, slot]
    _add_up(by_school, index_vector(block.unit_of), by_slot, index_vector(block.slot_of), vector(block.within))
    fill(log_totals, 0.0)
    for w in range(len(upper)):
        if len(covariates):
            find_logits(chances[w], vector(block.params)[w * len(covariates) :], covariates, 0)
        else:
            fill(chances[w], vector(block.logs)[w])
        for u in range(upper.shape[1]):
            upper[w, u] = by_school[w // LANES, u, w % LANES] + chances[w, u]
    if len(covariates):
        softmax_columns(chances, log_totals, vector(block.school_line))
    for w in range(len(upper)):
        for u in range(upper.shape[1]):
            upper[w, u] -= log_totals[u]
    softmax_columns(upper, log_totals, vector(block.school_line))


@helper
def hand_down(block: Fields) -> None:
    """Give the schools' weights to the upper rule's parameters, and to `slot_weights`."""
    upper, slot_weights, weights = matrix(block.upper_memberships), matrix(block.slot_weights), vector(block.weights)
    by_slot, by_school, residuals = cube(block.by_slot), cube(block.by_school), vector(block.school_line)
    covariates, chances = matrix(block.school_covariates), matrix(block.school_chances)
    for w in range(len(upper)):
        count = 0.0
        for u in range(len(weights)):
            by_school[w // LANES, u, w % LANES] = weights[u] * upper[w, u]
            count += weights[u] * upper[w, u]
        if len(covariates):
            for u in range(len(weights)):
                residuals[u] = weights[u] * (upper[w, u] - chances[w, u])
            add_slopes(vector(block.cotangents)[w * len(covariates) :], residuals, covariates, 0)
        else:
            vector(block.cotangents)[w] += count
    _add_up(by_slot, index_vector(block.slot_of), by_school, index_vector(block.unit_of), vector(block.within))
    for w in range(len(upper)):
        lanes = by_slot[w // LANES]
        for slot in range(slot_weights.shape[1]):
            slot_weights[w, slot] = lanes[slot, w % LANES]
