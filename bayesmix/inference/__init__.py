"""Algorithms: EM, NUTS, Gibbs, ADVI, relabelling and standard errors."""
