"""Every combination of groups, schools, waves, covariates, known classes and weights."""

import dataclasses
import itertools

import numpy as np
import pytest
from combined import COMBINATIONS, FURTHER, case, summed_over_paths

import bayesmix as bm
from bayesmix.engines.kernel import Kernel

METHODS = ("em", "nuts", "advi")
BRIEF = {"seed": 1, "starts": 4, "chains": 2, "tune": 100, "draws": 100, "progress": False}


@pytest.mark.parametrize("name", [*COMBINATIONS, *FURTHER])
def test_the_kernel_equals_a_sum_over_all_paths(name):
    assert_equals_a_sum_over_all_paths(*case(name))


@pytest.mark.parametrize(
    ("name", "n_schools", "size", "n_waves", "fineness"),
    [
        ("waves", 40, 15, 2, 0),
        ("groups+waves+covariates+known+weights", 10, 10, 4, 3),
        ("schools+waves", 10, 10, 3, 1),
        ("stayers", 10, 10, 3, 5),
        ("forbidden logits", 5, 10, 3, 0),
        ("everything", 8, 10, 3, 2),
    ],
)
def test_so_it_does_where_people_keep_a_trait(name, n_schools, size, n_waves, fineness):
    model, data, weighting = case(name, n_schools, size, n_waves)
    # With few ages, many people go on alike from some wave, and merge there.
    data["age"] = np.sign(data["age"])
    assert_equals_a_sum_over_all_paths(model.changed(traits=1), data, weighting, fineness)


def assert_equals_a_sum_over_all_paths(model, data, weighting, fineness=0):
    problem = model.prepare(data, **weighting)
    mixture, sample = problem.mixture, problem.sample
    mixture = mixture.with_traits(dataclasses.replace(mixture.assumptions.traits, fineness=fineness))
    kernel = Kernel(mixture, sample.rows, sample.weights)
    theta = np.random.default_rng(1).normal(0, 0.7, mixture.n_params)
    point = kernel.constrain(theta)
    grid = mixture.traits and mixture.traits.grid
    loglik, memberships = summed_over_paths(model, mixture.reported(point), data, **weighting, grid=grid)
    (density,), (gradient,) = kernel.log_likelihood(theta[None])
    # Weights are kept to single precision.
    assert density == pytest.approx(loglik, rel=1e-6 if weighting else 1e-11)
    assert kernel.log_likelihoods(point) @ sample.units.weights == pytest.approx(density, rel=1e-11)
    order = np.arange(len(data)) if mixture.codebook.waves else np.argsort(data["id"].to_numpy())
    ours = kernel.memberships(point).T[sample.pattern_of[order]]
    np.testing.assert_allclose(ours, memberships.reshape(ours.shape), atol=1e-6)
    above, below = (kernel.log_likelihood(theta + shift * np.eye(len(theta)))[0] for shift in (1e-5, -1e-5))
    np.testing.assert_allclose(gradient, (above - below) / 2e-5, atol=1e-6)
    np.testing.assert_allclose(mixture.unconstrain(point), theta, atol=1e-9)


def fitted(name, method):
    """Where there are weights, there are strata and PSUs too."""
    model, data, weighting = case(name, 12, 12, 4 if name in ("stayers", "everything") else 2)
    design = weighting and weighting | {"strata": "stratum", "psu": "psu"}
    return model.fit(data, method, **design, **BRIEF), data, design


@pytest.mark.parametrize(("name", "method"), list(zip([*COMBINATIONS, *FURTHER], itertools.cycle(METHODS))))
def test_every_combination_is_fitted_saved_checked_and_simulated(name, method, tmp_path):
    fit, data, _ = fitted(name, method)
    # Of two classes, one says yes to 15% of the items and the other to 85%.
    yes = fit.profiles.query("parameter == 1").groupby("class")["estimate"].mean()
    if len(yes) == 2:
        np.testing.assert_allclose(np.sort(yes), [0.15, 0.85], atol=0.1)
        assert fit.diagnostics.identified
        fit.save(tmp_path / "fit.nc")
        assert repr(bm.load(tmp_path / "fit.nc")) == repr(fit)
    assert fit.predict_proba(data, progress=False).notna().all(axis=None)
    assert bm.check(fit, data, replicates=50).overall["p"].between(0, 1).all()
    simulated = bm.simulate.from_fit(fit, like=data, seed=1)
    assert len(simulated) == len(data) and fit.predict(simulated, progress=False).notna().all()


@pytest.mark.parametrize("name", ["groups+schools+covariates+known+weights", "groups+waves", "everything"])
def test_a_combination_is_compared_tested_and_written_up(name, tmp_path):
    fit, data, design = fitted(name, "em")
    # One class cannot hold two known ones.
    rival = fit.model.changed(n_classes=1 if fit.model.known is None else 3)
    result = bm.compare([rival, fit.model], data, "em", **design, seed=1, starts=4)
    assert result.best.model == fit.model and not result.table["flags"].eq("failed").any()
    tested = bm.invariance(fit, data, "sex", progress=False)
    assert list(tested.table.index)[:2] == ["pooled", "invariant"] and "the groups of 'sex'" in tested.finding
    assert tested.table["n_params"].is_monotonic_increasing and tested.table["loglik"].is_monotonic_increasing
    page = bm.report(result, tmp_path / "report.html", data=data, invariance=tested).read_text(encoding="utf-8")
    assert "could not be" not in page and "Class shares by sex" in page
    assert ("patterns of staying and moving" in page) == (fit.model.arrangement is not None)
