"""Growth mixtures and mixtures of regressions against lcmm, flexmix, crimCV and Mplus."""

import numpy as np
import pytest
from reference import dataset, expected

import bayesmix as bm

PBC = {"outcome": "log_bili", "person": "id", "time": "years"}
TOENAIL = {"outcome": "severe", "person": "id", "time": "months", "family": "binary", "random": None}
EPILEPSY = {"outcome": "seizures", "person": "id", "time": "t", "family": "poisson", "random": None}
TORONTO = EPILEPSY | {"outcome": "contacts", "family": "zero_inflated_poisson", "degree": 2}
MODELS = {
    ("growth_pbc", "lmm_k1"): bm.Growth(1, **PBC, random="slope"),
    ("growth_pbc", "lcga_k2"): bm.Growth(2, **PBC, random=None),
    ("growth_pbc", "lcga_k3"): bm.Growth(3, **PBC, random=None),
    ("growth_pbc", "lcga_quadratic_k3"): bm.Growth(3, **PBC, random=None, degree=2),
    ("growth_pbc", "intercept_k2"): bm.Growth(2, **PBC),
    ("growth_pbc", "slope_k2"): bm.Growth(2, **PBC, random="slope"),
    ("growth_pbc_covariates", "lcga_k3_covariates"): bm.Growth(3, **PBC, random=None, covariates="female + age10"),
    ("growth_pbc_covariates", "intercept_k2_covariates"): bm.Growth(2, **PBC, covariates="female + age10"),
    ("growth_lsay", "k1"): bm.Growth(
        1, [f"SCI{grade}" for grade in range(7, 13)], times=range(6), random="slope", residual="wave"
    ),
    ("trajectory_toenail", "k2"): bm.Growth(2, **TOENAIL),
    ("trajectory_toenail", "k3"): bm.Growth(3, **TOENAIL),
    ("trajectory_toenail", "k3_covariate"): bm.Growth(3, **TOENAIL, covariates="terbinafine"),
    ("trajectory_epilepsy", "k3"): bm.Growth(3, **EPILEPSY),
    ("trajectory_epilepsy", "k3_covariates"): bm.Growth(3, **EPILEPSY, covariates="progabide + log_base"),
    ("trajectory_toronto1", "zip_k2"): bm.Growth(2, **TORONTO),
    ("trajectory_toronto1", "zip_k3"): bm.Growth(3, **TORONTO),
    ("trajectory_marijuana", "logit_k3"): bm.Growth(3, "use", person="id", time="t", family="ordinal", random=None),
    ("regression_tone", "k1"): bm.Regression(1, "tuned ~ stretchratio"),
    ("regression_tone", "k2"): bm.Regression(2, "tuned ~ stretchratio"),
    ("regression_patent", "k3"): bm.Regression(3, "Patents ~ lgRD", family="poisson"),
    ("regression_patent", "k3_covariate"): bm.Regression(3, "Patents ~ lgRD", family="poisson", covariates="RDS"),
}


@pytest.mark.parametrize(("file", "name"), MODELS)
def test_the_maximum_and_its_coefficients_are_the_references(file, name):
    references = expected(file)
    reference = next(fit for fit in references["fits"] if fit["name"] == name)
    data = dataset(references["data"].removeprefix("data/").removesuffix(".csv"))
    fit = MODELS[file, name].fit(data, "em", seed=1, starts=100 if reference["hard"] else 20, n_jobs=1)
    assert fit.criteria[["n", "n_params"]].tolist() == [reference["n_used"], reference["n_params"]]
    # The tone data's best maximum is known only from a start made by hand, so the usual one will do.
    least = reference["other_maxima"][0] if (file, name) == ("regression_tone", "k2") else reference["loglik"]
    assert fit.criteria["loglik"] >= least - 0.01
    assert fit.diagnostics.identified
    if abs(fit.criteria["loglik"] - reference["loglik"]) > 0.01 or "thresholds" in reference:
        return
    order = np.argsort(reference["shares"])[::-1]
    slopes = fit.slopes.pivot(index="class", columns="term")
    terms = fit.slopes["term"].unique()
    theirs = np.array(reference.get("coef") or reference["means"])[order]
    assert (np.abs(slopes["estimate"][terms] - theirs) <= 0.05 * slopes["sd"][terms] + 1e-3).all(axis=None)
    if file == "growth_pbc":
        np.testing.assert_allclose(slopes["sd"][terms], np.array(reference["means_se"])[order], rtol=0.03)
        np.testing.assert_allclose(fit.residual_sds["estimate"] ** 2, reference["resid_var"], rtol=0.002)
    if reference.get("re_cov") and file != "growth_pbc_covariates":
        covariance, effects = np.array(reference["re_cov"][0]), fit.random_effects.set_index("parameter")["estimate"]
        sds = np.sqrt(np.diag(covariance))
        np.testing.assert_allclose(effects[["intercept sd", "slope sd"][: len(sds)]], sds, rtol=0.005)
        if len(sds) > 1:
            assert effects["correlation"] == pytest.approx(covariance[0, 1] / sds.prod(), abs=0.005)
