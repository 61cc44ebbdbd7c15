"""How often the choice of K, the tests, the checks and item selection get simulated truth right."""

import functools

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score
from studies import QUIET, options, percent, print_table, replicate

import bayesmix as bm
from bayesmix.simulate.contest import Condition, contest

TWO_CLASSES = np.array([[0.85, 0.8, 0.8, 0.75, 0.7, 0.8], [0.2, 0.25, 0.15, 0.3, 0.2, 0.25]])
# Classes that differ on as few as five of the ten items, so that even the oracle errs.
CLOSE_PATTERNS = np.array([[0] * 10, [1] * 5 + [0] * 5, [0] * 5 + [2] * 5, [0, 0, 1, 1, 2, 2, 2, 0, 0, 1]])


def answers(data: pd.DataFrame) -> pd.DataFrame:
    return data.drop(columns="true_class")


def bootstrap_test(seed: int) -> dict[str, float]:
    data = answers(bm.simulate.latent_classes(300, [0.6, 0.4], TWO_CLASSES, seed=seed))
    table = bm.compare([bm.LCA(2), bm.LCA(3)], data, "em", tests=["blrt", "vlmr"], starts=10, seed=seed, **QUIET).table
    return {f"{test} rejects a true K = 2": table.at[1, f"{test.lower()}_p"] <= 0.05 for test in ("BLRT", "VLMR")}


def one_class(seed: int) -> dict[str, float]:
    data = answers(
        bm.simulate.latent_profiles(269, [1], np.zeros((1, 5)), 1, bm.simulate.CHEMISTRY_CORRELATIONS, seed=seed)
    )
    result = bm.compare(bm.LPA.grid(4), data, "em", starts=30, seed=seed, **QUIET)
    diagonal = result.table[result.table["covariance"].eq("diagonal-varying") & result.table["eligible"]]
    return {
        "one correlated class: one class is recommended": result.best.model.n_classes == 1,
        "one correlated class: diagonal-varying BIC alone says one": diagonal.at[diagonal["bic"].idxmin(), "n_classes"]
        == 1,
    }


def pair_check(seed: int) -> dict[str, float]:
    data = answers(bm.simulate.latent_classes(500, [0.6, 0.4], np.tile(TWO_CLASSES, 2)[:, :8], seed=seed))
    copies = np.random.default_rng([seed, 1]).random(len(data)) < 0.4
    copied = data.assign(item_5=data["item_5"].mask(copies, data["item_2"]))
    profiles = answers(bm.simulate.latent_profiles(300, [0.6, 0.4], [[0, 0, 0, 0], [2, 1.5, -1.5, 1]], seed=seed))
    settings = {"seed": seed, "starts": 10, "chains": 2, "tune": 200, "draws": 300, **QUIET}
    true_lca, overlapping, true_lpa = (
        bm.check(model.fit(table, **settings), table, n_jobs=1)
        for model, table in ((bm.LCA(2), data), (bm.LCA(2), copied), (bm.LPA(2), profiles))
    )
    return {
        "a copied item is the first pair": tuple(overlapping.pairs.iloc[0, :2]) == ("item_2", "item_5"),
        "a copied item is flagged": overlapping.has_dependent_pairs,
        "a true LCA is flagged": bool(true_lca.problems),
        "a true LPA is flagged": bool(true_lpa.problems),
    }


def ceiling(seed: int) -> dict[str, float]:
    found = {}
    for name, (share, mean, sd) in {"tight": (0.3, 4.9, 0.45), "wide": (0.45, 4.5, 0.9)}.items():
        scores = bm.simulate.latent_profiles(
            500, [1 - share, share], [[2.7] * 4, [mean] * 4], [[0.85], [sd]], seed=seed
        )
        result = bm.compare(bm.LPA.grid(4), answers(scores).round().clip(1, 5), "em", starts=30, seed=seed, **QUIET)
        found[f"ceiling, {name} top class: K = 2 is recommended"] = result.best.model.n_classes == 2
    return found


def selection(patterns: str, seed: int) -> dict[str, float]:
    condition = Condition(250, 4, 10, 10, 0.2, "equal")
    if patterns == "the study's":
        data = bm.simulate.masking(*condition, seed=seed)
        oracle = contest(condition, ["oracle"], seed)[0]["ari"]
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


def main() -> None:
    rates = {"blrt": bootstrap_test, "one-class": one_class, "pairs": pair_check, "ceiling": ceiling}
    settings = options(__doc__, 100, (*rates, "selection"))
    for name in (name for name in rates if name in settings.only):
        results = replicate(rates[name], settings, name)
        print_table([{"event": event, "rate": percent(results[event])} for event in results])
    for patterns in ("the study's", "close") if "selection" in settings.only else ():
        results = replicate(functools.partial(selection, patterns), settings, "selection").astype(float)
        print_table(
            [{patterns: name, "mean": f"{values.mean():.3f} ({values.sem():.3f})"} for name, values in results.items()]
        )


if __name__ == "__main__":
    main()
