"""Simulated data on which choosing the number of classes is hard, with and without classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import bayesmix as bm

type Generator = np.random.Generator
# From each person's class to their answers.
type Answers = Callable[[Generator, np.ndarray], np.ndarray]

FIVE_POINT_CUTS = (-1.9, -1.2, -0.4, 0.6)
LOW_HALF_HIGH, CROSSED = ([0] * 8, [1] * 4 + [0] * 4, [1] * 8), ([0] * 8, [1] * 4 + [0] * 4, [0] * 4 + [1] * 4)
LOW_HIGH = ([0] * 8, [1] * 8)


@dataclass(frozen=True)
class Design:
    """A design without classes has the one share 1. `weights` gives each person's, from their class and answers.

    `settings` are those that a user would give, and `truly` those that the true model has beside them.
    """

    n: int
    shares: Sequence[float]
    answers: Answers
    kind: Any = bm.LCA
    settings: dict[str, Any] = field(default_factory=dict)
    weights: Callable[[Generator, np.ndarray, np.ndarray], np.ndarray] | None = None
    missing: float = 0.0
    truly: dict[str, Any] = field(default_factory=dict)

    def simulate(self, seed: int) -> pd.DataFrame:
        """With weights, people are drawn from a larger population with chances that are their inverse."""
        rng = np.random.default_rng([seed, 13])
        classes = rng.choice(len(self.shares), self.n * (1 if self.weights is None else 200), p=self.shares)
        answers = self.answers(rng, classes)
        data = pd.DataFrame(answers, columns=[f"q{j + 1}" for j in range(answers.shape[1])])
        data = data.mask(rng.random(data.shape) < self.missing).assign(true_class=classes + 1)
        if self.weights is not None:
            weights = self.weights(rng, classes, answers)
            chosen = rng.choice(len(data), self.n, replace=False, p=(1 / weights) / (1 / weights).sum())
            data = data.assign(weight=weights).iloc[chosen].reset_index(drop=True)
        # A rare answer that nobody gave leaves a constant column.
        data = data.loc[:, (data.nunique() > 1) | (data.columns == "true_class")]
        data.attrs["not_items"] = ["true_class"]
        return data

    @property
    def fitting(self) -> dict[str, Any]:
        return {} if self.weights is None else {"weights": "weight"}


def binary(chances: Any) -> Answers:
    return lambda rng, classes: 1 * (rng.random((len(classes), np.shape(chances)[1])) < np.array(chances)[classes])


def endorsing(patterns: Sequence[Sequence[int]], chance: float) -> Answers:
    return binary(np.where(patterns, chance, 1 - chance))


def normal(means: Any, sds: Any = 1.0, correlation: float = 0.0) -> Answers:
    def draw(rng: Generator, classes: np.ndarray) -> np.ndarray:
        shared, unique = rng.normal(size=(len(classes), 1)), rng.normal(size=(len(classes), np.shape(means)[1]))
        noise = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * unique
        return np.array(means)[classes] + np.broadcast_to(sds, np.shape(means))[classes] * noise

    return draw


def trait(loading: float, n_items: int) -> Answers:
    return normal(np.zeros((1, n_items)), correlation=loading**2)


def then(answers: Answers, change: Callable[[Generator, np.ndarray], np.ndarray]) -> Answers:
    return lambda rng, classes: change(rng, answers(rng, classes))


def cut(answers: Answers, cuts: Sequence[float], spread: float = 0.0) -> Answers:
    """`spread` staggers the items' thresholds."""
    return then(answers, lambda _, x: np.digitize(x + np.linspace(-spread, spread, x.shape[1]), cuts))


def beside(*parts: Answers) -> Answers:
    return lambda rng, classes: np.hstack([part(rng, classes) for part in parts])


def copying(answers: Answers, chance: float, *pairs: tuple[int, int]) -> Answers:
    def change(rng: Generator, x: np.ndarray) -> np.ndarray:
        for source, copy in pairs:
            x[:, copy] = np.where(rng.random(len(x)) < chance, x[:, source], x[:, copy])
        return x

    return then(answers, change)


def heavy(answers: Answers, df: float) -> Answers:
    return then(answers, lambda rng, x: x * np.sqrt(df / rng.chisquare(df, (len(x), 1))))


