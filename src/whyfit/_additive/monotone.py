"""Curves that keep a direction: the posterior's mode among those whose every step has that sign."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import linalg

from whyfit._additive.evidence import Fit
from whyfit._arrays import Floats, Ints

# How far a limit yields to a unit of force. Many limits of a flat curve say the same thing, and
# would make the equations singular if they were rigid.
_GIVE = 1e-11


class _Limits(NamedTuple):
    """Of one curve. The product of `rises` with its coefficients may not be negative."""

    rises: Floats  # [steps - 1, directions]
    directions: Ints  # in the fit; the dense ones come first
    dense: int


def keep_directions(fit: Fit, signs: Mapping[int, float]) -> None:
    """Sequential quadratic programming, for one score. `signs` is by axis."""
    for attempt in range(10 if _limits(fit, signs) else 0):
        step = fit.newton_step()[0]
        target = _nearest(fit, _limits(fit, signs), (fit.coefs + step)[0])[None]
        before = fit.objective(fit.coefs, fit.sums)
        # Once within the limits, any part of the way to the target is within them too.
        fit.advance(target - fit.coefs) if attempt else fit.move_to(target)
        if abs(before - fit.objective(fit.coefs, fit.sums)) < 0.02:
            break


def _limits(fit: Fit, signs: Mapping[int, float]) -> list[_Limits]:
    limits = []
    for prior, own in zip(fit.priors, fit.directions, strict=True):
        if len(prior.axes) == 1 and (at := prior.axes[0]) in signs:
            order = np.argsort(~fit.dense[own], kind="stable")
            rises = signs[at] * np.diff(prior.basis[: fit.rows.axes[at].steps, order], axis=0)
            limits.append(_Limits(rises, own.start + order, int(fit.dense[own].sum())))
    return [own for own in limits if own.rises.any()]


def _nearest(fit: Fit, limits: list[_Limits], coefs: Floats) -> Floats:
    """The nearest coefficients within the limits, as the posterior measures distance."""
    spreads, [root] = np.sqrt(fit.variance[0]), fit.roots
    scaled, slacks = [], []
    for own in limits:
        lengths = np.linalg.norm(own.rises * spreads[own.directions], axis=1) + 1e-300
        scaled.append(own._replace(rises=own.rises * spreads[own.directions] / lengths[:, None]))
        slacks.append(own.rises @ coefs[own.directions] / lengths)
    if (worst := -min(slack.min() for slack in slacks)) <= 0:
        return coefs
    bound = np.concatenate([own.directions[: own.dense] for own in limits])
    rows = root[fit.dense.cumsum()[bound] - 1] / spreads[bound, None]
    precision = np.linalg.inv(rows @ rows.T)
    move = worst * _least_move(scaled, np.concatenate(slacks) / worst, bound, precision, len(coefs))
    moved = coefs + spreads * move
    # The other terms follow, as far as they are correlated with these.
    moved[fit.dense] = coefs[fit.dense] + root @ (precision @ move[bound] @ rows)
    return np.asarray(moved)


def _least_move(
    limits: list[_Limits], slack: Floats, bound: Ints, precision: Floats, size: int
) -> Floats:
    """Minimise ``move' H move`` where ``rises @ move + slack >= 0``, by an interior-point method.

    H is `precision` among the `bound` directions, and otherwise the identity. The number of steps
    hardly grows with the number of limits, whereas an active-set method takes one for each.
    """
    ends = np.cumsum([len(own.rises) for own in limits])[:-1]
    move, room = np.zeros(size), slack.clip(0) + 1
    force, shrink, unmet = 1 / room, 0.1, 1.0
    for _ in range(100):
        if max(gap := room @ force / len(room), unmet) < 1e-13:
            break
        stiffness, aim = 1 / (_GIVE + room / force), shrink * gap / force
        wanted = aim - _rises(limits, move) - slack - _GIVE * force
        pull = -move
        pull[bound] = precision @ pull[bound]
        for own, part in zip(limits, np.split(force + stiffness * wanted, ends), strict=True):
            pull[own.directions] += part @ own.rises
        step = _solved(limits, np.split(stiffness, ends), bound, precision, pull)
        more_force = stiffness * (wanted - _rises(limits, step))
        more_room = aim - room - room / force * more_force
        length = 1 / max(1.0, -min((more_force / force).min(), (more_room / room).min()) / 0.99)
        move += length * step
        force, room = force + length * more_force, room + length * more_room
        shrink, unmet = min(max((1 - length) ** 2, 0.02), 0.5), unmet * (1 - length)
    return move


def _rises(limits: list[_Limits], move: Floats) -> Floats:
    return np.concatenate([own.rises @ move[own.directions] for own in limits])


def _solved(
    limits: list[_Limits], stiffness: list[Floats], bound: Ints, precision: Floats, pull: Floats
) -> Floats:
    """``(H + rises' stiffness rises)^-1 pull``, eliminating each curve's weak directions first."""
    step, blocks, pulls, weak = np.zeros(len(pull)), [], [], []
    for (rises, directions, dense), own in zip(limits, stiffness, strict=True):
        system = np.column_stack([(rises.T * own) @ rises, pull[directions]])
        inner = system[dense:, dense:-1] + np.eye(len(directions) - dense)
        kept = np.delete(system, np.s_[dense:-1], axis=1)
        weak.append(np.linalg.solve(inner, kept[dense:]))
        reduced = kept[:dense] - system[:dense, dense:-1] @ weak[-1]
        blocks.append(reduced[:, :-1])
        pulls.append(reduced[:, -1])
    step[bound] = np.linalg.solve(precision + linalg.block_diag(*blocks), np.concatenate(pulls))
    for (_, directions, dense), own in zip(limits, weak, strict=True):
        step[directions[dense:]] = own @ np.append(-step[directions[:dense]], 1.0)
    return step
