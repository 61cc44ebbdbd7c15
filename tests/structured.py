"""People in groups, schools and waves, simulated and scored without the package."""

import functools
import itertools

import numpy as np
import pandas as pd
from scipy import special

ITEMS = list("abcdef")
YES = np.array([[0.1, 0.15, 0.1, 0.2, 0.15, 0.1], [0.85, 0.9, 0.8, 0.2, 0.1, 0.2], [0.9, 0.8, 0.85, 0.9, 0.85, 0.8]])
GROUP_SHARES = np.array([[0.6, 0.3, 0.1], [0.4, 0.3, 0.3]])
UPPER_SHARES, COMPOSITION = np.array([0.65, 0.35]), np.array([[0.7, 0.2, 0.1], [0.2, 0.5, 0.3]])
FIRST = np.array([0.6, 0.3, 0.1])
MOVES = np.array(
    [[[0.7, 0.2, 0.1], [0.1, 0.7, 0.2], [0.2, 0.2, 0.6]], [[0.9, 0.05, 0.05], [0.3, 0.6, 0.1], [0.1, 0.4, 0.5]]]
)
WAVES = [[f"{item}{wave}" for item in ITEMS] for wave in (1, 2, 3)]


def drawn(chances, rng):
    return (rng.random((len(chances), 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)


def answers(chances, rng, names=ITEMS):
    table = pd.DataFrame((rng.random(chances.shape) < chances) * 1.0, columns=names)
    return table.mask(rng.random(table.shape) < 0.05)


@functools.cache
def in_groups(n=1600, shift=0.0, seed=1):
    """In the second group, `shift` is added to the log odds of item d."""
    rng = np.random.default_rng(seed)
    group = rng.integers(2, size=n)
    chances = YES[drawn(GROUP_SHARES[group], rng)]
    chances[:, 3] = special.expit(special.logit(chances[:, 3]) + shift * group)
    return answers(chances, rng).assign(sex=np.array(["female", "male"])[group])


@functools.cache
def in_schools(n_schools=60, seed=2):
    rng = np.random.default_rng(seed)
    school = rng.permutation(np.repeat(np.arange(n_schools), rng.integers(10, 40, n_schools)))
    upper = rng.choice(2, n_schools, p=UPPER_SHARES)[school]
    classes = drawn(COMPOSITION[upper], rng)
    return answers(YES[classes], rng).assign(school=[f"school-{own:03}" for own in school], upper=upper + 1)


@functools.cache
def in_waves(n=1200, seed=3):
    """Wide, with a covariate of no effect. Whoever said yes to a at a wave more often misses the next."""
    rng = np.random.default_rng(seed)
    classes = [rng.choice(3, n, p=FIRST)]
    classes += [classes[0], classes[0]]
    for step, moves in enumerate(MOVES):
        classes[step + 1] = drawn(moves[classes[step]], rng)
    parts = [answers(YES[own], rng, names) for own, names in zip(classes, WAVES)]
    for before, part in itertools.pairwise(parts):
        part[rng.random(n) < 0.1 + 0.2 * (before.iloc[:, 0] == 1)] = np.nan
    return pd.concat(parts, axis=1).assign(age=rng.integers(20, 61, n) * 1.0)


def as_long(wide, labels=(1, 2, 3)):
    parts = [wide[names].set_axis(ITEMS, axis=1).assign(wave=own, age=wide["age"]) for names, own in zip(WAVES, labels)]
    long = pd.concat(parts).rename_axis("id").reset_index().dropna(subset=ITEMS, how="all")
    return long.sample(frac=1, random_state=0)


def densities(table, yes):
    """Rows x classes of P(answers | class)."""
    given = table.to_numpy(float)[:, None]
    return np.where(np.isnan(given), 1, np.where(given == 1, yes, 1 - yes)).prod(axis=-1)


def yes_of(fit, **level):
    table = fit.profiles.query("parameter == 1")
    for name, label in level.items():
        table = table[table[name] == label]
    return table.pivot(index="class", columns="item", values="estimate").to_numpy()


def paths(wide, first, moves, yes):
    """People x one axis for each wave: the joint probability of the answers and each path of classes."""
    each = [densities(wide[names], own) for names, own in zip(WAVES, yes)]
    first, moves = np.broadcast_to(first, (len(wide), 3)), [np.broadcast_to(own, (len(wide), 3, 3)) for own in moves]
    return np.einsum("ia,iab,ibc,ia,ib,ic->iabc", first, *moves, *each)


def covers(table, truth, most=3.5):
    return bool((np.abs(table["estimate"] - np.ravel(truth)) < most * table["sd"]).all())
