"""Trait models against other programs' maxima, and against integrals that know nothing of the package."""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest
from cases import EM
from reference import dataset, expected
from scipy import special, stats

import bayesmix as bm
from bayesmix.engines.kernel import Kernel

NEUROTICISM = ["N1", "N2", "N3", "N4", "N5"]
MATHS, SCIENCE = ([f"AB39{letter}" for letter in letters] for letters in ("AHIKL", "MTUWX"))
FIVE = {scale: [f"{scale}{j}" for j in range(1, 6)] for scale in "ACENO"}
PENGUINS = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
REFERENCES = {
    ("factor_penguins", "one_factor_k1"): bm.LPA(1, PENGUINS, traits=1),
    ("factor_penguins", "intercepts_k2"): bm.LPA(2, PENGUINS, traits=1),
    ("factor_penguins", "intercepts_k3"): bm.LPA(3, PENGUINS, traits=1),
    ("factor_bfi", "five_factor_k1"): bm.LPA(1, sum(FIVE.values(), []), traits=FIVE),
    ("factor_bfi", "neuroticism_k1"): bm.LPA(1, NEUROTICISM, traits=1),
    ("irt_lsay7", "2pl_k1"): bm.LCA(1, MATHS + SCIENCE, traits=1),
    ("irt_lsay7", "two_factor_k1"): bm.LCA(1, MATHS + SCIENCE, traits={"maths": MATHS, "science": SCIENCE}),
    ("irt_lsay7", "2pl_k2"): bm.LCA(2, MATHS + SCIENCE, traits=1),
    ("irt_bfi", "graded_k1"): bm.LCA(1, NEUROTICISM, ordinal=True, traits=1),
    ("lta_lsay2_ri", "random_intercept"): bm.LTA(4, waves=[SCIENCE, [f"GA33{letter}" for letter in "AHIKL"]], traits=1),
}


@pytest.mark.parametrize(("file", "name"), REFERENCES)
def test_the_maximum_is_that_of_other_programs(file, name):
    stated, model = expected(file), REFERENCES[file, name]
    reference = next(fit for fit in stated["fits"] if fit["name"] == name)
    data = dataset(stated["data"].removeprefix("data/").removesuffix(".csv"))
    fit = model.fit(data.dropna(subset=list(model.items)) if "factor_" in file else data, **EM)
    assert fit.criteria["n_params"] == reference["n_params"] and fit.diagnostics.identified
    # A reference is a lower bound. The LTA has a second maximum, 0.04 above Mplus's.
    assert -0.01 < fit.criteria["loglik"] - reference["loglik"] < (0.05 if "lta" in file else 0.01)
    if "irt" in file:
        np.testing.assert_allclose(fit.loadings["estimate"], np.sum(reference["loadings"][0], axis=1), atol=0.02)


@functools.cache
def people(n=24):
    rng = np.random.default_rng(0)
    answers = {"colour": rng.integers(3, size=n), "grade": rng.integers(4, size=n), "yes": rng.integers(2, size=n)}
    table = pd.DataFrame(answers | {"x": rng.normal(5, 2, n), "y": rng.normal(size=n), "z": rng.normal(size=n)})
    return table.mask(rng.random(table.shape) < 0.1).assign(
        age=rng.normal(size=n), id=np.arange(n) // 2, t=np.arange(n) % 2
    )


def at_random(model, fineness):
    """Each unit's log-likelihood by the kernel, and the point's variables under their public names."""
    mixture = model.prepare(people()).mixture
    traits = functools.reduce(lambda traits, _: traits.finer, range(fineness), mixture.assumptions.traits)
    mixture = mixture.with_traits(traits)
    kernel = Kernel(mixture, mixture.codebook.encode(people()))
    point = kernel.constrain(np.random.default_rng(1).normal(0, 0.4, mixture.n_params))
    return kernel.log_likelihoods(point), {name: values for name, (_, values) in mixture.reported(point).items()}


def nominal(chances, shifts, answer):
    logits = np.log(chances) + np.column_stack([np.zeros(len(shifts)), shifts])
    return 1.0 if np.isnan(answer) else special.softmax(logits, axis=1)[:, int(answer)]


def graded(cuts, shift, stretch, answer):
    at_most = special.expit(stretch[:, None] * (np.r_[-np.inf, cuts, np.inf] - shift[:, None]))
    return 1.0 if np.isnan(answer) else np.diff(at_most)[:, int(answer)]


def gauss_hermite(n_axes, count=60):
    nodes, weights = special.roots_hermitenorm(count)
    grid = np.array(list(itertools.product(range(count), repeat=n_axes)))
    return nodes[grid].T, (weights / weights.sum())[grid].prod(axis=1)


