"""The reference data and values, read in place from the `shared` folder beside the checkout."""

import json
import os
from pathlib import Path

import pandas as pd
import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def shared_path(relative):
    path = SHARED / relative
    if not path.exists():
        stop = pytest.fail if os.environ.get("BAYESMIX_REQUIRE_REFERENCE") else pytest.skip
        stop(f"the reference file shared/{relative} is absent")
    return path


def expected(name):
    return json.loads(shared_path(f"reference/expected/{name}.json").read_text(encoding="utf-8"))


def dataset(name):
    return pd.read_csv(shared_path(f"reference/data/{name}.csv"))
