"""Trees that count combinations: their players, their runs, and what is kept of the background."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._shapley.joint_shap import counter_kernel
from whyfit._shapley.joint_shap.counter_kernel import Summary, Teams, room_for
from whyfit._shapley.joint_shap.enumeration import cells_of, require_few, worth_weights
from whyfit._trees.counters import CounterTrees, depth_of, offsets

_ENTRIES_PER_RUN = 2**21  # that a summary of the background could have at most
_ROWS_AT_ONCE = 4096
_SHARES_AT_ONCE = 2**20


def teams_of(trees: CounterTrees, players: Ints) -> Teams:
    """`players` gives each input's."""
    owners = players[trees.source].tolist()
    reads = [set(owners[first:last]) for first, last in pairwise(trees.first_element.tolist())]
    members, linked, of_test = [], [], []
    for first, last in pairwise(trees.starts.tolist()):
        tests = [reads[test] for test in trees.tests[first:last].tolist()]
        shared = set[int]().union(*(test for test in tests if len(test) > 1))
        team = [*sorted(shared), *sorted(set[int]().union(*tests) - shared)]
        require_few(len(team))
        members.append(team)
        linked.append(len(shared))
        of_test += [sum(1 << team.index(player) for player in test) for test in tests]
    starts = offsets([len(team) for team in members])
    parts = (np.concatenate(members), linked, of_test, players)
    return Teams(starts, *(np.array(part, np.int64) for part in parts))


def runs_of(teams: Teams, background: int) -> Iterator[Ints]:
    """All the trees, in runs that have equally many players and a summary of bounded size."""
    sizes = np.diff(teams.starts)
    for size in np.unique(sizes):
        trees = np.flatnonzero(sizes == size)
        load = np.cumsum(background << teams.linked[trees]) // _ENTRIES_PER_RUN
        yield from np.split(trees, np.flatnonzero(np.diff(load)) + 1)


class Allowance:
    """How many more bytes of summaries a game may keep. Threads may overdraw it by a run each."""

    def __init__(self) -> None:
        self.left = 2**27


class TreeRun:
    """The `chosen` trees, against a background ``[reads, rows]`` whose rows have that `mass`."""

    def __init__(
        self,
        trees: CounterTrees,
        teams: Teams,
        chosen: Ints,
        count: int,
        background: tuple[Floats, Floats],
        allowance: Allowance,
    ) -> None:
        self._trees, self._teams, self._chosen, self._count = trees, teams, chosen, count
        self._background, self._allowance = background, allowance
        self._depth, self._size = depth_of(trees), int(np.diff(teams.starts)[chosen[0]])
        self._members = teams.members[teams.starts[chosen, None] + np.arange(self._size)]
        self._kept: Summary | None = None

    @property
    def cost(self) -> float:
        """CPU cycles for one row among many, which share histograms but may share no look-up."""
        summary = self._summary()
        by_background = 12 * len(summary.keys) + 4 * len(summary.bits)
        return float(by_background + len(self._chosen) * self._size * 2**self._size)

    def _summary(self) -> Summary:
        if self._kept is not None:
            return self._kept
        trees, teams, chosen, (columns, mass) = (
            self._trees,
            self._teams,
            self._chosen,
            self._background,
        )
        turns = int((1 << teams.linked[chosen]).sum())
        most = turns * len(mass)  # of which only the pages that are written take any memory
        out = Summary(
            *(np.empty(turns + 1, np.int64), np.empty(most + 1, np.int64)),
            *(np.empty(most * self._depth, np.uint64), np.empty(most, np.int32), np.empty(most)),
        )
        room, held = room_for(len(mass), self._depth, 0, self._count), np.empty(len(mass))
        keys = counter_kernel.summarise(trees, teams, chosen, columns, mass, room, held, out)
        groups = out.first_group[-1]
        lengths = (turns + 1, groups + 1, keys, out.first_entry[groups], out.first_entry[groups])
        summary = Summary(*(part[:size].copy() for part, size in zip(out, lengths, strict=True)))
        if (size := sum(part.nbytes for part in summary)) <= self._allowance.left:
            self._allowance.left -= size
            self._kept = summary
        return summary

    def add(self, columns: Floats, paired: bool, totals: Floats) -> None:
        """Add to `totals` ``[cells, rows]`` for `columns` ``[reads, rows]``."""
        weights = worth_weights(self._size, paired)
        cells = np.ascontiguousarray(cells_of(self._members, self._count, paired))
        job = self._trees, self._teams, self._chosen, self._summary(), weights, cells
        rows = totals.shape[1]
        at_once = max(1, min(rows, _ROWS_AT_ONCE, _SHARES_AT_ONCE // weights.shape[1]))
        room = room_for(at_once, self._depth, self._size, self._count)
        shares = np.zeros((at_once, weights.shape[1]))
        for start in range(0, rows, at_once):
            block = np.ascontiguousarray(columns[:, start : start + at_once])
            own = np.ascontiguousarray(totals[:, start : start + at_once])
            counter_kernel.add_values(*job, block, room, shares, own)
            if at_once < rows or not totals.flags.c_contiguous:
                totals[:, start : start + at_once] = own
