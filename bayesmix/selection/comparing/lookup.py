"""Finding a comparison's row by its number of classes, its label or its model."""

import operator
from collections.abc import Sequence
from typing import Any

import pandas as pd

from bayesmix.errors import listing, suggestion
from bayesmix.models import Model
from bayesmix.results.criteria import deciding_bic

type Key = int | str | Model


class NoSuchModel(KeyError, ValueError):
    __str__ = ValueError.__str__


def matches(key: Key, labels: Sequence[str], sizes: Sequence[int]) -> list[int]:
    """The positions of the models that a key names. Text may come from a command line, so case and spaces are free."""
    key = key.label if isinstance(key, Model) else key
    if isinstance(key, str) and not key.strip().isdecimal():
        if found := [at for at, label in enumerate(labels) if _compact(label) == _compact(key)]:
            return found
        raise NoSuchModel(f"The comparison has no model {key!r}. {suggestion(key, labels)}")
    if isinstance(key, bool) or not (isinstance(key, str) or hasattr(key, "__index__")):
        raise TypeError(f"Name a model by its number of classes, its label or itself, not by {key!r}.")
    size = int(key) if isinstance(key, str) else operator.index(key)
    if found := [at for at, n_classes in enumerate(sizes) if n_classes == size]:
        return found
    raise NoSuchModel(f"The comparison has no model with {size} classes, only with {listing(sorted(set(sizes)), 20)}.")


def _compact(label: str) -> str:
    return "".join(label.lower().split())


def row_of(table: pd.DataFrame, models: Sequence[Any], key: Key) -> int:
    """Of several matches: the reported model, else the recommended one, else the eligible one with the lowest BIC."""
    rows = table.iloc[matches(key, table["model"].tolist(), table["n_classes"].tolist())]
    if isinstance(key, Model):
        # A label leaves out the items and most priors.
        rows = rows[[models[at] is None or _is_like(models[at], key) for at in rows.index]]
        if rows.empty:
            raise NoSuchModel(f"The comparison's {key.label} has other items or priors.")
    marks = [name for name in ("chosen", "recommended", "eligible") if name in rows]
    order = [*marks, deciding_bic(rows)]
    at = int(rows.round(6).sort_values(order, ascending=[False] * len(marks) + [True], kind="stable").index[0])
    if table.at[at, "flags"] == "failed":
        raise NoSuchModel(f"{table.at[at, 'model']} has no fit. {table.at[at, 'problems']}")
    return at


def _is_like(fitted: Model, key: Model) -> bool:
    return fitted.priors == key.priors and (key.items is None or set(fitted.items) == set(key.items))
