import os

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=15)
settings.load_profile("seeded")

# With a C++ compiler present, PyTensor spends minutes building modules that its numba back end never needs.
os.environ.setdefault("PYTENSOR_FLAGS", "cxx=")
