"""Fit a list of models to one data set, and recommend one."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from bayesmix.data.frames import Name, Table, as_frame
from bayesmix.data.output import PathLike
from bayesmix.data.weights import WeightSource
from bayesmix.errors import Attempts, require_choice, require_count
from bayesmix.fitting.problem import Problem
from bayesmix.inference.em import DEFAULT_STARTS
from bayesmix.inference.settings import Settings, resolve_engine
from bayesmix.models import Model
from bayesmix.native import compilation_notice
from bayesmix.selection.candidates import Candidate, Checkpoints, eligible, fit_candidate
from bayesmix.selection.comparison import Comparison
from bayesmix.selection.conclusion import conclude
from bayesmix.selection.likelihood_ratio import TESTS, likelihood_ratio_tests
from bayesmix.selection.recommendation import RULES, Recommendation, recommend
from bayesmix.selection.table import predecessors
from bayesmix.selection.wbic import wbic as tempered_deviance
from bayesmix.tasks import count_workers, resolve_seed, run_tasks, single_threaded_blas


def compare(
    models: Iterable[Model],
    data: Table,
    method: str = "nuts",
    *,
    rule: str = "step-up",
    tests: Sequence[str] = (),
    replicates: int = 99,
    wbic: bool = False,
    checkpoints: PathLike | None = None,
    engine: str = "auto",
    seed: int | None = None,
    chains: int = 4,
    draws: int | None = None,
    tune: int | None = None,
    starts: int = DEFAULT_STARTS,
    target_accept: float | None = None,
    batch_size: int | None = None,
    counts: WeightSource = None,
    weights: WeightSource = None,
    strata: Name | None = None,
    psu: Name | None = None,
    progress: bool = True,
    n_jobs: int | None = None,
) -> Comparison:
    """Fit every model, judge whether there are classes at all, and recommend one.

    A comparison of continuous items gains one correlated Gaussian, if it has none. Where items overlap or people are
    outliers, a model with dependent pairs or Student-t classes is added if it wins.

    Args:
        models: any models of the same items, such as `LCA.grid(6)`.
        rule: "step-up" starts at the lowest BIC and adds classes while the evidence holds. "bic" recommends the
            lowest BIC among the models given, whatever the verdict.
        tests: "vlmr" and "blrt", each of K - 1 against K classes.
        replicates: simulated data sets for each bootstrap test.
        wbic: also sample each tempered posterior for WBIC.
        checkpoints: a folder that keeps finished fits, so that an interrupted run resumes. The seed then
            defaults to 1.

    The other arguments are those of `Model.fit`.
    """
    seed = resolve_seed(1 if checkpoints is not None and seed is None else seed)
    settings = Settings(seed, method, chains, draws, tune, starts, target_accept, batch_size, resolve_engine(engine))
    tests = [tests] if isinstance(tests, str) else list(tests)
    store = None if checkpoints is None else Checkpoints(Path(checkpoints).expanduser())
    require_choice("rule", rule, RULES)
    with compilation_notice(progress):
        sources: dict[str, Any] = {"counts": counts, "weights": weights, "strata": strata, "psu": psu}
        prepare = functools.partial(Model.prepare, data=as_frame(data), shared={}, **sources)
        candidates = _prepare(models, prepare, settings)
        _require_testable(candidates, tests, replicates)
        fit_all = functools.partial(_fit_all, store=store, n_jobs=n_jobs, progress=progress)
        candidates = fit_all(candidates, settings)
        if not any(candidate.fit for candidate in candidates):
            raise next(candidate.error for candidate in candidates if candidate.error)
        attempt = Attempts()
        settle = functools.partial(_settle, candidates, prepare, fit_all, settings, n_jobs=n_jobs, attempt=attempt)
        candidates, position, recommendation = attempt("Looking beyond BIC's choice", settle, rule) or settle("bic")
        testing = candidates, predecessors(candidates), tests, replicates, settings, n_jobs, progress
        extras = attempt("The likelihood-ratio tests", likelihood_ratio_tests, *testing) or {}
        if wbic:
            extras |= attempt("WBIC", _wbics, candidates, n_jobs, progress) or {}
        with single_threaded_blas():
            result = conclude(candidates, position, recommendation, extras, n_jobs, attempt)
    return dataclasses.replace(result, replicates=replicates * ("blrt_p" in extras))


def _wbics(candidates: list[Candidate], n_jobs: int | None, progress: bool) -> dict[str, dict[int, float]]:
    fitted = {at: (own.fit, own.problem.sample) for at, own in enumerate(candidates) if own.fit and own.problem}
    deviances = run_tasks(tempered_deviance, fitted.values(), n_jobs=n_jobs, label="WBIC" if progress else None)
    return {"wbic": dict(zip(fitted, deviances))}


def _settle(
    candidates: list[Candidate],
    prepare: Callable[[Model], Problem],
    fit_all: Callable[..., list[Candidate]],
    settings: Settings,
    rule: str,
    n_jobs: int | None,
    attempt: Attempts,
) -> tuple[list[Candidate], int | None, Recommendation]:
    """Recommend until the recommended model has a full fit that is still eligible. Each round rules one model out."""
    while True:
        with single_threaded_blas():
            recommendation = recommend(candidates, prepare, settings, rule, n_jobs, attempt)
        if (model := recommendation.model) is None:
            return candidates, None, recommendation
        if not (places := [at for at in eligible(candidates) if candidates[at].model == model]):
            places = [len(candidates)]
            # Gibbs sampling cannot fit dependent pairs, and NUTS has the same posterior.
            own = dataclasses.replace(settings, method="nuts") if settings.method == "gibbs" else settings
            candidates = candidates + fit_all([_candidate(model, prepare, own, added=True)], own)
        chosen = candidates[position := places[0]]
        if chosen.fit and not chosen.fit.diagnostics.converged and (longer := chosen.fit.settings.longer()):
            (retried,) = fit_all([dataclasses.replace(chosen, fit=None)], longer, lengthen=True)
            candidates[position] = retried if retried.fit else chosen
        if position in eligible(candidates):
            return candidates, position, recommendation


def _candidate(model: Model, prepare: Callable[[Model], Problem], settings: Settings, added: bool = False) -> Candidate:
    try:
        problem = prepare(model)
        problem.require_feasible(settings)
    except ValueError as error:
        return Candidate(model, error=error, added=added)
    assert isinstance(problem.model, Model)
    return Candidate(problem.model, problem, added=added)


def _prepare(models: Iterable[Model], prepare: Callable[[Model], Problem], settings: Settings) -> list[Candidate]:
    models = [models] if isinstance(models, Model) else list(models)
    if not models or not all(isinstance(model, Model) for model in models):
        raise ValueError("compare needs a list of models, such as bayesmix.LCA.grid(4), and then the data.")
    nested_in = next((model.nested_in for model in models if model.nested_in is not None), None)
    candidates = [_candidate(_in_schools(model, nested_in), prepare, settings) for model in models]
    usable = [candidate.model for candidate in candidates if candidate.problem]
    if not usable:
        raise next(candidate.error for candidate in candidates if candidate.error)
    has_one = any(model.n_classes == 1 and model.correlated for model in usable)
    if usable[0].continuous and usable[0].known is None and not has_one:
        guard = _candidate(usable[0].as_one_gaussian(), prepare, settings, added=True)
        candidates += [] if guard.error and any(model.label == guard.model.label for model in models) else [guard]
    return candidates


def _in_schools(model: Model, nested_in: Name | None) -> Model:
    """A plain model is one with a single upper class. So written, its LOO leaves out schools like the others'."""
    is_plain = all(own is None for own in (model.nested_in, model.groups, model.covariates, model.arrangement))
    return model.changed(nested_in=nested_in, upper_classes=1) if is_plain and nested_in is not None else model


