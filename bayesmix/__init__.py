"""Bayesian latent class and latent profile analysis for survey and test data."""

import importlib
from typing import Any

__version__ = "0.2.0"

# Names load on first use, so that `import bayesmix` and `bayesmix --help` stay instant.
_HOMES = {
    "DataError": "errors",
    "read": "data.files",
    "write": "data.spreadsheets",
    "Priors": "core.priors",
    "Fit": "results.fit",
    "LCA": "models",
    "LPA": "models",
    "Mixed": "models",
    "LTA": "models",
    "from_pymc": "fitting.extended",
    "relabel": "inference.any_mixture",
    "TableFamily": "families.tabulated",
    "DensityFamily": "families.densities",
    "compare": "selection.compare",
    "Comparison": "selection.comparison",
    "invariance": "selection.invariance",
    "check": "selection.checks",
    "classification": "selection.classification",
    "sensitivity": "selection.sensitivity",
    "prior_predictive": "simulate.generators",
    "load": "loading",
    "covariates": "auxiliary.covariates",
    "outcomes": "auxiliary.outcomes",
    "KMeans": "baselines.kmeans",
    "KMedians": "baselines.kmedians",
    "scan": "baselines.scan",
    "agreement": "baselines.agreement",
    "factor_cluster": "baselines.factor_cluster",
    "report": "reporting.page",
}
_SUBPACKAGES = ("datasets", "plot", "simulate")
__all__ = [*_HOMES, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"bayesmix.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"bayesmix.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'bayesmix' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
