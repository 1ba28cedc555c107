import ctypes
import importlib.util
import sys

import kernel_coverage
import numba
import numpy as np
from numba.core.caching import Cache
from numba.core.lowering import Lower

KERNEL = """\
def total(x):
    t = 0.0  # runs
    for i in range(len(x)):  # runs
        if x[i] > 10:  # runs
            t += 1
            continue
        if x[i] < -10:  # runs
            break
        u = x[i]  # runs
        t += u  # runs
    if t > 100:  # runs
        t = 5.0
    while t > 1000:  # runs
        t -= 1
    return t  # runs
"""


def test_only_the_lines_that_ran_are_counted(tmp_path, monkeypatch):
    path = tmp_path / "counted.py"
    path.write_text(KERNEL)
    spec = importlib.util.spec_from_file_location("counted", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    # Setting each to itself has it put back afterwards.
    monkeypatch.setattr(Lower, "lower_inst", Lower.lower_inst)
    monkeypatch.setattr(Cache, "_index_key", Cache._index_key)
    monkeypatch.setitem(sys.modules, "counted", module)
    numba.njit(cache=True)(module.total)(np.ones(3))  # leaves code without flags in the cache
    kernel_coverage.install(tmp_path)
    marked = {at for at, line in enumerate(KERNEL.splitlines(), 1) if line.endswith("# runs")}
    for from_the_cache in (False, True):
        kernel = numba.njit(cache=True)(module.total)
        assert kernel(np.ones(3)) == 3
        assert bool(kernel.stats.cache_hits) == from_the_cache
        assert kernel_coverage.lines_run()[str(path)] - {1} == marked
        ctypes.memset(flags := kernel_coverage.flags[str(path)], 0, len(flags))
    del kernel_coverage.flags[str(path)]
