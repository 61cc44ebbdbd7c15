"""How often the default comparison finds the right number of classes, or none, and covers their shares."""

import dataclasses
import functools
import math
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import realistic
from designs import FRESH, TUNED, Design, normal
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score
from studies import QUIET, options, publish, replicate

import bayesmix as bm
from bayesmix.selection.choosing import contest, judging, plain, recommendation, standings

STARTS, SEARCH_STARTS = 20, 10
CHAINS = {"chains": 2, "tune": 300, "draws": 500, "starts": STARTS}
BRIEF_CHAINS = {"chains": 1, "tune": 150, "draws": 500, "starts": SEARCH_STARTS}
REAL_DATA = Path(__file__).resolve().parents[2] / "shared/reference/data"
_MASKING_LEVELS = ((250, 500, 1000), (2, 3, 4), (10, 20, 30), (0, 5, 10), (0.05, 0.1, 0.2), ("equal", "large", "small"))


def by_bic(result: bm.Comparison, n_asked: int) -> bm.Fit:
    """The lowest BIC among the eligible models that were asked for."""
    table = result.table.head(n_asked).query("eligible")
    return result.fits[table["design_bic" if "design_bic" in table else "bic"].idxmin()]


def compare(design: Design, seed: int) -> tuple[bm.Comparison, bm.Fit]:
    """The default comparison, and the fit that BIC would pick."""
    models = design.kind.grid(max(len(design.shares) + 1, 4 if design.kind is bm.LPA else 5), **design.settings)
    running = {"starts": SEARCH_STARTS, "seed": seed, "checks": False, **design.fitting, **QUIET}
    result = bm.compare(models, design.simulate(seed), "em", **running)
    return result, by_bic(result, len(models))


def rated(design: Design, result: bm.Comparison, lowest: bm.Fit) -> dict[str, float]:
    found, truth = {}, len(design.shares)
    if truth > 1:
        found = {"BIC's K right": lowest.model.n_classes == truth, "K right": result.best.model.n_classes == truth}
    verdicts = {'"Classes"': result.verdict == "classes", '"Unclear"': result.verdict == "unclear"}
    return found | verdicts | {"No classes": result.verdict in ("continuum", "one population")}


def choice(design: Design, seed: int) -> dict[str, float]:
    return rated(design, *compare(design, seed))


def choice_and_coverage(design: Design, seed: int) -> dict[str, float]:
    """Where K is right, the recommended model is sampled too."""
    result, lowest = compare(design, seed)
    found = rated(design, result, lowest)
    if found.get("K right"):
        found["Shares covered"] = covered_shares(design, result.best.model, seed, BRIEF_CHAINS).mean()
    return found


def at_random(seed: int) -> dict[str, float]:
    design = realistic.at_random(seed)
    return {"has classes": len(design.shares) > 1, **choice_and_coverage(design, seed)}


def covered_shares(design: Design, model: Any, seed: int, chains: dict[str, int]) -> np.ndarray:
    """By true class. With waves, classes are matched at the first."""
    data, n_classes = design.simulate(seed), len(design.shares)
    fit = model.fit(data, seed=seed, **chains, **design.fitting, **QUIET)
    chances = np.nan_to_num(fit.predict_proba(data, **QUIET).to_numpy()).reshape(len(data), -1)[:, :n_classes]
    fitted = linear_sum_assignment(np.eye(n_classes)[data["true_class"] - 1].T @ chances, maximize=True)[1]
    shares, truth = fit.shares.iloc[fitted], np.array(design.shares)
    return (shares["lower"].le(truth) & shares["upper"].ge(truth)).to_numpy()


def coverage(design: Design, seed: int) -> dict[str, float]:
    """Of the true model's intervals for the shares."""
    covered = covered_shares(design, design.kind(len(design.shares), **design.settings, **design.truly), seed, CHAINS)
    return {"All shares": covered.mean(), "Smallest class": covered[np.argmin(design.shares)]}


def in_percent(means: pd.Series) -> dict[str, str]:
    return {str(name): f"{100 * mean:.0f}" for name, mean in means.dropna().items()}


