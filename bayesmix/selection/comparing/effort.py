"""Sampling goes where the answer is in doubt: a model far behind gets only enough for its row of the table."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, overload

import pandas as pd

from bayesmix.fitting.pipeline import estimate
from bayesmix.fitting.problem import Problem
from bayesmix.inference.settings import Settings
from bayesmix.progress import showing_progress
from bayesmix.results.diagnostics import DISSOLVED
from bayesmix.results.fit import Fit
from bayesmix.results.lumps import every_chain_degenerates
from bayesmix.results.saved import has_tiny_class
from bayesmix.selection.comparing.candidates import USABLE_ESS, Candidate, Stage, eligible
from bayesmix.selection.comparing.table import had_short_run, unmixed, waic_has_failed

# Within this of the best, LOO's evidence is slight.
_NEAR_LOO = 4.0
# How far a short run's LOO strays at the least, and its stacking weight (benchmarks/study_effort.py).
_LEAST_ERROR, _STACKING_ERROR = 2.0, 0.1
# A superfluous class keeps the prior's few people, so its share does not quite reach zero.
_A_HANDFUL, _SHRUNK = 5, 0.75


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


def unlikely_choices(candidates: list[Candidate]) -> list[int]:
    """The models still without draws, but for BIC's choice and its forms with fewer classes."""
    bics = {at: fit.criteria["bic"] for at, fit in eligible(candidates).items()}
    if not bics:
        return []
    leader = candidates[min(bics, key=bics.__getitem__)]
    return [
        at
        for at, candidate in enumerate(candidates)
        if candidate.fit and candidate.stage is Stage.MAXIMUM
        if not _is_plausible(candidate, leader, range(leader.model.n_classes + 1))
    ]


def in_contention(candidates: list[Candidate], best: int, allowed: range) -> list[int]:
    """The models that get a full run unseen: `best`'s plausible smaller forms."""
    chosen = candidates[best]
    return [
        at
        for at, fit in eligible(candidates).items()
        if _is_plausible(candidates[at], chosen, allowed) and fit.model.n_classes < chosen.model.n_classes
    ]


def still_in_doubt(candidates: list[Candidate], table: pd.DataFrame, best: int, allowed: range) -> list[int]:
    """The short runs that are next to earn a full one; none once every one that is left is far behind."""
    table = table[table["eligible"]]
    short, full = table[had_short_run(table)], table[~had_short_run(table)]
    if short.empty or full.empty:
        return []
    # Chains that mixed poorly choose nothing, so a short run need not beat those to be a criterion's pick.
    mixed = full if unmixed(full).all() else full[~unmixed(full)]
    # The leader goes alone, since its full run may leave the others far behind.
    if short["loo"].min() < mixed["loo"].min():
        return [int(short["loo"].idxmin())]
    might_win = _might_be_picked(short, mixed)
    return [
        at
        for at, fit in eligible(candidates).items()
        if at in short.index
        if (might_win[at] and not _will_be_ruled_out(candidates[at]))
        or (_is_plausible(candidates[at], candidates[best], allowed) and not dissolves_a_class(fit))
    ]


def unmixed_leader(candidates: list[Candidate], table: pd.DataFrame) -> int | None:
    """The model with clearly the best LOO, if only a longer run stands between it and being that criterion's pick."""
    full = table[table["eligible"] & ~had_short_run(table) & ~table["flags"].str.contains("modes")].dropna(subset="loo")
    if full.empty:
        return None
    leader = int(full["loo"].idxmin())
    is_clear = full.at[leader, "loo"] < full.loc[~unmixed(full), "loo"].min() - _NEAR_LOO
    return leader if is_clear and is_too_short(candidates[leader]) and _may_mix(candidates[leader]) else None


def _may_mix(candidate: Candidate) -> bool:
    """Smaller steps free a stuck chain, and thinning lengthens a run tenfold. NUTS only doubles its draws."""
    assert candidate.fit is not None
    diagnostics = candidate.fit.diagnostics
    if candidate.fit.method != "nuts" or "divergences" in diagnostics.flags:
        return True
    return 4 * diagnostics.ess_bulk >= USABLE_ESS


def _might_be_picked(short: pd.DataFrame, mixed: pd.DataFrame) -> pd.Series:
    """Only Monte Carlo error can change the order. A short run has most where its model predicts unlike the best."""
    error = _LEAST_ERROR + short["loo_diff_se"] / 2
    by_loo = short["loo"] - error < mixed["loo"].min()
    by_waic = short["waic"].mask(waic_has_failed(short)) - error < mixed["waic"].mask(waic_has_failed(mixed)).min()
    heaviest = mixed["stacking"].max()
    return by_loo | by_waic | (short["stacking"] > heaviest - min(_STACKING_ERROR, heaviest / 2))


