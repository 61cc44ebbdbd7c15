"""Data with a known truth for the predictive checks, most with gaps that depend on another answer."""

from collections.abc import Callable

import numpy as np
import pandas as pd

import bayesmix as bm

TWO_CLASSES = np.array([[0.85, 0.8, 0.8, 0.75, 0.7, 0.8], [0.2, 0.25, 0.15, 0.3, 0.2, 0.25]])
MEANS = np.array([[0, 0, 0, 0], [3, 2.5, -2.5, 2]])
COUNTS = ["a", "b", "c"]

type Design = Callable[[np.random.Generator], tuple[bm.LCA | bm.LPA | bm.Mixed, pd.DataFrame]]


def table(values: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(values, columns=list("abcdef")[: values.shape[1]], dtype=float)


def classes(rng: np.random.Generator, n: int) -> np.ndarray:
    return (rng.random(n) < 0.4).astype(int)


def binary(rng: np.random.Generator, n: int, items: int = 6, copying: float = 0) -> pd.DataFrame:
    data = table(rng.random((n, items)) < TWO_CLASSES[classes(rng, n), :items])
    return data.assign(e=data["e"].mask(rng.random(n) < copying, data["b"]))


def profiles(rng: np.random.Generator, n: int, correlation: float = 0, df: float | None = None) -> pd.DataFrame:
    noise = rng.multivariate_normal(np.zeros(4), correlation + (1 - correlation) * np.eye(4), n)
    return table(MEANS[classes(rng, n)] + noise * (np.sqrt(df / rng.chisquare(df, (n, 1))) if df else 1))


def blank(rng: np.random.Generator, data: pd.DataFrame, item: str, cause: str, share: float) -> pd.DataFrame:
    """`item` is missing for this share of those whose `cause` is above its mean: for a binary item, a yes."""
    gaps = (data[cause] > data[cause].mean()) & (rng.random(len(data)) < share)
    return data.assign(**{item: data[item].mask(gaps)})


def skipped(rng: np.random.Generator) -> tuple[bm.LCA, pd.DataFrame]:
    data = table(rng.binomial(3, TWO_CLASSES[classes(rng, 600)]))
    data[["d", "e"]] = data[["d", "e"]].mask(rng.random((600, 2)) < 0.6)
    return bm.LCA(2), blank(rng, blank(rng, data, "b", "a", 0.9), "c", "f", 0.9)


def verified(rng: np.random.Generator) -> tuple[bm.LCA, pd.DataFrame]:
    truth = classes(rng, 800)
    data = table(rng.random((800, 5)) < TWO_CLASSES[truth, :5]).assign(biopsy=truth + 1)
    return bm.LCA(2, known="biopsy"), blank(rng, data, "biopsy", "a", 0.9)


def direct(rng: np.random.Generator) -> tuple[bm.LPA, pd.DataFrame]:
    data = profiles(rng, 400).assign(age=rng.normal(size=400))
    data[["b", "c"]] += data[["age"]].to_numpy()
    return bm.LPA(2, direct={"b": "age", "c": "age"}), blank(rng, data, "b", "c", 0.8)


def counts(rng: np.random.Generator, size: float) -> pd.DataFrame:
    means = np.repeat(rng.choice([10, 40, 100], (400, 1)), 3, axis=1)
    return table(rng.negative_binomial(size, size / (size + means)))


def outlier(rng: np.random.Generator) -> pd.DataFrame:
    data = profiles(rng, 300)
    data.iloc[0] = MEANS[1] + 10
    return data


def correlated_pair(rng: np.random.Generator) -> pd.DataFrame:
    noise = rng.normal(size=(400, 4))
    noise[:, 1] = 0.25 * noise[:, 3] + np.sqrt(1 - 0.25**2) * noise[:, 1]
    return table(MEANS[classes(rng, 400)] + noise)


def skewed(rng: np.random.Generator, shape: float, items: str) -> pd.DataFrame:
    noise = table(rng.normal(size=(400, 4)))
    noise[list(items)] = (rng.gamma(shape, size=(400, len(items))) - shape) / np.sqrt(shape)
    return noise + MEANS[classes(rng, 400)] * [1, 0, 1, 1]


def floored(rng: np.random.Generator) -> pd.DataFrame:
    return profiles(rng, 400).clip(lower=-0.5)


def inflated(rng: np.random.Generator) -> pd.DataFrame:
    return counts(rng, 1e9) * (rng.random((400, 3)) < 0.9)


TRUE: dict[str, Design] = {
    "binary, complete": lambda rng: (bm.LCA(2), binary(rng, 500)),
    "five binary, light gaps": lambda rng: (bm.LCA(2), blank(rng, binary(rng, 1500, 5), "e", "a", 0.1)),
    "binary, two gaps": lambda rng: (
        bm.LCA(2),
        blank(rng, blank(rng, binary(rng, 1500), "b", "a", 0.8), "d", "c", 0.8),
    ),
    "freed pair, gaps": lambda rng: (
        bm.LCA(2, dependent=[("b", "e")]),
        blank(rng, binary(rng, 800, copying=0.5), "e", "b", 0.7),
    ),
    "four answers, heavy gaps": skipped,
    "known classes, gaps": verified,
    "profiles, complete": lambda rng: (bm.LPA(2), profiles(rng, 400)),
    "profiles, gaps": lambda rng: (bm.LPA(2), blank(rng, profiles(rng, 400), "b", "a", 0.8)),
    "full covariance, gaps": lambda rng: (
        bm.LPA(2, covariance="full-equal"),
        blank(rng, profiles(rng, 400, 0.6), "b", "c", 0.8),
    ),
    "t, gaps": lambda rng: (
        bm.LPA(2, covariance="full-equal", family="student"),
        blank(rng, profiles(rng, 400, 0.6, df=5), "b", "c", 0.8),
    ),
    "direct effects, gaps": direct,
    "poisson, gaps": lambda rng: (bm.Mixed(3, poisson=COUNTS), blank(rng, counts(rng, 1e9), "b", "a", 0.8)),
    "rounded scores": lambda rng: (bm.LPA(2), profiles(rng, 400).round()),
    "censored, gaps": lambda rng: (
        bm.LPA(2, censored=dict.fromkeys("abcd", (-0.5, None))),
        blank(rng, floored(rng), "b", "a", 0.8),
    ),
    "lognormal": lambda rng: (bm.LPA(2, family="skewed"), np.exp(0.4 * profiles(rng, 400))),
    "zero-inflated": lambda rng: (bm.Mixed(3, zero_inflated_poisson=COUNTS), inflated(rng)),
}
FALSE: dict[str, Design] = {
    "copy, complete": lambda rng: (bm.LCA(2), binary(rng, 500, copying=0.25)),
    "copy, gaps": lambda rng: (bm.LCA(2), blank(rng, binary(rng, 500, copying=0.25), "e", "a", 0.6)),
    "correlation, complete": lambda rng: (bm.LPA(2), correlated_pair(rng)),
    "correlation, gaps": lambda rng: (bm.LPA(2), blank(rng, correlated_pair(rng), "b", "a", 0.8)),
    "skew, complete": lambda rng: (bm.LPA(2), skewed(rng, 4, "b")),
    "skew, gaps": lambda rng: (bm.LPA(2), blank(rng, skewed(rng, 4, "b"), "b", "a", 0.8)),
    "heavy tails": lambda rng: (bm.LPA(2), profiles(rng, 400, df=5)),
    "overdispersion": lambda rng: (bm.Mixed(3, poisson=COUNTS), counts(rng, 30)),
    "outlier": lambda rng: (bm.LPA(2, family="student"), outlier(rng)),
}
