"""Files of earlier format versions, each rewritten in memory as the next.

This code describes those files, so it uses none of the classes that may have changed since.
"""

import json
import math
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmix.errors import in_words

if TYPE_CHECKING:
    import xarray as xr

_CLASS = "latent_class"
_USUAL_LEVEL = {"level": 0.95}
# Version 2 kept only the names of a recommendation's detours, and this is all that they say.
_DETOURS = {
    "weights": "Since the weights were unrelated to the answers within a class, they were left out of this choice.",
    "outliers": "Since some people were outliers, models with t distributions were tried too, and one was preferred.",
    "overlap": "Models with associated pairs of items were tried too, and one was preferred to more classes.",
    "ties": "Since a class had collapsed onto tied values, the number of classes was then taken from the BIC of "
    "a model that read the items with few values as categories.",
    "correlation": "Since a factor model fitted better than classes of uncorrelated items, the best model that lets "
    "the items correlate was preferred.",
}
_STEP_UP = (
    "From the lowest BIC, a class could be added where AIC or aBIC preferred it and its gain was "
    "beyond chance; the saved result has no record of the single steps."
)
_NO_TABLE: dict[str, Any] = {"index": None, "names": [None, None], "table_columns": []}
_UNCHECKED = "This ADVI fit was saved without a check of its intervals, which may be too narrow."
_FAILED_VERDICT = 'The verdict is "unclear": the models without classes could not be fitted.'


def from_version_2(tree: "xr.DataTree") -> "xr.DataTree":
    """Version 2 had no digest of a fit's data, no trail of a comparison's choice, and only the text of a warning.

    It may also hold a fit of version 1 that was saved again.
    """
    for node in tree.children.values():
        saved = json.loads(node.attrs["description"])
        saved["data_summary"] |= {"digest": None, "n_answering": None, "rows": None, "items": []}
        labels = saved["class_names"] or range(1, saved["model"]["n_classes"] + 1)
        flags = {flag: _with_positions(text, labels) for flag, text in saved["diagnostics"]["flags"].items()}
        if saved["settings"]["method"].endswith("advi") and "interval_mass" not in node["sample_stats"]:
            flags["unchecked intervals"] = [_UNCHECKED]
        saved["diagnostics"] |= {"scarce_terms": _scarce_terms(saved), "upper_sizes": []}
        saved["diagnostics"] |= {"flags": flags, "thin_cells": [], "fewest_behind": math.nan, "quadrature_error": 0.0}
        saved["settings"] |= {"is_brief": False, "is_open_ended": False}
        saved["traits"] = {"anchors": [], "fineness": 0}
        if design := saved["codebook"]["design"]:
            for state in design["transforms"].values():
                if state.pop("as_spelt", False):
                    state["other_forms"] = []
        saved["codebook"]["upper_design"] = None
        for item in saved["codebook"]["categorical"]:
            item["unused"] = []
        for item in saved["codebook"]["continuous"]:
            item |= {"floor": None, "ceiling": None}
        # In wide waves, the missing codes under an item's name were those of all its columns.
        columns_of = {names[0]: names for names in zip(*(saved["codebook"]["waves"] or {}).get("columns", ()))}
        saved["codebook"]["missing"] = [
            [name, codes] for item, codes in saved["codebook"]["missing"] for name in columns_of.get(item, [item])
        ]
        saved["model"] = _with_effective_options(saved["model"])
        node.attrs["description"] = json.dumps(saved | _USUAL_LEVEL)
    if tree.attrs["bayesmix_kind"] == "comparison":
        saved = _with_trail(json.loads(tree.attrs["description"])) | {"failures": []}
        saved |= {name: saved[name] | _USUAL_LEVEL for name in ("check", "classification") if saved[name]}
        tree.attrs["description"] = json.dumps(saved)
    return tree


def _scarce_terms(saved: dict[str, Any]) -> list[tuple[str, str]]:
    """Those of a level that under five people have, or of such a reference, as a 0/1 column's mean and SD tell."""
    codebook, n, found = saved["codebook"], saved["data_summary"]["n"], []
    designs = [(dim, codebook["design"]) for dim in (_CLASS, "next_class") if codebook["design"]]
    for subject, design in [*designs, *(("direct", design) for _, design in codebook["direct"])]:
        shares, terms = np.array(design["center"]) % 1, design["terms"]
        is_indicator = np.isclose(np.square(design["scale"]), shares * (1 - shares), rtol=1e-6, atol=0)
        for places in design["predictors"].values():
            if is_indicator[places].all():
                people = n * np.minimum(shares[places], 1 - shares[places].sum())
                rare = [terms[place] for place, count in zip(places, people) if round(count, 1) < 5]
                found += [(subject, term) for term in terms if any(f":{part}:" in f":{term}:" for part in rare)]
    return found


