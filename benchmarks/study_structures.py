"""Groups, schools, waves and survey designs: coverage of 95% intervals, false flags, and the numbers of classes."""

import functools
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from structured import ITEMS, PROFILES, Population, answers, coverage, drawn, in_psus, in_waves, model, true_classes
from studies import QUIET, options, percent, publish, replicate

import bayesmix as bm

SHARES = np.array([0.5, 0.3, 0.2])
CHAINS = {"chains": 2, "tune": 300, "draws": 500, "starts": 20, **QUIET}
EM = {"method": "em", "starts": 20, **QUIET}
# With schools or waves, a check takes longer than the fit.
MOST_LINKED_CHECKS = 80
MOVING = np.array([[0.6, 0.3, 0.1], [0.2, 0.55, 0.25], [0.15, 0.25, 0.6]])
STAYING = np.array([[0.88, 0.1, 0.02], [0.05, 0.85, 0.1], [0.02, 0.05, 0.93]])
GROUPS = np.array([[0.6, 0.3, 0.1], [0.4, 0.3, 0.3], [0.5, 0.2, 0.3], [0.3, 0.45, 0.25]])
UPPER_SHARES = np.array([0.7, 0.3])
FAR, NEAR = np.array([[0.7, 0.2, 0.1], [0.2, 0.45, 0.35]]), np.array([[0.6, 0.25, 0.15], [0.3, 0.4, 0.3]])

HEALTH = Population(
    np.array(
        [
            [0.03, 0.03, 0.005, 0.15, 0.02, 0.35, 0.2],
            [0.4, 0.12, 0.03, 0.33, 0.4, 0.7, 0.7],
            [0.12, 0.7, 0.65, 0.35, 0.01, 0.4, 0.25],
            [0.8, 0.85, 0.95, 0.65, 0.3, 0.85, 0.6],
        ]
    ),
    [0.55, 0.22, 0.14, 0.09],
    0.015,
    0.01,
    0.8,
)
RARE = Population(np.where(PROFILES["clear"] > 0.5, 0.6, 0.01), [0.6, 0.28, 0.12], 0.04, 0, 0.6)
CLUSTERED = Population(np.where(PROFILES["clear"] > 0.5, 0.85, 0.04), [0.5, 0.3, 0.2], 0.04, 0.06, 0)
# These three played no part in choosing the method.
DRUG_USE = Population(
    np.array(
        [[0.2, 0.02, 0.01, 0.002, 0.001, 0.001], [0.9, 0.7, 0.55, 0.03, 0.01, 0.005], [0.98, 0.9, 0.9, 0.7, 0.6, 0.4]]
    ),
    [0.7, 0.24, 0.06],
    0.02,
    0.03,
    1.0,
)
CHECKLIST = Population(
    np.random.default_rng(0).choice([0.01, 0.04, 0.2, 0.5, 0.8], (3, 30)), [0.6, 0.3, 0.1], 0.05, 0.03, 0.5
)
SCREENING = Population(
    np.array([[0.002, 0.01, 0.03, 0.05, 0.1, 0.2], [0.4, 0.6, 0.7, 0.8, 0.85, 0.97]]), [0.88, 0.12], 0.02, 0.02, 0.7
)


def waves(kind: str, n: int, moves: np.ndarray, n_waves: int, seed: int) -> dict[str, float]:
    data = in_waves(kind, n, SHARES, np.array([moves] * (n_waves - 1)), np.random.default_rng([seed, 1]))
    lta = bm.LTA(3, ITEMS, person="id", time="wave", continuous=kind == "continuous")
    fit = lta.fit(data, seed=seed, **CHAINS)
    order, truth = (
        true_classes(fit, kind),
        np.array([SHARES @ np.linalg.matrix_power(moves, t) for t in range(n_waves)]),
    )
    return {
        "Transitions": coverage(fit.transitions, np.array([moves[np.ix_(order, order)]] * (n_waves - 1))),
        "Shares by wave": coverage(fit.wave_shares, truth[:, order]),
        "Check flags": _flags(fit, data) if seed < MOST_LINKED_CHECKS else np.nan,
    }


def _flags(fit: bm.Fit, data: pd.DataFrame) -> bool:
    return bool(bm.check(fit, data, replicates=99, n_jobs=1).problems)


