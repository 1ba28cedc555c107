"""Finding the columns that are one-hot dummies of one category.

Dummies are never on together. Nor, often, are two rare flags, so columns make a set only where
independent ones would hardly have stayed apart by luck. Names and neighbouring positions say
where to look first, and vouch for the levels that are too rare to prove anything alone.
"""

import math
import re
from collections.abc import Iterator
from functools import reduce
from operator import or_

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._table.schema import Schema

# The chance, at most, of taking independent flags for a set: with a common prefix, and without.
_RISK_IF_NAMED, _RISK = 0.01, 0.001
_MOST_SEARCHED = 2_000  # flags that neither names nor positions group; all pairs are compared
_MOST_FAILURES = 12
_ROWS_AT_ONCE = 4_096

Members = list[int]  # positions of columns


def dummy_sets(schema: Schema, data: Floats) -> list[Ints]:
    """The columns of each set, whether it is full or has a level dropped."""
    flags = _Flags(schema, data)
    if schema.named:
        flags.accept(flags.named())
    # Full sets go first, or a look-alike could take one of their columns.
    for full in (True, False):
        while runs := [run for run in flags.runs() if flags.is_full(run) or not full]:
            flags.accept(runs)
        flags.join_scattered(full)
    return sorted((np.sort(members) for members in flags.sets), key=min)


def _switched_on(schema: Schema, at: int, cells: Floats) -> Bools | None:
    """The rows with the greater of a column's two values (dummies may have been scaled)."""
    column = schema.columns[at]
    if column.kind == "category" and len(column.levels) <= 2 and set(column.levels) <= {0, 1}:
        return np.isin(cells, np.flatnonzero(column.levels))
    first = {cell for cell in cells[:16].tolist() if not math.isnan(cell)}
    if column.kind == "category" or column.is_temporal or len(first) > 2:
        return None
    known = cells[~np.isnan(cells)]
    if not len(known):
        return None
    low, high = known.min(), known.max()
    if low == high:
        return np.asarray(cells == 1) if high in (0, 1) else None
    return np.asarray(cells == high) if ((known == low) | (known == high)).all() else None


def _log_choices(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)


