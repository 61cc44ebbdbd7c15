"""Every combination of groups, schools, waves, covariates, known classes and weights, through every step.

    python benchmarks/every_combination.py [--only 'groups+*' plain] [--steps compare report]

The data are small and the chains short, so this shows that each step runs and gives finite figures; the studies show
that the figures are right. Weights come with strata and PSUs. The exit status is 1 if any step fails.
"""

import argparse
import itertools
import re
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from real_data import word_text
from scipy import special
from studies import QUIET

import bayesmix as bm
from bayesmix.selection.invariance import Invariance

ITEMS = list("abcde")
OPTIONS: dict[str, dict[str, str]] = {
    "groups": {"groups": "sex"},
    "schools": {"nested_in": "school"},
    "waves": {"person": "id", "time": "wave"},
    "covariates": {"covariates": "age"},
    "known": {"known": "known"},
    "weights": {},
}
COMBINATIONS = {"+".join(parts) or "plain": parts for n in range(7) for parts in itertools.combinations(OPTIONS, n)}
DESIGN = {"weights": "weight", "strata": "stratum", "psu": "psu"}
RUNNING: dict[str, Any] = QUIET | {"seed": 1, "starts": 4}
SHORT = {"chains": 2, "tune": 100, "draws": 100}
N_SCHOOLS, SCHOOL_SIZE = 32, 8


