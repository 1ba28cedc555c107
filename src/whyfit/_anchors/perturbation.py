"""The rules that one row meets, and the perturbed rows that put a rule to the test.

A column's candidate conditions are nested, so they form a *ladder*, and a rule is one *rung* on
each of a few ladders. Tightening or loosening a rule is then a step up or down.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._masking.marginals import Marginal, marginals_of, scaled_weights
from whyfit._predictor.bound import BoundModel, dummy_sets_of
from whyfit._results.conditions import Condition, meeting

# Pairs of a ladder and a rung on it, in the ladders' order.
Rule = tuple[tuple[int, int], ...]
# A rule's condition on one column, or all of its conditions on one set of dummies.
Clause = tuple[Condition, ...]


class ConditionLadder(NamedTuple):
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


def _ladders(marginal: Marginal, at: int, cell: float) -> list[ConditionLadder]:
    """Equality for a category, a gap or a flag; for a number, limits at the percentiles."""
    column, values, present = marginal.column, marginal.values, marginal.below[-1]
    total = present + marginal.missing

    def ladder(loosest: Condition, cuts: Floats, upper: bool, masses: Floats) -> ConditionLadder:
        return ConditionLadder(loosest, cuts, upper, (np.append(total, masses) + 1) / (total + 1))

    if column.is_categorical or not math.isfinite(cell) or len(values) < 3:
        only = Condition.equal_to(column, at, cell)
        start, stop = marginal.span(only)
        if stop - start == total:
            return []
        return [ladder(only, np.empty(0), False, np.array([stop - start]))]
    grid, below = marginal.percentile_cuts, values[values < cell]
    lows, highs = grid[grid < cell], grid[grid >= cell]
    if below.size:
        nearest = marginal.cut_above(below[-1])
        lows = np.union1d(lows, nearest if nearest < cell else below[-1])
    if marginal.missing:
        lows = np.union1d(lows, -math.inf)  # "is not missing"
    if cell < values[-1]:
        highs = np.union1d(highs, marginal.cut_above(cell))
    anything, highs = Condition(column, at), highs[::-1]
    both = (
        ladder(anything, lows, False, present - marginal.up_to(lows)),
        ladder(anything, highs, True, marginal.up_to(highs)),
    )
    return [each for each in both if each.cuts.size]


def with_rung(rule: Rule, ladder: int, rung: int) -> Rule:
    """The rule with one ladder moved to this rung; rung 0 drops its condition."""
    return tuple(sorted(pair for pair in (dict(rule) | {ladder: rung}).items() if pair[1]))


@dataclass(frozen=True)
class RuleSpace:
    """All the rules that `row` meets, and the real cells that meet each condition.

    An offset or exposure gets no condition and never varies: every row of `data` has the row's own.
    """

    marginals: list[Marginal]
    data: Floats
    weights: Floats  # with a mean of 1
    row: Floats
    ladders: list[ConditionLadder]
    unit: Ints  # for each column, the first of those that are replaced together with it
    _matched: dict[Clause, tuple[Ints, Floats]] = field(default_factory=dict)

    @classmethod
    def around(cls, model: BoundModel, row: Floats) -> "RuleSpace":
        marginals, unit = marginals_of(model), np.arange(len(row))
        data, held = model.data, np.isin(unit, model.offsets)
        ladders = [
            each for at in unit[~held].tolist() for each in _ladders(marginals[at], at, row[at])
        ]
        for columns in dummy_sets_of(model):
            free = columns[~held[columns]]
            unit[free] = free[:1]
        data = np.where(held, row, data) if held.any() else data
        return cls(marginals, data, scaled_weights(model), row, ladders, unit)

    def clauses(self, conditions: list[Condition]) -> list[Clause]:
        """The conditions, grouped by the cells that are replaced together."""
        by_unit: dict[int, list[Condition]] = {}
        for condition in conditions:
            by_unit.setdefault(self.unit[condition.position], []).append(condition)
        return [tuple(each) for each in by_unit.values()]

    def columns(self, clause: Clause) -> Ints:
        return np.flatnonzero(self.unit == self.unit[clause[0].position])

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

    def size(self, clause: Clause) -> float:
        """How much of the data meets the clause, in rows; if none, the row itself."""
        if len(clause) > 1:
            return float(self._matches(clause)[1][-1]) or 1.0
        start, stop = self.marginals[clause[0].position].span(clause[0])
        return stop - start or 1.0

    def cells(self, clause: Clause, picks: Floats) -> Floats:
        """Real cells that meet the clause, one for each quantile in [0, 1); else the row's own."""
        columns = self.columns(clause)
        if len(columns) == 1:
            marginal = self.marginals[columns[0]]
            start, stop = marginal.span(clause[0])
            if start < stop and not clause[0].missing:
                return np.asarray(marginal.values[_found(marginal.below, start, stop, picks), None])
        else:
            rows, below = self._matches(clause)
            if len(rows):
                picked = rows[_found(below, 0.0, below[-1], picks)]
                return np.asarray(self.data[np.ix_(picked, columns)])
        return np.tile(self.row[columns], (len(picks), 1))

    def _matches(self, clause: Clause) -> tuple[Ints, Floats]:
        """The rows that meet the clause, and their cumulative weight from 0."""
        if clause not in self._matched:
            rows = np.flatnonzero(meeting(clause, self.data))
            self._matched[clause] = rows, np.append(0.0, self.weights[rows].cumsum())
        return self._matched[clause]

    def breadth(self, rule: Rule) -> float:
        """The log of the share of rows that would meet the rule were the columns independent."""
        sizes = [self.size(clause) for clause in self.clauses(self.conditions(rule))]
        return float(np.log(np.array(sizes) / len(self.data)).sum())


