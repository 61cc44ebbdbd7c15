"""The coverage of shares and loadings under one trait within three classes, and what the trait costs a posterior."""

import functools
import time

import numpy as np
import pandas as pd
from realistic import THREE_SHARES, halves
from scipy.optimize import linear_sum_assignment
from studies import QUIET, options, percent, print_table, replicate

import bayesmix as bm

CHAINS = {"chains": 2, "tune": 300, "draws": 400, "starts": 10}
MODELS = {"binary": bm.LCA(3), "ordinal": bm.LCA(3, ordinal=True), "Gaussian": bm.LPA(3)}


def simulate(items: str, n: int, n_items: int, seed: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The answers, each person's class, and the loadings."""
    rng = np.random.default_rng([seed, 24])
    classes, loadings = rng.choice(3, n, p=THREE_SHARES), np.resize([0.7, 0.9, 1.1], n_items)
    locations = 3.5 * (halves(n_items)[classes] - 0.5) + np.outer(rng.normal(size=n), loadings)
    if items == "Gaussian":
        return pd.DataFrame(rng.normal(locations, 1.5)), classes, loadings
    cuts = [0.0] if items == "binary" else [-2.5, -1.0, 1.0, 2.5]
    return pd.DataFrame(np.digitize(rng.logistic(locations), cuts)), classes, loadings


def coverage(items: str, seed: int) -> dict[str, float]:
    data, classes, loadings = simulate(items, 600, 12, seed)
    fit = MODELS[items].changed(traits=1).fit(data, seed=seed, **CHAINS, **QUIET)
    overlaps = fit.predict_proba(data, **QUIET).to_numpy().T @ np.eye(3)[classes]
    shares = np.array(THREE_SHARES)[linear_sum_assignment(overlaps, maximize=True)[1]]
    tables = {"shares": (fit.shares, shares), "loadings": (fit.loadings, loadings)}
    return {name: (own["lower"].le(truth) & own["upper"].ge(truth)).mean() for name, (own, truth) in tables.items()}


def seconds(model: bm.LCA | bm.LPA, data: pd.DataFrame) -> float:
    """Of processor time for a default posterior, once its code is compiled."""
    model.fit(data, seed=1, chains=1, tune=30, draws=30, starts=2, **QUIET)
    started = time.process_time()
    model.fit(data, seed=1, **QUIET)
    return time.process_time() - started


def main() -> None:
    settings = options(__doc__, 100, ("speed", "coverage"))
    if "speed" in settings.only:
        rows = []
        for items, model in MODELS.items():
            data = simulate(items, 1000, 20, 0)[0]
            plain, shifted = (seconds(model.changed(traits=count), data) for count in (0, 1))
            rows.append({"Items": items, "Plain": f"{plain:.1f} s", "With a trait": f"{shifted:.1f} s"})
        print_table(rows)
    for items in MODELS if "coverage" in settings.only else ():
        print_table([{"Items": items, **replicate(functools.partial(coverage, items), settings, items).apply(percent)}])


if __name__ == "__main__":
    main()
