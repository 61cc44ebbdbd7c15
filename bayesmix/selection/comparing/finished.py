"""A fit that the user has made already, as a candidate in a comparison. It is never fitted again."""

import dataclasses
import math

import numpy as np
import pandas as pd

from bayesmix.data.people.sample import Sample
from bayesmix.models import Model
from bayesmix.results import rows
from bayesmix.results.fit import Fit
from bayesmix.results.predictive import COLUMNS, Predictive, predictive
from bayesmix.results.source import fitted_sample
from bayesmix.selection.comparing.candidates import Candidate, Stage


def as_candidate(fit: Fit, frame: pd.DataFrame, n_jobs: int | None) -> Candidate:
    """The table is refused unless it is the one that was fitted."""
    assert isinstance(fit.model, Model)
    sample, pointwise = fitted_sample(fit, frame), None
    if not fit.has_built_likelihood:
        sample, pointwise = _from_log_joint(fit, frame, sample)
    elif fit.draws:
        pointwise = predictive(fit.mixture, sample, fit.draws, fit.diagnostics.relative_ess, fit.settings.seed, n_jobs)
    # Preparing it again gives even an old file's fit the digest by which models are seen to be of the same data.
    problem = fit.model.prepare(frame, **rows.sources_of(fit.data_summary))
    problem = dataclasses.replace(problem, mixture=fit.mixture, sample=sample)
    return Candidate(fit.model, problem, fit, pointwise, stage=Stage.FULL, is_finished=True)


def _from_log_joint(fit: Fit, frame: pd.DataFrame, sample: Sample) -> tuple[Sample, Predictive]:
    """People with the same answers may differ under a user's own likelihood, so each row is a pattern of its own."""
    encoded, weights = fit.encode(frame)
    people, positions = rows.as_people(encoded, weights)
    loo, waic = fit.fitted_people(people).pointwise(fit.diagnostics.relative_ess)[:2]
    if math.isnan(fit.criteria["loo"]):
        raise ValueError(f"{fit.label} has no LOO or WAIC to be compared by. {' '.join(fit.caveats)}")
    if not encoded.are_nested:
        used, row_of = weights.counts > 0, np.unique(positions, return_inverse=True)[1]
        counts = weights.counts[used]
        sample = Sample(encoded[used], counts, counts, counts, np.where(used, used.cumsum() - 1, -1), weights)
        loo, waic = (np.bincount(row_of, densities) / np.bincount(row_of) for densities in (loo, waic))
    return sample, Predictive(loo, waic, {name: fit.criteria[name] for name in COLUMNS})
