"""Reports and journal tables."""
