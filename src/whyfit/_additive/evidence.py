"""The fit: Newton steps on the coefficients, between steps on their variances.

The coefficients are the mode of their posterior. The variances maximise the evidence (the marginal
likelihood, in Laplace's approximation) by MacKay's fixed point, as in Wood and Fasiolo (2017).

Gradients are exact, but the Hessian is only what is needed to converge. It is dense among the
directions that the data can move, and diagonal in the many that their prior holds near zero. With
several classes it has a block for each, and the classes share their variances.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from whyfit._additive.priors import Prior
from whyfit._additive.rows import Rows, Sums
from whyfit._arrays import Bools, Floats, Ints

_DENSE_FROM, _STALE_FROM = 0.2, 0.8  # a direction's prior variance over that of its estimate
_MOST_DENSE = 2_000
_POOLING = 0.5  # degrees of freedom drawn towards the variance of all terms of a kind
_LEAST_VARIANCE, _MOST_VARIANCE = 1e-9, 1e3
_LEAST_NOISE = 1e-6  # as a variance of the score
_FLAT = 1e6  # the intercept's variance


class Term(NamedTuple):
    prior: Prior
    thetas: Floats  # [kinds]
    coefs: Floats  # [scores, directions]
    likeness: float = 0.0  # of a cluster's rows in it


class Fit:
    """Terms at their current values. The first is the intercept.

    Arrays over directions list those of all terms one after another.
    """

    def __init__(self, rows: Rows, terms: list[Term], freedom: float = 1.0) -> None:
        self.rows, self.freedom = rows, freedom
        self.priors = [term.prior for term in terms]
        self.layout = tuple(prior.axes for prior in self.priors)
        self.coefs = np.hstack([term.coefs for term in terms])
        self.thetas = np.concatenate([term.thetas for term in terms])
        self.likeness = np.array([term.likeness for term in terms])
        self.spectra = sparse.block_diag([sparse.coo_array(p.spectra) for p in self.priors], "csr")
        self.kinds = np.unique([k for p in self.priors for k in p.kinds], return_inverse=True)[1]
        sizes = np.array([[*p.basis.shape, len(p.kinds)] for p in self.priors])
        self.cells, self.directions, self.own_kinds = map(_slices, sizes.T)
        self.owner = np.arange(len(terms)).repeat(sizes[:, 1])
        self._squares = [prior.basis**2 for prior in self.priors]
        self.dense: Bools = np.zeros(len(self.owner), bool)
        self._gram_loss = np.inf
        self.move_to(self.coefs)
        self._temper()

    def terms(self) -> list[Term]:
        parts = zip(self.priors, self.own_kinds, self.directions, self.likeness, strict=True)
        return [Term(p, self.thetas[k], self.coefs[:, d], like) for p, k, d, like in parts]

    def with_terms(self, terms: list[Term]) -> "Fit":
        return Fit(self.rows, terms, self.freedom)

    def _evaluate(self, coefs: Floats) -> tuple[Floats, Sums]:
        parts = zip(self.priors, self.directions, strict=True)
        tables = np.hstack([coefs[:, own] @ prior.basis.T for prior, own in parts])
        return tables, self.rows.sums(self.layout, tables)

    def _adopt(self, coefs: Floats, tables: Floats, sums: Sums) -> None:
        self.coefs, self.tables, self.sums = coefs, tables, sums
        slopes, curvatures = (np.ascontiguousarray(sums.cells[..., at]) for at in range(2))
        parts = list(zip(self.cells, self.priors, self._squares, strict=True))
        self.gradient = np.hstack([slopes[:, own] @ prior.basis for own, prior, _ in parts])
        self.diagonal = np.hstack([curvatures[:, own] @ squares for own, _, squares in parts])
        # One class's block alone overstates its freedom, since the scores' sum has none.
        self.stiffness = len(coefs) / (len(coefs) - 1) if len(coefs) > 1 else 1.0

    def _temper(self) -> None:
        """Set `scale`, by which the mean loss is a log likelihood, and each term's `design_effect`.

        Both come from the spread of the residuals, so they count the rows that were really seen,
        however they are weighted. A cluster's rows tell less about a column in which they are
        alike (Moulton, 1986).
        """
        curvature, misfit, variance, clustered = self.sums.noise
        rows, spent = self.rows.count, self.freedom / len(self.coefs)
        left, clusters_left = (max(1 - spent / n, 0.1) for n in (rows, self.rows.cluster_count))
        inflation = clustered / variance * left / clusters_left if variance else 1.0
        # Heavy rows draw the fit to themselves, which hides the residuals that count most.
        variance *= (1 + spent * max(self.rows.squared_weights - 1 / rows, 0.0)) ** 2
        if self.rows.loss.classes:  # their variance follows from their mean
            self.scale = misfit / variance if variance else rows
        else:
            self.scale = curvature / max(variance / left, _LEAST_NOISE * curvature**2 / rows)
        self.design_effect = 1 + self.likeness * max(inflation - 1, 0.0)

    def _factorise(self) -> None:
        """Set `precision`, and the posterior's `roots` and `variance`, at the current thetas."""
        self._temper()
        self.prior_variance = self.thetas @ self.spectra
        self.precision = self.design_effect[self.owner] / self.prior_variance
        information = self.scale * self.stiffness * self.diagonal
        strength = information.max(axis=0) / self.precision
        moved = not abs(self.sums.loss - self._gram_loss) <= 0.05 * self.sums.loss
        missed = (strength[~self.dense] > _STALE_FROM).any() and self.dense.sum() < _MOST_DENSE
        if missed or (moved and not self.rows.loss.is_quadratic) or not self.dense[0]:
            self._renew_gram(strength)
        self.variance, self.roots = 1 / (information + self.precision), []
        for score, gram in enumerate(self._gram):
            hessian = self.scale * self.stiffness * gram
            hessian[np.diag_indices(len(gram))] += self.precision[self.dense]
            # Rounding in a huge Gram matrix can outweigh a weak prior.
            hessian[np.diag_indices(len(gram))] *= 1 + 1e-11
            factor = linalg.cholesky(hessian.T, overwrite_a=True, check_finite=False)
            self.roots.append(root := lapack.dtrtri(factor, overwrite_c=True)[0])
            self.variance[score, self.dense] = np.einsum("ij,ij->i", root, root)

    def _renew_gram(self, strength: Floats) -> None:
        self.dense = strength > _DENSE_FROM
        self.dense[np.argsort(-strength, kind="stable")[_MOST_DENSE:]] = False
        self.dense[0] = True
        parts = zip(self.priors, self.directions, strict=True)
        bases = [np.ascontiguousarray(prior.basis[:, self.dense[own]]) for prior, own in parts]
        self._gram = self.rows.gram(self.layout, self.tables, bases)
        blocks = _slices([basis.shape[1] for basis in bases])
        for basis, own, block in zip(bases, self.cells, blocks, strict=True):
            self._gram[:, block, block] = (basis.T * self.sums.cells[:, None, own, 1]) @ basis
        self._gram_loss = self.sums.loss

    def solve(self, pull: Floats) -> Floats:
        """The posterior covariance times `pull`, ``[scores, directions]``."""
        step = pull * self.variance
        for score, root in enumerate(self.roots):
            step[score, self.dense] = root @ (pull[score, self.dense] @ root)
        return np.asarray(step - step.mean(axis=0) if len(step) > 1 else step)

    def objective(self, coefs: Floats, sums: Sums) -> float:
        """Minus the log posterior."""
        return float(self.scale * sums.loss + (coefs**2 @ self.precision).sum() / 2)

    def newton_step(self) -> tuple[Floats, float]:
        """The step, and what it should gain."""
        self._factorise()
        pull = -self.scale * self.gradient - self.precision * self.coefs
        step = self.solve(pull)
        return step, float((step * pull).sum() / 2)

    def advance(self, step: Floats) -> None:
        """Go as far along the step as lowers the objective."""
        before = self.objective(self.coefs, self.sums)
        for halvings in range(20):
            coefs = self.coefs + step / 2**halvings
            tables, sums = self._evaluate(coefs)
            if self.objective(coefs, sums) <= before + 1e-12 * abs(before):
                return self._adopt(coefs, tables, sums)
        return None

    def move_to(self, coefs: Floats) -> None:
        self._adopt(coefs, *self._evaluate(coefs))

    def learn(self, rounds: int) -> None:
        """Step the coefficients and then the variances, until little changes."""
        for _ in range(rounds):
            step, gain = self.newton_step()
            self.advance(step)
            if self._update_variances() + gain < 0.05 * len(self.priors):
                break

    def settle(self) -> None:
        """Newton steps alone."""
        for _ in range(20):
            step, gain = self.newton_step()
            self.advance(step)
            if gain < 0.02:
                break

    def freedoms(self) -> Floats:
        """How far the data, and not the prior, decide each direction: from 0 to 1 for a score."""
        return np.asarray((1 - self.variance * self.precision).clip(0).sum(axis=0) / self.stiffness)

    def std_error(self, term: int) -> Floats:
        """The posterior's standard deviation of a term in each cell: ``[cells, scores]``."""
        basis, own = self.priors[term].basis, self.directions[term]
        dense, block = self.dense[own], self.owner[self.dense] == term
        variance = basis[:, ~dense] ** 2 @ self.variance[:, own][:, ~dense].T
        for score, root in enumerate(self.roots):
            variance[:, score] += ((basis[:, dense] @ root[block]) ** 2).sum(axis=1)
        return np.asarray(np.sqrt(variance * self.design_effect[term] / self.stiffness))

    def _update_variances(self) -> float:
        """Returns about how much log evidence it gained."""
        freedoms, old, kinds = self.freedoms(), self.thetas, self.kinds
        signal = old**2 * (self.spectra @ ((self.coefs / self.prior_variance) ** 2).sum(axis=0))
        freedom = old * (self.spectra @ (freedoms / self.prior_variance))
        usual = np.exp(np.bincount(kinds, np.log(old)) / np.bincount(kinds))
        common = np.bincount(kinds, signal) / np.bincount(kinds, freedom).clip(1e-300)
        common = np.minimum(common, 2 * usual)
        new = (signal + _POOLING * common[kinds]) / (freedom + _POOLING)
        self.thetas = np.append(_FLAT, new[1:].clip(_LEAST_VARIANCE, _MOST_VARIANCE))
        self.freedom = float(freedoms.sum())
        return float(freedom @ np.log(self.thetas / old) ** 2 / 2)


def intercept(constant: Floats) -> Term:
    one = np.ones((1, 1))
    coefs = (constant - constant.mean() * (len(constant) > 1))[:, None]
    prior = Prior((), one, ("intercept",), one, np.ones(1), np.zeros(1, np.intp))
    return Term(prior, np.array([_FLAT]), coefs, 1.0)


def _slices(sizes: Ints | list[int]) -> list[slice]:
    ends = np.cumsum(sizes).tolist()
    return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
