"""The classes' shares among the people with each value of any column.

Each draw of the parameters meets one bootstrap of the people, under whose weights each value's shares are estimated
anew. With known classes and a simple random sample, that is a draw from the shares' Dirichlet posterior.
"""

import numpy as np
import pandas as pd

from bayesmix.data.coding.answers import factorize_answers
from bayesmix.data.frames import Name, column, units
from bayesmix.data.limits import require_at_most
from bayesmix.data.people.weights import RowWeights
from bayesmix.errors import DataError, require_choice, require_count
from bayesmix.inference.bootstrap import bootstrap_weights
from bayesmix.results import tables
from bayesmix.results.membership import Scorer, each_person
from bayesmix.results.rows import columns_by_row

_MOST_VALUES, _LEAST_DRAWS = 2000, 20
# Jeffreys' prior, as people in each class.
_PRIOR_PEOPLE = 0.5
# Newton's last step leaves an error of about the square of this.
_MOST_STEPS, _TOLERANCE = 60, 1e-2


def shares_by(scorer: Scorer, name: Name, correction: str) -> pd.DataFrame:
    require_choice("correction", correction, ("two-step", "none"))
    require_count("draws", scorer.n_draws, _LEAST_DRAWS)
    fit, codebook = scorer.fit, scorer.fit.mixture.codebook
    in_model = [*codebook.columns_read, *codebook.answer_columns, *([codebook.known.name] if codebook.known else [])]
    is_corrected = correction == "two-step" and str(name) not in map(str, in_model)
    if is_corrected:
        fit.require_built_likelihood('Shares by a column outside the model, unless with correction="none",')
    value_of, values = _values(scorer, name)
    weights = fit.encode(scorer.frame)[1]
    # A person's class is drawn for them alone, but all those of one row have the same evidence.
    people = each_person(scorer.rows, (weights.counts > 0) if is_corrected else weights.counts.astype(int))
    counts = weights.counts[people] if is_corrected else np.ones(len(people))
    weights = RowWeights(counts, weights.sampling[people], weights.take(people).survey)
    # A cell is a value at a wave. A wave without answers is no evidence of its class.
    is_counted = (value_of >= 0) & (scorer.rows.observed.any(axis=1) | (not is_corrected))
    wave_of = np.arange(len(value_of)) % codebook.n_waves
    cell_of = np.where(is_counted, value_of * codebook.n_waves + wave_of, -1)[people]
    cells = pd.Series(cell_of).groupby(cell_of).indices
    cells.pop(-1, None)
    if not cells:
        raise DataError(f"Column {name!r} is empty in every row that has a class.")
    bootstrap, taken = _Bootstrap(scorer, people, weights, cell_of), (scorer.used.cumsum() - 1)[people]
    draws = []
    for part in scorer.in_parts(scorer.shuffled(), len(people)):
        if is_corrected:
            evidence = scorer.evidence(part, taken)
        else:
            evidence = 1.0 * (scorer.classes(part, taken)[:, None] == np.arange(len(fit.classes))[:, None])
        resampled = np.array([bootstrap.draw() for _ in part])
        priors = scorer.rng.gamma(_PRIOR_PEOPLE, size=(len(cells), *evidence.shape[:2])) + 1e-9
        found = (
            _likeliest(evidence.take(at, 2), resampled.take(at, 1), prior) for at, prior in zip(cells.values(), priors)
        )
        draws.append(np.stack(list(found), axis=1))
    places, waves = np.divmod(np.repeat(list(cells), len(fit.classes)), codebook.n_waves)
    classes = np.tile(np.arange(len(fit.classes)), len(cells))
    labels = pd.MultiIndex.from_product(list(map(fit.axis, fit.mixture.structure.class_dims)))
    table = labels[waves * len(fit.classes) + classes].to_frame(index=False)
    sizes = np.repeat([round(counts[at].sum()) for at in cells.values()], len(fit.classes))
    table = table.assign(**tables.summarise(np.concatenate(draws), fit.level), n=sizes)
    table.insert(0, f"{name}_value" if name in table else name, pd.Index(values)[places])
    return table


def _values(scorer: Scorer, name: Name) -> tuple[np.ndarray, list]:
    """The value of each row, from 0 and -1 where it is missing, and the values' labels."""
    codebook = scorer.fit.mixture.codebook
    frame = columns_by_row(codebook, scorer.frame, [name])
    codes, labels = units(frame, name) if name == codebook.nested_in else factorize_answers(column(frame, name))
    require_at_most(len(labels), _MOST_VALUES, f"values in column {name!r}", "Cut it into bands, or use covariates.")
    return codes, labels


class _Bootstrap:
    """Random weights for people, who are resampled in their PSUs or schools if they have any."""

    def __init__(self, scorer: Scorer, people: np.ndarray, weights: RowWeights, cell_of: np.ndarray) -> None:
        self._weights, self._rng, self._school_of = weights, scorer.rng, scorer.rows.unit_of[people]
        self._has_psus = bool(weights.survey and weights.survey.psus is not None)
        self._is_alone = np.ones(len(people), bool)
        if self._has_psus or scorer.rows.are_nested:
            clusters = weights.survey.psus if weights.survey and self._has_psus else self._school_of
            # The share of a single school varies only with its own people.
            self._is_alone = pd.Series(clusters).groupby(cell_of).transform("nunique").to_numpy() == 1

    def draw(self) -> np.ndarray:
        weights, rng = self._weights, self._rng
        alone = bootstrap_weights(weights.total, weights.total * weights.sampling, rng)
        if self._is_alone.all():
            return alone
        if self._has_psus:
            return np.where(self._is_alone, alone, weights.spread.resampled(rng))
        together = weights.total * rng.exponential(size=self._school_of.max() + 1)[self._school_of]
        return np.where(self._is_alone, alone, together)


def _likeliest(evidence: np.ndarray, weights: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Draws x classes: the shares that maximise weights @ log(shares @ evidence) + prior @ log(shares), by Newton.

    `evidence` is draws x classes x people. Subtracting the total weight times the shares' sum makes that sum 1.
    """
    total = weights.sum(axis=1, keepdims=True) + prior.sum(axis=1, keepdims=True)
    shares = ((evidence @ weights[..., None])[..., 0] + prior) / total
    for _ in range(_MOST_STEPS):
        memberships = evidence * shares[..., None]
        memberships /= memberships.sum(axis=1, keepdims=True)
        weighted = memberships * weights[:, None]
        # Both are for changes in proportion to the shares.
        slope = weighted.sum(axis=2) + prior - total * shares
        curvature = weighted @ memberships.mT + prior[..., None] * np.eye(shares.shape[1])
        change = np.linalg.solve(curvature, slope[..., None])[..., 0]
        change /= np.maximum(1, -change.min(axis=1, keepdims=True) / 0.9)
        shares = shares * (1 + change)
        if np.abs(change).max() < _TOLERANCE:
            break
    return shares / shares.sum(axis=1, keepdims=True)
