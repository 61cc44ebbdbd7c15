"""The model specifications."""

from bayesmix.models.base import Model
from bayesmix.models.conflicts import COVARIANCES
from bayesmix.models.curves import Growth, Regression
from bayesmix.models.further import further_families
from bayesmix.models.kinds import LCA, LPA, Mixed, model_from_dict
from bayesmix.models.preparing import Encodings
from bayesmix.models.transitions import LTA

__all__ = [
    "COVARIANCES",
    "LCA",
    "LPA",
    "LTA",
    "Encodings",
    "Growth",
    "Mixed",
    "Model",
    "Regression",
    "further_families",
    "model_from_dict",
]
