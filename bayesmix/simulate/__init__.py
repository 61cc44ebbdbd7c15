"""Simulated data: from any model or fit, and from the designs of two published studies."""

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
]
