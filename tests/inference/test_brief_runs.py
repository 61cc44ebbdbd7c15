"""A costly posterior is sampled until it is precise, guided by its Gaussian where that fits."""

import numpy as np
import pandas as pd
import pytest

import bayesmix as bm
from bayesmix.engines.kernel import Kernel
from bayesmix.inference import posterior
from bayesmix.inference.guide import find_guide
from bayesmix.reporting.material import gather
from bayesmix.reporting.methods import methods

QUIET = {"seed": 1, "starts": 5, "progress": False}
PROFILES = np.random.default_rng(1).dirichlet([3, 3, 3], (2, 14))
DATA = bm.simulate.latent_classes(1500, [0.7, 0.3], PROFILES, seed=1)


@pytest.fixture(scope="module")
def brief():
    return bm.LCA(2).fit(DATA, n_jobs=2, **QUIET)


def test_a_guided_run_has_the_posterior_of_gibbs_sampling(brief):
    gibbs = bm.LCA(2).fit(DATA, "gibbs", draws=3000, **QUIET)
    ours, theirs = brief.params.flat.packed, gibbs.params.flat.packed
    sds = theirs.std(axis=0)
    # With 400 effective draws a mean has an error of 0.05 SD, and an SD one of 3.5%.
    assert np.abs((ours.mean(axis=0) - theirs.mean(axis=0)) / sds).max() < 0.2
    np.testing.assert_allclose(ours.std(axis=0), sds, rtol=0.14)
    assert brief.draws.stats["n_steps"].mean() < 4 and brief.settings.is_brief


def test_a_nearly_gaussian_posterior_takes_one_gradient_a_draw():
    data = bm.simulate.latent_classes(10_000, [1.0], PROFILES[:1], seed=2).drop(columns="true_class")
    fit = bm.LCA(1).fit(data, **QUIET)
    assert fit.draws.stats["n_steps"].max() == 1 and fit.diagnostics.converged
    # With one class, each item's posterior is a Dirichlet.
    counts = 1 + data.apply(lambda answers: answers.value_counts()).sort_index().to_numpy().T
    means = counts / counts.sum(axis=1, keepdims=True)
    sds = np.sqrt(means * (1 - means) / (counts.sum(axis=1, keepdims=True) + 1)).ravel()
    draws = fit.params.flat["probability"].reshape(fit.params.count, -1)
    assert np.abs((draws.mean(axis=0) - means.ravel()) / sds).max() < 0.2
    np.testing.assert_allclose(draws.std(axis=0), sds, rtol=0.14)


def test_one_rare_answer_brings_back_longer_paths():
    data = pd.DataFrame(np.random.default_rng(0).integers(2, size=(6000, 15))).add_prefix("q")
    fit = bm.LCA(1).fit(data.assign(rare=np.arange(6000) == 0), draws=1000, **QUIET)
    assert fit.draws.stats["n_steps"].mean() > 3 and fit.diagnostics.converged


def test_it_stops_once_it_is_precise_and_says_how_long_it_ran(brief, tmp_path):
    n_draws = brief.draws.params.batch[1]
    assert n_draws < 1000 and brief.diagnostics.converged and brief.diagnostics.ess_tail >= 400
    brief.save(tmp_path / "fit.nc")
    assert f"4 chains of {n_draws} draws after 150 warm-up" in " ".join(methods(gather(bm.load(tmp_path / "fit.nc"))))


def test_pausing_the_chains_changes_no_draw(brief):
    np.testing.assert_array_equal(bm.LCA(2).fit(DATA, n_jobs=1, **QUIET).params.packed, brief.params.packed)
    unpaused = bm.LCA(2).fit(DATA, tune=150, draws=700, **QUIET).draws
    assert unpaused.params.batch == (4, 700)
    np.testing.assert_array_equal(unpaused.stats["lp"][:, :500], brief.draws.stats["lp"][:, :500])


