"""What groups, schools and waves cost against a plain LCA of the same rows, and how that grows with their size."""

import argparse
import functools
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from studies import QUIET, allow_publishing, publish

import bayesmix as bm
from bayesmix.engines.kernel import Kernel
from bayesmix.inference.climb import Climber
from bayesmix.models import Model

N_CLASSES = 4


def people(n: int, n_items: int, n_waves: int = 1, school_size: int = 25) -> pd.DataFrame:
    """Long data of binary items, with columns for every structure."""
    rng = np.random.default_rng(0)
    chances = rng.choice([0.2, 0.8], (N_CLASSES, n_items))
    data = bm.simulate.latent_classes(n * n_waves, np.full(N_CLASSES, 1 / N_CLASSES), chances, seed=1)
    place = np.arange(len(data))
    person = place // n_waves
    others = {"id": person, "wave": place % n_waves, "group": place % 4, "school": person // school_size}
    return data.assign(**others, age=rng.normal(size=n).repeat(n_waves))


def models(items: list[str]) -> dict[str, tuple[Model, int]]:
    """Each with its number of waves."""
    plain, lta = bm.LCA(N_CLASSES, items), bm.LTA(N_CLASSES, items, person="id", time="wave")
    return {
        "4 groups": (plain.changed(groups="group"), 1),
        "4 groups, all items free": (plain.changed(groups="group", free="all"), 1),
        "Schools of 25, 3 upper classes": (plain.changed(nested_in="school", upper_classes=3), 1),
        "2 waves": (lta, 2),
        "5 waves": (lta, 5),
        "2 waves, all items free": (lta.changed(free="all"), 2),
        "2 waves, a continuous covariate": (lta.changed(covariates="age"), 2),
        "2 waves, in schools": (lta.changed(nested_in="school"), 2),
    }


def least_seconds(work: Callable[[], object], repeats: int = 7) -> float:
    times = []
    for _ in range(1 + repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times[1:])


def step_seconds(model: Model, data: pd.DataFrame) -> tuple[float, float]:
    """Of one gradient, and of one EM step."""
    problem, rng = model.prepare(data), np.random.default_rng(0)
    kernel, climber = (
        Kernel(problem.mixture, problem.sample.rows, problem.sample.weights),
        Climber(problem.mixture, problem.sample),
    )
    thetas = rng.normal(0, 0.5, (100, kernel.n_params))
    start = kernel.constrain(thetas[0])
    # With no tolerance it runs 10 cycles of 3 steps, after 2 first ones.
    em = least_seconds(lambda: climber.climb(start, 10, -np.inf)) / 32 if problem.mixture.has_m_step else np.nan
    return least_seconds(lambda: kernel.log_posterior(thetas)) / len(thetas), em


def steps() -> list[dict[str, str]]:
    rows: dict[str, dict[str, str]] = {}
    for n_items in (20, 8):
        items = people(1, n_items).attrs["items"]
        for name, (model, n_waves) in models(items).items():
            data = people(4000 // n_waves, n_items, n_waves)
            ratios = np.divide(step_seconds(model, data), step_seconds(bm.LCA(N_CLASSES, items), data))
            rows.setdefault(name, {})[f"{n_items} items"] = ", ".join(
                f"{each:.1f}" for each in ratios if not np.isnan(each)
            )
    return [{"Gradient, EM step": name, **cells} for name, cells in rows.items()]


def growth() -> list[dict[str, str]]:
    items = people(1, 20).attrs["items"]
    lta, schools = (models(items)[name][0] for name in ("2 waves", "Schools of 25, 3 upper classes"))
    cases = {
        "People in groups": (models(items)["4 groups"][0], lambda times: people(2000 * times, 20)),
        "People at 2 waves": (lta, lambda times: people(1000 * times, 20, 2)),
        "People at 2 waves of 4 items": (lta.changed(items=items[:4]), lambda times: people(5000 * times, 20, 2)),
        "Waves, from 3": (lta, lambda times: people(600, 20, 3 * times)),
        "Schools": (schools, lambda times: people(2000 * times, 20)),
        "School size, from 100": (schools, lambda times: people(2000 * times, 20, 1, 100 * times)),
    }
    rows = []
    for name, (model, make) in cases.items():
        measures = []
        for data in map(make, (1, 10)):
            fit = functools.partial(model.fit, data, seed=1, starts=5, chains=2, tune=200, draws=200, **QUIET)
            seconds = least_seconds(fit, 1)
            tracemalloc.start()
            fit()
            measures.append((step_seconds(model, data)[0], seconds, tracemalloc.get_traced_memory()[1]))
            tracemalloc.stop()
        ratios = (f"{ratio:.1f}" for ratio in np.divide(measures[1], measures[0]))
        rows.append({"Ten times the": name, **dict(zip(("Gradient", "Fit", "Peak memory"), ratios))})
    return rows


def lsay(path: Path) -> list[dict[str, str]]:
    wide = pd.read_csv(path)
    waves = [list(wide)[:5], list(wide)[5:10]]
    stacked = pd.concat([wide[columns].set_axis(waves[0], axis=1) for columns in waves], ignore_index=True)
    fits = {"LTA(4)": (bm.LTA(4, waves=waves), wide), "LCA(4) of the person-waves": (bm.LCA(4), stacked)}
    rows = []
    for name, (model, data) in fits.items():
        seconds = [least_seconds(functools.partial(model.fit, data, seed=seed, **QUIET), 1) for seed in range(5)]
        rows.append({"Default posterior": name, "Core-seconds, median of 5 seeds": f"{np.median(seconds):.2f}"})
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lsay", type=Path, help="a CSV file whose first ten columns are five LSAY items at two waves")
    allow_publishing(parser)
    settings = parser.parse_args()
    publish("speed-structures-steps", steps(), settings)
    publish("speed-structures-growth", growth(), settings)
    if settings.lsay:
        publish("speed-structures-lsay", lsay(settings.lsay), settings)
