"""Columns that a model would accept and then get silently wrong."""

import re
from collections.abc import Hashable, Sequence

import numpy as np

from bayesmix.data.coding.answers import Label
from bayesmix.data.coding.identifiers import has_id_name
from bayesmix.data.coding.roles import Role
from bayesmix.data.coding.ticks import TICKS_FIX
from bayesmix.errors import DataError, listing

_DATE = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}")


def refuse_identifier(name: Hashable, distinct: np.ndarray, n_answers: int, role: Role) -> None:
    """Refuse whole numbers that only tell rows apart, given the distinct ones."""
    if n_answers < 10 or (distinct != np.rint(distinct)).any():
        return
    named_so = has_id_name(name)
    # Measurements this crowded would repeat a value many times over.
    crowded = n_answers >= 20 and np.ptp(distinct) < max(1.25, n_answers / 40) * n_answers
    all_different = distinct.size == n_answers
    if (all_different and (crowded or named_so)) or (named_so and distinct.size > max(20, n_answers / 10)):
        raise DataError(
            f"Column {name!r} looks like an ID: {distinct.size:,} different whole numbers, from {distinct.min():.0f} "
            f"to {distinct.max():.0f}, in {n_answers:,} rows. {role.leave_out} {role.if_measured.format(name=name)}"
        )


def refuse_free_text(name: Hashable, labels: Sequence[Label], n_answers: int, role: Role) -> None:
    """Refuse a categorical column that holds dates, IDs or free text."""
    if labels and all(isinstance(label, str) and _DATE.match(label) for label in labels):
        raise DataError(f"Column {name!r} holds dates, such as {labels[0]!r}. {role.leave_out}")
    mostly_unique = len(labels) > max(20, n_answers / 2) or len(labels) == n_answers >= 8
    if mostly_unique:
        raise DataError(
            f"Column {name!r} has {len(labels):,} different values in {n_answers:,} rows, such as "
            f"{listing(labels[:2])}. So {name!r} looks like an ID, a date or free text, not categories. "
            f"{role.leave_out} {role.if_labelled.format(name=name)}"
        )


def refuse_infinity(name: Hashable, values: np.ndarray) -> None:
    if np.isinf(values).any():
        raise DataError(f"Column {name!r} holds infinity. Correct it or make it missing.")


def refuse_fractions(name: Hashable, labels: Sequence[Label], keep: Sequence[float]) -> None:
    """Refuse imputed fractions among an item's whole-number codes. Half steps are answers."""
    whole = [label for label in labels if isinstance(label, int)]
    fractions = [label for label in labels if isinstance(label, float)]
    refuse_infinity(name, np.array(fractions))
    steps = np.diff(sorted(whole + fractions))
    evenly_spaced = steps.size > 2 and np.allclose(steps, steps[0], rtol=0.05)
    odd = [fraction for fraction in fractions if fraction % 0.5 and fraction not in keep]
    if odd and len(whole) >= 2 and not evenly_spaced:
        raise DataError(
            f"Column {name!r} holds {odd[0]:g} among whole-number answers, as if blanks were filled with "
            "a mean. Leave blanks blank: the model handles them. If it is a real answer, list it in keep=, "
            "or make the column a pandas Categorical."
        )


def refuse_uninformative(name: Hashable, distinct: Sequence[object], role: Role) -> None:
    """Refuse an empty or constant column, given its distinct answers."""
    if len(distinct) == 0:
        raise DataError(f"Column {name!r} is empty. {role.leave_out}")
    if len(distinct) == 1:
        raise DataError(
            f"Column {name!r} is constant: every answer is {distinct[0]}, so it cannot separate classes. "
            f"{role.leave_out} {TICKS_FIX.format(name=name)}"
        )


def refuse_linear_dependence(names: Sequence[Hashable], scores: np.ndarray) -> None:
    """Refuse standardised columns of which one is a sum of others; no full covariance fits them."""
    seen = ~np.isnan(scores)
    # Sparse columns leave few complete rows, so drop them one by one until the test has rows to go on.
    columns = list(np.argsort(-seen.sum(axis=0), kind="stable"))
    while len(columns) > 1 and seen[:, columns].all(axis=1).sum() <= len(columns) + 5:
        columns.pop()
    columns.sort()
    complete = scores[seen[:, columns].all(axis=1)][:, columns]
    if len(columns) < 2 or not np.ptp(complete, axis=0).all():
        return
    variances, directions = np.linalg.eigh(np.corrcoef(complete, rowvar=False))
    # The margin catches a total that was rounded for export.
    if variances[0] < 1e-4:
        involved = [names[columns[j]] for j in np.flatnonzero(np.abs(directions[:, 0]) > 0.02)]
        raise DataError(
            f"Columns {listing(involved, 20)} are linearly dependent, like subscales with their total, "
            "so no full covariance fits them. Leave one out, usually the total."
        )
