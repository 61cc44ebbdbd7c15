"""Simulated data: from any model or fit, and from the designs of two published studies."""

from typing import Any

from bayesmix.simulate.generators import from_fit, from_model, latent_classes, latent_profiles
from bayesmix.simulate.papers import CHEMISTRY_CORRELATIONS, CHEMISTRY_ITEMS, chemistry, masking

__all__ = [
    "CHEMISTRY_CORRELATIONS",
    "CHEMISTRY_ITEMS",
    "chemistry",
    "from_fit",
    "from_model",
    "latent_classes",
    "latent_profiles",
    "masking",
    "study",
]


def __getattr__(name: str) -> Any:
    # The study needs scikit-learn, which the generators should not wait for.
    if name != "study":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from bayesmix.simulate.masking_study import study

    return study