def test_chains_go_past_the_usual_length_only_if_that_can_make_them_precise(brief, monkeypatch):
    usual = bm.LCA(2).fit(DATA, tune=150, draws=1000, **QUIET).diagnostics

    def needing(ess):
        for module in ("inference.convergence", "results.diagnostics", "fitting.pipeline"):
            monkeypatch.setattr(f"bayesmix.{module}.LEAST_ESS", ess)
        return bm.LCA(2).fit(DATA, **QUIET)

    longer = needing(1.3 * min(usual.ess_bulk, usual.ess_tail))
    assert longer.diagnostics.converged and longer.draws.params.batch[1] > 1000 and longer.settings.effort == 0
    np.testing.assert_array_equal(longer.draws.stats["lp"][:, :500], brief.draws.stats["lp"][:, :500])
    hopeless = needing(100 * usual.ess_bulk)
    assert hopeless.settings.effort == 1 and not hopeless.diagnostics.converged


def test_unselected_items_get_as_many_draws_as_the_others():
    noise = np.random.default_rng(2).integers(3, size=(len(DATA), 6))
    fit = bm.LCA(2, select_items=True).fit(DATA.assign(**{f"noise{j}": noise[:, j] for j in range(6)}), **QUIET)
    assert fit.settings.is_brief and fit.draws.stats["unselected"].shape[:2] == fit.draws.params.batch


def test_unguided_chains_are_judged_under_common_labels(monkeypatch):
    monkeypatch.setattr(posterior, "find_guide", lambda *_: None)
    fit = bm.LCA(2).fit(DATA, **QUIET)
    assert set(fit.draws.stats["sampled_label"][:, 0, 0]) == {1, 2} and fit.draws.params.batch[1] < 1000


def test_a_superfluous_class_has_no_guide():
    fit = bm.LCA(4).fit(DATA, "em", **QUIET)
    sample = fit.patterns(DATA)
    kernel = Kernel(fit.mixture, sample.rows, sample.weights)
    assert find_guide(kernel, sample, [kernel.unconstrain(fit.point, 1 / sample.n)]) is None


def test_a_posterior_with_a_long_tail_has_no_guide():
    # Two classes for four weak groups. Guided chains pass their checks here, with an SD that is a quarter too small.
    rng = np.random.default_rng(2)
    groups = rng.integers(0, 2, (3000, 2))
    data = pd.DataFrame(rng.random((3000, 12)) < np.repeat(0.39 + 0.22 * groups, 6, axis=1)).add_prefix("q")
    fit = bm.LCA(2).fit(data, "em", **QUIET)
    sample = fit.patterns(data)
    kernel = Kernel(fit.mixture, sample.rows, sample.weights)
    assert find_guide(kernel, sample, [kernel.unconstrain(fit.point, 1 / sample.n)]) is None


def test_a_second_origin_leaves_the_guide_only_if_no_valley_lies_between():
    # Two classes for three equal groups: any two of those can be merged.
    profiles = np.random.default_rng(3).dirichlet([1, 1, 1], (3, 14))
    data = bm.simulate.latent_classes(3000, [1 / 3] * 3, profiles, seed=1)
    fit = bm.LCA(2).fit(data, "em", **QUIET)
    sample = fit.patterns(data)
    kernel = Kernel(fit.mixture, sample.rows, sample.weights)

    def merging(first, second):
        point = fit.point.copy()
        point["share"][:] = 2 / 3, 1 / 3
        merged = (profiles[first] + profiles[second]) / 2
        point["probability"][:] = np.reshape([merged, profiles[3 - first - second]], point["probability"].shape)
        return kernel.unconstrain(point, 1 / sample.n)

    one, another = merging(0, 1), merging(0, 2)
    relabelled = kernel.permute(one, np.array([1, 0])) + 0.1
    assert find_guide(kernel, sample, [one, relabelled]) and find_guide(kernel, sample, [another])
    assert find_guide(kernel, sample, [one, another]) is None
