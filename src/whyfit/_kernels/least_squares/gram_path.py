"""The elastic-net path when the whole Gram matrix is at hand."""

import numpy as np

from whyfit._arrays import Floats
from whyfit._kernels.least_squares.active_set import ActiveSet, descend
from whyfit._kernels.least_squares.penalty import Penalty, duality_gap
from whyfit._kernels.least_squares.problem import Gram, Path, Stopping


def follow(
    loss: Gram, alphas: Floats, penalty: Penalty, stopping: Stopping, active: ActiveSet
) -> Path:
    """Solve at each alpha in turn, moving `active` along."""
    gram = np.ascontiguousarray(loss.gram, np.float64)
    moment = np.array(loss.moment, np.float64)
    width, y_norm = len(moment), float(np.sqrt(loss.total))
    path, norms = Path.empty(len(alphas), width), np.sqrt(gram.diagonal())
    work, support = np.empty((5, width)), np.empty(width, np.int64)
    coef, gradient = active.coef, work[0]
    limits = float(stopping.precision), int(stopping.max_iter)
    for k, alpha in enumerate(map(float, alphas)):
        path.rounds[k] = descend(
            gram, moment, y_norm, alpha, penalty, *limits, active, work, support
        )
        path.coefs[k] = coef
        error = loss.total - float(coef @ (moment + gradient))
        path.gaps[k] = duality_gap(coef, gradient, error, alpha, penalty, norms, y_norm)
    return path


def gram_path(
    gram: Floats, moment: Floats, total: float, alphas: Floats, *, l1_ratio: float = 1.0
) -> Path:
    """The path for the loss ``total / 2 - moment @ b + b @ gram @ b / 2``; `alphas` descend."""
    penalty = Penalty.of(l1_ratio, np.ones(len(moment)))
    active = ActiveSet.starting_at(np.zeros(len(moment)))
    return follow(Gram(gram, moment, total), alphas, penalty, Stopping(), active)
