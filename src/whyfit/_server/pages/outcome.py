"""The model's answer for one row in the page's words, and how it differs from another."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from whyfit._predictor.route_notes import is_on_route
from whyfit._reasons.reasons import reasons
from whyfit._report.blocks import Bars, Grid
from whyfit._report.brief import ROUNDING, percent
from whyfit._report.recourse import exposures
from whyfit._report.waterfall import waterfall
from whyfit._results.attribution import signed
from whyfit._server.pages.desk import Desk
from whyfit._server.service import Answer
from whyfit._table import show_number

_MOVES_SHOWN, _CLASSES_SHOWN = 6, 6


class Reason(NamedTuple):
    feature: str
    sentence: str
    code: str  # empty unless the columns file gives codes


class Outcome:
    """Among many classes with no label chosen, it is about the class that the row gets.

    Among several amounts it is about the largest, or the one that `before` is about.
    """

    def __init__(self, desk: Desk, answer: Answer, before: "Outcome | None" = None) -> None:
        service, p, fields = desk.service, desk.service.predictor, answer.fields[0]
        self._desk, self._answer, self.row = desk, answer, answer.table
        self.decided = service.decisions.index(fields["decision"]) if service.decisions else None
        self.points = show_number(fields["points"]) if "points" in fields else ""
        self.is_adverse = bool(answer.gets_label[0])
        model, cells = desk.subject.model.read(self.row)
        plain = model.in_units(service.score_units)
        self._own: int = 0  # among the answer's attributions
        # The scores are the model's own, and not sums of Shapley values.
        self._scores = (
            plain.predict_all(cells.values)[0] if p.labels else plain.predict(cells.values)
        )
        if service.options.every_label:
            largest = int(self._scores.argmax()) if before is None else before._own
            self._own = largest if self.decided is None else self.decided
        self.why = answer.attributions[self._own]
        self.label: Any = p.labels[self._own] if service.options.every_label else p.label
        self.score = self.score_for(self.label)

    def score_for(self, label: Any) -> float:
        labels = self._desk.service.predictor.labels
        return float(self._scores[labels.index(label) if labels else 0])

    @property
    def rate(self) -> str:
        """A count for each unit of exposure."""
        desk = self._desk
        if desk.subject.exposure is None:
            return ""
        rate = self.score / exposures(desk.subject, self.row)[0]
        return f"{show_number(rate)}{desk.brief.per_unit(desk.subject)}"

    @property
    def waterfall(self) -> Bars:
        return waterfall(self._desk.brief, self._desk.subject, self.label, self.why, self.score)

    @property
    def notes(self) -> list[str]:
        return self._desk.brief.discreet(n for n in self._answer.notes if not is_on_route(n))

    @cached_property
    def reasons(self) -> list[Reason]:
        """Those of `whyfit explain`, but that a class such as 1 gets the target's name."""
        options, brief = self._desk.service.options, self._desk.brief
        if not options.reasons or (options.adverse and not self.is_adverse):
            return []
        told = reasons(
            replace(self.why, provenance=brief.plain(self.why.provenance)),
            top=options.reasons,
            direction="raises" if options.adverse else "both",
            wording=options.wording,
        )
        has_codes = self._answer.words[0].has_codes
        return [
            Reason(brief.friendly(feature), sentence, code * has_codes)
            for feature, sentence, code in zip(
                told.features[0], told.sentences[0], told.codes[0], strict=True
            )
        ]

    def shift(self, before: "Outcome") -> str:
        """How far the score moved, for this outcome's label."""
        step = self.score - before.score_for(self.label)
        if abs(step) <= ROUNDING * abs(self.score):
            return "no change"
        way = "up" if step > 0 else "down"
        if self.label != before.label:  # the original's own score is of another class
            return f"{way} from {self._desk.score(self.score - step)}"
        if not self._desk.is_chance:
            return f"{way} {show_number(abs(step), 3)}"
        points = f"{100 * abs(step):.1f}" if abs(step) >= 0.001 else "under 0.1"
        return f"{way} {points} points"

    def moves(self, before: "Outcome") -> Grid | None:
        """The effects that moved most. Both are on this outcome's label."""
        old, new = before._answer.attributions[self._own].values[0], self.why.values[0]
        sizes, factors = np.abs(new - old), self.why.provenance.in_factors
        noise = ROUNDING * np.abs([old, new]).max()
        old, new = (np.where(np.abs(values) > noise, values, 0.0) for values in (old, new))
        rows = [
            [self._desk.brief.friendly(self.why.features[at]), *effects]
            for at in np.argsort(-sizes, kind="stable")[:_MOVES_SHOWN]
            if len(set(effects := [signed(old[at], factors), signed(new[at], factors)])) > 1
        ]
        return Grid(["Column", "In the file", "What if"], rows) if rows else None

    def classes(self, before: "Outcome") -> Grid | None:
        """The likeliest of many classes."""
        desk, each = self._desk, list(dict.fromkeys([before, self]))
        if len(desk.subject.classes) <= 2:
            return None
        show = percent if desk.is_chance else show_number
        order = np.argsort(-np.maximum(self._scores, before._scores), kind="stable")
        rows = [
            [desk.decisions[at], *(show(one._scores[at]) for one in each)]
            for at in order[:_CLASSES_SHOWN]
        ]
        alone = ["Chance" if desk.is_chance else "Score"]
        return Grid(["Class", *(alone if before is self else ["In the file", "What if"])], rows)
