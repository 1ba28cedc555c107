"""Predictions split into an intercept, main effects, pair effects and a remainder."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from whyfit._arrays import Floats, Ints
from whyfit._checks import counted, one_of, whole_number
from whyfit._records.provenance import Provenance
from whyfit._records.record import Key, Texts, record, require
from whyfit._records.result import Result, beyond_rounding, show_factor
from whyfit._table import Table, make_frame, show_number

_BARS_SHOWN = 15


def variance_shares(values: Floats, prediction: Floats) -> Floats:
    """Each part's covariance with the prediction over its variance; the remainder's comes last."""
    if np.ptp(prediction) == 0:
        return np.zeros(values.shape[1] + 1)
    centred = prediction - prediction.mean()
    weights = centred / np.abs(centred).max()  # the squares of huge predictions would overflow
    shares = np.einsum("i,ij->j", weights, values) / np.sum(weights * centred)
    return np.append(shares, 1 - shares.sum())


@dataclass(frozen=True, eq=False, repr=False)
class Decomposition(Result):
    """For each row, ``intercept + values.sum(axis=1) + remainder`` is ``prediction``.

    Attributes
    ----------
    features
        The ``k`` effects: the columns, and then the pairs, named like ``"age × income"``.
    values, std_error
        ``[n, k]``, in the predictor's units. The error is zero where a value is exact.
    main_effects, pair_effects
        The two parts of `values`.
    intercept
        The mean prediction over the background.
    remainder, prediction
        ``[n]``: what the effects leave, and the model's own prediction.
    shares, remainder_share
        Each part's covariance with the prediction, over the prediction's variance among the rows.
        Together they make 1; all are 0 if the prediction does not vary.
    """

    features: tuple[str, ...]
    values: Floats
    std_error: Floats
    intercept: float
    prediction: Floats
    provenance: Provenance
    _main_count: int
    _share_errors: Floats  # [k + 1], the remainder's last
    _rows: Table

    def __len__(self) -> int:
        return len(self.values)

    @property
    def main_effects(self) -> Floats:
        return self.values[:, : self._main_count]

    @property
    def pair_effects(self) -> Floats:
        return self.values[:, self._main_count :]

    @property
    def remainder(self) -> Floats:
        return np.asarray(self.prediction - self.intercept - self.values.sum(axis=1))

    @property
    def shares(self) -> Floats:
        return self._shares[:-1].copy()

    @property
    def remainder_share(self) -> float:
        return float(self._shares[-1])

    @cached_property
    def _shares(self) -> Floats:
        return variance_shares(self.values, self.prediction)

    def to_frame(self) -> Any:
        """One row per explained row, and one column per part: they add up to the prediction."""
        effects = dict(zip(self.features, self.values.T, strict=True))
        first, last = "intercept", "remainder"
        while first in effects or last in effects:
            first, last = f"({first})", f"({last})"
        parts = {first: np.full(len(self), self.intercept), **effects, last: self.remainder}
        return make_frame(parts, self._rows.index)

    def plot(
        self, *, kind: str | None = None, ax: Any = None, max_features: int | None = None
    ) -> Any:
        """Draw the leading effects, the others together and the remainder, and return the axes.

        Parameters
        ----------
        kind
            ``"shares"`` of the variance, or for one row its ``"values"``.
        max_features
            How many effects have a bar of their own; 15 by default.
        """
        from whyfit._plots.bars import bars

        kinds = ("values",) if len(self) == 1 else ("shares",)
        one_of("kind", kinds[0] if kind is None else kind, kinds)
        sizes, errors = self._sizes()
        most = _BARS_SHOWN if max_features is None else whole_number("max_features", max_features)
        shown, rest = np.split(self._ranking(), [most])
        labels, ends = [self.features[at] for at in shown], list(sizes[shown])
        if len(rest):
            labels, ends = [*labels, counted(len(rest), "other effect")], [*ends, sizes[rest].sum()]
        errors = np.concatenate([errors[shown], np.zeros(len(labels) - len(shown)), errors[-1:]])
        quantity, scale = self.provenance.quantity, 1 if len(self) == 1 else 100
        return bars(
            [*labels, "remainder"],
            scale * np.array([*ends, sizes[-1]]),
            std_error=scale * errors,
            signed=len(self) == 1,
            factors=len(self) == 1 and self.provenance.in_factors,
            axis=self.provenance.effect_on
            if len(self) == 1
            else f"% of the variance of {quantity}",
            title="Decomposition",
            ax=ax,
        )

    def _sizes(self) -> tuple[Floats, Floats]:
        """What is shown of each effect and of the remainder, with its error."""
        if len(self) == 1:
            parts = np.append(self.values[0], self.remainder), np.append(self.std_error[0], 0)
            return self._tidied(parts[0]), self._tidied(parts[1])
        return beyond_rounding(self._shares, 1.0), beyond_rounding(self._share_errors, 1.0)

    def _tidied(self, amounts: Any) -> Floats:
        """Every part is a difference of predictions, and has their rounding."""
        return beyond_rounding(amounts, max(np.abs(self.prediction).max(), abs(self.intercept)))

    def _ranking(self) -> Ints:
        return np.argsort(-np.abs(self._sizes()[0][:-1]), kind="stable")

    def _heading(self) -> str:
        start = f"Decomposition of {counted(len(self), 'row')}, in {self.provenance.quantity}"
        start += f": intercept {show_number(float(self._tidied(self.intercept)))}"
        sizes, count = self._sizes()[0], self._main_count
        totals = {"main effects": sizes[:count].sum(), "pairs": sizes[count:-1].sum()}
        if count == len(self.features):
            del totals["pairs"]
        totals["remainder"] = sizes[-1]
        if len(self) == 1:
            text = ", ".join(
                [start, *(f"{name} {show_number(float(x))}" for name, x in totals.items())]
            )
            if self.provenance.in_factors:
                first, last = map(show_factor, (self.intercept, self.prediction[0]))
                text += (
                    f"\nThe factors multiply the {self.provenance.amount} from {first} to {last}."
                )
            return text
        if np.ptp(self.prediction) == 0:
            return f"{start}; the prediction is the same for all, so there is no variance to share"
        shares = ", ".join(f"{name} {share:z.1%}" for name, share in totals.items())
        return f"{start}; shares of the variance: {shares}"

    def _overview(self) -> Mapping[str, Any]:
        order, (sizes, errors) = self._ranking(), self._sizes()
        columns: dict[str, Any] = {"effect": [self.features[at] for at in order]}
        columns["value" if len(self) == 1 else "share"] = sizes[order]
        if len(self) == 1 and self.provenance.in_factors:
            columns["factor"] = [f"×{show_factor(log)}" for log in sizes[order]]
        if errors.any():
            columns["std_error"] = errors[order]
        if len(self) > 1:
            columns["standard deviation"] = self._tidied(self.values.std(axis=0))[order]
            if self.provenance.in_factors:
                ends = zip(
                    self.values.min(axis=0)[order], self.values.max(axis=0)[order], strict=True
                )
                columns["factors"] = [f"×{show_factor(a)} to ×{show_factor(b)}" for a, b in ends]
        return columns


def _check(parts: Decomposition) -> None:
    require(0 < parts._main_count <= len(parts.features), "it has no main effects")


record(
    Decomposition,
    "Decomposition",
    check=_check,
    features=Key(Texts, "k"),
    values=Key(Floats, "n>0 k"),
    std_error=Key(Floats, "n k"),
    intercept=float,
    prediction=Key(Floats, "n"),
    provenance=Provenance,
    _main_count=int,
    _share_errors=Key(Floats, "k+1"),
    _rows=Key(Table, "n _"),
)
