"""A sample of many tiles against its parts, each of which fits in one as the data of the naive tests do."""

import numpy as np
import pandas as pd
import pytest
from cases import with_gaps

import bayesmix as bm
from bayesmix.engines.kernel import Kernel, unit_scores

SCORES, ANSWERS = list("vwxyz"), list("abcdefghij")
PANEL = {"person": "id", "time": "t", "traits": 1}
MODELS = {
    "diagonal": bm.LPA(3, SCORES, "diagonal-varying", direct={"x": "age"}),
    "common covariance": bm.LPA(3, SCORES, "full-equal"),
    "heavy tails": bm.LPA(2, SCORES, "full-varying", family="student"),
    "a trait": bm.LCA(2, ANSWERS, traits=1),
    "a kept trait, few patterns": bm.LTA(3, ANSWERS[:3], **PANEL),
    "a kept trait, many patterns": bm.LTA(2, ANSWERS, covariates="age", stayers=True, **PANEL),
    "a kept trait in schools": bm.LTA(2, ANSWERS[:3], nested_in="school", **PANEL),
}


@pytest.fixture(scope="module")
def panel():
    rng, person = np.random.default_rng(1), np.arange(1500).repeat(3)
    items = {name: rng.normal(size=len(person)) for name in SCORES}
    items |= {name: rng.integers(2, size=len(person)) for name in ANSWERS}
    table = with_gaps(pd.DataFrame(items), 0.25)
    return table.assign(id=person, t=np.resize([1, 2, 3], len(person)), school=person // 10, age=np.sin(person))


@pytest.mark.parametrize("name", MODELS)
def test_a_likelihood_and_its_gradient_are_the_sums_of_their_parts(name, panel):
    problem = MODELS[name].prepare(panel if isinstance(MODELS[name], bm.LTA) else panel.query("t == 1"))
    mixture, rows, sample = problem.mixture, problem.sample.rows, problem.sample
    theta = np.random.default_rng(2).normal(0, 0.4, (1, mixture.n_params))
    value, gradient = Kernel(mixture, rows, sample.weights).log_likelihood(theta)
    parts = [Kernel(mixture, rows[block], sample.weights[block]).log_likelihood(theta) for block in rows.blocks(100)]
    assert len(rows) > 1000 * rows.n_waves
    assert value == pytest.approx(sum(part[0] for part in parts), rel=1e-12)
    np.testing.assert_allclose(gradient, sum(part[1] for part in parts), atol=1e-8)
    np.testing.assert_allclose(gradient[0], sample.units.weights @ unit_scores(mixture, rows, theta[0]), atol=1e-8)
