"""What a growth mixture costs: its default comparison against an LPA's, and how the cost grows with the data."""

import argparse
import time

import numpy as np
import pandas as pd
from speed_structures import step_seconds
from studies import QUIET, allow_publishing, publish

import bayesmix as bm

SIZES = {"2,000 people, 6 visits": (2000, 6), "Ten times the people": (20_000, 6), "Ten times the visits": (2000, 60)}
MODELS = {"Gaussian, random slope": {"random": "slope"}, "Poisson, random intercept": {"family": "poisson"}}


def gradient_milliseconds(n: int, n_visits: int, settings: dict[str, str]) -> float:
    data = bm.simulate.trajectories(n, [0.5, 0.5], [[10, 0], [14, 1]], np.linspace(0, 5, n_visits), seed=1)
    if "family" in settings:
        data["score"] = np.random.default_rng(1).poisson(data["score"])
    return 1000 * step_seconds(bm.Growth(3, "score", person="person", time="time", **settings), data)[0]


def gradients() -> list[dict[str, str]]:
    return [
        {"Model": name, **{size: f"{gradient_milliseconds(*shape, settings):.2f} ms" for size, shape in SIZES.items()}}
        for name, settings in MODELS.items()
    ]


def comparisons(data: pd.DataFrame) -> list[dict[str, str]]:
    rows = []
    for models in (bm.Growth.grid(3, list(data), times=range(data.shape[1])), bm.LPA.grid(3)):
        # A small run compiles what the timed one needs.
        bm.compare(models, data.head(200), seed=1, **QUIET)
        start = time.process_time()
        result = bm.compare(models, data, seed=1, **QUIET)
        seconds = time.process_time() - start
        grid = f"`{type(models[0]).__name__}.grid(3)`"
        rows.append({"Grid": grid, "CPU time": f"{seconds:.0f} s", "Recommended": f"`{result.best.label}`"})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="a CSV file with a column for each wave, to time comparisons on")
    allow_publishing(parser)
    settings = parser.parse_args()
    if settings.file:
        publish("speed-growth-grids", comparisons(pd.read_csv(settings.file)), settings)
    else:
        publish("speed-growth-gradients", gradients(), settings)


if __name__ == "__main__":
    main()