def people(n_waves: int) -> pd.DataFrame:
    """A long table from two classes, in which every column matters. Schools lie in PSUs, and those in strata."""
    rng, n = np.random.default_rng(1), N_SCHOOLS * SCHOOL_SIZE
    school = np.arange(n) // SCHOOL_SIZE
    table = pd.DataFrame({"id": range(n), "school": school, "psu": school // 2, "stratum": school // 16})
    table = table.assign(sex=rng.permutation(n) % 2, weight=rng.uniform(0.5, 2, n))
    odds = np.where(rng.random(N_SCHOOLS) < 0.4, 1.0, -1.8)[school] + 0.5 * table["sex"]
    waves, carried = [], np.zeros(n)
    for wave in range(1, n_waves + 1):
        age = rng.normal(size=n)
        is_second = rng.random(n) < special.expit(odds + 0.6 * age + carried)
        answers = pd.DataFrame(rng.random((n, 5)) < np.where(is_second, 0.85, 0.15)[:, None], columns=ITEMS) * 1.0
        answers = answers.mask(rng.random((n, 5)) < [0, 0.1, 0.1, 0.1, 0.1])
        known, carried = (is_second + 1.0).where(rng.random(n) < 0.2), np.where(is_second, 1, -1)
        waves.append(table.join(answers).assign(wave=wave, age=age, known=known))
    return pd.concat(waves, ignore_index=True)


def require(holds: object, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)


def require_finite(table: pd.DataFrame, name: str) -> None:
    require(np.isfinite(table.filter(["estimate", "lower", "upper"]).to_numpy(float)).all(), f"NaN in {name}")


class Steps:
    """One combination. Each public method is a step, and they share their fits."""

    def __init__(self, parts: tuple[str, ...], folder: Path) -> None:
        self._kind = bm.LTA if "waves" in parts else bm.LCA
        self._settings = {name: value for part in parts for name, value in OPTIONS[part].items()}
        self._model, self._data = self._kind(2, ITEMS, **self._settings), people(2 if "waves" in parts else 1)
        self._design, self._parts, self._folder = DESIGN if "weights" in parts else {}, parts, folder

    def _fitted(self, method: str, **settings: int) -> bm.Fit:
        fit = self._model.fit(self._data, method, **self._design, **RUNNING, **settings)
        tables = {name: titled.table for name, titled in fit.structure_tables(self._data).items()}
        for name, table in (tables | {"shares": fit.shares, "profiles": fit.profiles}).items():
            # An estimate on a boundary has no interval.
            require_finite(table[~table["boundary"]] if "boundary" in table else table, name)
        require(np.isfinite(fit.predict_proba(self._data, progress=False)).all(axis=None), "NaN in the memberships")
        return fit

    @cached_property
    def _maximum(self) -> bm.Fit:
        return self._fitted("em")

    @cached_property
    def _posterior(self) -> bm.Fit:
        return self._fitted("nuts", **SHORT)

    @cached_property
    def _comparison(self) -> bm.Comparison:
        uppers = {"upper_classes": [2]} if "schools" in self._parts else {}
        models = self._kind.grid(2, ITEMS, **self._settings, **uppers)
        return bm.compare(models, self._data, **self._design, **RUNNING, **SHORT)

    @cached_property
    def _invariance(self) -> Invariance:
        groups = None if {"groups", "waves"} & set(self._parts) else "sex"
        return bm.invariance(self._comparison.best, self._data, groups, method="em", **QUIET)

    def _require_near_the_maximum(self, fit: bm.Fit) -> None:
        gaps = (fit.profiles["estimate"] - self._maximum.profiles["estimate"]).abs()
        require(gaps.max() < 0.1, f"a profile is {gaps.max():.2f} from EM's")

    def em(self) -> None:
        require(self._maximum.diagnostics.identified and self._maximum.has_intervals, "unidentified, or no intervals")

    def nuts(self) -> None:
        self._require_near_the_maximum(self._posterior)

    def advi(self) -> None:
        self._require_near_the_maximum(self._fitted("advi", draws=100))

    def build(self) -> None:
        """A built model has no weights, since PyMC's own samplers would not allow for them."""
        model = self._model.build(self._data)
        # Evaluated in Python, since compiling would take a minute for each.
        density = model.compile_logp(mode="FAST_COMPILE")(model.initial_point())
        require(np.isfinite(density), "the log density is not finite")

    def compare(self) -> None:
        result = self._comparison
        require(result.best.model.n_classes == 2 and result.verdict, f"{result.best.label}, verdict {result.verdict}")
        require(np.isfinite(result.table.query("eligible")[["bic", "loo"]]).all(axis=None), "NaN in the table")

    def check(self) -> None:
        """A comparison checks the fit that it recommends."""
        check = self._comparison.check
        require(check and len(check.pairs) and repr(check), "no pairs were checked")

    def invariance(self) -> None:
        require(self._invariance.items["p"].notna().all(), "an item has no test")

    def simulation(self) -> None:
        simulated = bm.simulate.from_fit(self._posterior, like=self._data, seed=1)
        again = self._model.fit(simulated, "em", **RUNNING)
        require(again.criteria["n_params"] == self._maximum.criteria["n_params"], "its refit is another model")

    def saving(self) -> None:
        self._posterior.save(self._folder / "fit.nc")
        loaded = bm.load(self._folder / "fit.nc")
        require(repr(loaded) == repr(self._posterior), "it prints differently")
        pd.testing.assert_frame_equal(*(fit.membership(self._data, **QUIET) for fit in (loaded, self._posterior)))

    def plots(self) -> None:
        """Those that show people. The report draws the others."""
        for draw in (bm.plot.membership, *([bm.plot.schools] if "schools" in self._parts else [])):
            draw(self._posterior, self._data, ax=(figure := Figure()))
            require(all(ax.has_data() for ax in figure.axes), f"{draw.__name__} is empty")

    def report(self) -> None:
        path = bm.report(self._comparison, self._folder / "paper.docx", data=self._data, invariance=self._invariance)
        require(not re.search(r"\b(nan|inf)\b|<NA>", word_text(path), re.IGNORECASE), "NaN in the paper")


STEPS: dict[str, Callable[[Steps], None]] = {name: step for name, step in vars(Steps).items() if name[0] != "_"}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", default=["*"], metavar="NAME", help="combinations, with * for any text")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=list(STEPS))
    settings, n_failed = parser.parse_args(), 0
    chosen = [name for name in COMBINATIONS if any(fnmatchcase(name, pattern) for pattern in settings.only)]
    seconds = dict.fromkeys(settings.steps, 0.0)
    for name in chosen:
        faults = []
        with tempfile.TemporaryDirectory() as folder:
            steps = Steps(COMBINATIONS[name], Path(folder))
            for step in settings.steps:
                start = time.process_time()
                try:
                    STEPS[step](steps)
                except Exception as error:
                    traceback.print_exc()
                    faults.append(f"{step}: {type(error).__name__}: {error}")
                seconds[step] += time.process_time() - start
        n_failed += bool(faults)
        print(f"{name:48} {'; '.join(faults) or 'ok'}", flush=True)
    print("Core-seconds:", ", ".join(f"{step} {spent:.0f}" for step, spent in seconds.items()))
    print(f"{len(chosen) - n_failed} of {len(chosen)} combinations passed.")
    return int(n_failed > 0)


if __name__ == "__main__":
    sys.exit(main())
