"""One simulated case for each family, and naive densities to hold the package against."""

import functools

import numpy as np
import pandas as pd
from scipy import special, stats

import bayesmix as bm

QUICK = {"chains": 2, "tune": 200, "draws": 300, "starts": 10, "seed": 1, "progress": False}
EM = {"method": "em", "seed": 1, "progress": False}
COVARIANCES = ["diagonal-equal", "diagonal-varying", "full-equal", "full-varying"]
SHARES = np.array([0.65, 0.35])
PROBABILITIES = np.array([[[0.7, 0.2, 0.1]] * 3 + [[0.1, 0.7, 0.2]] * 3, [[0.1, 0.2, 0.7]] * 6])
MEANS = np.array([[10.0, 200.0, -3.0], [13.0, 170.0, -1.0]])


def true_sds(covariance):
    return np.array([[1, 10, 1], [1, 10, 1] if covariance.endswith("equal") else [0.6, 15, 1.4]])


def true_correlations(covariance):
    return {"full-equal": [0.5, 0.5], "full-varying": [0.5, -0.2]}.get(covariance, [0, 0])


def with_gaps(table, share, seed=0):
    return table.mask(np.random.default_rng(seed).random(table.shape) < share)


@functools.cache
def simulated(family, n=800):
    """A family's model and its data, with a tenth of the answers missing, and the true classes."""
    if family == "lca":
        model, data = bm.LCA(2), bm.simulate.latent_classes(n, SHARES, PROBABILITIES, seed=3)
    else:
        correlations = [r + (1 - r) * np.eye(3) for r in true_correlations(family)]
        data = bm.simulate.latent_profiles(n, SHARES, MEANS, true_sds(family), correlations, seed=3)
        model = bm.LPA(2, covariance=family)
    truth = data.pop("true_class")
    return model, with_gaps(data, 0.1), truth


@functools.cache
def fitted(family, method="nuts"):
    model, data, _ = simulated(family)
    return model.fit(data, method, **QUICK)


@functools.cache
def survey(n=120):
    """Items of 2, 3 and 4 categories, three scores and a covariate, with gaps."""
    rng = np.random.default_rng(5)
    second = rng.random(n) < 0.4
    items = {
        "smokes": rng.random(n) < np.where(second, 0.8, 0.2),
        "mood": np.array(["low", "mid", "high"])[rng.binomial(2, np.where(second, 0.8, 0.2))],
        "sleep": 1 + rng.binomial(3, np.where(second, 0.2, 0.7)),
        **{name: (rng.normal(50 + 15 * second, 8)).round() for name in ("read", "write", "count")},
    }
    return with_gaps(pd.DataFrame(items), 0.12).assign(age=rng.normal(40 + 5 * second, 10).round())


CATEGORICAL, CONTINUOUS = ["smokes", "mood", "sleep"], ["read", "write", "count"]


def naive_log_joint(point, data, categorical, continuous, log_shares=None):
    """Rows x classes by SciPy, one person at a time, from a mapping of the named variables at one draw."""
    shares = np.asarray(point["share"])
    joint = np.tile(np.log(shares), (len(data), 1)) if log_shares is None else log_shares.copy()
    for i, (_, person) in enumerate(data.iterrows()):
        for k in range(len(shares)):
            for name in categorical:
                if pd.notna(answer := person[name]):
                    label = answer if isinstance(answer, str | bool) else int(answer)
                    joint[i, k] += np.log(point["probability"][k][point["answers"].index(f"{name}={label}")])
            seen = person[continuous].notna().to_numpy()
            if seen.any():
                sd = np.asarray(point["sd"][k])
                correlation = np.asarray(point["correlation"][k]) if "correlation" in point else np.eye(len(sd))
                covariance = (correlation * np.outer(sd, sd))[np.ix_(seen, seen)]
                values = person[continuous].to_numpy(float)[seen]
                joint[i, k] += stats.multivariate_normal.logpdf(values, np.asarray(point["mean"][k])[seen], covariance)
    return joint


def naive_log_likelihoods(*arguments):
    return special.logsumexp(naive_log_joint(*arguments), axis=1)


def point_of(dataset):
    point = {name: values.to_numpy() for name, values in dataset.data_vars.items()}
    return point | {"answers": dataset["answer"].to_numpy().tolist() if "answer" in dataset.coords else []}
