"""How often 95% intervals hold the truth for each family of items, dependent pairs and direct effects."""

import functools
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import special
from scipy.optimize import linear_sum_assignment
from studies import QUIET, options, percent, publish, replicate

import bayesmix as bm
from bayesmix.models import COVARIANCES

N, SHARES = 500, np.array([0.55, 0.3, 0.15])
CHAINS = {"chains": 2, "tune": 300, "draws": 500, "starts": 20}
# Each class's level on eight items, from which every design's parameters follow.
LEVELS = np.array([[-1, -1, -1, -1, 0, 0, -1, 1], [1, 1, 0, 0, -1, -1, 1, -1], [0, -1, 1, 1, 1, 1, 1, 0]])
ITEMS = list("abcdefgh")
ZEROS = 0.3 - 0.1 * LEVELS

# A design gives the answers, their model, and true values of variables in `idata` or parameters in `profiles`; the
# first has the classes.
Design = tuple[np.ndarray, bm.LCA | bm.LPA | bm.Mixed, dict[str, np.ndarray]]


def ordinal(rng: np.random.Generator, classes: np.ndarray, x: np.ndarray) -> Design:
    locations, cuts = 1.3 * (LEVELS - LEVELS.mean(axis=0)), np.array([-2.5, -1.2, 0, 1.6])
    answers = np.digitize(rng.logistic(locations[classes]), cuts)
    return answers, bm.LCA(3, ITEMS, ordinal=True), {"location": locations, "threshold": np.tile(cuts, 8)}


def poisson(rng: np.random.Generator, classes: np.ndarray, x: np.ndarray) -> Design:
    usual = np.array([0.3, 0.5, 1, 2, 3, 5, 30, 3000])
    means = usual * np.exp(LEVELS * np.minimum(0.7, 0.7 / np.sqrt(usual)))
    return rng.poisson(means[classes]), bm.Mixed(3, poisson=ITEMS), {"poisson_mean": means}


def negative_binomial(rng: np.random.Generator, classes: np.ndarray, x: np.ndarray) -> Design:
    means = np.array([1, 2, 3, 5, 8, 20, 100, 2000]) * np.exp(0.7 * LEVELS)
    dispersions = np.array([0.6, 0.2, 0.4, 0.8, 0.15, 0.5, 0.3, 1]) * np.array([[1], [0.7], [1.3]])
    answers = rng.negative_binomial(1 / dispersions[classes], 1 / (1 + dispersions * means)[classes])
    model = bm.Mixed(3, negative_binomial=ITEMS, keep=[99, 999, 9999])
    return answers, model, {"negative_binomial_mean": means, "dispersion": dispersions}


def _with_zeros(rng: np.random.Generator, classes: np.ndarray, answers: np.ndarray) -> np.ndarray:
    return answers * (rng.random(answers.shape) > ZEROS[classes])


def zero_inflated_poisson(rng: np.random.Generator, classes: np.ndarray, x: np.ndarray) -> Design:
    means = np.array([2, 2, 3, 3, 4, 5, 8, 12]) * np.exp(0.6 * LEVELS)
    answers = _with_zeros(rng, classes, rng.poisson(means[classes]))
    return answers, bm.Mixed(3, zero_inflated_poisson=ITEMS), {"count_mean": means, "extra_zeros": ZEROS}


def zero_inflated_negative_binomial(rng: np.random.Generator, classes: np.ndarray, x: np.ndarray) -> Design:
    means = np.array([3, 3, 4, 5, 6, 8, 10, 12]) * np.exp(0.9 * LEVELS)
    answers = _with_zeros(rng, classes, rng.negative_binomial(4, 4 / (4 + means[classes])))
    truth = {"count_mean": means, "extra_zeros": ZEROS, "dispersion": np.full((3, 8), 0.25)}
    return answers, bm.Mixed(3, zero_inflated_negative_binomial=ITEMS, keep=[99]), truth


