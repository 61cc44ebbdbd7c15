"""How well item selection finds the items that separate the classes, and what it says of weak ones."""

import functools
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score
from studies import QUIET, options, publish, replicate

import bayesmix as bm
from bayesmix.simulate.contest import contest

# Classes that differ on as few as five of the ten items, so that even the oracle errs.
CLOSE_PATTERNS = np.array([[0] * 10, [1] * 5 + [0] * 5, [0] * 5 + [2] * 5, [0, 0, 1, 1, 2, 2, 2, 0, 0, 1]])


def answers(data: pd.DataFrame) -> pd.DataFrame:
    return data.drop(columns="true_class")


def selection(patterns: str, seed: int) -> dict[str, float]:
    condition = {"n": 250, "n_classes": 4, "true_items": 10, "masking_items": 10, "error": 0.2, "density": "equal"}
    if patterns == "the study's":
        data = bm.simulate.masking(**condition, seed=seed)
        oracle = contest(bm.simulate.masking, {}, condition, ["oracle"], seed)[0]["ari"]
    else:
        true = np.where(CLOSE_PATTERNS[..., None] == np.arange(3), 0.8, 0.1)
        probabilities = np.concatenate([true, np.full((4, 10, 3), 1 / 3)], axis=1)
        data = bm.simulate.latent_classes(250, [0.25] * 4, probabilities, seed=seed)
        fits = np.log(probabilities)[:, np.arange(20), answers(data).to_numpy()].sum(axis=-1)
        oracle = adjusted_rand_score(data["true_class"], fits.argmax(axis=0))
    found = {"oracle ARI": oracle}
    for name, select in {"all items": False, "selection": True}.items():
        best = bm.compare(bm.LCA.grid(6, select_items=select), answers(data), "em", starts=20, seed=seed, **QUIET).best
        found[f"ARI, {name}"] = adjusted_rand_score(data["true_class"], best.predict(data, **QUIET))
        found[f"K right, {name}"] = best.model.n_classes == 4
    kept = best.relevance["selected"]
    return found | {
        "oracle less selection": oracle - found["ARI, selection"],
        "masking items kept": kept.iloc[10:].mean(),
    }


class Weak(NamedTuple):
    """Eight clear items, four weak ones and some masking ones: binary, or scores where there is a `covariance`.

    `clear` and `weak` are the gaps between the classes that have an item and those that lack it.
    """

    n: int
    shares: list[float]
    clear: float
    weak: float
    covariance: str | None = None
    n_masking: int = 4

    @property
    def truth(self) -> np.ndarray:
        has = np.array([[0, 0, 0, 0], [1, 1, 1, 1], [1, 0, 1, 0]])[: len(self.shares)] - 0.5
        gaps = np.hstack([self.clear * has, self.clear * has, self.weak * has, np.zeros((len(has), self.n_masking))])
        return gaps if self.covariance else 0.5 + gaps


WEAK = {
    "2 classes, N 300, gap .12": Weak(300, [0.6, 0.4], 0.6, 0.12),
    "3 classes, N 500, gap .14": Weak(500, [0.5, 0.3, 0.2], 0.7, 0.14),
    "3 overlapping classes, N 600, gap .16": Weak(600, [0.5, 0.3, 0.2], 0.52, 0.16),
    "3 classes, N 2,000, gap .07": Weak(2000, [0.6, 0.3, 0.1], 0.7, 0.07),
    "3 classes, N 300, gap .16, 60 masking items": Weak(300, [0.5, 0.3, 0.2], 0.7, 0.16, n_masking=60),
    "3 profiles, N 400, gap 0.3 SD": Weak(400, [0.5, 0.3, 0.2], 1.5, 0.3, "diagonal-equal"),
    "2 profiles, varying, N 250, gap 0.35 SD": Weak(250, [0.7, 0.3], 1.0, 0.35, "diagonal-varying"),
}


def weak_items(design: Weak, seed: int) -> dict[str, float]:
    """Counts over one data set's items. Coverage is of the weak items that were left out."""
    k, truth, run = len(design.shares), design.truth, {"seed": seed, "starts": 10, "chains": 1, "tune": 200}
    if design.covariance:
        data = bm.simulate.latent_profiles(design.n, design.shares, truth, seed=seed)
        fit = bm.LPA(k, covariance=design.covariance, select_items=True).fit(data, draws=500, **run, **QUIET)
    else:
        data = bm.simulate.latent_classes(design.n, design.shares, truth, seed=seed)
        fit = bm.LCA(k, select_items=True).fit(data, "gibbs", draws=1000, **run, **QUIET)
    shown = fit.profiles.query("parameter in [1, 'mean']")
    estimate, lower, upper = (shown[column].to_numpy().reshape(k, -1) for column in ("estimate", "lower", "upper"))
    truth = truth[linear_sum_assignment(((estimate[:, None] - truth) ** 2).sum(axis=-1))[1]]
    table, weak = fit.relevance, slice(8, 12)
    dropped = ~table["selected"].to_numpy()
    against = dropped & table["evidence"].isin(["strong", "very strong"]).to_numpy()
    return {
        "dropped": dropped[weak].mean(),
        "against": against[weak].mean(),
        "against by BIC": (table["bic_gain"].iloc[weak] < -6).mean(),
        "intervals": (dropped & ~np.isnan(lower))[:, weak].mean(),
        "covered": (dropped & (lower <= truth) & (truth <= upper))[:, weak].mean(),
        "masking dropped": dropped[12:].mean(),
    }


def weak_row(name: str, means: pd.Series) -> dict[str, str]:
    shares = {
        "Weak items left out": means["dropped"],
        "Strong evidence against them": means["against"],
        "By BIC": means["against by BIC"],
        "Given intervals": means["intervals"] / means["dropped"],
        "Coverage": means["covered"] / means["intervals"],
        "Masking items left out": means["masking dropped"],
    }
    return {"Design": name} | {title: f"{share:.0%}" for title, share in shares.items()}


def main() -> None:
    settings = options(__doc__, 100, ("masking", "weak"))
    if "masking" in settings.only:
        rows = []
        for patterns in ("the study's", "close"):
            results = replicate(functools.partial(selection, patterns), settings, "selection").astype(float)
            means = {name: f"{values.mean():.3f} ({values.sem():.3f})" for name, values in results.items()}
            rows.append({"Class patterns": patterns, **means})
        publish("selection-masking", rows, settings)
    if "weak" in settings.only:
        runs = (
            (name, replicate(functools.partial(weak_items, design), settings, name)) for name, design in WEAK.items()
        )
        publish("selection-weak", [weak_row(name, results.mean()) for name, results in runs], settings)


if __name__ == "__main__":
    main()
