"""Files of earlier format versions, rewritten in memory as the current one.

This code describes those files, so it uses none of the classes that may have changed since.
"""

import json
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import xarray as xr

_CLASS = "latent_class"


def from_version_1(tree: "xr.DataTree") -> "xr.DataTree":
    """Version 1 had each fit's parameters as one matrix, with a row for each class."""
    import xarray as xr

    groups = {"/": xr.Dataset(attrs=tree.attrs)}
    if tree.attrs["bayesmix_kind"] == "comparison":
        groups["/"].attrs["description"] = json.dumps(_comparison(json.loads(tree.attrs["description"])))
    for name, child in tree.children.items():
        node = child.to_dataset()
        saved = json.loads(node.attrs["description"])
        margins = node["margins"].values.tolist() if "margins" in node else None
        groups[name] = xr.Dataset(attrs={"description": json.dumps(_description(saved) | {"margins": margins})})
        groups[f"{name}/maximum"] = xr.Dataset(_named(saved, node["maximum"].values, ()))
        if "draws" in node:
            groups[f"{name}/posterior"] = xr.Dataset(_named(saved, node["draws"].values, ("chain", "draw")))
            stats = {str(own): node[own].variable for own in node.data_vars if str(own).startswith("stat_")}
            groups[f"{name}/sample_stats"] = xr.Dataset({own.removeprefix("stat_"): v for own, v in stats.items()})
    return xr.DataTree.from_dict(groups)


def _comparison(saved: dict[str, Any]) -> dict[str, Any]:
    """Version 1 chose by BIC, fitted no rivals, and classified at the maximum likelihood alone."""
    if quality := saved["classification"]:
        at_maximum = {f"ml_{name}": quality[name] for name in ("classes", "by_assigned", "by_true")}
        saved = saved | {"classification": quality | at_maximum | {"basis": "maximum likelihood"}}
    no_table = {"index": None, "names": [None, None], "table_columns": []}
    unjudged = {"verdict": None, "finding": "", "rivals": no_table, "plausible": [0, 0]}
    return saved | unjudged | {"rule": "bic", "choice_reason": "", "detours": []}


def _description(saved: dict[str, Any]) -> dict[str, Any]:
    model, codebook = dict(saved["model"]), saved["codebook"]
    roles = {"LCA": {"categorical": "items"}, "LPA": {"continuous": "items"}}
    fields = roles.get(model["kind"], {"categorical": "categorical", "continuous": "continuous"})
    model["items"] = {role: model.pop(field) for role, field in fields.items()}
    model |= {"covariance": model.get("covariance"), "known": None, "fixed": [], "dependent": [], "direct": []}
    model |= {"family": None if model["kind"] == "LCA" else "gaussian", "ordinal": False, "missing": []}
    no_structure = dict.fromkeys(("groups", "nested_in", "waves"))
    model |= no_structure | {"free": [], "upper_classes": None}
    added = {"answers": [], "means": [], "effect_sd": 2.5, "dispersion_sd": 1.5, "df_mean": 20.0, "transitions": 1.0}
    model |= {"priors": model["priors"] | added, "select_items": bool(model["select_items"])}
    categorical = [item | {"scores": [], "margins": [], "label_scores": []} for item in codebook["categorical"]]
    continuous = [
        item | {"standardized": True, "labels": [], "scores": [], "coded": False} for item in codebook["continuous"]
    ]
    if design := codebook["design"]:
        # In a comparison such as smokes == "Yes", Y was another answer.
        states = {
            name: own | {"as_spelt": True} if "seen" in own else own for name, own in design["transforms"].items()
        }
        codebook = codebook | {"design": design | {"transforms": states}}
    items = {"categorical": categorical, "continuous": continuous}
    return saved | {
        "model": model,
        "codebook": codebook | items | no_structure | {"known": None, "direct": [], "missing": []},
        "data_summary": saved["data_summary"] | {"repeats": "", "labels": {}},
        "outlines": {},
        "settings": saved["settings"] | {"engine": "kernel", "max_depth": 10},
        "extension": None,
        "errors_df": None,
    }


def _named(saved: dict[str, Any], matrix: np.ndarray, leading: tuple[str, ...]) -> dict[str, Any]:
    codebook = saved["codebook"]
    n_items = len(codebook["continuous"])
    columns: dict[str, dict[str, int]] = {"share": {}}
    if codebook["design"]:
        columns["z_coefficient"] = {"term": len(codebook["design"]["terms"])}
    if codebook["categorical"]:
        columns["probability"] = {"answer": sum(len(item["categories"]) for item in codebook["categorical"])}
    if n_items:
        columns["z_mean"] = {"item": n_items}
        if saved["model"]["covariance"].startswith("full"):
            columns["z_covariance"] = {"item": n_items, "other_item": n_items}
        else:
            columns["z_sd"] = {"item": n_items}
    ends = np.cumsum([np.prod(list(sizes.values()), dtype=int) for sizes in columns.values()])
    return {
        name: ((*leading, _CLASS, *sizes), part.reshape(*matrix.shape[:-1], *sizes.values()))
        for (name, sizes), part in zip(columns.items(), np.split(matrix, ends[:-1], axis=-1))
    }
