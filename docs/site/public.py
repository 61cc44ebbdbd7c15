"""What the reference documents. The tests hold each of these calls to an example that runs."""

import inspect
import pkgutil
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import bayesmix as bm
from bayesmix.core.block import Block
from bayesmix.display import Displayed

# Public in Python's sense, but there for other parts of the package.
_INTERNAL = {"prepare", "mixture", "to_dict", "as_one_gaussian", "roles", "members", "other_columns"}
_INTERNAL |= {"rule", "encode", "fit_encoded"}
# What the author of a family writes.
_TO_OVERRIDE = {"priors", "support", "table", "log_density", "random"}


def listed() -> dict[str, Any]:
    """The names in the reference's tables, with what they name."""
    page = (Path(__file__).parents[1] / "api.md").read_text(encoding="utf-8")
    return {name: pkgutil.resolve_name(name) for name in re.findall(r"(?m)^   ~(bayesmix[\w.]+)$", page)}


def is_result(member: Any) -> bool:
    """A class that users get from a call, and never make themselves."""
    return inspect.isclass(member) and (issubclass(member, Displayed | Block) or member.__name__ == "Model")


def is_internal(name: str, member: Any) -> bool:
    function = getattr(member, "fget", None) or (member.func if isinstance(member, cached_property) else member)
    home = getattr(function, "__module__", None) or ""
    if home.startswith(("bayesmix.families", "bayesmix.core.block")):
        return name not in _TO_OVERRIDE
    return name.startswith("_") or name in _INTERNAL or not home.startswith(bm.__name__) or not function.__doc__


def calls() -> Iterator[Any]:
    """Each function, constructor and method that users call."""
    for named in listed().values():
        if not is_result(named):
            yield named
        if inspect.isclass(named) and not issubclass(named, Block):
            for name, member in inspect.getmembers(named, inspect.isroutine):
                if not is_internal(name, member) and not isinstance(member, cached_property):
                    yield getattr(member, "__func__", member)
