"""A problem's continuous items with few values, read again as categories."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from bayesmix.data.items import CategoricalItem
from bayesmix.data.sample import Sample
from bayesmix.fitting.problem import Problem
from bayesmix.mixture import Mixture
from bayesmix.models import Mixed


def as_categories(problem: Problem, n_classes: int) -> tuple[Mixture, Sample]:
    """The model of that many classes, without what was stated by class, and its sample."""
    codebook, rows, saved = problem.mixture.codebook, problem.sample.rows, problem.model.to_dict()
    roles = {"categorical": (), "continuous": ()} | saved["items"]
    coarse = [name for name in roles["continuous"] if name in problem.mixture.coarse_items]
    roles["categorical"] = (*roles["categorical"], *coarse)
    roles["continuous"] = tuple(name for name in roles["continuous"] if name not in coarse)
    shared: dict[str, Any] = {name: saved[name] for name in ("covariates", "family", "dependent")} | {
        "direct": dict(saved["direct"])
    }
    model = Mixed(n_classes, covariance=saved["covariance"], **shared, **roles)

    columns = dict(zip(codebook.names, [*rows.codes.T, *rows.scores.T]))
    items = dict(zip(codebook.names, codebook.items))
    for name in coarse:
        columns[name], values = pd.factorize(columns[name], sort=True)
        items[name] = CategoricalItem(name, tuple(range(len(values))))
    categorical = tuple(item for name in model.items if isinstance(item := items[name], CategoricalItem))
    continuous = tuple(item for item in codebook.continuous if item.name not in coarse)
    codes, scores = (
        np.array([columns[item.name] for item in group], dtype).reshape(len(group), len(rows)).T.copy()
        for group, dtype in ((categorical, np.int8), (continuous, float))
    )
    recoded = dataclasses.replace(problem.sample, rows=dataclasses.replace(rows, codes=codes, scores=scores))
    return model.mixture(dataclasses.replace(codebook, categorical=categorical, continuous=continuous)), recoded
