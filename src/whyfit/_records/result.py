"""What every result can do: print, become a frame, plot and save."""

import dataclasses
import html
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from whyfit._files import PathLike
from whyfit._results import saving
from whyfit._results.provenance import Provenance
from whyfit._table import show_number

_ROWS_SHOWN = 20


class Result(ABC):
    """Subclasses are ``@savable @dataclass(frozen=True, eq=False, repr=False)``."""

    provenance: Provenance

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            if isinstance(value, np.ndarray):
                frozen = value.view()
                frozen.flags.writeable = False
                object.__setattr__(self, field.name, frozen)

    @abstractmethod
    def to_frame(self) -> Any:
        """The result as a pandas frame."""

    @abstractmethod
    def plot(self, *, kind: str | None = None, ax: Any = None) -> Any:
        """Draw the result, and return the matplotlib axes."""

    @abstractmethod
    def _heading(self) -> str:
        """One line that says what this is, with the units and label."""

    @abstractmethod
    def _overview(self) -> Mapping[str, Any]:
        """The columns of the table that a print-out shows, most important row first."""

    def save(self, path: PathLike) -> None:
        """Write the result as JSON, atomically. `whyfit.load` reads it back."""
        saving.save(self, path)

    def _cells(self) -> tuple[list[list[str]], list[bool], list[str]]:
        overview = {name: list(cells) for name, cells in self._overview().items()}
        numeric = [
            all(isinstance(c, int | float | np.number) for c in cells)
            for cells in overview.values()
        ]
        rows = list(zip(*overview.values(), strict=True))
        shown = [[_text(cell) for cell in row] for row in rows[:_ROWS_SHOWN]]
        footer = [f"... and {len(rows) - len(shown):,} more"] if len(rows) > len(shown) else []
        footer += [f"Method: {self.provenance}", *(f"Note: {n}" for n in self.provenance.notes)]
        return [list(overview), *shown] if rows else [], numeric, footer

    def __repr__(self) -> str:
        rows, numeric, footer = self._cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(
                cell.rjust(width) if right else cell.ljust(width)
                for cell, width, right in zip(row, widths, numeric, strict=True)
            ).rstrip()
            for row in rows
        ]
        return "\n".join([self._heading(), *lines, *footer])

    def _repr_html_(self) -> str:
        rows, numeric, footer = self._cells()
        sides, body = ["right" if right else "left" for right in numeric], ""
        for at, row in enumerate(rows):
            tag = "td" if at else "th"
            cells = (
                f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
                for cell, side in zip(row, sides, strict=True)
            )
            body += f"<tr>{''.join(cells)}</tr>"
        heading, small = (
            "<br>".join(map(html.escape, lines)) for lines in (self._heading().splitlines(), footer)
        )
        # The classes stop a notebook from setting text between dollar signs as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{heading}</b></p>'
            f"<table>{body}</table><p><small>{small}</small></p></div>"
        )


def _text(cell: Any) -> str:
    return show_number(float(cell)) if isinstance(cell, float | np.floating) else str(cell)
