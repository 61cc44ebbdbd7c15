"""Where the data leave a structure's parameters open, or without a limit."""

import math
from collections.abc import Sequence

import numpy as np

from bayesmix.core.params import GROUP, MOBILITY, STEP, WAVE, Params
from bayesmix.data.people.rows import Rows
from bayesmix.errors import DataError, listing
from bayesmix.structures.layers import Background
from bayesmix.structures.rules import Logit, Rule

# Log odds, for a predictor's standard deviation or between an indicator's two values, that take separation to reach.
_SEPARATED = 10.0


def separation(logits: Sequence[Logit], point: Params) -> list[str]:
    separated: dict[str, None] = {}
    for logit in logits:
        spans = np.ptp(point[logit.name], axis=-2).reshape(-1, logit.n_terms).max(axis=0)
        spans = np.where(logit.design.is_indicator, spans / logit.design.scale, spans)
        separated |= dict.fromkeys(term for term, span in zip(logit.design.terms[1:], spans[1:]) if span > _SEPARATED)
    if not separated:
        return []
    return [
        f"Separation: a class or a move follows almost perfectly from {listing(separated)}, so the data set no limit "
        "on some coefficients. Maximum likelihood gives those no size, and in a posterior their size is the prior's."
    ]


def too_few_schools(rows: Rows, n_upper: int, n_classes: int) -> str | None:
    # A mixture of multinomials needs three trials, and as many possible tallies as it has parameters.
    sizes = np.bincount(rows.unit_of) // rows.n_waves
    if n_upper > len(sizes):
        return f"it has more upper classes than the {len(sizes)} units in the data"
    n_tallies = math.comb(sizes.max() + n_classes - 1, sizes.max())
    if n_upper > 1 and (sizes.max() < 3 or n_tallies < n_upper * n_classes):
        return f"units of at most {sizes.max()} people cannot tell {n_upper} upper classes apart"
    return None


def require_moves_seen(moves: Rule, rows: Rows) -> None:
    """Items that identify the classes at each wave may still say nothing of the moves between them."""
    if MOBILITY in moves.coords and rows.n_waves < 3:
        raise DataError("It takes three waves to tell a stayer from a mover who happened to stay. Leave out stayers=.")
    if GROUP not in moves.latent.given or not moves.n_params:
        return
    is_seen = (rows.observed.any(axis=1) | (rows.known >= 0).any(axis=1)).reshape(-1, rows.n_waves)
    for g, label in enumerate(moves.coords[GROUP]):
        of_group = is_seen[rows.group[:: rows.n_waves, 0] == g]
        if not (of_group.sum(axis=1) > 1).any():
            raise DataError(
                f"Nobody in the group {label!r} has answers at two waves, so its transitions are unknown. Merge it "
                "with another group, or leave it out."
            )
        if STEP in moves.latent.given and not (is_answered := of_group.any(axis=0)).all():
            raise DataError(
                f"Nobody in the group {label!r} has an answer at wave {moves.coords[WAVE][is_answered.argmin()]}, so "
                "its transitions there are unknown. Use stationary=True, or leave out that wave or groups=."
            )


def open_slopes(logit: Logit, people: Background) -> str | None:
    """Each group and each step has an intercept, so a slope needs its covariate to vary among the people there."""
    latent = logit.latent
    if logit.n_states == 1:
        return None
    terms = people.covariates[:, latent.waves, 1:]
    intercept_of, slope_of = (people.cells(parents)[:, latent.waves] for parents in (latent.given, latent.slopes_by))
    centred = terms.copy()
    for cell in np.unique(intercept_of):
        centred[intercept_of == cell] -= terms[intercept_of == cell].mean(axis=0)
    if all(
        np.linalg.matrix_rank(centred[slope_of == cell], tol=1e-7) == terms.shape[2] for cell in np.unique(slope_of)
    ):
        return None
    where = "within the groups" if GROUP in latent.given else "among the people at a wave"
    return f"{logit.design.formula.lstrip('~ ')} does not vary enough {where} to have its slopes"
