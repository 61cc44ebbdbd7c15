"""The second step of an LTA: logits of the first class and of the moves on predictors."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import orth

from bayesmix.auxiliary.chain import HeldItems, chain_of
from bayesmix.auxiliary.log_odds import Regression, log_odds_table
from bayesmix.auxiliary.logit import FLAT_PRIOR_SD, UNBOUNDED, orthonormaliser
from bayesmix.auxiliary.measurement import FirstStep
from bayesmix.auxiliary.people import People
from bayesmix.auxiliary.pooling import Estimate, normal_draws
from bayesmix.core.params import CLASS, GROUP, NEXT_CLASS, STEP, UPPER_CLASS, WAVE, Params
from bayesmix.core.priors import Priors
from bayesmix.data.coding.known import KnownClasses
from bayesmix.data.formulas.design import Design
from bayesmix.data.people.sample import Sample
from bayesmix.errors import DataError
from bayesmix.results import withheld
from bayesmix.results.fit import Fit
from bayesmix.results.regressions import SUBJECTS
from bayesmix.results.scarcity import are_scarce_terms, scarce_directions
from bayesmix.structures import faults
from bayesmix.structures.layers import go_down
from bayesmix.structures.structure import Structure


@dataclass(frozen=True, eq=False)
class Moves:
    """`is_thin` marks the rows that rest on too few people."""

    table: pd.DataFrame
    tests: pd.DataFrame
    waves: tuple[object, ...]
    is_thin: np.ndarray


def regress_chain(
    fit: Fit,
    frame: pd.DataFrame,
    people: People,
    design: Design,
    matrix: np.ndarray,
    slopes_by: Sequence[str],
    first_step: FirstStep | None,
    rng: np.random.Generator,
    level: float,
) -> tuple[Regression, Moves]:
    """`matrix` has each used person's row at each wave. Without a `first_step`, their classes are taken as known."""
    to_terms = orthonormaliser(matrix, people.weights.total.repeat(people.n_waves))
    chain = _bound(fit, frame, people, design, matrix @ to_terms, slopes_by)
    structure, df = chain.mixture.structure, people.weights.spread.df
    # Each logit's array of standardised coefficients is linear in the coordinates, which become its last axis.
    unit_steps = chain.params(np.eye(len(chain.start)))
    first, later = (np.moveaxis(unit_steps[logit.name] @ to_terms.T, 0, -1) for logit in structure.logits)

    prior_sd = (Priors() if first_step is None else fit.mixture.assumptions.priors).coefficient_sd
    mode = chain.mode(chain.start, prior_sd)
    flat_mode = chain.mode(mode, FLAT_PRIOR_SD)
    flat_axes = chain.axes(flat_mode, FLAT_PRIOR_SD)
    is_loose = _loose_terms([first, later], flat_axes, UNBOUNDED if first_step is None else prior_sd)
    if first_step is None and not is_loose.any():
        mode, prior_sd = flat_mode, FLAT_PRIOR_SD
    axes = chain.axes(mode, prior_sd)
    covariance, point = chain.covariance(mode, axes, prior_sd), chain.params(mode)
    if first_step is None:
        free = Estimate(mode, covariance, df=df)
    else:
        modes = []
        for items in first_step:
            chain.hold(items)
            modes.append(chain.mode(mode, prior_sd, axes))
        # Each draw's error in the items weakens its slopes, so the draws give only the spread.
        free = Estimate.pool(((drawn, covariance) for drawn in modes), len(modes), rng, df).centered(mode)

    draws = normal_draws(mode, covariance, rng, df=df) if free.draws is None else free.draws
    first_rows, sample = first.reshape(-1, len(mode)), chain.sample
    regression = Regression(
        free.mapped(first_rows),
        (draws @ first_rows.T).reshape(len(draws), -1, *first.shape[-3:-1]),
        _parents_shares(structure, chain.params(draws)),
        (chain.kernel.memberships(point) * sample.counts)[:, :: people.n_waves].sum(axis=1),
        is_loose,
        [_no_effect(free, [first, later], terms) for terms in design.predictors.values()],
        tuple(logit.latent for logit in structure.logits),
    )
    tests = [
        {"on": SUBJECTS[dim], "predictor": predictor, **_no_effect(free, [array], terms)}
        for dim, array in ((CLASS, first), (NEXT_CLASS, later))
        if array.any()
        for predictor, terms in design.predictors.items()
    ]
    is_thin = _rare_moves(structure, point, sample) | _scarce_terms(design, matrix, people)
    log_odds, labels, is_move = fit.against_staying(structure.logits[1], np.moveaxis(later, -1, 0))
    contrasts = free.mapped(log_odds.reshape(len(mode), -1).T[is_move])
    table = log_odds_table(contrasts, pd.MultiIndex.from_product(labels)[is_move], level)
    return regression, Moves(table, pd.DataFrame(tests), tuple(fit.axis(WAVE)), is_thin.ravel()[is_move])


