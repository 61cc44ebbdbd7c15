"""The result of comparing models."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from bayesmix.data.output import PathLike, replacing
from bayesmix.display import Displayed, Section
from bayesmix.errors import DataError
from bayesmix.models import model_from_dict
from bayesmix.results import saved
from bayesmix.results.fit import Fit
from bayesmix.selection import export
from bayesmix.selection.checks import Check
from bayesmix.selection.classification import Classification
from bayesmix.selection.effort import Fits
from bayesmix.selection.table import best_rows
from bayesmix.storage import container, schema
from bayesmix.storage.tables import table_from_dict, table_to_dict, tables_from_dict, tables_to_dict


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Displayed):
    """Several models fitted to one data set. Saved, it holds no respondent's row.

    Attributes:
        table: a row a model, with every criterion; lower is better.
        fits: the fits in the table's order; None where a model failed. One whose `loo_method` is "short run" is
            sampled in full when it is first taken, and all such when the comparison is saved.
        reason: a paragraph on the verdict, why `best` is recommended, and where the criteria disagree.
        check: the predictive checks of `best`; None if they could not be run.
        classification: how well `best` separates its classes.
        replicates: the bootstrap test's replicates, 0 if it was not run.
        rule: how `best` was chosen, "step-up" or "bic".
        verdict: "classes", "unclear", "continuum" or "one population". None if no fit was eligible, or if the
            comparison was saved by version 0.1.
        finding: the verdict in a sentence, with its evidence.
        rivals: a row for each model without classes; `aic_diff` and `abic_diff` are less those of the classes.
        plausible: the numbers of classes that the evidence allows, as a range.
    """

    table: pd.DataFrame
    fits: Sequence[Fit | None]
    reason: str
    check: Check | None
    classification: Classification | None
    replicates: int = 0
    rule: str = "step-up"
    verdict: str | None = None
    finding: str = ""
    rivals: pd.DataFrame = field(default_factory=pd.DataFrame)
    plausible: range = range(0)

    @property
    def recommended(self) -> Fit | None:
        # Like `best`, where having none is no error.
        return self.fits[int(self.table["recommended"].argmax())] if self.table["recommended"].any() else None

    @property
    def explanation(self) -> str:
        return self.reason.removeprefix(self.finding).strip()

    @property
    def best(self) -> Fit:
        """The recommended fit."""
        if self.recommended is not None:
            return self.recommended
        raise DataError(f"{self.reason} {self.table.at[0, 'model']}: {self.table.at[0, 'problems']}")

    @property
    def picks(self) -> pd.Series:
        """The model that each criterion chooses, among the fits that may be recommended."""
        rows = best_rows(self.table)
        return pd.Series({name: self.table.at[row, "model"] for name, row in rows.items()}, name="model", dtype="str")

    def named(self, names: Sequence[str] | Mapping[Any, Any] | Fit) -> "Comparison":
        """A copy in which the recommended fit's classes carry these names, in any form that `Fit.named` takes."""
        best, at = self.best.named(names), int(self.table["recommended"].argmax())
        fits = (
            self.fits.with_fit(at, best)
            if isinstance(self.fits, Fits)
            else [*self.fits[:at], best, *self.fits[at + 1 :]]
        )
        return dataclasses.replace(
            self,
            fits=fits,
            classification=self.classification and self.classification.relabelled(best.classes),
        )

    def to_csv(self, path: PathLike | None = None) -> str:
        """The whole table, unrounded; `best_by` lists the criteria that choose each row."""
        from bayesmix.data.spreadsheets import csv_text, write

        if path is not None:
            write(export.with_marks(self.table), path)
        return csv_text(export.with_marks(self.table))

    def to_markdown(self, path: PathLike | None = None) -> str:
        """The main columns, with each criterion's best value in bold."""
        return _written(export.as_markdown(self.table), path)

    def to_latex(self, path: PathLike | None = None) -> str:
        """The main columns as a `tabular`, with each criterion's best value in bold."""
        return _written(export.as_latex(self.table), path)

    def save(self, path: PathLike) -> None:
        """Write one netCDF file with every fit, which `bayesmix.load` reads back."""
        groups: container.Groups = {}
        for position, fit in enumerate(self.fits):
            groups |= saved.to_groups(fit, f"fit_{position}") if fit else {}
        description = {
            "table": table_to_dict(self.table),
            "reason": self.reason,
            "check": self.check and tables_to_dict(self.check, schema.CHECK),
            "classification": self.classification and tables_to_dict(self.classification, schema.CLASSIFICATION),
            **{name: getattr(self, name) for name in ("replicates", "rule", "verdict", "finding")},
            "rivals": table_to_dict(self.rivals),
            "plausible": [self.plausible.start, self.plausible.stop],
        }
        container.write(path, "comparison", groups, description)

    @classmethod
    def from_tree(cls, tree: Any) -> "Comparison":
        parts = schema.checked(container.description(tree), schema.COMPARISON)
        table = table_from_dict(parts["table"])
        groups = (None if failed else tree[f"fit_{at}"] for at, failed in enumerate(table["flags"] == "failed"))
        return cls(
            table,
            [None if group is None else Fit(**saved.from_group(group, model_from_dict)) for group in groups],
            parts["reason"],
            parts["check"] and Check(**tables_from_dict(parts["check"])),
            parts["classification"] and Classification(**tables_from_dict(parts["classification"])),
            **{name: parts[name] for name in ("replicates", "rule", "verdict", "finding")},
            rivals=table_from_dict(parts["rivals"]),
            plausible=range(*parts["plausible"]),
        )

    def sections(self) -> list[Section]:
        shown = export.readable(self.table, lambda cell: f"*{cell}", leave_out=export.LESS_READ)
        failures = self.table[self.table["flags"] == "failed"]
        notes = [
            "* marks each criterion's choice.",
            *export.footnotes(self.table),
            *(failures["model"] + ": " + failures["problems"]),
        ]
        return [
            *[self.finding] * bool(self.finding),
            shown,
            "\n".join(notes),
            self.explanation,
        ]


def _written(text: str, path: PathLike | None) -> str:
    if path is not None:
        with replacing(path) as scratch:
            scratch.write_text(text, encoding="utf-8")
    return text
