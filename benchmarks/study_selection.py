"""How well item selection finds the items that separate the classes."""

import functools

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score
from studies import QUIET, options, print_table, replicate

import bayesmix as bm
from bayesmix.simulate.contest import Condition, contest

# Classes that differ on as few as five of the ten items, so that even the oracle errs.
CLOSE_PATTERNS = np.array([[0] * 10, [1] * 5 + [0] * 5, [0] * 5 + [2] * 5, [0, 0, 1, 1, 2, 2, 2, 0, 0, 1]])


def answers(data: pd.DataFrame) -> pd.DataFrame:
    return data.drop(columns="true_class")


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
    settings = options(__doc__, 100)
    for patterns in ("the study's", "close"):
        results = replicate(functools.partial(selection, patterns), settings, "selection").astype(float)
        print_table(
            [{patterns: name, "mean": f"{values.mean():.3f} ({values.sem():.3f})"} for name, values in results.items()]
        )


if __name__ == "__main__":
    main()
