"""Distance-based clustering, its indices, agreement between methods, and factor-then-cluster."""
