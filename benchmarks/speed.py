"""The speed tables: whole processes, each peer beside ours on the same cores and data."""

import argparse
import functools
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from studies import allow_publishing, publish

import bayesmix as bm

type Row = dict[str, str]
type Run = dict[str, Any]
HERE = Path(__file__).parent
PERFORMANCE = HERE.parent / "docs/performance.md"


def classes(seed: int, n: int = 1000, n_items: int = 40) -> pd.DataFrame:
    """Four overlapping classes of unequal size, with random profiles."""
    probabilities = np.random.default_rng(seed).dirichlet([5, 5, 5], (4, n_items))
    return bm.simulate.latent_classes(n, [0.4, 0.3, 0.2, 0.1], probabilities, seed=seed) + 1


def profiles(n: int, n_items: int, seed: int) -> pd.DataFrame:
    means = np.random.default_rng(seed).normal(size=(3, n_items))
    return bm.simulate.latent_profiles(n, [0.5, 0.3, 0.2], means, seed=seed).round(3)


def ratings(n: int, n_items: int, seed: int) -> pd.DataFrame:
    """Three classes on five-point items."""
    rng = np.random.default_rng(seed)
    locations = rng.normal(size=(3, n_items))[rng.choice(3, n, p=[0.5, 0.3, 0.2])]
    return pd.DataFrame(1 + np.digitize(rng.logistic(locations), [-2, -0.7, 0.7, 2])).add_prefix("q")


def yes_or_no(seed: int) -> pd.DataFrame:
    return bm.simulate.latent_classes(1500, [0.5, 0.3, 0.2], np.random.default_rng(seed).random((3, 12)), seed=seed)


def skewed_profiles(seed: int) -> pd.DataFrame:
    return np.exp(0.4 * profiles(5000, 5, seed).drop(columns="true_class")).round(3)


def sparse_profiles(seed: int) -> pd.DataFrame:
    rng, correlations = np.random.default_rng(seed), [r + (1 - r) * np.eye(8) for r in (0.1, 0.3)]
    data = bm.simulate.latent_profiles(600, [0.6, 0.4], rng.normal(0, 1.5, (2, 8)), 1, correlations, seed=seed)
    return data.round(3).mask(rng.random(data.shape) < 0.7)


@dataclass(frozen=True)
class Job:
    """`command` is a bayesmix command without its file. Each peer is a job of speed_jobs.py or speed_jobs.R."""

    name: str
    data: Callable[[int], pd.DataFrame]
    command: str
    peers: dict[str, str]
    is_cold: bool = False


JOBS = (
    Job("1,000 x 40, first on a machine", classes, "lca --n-classes 4", {"PyMC": "pymc_one"}, is_cold=True),
    Job("1,000 x 40", classes, "lca --max-classes 6", {"poLCA": "R polca 6", "PyMC": "pymc_lca"}),
    Job("1,000 x 40", classes, "lca --max-classes 6 --method em --starts 20", {"StepMix": "stepmix"}),
    Job("carcinoma, 118 x 7", lambda _: bm.datasets.load("carcinoma"), "lca", {"poLCA": "R polca 5"}),
    Job(
        "300 x 10",
        functools.partial(profiles, 300, 10),
        "lpa",
        {"mclust": "R mclust 5", "GaussianMixture": "gaussian_mixture", "PyMC": "pymc_lpa"},
    ),
    Job("500 x 20", functools.partial(profiles, 500, 20), "lpa", {"mclust": "R mclust 5"}),
    Job("600 x 8, 70% missing", sparse_profiles, "lpa --n-classes 2 --covariance full-varying --method em", {}),
)


FIRST_CALL = "300 x 6, first on a machine"
# Each call lacks its closing arguments, which are a seed and no progress bars.
CALLS = (
    ("1,000 x 40", classes, "bm.compare(bm.LCA.grid(6), data"),
    ("300 x 10", functools.partial(profiles, 300, 10), "bm.compare(bm.LPA.grid(5), data"),
    ("5,000 x 5, skewed", skewed_profiles, "bm.compare(bm.LPA.grid(6), data"),
    ("2,500 x 24", functools.partial(ratings, 2500, 24), "bm.compare(bm.LCA.grid(5, ordinal=True), data"),
    ("1,500 x 12", yes_or_no, 'bm.compare(bm.LCA.grid(4), data, "em", tests=["blrt"]'),
    ("200,000 x 20", functools.partial(classes, n=200_000, n_items=20), "bm.LCA(4).fit(data"),
    (FIRST_CALL, functools.partial(ratings, 300, 6), "bm.compare(bm.LCA.grid(3, ordinal=True), data"),
)


