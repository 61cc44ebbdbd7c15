"""Which classes an analysis was made from, and which table a fit was, in forms that outlast saving and loading."""

import hashlib
import math
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from bayesmix.data.frames import Table, as_frame
from bayesmix.data.people.digest import digest_of
from bayesmix.data.people.sample import Sample
from bayesmix.errors import DataError
from bayesmix.inference.draws import total_log_likelihoods
from bayesmix.inference.em import SAME_OPTIMUM
from bayesmix.results.fit import Fit
from bayesmix.results.tables import LEVEL, require_level


@dataclass(frozen=True, eq=False)
class Source:
    """`digest` is that of a fit's estimates, and None for bare labels. `classes` are as they were named then."""

    description: str
    digest: str | None
    classes: pd.Index

    @classmethod
    def of_fit(cls, fit: Fit) -> Self:
        # Estimates are saved to the last bit, and depend on the data, the model and the method alike.
        hashed = hashlib.sha256(repr(list(map(str, fit.mixture.codebook.names))).encode())
        hashed.update(fit.params.packed.astype("<f8").tobytes())
        digest = hashed.hexdigest()
        facts = f"N = {fit.data_summary.n:,}, seed {fit.settings.seed}, estimates {digest[:8]}"
        return cls(f"{fit.label} by {fit.method.upper()} ({facts})", digest, fit.classes)

    @classmethod
    def of_labels(cls, origin: Any, classes: pd.Index) -> Self:
        place = f"column {origin!r}" if isinstance(origin, str | int) else f"a {type(origin).__name__}"
        return cls(f"the labels in {place}", None, classes)


def require_fit(caller: str, given: object) -> None:
    if not isinstance(given, Fit):
        raise TypeError(
            f"{caller} needs a fit, not this {type(given).__name__}. Use model.fit(data), or the .best of a comparison."
        )


def chosen_level(level: float | None, *sources: object) -> float:
    """The level of intervals that was given, or else that of the first fit among the sources."""
    if level is None:
        return next((source.level for source in sources if isinstance(source, Fit)), LEVEL)
    require_level(level)
    return level


def fitted_sample(fit: Fit, data: Table) -> Sample:
    """The patterns of `data`, which is refused unless it has, in any order, the people that `fit` was fitted to."""
    frame = as_frame(data)
    rows, weights = fit.encode(frame)
    sample, summary, codebook = Sample.collapse(rows, weights), fit.data_summary, fit.mixture.codebook
    if sample.n != summary.n:
        difference = f"it has {sample.n:,} people, and the fit {summary.n:,}"
    elif summary.digest and summary.digest != digest_of(frame, codebook.whole, codebook.fold(rows), weights):
        difference = "its answers, weights, strata or PSUs are not the same"
    elif not _has_the_likelihood(fit, sample):
        difference = "its log-likelihood is not the fit's, so some column that the model reads is not the same"
    else:
        return sample
    raise DataError(f"data= is not the table that {fit.label} was fitted to: {difference}. Give that table.")


def _has_the_likelihood(fit: Fit, sample: Sample) -> bool:
    """This sees covariates, groups and schools, which a digest leaves out, and needs no digest."""
    if fit.maximum is None:
        return True
    found = total_log_likelihoods(fit.mixture, sample, fit.maximum)[0]
    return math.isclose(found, fit.criteria["loglik"], abs_tol=SAME_OPTIMUM)
