"""How often real scales are refused as holding missing codes, and how often real codes are found."""

import argparse
from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.random import Generator
from studies import allow_publishing, publish

from bayesmix.data.coding.battery import refuse_codes_in_variables
from bayesmix.data.coding.codes import refuse_codes
from bayesmix.data.coding.frequencies import Frequencies
from bayesmix.errors import DataError

type Design = Callable[[Generator, int, int], np.ndarray]


def latent(rng: Generator, n: int, n_items: int) -> np.ndarray:
    """Two classes on items of their own difficulty, with an SD of about 1."""
    classes = rng.random((n, 1)) < rng.uniform(0.2, 0.8)
    return rng.uniform(0, 1.5) * (classes - 0.5) + rng.normal(0, 0.3, n_items) + rng.normal(0, 0.85, (n, n_items))


def scale(low: int, high: int, skew: float = 0.15, spread: tuple[float, float] = (0.18, 0.35)) -> Design:
    def draw(rng: Generator, n: int, n_items: int) -> np.ndarray:
        place = 0.5 + rng.uniform(-skew, skew) + rng.uniform(*spread) * latent(rng, n, n_items)
        return np.clip(np.floor(low + (high - low + 1) * place), low, high)

    return draw


def counts(means: tuple[float, float], shapes: tuple[float, float]) -> Design:
    def draw(rng: Generator, n: int, n_items: int) -> np.ndarray:
        mean, shape = rng.uniform(*means, n_items), rng.uniform(*shapes)
        return rng.negative_binomial(shape, shape / (shape + mean), (n, n_items)).astype(float)

    return draw


