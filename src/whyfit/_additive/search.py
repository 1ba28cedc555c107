"""The course of a fit: curves, then rounds of pairs, then the drop of what is noise."""

from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from whyfit._additive.evidence import Fit, Term, intercept
from whyfit._additive.monotone import keep_directions
from whyfit._additive.priors import curve_prior
from whyfit._additive.rows import Rows
from whyfit._additive.selection import (
    DIGITS,
    PairSearch,
    left_by,
    most_promising,
    without_idle_pairs,
    without_noise,
)

MOST_PAIRS, MOST_CURVES, MOST_PAIRED = 24, 150, 80
_PAIRS_A_ROUND = 8
_FIRST_VARIANCE = 0.02
_SCREEN_IS_SURE = 0.98


class TermRules(NamedTuple):
    """What the user asked for, by axis."""

    signs: Mapping[int, float] = {}
    most_pairs: int = MOST_PAIRS  # to search for
    pairs: tuple[tuple[int, int], ...] = ()  # that are kept whatever the evidence


def fit_terms(rows: Rows, plan: TermRules) -> Fit:
    fit = _fit_curves(rows, {at for pair in plan.pairs for at in pair})
    curves = {axes[0]: term for term, axes in enumerate(fit.layout) if axes}
    freedoms = np.bincount(fit.owner, fit.freedoms()).round(DIGITS)
    # A pair's coarse steps would break a direction that its column's fine steps keep.
    free = sorted(curves.keys() - plan.signs.keys(), key=lambda at: (-freedoms[curves[at]], at))
    candidates = list(combinations(sorted(free[:MOST_PAIRED]), 2)) if plan.most_pairs else []
    stated = [pair for pair in plan.pairs if set(pair) <= curves.keys()]

    likeness = {at: float(fit.likeness[term]) for at, term in curves.items()}
    search, entered = PairSearch(fit, candidates + stated, likeness), 0
    room = plan.most_pairs + len(stated)
    while found := search.best(
        fit, min(_PAIRS_A_ROUND, room - entered), None if stated else entered
    ):
        fit, entered = fit.with_terms(fit.terms() + found), entered + len(found)
        fit.learn(4)
    if entered >= 2 and not stated and left_by(fit) < _SCREEN_IS_SURE:
        # Supple curves take up part of a pair, which hides it from the screen but not from a fit.
        fit = fit.with_terms(fit.terms() + search.best(fit, room - entered, None))
        fit.learn(4)
        fit.settle()
        fit = without_idle_pairs(fit)
        fit.learn(3)
    fit.settle()
    keep_directions(fit, plan.signs)
    kept = np.array([-np.inf if len(axes) == 2 else 0.0 for axes in fit.layout])
    fit = without_noise(fit, kept if stated else search.bars(fit))
    fit.learn(2)
    fit.settle()
    keep_directions(fit, plan.signs)
    return fit


def _fit_curves(rows: Rows, wanted: set[int]) -> Fit:
    """Too many columns are screened: on their own, and then on what the best leave unexplained."""
    fit, waiting = Fit(rows, [intercept(rows.loss.best_constant())]), set(range(len(rows.axes)))
    rounds = [MOST_CURVES] if len(waiting) <= MOST_CURVES else [MOST_CURVES // 3] * 3
    for room in rounds:
        chosen = waiting
        if len(waiting) > room:
            chosen = waiting & wanted | set(most_promising(fit, sorted(waiting), room))
        fit, waiting = fit.with_terms(fit.terms() + _curves(fit, sorted(chosen))), waiting - chosen
        fit.learn(8)
    return fit


def _curves(fit: Fit, axes: Iterable[int]) -> list[Term]:
    terms = []
    for at in axes:
        if (prior := curve_prior(at, fit.rows.axes[at])) is not None:
            thetas = np.full(len(prior.kinds), _FIRST_VARIANCE)
            coefs = np.zeros((len(fit.coefs), prior.basis.shape[1]))
            likeness = fit.rows.likeness(at, prior.basis * np.sqrt(prior.spectra[0]))
            terms.append(Term(prior, thetas, coefs, likeness))
    return terms
