"""An if-then rule that holds a prediction in place."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from whyfit._arrays import Bools, Floats
from whyfit._checks import Notes, one_of
from whyfit._records.provenance import Provenance
from whyfit._records.record import Key, Texts, record, require
from whyfit._records.result import Result
from whyfit._results.conditions import Condition, meeting, require_column, trimming
from whyfit._table import Schema, conform, make_frame


@dataclass(frozen=True, eq=False, repr=False)
class Anchor(Result):
    """A rule that the explained row meets, and under which the model nearly always says the same.

    Attributes
    ----------
    conditions
        The rule in words, most telling first. Empty if the outcome is common enough with none.
    outcome
        What the model says under the rule, in words.
    precision, lower_bound
        The share of mixed rows with that outcome, on a sample that played no part in the search,
        and a bound that the true share exceeds with 99% confidence. A mixed row is a row of the
        data in which each cell that breaks the rule is replaced by one of its column that meets it.
    certified
        Whether `lower_bound` reaches the precision that was asked for.
    real_precision, real_lower_bound, real_rows
        The same two figures on unchanged rows that meet the rule and were kept from the search, and
        how many those are. With none, the precision is NaN and the bound 0. The bound counts a
        customer's rows as one, and rows of unequal weight as fewer.
    coverage
        The share of the predictor's data that meets the rule. Every share is by weight.
    """

    conditions: tuple[str, ...]
    outcome: str
    precision: float
    lower_bound: float
    certified: bool
    real_precision: float
    real_lower_bound: float
    real_rows: int
    coverage: float
    provenance: Provenance
    _rule: tuple[Condition, ...]
    _schema: Schema
    _steps: Floats  # [conditions + 1, 2]: the precision and coverage of the first 0, 1, ...

    def applies(self, X: Any) -> Bools:
        """Which rows of `X` meet every condition. It needs no model."""
        return meeting(self._rule, conform(X, self._schema, Notes(), exact=False).values)

    def to_frame(self) -> Any:
        """One line per condition, with the precision and coverage of the rule up to it."""
        return make_frame(
            {
                "feature": [condition.column.name for condition in self._rule],
                "condition": list(self.conditions),
                "precision": self._steps[1:, 0],
                "coverage": self._steps[1:, 1],
            }
        )

    def plot(self, *, kind: str | None = None, ax: Any = None) -> Any:
        """Draw how precision rises and coverage falls with each condition; returns the axes."""
        from whyfit._anchors.plot import rule_steps

        one_of("kind", "bar" if kind is None else kind, ("bar",))
        precision, coverage = self._steps.T
        return rule_steps(self._labels(), precision, coverage, f"Anchor: {self.outcome}", ax)

    def _trimmed(self) -> dict[str, Any]:
        schema, moved = trimming(self._schema, self._rule)
        return {"_schema": schema, "_rule": moved(self._rule)}

    def _labels(self) -> list[str]:
        return [
            "any row",
            *(f"{'and' if at else 'if'} {c}" for at, c in enumerate(self.conditions)),
        ]

    def _heading(self) -> str:
        rule = "if " + " and ".join(self.conditions) if self.conditions else "with no condition"
        real = "no held-out real row meets the rule"
        if self.real_rows:
            real = (
                f"{self.real_precision:.1%} (at least {_floored(self.real_lower_bound)}) on the "
                f"{self.real_rows:,} held-out real {'row' if self.real_rows == 1 else 'rows'}"
            )
        return (
            f"Anchor: {rule}, {self.outcome}.\nPrecision {self.precision:.1%} (at least "
            f"{_floored(self.lower_bound)}) on mixed rows; {real}."
        )

    def _overview(self) -> Mapping[str, Any]:
        return {
            "rule": self._labels(),
            "precision": [f"{share:.1%}" for share in self._steps[:, 0]],
            "coverage": [f"{100 * share:.3g}%" for share in self._steps[:, 1]],
        }


def _floored(bound: float) -> str:
    """Rounding a lower bound up would overstate it."""
    return f"{math.floor(bound * 1000) / 1000:.1%}"


def _check(anchor: Anchor) -> None:
    require(math.isfinite(anchor.lower_bound + anchor.real_lower_bound), "a bound is no number")
    for condition in anchor._rule:
        require_column(anchor._schema, condition.column, condition.position)


record(
    Anchor,
    "Anchor",
    check=_check,
    conditions=Key(Texts, "k"),
    outcome=str,
    precision=float,
    lower_bound=float,
    certified=bool,
    real_precision=float,
    real_lower_bound=float,
    real_rows=int,
    coverage=float,
    provenance=Provenance,
    _rule=Key(tuple[Condition, ...], "k"),
    _schema=Schema,
    _steps=Key(Floats, "k+1 2"),
)
