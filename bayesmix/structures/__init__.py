"""How people come by their classes: a rule for each latent variable, and the passes through them."""
