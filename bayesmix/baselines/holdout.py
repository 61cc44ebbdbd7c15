"""Whether a solution is found again in a sample that had no part in it."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from bayesmix.baselines.rand_index import adjusted_rand, cross_counts
from bayesmix.data.frames import Table, as_frame
from bayesmix.display import Displayed, Section, bullets
from bayesmix.errors import DataError, class_warning, some_classes
from bayesmix.fitting.pipeline import estimate
from bayesmix.models import Model
from bayesmix.progress import showing_progress
from bayesmix.results import tables
from bayesmix.results.fit import Fit
from bayesmix.results.names import one_to_one
from bayesmix.results.rows import sources_of
from bayesmix.results.scoring import modal_codes
from bayesmix.results.source import require_fit

_SAMPLES = ("main", "hold-out")
# The nominal chance of a warning where both samples are of one population. Wald tests are liberal in small ones.
_FALSE_ALARM = 0.02


@dataclass(frozen=True, eq=False, repr=False)
class Holdout(Displayed):
    """A fit beside the same model's fit to a hold-out sample. It holds no respondent's row.

    In its tables, a class of the hold-out sample has the label of the class that it is matched with.

    Attributes:
        fit: the main sample's.
        refit: the hold-out sample's, whose classes have their own order.
        partners: for each class of `fit`, the position from 0 of its match in `refit`.
        same_class: the share of the hold-out sample whom the two fits assign to matched classes.
        ari: the adjusted Rand index of those two assignments: 1 if they are the same, and about 0 by chance.
    """

    fit: Fit
    refit: Fit
    partners: tuple[int, ...]
    same_class: float
    ari: float

    @property
    def shares(self) -> pd.DataFrame:
        """A long table: sample, class, estimate, sd, lower, upper."""
        return self.side_by_side(lambda fit: fit.shares.reset_index())

    @property
    def profiles(self) -> pd.DataFrame:
        """Both fits' `profiles`, after a column `sample`."""
        return self.side_by_side(lambda fit: fit.profiles)

    @property
    def slopes(self) -> pd.DataFrame:
        """For `Growth` and `Regression`: both fits' `slopes`, after a column `sample`."""
        return self.side_by_side(lambda fit: fit.slopes)

    @property
    def problems(self) -> list[str]:
        """Where the two solutions differ by more than chance, and the hold-out fit's own problems."""
        found: list[str] = [
            class_warning("In the hold-out sample: ", problem, classes=self._matched_labels)
            for problem in self.refit.diagnostics.problems
        ]
        subject = "slopes" if self.fit.mixture.curves else "profile"
        for name, table in (("share", self.shares), (subject, self._described)):
            if differing := self.fit.classes.get_indexer(_differing(table)).tolist():
                start = f"The two samples differ by more than chance in the {name} of "
                found.append(class_warning(start, some_classes(differing), ".", classes=self.fit.classes))
        return found

    @property
    def _described(self) -> pd.DataFrame:
        if self.fit.mixture.curves:
            return self.slopes
        return self.fit.without_complements(self.side_by_side(lambda fit: fit.profiles_by_copy))

    @property
    def finding(self) -> str:
        """The agreement, in a sentence."""
        classified = self.fit.mixture.structure.row_noun
        return self.fit.noun(
            f"The two solutions give the same class to {self.same_class:.1%} of the {classified} in the hold-out "
            f"sample (N = {self.refit.data_summary.n:,}; adjusted Rand index {self.ari:.2f})."
        )

    @property
    def _matched_labels(self) -> pd.Index:
        return self.fit.classes[np.argsort(self.partners)]

    def side_by_side(self, table_of: Callable[[Fit], pd.DataFrame]) -> pd.DataFrame:
        # Both samples get the same rows in the same order, with NaN for an answer that one of them lacks.
        main, other = table_of(self.fit), table_of(self.refit)
        other = other.assign(**{"class": other["class"].map(dict(zip(self.refit.classes, self._matched_labels)))})
        keys = list(main.loc[:, :"estimate"])[:-1]
        rows = pd.concat([main[keys], other[keys]]).drop_duplicates()
        parts = {name: rows.merge(table, "left", keys) for name, table in zip(_SAMPLES, (main, other))}
        both = pd.concat(parts, names=["sample"]).reset_index("sample").reset_index(drop=True)
        return both.assign(boundary=both["boundary"].eq(True)) if "boundary" in both else both

    def sections(self) -> list[Section]:
        if self.fit.mixture.curves:
            title, described = "Slopes", tables.wide(self._described, "sample", False)
        else:
            profiles = self._described
            title, described = "Profiles", tables.wide(profiles, "sample", self.fit.are_answers(profiles))
        shares = tables.wide(self.shares, "sample")
        return [self.finding, "Class shares", shares, title, described, *filter(None, [bullets(self.problems)])]


