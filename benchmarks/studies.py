"""What the seeded studies share: their options, their parallel loop and their Monte Carlo errors."""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.tasks import run_tasks

QUIET: dict[str, Any] = {"n_jobs": 1, "progress": False}


def options(description: str | None, datasets: int, parts: tuple[str, ...] = ()) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--datasets", type=int, default=datasets, help="data sets for each design")
    parser.add_argument("--first-seed", type=int, default=0, help="for fresh data sets, where a study has replicates")
    parser.add_argument("--jobs", type=int, help="cores to use (default: all)")
    if parts:
        parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    return parser.parse_args()


def replicate(one: Callable[[int], dict[str, float]], settings: argparse.Namespace, label: str) -> pd.DataFrame:
    """A row for each seed."""
    seeds = range(settings.first_seed, settings.first_seed + settings.datasets)
    return pd.DataFrame(run_tasks(one, seeds, n_jobs=settings.jobs, label=label, where="processes"))


def percent(values: pd.Series) -> str:
    """A mean over independent data sets with its Monte Carlo standard error."""
    values = values.astype(float)
    return f"{100 * values.mean():.1f}% ({100 * np.nan_to_num(values.sem()):.1f})"


def print_table(rows: list[dict[str, Any]]) -> None:
    table = pd.DataFrame(rows).fillna("").astype(str)
    for row in (table.columns, ["---"] * table.shape[1], *table.to_numpy()):
        print(f"| {' | '.join(row)} |")
    print(flush=True)
