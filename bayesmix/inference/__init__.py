"""Algorithms. They see a mixture only through the kernel, never through its families."""
