"""The terms that a surrogate is made of: rules, slopes and the nodes of a tree."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from whyfit._arrays import Floats
from whyfit._records.record import (
    record,
    require,
    require_cells,
)
from whyfit._results.conditions import Condition, meeting
from whyfit._table import DAY, Column


def condition_text(condition: Condition, gaps: tuple[int, ...]) -> str:
    """Words that are exact for rows like the data: they leave out what the data never had.

    That is unseen levels, and missing unless the column is among those with `gaps`.
    """
    others = tuple(at for at in range(len(condition.column.levels)) if at not in condition.codes)
    nameable = not condition.column.withheld and all(map(condition.column.is_common, others))
    if condition.negated and 0 < len(others) <= len(condition.codes) and nameable:
        condition = replace(condition, codes=others, negated=False)
    return str(condition if condition.position in gaps else replace(condition, missing=False))


@dataclass(frozen=True)
class Rule:
    """1 for the rows that meet every condition, and 0 for the others."""

    conditions: tuple[Condition, ...]

    @classmethod
    def of(cls, path: Iterable[Condition]) -> "Rule":
        """With one condition for each column."""
        merged: dict[int, Condition] = {}
        for condition in path:
            known = merged.get(condition.position)
            merged[condition.position] = condition if known is None else known & condition
        return cls(tuple(merged.values()))

    @property
    def positions(self) -> tuple[int, ...]:
        return tuple(condition.position for condition in self.conditions)

    def at(self, matrix: Floats) -> Floats:
        return meeting(self.conditions, matrix).astype(np.float64)

    def clauses(self, gaps: tuple[int, ...]) -> list[str]:
        texts = [condition_text(condition, gaps) for condition in self.conditions]
        if len(texts) > 1:
            texts = [f"({text})" if text.endswith(" or missing") else text for text in texts]
        return [text if at == 0 else f"and {text}" for at, text in enumerate(texts)] or ["all rows"]


@dataclass(frozen=True)
class Slope:
    """A column's own value; for a time, in days."""

    column: Column
    position: int
    origin: float  # the cell that counts as zero
    stand_in: float  # the cell that missing counts as

    @property
    def positions(self) -> tuple[int, ...]:
        return (self.position,)

    def at(self, matrix: Floats) -> Floats:
        cells = matrix[:, self.position]
        cells = np.where(np.isnan(cells), self.stand_in, cells) - self.origin
        return cells / DAY if self.column.is_temporal else cells

    def clauses(self, gaps: tuple[int, ...]) -> list[str]:
        text = self.column.name
        if self.column.is_temporal:
            since = f" since {self.column.show(self.origin)}" if self.column.kind == "date" else ""
            text += f", in days{since}"
        if self.position in gaps:
            return [text, f"(missing counts as {self.column.show(self.stand_in)})"]
        return [text]


@dataclass(frozen=True)
class Node:
    """A node of a tree that is listed in preorder."""

    path: tuple[Condition, ...]
    value: float
    coverage: float
    is_leaf: bool


def _check_slope(slope: Slope) -> None:
    require(np.isfinite([slope.origin, slope.stand_in]).all(), "a slope has no proper origin")
    require_cells(slope.column, [slope.origin, slope.stand_in])


record(Rule, "Rule", conditions=tuple[Condition, ...])
record(
    Slope, "Slope", check=_check_slope, column=Column, position=int, origin=float, stand_in=float
)
record(Node, "Node", path=tuple[Condition, ...], value=float, coverage=float, is_leaf=bool)
