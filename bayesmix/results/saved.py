"""A fit as groups of a saved file, and back. Compiled code trusts what is read here, so all of it is checked."""

import dataclasses
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmix.core.params import Dims, Layout, Outline, Params, Variables
from bayesmix.data.codebook import Codebook
from bayesmix.data.coding.answers import spelling_key
from bayesmix.data.coding.groups import Groups, are_few
from bayesmix.data.coding.items import CategoricalItem, ContinuousItem
from bayesmix.data.coding.known import KnownClasses
from bayesmix.data.coding.visits import Visits
from bayesmix.data.coding.waves import Waves
from bayesmix.data.formulas.design import Design
from bayesmix.data.people.description import ItemFigures
from bayesmix.data.people.summary import DataSummary
from bayesmix.data.repeated import Repeated
from bayesmix.errors import DataError, class_warning, listing, parts_of
from bayesmix.inference.draws import SAMPLED, Draws
from bayesmix.inference.settings import Settings
from bayesmix.inference.standard_errors import LEAST_POINTS, Probes
from bayesmix.mixture import Mixture
from bayesmix.results.diagnostics import Diagnostics
from bayesmix.results.specification import Extension, Specification
from bayesmix.storage import container, schema
from bayesmix.storage.schema import pick

if TYPE_CHECKING:
    from bayesmix.results.fit import Fit

_PROBED = ("probe",)
TINY_CLASS = "one of its classes rests on fewer than five people, whose answers its estimates would give away"


def has_tiny_class(fit: "Fit") -> bool:
    """Whether some class rests on so few people, at the maximum or in any chain, that the fit must not be saved."""
    codebook, thin = fit.mixture.codebook, set(map(tuple, fit.diagnostics.thin_cells))
    if codebook.copies:
        # Where every score is free, a class's means at one level are the whole row of whoever is in it there.
        for columns in codebook.columns[:, len(codebook.whole.categorical) :]:
            scores = [codebook.names[at] for at in columns]
            if scores and any(thin.issuperset((k, name) for name in scores) for k in range(fit.mixture.n_classes)):
                return True
    if not np.isnan(fit.diagnostics.fewest_behind):
        return bool(are_few(fit.diagnostics.fewest_behind))
    # The shares must tell where there is no count, as in a model changed in PyMC.
    shares = [fit.point["share"]]
    if fit.draws and fit.diagnostics.degenerate:
        # A sampling weight can make one person's share look like a group's.
        if "design_effect" in fit.criteria:
            return True
        shares += list(np.median(fit.draws.params["share"], axis=1))
    return bool(are_few(np.min(shares) * fit.data_summary.n * codebook.n_waves))


def describe_codebook(codebook: Codebook) -> dict[str, Any]:
    codebook = codebook.whole
    return {
        "categorical": [pick(item, schema.CATEGORICAL_ITEM) for item in codebook.categorical],
        "continuous": [pick(item, schema.CONTINUOUS_ITEM) for item in codebook.continuous],
        "design": codebook.design and pick(codebook.design, schema.DESIGN),
        "upper_design": codebook.upper_design and pick(codebook.upper_design, schema.DESIGN),
        "known": codebook.known and pick(codebook.known, schema.KNOWN),
        "direct": [[name, pick(design, schema.DESIGN)] for name, design in codebook.direct],
        "missing": codebook.missing,
        "groups": codebook.groups and pick(codebook.groups, schema.GROUPS),
        "nested_in": codebook.nested_in,
        "waves": codebook.waves and pick(codebook.waves, schema.WAVES),
    } | ({"visits": pick(codebook.visits, schema.VISITS)} if codebook.visits else {})