def _require_testable(candidates: list[Candidate], tests: list[str], replicates: int) -> None:
    require_count("replicates", replicates, least=19)
    for test in tests:
        require_choice("Each test", test, TESTS)
    if tests and any(candidate.problem and candidate.problem.sample.is_complex for candidate in candidates):
        raise ValueError(
            "Likelihood-ratio tests do not hold under sampling weights or a survey design. Leave out tests=."
        )
    if tests and any(candidate.model.select_items for candidate in candidates):
        raise ValueError("Likelihood-ratio tests need nested models, which select_items=True does not give.")


def _fit_all(
    candidates: list[Candidate],
    settings: Settings,
    *,
    lengthen: bool = False,
    store: Checkpoints | None,
    n_jobs: int | None,
    progress: bool,
) -> list[Candidate]:
    done = [store.recall(candidate, settings) if store else candidate for candidate in candidates]
    sizes = {at: c.problem.mixture.n_params for at, c in enumerate(done) if c.problem and not c.fit}
    # The largest go first, so that the cores finish together.
    tasks = [(at, done[at]) for at in sorted(sizes, key=sizes.__getitem__, reverse=True)]
    each = max(1, count_workers(n_jobs) // max(len(tasks), 1))
    fit = functools.partial(
        fit_candidate,
        settings=settings,
        lengthen=lengthen,
        n_jobs=each,
        progress=progress and len(tasks) == 1,
    )
    label = "Fitting models" if progress and len(tasks) > 1 else None
    for at, candidate in run_tasks(fit, tasks, n_jobs=n_jobs, label=label, ordered=False):
        done[at] = dataclasses.replace(candidate, problem=done[at].problem)
        if store:
            store.keep(done[at], settings)
    return done
