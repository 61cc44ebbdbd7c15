"""What was done with the user's table, in counts that reveal no respondent's row."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from bayesmix.data.codebook import Codebook
from bayesmix.data.coding.answers import answer_key
from bayesmix.data.coding.identifiers import identifier_notes
from bayesmix.data.coding.marks import is_non_answer
from bayesmix.data.coding.missing import Declared, without_declared
from bayesmix.data.coding.questions import questions_of
from bayesmix.data.doubts import doubts
from bayesmix.data.frames import Name
from bayesmix.data.people.description import ItemFigures, describe_items
from bayesmix.data.people.digest import digest_of
from bayesmix.data.people.noun import Noun
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.data.people.weights import RowWeights, WeightSource, source_column
from bayesmix.display import Displayed, Section
from bayesmix.errors import counted, in_words, listing


@dataclass(frozen=True, repr=False)
class DataSummary(Displayed):
    """`sources` maps "counts", "weights", "strata" and "psu", where given, to their column; bare numbers to None.

    `repeats` is a warning for the headline if rows share a person's ID, and otherwise empty. `labels` has the
    texts that stand for columns in tables and figures. `digest` is the same for fits to the same people and answers;
    a fit that was saved in format version 1 or 2 has None. `rows` has the singular and the plural of what results
    call those in the rows, or None for people. `items` describes the answers.
    """

    n_rows: int
    n: int
    n_blank: int
    n_without_covariates: int
    n_missing: int
    sources: dict[str, Name | None]
    notes: list[str]
    repeats: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    digest: str | None = None
    # Groups x waves: the people with any answer then. None in a fit that was saved in format version 1 or 2.
    n_answering: list[list[int]] | None = None
    rows: Sequence[str] | None = None
    items: Sequence[ItemFigures] = ()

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
        words: Sequence[str] | None,
    ) -> Self:
        notes = list(frame.attrs.get("notes", ()))
        notes += _marker_notes(without_declared(frame, missing, notes), codebook)
        # Each person is counted by their first row.
        answered, usable, placed, has_weight = (
            by_row[:: rows.n_waves] for by_row in (rows.answered, rows.usable, rows.is_placed, weights.total > 0)
        )
        id_notes, repeats = _id_notes(frame, codebook, usable & has_weight, sources)
        notes += [*_non_answer_notes(codebook, sample.by_visit), *_score_notes(codebook), *id_notes]
        notes += doubts(frame, codebook, sample)
        notes += _structure_notes(codebook, sample, int((answered & ~placed & has_weight).sum()))
        if weightless := int((~has_weight).sum()):
            notes.append(f"A count or weight of zero leaves {counted(weightless, 'row')} out of the fit.")
        notes += _design_notes(sample)
        n_blank = int((~answered & has_weight).sum())
        n_without_covariates = int((answered & placed & ~usable & has_weight).sum())
        if codebook.waves:
            notes += codebook.waves.stack(frame).notes(codebook.variables)
        labels = questions_of(frame, codebook.whole.names, codebook.columns_read)
        if visits := codebook.visits:
            notes.append(_visits_note(sample))
            if visits.stem:
                labels[str(visits.columns[0])] = visits.stem
        if (arrangement := codebook.waves or visits) and arrangement.person is not None:
            # The usual sentences speak of rows, of which each person has several here.
            causes = ("no answer", "a covariate missing at every wave")
            if visits:
                causes = ("no answer at any visit", "a covariate missing")
            left_out = zip((n_blank, n_without_covariates), causes)
            notes += [f"N leaves out {_people(n)} with {cause}." for n, cause in left_out if n]
            n_blank = n_without_covariates = 0
        noun = Noun(words).sparing(codebook, frame.attrs.get("notes"))
        return cls(
            n_rows=len(frame),
            n=sample.n,
            n_blank=n_blank,
            n_without_covariates=n_without_covariates,
            n_missing=round((~sample.rows.observed).sum(axis=1) @ sample.counts),
            sources={role: _recoverable(frame, role, source) for role, source in sources.items() if source is not None},
            notes=list(map(noun, notes)),
            repeats=noun(repeats),
            labels=labels,
            digest=digest_of(frame, codebook, rows, weights.among(rows.usable)),
            n_answering=_answering(sample).tolist(),
            rows=list(words) if words else None,
            items=list(describe_items(codebook, sample)),
        )

    @property
    def sentences(self) -> list[str]:
        lines = [Noun(self.rows)(f"N = {self.n:,} people, from {self.n_rows:,} rows."), *filter(None, [self.repeats])]
        if self.n_missing:
            lines.append(
                f"{counted(self.n_missing, 'missing answer')} {'is' if self.n_missing == 1 else 'are'} marginalised."
            )
        if self.n_blank:
            lines.append(
                f"With no answer, and so without a class and not counted in N: {counted(self.n_blank, 'row')}."
            )
        if self.n_without_covariates:
            lines.append(
                f"Lacking a covariate, so without a class and not in N: {counted(self.n_without_covariates, 'row')}."
            )
        return lines + self.notes

    def sections(self) -> list[Section]:
        return [" ".join(self.sentences)]


def _people(n: int) -> str:
    return "1 person" if n == 1 else f"{n:,} people"


def _span(counts: np.ndarray) -> str:
    """Such as "3 to 12", or "5" if all are the same."""
    return " to ".join(f"{count:,}" for count in np.unique([counts.min(), counts.max()]))


def _visits_note(sample: Sample) -> str:
    n_seen = sample.rows.by_visit.observed.reshape(len(sample), -1).sum(axis=1)
    once = " Whoever was seen once stays in." if n_seen.min() == 1 else ""
    return f"They have answers at {round(sample.counts @ n_seen):,} visits, {_span(n_seen)} each.{once}"


def _answering(sample: Sample) -> np.ndarray:
    rows = sample.rows
    group, wave = rows.group.sum(axis=1), rows.wave.sum(axis=1)
    counts = np.zeros((group.max() + 1, rows.n_waves), int)
    np.add.at(counts, (group, wave), (sample.counts * rows.observed.any(axis=1)).astype(int))
    return counts


def _recoverable(frame: pd.DataFrame, role: str, source: WeightSource) -> Name | None:
    """The column from which later analyses can read these counts or weights. Counts may not be rescaled."""
    name = source_column(frame, source)
    rescaled = (
        role == "counts" and name is not None and name is not source and frame[name].sum() != np.asarray(source).sum()
    )
    return None if rescaled else name


def _id_notes(
    frame: pd.DataFrame, codebook: Codebook, used: np.ndarray, sources: dict[str, WeightSource]
) -> tuple[list[str], str]:
    """Repeated IDs are no fault where the model or the design allows for them."""
    if (arrangement := codebook.waves or codebook.visits) and arrangement.person is not None:
        return [], ""
    later_answers = codebook.answer_columns[len(codebook.whole.names) :]
    roles = [*codebook.placing_columns, *later_answers, sources.get("strata"), sources.get("psu")]
    groups = frame[codebook.groups.name] if codebook.groups else None
    notes, repeats = identifier_notes(frame.loc[:, ~frame.columns.isin(roles)], codebook.names, used, groups)
    # People are often numbered anew in each school.
    return notes, "" if codebook.nested_in is not None or sources.get("psu") is not None else repeats


def _structure_notes(codebook: Codebook, sample: Sample, n_unplaced: int) -> list[str]:
    rows, people, notes = sample.rows, sample.persons, []
    if groups := codebook.groups:
        counts = np.bincount(people.rows.group[:, 0], people.counts)
        sizes = ", ".join(f"{label} ({size:,.0f})" for label, size in zip(groups.labels, counts))
        notes.append(f"The groups in column {groups.name!r} are {sizes}.")
    if rows.are_nested:
        counts = np.diff(rows.edges) // rows.n_waves
        notes.append(f"They are nested in {len(counts):,} units of {codebook.nested_in!r}, of {_span(counts)} people.")
    if n_unplaced:
        names = in_words(map(repr, codebook.placing_columns), "or")
        notes.append(f"Column {names} is missing in {counted(n_unplaced, 'row')}: they get no class and are not in N.")
    if codebook.waves:
        seen = rows.observed.reshape(-1, rows.n_waves, len(codebook.names))
        present = _answering(sample).sum(axis=0)
        by_wave = ", ".join(f"{size:,.0f} at wave {label}" for label, size in zip(codebook.waves.labels, present))
        if (present < sample.n).any():
            notes.append(f"Answers come from {by_wave}. Whoever misses a wave stays in.")
        else:
            notes.append(f"Everyone answered at each of the {rows.n_waves} waves.")
        for label, answered in zip(codebook.waves.labels, seen.any(axis=0)):
            if unasked := [item for item, is_answered in zip(codebook.names, answered) if not is_answered]:
                notes.append(f"The waves have different items: nobody answered {listing(unasked)} at wave {label}.")
    return notes


def _design_notes(sample: Sample) -> list[str]:
    notes = []
    if sample.is_weighted:
        notes.append(f"Sampling weights have a design effect of {sample.design_effect / sample.cluster_effect:.2f}.")
    if sample.row_weights and sample.row_weights.survey:
        notes += sample.row_weights.survey.notes
    if sample.cluster_effect >= 1.005:
        notes.append(f"Clustering inflates the associations between items by a factor of {sample.cluster_effect:.2f}.")
    return notes


def _non_answer_notes(codebook: Codebook, sample: Sample) -> list[str]:
    people: Counter[str] = Counter()
    for item, codes in zip(codebook.categorical, sample.rows.codes.T):
        for code, label in enumerate(item.categories):
            if isinstance(label, str) and is_non_answer(label):
                people[label] += round(sample.counts[codes == code].sum())
    found = ", ".join(f"{label!r} ({counted(number, 'answer')})" for label, number in people.items())
    return [f"Kept as answers, not as missing: {found}. To leave them out, declare them missing."] if found else []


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
    names = codebook.answer_columns
    texts = (frame[name].dropna().unique() for name in names if not pd.api.types.is_numeric_dtype(frame[name]))
    markers = {text.strip() for found in texts for text in np.asarray(found) if answer_key(text) is None} - {""}
    return [f"The text {listing(sorted(markers))} was read as missing."] if markers else []
