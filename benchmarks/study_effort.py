"""How far the LOO of a comparison's short runs is from that of the same models' full runs."""

import functools
from collections.abc import Callable

import numpy as np
import pandas as pd
from speed import classes, profiles
from studies import QUIET, options, print_table

import bayesmix as bm
from bayesmix.models import Model
from bayesmix.selection.effort import dissolves_a_class
from bayesmix.tasks import run_tasks

DESIGNS: dict[str, tuple[list, Callable[[int], pd.DataFrame]]] = {
    "Carcinoma, K = 1 to 5": (bm.LCA.grid(5), lambda _: bm.datasets.load("carcinoma")),
    "1,000 x 40 answers, K = 1 to 6": (bm.LCA.grid(6), classes),
    "300 x 10 scores, K = 1 to 4": (bm.LPA.grid(4), functools.partial(profiles, 300, 10)),
}


def gaps(models: list[Model], make: Callable[[int], pd.DataFrame], seed: int) -> pd.DataFrame:
    result = bm.compare(models, make(seed), seed=seed, **QUIET)
    short = result.table.query("loo_method == 'short run'")
    dissolved = [dissolves_a_class(result.fits.candidates[at].fit) for at in short.index]
    full = np.array([result.fits[at].criteria["loo"] for at in short.index])
    return pd.DataFrame({"gap": (short["loo"] - full).abs(), "dissolved": dissolved})


if __name__ == "__main__":
    settings, rows = options(__doc__, 2), []
    for name, design in DESIGNS.items():
        one = functools.partial(gaps, *design)
        found = pd.concat(run_tasks(one, range(settings.datasets), n_jobs=settings.jobs, where="processes"))
        cells = {
            "Classes hold": found.query("not dissolved")["gap"],
            "A class dissolves": found.query("dissolved")["gap"],
        }
        rows.append({"Design": name} | {at: f"{own.median():.1f} ({own.max():.1f})" for at, own in cells.items()})
    print_table(rows)
