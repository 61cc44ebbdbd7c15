"""The steps of a fit: maximise, choose the labels, draw, relabel, diagnose, and compute the criteria."""

import contextlib
import dataclasses
import functools
import importlib.metadata
import math
import platform
from typing import Any

import pandas as pd

import bayesmix
from bayesmix.core.priors import Priors
from bayesmix.core.symmetry import largest_first
from bayesmix.data.people.sample import Sample
from bayesmix.engines.engine import Engine
from bayesmix.engines.kernel import Kernel
from bayesmix.fitting.problem import Problem
from bayesmix.inference.climb import Climber
from bayesmix.inference.convergence import LEAST_ESS
from bayesmix.inference.draws import Draws
from bayesmix.inference.em import SAME_OPTIMUM, Maximum, maximise
from bayesmix.inference.identification import unidentified
from bayesmix.inference.origins import Origins, find_origins
from bayesmix.inference.posterior import draw_posterior, is_costly, start_margin
from bayesmix.inference.relabel import Labelling
from bayesmix.inference.settings import DEFAULT_DRAWS, Settings
from bayesmix.inference.soundness import require_classifiable
from bayesmix.inference.standard_errors import probe
from bayesmix.inference.unselected import with_unselected
from bayesmix.mixture import Mixture
from bayesmix.results import predictive
from bayesmix.results.criteria import likelihood_criteria
from bayesmix.results.diagnostics import Diagnostics, diagnose, with_short_run
from bayesmix.results.fit import Fit
from bayesmix.results.specification import Extension
from bayesmix.tasks import single_threaded_blas

_FIRMER = (
    "Under the default prior the chains dissolved a class, because the model has more parameters than people. So it "
    "was fitted with Priors({setting}), which pulls its estimates harder. A simpler model needs no such help."
)


def find_maximum(problem: Problem, settings: Settings, n_jobs: int | None = None, label: str | None = None) -> Maximum:
    selecting = problem.model.select_items and problem.margins is None
    options: dict[str, Any] = {"starts": settings.starts, "seed": settings.seed}
    with single_threaded_blas():
        best = maximise(problem.mixture, problem.sample, **options, select_items=selecting, n_jobs=n_jobs, label=label)
    return best if selecting else dataclasses.replace(best, margins=problem.margins)


