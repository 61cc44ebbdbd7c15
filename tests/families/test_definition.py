"""The PyMC model against SciPy, and the compiled kernel against the PyMC model."""

import warnings

import numpy as np
import pymc as pm
import pytensor
import pytest
from cases import CATEGORICAL, CONTINUOUS, COVARIANCES, naive_log_likelihoods, survey
from scipy import special, stats

import bayesmix as bm
from bayesmix.families.definition import define
from bayesmix.inference.kernel import Kernel
from bayesmix.inference.prior import draw_prior

PRIORS = bm.Priors(shares=2, probabilities=0.7, mean_sd=1.5, sd_mean=0.8, sd_shape=3, lkj=1.5, coefficient_sd=2)
CASES = {
    "lca": (bm.LCA(3, CATEGORICAL, priors=PRIORS), ()),
    "lca, five classes": (bm.LCA(5, CATEGORICAL[:2]), ()),
    "lca, one class": (bm.LCA(1, CATEGORICAL), ()),
    **{name: (bm.LPA(2, CONTINUOUS, name, priors=PRIORS), ()) for name in COVARIANCES},
    "full, one class": (bm.LPA(1, CONTINUOUS, "full-varying"), ()),
    "full, one item": (bm.LPA(2, CONTINUOUS[:1], "full-equal"), ()),
    "mixed, covariates": (
        bm.Mixed(3, CATEGORICAL, CONTINUOUS, "full-equal", covariates="age", priors=PRIORS),
        (),
    ),
    "mixed, common items": (bm.Mixed(2, CATEGORICAL, CONTINUOUS, "diagonal-varying"), ("mood", "write")),
}
# Evaluating the graphs in Python is quicker than compiling them for a few calls.
INTERPRETED = pytensor.compile.Mode(linker="py", optimizer="fast_compile")


def usable(model):
    return survey().dropna(subset=list(model.items), how="all").head(40)


def free_values(mixture, values):
    """The PyMC model's free variables for one matrix of values, written out from the documented model."""
    free = {"share": values[:, 0], "coefficient_z": values[:, 1 : mixture.class_block.width].T}
    for block, own in mixture.split_items(values):
        if block.names[0] in CATEGORICAL:
            for j, size in enumerate(block.sizes):
                probabilities = own[:, None, block.edges[j] : block.edges[j + 1]]
                free |= {f"probability_{size}": probabilities, f"probability_{size}_common": probabilities[0]}
            continue
        n, rows = block.n_items, slice(None) if block.varying else 0
        spreads = np.sqrt(block.sds(own) ** 2 - block.floors**2)
        free |= {"mean_z": own[:, :n][:, block.relevant], "spread_z": spreads[:, block.relevant][rows]}
        free |= {"mean_z_common": own[0, :n][~block.relevant], "spread_z_common": spreads[0, ~block.relevant]}
        if block.correlated:
            excess = own[:, n:].reshape(-1, n, n) - np.diag(block.floors**2)
            free["correlation_factor"] = np.linalg.cholesky(excess / (spreads[:, :, None] * spreads[:, None]))[rows]
    return free


def jacobian(function, point, step):
    return np.array(
        [(function(point + shift) - function(point - shift)) / (2 * step) for shift in step * np.eye(len(point))]
    )


