"""How often ADVI's 95% intervals hold the truth, raw and corrected, and how far its LOO is from that of NUTS."""

import functools
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from studies import QUIET, options, publish, replicate

import bayesmix as bm

METHODS = {"advi": "`advi`", "fullrank_advi": "`fullrank_advi`", "raw_advi": "`raw_advi`"}
REFERENCE = {"chains": 1, "tune": 200, "draws": 1000}


class Design(NamedTuple):
    """`profiles` are an LCA's probabilities, or an LPA's means where it has a `covariance`."""

    n: int
    shares: list[float]
    profiles: np.ndarray
    covariance: str | None = None
    correlation: float = 0.0

    def simulate(self, seed: int) -> tuple[pd.DataFrame, bm.LCA | bm.LPA, np.ndarray]:
        """Data, their model, and the true profiles as classes x parameters."""
        k, profiles = len(self.shares), self.profiles
        if self.covariance is None:
            truth = np.stack([1 - profiles, profiles], axis=-1) if profiles.ndim == 2 else profiles
            return bm.simulate.latent_classes(self.n, self.shares, truth, seed=seed), bm.LCA(k), truth.reshape(k, -1)
        correlations = self.correlation + (1 - self.correlation) * np.eye(profiles.shape[1])
        data = bm.simulate.latent_profiles(self.n, self.shares, profiles, 1, correlations, seed=seed)
        truth = np.stack([profiles, np.ones_like(profiles)], axis=-1)
        return data, bm.LPA(k, covariance=self.covariance), truth.reshape(k, -1)


def steps(chance: float, n_items: int, *endorsed: int) -> np.ndarray:
    """Each class tends to endorse its number of the first items."""
    return np.where(np.arange(n_items) < np.array(endorsed)[:, None], chance, 1 - chance)


def three_point(chance: float, n_items: int, n_classes: int) -> np.ndarray:
    typical = np.random.default_rng(0).integers(3, size=(n_classes, n_items))
    return np.where(typical[..., None] == np.arange(3), chance, (1 - chance) / 2)


THREE, TWO = [0.5, 0.3, 0.2], [0.6, 0.4]
LEVELS = np.array([[0, 0, 0, 0, 0], [1, 1, 1, 0, 1], [0, 1, -1, 1, -1]], float)
DESIGNS = {
    # The correction was tuned on one further data set of each of these.
    "tuned": {
        "3 classes, 8 binary, N 500": Design(500, THREE, steps(0.73, 8, 0, 4, 8)),
        "The same, further apart": Design(500, THREE, steps(0.82, 8, 0, 4, 8)),
        "The same, far apart": Design(500, THREE, steps(0.93, 8, 0, 4, 8)),
        "2 profiles, 5 scores, N 300": Design(300, TWO, 0.9 * LEVELS[:2], "diagonal-equal"),
        "The same, far apart, N 300": Design(300, TWO, 2.2 * LEVELS[:2], "diagonal-equal"),
        "2 classes (.8/.2), 5 binary, N 250": Design(250, [0.8, 0.2], steps(0.72, 5, 0, 5)),
        "2 classes, 6 binary, N 5,000": Design(5000, TWO, steps(0.7, 6, 0, 6)),
        "4 classes, 7 three-point, N 400": Design(400, [0.4, 0.3, 0.2, 0.1], three_point(0.65, 7, 4)),
        "3 classes, 20 three-point, N 600": Design(600, THREE, three_point(0.65, 20, 3)),
        "3 profiles, diagonal-varying, N 300": Design(300, THREE, 1.1 * LEVELS, "diagonal-varying"),
        "2 profiles, full-equal, N 400": Design(400, TWO, 2.5 * LEVELS[::2], "full-equal", 0.5),
    },
    "fresh": {
        "3 classes, one of 7%, 10 binary, N 700": Design(700, [0.6, 0.33, 0.07], steps(0.78, 10, 0, 5, 10)),
        "2 classes, 12 rare symptoms, N 400": Design(400, [0.85, 0.15], np.array([[0.03] * 12, [0.25] * 12])),
        "2 profiles, full-varying, N 300": Design(300, TWO, 1.3 * LEVELS[::2, :4], "full-varying", 0.3),
        "3 weak classes, 8 binary, N 30,000": Design(30_000, THREE, steps(0.65, 8, 0, 4, 8)),
    },
}


def coverage(fit: bm.Fit, shares: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    profiles = fit.profiles
    estimate, lower, upper = (profiles[end].to_numpy().reshape(truth.shape) for end in ("estimate", "lower", "upper"))
    match = linear_sum_assignment(((estimate[:, None] - truth) ** 2).sum(axis=-1))[1]
    held = fit.shares["lower"].le(shares[match]) & fit.shares["upper"].ge(shares[match])
    return {"shares": held.mean(), "profiles": ((lower <= truth[match]) & (truth[match] <= upper)).mean()}


def one(design: Design, seed: int) -> dict[str, float]:
    data, model, truth = design.simulate(seed)
    found = {}
    for method, length in {"nuts": REFERENCE, **dict.fromkeys(METHODS, {})}.items():
        fit = model.fit(data, method, seed=seed, starts=10, **length, **QUIET)
        figures = coverage(fit, np.array(design.shares), truth) | {"loo": fit.criteria["loo"]}
        found |= {f"{method} {name}": value for name, value in figures.items()}
    return found | {"entropy": fit.criteria["entropy"], "loo gap": abs(found["advi loo"] - found["nuts loo"])}


def main() -> None:
    settings = options(__doc__, 60, tuple(DESIGNS))
    for part in settings.only:
        rows = []
        for name, design in DESIGNS[part].items():
            means = replicate(functools.partial(one, design), settings, name).astype(float).mean()
            row = {"Design": name, "Entropy": f"{means['entropy']:.2f}"}
            for method, title in ({"nuts": "NUTS"} | METHODS).items():
                row[title] = f"{100 * means[f'{method} shares']:.0f} / {100 * means[f'{method} profiles']:.0f}"
            rows.append(row | {"LOO gap": f"{means['loo gap']:.1f}"})
        publish(f"advi-{part}", rows, settings)
    print("Coverage in % of the shares / of the profiles. The gap is the mean distance of `advi` from NUTS.")


if __name__ == "__main__":
    main()
