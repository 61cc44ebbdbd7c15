"""A fit's draws as the labelled xarray trees that ArviZ reads."""

import numpy as np
import pandas as pd
import xarray as xr

from bayesmix.data.limits import require_memory
from bayesmix.data.sample import Rows
from bayesmix.families.mixture import Mixture
from bayesmix.inference.draws import Draws
from bayesmix.inference.kernel import Kernel


def _dataset(mixture: Mixture, values: np.ndarray, classes: pd.Index) -> xr.Dataset:
    leading = {dim: np.arange(size) for dim, size in zip(("chain", "draw"), values.shape[:-2])}
    variables = {
        name: ((*leading, "latent_class", *dims), array.copy())
        for name, (dims, array) in mixture.variables(values).items()
    }
    return xr.Dataset(variables, coords={**leading, "latent_class": classes.to_list(), **mixture.coords()})


def as_tree(mixture: Mixture, maximum: np.ndarray, draws: Draws | None, classes: pd.Index) -> xr.DataTree:
    groups = {"maximum_likelihood": _dataset(mixture, maximum, classes)}
    if draws is not None:
        posterior = _dataset(mixture, draws.values, classes)
        coords = {dim: posterior[dim] for dim in ("chain", "draw", "latent_class")}
        groups = {"posterior": posterior, "sample_stats": xr.Dataset(draws.labelled_stats, coords), **groups}
    return xr.DataTree.from_dict(groups)


def with_people(tree: xr.DataTree, mixture: Mixture, draws: Draws, people: Rows, positions: np.ndarray) -> xr.DataTree:
    """A copy with `observed_data` and `log_likelihood`. `positions` are the people's rows in the user's table."""
    require_memory(
        24 * len(draws.flat) * len(people),
        "One log-likelihood a person and draw",
        "fit.criteria already has LOO and WAIC.",
    )
    log_likelihoods = Kernel(mixture, people).log_likelihoods(draws.flat).reshape(*draws.values.shape[:2], -1)
    scores = (item.decode(column) for item, column in zip(mixture.codebook.continuous, people.scores.T))
    answers = np.column_stack([np.where(people.codes < 0, np.nan, people.codes), *scores])
    coords = {"person": np.arange(len(people)), "row": ("person", positions)}
    columns = {"column": [str(name) for name in mixture.codebook.names]}
    sampled = {dim: tree["posterior"][dim] for dim in ("chain", "draw")}
    tree = tree.copy()
    tree["observed_data"] = xr.Dataset({"answers": (("person", "column"), answers)}, coords | columns)
    tree["log_likelihood"] = xr.Dataset({"answers": (("chain", "draw", "person"), log_likelihoods)}, coords | sampled)
    return tree
