"""One simulated case for each family, and naive densities to hold the package against."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

import bayesmix as bm

QUICK = {"chains": 2, "tune": 200, "draws": 300, "starts": 10, "seed": 1, "progress": False}
EM = {"method": "em", "seed": 1, "progress": False}
COVARIANCES = ["diagonal-equal", "diagonal-varying", "full-equal", "full-varying"]
SHARES = np.array([0.65, 0.35])
PROBABILITIES = np.array([[[0.7, 0.2, 0.1]] * 3 + [[0.1, 0.7, 0.2]] * 3, [[0.1, 0.2, 0.7]] * 6])
MEANS = np.array([[10.0, 200.0, -3.0], [13.0, 170.0, -1.0]])


def true_sds(covariance):
    return np.array([[1, 10, 1], [1, 10, 1] if covariance.endswith("equal") else [0.6, 15, 1.4]])


def true_correlations(covariance):
    return {"full-equal": [0.5, 0.5], "full-varying": [0.5, -0.2]}.get(covariance, [0, 0])


def with_gaps(table, share, seed=0):
    return table.mask(np.random.default_rng(seed).random(table.shape) < share)


ARCHITECTURE = (Path(__file__).parents[1] / "docs/architecture.md").read_text(encoding="utf-8")
FAMILY_TEXT = re.search(r"(?ms)^```python\n(.*?)^```", ARCHITECTURE)[1]
exec(FAMILY_TEXT, {})


class Logistic(bm.DensityFamily):
    """A family with nothing but a density, in the items' own units."""

    name = "logistic"

    def priors(self):
        import pymc as pm

        centers, scales = self.constant(self.centers), self.constant(self.scales)
        pm.Normal("median", centers, 2.5 * scales, dims=("latent_class", self.item_dim))
        pm.Gamma("width", 2, 2 / scales, dims=self.item_dim)

    def log_density(self, params, answers, seen):
        import pymc as pm

        each = pm.logp(pm.Logistic.dist(params["median"], params["width"]), answers[:, None])
        return (each * seen[:, None]).sum(axis=-1)

    def random(self, params, classes, rng):
        return rng.logistic(params["median"][classes], params["width"])


@dataclass
class Case:
    """`truth` has variables of `idata`. `naive(point, k, answers)` is one person's log density by SciPy."""

    model: object
    truth: dict
    draw: Callable
    naive: Callable


def naive_gaussian(point, k, answers):
    seen, sd = ~np.isnan(answers), point["sd"][k]
    covariance = (point["correlation"][k] if "correlation" in point else np.eye(len(sd))) * np.outer(sd, sd)
    return stats.multivariate_normal.logpdf(answers[seen], point["mean"][k][seen], covariance[np.ix_(seen, seen)])


def gaussian_case(covariance):
    correlations = np.array([r + (1 - r) * np.eye(3) for r in true_correlations(covariance)])
    truth = {"mean": MEANS, "sd": true_sds(covariance)} | (
        {"correlation": correlations} if "full" in covariance else {}
    )

    def draw(n):
        return bm.simulate.latent_profiles(n, SHARES, MEANS, true_sds(covariance), correlations, seed=3)

    return Case(bm.LPA(2, covariance=covariance), truth, draw, naive_gaussian)


def student_case(covariance):
    gaussian = gaussian_case(covariance)
    truth = {"scale" if name == "sd" else name: own for name, own in gaussian.truth.items()} | {"df": 5.0}
    sds, correlations = truth["scale"], truth.get("correlation", [np.eye(3)] * 2)

    def answers(rng, classes):
        shapes = [own * np.outer(sd, sd) for own, sd in zip(correlations, sds)]
        by_class = [stats.multivariate_t.rvs(*own, 5, len(classes), rng) for own in zip(MEANS, shapes)]
        return np.where(classes[:, None], by_class[1], by_class[0])

    def naive(point, k, x):
        seen, scale = ~np.isnan(x), point["scale"][k]
        shape = (point["correlation"][k] if "correlation" in point else np.eye(3)) * np.outer(scale, scale)
        return stats.multivariate_t.logpdf(x[seen], point["mean"][k][seen], shape[np.ix_(seen, seen)], point["df"])

    return Case(bm.LPA(2, covariance=covariance, family="student"), truth, drawn_by(answers), naive)


