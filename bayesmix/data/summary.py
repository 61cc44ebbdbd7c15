"""What was done with the user's table, in counts that reveal no respondent's row."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bayesmix.data.answers import answer_key
from bayesmix.data.codebook import Codebook
from bayesmix.data.frames import Name
from bayesmix.data.sample import Rows, Sample
from bayesmix.data.weights import RowWeights, WeightSource, source_column
from bayesmix.display import Displayed, Section
from bayesmix.errors import listing


@dataclass(frozen=True, repr=False)
class DataSummary(Displayed):
    """`sources` maps "counts" and "weights", where given, to their column, or to None for bare numbers."""

    n_rows: int
    n: int
    n_blank: int
    n_without_covariates: int
    n_missing: int
    sources: dict[str, Name | None]
    notes: list[str]

    @classmethod
    def describe(
        cls,
        frame: pd.DataFrame,
        codebook: Codebook,
        rows: Rows,
        sample: Sample,
        weights: RowWeights,
        sources: dict[str, WeightSource],
    ) -> Self:
        answered = rows.observed.any(axis=1)
        notes = [*frame.attrs.get("notes", ()), *_marker_notes(frame, codebook)]
        if weightless := int((weights.total == 0).sum()):
            notes.append(f"{weightless:,} rows have a count or weight of zero and do not enter the fit.")
        if sample.is_weighted:
            notes.append(f"Sampling weights have a design effect of {sample.design_effect:.2f}.")
        return cls(
            n_rows=len(frame),
            n=sample.n,
            n_blank=int((~answered & (weights.total > 0)).sum()),
            n_without_covariates=int((answered & ~rows.usable & (weights.total > 0)).sum()),
            n_missing=round((~sample.rows.observed).sum(axis=1) @ sample.counts),
            sources={role: _recoverable(frame, role, source) for role, source in sources.items() if source is not None},
            notes=notes,
        )

    @property
    def sentences(self) -> list[str]:
        lines = [f"N = {self.n:,} people, from {self.n_rows:,} rows."]
        if self.n_missing:
            lines.append(f"{self.n_missing:,} missing answers are marginalised.")
        if self.n_blank:
            lines.append(f"{self.n_blank:,} rows have no answer: they get no class and are not counted in N.")
        if self.n_without_covariates:
            lines.append(f"{self.n_without_covariates:,} rows lack a covariate: they get no class and are not in N.")
        return lines + self.notes

    def sections(self) -> list[Section]:
        return [" ".join(self.sentences)]


def _recoverable(frame: pd.DataFrame, role: str, source: WeightSource) -> Name | None:
    """The column from which later analyses can read these counts or weights. Counts may not be rescaled."""
    name = source_column(frame, source)
    rescaled = (
        role == "counts" and name is not None and name is not source and frame[name].sum() != np.asarray(source).sum()
    )
    return None if rescaled else name


def _marker_notes(frame: pd.DataFrame, codebook: Codebook) -> list[str]:
    """Say which texts in the items were taken to mean no answer."""
    texts = (frame[name].dropna().unique() for name in codebook.names if not pd.api.types.is_numeric_dtype(frame[name]))
    markers = {text.strip() for found in texts for text in np.asarray(found) if answer_key(text) is None} - {""}
    return [f"The text {listing(sorted(markers))} was read as missing."] if markers else []