def with_outliers(answers: Answers, distance: float, count: int = 1) -> Answers:
    def change(rng: Generator, x: np.ndarray) -> np.ndarray:
        x[:count] += distance * rng.choice([-1, 1], x[:count].shape)
        return x

    return then(answers, change)


def _dummies(rng: Generator, classes: np.ndarray) -> np.ndarray:
    return np.eye(3, dtype=int)[np.digitize(rng.normal(0.8 * classes), [-0.1, 0.9])]


def _zero_inflated(rng: Generator, classes: np.ndarray) -> np.ndarray:
    return (rng.random((len(classes), 1)) < 0.5) * rng.gamma(2, 4, (len(classes), 1)).round(1)


def _likert_means(rng: Generator, classes: np.ndarray) -> np.ndarray:
    scales = normal(np.zeros((1, 5)), correlation=0.4)(rng, classes)
    items = 0.75 * scales[..., None] + 0.66 * rng.normal(size=(*scales.shape, 4))
    return 1 + np.digitize(items, FIVE_POINT_CUTS).mean(axis=-1)


def _counts(answers: Answers) -> Answers:
    return then(answers, lambda rng, x: rng.poisson(np.exp(x)))


def _lognormal_weights(design_effect: float) -> Callable[..., np.ndarray]:
    # Sampling by the inverse of a lognormal weight leaves it lognormal, with the same spread.
    return lambda rng, classes, _: rng.lognormal(0, np.sqrt(np.log(design_effect)), len(classes))


def _symptoms(base: float, high: float, n_items: int = 20) -> np.ndarray:
    """The second class has the first half of the symptoms often, and the third the second half."""
    half = np.arange(n_items) < n_items // 2
    return np.where([np.zeros(n_items, bool), half, ~half], high, base)


_VARYING, _STUDENT = {"covariance": "diagonal-varying"}, {"family": "student"}
_SEVERITY = special.ndtri([0.95, 0.98, 0.993])
_HALVES = np.arange(20) < 10
_THREE, _TWO = (0.5, 0.3, 0.2), (0.6, 0.4)
_SCALES = normal(np.zeros((1, 5)), correlation=0.4)
_TWO_PROFILES = normal([[0, 0, 0, 0], [2, 2, -2, 1]])
_CHEMISTRY = normal(
    [[-0.322, 0.231, -0.464, 0.663, -0.254], [0.334, -0.241, 0.483, -0.689, 0.264]],
    np.sqrt([[0.660, 0.951, 0.707, 0.423, 0.639], [1.127, 0.930, 0.840, 0.660, 1.230]]),
)


def _ceiling(mean: float, sd: float) -> Answers:
    return then(normal([[2.7] * 4, [mean] * 4], [[0.85], [sd]]), lambda _, x: x.round().clip(1, 5))


def _correlated_like_chemistry(rng: Generator, classes: np.ndarray) -> np.ndarray:
    return rng.multivariate_normal(np.zeros(5), bm.simulate.CHEMISTRY_CORRELATIONS, len(classes))


