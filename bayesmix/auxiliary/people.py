"""Who enters an analysis, with what weight, and where their classes come from."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmix.data.coding.answers import Label, factorize_answers
from bayesmix.data.coding.battery import refuse_codes_in_variables
from bayesmix.data.coding.missing import as_labels, codes_of
from bayesmix.data.formulas.design import Design, formula_columns
from bayesmix.data.frames import Name, column, units
from bayesmix.data.limits import MAX_CLASSES
from bayesmix.data.people.noun import Noun
from bayesmix.data.people.survey import Survey
from bayesmix.data.people.weights import RowWeights, row_weights
from bayesmix.display import bullets
from bayesmix.errors import DataError, class_warning, listing, some_classes
from bayesmix.results.fit import Fit
from bayesmix.results.rows import columns_by_row
from bayesmix.results.source import Source

INHERITED = "Inherited from the fit: "
_FEW_PEOPLE = 10


@dataclass(frozen=True, eq=False)
class People:
    """The rows of a table that have a class, or that answered an item and so have evidence of one.

    `labels` holds each row's position in `classes` when classes are taken as known. `given` has the weights
    of all rows; `used` marks those that are still in the analysis. `missing` has the codes of the fit's items, and
    `keep` the values that the fit or the caller says are real. For an LTA a row is a person, and `labels` may have a
    column for each wave.
    """

    classes: pd.Index
    labels: np.ndarray | None
    given: RowWeights
    classified: np.ndarray
    used: np.ndarray
    items: tuple[str, ...]
    problems: tuple[str, ...]
    source: Source
    missing: tuple[Label, ...]
    keep: tuple[Any, ...]
    n_waves: int = 1

    @classmethod
    def find(
        cls,
        source: Any,
        frame: pd.DataFrame,
        corrected: bool,
        sources: dict[str, Any],
        keep: Sequence[float],
        wave: int | None = None,
    ) -> Self:
        """`sources` has the keywords of `row_weights`, each None where the fit's own is meant.

        With `wave` (from 0), the classes are an LTA's at that wave.
        """
        labels, problems, missing, kept = None, [], tuple[Label, ...](), as_labels(keep)
        n_waves = 1
        if isinstance(source, Fit):
            codebook, classes = source.mixture.codebook, source.classes
            items, n_waves = codebook.answer_columns, codebook.n_waves
            missing, kept = codes_of(codebook.missing, codebook.answer_columns), (*kept, *source.model.keep)
            if len(classes) == 1:
                raise ValueError("A one-class model has no classes to compare. Use a fit with two or more.")
            problems, origin = _problems_of_fit(source, sources), Source.of_fit(source)
            if corrected:
                source.require_built_likelihood("A correction for classification error")
                rows = source.mixture.measurement.codebook.encode(frame)
                has_evidence = rows.usable if wave is None else rows.usable & rows.unlinked().answered
                classified = has_evidence[wave or 0 :: n_waves]
            else:
                labels, classified = _assigned(source, frame, wave)
            given, classified = _weights_of_fit(source, frame, sources, classified)
        else:
            labels, classes = _hard_labels(source, frame)
            if corrected:
                raise ValueError(
                    "Hard labels say nothing of classification error, so it cannot be corrected. Pass the "
                    'fit of an LCA, LPA or Mixed model, or correction="none" to take the labels as known.'
                )
            given, classified = row_weights(frame, **sources), labels >= 0
            items, origin = list(getattr(source, "feature_names_in_", ())), Source.of_labels(source, classes)
        used = classified & (given.total > 0)
        if not used.any():
            raise DataError("No row has both a class and a positive count and weight.")
        names = tuple(map(str, items))
        return cls(classes, labels, given, classified, used, names, tuple(problems), origin, missing, kept, n_waves)

    def at_each_wave(self, weights: RowWeights) -> RowWeights:
        """The people's weights as those of the rows that a codebook encodes."""
        return weights.take(np.arange(len(self.used)).repeat(self.n_waves))

    def having(self, complete: np.ndarray) -> Self:
        """Without the rows that lack a value, and without any known class that this leaves empty."""
        narrowed = dataclasses.replace(self, used=self.used & complete)
        if self.labels is None or self.labels.ndim > 1:
            return narrowed
        present = np.isin(np.arange(len(self.classes)), self.labels[narrowed.used])
        if present.sum() < 2:
            raise DataError("The rows that can be used are all in one class, so there is nothing to compare.")
        if present.all():
            return narrowed
        rest = "has nobody in this analysis and is" if sum(~present) == 1 else "have nobody in this analysis and are"
        problem = self.warning("", self.classes[~present], f" {rest} left out.")
        return dataclasses.replace(
            narrowed,
            classes=self.classes[present],
            labels=(np.cumsum(present) - 1)[self.labels],
            problems=(*self.problems, problem),
        )

    def refuse_codes(self, frame: pd.DataFrame, names: Iterable[Name]) -> None:
        rows_each = len(frame) // len(self.used)
        weights = self.given.among(self.used).take(np.arange(len(self.used)).repeat(rows_each))
        clusterings = dataclasses.replace(weights, n_waves=rows_each).clusterings
        refuse_codes_in_variables(frame, names, weights.counts, self.keep, self.missing, clusterings=clusterings)

    def with_design(self, formula: str, frame: pd.DataFrame) -> tuple[Design, np.ndarray, Self]:
        """A formula's design, its matrix for the people who have every variable, and those people.

        The table, and so the matrix, may have a row for each person at each wave.
        """
        self.refuse_codes(frame, formula_columns(formula, frame))
        rows_each = len(frame) // len(self.used)
        design = Design.learn(formula, frame, self.given.among(self.used).total.repeat(rows_each), self.keep)
        matrix = design.matrix(frame[self.used.repeat(rows_each)])
        complete = self.used.copy()
        complete[self.used] = ~np.isnan(matrix).reshape(self.used.sum(), -1).any(axis=1)
        return design, matrix[complete[self.used].repeat(rows_each)], self.having(complete)

    @property
    def weights(self) -> RowWeights:
        """Of the used rows only, with sampling weights that average 1."""
        return self.given.among(self.used).take(self.used)

    @property
    def design(self) -> str:
        """A sentence on any strata and PSUs."""
        return f"Errors allow for {self.given.survey.description}." if self.given.survey else ""

    @property
    def indicators(self) -> np.ndarray:
        """Classes x used rows: 1 for the known class."""
        assert self.labels is not None
        return (self.labels[self.used] == np.arange(len(self.classes))[:, None]).astype(float)

    @property
    def tally(self) -> tuple[int, int, int]:
        """The people who are used, who lack a value, and who have no class."""
        counts = self.given.counts * (self.given.sampling > 0)
        used, classified = round(counts[self.used].sum()), round(counts[self.classified].sum())
        return used, classified - used, round(counts.sum()) - classified

    def reused_items(self, names: Iterable[object], role: str) -> list[str]:
        reused = [name for name in names if str(name) in self.items]
        if not reused:
            return []
        return [
            f"The {role} {listing(reused)} is also an item that defines the classes, so they differ on it by "
            "construction and the estimates and tests are not valid. Refit without that item."
        ]

    def warning(self, before: str, named: pd.Index, after: str) -> str:
        """A warning that names these classes, and follows them if they are renamed."""
        subject = some_classes(self.source.classes.get_indexer(named), "class" if before else "Class")
        return class_warning(before, subject, after, classes=self.source.classes)

    def small_classes(self, sizes: np.ndarray) -> list[str]:
        small = self.classes[sizes < _FEW_PEOPLE]
        if small.empty:
            return []
        if self.classes.name == "pattern":
            return [f"Patterns of fewer than {_FEW_PEOPLE} people have rough intervals. Here there are {len(small)}."]
        if len(small) == 1:
            rest = f"has fewer than {_FEW_PEOPLE} people in this analysis, so its"
        else:
            rest = f"have fewer than {_FEW_PEOPLE} people each in this analysis, so their"
        return [self.warning("", small, f" {rest} intervals are rough. Consider fewer classes.")]


