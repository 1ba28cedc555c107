"""Any number of rows, condensed to a few that give the same least-squares fits."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from whyfit._arrays import Floats
from whyfit._solver.design import Dense, Design
from whyfit._solver.family import Datafit, GaussianLoss
from whyfit._solver.least_squares.moments import Moments, centre
from whyfit._solver.least_squares.ridge import thin_svd

# Cross-products lose as many digits as their condition number has; past this a QR runs.
_WORST_CONDITION = 1e4


@dataclass(frozen=True, eq=False)
class Condensed:
    """`Moments` with the scatter held as ``root.T @ root``; ``a + b`` describes the rows of both.

    The rows cannot be read again if the problem proves ill-conditioned, and the root keeps the
    digits that the scatter would lose. In a constant column it is exactly zero.
    """

    weight: float
    mean: Floats
    root: Floats

    @classmethod
    def empty(cls, size: int) -> "Condensed":
        return cls(0.0, np.zeros(size), np.zeros((0, size)))

    @classmethod
    def of(cls, X: Floats, y: Floats, weights: Floats) -> "Condensed":
        """From a dense X and ``y[row, target]``."""
        if not weights.any():
            return cls.empty(X.shape[1] + y.shape[1])
        moments = Moments.of(X, y, weights)
        root = _cholesky_root(moments.scatter)
        if root is None:
            used = weights > 0
            rows = np.hstack([X, y], dtype=np.float64)[used]
            centre(rows, weights[used])
            rows *= np.sqrt(weights[used])[:, None]
            root = np.asarray(np.linalg.qr(rows, mode="r"))
        return cls(moments.weight, moments.mean, root)

    def __add__(self, other: "Condensed") -> "Condensed":
        if self.weight == 0 or other.weight == 0:
            return other if self.weight == 0 else self
        weight, apart = self.weight + other.weight, other.mean - self.mean
        between = apart * np.sqrt(self.weight / weight * other.weight)
        root = np.asarray(np.linalg.qr(np.vstack([self.root, other.root, between]), mode="r"))
        return Condensed(weight, self.mean + apart * (other.weight / weight), root)

    def rows(self, origin: Floats) -> tuple[Floats, Floats]:
        """Rows, less `origin`, and their weights, that have this weight, mean and scatter."""
        norms = np.linalg.norm(self.root, axis=0)
        varying = norms > 0
        # Dropping directions that are only rounding keeps dependent columns dependent.
        _, values, right = thin_svd(self.root[:, varying] / norms[varying])
        steps = np.zeros((max(1, len(values)), len(norms)))
        steps[: len(values), varying] = values[:, None] * right * norms[varying]
        return _mirrored(self.mean - origin, steps, self.weight)


def condense(design: Design, loss: Datafit) -> tuple[Dense, Datafit]:
    """A Gaussian problem as a few made-up rows with the same Gram matrix, and so the same loss.

    The design must be centred on its rows, so that taking out their means cancels no digits.
    """
    weights, [mean_y] = loss.weights[:, None], loss.best_constant()
    y = loss.observed - loss.shifts - mean_y
    gram = design.gram([np.arange(1 + len(design.centre))], np.sqrt(weights))
    means, mixed = gram[0, 1:], design.correlate(weights * y)[1:]
    scatter = np.block(
        [[gram[1:, 1:] - np.outer(means, means), mixed], [mixed.T, y.T @ (weights * y)]]
    )
    variances, axes = np.linalg.eigh(scatter)
    rows, shares = _mirrored(np.append(means, mean_y), (axes * np.sqrt(variances.clip(0))).T, 1.0)
    return Dense.of(rows[:, :-1].copy()), GaussianLoss(rows[:, -1].copy(), shares)


def _mirrored(mean: Floats, root: Floats, weight: float) -> tuple[Floats, Floats]:
    """Pairs of rows on either side of `mean`, with the scatter ``root.T @ root``; their weights."""
    steps = root * np.sqrt(len(root) / weight)
    rows = mean + np.vstack([steps, -steps])
    return rows, np.full(len(rows), weight / len(rows))


def _cholesky_root(scatter: Floats) -> Floats | None:
    """None if it would be inaccurate."""
    norms = np.sqrt(np.maximum(scatter.diagonal(), 0))
    divisors = np.where(norms > 0, norms, np.inf)
    scaled = scatter / divisors / divisors[:, None]
    np.fill_diagonal(scaled, 1.0)
    factor, failed = lapack.dpotrf(scaled)
    if (
        failed
        or not lapack.dpocon(factor, np.abs(scaled).sum(axis=0).max())[0] * _WORST_CONDITION > 1
    ):
        return None
    return np.asarray(factor * norms)
