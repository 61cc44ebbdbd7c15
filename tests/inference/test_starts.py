"""Spurious maxima, and classes that are no groups, against simulated truth."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from cases import CATEGORICAL, CONTINUOUS, COVARIANCES, EM, QUICK, survey
from reference import dataset
from sklearn.metrics import adjusted_rand_score

import bayesmix as bm
from bayesmix.engines.kernel import Kernel
from bayesmix.inference.draws import Draws
from bayesmix.inference.em import maximise
from bayesmix.inference.origins import find_origins
from bayesmix.results.lumps import small_class_flags

FEW = EM | {"starts": 20}


def far_apart(n, n_items, seed):
    means = np.outer([0, 5 / np.sqrt(n_items)], np.ones(n_items))
    return bm.simulate.latent_profiles(n, [0.5, 0.5], means, seed=seed)


def agreement(fit, data):
    return adjusted_rand_score(data["true_class"], fit.predict(data, progress=False))


def with_outlier(distance):
    data = bm.simulate.latent_profiles(200, [0.6, 0.4], [[0] * 4, [2.5] * 4], seed=1)
    data.loc[0, data.attrs["items"]] = distance * np.array([1.0, -1, 1, 1])
    return data


@pytest.mark.parametrize("seed", range(2))
def test_em_passes_over_a_spurious_maximum_and_says_so(seed):
    data = far_apart(300, 26, seed)
    fit = bm.LPA(2, data.attrs["items"], "full-varying").fit(data, **FEW)
    assert agreement(fit, data) > 0.8
    assert "755 parameters for 300 people" in fit.diagnostics.flags["spurious maximum"]
    assert "one start" not in fit.diagnostics.flags


def test_chains_start_at_the_sound_solution():
    data = far_apart(150, 10, seed=0)
    assert agreement(bm.LPA(2, data.attrs["items"], "full-varying").fit(data, **QUICK | {"starts": 100}), data) > 0.8


def test_chains_start_at_a_denser_solution_than_the_maximum():
    data = far_apart(300, 20, seed=0)
    fit = bm.LPA(2, data.attrs["items"], "full-varying").fit(data, **FEW)
    sample, poor = fit.patterns(data), fit.maximum.copy()
    poor["z_mean"][:], poor["z_covariance"][:] = 0, np.corrcoef(sample.rows.scores.T)
    maximum = dataclasses.replace(maximise(fit.mixture, sample, starts=1, seed=1), point=poor, denser=[fit.maximum])
    kernel = Kernel(fit.mixture, sample.rows, sample.weights)
    start = kernel.constrain(find_origins(kernel, maximum, sample, 0.01).thetas[0])
    assert adjusted_rand_score(*(kernel.memberships(own).argmax(axis=0) for own in (start, fit.maximum))) > 0.8


def test_classes_that_only_the_full_structure_sees_are_kept():
    correlations = [np.where(np.eye(8), 1, r) for r in (0.9, 0)]
    data = bm.simulate.latent_profiles(300, [0.5, 0.5], np.zeros((2, 8)), 1.0, correlations, seed=1)
    fit = bm.LPA(2, data.attrs["items"], "full-varying").fit(data, **FEW)
    np.testing.assert_allclose(np.sort(fit.maximum["z_covariance"][:, 0, 1]), [0, 0.9], atol=0.2)
    assert "spurious maximum" not in fit.diagnostics.flags


def test_the_estimate_does_not_depend_on_the_priors():
    data = far_apart(150, 10, seed=0)
    models = (bm.LPA(2, data.attrs["items"], "full-varying", priors=bm.Priors(lkj=lkj)) for lkj in (0.01, 50))
    first, second = (model.fit(data, **FEW).criteria["loglik"] for model in models)
    assert first == second


@pytest.mark.parametrize("family", ["gaussian", "student"])
@pytest.mark.parametrize("covariance", COVARIANCES[1:])
def test_a_simpler_solution_keeps_its_likelihood(covariance, family):
    data = survey()
    fit = bm.Mixed(2, CATEGORICAL, CONTINUOUS, covariance, family=family).fit(data, **EM | {"starts": 2})
    mixture, sample = fit.mixture, fit.patterns(data)
    assert mixture.simpler
    for simple in mixture.simpler:
        found = maximise(simple, sample, starts=2, seed=1)
        adopted = Kernel(mixture, sample.rows).log_likelihoods(mixture.adopt(found.point))
        assert adopted @ sample.weights == pytest.approx(found.loglik)


@pytest.mark.parametrize("family", ["gaussian", "student"])
@pytest.mark.parametrize("covariance", COVARIANCES)
def test_under_five_people_are_too_few_for_a_class(covariance, family):
    data = with_outlier(0)
    fit = bm.LPA(2, ["item_1"], covariance, family=family).fit(data, **EM | {"starts": 2})
    point = fit.maximum.copy()
    for people, degenerate in ((4.5, True), (5.5, False)):
        point["share"][:] = 1 - people / 200, people / 200
        assert fit.mixture.is_degenerate(point, 200) == degenerate


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("shares", [1, 8])
def test_chains_that_give_an_outlier_a_class_are_degenerate(covariance, shares):
    data = with_outlier(40)
    fit = bm.LPA(3, data.attrs["items"], covariance, priors=bm.Priors(shares=shares)).fit(data, **QUICK)
    # A common full covariance can also stretch to take the outlier in.
    is_tiny = fit.predict(data, progress=False).value_counts().reindex(fit.classes, fill_value=0).min() < 5
    assert is_tiny or covariance == "full-equal"
    assert is_tiny == fit.diagnostics.degenerate == ("outliers" in fit.diagnostics.flags.get("degenerate", ""))
    assert "one value" not in fit.diagnostics.flags


def test_one_chain_with_a_tiny_class_is_enough():
    data = with_outlier(12)
    fit = bm.LPA(2, data.attrs["items"], "diagonal-equal").fit(data, **FEW)
    sample = fit.patterns(data)
    maximum = maximise(fit.mixture, sample, starts=20, seed=1)
    chains = maximum.point.stack([maximum.point] * 4).reshaped(4, 1)
    assert not small_class_flags(maximum, sample, Draws(chains, {}))
    chains["z_mean"][3, 0, 1] = np.nanmax(np.abs(sample.rows.scores), axis=0) * [1, -1, 1, 1]
    assert "class 2 holds 1.0 people" in small_class_flags(maximum, sample, Draws(chains, {}))["degenerate"]


@pytest.mark.parametrize("method", ["em", "nuts"])
@pytest.mark.parametrize(("value", "level"), [(6, "the ceiling"), (1, "the floor"), (3.5, "one answer level")])
def test_a_class_on_one_value_is_named(value, level, method):
    rng = np.random.default_rng(1)
    # Half points, because EM passes over a class on the ties of an item with many values.
    score = np.where(rng.random(500) < 0.25, value, rng.normal(7, 2, 500).clip(2, 12).round() / 2)
    data = pd.DataFrame({"other": rng.normal(size=500), "score": score})
    fit = bm.LPA(2, covariance="diagonal-varying").fit(data, method, **QUICK)
    assert fit.diagnostics.flags["one value"].startswith(f"Class 2 may be only {level} of 'score'")
    assert f"have {value})" in fit.diagnostics.flags["one value"]


def test_the_ceiling_of_a_scale_mean_is_named():
    answers = dataset("bfi")
    reverse_keyed = ["A1", "C4", "C5", "E1", "E2", "O2", "O5"]
    answers = answers.assign(**{name: 7 - answers[name] for name in reverse_keyed})
    scales = pd.DataFrame({scale: answers.filter(regex=rf"^{scale}\d").mean(axis=1) for scale in "ACENO"})
    fit = bm.LPA(6, covariance="diagonal-varying").fit(scales, **EM)
    assert "Class 6 may be only the ceiling of 'A'" in fit.diagnostics.flags["one value"]


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize(("name", "n_classes"), [("iris", 3), ("wine", 3), ("chemistry", 2), ("rounded", 2)])
def test_ordinary_classes_are_not_taken_for_one_value(name, n_classes, covariance):
    # Over half of iris's setosa have one petal width, but the other items bear that class out.
    rounded = bm.simulate.latent_profiles(300, [0.6, 0.4], [[2] * 4, [4] * 4], 0.7, seed=1).round().clip(1, 5)
    data = rounded if name == "rounded" else bm.datasets.load(name)
    fit = bm.LPA(n_classes, data.attrs["items"], covariance).fit(data, **FEW)
    assert "one value" not in fit.diagnostics.flags
