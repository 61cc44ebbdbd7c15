"""What a user's own `log_joint` says of the people that it was fitted to. It stays in memory, and is never saved."""

import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesmix.data.people.rows import Rows
from bayesmix.errors import DataError
from bayesmix.results.predictive import COLUMNS
from bayesmix.results.psis import log_sum_exp, smooth
from bayesmix.results.tables import ends


@dataclass(frozen=True, eq=False)
class FittedPeople:
    """`log_likelihoods` is draws x independent units, and `memberships` draws x rows x classes."""

    digest: str
    log_likelihoods: np.ndarray
    memberships: np.ndarray

    @classmethod
    def summarise(cls, people: Rows, log_likelihoods: np.ndarray, memberships: np.ndarray) -> Self:
        """From draws x people, and draws x rows x classes."""
        unit_of = people.unit_of[:: people.n_waves]
        by_unit = np.array([np.bincount(unit_of, draw) for draw in log_likelihoods])
        return cls(_digest(people), by_unit, memberships)

    def scores(self, level: float | None) -> np.ndarray:
        """Rows x (mean, and with a `level` lower and upper) x classes."""
        bounds = np.quantile(self.memberships, ends(level), axis=0) if level else ()
        return np.stack([self.memberships.mean(axis=0), *bounds], axis=1)

    def require_same(self, people: Rows) -> None:
        if _digest(people) != self.digest:
            raise DataError(
                "Your log_joint is known only for the people that it was fitted to. Pass that table, with its rows "
                "in the same order."
            )

    def pointwise(self, relative_ess: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each unit's log predictive density by LOO, by WAIC and as fitted, and its Pareto k."""
        by_unit = np.ascontiguousarray(self.log_likelihoods.T)
        left_out, pareto_k = smooth(-by_unit, relative_ess)
        fitted = log_sum_exp(by_unit - np.log(by_unit.shape[1]))
        return log_sum_exp(by_unit + left_out), fitted - by_unit.var(axis=1, ddof=1), fitted, pareto_k

    def criteria(self, relative_ess: float) -> dict[str, float]:
        """LOO and WAIC, under the names of any other fit's."""
        loo, waic, fitted, pareto_k = self.pointwise(relative_ess)
        n_units = len(loo)
        totals = []
        for pointwise in (loo, waic):
            totals += [-2 * pointwise.sum(), 2 * np.sqrt(n_units * pointwise.var(ddof=1)), (fitted - pointwise).sum()]
        return dict(zip(COLUMNS, map(float, [*totals, np.fmax.reduce(pareto_k), 0]), strict=True))


def _digest(people: Rows) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in people.arrays)).hexdigest()
