"""What every simulation study runs on: seeded data sets, in parallel, with a journal to resume from."""

import functools
import json
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import bayesmix
from bayesmix.errors import require_count
from bayesmix.progress import showing_progress
from bayesmix.storage.output import PathLike
from bayesmix.tasks import derive_seed, run_tasks

type Condition = dict[str, Any]
type Row = dict[str, Any]
# From a condition, the methods to try and a seed, to one row for each of those methods.
type Trial = Callable[[Condition, Sequence[str], int], list[Row]]
JOURNAL = "journal.jsonl"


def run_trials(
    trial: Trial,
    conditions: Sequence[Condition],
    methods: Sequence[str],
    replications: int,
    *,
    seed: int,
    design: str,
    out: PathLike | None,
    n_jobs: int | None,
    progress: bool,
) -> pd.DataFrame:
    """A row for each data set and method. A data set depends only on its condition, its replication and the seed.

    `design` stands for all else that the rows depend on, so that no other study's journal is taken up.
    """
    require_count("seed", seed, least=0)
    journal = _Journal(out, {"seed": int(seed), "version": bayesmix.__version__, "design": design})
    # Replications go outermost, so that a run that is cut short is still balanced.
    data_sets = [(condition, replication) for replication in range(1, replications + 1) for condition in conditions]
    tasks = [
        (condition, replication, wanted)
        for condition, replication in data_sets
        if (wanted := [method for method in methods if _key(condition, replication, method) not in journal.rows])
    ]
    run, label = functools.partial(_run, trial, seed), "Data sets" if progress else None
    # The bar moves only when a data set is done.
    with showing_progress(progress):
        for rows in run_tasks(run, tasks, n_jobs=n_jobs, label=label, where="processes", ordered=False):
            journal.add(rows)
    return pd.DataFrame(
        condition | {"replication": replication, "method": method} | journal.rows[_key(condition, replication, method)]
        for condition, replication in data_sets
        for method in methods
    )


def _key(condition: Condition, replication: int, method: str) -> str:
    return f"{condition} {replication} {method}"


def _run(trial: Trial, seed: int, task: tuple[Condition, int, list[str]]) -> dict[str, Row]:
    condition, replication, methods = task
    data_seed = derive_seed(seed, zlib.crc32(" ".join(map(str, condition.values())).encode()), replication)
    rows = trial(condition, methods, data_seed)
    return {_key(condition, replication, method): row for method, row in zip(methods, rows, strict=True)}


class _Journal:
    """Finished rows, a data set a line. A line that a kill cut short, or of another run, is passed over."""

    def __init__(self, folder: PathLike | None, run: dict[str, Any]) -> None:
        self.rows: dict[str, Row] = {}
        self._run = run
        self._path = None if folder is None else Path(folder).expanduser() / JOURNAL
        if self._path is None:
            return
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.touch()
        for line in self._path.read_text(encoding="utf-8").splitlines():
            try:
                entry = json.loads(line)
            except json.JSONDecodeError:
                continue
            if entry["run"] == run:
                self.rows.update(entry["rows"])

    def add(self, rows: dict[str, Row]) -> None:
        self.rows.update(rows)
        if self._path is not None:
            with self._path.open("a", encoding="utf-8") as file:
                # The leading newline closes any line that a kill left open.
                file.write("\n" + json.dumps({"run": self._run, "rows": rows}, default=lambda number: number.item()))
