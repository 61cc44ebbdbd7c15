"""The steps of a fit: maximise, choose the labels, draw, relabel, diagnose, and compute the criteria."""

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
from bayesmix.data.sample import Sample
from bayesmix.engines.engine import Engine
from bayesmix.engines.kernel import Kernel
from bayesmix.fitting.problem import Problem
from bayesmix.inference.climb import Climber
from bayesmix.inference.em import SAME_OPTIMUM, Maximum, maximise
from bayesmix.inference.origins import Origins, find_origins
from bayesmix.inference.posterior import draw_posterior, start_margin
from bayesmix.inference.relabel import Witnesses
from bayesmix.inference.settings import Settings
from bayesmix.inference.unselected import with_unselected
from bayesmix.mixture import Mixture
from bayesmix.results import predictive
from bayesmix.results.criteria import likelihood_criteria
from bayesmix.results.diagnostics import diagnose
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
    engine: Engine | None = None,
    extension: Extension | None = None,
    lengthen: bool = True,
    n_jobs: int | None = None,
    progress: bool = False,
) -> tuple[Fit, predictive.Predictive | None]:
    """The fit, and the pointwise densities that a comparison needs but a fit may not keep.

    A user's own PyMC model comes as its `engine` and `extension`.
    """
    problem.require_feasible(settings)
    model, sample = problem.model, problem.sample

    def label(stage: str) -> str | None:
        return f"{model.label}, {stage}" if progress else None

    with single_threaded_blas():
        best = find_maximum(problem, settings, n_jobs, label("EM"))
        mixture, draws, optimised, origins = best.mixture, None, True, Origins([])
        priors_label = (mixture.kinds != mixture.likelihood_kinds).any()
        if settings.method != "em" or priors_label:
            engine = engine or make_engine(settings.engine, mixture, sample)
            engine.orient(best.point)
            origins = find_origins(engine, best, sample, start_margin(sample, settings))
            best = _nearest_maximum(best, sample, engine, origins) if priors_label else best
        maximum, firmer, note = best, _firmer_priors(best, sample) if lengthen and not extension else [], {}
        while True:
            if engine is not None and settings.method != "em":
                stage = label(settings.method.upper() + " (longer)" * bool(settings.effort))
                draws, labels, optimised = draw_posterior(
                    engine, mixture, sample, origins.thetas, settings, n_jobs, stage
                )
                maximum = dataclasses.replace(best, point=labels.align(best.point))
            diagnostics = diagnose(maximum, sample, draws, optimised, origins.doubtful, extension)
            if firmer and draws is not None and diagnostics.degenerate:
                priors, setting = firmer.pop(0)
                problem, note = problem.with_priors(priors), {"firmer prior": _FIRMER.format(setting=setting)}
                model, mixture, best = (
                    problem.model,
                    problem.mixture,
                    dataclasses.replace(best, mixture=problem.mixture),
                )
                engine = make_engine(settings.engine, mixture, sample)
                engine.orient(best.point)
                origins = find_origins(engine, best, sample, start_margin(sample, settings))
                continue
            diagnostics, longer = dataclasses.replace(diagnostics, flags=diagnostics.flags | note), settings.longer()
            if diagnostics.converged or not lengthen or longer is None or not diagnostics.identified:
                break
            settings = longer
        pointwise = None
        # Leaving a person out would also have to leave out whatever an extension knows of them.
        if draws is not None and not (extension and extension.involves_people):
            pointwise = predictive.predictive(mixture, sample, draws, diagnostics.relative_ess, settings.seed, n_jobs)
        totals = pointwise.totals if pointwise else dict.fromkeys(predictive.COLUMNS, math.nan)
        criteria = likelihood_criteria(maximum, sample)
        criteria |= {"design_effect": sample.design_effect} if sample.is_complex else {}
        is_changed = bool(extension and extension.changes)
        if draws is not None and mixture.assumptions.common and not is_changed:
            draws = with_unselected(draws, mixture, sample, settings, n_jobs, label("unselected items"))
    if is_changed:
        criteria = {name: value if name in ("n_classes", "n") else math.nan for name, value in criteria.items()}
    fit = Fit(
        model,
        mixture,
        settings,
        None if is_changed else maximum.point,
        draws,
        pd.Series(criteria | totals, dtype=float),
        diagnostics,
        problem.summary,
        versions(settings.engine == "pymc" or not mixture.is_compiled),
        best.margins,
        mixture.codebook.known.class_names(mixture.n_classes) if mixture.codebook.known else None,
        extension,
    )
    return fit, pointwise


def _firmer_priors(best: Maximum, sample: Sample) -> list[tuple[Priors, str]]:
    """Only for a sound solution with more parameters than people, where the prior decides whether classes survive."""
    if best.mixture.n_params <= sample.n or best.mixture.is_degenerate(best.point, sample.n):
        return []
    return [own for family in best.mixture.families for own in family.firmer_priors()]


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
    summit = climber.climb(mode)
    point = Witnesses(mixture, sample, mode).align(best.point)
    if not summit.degenerate and abs(summit.objective + climber.kernel.log_unit - best.loglik) < SAME_OPTIMUM / 10:
        point = summit.point
    point = point.permuted(largest_first(point["share"], mixture.kinds))
    mixture.structure.complete(point, sample)
    return dataclasses.replace(best, point=point)


@functools.cache
def versions(with_pymc: bool = False) -> dict[str, str]:
    names = ("nutpie", "numba", "numpy", *("pymc", "pytensor") * with_pymc)
    libraries = {name: importlib.metadata.version(name) for name in names}
    return {"bayesmix": bayesmix.__version__, "Python": platform.python_version(), **libraries}
