import arviz as az
import numpy as np
import pytest
from reference import dataset, expected

import bayesmix as bm
from bayesmix.inference.convergence import is_precise, mixing
from bayesmix.inference.relabel import stephens


def test_stephens_undoes_known_permutations():
    reference = expected("relabel")
    draws = dataset("relabel_draws")[["p0", "p1", "p2"]].to_numpy().reshape(reference["shape"]).transpose(0, 2, 1)
    ours, _ = stephens(draws.__getitem__, len(draws), np.ones(draws.shape[2]), draws[0], np.zeros(3, int))
    for name in ("true_permutations", "stephens_permutations"):
        relative = np.take_along_axis(np.argsort(reference[name], axis=1), ours, axis=1)
        assert len(np.unique(relative, axis=0)) == 1


def test_chains_under_different_labels_agree_after_relabelling():
    fit = bm.LCA(3).fit(bm.datasets.load("carcinoma"), seed=1)
    sampled = fit.idata["sample_stats"]["sampled_label"].to_numpy()
    assert len(np.unique(sampled[:, 0], axis=0)) > 1
    before = np.take_along_axis(fit.idata["posterior"]["share"].to_numpy(), np.argsort(sampled), axis=-1)
    assert mixing(before).r_hat.max() > 1.5
    assert fit.diagnostics.r_hat <= 1.01
    assert fit.diagnostics.r_hat == pytest.approx(float(az.rhat(fit.idata).to_dataset().max().to_dataarray().max()))
    assert fit.shares["estimate"].is_monotonic_decreasing


@pytest.mark.parametrize(("n_draws", "persistence"), [(500, 0.0), (501, 0.9), (200, -0.4)])
def test_r_hat_and_ess_equal_arviz(n_draws, persistence):
    draws = np.random.default_rng(0).normal(size=(4, n_draws, 6))
    for d in range(1, n_draws):
        draws[:, d] += persistence * draws[:, d - 1]
    draws[..., 1] = draws[..., 1].round(1)
    draws[0, :, 2] += 0.5
    draws[..., 4] = draws[..., 2]
    ours, theirs = mixing(draws), az.from_dict({"posterior": {"x": draws}})
    np.testing.assert_allclose(ours.r_hat, az.rhat(theirs)["x"], rtol=1e-3 if n_draws % 2 else 1e-9)
    np.testing.assert_allclose(ours.ess_bulk, az.ess(theirs)["x"], rtol=1e-3)
    np.testing.assert_allclose(ours.ess_tail, az.ess(theirs, method="tail", prob=(0.05, 0.95))["x"], rtol=1e-3)


def test_one_stuck_parameter_among_many_makes_draws_imprecise():
    draws = np.random.default_rng(0).normal(size=(4, 1000, 60))
    assert is_precise(draws)
    draws[0, :, -1] += 1
    assert not is_precise(draws)
