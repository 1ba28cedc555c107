"""How far a loss rises when the outputs change, and the standard error of that."""

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._estimates import deal, standard_error, unit_of, widening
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
        self._with_errors, self._clusters = with_errors, clusters
        self._loss, self._unchanged, self.is_ratio = loss, unchanged, compare == "ratio"
        self.before = loss.score(unchanged)
        if self.is_ratio and not self.before.value > 0:
            raise ValueError(
                f"compare='ratio' divides by the model's own loss, which is {self.before.value:g} "
                "on these rows; use compare='difference'."
            )
        self.draws = len(unchanged) if clusters is None else int(clusters.max()) + 1
        self._group = deal(self.draws if clusters is None else clusters, _JACKKNIFE_GROUPS, seed)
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
            variance = self._jackknife(changed, donors)
        else:
            parts = np.array([score.influence for score in scores])
            if self.is_ratio:
                parts = (parts - value * self.before.influence) / self.before.value
            else:
                parts -= self.before.influence
            variance = _variance_of_mean(parts, donors, self._clusters)
        return value, max(float(np.sqrt(variance)), between_shuffles)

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
        """For a loss that is one number: leave out a group of rows, as takers and as donors."""
        if self._can_resample:
            try:
                increases = [
                    self._without(g, changed, donors) for g in range(self._group.max() + 1)
                ]
                # Tukey's pseudo-values, but for their sign and a constant.
                return float(standard_error((len(increases) - 1) * np.array(increases)) ** 2)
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


def _variance_of_mean(parts: Floats, donors: Ints | None, clusters: Ints | None) -> float:
    """The variance of the mean of centred terms ``[repeats, n]``, over samples of clusters.

    Terms are correlated when they share a cluster, as taker or as donor. Squaring each cluster's
    total counts every such pair once, but those that share both twice, so that is taken off again.
    """
    repeats, rows = parts.shape
    takers = np.arange(rows) if clusters is None else clusters
    count = int(takers.max()) + 1
    totals, alone = np.bincount(takers, parts.sum(axis=0)), 0.0
    if donors is not None and clusters is None:
        totals += np.bincount(donors.ravel(), parts.ravel(), count)
        alone = np.square(parts).sum()
    elif donors is not None:
        donating = takers[donors]
        other = donating != takers
        totals += np.bincount(donating[other], parts[other], count)
        pairs = np.minimum(donating, takers) * count + np.maximum(donating, takers)
        pair = np.unique(pairs[other], return_inverse=True)[1]
        alone = np.square(np.bincount(pair, parts[other])).sum()
    shared = np.square(totals).sum() - alone
    variance = shared if shared > 0 else alone
    # A few clusters' totals can cancel by luck, and then the increase and its variance both look
    # small. The single terms are many more, so the variance is drawn up towards one shuffle's.
    _, freedom, for_skew = moments_of(totals / unit_of(np.asarray(totals, float)))
    shrinkage = _PRIOR_FREEDOM / (_PRIOR_FREEDOM + float(freedom))
    variance += shrinkage * max(repeats * alone - variance, 0)
    return float(
        variance * widening(freedom) * for_skew * count / (count - 1) / (repeats * rows) ** 2
    )
