"""Samplers that take the columns, or their normal scores, to be jointly Gaussian."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from whyfit._arrays import Bools, Floats, Ints
from whyfit._checks import Notes, listing
from whyfit._estimates import std_of
from whyfit._masking.conditional.kernels import guide_table, to_cells
from whyfit._table import Schema

_LEAST_SHRINKAGE = 1e-4
_FALSE_ALARMS = 0.1  # of a misfit; they cost only wider errors


def unfit_columns(schema: Schema, reference: Floats) -> list[str]:
    """Those with categories, gaps or infinities."""
    finite = np.asarray(np.isfinite(reference).all(axis=0))
    return [
        c.name for c, ok in zip(schema.columns, finite, strict=True) if c.is_categorical or not ok
    ]


class ConditionalNormal(NamedTuple):
    """The regression of the unknown columns' scores on the given ones."""

    given: Bools
    unknown: Ints
    precision: Floats  # of the given columns
    slopes: Floats  # [given, unknown]

    def residuals(self, scores: Floats) -> Floats:
        """``[unknown, rows]``"""
        return np.asarray(scores.T[self.unknown] - self.slopes.T @ scores.T[self.given])

    def leverage(self, own: Floats) -> Floats:
        """Weights for a row's scores, that give its leverage on the regression at `own`."""
        weights = np.zeros(len(self.given))
        weights[self.given] = self.precision @ own
        return weights


class Gaussian:
    """Draws come in antithetic pairs, and the same ones serve every row and coalition."""

    name = "gaussian"

    def __init__(
        self,
        schema: Schema,
        reference: Floats,
        notes: Notes,
        size: int = 0,
        exposure: int | None = None,
    ) -> None:
        """`size` is how many independent rows there are, if not all.

        The column at `exposure` must stay positive, so it is its log that is normal.
        """
        if unfit := unfit_columns(schema, reference):
            raise ValueError(
                f"sampler={self.name!r} needs finite numbers, but the background has categories, "
                f"gaps or infinities in {listing(unfit)}. Use sampler='tree' or 'neighbors'."
            )
        self.step = np.array([column.step for column in schema.columns])
        self.size, self.varies = size or len(reference), np.ptp(reference, axis=0) > 0
        self.logged = np.arange(len(schema)) == exposure
        self._learn_margins(reference)
        self.correlation = _correlation(self.to_scores(reference), self.varies, notes)

    def _logs(self, rows: Floats) -> Floats:
        return np.log(rows, out=rows.copy(), where=self.logged) if self.logged.any() else rows

    def _learn_margins(self, reference: Floats) -> None:
        reference = self._logs(reference)
        self.centre = np.where(self.varies, reference.mean(axis=0), reference[0])
        self.spread = std_of(reference, ddof=min(1, len(reference) - 1)) * self.varies

    def to_scores(self, rows: Floats) -> Floats:
        return np.asarray((self._logs(rows) - self.centre) / np.where(self.varies, self.spread, 1))

    def from_scores(self, scores: Floats, columns: Ints) -> Floats:
        """The cells of these columns, from scores ``[columns, draws]``, which may be lost."""
        cells = self.centre[columns, None] + scores * self.spread[columns, None]
        logged = self.logged[columns]
        cells[logged] = np.maximum(np.exp(cells[logged]), self.step[columns[logged], None])
        if (whole := self.step[columns] > 0).any():
            step = self.step[columns[whole], None]
            cells[whole] = np.round(cells[whole] / step) * step
        return np.asarray(cells)

    def noise(self, draws: int, seed: int) -> Floats:
        """Joint scores ``[draws, columns]``; each odd row mirrors the one before."""
        half = np.random.default_rng([seed, 4]).standard_normal((draws // 2, len(self.step)))
        half = half @ np.linalg.cholesky(self.correlation).T
        return np.stack([half, -half], axis=1).reshape(draws, -1)

    def law(self, given: Bools, known: Bools) -> ConditionalNormal:
        """`given` are the known columns that carry information: a gap says nothing of the rest."""
        unknown, across = np.flatnonzero(~known), self.correlation[given]
        precision = np.linalg.inv(across[:, given])
        return ConditionalNormal(given, unknown, precision, precision @ across[:, unknown])

    def filled(self, row: Floats, own: Floats, law: ConditionalNormal, residuals: Floats) -> Floats:
        """The row completed once for each residual. `own` are its scores in the given columns."""
        filled = np.empty((len(row), residuals.shape[1]))
        filled[:] = row[:, None]
        filled[law.unknown] = self.from_scores(residuals + (own @ law.slopes)[:, None], law.unknown)
        return filled.T

    def score_errors(self, scores: Floats) -> Floats:
        """The standard errors of rows' scores, beyond what the mean and spread account for."""
        return np.zeros(scores.shape)

    def fits(self, rows: Floats) -> bool:
        """Whether the rows give no sign of a departure from the fitted law.

        Under that law, what the other columns leave unexplained of a column is normal, and neither
        its mean nor its size depends on them.
        """
        scores = self.to_scores(rows)[:, self.varies]
        count, width = scores.shape
        if not width:
            return True
        precision = np.linalg.inv(self.correlation[np.ix_(self.varies, self.varies)])
        left = _standardised(scores @ precision)
        expected = _standardised(scores - scores @ precision / precision.diagonal())
        shapes = [
            (both**3).mean(axis=0) / math.sqrt(6) for both in (left, _standardised(scores))
        ] + [
            (np.abs(both).mean(axis=0) - math.sqrt(2 / math.pi)) / math.sqrt(1 - 3 / math.pi)
            for both in (left, _standardised(scores))
        ]
        for own in (left, _standardised(np.abs(left))):
            for bend in (np.positive, np.abs):
                ties = own.T @ _standardised(bend(scores)) / count
                np.fill_diagonal(ties, (own * _standardised(bend(expected))).mean(axis=0))
                shapes.append(ties.ravel())
        departures = np.abs(np.concatenate(shapes)) * math.sqrt(count)
        return bool(departures.max() < -special.ndtri(_FALSE_ALARMS / (2 * len(departures))))


class Copula(Gaussian):
    """Gaussian on normal scores. Every cell drawn is one that the column really holds."""

    name = "copula"

    def _learn_margins(self, reference: Floats) -> None:
        self.ordered = np.sort(np.array(reference.T, order="C"), axis=1)
        self.table = guide_table(len(reference))

    def to_scores(self, rows: Floats) -> Floats:
        ranks = [
            np.searchsorted(ordered, cells, "left") + np.searchsorted(ordered, cells, "right") + 1
            for ordered, cells in zip(self.ordered, rows.T, strict=True)
        ]
        return np.asarray(special.ndtri(np.transpose(ranks) / (2 * self.ordered.shape[1] + 2)))

    def from_scores(self, scores: Floats, columns: Ints) -> Floats:
        to_cells(scores, columns, self.ordered, self.table)
        return scores

    def score_errors(self, scores: Floats) -> Floats:
        """A score comes from a rank, which is less sure than one from a mean and a spread."""
        of_rank = special.ndtr(scores) * special.ndtr(-scores) * 2 * math.pi * np.exp(scores**2)
        return np.asarray(np.sqrt((of_rank - 1 - scores**2 / 2) / self.size))


def _standardised(columns: Floats) -> Floats:
    """Zero for a column that varies only by rounding."""
    spread = columns.std(axis=0)
    return np.asarray((columns - columns.mean(axis=0)) / np.where(spread > 1e-9, spread, np.inf))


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
