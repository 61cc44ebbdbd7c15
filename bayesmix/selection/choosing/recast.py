"""A problem's encoded answers under a plainer model, without going back to the user's table."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.data.codebook import Codebook
from bayesmix.data.coding.items import CategoricalItem
from bayesmix.data.frames import Name
from bayesmix.data.people.rows import Rows
from bayesmix.data.people.sample import Sample
from bayesmix.fitting.problem import Problem
from bayesmix.models import Mixed, Model


def recast(
    problem: Problem,
    n_classes: int,
    *,
    leave_out: Collection[Name] = (),
    as_categories: Collection[Name] = (),
    renamed: Mapping[str, str] | None = None,
    **shape: Any,
) -> Problem:
    """That many classes of independent items, with no covariates, constraints, known classes, groups, schools or waves.

    `shape` may give the continuous items another `covariance` or `family`, and `renamed` other items another family.
    """
    codebook, sample, model = problem.mixture.codebook.whole, _pooled(problem), problem.model
    rows = sample.rows
    assert isinstance(model, Model)
    moved = {*leave_out, *as_categories}
    roles: dict[str, Any] = {role: [n for n in names or () if n not in moved] for role, names in model.roles.items()}
    roles = {(renamed or {}).get(role, role): names for role, names in roles.items()}
    roles["categorical"] += [name for name in codebook.names if name in as_categories and name not in leave_out]
    shape = {"covariance": model.covariance, "family": model.family} | shape if roles.get("continuous") else {}
    kept = map(str, roles.get("continuous", ()))
    limits = {name: pair for name in kept for item, pair in model.censored.items() if str(item) == name}
    settings: dict[str, Any] = {"censored": limits} | shape
    plain = Mixed(n_classes, **settings, **roles)

    columns = dict(zip(codebook.names, [*rows.codes.T, *rows.scores.T]))
    items = dict(zip(codebook.names, codebook.items))
    for name in as_categories:
        columns[name], values = pd.factorize(columns[name], sort=True)
        items[name] = CategoricalItem(name, tuple(range(len(values))))
    categorical = tuple(item for name in plain.items if isinstance(item := items[name], CategoricalItem))
    continuous = tuple(item for item in codebook.continuous if item.name not in moved)
    codes, scores = (
        np.array([columns[item.name] for item in group], dtype).reshape(len(group), len(rows)).T.copy()
        for group, dtype in ((categorical, np.int8), (continuous, float))
    )
    answers = dataclasses.replace(Rows.blank(len(rows), 0, 0), codes=codes, scores=scores)
    mixture = plain.mixture(Codebook(categorical, continuous))
    return Problem(plain, mixture, dataclasses.replace(sample, rows=answers), problem.summary)


def _pooled(problem: Problem) -> Sample:
    """With free items, only the largest group or wave: pooling would turn their differences into classes."""
    codebook, sample = problem.mixture.codebook, problem.sample
    if not codebook.is_structured:
        return sample
    rows, kept = codebook.fold(sample.rows), None
    if codebook.copies:
        level = codebook.level_of(rows)
        kept = level == np.bincount(level, sample.counts * rows.observed.any(axis=1)).argmax()
    return dataclasses.replace(sample, rows=rows.without("group", "wave")).unlinked(kept)
