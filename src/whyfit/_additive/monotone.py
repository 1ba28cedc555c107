"""Curves that keep a direction: the posterior's mode among those whose every step has that sign."""

from collections.abc import Mapping

import numpy as np
from scipy import optimize

from whyfit._additive.evidence import Fit
from whyfit._arrays import Floats


def keep_directions(fit: Fit, signs: Mapping[int, float]) -> None:
    """Sequential quadratic programming, for one score. `signs` is by axis."""
    limits = _limits(fit, signs)
    for attempt in range(10 if len(limits) else 0):
        step = fit.newton_step()[0]
        target = _nearest(fit, limits, (fit.coefs + step)[0])[None]
        before = fit.objective(fit.coefs, fit.sums)
        # Once within the limits, any part of the way to the target is within them too.
        fit.advance(target - fit.coefs) if attempt else fit.move_to(target)
        if abs(before - fit.objective(fit.coefs, fit.sums)) < 0.02:
            break


def _limits(fit: Fit, signs: Mapping[int, float]) -> Floats:
    """``[steps, directions]``: its product with the coefficients may not be negative."""
    limits = [np.empty((0, len(fit.owner)))]
    for prior, own in zip(fit.priors, fit.directions, strict=True):
        if len(prior.axes) == 1 and (at := prior.axes[0]) in signs:
            rises = np.diff(prior.basis[: fit.rows.axes[at].steps], axis=0)
            limits.append(np.zeros((len(rises), len(fit.owner))))
            limits[-1][:, own] = signs[at] * rises
    return np.vstack(limits)


def _nearest(fit: Fit, limits: Floats, coefs: Floats) -> Floats:
    """The nearest coefficients within the limits, as the posterior measures distance.

    This is Lawson and Hanson's least distance programming, in coordinates where the posterior is
    round.
    """
    slack = limits @ coefs
    if (slack >= 0).all():
        return coefs
    [root], weak = fit.roots, ~fit.dense & limits.any(axis=0)
    spreads = np.sqrt(fit.variance[0, weak])
    normals = np.hstack([limits[:, fit.dense] @ root, limits[:, weak] * spreads])
    lengths = np.linalg.norm(normals, axis=1) + 1e-300
    needed = -slack / lengths
    system = np.vstack([normals.T / lengths, needed / needed.max()])
    goal = np.arange(len(system)) == len(system) - 1
    miss = system @ optimize.nnls(system, 1.0 * goal, maxiter=30 * len(limits))[0] - goal
    move, coefs = -miss[:-1] / miss[-1] * needed.max(), coefs.copy()
    coefs[fit.dense] += root @ move[: len(root)]
    coefs[weak] += spreads * move[len(root) :]
    return coefs
