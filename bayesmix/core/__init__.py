"""What families and structures are made of: named parameters, blocks, priors and PyTensor graphs."""
