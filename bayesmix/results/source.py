"""Which classes an analysis was made from, in a form that outlasts saving, loading and naming them."""

import hashlib
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from bayesmix.results.fit import Fit


@dataclass(frozen=True, eq=False)
class Source:
    """`digest` is that of a fit's estimates, and None for bare labels. `classes` are as they were named then."""

    description: str
    digest: str | None
    classes: pd.Index

    @classmethod
    def of_fit(cls, fit: Fit) -> Self:
        # Estimates are saved to the last bit, and depend on the data, the model and the method alike.
        hashed = hashlib.sha256(repr(list(map(str, fit.mixture.codebook.names))).encode())
        hashed.update(fit.params.packed.astype("<f8").tobytes())
        digest = hashed.hexdigest()
        facts = f"N = {fit.data_summary.n:,}, seed {fit.settings.seed}, estimates {digest[:8]}"
        return cls(f"{fit.label} by {fit.method.upper()} ({facts})", digest, fit.classes)

    @classmethod
    def of_labels(cls, origin: Any, classes: pd.Index) -> Self:
        is_column = isinstance(origin, str | int)
        return cls(
            f"the labels in {f'column {origin!r}' if is_column else f'a {type(origin).__name__}'}", None, classes
        )