def test_a_skewed_trait_and_a_style_equal_their_integral():
    model = bm.Mixed(2, ["colour"], ["x"], ordinal=["grade"], traits=1, skewed_trait=True, response_style=True)
    ours, point = at_random(model, 8)
    (z, u), weights = gauss_hermite(2, 150)
    skew, style = point["trait_shape"]
    shifts = np.outer(np.expm1(skew * z) / skew, point["loading"])
    for found, (_, row) in zip(ours, people().iterrows()):
        total = 0.0
        for k, share in enumerate(point["share"]):
            density = nominal(point["probability"][k], shifts[:, :2], row["colour"])
            density *= graded(
                point["threshold"], point["location"][k, 0] + shifts[:, 2], np.exp(style * u), row["grade"]
            )
            if not np.isnan(row["x"]):
                density *= stats.norm.pdf(row["x"], point["mean"][k, 0] + shifts[:, 3], point["sd"][k, 0])
            total += share * np.sum(weights * density)
        assert found == pytest.approx(np.log(total), abs=1e-5)


def test_correlated_traits_of_gaussian_items_equal_a_multivariate_normal():
    ours, point = at_random(
        bm.LPA(2, ["x", "y", "z"], "diagonal-varying", traits={"a": ["x", "y"], "b": ["y", "z"]}), 0
    )
    assert point["loading"][2, 0] == point["loading"][0, 1] == 0
    shared = point["loading"] @ point["trait_correlation"] @ point["loading"].T
    for found, scores in zip(ours, people()[["x", "y", "z"]].to_numpy()):
        seen = ~np.isnan(scores)
        densities = [
            stats.multivariate_normal.pdf(scores[seen], mean[seen], (shared + np.diag(sd**2))[np.ix_(seen, seen)])
            for mean, sd in zip(point["mean"], point["sd"])
        ]
        assert found == pytest.approx(np.log(point["share"] @ densities), abs=1e-10)


def test_a_trait_kept_over_the_waves_equals_a_sum_over_paths():
    ours, point = at_random(bm.LTA(2, ["colour", "yes"], person="id", time="t", traits=1), 6)
    (z,), weights = gauss_hermite(1)
    shifts = np.outer(z, point["loading"])
    for found, (_, rows) in zip(ours, people().groupby("id")):
        total = 0.0
        for path in itertools.product(range(2), repeat=2):
            density = point["first_share"][path[0]] * point["transition"][0][path]
            for k, (_, row) in zip(path, rows.iterrows()):
                density = density * nominal(point["probability"][k, :3], shifts[:, :2], row["colour"])
                density = density * nominal(point["probability"][k, 3:], shifts[:, 2:], row["yes"])
            total += np.sum(weights * density)
        assert found == pytest.approx(np.log(total), abs=1e-6)


def test_located_classes_differ_only_in_their_place():
    model = bm.LCA(3, ["colour", "grade", "yes"], ordinal=["grade"], located=True)
    ours, point = at_random(model, 0)
    # Items' own parameters, loadings less the anchor's, places that sum to zero, and shares.
    assert model.prepare(people()).mixture.n_params == 6 + 3 + 2 + 2
    shifts, base = np.outer(point["class_place"], point["loading"]), point["probability"][0]
    for found, (_, row) in zip(ours, people().iterrows()):
        density = nominal(base[:3], shifts[:, :2], row["colour"]) * nominal(base[3:], shifts[:, 2:3], row["yes"])
        density = density * graded(point["threshold"], shifts[:, 3], np.ones(3), row["grade"])
        assert found == pytest.approx(np.log(np.sum(point["share"] * density)), abs=1e-10)


def test_the_grid_is_fine_enough_for_many_sharp_items():
    rng = np.random.default_rng(2)
    answers = np.digitize(rng.logistic(2.5 * rng.normal(size=(300, 1)), size=(300, 60)), [-2.5, -0.8, 0.8, 2.5])
    fit = bm.LCA(1, ordinal=True, traits=1).fit(pd.DataFrame(answers), **EM, starts=1)
    point = {name: values for name, (_, values) in fit.mixture.reported(fit.point).items()}
    z, logs = np.linspace(-8, 8, 2001), 0.0
    for j, cuts in enumerate(point["threshold"].reshape(60, 4)):
        at_most = special.expit(np.r_[-np.inf, cuts, np.inf][:, None] - point["loading"][j] * z)
        logs = logs + np.log(np.diff(at_most, axis=0) + 1e-300)[answers[:, j]]
    exact = special.logsumexp(logs + special.log_softmax(-(z**2) / 2), axis=1).sum()
    assert fit.criteria["loglik"] == pytest.approx(exact, abs=0.02) and fit.diagnostics.quadrature_error < 0.02


def test_a_step_to_nowhere_leaves_nothing_behind_in_a_kept_trait():
    problem = bm.LTA(2, ["x", "y", "z"], person="id", time="t", continuous=True, traits=1).prepare(people())
    kernel = Kernel(problem.mixture, problem.sample.rows)
    theta = np.random.default_rng(1).normal(0, 0.4, kernel.n_params)
    before = kernel.evaluate(theta)
    assert np.isnan(kernel.evaluate(np.nan * theta)[0])
    after = kernel.evaluate(theta)
    assert np.isfinite(before[0]) and after[0] == before[0] and np.array_equal(after[1], before[1])
