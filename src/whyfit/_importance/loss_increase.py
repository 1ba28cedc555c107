"""How far a loss rises when the outputs change, and the standard error of that."""

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._removal.losses import Loss

COMPARISONS = ("difference", "ratio")

_JACKKNIFE_GROUPS = 16


class Rise:
    """Compares the loss of changed outputs with that of the unchanged ones."""

    def __init__(
        self, loss: Loss, unchanged: Floats, compare: str, seed: int, *, with_errors: bool = True
    ) -> None:
        self._with_errors = with_errors
        self._loss, self._unchanged, self.is_ratio = loss, unchanged, compare == "ratio"
        self.before = loss.score(unchanged)
        if self.is_ratio and not self.before.value > 0:
            raise ValueError(
                f"compare='ratio' divides by the model's own loss, which is {self.before.value:g} "
                "on these rows; use compare='difference'."
            )
        groups = min(_JACKKNIFE_GROUPS, len(unchanged))
        self._group = np.random.default_rng(seed).permutation(len(unchanged)) % groups
        self._can_resample = with_errors and self.before.influence is None and self._is_an_average()

    @property
    def neutral(self) -> float:
        return float(self.is_ratio)

    def measure(self, when: str) -> str:
        if self.is_ratio:
            return f"{self._loss.words} {when}, as a multiple of the model's own"
        return f"rise in {self._loss.words} {when}".replace("rise in 1 - AUC", "fall in AUC")

    def of(self, changed: Floats, donors: Ints | None = None) -> tuple[float, float]:
        """The mean rise over the repeats in `changed`, ``[repeats, n, outputs]``, and its error.

        `donors`, ``[repeats, n]``, are the rows that each row took its values from, if any.
        """
        if (changed == self._unchanged).all():
            return self.neutral, 0.0
        scores = [self._loss.score(outputs) for outputs in changed]
        rises = np.array([self._compared(score.value, self.before.value) for score in scores])
        value = float(rises.mean())
        if not self._with_errors:
            return value, np.nan
        between_shuffles = rises.var(ddof=1) / len(rises) if len(rises) > 1 else 0.0
        if self.before.influence is None:
            variance = self._jackknife(changed, donors)
        else:
            parts = np.array([score.influence for score in scores])
            if self.is_ratio:
                parts = (parts - value * self.before.influence) / self.before.value
            else:
                parts -= self.before.influence
            variance = _variance_of_mean(parts, donors)
        return value, float(np.sqrt(max(variance, between_shuffles)))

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
                rises = [self._without(g, changed, donors) for g in range(self._group.max() + 1)]
                return float(np.var(rises) * (len(rises) - 1))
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


def _variance_of_mean(parts: Floats, donors: Ints | None) -> float:
    """The variance of the mean of centred terms ``[repeats, n]``, over samples of rows.

    Terms are correlated when they share a row, as taker or as donor. Squaring each row's total
    counts every such pair once, but each term with itself twice, so that is taken off again.
    """
    repeats, rows = parts.shape
    totals, pairs = parts.sum(axis=0), repeats**2 * rows * (rows - 1)
    if donors is None:
        return float(np.square(totals).sum() / pairs)
    totals += np.bincount(donors.ravel(), parts.ravel(), rows)
    alone = np.square(parts).sum()
    shared = np.square(totals).sum() - alone
    return float((shared if shared > 0 else alone) / pairs)
