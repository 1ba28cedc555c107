"""The search for an anchor: grow a short rule that is precise enough, then loosen it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from whyfit._anchors.perturbation import Perturbations, Rule, with_rung
from whyfit._arrays import Bools, Floats, Ints
from whyfit._estimates import wilson_interval
from whyfit._results.conditions import meeting

_BEAM = 2
_CHILDREN = 3
_FEWEST_HITS = 10
_LEAST_GAIN = 0.1  # of the hits or the failures, whichever are fewer
_WILSON_Z = 2.0  # standard errors taken off a precision that is judged from few rows
_FIRST_WIDENING, _LAST_WIDENING = 2.0, 1.04
_SHARE_FOR_GROWING = 0.5


@dataclass
class BeamSearch:
    """Judges rules on one sample of mixed rows and on some real rows, within a budget.

    A *hit* is a row that gets the explained row's outcome. `hits` keeps them for each rule tried. A
    rule passes if its precision reaches `bar` on mixed rows and `real_bar` on real ones.
    """

    sample: Perturbations
    holds: Callable[[Floats], Bools]
    real: Floats
    real_weights: Floats
    real_hits: Bools
    real_bar: float
    left: int  # how many more samples may go to the model
    hits: dict[Rule, Bools] = field(default_factory=dict)

    def find(self, bar: float) -> Rule:
        """A broad rule whose precision reaches `bar`, or else the most precise that was met."""
        rule = self._grow(bar)
        return self._loosen(rule, bar) if self._passes(rule, bar) else rule

    def _judge(self, rules: list[Rule]) -> list[Rule]:
        """Try rules in one call of the model; returns those that the budget stretched to."""
        new = [rule for rule in dict.fromkeys(rules) if rule not in self.hits][: self.left]
        if new:
            self.left -= len(new)
            samples = [self.sample.mixed(self.sample.space.conditions(rule)) for rule in new]
            answers = self.holds(np.vstack(samples)).reshape(len(new), -1)
            self.hits.update(zip(new, answers, strict=True))
        return [rule for rule in dict.fromkeys(rules) if rule in self.hits]

    def _true_to_real_rows(self, rule: Rule) -> bool:
        met = meeting(self.sample.space.conditions(rule), self.real)
        weights = self.real_weights[met]
        return bool(weights[self.real_hits[met]].sum() >= self.real_bar * weights.sum())

    def _precision(self, rule: Rule) -> float:
        return float(self.hits[rule].mean())

    def _passes(self, rule: Rule, bar: float) -> bool:
        return self._precision(rule) >= bar and self._true_to_real_rows(rule)

    def _grow(self, bar: float) -> Rule:
        """Tighten the most precise rules by one condition at a time, until one passes."""
        beam, breadth, plenty = self._judge([()]), self.sample.space.breadth, self.left
        while beam:
            passing = [rule for rule in self.hits if self._passes(rule, bar)]
            if passing:
                return max(passing, key=breadth)
            # Long rules are found one branch at a time, or the budget would end first.
            thrifty = self.left < _SHARE_FOR_GROWING * plenty
            count, reached = 1 if thrifty else _CHILDREN, self._precision(beam[0])
            parents = [rule for rule in beam if self.hits[rule].sum() >= _FEWEST_HITS]
            tried = self._judge(
                [new for rule in parents for new in self._children(rule, bar, count)]
            )
            gain = max(map(self._precision, tried), default=0.0) - reached
            # No limit helps much, so try holding a whole column still.
            if reached < bar and gain < _LEAST_GAIN * min(reached, 1 - reached) + 1e-9:
                tried = self._judge(self._pinned(beam[0])[:count]) + tried
            beam = sorted(tried, key=self._precision, reverse=True)[: 1 if thrifty else _BEAM]
        return max(self.hits, key=self._precision)

    def _pinned(self, rule: Rule) -> list[Rule]:
        """The rule with one more column held at the row's value, the most helpful first.

        This finds a way on where no single limit helps: when the outcome is too rare to be seen,
        or a column matters on both sides. Failing rows take random cells from the explained row.
        """
        if self.left < 2:
            return []
        self.left -= 1
        space, rng = self.sample.space, np.random.default_rng(self.sample.seed)
        failing = self.sample.mixed(space.conditions(rule))[~self.hits[rule]]
        rows = failing[np.arange(len(self.sample.rows)) % len(failing)]
        rate = rng.random((len(rows), 1))
        taken = rng.random(rows.shape)[:, space.unit] < rate
        hits = self.holds(np.where(taken, space.row, rows))
        helps = (hits - hits.mean()) @ (taken - rate)
        pinned: dict[int, Rule] = {}
        for at, ladder in enumerate(space.ladders):
            column = space.unit[ladder.loosest.position]
            pinned[column] = with_rung(pinned.get(column, rule), at, len(ladder.shares) - 1)
        return [
            pinned[at] for at in sorted(pinned, key=lambda at: -helps[at]) if pinned[at] != rule
        ]

    def _children(self, rule: Rule, bar: float, count: int) -> list[Rule]:
        """The most promising ways to tighten a rule, judged on rows whose answers are known."""
        space, hits = self.sample.space, self.hits[rule]
        conditions = space.conditions(rule)
        if hits.mean() >= bar:  # so it is the real rows that it fails on
            met = meeting(conditions, self.real)
            reached, hits = space.reached(self.real[met]), self.real_hits[met]
        else:
            reached = self.sample.reached(conditions)
        rungs, current = np.arange(space.heights.max(initial=1)), np.zeros(len(reached), np.intp)
        for at, rung in rule:
            current[at] = rung
        counts, wins = (_at_or_above(part, len(rungs)) for part in (reached, reached[:, hits]))
        tighter = (rungs > current[:, None]) & (rungs < space.heights[:, None])
        # A rung that shuts out no failure is no use, and one that no row meets is a long shot.
        useful = tighter & (counts - wins < len(hits) - hits.sum())
        promise = np.where(useful, wilson_interval(wins, counts, _WILSON_Z)[0], -1.0)
        order = np.argsort(-promise.max(axis=1), kind="stable")[: useful.any(axis=1).sum()]
        return [with_rung(rule, at, int(promise[at].argmax())) for at in order[:count].tolist()]

    def _loosen(self, rule: Rule, bar: float) -> Rule:
        """Drop what is not needed, then widen the limits by ever smaller factors."""
        ladders = self.sample.space.ladders
        factors = {at: math.inf for at, _ in rule}
        while factors:
            before, moves = dict(rule), {}
            for at, factor in factors.items():
                shares = ladders[at].shares
                moves[at] = min(
                    before[at] - 1, int(np.argmax(shares <= shares[before[at]] * factor))
                )
            rule = self._after_best(rule, moves, bar)
            for at, rung in moves.items():
                if dict(rule).get(at, 0) == rung:
                    done = rung == 0
                else:
                    tried = ladders[at].shares[rung] / ladders[at].shares[before[at]]
                    factors[at] = min(_FIRST_WIDENING, tried**0.5)
                    done = rung == before[at] - 1 or factors[at] < _LAST_WIDENING
                if done:
                    del factors[at]
        return rule

    def _after_best(self, rule: Rule, moves: dict[int, int], bar: float) -> Rule:
        """Make as many of the moves as the bar allows, the cheapest gains in breadth first.

        It takes two calls of the model, since a call can cost more than the rows in it.
        """
        breadth, precision = self.sample.space.breadth, self._precision(rule)
        alone = {with_rung(rule, at, rung): at for at, rung in moves.items()}
        tried = self._judge([each for each in alone if self._true_to_real_rows(each)])
        loss = {
            each: precision - self._precision(each) for each in tried if self._passes(each, bar)
        }
        grain, chain = 1 / len(self.hits[rule]), [rule]
        for each in sorted(loss, key=lambda r: (breadth(rule) - breadth(r)) / max(loss[r], grain)):
            joint = with_rung(chain[-1], alone[each], moves[alone[each]])
            if precision - loss[each] >= bar and self._true_to_real_rows(joint):
                precision -= loss[each]
                chain.append(joint)
        return next(each for each in reversed(self._judge(chain)) if self._passes(each, bar))


def _at_or_above(reached: Ints, rungs: int) -> Ints:
    """``[ladders, rungs]``: how many rows meet each rung."""
    cells = reached + rungs * np.arange(len(reached))[:, None]
    counts = np.bincount(cells.ravel(), minlength=len(reached) * rungs).reshape(-1, rungs)
    return np.asarray(counts[:, ::-1].cumsum(axis=1)[:, ::-1])