def to_groups(fit: "Fit", name: str) -> container.Groups:
    """Parameters are stored as the kernel uses them, so scores come back to the last bit."""
    if has_tiny_class(fit):
        raise DataError(
            f"{fit.label} cannot be saved, because {TINY_CLASS}. Use fewer classes, or look for outliers. To keep it "
            "as private as the data, pickle it."
        )
    mixture = fit.mixture
    outlines = {family.name: family.outline for family in mixture.families if not family.is_compiled}
    flags = {flag: parts_of(warning) for flag, warning in fit.diagnostics.flags.items()}
    description = {
        "model": fit.model.to_dict(),
        "codebook": describe_codebook(mixture.codebook),
        "outlines": {
            family: {"dims": outline.layout.dims, "coords": outline.layout.coords, "n_params": outline.n_params}
            for family, outline in outlines.items()
        },
        "common": [item for item in mixture.codebook.names if item in mixture.assumptions.common],
        "traits": pick(mixture.assumptions.traits, schema.TRAITS),
        "margins": None if fit.margins is None else fit.margins.tolist(),
        "settings": pick(fit.settings, schema.SETTINGS),
        "criteria": fit.criteria.to_dict(),
        "diagnostics": pick(fit.diagnostics, schema.DIAGNOSTICS) | {"flags": flags},
        "data_summary": pick(fit.data_summary, schema.DATA_SUMMARY),
        "versions": fit.versions,
        "class_names": fit.class_names,
        "extension": fit.extension and pick(fit.extension, schema.EXTENSION),
        "errors_df": fit.probes and fit.probes.df,
        "level": fit.level,
    }
    groups = {name: container.group({}, description=description)}
    if fit.maximum is not None:
        groups[f"{name}/maximum"] = container.group(_named(fit.maximum))
    if fit.probes is not None:
        groups[f"{name}/probes"] = container.group(_named(fit.probes.points), _PROBED)
    if fit.draws is not None:
        groups[f"{name}/posterior"] = container.group(_named(fit.draws.params), SAMPLED)
        groups[f"{name}/sample_stats"] = container.group(fit.draws.labelled_stats, SAMPLED)
    if fit.extension is not None:
        assert fit.draws is not None
        if personal := [key for key in fit.extension.by_person if key in fit.draws.model_variables]:
            message = f"A saved fit holds nothing about single people, so it leaves out {listing(personal)}."
            warnings.warn(
                f"{message} Save fit.idata itself, or declare their dimensions with shareable=.", stacklevel=3
            )
        shared = {key: variable for key, variable in fit.draws.model_variables.items() if key not in personal}
        groups[f"{name}/extension"] = container.group(shared, SAMPLED)
    return groups


def _named(params: Params) -> Variables:
    return {name: (dims, params[name]) for name, dims in params.layout.dims.items()}


def _require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"The saved {what} cannot be right.")


def _tuples(fields: dict[str, Any]) -> dict[str, Any]:
    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    return {name: frozen(value) for name, value in fields.items()}


def _read_codebook(saved: dict[str, Any]) -> Codebook:
    codebook = Codebook(
        tuple(CategoricalItem(**_tuples(item)) for item in saved["categorical"]),
        tuple(ContinuousItem(**_tuples(item)) for item in saved["continuous"]),
        saved["design"] and Design.from_dict(saved["design"]),
        saved["known"] and KnownClasses(**_tuples(saved["known"])),
        tuple((name, Design.from_dict(design)) for name, design in saved["direct"]),
        tuple((name, tuple(codes)) for name, codes in saved["missing"]),
        saved["groups"] and Groups(**_tuples(saved["groups"])),
        saved["nested_in"],
        saved["waves"] and Waves(**_tuples(saved["waves"])),
        saved["upper_design"] and Design.from_dict(saved["upper_design"]),
    )
    _require(
        all(len(set(map(spelling_key, item.categories))) == len(item.categories) for item in codebook.categorical),
        "items",
    )
    for item in codebook.categorical:
        _require({len(item.scores), len(item.margins), len(item.label_scores)} <= {0, len(item.categories)}, "items")
    for design in filter(None, codebook.designs):
        _require(len(design.terms) == len(design.center) == len(design.scale), "formula")
    _require(not codebook.groups or len(codebook.groups.shares) == len(codebook.groups.labels), "groups")
    _require(not codebook.waves or len(codebook.waves.columns) in (0, codebook.n_waves), "waves")
    return Repeated.of(codebook, Visits(**_tuples(saved["visits"]))) if "visits" in saved else codebook


def _read_params(node: Any, mixture: Mixture, leading: Dims) -> Params:
    layout = mixture.layout
    batch = tuple(node.sizes[dim] for dim in leading)
    _require(set(node.data_vars) == set(layout.dims) and all(batch), "variables")
    for name, dims in layout.dims.items():
        found = node[name].dims, node[name].shape, node[name].dtype
        _require(found == ((*leading, *dims), batch + layout.shapes[name], np.float64), name)
    params = layout.pack({name: node[name].values for name in layout.dims}, batch)
    _require(np.isfinite(params.packed).all() and all(block.is_valid(params) for block in mixture.blocks), "values")
    return params


