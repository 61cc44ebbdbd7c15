"""Data that break a plain mixture as real data do: severity inside classes, several traits, skew, floors and styles."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from designs import Answers, Design, Generator, binary, then

import bayesmix as bm

LIKERT, THREE_SHARES, NO_CLASSES = (-1.5, -0.7, 0.1, 1.0), (0.5, 0.3, 0.2), (1.0,)
PROFILES = np.array([[0, 0, 0, 0, 0, 0], [1, 1, 1, 0, 0, 1], [0, 1, -1, 1, 1, -1]])


def standard(rng: Generator, shape: Any, skew: float = 0.0) -> np.ndarray:
    """Mean 0 and SD 1; a gamma if there is any skew."""
    if not skew:
        return rng.normal(size=shape)
    return rng.gamma(4 / skew**2, skew / 2, shape) - 2 / skew


def indicators(
    rng: Generator, traits: np.ndarray, each: int, loadings: Sequence[float], skew: float = 0.0
) -> np.ndarray:
    """`each` items of variance 1 for every column of `traits`."""
    weights = rng.uniform(*loadings, each * traits.shape[1])
    errors = standard(rng, (len(traits), len(weights)), skew)
    return weights * traits.repeat(each, axis=1) + np.sqrt(1 - weights**2) * errors


def scales(
    count: int, each: int, r: float = 0.0, skew: float = 0.0, loadings: Sequence[float] = (0.55, 0.8)
) -> Answers:
    def draw(rng: Generator, classes: np.ndarray) -> np.ndarray:
        general, specific = rng.normal(size=(len(classes), 1)), standard(rng, (len(classes), count), skew)
        return indicators(rng, np.sqrt(r) * general + np.sqrt(1 - r) * specific, each, loadings)

    return draw


def severe(means: np.ndarray, loadings: Sequence[float] = (0, 0), skew: float = 0.0) -> Answers:
    """Classes with one trait inside."""
    return lambda rng, classes: (
        means[classes] + indicators(rng, rng.normal(size=(len(classes), 1)), means.shape[1], loadings, skew)
    )


def with_scales(means: np.ndarray, count: int) -> Answers:
    """Classes with a trait inside for each of `count` scales, and with their own SDs."""
    inside = scales(count, means.shape[1] // count, loadings=(0.4, 0.7))
    return lambda rng, classes: means[classes] + rng.uniform(0.6, 1.4, means.shape)[classes] * inside(rng, classes)


def answered(scores: Answers, cuts: Sequence[float], spread: float = 0.4) -> Answers:
    return then(scores, lambda rng, x: np.digitize(x + rng.uniform(-spread, spread, x.shape[1]), cuts))


def halves(n_items: int) -> np.ndarray:
    """Low on all, high on the first half, high on the second."""
    return np.vstack([np.zeros(n_items), np.eye(2).repeat(n_items // 2, axis=1)])


def _with_zeros(rng: Generator, x: np.ndarray) -> np.ndarray:
    return np.where(rng.random((len(x), 1)) < 0.25, 0, x)


def _leaning_to_the_ends(rng: Generator, x: np.ndarray) -> np.ndarray:
    leaning = np.exp(0.4 * rng.normal(size=(len(x), 1)))
    return np.digitize(leaning * (x + rng.uniform(-0.4, 0.4, x.shape[1])), (-1.3, -0.4, 0.4, 1.3))


def _yea_saying(rng: Generator, x: np.ndarray) -> np.ndarray:
    return x * (-1) ** np.arange(x.shape[1]) + rng.normal(0, 0.33, (len(x), 1))


def _careless(rng: Generator, x: np.ndarray) -> np.ndarray:
    """A fortieth answer at random, and as many give one answer throughout."""
    x = np.where(np.arange(x.shape[1]) % 3 == 2, 4 - x, x)
    few = len(x) // 40
    x[:few], x[few : 2 * few] = rng.integers(0, 5, (few, x.shape[1])), rng.integers(2, 5, (few, 1))
    return x


def _in_schools(rng: Generator, classes: np.ndarray) -> np.ndarray:
    school = np.arange(len(classes)) // 20
    trait = rng.normal(0, 0.2**0.5, school.max() + 1)[school] + rng.normal(0, 0.8**0.5, len(classes))
    return np.column_stack([indicators(rng, trait[:, None], 8, (0.55, 0.8)) > rng.uniform(-0.4, 0.4, 8), school])


def _in_groups(rng: Generator, classes: np.ndarray) -> np.ndarray:
    group = rng.integers(0, 2, len(classes))
    trait = rng.normal(group - 0.5)
    return np.column_stack([indicators(rng, trait[:, None], 8, (0.55, 0.8)) > rng.uniform(-0.4, 0.4, 8), group])


def _persisting(rng: Generator, classes: np.ndarray) -> np.ndarray:
    """Eight unrelated items, each kept with chance .9 from one of four waves to the next."""
    waves = [rng.integers(0, 2, (len(classes), 8))]
    for _ in range(3):
        waves.append(np.where(rng.random(waves[0].shape) < 0.9, waves[-1], rng.integers(0, 2, waves[0].shape)))
    return np.hstack(waves)


def _moving(loading: float) -> Answers:
    def draw(rng: Generator, first: np.ndarray) -> np.ndarray:
        second = np.where(rng.random(len(first)) < 0.7, first, rng.choice(3, len(first), p=THREE_SHARES))
        noise = indicators(rng, rng.normal(size=(len(first), 1)), 16, (loading, loading))
        return 1 * (1.7 * np.hstack([halves(8)[first], halves(8)[second]]) + noise > 0.9)

    return draw


def _scale_means(rng: Generator, x: np.ndarray) -> np.ndarray:
    items = [np.digitize(0.55 * x + rng.normal(0, 0.5, x.shape), (-1.8, -1.1, -0.3, 0.7)) for _ in range(4)]
    return 1 + np.mean(items, axis=0)


def with_floor(x: np.ndarray, share: float) -> np.ndarray:
    return np.maximum(np.round(4 * (x - np.quantile(x, share, axis=0))), 0)


def _columns(first: int, count: int) -> list[str]:
    return [f"q{j}" for j in range(first, first + count)]


def _waves(n_waves: int, n_items: int) -> dict[str, Any]:
    return {"kind": bm.LTA, "settings": {"waves": [_columns(1 + at * n_items, n_items) for at in range(n_waves)]}}


def _forty(shift: float) -> Answers:
    means = np.zeros((3, 40))
    means[1, :20], means[2, 30:] = 1, shift
    return answered(severe(means), (-0.2, 0.8))


def _symptoms(low: float, high: float, n_items: int = 12) -> Answers:
    return answered(severe(1.7 * halves(n_items), (low, high)), (0.9,))


_LEVELS = binary(np.outer([0.15, 0.5, 0.85], np.ones(8)))
_STABLE = then(scales(2, 6, 0.8, loadings=(0.7, 0.7)), lambda _, x: 1 * (x > np.tile(np.linspace(-0.6, 0.6, 6), 2)))
_SKEWED = answered(scales(1, 10, skew=1.5), (0.6,))
_PLAIN_PROFILES = severe(1.8 * PROFILES)

WITHOUT_CLASSES = {
    "Three traits; 18 binary, N 600": Design(600, NO_CLASSES, answered(scales(3, 6, 0.4), (0.3,))),
    "Three traits; 18 binary, N 250": Design(250, NO_CLASSES, answered(scales(3, 6, 0.4), (0.3,))),
    "Five traits; 20 binary, N 600": Design(600, NO_CLASSES, answered(scales(5, 4, 0.25), (0.3,))),
    "Three traits; 15 Likert, N 400": Design(400, NO_CLASSES, answered(scales(3, 5, 0.4), LIKERT)),
    "The same, as ordinal": Design(400, NO_CLASSES, answered(scales(3, 5, 0.4), LIKERT), settings={"ordinal": True}),
    "Three traits; 15 Likert, N 2,000": Design(2000, NO_CLASSES, answered(scales(3, 5, 0.4), LIKERT)),
    "Five traits; 20 Likert, N 500": Design(500, NO_CLASSES, answered(scales(5, 4, 0.25), LIKERT)),
    "Skewed trait; 10 binary, N 1,000": Design(1000, NO_CLASSES, _SKEWED),
    "Skewed trait; 10 binary, N 5,000": Design(5000, NO_CLASSES, _SKEWED),
    "Skewed trait; 9 four-point, N 800": Design(800, NO_CLASSES, answered(scales(1, 9, skew=1.5), (0.1, 1.0, 1.7))),
    "Skewed trait; 5 scores, N 500": Design(500, NO_CLASSES, scales(1, 5, skew=1.5, loadings=(0.65, 0.85)), bm.LPA),
    "One Gaussian, r .35; diagonal grid, N 300": Design(
        300, NO_CLASSES, scales(1, 5, loadings=[0.35**0.5] * 2), bm.LPA, {"covariance": "diagonal-varying"}
    ),
    "Extreme response style; N 600": Design(600, NO_CLASSES, then(scales(1, 10), _leaning_to_the_ends)),
    "Acquiescence; N 600": Design(600, NO_CLASSES, answered(then(scales(1, 10), _yea_saying), LIKERT)),
    "A stable trait at two waves; N 600": Design(600, NO_CLASSES, _STABLE, **_waves(2, 6)),
    "Answers that persist over four waves; N 400": Design(400, NO_CLASSES, _persisting, **_waves(4, 8)),
    "A trait in 40 schools; N 800": Design(
        800, NO_CLASSES, _in_schools, settings={"items": _columns(1, 8), "nested_in": "q9", "upper_classes": 2}
    ),
    "A trait in two groups; N 800": Design(
        800, NO_CLASSES, _in_groups, settings={"items": _columns(1, 8), "groups": "q9"}
    ),
}
# These hold a real group of a kind, so no verdict is wrong.
WITH_AN_ODD_GROUP = {
    "A trait, and a quarter with no symptom; N 800": Design(
        800, NO_CLASSES, then(answered(scales(1, 10), (0.2,)), _with_zeros)
    ),
    "A trait, and 5% careless; N 600": Design(600, NO_CLASSES, then(answered(scales(1, 12), LIKERT), _careless)),
}
WITH_CLASSES = {
    "Severity, r .25; 12 binary, N 800": Design(800, THREE_SHARES, _symptoms(0.4, 0.6)),
    "Severity, r .1; 12 binary, N 800": Design(800, THREE_SHARES, _symptoms(0.25, 0.4)),
    "Severity, r .1; 12 binary, N 5,000": Design(5000, THREE_SHARES, _symptoms(0.25, 0.4)),
    "Severity, r .04; 12 binary, N 10,000": Design(10_000, THREE_SHARES, _symptoms(0.15, 0.25)),
    "Severity; 10 Likert, N 600": Design(
        600, THREE_SHARES, answered(severe(1.7 * halves(10) - 0.9, (0.4, 0.6)), LIKERT)
    ),
    "A taxon with severity; 10 Likert, N 600": Design(
        600, (0.7, 0.3), answered(severe(np.outer([-0.9, 1.1], np.ones(10)), (0.4, 0.6)), LIKERT)
    ),
    "Severity; 6 scores, N 500": Design(500, THREE_SHARES, severe(1.8 * PROFILES, (0.4, 0.6)), bm.LPA),
    "Three traits inside; 12 scores, N 500": Design(
        500, THREE_SHARES, with_scales(2.0 * np.tile(PROFILES, 2), 3), bm.LPA
    ),
    "Profiles with skew 1; N 500": Design(500, THREE_SHARES, severe(1.8 * PROFILES, skew=1.0), bm.LPA),
    "Profiles with skew .4; N 5,000": Design(5000, THREE_SHARES, severe(1.8 * PROFILES, skew=0.4), bm.LPA),
    "Log-normal profiles; N 500": Design(
        500, THREE_SHARES, then(_PLAIN_PROFILES, lambda _, x: np.exp(0.4 * x)), bm.LPA
    ),
    "Profiles with a floor; N 500": Design(
        500, THREE_SHARES, then(_PLAIN_PROFILES, lambda _, x: with_floor(x, 0.2)), bm.LPA
    ),
    "Scale means with a ceiling; N 500": Design(500, THREE_SHARES, then(_PLAIN_PROFILES, _scale_means), bm.LPA),
    "A tenth 1.1 SD up on 10 of 40 items; N 1,000": Design(1000, (0.6, 0.3, 0.1), _forty(1.1)),
    "The same, 0.8 SD up": Design(1000, (0.6, 0.3, 0.1), _forty(0.8)),
    "Transitions; N 600": Design(600, THREE_SHARES, _moving(0.0), **_waves(2, 8)),
    "Transitions and a stable trait; N 600": Design(600, THREE_SHARES, _moving(0.45), **_waves(2, 8)),
    "8 binary, N 120": Design(120, THREE_SHARES, _symptoms(0, 0, 8)),
    "10 Likert, N 150": Design(150, THREE_SHARES, answered(severe(1.3 * halves(10) - 0.7), LIKERT)),
    "6 scores with severity, N 120": Design(120, THREE_SHARES, severe(1.5 * PROFILES, (0.2, 0.4)), bm.LPA),
    "Three levels; 8 binary, N 500": Design(500, (0.3, 0.4, 0.3), _LEVELS),
    "Three levels; 8 binary, N 2,000": Design(2000, (0.3, 0.4, 0.3), _LEVELS),
}


def at_random(seed: int) -> Design:
    """One of a population of designs that was fixed before the rule was tuned. A quarter have no classes."""
    rng = np.random.default_rng([seed, 25])
    n, n_classes = int(np.exp(rng.uniform(np.log(200), np.log(2000)))), int(rng.integers(1, 5))
    form = rng.choice(["binary", "likert", "scores"])
    n_items = int(rng.integers(4, 11) if form == "scores" else rng.integers(8, 21))
    skew, floor, missing = (rng.uniform(0, most) * (rng.random() < 0.5) for most in (1.2, 0.25, 0.15))
    shares = 0.08 + (1 - 0.08 * n_classes) * rng.dirichlet(np.full(n_classes, 3.0))
    if n_classes == 1:
        count = int(rng.integers(1, min(3, n_items // 3) + 1))
        scores = scales(count, n_items // count, rng.uniform(0, 0.5), skew, (0.45, 0.8))
    else:
        # Any two classes differ on at least a third of the items.
        while True:
            patterns = rng.integers(0, 2, (n_classes, n_items))
            differences = np.abs(patterns[:, None] - patterns).sum(axis=2) + n_items * np.eye(n_classes)
            if 3 * differences.min() >= n_items:
                break
        distance = rng.uniform(1.5, 2.5) if form == "scores" else rng.uniform(1.2, 2.0)
        severity = rng.uniform(0.1, 0.5) * (rng.random() < 0.6)
        scores = severe(distance * (patterns - 0.5), (0.8 * severity, 1.2 * severity), skew)
    if form == "scores":
        return Design(
            n, shares, then(scores, lambda _, x: with_floor(x, floor)) if floor else scores, bm.LPA, missing=missing
        )
    cuts = np.array([0.0] if form == "binary" else [-1.3, -0.4, 0.4, 1.3]) + 3 * floor
    return Design(n, shares, answered(scores, cuts.tolist()), missing=missing)
