import errno
import importlib
import os
import sys

import pytest

from whyfit import _compiling as compiling

CALLER = """
from whyfit_constant import STEP
from whyfit._compiling import kernel

@kernel
def stepped(x):
    return x + STEP
"""


def test_a_cached_kernel_is_renewed_when_another_file_changes(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(compiling, "_ROOT", tmp_path)
    monkeypatch.setattr(compiling, "_digest", compiling._digest.__wrapped__)
    (tmp_path / "upgraded_caller.py").write_text(CALLER)
    for step, from_the_cache in ((1, False), (1, True), (2, False)):
        (tmp_path / "whyfit_constant.py").write_text(f"STEP = {step}")
        importlib.invalidate_caches()
        stepped = importlib.import_module("upgraded_caller").stepped
        assert (stepped(10), bool(stepped.stats.cache_hits)) == (10 + step, from_the_cache)
        del sys.modules["upgraded_caller"], sys.modules["whyfit_constant"]


@pytest.fixture
def new_process(tmp_path, monkeypatch):
    """Gives the kernel as a new process would find it: with nothing but its files on disk."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    source = CALLER.replace("from whyfit_constant import STEP", "STEP = 12345")
    (tmp_path / "cached_caller.py").write_text(source)

    def load():
        sys.modules.pop("cached_caller", None)
        return importlib.import_module("cached_caller").stepped

    return load


DAMAGES = {
    "cut": lambda whole: whole[: len(whole) // 2],
    "emptied": lambda whole: b"",
    "zeroed": lambda whole: bytes(len(whole)),
    "another constant": lambda whole: whole.replace((12345).to_bytes(2, "little"), b"\1\1"),
}


@pytest.mark.parametrize(
    ("ending", "damage"), [("nbi", "cut"), ("nbi", "zeroed"), *(("nbc", one) for one in DAMAGES)]
)
def test_a_damaged_cache_is_rebuilt(new_process, tmp_path, ending, damage):
    new_process()(1)
    (file,) = tmp_path.rglob(f"*.{ending}")
    file.write_bytes(DAMAGES[damage](file.read_bytes()))
    for from_the_cache in (False, True):
        stepped = new_process()
        assert (stepped(1), bool(stepped.stats.cache_hits)) == (12346, from_the_cache)


def test_a_full_disk_leaves_no_code_of_other_types_in_a_kernels_place(
    new_process, tmp_path, monkeypatch
):
    new_process()(1)
    next(tmp_path.rglob("*.nbi")).unlink()
    replace = os.replace

    def room_for_the_index_alone(source, target):
        if str(target).endswith(".nbc"):
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", room_for_the_index_alone)
    assert new_process()(0.5) == 12345.5
    assert new_process()(0.5) == 12345.5
