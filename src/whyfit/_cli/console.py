"""What the user sees on standard error: notes as they arise, and errors as one line."""

import os
import re
import sys
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from whyfit._checks import Notes
from whyfit._settings import settings

_INTERRUPTED = 130
# The library's messages name its keywords, as in family='poisson', where the command has flags.
_KEYWORD = re.compile(r"\b(family|offset|exposure|rule)=('\w+')?")


def one_line(text: object) -> str:
    """Without line breaks, or control characters that a cell could send to the terminal."""
    line = " ".join(str(text).split())
    return "".join("?" if unicodedata.category(letter) == "Cc" else letter for letter in line)


def _in_flags(message: object) -> str:
    text = str(message).replace("cv_groups=", "--group")
    return _KEYWORD.sub(lambda found: f"--{found[1]} {found[2] or ''}".strip(), text)


class ShownNotes(Notes):
    """Notes that are printed once each, and kept for the report."""

    def __init__(self, quiet: bool) -> None:
        super().__init__()
        self._quiet = quiet

    def say(self, text: str) -> None:
        if not self._quiet:
            self.insist(text)

    def insist(self, text: str) -> None:
        """Say it even under --quiet."""
        print(one_line(text), file=sys.stderr)

    def add(self, text: str) -> None:
        if (text := _in_flags(text)) not in self._texts:
            self.say(f"note: {text}")
        super().add(text)

    warn = add

    @contextmanager
    def silenced(self) -> Iterator[None]:
        quiet, self._quiet = self._quiet, True
        try:
            yield
        finally:
            self._quiet = quiet


def reserve_stdout() -> None:
    """From now on, what compiled code prints goes to standard error, and not among the results.

    SciPy's HiGHS has a stray printf that no option silences. The descriptor is never given back,
    since C may flush its buffer as late as at exit.
    """
    if (old := sys.__stdout__) is None or sys.stdout is not old or sys.__stderr__ is None:
        return
    old.flush()
    sys.stdout = os.fdopen(os.dup(old.fileno()), "w", encoding=old.encoding, errors=old.errors)
    os.dup2(sys.__stderr__.fileno(), old.fileno())


@contextmanager
def running(quiet: bool) -> Iterator[ShownNotes]:
    notes = ShownNotes(quiet)

    def show_warning(message: Any, category: type[Warning], *_: Any, **__: Any) -> None:
        if issubclass(category, UserWarning) and not issubclass(category, DeprecationWarning):
            notes.add(str(message))

    try:
        with warnings.catch_warnings(), settings(progress=not quiet):
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = show_warning
            yield notes
            sys.stdout.flush()  # a full disk is reported here, not in a traceback on the way out
    except BrokenPipeError:  # as after `| head`; Python would complain again when it flushes
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        raise typer.Exit(_INTERRUPTED) from None
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        if os.environ.get("WHYFIT_TRACEBACK"):
            raise
        print(f"error: {one_line(_in_flags(error)) or type(error).__name__}", file=sys.stderr)
        raise typer.Exit(1) from None
