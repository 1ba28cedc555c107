"""The rules for the rows on which a model is biased, or loses to another."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal

import numpy as np

from whyfit._arrays import Bools, Floats, Ints
from whyfit._checks import Notes, one_of
from whyfit._records.provenance import Provenance
from whyfit._records.record import Key, Texts, record, require
from whyfit._records.result import Result
from whyfit._results.conditions import Condition, meeting, require_column, trimming
from whyfit._table import Schema, conform, make_frame, show_number
from whyfit._weak_spots.sentences import shown

_Kind = Literal["amount", "share", "loss"]
_FIGURES = ("share", "actual", "expected", "gap", "low", "high", "p_adjusted")


@dataclass(frozen=True, eq=False, repr=False)
class WeakSpots(Result):
    """The ``k`` confirmed weak spots, which may be none.

    The worst comes first: the one with the largest share times gap squared, or times the gap if
    that is one of loss. This is the loss that a repair would save.

    Attributes
    ----------
    verdict, sentences
        What was found as a whole, and in each spot, in words.
    off_everywhere
        Whether the rows outside the spots share a fault: a level that is off, predictions that are
        too bold or too timid, or a higher loss than ``against``.
    overall
        The gap on all rows, and the ends of its 95% interval.
    rules, measures
        Each spot's conditions, and what is compared in it, such as ``rate of 'bad'``.
    rows, share
        ``[k]``: how many rows of ``X`` meet the rule, and their share of the weight.
    actual, expected
        ``[k]``: the measure, and what the model expects of it. With ``against``, the model's loss
        and the other's. Both are from the rows that the search did not see.
    gap, low, high
        ``[k]``: `actual` less `expected`, and its 95% interval.
    p_adjusted
        ``[k]``: the two-sided p-value, corrected for the number of rules tested.
    """

    verdict: str
    off_everywhere: bool
    overall: tuple[float, float, float]
    rules: tuple[str, ...]
    sentences: tuple[str, ...]
    measures: tuple[str, ...]
    rows: Ints
    share: Floats
    actual: Floats
    expected: Floats
    gap: Floats
    low: Floats
    high: Floats
    p_adjusted: Floats
    provenance: Provenance
    _kind: _Kind
    _overall_measure: str
    _conditions: tuple[tuple[Condition, ...], ...]
    _schema: Schema
    # If the shared fault is one of slope: as `overall`, for the highest quarter of the predictions.
    _highest: tuple[float, float, float] | None = None

    def __len__(self) -> int:
        return len(self.rules)

    @property
    def features(self) -> tuple[tuple[str, ...], ...]:
        """The columns in each rule."""
        return tuple(tuple(one.column.name for one in rule) for rule in self._conditions)

    def applies(self, X: Any) -> Bools:
        """``[rows, spots]``: which rows of `X` meet each rule. A frame needs only their columns."""
        schema, read = self._schema, list(range(len(self._schema)))
        if schema.named and hasattr(X, "columns"):
            if not (read := sorted({one.position for one in chain(*self._conditions)})):
                return np.zeros((len(X), 0), bool)
            schema = schema.select(read)
        cells = conform(X, schema, Notes(), exact=False).values
        values = np.empty((len(cells), len(self._schema)))
        values[:, read] = cells
        met = [meeting(rule, values) for rule in self._conditions]
        return np.array(met, bool).reshape(len(self), len(values)).T

    def to_frame(self) -> Any:
        """One row per spot, worst first: its rule, measure, size, gap and p-value."""
        texts = {"rule": np.array(self.rules, object), "measure": np.array(self.measures, object)}
        return make_frame({**texts, **{name: getattr(self, name) for name in ("rows", *_FIGURES)}})

    def plot(self, *, kind: str | None = None, ax: Any = None) -> Any:
        """Draw each spot's gap and that of all rows, with 95% intervals; returns the axes."""
        from whyfit._weak_spots.plot import gaps

        one_of("kind", "bar" if kind is None else kind, ("bar",))
        return gaps(self, ax)

    def _trimmed(self) -> dict[str, Any]:
        schema, moved = trimming(self._schema, chain(*self._conditions))
        return {"_schema": schema, "_conditions": tuple(map(moved, self._conditions))}

    def _heading(self) -> str:
        measures = set(self.measures)
        which = f": {measures.pop()}" if len(measures) == 1 else ""
        return f"Weak spots{which}\n{self.verdict}"

    def _overview(self) -> Mapping[str, Any]:
        def texts(numbers: Floats) -> list[str]:
            return [shown(self._kind, *pair) for pair in zip(numbers, self.gap, strict=True)]

        # The verdict speaks in per cent, and of losses that nobody expects. So does the table.
        factor, unit = (100, " (points)") if self._kind == "share" else (1, "")
        ours, theirs = ("loss", "the other's") if self._kind == "loss" else ("actual", "expected")
        gaps = (factor * np.array([self.gap, self.low, self.high])).T
        return {
            "rule": self.rules,
            **({"measure": self.measures} if len(set(self.measures)) > 1 else {}),
            "rows": self.rows,
            "share": [f"{100 * share:.3g}%" for share in self.share],
            ours: texts(self.actual),
            theirs: texts(self.expected),
            f"gap{unit}": [show_number(gap, 3) for gap, _, _ in gaps],
            "95% interval": [f"{show_number(a, 3)} to {show_number(b, 3)}" for _, a, b in gaps],
        }


def _check(spots: WeakSpots) -> None:
    for rule in spots._conditions:
        require(rule, "a rule has no condition")
        for condition in rule:
            require_column(spots._schema, condition.column, condition.position)


record(
    WeakSpots,
    "WeakSpots",
    check=_check,
    verdict=str,
    off_everywhere=bool,
    overall=tuple[float, float, float],
    rules=Key(Texts, "k"),
    sentences=Key(Texts, "k"),
    measures=Key(Texts, "k"),
    rows=Key(Ints, "k"),
    **dict.fromkeys(_FIGURES, Key(Floats, "k")),
    provenance=Provenance,
    kind=Key(_Kind, field="_kind"),
    overall_measure=Key(str, field="_overall_measure"),
    conditions=Key(tuple[tuple[Condition, ...], ...], "k", "_conditions"),
    schema=Key(Schema, field="_schema"),
    highest=Key(tuple[float, float, float] | None, field="_highest"),
)
