"""The file format: one netCDF file of numbers and JSON text, with a format version and no pickle."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesmix.data.output import PathLike, replacing
from bayesmix.errors import DataError

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 1


def to_json(content: Any) -> str:
    return json.dumps(content, default=lambda number: number.item())


def described(variables: dict[str, Any], description: Any, **attributes: Any) -> "xr.Dataset":
    import xarray as xr

    return xr.Dataset(variables, attrs={"description": to_json(description), **attributes})


def description(saved: Any) -> Any:
    return json.loads(saved.attrs["description"])


def table_to_dict(table: pd.DataFrame) -> dict[str, Any]:
    names = [table.index.name, table.columns.name]
    index = None if isinstance(table.index, pd.RangeIndex) and names[0] is None else table.index.tolist()
    columns = [[label, str(values.dtype), values.tolist()] for label, values in table.items()]
    return {"index": index, "names": names, "table_columns": columns}


def table_from_dict(saved: dict[str, Any]) -> pd.DataFrame:
    table = pd.DataFrame({label: pd.Series(values, dtype=dtype) for label, dtype, values in saved["table_columns"]})
    table = table if saved["index"] is None else table.set_axis(saved["index"])
    return table.rename_axis(index=saved["names"][0], columns=saved["names"][1])


def fields_to_dict(result: Any) -> dict[str, Any]:
    """A dataclass of tables and plain values, ready for JSON."""
    return {
        name: table_to_dict(value) if isinstance(value, pd.DataFrame) else value for name, value in vars(result).items()
    }


def fields_from_dict(saved: dict[str, Any]) -> dict[str, Any]:
    return {name: table_from_dict(value) if isinstance(value, dict) else value for name, value in saved.items()}


def write(path: PathLike, kind: str, groups: dict[str, "xr.Dataset"], description: Any = None) -> None:
    import xarray as xr

    header = described({}, description, bayesmix_kind=kind, format_version=FORMAT_VERSION)
    tree = xr.DataTree.from_dict({"/": header, **groups})
    checksums = {name: {variable: {"fletcher32": True} for variable in group} for name, group in groups.items()}
    with replacing(path) as scratch:
        tree.to_netcdf(scratch, engine="h5netcdf", encoding=checksums)


def read[T](path: PathLike, rebuild: Callable[["xr.DataTree"], T]) -> T:
    """Open a saved file and pass it to `rebuild`, turning every kind of damage into one clear error."""
    import xarray as xr

    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    damaged = f"{path} is cut short, damaged or not a file that bayesmix saved. Copy or save it again."
    try:
        tree = xr.load_datatree(path, engine="h5netcdf", phony_dims="sort")
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise DataError(damaged) from error
    version = tree.attrs.get("format_version")
    if "bayesmix_kind" not in tree.attrs or not isinstance(version, int | np.integer):
        raise DataError(f"{path} is a netCDF file, but not a fit or comparison that bayesmix saved.")
    if version > FORMAT_VERSION:
        raise DataError(
            f"{path} has format version {version}, from a newer bayesmix; this one reads up to "
            f"{FORMAT_VERSION}. Upgrade bayesmix."
        )
    try:
        return rebuild(tree)
    except DataError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(damaged) from error
