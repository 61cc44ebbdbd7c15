import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

import bayesmix as bm

matplotlib.use("agg")

QUICK = {"seed": 1, "n_jobs": 1, "progress": False}
NAMES = ["_first", "$a$", "<b>x</b>"]
ITEMS = ["$1 or $2", "_hidden", r"\alpha^{", "d", "e", "f"]


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="session")
def survey():
    """Simulated answers to six binary items, with two covariates and an outcome."""
    patterns = np.array([[1, 1, 1, 1, 1, 1], [0, 0, 0, 0, 0, 0], [1, 1, 1, 0, 0, 0]])
    data = bm.simulate.latent_classes(300, [0.5, 0.3, 0.2], 0.1 + 0.8 * patterns, items=ITEMS, seed=1)
    rng = np.random.default_rng(2)
    return data.assign(
        age=rng.normal(30 + 3 * data["true_class"], 5),
        school=rng.choice(["north", "south", "$west$"], len(data)),
        exam=rng.normal(data["true_class"]),
    )


@pytest.fixture(scope="session")
def comparison(survey):
    models = bm.LCA.grid(4, items=ITEMS)
    return bm.compare(models, survey, "gibbs", chains=3, draws=100, starts=10, **QUICK).named(NAMES)


@pytest.fixture(scope="session")
def fit(comparison):
    return comparison.best


@pytest.fixture(scope="session")
def iris():
    return bm.datasets.load("iris")


@pytest.fixture(scope="session")
def by_em():
    return lambda model, data, **settings: model.fit(data, "em", starts=5, **QUICK, **settings)
