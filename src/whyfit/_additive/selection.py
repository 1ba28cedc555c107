"""Which terms earn their place: pairs enter, and noise leaves, by the evidence that they add."""

import math
from itertools import pairwise

import numpy as np

from whyfit._additive.cells import AdditiveAxis
from whyfit._additive.evidence import Fit, Term
from whyfit._additive.priors import coarse_shapes, pair_prior
from whyfit._arrays import Floats, Ints
from whyfit._parallel import spans

_DIRECTIONS_SCREENED = 6  # for each axis of a pair
_PAIRS_AT_ONCE = 512
# Log Bayes factors.
_CLEAR, _BY_CHANCE, _AGAINST = 2.0, 3.0, -1.0
_SEVERAL = 3
# Multiples of the log odds against a pair. Its Bayes factor flatters it, as its variance is fitted.
_TO_ENTER, _TO_STAY, _AMONG_MANY = 0.7, 1.25, 0.25
_MANY = 0.1  # of the candidates
DIGITS = 6  # that rank terms, so that of twin columns the first wins, whatever the order of adding
_NEXT_TO_NOTHING = 0.25  # degrees of freedom
_VARIANCES_TRIED = np.logspace(0.5, 4.5, 9)  # times that of an estimate from all the rows


def _leading(axis: AdditiveAxis, basis: Floats, spectra: Floats) -> Floats:
    """The few directions that a rough shape varies most in, each scaled to its prior's spread."""
    few = np.zeros((len(basis), _DIRECTIONS_SCREENED))
    if basis.size:
        variances = spectra[1] * (np.bincount(axis.coarse, axis.shares) @ basis**2)
        best = np.argsort(-variances)[:_DIRECTIONS_SCREENED]
        few[:, : len(best)] = (basis * np.sqrt(spectra[1]))[:, best]
    return few


def left_by(fit: Fit) -> float:
    """How much of a new direction the fit leaves: least where few rows carry the curvature."""
    return float(1 / (1 + fit.freedom * fit.sums.concentration / fit.sums.noise[0] ** 2))


def _best_gains(fit: Fit, slopes: Floats, curvatures: Floats) -> tuple[Floats, Floats]:
    """Each candidate's log Bayes factor at the variance that suits it best, and that variance.

    The sums are ``[scores, candidates, directions]``, and the directions are taken as unrelated.
    """
    left = left_by(fit)
    pull, information = (fit.scale * slopes) ** 2, left * fit.scale * fit.stiffness * curvatures
    tried = _VARIANCES_TRIED / (left * fit.scale * fit.sums.noise[0] / len(slopes))
    gains = np.array(
        [
            pull * theta / (1 + theta * information) - np.log1p(theta * information) / fit.stiffness
            for theta in tried
        ]
    ).sum(axis=(1, 3))
    return gains.max(axis=0) / 2, tried[gains.argmax(axis=0)]


def _best_first(gains: Floats) -> Ints:
    return np.argsort(-gains.round(DIGITS), kind="stable")


def most_promising(fit: Fit, waiting: list[int], most: int) -> list[int]:
    """The axes that would each add most to the fit."""
    axes, known = [fit.rows.axes[at] for at in waiting], fit.tables.shape[1]
    ends = np.cumsum([len(axis.shares) for axis in axes])
    layout = (*fit.layout, *((at,) for at in waiting))
    cells = fit.rows.sums(layout, np.pad(fit.tables, ((0, 0), (0, ends[-1])))).cells[:, known:]
    slopes, curvatures = np.empty((2, len(cells), len(axes), _DIRECTIONS_SCREENED))
    for at, (axis, own) in enumerate(zip(axes, np.split(cells, ends[:-1], axis=1), strict=True)):
        few = _leading(axis, *coarse_shapes(axis))[axis.coarse]
        slopes[:, at], curvatures[:, at] = own[..., 0] @ few, own[..., 1] @ few**2
    gains = _best_gains(fit, slopes, curvatures)[0]
    return [waiting[at] for at in _best_first(gains)[:most]]


