"""How the sample answered each item, in figures that can be shared: none rests on fewer than five people."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesmix.data.codebook import Codebook
from bayesmix.data.coding.answers import Label
from bayesmix.data.coding.groups import are_few
from bayesmix.data.coding.items import CategoricalItem, ContinuousItem
from bayesmix.data.frames import Name
from bayesmix.data.people.sample import Sample


class ItemFigures(NamedTuple):
    """The figures of a numeric item, or of one `answer` to any other, at a wave (from 0). A withheld one is None.

    `n` counts all answers to the item, and `n_given` this one. `mean` is weighted, and is a share for an answer.
    """

    item: Name
    wave: int
    n: int
    answer: Label | None = None
    n_given: int | None = None
    mean: float | None = None
    sd: float | None = None


def describe_items(codebook: Codebook, sample: Sample) -> Iterator[ItemFigures]:
    """A growth model's visits are pooled."""
    rows, categorical, continuous = sample.rows, codebook.categorical, codebook.continuous
    waves = [slice(wave, None, rows.n_waves) for wave in range(rows.n_waves)]
    for j, item in enumerate(categorical):
        for wave, at in enumerate(waves):
            codes = rows.codes[at, j :: len(categorical)]
            yield from _of_answers(item, wave, codes, sample.counts[at], sample.weights[at])
    for j, numeric in enumerate(continuous):
        for wave, at in enumerate(waves):
            scores = rows.scores[at, j :: len(continuous)]
            yield _of_numbers(numeric, wave, scores, sample.counts[at], sample.weights[at])


def too_few_to_show(people: np.ndarray) -> np.ndarray:
    """Which parts of a known total to withhold. The total gives away their sum, so that must not be small either."""
    is_withheld = are_few(people) & (people > 0)
    if is_withheld.any() and are_few(people[is_withheld].sum()):
        is_withheld[np.where(are_few(people), np.inf, people).argmin()] = True
    return is_withheld


def _of_answers(
    item: CategoricalItem, wave: int, codes: np.ndarray, counts: np.ndarray, weights: np.ndarray
) -> Iterator[ItemFigures]:
    """`codes` is people x visits."""
    width, n_visits = len(item.categories), codes.shape[1]
    places = codes.ravel().astype(np.intp) + 1
    given, weighted = (np.bincount(places, each.repeat(n_visits), width + 1)[1:] for each in (counts, weights))
    people = given if n_visits == 1 else np.array([counts @ (codes == code).any(axis=1) for code in range(width)])
    is_withheld = too_few_to_show(people) | are_few(counts @ (codes >= 0).any(axis=1))
    for code, answer in enumerate(item.categories):
        figures = () if is_withheld[code] else (round(given[code]), float(weighted[code] / weighted.sum()))
        yield ItemFigures(item.name, wave, round(given.sum()), answer, *figures)


def _of_numbers(
    item: ContinuousItem, wave: int, scores: np.ndarray, counts: np.ndarray, weights: np.ndarray
) -> ItemFigures:
    is_seen = ~np.isnan(scores)
    found = ItemFigures(item.name, wave, round(counts @ is_seen.sum(axis=1)))
    if not are_few(counts @ is_seen.any(axis=1)):
        values, parts = scores[is_seen], weights.repeat(is_seen.sum(axis=1))
        mean = np.average(values, weights=parts)
        sd = np.sqrt(np.average((values - mean) ** 2, weights=parts) * found.n / (found.n - 1))
        origin = item.center if item.standardized else 0
        found = found._replace(mean=float(origin + item.unit * mean), sd=float(item.unit * sd))
    return found
