"""The saved format stays what it was, and what older files lack is written by their migration."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import bayesmix as bm
from bayesmix.data.formulas.design import Design
from bayesmix.errors import class_warning
from bayesmix.storage import migration, schema
from bayesmix.storage.container import FORMAT_VERSION

FOLDER = Path(__file__).parent
STORED = FOLDER / f"format{FORMAT_VERSION}.json"


def flattened(name, record):
    """Each record's properties under their own paths, so that a change shows in a line."""
    entries = {name: {key: value for key, value in record.items() if key != "properties"}}
    for key, part in record.get("properties", {}).items():
        entries |= flattened(f"{name}.{key}", part)
    return entries


def test_the_derived_schema_is_the_stored_one(tmp_path):
    derived = flattened("fit", schema.FIT) | flattened("comparison", schema.COMPARISON)
    lines = [f"{json.dumps(path)}: {json.dumps(entry, sort_keys=True)}" for path, entry in sorted(derived.items())]
    copy = tmp_path / STORED.name
    copy.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    assert json.loads(copy.read_bytes()) == json.loads(STORED.read_bytes()), (
        f"Any change but a new option needs a new FORMAT_VERSION and a migration. Then store {copy}."
    )


def old_fit(name, tmp_path, change):
    """A file of version 1, which has no checksum, with its description changed."""
    tree = xr.load_datatree(FOLDER / "version1" / name)
    saved = json.loads(tree["fit"].attrs["description"])
    change(saved)
    tree["fit"].attrs["description"] = json.dumps(saved)
    tree.to_netcdf(tmp_path / "old.nc")
    return bm.load(tmp_path / "old.nc")


def test_a_warning_follows_its_classes_and_nothing_else():
    warning = class_warning("Class ", [1], " is piled on 'class 2'.")
    assert warning == "Class 2 is piled on 'class 2'."
    inherited = pickle.loads(pickle.dumps(class_warning("So: ", warning, classes=["2", "it's"])))
    assert inherited == "So: Class \"it's\" is piled on 'class 2'."
    assert class_warning(inherited, classes=["a", "b"]) == "So: Class 'b' is piled on 'class 2'."


def test_old_warnings_gain_their_positions_and_keep_them(tmp_path):
    text = "Priors barely tell classes {!r}, {!r} apart. Class {!r} holds 1.2 people, in class 12."

    def change(saved):
        saved["diagnostics"]["flags"] = {"labels": text.format("lower", "higher", "higher")}

    fit = old_fit("mixed.nc", tmp_path, change)
    fit.named(["higher", "lower"]).save(tmp_path / "again.nc")
    again = bm.load(tmp_path / "again.nc")
    assert fit.diagnostics.flags["labels"] == text.format("lower", "higher", "higher")
    assert again.diagnostics.flags["labels"] == text.format("higher", "lower", "lower")
    assert again.named(["a", "b"]).diagnostics.flags["labels"] == text.format("a", "b", "b")
    assert "may be too narrow" in again.diagnostics.flags["unchecked intervals"]


def test_the_old_missing_codes_of_a_wide_item_reach_all_its_waves():
    tree = xr.load_datatree(FOLDER / "version2" / "waves.nc")
    saved = json.loads(tree["fit"].attrs["description"])
    columns = [wave[0] for wave in saved["codebook"]["waves"]["columns"]]
    saved["codebook"]["missing"] = [[columns[0], [9]], ["age", [999]]]
    tree["fit"].attrs["description"] = json.dumps(saved)
    migrated = json.loads(migration.from_version_2(tree)["fit"].attrs["description"])
    assert dict(migrated["codebook"]["missing"]) == dict.fromkeys(columns, [9]) | {"age": [999]}


def test_an_old_model_with_default_priors_is_todays_unless_it_has_ordinal_items():
    comparison = bm.load(FOLDER / "version2" / "comparison.nc")
    assert comparison[bm.LCA(2)].model.priors == bm.Priors()
    assert bm.load(FOLDER / "version2" / "ordinal_em.nc").model.priors.effect_sd == 2.5


def test_an_old_formula_keeps_y_apart_from_yes(tmp_path):
    frame, formula = pd.DataFrame({"x": ["Yes", "y", "N", "no"]}), 'I(x == "Yes")'

    def change(saved):
        design = schema.pick(Design.learn(formula, frame), schema.DESIGN)
        saved["codebook"]["design"] = design | {"transforms": {name: {"seen": True} for name in design["transforms"]}}
        saved["model"]["covariates"] = formula

    old_fit("mixed.nc", tmp_path, change).save(tmp_path / "again.nc")
    matrix = bm.load(tmp_path / "again.nc").mixture.codebook.design.matrix(frame)
    np.testing.assert_array_equal(matrix[:, 1] > 0, [True, False, False, False])
