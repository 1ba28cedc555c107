"""SAGE values and their errors, which count both the rows and the sampling."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._estimates import among, deal, numbered, standard_error, unit_of
from whyfit._losses.losses import Loss
from whyfit._losses.per_row import per_row
from whyfit._parallel import spans, track
from whyfit._sage.coalitions import AllCoalitions, Orders
from whyfit._sage.plan import Plan
from whyfit._sage.removal import Removal

_NUMBERS_PER_BLOCK = 2**20  # fixed, since each block has its own random numbers
_JACKKNIFE_GROUPS = 10
_FLOOR = 16  # a mean of m draws is at least 1 / (_FLOOR * m) of the row's own prediction
_TIES = 11  # digits


class Estimate(NamedTuple):
    values: Floats
    std_error: Floats


def by_rows(removal: Removal, loss: Loss, plan: Plan, clusters: Ints | None, seed: int) -> Estimate:
    """Every row has its own orders and draws, so the spread of their credits counts all errors.

    With four pieces there are two extrapolations. Their difference is more than the bias that the
    better one has left, and is added to its error.
    """
    players, full = len(removal.playing), _each(loss.take(plan.rows), removal.own[plan.rows])
    every = None if plan.orders else AllCoalitions(players)
    coalitions = 2 * players - 1 if every is None else every.size
    credit, bias = np.zeros((2, len(plan.rows), players))
    # Rows with like targets and losses feel a draw alike, so they are made neighbours.
    target = loss.target[plan.rows]
    kinds = target.argmax(axis=1) if target.ndim == 2 else numbered(target, len(target), "y")
    order, blocks = np.lexsort((full, kinds)), []
    for draws in np.unique(plan.draws).tolist():
        units = np.repeat(order[plan.draws[order] == draws], max(plan.orders, 1))
        numbers = (
            coalitions * min(plan.pieces * draws, len(removal.background)) * len(removal.empty)
        )
        blocks += [units[span] for span in spans(len(units), max(1, _NUMBERS_PER_BLOCK // numbers))]
    for at, units in track(list(enumerate(blocks)), "Playing coalitions"):
        random, rows = np.random.default_rng([seed, 2, at]), plan.rows[units]
        played = every or Orders.drawn(random, len(units), players)
        draws = int(plan.draws[units[0]])
        if plan.pieces * draws >= len(removal.background):
            mixed = removal.mixed(rows, np.arange(len(removal.background))[None], played)
            means: Floats = (removal.shares @ mixed)[:, :, None]
            best = worse = _mean_losses(removal, loss, rows, means, np.inf)
        else:
            others = removal.drawn(random, len(rows), plan.pieces, draws)
            mixed = removal.mixed(rows, others, played)
            means = mixed.reshape(len(rows), coalitions, plan.pieces, draws, -1).mean(axis=3)
            best, worse = _extrapolated(removal, loss, rows, means, draws)
        np.add.at(credit, units, played.credit(best, full[units]))
        np.add.at(bias, units, played.credit(best - worse, np.zeros(len(units))))
    credit, bias = credit / max(plan.orders, 1), bias / max(plan.orders, 1)
    weights = (1.0 if loss.weights is None else loss.weights[plan.rows]) / plan.chances
    own = among(clusters, plan.rows)
    errors = [standard_error(terms, own, weights=weights) for terms in credit.T]
    values, bias = (np.average(terms, axis=0, weights=weights) for terms in (credit, bias))
    return Estimate(values, np.hypot(errors, bias))


def _each(loss: Loss, outputs: Floats) -> Floats:
    if (each := per_row(loss, outputs)) is None:
        raise ValueError("The loss must always return one number, or always one for each row.")
    return each


def _extrapolated(
    removal: Removal, loss: Loss, rows: Ints, means: Floats, draws: int
) -> tuple[Floats, Floats]:
    """From the pieces' `means`: the best losses ``[n, coalitions]``, and the next best."""
    losses = [_mean_losses(removal, loss, rows, means, draws)]
    while means.shape[2] > 1:
        means, draws = (means[:, :, ::2] + means[:, :, 1::2]) / 2, 2 * draws
        losses.append(_mean_losses(removal, loss, rows, means, draws))
    steps = 2 * np.array(losses[1:]) - losses[:-1]
    return steps[-1], steps[0]


