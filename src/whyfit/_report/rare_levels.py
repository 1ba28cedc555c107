"""Which levels a page may name. The others are so rare that they point at a person."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from whyfit._arrays import Bools
from whyfit._table import Column, Table
from whyfit._table.privacy import FEWEST_ROWS, common_levels
from whyfit._table.repeats import Repeats

RARE = "(rare)"
_QUOTE = re.compile(r"""(?<![\w=])(['"])(?:\\.|(?!\1)[^\\])*\1(?!\w)""")  # as `repr` writes text


@dataclass
class RareLevels:
    """Levels are counted in customers, so one person's many rows do not make a name common."""

    _common: dict[str, set[Any]] = field(default_factory=dict)
    _seen: list[Column] = field(default_factory=list)
    _vetoed: dict[str, set[Any]] = field(default_factory=dict)

    def count(self, table: Table, repeats: Repeats | None) -> None:
        """A level is common once a table shows it to be, unless its column labels the customers."""
        for column, cells in zip(table.schema.columns, table.values.T, strict=True):
            if column.kind != "category":
                continue
            self._seen.append(column)
            common = common_levels(column, cells)
            self._common.setdefault(column.name, set()).update(compress(column.levels, common))
            if repeats is None:
                continue
            # The table was judged by its own columns, and the identifier may not be among them.
            width = len(column.levels) + 1
            pairs = np.unique(repeats.groups * width + column.codes(cells))
            people = np.bincount(pairs % width, minlength=width)[:-1]
            if 2 * (people == 1).sum() >= max(np.count_nonzero(people), 2 * FEWEST_ROWS):
                few = compress(column.levels, people < FEWEST_ROWS)
                self._vetoed.setdefault(column.name, set()).update(few)

    def may_name(self, column: Column) -> Bools:
        """For each of the column's levels."""
        if column.kind != "category":
            return np.ones(len(column.levels), bool)
        common = self._common.get(column.name, set()) - self._vetoed.get(column.name, set())
        return np.array([level in common for level in column.levels], bool)

    def masked(self, notes: Iterable[str], names: Iterable[str]) -> list[str]:
        """The notes without the rare levels that they quote. Columns' `names` stay."""
        kept = set(map(_loosely, names))

        def mask(quote: re.Match[str]) -> str:
            text = _loosely(_unquoted(quote[0]))
            return RARE if text in self._rare_texts and text not in kept else quote[0]

        return list(dict.fromkeys(_QUOTE.sub(mask, note) for note in notes))

    @cached_property
    def _rare_texts(self) -> set[str]:
        """Asked for only after the counting is done."""
        every = (level for column in self._seen for level in column.levels)
        named = (level for c in self._seen for level in compress(c.levels, self.may_name(c)))
        return set(map(_loosely, every)) - set(map(_loosely, named))


def _loosely(level: Any) -> str:
    """A note may quote a stray spelling of a level."""
    return " ".join(str(level).casefold().split())


def _unquoted(quote: str) -> str:
    try:
        return str(ast.literal_eval(quote))
    except (SyntaxError, ValueError):  # two apostrophes of the prose
        return quote
