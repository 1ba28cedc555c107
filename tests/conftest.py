import os

# Workers run side by side; spinning threads would starve each other. LightGBM's scikit-learn
# classes ignore OpenMP's limit, and ask loky for the number of cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("POLARS_MAX_THREADS", "1")
os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import gc
import sys

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# Importing and compiling make millions of lasting objects, which the collector searches in vain.
gc.set_threshold(50_000)


if "COVERAGE_RUN" in os.environ:
    import kernel_coverage

    kernel_coverage.install()

    def pytest_sessionfinish():
        kernel_coverage.record()


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")
