"""The best model without classes, as a fit of the user's data. Few ask for it, so it is fitted when one does."""

import dataclasses
from functools import cached_property

from bayesmix.fitting.pipeline import estimate
from bayesmix.fitting.problem import Problem
from bayesmix.inference.settings import Settings
from bayesmix.progress import showing_progress
from bayesmix.results.fit import Fit

# One class has no labels to swap, and few local maxima.
_STARTS = 2


@dataclasses.dataclass(frozen=True, eq=False)
class UnfittedRival:
    problem: Problem
    seed: int
    level: float
    n_jobs: int | None
    progress: bool

    @cached_property
    def fit(self) -> Fit:
        settings = Settings(self.seed, "em", starts=_STARTS)
        with showing_progress(self.progress):
            return estimate(self.problem, settings, n_jobs=self.n_jobs, progress=False)[0].at_level(self.level)