def rates(one: Callable[[Design, int], dict[str, float]], designs: dict[str, Design], settings: Namespace) -> list[Any]:
    """Percentages, a row a design, and the mean of the rows with classes and of those without."""
    rows = []
    for has_classes, title in ((True, "**Mean, with classes**"), (False, "**Mean, without**")):
        alike = {name: design for name, design in designs.items() if (len(design.shares) > 1) == has_classes}
        found = {name: replicate(functools.partial(one, each), settings, name).mean() for name, each in alike.items()}
        if found:
            found[title] = pd.DataFrame(found).astype(float).mean(axis=1)
        rows += [{"Design": name, **in_percent(means)} for name, means in found.items()]
    return rows


def _without(owner: Any, name: str, value: Any) -> Callable[[], Any]:
    return lambda: mock.patch.object(owner, name, value)


# What switches each part of the rule off, and a design that it is there for.
MECHANISMS = {
    "A trait inside the classes": (
        _without(contest._Contest, "_trait_inside", lambda *_: None),
        "A taxon with severity; 10 Likert, N 600",
    ),
    "Its charge": (
        _without(standings, "POLICY", dataclasses.replace(standings.POLICY, unasked_charge=0.0)),
        "Low, half, high; s .76, N 200",
    ),
    "Located classes": (_without(contest, "_LOCATED", ()), "Three levels; 8 binary, N 500"),
    "Skewed traits and styles": (_without(contest, "_MOST_REFINED_TRAITS", 0), "Skewed trait; 10 binary, N 5,000"),
    "AIC's veto of a continuum": (
        _without(standings.Standings, "aic_favours_classes", False),
        "20 rare symptoms; N 600",
    ),
    "Overlapping pairs": (
        _without(contest, "_with_overlap", lambda space, most, pairs: pairs),
        "Three dummies of one question; N 500",
    ),
    "Overdispersion of the ordinal form": (
        _without(contest, "_CHANCE_SDS", math.inf),
        "Far-apart profiles with skew 1; N 2,000",
    ),
    "The effective N of waves": (
        _without(plain, "_repeats", lambda *_: 1.0),
        "Answers that persist over four waves; N 400",
    ),
    "Uninformative weights left out": (
        _without(recommendation, "are_informative", lambda *_: True),
        "Weights, design effect 3.9; K 3, N 500",
    ),
    "People's whole histories": (
        _without(judging, "_over_the_waves", lambda pool, judgement: judgement),
        "Transitions and a stable trait; N 600",
    ),
    "The scores' own densities": (
        _without(judging, "_within_densities", lambda pool, judgement: judgement),
        "Three traits inside; 12 scores, N 500",
    ),
    "Gaps in the scores": (_without(judging, "_with_gaps", lambda pool, judgement: judgement), "Far-apart levels"),
}
# Their rates lie so near the lowest that is acceptable that 40 data sets cannot say on which side.
HARDEST = (
    "Low, half, high; s .76, N 200",
    "Low, half, high; .6/.3/.1, s .77, N 300",
    "Severity, r .1; 12 binary, N 800",
    "Three levels; 8 binary, N 500",
    "Transitions and a stable trait; N 600",
    "The same, 0.8 SD up",
)
FAR_APART = {
    "Far-apart levels": Design(300, (0.5, 0.3, 0.2), normal(np.outer([0, 6, 12], np.ones(4)), correlation=0.7), bm.LPA),
    "Far-apart profiles with skew 1; N 2,000": Design(
        2000, (0.5, 0.3, 0.2), realistic.severe(2.5 * realistic.PROFILES, skew=1.0), bm.LPA
    ),
}


def with_and_without(mechanism: str, design: Design, seed: int) -> dict[str, float]:
    """Right is the true K with no verdict against it or, without classes, any verdict but "classes"."""

    def is_right() -> bool:
        found = choice(design, seed)
        return bool(found["K right"] and not found["No classes"] if "K right" in found else not found['"Classes"'])

    with MECHANISMS[mechanism][0]():
        without = is_right()
    return {"Right with it": is_right(), "Without": without}


