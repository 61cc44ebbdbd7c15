"""The PyMC model of every combination of structures against the kernel."""

import numpy as np
import pytensor
import pytest
from combined import COMBINATIONS, FURTHER, case

from bayesmix.definition import define
from bayesmix.engines.kernel import Kernel

INTERPRETED = pytensor.compile.Mode(linker="py", optimizer=None)


@pytest.mark.parametrize("name", [*COMBINATIONS, *FURTHER])
def test_the_likelihood_and_every_variable_are_the_kernels(name):
    import pymc as pm

    model, data, weighting = case(name)
    problem = model.prepare(data, **weighting)
    mixture, sample = problem.mixture, problem.sample
    kernel, built = Kernel(mixture, sample.rows, sample.weights), define(mixture, sample.rows, sample.weights)
    theta = np.random.default_rng(1).normal(0, 0.7, mixture.n_params)
    point = kernel.constrain(theta)
    # A built model has no weights, so its summaries count every row alike.
    mixture.structure.complete(point, sample.reweighted(np.ones(len(sample))))
    ours = mixture.reported(point)
    (answers,) = built.observed_RVs
    outputs = [pm.logp(answers, built.rvs_to_values[answers], warn_rvs=False).sum(), *(built[name] for name in ours)]
    evaluate = pytensor.function(built.free_RVs, outputs, mode=INTERPRETED)
    loglik, *theirs = evaluate(*((ours | mixture.free(point))[variable.name][1] for variable in built.free_RVs))
    assert loglik == pytest.approx(kernel.log_likelihood(theta[None])[0][0], rel=1e-10)
    for (_, values), others in zip(ours.values(), theirs):
        np.testing.assert_allclose(others, values, atol=1e-10)


def test_people_in_schools_at_several_waves_are_built_and_exported():
    model, data, _ = case("schools+waves", n_schools=6, size=5)
    assert len(model.build(data).coords["person"]) == 30
    fit = model.fit(data, chains=1, tune=30, draws=30, starts=2, seed=1, n_jobs=1, progress=False)
    (exported,) = fit.to_arviz(data)["log_likelihood"].values()
    by_school = Kernel(fit.mixture, fit.patterns(data).rows).log_likelihoods(fit.params.flat)
    np.testing.assert_allclose(exported.to_numpy()[0].sum(axis=1), by_school.sum(axis=1))