def _will_be_ruled_out(candidate: Candidate) -> bool:
    assert candidate.problem and candidate.fit and candidate.fit.draws
    return every_chain_degenerates(candidate.fit.mixture, candidate.problem.sample, candidate.fit.draws)


def dissolves_a_class(fit: Fit) -> bool:
    """Whether the posterior is flagged so, or has shrunk the smallest class to what may be a handful of people."""
    assert fit.maximum is not None
    is_shrunk = fit.shares["estimate"].min() < _SHRUNK * fit.maximum["share"].min()
    is_handful = fit.shares["lower"].min() * fit.data_summary.n < _A_HANDFUL
    return bool(is_shrunk and is_handful) or not fit.diagnostics.flags.keys().isdisjoint(DISSOLVED)


def _is_plausible(candidate: Candidate, chosen: Candidate, allowed: range) -> bool:
    n_classes = candidate.model.n_classes
    return n_classes in allowed and candidate.model == chosen.model.changed(n_classes=n_classes)


def is_too_short(candidate: Candidate) -> bool:
    """Whether a model was sampled before it became the one to report, and needs longer."""
    fit = None if candidate.is_finished else candidate.fit
    if fit is None or fit.diagnostics.converged or fit.settings.was_free_to_lengthen:
        return False
    return fit.settings.longer() is not None


class Fits(Sequence[Fit | None]):
    """A comparison's fits, None where a model failed. One that had a short run is sampled in full when first taken.

    The encoded answers stay here for that, and for checking a model that is chosen later. Saving, pickling or copying
    takes every fit, and leaves them behind.
    """

    def __init__(
        self, candidates: list[Candidate], settings: Settings, n_jobs: int | None, progress: bool, level: float
    ) -> None:
        self.candidates = list(candidates)
        self._settings, self.n_jobs, self.progress, self.level = settings, n_jobs, progress, level

    @property
    def seed(self) -> int:
        return self._settings.seed

    def __len__(self) -> int:
        return len(self.candidates)

    @overload
    def __getitem__(self, at: int) -> Fit | None: ...
    @overload
    def __getitem__(self, at: slice) -> list[Fit | None]: ...
    def __getitem__(self, at: int | slice) -> Fit | None | list[Fit | None]:
        if isinstance(at, slice):
            return [self[position] for position in range(len(self))[at]]
        if self.candidates[at].stage is Stage.SHORT:
            self.candidates[at] = self._sampled(self.candidates[at], self._settings, lengthen=False)
        candidate = self.candidates[at]
        if candidate.fit and candidate.fit.level != self.level:
            self.candidates[at] = dataclasses.replace(candidate, fit=candidate.fit.at_level(self.level))
        return self.candidates[at].fit

    def _sampled(self, candidate: Candidate, settings: Settings, lengthen: bool) -> Candidate:
        assert candidate.problem is not None
        running: dict[str, Any] = {"lengthen": lengthen, "n_jobs": self.n_jobs, "progress": self.progress}
        with showing_progress(self.progress):
            fit = estimate(candidate.problem, settings, best=candidate.maximum, **running)[0]
        return dataclasses.replace(candidate, fit=fit, stage=Stage.FULL)

    def __iter__(self) -> Iterator[Fit | None]:
        return map(self.__getitem__, range(len(self)))

    def to_keep(self, sample_rest: bool) -> list[Fit | None]:
        """None in place of a short run, unless it is sampled in full now.

        One that has a tiny class is not. Such models are the slowest by far, and their fits may not be saved.
        """
        fits: list[Fit | None] = []
        for at, each in enumerate(self.candidates):
            is_left = each.stage is Stage.SHORT and each.fit and (not sample_rest or has_tiny_class(each.fit))
            fits.append(None if is_left else self[at])
        return fits

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def __repr__(self) -> str:
        return f"[{', '.join(candidate.model.label if candidate.fit else 'None' for candidate in self.candidates)}]"

    def _with(self, at: int, candidate: Candidate) -> "Fits":
        candidates = [*self.candidates[:at], candidate, *self.candidates[at + 1 :]]
        return Fits(candidates, self._settings, self.n_jobs, self.progress, self.level)

    def with_fit(self, at: int, fit: Fit) -> "Fits":
        return self._with(at, dataclasses.replace(self.candidates[at], fit=fit))

    def to_report(self, at: int) -> "Fits":
        """With this model sampled as a recommended one would be."""
        fit, candidate = self[at], self.candidates[at]
        if fit and is_too_short(candidate):
            candidate = self._sampled(candidate, fit.settings, lengthen=True)
        return self._with(at, candidate)