@dataclass(frozen=True)
class Bench:
    folder: Path
    patience: float | None
    rscript: str | None
    checkout: Path | None
    seeds: range

    def launch(self, command: list[Any], package: Path | None = None, is_peer: bool = True) -> Run:
        """The process's `seconds`, its `output`, and when its standard error had a first `line` and a `table`."""
        place = self.folder / "cache"
        # Without cxx=, PyTensor would spend the peer's time on C modules that nutpie never uses.
        caches = {"NUMBA_CACHE_DIR": str(place / "numba"), "PYTENSOR_FLAGS": f"base_compiledir={place / 'pt'},cxx="}
        environment = os.environ | caches | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPATH": str(package or HERE.parent)}
        started, said = time.perf_counter(), {}
        with tempfile.TemporaryFile("w+") as output:
            streams: dict[str, Any] = {"stdout": output, "stderr": subprocess.PIPE, "text": True}
            with subprocess.Popen(command, cwd=self.folder, env=environment, **streams) as process:
                timer = threading.Timer(self.patience if is_peer else None, process.kill)
                timer.start()
                try:
                    for line in process.stderr:
                        said.setdefault(line, time.perf_counter() - started)
                    process.wait()
                finally:
                    timer.cancel()
            seconds = time.perf_counter() - started
            output.seek(0)
            printed = output.read()
        print(f"{seconds:.1f} s:", *command[1:], file=sys.stderr, flush=True)
        if process.returncode < 0 and is_peer:
            return {"seconds": self.patience, "stopped": True}
        if process.returncode and not printed:
            raise RuntimeError(f"{command} failed:\n{''.join(said)}")
        table = next((at for line, at in said.items() if line.startswith("By maximum likelihood")), np.nan)
        return {"seconds": seconds, "output": printed, "line": min(said.values(), default=np.nan), "table": table}

    def write(self, data: pd.DataFrame) -> str:
        data.drop(columns="true_class", errors="ignore").to_csv(self.folder / "data.csv", index=False)
        return "data.csv"

    def ours(self, job: Job, file: str, package: Path | None = None) -> Run:
        kind, *options = job.command.split()
        run = self.launch([sys.executable, "-m", "bayesmix", kind, file, *options], package, bool(package))
        printed = run.get("output", "")
        logliks = re.findall(r"^ *L[CP]A\(.*?\) +\d+ +(-\d+\.\d)", printed, re.MULTILINE)
        ess = re.search(r"bulk ESS.*\n.*?(\d+) +\d+ +\d+\n", printed)
        return run | {"loglik": list(map(float, logliks))} | ({"ess": float(ess[1])} if ess else {})

    def call(self, call: str, file: str, package: Path | None) -> Run:
        command = [sys.executable, HERE / "speed_jobs.py", "call", file, f"{call}, seed=seed, progress=progress)"]
        run = self.launch(command, package, is_peer=bool(package))
        return run if "stopped" in run else run | json.loads(run["output"])

    def peer(self, name: str, file: str) -> Run:
        in_r, words = name.startswith("R "), name.removeprefix("R ").split()
        script = [self.rscript, HERE / "speed_jobs.R"] if in_r else [sys.executable, HERE / "speed_jobs.py"]
        run = self.launch([*script, words[0], file, *words[1:]])
        return run if "stopped" in run else run | json.loads(run["output"].splitlines()[-1])


def median(runs: list[Run], name: str) -> float:
    return float(np.median([run.get(name, np.nan) for run in runs]))


def seconds(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.1f} s"


def versus(ours: list[Run], peer: list[Run]) -> Row:
    ratio = median(peer, "seconds") / median(ours, "seconds")
    if "stopped" in peer[-1]:
        return {"Peer's time": f"stopped at {peer[-1]['seconds']:.0f} s", "Ratio": f"over {ratio:.1f}"}
    if "ess" in peer[0]:
        quality = f"ESS {median(ours, 'ess'):.0f} against {median(peer, 'ess'):.0f}"
    else:
        gaps = np.concatenate([np.subtract(a["loglik"][: len(b["loglik"])], b["loglik"]) for a, b in zip(ours, peer)])
        quality = f"log-likelihood {np.nanmin(gaps):+.1f} to {np.nanmax(gaps):+.1f}"
    return {"Peer's time": seconds(median(peer, "seconds")), "Ratio": f"{ratio:.2g}", "Ours against it": quality}