def estimate(
    problem: Problem,
    settings: Settings,
    *,
    best: Maximum | None = None,
    engine: Engine | None = None,
    extension: Extension | None = None,
    lengthen: bool = True,
    stop_at_maximum: bool = False,
    short_run_after: Diagnostics | None = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> tuple[Fit, predictive.Predictive | None]:
    """The fit, and the pointwise densities that a comparison needs but a fit may not keep.

    `best` is the maximum, if it is known. A user's own PyMC model comes as its `engine` and `extension`. With
    `stop_at_maximum` the fit is an EM one, which counts as identified if its priors will make the posterior so.
    `short_run_after` has that fit's diagnostics, if the draws will be too few for their own.
    """
    problem.require_feasible(settings)
    uses_priors = settings.method != "em"
    run = _Run(problem, settings, engine, extension, n_jobs, progress, short_run_after)
    if stop_at_maximum:
        run.settings = dataclasses.replace(settings, method="em", engine="kernel", batch_size=None)
    with single_threaded_blas():
        best = run.orient(best or find_maximum(problem, settings, n_jobs, run.label("EM")))
        require_classifiable(best.mixture, problem.sample.rows, best.point)
        if run.settings.method == "em":
            gap = unidentified(best.mixture, problem.sample.rows)
            diagnostics = diagnose(best, problem.sample, None, True, gap, run.origins.doubtful, uses_priors=uses_priors)
            probes = None if uses_priors else probe(best.mixture, problem.sample, best.point, n_jobs)
            return dataclasses.replace(run.fit(best, None, diagnostics, None), probes=probes), None
        maximum, draws, diagnostics = run.sample(best, lengthen)
        pointwise = None
        # Leaving a person out would also have to leave out whatever an extension knows of them.
        if not (extension and extension.involves_people):
            ess, seed = diagnostics.relative_ess, settings.seed
            pointwise = predictive.predictive(
                maximum.mixture, problem.sample, draws, ess, seed, n_jobs, run.label("LOO")
            )
        if maximum.mixture.assumptions.common and not run.is_changed:
            draws = with_unselected(
                draws, maximum.mixture, problem.sample, run.settings, n_jobs, run.label("unselected items")
            )
        return run.fit(maximum, draws, diagnostics, pointwise), pointwise


@dataclasses.dataclass
class _Run:
    """One fit in the making. Its problem gets firmer priors, and its settings a longer run, where those are needed."""

    problem: Problem
    settings: Settings
    engine: Engine | None
    extension: Extension | None
    n_jobs: int | None
    progress: bool
    short_run_after: Diagnostics | None
    origins: Origins = Origins([])

    @property
    def is_changed(self) -> bool:
        return bool(self.extension and self.extension.changes)

    def label(self, stage: str) -> str | None:
        return f"{self.problem.model.label}, {stage}" if self.progress else None

    def orient(self, best: Maximum) -> Maximum:
        """Find where chains start, and return the maximum under the labels that the priors prefer."""
        mixture, sample = best.mixture, self.problem.sample
        priors_label = (mixture.kinds != mixture.likelihood_kinds).any()
        if self.settings.method == "em" and not priors_label:
            return best
        self.engine = self.engine or make_engine(self.settings.engine, mixture, sample)
        self.engine.orient(best.point)
        self.origins = find_origins(self.engine, best, sample, start_margin(sample, self.settings))
        return _nearest_maximum(best, sample, self.engine, self.origins) if priors_label else best

    def sample(self, best: Maximum, lengthen: bool) -> tuple[Maximum, Draws, Diagnostics]:
        """The draws, with the maximum under their labels."""
        sample, note = self.problem.sample, {}
        firmer = _firmer_priors(best, sample) if lengthen and not self.extension else []
        assert self.engine is not None
        is_default = self.settings.is_default_nuts
        # A survey's design effects are estimated from the draws, and so need them all.
        is_brief = is_default and is_costly(self.engine) and not sample.is_complex
        self.settings = dataclasses.replace(self.settings, is_brief=is_brief, is_open_ended=is_default and lengthen)
        while True:
            maximum, draws, diagnostics = self._run_once(best)
            needs_restart = lengthen and _needs_restart(diagnostics, draws, self.settings)
            if firmer and diagnostics.degenerate:
                priors, setting = firmer.pop(0)
                self.problem, self.engine = self.problem.with_priors(priors), None
                best = self.orient(dataclasses.replace(best, mixture=self.problem.mixture))
                note = {"firmer prior": _FIRMER.format(setting=setting)}
            elif needs_restart and (longer := self.settings.longer()):
                self.settings = longer
            else:
                return maximum, draws, dataclasses.replace(diagnostics, flags=diagnostics.flags | note)

    def _run_once(self, best: Maximum) -> tuple[Maximum, Draws, Diagnostics]:
        """The same chains go on for as long as more of their draws may be all that is lacking."""
        assert self.engine is not None
        sample, method = self.problem.sample, self.settings.method.upper()
        stage = self.label(f"{method} (longer)" if self.settings.effort else method)
        drawing = self.engine, best.mixture, sample, self.origins.thetas, self.settings, self.n_jobs, stage
        gap = None if self.short_run_after else unidentified(best.mixture, sample.rows)
        with contextlib.closing(draw_posterior(*drawing)) as stops:
            for draws, labels, optimised in stops:
                if not self.is_changed:
                    require_classifiable(best.mixture, sample.rows, draws.params)
                maximum = dataclasses.replace(best, point=labels.align(best.point))
                if self.short_run_after:
                    return maximum, draws, with_short_run(self.short_run_after, maximum, sample, draws)
                diagnostics = diagnose(maximum, sample, draws, optimised, gap, self.origins.doubtful, self.extension)
                times_as_long = self.settings.n_draws / draws.params.batch[1]
                if "divergences" in diagnostics.flags or not _may_yet_converge(diagnostics, times_as_long):
                    break
        return maximum, draws, diagnostics

    def fit(
        self, maximum: Maximum, draws: Draws | None, diagnostics: Diagnostics, pointwise: predictive.Predictive | None
    ) -> Fit:
        mixture, sample = maximum.mixture, self.problem.sample
        criteria = likelihood_criteria(maximum, sample)
        if sample.is_complex:
            criteria["design_effect"] = sample.design_effect
        if self.is_changed:
            kept = ("n_classes", "n", "n_units", "upper_classes")
            criteria = {name: value if name in kept else math.nan for name, value in criteria.items()}
        totals = pointwise.totals if pointwise else dict.fromkeys(predictive.COLUMNS, math.nan)
        fit = Fit(
            self.problem.model,
            mixture,
            self.settings,
            None if self.is_changed else maximum.point,
            draws,
            pd.Series(criteria | totals, dtype=float),
            diagnostics,
            self.problem.summary,
            versions(self.settings.engine == "pymc" or not mixture.is_compiled),
            maximum.margins,
            extension=self.extension,
        )
        flags = {flag: fit.noun(sentence) for flag, sentence in diagnostics.flags.items()}
        fit = dataclasses.replace(fit, diagnostics=dataclasses.replace(diagnostics, flags=flags))
        known = mixture.codebook.known
        names = known.class_names(mixture.n_classes) if known else None
        return fit.named(names) if names else fit


def _is_unfinished(diagnostics: Diagnostics) -> bool:
    """No run is long enough if classes have no match between groups or waves, since their labels then stay open."""
    return not diagnostics.converged and diagnostics.identified and "unlike classes" not in diagnostics.flags


def _may_yet_converge(diagnostics: Diagnostics, times_as_long: float) -> bool:
    """A small effective sample size is itself imprecise, so it gets the benefit of a factor of two."""
    return _is_unfinished(diagnostics) and 2 * times_as_long * diagnostics.ess_bulk >= LEAST_ESS


def _needs_restart(diagnostics: Diagnostics, draws: Draws, settings: Settings) -> bool:
    """Whether new chains, longer and with smaller steps, might do what these have not."""
    if not _is_unfinished(diagnostics):
        return False
    if settings.method != "nuts" or "divergences" in diagnostics.flags:
        return True
    if settings.effort:
        return _may_yet_converge(diagnostics, times_as_long=2)
    # A first run that was given up at the usual length may have been unlucky.
    return draws.params.batch[1] <= DEFAULT_DRAWS


def _firmer_priors(best: Maximum, sample: Sample) -> list[tuple[Priors, str]]:
    """Only for a sound solution with more parameters than people, where the prior decides whether classes survive."""
    if best.mixture.n_params <= sample.n or best.mixture.is_degenerate(best.point, sample.n):
        return []
    return [firmer for family in best.mixture.families for firmer in family.firmer_priors()]


def make_engine(name: str, mixture: Mixture, sample: Sample) -> Engine:
    if name == "kernel":
        return Kernel(mixture, sample.rows, sample.weights)
    from bayesmix.definition import define
    from bayesmix.engines.pymc_model import ModelEngine

    model = define(mixture, sample.rows, sample.weights)
    return ModelEngine(mixture, model, model.observed_RVs[0])


def _nearest_maximum(best: Maximum, sample: Sample, engine: Engine, origins: Origins) -> Maximum:
    """Of the equal maxima, which differ in their labels or lie along a ridge, the one nearest the posterior's mode."""
    mixture, mode = best.mixture, engine.constrain(origins.thetas[0])
    climber = Climber(mixture, sample)
    solution = climber.climb(mode)
    point = Labelling(mixture, sample, mode).align(best.point)
    if not solution.degenerate and abs(solution.objective + climber.kernel.log_unit - best.loglik) < SAME_OPTIMUM / 10:
        point = solution.point
    point = point.permuted(largest_first(point["share"], mixture.kinds))
    mixture.structure.complete(point, sample)
    return dataclasses.replace(best, point=point)


@functools.cache
def versions(with_pymc: bool = False) -> dict[str, str]:
    names = ["nutpie", "numba", "numpy"]
    if with_pymc:
        names += ["pymc", "pytensor"]
    libraries = {name: importlib.metadata.version(name) for name in names}
    return {"bayesmix": bayesmix.__version__, "Python": platform.python_version(), **libraries}