def two_part(rng: np.random.Generator, classes: np.ndarray, x: np.ndarray) -> Design:
    answers = _with_zeros(rng, classes, rng.lognormal(3 + 0.8 * LEVELS[classes], 0.7))
    truth = {"mean": (1 - ZEROS) * np.exp(3 + 0.8 * LEVELS + 0.7**2 / 2), "zeros": ZEROS}
    return answers, bm.Mixed(3, two_part=ITEMS), truth | {"log_sd": np.full((3, 8), 0.7)}


def censored(rng: np.random.Generator, classes: np.ndarray, x: np.ndarray) -> Design:
    """About a quarter of the scores are at the floor, and a tenth at the ceiling."""
    means, sds = 40 + 30.0 * LEVELS, np.full((3, 8), 30.0)
    model = bm.LPA(3, ITEMS, censored=dict.fromkeys(ITEMS, (10, 90)))
    return rng.normal(means[classes], 30).clip(10, 90), model, {"uncensored_mean": means, "uncensored_sd": sds}


def skewed(rng: np.random.Generator, classes: np.ndarray, x: np.ndarray) -> Design:
    medians = np.exp(0.6 * LEVELS[:, 1:5])
    truth = {"mean": medians * np.exp(0.4**2 / 2), "median": medians}
    return medians[classes] * rng.lognormal(0, 0.4, (N, 4)), bm.LPA(3, ITEMS[:4], family="skewed"), truth


def lumps_with_a_trait(rng: np.random.Generator, classes: np.ndarray, x: np.ndarray) -> Design:
    """Six zero-inflated counts, a two-part amount and a censored score."""
    loadings = np.array([0.3, 0.4, 0.3, 0.2, 0.4, 0.3, 0.4, 0.5])
    locations = 1.2 + 0.9 * LEVELS[classes] + np.outer(rng.normal(size=N), loadings)
    answers = np.column_stack([rng.poisson(np.exp(locations[:, :6])), rng.lognormal(locations[:, 6:], 0.6)])
    answers = _with_zeros(rng, classes, answers)
    answers[:, 7] = rng.normal(locations[:, 7], 0.8).clip(0.5)
    items = {"two_part": ["g"], "zero_inflated_poisson": ITEMS[:6]}
    model = bm.Mixed(3, continuous=["h"], censored={"h": (0.5, None)}, traits=1, **items)
    return answers, model, {"extra_zeros": ZEROS[:, :6], "loading": loadings[[7, 6, 0, 1, 2, 3, 4, 5], None]}


def student(covariance: str, rng: np.random.Generator, classes: np.ndarray, x: np.ndarray) -> Design:
    is_full, is_equal = "full" in covariance, "equal" in covariance
    means, scales = 1.5 * LEVELS[:, 1:5], np.ones((3, 4)) * ([[1]] if is_equal else [[1], [0.8], [1.2]])
    correlations = is_full * np.array([0.4] * 3 if is_equal else [0.4, 0.1, 0.25])[classes, None]
    noise = np.sqrt(correlations) * rng.normal(size=(N, 1)) + np.sqrt(1 - correlations) * rng.normal(size=(N, 4))
    answers = means[classes] + scales[classes] * noise * np.sqrt(5 / rng.chisquare(5, (N, 1)))
    return (
        answers,
        bm.LPA(3, ITEMS[:4], covariance, family="student"),
        {"mean": means, "scale": scales, "df": np.array(5)},
    )


def _binary(chances: np.ndarray) -> np.ndarray:
    return np.stack([1 - chances, chances], axis=-1).reshape(3, -1)


def pairs(rng: np.random.Generator, classes: np.ndarray, x: np.ndarray) -> Design:
    logits, ratios = 1.6 * LEVELS, np.array([1.5, 0.0])
    answers = 1 * (rng.logistic(logits[classes]) > 0)
    for (a, b), ratio in zip([(0, 4), (2, 7)], ratios):
        first, second = np.array([[0, 0, 1, 1], [0, 1, 0, 1]]) - 0.5
        cells = logits[classes, a, None] * first + logits[classes, b, None] * second + ratio * first * second
        answers[:, a], answers[:, b] = np.divmod((cells + rng.gumbel(size=cells.shape)).argmax(axis=1), 2)
    model = bm.LCA(3, ITEMS, dependent=[("a", "e"), ("c", "h")])
    return answers, model, {"probability": _binary(special.expit(logits)), "log_odds_ratio": ratios}


