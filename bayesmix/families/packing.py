"""Neighbouring categorical items packed into one code, so that a row costs one table lookup a pack."""

import bisect
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Packing:
    """`members` lists the (table entry, answer) pairs: an entry is the sum of its answers' log probabilities."""

    levels: np.ndarray
    strides: np.ndarray
    first_items: np.ndarray
    first_entries: np.ndarray
    members: np.ndarray
    n_entries: int

    def entries(self, codes: np.ndarray) -> np.ndarray:
        """Rows x packs. A missing answer is its item's last level."""
        digits = np.minimum(codes.view(np.uint8), self.levels - 1) * self.strides
        return np.add.reduceat(digits, self.first_items, axis=1, dtype=np.uint8) + self.first_entries


@functools.lru_cache(maxsize=64)
def packing(sizes: tuple[int, ...], has_missing: tuple[bool, ...], most: int) -> Packing:
    """Packs of at most `most` entries (256 at the very most), unless one item alone has more."""
    levels, edges = np.add(sizes, has_missing), np.cumsum((0, *sizes))
    strides, first_items, first_entries, members, n_entries = [], [], [], [], 0
    for run in _even_runs(levels.tolist(), min(most, 256)):
        shape = levels[run]
        for place, (j, answers) in enumerate(zip(run, np.indices(tuple(shape)).reshape(len(run), -1))):
            entries = np.flatnonzero(answers < sizes[j])
            members.append(np.column_stack([n_entries + entries, edges[j] + answers[entries]]))
            strides.append(math.prod(shape[place + 1 :]))
        first_items.append(run[0])
        first_entries.append(n_entries)
        n_entries += math.prod(shape)
    # A scrambled order keeps successive additions from waiting on the same entry or answer.
    scrambled = np.random.default_rng(0).permutation(np.concatenate(members).astype(np.int64))
    offsets = np.array(first_items), np.array(first_entries, np.uint32)
    return Packing(levels.astype(np.uint8), np.array(strides, np.uint8), *offsets, scrambled, int(n_entries))


def _even_runs(levels: list[int], most: int) -> list[list[int]]:
    """As few as `most` allows, and then as small as that many can be."""
    fewest = len(list(_runs(levels, most)))
    least = bisect.bisect_left(range(most), True, key=lambda size: len(list(_runs(levels, size))) <= fewest)
    return list(_runs(levels, least))


def _runs(levels: list[int], most: int) -> Iterator[list[int]]:
    run: list[int] = []
    for j, size in enumerate(levels):
        if run and size * math.prod(levels[run[0] : j]) > most:
            yield run
            run = []
        run.append(j)
    yield run