def _found(below: Floats, start: float, stop: float, picks: Floats) -> Ints:
    """The items at these shares of the way from `start` to `stop` along the cumulative weight."""
    places = np.minimum(start + picks * (stop - start), math.nextafter(stop, 0))
    return np.searchsorted(below, places, "right") - 1


@dataclass(frozen=True)
class Perturbations:
    """A fixed sample of rows that can be made to meet any rule.

    All rules get the same rows and the same draws (common random numbers), so a difference in
    precision between two rules is not the luck of two samples.
    """

    space: RuleSpace
    rows: Floats
    seed: int
    _cells: dict[Clause, Floats] = field(default_factory=dict)

    @classmethod
    def draw(
        cls, space: RuleSpace, source: Ints, count: int, rng: np.random.Generator
    ) -> "Perturbations":
        """Drawn by weight from the data's rows at the positions `source`."""
        weights = space.weights[source]
        picked = rng.choice(source, count, p=weights / weights.sum() if np.ptp(weights) else None)
        return cls(space, space.data[picked], int(rng.integers(2**62)))

    def mixed(self, conditions: list[Condition], count: int | None = None) -> Floats:
        """The rows, or the first `count` of them, changed just where they break a condition."""
        rows = self.rows[:count].copy()
        for clause in self.space.clauses(conditions):
            if clause not in self._cells:
                self._cells[clause] = self._meeting(clause)
            rows[:, self.space.columns(clause)] = self._cells[clause][:count]
        return rows

    def reached(self, conditions: list[Condition]) -> Ints:
        """`RuleSpace.reached` for the mixed rows."""
        rows, rungs = self.mixed(conditions), self._reached_unmixed.copy()
        changed = {self.space.unit[condition.position] for condition in conditions}
        for at, ladder in enumerate(self.space.ladders):
            if self.space.unit[ladder.loosest.position] in changed:
                rungs[at] = ladder.reached(rows)
        return rungs

    @cached_property
    def _reached_unmixed(self) -> Ints:
        return self.space.reached(self.rows)

    def _meeting(self, clause: Clause) -> Floats:
        """The cells of the clause's columns, replaced together in the rows that break it."""
        columns = self.space.columns(clause)
        picks = np.random.default_rng([self.seed, int(columns[0])]).random(len(self.rows))
        drawn = self.space.cells(clause, picks)
        return np.where(meeting(clause, self.rows)[:, None], self.rows[:, columns], drawn)
