"""The figures of single items, against SciPy's densities and closed forms."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from pymc.model_graph import NodeType, get_node_type
from scipy import stats
from structured import ITEMS, in_groups

import bayesmix as bm

QUIET = {"seed": 1, "starts": 5, "n_jobs": 1, "progress": False}
CARCINOMA = bm.datasets.load("carcinoma")


def test_densities_are_the_classes_gaussians_times_their_shares():
    data = bm.datasets.load("iris").drop(columns="species")
    fit = bm.LPA(3, covariance="diagonal-varying").fit(data, "em", **QUIET)
    ax = bm.plot.densities(fit, data, "petal_length", ax=Figure())
    means, sds = fit.profiles.query("item == 'petal_length'")["estimate"].to_numpy().reshape(3, 2).T
    expected = fit.shares["estimate"].to_numpy() * stats.norm.pdf(ax.lines[0].get_xdata()[:, None], means, sds)
    drawn = np.column_stack([line.get_ydata() for line in ax.lines])
    np.testing.assert_allclose(drawn, np.column_stack([expected, expected.sum(axis=1)]), atol=1e-4)
    assert sum(bar.get_height() * bar.get_width() for bar in ax.patches) == pytest.approx(1)


def test_a_free_items_probabilities_are_pooled_over_the_groups():
    data = in_groups(shift=2.0)
    fit = bm.LCA(3, ITEMS, groups="sex", free=["d"]).fit(data, "em", **QUIET)
    ax = bm.plot.densities(fit, data, "d", ax=Figure())
    observed = data["d"].value_counts(normalize=True).sort_index()
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], observed)
    np.testing.assert_allclose(ax.lines[-1].get_ydata(), observed, atol=0.03)


def test_predictive_ranges_are_those_of_the_beta_binomial():
    model, yes = bm.LCA(1, priors=bm.Priors(probabilities=2)), int((CARCINOMA["F"] == 2).sum())
    for source, (a, b) in ((model, (2, 2)), (model.fit(CARCINOMA, "gibbs", **QUIET), (2 + yes, 120 - yes))):
        axes = bm.plot.predictive(source, CARCINOMA, ["A", "F"], draws=600, seed=1, ax=Figure())
        upper, _, lower = axes[1].patches[2].get_data()
        expected = np.array(stats.betabinom(118, a, b).interval(0.95)) / 118
        np.testing.assert_allclose([lower[1], upper[1]], expected, atol=0.04)
        assert axes[1].get_title() == "F" and axes[1].patches[1].get_height() == pytest.approx(yes / 118)


def test_the_graph_has_one_likelihood_and_log_joint_is_not_stored():
    model = bm.LCA(2).build(CARCINOMA)
    kinds = [get_node_type(name, model) for name in model.named_vars]
    assert NodeType.POTENTIAL not in kinds and kinds.count(NodeType.OBSERVED_RV) == 1
    assert "log_joint" not in [variable.name for variable in model.unobserved_RVs]
