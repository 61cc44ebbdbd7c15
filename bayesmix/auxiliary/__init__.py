"""Who is in each class, and what follows from it: covariates and outcomes of classes already fitted."""
