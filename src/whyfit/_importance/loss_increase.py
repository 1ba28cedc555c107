"""How far a loss rises when the outputs change, and the standard error of that."""

from typing import NamedTuple

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._confidence import Z_95
from whyfit._estimates import deal, effective_size, standard_error, unit_of, widening
from whyfit._estimates.spread import moments_of
from whyfit._losses.losses import Loss

COMPARISONS = ("difference", "ratio")

_JACKKNIFE_GROUPS = 16
_PRIOR_FREEDOM = 30  # chosen by simulating rare flags, rare classes and small tables


class LossIncrease:
    """Compares the loss of changed outputs with that of the unchanged ones.

    Errors are widened where few rows carry them, so that 1.96 of them cover 95%. `clusters` labels
    the rows from 0 up, and those with one label count as one draw.
    """

    def __init__(
        self,
        loss: Loss,
        unchanged: Floats,
        compare: str,
        seed: int,
        *,
        clusters: Ints | None = None,
        with_errors: bool = True,
    ) -> None:
        self._with_errors = with_errors
        self._loss, self._unchanged, self.is_ratio = loss, unchanged, compare == "ratio"
        self.before = loss.score(unchanged)
        if self.is_ratio and not self.before.value > 0:
            raise ValueError(
                f"compare='ratio' divides by the model's own loss, which is {self.before.value:g} "
                "on these rows; use compare='difference'."
            )
        self._draw = np.arange(len(unchanged)) if clusters is None else clusters
        self.draws = int(self._draw.max()) + 1
        self.effective_draws = effective_size(np.bincount(self._draw, loss.weights) * 1.0)
        self._group = deal(self._draw, _JACKKNIFE_GROUPS, seed)
        self._pairs: _Pairs | None = None
        self._can_resample = with_errors and self.before.influence is None and self._is_an_average()

    @property
    def neutral(self) -> float:
        return float(self.is_ratio)

    def measure(self, when: str) -> str:
        if self.is_ratio:
            return f"{self._loss.words} {when}, as a multiple of the model's own"
        return f"rise in {self._loss.words} {when}".replace("rise in 1 - ", "fall in ")

    def of(self, changed: Floats, donors: Ints | None = None) -> tuple[float, float]:
        """The mean increase over `changed`, ``[repeats, n, outputs]``, and its error.

        `donors`, ``[repeats, n]``, are the rows that each row took its values from, if any.
        """
        if (changed == self._unchanged).all():
            return self.neutral, 0.0
        scores = [self._loss.score(outputs) for outputs in changed]
        increases = np.array([self._compared(score.value, self.before.value) for score in scores])
        value = float(increases.mean())
        if not self._with_errors or self.draws < 2:
            return value, np.nan
        between_shuffles = (
            float(standard_error(increases, widen="none")) if len(increases) > 1 else 0.0
        )
        if self.before.influence is None:
            error = self._jackknife(changed, donors)
        else:
            parts = np.array([score.influence for score in scores])
            if self.is_ratio:
                parts = (parts - value * self.before.influence) / self.before.value
            else:
                parts -= self.before.influence
            unit = float(unit_of(parts))  # so that their third powers stay in range
            error = unit * float(np.sqrt(self._variance_of_mean(parts / unit, donors)))
        return value, max(error, between_shuffles)

    def value_of(self, changed: Floats) -> float:
        """The increase alone, for outputs ``[n, outputs]``."""
        return self._compared(self._loss.score(changed).value, self.before.value)

    def _compared(self, after: float, before: float) -> float:
        return after / before if self.is_ratio else after - before

    def _is_an_average(self) -> bool:
        twice = np.tile(np.arange(len(self._unchanged)), 2)
        try:
            value = self._loss.take(twice).score(self._unchanged[twice]).value
        except ValueError:
            value = np.nan
        return bool(np.isclose(value, self.before.value, rtol=0.1, atol=0))

    def _jackknife(self, changed: Floats, donors: Ints | None) -> float:
        """The error of a loss that is one number: leave out some rows, as takers and as donors."""
        if self._can_resample:
            try:
                increases = [
                    self._without(g, changed, donors) for g in range(self._group.max() + 1)
                ]
                # Tukey's pseudo-values, but for their sign and a constant.
                return float(standard_error((len(increases) - 1) * np.array(increases)))
            except (ValueError, ZeroDivisionError):
                pass
        self._loss.outputs.model.notes.warn(
            "The standard errors leave out the sampling of rows, because the loss is not an "
            "average that can be taken over a part of them. Have it return one value per row."
        )
        return 0.0 if donors is not None else np.nan

    def _without(self, group: int, changed: Floats, donors: Ints | None) -> float:
        kept = self._group != group
        repeat, row = np.nonzero(kept[None] if donors is None else kept & kept[donors])
        loss = self._loss.take(row)
        after, before = loss.score(changed[repeat, row]), loss.score(self._unchanged[row])
        return self._compared(after.value, before.value)

    def _variance_of_mean(self, parts: Floats, donors: Ints | None) -> float:
        """The variance of the mean of centred terms ``[repeats, n]``, over samples of clusters.

        Terms are correlated when they share a cluster, as taker or as donor. Squaring each
        cluster's total counts every such pair once, but those that share both twice, so that is
        taken off again.
        """
        repeats, count = len(parts), self.draws
        totals, alone = np.bincount(self._draw, parts.sum(axis=0)), 0.0
        if donors is not None and self.effective_draws == count == len(self._draw):
            # Among rows that stand alone and count alike, pairs seldom recur.
            totals += np.bincount(donors.ravel(), parts.ravel(), count)
            alone = np.square(parts).sum()
        elif donors is not None:
            if self._pairs is None or self._pairs.donors is not donors:
                self._pairs = _pairs_of(self._draw, donors)
            _, other, donating, pair = self._pairs
            totals += np.bincount(donating, parts[other], count)
            alone = np.square(np.bincount(pair, parts[other])).sum()
        shared = np.square(totals).sum() - alone
        variance, scaled = shared if shared > 0 else alone, totals / unit_of(totals)
        freedom, effective = float(moments_of(scaled)[1]), self.effective_draws
        # A few clusters' totals can cancel by luck, and then the increase and its variance both
        # look small. Single terms are many more, so the variance is drawn up towards one shuffle's.
        shrinkage = _PRIOR_FREEDOM / (_PRIOR_FREEDOM + freedom)
        drawn_up = variance + shrinkage * max(repeats * alone - variance, 0)
        widened = max(variance * widening(freedom), drawn_up * widening(effective - 1))
        return float(
            widened * _for_skew(scaled) * effective / max(effective - 1, 1) / parts.size**2
        )


def _for_skew(totals: Floats) -> float:
    """The factor on a variance that makes a symmetric interval reach as far as a score interval.

    A loss is skewed, so a sample that lacks its largest terms shows too small an increase and too
    small a variance at once. The variance grows with the true mean at the rate of the third moment,
    and like Wilson's interval this takes it at the far end, not at the estimate.
    """
    half = Z_95 / 2 * abs(totals**2 @ totals) / (totals @ totals or 1.0) ** 1.5
    return float((half + np.hypot(1, half)) ** 2)


class _Pairs(NamedTuple):
    donors: Ints
    other: Bools  # whether a row's donor is of another cluster
    donating: Ints  # for those rows, that cluster
    pair: Ints  # and a label for the two clusters, whichever gave


def _pairs_of(clusters: Ints, donors: Ints) -> _Pairs:
    donating = clusters[donors]
    other = donating != clusters
    pairs = np.minimum(donating, clusters) * len(clusters) + np.maximum(donating, clusters)
    return _Pairs(donors, other, donating[other], np.unique(pairs[other], return_inverse=True)[1])
