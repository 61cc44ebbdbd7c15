"""The coverage of shares and loadings under each model with traits, and what a trait costs a posterior."""

import argparse
import functools
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from realistic import THREE_SHARES, halves
from scipy.optimize import linear_sum_assignment
from studies import QUIET, options, percent, publish, replicate

import bayesmix as bm

CHAINS = {"chains": 1, "tune": 150, "draws": 500, "starts": 10}
# Binary items tell the least about the shares. So they get more data sets, and a default run, since the ends of a short
# chain's intervals are noisy enough to cost some coverage.
NEAREST_A_LIMIT = "One trait, binary items"
N, N_ITEMS, SKEW, STYLE = 600, 12, 0.4, 0.3
FIVE_POINT_CUTS, PLACES = (-2.5, -1.0, 1.0, 2.5), np.array([-2.0, 0.0, 2.0])
LSAY = Path(__file__).resolve().parents[2] / "shared/reference/data/lsay_rilta.csv"
LSAY_WAVES = [[f"AB39{letter}" for letter in "MTUWX"], [f"GA33{letter}" for letter in "AHIKL"]]


@dataclass(frozen=True)
class People:
    """`loadings` are in the order of the fit's. With waves, `classes` are those at the first."""

    data: pd.DataFrame
    classes: np.ndarray
    loadings: np.ndarray


def answers(kind: str, locations: np.ndarray, rng: np.random.Generator, stretch: np.ndarray | int = 1) -> pd.DataFrame:
    if kind == "Gaussian":
        return pd.DataFrame(rng.normal(locations, 1.5))
    if kind == "Poisson":
        return pd.DataFrame(rng.poisson(np.exp(1 + locations)))
    cuts = [0.0] if kind == "binary" else FIVE_POINT_CUTS
    return pd.DataFrame(np.digitize(locations + rng.logistic(size=locations.shape) / stretch, cuts))


def loadings_of(n_items: int) -> np.ndarray:
    return np.resize([0.7, 0.9, 1.1], n_items)


def one_trait(kind: str, rng: np.random.Generator, n: int = N, n_items: int = N_ITEMS) -> People:
    classes, unit = rng.choice(3, n, p=THREE_SHARES), 0.3 if kind == "Poisson" else 1.0
    locations = 3.5 * (halves(n_items)[classes] - 0.5) + np.outer(rng.normal(size=n), loadings_of(n_items))
    return People(answers(kind, unit * locations, rng), classes, unit * loadings_of(n_items))


