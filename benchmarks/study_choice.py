"""How often the default comparison finds the right number of classes, or none, and covers their shares."""

import functools
from argparse import Namespace
from collections.abc import Callable

import numpy as np
import pandas as pd
import realistic
from designs import FRESH, TUNED, Design
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score
from studies import QUIET, options, percent, print_table, replicate

import bayesmix as bm

STARTS, SEARCH_STARTS = 20, 10
CHAINS = {"chains": 2, "tune": 300, "draws": 500, "starts": STARTS}
VERDICTS = ("classes", "unclear", "continuum", "one population")
_MASKING_LEVELS = ((250, 500, 1000), (2, 3, 4), (10, 20, 30), (0, 5, 10), (0.05, 0.1, 0.2), ("equal", "large", "small"))


def by_bic(result: bm.Comparison, n_asked: int) -> bm.Fit:
    """The lowest BIC among the eligible models that were asked for."""
    table = result.table.head(n_asked).query("eligible")
    return result.fits[table["design_bic" if "design_bic" in table else "bic"].idxmin()]


def choice(design: Design, seed: int) -> dict[str, float]:
    truth = len(design.shares)
    models = design.kind.grid(max(truth + 1, 4 if design.kind is bm.LPA else 5), **design.settings)
    running = {"starts": SEARCH_STARTS, "seed": seed, "checks": False, **design.fitting, **QUIET}
    result = bm.compare(models, design.simulate(seed), "em", **running)
    found = result.best.model.n_classes
    return {
        "BIC right": by_bic(result, len(models)).model.n_classes == truth,
        "right": found == truth,
        "too many": found > truth,
        "plausible": truth in result.plausible,
        **{name: result.verdict == name for name in VERDICTS},
    }


def at_random(seed: int) -> dict[str, float]:
    design = realistic.at_random(seed)
    return {"has classes": len(design.shares) > 1, **choice(design, seed)}


def coverage(design: Design, seed: int) -> dict[str, float]:
    """Of the true model's intervals for the shares."""
    data, n_classes = design.simulate(seed), len(design.shares)
    model = design.kind(n_classes, **design.settings, **design.truly)
    fit = model.fit(data, seed=seed, **CHAINS, **design.fitting, **QUIET)
    overlaps = np.nan_to_num(fit.predict_proba(data, **QUIET).to_numpy()).T @ np.eye(n_classes)[data["true_class"] - 1]
    truth = np.array(design.shares)[linear_sum_assignment(overlaps, maximize=True)[1]]
    covered = (fit.shares["lower"].le(truth) & fit.shares["upper"].ge(truth)).to_numpy()
    return {"all shares": covered.mean(), "smallest class": covered[truth.argmin()]}


def rates(one: Callable[[Design, int], dict[str, float]], designs: dict[str, Design], settings: Namespace) -> None:
    """Print percentages, a row a design, and the mean of the rows with classes and of those without."""
    for has_classes in (True, False):
        own = {name: design for name, design in designs.items() if (len(design.shares) > 1) == has_classes}
        found = {name: replicate(functools.partial(one, design), settings, name).mean() for name, design in own.items()}
        if found:
            table = pd.DataFrame(found).assign(mean=lambda columns: columns.mean(axis=1)).T
            print_table((100 * table).round().astype(int).rename_axis("design").reset_index().to_dict("records"))


def masking(seed: int) -> dict[str, float]:
    """One data set of a random condition of the masking study."""
    rng = np.random.default_rng([seed, 14])
    data = bm.simulate.masking(*(levels[rng.integers(3)] for levels in _MASKING_LEVELS), seed=seed)
    result = bm.compare(bm.LCA.grid(6), data, "em", starts=10, seed=seed, **QUIET)
    fits = {"BIC": by_bic(result, 6), "default": result.best}
    found = {name: adjusted_rand_score(data["true_class"], fit.predict(data, **QUIET)) for name, fit in fits.items()}
    return found | {"difference": found["default"] - found["BIC"]}


def main() -> None:
    groups = {
        "realistic": realistic.WITH_CLASSES | realistic.WITHOUT_CLASSES,
        "odd": realistic.WITH_AN_ODD_GROUP,
        "simple": TUNED | FRESH,
    }
    settings = options(__doc__, 40, ("random", *groups, "shares", "masking"))
    if "random" in settings.only:
        found = replicate(at_random, settings, "random designs").groupby("has classes")
        print_table([{"sets": len(own), **own.apply(percent)} for _, own in found])
    for name in (name for name in groups if name in settings.only):
        rates(choice, groups[name], settings)
    if "shares" in settings.only:
        rates(coverage, {name: design for name, design in groups["simple"].items() if len(design.shares) > 1}, settings)
    if "masking" in settings.only:
        print_table([replicate(masking, settings, "masking").apply(percent).to_dict()])


if __name__ == "__main__":
    main()