# The rules and the default priors were chosen on these.
TUNED = {
    "Low, half, high; s .76, N 200": Design(200, _THREE, endorsing(LOW_HALF_HIGH, 0.76)),
    "Low, half, high; s .73, N 500": Design(500, _THREE, endorsing(LOW_HALF_HIGH, 0.73)),
    "Low, half, high; .6/.3/.1, s .77, N 300": Design(300, (0.6, 0.3, 0.1), endorsing(LOW_HALF_HIGH, 0.77)),
    "Low, half, high; s .85, N 1,000": Design(1000, _THREE, endorsing(LOW_HALF_HIGH, 0.85)),
    "Crossed; s .77, N 300": Design(300, _THREE, endorsing(CROSSED, 0.77)),
    "Low, high; .7/.3, s .72, N 300": Design(300, (0.7, 0.3), endorsing(LOW_HIGH, 0.72)),
    "20 five-point; .6/.3/.1, N 600": Design(
        600,
        (0.6, 0.3, 0.1),
        cut(normal([np.ones(20), np.where(_HALVES, -0.1, 1), np.where(_HALVES, 1, -0.3)]), FIVE_POINT_CUTS),
    ),
    "20 five-point; .85/.15, N 400": Design(
        400, (0.85, 0.15), cut(normal([np.full(20, 0.9), np.where(_HALVES, -0.1, 0.9)]), FIVE_POINT_CUTS)
    ),
    "20 rare symptoms; .75/.17/.08, N 800": Design(800, (0.75, 0.17, 0.08), binary(_symptoms(0.02, 0.25))),
    "20 rare symptoms; N 600": Design(600, (0.75, 0.17, 0.08), binary(_symptoms(0.02, 0.25))),
    "16 rare four-point symptoms; .8/.12/.08, N 900": Design(
        900, (0.8, 0.12, 0.08), cut(normal(_symptoms(0, 1.3, 16)), _SEVERITY)
    ),
    "An item copies another for 60%; N 500": Design(
        500, _TWO, copying(endorsing(LOW_HIGH, 0.78), 0.6, (1, 4)), truly={"dependent": [("q2", "q5")]}
    ),
    "Three dummies of one question; N 500": Design(
        500,
        _TWO,
        beside(endorsing(([0] * 6, [1] * 6), 0.8), _dummies),
        truly={"dependent": [("q7", "q8"), ("q7", "q9"), ("q8", "q9")]},
    ),
    **{
        f"Weights, design effect {effect:g}; K {len(shares)}, N 500": Design(
            500, shares, endorsing(patterns, chance), weights=_lognormal_weights(effect)
        )
        for shares, patterns, chance in ((_THREE, LOW_HALF_HIGH, 0.78), (_TWO, LOW_HIGH, 0.74))
        for effect in (2, 3.9)
    },
    "Chemistry profiles; N 269": Design(269, (0.51, 0.49), _CHEMISTRY, bm.LPA, truly=_VARYING),
    "Ceiling, tight top class; N 500": Design(500, (0.7, 0.3), _ceiling(4.9, 0.45), bm.LPA, truly=_VARYING),
    "Ceiling, wide top class; N 500": Design(500, (0.55, 0.45), _ceiling(4.5, 0.9), bm.LPA, truly=_VARYING),
    "Two profiles and an outlier; N 300": Design(300, _TWO, with_outliers(_TWO_PROFILES, 10), bm.LPA, truly=_STUDENT),
    "Two profiles and a zero-inflated item; N 400": Design(400, _TWO, beside(_TWO_PROFILES, _zero_inflated), bm.LPA),
    "Two profiles on 16 correlated scores; N 200": Design(
        200, (0.5, 0.5), normal([[0] * 16, [1, -1] * 8], correlation=0.3), bm.LPA, truly={"covariance": "full-equal"}
    ),
    "Five symmetric Likert items as scores; N 500": Design(
        500, (1,), cut(trait(0.7, 5), [-1.2, -0.4, 0.4, 1.2]), bm.LPA
    ),
    "Scales with a floor; N 400": Design(400, (1,), then(_SCALES, lambda _, x: x.clip(-0.5)), bm.LPA),
    "Eight independent items; N 200": Design(200, (1,), binary([np.linspace(0.3, 0.7, 8)])),
    "One trait .7; 10 binary, N 500": Design(500, (1,), cut(trait(0.7, 10), [0], spread=0.8)),
    "One trait .7; 8 four-point, N 500": Design(500, (1,), cut(trait(0.7, 8), [-0.9, 0, 0.9], spread=0.4)),
    "One trait .55; 8 binary, N 300": Design(300, (1,), cut(trait(0.55, 8), [0], spread=0.8)),
    "Log-normal scales; N 400": Design(400, (1,), then(_SCALES, lambda _, x: np.exp(0.3 * x)), bm.LPA),
    "Scales t with 5 df; N 400": Design(400, (1,), heavy(_SCALES, 5), bm.LPA),
    "Means of four Likert items; N 400": Design(400, (1,), _likert_means, bm.LPA),
    "Chemistry correlations; N 269": Design(269, (1,), _correlated_like_chemistry, bm.LPA),
}

_FOUR = ([0] * 12, [1] * 4 + [0] * 8, [0] * 8 + [1] * 4, [1] * 12)
_LEVELS = np.array([[0, 0, 0, 0, 0, 0], [1, 1, 1, 0, 0, 1], [0, 1, -1, 1, 1, -1]])
_MIXED = {"categorical": ["q1", "q2", "q3", "q4"], "continuous": ["q5", "q6", "q7"]}
_COUNTS = {"poisson": [f"q{j + 1}" for j in range(6)]}

