"""LIME's weighted least-squares fit to one row's neighbours, with sandwich standard errors.

It is solved once, at the chosen kernel width. The other widths only reweigh the residuals.
"""

from typing import Generic, NamedTuple, TypeVar

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._estimates import unit_of, widening
from whyfit._lime.sampling import CHOSEN, Neighbours, effective_count
from whyfit._solver.least_squares.active_set import gram_path
from whyfit._solver.least_squares.ridge import solve_normal_equations

# The penalty on standardised columns: none to speak of, unless the columns are nearly collinear.
_PENALTIES = (1e-12, 1e-6, 1e-3, 1.0)
_LASSO_GRID = np.geomspace(1, 1e-6, 300)
_PERFECT = 0.999  # a fidelity above which the residuals do not matter
_FEWEST_DIFFERING = 5
_FEWEST_FOR_A_WIDTH = 30


N = TypeVar("N")


class Coefficients(NamedTuple, Generic[N]):
    """The fit for one row, with floats for `N`; or for many, stacked along a first axis."""

    values: Floats  # [widths, d]; NaN at a width that the sample cannot speak for
    std_error: Floats
    intercept: N
    fidelity: N
    effective: N  # the sample's size, allowing for unequal weights
    influential: N  # how many neighbours, in effect, hold the variance that the fit leaves


def fit(neighbours: Neighbours, features: int, most: int | None) -> Coefficients[float]:
    """Regress the answers on the design, keeping at most `most` of the `features`."""
    columns, design, offset, answers, weights = neighbours
    weight, effective = weights[CHOSEN], 1 / np.square(weights).sum(axis=1)
    values, errors = np.zeros((2, len(weights), features))
    if answers.min() == answers.max():
        return Coefficients(values, errors, answers[0], 1.0, effective[CHOSEN], np.inf)
    unit = float(unit_of(answers))
    answers = answers / unit
    means, level = design @ weight, answers @ weight
    root, centred = np.sqrt(weight), design - means[:, None]
    scaled, target = centred * root, (answers - level) * root
    gram, moment, total = scaled @ scaled.T, scaled @ target, target @ target
    differing = np.count_nonzero(design, axis=1)
    # A column that never varies in the sample has no slope, and an infinite error.
    kept = np.flatnonzero((design != design[:, :1]).any(axis=1) & (gram.diagonal() > 0))
    errors[:, np.delete(columns, kept)] = np.inf
    if most is not None and most < len(kept):
        kept = kept[_by_lasso(gram[np.ix_(kept, kept)], moment[kept], total, most)]
    if len(kept) < len(columns):
        gram, design, centred = gram[np.ix_(kept, kept)], design[kept], centred[kept]
    inverse = _inverse(gram)
    slopes = inverse @ moment[kept]
    residuals = answers - level - slopes @ centred
    shifts, spreads = _at_other_widths(design, residuals, weights)
    # The sandwich estimate, with each residual as it would be were its neighbour left out.
    influence = inverse @ centred
    leverage = weight * (1 + np.einsum("ji,ji->i", influence, centred))
    scores = weight * residuals / np.maximum(1 - leverage, 1e-6)
    shifts[CHOSEN], spreads[CHOSEN] = 0.0, _sandwich(influence, scores)
    spreads[:, differing[kept] < _FEWEST_DIFFERING] = np.inf
    values[:, columns[kept]], errors[:, columns[kept]] = slopes + shifts, spreads
    unknown = effective < _FEWEST_FOR_A_WIDTH
    unknown[CHOSEN] = False
    values[unknown] = errors[unknown] = np.nan
    intercept = level - slopes @ (means + offset)[kept]
    fidelity = _explained(residuals, answers, weight)
    influential = effective_count(scores) if fidelity < _PERFECT and scores.any() else np.inf
    return Coefficients(
        unit * values, unit * errors, unit * intercept, fidelity, effective[CHOSEN], influential
    )


def _sandwich(influence: Floats, scores: Floats) -> Floats:
    """Standard errors, widened to Student's t where only a few neighbours carry the variance."""
    scale = np.abs(scores).max() or 1.0
    terms = influence * (scores / scale)
    terms *= terms
    variance, fourth = terms.sum(axis=1), np.einsum("ji,ji->j", terms, terms)
    freedom = np.divide(variance**2, fourth, out=np.ones(len(terms)), where=fourth > 0)
    return np.asarray(scale * np.sqrt(variance * widening(freedom)))


def fidelity_of(neighbours: Neighbours, values: Floats) -> float:
    """How much of the neighbours' variance the given coefficients explain."""
    residuals = neighbours.answers - values[neighbours.columns] @ neighbours.design
    unit = unit_of(neighbours.answers)
    return _explained(residuals / unit, neighbours.answers / unit, neighbours.weights[CHOSEN])


def _explained(residuals: Floats, answers: Floats, weight: Floats) -> float:
    left, total = (weight @ np.square(part - weight @ part) for part in (residuals, answers))
    if answers.min() == answers.max() or total == 0:
        return 1.0
    return max(0.0, float(1 - left / total))


def _inverse(gram: Floats) -> Floats:
    if not gram.size:
        return gram
    identity = np.eye(len(gram))
    tries = (solve_normal_equations(gram, size * gram.diagonal(), identity) for size in _PENALTIES)
    return next(inverse for inverse in tries if inverse is not None)


def _by_lasso(gram: Floats, moment: Floats, total: float, most: int) -> Ints:
    """The first `most` columns to enter the lasso path, on standardised columns."""
    spread = np.sqrt(gram.diagonal())
    gram, moment = gram / spread / spread[:, None], moment / spread / np.sqrt(total)
    coefs = gram_path(gram, moment, 1.0, np.abs(moment).max() * _LASSO_GRID).coefs
    enough = np.count_nonzero(coefs, axis=1) >= most
    sizes = np.abs(coefs[enough.argmax() if enough.any() else -1])
    return np.sort(np.argsort(-sizes, kind="stable")[: min(most, np.count_nonzero(sizes))])


def _at_other_widths(design: Floats, residuals: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """How the slopes shift under each width's weights, and their errors there.

    The columns are independent, so regressing the residuals on each one alone is enough.
    """
    centred, squares = residuals - (weights @ residuals)[:, None], np.square(design)
    means, scores = weights @ design.T, weights * centred
    variances = weights @ squares.T - means**2
    noise = np.square(scores)
    spread = noise @ squares.T - 2 * means * (noise @ design.T) + means**2 * noise.sum(1)[:, None]
    variances[variances <= 0] = np.nan
    return scores @ design.T / variances, np.sqrt(np.maximum(spread, 0)) / variances
