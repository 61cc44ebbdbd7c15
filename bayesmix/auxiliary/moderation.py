"""The slopes of an outcome on its covariates: common to the classes, or each class's own, with tests of equality."""

import numpy as np
import pandas as pd

from bayesmix.auxiliary.outcome_column import OutcomeColumn
from bayesmix.auxiliary.pooling import Estimate, against
from bayesmix.data.formulas.design import Design
from bayesmix.results.scarcity import are_scarce_terms, scarce_directions


def slope_table(
    slopes: Estimate, design: Design, outcome: OutcomeColumn, classes: pd.Index | None, level: float
) -> pd.DataFrame:
    """`slopes` are flattened any `classes` x standardised terms x the outcome's columns."""
    axes = [] if classes is None else [classes]
    unscaling = np.kron(np.diag(1 / np.array(design.scale[1:])), outcome.shown_columns)
    shown = slopes.mapped(np.kron(np.eye(1 if classes is None else len(classes)), unscaling))
    axes.append(pd.Index(design.terms[1:], name="term"))
    if outcome.kind == "categorical":
        axes.append(pd.Index(outcome.categories, name="category"))
    return pd.MultiIndex.from_product(axes).to_frame(index=False).assign(**shown.summary(level), p=shown.p)


def equality_tests(slopes: Estimate, design: Design, outcome: OutcomeColumn, n_classes: int) -> pd.DataFrame:
    """For each predictor, and for all together if there are several: Wald's test that no class's slopes differ."""
    terms = np.eye(len(design.terms))[:, 1:]
    tested = dict(design.predictors)
    if len(tested) > 1:
        tested["all together"] = tuple(range(1, len(terms)))
    contrasts = (np.kron(terms[list(places)], outcome.tested_columns) for places in tested.values())
    tests = [slopes.mapped(np.kron(against(n_classes, 0), contrast)).wald() for contrast in contrasts]
    return pd.DataFrame(tests, pd.Index(tested, name="predictor"))


def scarce_slopes(design: Design, adjusters: np.ndarray, people: np.ndarray, width: int) -> np.ndarray:
    """For each row of `slope_table`, whether only a handful determine it. `people` is classes (or 1) x rows."""
    matrix = np.column_stack([np.ones(len(adjusters)), adjusters])
    scarce = [are_scarce_terms(design, scarce_directions(matrix, counts))[1:] for counts in people]
    return np.concatenate(scarce).repeat(width)
