"""The steps of a fit: maximise, draw, relabel, diagnose, and compute the criteria."""

import functools
import importlib.metadata
import math
import platform
from dataclasses import dataclass

import pandas as pd

import bayesmix
from bayesmix.data.sample import Sample
from bayesmix.data.summary import DataSummary
from bayesmix.errors import DataError
from bayesmix.families.mixture import Mixture
from bayesmix.inference.em import maximise
from bayesmix.inference.posterior import draw_posterior, require_feasible
from bayesmix.inference.settings import Settings
from bayesmix.results import predictive
from bayesmix.results.criteria import likelihood_criteria
from bayesmix.results.diagnostics import diagnose
from bayesmix.results.fit import Fit, Specification
from bayesmix.tasks import single_threaded_blas


@dataclass(frozen=True, eq=False)
class Problem:
    """A model with its data encoded: all that a worker needs to fit it."""

    model: Specification
    mixture: Mixture
    sample: Sample
    summary: DataSummary

    def require_feasible(self, settings: Settings) -> None:
        if self.mixture.n_classes > self.sample.n:
            raise DataError(
                f"{self.mixture.n_classes} classes are more than the {self.sample.n} rows with answers. Use fewer."
            )
        for block in self.mixture.item_blocks:
            block.require_estimable(self.sample.rows)
        require_feasible(self.mixture, self.sample, settings)


def estimate(
    problem: Problem,
    settings: Settings,
    *,
    lengthen: bool = True,
    n_jobs: int | None = None,
    progress: bool = False,
) -> tuple[Fit, predictive.Predictive | None]:
    """The fit, and the pointwise densities that a comparison needs but a fit may not keep."""
    problem.require_feasible(settings)
    model, sample = problem.model, problem.sample

    def label(stage: str) -> str | None:
        return f"{model.label}, {stage}" if progress else None

    with single_threaded_blas():
        best = maximise(
            problem.mixture,
            sample,
            starts=settings.starts,
            seed=settings.seed,
            select_items=model.select_items,
            n_jobs=n_jobs,
            label=label("EM"),
        )
        maximum, draws, optimised = best, None, True
        while True:
            if settings.method != "em":
                stage = settings.method.upper() + " (longer)" * bool(settings.effort)
                draws, maximum, optimised = draw_posterior(best, sample, settings, n_jobs, label(stage))
            diagnostics = diagnose(maximum, sample, draws, optimised)
            longer = settings.longer()
            if diagnostics.converged or not lengthen or longer is None or not diagnostics.identified:
                break
            settings = longer
        pointwise = None
        if draws is not None:
            pointwise = predictive.predictive(
                best.mixture, sample, draws, diagnostics.relative_ess, settings.seed, n_jobs
            )
        totals = pointwise.totals if pointwise else dict.fromkeys(predictive.COLUMNS, math.nan)
        criteria = pd.Series(likelihood_criteria(maximum, sample) | totals, dtype=float)
    fit = Fit(
        model,
        best.mixture,
        settings,
        maximum.values,
        draws,
        criteria,
        diagnostics,
        problem.summary,
        versions(),
        best.margins,
    )
    return fit, pointwise


@functools.cache
def versions() -> dict[str, str]:
    libraries = {name: importlib.metadata.version(name) for name in ("nutpie", "numba", "numpy")}
    return {"bayesmix": bayesmix.__version__, "Python": platform.python_version(), **libraries}
