"""The people along the axis that best separates the classes, beside what the classes and the rival each expect."""

import numpy as np
import pandas as pd
from scipy import special

from bayesmix.data.frames import Name
from bayesmix.data.people.rows import Rows
from bayesmix.selection.choosing.pool import Contender
from bayesmix.selection.choosing.standings import Standings
from bayesmix.tasks import Stream, derive_seed

_MOST_PEOPLE, _SIMULATED, _MOST_BINS, _TAIL = 10_000, 10_000, 20, 0.002


def along_the_axis(standings: Standings, seed: int) -> pd.DataFrame:
    """Percentages of the people, in bins of the axis. Empty unless there are both classes and a rival."""
    classes, rival = standings.classes, standings.rival
    if classes is None or rival is None:
        return pd.DataFrame()
    rng = np.random.default_rng(derive_seed(seed, Stream.CONTEST, 0))
    people, weights = classes.sample.people(_MOST_PEOPLE)
    names = classes.mixture.codebook.whole.names
    times = max(1, min(_SIMULATED, _SIMULATED * 20 // len(names)) // len(people))
    observed = _columns(classes, people, names)
    expected, labels = _simulate(classes, names, times, rng)
    # The axis comes from simulated people, so that it is not fitted to the chance gaps among the real ones.
    centre = np.nanmean(expected, axis=0)
    axis = _discriminant(np.nan_to_num(expected - centre), labels)
    samples = {"people": observed, "classes": expected, "rival": _simulate(rival, names, times, rng)[0]}
    places = {name: np.nan_to_num(columns - centre) @ axis for name, columns in samples.items()}
    low, high = np.quantile(places["classes"], [_TAIL, 1 - _TAIL])
    edges = np.linspace(low, high, int(np.clip(np.sqrt(len(people)), 8, _MOST_BINS)) + 1)
    table = pd.DataFrame({"from": edges[:-1], "to": edges[1:]})
    # A few yes/no items put people on the teeth of a comb, whose gaps would pass for gaps between classes.
    is_yes_or_no = len(axis) == len(names) and not classes.mixture.codebook.continuous
    blur = np.median(np.abs(axis)) / 2 if is_yes_or_no else 0.0
    for name, along in places.items():
        chances = special.ndtr((edges[1:-1, None] - along) / (blur + 1e-12))
        below = np.average(chances, axis=1, weights=np.resize(weights, len(along)))
        table[name] = 100 * np.diff(below, prepend=0, append=1)
    return table


def _simulate(fit: Contender, names: list[Name], times: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    people, _ = fit.sample.people(_MOST_PEOPLE)
    # Schools and waves would be broken up by repeating rows, so those are simulated whole.
    if not fit.mixture.codebook.is_structured:
        people, times = people[np.tile(np.arange(len(people)), times)], 1
    drawn = [fit.mixture.generate(fit.point, people, rng) for _ in range(times)]
    return np.vstack([_columns(fit, rows, names) for rows, _ in drawn]), np.concatenate([labels for _, labels in drawn])


def _columns(fit: Contender, rows: Rows, names: list[Name]) -> np.ndarray:
    """Numbers as they are, and a column for each answer but an item's first; NaN where it is missing."""
    codebook, rows = fit.mixture.codebook.whole, fit.mixture.codebook.fold(rows)
    columns = {item.name: scores[:, None] for item, scores in zip(codebook.continuous, rows.scores.T)}
    for item, codes in zip(codebook.categorical, rows.codes.T):
        columns[item.name] = np.where(codes[:, None] < 0, np.nan, codes[:, None] == np.arange(1, len(item.categories)))
    return np.hstack([columns[name] for name in names], dtype=np.float32)


def _discriminant(deviations: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Scaled to an SD of 1, with the largest class on the left."""
    sizes = np.bincount(labels)
    means = np.array([deviations[labels == k].mean(axis=0) for k in np.flatnonzero(sizes)], float)
    sizes, total = sizes[sizes > 0], (deviations.T @ deviations / len(deviations)).astype(float)
    total += np.diag(1e-4 * np.diag(total) + 1e-12)
    root = np.linalg.cholesky(total)
    directions = np.linalg.svd(np.linalg.solve(root, means.T * np.sqrt(sizes)), full_matrices=False).U
    axis = np.linalg.solve(root.T, directions[:, 0])
    return -axis if means[sizes.argmax()] @ axis > 0 else axis
