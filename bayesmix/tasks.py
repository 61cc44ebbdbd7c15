"""Independent seeded tasks: run through joblib, with progress, and stopped by Ctrl-C."""

import contextlib
import contextvars
import enum
import functools
import itertools
import sys
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Literal

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from bayesmix.errors import require_count
from bayesmix.progress import progress_bar

_enclosing_runs: contextvars.ContextVar[tuple[str, ...]] = contextvars.ContextVar("runs", default=())
_tasks: dict[str, "Task"] = {}
_abandoned_runs: set[str] = set()
_blas_lock = threading.Lock()
_blas_users = 0
_blas_limit = contextlib.ExitStack()


class Abandoned(BaseException):
    """Raised inside a task whose caller has stopped waiting for it."""


class Task:
    """One of the tasks behind a progress bar, which it can move before it ends."""

    def __init__(self, bar: tqdm | None = None) -> None:
        self._bar, self._done = bar, 0.0

    def advance(self, part: float, most: float = 0.95) -> None:
        if self._bar is not None:
            with self._bar.get_lock():
                part = min(part, most - self._done)
                self._done += part
                self._bar.update(min(max(part, 0), self._bar.total - self._bar.n))


def current_task() -> Task:
    """The innermost that has a bar in this process, or else one that moves nothing."""
    return next((_tasks[name] for name in reversed(_enclosing_runs.get()) if name in _tasks), Task())


def resolve_seed(seed: int | None) -> int:
    """The given seed, or a fresh one that can be recorded and reused."""
    if seed is None:
        return int(np.random.default_rng().integers(2**31))
    require_count("seed", seed, least=0)
    return int(seed)


class Stream(enum.IntEnum):
    """What a fit's seed is used for. Each is a first key of `derive_seed`, so changing one changes results."""

    EM_STARTS, CHAINS, ADVI, LOO_SUBSAMPLE, BOOTSTRAP, SIMULATED_REFITS = 0, 1, 2, 4, 5, 6
    CHECKED_PEOPLE, REPLICATES, COMPLETIONS, CONTEST, THREE_STEP = 7, 8, 9, 10, 50
    DRAWN_CLASSES = 51
    # These never meet their namesakes in one result.
    PRIOR_DRAWS, SIMULATED_PEOPLE, JUDGED_PEOPLE, AGREEMENT, BASELINES, ARVIZ_REPLICATES = 0, 1, 9, 9, 10, 11


def derive_seed(seed: int, *keys: int) -> int:
    """An independent seed for one task. It depends on the keys alone, never on the order of work."""
    return int(np.random.SeedSequence(seed, spawn_key=keys).generate_state(1)[0])


def count_workers(n_jobs: int | None) -> int:
    """The number of local cores that `n_jobs` asks for; None and -1 mean all."""
    if n_jobs is None or n_jobs == -1:
        return joblib.cpu_count()
    require_count("n_jobs", n_jobs)
    return n_jobs


def stop_if_abandoned() -> None:
    """Long tasks call this between steps, because Ctrl-C reaches only the main thread."""
    if not _abandoned_runs.isdisjoint(_enclosing_runs.get()):
        raise Abandoned


@functools.lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Finding the loaded libraries takes longer than a small fit, and only an import can add one."""
    return ThreadpoolController()


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread, so that tasks share the cores and results do not depend on their number."""
    global _blas_users
    with _blas_lock:
        if _blas_users == 0:
            _blas_limit.enter_context(_thread_pools(len(sys.modules)).limit(limits=1, user_api="blas"))
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if _blas_users == 0:
                _blas_limit.close()


@contextlib.contextmanager
def on_cluster(scheduler: str | None) -> Iterator[None]:
    """Send tasks to the Dask scheduler at this address; with None, change nothing."""
    if scheduler is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError('A cluster needs the dask extra. In the checkout, run: pip install ".[dask]"') from error
    with Client(scheduler, timeout=10), joblib.parallel_config(backend="dask"):
        yield


def run_tasks[T, R](
    function: Callable[[T], R],
    tasks: Iterable[T],
    *,
    n_jobs: int | None = None,
    label: str | None = None,
    where: Literal["threads", "processes", "here"] = "threads",
    ordered: bool = True,
) -> Iterator[R]:
    """Yield `function(task)` for each task, in order unless `ordered` is false.

    "threads" suits compiled work and "processes" suits Python-heavy work; an active
    `joblib.parallel_config` overrides both, so those tasks must pickle. "here" always uses local threads.
    `label` names the progress bar.
    """
    tasks = list(tasks)
    workers = count_workers(n_jobs)
    runs = (*_enclosing_runs.get(), uuid.uuid4().hex)
    names = [f"{runs[-1]}-{at}" for at in range(len(tasks))]
    try:
        with progress_bar(label, len(tasks)) as bar:
            if label:
                _tasks.update({name: Task(bar) for name in names})
            calls = ((function, task, (*runs, name)) for task, name in zip(tasks, names))
            is_serial = (workers == 1 and n_jobs is not None) or len(tasks) < 2
            results = itertools.starmap(_run, calls) if is_serial else _in_parallel(calls, n_jobs, where, ordered)
            for name, result in results:
                _tasks.get(name, Task()).advance(1, most=1)
                yield result
    except BaseException:
        _abandoned_runs.add(runs[-1])
        raise
    finally:
        for name in names:
            _tasks.pop(name, None)


def with_progress[R](label: str | None, function: Callable[..., R], *arguments: Any) -> R:
    """One call as a task, whose steps move its bar."""
    (result,) = run_tasks(lambda _: function(*arguments), [None], label=label)
    return result


@contextlib.contextmanager
def spare_cores(n_jobs: int | None) -> Iterator[Callable[[Callable[[Any], Any], Any], Future[Any]]]:
    """What begins `function(task)` on the local cores but one. Tasks that are unfinished at the end are dropped."""
    runs = (*_enclosing_runs.get(), uuid.uuid4().hex)
    with ThreadPoolExecutor(max(count_workers(n_jobs) - 1, 1)) as spare:
        try:
            yield lambda function, task: spare.submit(lambda: _run(function, task, runs)[1])
        finally:
            _abandoned_runs.add(runs[-1])


def _in_parallel(calls: Iterable[tuple[Any, ...]], n_jobs: int | None, where: str, ordered: bool) -> Iterable[Any]:
    placement = {"backend": "threading"} if where == "here" else {"prefer": where}
    delivery = "generator" if ordered else "generator_unordered"
    if where != "here" and not joblib.parallel.get_active_backend()[0].supports_return_generator:
        delivery = "list"
    parallel = joblib.Parallel(n_jobs=n_jobs or -1, return_as=delivery, batch_size=1, **placement)
    return parallel(joblib.delayed(_run)(*call) for call in calls)


def _run(function: Callable[[Any], Any], task: Any, runs: tuple[str, ...]) -> tuple[str, Any]:
    token = _enclosing_runs.set(runs)
    try:
        stop_if_abandoned()
        with single_threaded_blas():
            return runs[-1], function(task)
    finally:
        _enclosing_runs.reset(token)
