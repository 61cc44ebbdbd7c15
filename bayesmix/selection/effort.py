"""Sampling goes where the answer is in doubt: a model far behind gets only enough for its row of the table."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, overload

from bayesmix.fitting.pipeline import estimate
from bayesmix.fitting.problem import Problem
from bayesmix.inference.settings import Settings
from bayesmix.native import compilation_notice
from bayesmix.results.fit import Fit
from bayesmix.selection.candidates import DISSOLVED, Candidate, Stage, eligible

# Within this of the best, BIC's evidence is not very strong (Raftery 1995), and LOO's is slight.
_NEAR_BIC, _NEAR_LOO = 10.0, 4.0


def is_sparing(settings: Settings) -> bool:
    """A run whose length the user chose is theirs, and the other methods are quick."""
    return settings.method == "nuts" and settings.draws is None


def short_settings(problem: Problem, settings: Settings) -> Settings:
    """A Gibbs sweep costs a fraction of a NUTS draw, and with one class each is an independent draw."""
    short = dataclasses.replace(settings, chains=2, engine="kernel", target_accept=None)
    if (mixture := problem.mixture).is_conjugate and not problem.sample.is_complex:
        # A superfluous class takes some hundreds of sweeps to dissolve.
        return dataclasses.replace(short, method="gibbs", tune=1 if mixture.n_classes == 1 else 750, draws=500)
    return dataclasses.replace(short, tune=80, draws=150, max_depth=5)


def in_contention(candidates: list[Candidate], best: int, allowed: range) -> list[int]:
    """The models that get a full run unseen: those near the lowest BIC, and `best`'s plausible smaller forms."""
    usable, chosen = eligible(candidates), candidates[best]
    name = "design_bic" if "design_bic" in usable[best].criteria else "bic"
    lowest = min(fit.criteria[name] for fit in usable.values())
    return [
        at
        for at, fit in usable.items()
        if fit.criteria[name] < lowest + _NEAR_BIC
        or (_is_plausible(candidates[at], chosen, allowed) and fit.model.n_classes < chosen.model.n_classes)
    ]


def still_in_doubt(candidates: list[Candidate], best: int, allowed: range) -> list[int]:
    """The short runs that earn a full one: plausible or near by LOO, unless their posterior dissolves a class."""
    usable = eligible(candidates)
    lowest = min(fit.criteria["loo"] for at, fit in usable.items() if candidates[at].stage is Stage.FULL)
    return [
        at
        for at, fit in usable.items()
        if candidates[at].stage is Stage.SHORT and fit.diagnostics.flags.keys().isdisjoint(DISSOLVED)
        if fit.criteria["loo"] < lowest + _NEAR_LOO or _is_plausible(candidates[at], candidates[best], allowed)
    ]


def _is_plausible(candidate: Candidate, chosen: Candidate, allowed: range) -> bool:
    n_classes = candidate.model.n_classes
    return n_classes in allowed and candidate.model == chosen.model.changed(n_classes=n_classes)


class Fits(Sequence[Fit | None]):
    """A comparison's fits, None where a model failed. One that had a short run is sampled in full when first taken.

    Until then its encoded answers stay here. Saving, pickling or copying takes every fit, and leaves them behind.
    """

    def __init__(self, entries: Sequence[Candidate | Fit | None], settings: Settings, **running: Any) -> None:
        self._entries = [
            own.fit if isinstance(own, Candidate) and own.stage is not Stage.SHORT else own for own in entries
        ]
        self._settings, self._running = settings, running

    def __len__(self) -> int:
        return len(self._entries)

    @overload
    def __getitem__(self, at: int) -> Fit | None: ...
    @overload
    def __getitem__(self, at: slice) -> list[Fit | None]: ...
    def __getitem__(self, at: int | slice) -> Fit | None | list[Fit | None]:
        if isinstance(at, slice):
            return [self[own] for own in range(len(self))[at]]
        if isinstance(own := self._entries[at], Candidate):
            assert own.problem is not None
            with compilation_notice(self._running["progress"]):
                own = estimate(own.problem, self._settings, best=own.maximum, lengthen=False, **self._running)[0]
            self._entries[at] = own
        return own

    def __iter__(self) -> Iterator[Fit | None]:
        return map(self.__getitem__, range(len(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def __repr__(self) -> str:
        labels = (own.model.label if own else "None" for own in self._entries)
        return f"[{', '.join(labels)}]"

    def with_fit(self, at: int, fit: Fit) -> "Fits":
        return Fits([*self._entries[:at], fit, *self._entries[at + 1 :]], self._settings, **self._running)
