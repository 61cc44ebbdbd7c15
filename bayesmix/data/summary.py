"""What was done with the user's table, in counts that reveal no respondent's row."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bayesmix.data.answers import answer_key
from bayesmix.data.codebook import Codebook
from bayesmix.data.frames import Name
from bayesmix.data.identifiers import identifier_notes
from bayesmix.data.marks import is_non_answer
from bayesmix.data.missing import Declared, counted, without_declared
from bayesmix.data.sample import Rows, Sample
from bayesmix.data.weights import RowWeights, WeightSource, source_column
from bayesmix.display import Displayed, Section
from bayesmix.errors import listing


@dataclass(frozen=True, repr=False)
class DataSummary(Displayed):
    """`sources` maps "counts" and "weights", where given, to their column, or to None for bare numbers.

    `repeats` is a warning for the headline if rows share a person's ID, and otherwise empty.
    """

    n_rows: int
    n: int
    n_blank: int
    n_without_covariates: int
    n_missing: int
    sources: dict[str, Name | None]
    notes: list[str]
    repeats: str = ""

    @classmethod
    def describe(
        cls,
        frame: pd.DataFrame,
        codebook: Codebook,
        rows: Rows,
        sample: Sample,
        weights: RowWeights,
        sources: dict[str, WeightSource],
        missing: Declared,
    ) -> Self:
        answered = rows.observed.any(axis=1)
        notes = list(frame.attrs.get("notes", ()))
        notes += _marker_notes(without_declared(frame, missing, notes), codebook)
        id_notes, repeats = identifier_notes(frame, codebook.names, rows.usable & (weights.total > 0))
        notes += [*_non_answer_notes(codebook, sample), *_score_notes(codebook), *id_notes]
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
            repeats=repeats,
        )

    @property
    def sentences(self) -> list[str]:
        lines = [f"N = {self.n:,} people, from {self.n_rows:,} rows.", *filter(None, [self.repeats])]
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


def _non_answer_notes(codebook: Codebook, sample: Sample) -> list[str]:
    people: Counter[str] = Counter()
    for item, codes in zip(codebook.categorical, sample.rows.codes.T):
        for code, label in enumerate(item.categories):
            if isinstance(label, str) and is_non_answer(label):
                people[label] += round(sample.counts[codes == code].sum())
    found = ", ".join(f"{label!r} ({counted(number, 'answer')})" for label, number in people.items())
    return [f"Kept as answers, not as missing: {found}. To leave them out, list them in missing=."] if found else []


def _score_notes(codebook: Codebook) -> list[str]:
    """Say which numbers words were taken for."""
    scored = [(item.categories, item.scores) for item in codebook.categorical]
    scored += [(item.labels, item.scores) for item in codebook.continuous]
    scales = Counter(
        ", ".join(f"{label} = {score:g}" for label, score in zip(labels, scores) if isinstance(label, str))
        for labels, scores in scored
    )
    del scales[""]
    return [f"Scores in {counted(number, 'item')}: {scale}." for scale, number in scales.most_common(3)]


def _marker_notes(frame: pd.DataFrame, codebook: Codebook) -> list[str]:
    """Say which texts in the items were taken to mean no answer."""
    texts = (frame[name].dropna().unique() for name in codebook.names if not pd.api.types.is_numeric_dtype(frame[name]))
    markers = {text.strip() for found in texts for text in np.asarray(found) if answer_key(text) is None} - {""}
    return [f"The text {listing(sorted(markers))} was read as missing."] if markers else []
