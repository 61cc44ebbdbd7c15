import gc
import os

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=15)
settings.load_profile("seeded")

# With a C++ compiler present, PyTensor spends minutes building modules that its numba back end never needs.
os.environ.setdefault("PYTENSOR_FLAGS", "cxx=")
# Compilers keep millions of objects alive, which the collector would otherwise go over again and again.
gc.set_threshold(200_000, 50, 100)
# Idle BLAS threads spin, on the core that the other test process needs.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
