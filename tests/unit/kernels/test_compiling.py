import importlib
import sys

from whyfit._kernels import compiling

CALLER = """
from upgraded_constant import STEP
from whyfit._kernels.compiling import kernel

@kernel
def stepped(x):
    return x + STEP
"""


def test_a_cached_kernel_is_renewed_when_another_file_changes(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(compiling, "_KERNELS", tmp_path)
    monkeypatch.setattr(compiling, "_digest", compiling._digest.__wrapped__)
    (tmp_path / "upgraded_caller.py").write_text(CALLER)
    for step, from_the_cache in ((1, False), (1, True), (2, False)):
        (tmp_path / "upgraded_constant.py").write_text(f"STEP = {step}")
        importlib.invalidate_caches()
        stepped = importlib.import_module("upgraded_caller").stepped
        assert (stepped(10), bool(stepped.stats.cache_hits)) == (10 + step, from_the_cache)
        del sys.modules["upgraded_caller"], sys.modules["upgraded_constant"]