def _mean_losses(removal: Removal, loss: Loss, rows: Ints, means: Floats, draws: float) -> Floats:
    """``[n, coalitions]``: the mean loss of `means` ``[n, coalitions, pieces, outputs]``."""
    if loss.name == "log_loss":
        # A forest may give a class no chance in every draw, which would cost far too much.
        own = removal.chances(rows)[:, None, None]
        means = means.clip(own / (_FLOOR * draws), 1 - (1 - own) / (_FLOOR * draws))
    judged = removal.scale.judged(means.reshape(-1, means.shape[-1]))
    each = _each(loss.take(np.repeat(rows, len(judged) // len(rows))), judged)
    return np.asarray(each.reshape(means.shape[:3]).mean(axis=2))


def by_table(
    removal: Removal, loss: Loss, plan: Plan, clusters: Ints | None, seed: int
) -> Estimate:
    """For a loss such as the AUC. All rows share an order and draws, so noise keeps their ranks."""
    players, rows, everyone = len(removal.playing), plan.rows, np.arange(len(removal.background))
    table = _Table(loss, plan, among(clusters, rows), removal.own[rows], seed)
    full, rounds = table.score(removal.own[rows]), []
    unit = unit_of(removal.empty if removal.empty.any() else removal.own)
    for at in track(range(max(plan.orders, 1)), "Playing coalitions"):
        random = np.random.default_rng([seed, 2, at])
        played = Orders.drawn(random, 1, players) if plan.orders else AllCoalitions(players)
        others: Ints = everyone[None]
        shares = removal.shares[None]
        if 2 * (draws := int(plan.draws[0])) < len(everyone) and plan.orders:
            others = removal.drawn(random, 1, 2, draws)
            shares = np.repeat([[0.5, 0.5], [1, 0], [0, 1]], draws, axis=1) / draws
        numbers = played.size * others.size * len(removal.empty)
        blocks = spans(len(rows), max(1, _NUMBERS_PER_BLOCK // numbers))
        means = np.concatenate([shares @ removal.mixed(rows[b], others, played) for b in blocks])
        means = (means / unit).round(_TIES) * unit  # rows that only rounding parts must stay tied
        scores = []
        for whole, *halves in means.transpose(1, 2, 0, 3):
            scores.append(table.score(removal.scale.judged(whole)))
            if halves:
                parts = [table.loss.score(removal.scale.judged(half)).value for half in halves]
                scores[-1][0] = 2 * scores[-1][0] - np.mean(parts)
        rounds.append(played.credit(np.transpose(scores), full))
    each, mean = np.array(rounds)[:, 0], np.mean(rounds, axis=0)
    sampling = standard_error(each, widen="tails") if plan.orders else 0.0
    return Estimate(mean[0], np.hypot([table.error(terms) for terms in mean[1:].T], sampling))


class _Table:
    """Scores the played rows: the value, then terms whose mean has the same sampling error."""

    def __init__(
        self, loss: Loss, plan: Plan, clusters: Ints | None, own: Floats, seed: int
    ) -> None:
        self.loss, self._clusters, self._kept = loss.take(plan.rows), clusters, []
        if np.ptp(plan.chances):
            weights = 1.0 if self.loss.weights is None else self.loss.weights
            self.loss = replace(self.loss, weights=weights / plan.chances)
        if self.loss.score(own).influence is None:
            group = deal(len(own) if clusters is None else clusters, _JACKKNIFE_GROUPS, seed)
            self._kept = [np.flatnonzero(group != left) for left in range(group.max() + 1)]
            self._clusters = None

    def score(self, outputs: Floats) -> Floats:
        value, terms = self.loss.score(outputs)
        if terms is None:  # Tukey's pseudo-values, but for their sign and a constant
            terms = np.array([self._without(kept, outputs) for kept in self._kept])
            terms = (len(terms) - 1) * terms
        return np.append(value, terms)

    def _without(self, kept: Ints, outputs: Floats) -> float:
        try:
            return self.loss.take(kept).score(outputs[kept]).value
        except ValueError:
            self.loss.outputs.model.notes.warn(
                "The standard errors are unknown, because the loss cannot be taken over a part of "
                "the rows. Have it return one value per row."
            )
            return np.nan

    def error(self, terms: Floats) -> float:
        return float(standard_error(terms, self._clusters))