def holdout(fit: Fit, data: Table, *, n_jobs: int | None = None, progress: bool = True) -> Holdout:
    """Fit the same model to other people, match its classes one to one with the fit's, and see how far they agree.

    Both fits classify the hold-out sample, and classes are matched by how alike those probabilities are.

    Args:
        fit: gives the model, the method, the seed, the level, and the columns of any weights and design.
        data: the hold-out sample, with the same columns. It must have had no part in choosing or fitting the model.
        n_jobs: cores to use; all if None.
        progress: show progress on standard error.

    Example:
        >>> data = bm.datasets.load("carcinoma")
        >>> fit = bm.LCA(2).fit(data.iloc[::2], "em", seed=1)
        >>> round(bm.holdout(fit, data.iloc[1::2]).same_class, 1)
        1.0
    """
    require_fit("holdout", fit)
    assert isinstance(fit.model, Model)
    if fit.is_changed:
        raise ValueError("A model changed in PyMC cannot be fitted again here. Fit your own to the hold-out sample.")
    if len(fit.classes) == 1:
        raise ValueError("A one-class model has no classes to find again. Use a fit with two or more.")
    frame, summary = as_frame(data), fit.data_summary
    with showing_progress(progress):
        by_main = fit.predict_proba(frame, n_jobs=n_jobs, progress=progress).to_numpy()
        problem = fit.model.changed(rows=summary.rows).prepare(frame, **sources_of(summary))
        if problem.summary.digest == summary.digest:
            raise DataError(f"This is the table that {fit.label} was fitted to. A hold-out sample is another.")
        settings = dataclasses.replace(fit.settings, effort=0)
        refit = estimate(problem, settings, n_jobs=n_jobs, progress=progress)[0].at_level(fit.level)
        by_refit = refit.predict_proba(frame, n_jobs=n_jobs, progress=progress).to_numpy()
    weights = refit.encode(frame)[1].total
    likeness = _likeness(by_main, by_refit, weights)
    partners = tuple(int(partner) for _, partner in one_to_one(-likeness))
    counts = cross_counts(modal_codes(by_main), modal_codes(by_refit), weights, likeness.shape)
    return Holdout(fit, refit, partners, float(counts[:, partners].trace() / counts.sum()), adjusted_rand(counts))


def _differing(table: pd.DataFrame) -> np.ndarray:
    """The classes with an estimate that differs between the samples, by Wald tests with Bonferroni's correction."""
    main, other = (table[table["sample"] == name].reset_index() for name in _SAMPLES)
    # Shares and profiles each get half, and each test has two tails.
    limit = -special.ndtri(_FALSE_ALARM / 4 / len(main))
    is_far = (main["estimate"] - other["estimate"]).abs() > limit * np.hypot(main["sd"], other["sd"]) + 1e-9
    return main.loc[is_far, "class"].unique()


def _likeness(by_main: np.ndarray, by_refit: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Classes x classes: the cosine of two classes' probabilities, which treats small and large classes alike."""
    first, second = (np.nan_to_num(chances) * np.sqrt(weights)[:, None] for chances in (by_main, by_refit))
    return first.T @ second / (np.outer(np.linalg.norm(first, axis=0), np.linalg.norm(second, axis=0)) + 1e-300)