def groups(kind: str, sizes: tuple[int, ...], seed: int) -> dict[str, float]:
    """The last column is for the same people with one item shifted in the first group, by 1.2 or by 0.6 SD."""
    rng, group = np.random.default_rng([seed, 2]), np.repeat(np.arange(len(sizes)), sizes)
    classes, grouped = drawn(GROUPS[group], rng), model(kind, groups="group")
    data = answers(kind, classes, rng).assign(group=group)
    fit = grouped.fit(data, seed=seed, **CHAINS)
    shares, (first, second) = GROUPS[: len(sizes), true_classes(fit, kind)], np.triu_indices(len(sizes), 1)
    shifts = np.outer(group == 0, np.eye(8)[5]) * (0.6 if kind == "continuous" else 1.2)
    shifted = answers(kind, classes, rng, shifts).assign(group=group)
    flagged = [bm.invariance(fit, table, method="em", **QUIET).items["differs"] for table in (data, shifted)]
    return {
        "Group differences": coverage(fit.share_differences, shares[first] - shares[second]),
        "Check flags": _flags(fit, data),
        "An item flagged": flagged[0].any(),
        "Just the shifted item flagged": flagged[1].tolist() == [name == "q6" for name in ITEMS],
    }


def schools(kind: str, n_schools: int, size: int, mixes: np.ndarray, choosing: bool, seed: int) -> dict[str, float]:
    rng = np.random.default_rng([seed, 3])
    school = np.repeat(np.arange(n_schools), rng.integers(size // 2, size + size // 2 + 1, n_schools))
    data = answers(kind, drawn(mixes[rng.choice(2, n_schools, p=UPPER_SHARES)[school]], rng), rng).assign(school=school)
    if choosing:
        grid = [
            model(kind, k, nested_in="school", upper_classes=w)
            for k in range(1, 5)
            for w in range(1, 4 if k > 1 else 2)
        ]
        best = bm.compare(grid, data, seed=seed, **EM).best.model
        return {"Right": (best.n_classes, best.upper_classes) == (3, 2)}
    fit = model(kind, nested_in="school").fit(data, seed=seed, **CHAINS)
    mixes, found = mixes[:, true_classes(fit, kind)], fit.composition["estimate"].to_numpy().reshape(2, 3)
    upper = linear_sum_assignment(((found[:, None] - mixes) ** 2).sum(axis=-1))[1]
    return {
        "Upper shares": coverage(fit.upper_shares, UPPER_SHARES[upper]),
        "Composition": coverage(fit.composition, mixes[upper]),
        "Check flags": _flags(fit, data) if seed < MOST_LINKED_CHECKS else np.nan,
    }


def clusters(kind: str, n_psus: int, size: int, weighted: bool, choosing: bool, seed: int) -> dict[str, float]:
    """PSUs' shares are Dirichlet, with a design effect of 4. If `weighted`, class and an answer affect sampling."""
    rng, correlation = np.random.default_rng([seed, 4]), 3 / (size - 1)
    psu = np.repeat(np.arange(n_psus), size * (1 + weighted))
    classes = drawn(rng.dirichlet(SHARES * (1 / correlation - 1), n_psus)[psu], rng)
    data = answers(kind, classes, rng).assign(psu=psu, stratum=psu // (2 if weighted else n_psus), weight=1.0)
    # A trait of the PSU that has nothing to do with class.
    data = data.assign(
        x=rng.normal(size=n_psus)[psu], y=classes + rng.normal(size=n_psus)[psu] + rng.normal(size=len(psu))
    )
    if weighted:
        chances = np.array([0.35, 0.6, 0.75])[classes] * np.where(data["q1"] > 0.5, 1.3, 0.75)
        data = data.assign(weight=1 / chances)[rng.random(len(data)) < chances]
    data, design = data.assign(half=data["psu"] % 2), {"strata": "stratum", "psu": "psu", "weights": "weight"}
    if choosing:
        grid = [model(kind, k) for k in range(1, 5)]
        return {"Right": bm.compare(grid, data, seed=seed, **design, **EM).best.model.n_classes == 3}
    fit, ignoring = (model(kind).fit(data, seed=seed, **given, **CHAINS) for given in (design, {"weights": "weight"}))
    order = true_classes(fit, kind)
    slopes = bm.covariates(fit, data, "x", draws=50, **QUIET).table.query("term == 'x'")
    return {
        "Shares": coverage(fit.shares, SHARES[order]),
        "Shares, PSUs ignored": coverage(ignoring.shares, SHARES[true_classes(ignoring, kind)]),
        "Slopes": coverage(slopes, np.zeros(2)),
        "Outcome means": coverage(bm.outcomes(fit, data, "y", draws=50, **QUIET).table, order),
        "Check flags": _flags(fit, data),
        "An item flagged": bm.invariance(fit, data, "half", method="em", **QUIET).items["differs"].any(),
    }


def few_psus(population: Population, strata: int, each: int, size: int, seed: int) -> dict[str, float]:
    """Designs with far fewer degrees of freedom than the model has parameters."""
    data = in_psus(population, strata, each, size, np.random.default_rng([seed, 5]))
    lca = bm.LCA(len(population.shares), list(data.columns[:-3]))
    fit = lca.fit(data, strata="stratum", psu="psu", weights="weight", seed=seed, **CHAINS)
    table = fit.profiles.query("parameter == 0")
    found, truth = table["estimate"].to_numpy().reshape(lca.n_classes, -1), 1 - population.yes
    order = linear_sum_assignment(((found[:, None] - truth) ** 2).sum(axis=-1))[1]
    truth = truth[order].ravel()
    is_rare = np.minimum(truth, 1 - truth) < 0.051
    return {
        "Shares": coverage(fit.shares, np.array(population.shares)[order]),
        "Common answers": coverage(table[~is_rare], truth[~is_rare]),
        "Rare answers": coverage(table[is_rare], truth[is_rare]),
    }


PARTS: dict[str, tuple[Callable[..., dict[str, float]], dict[str, tuple]]] = {
    "waves": (
        waves,
        {
            "Clear, N = 500, 2 waves": ("clear", 500, MOVING, 2),
            "Overlapping, N = 1,000, 2 waves": ("overlapping", 1000, MOVING, 2),
            "Clear, N = 300, 4 waves, moves down to .02": ("clear", 300, STAYING, 4),
            "Rare answers, N = 800, 3 waves, moves down to .02": ("rare answers", 800, STAYING, 3),
            "Continuous, N = 400, 3 waves": ("continuous", 400, MOVING, 3),
        },
    ),
    "groups": (
        groups,
        {
            "Clear, 2 x 500": ("clear", (500, 500)),
            "Overlapping, 2 x 500": ("overlapping", (500, 500)),
            "Clear, 150, 60, 90 and 200": ("clear", (150, 60, 90, 200)),
            "Rare answers, 2 x 400": ("rare answers", (400, 400)),
            "Continuous, 2 x 150": ("continuous", (150, 150)),
        },
    ),
    "schools": (
        schools,
        {
            "Clear, 50 schools of 30": ("clear", 50, 30, FAR),
            "Overlapping, 100 schools of 10": ("overlapping", 100, 10, FAR),
            "Clear, 60 schools of 30, similar mixes": ("clear", 60, 30, NEAR),
            "Continuous, 25 schools of 30": ("continuous", 25, 30, FAR),
        },
    ),
    "designs": (
        clusters,
        {
            "Clear, 50 PSUs of 30": ("clear", 50, 30, False),
            "Overlapping, 60 PSUs of 25": ("overlapping", 60, 25, False),
            "Clear, 12 PSUs of 80": ("clear", 12, 80, False),
            "Clear, weighted, 30 strata of 2 PSUs of 25": ("clear", 60, 25, True),
            "Rare answers, weighted, 30 strata of 2 PSUs of 25": ("rare answers", 60, 25, True),
            "Continuous, 40 PSUs of 20": ("continuous", 40, 20, False),
        },
    ),
    "few": (
        few_psus,
        {
            "Health, 31 parameters, 14 strata of 2 PSUs of 170": (HEALTH, 14, 2, 170),
            "Answers of .01, 26 parameters, 8 strata of 2 PSUs of 80": (RARE, 8, 2, 80),
            "Clustered answers, 26 parameters, 12 PSUs of 80": (CLUSTERED, 1, 12, 80),
            "Drug use, 20 parameters, 10 strata of 2 PSUs of 150": (DRUG_USE, 10, 2, 150),
            "Checklist, 92 parameters, 5 strata of 3 PSUs of 70": (CHECKLIST, 5, 3, 70),
            "Screening, 13 parameters, 4 strata of 2 PSUs of 250": (SCREENING, 4, 2, 250),
        },
    ),
}


def main() -> None:
    settings = options(__doc__, 200, (*PARTS, "choice"))
    for part in settings.only:
        jobs = {}
        for structure in ("schools", "designs") if part == "choice" else (part,):
            one, designs = PARTS[structure]
            choosing = [part == "choice"] if structure in ("schools", "designs") else []
            jobs |= {name: functools.partial(one, *design, *choosing) for name, design in designs.items()}
        results = {name: replicate(job, settings, name) for name, job in jobs.items()}
        rows = [{"Design": name, **found.apply(percent)} for name, found in results.items()]
        publish(f"structures-{part}", rows, settings)


if __name__ == "__main__":
    main()