@pytest.mark.parametrize("case", CASES)
def test_kernel_equals_pymc_which_equals_scipy(case):
    model, common = CASES[case]
    data = usable(model)
    problem = model.prepare(data)
    mixture = model.mixture(problem.mixture.codebook, common)
    built = define(mixture, mixture.codebook.encode(data)) if common else model.build(data)
    kernel = Kernel(mixture, problem.sample.rows, problem.sample.weights)
    theta = np.random.default_rng(1).normal(0, 0.6, mixture.n_params)
    inputs = [rv.type(rv.name) for rv in built.free_RVs]
    transforms = [built.rvs_to_transforms[rv] for rv in built.free_RVs]
    forward = [
        x if t is None else t.forward(x, *rv.owner.inputs) for x, t, rv in zip(inputs, transforms, built.free_RVs)
    ]
    to_pymc = pytensor.function(inputs, forward, mode=INTERPRETED)

    def pymc_point(theta):
        free = free_values(mixture, kernel.constrain(theta[None])[0])
        return to_pymc(*(np.ascontiguousarray(free[rv.name]) for rv in built.free_RVs))

    def flat(theta):
        return np.concatenate([part.ravel() for part in pymc_point(theta)])

    named = built.replace_rvs_by_values([built[name] for name in mixture.variables(kernel.constrain(theta[None])[0])])
    outputs = [built.logp(), built.dlogp(), built.logp(built.observed_RVs, sum=False)[0], *named]
    evaluate = pm.compile(built.value_vars, outputs, mode=INTERPRETED, on_unused_input="ignore")
    logp, dlogp, pointwise, *variables = evaluate(*pymc_point(theta))

    point = dict(zip(mixture.variables(kernel.constrain(theta[None])[0]), variables))
    point["answers"] = list(built.coords.get("answer", ()))
    log_shares = None
    if model.covariates:
        log_shares = special.log_softmax(np.c_[np.ones(len(data)), data["age"]] @ point["coefficient"].T, axis=1)
    expected = naive_log_likelihoods(point, data, list(model.categorical), list(model.continuous), log_shares)
    np.testing.assert_allclose(pointwise, expected, rtol=1e-9)

    # The two differ in their coordinates alone, so they agree after the change of variables.
    def log_volume(theta):
        return np.linalg.slogdet(jacobian(flat, theta, 1e-5))[1]

    (density,), (gradient,) = kernel.log_posterior(theta[None])
    # PyMC's simplex Jacobian is exact, and its zero-sum transform is an isometry.
    assert density == pytest.approx(logp + log_volume(theta), abs=1e-6)
    pulled_back = jacobian(flat, theta, 1e-5) @ dlogp
    for direction in np.random.default_rng(2).normal(size=(3, len(theta))):
        volume_slope = (log_volume(theta + 1e-3 * direction) - log_volume(theta - 1e-3 * direction)) / 2e-3
        assert gradient @ direction == pytest.approx(pulled_back @ direction + volume_slope, abs=1e-3)
    np.testing.assert_allclose(
        gradient, jacobian(lambda x: kernel.log_posterior(x[None])[0][0], theta, 1e-5), atol=1e-5
    )
    np.testing.assert_allclose(mixture.unconstrain(kernel.constrain(theta[None])[0]), theta, atol=1e-8)


def test_prior_draws_follow_the_stated_priors():
    problem = bm.Mixed(3, CATEGORICAL, CONTINUOUS, "full-varying", priors=PRIORS).prepare(survey())
    draws = draw_prior(problem.mixture, problem.sample, 12_000, np.random.default_rng(0))
    free = [free_values(problem.mixture, values) for values in draws]
    factors = np.array([one["correlation_factor"][1] for one in free])
    lkj = PRIORS.lkj + 1 / 2
    marginals = [
        ([one["share"][2] for one in free], stats.beta(2, 4)),
        ([one["probability_4"][0, 0, 3] for one in free], stats.beta(0.7, 2.1)),
        ([one["mean_z"][1, 1] for one in free], stats.norm(0, 1.5)),
        ([one["spread_z"][2, 0] for one in free], stats.gamma(3, scale=0.8 / 3)),
        ((factors @ factors.mT)[:, 2, 1], stats.beta(lkj, lkj, -1, 2)),
    ]
    for values, distribution in marginals:
        assert stats.kstest(values, distribution.cdf).pvalue > 0.001


def test_a_built_model_can_be_drawn_sampled_and_extended():
    data = bm.datasets.load("values")
    with bm.LCA(2).build(data) as model, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Numba will use object mode")
        pm.Deterministic("larger", model["share"].max())
        answers = pm.draw(model["answers"], random_seed=1, mode=INTERPRETED)
        trace = pm.sample(400, tune=300, chains=1, random_seed=1, quiet=True)
    assert answers.shape == (216, 4) and set(np.unique(answers)) <= {0, 1}
    assert trace["posterior"]["share"].dims == ("chain", "draw", "latent_class")
    ours = bm.LCA(2).fit(data, seed=1, progress=False).shares
    assert float(trace["posterior"]["larger"].mean()) == pytest.approx(ours.at[1, "estimate"], abs=0.02)
