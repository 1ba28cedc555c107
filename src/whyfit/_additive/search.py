"""The course of a fit: curves, then rounds of pairs, then the drop of what is noise."""

import math
from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from whyfit._additive.evidence import Fit, Term, intercept
from whyfit._additive.monotone import keep_directions
from whyfit._additive.priors import curve_prior
from whyfit._additive.rows import Rows
from whyfit._additive.selection import PairSearch, without_noise

MOST_PAIRS = 24
T = dict(each=8, bar=0.7, keep=0.5, main=1.0, first=8, later=4, start=0.02)


class Plan(NamedTuple):
    """What the user asked for, by axis."""

    signs: Mapping[int, float] = {}
    most_pairs: int = MOST_PAIRS  # to search for
    pairs: tuple[tuple[int, int], ...] = ()  # that are kept whatever the evidence


def fit_terms(rows: Rows, plan: Plan) -> Fit:
    constant = rows.best_constant()
    terms, likeness = [intercept(constant)], {}
    for at, axis in enumerate(rows.axes):
        if (prior := curve_prior(at, axis)) is not None:
            likeness[at] = rows.likeness(at, prior.basis * np.sqrt(prior.spectra[0]))
            coefs = np.zeros((len(constant), prior.basis.shape[1]))
            terms.append(Term(prior, np.full(len(prior.kinds), T["start"]), coefs, likeness[at]))
    fit = Fit(rows, terms)
    fit.learn(T["first"])
    # A pair's coarse steps would break a direction that its column's fine steps keep.
    free = [at for at in likeness if at not in plan.signs]
    candidates = list(combinations(free, 2)) if plan.most_pairs else []
    stated = [pair for pair in plan.pairs if set(pair) <= likeness.keys()]
    bar = math.log(len(candidates) + 1)  # the best of many gains something by chance
    search, room = PairSearch(fit, candidates + stated, likeness), plan.most_pairs + len(stated)
    while found := search.best(fit, min(T["each"], room), -math.inf if stated else T["bar"] * bar):
        fit, room = fit.with_terms(fit.terms() + found), room - len(found)
        fit.learn(T["later"])
    fit.settle()
    keep_directions(fit, plan.signs)
    needed = [
        -math.inf if axes in stated else T["keep"] * bar if len(axes) == 2 else T["main"]
        for axes in fit.layout
    ]
    fit = without_noise(fit, np.array(needed))
    fit.learn(2)
    fit.settle()
    keep_directions(fit, plan.signs)
    return fit