def naive_ordinal(point, k, x):
    cuts = np.pad(point["threshold"].reshape(len(x), -1), ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
    chances = np.diff(special.expit(cuts - point["location"][k][:, None]))
    return sum(np.log(chances[j, int(x[j])]) for j in np.flatnonzero(x == x))


def naive_negative_binomial(point, k, x):
    size = 1 / point["dispersion"][k]
    return np.nansum(stats.nbinom.logpmf(x, size, size / (size + point["negative_binomial_mean"][k])))


def naive_inflated(chances, zeros, x):
    return np.nansum(np.log(zeros * (x == 0) + (1 - zeros) * chances + 1e-300))


def naive_inflated_poisson(point, k, x):
    chances = stats.poisson.pmf(x, point["zero_inflated_poisson_mean"][k])
    return naive_inflated(chances, point["zero_inflated_poisson_extra_zeros"][k], x)


def naive_inflated_negative_binomial(point, k, x):
    size, name = 1 / point["zero_inflated_dispersion"][k], "zero_inflated_negative_binomial"
    chances = stats.nbinom.pmf(x, size, size / (size + point[f"{name}_mean"][k]))
    return naive_inflated(chances, point[f"{name}_extra_zeros"][k], x)


def naive_two_part(point, k, x):
    means, sds, zeros = (point[f"two_part_{name}"][k] for name in ("log_mean", "log_sd", "zeros"))
    return np.nansum(np.log(np.where(x == 0, zeros, (1 - zeros) * stats.lognorm.pdf(x, sds, scale=np.exp(means)))))


def naive_censored(point, k, x):
    z = (x - point["uncensored_mean"][k]) / (sds := point["uncensored_sd"][k])
    at_limits = special.log_ndtr(z), special.log_ndtr(-z)
    return np.nansum(np.select([x == FLOORS, x == CEILINGS], at_limits, stats.norm.logpdf(z) - np.log(sds)))


def drawn_by(answers):
    """From `answers(rng, classes)`, which knows nothing of the package."""

    def draw(n):
        rng = np.random.default_rng(3)
        classes = rng.choice(2, n, p=SHARES)
        return (
            pd.DataFrame(answers(rng, classes)).rename(columns=lambda j: f"item_{j + 1}").assign(true_class=classes + 1)
        )

    return draw


THREE = ["item_1", "item_2", "item_3"]
TRIALS, CHANCES, WIDTHS = np.array([4, 6, 9]), np.array([[0.2, 0.3, 0.6], [0.8, 0.7, 0.2]]), np.array([0.5, 6, 0.5])
LOCATIONS, CUTS = np.outer([1, -1], [1.5, -1.5, 2, 1, -1.8]), np.array([-1.5, 0.2, 1.2])
RATES, DISPERSIONS = np.array([[0.3, 9, 2400], [2, 3, 2460]]), np.array([[0.5, 0.1, 0.01], [0.2, 0.3, 0.03]])
WIDE_RATES = np.array([[0.5, 20, 2400], [4, 3, 1200]])
ZEROS, LUMPY_RATES = np.array([[0.3, 0.1, 0.5], [0.1, 0.4, 0.2]]), np.array([[3, 25, 400], [12, 6, 60]])
LOG_MEANS, LOG_SDS = np.array([[0, 6, -3], [2, 4.5, -1]]), np.array([[0.5, 0.7, 1], [0.8, 0.4, 0.6]])
FLOORS, CEILINGS = np.array([9.5, 160, -np.inf]), np.array([np.inf, 205, np.inf])


def with_zeros(answers):
    return drawn_by(lambda rng, classes: answers(rng, classes) * (rng.random((len(classes), 3)) > ZEROS[classes]))


FAMILIES = {
    "lca": Case(
        bm.LCA(2),
        {"probability": PROBABILITIES.reshape(2, -1)},
        lambda n: bm.simulate.latent_classes(n, SHARES, PROBABILITIES, seed=3),
        lambda point, k, x: sum(np.log(point["probability"][k, 3 * j + int(x[j])]) for j in np.flatnonzero(x == x)),
    ),
    **{covariance: gaussian_case(covariance) for covariance in COVARIANCES},
    **{f"student {covariance}": student_case(covariance) for covariance in COVARIANCES},
    "ordinal": Case(
        bm.LCA(2, ordinal=True),
        {"location": LOCATIONS, "threshold": np.tile(CUTS, 5)},
        drawn_by(lambda rng, classes: np.digitize(rng.logistic(LOCATIONS[classes]), CUTS)),
        naive_ordinal,
    ),
    "poisson": Case(
        bm.Mixed(2, poisson=THREE),
        {"poisson_mean": RATES},
        drawn_by(lambda rng, classes: rng.poisson(RATES[classes])),
        lambda point, k, x: np.nansum(stats.poisson.logpmf(x, point["poisson_mean"][k])),
    ),
    "negative_binomial": Case(
        bm.Mixed(2, negative_binomial=THREE),
        {"negative_binomial_mean": WIDE_RATES, "dispersion": DISPERSIONS},
        drawn_by(lambda rng, z: rng.negative_binomial(1 / DISPERSIONS[z], 1 / (1 + (DISPERSIONS * WIDE_RATES)[z]))),
        naive_negative_binomial,
    ),
    "zero_inflated_poisson": Case(
        bm.Mixed(2, zero_inflated_poisson=THREE),
        {"zero_inflated_poisson_mean": LUMPY_RATES, "zero_inflated_poisson_extra_zeros": ZEROS},
        with_zeros(lambda rng, classes: rng.poisson(LUMPY_RATES[classes])),
        naive_inflated_poisson,
    ),
    "zero_inflated_negative_binomial": Case(
        bm.Mixed(2, zero_inflated_negative_binomial=THREE),
        {
            "zero_inflated_negative_binomial_mean": LUMPY_RATES,
            "zero_inflated_negative_binomial_extra_zeros": ZEROS,
            "zero_inflated_dispersion": np.full((2, 3), 0.2),
        },
        with_zeros(lambda rng, classes: rng.negative_binomial(5, 5 / (5 + LUMPY_RATES[classes]))),
        naive_inflated_negative_binomial,
    ),
    "two_part": Case(
        bm.Mixed(2, two_part=THREE),
        {"two_part_log_mean": LOG_MEANS, "two_part_log_sd": LOG_SDS, "two_part_zeros": ZEROS},
        with_zeros(lambda rng, classes: rng.lognormal(LOG_MEANS[classes], LOG_SDS[classes])),
        naive_two_part,
    ),
    "censored": Case(
        bm.LPA(2, covariance="diagonal-varying", censored={"item_1": (9.5, None), "item_2": (160, 205)}),
        {"uncensored_mean": MEANS, "uncensored_sd": true_sds("varying")},
        drawn_by(lambda rng, z: rng.normal(MEANS[z], true_sds("varying")[z]).clip(FLOORS, CEILINGS)),
        naive_censored,
    ),
    "binomial": Case(
        bm.Mixed(2, binomial=THREE),
        {"chance": CHANCES},
        drawn_by(lambda rng, classes: rng.binomial(TRIALS, CHANCES[classes])),
        lambda point, k, x: np.nansum(stats.binom.logpmf(x, TRIALS, point["chance"][k])),
    ),
    "logistic": Case(
        bm.Mixed(2, logistic=THREE),
        {"median": MEANS, "width": WIDTHS},
        drawn_by(lambda rng, classes: rng.logistic(MEANS[classes], WIDTHS)),
        lambda point, k, x: np.nansum(stats.logistic.logpdf(x, point["median"][k], point["width"])),
    ),
}


def skewed_case():
    """Lognormal scores recorded to a tenth. Their transformation is a logarithm, scaled to fit the data's means."""
    log_means, log_sds = np.array([[2, 3, 1.5], [3, 2.2, 2.4]]), np.array([0.4, 0.3, 0.35])
    draw = drawn_by(lambda rng, classes: rng.lognormal(log_means[classes], log_sds).round(1))
    scores = with_gaps(draw(800)[THREE], 0.1).to_numpy()
    centers, scales = np.nanmean(scores, axis=0), np.nanstd(scores, axis=0)

    def naive(point, k, x):
        skew = point["skew"][k]
        inner = 1 + skew * (x + [[-0.05], [0.05]] - centers) / scales
        straight = centers + scales * (np.arcsinh(30 * inner) - np.arcsinh(30)) * np.hypot(1, 1 / 30) / skew
        low, high = special.ndtr((straight - point["transformed_mean"][k]) / point["transformed_sd"][k])
        return np.nansum(np.log((high - low + 1e-300) / 0.1))

    truth = {
        "transformed_mean": centers * (1 + log_means - np.log(centers)),
        "transformed_sd": np.tile(centers * log_sds, (2, 1)),
        "skew": np.tile(scales / centers, (2, 1)),
    }
    return Case(bm.LPA(2, family="skewed"), truth, draw, naive)


FAMILIES["skewed"] = skewed_case()


@functools.cache
def simulated(family, n=800):
    """A family's model and its data, with a tenth of the answers missing, and the true classes."""
    data = FAMILIES[family].draw(n)
    truth = data.pop("true_class")
    return FAMILIES[family].model, with_gaps(data, 0.1), truth


@functools.cache
def fitted(family, method="nuts"):
    model, data, _ = simulated(family)
    return model.fit(data, method, **QUICK)


def z_scores(table, truth):
    return (table["estimate"].to_numpy() - np.ravel(truth)) / table["sd"].to_numpy()


def assert_same_posterior(first, second, names=None, most=4.5):
    """Means and SDs agree within `most` Monte Carlo errors, which ArviZ estimates."""
    import arviz as az

    posteriors = [fit.idata["posterior"].to_dataset() for fit in (first, second)]
    for name in names or first.mixture.reported(first.point):
        for statistic, summarise in (("mean", "mean"), ("sd", "std")):
            a, b = (getattr(own[name], summarise)(("chain", "draw")).to_numpy() for own in posteriors)
            varies = posteriors[0][name].std(("chain", "draw")).to_numpy() > 1e-10
            with np.errstate(all="ignore"):
                errors = np.hypot(*(az.mcse(own[name], method=statistic).to_numpy() for own in posteriors))
            assert (np.abs(a - b) <= np.where(varies, most * errors, 1e-9)).all(), (name, statistic)


@functools.cache
def survey(n=120):
    """Items of 2, 3 and 4 categories, three scores and a covariate, with gaps."""
    rng = np.random.default_rng(5)
    second = rng.random(n) < 0.4
    items = {
        "smokes": rng.random(n) < np.where(second, 0.8, 0.2),
        "mood": np.array(["low", "mid", "high"])[rng.binomial(2, np.where(second, 0.8, 0.2))],
        "sleep": 1 + rng.binomial(3, np.where(second, 0.2, 0.7)),
        **{name: (rng.normal(50 + 15 * second, 8)).round() for name in ("read", "write", "count")},
    }
    return with_gaps(pd.DataFrame(items), 0.12).assign(age=rng.normal(40 + 5 * second, 10).round())


CATEGORICAL, CONTINUOUS = ["smokes", "mood", "sleep"], ["read", "write", "count"]


def naive_log_joint(point, data, categorical, continuous, log_shares=None):
    """Rows x classes by SciPy, one person at a time, from a mapping of the named variables at one draw."""
    shares = np.asarray(point["share"])
    joint = np.tile(np.log(shares), (len(data), 1)) if log_shares is None else log_shares.copy()
    for i, (_, person) in enumerate(data.iterrows()):
        for k in range(len(shares)):
            for name in categorical:
                if pd.notna(answer := person[name]):
                    label = answer if isinstance(answer, str | bool) else int(answer)
                    joint[i, k] += np.log(point["probability"][k][point["answers"].index(f"{name}={label}")])
            seen = person[continuous].notna().to_numpy()
            if seen.any():
                sd = np.asarray(point["sd"][k])
                correlation = np.asarray(point["correlation"][k]) if "correlation" in point else np.eye(len(sd))
                covariance = (correlation * np.outer(sd, sd))[np.ix_(seen, seen)]
                values = person[continuous].to_numpy(float)[seen]
                joint[i, k] += stats.multivariate_normal.logpdf(values, np.asarray(point["mean"][k])[seen], covariance)
    return joint


def naive_log_likelihoods(*arguments):
    return special.logsumexp(naive_log_joint(*arguments), axis=1)


def point_of(dataset):
    point = {name: values.to_numpy() for name, values in dataset.data_vars.items()}
    return point | {"answers": dataset["answer"].to_numpy().tolist() if "answer" in dataset.coords else []}
