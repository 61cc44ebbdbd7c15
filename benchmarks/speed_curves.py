"""What a growth mixture costs: its default comparison against that of an LPA, and how the cost grows with the data.

python benchmarks/speed_curves.py [a CSV file with a column for each wave]
"""

import sys
import time

import numpy as np
import pandas as pd
from speed_structures import step_seconds
from studies import QUIET, print_table

import bayesmix as bm

SIZES = {"2,000 people, 6 visits": (2000, 6), "Ten times the people": (20_000, 6), "Ten times the visits": (2000, 60)}
MODELS = {"Gaussian, random slope": {"random": "slope"}, "Poisson, random intercept": {"family": "poisson"}}


def gradient_milliseconds(n: int, n_visits: int, settings: dict[str, str]) -> float:
    data = bm.simulate.trajectories(n, [0.5, 0.5], [[10, 0], [14, 1]], np.linspace(0, 5, n_visits), seed=1)
    if "family" in settings:
        data["score"] = np.random.default_rng(1).poisson(data["score"])
    return 1000 * step_seconds(bm.Growth(3, "score", person="person", time="time", **settings), data)[0]


def main() -> None:
    if len(sys.argv) == 1:
        print_table(
            [
                {
                    "A gradient, in ms": name,
                    **{size: f"{gradient_milliseconds(*shape, settings):.2f}" for size, shape in SIZES.items()},
                }
                for name, settings in MODELS.items()
            ]
        )
        return
    data = pd.read_csv(sys.argv[1])
    for models in (bm.Growth.grid(3, list(data), times=range(data.shape[1])), bm.LPA.grid(3)):
        start = time.process_time()
        result = bm.compare(models, data, seed=1, **QUIET)
        seconds = time.process_time() - start
        print(
            f"{type(models[0]).__name__}.grid(3): {seconds:.0f} CPU-seconds; {result.verdict}, {result.best.label}",
            flush=True,
        )


if __name__ == "__main__":
    main()
