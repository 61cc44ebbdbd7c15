"""Choosing the number of classes, and checking the model that is chosen."""