def tally_sentence(n: int, n_dropped: int, n_unclassified: int, lacking: str) -> str:
    sentence = f"N = {n:,}."
    if n_dropped:
        sentence += f" Left out for lack of {lacking}: {n_dropped:,}."
    if n_unclassified:
        sentence += f" Without a class: {n_unclassified:,}."
    return sentence


def reworded(problems: list[str], source: object, *texts: object) -> list[str]:
    """With a fit's word for the rows. `texts` are the user's own that the fit does not know of."""
    noun = source.noun.sparing(texts) if isinstance(source, Fit) else Noun()
    return list(map(noun, problems))


def problem_sections(problems: list[str]) -> list[str]:
    return [bullets(problems)] if problems else []


def _assigned(fit: Fit, frame: pd.DataFrame, wave: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Each person's most probable class, at every wave unless one is given, and who has any."""
    labels = fit.classes.get_indexer(fit.predict(frame, progress=False))
    by_wave = labels.reshape(-1, fit.mixture.codebook.n_waves)
    if wave is not None or not fit.mixture.codebook.waves:
        return by_wave[:, wave or 0], by_wave[:, wave or 0] >= 0
    # The likeliest classes, wave by wave, need not make a path that can happen.
    is_open = fit.mixture.structure.rules[-1].open_moves[by_wave[:, :-1], by_wave[:, 1:]]
    return by_wave, (by_wave[:, 0] >= 0) & is_open.all(axis=1)


def _weights_of_fit(
    fit: Fit, frame: pd.DataFrame, sources: dict[str, Any], classified: np.ndarray
) -> tuple[RowWeights, np.ndarray]:
    """Each person's weights, with schools as the PSUs if there are no others; and who is `classified` and has one."""
    chosen, codebook = dict(sources), fit.mixture.codebook
    for role, name in fit.data_summary.sources.items():
        if chosen[role] is None:
            if name is None or name not in frame.columns:
                origin = "bare numbers" if name is None else f"column {name!r}, which these data lack"
                raise DataError(f"This fit's {role} came from {origin}. Pass them again as {role}=.")
            chosen[role] = name
    weights = codebook.weights(frame, row_weights(frame, **chosen)).take(np.arange(len(classified)) * codebook.n_waves)
    if codebook.nested_in is None or chosen["psu"] is not None:
        return weights, classified
    columns = [name for name in (codebook.nested_in, chosen["strata"]) if name is not None]
    table = columns_by_row(codebook, frame, (), columns).iloc[:: codebook.n_waves]
    classified = classified & (units(table, codebook.nested_in)[0] >= 0)
    survey = Survey.read(table, chosen["strata"], codebook.nested_in, weights.counts, classified)
    return dataclasses.replace(weights, survey=survey), classified


def _problems_of_fit(fit: Fit, sources: dict[str, Any]) -> list[str]:
    problems: list[str] = [
        class_warning(INHERITED, problem, classes=fit.classes) for problem in fit.diagnostics.problems
    ]
    if sources["weights"] is not None and "weights" not in fit.data_summary.sources:
        problems.append(
            "The classes were fitted without the sampling weights that this analysis uses. Refit with weights= "
            "so that both describe one population."
        )
    if sources["psu"] is not None and "psu" not in fit.data_summary.sources and fit.mixture.codebook.nested_in is None:
        problems.append("The classes were fitted without the PSUs, which their uncertainty ignores. Refit with psu=.")
    return problems


def _hard_labels(source: Any, frame: pd.DataFrame) -> tuple[np.ndarray, pd.Index]:
    """Each row's position among the distinct labels (-1 for none), and those labels."""
    if isinstance(source, str | int):
        values = column(frame, source)
    elif isinstance(source, pd.Series):
        if not source.index.equals(frame.index):
            raise DataError("The labels have another index than the data. Put them in a column and name it.")
        values = source
    elif hasattr(source, "predict"):
        values = pd.Series(source.predict(frame))
    elif not pd.api.types.is_list_like(source):
        raise TypeError(
            f"The classes must come from a fit, a fitted clusterer, a column's name or one label a row, not "
            f"from this {type(source).__name__}. Use model.fit(data), or the .best of a comparison."
        )
    elif np.shape(source) != (len(frame),):
        raise DataError(f"Give {len(frame):,} labels, one for each row, not an array of {np.shape(source)}.")
    else:
        values = pd.Series(source)
    codes, labels = factorize_answers(values.mask(values.isin([-1, "-1"])))
    if not 2 <= len(labels) <= MAX_CLASSES:
        raise DataError(f"The labels must name from 2 to {MAX_CLASSES} classes, but name {len(labels):,}.")
    return codes, pd.Index(labels, name="class")
