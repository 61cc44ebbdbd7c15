"""What evaluates a model for EM, NUTS and ADVI: the kernel, or the PyMC model itself."""