def side_by_side(first: Design, second: Design) -> Design:
    return lambda rng, n, n_items: np.hstack([first(rng, n, n_items), second(rng, n, 1 + n_items // 3)])


def with_code(design: Design, codes: list[int], share: float) -> Design:
    def draw(rng: Generator, n: int, n_items: int) -> np.ndarray:
        values = design(rng, n, n_items)
        cells = rng.choice(values.size, max(1, round(share * values.size)), replace=False)
        values.flat[cells] = rng.choice(codes, cells.size)
        return values

    return draw


def incomes(rng: Generator, n: int, n_items: int) -> np.ndarray:
    return np.exp(10.5 + 0.8 * latent(rng, n, n_items)).round()


REAL = {
    "-3 to 3": scale(-3, 3),
    "-2 to 2": scale(-2, 2),
    "-1 to 1": scale(-1, 1),
    "0 to 10": scale(0, 10),
    "1 to 9": scale(1, 9),
    "1 to 7": scale(1, 7),
    "counts with a long tail": counts((0.5, 4), (0.4, 2)),
    "-3 to 3, skewed": scale(-3, 3, 0.3),
    "-5 to 5": scale(-5, 5, 0.25),
    "-3 to 3 without 0": lambda rng, n, n_items: (values := scale(-3, 2)(rng, n, n_items)) + (values >= 0),
    "1 to 9, piled at the ends": scale(1, 9, 0.25, (0.35, 0.55)),
    "0 to 7 days": lambda rng, n, n_items: rng.binomial(7, rng.beta(0.7, 1, (n, n_items))).astype(float),
    "0 to 100": scale(0, 100),
    "rare counts": counts((0.1, 1), (0.15, 1)),
    "large counts": counts((5, 25), (0.5, 3)),
    "differences of ratings": lambda rng, n, n_items: scale(1, 5)(rng, n, n_items) - scale(1, 5)(rng, n, n_items),
    "1 to 5 beside 1 to 9": side_by_side(scale(1, 5), scale(1, 9)),
    "0 or 1 beside counts": side_by_side(scale(0, 1), counts((0.5, 4), (0.4, 2))),
    "0 to 3 beside -1 to 1": side_by_side(scale(0, 3), scale(-1, 1)),
    "-10 to 10": scale(-10, 10, 0.25),
    "1 to 7 beside counts": side_by_side(scale(1, 7), counts((1, 8), (0.5, 2))),
    "incomes": incomes,
}
HELD_OUT = {
    "-4 to 4": scale(-4, 4, 0.25),
    "-2 to 2, narrow": scale(-2, 2, 0.2, (0.12, 0.2)),
    "0 to 9": scale(0, 9, 0.3),
    "1 to 10": scale(1, 10, 0.3, (0.12, 0.4)),
    "1 to 4 beside 0 to 10": side_by_side(scale(1, 4), scale(0, 10)),
    "1 to 5 beside -2 to 2": side_by_side(scale(1, 5), scale(-2, 2)),
    "counts, half of them zero": lambda rng, n, n_items: (
        rng.poisson(4, (n, n_items)) * rng.integers(0, 2, (n, 1)) * 1.0
    ),
    "rounded T-scores": lambda rng, n, n_items: (50 + 15 * latent(rng, n, n_items)).round(),
    "z-scores to one decimal": lambda rng, n, n_items: latent(rng, n, n_items).round(1),
}
CODED = {
    f"{', '.join(map(str, codes))} in {share:.1%} of {name}": with_code(design, codes, share)
    for name, design, codes, share in [
        ("1 to 5", scale(1, 5), [-1], 0.007),
        ("1 to 5", scale(1, 5), [9], 0.007),
        ("1 to 5", scale(1, 5), [7, 8, 9], 0.05),
        ("1 to 7", scale(1, 7), [9], 0.03),
        ("1 to 5", scale(1, 5), [-94, -98, -99], 0.05),
        ("1 to 4", scale(1, 4), [6], 0.03),
        ("0 to 10", scale(0, 10), [95], 0.02),
        ("incomes", incomes, [-(2**31)], 0.01),
        ("0 or 1", scale(0, 1), [-1], 0.007),
        ("0 to 3", scale(0, 3), [-1], 0.007),
        ("0 to 3", scale(0, 3), [-1], 0.05),
        ("0 to 10", scale(0, 10), [-1], 0.02),
        ("0 to 10", scale(0, 10), [77, 88], 0.02),
        ("-3 to 3", scale(-3, 3), [-7, -8, -9], 0.02),
        ("counts", counts((0.5, 4), (0.4, 2)), [-1], 0.02),
        ("counts", counts((0.5, 4), (0.4, 2)), [-9], 0.02),
        ("incomes", incomes, [99_999], 0.01),
        ("incomes", incomes, [-9], 0.01),
    ]
}


def is_refused(values: np.ndarray) -> bool:
    try:
        refuse_codes([Frequencies(at, *np.unique(column, return_counts=True)) for at, column in enumerate(values.T)])
    except DataError:
        return True
    return False


def is_refused_as_covariate(values: np.ndarray) -> bool:
    """The first column alone, where the items have -9, -8, 8, 9 and 99 as their missing codes."""
    try:
        refuse_codes_in_variables(pd.DataFrame(values), [0], np.ones(len(values)), (), [-9, -8, 8, 9, 99])
    except DataError:
        return True
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=500, help="data sets for each design and size")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--covariates", action="store_true", help="judge one column as a covariate")
    allow_publishing(parser)
    settings, rows = parser.parse_args(), []
    judged, judge = ("covariates", is_refused_as_covariate) if settings.covariates else ("items", is_refused)
    for kind, designs in {"Real": REAL, "Real, held out": HELD_OUT, "With a code": CODED}.items():
        for name, design in designs.items():
            rng, row = np.random.default_rng([settings.seed, *name.encode()]), {"Kind": kind, "Design": name}
            for n in (40, 150, 1000):
                refused = [judge(design(rng, n, rng.integers(3, 13))) for _ in range(settings.datasets)]
                row[f"N = {n:,}"] = f"{np.mean(refused):.1%}"
            rows.append(row)
    publish(f"codes-{judged}", rows, settings)


if __name__ == "__main__":
    main()