class _Flags:
    """The two-valued columns, each as the bits of the rows where it is on, and the sets so far."""

    def __init__(self, schema: Schema, data: Floats) -> None:
        self.schema, self.rows = schema, len(data)
        self.bits: dict[int, int] = {}
        self.sets: list[Members] = []
        for at in range(len(schema)):
            if (on := _switched_on(schema, at, data[:, at])) is not None:
                self.bits[at] = int.from_bytes(np.packbits(on).tobytes())
        self.counts = {at: bits.bit_count() for at, bits in self.bits.items()}

    def union(self, members: Members) -> int:
        return reduce(or_, (self.bits[at] for at in members), 0)

    def count(self, members: Members) -> int:
        return sum(self.counts[at] for at in members)

    def is_full(self, members: Members) -> bool:
        return self.count(members) == self.rows

    def free(self) -> Members:
        """The flags that are in no set yet. One that is never on may be a level never seen."""
        taken = {at for members in self.sets for at in members}
        return [at for at, count in self.counts.items() if at not in taken and count < self.rows]

    def surprise(self, count: int, others: int) -> float:
        """Minus the log of the chance that `count` random rows miss `others` given ones."""
        return _log_choices(self.rows, count) - _log_choices(self.rows - others, count)

    def evidence(self, counts: list[int]) -> float:
        """Like `surprise`, that flags with these counts all miss each other."""
        return sum(map(self.surprise, counts, np.cumsum([0, *counts]).tolist()))

    def evidence_for(self, members: Members) -> float:
        return self.evidence([self.counts[at] for at in members])

    def accept(self, candidates: list[Members]) -> None:
        """Take the most evident first, and then those that share no column with one taken."""
        taken = {at for members in self.sets for at in members}
        for members in sorted(candidates, key=lambda m: (-self.evidence_for(m), -len(m))):
            if taken.isdisjoint(members):
                self.sets.append(members)
                taken.update(members)

    def named(self) -> list[Members]:
        """Flags whose names begin alike, up to a separator, and that are never on together."""
        groups: dict[str, Members] = {}
        for at in self.bits:
            name = self.schema.names[at]
            for separator in re.finditer(r"[\W_]", name):
                groups.setdefault(name[: separator.end()], []).append(at)
        return [
            members
            for members in groups.values()
            if len(members) > 1
            and self.union(members).bit_count() == self.count(members)
            and (self.is_full(members) or self.evidence_for(members) > -math.log(_RISK_IF_NAMED))
        ]

    def runs(self) -> list[Members]:
        """Neighbouring flags that are never on together."""
        free, found = set(self.free()), []
        bar, reached = math.log(max(1, len(free)) / _RISK), -1
        for first in sorted(free):
            run, seen = [first], self.bits[first]
            while run[-1] + 1 in free and not seen & self.bits[run[-1] + 1]:
                run.append(run[-1] + 1)
                seen |= self.bits[run[-1]]
            if run[-1] == reached:  # only the tail of the last run
                continue
            reached = run[-1]
            if self.evidence_for(run) > bar:
                found.append(run)
        return found

    def join_scattered(self, full: bool) -> None:
        """Join free flags and incomplete sets, wherever they stand, by a search for cliques."""
        units = [members for members in self.sets if not self.is_full(members)]
        units += [[at] for at in self.free() if self.counts[at]]
        if not 2 <= len(units) <= _MOST_SEARCHED:
            return
        counts = np.array([self.count(members) for members in units])
        apart, failures = self._apart(units), 0
        tried = np.zeros(len(units), bool)
        for seed in np.argsort(-counts, kind="stable").tolist():
            if tried[seed] or not apart[seed].any() or failures == _MOST_FAILURES:
                continue
            clique = _heavy_clique(apart, counts, seed)
            tried[clique] = True
            clique = self._evident_part(clique, counts)
            joined = [at for unit in clique for at in units[unit]]
            if not clique or (full and not self.is_full(joined)):
                failures += 1
                continue
            self.sets = [members for members in self.sets if members[0] not in joined] + [joined]
            apart[clique] = apart[:, clique] = False

    def _apart(self, units: list[Members]) -> Bools:
        size = (self.rows + 7) // 8
        packed = np.array([np.frombuffer(self.union(m).to_bytes(size), np.uint8) for m in units])
        apart = np.ones((len(units), len(units)), bool)
        for start in range(0, size, _ROWS_AT_ONCE // 8):
            live = np.flatnonzero(apart.any(axis=1))
            on = np.unpackbits(packed[live, start : start + _ROWS_AT_ONCE // 8], axis=1)
            cells = on.astype(np.float32)
            apart[np.ix_(live, live)] &= cells @ cells.T == 0
        return apart

    def _evident_part(self, clique: Members, counts: Ints) -> Members:
        """The units that luck does not explain, allowing for all that the search could choose."""
        kept = sorted(clique, key=lambda unit: -counts[unit])
        while len(kept) > 1 and (total := int(counts[kept].sum())) < self.rows:
            rarest, rivals = int(counts[kept[-1]]), len(counts) - len(kept) + 1
            if self.surprise(rarest, total - rarest) > math.log(rivals / _RISK_IF_NAMED):
                break
            kept.pop()
        bar = _log_choices(len(counts), len(kept)) - math.log(_RISK)
        return kept if self.evidence(counts[kept].tolist()) > bar else []


def _heavy_clique(apart: Bools, counts: Ints, seed: int) -> Members:
    """Units that are all apart and cover many rows: a greedy choice, improved by exchanges."""
    clique = [seed, *_greedy(apart, counts, np.flatnonzero(apart[seed]))]
    while (better := next(_exchanges(apart, counts, clique), None)) is not None:
        clique = better
    return clique


def _greedy(apart: Bools, counts: Ints, candidates: Ints) -> Members:
    """Take each time the unit that leaves the most rows within reach."""
    chosen: Members = []
    reach = counts[candidates] + apart[np.ix_(candidates, candidates)] @ counts[candidates]
    while len(candidates):
        chosen.append(int(candidates[reach.argmax()]))
        stays = apart[chosen[-1], candidates]
        candidates, gone = candidates[stays], candidates[~stays]
        reach = reach[stays] - apart[np.ix_(candidates, gone)] @ counts[gone]
    return chosen


def _exchanges(apart: Bools, counts: Ints, clique: Members) -> Iterator[Members]:
    """Heavier cliques that put others in the place of one member."""
    clashes = (~apart[clique]).sum(axis=0)
    for member in clique:
        rivals = np.flatnonzero(clashes == ~apart[member])
        others = _greedy(apart, counts, rivals[rivals != member])
        if counts[others].sum() > counts[member]:
            yield [unit for unit in clique if unit != member] + others
