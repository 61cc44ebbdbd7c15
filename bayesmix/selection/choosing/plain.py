"""The answers in their plainest form, in which the number of classes is judged: independent people, and few answers.

Numbers are cut into ordered bins, so that skew, floors and outliers decide nothing. Groups, schools and covariates are
left out, because the models without classes could not have them. A person's waves stand as rows of their own.
"""

import dataclasses
from collections.abc import Collection
from functools import cached_property

import numpy as np

from bayesmix.data.codebook import Codebook
from bayesmix.data.coding.items import CategoricalItem
from bayesmix.data.frames import Name
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.fitting.problem import Problem
from bayesmix.models import Mixed, Model
from bayesmix.models.stated import WITHOUT_TRAITS
from bayesmix.results.ratings import scores_of
from bayesmix.selection.choosing.policy import POLICY


class PlainAnswers:
    """`problem` has the whole sample, or the part of it that is to be judged.

    Attributes:
        names: the items, without those that have one answer.
        sizes: each one's number of answers.
        binned: those that were numbers.
        orderable: those of over two answers that have an order.
        ordered: those of them that the user's model takes as ordered, or as numbers.
        repeats: by how much a person's waves inflate the evidence of their rows.
        where: how the rows were had from groups, schools or waves, in words; empty if there are none.
    """

    def __init__(self, problem: Problem) -> None:
        codebook, sample, self._summary = problem.mixture.codebook, problem.sample, problem.summary
        rows, whole = codebook.fold(sample.rows), codebook.whole
        self.sizes, columns, orderable = {}, {}, []
        for item, codes in zip(whole.categorical, rows.codes.T):
            scores = np.array(scores_of(item))
            has_order = len(scores) > 2 and not np.isnan(scores).any()
            ranks = scores.argsort(kind="stable").argsort() if has_order else np.arange(len(item.categories))
            columns[item.name] = np.append(ranks, -1)[codes]
            if has_order:
                orderable.append(item.name)
        for score, numbers in zip(whole.continuous, rows.scores.T):
            columns[score.name] = in_bins(numbers, sample.counts)
        pooled = " and ".join(f"{kind}s" for kind in rows.places)
        self.where = f"with the {pooled} pooled" if pooled else ""
        if free := {item for item, _ in codebook.copies.values()}:
            # Pooling a free item would turn the differences between groups or waves into classes.
            level = codebook.level_of(rows)
            is_largest = level == np.bincount(level, sample.counts * rows.observed.any(axis=1)).argmax()
            columns |= {name: np.where(is_largest, columns[name], -1) for name in free}
            largest = f"in the largest {' and '.join(codebook.level_axes)} alone"
            self.where = largest if free == set(columns) else f"{self.where}, and the free items {largest}"
        for name, codes in columns.items():
            if len(given := np.unique(codes[codes >= 0])) > 1:
                columns[name], self.sizes[name] = np.where(codes >= 0, given.searchsorted(codes), -1), len(given)
        self.names = list(self.sizes)
        self.binned = [item.name for item in whole.continuous if item.name in self.sizes]
        self.orderable = [name for name in (*orderable, *self.binned) if self.sizes.get(name, 0) > 2]
        stated = {name for family, names in problem.mixture.members if family.is_ordered for name in names}
        self.ordered = [name for name in self.orderable if name in stated or name in self.binned]
        codes = np.array([columns[name] for name in self.names], np.int8).reshape(len(self.names), len(rows)).T
        self.repeats = _repeats(codes, sample.counts, rows.n_waves)
        answers = dataclasses.replace(Rows.blank(len(rows), 0, 0), codes=np.ascontiguousarray(codes))
        self.sample = dataclasses.replace(sample, rows=answers).unlinked() if self.names else sample
        self._encodings: dict[tuple[Name, ...], Sample] = {}

    def model(self, ordered: Collection[Name], pairs: Collection[tuple[Name, Name]] = ()) -> Mixed:
        """One class. An ordered pair has a single association, which cannot say that one item repeats the other."""
        paired = {name for pair in pairs for name in pair}
        ordinal = [name for name in self.names if name in ordered and (name in self.binned or name not in paired)]
        return Mixed(1, [name for name in self.names if name not in ordinal], ordinal=ordinal, dependent=list(pairs))

    def with_pairs(self, model: Model, pairs: Collection[tuple[Name, Name]]) -> Mixed:
        """The model with these pairs in place of its own."""
        ordinal = list(model.roles.get("ordinal") or ())
        paired = [name for pair in model.dependent for name in pair if ordinal and name in self.orderable]
        kept = {name: getattr(model, name) for name in ("n_classes", *WITHOUT_TRAITS)}
        return self.model(ordinal + paired, pairs).changed(**kept)

    @cached_property
    def _items(self) -> dict[Name, CategoricalItem]:
        return {
            name: CategoricalItem(name, tuple(range(size)), tuple(map(float, range(size))))
            for name, size in self.sizes.items()
        }

    def problem(self, model: Mixed) -> Problem:
        if (names := model.items) not in self._encodings:
            codes = self.sample.rows.codes.take([self.names.index(name) for name in names], axis=1)
            rows = dataclasses.replace(self.sample.rows, codes=codes)
            self._encodings[names] = dataclasses.replace(self.sample, rows=rows)
        sample, codebook = self._encodings[names], Codebook(tuple(self._items[name] for name in names), ())
        return Problem(model, model.mixture(codebook).anchored(sample), sample, self._summary)


def in_bins(numbers: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """About equal parts, from 0, with ties kept together and -1 for a missing answer. A short scale stays as it is."""
    seen, codes = ~np.isnan(numbers), np.full(len(numbers), -1)
    values, which = np.unique(numbers[seen], return_inverse=True)
    people = np.bincount(which, counts[seen])
    bins = ((people.cumsum() - people / 2) / people.sum() * POLICY.bins).astype(int)
    codes[seen] = which if len(values) <= POLICY.bins + 1 else bins[which]
    return codes


def _repeats(codes: np.ndarray, counts: np.ndarray, n_waves: int) -> float:
    """The product of two unrelated items correlates between waves as the square of what each does."""
    if n_waves == 1 or not codes.size:
        return 1.0
    is_answered = codes >= 0
    weights = np.where(is_answered, np.sqrt(counts)[:, None], 0.0)
    means = (weights**2 * codes).sum(axis=0) / (weights**2).sum(axis=0)
    deviations = weights * (codes - means)
    by_wave = deviations.reshape(-1, n_waves, codes.shape[1])
    products = np.einsum("psj,ptj->jst", by_wave, by_wave)
    sds = np.sqrt(np.einsum("jtt->jt", products)) + 1e-100
    correlations = (products / sds[:, :, None] / sds[:, None]).mean(axis=0)
    together = np.einsum("psj,ptj->st", *[weights.reshape(by_wave.shape)] * 2)
    return float((correlations**2 * together).sum() / np.trace(correlations**2 * together))
