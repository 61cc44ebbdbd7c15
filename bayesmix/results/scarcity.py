"""Which coefficients and upper classes rest on a handful of people, counted without their sampling weights."""

from collections.abc import Iterator

import numpy as np

from bayesmix.core.params import UPPER_CLASS, Params
from bayesmix.data.formulas.design import Design
from bayesmix.data.limits import FEWEST_IN_GROUP
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.mixture import Mixture
from bayesmix.results.scoring import score_schools

DIRECT = "direct"
_DRAWS = 25


def scarce_directions(matrix: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Directions x terms: the combinations of coefficients that only a handful of people determine.

    Each of m people who alone have some level, or some combination of levels, has a leverage of at least 1 / m. So
    these are the directions about which the people of lower leverage say nothing.
    """
    leverage = ((matrix @ np.linalg.pinv((matrix.T * counts) @ matrix)) * matrix).sum(axis=1)
    others = matrix[leverage < 1 / (FEWEST_IN_GROUP - 1) - 1e-9]
    strengths, directions = np.linalg.eigh(others.T @ others)
    return directions.T[strengths < 1e-9 * len(matrix)]


def are_scarce(rows: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Whether each of these combinations of the terms has a part in one of the `scarce_directions`."""
    return (np.abs(rows @ directions.T) > 1e-6 * np.linalg.norm(rows, axis=1, keepdims=True)).any(axis=1)


def are_scarce_terms(design: Design, directions: np.ndarray) -> np.ndarray:
    """The same for each term's coefficient on the user's scale."""
    return are_scarce(design.unscale(np.eye(len(design.terms))).T, directions)


def scarce_terms(mixture: Mixture, sample: Sample) -> list[tuple[str, str]]:
    """Each scarce term of a model, after what it predicts: a latent variable's dimension, or else `DIRECT`."""
    found = []
    for subject, design, matrix, used in _regressions(mixture, sample.rows):
        # Someone who is there at several waves counts once.
        n_waves = len(np.unique(sample.rows.wave[used].sum(axis=1)))
        is_scarce = are_scarce_terms(design, scarce_directions(matrix[used], sample.counts[used] / n_waves))
        found += [(subject, term) for term, scarce in zip(design.terms, is_scarce) if scarce]
    return list(dict.fromkeys(found))


def _regressions(mixture: Mixture, rows: Rows) -> Iterator[tuple[str, Design, np.ndarray, np.ndarray]]:
    """For each set of slopes: what it predicts, its design and matrix, and the rows that inform it."""
    for logit in mixture.structure.logits:
        matrix = rows.upper_design if logit.latent.dim == UPPER_CLASS else rows.design
        is_drawn = np.isin(rows.wave.sum(axis=1), range(rows.n_waves)[logit.latent.waves])
        slope_of = mixture.structure.background(rows).cells(logit.latent.slopes_by).ravel()
        for cell in np.unique(slope_of[is_drawn]):
            yield logit.latent.dim, logit.design, matrix, is_drawn & (slope_of == cell)
    codebook, start = mixture.codebook, 0
    if codebook.visits:
        return
    for item, design in codebook.direct:
        end = start + len(design.terms) - 1
        if item in codebook.copies:
            has_answer = rows.observed[:, codebook.names.index(item)]
        else:
            has_answer = codebook.fold(rows).observed[:, codebook.whole.names.index(item)]
        yield DIRECT, design, np.column_stack([np.ones(len(rows)), rows.direct[:, start:end]]), has_answer
        start = end


def upper_sizes(mixture: Mixture, sample: Sample, params: Params) -> list[list[float]]:
    """Groups x upper classes of the expected number of people. An upper class's share is one of schools."""
    if mixture.structure.n_upper == 1:
        return []
    rows, group = sample.rows, sample.rows.group.sum(axis=1)
    memberships = score_schools(mixture, params.spread_out(_DRAWS), rows)[:, 0]
    sizes = np.zeros((group.max() + 1, mixture.structure.n_upper))
    np.add.at(sizes, group, memberships[rows.unit_of] / rows.n_waves)
    return sizes.tolist()
