"""How often the likelihood-ratio tests and the predictive checks get simulated truth right."""

import numpy as np
import pandas as pd
from studies import QUIET, options, percent, print_table, replicate

import bayesmix as bm

TWO_CLASSES = np.array([[0.85, 0.8, 0.8, 0.75, 0.7, 0.8], [0.2, 0.25, 0.15, 0.3, 0.2, 0.25]])


def answers(data: pd.DataFrame) -> pd.DataFrame:
    return data.drop(columns="true_class")


def bootstrap_test(seed: int) -> dict[str, float]:
    data = answers(bm.simulate.latent_classes(300, [0.6, 0.4], TWO_CLASSES, seed=seed))
    table = bm.compare([bm.LCA(2), bm.LCA(3)], data, "em", tests=["blrt", "vlmr"], starts=10, seed=seed, **QUIET).table
    return {f"{test} rejects a true K = 2": table.at[1, f"{test.lower()}_p"] <= 0.05 for test in ("BLRT", "VLMR")}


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


def main() -> None:
    rates = {"blrt": bootstrap_test, "pairs": pair_check}
    settings = options(__doc__, 100, tuple(rates))
    for name in settings.only:
        results = replicate(rates[name], settings, name)
        print_table([{"event": event, "rate": percent(results[event])} for event in results])


if __name__ == "__main__":
    main()
