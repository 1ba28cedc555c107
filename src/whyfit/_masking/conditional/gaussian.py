"""Samplers that take the columns, or their normal scores, to be jointly Gaussian."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from whyfit._arrays import Bools, Floats, Ints
from whyfit._checks import Notes, listing
from whyfit._kernels.quantiles import ladder_of, to_cells
from whyfit._removal.spread import std_of
from whyfit._table import Schema

_LEAST_SHRINKAGE = 1e-4


def unfit_columns(schema: Schema, reference: Floats) -> list[str]:
    """Those with categories, gaps or infinities."""
    finite = np.asarray(np.isfinite(reference).all(axis=0))
    return [
        c.name for c, ok in zip(schema.columns, finite, strict=True) if c.is_categorical or not ok
    ]


class Gaussian:
    """Draws come in antithetic pairs, and the same ones serve every row and coalition."""

    name = "gaussian"

    def __init__(self, schema: Schema, reference: Floats, notes: Notes) -> None:
        if unfit := unfit_columns(schema, reference):
            raise ValueError(
                f"sampler={self.name!r} needs finite numbers, but the background has categories, "
                f"gaps or infinities in {listing(unfit)}. Use sampler='tree' or 'neighbors'."
            )
        self.step = np.array([column.step for column in schema.columns])
        self.varies = np.ptp(reference, axis=0) > 0
        self._learn_margins(reference)
        self.correlation = _correlation(self.to_scores(reference), self.varies, notes)

    def _learn_margins(self, reference: Floats) -> None:
        self.centre = np.where(self.varies, reference.mean(axis=0), reference[0])
        self.spread = std_of(reference, ddof=min(1, len(reference) - 1)) * self.varies

    def to_scores(self, rows: Floats) -> Floats:
        return np.asarray((rows - self.centre) / np.where(self.varies, self.spread, 1))

    def from_scores(self, scores: Floats, columns: Ints) -> Floats:
        """The cells of these columns, from scores ``[columns, draws]``, which may be lost."""
        cells = self.centre[columns, None] + scores * self.spread[columns, None]
        if (whole := self.step[columns] > 0).any():
            step = self.step[columns[whole], None]
            cells[whole] = np.round(cells[whole] / step) * step
        return np.asarray(cells)

    def noise(self, draws: int, seed: int) -> Floats:
        """Joint scores ``[draws, columns]``; each odd row mirrors the one before."""
        half = np.random.default_rng([seed, 4]).standard_normal((draws // 2, len(self.step)))
        half = half @ np.linalg.cholesky(self.correlation).T
        return np.stack([half, -half], axis=1).reshape(draws, -1)

    def fill(self, rows: Floats, coalitions: Bools, noise: Floats) -> Iterator[Floats]:
        """Completions for each coalition of known columns, and within it for each row.

        A known cell that is missing says nothing of the rest.
        """
        scores, telling = self.to_scores(rows), np.isfinite(rows) & self.varies
        for known in coalitions:
            pattern, unknown = None, np.flatnonzero(~known)
            for row, own, given in zip(rows, scores, telling & known, strict=True):
                if pattern != given.tobytes():
                    pattern, across = given.tobytes(), self.correlation[given]
                    slopes = np.linalg.solve(across[:, given], across[:, unknown])
                    residual = noise.T[unknown] - slopes.T @ noise.T[given]
                filled = np.empty((len(row), len(noise)))
                filled[:] = row[:, None]
                filled[unknown] = self.from_scores(
                    residual + (own[given] @ slopes)[:, None], unknown
                )
                yield filled.T


class Copula(Gaussian):
    """Gaussian on normal scores. Every cell drawn is one that the column really holds."""

    name = "copula"

    def _learn_margins(self, reference: Floats) -> None:
        self.ordered = np.sort(np.array(reference.T, order="C"), axis=1)
        self.ladder = ladder_of(len(reference))

    def to_scores(self, rows: Floats) -> Floats:
        ranks = [
            np.searchsorted(ordered, cells, "left") + np.searchsorted(ordered, cells, "right") + 1
            for ordered, cells in zip(self.ordered, rows.T, strict=True)
        ]
        return np.asarray(special.ndtri(np.transpose(ranks) / (2 * self.ordered.shape[1] + 2)))

    def from_scores(self, scores: Floats, columns: Ints) -> Floats:
        to_cells(scores, columns, self.ordered, self.ladder)
        return scores


def _correlation(scores: Floats, varies: Bools, notes: Notes) -> Floats:
    correlation, columns = np.eye(len(varies)), int(varies.sum())
    if columns < 2:
        return correlation
    inner = np.corrcoef(scores[:, varies], rowvar=False)
    if np.linalg.eigvalsh(inner)[0] < 1e-8:
        shrinkage = _LEAST_SHRINKAGE
        if len(scores) <= columns:
            from sklearn.covariance import ledoit_wolf_shrinkage

            standard = scores[:, varies] / scores[:, varies].std(axis=0)
            shrinkage = max(shrinkage, ledoit_wolf_shrinkage(standard))
        inner = (1 - shrinkage) * inner + shrinkage * np.eye(columns)
        notes.add(
            "The background's covariance is singular (some columns follow from the others), so "
            f"the correlations were shrunk towards zero by a share of {shrinkage:.2g}."
        )
    correlation[np.ix_(varies, varies)] = inner
    return correlation


def suits_copula(schema: Schema, reference: Floats) -> bool:
    """Whether the columns are continuous, and their normal scores show no curved dependence.

    Under a Gaussian copula, one score's square is uncorrelated with another score, and its
    correlation with that score's square is the square of the scores' own.
    """
    count, columns = reference.shape
    if unfit_columns(schema, reference) or count < max(50, 5 * columns):
        return False
    if any(np.unique(cells, return_counts=True)[1].max() > count / 10 for cells in reference.T):
        return False
    scores = Copula(schema, reference, Notes()).to_scores(reference)
    moments = np.corrcoef(scores, scores**2, rowvar=False)
    plain, curved = moments[:columns, :columns], moments[columns:, :columns]
    departure = max(np.abs(curved).max(), np.abs(moments[columns:, columns:] - plain**2).max())
    return bool(departure < 0.05 + 1.5 * math.sqrt(2 * math.log(20 * columns**2) / count))
