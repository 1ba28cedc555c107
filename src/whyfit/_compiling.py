"""How kernels are compiled, and the notice that a first run gives."""

import functools
import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numba
from numba.core import caching, event, serialize

from whyfit._parallel import progress_wanted

F = TypeVar("F", bound=Callable[..., Any])

_IMPORT = re.compile(rb"^from (whyfit[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_ROOT = Path(__file__).parents[1]


@functools.cache
def _digest(file: Path) -> str:
    """Of a file, and of all that it imports from this package, directly or not."""
    sources: dict[Path, bytes] = {}
    waiting = [file]
    while waiting:
        if (path := waiting.pop()) in sources or not path.is_file():
            continue
        sources[path] = path.read_bytes()
        for module, names in _IMPORT.findall(sources[path]):
            home = _ROOT.joinpath(*module.decode().split("."))
            waiting += [home.with_suffix(".py"), home / "__init__.py"]
            waiting += [home / f"{name}.py" for name in re.findall(r"\w+", names.decode())]
    return hashlib.sha256(b"\0".join(sources.values())).hexdigest()[:8]


class _CheckedFiles:
    """A kernel's files in numba's cache. What cannot be read back exactly is compiled again.

    numba would run damaged machine code. It also writes its index before the code, so after a full
    disk the index can point to the code of other argument types: each entry repeats its key.
    """

    def __init__(self, files: Any) -> None:
        self._files = files

    def load(self, key: Any) -> Any:
        try:
            if (entry := self._files.load(key)) is None:
                return None
            checksum, stored = entry
            if hashlib.sha256(stored).digest() == checksum:
                stored_key, code = pickle.loads(stored)
                return code if stored_key == key else None
        except Exception:  # a damaged pickle can raise anything
            self.flush()
        return None

    def save(self, key: Any, code: Any) -> None:
        stored = serialize.dumps((key, code))
        with suppress(Exception):  # the disk is full, or a damaged index cannot be replaced
            self._files.save(key, (hashlib.sha256(stored).digest(), stored))

    def flush(self) -> None:
        with suppress(OSError):
            self._files.flush()


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _cache_file: Any

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFiles(self._cache_file)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # numba first tries the folder, which may have become read-only
            super().save_overload(signature, compiled)


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(**options: Any) -> Callable[[F], F]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile on first use, without the GIL, and cache on disk. Options go to `numba.njit`."""

    def compiled(function: F) -> F:
        # numba looks only at a kernel's own file, so after an upgrade it would load old copies of
        # what the kernel takes from other files. It names its cache after the function.
        function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename))}"
        chosen = {"nogil": True, "error_model": "numpy", **options}
        dispatcher = numba.njit(**chosen)(function)
        with suppress(RuntimeError):  # neither the install nor the user's cache folder is writable
            dispatcher._cache = _Cache(function)
        return cast(F, dispatcher)

    return compiled if function is None else compiled(function)


class _FirstRunNotice(event.Listener):  # type: ignore[misc]
    given = False

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if not self.given and module.startswith("whyfit.") and progress_wanted():
            self.given = True
            sys.stderr.write("whyfit is compiling its kernels; later runs load them from disk.\n")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _FirstRunNotice())
