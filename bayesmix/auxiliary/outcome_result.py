"""What `outcomes` found, and how it prints."""

import dataclasses
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bayesmix.auxiliary.people import problem_sections, tally_sentence
from bayesmix.data.coding.answers import Label
from bayesmix.data.formulas.design import Design
from bayesmix.data.frames import Name
from bayesmix.display import Displayed, Section
from bayesmix.results import withheld
from bayesmix.results.source import Source

CORRECTIONS = {
    "bch": "BCH estimates: they carry classification error and the uncertainty of the classes.",
    "none": "Assigned classes are taken as known, which shrinks differences and their errors.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Outcomes(Displayed):
    """An outcome by class. It holds no respondent's row.

    For an LTA the classes are those at one wave, or else its patterns, and the tables then have `pattern` for `class`.

    Attributes:
        table: by class, the mean; the proportion of the last of `categories` if binary; or that of each
            `category` if categorical.
        contrasts: for each pair, the `difference` of `class` less `against`, its interval, Cohen's d (h for
            proportions) as `effect_size`, the probability of each sign, and the `p` of its Wald test. A binary
            outcome also has the `odds_ratio` of a logistic regression on class and any covariates, with its interval.
        omnibus: one row, the test that no class differs.
        covariates: the formula that the table is adjusted for, if any.
        slopes: the change in the outcome, or in a proportion, for one unit of each of its terms; with `by_class=True`,
            a row for each class and term. It is empty without covariates.
        slope_tests: with `by_class=True`, each predictor's test that its slopes are equal in all classes.
        n, n_dropped, n_unclassified: the people used, those who lack a value, and those with no class.
        problems: sentences that a user can act on, the fit's own first.
        source: the fit or labels that the classes came from.
        design: a sentence on the strata and PSUs that the errors allow for, if any.
        labels: the questions of the outcome and the covariates, where the data have them.
        adjusted_for: the covariates' columns.
        sizes: how many of the people used each class holds.
        level: that of the intervals.
        wave: the wave of an LTA's classes, from 1, with its label in the data as `wave_label`.
        paths: each pattern's classes, as positions from 0.
    """

    table: pd.DataFrame
    contrasts: pd.DataFrame
    omnibus: pd.DataFrame
    column: Name
    kind: str
    categories: tuple[Label, ...]
    covariates: str | None
    correction: str
    classes: pd.Index
    n: int
    n_dropped: int
    n_unclassified: int
    problems: list[str]
    source: Source
    design: str
    labels: dict[str, str]
    adjusted_for: tuple[str, ...]
    sizes: np.ndarray
    level: float
    wave: int | None = None
    wave_label: Label | None = None
    paths: tuple[tuple[int, ...], ...] = ()
    slopes: pd.DataFrame = field(default_factory=pd.DataFrame)
    slope_tests: pd.DataFrame = field(default_factory=pd.DataFrame)
    formula_design: Design | None = None
    # For each row of `slopes`, whether only a handful of people determine it.
    scarce_slopes: tuple[bool, ...] = ()

    @property
    def by_class(self) -> bool:
        return "class" in self.slopes

    @property
    def when(self) -> str:
        return "" if self.wave is None else f" at wave {self.wave_label}"

    @property
    def grouping(self) -> str:
        # What the outcome goes by, in words.
        return "pattern over the waves" if self.paths else f"class{self.when}"

    @property
    def compared(self) -> str:
        return "patterns" if self.paths else "classes"

    @property
    def main_contrasts(self) -> pd.DataFrame:
        # For reading. Patterns have too many pairs, so theirs are those with the first, which is the commonest.
        return self.contrasts[self.contrasts["pattern"] == self.classes[0]] if self.paths else self.contrasts

    @property
    def rare_patterns(self) -> str:
        # A sentence on the people whom no row of the table stands for, if there are any.
        share = 1 - self.sizes.sum() / self.n
        if not self.paths or share < 0.0005:
            return ""
        return f"Patterns too rare to show hold about {share:.1%} of the sample."

    @property
    def shareable(self) -> "Outcomes":
        # Without the figures of a class in which too few people have the outcome. A test would give them away too.
        small = self.classes[withheld.are_few(self.sizes)]
        table, contrasts = (withheld.without_classes(figures, small) for figures in (self.table, self.contrasts))
        omnibus = self.omnibus if small.empty else self.omnibus[:0]
        shared = dataclasses.replace(self, table=table, contrasts=contrasts, omnibus=omnibus)
        if self.slopes.empty:
            return shared
        slopes = withheld.blanked(withheld.without_classes(self.slopes, small), np.array(self.scarce_slopes))
        tests = self.slope_tests if slopes["estimate"].notna().all() else self.slope_tests[:0]
        return dataclasses.replace(shared, slopes=slopes, slope_tests=tests)

    def sections(self) -> list[Section]:
        lacking = "the outcome" if self.covariates is None else "the outcome or a covariate"
        tally = tally_sentence(self.n, self.n_dropped, self.n_unclassified, lacking)
        title = "Proportions" if self.categories else "Means"
        if self.kind == "binary":
            title += f" of {self.categories[-1]!r}"
        if self.paths or self.wave:
            title += f" by {self.grouping}"
        if self.covariates is not None:
            title += f", {'at the average of' if self.by_class else 'adjusted for'} {self.covariates.lstrip('~ ')}"
        slopes: list[Section] = [] if self.slopes.empty else ["Slopes, common to the classes", self.slopes]
        if self.by_class:
            slopes = ["Each class's slopes", self.slopes, "Tests of equal slopes in all classes", self.slope_tests]
        head = [f"Outcome {self.column!r}, taken as {self.kind}.", CORRECTIONS[self.correction], tally]
        pairs = "Contrasts of the commonest pattern" if self.paths else "Contrasts"
        return [
            " ".join(filter(None, [*head, self.rare_patterns, self.design])),
            title,
            self.table,
            f"{pairs}, with Cohen's {'h' if self.categories else 'd'} as effect size",
            self.main_contrasts,
            f"Test of no difference between {self.compared}",
            self.omnibus,
            *slopes,
            *problem_sections(self.problems),
        ]
