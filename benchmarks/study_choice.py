"""How often the default comparison finds the right number of classes, or none."""

import functools

import numpy as np
import pandas as pd
from designs import FRESH, TUNED, Design
from sklearn.metrics import adjusted_rand_score
from studies import QUIET, options, percent, print_table, replicate

import bayesmix as bm
from bayesmix.simulate.contest import Condition

MAX_CLASSES, STARTS = 5, 20
VERDICTS = ("classes", "unclear", "continuum", "one population")
_MASKING_LEVELS = ((250, 500, 1000), (2, 3, 4), (10, 20, 30), (0, 5, 10), (0.05, 0.1, 0.2), ("equal", "large", "small"))


def by_bic(result: bm.Comparison, n_asked: int) -> bm.Fit:
    """The lowest BIC among the eligible models that were asked for."""
    table = result.table.head(n_asked).query("eligible")
    return result.fits[table["design_bic" if "design_bic" in table else "bic"].idxmin()]


def choice(design: Design, seed: int) -> dict[str, float]:
    models, truth = design.kind.grid(MAX_CLASSES, **design.settings), len(design.shares)
    result = bm.compare(models, design.simulate(seed), "em", starts=STARTS, seed=seed, **design.fitting, **QUIET)
    found = result.best.model.n_classes
    return {
        "BIC right": by_bic(result, len(models)).model.n_classes == truth,
        "right": found == truth,
        "too many": found > truth,
        "plausible": truth in result.plausible,
        **{name: result.verdict == name for name in VERDICTS},
    }


def masking(seed: int) -> dict[str, float]:
    """One data set of a random condition of the masking study."""
    rng = np.random.default_rng([seed, 14])
    data = bm.simulate.masking(*Condition(*(levels[rng.integers(3)] for levels in _MASKING_LEVELS)), seed=seed)
    result = bm.compare(bm.LCA.grid(6), data, "em", starts=10, seed=seed, **QUIET)
    fits = {"BIC": by_bic(result, 6), "default": result.best}
    found = {name: adjusted_rand_score(data["true_class"], fit.predict(data, **QUIET)) for name, fit in fits.items()}
    return found | {"difference": found["default"] - found["BIC"]}


def main() -> None:
    settings = options(__doc__, 100, ("tuned", "fresh", "masking"))
    for designs in (own for name, own in {"tuned": TUNED, "fresh": FRESH}.items() if name in settings.only):
        rates = {
            name: replicate(functools.partial(choice, own), settings, name).mean() for name, own in designs.items()
        }
        table = (100 * pd.DataFrame(rates).T).round().astype(int).rename_axis("design")
        has_classes = np.array([len(design.shares) > 1 for design in designs.values()])
        print_table(table[has_classes].reset_index().to_dict("records"))
        print_table(table.loc[~has_classes, ["BIC right", *VERDICTS]].reset_index().to_dict("records"))
    if "masking" in settings.only:
        print_table([replicate(masking, settings, "masking").apply(percent).to_dict()])


if __name__ == "__main__":
    main()
