"""Simulated data: from any model or fit, from the designs of two published studies, and an invented survey."""

import lazy_loader

# The study needs scikit-learn, which the generators should not wait for.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
