"""Real data against Mplus, LMest, glca, depmixS4 and the survey package."""

import numpy as np
import pandas as pd
import pytest
from cases import EM
from reference import expected, shared_path
from scipy import stats

import bayesmix as bm

FILES = {
    "multigroup_nyts18": 4,
    "multigroup_gss08": 4,
    "multigroup_lpa_penguins": 3,
    "multilevel_nyts18": 3,
    "lta_lsay2": 2,
    "lta_lsay2_covariate": 2,
    "lta_marijuana": 4,
}


def case(name, position):
    reference = expected(name)
    return reference, reference["fits"][position], pd.read_csv(shared_path(f"reference/{reference['data']}"))


def model_of(reference, fit):
    name, k = fit["name"], fit["k"]
    if "waves" in reference:
        free, covariates = "all" * ("measurement" in name) or (), "FEMALE" * ("covariate" in name) or None
        return bm.LTA(k, waves=reference["waves"], stationary="stationary" in name, free=free, covariates=covariates)
    if "cluster" in reference:
        return bm.LCA(k, reference["items"], nested_in="SCH_ID", upper_classes=fit["w"])
    settings = {"groups": reference["group"], "free": "all" * ("free" in name) or ()}
    if "items" in reference:
        return bm.LCA(k, reference["items"], **settings)
    return bm.LPA(k, reference["variables"], "diagonal-equal" if "equal" in name else "diagonal-varying", **settings)


@pytest.mark.parametrize(("name", "position"), [(name, at) for name, count in FILES.items() for at in range(count)])
def test_log_likelihoods_and_counts(name, position):
    reference, theirs, data = case(name, position)
    fit = model_of(reference, theirs).fit(data, **EM)
    assert (fit.criteria["n_params"], fit.criteria["n"]) == (theirs["n_params"], theirs["n_used"])
    assert fit.diagnostics.identified
    if (name, theirs["name"]) != ("multigroup_lpa_penguins", "invariant_k3"):
        assert fit.criteria["loglik"] == pytest.approx(theirs["loglik"], abs=0.01)
        assert fit.criteria.get("unit_bic", 0) == pytest.approx(theirs.get("bic_clusters", 0), abs=0.02)
        return
    # depmixS4 stopped at a lower maximum, so SciPy must confirm ours.
    data, best = data.dropna(subset=["sex", *reference["variables"]]), fit.idata["maximum_likelihood"]
    each = stats.norm.pdf(data[reference["variables"]].to_numpy()[:, None], best["mean"], best["sd"]).prod(axis=-1)
    naive = np.log((each * best["group_share"].sel(group=data["sex"].tolist()).to_numpy()).sum(axis=1)).sum()
    assert fit.criteria["loglik"] == pytest.approx(naive, abs=1e-6) and naive > theirs["loglik"]


def test_transitions_equal_mpluss():
    reference, theirs, data = case("lta_lsay2", 0)
    fit = model_of(reference, theirs).fit(data, **EM)
    order = np.argsort(-np.mean(theirs["shares"], axis=0))
    moves = np.array(theirs["transitions"][0])[np.ix_(order, order)]
    np.testing.assert_allclose(fit.transitions["estimate"], moves.ravel(), atol=0.003)
    np.testing.assert_allclose(fit.wave_shares["estimate"], np.array(theirs["shares"])[:, order].ravel(), atol=0.003)
    assert fit.criteria["entropy"] == pytest.approx(theirs["entropy"], abs=0.02)


def test_slopes_equal_lmests():
    reference, theirs, data = case("lta_lsay2_covariate", 1)
    fit = model_of(reference, theirs).fit(data, **EM)
    ours = fit.transition_effects.query("term == 'FEMALE'")["estimate"]
    slopes = np.array(theirs["transition_coef"])[:, 1].ravel()
    np.testing.assert_allclose(np.sort(ours), np.sort(slopes[slopes != 0]), atol=0.01)


@pytest.mark.parametrize("position", [0, 1])
def test_sds_under_a_design_are_the_jackknifes(position):
    reference, theirs, data = case("survey_els", position)
    design = {"weights": "WEIGHT", "strata": "STRATUM", "psu": "PSU"}
    fit = bm.LCA(theirs["k"], reference["items"]).fit(data, **design, seed=1, progress=False)
    assert fit.criteria["loglik"] == pytest.approx(theirs["loglik"], abs=0.01)
    np.testing.assert_allclose(fit.shares["sd"], theirs["shares_se"], rtol=0.1)
    # One estimate lies within its error of zero, where a posterior is cut off and a jackknife is not.
    errors, inside = np.ravel(theirs["p1_se"]), np.ravel(theirs["p1"]) > np.ravel(theirs["p1_se"])
    assert (~inside).sum() <= 1
    np.testing.assert_allclose(fit.profiles.query("parameter == 1")["sd"][inside], errors[inside], rtol=0.1)
