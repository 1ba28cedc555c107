"""The rules that one row meets, and the mixed rows that put a rule to the test."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._removal.bins import Marginals
from whyfit._results.conditions import Condition

_PERCENTILES = np.arange(1, 100) / 100

# Pairs of a ladder and a rung on it, in the ladders' order.
Rule = tuple[tuple[int, int], ...]


class Ladder(NamedTuple):
    """Ever tighter conditions on one column, all met by the row. Rung 0 is no condition.

    A number has two: lower limits that rise to the row's value, and upper limits that fall to it.
    """

    loosest: Condition
    cuts: Floats  # for rungs 1, 2, ...; empty if the loosest condition is the only one
    upper: bool
    shares: Floats  # for rungs 0, 1, ...: how much of the data meets it, counting the row itself

    def condition(self, rung: int) -> Condition:
        if not self.cuts.size:
            return self.loosest
        limit = {"high" if self.upper else "low": float(self.cuts[rung - 1])}
        return Condition(self.loosest.column, self.loosest.position, **limit)  # type: ignore[arg-type]

    def reached(self, rows: Floats) -> Ints:
        """The tightest rung that each row meets."""
        if not self.cuts.size:
            return self.loosest.holds(rows).astype(np.intp)
        cells = rows[:, self.loosest.position]
        if self.upper:
            rungs = np.searchsorted(-self.cuts, -cells, "right")
        else:
            rungs = np.searchsorted(self.cuts, cells)
        return np.where(np.isnan(cells), 0, rungs)


def _ladders(marginals: Marginals, at: int, cell: float) -> list[Ladder]:
    column, present = marginals.schema.columns[at], marginals.present(at)

    def ladder(loosest: Condition, cuts: Floats, upper: bool, counts: Ints) -> Ladder:
        shares = (np.append(marginals.size, counts) + 1) / (marginals.size + 1)
        return Ladder(loosest, cuts, upper, shares)

    if (
        column.is_categorical
        or not math.isfinite(cell)
        or np.count_nonzero(present[1:] != present[:-1]) < 2
    ):
        only = Condition.equal_to(column, at, cell)
        start, stop = marginals.span(only)
        if stop - start == marginals.size:
            return []
        return [ladder(only, np.empty(0), False, np.array([stop - start]))]
    grid, below = marginals.cuts(at, _PERCENTILES), present[present < cell]
    lows, highs = grid[grid < cell], grid[grid >= cell]
    if below.size:
        nearest = marginals.cut_above(at, below[-1])
        lows = np.union1d(lows, nearest if nearest < cell else below[-1])
    if len(present) < marginals.size:
        lows = np.union1d(lows, -math.inf)  # "is not missing"
    if cell < present[-1]:
        highs = np.union1d(highs, marginals.cut_above(at, cell))
    anything, highs = Condition(column, at), highs[::-1]
    both = (
        ladder(anything, lows, False, len(present) - np.searchsorted(present, lows, "right")),
        ladder(anything, highs, True, np.searchsorted(present, highs, "right")),
    )
    return [each for each in both if each.cuts.size]


def with_rung(rule: Rule, ladder: int, rung: int) -> Rule:
    return tuple(sorted(pair for pair in (dict(rule) | {ladder: rung}).items() if pair[1]))


@dataclass(frozen=True)
class Space:
    marginals: Marginals
    row: Floats
    ladders: list[Ladder]

    @classmethod
    def around(cls, marginals: Marginals, row: Floats) -> "Space":
        ladders = [each for at, cell in enumerate(row) for each in _ladders(marginals, at, cell)]
        return cls(marginals, row, ladders)

    def conditions(self, rule: Rule) -> list[Condition]:
        """The rule with one condition for each column."""
        by_column: dict[int, Condition] = {}
        for ladder, rung in rule:
            condition = self.ladders[ladder].condition(rung)
            by_column[condition.position] = by_column.get(condition.position, condition) & condition
        return list(by_column.values())

    @cached_property
    def heights(self) -> Ints:
        """How many rungs each ladder has."""
        return np.array([len(ladder.shares) for ladder in self.ladders], np.intp)

    def reached(self, rows: Floats) -> Ints:
        """``[ladders, rows]``: the tightest rung that each row meets."""
        rungs = [ladder.reached(rows) for ladder in self.ladders]
        return np.array(rungs, np.int16).reshape(len(self.ladders), len(rows))

    def pool(self, condition: Condition) -> Floats:
        """The column's cells that meet the condition; the row's own if the data have none."""
        start, stop = self.marginals.span(condition)
        at = condition.position
        return self.marginals.ordered[at, start:stop] if start < stop else self.row[at : at + 1]

    def breadth(self, rule: Rule) -> float:
        """The log of the share of rows that would meet the rule were the columns independent."""
        sizes = [len(self.pool(condition)) for condition in self.conditions(rule)]
        return float(np.log(np.array(sizes) / self.marginals.size).sum())


@dataclass(frozen=True)
class Mixer:
    """A fixed sample of rows that can be made to meet any rule, so that rules differ by no luck."""

    space: Space
    rows: Floats
    seed: int
    _picks: dict[int, Floats] = field(default_factory=dict)
    _cells: dict[Condition, Floats] = field(default_factory=dict)

    @classmethod
    def draw(cls, space: Space, source: Floats, count: int, rng: np.random.Generator) -> "Mixer":
        return cls(space, source[rng.integers(len(source), size=count)], int(rng.integers(2**62)))

    def mixed(self, conditions: list[Condition], count: int | None = None) -> Floats:
        """The rows, or the first `count` of them, changed just where they break a condition."""
        rows = self.rows[:count].copy()
        for condition in conditions:
            if condition not in self._cells:
                self._cells[condition] = self._meeting(condition)
            rows[:, condition.position] = self._cells[condition][:count]
        return rows

    def reached(self, conditions: list[Condition]) -> Ints:
        """`Space.reached` for the mixed rows."""
        rows, rungs = self.mixed(conditions), self._reached_unmixed.copy()
        changed = {condition.position for condition in conditions}
        for at, ladder in enumerate(self.space.ladders):
            if ladder.loosest.position in changed:
                rungs[at] = ladder.reached(rows)
        return rungs

    @cached_property
    def _reached_unmixed(self) -> Ints:
        return self.space.reached(self.rows)

    def _meeting(self, condition: Condition) -> Floats:
        """The column's cells, with those that break the condition replaced."""
        at, pool = condition.position, self.space.pool(condition)
        if at not in self._picks:
            self._picks[at] = np.random.default_rng([self.seed, at]).random(len(self.rows))
        drawn = pool[(self._picks[at] * len(pool)).astype(np.intp)]
        return np.where(condition.holds(self.rows), self.rows[:, at], drawn)
