"""ADVI's check of its own intervals, against closed forms and Markov chains."""

import numpy as np
import pytest
from scipy import stats

import bayesmix as bm
from bayesmix.core.params import Layout, Params
from bayesmix.inference.interval_mass import least_mass, walk

QUIET = {"seed": 1, "starts": 10, "n_jobs": 1, "progress": False}


def low_half_high(chance, n=500):
    profiles = np.where(np.arange(8) < np.array([[0], [4], [8]]), chance, 1 - chance)
    return bm.simulate.latent_classes(n, [0.5, 0.3, 0.2], profiles, seed=1)


@pytest.mark.parametrize("narrowing", [1, 0.5])
def test_the_mass_of_a_narrowed_gaussian(narrowing):
    rng, layout = np.random.default_rng(0), Layout({"x": ("d",)}, {"d": list(range(20))})
    approximate = rng.normal(0, narrowing, (2000, 20))
    exact = walk(lambda x: (-(x**2).sum(axis=1) / 2, -x), approximate[:32], np.full(20, narrowing), rng)
    mass = least_mass(Params(layout, approximate), Params(layout, exact))
    assert mass == pytest.approx(2 * stats.norm.cdf(1.96 * narrowing) - 1, abs=0.02)


@pytest.mark.parametrize("method", ["advi", "fullrank_advi"])
@pytest.mark.parametrize(("chance", "is_narrow"), [(0.72, True), (0.93, False)])
def test_the_flag_follows_what_nuts_finds(method, chance, is_narrow):
    data = low_half_high(chance)
    fit, exact = bm.LCA(3).fit(data, method, **QUIET), bm.LCA(3).fit(data, chains=2, draws=500, **QUIET)
    assert ((fit.shares["sd"] / exact.shares["sd"]).min() < 0.8) == is_narrow
    assert ("narrow intervals" in fit.diagnostics.flags) == is_narrow == ("too narrow" in " ".join(repr(fit).split()))
    assert fit.diagnostics.converged


@pytest.mark.parametrize(("method", "is_narrow"), [("advi", True), ("fullrank_advi", False)])
def test_large_samples_are_checked_on_part_of_their_rows(method, is_narrow):
    data = bm.simulate.latent_profiles(45_000, [0.6, 0.4], [[0, 0, 0], [1.2, 1.2, 1.2]], seed=1)
    assert ("narrow intervals" in bm.LPA(2).fit(data, method, **QUIET).diagnostics.flags) == is_narrow