def _read_variables(node: Any, batch: tuple[int, ...]) -> Variables:
    for name, variable in node.data_vars.items():
        _require(variable.dims[:2] == SAMPLED and variable.shape[:2] == batch and variable.dtype.kind in "biuf", name)
    return {
        name: (variable.dims[2:], np.ascontiguousarray(variable.values)) for name, variable in node.data_vars.items()
    }


def _read_draws(node: Any, mixture: Mixture) -> Draws:
    params = _read_params(node["posterior"], mixture, SAMPLED)
    stats = {name: values for name, (_, values) in _read_variables(node["sample_stats"], params.batch).items()}
    labels = stats["sampled_label"]
    _require(
        labels.ndim == 3
        and np.array_equal(
            np.unique(np.sort(labels).reshape(params.count, -1), axis=0), [np.arange(mixture.n_classes) + 1]
        ),
        "labels",
    )
    return Draws(params, stats, _read_variables(node["extension"], params.batch) if "extension" in node else {})


def _read_probes(node: Any, mixture: Mixture, df: float) -> Probes:
    points = _read_params(node, mixture, _PROBED)
    _require(points.count >= LEAST_POINTS, "standard errors")
    return Probes(points, df)


def _require_codebook_of(model: dict[str, Any], codebook: Codebook) -> None:
    """The codebook has the visits, formulas, groups, schools and waves that the saved model states."""
    _require(bool(codebook.visits) == (model["kind"] == "Growth"), "visits")
    if visits := codebook.visits:
        _require(len(visits.columns) in (0, len(visits.waves)), "visits")
        _require(len(codebook.names) == len(codebook.direct), "visits")
        _require(visits.waves or model.get("residual") != "wave", "visits")
    for formula, design in (("covariates", codebook.design), ("upper_covariates", codebook.upper_design)):
        _require((model.get(formula) is None) == (design is None), "formula")
    _require(model.get("groups") == (codebook.groups and codebook.groups.name), "groups")
    _require(model.get("nested_in") == codebook.nested_in, "schools")
    _require((model["kind"] == "LTA") == bool(codebook.waves), "waves")


def from_group(node: Any, rebuild_model: Callable[[dict[str, Any]], Specification]) -> dict[str, Any]:
    """The fields of the `Fit`."""
    saved = schema.checked(container.description(node), schema.FIT)
    model = rebuild_model(saved["model"])
    codebook = _read_codebook(saved["codebook"])
    settings = Settings(**saved["settings"])
    _require_codebook_of(saved["model"], codebook)
    outlines = {
        family: Outline(Layout(_tuples(outline["dims"]), outline["coords"]), outline["n_params"])
        for family, outline in saved["outlines"].items()
    }
    mixture = model.mixture(codebook, saved["common"], outlines)
    traits = dataclasses.replace(mixture.assumptions.traits, **_tuples(saved["traits"]))
    _require(traits.is_within_limits and set(traits.anchors) <= set(codebook.names), "traits")
    _require(len(set(traits.anchors)) == len(traits.anchors) == traits.n_anchors, "traits")
    mixture = mixture.with_traits(traits)
    names, margins, extension = saved["class_names"], saved["margins"], saved["extension"]
    _require(sorted(map(str, model.items or ())) == sorted(map(str, codebook.names)), "items")
    _require(
        set(saved["common"]) <= set(codebook.names) and (margins is None or len(margins) == len(codebook.names)),
        "selection",
    )
    _require(names is None or len(names) == model.n_classes, "class names")
    classes = names or range(1, model.n_classes + 1)
    flags = {flag: class_warning(*parts, classes=classes) for flag, parts in saved["diagnostics"]["flags"].items()}
    answers = [ItemFigures(*figures) for figures in saved["data_summary"]["items"]]
    _require(all(figures.wave < codebook.n_waves for figures in answers), "answers")
    is_changed = bool(extension and extension["changes"])
    return {
        "model": model,
        "mixture": mixture,
        "settings": settings,
        "maximum": None if is_changed else _read_params(node["maximum"], mixture, ()),
        "draws": None if settings.method == "em" else _read_draws(node, mixture),
        "criteria": pd.Series(saved["criteria"], dtype=float),
        "diagnostics": Diagnostics(**saved["diagnostics"] | {"flags": flags}),
        "data_summary": DataSummary(**saved["data_summary"] | {"items": answers}),
        "versions": saved["versions"],
        "margins": None if margins is None else np.array(margins, dtype=float),
        "class_names": names and tuple(names),
        "extension": extension and Extension(**extension),
        "probes": saved["errors_df"] and _read_probes(node["probes"], mixture, saved["errors_df"]),
        "level": saved["level"],
    }
