"""The speed table: whole processes, each peer beside ours on the same cores, from empty compilation caches."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from studies import print_table

import bayesmix as bm

type Row = dict[str, str]


class Bench:
    def __init__(self, folder: Path, patience: float | None) -> None:
        self.folder, self.patience = folder, patience
        # Without cxx=, PyTensor would spend the peer's time on C modules that nutpie never uses.
        caches = {"NUMBA_CACHE_DIR": str(folder / "numba"), "PYTENSOR_FLAGS": f"base_compiledir={folder / 'pt'},cxx="}
        self.environment = os.environ | caches | {"PYTHONDONTWRITEBYTECODE": ""}

    def run(self, job: str, data: pd.DataFrame) -> dict[str, Any]:
        """What the job prints, with its `seconds` and peak `gb`."""
        path = self.folder / "data.parquet"
        data.drop(columns="true_class", errors="ignore").to_parquet(path)
        command = [sys.executable, Path(__file__).with_name("speed_jobs.py"), job, path]
        started = time.perf_counter()
        limit = None if job.startswith("ours") else self.patience
        try:
            done = subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=limit)
        except subprocess.TimeoutExpired:
            return {"seconds": limit, "stopped": True}
        if done.returncode:
            raise RuntimeError(f"{job} failed:\n{done.stderr}")
        result = json.loads(done.stdout.splitlines()[-1]) | {"seconds": time.perf_counter() - started}
        print(job, data.shape, result, file=sys.stderr, flush=True)
        return result


def lca_data(seed: int) -> pd.DataFrame:
    """Four classes of unequal size, with random profiles."""
    probabilities = np.random.default_rng(seed).dirichlet([5, 5, 5], (4, 40))
    return bm.simulate.latent_classes(1000, [0.4, 0.3, 0.2, 0.1], probabilities, seed=seed)


def lpa_data(seed: int) -> pd.DataFrame:
    return bm.simulate.chemistry(seed=seed)[bm.simulate.CHEMISTRY_ITEMS]


def versus(job: str, ours: dict[str, Any], peer: dict[str, Any], target: str) -> Row:
    if "stopped" in peer:
        quality = "the peer was stopped, so the ratio is a lower bound"
    elif "ess" in ours:
        quality = f"ESS {ours['ess']:.0f} against {peer['ess']:.0f}"
    else:
        gaps = np.subtract(ours["loglik"], peer["loglik"])
        quality = f"log-likelihood {gaps.min():+.2f} to {gaps.max():+.2f}"
    times = {"bayesmix": f"{ours['seconds']:.1f} s", "Peer": f"{peer['seconds']:.1f} s"}
    return {
        "Job": job,
        **times,
        "Ratio": f"{peer['seconds'] / ours['seconds']:.1f}",
        "Target": target,
        "Quality": quality,
    }


def lca(bench: Bench) -> Iterator[Row]:
    first = bench.run("ours_one", lca_data(0)), bench.run("pymc_one", lca_data(0))
    yield versus("First fit on a new machine, LCA K = 4", *first, "1")
    for name, target in {"unseen data": "8", "the same data again": "4"}.items():
        grids = bench.run("ours_lca", lca_data(1)), bench.run("pymc_lca", lca_data(1))
        yield versus(f"LCA K = 2..6 by NUTS with LOO, {name}", *grids, target)


def lpa(bench: Bench) -> Iterator[Row]:
    bench.run("ours_lpa_warm_up", lpa_data(0))
    bench.run("pymc_lpa_warm_up", lpa_data(0))
    grids = bench.run("ours_lpa", lpa_data(1)), bench.run("pymc_lpa", lpa_data(1))
    yield versus("LPA, four structures x K = 1..6, unseen data", *grids, "10")


def em(bench: Bench) -> Iterator[Row]:
    bench.run("ours_em", lca_data(0))
    yield versus(
        "EM, K = 1..6, against StepMix", bench.run("ours_em", lca_data(1)), bench.run("stepmix_em", lca_data(1)), "10"
    )


def gibbs(bench: Bench) -> Iterator[Row]:
    bench.run("ours_chains", lca_data(0))
    whole = [(run := bench.run(job, lca_data(1)))["ess"] / run["seconds"] for job in ("ours_gibbs", "ours_one")]
    chains = bench.run("ours_chains", lca_data(1))
    for name, (ours, peer) in {"whole process": whole, "sampling alone": (chains["gibbs"], chains["nuts"])}.items():
        rates = {"bayesmix": f"{ours:.0f} ESS/s", "Peer": f"{peer:.0f} ESS/s", "Ratio": f"{ours / peer:.1f}"}
        yield {"Job": f"Gibbs against our NUTS, K = 4, {name}", **rates, "Target": "5"}


def scale(bench: Bench) -> Iterator[Row]:
    rng = np.random.default_rng(1)
    probabilities, shares = rng.dirichlet([2, 2, 2], (5, 30)), [0.3, 0.25, 0.2, 0.15, 0.1]
    tables = {
        f"{n:,} x 30 LCA": bm.simulate.latent_classes(n, shares, probabilities, seed=1).astype(int)
        for n in (10**5, 10**6)
    }
    correlations = [r + (1 - r) * np.eye(10) for r in (0.1, 0.3, 0.5, 0)]
    profiles = bm.simulate.latent_profiles(
        10**5, [0.4, 0.3, 0.2, 0.1], rng.normal(size=(4, 10)), 1, correlations, seed=1
    )
    tables["100,000 x 10 LPA, 10% missing"] = profiles.mask(rng.random(profiles.shape) < 0.1)
    for name, table in tables.items():
        for method in ("em", "advi"):
            if len(table) < 10**6:
                bench.run(f"ours_large_{method}", table.head(500))
            run = bench.run(f"ours_large_{method}", table)
            error = f", LOO subsample SE {run['loo_subsample_se']:.2g}" if method == "advi" else ""
            measured = {"bayesmix": f"{run['seconds']:.1f} s, {run['gb']:.2f} GB", "Target": "2 GB"}
            yield {
                "Job": f"{name}, {method.upper()}",
                **measured,
                "Quality": ("converged" if run["converged"] else "not converged") + error,
            }


def main() -> None:
    parts = {part.__name__: part for part in (lca, lpa, em, gibbs, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--patience", type=float, metavar="SECONDS", help="stop a peer after this long")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options.patience)
        print_table([row for name in options.only for row in parts[name](bench)])


if __name__ == "__main__":
    main()
