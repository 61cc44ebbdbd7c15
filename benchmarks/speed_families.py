"""What ordinal and Poisson items cost beside nominal ones: one gradient, and a whole default fit, once compiled."""

import argparse
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from studies import allow_publishing, publish

import bayesmix as bm
from bayesmix.engines.kernel import Kernel

N, N_ITEMS, SHARES, REPEATS = 1000, 40, [0.4, 0.3, 0.2, 0.1], 3


def simulate(family: str) -> pd.DataFrame:
    """Five-point items, or counts with means of about 1 to 5, from four classes that every model can tell apart."""
    rng = np.random.default_rng(1)
    locations = rng.normal(0, 1, (len(SHARES), N_ITEMS))[rng.choice(len(SHARES), N, p=SHARES)]
    if family == "ordinal":
        return pd.DataFrame(np.digitize(rng.logistic(locations), [-2, -0.7, 0.7, 2]))
    return pd.DataFrame(rng.poisson(2.5 * np.exp(0.5 * locations)))


def seconds(job: Callable[[], object]) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def costs(model: bm.LCA | bm.Mixed, data: pd.DataFrame) -> np.ndarray:
    """The quickest gradient in microseconds, and the median fit in seconds."""
    fit = model.fit(data, seed=0, progress=False)
    is_usual = fit.settings.effort == 0 and fit.params.count <= 4000
    assert is_usual, "A run that had to be lengthened would flatter the other model."
    sample = fit.patterns(data)
    kernel = Kernel(fit.mixture, sample.rows, sample.weights)
    thetas = np.tile(kernel.unconstrain(fit.params.at(0), 1e-6), (100, 1))
    gradient = min(seconds(lambda: kernel.log_posterior(thetas)) for _ in range(50)) / len(thetas)
    fits = [seconds(lambda seed=seed: model.fit(data, seed=seed, progress=False)) for seed in range(1, REPEATS + 1)]
    return np.array([1e6 * gradient, np.median(fits)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    allow_publishing(parser)
    settings, rows = parser.parse_args(), []
    for family in ("ordinal", "poisson"):
        data = simulate(family)
        ours, nominal = (costs(model, data) for model in (bm.Mixed(4, **{family: list(data)}), bm.LCA(4)))
        for place, (cost, unit) in enumerate((("A gradient", "µs"), ("A default fit", "s"))):
            times = {"As its family": f"{ours[place]:.1f} {unit}", "Nominal": f"{nominal[place]:.1f} {unit}"}
            rows.append(
                {"Items": family.title(), "Work": cost, **times, "Ratio": f"{ours[place] / nominal[place]:.2f}"}
            )
    publish("speed-families", rows, settings)


if __name__ == "__main__":
    main()
