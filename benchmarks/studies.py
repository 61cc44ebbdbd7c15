"""What the seeded studies share: their options, their parallel loop, their Monte Carlo errors and their page."""

import argparse
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.tasks import run_tasks

QUIET: dict[str, Any] = {"n_jobs": 1, "progress": False}
VALIDATION = Path(__file__).parents[1] / "docs/validation.md"


def allow_publishing(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--publish", action="store_true", help="also write the tables into the manual")


def options(
    description: str | None, datasets: int, parts: tuple[str, ...] = (), is_one_table: bool = False
) -> argparse.Namespace:
    """`parts` are the choices of `--only`. If they make one table, it is published only whole."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--datasets", type=int, default=datasets, help="data sets for each design")
    parser.add_argument("--first-seed", type=int, default=0, help="for fresh data sets, where a study has replicates")
    parser.add_argument("--jobs", type=int, help="cores to use (default: all)")
    allow_publishing(parser)
    if parts:
        parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    settings = parser.parse_args()
    if is_one_table and settings.publish and set(settings.only) != set(parts):
        parser.error("--publish with --only would drop the other rows of the published table")
    return settings


def replicate(one: Callable[[int], dict[str, float]], settings: argparse.Namespace, label: str) -> pd.DataFrame:
    """A row for each seed."""
    seeds = range(settings.first_seed, settings.first_seed + settings.datasets)
    return pd.DataFrame(run_tasks(one, seeds, n_jobs=settings.jobs, label=label, where="processes"))


def percent(values: pd.Series) -> str:
    """A mean over independent data sets with its Monte Carlo standard error."""
    values = values.astype(float)
    return f"{100 * values.mean():.1f}% ({100 * np.nan_to_num(values.sem()):.1f})"


def markdown(rows: list[dict[str, Any]]) -> str:
    table = pd.DataFrame(rows).fillna("").astype(str)
    return "".join(f"| {' | '.join(row)} |\n" for row in (table.columns, ["---"] * table.shape[1], *table.to_numpy()))


def print_table(rows: list[dict[str, Any]]) -> None:
    print(markdown(rows), flush=True)


def publish(name: str, rows: list[dict[str, Any]], settings: argparse.Namespace, file: Path = VALIDATION) -> None:
    """Print a table. With `--publish`, it and its command also replace the section `name` of `file`."""
    print_table(rows)
    if not settings.publish:
        return
    start, end = f"<!-- study: {name} -->\n", f"<!-- end: {name} -->\n"
    page = file.read_text(encoding="utf-8")
    if start not in page or end not in page:
        raise LookupError(f"{file} has no section {name!r}")
    command = shlex.join(["python", f"benchmarks/{Path(sys.argv[0]).name}", *sys.argv[1:]])
    size = f" Replications: {settings.datasets:,}." if "datasets" in settings else ""
    section = f"{start}\n{markdown(rows)}\nFrom `{command}`.{size}\n\n"
    file.write_text(page[: page.index(start)] + section + page[page.index(end) :], encoding="utf-8")
