"""The priors of ordinal locations and of loadings, whose SDs are learned."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import linalg, stats

import bayesmix as bm
from bayesmix.engines.kernel import Kernel


def with_a_weak_class(seed, n=1000):
    """A tenth of the people are a little higher on 10 of 40 items."""
    rng, locations = np.random.default_rng(seed), np.zeros((3, 40))
    locations[1, :20], locations[2, 30:] = 1.7, 1.5
    classes = rng.choice(3, n, p=[0.6, 0.3, 0.1])
    return pd.DataFrame(np.digitize(rng.logistic(locations[classes]), [-0.3, 1.4]))


def test_the_contrasts_of_all_items_are_one_multivariate_t():
    locations = bm.LCA(3, [0, 1, 2, 3], ordinal=True).build(with_a_weak_class(1, 100))["location_z"]
    draws = pm.draw(locations, 2000, random_seed=1)
    np.testing.assert_allclose(draws.sum(axis=-1), 0, atol=1e-9)
    contrasts = (draws @ linalg.helmert(3).T).reshape(2000, 8)
    assert stats.kstest((contrasts**2).mean(axis=1), stats.f(8, 2).cdf).pvalue > 0.001
    expected = stats.multivariate_t(np.zeros(8), df=2).logpdf(contrasts[0])
    assert pm.logp(locations, draws[0]).eval() == pytest.approx(expected)


@pytest.mark.parametrize(("n_classes", "common"), [(3, ()), (3, (1, 2)), (3, (0, 1, 2, 3)), (1, ())])
def test_the_kernel_has_a_t_where_a_stated_sd_gives_normals(n_classes, common):
    data, kernels = with_a_weak_class(1, 100), []
    for priors in (None, bm.Priors(effect_sd=1.5)):
        model = bm.LCA(n_classes, [0, 1, 2, 3], ordinal=True, priors=priors)
        problem = model.prepare(data)
        kernels.append(Kernel(model.mixture(problem.mixture.codebook, common), problem.sample.rows))
    learned, stated = kernels
    thetas = np.random.default_rng(1).normal(size=(1, learned.n_params))
    locations = np.delete(learned.constrain(thetas[0])["location"], list(common), axis=1)
    contrasts, expected = (linalg.helmert(n_classes) @ locations).ravel(), 0.0
    if len(contrasts):
        of_t = stats.multivariate_t(np.zeros(len(contrasts)), df=2).logpdf(contrasts)
        expected = of_t - stats.norm(0, 1.5).logpdf(contrasts).sum()
    assert learned.log_prior(thetas)[0] - stated.log_prior(thetas)[0] == pytest.approx(expected)
    for ours, theirs in zip(learned.log_likelihood(thetas), stated.log_likelihood(thetas)):
        np.testing.assert_allclose(ours, theirs)


def test_a_small_class_keeps_more_of_its_share_than_under_a_wide_prior():
    brief = {"seed": 1, "chains": 1, "tune": 150, "draws": 200, "starts": 10, "n_jobs": 1, "progress": False}

    def mean_share(priors):
        model = bm.LCA(3, ordinal=True, priors=priors)
        return np.mean([model.fit(with_a_weak_class(seed), **brief).shares["estimate"].min() for seed in range(4)])

    learned = mean_share(None)
    assert learned == pytest.approx(0.1, abs=0.025) and mean_share(bm.Priors(effect_sd=2.5)) < learned - 0.01


def test_one_class_of_an_ordinal_model_moves_without_the_others():
    """Otherwise the doubt about a small class would force short steps on the sampler."""
    problem = bm.LCA(3, [0, 1, 2, 3], ordinal=True).prepare(with_a_weak_class(1, 100))
    kernel = Kernel(problem.mixture, problem.sample.rows)
    theta = np.random.default_rng(1).normal(size=kernel.n_params)
    before, after = kernel.constrain(np.array([theta, theta + np.eye(len(theta))[-1]]))["ordinal_log_probability"]
    np.testing.assert_allclose(after[:2], before[:2])
    assert np.abs(after[2] - before[2]).max() > 0.1


def test_the_loadings_are_one_multivariate_t_unless_an_sd_is_stated():
    data, kernels = with_a_weak_class(1, 100), []
    for priors in (None, bm.Priors(effect_sd=1.5)):
        problem = bm.LCA(2, [0, 1, 2, 3], traits=1, priors=priors).prepare(data)
        kernels.append(Kernel(problem.mixture, problem.sample.rows))
    learned, stated = kernels
    thetas = np.random.default_rng(1).normal(size=(1, learned.n_params))
    loadings = learned.constrain(thetas[0])["z_loading"].ravel()
    expected = stats.multivariate_t(np.zeros(8), df=2).logpdf(loadings) - stats.norm(0, 1.5).logpdf(loadings).sum()
    assert learned.log_prior(thetas)[0] - stated.log_prior(thetas)[0] == pytest.approx(expected)
