"""Safe writing: a file is replaced whole or not at all, and a pipe or device is written to."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

_ENDING_SIGNALS = [one for one in signal.Signals if one.name in ("SIGTERM", "SIGHUP")]
_cleanups: list[Callable[[], object]] = []


def writable(path: PathLike) -> Path:
    """The path to write to, refused before any work is done if it cannot be written."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder; give the name of a file to write.")
    folder = Path(os.path.realpath(target)).parent
    if not target.exists() and not folder.is_dir():
        shown = folder if target.is_symlink() else target.parent
        raise FileNotFoundError(f"The folder {shown} does not exist; create it first.")
    with suppress(FileNotFoundError):
        target.stat()  # a loop of links, or a name that is too long
        if not os.access(target, os.W_OK):
            raise PermissionError(f"{target} is read-only; change that, or give another name.")
    if not _is_stream(target) and not os.access(folder, os.W_OK | os.X_OK):
        raise PermissionError(f"{target} cannot be written: its folder is read-only. Give another.")
    return target


def is_standard_output(path: Path, descriptor: int = 1) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except OSError:
        return False


def _is_stream(target: Path) -> bool:
    """A pipe, a device, or a file that the shell holds open, which a new one would not replace."""
    held = is_standard_output(target) or is_standard_output(target, 2)
    return held or target.parent == Path("/dev/fd") or (target.exists() and not target.is_file())


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a stream whose bytes take the place of `path` if the block succeeds."""
    target = writable(path)
    try:
        with target.open("ab") if _is_stream(target) else _swapped(target.resolve()) as stream:
            yield stream
    except OSError as error:
        if error.errno and (error.filename is None or ".whyfit-" in str(error.filename)):
            # A full disk names no file, and the scratch file means nothing to the user.
            raise OSError(error.errno, error.strerror, str(target)) from None
        raise


@contextmanager
def _swapped(target: Path) -> Iterator[BinaryIO]:
    scratch = target.with_name(f".whyfit-{secrets.token_hex(6)}")
    # Private from the start, until it has the permissions of the file that it replaces.
    mode = 0o600 if target.exists() else 0o666
    with cleaning_up(lambda: scratch.unlink(missing_ok=True)):
        with open(scratch, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            if target.exists():
                _copy_permissions(target, scratch)
            yield stream
        scratch.replace(target)


def _copy_permissions(source: Path, target: Path) -> None:
    held = source.stat()
    if os.name == "posix":
        for owner, group in ((-1, held.st_gid), (held.st_uid, -1)):
            with suppress(OSError):  # only root may give a file away
                os.chown(target, owner, group)
    with suppress(PermissionError):  # some network drives have no permissions
        shutil.copystat(source, target)  # access lists too


@contextmanager
def cleaning_up(cleanup: Callable[[], object]) -> Iterator[None]:
    """Call `cleanup` after the block, or before a signal ends the process within it.

    Python skips ``finally`` on such a signal. A handler of the program's own is left in place.
    """
    main = threading.current_thread() is threading.main_thread()
    taken = [one for one in _ENDING_SIGNALS if main and signal.getsignal(one) is signal.SIG_DFL]
    _cleanups.append(cleanup)
    for one in taken:
        signal.signal(one, _end)
    try:
        yield
    finally:
        try:
            cleanup()
        finally:
            _cleanups.remove(cleanup)
            for one in taken:
                signal.signal(one, signal.SIG_DFL)


def _end(number: int, _: Any) -> None:
    for cleanup in _cleanups[::-1]:
        with suppress(OSError):
            cleanup()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process is not ended by its own signal


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as stream:
        stream.write(text.encode())
