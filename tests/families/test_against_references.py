"""Ordinal items, counts, t profiles, pairs and direct effects against independent programs on real data."""

import numpy as np
import pytest
from cases import EM, naive_inflated_negative_binomial, point_of
from reference import dataset, expected
from scipy import special, stats

import bayesmix as bm

NEUROTICISM = ["N1", "N2", "N3", "N4", "N5"]
VISITS = ["visits", "nvisits", "ovisits", "novisits", "emergency", "hospital"]
NOTES = ["Length", "Left", "Right", "Bottom", "Top", "Diagonal"]
SPENT = ["tobacco_pct", "alcohol_pct"]
MODELS = {
    **{("ordinal_bfi", f"by_item_k{k}"): bm.LCA(k, NEUROTICISM, ordinal=True) for k in (2, 3)},
    **{("count_nmes", f"poisson_k{k}"): bm.Mixed(k, poisson=VISITS) for k in (2, 3, 4)},
    ("count_nmes", "negbin_1item_k2"): bm.Mixed(2, negative_binomial=VISITS[:1]),
    **{("count_dmft", f"poisson_k{k}"): bm.Mixed(k, poisson=["Begin", "End"]) for k in (2, 3)},
    ("student_t_banknote", "CICC_k2"): bm.LPA(2, NOTES, family="student"),
    ("student_t_banknote", "CCCC_k2"): bm.LPA(2, NOTES, "full-equal", family="student"),
    ("pair_dentistry", "pair_common"): bm.LCA(2, dependent=[("V1", "V3")]),
    ("dif_cheating", "uniform_dif"): bm.LCA(2, covariates="GPA", direct={"COPYEXAM": "GPA"}),
}


def reference(file, name):
    saved = expected(file)
    return dataset(saved["data"][5:-4]), next(fit for fit in saved["fits"] if fit["name"] == name)


@pytest.mark.parametrize(("file", "name"), MODELS)
def test_likelihoods_and_estimates_equal_the_reference(file, name):
    data, theirs = reference(file, name)
    model = MODELS[file, name]
    fit = model.fit(data.dropna(subset=NEUROTICISM) if file == "ordinal_bfi" else data, **EM)
    assert fit.criteria["loglik"] == pytest.approx(theirs["loglik"], abs=0.01)
    assert (fit.criteria["n_params"], fit.criteria["n"]) == (theirs["n_params"], theirs["n_used"])
    np.testing.assert_allclose(fit.shares["estimate"], theirs["shares"], atol=0.005)
    if "means" in theirs:
        means = fit.profiles.query("parameter == 'mean'")["estimate"]
        np.testing.assert_allclose(means, np.ravel(theirs["means"]), rtol=0.01, atol=0.002)
    if "df" in theirs:
        assert fit.tails.at[0, "estimate"] == pytest.approx(theirs["df"][0], rel=0.01)
    if "effects" in theirs:
        ours = fit.associations if model.dependent else fit.direct_effects
        assert ours["estimate"].tolist() == pytest.approx(theirs["effects"][0]["slope"][:1], abs=0.001)
    if model.dependent:
        marginal = fit.profiles.query("item == 'V1' and parameter == 1")["estimate"]
        np.testing.assert_allclose(marginal, special.expit(theirs["intercepts"]["V1"]), atol=1e-4)
    if "thresholds" in theirs:
        largest = fit.idata["maximum_likelihood"]["location"][0].to_numpy()
        ours = fit.thresholds["estimate"].to_numpy().reshape(5, 5) - largest[:, None]
        np.testing.assert_allclose(ours, list(theirs["thresholds"].values()), atol=0.01)


ITEMS_WITH_ATOMS = {
    **{("zero_inflated_nmes", f"zip_k{k}"): bm.Mixed(k, zero_inflated_poisson=VISITS[:3]) for k in (1, 2)},
    **{("zero_inflated_nmes", f"zinb_k{k}"): bm.Mixed(k, zero_inflated_negative_binomial=VISITS[:3]) for k in (1, 2)},
    **{
        ("censored_tobacco", f"tobit_k{k}"): bm.LPA(
            k, [*SPENT, "log_spending"], "diagonal-varying", censored=dict.fromkeys(SPENT, (0, None))
        )
        for k in (1, 2)
    },
}


@pytest.mark.parametrize(("file", "name"), ITEMS_WITH_ATOMS)
def test_zero_inflated_and_censored_items_equal_the_reference(file, name):
    data, theirs = reference(file, name)
    fit = ITEMS_WITH_ATOMS[file, name].fit(data, starts=20, **EM)
    assert (fit.criteria["n_params"], fit.criteria["n"]) == (theirs["n_params"], theirs["n_used"])
    if name == "zinb_k2":
        # The reference had one start, at a local maximum of the model without extra zeros.
        point = point_of(fit.idata["maximum_likelihood"].to_dataset())
        answers, counts = np.unique(data[VISITS[:3]], axis=0, return_counts=True)
        joint = [[naive_inflated_negative_binomial(point, k, row) for k in range(2)] for row in answers]
        assert fit.criteria["loglik"] == pytest.approx(counts @ special.logsumexp(joint, 1, point["share"]), abs=1e-4)
        assert fit.criteria["loglik"] > theirs["loglik"]
        return
    assert fit.criteria["loglik"] == pytest.approx(theirs["loglik"], abs=0.01)
    np.testing.assert_allclose(fit.shares["estimate"], theirs["shares"], atol=0.002)
    ours = fit.profiles.query("parameter in ['count_mean', 'uncensored_mean']")["estimate"]
    np.testing.assert_allclose(ours, np.array(theirs["mean"])[:, : 2 if "sd" in theirs else 3].ravel(), rtol=0.005)


def test_three_negative_binomial_items_pass_the_references_local_maximum():
    data, theirs = reference("count_nmes", "negbin_3item_k2")
    fit = bm.Mixed(2, negative_binomial=VISITS[:3]).fit(data, **EM)
    point = fit.idata["maximum_likelihood"]
    means, sizes = point["negative_binomial_mean"].to_numpy(), 1 / point["dispersion"].to_numpy()
    by_class = stats.nbinom.logpmf(data[VISITS[:3]].to_numpy()[:, None], sizes, sizes / (sizes + means)).sum(axis=-1)
    naive = special.logsumexp(by_class, axis=1, b=point["share"].to_numpy()).sum()
    assert fit.criteria["loglik"] == pytest.approx(naive) and naive > theirs["loglik"]
    assert fit.criteria["n_params"] == theirs["n_params"]
