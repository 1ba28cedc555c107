"""The elastic-net path on many columns: exact solves on a few, checked against all the rest."""

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._kernels.least_squares.active_set import ActiveSet
from whyfit._kernels.least_squares.design import Design
from whyfit._kernels.least_squares.gram_path import follow
from whyfit._kernels.least_squares.penalty import Penalty, duality_gap
from whyfit._kernels.least_squares.problem import Gram, Path, Stopping

# Alphas within this ratio share a working set, and one matrix product checks them all.
_BATCH_RATIO = 0.65
_BATCH_SIZE = 16
_CANDIDATES = 150


class _WorkingSet:
    """Some columns, their Gram matrix and the solver's state on them."""

    def __init__(self, design: Design, start: Floats) -> None:
        self.design = design
        self.members: Ints = np.empty(0, np.int64)
        self.gram: Floats = np.empty((0, 0))
        self.active = ActiveSet.starting_at(np.empty(0))
        self.become(np.flatnonzero(start))
        self.active.coef[:] = start[self.members]

    @property
    def support(self) -> Ints:
        return self.members.compress(self.active.coef != 0)

    def become(self, wanted: Ints) -> None:
        """Hold these columns, which include the support. Only new products are computed."""
        stays = np.isin(self.members, wanted)
        kept, old = np.flatnonzero(stays), int(stays.sum())
        members = np.concatenate([self.members[kept], np.setdiff1d(wanted, self.members)])
        self.columns = self.design.columns(members)
        cross = self.columns[old:] @ self.columns.T
        if self.design.is_sparse:
            offset = self.design.offset[members]
            cross = cross.toarray() - np.outer(offset[old:], offset)
        gram = np.empty((len(members), len(members)))
        gram[:old, :old] = self.gram[kept].take(kept, axis=1)
        gram[old:], gram[:old, old:] = cross, cross[:, :old].T
        self.active = self.active.moved_to(np.cumsum(stays) - 1, len(members))
        self.members, self.gram = members, gram

    def residuals(self, y: Floats, coefs: Floats) -> Floats:
        fitted: Floats = coefs @ self.columns
        if self.design.is_sparse:
            fitted -= np.multiply.outer(coefs @ self.design.offset[self.members], self.design.root)
        return y - fitted


def _strongest(scores: Floats, count: int) -> Ints:
    return np.argpartition(-scores, min(count, len(scores) - 1))[:count]


def follow_on_working_sets(
    design: Design,
    y: Floats,
    alphas: Floats,
    penalty: Penalty,
    stopping: Stopping,
    start: Floats,
    path: Path,
    largest_support: int,
) -> int:
    """Fill in `path` until the support passes `largest_support`. Returns the alphas done."""
    if np.count_nonzero(start) > largest_support:
        return 0
    working = _WorkingSet(design, start)
    moment, total = design.correlate(y), float(y @ y)
    gradient = design.correlate(y - design.times(start)) if start.any() else moment
    trend, done, missed = np.zeros(len(start)), 0, None
    inverse = 1 / np.maximum(penalty.l1, 1e-150)
    while done < len(alphas) and len(support := working.support) <= largest_support:
        ahead = alphas[done : done + _BATCH_SIZE]
        batch = ahead[ahead >= _BATCH_RATIO * ahead[0]]
        # Between changes of the support the gradient is linear in alpha, so it can be foreseen.
        foreseen = gradient + trend * (batch[-1] - alphas[max(done - 1, 0)])
        scores = np.maximum(penalty.pull(gradient), penalty.pull(foreseen)) * inverse
        scores[support] = -np.inf
        wanted = np.union1d(support, _strongest(scores, _CANDIDATES + len(support) // 2))
        working.become(wanted if missed is None else np.union1d(wanted, missed))
        members = working.members
        loss = Gram(working.gram, moment[members], total)
        part = follow(loss, batch, penalty.on(members), stopping, working.active)
        residuals = working.residuals(y, part.coefs)
        gradients = design.correlate(residuals)
        excess = penalty.pull(gradients) * inverse - batch[:, None] * (1 + stopping.precision)
        excess[:, members] = 0
        first, failed = done, excess.max(axis=1) > 0
        for k, alpha in enumerate(map(float, batch)):
            path.rounds[done] = min(path.rounds[done] + part.rounds[k], stopping.max_iter)
            coef, error = path.coefs[done], float(residuals[k] @ residuals[k])
            coef[:], coef[members] = 0, part.coefs[k]
            gap = duality_gap(coef, gradients[k], error, alpha, penalty, design.norms, total**0.5)
            if failed[k] and gap > 1e-14 * total and path.rounds[done] < stopping.max_iter:
                break
            if done and alpha < alphas[done - 1]:
                trend = (gradients[k] - gradient) / (alpha - alphas[done - 1])
            gradient, path.gaps[done] = gradients[k], gap
            done += 1
        missed = None
        if done < first + len(batch):
            worst = excess.max(axis=0)
            missed = _strongest(worst, min(int((worst > 0).sum()), _CANDIDATES + len(support)))
            # While no alpha is accepted the set only grows, so the search must end.
            missed = np.union1d(missed, members) if done == first else missed
    return done
