"""Which terms earn their place: pairs enter, and noise leaves, by the evidence that they add."""

import numpy as np

from whyfit._additive.evidence import Fit, Term
from whyfit._additive.priors import coarse_shapes, pair_prior
from whyfit._arrays import Floats, Ints
from whyfit._parallel import spans

_DIRECTIONS_SCREENED = 6  # for each axis of a pair
_PAIRS_AT_ONCE = 512
_VARIANCES_TRIED = np.logspace(-1, 4, 11)  # times that of an estimate from all the rows


class PairSearch:
    """Scores pairs of axes on a fit's residuals."""

    def __init__(self, fit: Fit, pairs: list[tuple[int, int]], likeness: dict[int, float]) -> None:
        shapes = {at: coarse_shapes(fit.rows.axes[at]) for at in np.unique(pairs).tolist()}
        self.sides = {at: own for at, own in shapes.items() if own[0].size}
        usable = [pair for pair in pairs if set(pair) <= self.sides.keys()]
        self.pairs = np.array(usable, np.intp).reshape(-1, 2)
        self.likeness = likeness
        size = max((axis.coarse_size for axis in fit.rows.axes), default=0)
        self._few = np.zeros((len(fit.rows.axes), size, _DIRECTIONS_SCREENED))
        for at, (basis, spectra) in self.sides.items():
            shares = np.bincount(fit.rows.axes[at].coarse, fit.rows.axes[at].shares)
            best = np.argsort(-spectra[1] * (shares @ basis**2))[:_DIRECTIONS_SCREENED]
            self._few[at, : len(basis), : len(best)] = (basis * np.sqrt(spectra[1]))[:, best]

    def gains(self, fit: Fit, pairs: Ints) -> tuple[Floats, Floats]:
        """Each pair's log Bayes factor at the variance that suits it best, and that variance."""
        sums = fit.rows.joint_sums(fit.layout, fit.tables, pairs) * fit.scale
        inflation = (fit.design_effect[0] - 1) * self._alike(pairs) + 1
        down, across = self._few[pairs[:, 0]].transpose(0, 2, 1), self._few[pairs[:, 1]]
        pull = (down @ sums[..., 0] @ across) / inflation[:, None, None]
        information = (
            fit.stiffness * (down**2 @ sums[..., 1] @ across**2) / inflation[:, None, None]
        )
        tried = _VARIANCES_TRIED / (fit.scale * fit.sums.noise[0] / len(sums))
        gains = np.array(
            [
                pull**2 * theta / (1 + theta * information)
                - np.log1p(theta * information) / fit.stiffness
                for theta in tried
            ]
        ).sum(axis=(1, 3, 4))
        return gains.max(axis=0) / 2, tried[gains.argmax(axis=0)]

    def _alike(self, pairs: Ints) -> Floats:
        return np.array([self.likeness[a] * self.likeness[b] for a, b in pairs.tolist()])

    def best(self, fit: Fit, most: int, needed: float) -> list[Term]:
        new = [at for at, pair in enumerate(self.pairs.tolist()) if tuple(pair) not in fit.layout]
        if not (new and most):
            return []
        pairs = self.pairs[new]
        size = max(1, _PAIRS_AT_ONCE // len(fit.coefs))
        parts = [self.gains(fit, pairs[span]) for span in spans(len(pairs), size)]
        gains, thetas = map(np.concatenate, zip(*parts, strict=True))
        best = np.argsort(-gains, kind="stable")[: min(most, (gains > needed).sum())]
        return self.terms(fit, pairs[best], thetas[best])

    def terms(self, fit: Fit, pairs: Ints, thetas: Floats) -> list[Term]:
        terms, shares = [], fit.rows.joint_shares(pairs)[..., 0]
        for (a, b), own, theta, alike in zip(
            pairs.tolist(), shares, thetas, self._alike(pairs), strict=True
        ):
            sides = self.sides[a], self.sides[b]
            prior = pair_prior((a, b), sides, own[: len(sides[0][0]), : len(sides[1][0])])
            coefs = np.zeros((len(fit.coefs), prior.basis.shape[1]))
            terms.append(Term(prior, theta * np.array([0.5, 0.5, 0.1]), coefs, alike))
        return terms


def without_noise(fit: Fit, needed: Floats) -> Fit:
    """Drop, weakest first, each term whose log Bayes factor is under what it `needed`.

    By the Savage-Dickey ratio, that factor is the prior density of the term's being zero over the
    posterior's. After each drop the others are conditioned on it, so of two twins one stays.
    """
    dense, weak = fit.dense, ~fit.dense
    shrinkage = np.log(fit.variance * fit.precision) / fit.stiffness
    apart = (fit.coefs**2 / (fit.variance * fit.design_effect[fit.owner]) + shrinkage).sum(axis=0)
    apart = np.bincount(fit.owner[weak], apart[weak], len(needed)) / 2
    covariance = np.array([root @ root.T for root in fit.roots])
    coefs, owner, precision = fit.coefs[:, dense], fit.owner[dense], fit.precision[dense]
    blocks = [slice(*np.searchsorted(owner, [term, term + 1])) for term in range(len(needed))]

    def margin(term: int) -> float:
        own = blocks[term]
        block, pull = covariance[:, own, own], coefs[:, own, None]
        fitted = (pull * np.linalg.solve(block, pull)).sum() / fit.design_effect[term]
        spent = np.linalg.slogdet(block * precision[own])[1].sum() / fit.stiffness
        return float((fitted + spent) / 2 + apart[term] - needed[term])

    margins = {term: margin(term) for term in range(1, len(needed))}
    dropped = set()
    for term in sorted(margins, key=margins.__getitem__):
        if margins[term] < 0 and margin(term) < 0:
            own = blocks[term]
            gain = np.linalg.solve(covariance[:, own, own], covariance[:, own])
            coefs -= (coefs[:, None, own] @ gain)[:, 0]
            covariance -= covariance[:, :, own] @ gain
            dropped.add(term)
    if not dropped:
        return fit
    fit.coefs = fit.coefs.copy()
    fit.coefs[:, dense] = coefs
    return fit.with_terms([term for at, term in enumerate(fit.terms()) if at not in dropped])