def _with_positions(warning: str, labels: Iterable[object]) -> list[str | list[int]]:
    """Classes were quoted after the word "class" or "classes", with commas between them."""
    position_of = {repr(label): at for at, label in enumerate(labels)}
    one = rf"(?:{'|'.join(map(re.escape, position_of))})(?!\d)"
    pieces = re.split(rf"(?:(?<=[Cc]lass )|(?<=[Cc]lasses ))({one}(?:, {one})*)", warning)
    return [
        [position_of[label] for label in re.findall(one, piece)] if at % 2 else piece for at, piece in enumerate(pieces)
    ]


def _with_effective_options(model: dict[str, Any]) -> dict[str, Any]:
    """Version 2 kept the waves' options apart, and accepted some that had no effect."""
    if waves := model.pop("waves"):
        model |= {"waves": waves.pop("columns") or None, "all_items": waves.pop("items"), **waves}
    if model["kind"] == "Mixed" and not model["items"].get("continuous"):
        model |= {"covariance": "diagonal-equal", "family": "gaussian"}
    if model["covariates"] is not None:
        priors = model["priors"]
        priors |= {"shares": 1.0 if priors["answers"] or priors["means"] else 2.0, "transitions": 1.0}
    if model["priors"]["effect_sd"] == 2.5 and not (model["ordinal"] or model["items"].get("ordinal")):
        # That was the default. Today's is None, which differs from it only for ordinal items.
        model["priors"]["effect_sd"] = None
    return model


def _with_trail(saved: dict[str, Any]) -> dict[str, Any]:
    columns = {name: values for name, _, values in saved["table"]["table_columns"]}
    recommended = next((label for label, is_it in zip(columns["model"], columns["recommended"]) if is_it), None)
    trail = [{"rule": "unrecorded", "model": None, "facts": {"text": _STEP_UP}}] if saved["rule"] == "step-up" else []
    trail += [{"rule": name, "model": recommended, "facts": {"text": _DETOURS[name]}} for name in saved.pop("detours")]
    if saved["finding"].startswith(_FAILED_VERDICT):
        without = "There is no verdict: the models without classes could not be fitted."
        saved |= {name: saved[name].replace(_FAILED_VERDICT, without) for name in ("finding", "reason")}
        saved["verdict"] = None
        trail.append({"rule": "no verdict", "model": None, "facts": {}})
    considered = saved.pop("rivals")
    if rivals := considered["table_columns"]:
        names = rivals[0][2]
        rivals.insert(1, ["n_classes", "int64", [1] * len(names)])
        text = f"We set them by AIC and aBIC against models without classes: {in_words(names)}. {saved['finding']}"
        trail.append({"rule": "unrecorded", "model": None, "facts": {"text": text}})
    return saved | {
        "considered": considered,
        "evidence": _NO_TABLE,
        "trail": trail,
        "saved_fits": [at for at, flags in enumerate(columns["flags"]) if flags != "failed"],
    }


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
            stats = {str(key): node[key].variable for key in node.data_vars if str(key).startswith("stat_")}
            groups[f"{name}/sample_stats"] = xr.Dataset({key.removeprefix("stat_"): v for key, v in stats.items()})
    return xr.DataTree.from_dict(groups)


def _comparison(saved: dict[str, Any]) -> dict[str, Any]:
    """Version 1 chose by BIC, fitted no rivals, and classified at the maximum likelihood alone."""
    if quality := saved["classification"]:
        at_maximum = {f"ml_{name}": quality[name] for name in ("classes", "by_assigned", "by_true")}
        saved = saved | {"classification": quality | at_maximum | {"basis": "maximum likelihood"}}
    unjudged = {"verdict": None, "finding": "", "rivals": _NO_TABLE, "plausible": [0, 0]}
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
        for state in design["transforms"].values():
            if "seen" in state:
                state["as_spelt"] = True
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


MIGRATIONS = {1: from_version_1, 2: from_version_2}
