import gc
import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=15)
settings.load_profile("seeded")

# With a C++ compiler present, PyTensor spends minutes building modules that its numba back end never needs.
os.environ.setdefault("PYTENSOR_FLAGS", "cxx=")
# Compilers keep millions of objects alive, which the collector would otherwise go over again and again.
gc.set_threshold(200_000, 50, 100)
# Idle BLAS threads spin, on the core that the other test process needs.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share their fits, and those that compile PyMC models share that work, so each go to one process.

    xdist starts with the largest group, which is also the slowest.
    """
    for item in items:
        compiles_pymc = item.path.parent.name == "with_pymc" or item.path.name == "test_docs.py"
        item.add_marker(
            pytest.mark.xdist_group("pymc" if compiles_pymc else f"{item.path.parent.name}.{item.path.stem}")
        )