def _bound(
    fit: Fit, frame: pd.DataFrame, people: People, design: Design, columns: np.ndarray, slopes_by: Sequence[str]
) -> HeldItems:
    mixture, point = chain_of(fit, design, slopes_by)
    rows = mixture.codebook.changed(design=None).encode(frame)
    covariates = np.zeros((len(rows), columns.shape[1]))
    covariates[people.used.repeat(people.n_waves)] = columns
    rows = dataclasses.replace(rows, design=covariates)
    if people.labels is not None:
        known = KnownClasses("assigned class", tuple(range(1, mixture.n_classes + 1)))
        mixture = dataclasses.replace(mixture, codebook=mixture.codebook.changed(known=known))
        rows = dataclasses.replace(rows, known=people.labels.reshape(-1, 1).astype(np.int8))
    sample = Sample.collapse(rows, people.at_each_wave(people.given.among(people.used)))
    mixture.require_possible(sample.rows)
    for logit in mixture.structure.logits:
        if reason := faults.open_slopes(logit, mixture.structure.background(sample.rows)):
            raise DataError(f"{reason}. Leave the groups out of slopes_by=.")
    return HeldItems(mixture, sample, point)


def _loose_terms(arrays: list[np.ndarray], flat_axes: np.ndarray, limit: float) -> np.ndarray:
    """Which terms the data alone leave with a standard error above `limit`, collinearity aside."""
    mapping = np.concatenate([array.reshape(-1, *array.shape[-2:]) for array in arrays])
    return (np.linalg.norm(mapping @ flat_axes, axis=-1) > limit * np.linalg.norm(mapping, axis=-1)).any(axis=0)


def _no_effect(free: Estimate, arrays: list[np.ndarray], terms: Sequence[int]) -> dict[str, float]:
    """Common slopes stand in the arrays several times, and count once."""
    slopes = np.vstack([array[..., list(terms), :].reshape(-1, len(free.mean)) for array in arrays])
    return free.mapped(orth(slopes.T, rcond=1e-9).T).wald()


def _parents_shares(structure: Structure, draws: Params) -> np.ndarray:
    """Draws x the joint states of the first class's parents."""
    people, n_outer = structure.population_of_groups(), len(structure.rules) - 2
    parts = np.tile(people.weights[:, None], (draws.count, 1, 1))
    for layer in structure.layers[:n_outer]:
        parts = (parts[..., None] * layer.chances(draws, people.background)).reshape(*parts.shape[:2], -1)
    return parts.reshape(draws.count, -1)


def _rare_moves(structure: Structure, point: Params, sample: Sample) -> np.ndarray:
    """For each coefficient of the moves, whether too few people are seen to make its move, or else to stay."""
    logit, people, n_classes = structure.logits[1], structure.background(sample.rows), structure.n_classes
    in_group = np.arange(structure.n_groups)[:, None] == people.group
    counts, is_seen = sample.counts[:: structure.n_waves], sample.rows.by_person(sample.rows.observed.any(1)[:, None])
    chances, by_step = [layer.chances(point, people) for layer in structure.layers], []
    for layer, flow in zip(structure.layers, go_down(structure.layers, chances)):
        if layer.wave:
            is_seen_at_both = np.logical_and(is_seen[:, layer.wave - 1], is_seen[:, layer.wave])
            n_seen_at_both = np.where(is_seen_at_both, counts, 0)
            totals = np.tensordot(in_group * n_seen_at_both, flow, 1)[:, ~layer.is_stayer]
            by_step.append(totals.reshape(len(in_group), -1, n_classes, n_classes))
    moving, dims = np.stack(by_step, axis=2), (GROUP, UPPER_CLASS, STEP, CLASS)

    def are_rare(parents: Sequence[str]) -> np.ndarray:
        pooled = moving.sum(axis=tuple(at for at, dim in enumerate(dims) if dim not in parents), keepdims=True)
        pooled = np.broadcast_to(pooled, moving.shape)
        return withheld.are_few(np.minimum(pooled, np.diagonal(pooled, axis1=-2, axis2=-1)[..., None]))

    is_intercept = np.arange(logit.n_terms) == 0
    return np.where(is_intercept, are_rare(logit.latent.given)[..., None], are_rare(logit.latent.slopes_by)[..., None])


def _scarce_terms(design: Design, matrix: np.ndarray, people: People) -> np.ndarray:
    """The terms that rest on too few people at some wave after the first."""
    later = (matrix[wave :: people.n_waves] for wave in range(1, people.n_waves))
    directions = np.vstack([scarce_directions(rows, people.weights.counts) for rows in later])
    return are_scarce_terms(design, directions)
