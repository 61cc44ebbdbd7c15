"""Whether `full-varying` finds far-apart classes where its likelihood has spurious maxima.

Prints the mean (and lowest) adjusted Rand index of each method, with `full-equal` by EM as a yardstick. Choosing by
"likelihood" names no simpler structures, which leaves the search to random starts.
"""

import functools
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score
from studies import QUIET, options, publish, replicate

import bayesmix as bm
from bayesmix.families.correlated import FullEqual, FullVarying

# Each design's people, items and class shares, the correlation of neighbouring items, and the last class's SD.
DESIGNS: dict[str, tuple[int, int, list[float], float, float]] = {
    "150 x 10": (150, 10, [0.5, 0.5], 0.0, 1.0),
    "300 x 20": (300, 20, [0.5, 0.5], 0.0, 1.0),
    "300 x 26": (300, 26, [0.5, 0.5], 0.0, 1.0),
    "300 x 26, correlated": (300, 26, [0.5, 0.5], 0.5, 1.0),
    "250 x 16, .7/.3, correlated": (250, 16, [0.7, 0.3], 0.5, 1.0),
    "360 x 15, three classes, one wider": (360, 15, [0.4, 0.35, 0.25], 0.2, 1.2),
}
DISTANCE = 5.0
WARNINGS = {"degenerate", "far from ML", "spurious maximum"}
RUN: dict[str, Any] = {"chains": 1, "draws": 1000}


def simulate(design: str, seed: int) -> pd.DataFrame:
    """Each class lies `DISTANCE` within-class SDs (Mahalanobis) from the first."""
    n, n_items, shares, correlation, last_sd = DESIGNS[design]
    items = np.arange(n_items)
    correlations = correlation ** np.abs(items[:, None] - items)
    shifts = np.array([np.ones(n_items), (-1.0) ** items])[: len(shares) - 1]
    shifts *= DISTANCE / np.sqrt((shifts @ np.linalg.inv(correlations) * shifts).sum(axis=1, keepdims=True))
    sds = [[1.0]] * (len(shares) - 1) + [[last_sd]]
    return bm.simulate.latent_profiles(n, shares, [np.zeros(n_items), *shifts], sds, correlations, seed=seed)


def one(design: str, choice: str, seed: int) -> dict[str, float]:
    data = simulate(design, seed)

    def fitted(covariance: str, method: str, **run: Any) -> tuple[float, dict[str, str]]:
        model = bm.LPA(len(DESIGNS[design][2]), data.attrs["items"], covariance)
        fit = model.fit(data, method, seed=seed, **run, **QUIET)
        agreement = adjusted_rand_score(data["true_class"], fit.predict(data, **QUIET))
        return agreement, fit.diagnostics.flags

    varying, equal = (family.simpler * (choice == "density") for family in (FullVarying, FullEqual))
    with mock.patch.object(FullVarying, "simpler", varying), mock.patch.object(FullEqual, "simpler", equal):
        (em, em_flags), (nuts, nuts_flags) = fitted("full-varying", "em"), fitted("full-varying", "nuts", **RUN)
        yardstick = fitted("full-equal", "em")[0]
    silent = (ari < 0.5 and WARNINGS.isdisjoint(flags) for ari, flags in ((em, em_flags), (nuts, nuts_flags)))
    return {"EM": em, "NUTS": nuts, "full-equal": yardstick, "silent": sum(silent)}


def main() -> None:
    settings, rows = options(__doc__, 4, ("likelihood", "density"), is_one_table=True), []
    for design in DESIGNS:
        for choice in settings.only:
            found = replicate(functools.partial(one, design, choice), settings, f"{design}, by {choice}")
            row = {"Design": design, "Chosen by": choice}
            for method in ("EM", "NUTS", "full-equal"):
                row[method] = f"{found[method].mean():z.2f} ({found[method].min():z.2f})"
            rows.append(row | {"Wrong and unflagged": f"{found['silent'].sum()} of {2 * len(found)}"})
    publish("starts", rows, settings)


if __name__ == "__main__":
    main()
