"""Fit a list of models to one data set, and recommend one."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from pathlib import Path

from bayesmix.data.frames import Table, as_frame
from bayesmix.data.output import PathLike
from bayesmix.data.weights import WeightSource
from bayesmix.errors import require_choice, require_count
from bayesmix.inference.em import DEFAULT_STARTS
from bayesmix.inference.settings import Settings, resolve_engine
from bayesmix.models import Encodings, Model
from bayesmix.native import compilation_notice
from bayesmix.selection.candidates import Candidate, Checkpoints, fit_candidate
from bayesmix.selection.checks import Check, check_sample
from bayesmix.selection.classification import classify_sample
from bayesmix.selection.comparison import Comparison
from bayesmix.selection.likelihood_ratio import TESTS, likelihood_ratio_tests
from bayesmix.selection.recommendation import is_one_gaussian, recommend
from bayesmix.selection.table import build_table, disagreements, predecessors
from bayesmix.selection.wbic import wbic as tempered_deviance
from bayesmix.tasks import count_workers, resolve_seed, run_tasks


def compare(
    models: Iterable[Model],
    data: Table,
    method: str = "nuts",
    *,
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
    progress: bool = True,
    n_jobs: int | None = None,
) -> Comparison:
    """Fit every model and recommend the lowest BIC among the fits that are identified and not degenerate.

    A comparison of continuous items gains one correlated Gaussian, as its last row, if it has none.

    Args:
        models: any models of the same items, such as `LCA.grid(6)`.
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
    with compilation_notice(progress):
        candidates = _prepare(models, data, counts, weights, settings)
        _require_testable(candidates, tests, replicates)
        return _compare(candidates, settings, tests, replicates, wbic, store, n_jobs, progress)


def _compare(
    candidates: list[Candidate],
    settings: Settings,
    tests: list[str],
    replicates: int,
    wbic: bool,
    store: Checkpoints | None,
    n_jobs: int | None,
    progress: bool,
) -> Comparison:
    candidates = _fit_all(candidates, settings, False, store, n_jobs, progress)
    if not any(candidate.fit for candidate in candidates):
        raise next(candidate.error for candidate in candidates if candidate.error)
    recommendation = recommend(candidates, settings)
    position, reasons, check, quality = recommendation.position, recommendation.reasons, None, None
    if position is not None:
        chosen = candidates[position]
        if chosen.fit and not chosen.fit.diagnostics.converged and (longer := settings.longer()):
            (retried,) = _fit_all([dataclasses.replace(chosen, fit=None)], longer, True, store, n_jobs, progress)
            chosen = candidates[position] = retried if retried.fit else chosen
        assert chosen.fit and chosen.problem
        sample = chosen.problem.sample
        check = None if sample.is_weighted else check_sample(chosen.fit, sample, 99, settings.seed, n_jobs, quick=True)
        quality = classify_sample(chosen.fit, sample, n_jobs)
        reasons += _cautions(chosen, check)

    extras = likelihood_ratio_tests(candidates, predecessors(candidates), tests, replicates, settings, n_jobs, progress)
    if wbic:
        fitted = {at: (c.fit, c.problem.sample) for at, c in enumerate(candidates) if c.fit and c.problem}
        label = "WBIC" if progress else None
        extras["wbic"] = dict(zip(fitted, run_tasks(tempered_deviance, fitted.values(), n_jobs=n_jobs, label=label)))
    table = build_table(candidates, position, extras)
    reason = " ".join([reasons[0], *disagreements(table), *reasons[1:]])
    fits = [candidate.fit for candidate in candidates]
    return Comparison(table, fits, reason, check, quality, replicates * ("blrt" in tests))


def _prepare(
    models: Iterable[Model], data: Table, counts: WeightSource, weights: WeightSource, settings: Settings
) -> list[Candidate]:
    models = [models] if isinstance(models, Model) else list(models)
    if not models or not all(isinstance(model, Model) for model in models):
        raise ValueError("compare needs a list of models, such as bayesmix.LCA.grid(4), and then the data.")
    frame = as_frame(data)
    encodings: Encodings = {}

    def prepare(model: Model, added: bool = False) -> Candidate:
        try:
            problem = model.prepare(frame, counts, weights, encodings)
            problem.require_feasible(settings)
        except ValueError as error:
            return Candidate(model, error=error, added=added)
        assert isinstance(problem.model, Model)
        return Candidate(problem.model, problem, added=added)

    candidates = [prepare(model) for model in models]
    usable = [candidate.model for candidate in candidates if candidate.problem]
    if not usable:
        raise next(candidate.error for candidate in candidates if candidate.error)
    if usable[0].continuous and usable[0].known is None and not any(is_one_gaussian(model) for model in usable):
        guard = prepare(usable[0].as_one_gaussian(), added=True)
        candidates += [] if guard.error and any(model.label == guard.model.label for model in models) else [guard]
    return candidates


def _require_testable(candidates: list[Candidate], tests: list[str], replicates: int) -> None:
    require_count("replicates", replicates, least=19)
    for test in tests:
        require_choice("Each test", test, TESTS)
    if tests and any(candidate.problem and candidate.problem.sample.is_weighted for candidate in candidates):
        raise ValueError("Likelihood-ratio tests do not hold under sampling weights. Leave out tests=.")
    if tests and any(candidate.model.select_items for candidate in candidates):
        raise ValueError("Likelihood-ratio tests need nested models, which select_items=True does not give.")


def _fit_all(
    candidates: list[Candidate],
    settings: Settings,
    lengthen: bool,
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


def _cautions(chosen: Candidate, check: Check | None) -> list[str]:
    sentences = list(chosen.fit.diagnostics.problems if chosen.fit else ())
    if check is None:
        return [
            *sentences,
            "The predictive checks were skipped, because they do not hold under sampling weights.",
        ]
    sentences += check.problems
    if check.has_dependent_pairs and chosen.model.n_classes > 1:
        sentences.append("Extra classes may only stand for such overlapping items.")
    return sentences