def two_named(kind: str, rng: np.random.Generator) -> People:
    """The even items measure one trait, and the odd ones another. They correlate at .4."""
    classes, traits = rng.choice(3, N, p=THREE_SHARES), rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], N)
    locations = 3.5 * (halves(N_ITEMS)[classes] - 0.5) + np.tile(traits, N_ITEMS // 2) * loadings_of(N_ITEMS)
    return People(answers(kind, locations, rng), classes, loadings_of(N_ITEMS))


def over_waves(rng: np.random.Generator) -> People:
    """Eight items at two waves. Three in ten people draw their class anew, so the shares stay the same."""
    first, fresh = rng.choice(3, (2, N), p=THREE_SHARES)
    classes = first, np.where(rng.random(N) < 0.7, first, fresh)
    shifts = np.outer(rng.normal(size=N), loadings_of(8))
    locations = np.hstack([3.5 * (halves(8)[at_wave] - 0.5) + shifts for at_wave in classes])
    return People(answers("binary", locations, rng), first, loadings_of(8))


def skewed(rng: np.random.Generator) -> People:
    trait, loadings = np.expm1(SKEW * rng.normal(size=N)) / SKEW, 1.5 * loadings_of(N_ITEMS)
    return People(answers("ordinal", np.outer(trait, loadings), rng), np.zeros(N, int), loadings)


def with_style(rng: np.random.Generator) -> People:
    loadings, stretch = loadings_of(8), np.exp(STYLE * rng.normal(size=(N, 1)))
    return People(answers("ordinal", np.outer(rng.normal(size=N), loadings), rng, stretch), np.zeros(N, int), loadings)


def located(rng: np.random.Generator) -> People:
    classes = rng.choice(3, N, p=THREE_SHARES)
    return People(
        answers("ordinal", np.outer(PLACES[classes], loadings_of(N_ITEMS)), rng), classes, loadings_of(N_ITEMS)
    )


ITEMS = list(range(N_ITEMS))
PLAIN = {"binary": bm.LCA(3), "ordinal": bm.LCA(3, ordinal=True), "Gaussian": bm.LPA(3)}
DESIGNS = {
    **{
        f"One trait, {kind} items": (model.changed(traits=1), functools.partial(one_trait, kind))
        for kind, model in (PLAIN | {"Poisson": bm.Mixed(3, poisson=ITEMS)}).items()
    },
    "Two named traits, Gaussian items": (
        bm.LPA(3, traits={"even": ITEMS[::2], "odd": ITEMS[1::2]}),
        functools.partial(two_named, "Gaussian"),
    ),
    "Random-intercept LTA": (bm.LTA(3, waves=[list(range(8)), list(range(8, 16))], traits=1), over_waves),
    "Located classes": (bm.LCA(3, ordinal=True, located=True), located),
    "One class, a skewed trait": (bm.LCA(1, ordinal=True, traits=1, skewed_trait=True), skewed),
    "One class, a response style": (bm.LCA(1, ordinal=True, traits=1, response_style=True), with_style),
}


def covered(table: pd.DataFrame, truth: np.ndarray) -> float:
    return float((table["lower"].le(truth) & table["upper"].ge(truth)).mean())


def coverage(design: str, seed: int) -> dict[str, float]:
    model, simulate = DESIGNS[design]
    people = simulate(np.random.default_rng([seed, 24]))
    fit = model.fit(people.data, seed=seed, **({} if design == NEAREST_A_LIMIT else CHAINS), **QUIET)
    loadings, truth = fit.loadings, people.loadings[fit.loadings["item"].astype(int)]
    if model.located:
        # The scale's unit is the loading of an anchor, which has no interval.
        is_anchor = (loadings["lower"] == loadings["upper"]).to_numpy()
        loadings, truth = loadings[~is_anchor], truth[~is_anchor] / truth[is_anchor]
    found = {"Loadings": covered(loadings, truth)}
    if model.n_classes > 1:
        chances = fit.predict_proba(people.data, **QUIET).to_numpy().reshape(N, -1)[:, :3]
        matches = linear_sum_assignment(chances.T @ np.eye(3)[people.classes], maximize=True)[1]
        found["Shares"] = covered(fit.shares, np.array(THREE_SHARES)[matches])
    return found


def seconds(model: bm.LCA | bm.LPA | bm.LTA, data: pd.DataFrame) -> list[float]:
    """Of processor time for a default posterior from each of nine seeds, once its code is compiled."""
    model.fit(data, seed=1, chains=1, tune=30, draws=30, starts=2, **QUIET)
    times = []
    for seed in range(1, 10):
        started = time.process_time()
        model.fit(data, seed=seed, **QUIET)
        times.append(time.process_time() - started)
    return times


def median_and_range(times: list[float]) -> str:
    return f"{np.median(times):.1f} s ({min(times):.1f} to {max(times):.1f})"


def cost(name: str, model: bm.LCA | bm.LPA | bm.LTA, data: pd.DataFrame) -> dict[str, str]:
    plain, shifted = (seconds(model.changed(traits=count), data) for count in (0, 1))
    return {
        "Items": name,
        "Plain": median_and_range(plain),
        "With one trait": median_and_range(shifted),
        "Ratio": f"{np.median(shifted) / np.median(plain):.1f}",
    }


def main() -> None:
    settings = options(__doc__, 100, ("speed", "coverage"))
    if "speed" in settings.only:
        data = {kind: one_trait(kind, np.random.default_rng(24), 1000, 20).data for kind in PLAIN}
        rows = [cost(kind, model, data[kind]) for kind, model in PLAIN.items()]
        rows.append(cost("Five of the LSAY at two waves, four classes", bm.LTA(4, waves=LSAY_WAVES), pd.read_csv(LSAY)))
        publish("traits-speed", rows, argparse.Namespace(publish=settings.publish))
    if "coverage" in settings.only:
        rows = []
        for name in DESIGNS:
            count = settings.datasets * (10 if name == NEAREST_A_LIMIT else 1)
            sized = argparse.Namespace(**vars(settings) | {"datasets": count})
            found = replicate(functools.partial(coverage, name), sized, name)
            rows.append({"Model": name, "Data sets": count, **found.apply(percent)})
        publish("traits-coverage", rows, settings)


if __name__ == "__main__":
    main()
