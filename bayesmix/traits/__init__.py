"""Continuous traits within classes: their parameters, the shifts that they give items, and their integrals."""