def direct(rng: np.random.Generator, classes: np.ndarray, x: np.ndarray) -> Design:
    """Five binary items, an ordinal one and two continuous ones; one of each kind depends on the covariate."""
    logits, effects = 1.6 * LEVELS, np.array([0.7, -0.5, 0.4])
    shifted = logits[classes] + np.outer(x, [effects[0], 0, 0, 0, 0, effects[1], effects[2], 0])
    latent = rng.logistic(shifted[:, :6])
    answers = np.column_stack(
        [latent[:, :5] > 0, np.digitize(latent[:, 5], [-1, 0, 1]), rng.normal(shifted[:, 6:], 1.5)]
    )
    model = bm.Mixed(3, ITEMS[:5], ITEMS[6:], ordinal=["f"], direct=dict.fromkeys("afg", "x"))
    return answers, model, {"probability": _binary(special.expit(logits[:, :5])), "direct_effect": effects}


DESIGNS: dict[str, Callable[..., Design]] = {
    "Ordinal": ordinal,
    "Poisson": poisson,
    "Negative binomial": negative_binomial,
    "Zero-inflated Poisson": zero_inflated_poisson,
    "Zero-inflated negative binomial": zero_inflated_negative_binomial,
    "Two-part": two_part,
    "Censored": censored,
    "Skewed": skewed,
    "Zero-inflated, two-part and censored items with a trait": lumps_with_a_trait,
    **{f"Student t, {name}": functools.partial(student, name) for name in COVARIANCES},
    "Dependent pairs": pairs,
    "Direct effects": direct,
}


def one(name: str, seed: int) -> dict[str, float]:
    rng = np.random.default_rng([seed, 12])
    classes, x = rng.choice(3, N, p=SHARES), rng.normal(size=N)
    answers, model, truth = DESIGNS[name](rng, classes, x - x.mean())
    data = pd.DataFrame(answers, columns=ITEMS[: answers.shape[1]]).mask(rng.random(answers.shape) < 0.05).assign(x=x)
    fit = model.fit(data, seed=seed, **CHAINS, **QUIET)
    overlaps = np.nan_to_num(fit.predict_proba(data, **QUIET).to_numpy()).T @ np.eye(3)[classes]
    match, covered = linear_sum_assignment(overlaps, maximize=True)[1], {}
    profiles = fit.profiles
    for variable, value in ({"share": SHARES} | truth).items():
        if (draws := fit.idata["posterior"].get(variable)) is None:
            rows = profiles[profiles["parameter"] == variable]
            value, lower, upper = value[match].ravel(), rows["lower"], rows["upper"]
        else:
            value = value[match] if "latent_class" in draws.dims else value
            lower, upper = draws.quantile([0.025, 0.975], ("chain", "draw")).to_numpy()
        covered[variable] = np.ravel((lower <= value) & (value <= upper))
    shares, leading, *_ = covered.values()
    parts = {"all": np.concatenate([*covered.values()]), "shares": shares, "profiles": leading}
    return {name: part.mean() for name, part in parts.items()} | {
        other: covered[other].mean() for other in list(truth)[1:]
    }


def main() -> None:
    settings, rows = options(__doc__, 100, tuple(DESIGNS), is_one_table=True), []
    for name in settings.only:
        found = replicate(functools.partial(one, name), settings, name).apply(percent)
        others = ", ".join(f"`{variable}` {rate}" for variable, rate in found.iloc[3:].items())
        rows.append({"Design": name, **found.iloc[:3].rename(str.capitalize), "Others": others})
    publish("families", rows, settings)


if __name__ == "__main__":
    main()
