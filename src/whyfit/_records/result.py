"""What every result can do (print, become a frame, plot, save), and helpers for doing it."""

import dataclasses
import html
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._files import PathLike
from whyfit._records import saving
from whyfit._records.provenance import Provenance
from whyfit._table import Table, show_number
from whyfit._table.frames import own_labels

ROWS_SHOWN = 20
_ROUNDING = 1e-12


class Result(ABC):
    """A subclass is a ``@dataclass(frozen=True, eq=False, repr=False)``, and states a `record`."""

    provenance: Provenance

    def __post_init__(self) -> None:
        fields = vars(self)
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                fields[name] = frozen = value.view()
                frozen.setflags(write=False)
            elif isinstance(value, Table) and (own := own_labels(value.index)) is not value.index:
                fields[name] = Table(value.values, value.schema, own)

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
        """Write the result as JSON, atomically. `whyfit.load` reads it back.

        The file, like a pickle, holds no rare level of the data but those that the result shows.
        """
        saving.save(dataclasses.replace(self, **self._trimmed()), path)  # type: ignore[type-var]

    def __getstate__(self) -> dict[str, Any]:
        return self._fields() | self._trimmed()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def _fields(self) -> dict[str, Any]:
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {field.name: getattr(self, field.name) for field in fields}

    def _trimmed(self) -> dict[str, Any]:
        """The fields that know more of the data than the result shows, without that knowledge.

        In memory they keep it, so that a result's rows have the very dtypes that the model needs.
        """
        fields = self._fields().items()
        return {name: value.trimmed() for name, value in fields if isinstance(value, Table)}

    def _cells(self) -> tuple[list[list[str]], list[bool], list[str]]:
        overview = {name: list(cells) for name, cells in self._overview().items()}
        numeric = [
            all(isinstance(c, int | float | np.number) for c in cells)
            for cells in overview.values()
        ]
        rows = list(zip(*overview.values(), strict=True))
        shown = [[_text(cell) for cell in row] for row in rows[:ROWS_SHOWN]]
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


def show_factor(log: float) -> str:
    """The factor that an effect on a logarithm is, with the digits that tell it from 1."""
    digits = 2 - math.floor(math.log10(abs(log))) if 0 < abs(log) < 0.1 else 3
    return show_number(math.exp(min(log, 700)), min(digits - (log < 0 and digits > 3), 12))


def row_positions(rows: Any, count: int) -> Ints:
    """The positions that an integer, slice, list or mask picks among `count` rows."""
    if isinstance(rows, str | tuple):
        raise TypeError(
            f"A result is indexed by row position; got {rows!r}. For a column, use .to_frame()."
        )
    picked = rows if isinstance(rows, slice) else np.asarray(rows)
    positions: Ints = np.atleast_1d(np.arange(count)[picked])
    if positions.size == 0:
        raise IndexError(f"{rows!r} picks none of the {count:,} rows.")
    return positions


def cells_text(table: Table, row: int, columns: Sequence[int]) -> str:
    """What a row has in a feature's column, or in each column of a group."""
    return ", ".join(table.schema.columns[at].show(table.values[row, at]) for at in columns)


def joined(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """A name in `second` that is taken gets an underscore: a feature may be called "count"."""
    columns = dict(first)
    for name, cells in second.items():
        while name in columns:
            name += "_"
        columns[name] = cells
    return columns


def frozen(columns: Mapping[str, Any]) -> dict[str, Array]:
    copies = {name: np.array(cells) for name, cells in columns.items()}
    for cells in copies.values():
        cells.flags.writeable = False
    return copies


def beyond_rounding(values: Floats, scale: Floats | float | None = None) -> Floats:
    """Zero for what is only rounding beside `scale`, by default the largest of the values."""
    sizes = np.abs(values)
    if scale is None:
        scale = sizes.max(initial=0.0, where=np.isfinite(sizes))
    return np.where(sizes < _ROUNDING * scale, 0.0, values)
