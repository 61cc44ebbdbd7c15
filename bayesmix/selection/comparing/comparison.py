"""The result of comparing models."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from bayesmix.data.frames import Table
from bayesmix.display import Displayed, Section
from bayesmix.errors import Attempts, DataError, as_sentence
from bayesmix.models import model_from_dict
from bayesmix.progress import showing_progress
from bayesmix.results import saved
from bayesmix.results.fit import Fit
from bayesmix.results.source import fitted_sample
from bayesmix.selection.checks.check import Check, check_quickly
from bayesmix.selection.choosing.trail import Move, Trail, detours
from bayesmix.selection.classification import Classification, classify_sample
from bayesmix.selection.comparing import export
from bayesmix.selection.comparing.effort import Fits
from bayesmix.selection.comparing.lookup import Key, NoSuchModel, row_of
from bayesmix.selection.comparing.rival import UnfittedRival
from bayesmix.selection.comparing.table import best_rows, had_short_run, with_run_of
from bayesmix.storage import container, schema
from bayesmix.storage.output import PathLike, replacing
from bayesmix.storage.tables import table_from_dict, table_to_dict, tables_from_dict, tables_to_dict
from bayesmix.tasks import single_threaded_blas

_PLAIN_FIELDS = ("replicates", "rule", "verdict", "finding", "choice_reason")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Displayed):
    """Several models fitted to one data set. Saved or pickled, it holds no respondent's row.

    `result[4]` or `result["LCA(4)"]` is the fit with that number of classes or that label. Of several with one number,
    it is `best` if that is among them, and else the one with the lowest BIC.

    Attributes:
        table: a row a model, with every criterion; lower is better.
        fits: the fits in the table's order; None where a model failed. One whose `loo_method` is "short run" is
            sampled in full when it is first taken, and all such when the comparison is saved. A saved or pickled
            comparison also has None for any fit but `best` that has a class of fewer than five people.
        reason: a paragraph on the verdict, why `best` is reported, where the criteria disagree, and any problems.
        check: the predictive checks of `best`; None if they were not run.
        classification: how well `best` separates its classes.
        replicates: the most replicates that a bootstrap test could have, 0 if it was not run.
        rule: how the recommendation was made: "evidence", "bic", "loo" and so on.
        verdict: "classes", "unclear", "continuum" or "one population". None if no fit was eligible, if reaching a
            verdict failed, if a model was changed in PyMC, or if the comparison was saved by version 0.1.
        finding: the verdict in a sentence, with its evidence.
        considered: a row for each model by which the verdict was reached. `score` is the criterion that decided, and
            `score_diff`, `aic_diff` and `abic_diff` are less those of the best model with classes.
        evidence: the percentages that `plot.evidence` draws: of the people, and as the classes and the rival expect.
        plausible: the numbers of classes that the evidence allows, as a range.
        choice_reason: the reason that was given to `choose`.
        trail: the moves that led to the recommendation, each with its `rule`, the `model` that it moved to, if
            any, and its `facts`.
        failures: a sentence for each step that could not be done, such as the verdict or a test. `reason` has them too.
    """

    table: pd.DataFrame
    fits: Sequence[Fit | None]
    reason: str
    check: Check | None
    classification: Classification | None
    replicates: int = 0
    rule: str = "evidence"
    verdict: str | None = None
    finding: str = ""
    considered: pd.DataFrame = field(default_factory=pd.DataFrame)
    plausible: range = range(0)
    choice_reason: str = ""
    trail: Trail = ()
    evidence: pd.DataFrame = field(default_factory=pd.DataFrame)
    without_classes: UnfittedRival | Fit | None = None
    failures: tuple[str, ...] = ()

    # Its keys are no positions, so Python must not iterate by them.
    __iter__ = None

    def __getitem__(self, model: Key) -> Fit:
        at = self._row_of(model)
        if (fit := self.fits[at]) is None:
            cause = saved.TINY_CLASS
            if had_short_run(self.table)[at]:
                cause = f"it had only a short run, or {cause}"
            raise NoSuchModel(f"{self.table.at[at, 'model']} was not saved, because {cause}. Fit it again.")
        return fit

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"fits": self._fits_to_keep(), "without_classes": self.rival}

    def _fits_to_keep(self, sample_rest: bool = True) -> list[Fit | None]:
        fits = self.fits.to_keep(sample_rest) if isinstance(self.fits, Fits) else self.fits
        reported = self._position
        return [None if fit and at != reported and saved.has_tiny_class(fit) else fit for at, fit in enumerate(fits)]

    def _row_of(self, model: Key) -> int:
        entries: Any = self.fits.candidates if isinstance(self.fits, Fits) else self.fits
        return row_of(self.table, [entry and entry.model for entry in entries], model)

    @property
    def rivals(self) -> pd.DataFrame:
        """The rows of `considered` for the models without classes."""
        if self.considered.empty:
            return pd.DataFrame()
        return self.considered.query("n_classes == 1").drop(columns="n_classes").reset_index(drop=True)

    @property
    def rival(self) -> Fit | None:
        """The best model without classes, fitted by EM when first taken. With traits, it has `trait_scores`.

        None without a verdict, or if the user's settings exclude that model.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> result = bm.compare(bm.LCA.grid(3), data, "em", seed=1)
            >>> result.rival.label
            'LCA(1, 1 trait)'
        """
        return self.without_classes.fit if isinstance(self.without_classes, UnfittedRival) else self.without_classes

    @property
    def detours(self) -> tuple[str, ...]:
        """What else bore on the choice.

        Any of "weights", "overlap", "order", "trait", "outliers", "skew", "limits", "variances" and "ties".
        """
        return detours(self.trail)

    @property
    def is_chosen(self) -> bool:
        return "chosen" in self.table

    @property
    def _position(self) -> int | None:
        marks = self.table["chosen" if self.is_chosen else "recommended"]
        return int(marks.argmax()) if marks.any() else None

    @property
    def reported(self) -> Fit | None:
        # Like `best`, where having none is no error.
        return None if self._position is None else self.fits[self._position]

    @property
    def best(self) -> Fit:
        """The fit to report: the recommended one, or after `choose` the chosen one."""
        if self.reported is not None:
            return self.reported
        raise DataError(f"{self.reason} {self.table.at[0, 'model']}: {self.table.at[0, 'problems']}")

    @property
    def choice(self) -> str:
        """The sentences that record what `choose` was given; empty without it."""
        if not self.is_chosen:
            return ""
        chosen, recommended = (self.table.loc[self.table[name], "model"].tolist() for name in ("chosen", "recommended"))
        if not recommended:
            sentence = f"{chosen[0]} was chosen."
        elif chosen == recommended:
            sentence = f"{chosen[0]} was chosen, which is also recommended."
        else:
            sentence = f"{chosen[0]} was chosen, in place of the recommended {recommended[0]}."
        return f"{sentence} The reason: {as_sentence(self.choice_reason)}" if self.choice_reason else sentence

    @property
    def cautions(self) -> list[str]:
        # The sentences of `reason` on the reported fit's problems and misfit.
        return cautions(self.reported, self.check) if self.reported else []

    @property
    def grounds(self) -> str:
        # The rest of `reason`: what the recommendation rests on.
        text = self.reason
        for sentence in filter(None, (self.finding, self.choice, *self.cautions)):
            text = text.replace(sentence, "", 1)
        return re.sub(r"(?<=\.)  +", " ", text).strip()

    def choose(self, model: Key, reason: str = "", *, data: Table | None = None) -> "Comparison":
        """A copy whose `best` is your choice. Its classification, checks, names, tables and report follow that.

        The table stays whole, and marks the row as `chosen` beside the `recommended` one. The model is sampled in
        full if it has not been.

        Args:
            model: a number of classes, a label or a model. Of several with that number, the one that `result[K]` gives.
            reason: why, in a sentence that can stand in a paper's methods.
            data: the fitted table; any other is refused. Only a loaded comparison needs it, to classify and check.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> result = bm.compare(bm.LCA.grid(3), data, "em", seed=1)
            >>> result.choose(2, reason="A slide has carcinoma or not").best.label
            'LCA(2)'
        """
        if not isinstance(reason, str):
            raise TypeError(f"reason must be text, not a {type(reason).__name__}. Give the table as data=.")
        at, table, fits, n_jobs = self._row_of(model), self.table, self.fits, None
        taken = self[model]
        sample = None if data is None else fitted_sample(taken, data)
        if data is not None and self.reported and not taken.data_summary.digest:
            # Without a digest only likelihoods tell, and that of one class is blind to how answers go together.
            fitted_sample(self.reported, data)
        if isinstance(fits, Fits):
            fits = fits.to_report(at)
            n_jobs, problem = fits.n_jobs, fits.candidates[at].problem
            sample = problem.sample if problem else sample
        fit, attempt, check, quality = fits[at], Attempts(), self.check, self.classification
        assert fit is not None
        if at != self._position:
            check = quality = None
        if sample is not None and check is None and fit.has_built_likelihood:
            with single_threaded_blas():
                check = attempt("The predictive checks", check_quickly, fit, sample, n_jobs)
                quality = attempt("The classification tables", classify_sample, fit, sample, n_jobs)
        if fit.draws and fit.criteria["loo"] != table.at[at, "loo"]:
            table = with_run_of(table, at, fit)
        table = table.drop(columns="chosen", errors="ignore")
        table.insert(table.columns.tolist().index("recommended") + 1, "chosen", table.index == at)
        changes: dict[str, Any] = {"check": check, "classification": quality, "choice_reason": " ".join(reason.split())}
        chosen = dataclasses.replace(self, table=table, fits=fits, **changes)
        sentences = [self.finding, chosen.choice, self.grounds, *chosen.cautions, *attempt.failures]
        failures = (*self.failures, *attempt.failures)
        chosen = dataclasses.replace(chosen, reason=" ".join(filter(None, sentences)), failures=failures)
        labels = self.reported and self.reported.labels
        return chosen.labelled(labels) if labels else chosen

    @property
    def picks(self) -> pd.Series:
        """The model that each criterion chooses, among the fits that may be recommended."""
        rows = best_rows(self.table)
        return pd.Series({name: self.table.at[row, "model"] for name, row in rows.items()}, name="model", dtype="str")

    def named(self, names: Sequence[str] | Mapping[Any, Any] | Fit) -> "Comparison":
        """A copy in which the classes of `best` carry these names.

        Args:
            names: in any form that `Fit.named` takes.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> result = bm.compare(bm.LCA.grid(3), data, "em", seed=1)
            >>> result.named(["Carcinoma", "Clear", "Disputed"]).best.classes.tolist()
            ['Carcinoma', 'Clear', 'Disputed']
        """
        return self._with_best(self.best.named(names))

    def labelled(self, labels: Mapping[Any, str]) -> "Comparison":
        """A copy whose journal tables, reports and figures show these texts in place of the columns' names.

        Args:
            labels: a text for any columns: items, covariates, outcomes or groups.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> result = bm.compare(bm.LCA.grid(3), data, "em", seed=1)
            >>> result.labelled({"A": "First pathologist"}).best.labels
            {'A': 'First pathologist'}
        """
        return self._with_best(self.best.labelled(labels))

    def _with_best(self, best: Fit) -> "Comparison":
        at, fits = self._position or 0, self.fits
        fits = fits.with_fit(at, best) if isinstance(fits, Fits) else [*fits[:at], best, *fits[at + 1 :]]
        quality = self.classification and self.classification.relabelled(best.classes)
        table, reason = self.table.copy(), self.reason
        for old, new in zip(self.best.diagnostics.problems, best.diagnostics.problems):
            table.at[at, "problems"], reason = str(table.at[at, "problems"]).replace(old, new), reason.replace(old, new)
        return dataclasses.replace(self, table=table, fits=fits, reason=reason, classification=quality)

    def to_csv(self, path: PathLike | None = None) -> str:
        """The whole table, unrounded; `best_by` lists the criteria that choose each row.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> result = bm.compare(bm.LCA.grid(3), data, "em", seed=1)
            >>> result.to_csv("comparison.csv")[:15]
            'model,n_classes'
        """
        from bayesmix.storage.spreadsheets import csv_text, write

        if path is not None:
            write(export.with_marks(self.table), path)
        return csv_text(export.with_marks(self.table))

    def to_markdown(self, path: PathLike | None = None) -> str:
        """The main columns, with each criterion's best value in bold.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> result = bm.compare(bm.LCA.grid(3), data, "em", seed=1)
            >>> result.to_markdown()[:27]
            '| Model | Parameters | LL |'
        """
        return _written(export.enumeration(self.table).to_markdown(), path)

    def to_latex(self, path: PathLike | None = None) -> str:
        """The main columns as a `tabular`, with each criterion's best value in bold, and under it any note.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> result = bm.compare(bm.LCA.grid(3), data, "em", seed=1)
            >>> text = result.to_latex("comparison.tex")
        """
        return _written(export.enumeration(self.table).to_latex(), path)

    def save(self, path: PathLike, *, sample_rest: bool = True) -> None:
        """Write one netCDF file with every fit, which `bayesmix.load` reads back.

        A fit with a class of fewer than five people would give away their answers. Only its row of the table is saved,
        and if it is `best`, saving is refused. A model that had only a short run is judged by that.

        Args:
            path: the file to write.
            sample_rest: first sample the models that had only a short run, which can take a few times as long as the
                comparison did. If false, only their rows of the table are saved.

        Example:
            >>> data = bm.datasets.load("carcinoma")
            >>> result = bm.compare(bm.LCA.grid(3), data, "em", seed=1)
            >>> result.save("result.nc")
        """
        with showing_progress(isinstance(self.fits, Fits) and self.fits.progress):
            self._write(path, sample_rest)

    def _write(self, path: PathLike, sample_rest: bool) -> None:
        groups: container.Groups = {}
        for position, fit in enumerate(self._fits_to_keep(sample_rest)):
            if fit:
                groups |= saved.to_groups(fit, f"fit_{position}")
        if self.rival:
            groups |= saved.to_groups(self.rival, "rival")
        description = {
            "table": table_to_dict(self.table),
            "reason": self.reason,
            "check": self.check and tables_to_dict(self.check, schema.CHECK),
            "classification": self.classification and tables_to_dict(self.classification, schema.CLASSIFICATION),
            **{name: getattr(self, name) for name in _PLAIN_FIELDS},
            "considered": table_to_dict(self.considered),
            "evidence": table_to_dict(self.evidence),
            "plausible": [self.plausible.start, self.plausible.stop],
            "trail": [schema.pick(move, schema.MOVE) for move in self.trail],
            "failures": list(self.failures),
            "saved_fits": [at for at in range(len(self.fits)) if f"fit_{at}" in groups],
        }
        container.write(path, "comparison", groups, description)

    @classmethod
    def from_tree(cls, tree: Any) -> "Comparison":
        parts = schema.checked(container.description(tree), schema.COMPARISON)
        table = table_from_dict(parts["table"])
        groups = (tree[f"fit_{at}"] if at in parts["saved_fits"] else None for at in range(len(table)))
        return cls(
            table,
            [None if group is None else Fit(**saved.from_group(group, model_from_dict)) for group in groups],
            parts["reason"],
            parts["check"] and Check(**tables_from_dict(parts["check"])),
            parts["classification"] and Classification(**tables_from_dict(parts["classification"])),
            **{name: parts[name] for name in _PLAIN_FIELDS},
            considered=table_from_dict(parts["considered"]),
            evidence=table_from_dict(parts["evidence"]),
            without_classes=Fit(**saved.from_group(tree["rival"], model_from_dict)) if "rival" in tree else None,
            plausible=range(*parts["plausible"]),
            trail=tuple(Move(**move) for move in parts["trail"]),
            failures=tuple(parts["failures"]),
        )

    def sections(self) -> list[Section]:
        shown = export.for_a_terminal(self.table)
        failures = self.table[self.table["flags"] == "failed"]
        notes = [
            "* marks each criterion's choice.",
            *shown.notes,
            *(failures["model"] + ": " + failures["problems"]),
        ]
        reason = self.reason.removeprefix(self.finding).strip()
        if "outliers" in self.detours:
            reason += " The fit's outliers(data) says which they are."
        sections: list[Section] = [shown.to_frame("*"), "\n".join(notes), reason]
        return [self.finding, *sections] if self.finding else sections


def cautions(fit: Fit, check: Check | None) -> list[str]:
    return [*fit.diagnostics.problems, *(check.problems + check.left_out if check else ())]


def _written(text: str, path: PathLike | None) -> str:
    if path is not None:
        with replacing(path) as scratch:
            scratch.write_text(text, encoding="utf-8")
    return text
