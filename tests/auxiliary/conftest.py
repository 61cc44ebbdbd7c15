import numpy as np
import pandas as pd
import pytest
from reference import dataset
from scipy.special import expit

import bayesmix as bm

QUIET = {"seed": 1, "n_jobs": 1, "progress": False}
ITEMS = list("abcde")


@pytest.fixture(scope="session")
def cheating():
    return dataset("cheating")


@pytest.fixture(scope="session")
def cheating_model(cheating):
    return bm.LCA(2, items=list(cheating.columns.drop("GPA")))


@pytest.fixture(scope="session")
def cheating_fit(cheating, cheating_model):
    return cheating_model.fit(cheating, **QUIET)


@pytest.fixture(scope="session")
def cheating_em(cheating, cheating_model):
    return cheating_model.fit(cheating, "em", **QUIET)


@pytest.fixture(scope="session")
def simulate():
    """Class 2 has log odds -0.8 + x; it adds 1 to `y`, and 1 to `confounded` beside 2 x."""

    def generate(n, seed):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal(n)
        second = rng.random(n) < expit(x - 0.8)
        answers = rng.random((n, len(ITEMS))) < np.where(second, 0.75, 0.25)[:, None]
        return pd.DataFrame(answers.astype(int), columns=ITEMS).assign(
            x=x,
            y=rng.normal(second),
            confounded=rng.normal(second + 2 * x),
            passed=np.where(rng.random(n) < np.where(second, 0.8, 0.3), "yes", "no"),
            track=np.where(rng.random(n) < np.where(second, 0.6, 0.2), "arts", rng.choice(["law", "math"], n)),
            true_class=second + 1,
        )

    return generate


@pytest.fixture(scope="session")
def large(simulate):
    return simulate(8000, seed=1)


@pytest.fixture(scope="session")
def large_fit(large):
    return bm.LCA(2, items=ITEMS).fit(large, "gibbs", chains=2, **QUIET)


@pytest.fixture(scope="session")
def labelled():
    """Three known groups, with predictors and outcomes of every kind."""
    rng = np.random.default_rng(2)
    group = rng.integers(0, 3, 400)
    return pd.DataFrame(
        {
            "group": group,
            "age": rng.normal(30 + 2 * group, 6),
            "home town": rng.choice(["east", "north", "west"], 400),
            "score": rng.normal(0.3 * group, 1 + group),
            "passed": rng.random(400) < 0.3 + 0.1 * group,
            "weight": rng.uniform(0.2, 3, 400),
        }
    )