def commands(bench: Bench) -> Iterator[Row]:
    for job in JOBS:
        runners = {"": functools.partial(bench.ours, job)}
        if bench.checkout and not job.is_cold:
            runners["other checkout"] = functools.partial(bench.ours, job, package=bench.checkout)
        # A small run compiles what ours needs. PyMC's cache is that of the jobs before, as on a machine in use.
        for runner in () if job.is_cold else runners.values():
            runner({"lca": "carcinoma", "lpa": "iris"}[job.command.split()[0]])
        for name, peer_job in job.peers.items():
            if bench.rscript or not peer_job.startswith("R "):
                runners[name] = functools.partial(bench.peer, peer_job)
        runs: dict[str, list[Run]] = {name: [] for name in runners}
        for seed in bench.seeds:
            file = bench.write(job.data(seed))
            if job.is_cold:
                shutil.rmtree(bench.folder / "cache", ignore_errors=True)
            for name in (name for name in runners if not any("stopped" in run for run in runs[name])):
                runs[name].append(runners[name](file))
        ours = runs.pop("")
        times = {"First line": "line", "ML table": "table", "Done": "seconds"}
        row = {"Data": job.name, "bayesmix": f"`{job.command}`"}
        row |= {title: seconds(median(ours, name)) for title, name in times.items()}
        others = [{"Peer": name, **versus(ours, theirs)} for name, theirs in runs.items()] or [{}]
        yield from (row | others[0], *others[1:])


def calls(bench: Bench) -> Iterator[Row]:
    packages = [None, bench.checkout] if bench.checkout else [None]
    # The first call fills an empty cache. What else the others need is compiled on a part of their data.
    for name, make, call in reversed(CALLS):
        runs: dict[Path | None, list[Run]] = {package: [] for package in packages}
        for seed, package in itertools.product(bench.seeds, packages):
            if name == FIRST_CALL and package is None:
                shutil.rmtree(bench.folder / "cache", ignore_errors=True)
            elif name != FIRST_CALL and not runs[package]:
                bench.call(call, bench.write(make(seed).head(400)), package)
            if not any("stopped" in run for run in runs[package]):
                runs[package].append(bench.call(call, bench.write(make(seed)), package))
        ours = runs[None]
        row = {"Data": name, "Call": f"`{call})`", "Time": seconds(median(ours, "seconds"))}
        row["Smallest ESS"] = "" if np.isnan(ess := median(ours, "ess")) else f"{ess:.0f}"
        if bench.checkout:
            other = versus(ours, [{key: run[key] for key in run.keys() - {"ess"}} for run in runs[bench.checkout]])
            row |= {
                "Other version": other["Peer's time"],
                "Ratio": other["Ratio"],
                "Against it": other.get("Ours against it", ""),
            }
        yield row


def gibbs(bench: Bench) -> Iterator[Row]:
    designs = {
        "Overlapping classes": classes,
        "Clear classes": lambda seed: bm.simulate.masking(1000, 4, 30, 10, seed=seed),
    }
    for name, make in designs.items():
        runs = [bench.peer("samplers", bench.write(make(seed))) for seed in bench.seeds]
        yield {"Smallest ESS a second": name, **{each: f"{median(runs, each):.0f}" for each in ("NUTS", "Gibbs")}}


def scale(bench: Bench) -> Iterator[Row]:
    rng = np.random.default_rng(1)
    probabilities, shares = rng.dirichlet([2, 2, 2], (5, 30)), [0.3, 0.25, 0.2, 0.15, 0.1]
    tables = {
        f"{n:,} x 30 LCA, K = 5": bm.simulate.latent_classes(n, shares, probabilities, seed=1).astype(int)
        for n in (10**5, 10**6)
    }
    correlations = [r + (1 - r) * np.eye(10) for r in (0.1, 0.3, 0.5, 0)]
    scores = bm.simulate.latent_profiles(10**5, [0.4, 0.3, 0.2, 0.1], rng.normal(size=(4, 10)), 1, correlations, seed=1)
    tables["100,000 x 10 `full-varying` LPA, K = 4, 10% missing"] = scores.mask(rng.random(scores.shape) < 0.1)
    for name, table in tables.items():
        row = {"Data": name}
        for title, method in {"EM": "em", "Raw ADVI": "raw_advi"}.items():
            bench.peer(f"large_{method}", bench.write(table.head(500)))
            run = bench.peer(f"large_{method}", bench.write(table))
            row[title] = f"{run['seconds']:.0f} s, {run['gb']:.2f} GB"
            if not run["converged"]:
                row[title] += ", not converged"
        yield row


def main() -> None:
    parts = {part.__name__: part for part in (calls, commands, gibbs, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument(
        "--patience", type=float, metavar="SECONDS", help="stop a peer or the other version after this long"
    )
    parser.add_argument("--rscript", default=shutil.which("Rscript"), help="an Rscript that has poLCA and mclust")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="also time another version of bayesmix")
    parser.add_argument("--datasets", type=int, default=3, help="for each job, of which the median time is given")
    allow_publishing(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        against, seeds = options.against and options.against.resolve(), range(1, options.datasets + 1)
        bench = Bench(Path(folder), options.patience, options.rscript, against, seeds)
        for name in options.only:
            publish(f"times-{name}", list(parts[name](bench)), options, PERFORMANCE)


if __name__ == "__main__":
    main()
