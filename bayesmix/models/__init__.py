"""The model specifications."""

from bayesmix.models.arguments import further_families
from bayesmix.models.base import COVARIANCES, Model
from bayesmix.models.kinds import LCA, LPA, Mixed, model_from_dict
from bayesmix.models.preparing import Encodings
from bayesmix.models.transitions import LTA

__all__ = ["COVARIANCES", "LCA", "LPA", "LTA", "Encodings", "Mixed", "Model", "further_families", "model_from_dict"]