class PairSearch:
    """Scores pairs of axes on a fit's residuals.

    Columns that matter on their own interact more often (heredity: Chipman, 1996). So half of the
    prior probability is spread evenly over the candidates, and half by the sizes of their curves.
    """

    def __init__(self, fit: Fit, pairs: list[tuple[int, int]], likeness: dict[int, float]) -> None:
        shapes = {at: coarse_shapes(fit.rows.axes[at]) for at in np.unique(pairs).tolist()}
        self.sides = {at: own for at, own in shapes.items() if own[0].size}
        usable = [pair for pair in pairs if set(pair) <= self.sides.keys()]
        self.pairs, self.likeness = np.array(usable, np.intp).reshape(-1, 2), likeness
        size = max((axis.coarse_size for axis in fit.rows.axes), default=0)
        self._few = np.zeros((len(fit.rows.axes), size, _DIRECTIONS_SCREENED))
        for at, own in self.sides.items():
            self._few[at, : len(own[0])] = _leading(fit.rows.axes[at], *own)
        self._candidates, self._sizes = len(pairs), np.zeros(len(fit.rows.axes))
        for axes, cells in zip(fit.layout[1:], fit.cells[1:], strict=True):
            squares = fit.sums.cells[:, cells, 1] * fit.tables[:, cells] ** 2
            self._sizes[axes[0]] = math.sqrt(squares.sum())
        self._usual = self._sizes[self.pairs].prod(axis=1).sum() / max(len(usable), 1) or 1.0

    def _odds(self, found: int) -> float:
        """The log odds against an average pair, if that many of the candidates are real."""
        return math.log((self._candidates - found + 1) / (found + 1))

    def _heredity(self, pairs: Ints) -> Floats:
        """The log of each pair's prior probability over the average one."""
        return np.asarray(np.log((1 + self._sizes[pairs].prod(axis=-1) / self._usual) / 2))

    def gains(self, fit: Fit, pairs: Ints) -> tuple[Floats, Floats]:
        """As `_best_gains`."""
        sums = fit.rows.joint_sums(fit.layout, fit.tables, pairs)
        sums /= ((fit.design_effect[0] - 1) * self._alike(pairs) + 1)[:, None, None, None]
        down, across = self._few[pairs[:, 0]].transpose(0, 2, 1), self._few[pairs[:, 1]]
        shape = len(sums), len(pairs), -1
        slopes, curvatures = down @ sums[..., 0] @ across, down**2 @ sums[..., 1] @ across**2
        return _best_gains(fit, slopes.reshape(shape), curvatures.reshape(shape))

    def _alike(self, pairs: Ints) -> Floats:
        return np.array([self.likeness[a] * self.likeness[b] for a, b in pairs.tolist()])

    def best(self, fit: Fit, most: int, found: int | None) -> list[Term]:
        """The best of those not yet offered. With the number `found`, they must beat the odds."""
        if not (len(pairs := self.pairs) and most):
            return []
        size = max(1, _PAIRS_AT_ONCE // len(fit.coefs))
        parts = [self.gains(fit, pairs[span]) for span in spans(len(pairs), size)]
        gains, thetas = map(np.concatenate, zip(*parts, strict=True))
        gains += _TO_ENTER * self._heredity(pairs)
        needed = -np.inf if found is None else _TO_ENTER * self._odds(found)
        best = _best_first(gains)[: min(most, (gains > needed).sum())]
        self.pairs = np.delete(pairs, best, axis=0)
        return self.terms(fit, pairs[best], thetas[best])

    def terms(self, fit: Fit, pairs: Ints, thetas: Floats) -> list[Term]:
        terms, joint = [], fit.rows.joint_shares(pairs)
        for (a, b), own, theta, alike in zip(
            pairs.tolist(), joint, thetas, self._alike(pairs), strict=True
        ):
            if (prior := pair_prior((a, b), (self.sides[a], self.sides[b]), own)) is not None:
                coefs = np.zeros((len(fit.coefs), prior.basis.shape[1]))
                terms.append(Term(prior, theta * np.array([0.5, 0.5, 0.1]), coefs, alike))
        return terms

    def bars(self, fit: Fit) -> Floats:
        """The log Bayes factor that each pair needs to stay, and 0 for each other term.

        Where many candidates are clear, and the doubtful ones together show more than noise does
        (about 0.05 for each candidate), most of those are real too.
        """
        bars = np.zeros(len(fit.layout))
        if not (terms := [at for at, axes in enumerate(fit.layout) if len(axes) == 2]):
            return bars
        heredity = self._heredity(np.array([fit.layout[at] for at in terms]))
        factors = np.array([*map(_Posterior(fit).log_bayes_factor, terms)])
        odds = self._odds(int((factors > _CLEAR).sum()))
        needed = np.maximum(_TO_STAY * (odds - heredity), _CLEAR)
        clear, count = factors > needed, self._candidates
        beyond_chance = factors[~clear].clip(0).sum() > 0.05 * count + 0.5 * math.sqrt(count)
        is_rich = beyond_chance and clear.sum() >= max(_SEVERAL, _MANY * count)
        bars[terms] = needed * (_AMONG_MANY if is_rich else 1.0)
        return bars


def without_idle_pairs(fit: Fit) -> Fit:
    """Drop the pairs with evidence against them, so that the rest can take up what they held."""
    posterior = _Posterior(fit)
    pairs = [term for term, axes in enumerate(fit.layout) if len(axes) == 2]
    factors = {term: posterior.log_bayes_factor(term) for term in pairs}
    return posterior.without(factors, dict.fromkeys(pairs, 0.0))


def without_noise(fit: Fit, bars: Floats) -> Fit:
    """Drop the terms that lack evidence, weakest first. `bars` are the log odds against each.

    Noise often has a Bayes factor just above 1, since its variance was fitted too, and so do weak
    columns that are real. So the doubtful terms all go, unless several others are clear and the
    doubtful ones together show more than chance.
    """
    posterior = _Posterior(fit)
    margins = {term: posterior.log_bayes_factor(term) - bars[term] for term in range(1, len(bars))}
    doubtful = sum(margin for margin in margins.values() if 0 < margin < _CLEAR)
    is_rich = doubtful > _BY_CHANCE and sum(m >= _CLEAR for m in margins.values()) >= _SEVERAL
    freedoms, needed = np.bincount(fit.owner, fit.freedoms()), {}
    for term in margins:
        is_weak = is_rich and freedoms[term] > _NEXT_TO_NOTHING
        needed[term] = bars[term] if len(fit.layout[term]) == 2 else _AGAINST if is_weak else _CLEAR
    return posterior.without(margins, needed)


class _Posterior:
    """A fit's normal posterior, given that the terms dropped so far are zero."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self.coefs = fit, fit.coefs[:, fit.dense]
        self.covariance = np.array([root @ root.T for root in fit.roots])
        edges = np.searchsorted(fit.owner[fit.dense], np.arange(len(fit.priors) + 1))
        self.blocks = [slice(*pair) for pair in pairwise(edges)]

    def log_bayes_factor(self, term: int) -> float:
        """The Savage-Dickey ratio: the prior's density where the term is 0 over the posterior's."""
        fit, own, weak = self.fit, self.blocks[term], ~self.fit.dense & (self.fit.owner == term)
        block, coefs = self.covariance[:, own, own], self.coefs[:, own, None]
        fitted = (coefs * np.linalg.solve(block, coefs)).sum()
        fitted += (fit.coefs[:, weak] ** 2 / fit.variance[:, weak]).sum()
        spent = np.linalg.slogdet(block * fit.precision[fit.dense][own])[1].sum()
        spent += np.log(fit.variance[:, weak] * fit.precision[weak]).sum()
        fitted *= self._steepening(term) / fit.design_effect[term]
        return float(fitted + spent / fit.stiffness) / 2

    def _steepening(self, term: int) -> float:
        """How much more than a parabola a large effect is worth (Hauck and Donner, 1977).

        Where a flag all but rules an outcome out, the curvature at the fit is tiny, and grows
        exponentially on the way back to zero.
        """
        fit, cells = self.fit, self.fit.cells[term]
        sizes, curvatures = np.abs(fit.tables[:, cells]).clip(0, 10), fit.sums.cells[:, cells, 1]
        parabola = (curvatures * sizes**2).sum() / 2
        if fit.rows.loss.is_quadratic or len(fit.layout[term]) == 2 or not parabola > 0:
            return 1.0
        return max(1.0, float((curvatures * (np.expm1(sizes) - sizes)).sum() / parabola))

    def without(self, ranks: dict[int, float], needed: dict[int, float]) -> Fit:
        """The fit less each term whose log Bayes factor is short, lowest `ranks` first."""
        fit, dropped = self.fit, set()
        short = [term for term, least in needed.items() if self.log_bayes_factor(term) < least]
        for term in sorted(short, key=lambda term: (round(ranks[term], DIGITS), -term)):
            if self.log_bayes_factor(term) < needed[term]:  # again, since its twin may have gone
                self._drop(term)
                dropped.add(term)
        coefs = fit.coefs.copy()
        coefs[:, fit.dense] = self.coefs
        terms = zip(fit.terms(), fit.directions, strict=True)
        moved = [term._replace(coefs=coefs[:, own]) for term, own in terms]
        return fit.with_terms([term for at, term in enumerate(moved) if at not in dropped])

    def _drop(self, term: int) -> None:
        own = self.blocks[term]
        gain = np.linalg.solve(self.covariance[:, own, own], self.covariance[:, own])
        self.coefs -= (self.coefs[:, None, own] @ gain)[:, 0]
        self.covariance -= self.covariance[:, :, own] @ gain