# These played no part in choosing them.
FRESH = {
    "Four classes; 12 binary, 15% missing, N 700": Design(
        700, (0.4, 0.25, 0.2, 0.15), endorsing(_FOUR, 0.8), missing=0.15
    ),
    "A class of 4%; 10 binary, N 400": Design(400, (0.96, 0.04), endorsing(([0] * 10, [1] * 10), 0.85)),
    "Three classes; 6 three-point, N 450": Design(450, (0.45, 0.35, 0.2), cut(normal(1.4 * _LEVELS), [0, 1])),
    "Three ordinal classes; 6 five-point, N 400": Design(
        400, _THREE, cut(normal(1.2 * _LEVELS - 0.8), FIVE_POINT_CUTS), settings={"ordinal": True}
    ),
    "12 rare three-point symptoms; .82/.18, N 350": Design(
        350, (0.82, 0.18), cut(normal(_symptoms(0, 1.5, 12)[:2]), _SEVERITY[:2])
    ),
    "Three classes and two copies; N 800": Design(
        800,
        _THREE,
        copying(endorsing(([0] * 10, [1] * 5 + [0] * 5, [1] * 10), 0.82), 0.45, (0, 6), (3, 4)),
        truly={"dependent": [("q1", "q7"), ("q4", "q5")]},
    ),
    "Weights by class and answer; K 3, N 700": Design(
        700,
        (0.6, 0.3, 0.1),
        endorsing(CROSSED, 0.82),
        weights=lambda _, classes, x: np.array([3, 1.5, 1])[classes] * (1 + x[:, 0]),
    ),
    "Three profiles; 6 scores, N 250": Design(250, (0.55, 0.3, 0.15), normal(1.3 * _LEVELS), bm.LPA),
    "Two correlated profiles; N 400": Design(
        400,
        (0.7, 0.3),
        normal([[0] * 5, [1.6, -1.2, 1.2, 0, -1]], correlation=0.4),
        bm.LPA,
        truly={"covariance": "full-equal"},
    ),
    "Three profiles and three outliers; N 350": Design(
        350, _THREE, with_outliers(normal(1.8 * _LEVELS), 25, 3), bm.LPA, truly=_STUDENT
    ),
    "Three classes of counts; N 300": Design(300, _THREE, _counts(normal(0.5 + 0.7 * _LEVELS, 0)), bm.Mixed, _COUNTS),
    "Two mixed classes; N 350": Design(
        350, (0.7, 0.3), beside(endorsing(([0] * 4, [1] * 4), 0.78), normal([[0] * 3, [1.4, -1, 1]])), bm.Mixed, _MIXED
    ),
    "Ten independent five-point items; N 300": Design(300, (1,), cut(trait(0, 10), FIVE_POINT_CUTS)),
    "One trait .8; 14 rare binary, N 1,500": Design(1500, (1,), cut(trait(0.8, 14), [1.1], spread=0.5)),
    "One trait .6; 12 five-point, 20% missing, N 350": Design(
        350, (1,), cut(trait(0.6, 12), FIVE_POINT_CUTS), missing=0.2
    ),
    "One trait and a copy; 9 binary, N 600": Design(600, (1,), copying(cut(trait(0.7, 9), [0.2]), 0.6, (2, 7))),
    "One trait; six counts, N 400": Design(
        400, (1,), _counts(normal(np.ones((1, 6)), 0.6, correlation=0.7)), bm.Mixed, _COUNTS
    ),
    "One trait; mixed items, N 400": Design(
        400, (1,), then(trait(0.7, 7), lambda _, x: np.hstack([x[:, :4] > 0.3, x[:, 4:]])), bm.Mixed, _MIXED
    ),
    "One factor; 16 scores, N 150": Design(150, (1,), trait(0.65, 16), bm.LPA),
    "Skew 2, 10% missing; 4 scales, N 1,000": Design(
        1000, (1,), then(trait(0.55, 4), lambda _, x: np.exp(0.55 * x)), bm.LPA, missing=0.1
    ),
}
