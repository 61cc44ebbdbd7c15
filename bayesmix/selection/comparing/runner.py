"""Taking a comparison's models through their stages, on all cores, with checkpoints and progress."""

import dataclasses
import functools
import sys
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass

from bayesmix.errors import counted
from bayesmix.inference.settings import Settings
from bayesmix.selection.comparing import export
from bayesmix.selection.comparing.candidates import Candidate, Checkpoints, Request, Stage, eligible, fit_candidate
from bayesmix.selection.comparing.effort import (
    in_contention,
    is_sparing,
    is_too_short,
    short_settings,
    still_in_doubt,
    unlikely_choices,
    unmixed_leader,
)
from bayesmix.selection.comparing.table import build_table
from bayesmix.tasks import count_workers, run_tasks


@dataclass(frozen=True)
class Runner:
    """It replaces the entries of `candidates` as they are fitted.

    Short runs that `begin` on spare cores `ahead` of time wait until they are due, so no result depends on the cores.
    """

    candidates: list[Candidate]
    settings: Settings
    store: Checkpoints | None
    n_jobs: int | None
    progress: bool
    begin: Callable[..., Future[tuple[Request, Candidate]]]
    ahead: dict[Request, Future[tuple[Request, Candidate]]] = dataclasses.field(default_factory=dict)

    @property
    def for_added(self) -> Settings:
        """Gibbs sampling cannot fit the pairs of a model that the comparison adds, and NUTS has the same posterior."""
        return dataclasses.replace(self.settings, method="nuts") if self.settings.method == "gibbs" else self.settings

    def _request(self, at: int, stage: Stage, lengthen: bool = False) -> Request:
        problem = self.candidates[at].problem
        assert problem is not None
        settings = self.settings if problem.mixture.is_conjugate else self.for_added
        return Request(at, stage, short_settings(problem, settings) if stage is Stage.SHORT else settings, lengthen)

    def maximise(self) -> None:
        requests = [
            self._request(at, Stage.MAXIMUM)
            for at, candidate in enumerate(self.candidates)
            if candidate.problem and not candidate.is_finished
        ]
        is_told = self.progress and requests and self.settings.method != "em"
        if is_told:
            print(f"Fitting {counted(len(requests), 'model')} by maximum likelihood.", file=sys.stderr, flush=True)
        self._fit(requests, "Maximum likelihood")
        if is_told and any(candidate.fit for candidate in self.candidates):
            table = export.for_a_terminal(build_table(self.candidates, None, {})).to_frame()
            text = f"By maximum likelihood, before sampling:\n{table.to_string(index=False)}\n"
            print(text, file=sys.stderr, flush=True)

    def add(self, candidate: Candidate) -> int:
        self.candidates.append(candidate)
        position = len(self.candidates) - 1
        if candidate.problem:
            self._fit([self._request(position, Stage.MAXIMUM)], "Maximum likelihood")
        return position

    def sample_during[R](self, choose: Callable[[], R]) -> R:
        """`choose()`, which keeps only one core busy. The others begin short runs that will probably be due."""
        if not is_sparing(self.settings) or self.store or count_workers(self.n_jobs) == 1:
            return choose()
        requests = (self._request(at, Stage.SHORT) for at in unlikely_choices(self.candidates))
        tasks = [(request, self.candidates[request.position]) for request in requests if request not in self.ahead]
        fit = functools.partial(fit_candidate, n_jobs=1, progress=False)
        runs = {task[0]: self.begin(fit, task) for task in _largest_first(tasks)}
        try:
            return choose()
        finally:
            # Those under way go on, and the others take their turn with the rest.
            self.ahead.update({request: run for request, run in runs.items() if not run.cancel()})

    def sample(self, best: int | None, allowed: range) -> None:
        """Give every model the draws that it needs if `best` is recommended, unless those rule `best` out."""
        candidates = self.candidates
        if self.settings.method == "em":
            return
        full = set(range(len(candidates)))
        if is_sparing(self.settings):
            full = set() if best is None else {best, *in_contention(candidates, best, allowed)}
        stages = {
            at: Stage.FULL if at in full else Stage.SHORT for at, candidate in enumerate(candidates) if candidate.fit
        }
        due = [
            at
            for at, stage in stages.items()
            if candidates[at].stage not in (stage, Stage.FULL) or (at == best and is_too_short(candidates[at]))
        ]
        self._fit([self._request(at, stages[at], lengthen=at == best) for at in due], "Sampling")
        if best is None or best not in eligible(candidates):
            return
        table = build_table(candidates, best, {})
        while doubtful := still_in_doubt(candidates, table, best, allowed):
            self._fit([self._request(at, Stage.FULL) for at in doubtful], "Sampling close rivals")
            table = build_table(candidates, best, {})
        if (leader := unmixed_leader(candidates, table)) is not None:
            # Once only: LOO needs far fewer effective draws than a report does, and overfitted models are slow.
            request = self._request(leader, Stage.FULL)
            if longer := request.settings.longer():
                self._fit([dataclasses.replace(request, settings=longer)], "Sampling close rivals")

    def _fit(self, requests: list[Request], label: str) -> None:
        tasks, begun = [], []
        for request in requests:
            candidate = self.candidates[request.position]
            if self.store and (recalled := self.store.recall(candidate, request)):
                self.candidates[request.position] = recalled
            elif request in self.ahead:
                begun.append(self.ahead.pop(request))
            else:
                tasks.append((request, candidate))
        # Unless the user set a limit, a long run takes over the cores that the short ones leave.
        workers, is_limited = count_workers(self.n_jobs), self.n_jobs is not None
        if is_limited:
            wait(begun)
        each = min(max(1, workers * (1 if is_limited else 2) // max(len(tasks), 1)), workers)
        each_sampling = each if is_limited else None
        is_alone = len(tasks) == 1
        fit = functools.partial(_fit_one, each=each, each_sampling=each_sampling, progress=self.progress and is_alone)
        shown = label if self.progress and len(tasks) > 1 else None
        for request, done in run_tasks(fit, _largest_first(tasks), n_jobs=self.n_jobs, label=shown, ordered=False):
            done = dataclasses.replace(done, problem=self.candidates[request.position].problem)
            self.candidates[request.position] = done
            if self.store:
                self.store.keep(done, request)
        for request, done in (run.result() for run in begun):
            self.candidates[request.position] = done


def _largest_first(tasks: list[tuple[Request, Candidate]]) -> list[tuple[Request, Candidate]]:
    """So that the cores finish together."""
    return sorted(tasks, key=lambda task: (task[0].stage is Stage.FULL, task[1].problem.mixture.n_params), reverse=True)  # type: ignore[union-attr]


def _fit_one(
    task: tuple[Request, Candidate], each: int, each_sampling: int | None, progress: bool
) -> tuple[Request, Candidate]:
    return fit_candidate(task, each_sampling if task[0].stage is Stage.FULL else each, progress)
