"""The largest factors of each prediction, in sentences."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import counted, one_of
from whyfit._records.provenance import Provenance
from whyfit._records.record import Key, Texts, record, require
from whyfit._records.result import Result
from whyfit._results.examples import NO_CHANGE
from whyfit._table import Table, make_frame

_ROWS_PRINTED = 5
_BARS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Reasons(Result):
    """For each explained row, its reasons from the largest down. ``len()`` counts the rows.

    Attributes
    ----------
    sentences, codes, features
        ``sentences[row]`` is a tuple with one entry per reason, and so are the others. A feature
        that was given no code has its name as the code. Of features that share a code, the one
        with the largest effect is named.
    next_steps
        ``next_steps[row]`` has a sentence for each counterfactual that was passed.
    no_next_step
        If `recourse` was passed, each row's `Examples.reason` for having no next step, or None.
    protected
        ``protected[row]`` names the row's reasons that rest on a protected column.
    values, std_error
        ``[n, top]``: each reason's effect in the predictor's units; NaN where a row has no more.
    """

    sentences: tuple[Texts, ...]
    codes: tuple[Texts, ...]
    features: tuple[Texts, ...]
    next_steps: tuple[Texts, ...]
    protected: tuple[Texts, ...]
    values: Floats
    std_error: Floats
    provenance: Provenance
    _rows: Table  # no columns: only the rows' labels
    no_next_step: tuple[str | None, ...] = ()

    def __len__(self) -> int:
        return len(self.sentences)

    def to_frame(self) -> Any:
        """One line per reason, under its row's own label.

        The columns are rank, feature, code, effect, std_error, protected and sentence. If
        `recourse` was passed, each line also has its row's first next_step, and no_next_step.
        """
        row, rank = np.nonzero(~np.isnan(self.values))
        pairs = zip(self.features, self.protected, strict=True)
        steps = {}
        if self.no_next_step:
            steps["next_step"] = ["".join(self.next_steps[at][:1]) for at in row]
            steps["no_next_step"] = [self.no_next_step[at] or "" for at in row]
        return make_frame(
            {
                "rank": rank + 1,
                "feature": list(chain(*self.features)),
                "code": list(chain(*self.codes)),
                "effect": self.values[row, rank],
                "std_error": self.std_error[row, rank],
                "protected": [name in watched for names, watched in pairs for name in names],
                "sentence": list(chain(*self.sentences)),
                **steps,
            },
            row if self._rows.index is None else self._rows.index[row],
        )

    def plot(self, *, kind: str | None = None, ax: Any = None) -> Any:
        """Bars of one row's effects or, for several rows, of how often each feature is a reason."""
        from whyfit._plots.bars import bars

        one_of("kind", "bar" if kind is None else kind, ("bar",))
        watched = set(chain(*self.protected))
        counts = Counter(chain(*self.features)).most_common(_BARS)
        names = [name + " (protected)" * (name in watched) for name, _ in counts]
        title = self._heading().partition(";")[0] + ("" if counts else ": none")
        if len(self) > 1:
            shares = np.array([100 * count / len(self) for _, count in counts])
            axis = f"% of rows where it is a reason for the {self.provenance.quantity}"
            return bars(names, shares, axis=axis, title=title, ax=ax)
        values, errors = self.values[0, : len(names)], self.std_error[0, : len(names)]
        look: dict[str, Any] = {"factors": self.provenance.in_factors, "title": title, "ax": ax}
        axis = self.provenance.effect_on
        return bars(names, values, axis=axis, std_error=errors, signed=True, **look)

    def _heading(self) -> str:
        text = f"Reasons for {counted(len(self), 'row')}; units: {self.provenance.quantity}"
        return text + (f"; the first {_ROWS_PRINTED} rows" if len(self) > _ROWS_PRINTED else "")

    def _overview(self) -> Mapping[str, Any]:
        lines: list[tuple[Any, ...]] = []
        for row in range(min(len(self), _ROWS_PRINTED)):
            name = str(row if self._rows.index is None else self._rows.index[row])
            told = zip(self.codes[row], self.values[row], self.sentences[row], strict=False)
            lines += [(name, *one) for one in told] or [(name, "", "", "No factor stands out.")]
            lines += [(name, "next step", "", step) for step in self.next_steps[row]]
            if self.no_next_step and (reason := self.no_next_step[row]):
                lines.append((name, "next step", "", NO_CHANGE[reason]))
        overview = dict(
            zip(("row", "code", "effect", "sentence"), zip(*lines, strict=True), strict=True)
        )
        if len(self) == 1:
            del overview["row"]
        return overview


def _check(reasons: Reasons) -> None:
    counts = (~np.isnan(reasons.values)).sum(axis=1).tolist()
    for texts in (reasons.sentences, reasons.codes, reasons.features):
        require(list(map(len, texts)) == counts, "a row's reasons are incomplete")
    require(len(reasons.no_next_step) in (0, len(reasons)), "no_next_step has another length")
    require(set(reasons.no_next_step) <= {None, *NO_CHANGE}, "no_next_step has an unknown reason")


record(
    Reasons,
    "Reasons",
    check=_check,
    sentences=Key(tuple[Texts, ...], "n>0"),
    codes=Key(tuple[Texts, ...], "n"),
    features=Key(tuple[Texts, ...], "n"),
    next_steps=Key(tuple[Texts, ...], "n"),
    protected=Key(tuple[Texts, ...], "n"),
    values=Key(Floats, "n top"),
    std_error=Key(Floats, "n top"),
    provenance=Provenance,
    _rows=Key(Table, "n _"),
    no_next_step=tuple[str | None, ...],
)
