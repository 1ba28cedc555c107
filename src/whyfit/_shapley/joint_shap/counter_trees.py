"""Trees that count combinations: their players, their runs, and what is kept of the background."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._parallel import spans
from whyfit._shapley.joint_shap import counter_kernel
from whyfit._shapley.joint_shap.counter_kernel import Summary, Teams, room_for
from whyfit._shapley.joint_shap.enumeration import Reference, cells_of, require_few, worth_weights
from whyfit._trees.counters import CounterTrees, depth_of, offsets

_ENTRIES_PER_RUN = 2**21  # that a summary of the background could have at most
_KEPT_BYTES = 2**27  # of summaries. Those beyond are made again for every batch.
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
        self.left = _KEPT_BYTES


class TreeRun:
    """The `chosen` trees, for one score."""

    def __init__(
        self,
        trees: CounterTrees,
        teams: Teams,
        chosen: Ints,
        count: int,
        background: Reference,
        allowance: Allowance,
    ) -> None:
        self._job, self._count = (trees, teams, chosen), count
        self._background, self._folds = background, int(background.fold.max()) + 1
        self._depth, self._size = depth_of(trees), int(np.diff(teams.starts)[chosen[0]])
        members = teams.members[teams.starts[chosen, None] + np.arange(self._size)]
        self._cells = [np.ascontiguousarray(cells_of(members, count, own)) for own in (False, True)]
        self._allowance = allowance
        self._kept: Summary | None = None

    @property
    def cost(self) -> float:
        """CPU cycles for one row among many, which share histograms but may share no look-up."""
        fixed, summary = len(self._job[2]) * self._size * 2**self._size, self._summary()
        return float(fixed * (1 + self._folds / 4) + 12 * len(summary.keys) + 4 * len(summary.bits))

    def _summary(self) -> Summary:
        if self._kept is not None:
            return self._kept
        (_, teams, chosen), rows = self._job, len(self._background.mass)
        turns = int((1 << teams.linked[chosen]).sum())
        most = turns * rows  # of which only the pages that are written take any memory
        out = Summary(
            first_group=np.empty(turns + 1, np.int64),
            first_entry=np.empty(most + 1, np.int64),
            keys=np.empty(most * self._depth, np.uint64),
            bits=np.empty(most, np.int32),
            mass=np.empty(most),
        )
        room = room_for(rows, self._depth, 0, self._count, self._folds, 0)
        keys = counter_kernel.summarise(*self._job, *self._background, room, np.empty(rows), out)
        groups = out.first_group[-1]
        lengths = (turns + 1, groups + 1, keys, out.first_entry[groups], out.first_entry[groups])
        summary = Summary(*(part[:size].copy() for part, size in zip(out, lengths, strict=True)))
        if (size := sum(part.nbytes for part in summary)) <= self._allowance.left:
            self._allowance.left -= size
            self._kept = summary
        return summary

    def add(self, columns: Floats, paired: bool, totals: Floats) -> None:
        weights, rows = worth_weights(self._size, paired), columns.shape[1]
        cells, job = weights.shape[1], (*self._job, self._summary(), weights, self._cells[paired])
        at_once = max(1, min(rows, _ROWS_AT_ONCE, _SHARES_AT_ONCE // (cells * self._folds)))
        room = room_for(at_once, self._depth, self._size, self._count, self._folds, cells)
        shares = np.zeros((at_once, cells * self._folds))
        for block in spans(rows, at_once):
            some, own = (np.ascontiguousarray(whole[..., block]) for whole in (columns, totals))
            counter_kernel.add_values(*job, some, room, shares, own)
            if not np.may_share_memory(own, totals):
                totals[..., block] = own


def every_nth(trees: CounterTrees, step: int) -> CounterTrees:
    """A share of the trees, on which to measure the cost of all."""
    tests = np.split(trees.tests, trees.starts[1:-1])[::step]
    return trees._replace(
        starts=offsets([len(own) for own in tests]),
        tests=np.concatenate(tests),
        first_leaf=trees.first_leaf[::step].copy(),
    )
