"""The correction of ADVI's draws, and the check of raw ones, against closed forms and NUTS."""

import functools

import numpy as np
import pytest
from scipy import special, stats

import bayesmix as bm
from bayesmix.core.params import Layout, Params
from bayesmix.inference.correction import N_WALKERS, Walkers, least_mass

QUIET = {"seed": 1, "starts": 10, "n_jobs": 1, "progress": False}


@functools.cache
def low_half_high(chance, method):
    profiles = np.where(np.arange(8) < np.array([[0], [4], [8]]), chance, 1 - chance)
    return bm.LCA(3).fit(bm.simulate.latent_classes(500, [0.5, 0.3, 0.2], profiles, seed=1), method, **QUIET)


def corrected(density, sds, n_turns):
    rng = np.random.default_rng(0)
    walkers = Walkers(density, 0 * sds, sds, rng.standard_normal((N_WALKERS, len(sds))), rng)
    walkers.warm_up()
    return np.concatenate([points for points, _ in walkers.walk(n_turns)])


@pytest.mark.parametrize("narrowing", [1, 0.5])
def test_the_mass_of_a_narrowed_gaussian(narrowing):
    layout = Layout({"x": ("d",)}, {"d": list(range(20))})
    approximate = np.random.default_rng(0).normal(0, narrowing, (2000, 20))
    exact = corrected(lambda x: (-(x**2).sum(axis=1) / 2, -x), np.full(20, narrowing), 32)
    mass = least_mass(Params(layout, approximate), Params(layout, exact))
    assert mass == pytest.approx(2 * stats.norm.cdf(1.96 * narrowing) - 1, abs=0.02)


def test_the_chains_reach_a_skewed_posterior():
    """The log of a Gamma(1), like the log odds of an answer that nobody gave."""
    draws = corrected(lambda x: ((x - np.exp(x)).sum(axis=1), 1 - np.exp(x)), np.full(10, 0.3), 200)
    assert draws.mean() == pytest.approx(special.digamma(1), abs=0.03)
    assert (draws < np.log(stats.expon.ppf(0.025))).mean() == pytest.approx(0.025, abs=0.005)


@pytest.mark.parametrize("method", ["advi", "fullrank_advi"])
def test_overlapping_classes_get_the_intervals_and_loo_of_nuts(method):
    fit, exact = low_half_high(0.72, method), low_half_high(0.72, "nuts")
    np.testing.assert_allclose(fit.shares["sd"], exact.shares["sd"], rtol=0.2)
    assert (fit.profiles["sd"] / exact.profiles["sd"]).mean() == pytest.approx(1, abs=0.1)
    assert fit.criteria["loo"] == pytest.approx(exact.criteria["loo"], abs=3)
    assert fit.criteria["pareto_k"] < 0.7 and fit.diagnostics.converged and not fit.is_approximate


def test_chains_that_have_not_mixed_are_flagged():
    two_classes = bm.simulate.latent_classes(5000, [0.5, 0.5], [[0.8] * 8, [0.2] * 8], seed=1)
    fit = bm.LCA(4).fit(two_classes, "advi", draws=200, **QUIET)
    assert "ess" in fit.diagnostics.flags and not fit.diagnostics.converged


@pytest.mark.parametrize("method", ["raw_advi", "raw_fullrank_advi"])
@pytest.mark.parametrize(("chance", "is_narrow"), [(0.72, True), (0.93, False)])
def test_the_flag_follows_what_nuts_finds(method, chance, is_narrow):
    fit, exact = low_half_high(chance, method), low_half_high(chance, "nuts")
    assert ((fit.shares["sd"] / exact.shares["sd"]).min() < 0.8) == is_narrow
    assert ("narrow intervals" in fit.diagnostics.flags) == is_narrow == ("too narrow" in " ".join(repr(fit).split()))
    assert fit.diagnostics.converged and fit.is_approximate


def test_a_large_sample_gets_the_errors_of_maximum_likelihood():
    data = bm.simulate.latent_profiles(45_000, [0.6, 0.4], [[0, 0, 0], [1.2, 1.2, 1.2]], seed=1)
    fit, raw, em = (bm.LPA(2).fit(data, method, **QUIET) for method in ("advi", "raw_advi", "em"))
    np.testing.assert_allclose(fit.shares["sd"], em.shares["sd"], rtol=0.1)
    np.testing.assert_allclose(fit.profiles["sd"], em.profiles["sd"], rtol=0.1)
    assert "narrow intervals" in raw.diagnostics.flags and not fit.diagnostics.flags
