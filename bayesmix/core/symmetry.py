"""Which classes may trade places. `kinds` has a number for each class, equal for those that may."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable

import numpy as np

_MOST_ORDERS = 24
# Trying every order of so few is quicker than a solver, and spares its slow import.
_FEW_CLASSES = 5


def kinds_by_features(n_classes: int, features: Iterable[np.ndarray]) -> np.ndarray:
    """Classes are of one kind if they agree in every array, each of which has a first axis of classes."""
    arrays = [np.nan_to_num(np.reshape(feature, (n_classes, -1)), nan=np.inf) for feature in features]
    first: dict[bytes, int] = {}
    return np.array([first.setdefault(b"".join(a[k].tobytes() for a in arrays), k) for k in range(n_classes)])


def kinds_by_trial(n_classes: int, changes_nothing: Callable[[np.ndarray], bool]) -> np.ndarray:
    """Classes are of one kind if the order that swaps them changes nothing."""
    kinds: list[int] = []
    for k in range(n_classes):
        kinds.append(next((first for first in sorted(set(kinds)) if changes_nothing(swap(n_classes, first, k))), k))
    return np.array(kinds)


def swap(n_classes: int, a: int, b: int) -> np.ndarray:
    order = np.arange(n_classes)
    order[[a, b]] = b, a
    return order


def _within(kinds: np.ndarray, arrange: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    order = np.arange(len(kinds))
    for kind in set(kinds.tolist()):
        order[kinds == kind] = arrange(np.flatnonzero(kinds == kind))
    return order


def largest_first(shares: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """The order that sorts each kind's classes by falling share, among their own places."""
    return _within(kinds, lambda classes: classes[np.argsort(-shares[classes], kind="stable")])


def rolled(kinds: np.ndarray, steps: int) -> np.ndarray:
    return _within(kinds, lambda classes: np.roll(classes, steps))


def best_matches(agreements: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """For each matrix, the allowed order with the highest total of `agreement[new class, old class]`."""
    if len(kinds) <= _FEW_CLASSES:
        orders = _allowed_orders(tuple(kinds.tolist()))
        return orders[agreements[:, np.arange(len(kinds)), orders].sum(axis=-1).argmax(axis=1)]
    from scipy.optimize import linear_sum_assignment

    allowed = np.where(kinds[:, None] == kinds, agreements, -np.inf)
    return np.array([linear_sum_assignment(agreement, maximize=True)[1] for agreement in allowed])


@functools.cache
def _allowed_orders(kinds: tuple[int, ...]) -> np.ndarray:
    orders = np.array(list(itertools.permutations(range(len(kinds)))))
    return orders[(np.take(kinds, orders) == kinds).all(axis=1)]


def try_orders[T](kinds: np.ndarray, attempt: Callable[[np.ndarray], T], score: Callable[[T], float]) -> list[T]:
    """`attempt` on the orders that differ in more than swaps within a kind, best first.

    It tries them all if they are few, and otherwise swaps pairs for as long as that helps.
    """
    n_classes, tried = len(kinds), {}
    n_orders = math.factorial(n_classes) // math.prod(map(math.factorial, np.bincount(kinds).tolist()))
    pairs = [(a, b) for a, b in itertools.combinations(range(n_classes), 2) if kinds[a] != kinds[b]]
    waiting = [np.arange(n_classes)]
    while waiting:
        for order in waiting:
            if (key := _places(order, kinds)) not in tried:
                tried[key] = order, attempt(order)
        ranked = sorted(tried.values(), key=lambda entry: -score(entry[1]))
        sources = ranked if n_orders <= _MOST_ORDERS else ranked[:1]
        swapped = (order[swap(n_classes, a, b)] for order, _ in sources for a, b in pairs)
        waiting = [order for order in swapped if _places(order, kinds) not in tried]
    return [result for _, result in ranked]


def _places(order: np.ndarray, kinds: np.ndarray) -> tuple[int, ...]:
    """The kind of place that each old class takes."""
    return tuple(kinds[np.argsort(order)].tolist())
