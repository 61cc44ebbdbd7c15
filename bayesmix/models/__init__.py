"""The model specifications."""

from bayesmix.models.base import COVARIANCES, Encodings, Model
from bayesmix.models.kinds import LCA, LPA, Mixed, further_families, model_from_dict

__all__ = ["COVARIANCES", "LCA", "LPA", "Encodings", "Mixed", "Model", "further_families", "model_from_dict"]
