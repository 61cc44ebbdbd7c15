"""Fit a list of models to one data set, and recommend one."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from bayesmix.data.frames import Name, Table, as_frame
from bayesmix.data.people.weights import WeightSource
from bayesmix.errors import Attempts, require_choice, require_count
from bayesmix.fitting.problem import Problem
from bayesmix.inference.em import DEFAULT_STARTS
from bayesmix.inference.settings import Settings, resolve_engine
from bayesmix.models import Model
from bayesmix.progress import showing_progress
from bayesmix.results.fit import Fit
from bayesmix.results.rows import sources_of
from bayesmix.results.source import chosen_level
from bayesmix.selection.choosing.recommendation import DEFAULT_RULE, NONE_ELIGIBLE, Recommendation, recommend
from bayesmix.selection.choosing.recommendation import RULES as JUDGING_RULES
from bayesmix.selection.choosing.trail import Move, Trail
from bayesmix.selection.comparing.candidates import Candidate, Checkpoints, eligible
from bayesmix.selection.comparing.comparison import Comparison
from bayesmix.selection.comparing.conclusion import conclude
from bayesmix.selection.comparing.effort import Fits
from bayesmix.selection.comparing.failures import log_failure
from bayesmix.selection.comparing.finished import as_candidate
from bayesmix.selection.comparing.likelihood_ratio import MOST_REPLICATES, TESTS, likelihood_ratio_tests
from bayesmix.selection.comparing.rules import PREDICTIVE_RULES, RULES, by_criterion
from bayesmix.selection.comparing.runner import Runner
from bayesmix.selection.comparing.table import predecessors
from bayesmix.selection.comparing.wbic import wbic as tempered_deviance
from bayesmix.storage.output import PathLike
from bayesmix.tasks import resolve_seed, run_tasks, single_threaded_blas, spare_cores, with_progress


def compare(
    models: Iterable[Model | Fit],
    data: Table,
    method: str | None = None,
    *,
    rule: str | None = None,
    tests: Sequence[str] = (),
    replicates: int | None = None,
    wbic: bool = False,
    checks: bool = True,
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
    level: float | None = None,
    progress: bool = True,
    n_jobs: int | None = None,
) -> Comparison:
    """Fit every model, judge whether there are classes at all, and recommend one.

    EM ranks the models first. The recommended one, the plausible ones and any that LOO, WAIC or stacking might pick
    are then sampled in full. One that is far behind gets a short run for its row of the table, and its full run when it
    is taken from `fits`. With `draws=`, all are sampled in full at once.

    A comparison of continuous items gains one correlated Gaussian, if it has none. A form of your models with ordered
    answers, a trait inside the classes, dependent pairs, heavy tails, limits or skew is added as a row if it wins.

    Args:
        models: any models of the same items, such as `LCA.grid(6)`, or finished fits, those of `from_pymc` included.
            A fit must be of `data`, and is never fitted again. The first gives the defaults of `method`, `seed`,
            `level`, the weights and the design.
        method: "nuts" if None.
        rule: "evidence", the default, sets classes against traits and allows for severity and skew. A criterion
            such as "bic", "abic", "loo", "waic" or "wbic" recommends its lowest, whatever the verdict. "loo-1se" and
            "waic-1se" take the fewest classes within one standard error of that. "vlmr" and "blrt" add classes while
            the test is significant. Models changed in PyMC have only LOO and WAIC, and "loo" is then the default.
        tests: "vlmr" and "blrt", each of K - 1 against K classes.
        replicates: simulated data sets for each bootstrap test. If None, up to 99, until ten have fitted K
            classes as much better as the real data do.
        wbic: also sample each tempered posterior for WBIC.
        checks: run the predictive checks of the recommended model. A simulation is quicker without them.
        checkpoints: a folder that keeps finished fits, so that an interrupted run resumes. The seed then
            defaults to 1.

    The other arguments are those of `Model.fit`.

    Example:
        >>> data = bm.datasets.load("carcinoma")
        >>> result = bm.compare(bm.LCA.grid(3), data, "em", seed=1)
        >>> result.verdict, result.best.label
        ('unclear', 'LCA(3)')
        >>> fits = [model.fit(data, "gibbs", seed=1) for model in bm.LCA.grid(3)]
        >>> bm.compare(fits, data, rule="loo-1se").best.label
        'LCA(3)'
    """
    entries = [models] if isinstance(models, Model | Fit) else list(models)
    if not entries or not all(isinstance(entry, Model | Fit) for entry in entries):
        raise ValueError("compare needs a list of models, such as bayesmix.LCA.grid(4), or of fits, and then the data.")
    finished = [entry for entry in entries if isinstance(entry, Fit)]
    sources: dict[str, Any] = {"counts": counts, "weights": weights, "strata": strata, "psu": psu}
    if finished:
        method, seed = method or finished[0].method, finished[0].settings.seed if seed is None else seed
        stated = {role: source for role, source in sources.items() if source is not None}
        sources = sources_of(finished[0].data_summary) | stated
    seed = resolve_seed(1 if checkpoints is not None and seed is None else seed)
    lengths = chains, draws, tune, starts, target_accept, batch_size
    settings = Settings(seed, "nuts" if method is None else method, *lengths, resolve_engine(engine))
    is_changed = any(fit.is_changed for fit in finished)
    if rule is None:
        rule = "loo" if is_changed else DEFAULT_RULE
    tests, wbic = [tests] if isinstance(tests, str) else list(tests), wbic or rule == "wbic"
    if rule in TESTS and rule not in tests:
        tests.append(rule)
    _require_applicable(rule, settings, finished, needs_maxima=bool(tests or wbic))
    store = None if checkpoints is None else Checkpoints(Path(checkpoints).expanduser())
    level = chosen_level(level, *finished)
    with showing_progress(progress), spare_cores(n_jobs) as begin:
        frame = as_frame(data)
        prepare = functools.partial(Model.prepare, data=frame, shared={}, **sources)
        with single_threaded_blas():
            given = [as_candidate(entry, frame, n_jobs) if isinstance(entry, Fit) else entry for entry in entries]
        candidates = _prepare(given, prepare, settings)
        _require_testable(candidates, tests, replicates)
        runner = Runner(candidates, settings, store, n_jobs, progress, begin)
        runner.maximise()
        _require_a_fit(candidates)
        attempt = Attempts()
        settle = functools.partial(_settle, runner, prepare, attempt)
        if is_changed:
            position = next(iter(eligible(candidates)), None)
            recommendation = Recommendation(rule, None, why_none=NONE_ELIGIBLE)
            runner.sample(position, range(0))
        else:
            # The verdict on whether there are classes is the same, whichever criterion then chooses among them.
            judging = rule if rule in JUDGING_RULES else "bic"
            position, recommendation = attempt("Looking beyond BIC's choice", settle, judging) or settle("bic")
        _require_a_fit(candidates)
        testing = candidates, predecessors(candidates), tests, replicates, settings, n_jobs, progress
        extras = attempt("The likelihood-ratio tests", likelihood_ratio_tests, *testing) or {}
        if wbic:
            extras |= attempt("WBIC", _wbics, candidates, settings, n_jobs, progress) or {}
        if rule not in JUDGING_RULES:
            recommendation = dataclasses.replace(recommendation, rule=rule)
            if position is not None:
                position, recommendation = by_criterion(runner, rule, position, recommendation, extras)
        fits = Fits(candidates, settings, n_jobs, progress, level)
        concluding = candidates, fits, position, recommendation, extras, checks, n_jobs, attempt
        result = with_progress("Checking the recommended model" if progress else None, conclude, *concluding)
    return dataclasses.replace(result, replicates=(replicates or MOST_REPLICATES) if "blrt_p" in extras else 0)


def _require_applicable(rule: str, settings: Settings, finished: list[Fit], needs_maxima: bool) -> None:
    require_choice("rule", rule, RULES)
    if any(fit.is_changed for fit in finished) and (rule not in PREDICTIVE_RULES or needs_maxima):
        raise ValueError('A model changed in PyMC has no maximum, so only LOO and WAIC compare it. Use rule="loo".')
    if rule in PREDICTIVE_RULES and "em" in (settings.method, *(fit.method for fit in finished)):
        raise ValueError(f'rule={rule!r} needs draws, which EM does not give. Use method="nuts", "advi" or "gibbs".')


def _require_a_fit(candidates: list[Candidate]) -> None:
    if not any(candidate.fit for candidate in candidates):
        raise next(candidate.error for candidate in candidates if candidate.error)


def _wbics(
    candidates: list[Candidate], settings: Settings, n_jobs: int | None, progress: bool
) -> dict[str, dict[int, float]]:
    fitted = {
        at: (candidate.fit, candidate.problem.sample, settings)
        for at, candidate in enumerate(candidates)
        if candidate.fit and candidate.problem
    }
    deviances = run_tasks(tempered_deviance, fitted.values(), n_jobs=n_jobs, label="WBIC" if progress else None)
    return {"wbic": dict(zip(fitted, deviances))}


def _settle(
    runner: Runner, prepare: Callable[[Model], Problem], attempt: Attempts, rule: str
) -> tuple[int | None, Recommendation]:
    """Recommend until the recommended model has a full fit that is still eligible. Each round rules one model out."""
    candidates, settings = runner.candidates, runner.settings
    ruled_out: Trail = ()
    while True:
        label = "Setting classes against traits" if runner.progress else None
        choosing = candidates, prepare, settings, rule, runner.n_jobs, attempt
        recommendation = runner.sample_during(functools.partial(with_progress, label, recommend, *choosing))
        recommendation = dataclasses.replace(recommendation, trail=(*ruled_out, *recommendation.trail))
        if (model := recommendation.model) is None:
            runner.sample(None, range(0))
            return None, recommendation
        places = [at for at in eligible(candidates) if candidates[at].model == model]
        position = places[0] if places else runner.add(_candidate(model, prepare, runner.for_added, added=True))
        if position in eligible(candidates):
            runner.sample(position, recommendation.plausible)
        if position in eligible(candidates):
            return position, recommendation
        ruled_out += (Move("ruled out", facts={"first_choice": model.label}),)


def _candidate(model: Model, prepare: Callable[[Model], Problem], settings: Settings, added: bool = False) -> Candidate:
    try:
        problem = prepare(model)
        problem.require_feasible(settings)
    except ValueError as error:
        log_failure(f"Preparing {model.label}", error)
        return Candidate(model, error=error, added=added)
    assert isinstance(problem.model, Model)
    return Candidate(problem.model, problem, added=added)


def _prepare(
    given: list[Model | Candidate], prepare: Callable[[Model], Problem], settings: Settings
) -> list[Candidate]:
    models = [entry if isinstance(entry, Model) else entry.model for entry in given]
    nested_in = next((model.nested_in for model in models if model.nested_in is not None), None)
    candidates = [
        _candidate(_in_schools(entry, nested_in), prepare, settings) if isinstance(entry, Model) else entry
        for entry in given
    ]
    usable = [candidate.model for candidate in candidates if candidate.problem]
    if not usable:
        raise next(candidate.error for candidate in candidates if candidate.error)
    has_one = any(model.n_classes == 1 and (model.correlated or len(model.continuous or ()) == 1) for model in usable)
    if usable[0].continuous and usable[0].can_correlate and usable[0].known is None and not has_one:
        guard = _candidate(usable[0].as_one_gaussian(), prepare, settings, added=True)
        if not (guard.error and any(model.label == guard.model.label for model in models)):
            candidates.append(guard)
    return candidates


def _in_schools(model: Model, nested_in: Name | None) -> Model:
    """A model without schools has a single upper class. So written, its LOO leaves out schools like the others'."""
    if nested_in is None or model.nested_in is not None or model.groups == nested_in:
        return model
    return model.changed(nested_in=nested_in, upper_classes=1)


def _require_testable(candidates: list[Candidate], tests: list[str], replicates: int | None) -> None:
    if replicates is not None:
        require_count("replicates", replicates, least=19)
    for test in tests:
        require_choice("Each test", test, TESTS)
    if tests and any(candidate.problem and candidate.problem.sample.is_complex for candidate in candidates):
        raise ValueError(
            "Likelihood-ratio tests do not hold under sampling weights or a survey design. Leave out tests=."
        )
    if tests and any(candidate.model.select_items for candidate in candidates):
        raise ValueError("Likelihood-ratio tests need nested models, which select_items=True does not give.")
