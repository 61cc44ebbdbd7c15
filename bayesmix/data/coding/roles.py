"""What a column is used for: which columns are the items, and how strictly each use is screened."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd

from bayesmix.data.coding.identifiers import identifiers
from bayesmix.data.frames import Name
from bayesmix.data.limits import MAX_ITEMS, require_at_most
from bayesmix.errors import DataError, listing


@dataclass(frozen=True)
class Role:
    """The checks that differ between the uses of a column, and the fixes that their messages offer.

    Attributes:
        leave_out: how to do without the column.
        if_measured: what to do with a measurement that looks like an ID; `{name}` stands for the column.
        if_labelled: what to do with a column that has too many values to be categories.
        refuses_constants: whether numbers must vary.
        refuses_ids: when numbers that look like an ID are refused. "uncounted" spares frequency tables.
        refuses_strays: whether missing codes and imputed fractions are refused among categories.
        is_item: whether a model's list of missing codes reaches the column.
    """

    leave_out: str
    if_measured: str
    if_labelled: str
    refuses_constants: bool = True
    refuses_ids: Literal["always", "uncounted", "never"] = "always"
    refuses_strays: bool = False
    is_item: bool = True


ITEM = Role(
    "Leave it out by naming the items (items=[...], or --items on the command line).",
    "If it is a measurement such as a rank, turn it into a proportion or a z-score.",
    "Measurements belong in LPA or Mixed.",
    refuses_ids="uncounted",
    refuses_strays=True,
)
COORDINATE = replace(ITEM, if_labelled="If it is a measurement, store it as numbers.", refuses_strays=False)
# Arrays come from pipelines, where scikit-learn expects any column of numbers to pass.
ARRAY_COORDINATE = replace(COORDINATE, refuses_constants=False, refuses_ids="never")
PREDICTOR = Role(
    "Remove it from the formula.",
    "If it is a measurement, write I({name}).",
    "If it is a measurement, write I({name}).",
    is_item=False,
)
OUTCOME = Role(
    "Choose another outcome.",
    'If it is a measurement, pass kind="continuous".',
    'If it is a measurement, pass kind="continuous".',
    is_item=False,
)


def choose_items(
    frame: pd.DataFrame,
    items: Sequence[Name] | None,
    roles: Iterable[Name | None] = (),
    *,
    skip: Iterable[Name | None] = (),
) -> list[Name]:
    """The named items, or else every column that has no other use.

    A column in `roles` (a count, weight or covariate) cannot be an item. One in `skip` or in
    `frame.attrs["not_items"]`, or an ID with repeats, is an item only if it is named.
    """
    taken = set(roles)
    if items is None:
        left_out = {*taken, *skip, *frame.attrs.get("not_items", ()), *identifiers(frame)}
        names = [name for name in frame.columns if name not in left_out]
    else:
        names = [items] if isinstance(items, str) else list(items)
    refuse_repeats(names)
    if both := [name for name in names if name in taken]:
        raise DataError(
            f"Column {listing(both)} cannot be both an item and a count, weight, covariate, group or known class."
        )
    if len(frame) == 0:
        raise DataError("The data has no rows.")
    if not names:
        raise DataError("The data has no column to use as an item.")
    require_at_most(len(names), MAX_ITEMS, "items", "Choose fewer with items=[...].")
    return names


def refuse_repeats(items: Iterable[Name]) -> None:
    if repeated := [name for name, count in Counter(items).items() if count > 1]:
        raise DataError(
            f"The items name {listing(repeated)} more than once. Name each once, and give each column its own name."
        )