def real_data() -> list[dict[str, Any]]:
    """Data sets whose true groups, if they have any, the comparison never sees."""
    truths = {"iris": "Species", "penguins": "species", "faithful": None, "house_votes84": "party"}
    tables = {name: (pd.read_csv(REAL_DATA / f"{name}.csv"), truth) for name, truth in truths.items()}
    tables["penguins"] = tables["penguins"][0].filter(regex="^species|_mm$|_g$").dropna(), "species"
    tables["wine"] = bm.datasets.load("wine"), "cultivar"
    bfi = pd.read_csv(REAL_DATA / "bfi.csv")
    tables |= {f"bfi, scale {letter}": (bfi.filter(regex=rf"^{letter}\d$"), None) for letter in "ACENO"}
    rows = []
    for name, (data, truth) in tables.items():
        items, kind = [item for item in data if item != truth], bm.LCA if name.startswith(("bfi", "house")) else bm.LPA
        result = bm.compare(kind.grid(5, items), data, "em", seed=1, checks=False, **QUIET)
        rows.append({"Data": name, "Verdict": result.verdict, "K": result.best.model.n_classes, "True groups": ""})
        if truth:
            classes = result.best.predict(data, **QUIET).dropna()
            index = adjusted_rand_score(data[truth][classes.index], classes)
            rows[-1] |= {"True groups": data[truth].nunique(), "Adjusted Rand index": f"{index:.2f}"}
    return rows


def masking(seed: int) -> dict[str, float]:
    """One data set of a random condition of the masking study."""
    rng = np.random.default_rng([seed, 14])
    data = bm.simulate.masking(*(levels[rng.integers(3)] for levels in _MASKING_LEVELS), seed=seed)
    result = bm.compare(bm.LCA.grid(6), data, "em", starts=10, seed=seed, **QUIET)
    fits = {"BIC": by_bic(result, 6), "default": result.best}
    found = {name: adjusted_rand_score(data["true_class"], fit.predict(data, **QUIET)) for name, fit in fits.items()}
    return found | {"difference": found["default"] - found["BIC"]}


def main() -> None:
    simple, with_classes = TUNED | FRESH, realistic.WITH_CLASSES
    studies = {
        "realistic": (choice_and_coverage, with_classes | realistic.WITHOUT_CLASSES),
        "hardest": (choice_and_coverage, {name: (simple | with_classes)[name] for name in HARDEST}),
        "odd": (choice, realistic.WITH_AN_ODD_GROUP),
        "simple": (choice, simple),
        "shares": (coverage, {name: design for name, design in simple.items() if len(design.shares) > 1}),
    }
    settings = options(__doc__, 40, ("random", *studies, "masking", "mechanisms", "real"))
    if "random" in settings.only:
        found = replicate(at_random, settings, "random designs")
        parts = {"With classes": found["has classes"] == 1, "Without": found["has classes"] == 0}
        means = {name: found[is_in].drop(columns="has classes").mean() for name, is_in in parts.items()}
        rows = [{"Designs": name, "Data sets": parts[name].sum(), **in_percent(means[name])} for name in parts]
        publish("choice-random", rows, settings)
    for name in (name for name in studies if name in settings.only):
        publish(f"choice-{name}", rates(*studies[name], settings), settings)
    if "masking" in settings.only:
        found = replicate(masking, settings, "masking")
        rows = [{name: f"{values.mean():.3f} ({values.sem():.3f})" for name, values in found.items()}]
        publish("choice-masking", rows, settings)
    if "mechanisms" in settings.only:
        designs, rows = simple | studies["realistic"][1] | FAR_APART, []
        for name, (_, design) in MECHANISMS.items():
            found = replicate(functools.partial(with_and_without, name, designs[design]), settings, name)
            rows.append({"Part of the rule": name, "Design": design, **in_percent(found.mean())})
        publish("choice-mechanisms", rows, settings)
    if "real" in settings.only:
        publish("choice-real", real_data(), Namespace(publish=settings.publish))


if __name__ == "__main__":
    main()
