"""How kernels are compiled, and the notice that a first run gives."""

import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numba
from numba.core import event

from whyfit._parallel import progress_wanted

F = TypeVar("F", bound=Callable[..., Any])

_KERNELS = Path(__file__).parent


@functools.cache
def _digest(folder: Path) -> str:
    sources = (path.read_bytes() for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(b"\0".join(sources)).hexdigest()[:8]


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(**options: Any) -> Callable[[F], F]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile on first use, without the GIL, and cache on disk. Options go to `numba.njit`."""

    def compiled(function: F) -> F:
        # numba looks only at a kernel's own file, so after an upgrade it would load old copies of
        # what the kernel takes from other files. It names its cache after the function.
        function.__qualname__ += f"_{_digest(_KERNELS)}"
        chosen = {"nogil": True, "error_model": "numpy", **options}
        try:
            return cast(F, numba.njit(cache=True, **chosen)(function))
        except RuntimeError:  # neither the install nor the user's cache folder is writable
            return cast(F, numba.njit(**chosen)(function))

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
