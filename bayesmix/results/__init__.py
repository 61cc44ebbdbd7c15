"""A fit, its tables and its criteria. A model is known here only by the `Specification` protocol."""
