"""Write docs/api.md from the docstrings. With --check, fail if it is out of date."""

import inspect
import re
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import bayesmix as bm
from bayesmix.auxiliary.covariates import Covariates
from bayesmix.auxiliary.outcomes import Outcomes
from bayesmix.baselines.agreement import Agreement
from bayesmix.baselines.factor_cluster import FactorClusters
from bayesmix.baselines.scan import Scan
from bayesmix.models import Model
from bayesmix.selection.checks import Check
from bayesmix.selection.classification import Classification
from bayesmix.selection.sensitivity import Sensitivity
from bayesmix.simulate.study_result import Study

PAGE = Path(__file__).with_name("api.md")
RESULTS = (Check, Classification, Sensitivity, Covariates, Outcomes, Scan, Agreement, FactorClusters, Study)
UNCALLED = (bm.Fit, bm.Comparison, bm.DataError, bm.TableFamily, bm.DensityFamily)
# Public in Python's sense, but there for other parts of the package.
INTERNAL = {
    "structure_sections",
    *("prepare", "mixture", "encode", "patterns", "params", "point", "to_dict", "as_one_gaussian", "roles", "members"),
    *("learn", "filled", "moments", "free_sizes", "listings"),
}


def signature(member: Any) -> str:
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(member).parameters.values()]
    return str(inspect.Signature([p for p in parameters if p.name not in ("self", "cls")]))


def as_markdown(docstring: str) -> str:
    """Turn the indented entries under Args and Attributes into lists."""
    text = re.sub(r"\n {8}", " ", docstring)
    text = re.sub(r"(?m)^ {4}([\w, ]+):", r"- `\1`:", text)
    return re.sub(r"(?m)^(Args|Attributes):$", r"\1:\n", text)


def entry(name: str, member: Any, level: int, called: bool = True) -> Iterator[str]:
    yield f"{'#' * level} {name}"
    if called:
        yield f"```text\n{name}{signature(member)}\n```"
    yield as_markdown(inspect.cleandoc(member.__doc__ or ""))
    for own_name, own in vars(member).items() if inspect.isclass(member) else ():
        if not own_name.startswith("_") and own_name not in INTERNAL:
            if isinstance(own, property | cached_property) and own.__doc__:
                yield from entry(f"{name}.{own_name}", own, level + 1, called=False)
            elif inspect.isroutine(own) and own.__doc__:
                yield from entry(f"{name}.{own_name}", getattr(member, own_name), level + 1)


def page() -> str:
    parts = ["# API reference", "Made from the docstrings by `python docs/make_api.py`."]
    parts += entry("Model", Model, 2, called=False)
    for name in bm.__all__:
        member = getattr(bm, name)
        if not inspect.ismodule(member):
            parts += entry(name, member, 2, called=member not in UNCALLED)
            continue
        parts += entry(name, member, 2, called=False)
        for function in (own for own in member.__all__ if callable(getattr(member, own))):
            parts += entry(f"{name}.{function}", getattr(member, function), 3)
    for result in RESULTS:
        parts += entry(result.__name__, result, 2, called=False)
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    if "--check" not in sys.argv:
        PAGE.write_text(page(), encoding="utf-8")
    elif PAGE.read_text(encoding="utf-8") != page():
        sys.exit("docs/api.md is out of date. Run: python docs/make_api.py")
