"""A few distinct rules, each the best for what the earlier ones leave unexplained.

Every column and pair of columns is a seed. The best seeds are refined on the fine codes, one
condition at a time, and may grow or lose conditions. Once a rule is taken its gap is set to zero,
which seldom raises another seed's merit. So only the seeds that still lead are scanned again (the
lazy greedy search of Minoux, 1978).
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._parallel import on_threads
from whyfit._results.conditions import Condition
from whyfit._weak_spots import scan
from whyfit._weak_spots.bins import Binned
from whyfit._weak_spots.evidence import Judge, stands_out

MOST_PAIRED = 64  # columns
MOST_RULES, _MOST_ROUNDS = 10, 16
_SEEDS, _SCANS_AT_ONCE, _SWEEPS = 4, 32, 3
_FEWEST_ROWS = (10, 30)  # in a small table, and in a large one
_LARGEST_SHARE = 0.9  # a fault of more rows than this is the whole model's
_PRIOR_ROWS = 10
_NOISE = 20.0  # the merit that luck may give or take
_TRUST = 2 / 3  # with which a count's squared z-score is its likelihood ratio, to third order
# Costs are set high, so that luck seldom adds a condition to a real rule. A whole rule is worth
# testing on less, so each of its conditions gets this much back.
_REBATE = 3.5


class Clause(NamedTuple):
    chosen: Bools  # [BINS]
    cost: float


Rule = dict[int, Clause]  # by column


class Found(NamedTuple):
    merit: float
    fault: int
    rule: Rule

    @property
    def is_promising(self) -> bool:
        return self.merit + _REBATE * len(self.rule) > 0


class Candidate(NamedTuple):
    fault: int
    conditions: tuple[Condition, ...]
    explains: Bools  # [faults]: those that its rows show, as one class's loss is another's gain


class _Taken(NamedTuple):
    found: Found
    inside: Bools
    explains: Bools


class Search:
    """`rows` are the positions of the binned rows in the judges' table."""

    def __init__(
        self, table: Binned, judges: list[Judge], rows: Ints, most_conditions: int
    ) -> None:
        self.table, self.judges, self.rows, self.most = table, judges, rows, most_conditions
        self.everyone, width = np.arange(len(rows)), len(table.binnings)
        self.column_cost = 1 + 2 * math.log(width * len(judges))
        self.gaps = np.array([_decorrelated(judge, rows) for judge in judges])
        self.terms = np.ones((len(judges), len(rows), 4))
        self.covered = np.zeros(self.gaps.shape, bool)
        self.limits = []
        fewest = float(np.clip(len(rows) // 50, *_FEWEST_ROWS))
        for at, judge in enumerate(judges):
            self.terms[at, :, 2] = judge.usual[rows]
            self._set_gaps(at, self.gaps[at])
            prior = _PRIOR_ROWS * judge.typical_square(rows)
            trust, most = _TRUST * judge.fault.is_discrete, _LARGEST_SHARE * len(rows)
            self.limits.append(scan.Limits(fewest, most, judge.skew, trust, prior))
        self.detrended = np.zeros(len(judges), bool)
        self.taken: list[_Taken] = []
        # A seed is a fault and two columns, which are the same for a single column.
        self.seeds = np.array(
            [(at, *pair) for at in range(len(judges)) for pair in self._pairs(width)], np.int64
        )
        self.merits, self.fresh = np.full(len(self.seeds), np.inf), np.zeros(len(self.seeds), bool)
        self.strips = np.zeros((len(self.seeds), 2), np.int64)

    def _set_gaps(self, fault: int, gaps: Floats) -> None:
        self.terms[fault, :, 0], self.terms[fault, :, 1] = gaps * ~self.covered[fault], gaps * gaps

    def _pairs(self, width: int) -> list[tuple[int, int]]:
        columns = list(range(width) if self.most > 1 else ())
        if len(columns) > MOST_PAIRED:
            faults = range(len(self.judges))
            alone = [max(self._clause(f, at, self.everyone)[0] for f in faults) for at in columns]
            columns = sorted(np.argsort(alone, kind="stable")[-MOST_PAIRED:].tolist())
        # Only the second of a pair gets a set of levels, so that is the one with more of them.
        levels = self.table.axes.sizes * self.table.axes.unordered
        pairs = [(a, b) if levels[a] <= levels[b] else (b, a) for a, b in combinations(columns, 2)]
        return [(at, at) for at in range(width)] + pairs

    def candidates(self) -> list[Candidate]:
        for _ in range(_MOST_ROUNDS):
            found = self._best()
            while found.is_promising and self._detrend(found):
                found = self._best()
            if not found.is_promising or len(self.taken) == MOST_RULES:
                break
            self._take(self._tightened(found))
        binnings = self.table.binnings
        return [
            Candidate(
                found.fault,
                tuple(binnings[at].condition(found.rule[at].chosen) for at in sorted(found.rule)),
                explains,
            )
            for found, _, explains in self.taken
        ]

    def _best(self) -> Found:
        is_single = self.seeds[:, 1] == self.seeds[:, 2]
        picks = [
            *self._leading(np.flatnonzero(is_single)),
            *self._leading(np.flatnonzero(~is_single)),
        ]
        # Refining seldom doubles a merit that is clear of noise.
        bar = self.merits[picks].max() / 2 - _NOISE
        picks = [seed for seed in picks if not self.merits[seed] < bar] or picks[:1]
        return max(on_threads(self._refined, picks), key=lambda found: found.merit)

    def _leading(self, seeds: Ints) -> list[int]:
        while True:
            order = seeds[np.argsort(-self.merits[seeds], kind="stable")]
            if self.fresh[order[:_SEEDS]].all():
                return list(order[:_SEEDS])
            stale = order[~self.fresh[order]]
            count = max(_SCANS_AT_ONCE, np.count_nonzero(self.merits[stale] == np.inf))
            on_threads(self._scan, stale[:count].tolist(), "Searching")

    def _scan(self, seed: int) -> None:
        fault, one, other = self.seeds[seed].tolist()
        if one == other:
            self.merits[seed] = self._clause(fault, one, self.everyone)[0]
        else:
            codes, axes = self.table.coarse, self.table.coarse_axes
            box = scan.best_box(codes, axes, one, other, self.terms[fault], self.limits[fault])
            self.merits[seed], self.strips[seed] = box[0], box[1:]
        self.fresh[seed] = True

    def _clause(self, fault: int, at: int, rows: Ints) -> tuple[float, Clause]:
        chosen, table, terms = np.zeros(scan.BINS, bool), self.table, self.terms[fault]
        merit, cost = scan.best_condition(
            table.fine, table.axes, at, rows, terms, self.limits[fault], chosen
        )
        return merit - self.column_cost, Clause(chosen, cost + self.column_cost)

    def _inside(self, rule: Rule) -> Bools:
        inside = np.ones(len(self.rows), bool)
        for at, clause in rule.items():
            inside &= clause.chosen.take(self.table.fine[at])
        return inside

    def _extended(self, fault: int, rule: Rule, columns: list[int]) -> Found:
        """The best of the rule itself, and the rule with one condition more on any of `columns`."""
        rows, cost = np.flatnonzero(self._inside(rule)), sum(one.cost for one in rule.values())
        best = Found(-np.inf, fault, rule)
        if rule:
            gap, squares, usual, count = np.einsum("rt->t", self.terms[fault].take(rows, axis=0))
            merit = scan.strength(gap, squares, usual, count, self.limits[fault])
            best = Found(merit - cost, fault, rule)
        for at in columns:
            merit, clause = self._clause(fault, at, rows)
            if merit - cost > best.merit:
                best = Found(merit - cost, fault, rule | {at: clause})
        return best

    def _refined(self, seed: int) -> Found:
        fault, one, other = self.seeds[seed].tolist()
        low, high = self.strips[seed]
        strip = (self.table.coarse_of[one] >= low) & (self.table.coarse_of[one] <= high)
        start = {} if one == other else {one: Clause(strip, 0.0)}
        return self._polished(self._extended(fault, start, [other]))

    def _polished(self, found: Found) -> Found:
        """Choose each condition again given the others, and add one, until nothing changes."""
        fault = found.fault
        for _ in range(_SWEEPS + self.most):
            before = found.merit
            for at in list(found.rule):
                rest = {column: clause for column, clause in found.rule.items() if column != at}
                found = self._extended(fault, rest, [at])
            if 0 < len(found.rule) < self.most:
                unused = [at for at in range(len(self.table.binnings)) if at not in found.rule]
                found = self._extended(fault, found.rule, unused)
            if found.merit == before:
                break
        return found

    def _tightened(self, found: Found) -> Found:
        """Where two models agree there is neither gap nor noise, so a rule could take in such rows
        at no cost. Here every row has half of the rule's own variance.
        """
        if self.judges[found.fault].fault.kind != "loss":
            return found
        terms = self.terms[found.fault]
        variances = terms[:, 1:3].copy()
        terms[:, 1:3] = (variances + variances[self._inside(found.rule)].mean(axis=0)) / 2
        tight = self._polished(found._replace(merit=-np.inf))
        terms[:, 1:3] = variances
        return tight if tight.rule else found

    def _among(self, some: Bools) -> Bools:
        """The same rows, in the judges' table."""
        among = np.zeros(len(self.judges[0].gaps), bool)
        among[self.rows[some]] = True
        return among

    def _detrend(self, found: Found) -> bool:
        """If the best rule only shows a trend that other rows share, search what that leaves."""
        fault, inside = found.fault, self._inside(found.rule)
        judge, rest = self.judges[fault], ~np.asarray(self.covered.any(axis=0))
        if self.detrended[fault] or not judge.has_trend(self._among(rest)):
            return False
        sides = self._among(inside & ~self.covered[fault]), self._among(rest & ~inside)
        if stands_out(self.judges, fault, *sides, inside.mean(), searched=True):
            return False
        shared = judge.trend(self._among(rest), self.rows).clip(0)
        self._set_gaps(fault, _decorrelated(judge, self.rows, shared))
        self.detrended[fault] = True
        self.fresh[self.seeds[:, 0] == fault] = False
        return True

    def _take(self, found: Found) -> None:
        inside = self._inside(found.rule)
        new = inside & ~self.covered[found.fault]
        explains = self.terms[:, new, 0].sum(axis=1) > 0
        taken = _Taken(found, inside, explains)
        if not self._merged(taken, new) and 2 * new.sum() > inside.sum():
            self.taken.append(taken)
        for fault in np.flatnonzero(explains):
            self.covered[fault] |= inside
            self.terms[fault, inside, 0] = 0.0
        self.fresh[explains[self.seeds[:, 0]]] = False

    def _merged(self, later: _Taken, new: Bools) -> bool:
        """Whether one rule can stand for this and an earlier one, which it then replaces.

        That is the smallest rule that holds both. It is not worth widening a rule for a thin
        margin with a much weaker gap, and a weak rule on other columns would hide the strong one.
        """
        fault = later.found.fault
        for at, earlier in enumerate(self.taken):
            if earlier.found.fault != fault:
                continue
            hull = self._hull(earlier.found.rule, later.found.rule)
            inside = self._inside(hull)
            if not hull or (earlier.inside | later.inside).sum() < _LARGEST_SHARE * inside.sum():
                continue
            is_thin = 2 * new.sum() < earlier.inside.sum()
            ratio = self.gaps[fault, new].mean() / self.gaps[fault, earlier.inside].mean()
            is_alike = not is_thin and later.found.rule.keys() == earlier.found.rule.keys()
            if (is_alike or ratio > 1 / 2) and inside.sum() <= self.limits[fault].most:
                self.taken[at] = _Taken(earlier.found._replace(rule=hull), inside, earlier.explains)
                return True
            if is_thin:
                return True
        return False

    def _hull(self, one: Rule, other: Rule) -> Rule:
        hull = {}
        for at in one.keys() & other.keys():
            chosen, axes = one[at].chosen | other[at].chosen, self.table.axes
            if not axes.unordered[at] and len(steps := 1 + np.flatnonzero(chosen[1:])):
                chosen[steps[0] : steps[-1]] = True
            if not chosen.take(self.table.fine[at]).all():
                hull[at] = Clause(chosen, one[at].cost)
        return hull


def _decorrelated(judge: Judge, rows: Ints, shared: Floats | float = 0.0) -> Floats:
    """The weighted gaps, less as much of their cluster's mean as leaves them uncorrelated.

    This is the transform of generalised least squares for a random intercept. Without it, the luck
    of a few customers would look like a segment of many rows.
    """
    gaps: Floats = judge.weights[rows] * (judge.gaps[rows] - shared)
    if judge.clusters is None:
        return gaps
    clusters, centred = judge.clusters[rows], gaps - gaps.mean()
    sizes, totals = np.bincount(clusters), np.bincount(clusters, centred)
    pairs, squares = sizes @ (sizes - 1), centred @ centred
    if not pairs or not squares:
        return gaps
    correlation = np.clip((totals @ totals - squares) / pairs / (squares / len(gaps)), 0, 0.99)
    size = sizes[clusters]
    share = 1 - 1 / np.sqrt(1 + size * correlation / (1 - correlation))
    return np.asarray(gaps - share * np.bincount(clusters, gaps)[clusters] / size)
