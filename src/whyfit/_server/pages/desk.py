"""What all pages share, set up once: the words for scores and decisions, and the form's fields."""

from dataclasses import replace
from functools import cached_property
from typing import Any
from urllib.parse import urlencode

import numpy as np

from whyfit._arrays import Ints
from whyfit._counterfactuals.constraints import Constraints
from whyfit._report.brief import Brief, Subject, percent, rare_levels
from whyfit._report.recourse import amount, exposures
from whyfit._server.pages.fields import fields_of
from whyfit._server.service import Service
from whyfit._table.repeats import find_repeats

_ROWS_LOOKED_AT = 20_000  # for the usual numbers, and the levels that are common


class Desk:
    def __init__(self, service: Service) -> None:
        self.service, self.subject = service, Subject("model", service.predictor)
        options, count = service.options, len(service)
        drawn = np.random.default_rng(0).choice(count, min(count, _ROWS_LOOKED_AT), replace=False)
        drawn.sort()
        table = service.take(drawn.tolist())
        rare = rare_levels([self.subject], table, find_repeats(table))
        self._brief = Brief(
            *((self.subject,), table, None, service.target, np.arange(len(table)), rare),
            wording=options.wording,
            seed=options.seed,
            made_up=options.reference == "training summaries",
        )
        self.fields = fields_of(self._brief, service.columns)
        self.rates = service.scores[drawn] / exposures(self.subject, table)
        self.falling: Ints = np.argsort(-service.scores, kind="stable")
        self.counts = np.bincount(service.decided, minlength=len(service.decisions))
        self.is_chance = service.score_units == "probability"
        self._rule = self.subject.model.threshold()
        self._cutoff = None if options.every_label else self.subject.cutoff_chance(None)

    @property
    def brief(self) -> Brief:
        """With an empty record of methods, which would otherwise grow with every request."""
        return replace(self._brief, methods={})

    def name(self, at: int) -> str:
        identifiers = self.service.identifiers
        return identifiers[at] if identifiers.name else f"Row {identifiers[at]}"

    def address(self, at: int) -> str:
        """A query, since a path cannot hold every text: browsers resolve an identifier ``..``."""
        return f"/row?{urlencode({'id': self.service.identifiers[at]})}"

    def score(self, value: float) -> str:
        return percent(value, self._cutoff) if self.is_chance else amount(value, self._rule)

    def score_name(self, label: Any = None) -> str:
        """`label` is the row's own, where the predictor has several and none is chosen."""
        brief, label = self._brief, self.service.predictor.label if label is None else label
        if label is None and self.service.options.every_label:
            if not self.subject.classes:
                return "Largest output"
            return "Chance of that class" if self.is_chance else "Score of that class"
        if self.is_chance or self.subject.classes:
            return f"{'Chance of' if self.is_chance else 'Score for'} {brief.event(label)}"
        is_named = brief.target or label is not None
        return f"Predicted {brief.event(label)}" if is_named else "Prediction"

    @cached_property
    def decisions(self) -> list[str]:
        """In the order of the service's. A bare class such as 1 gets the target's name."""
        if classes := self.subject.classes:
            return [self._class_name(one) for one in classes]
        rule = "the cut-off" if self._rule is None else self._rule.shown
        return [f"{side} {rule}" for side in self.service.decisions]

    def _class_name(self, label: Any) -> str:
        is_answer = self._brief.target and str(label).casefold() in ("yes", "no", "0", "1")
        return label if isinstance(label, str) and not is_answer else self._brief.event(label)

    @cached_property
    def flagged(self) -> int | None:
        """The decision that the threshold is about."""
        if not self.subject.classes:
            return 1
        return None if self.service.predictor.label is None else self.subject.model.position

    @cached_property
    def rule(self) -> str:
        """How a score becomes a decision."""
        if self.subject.classes and self._rule is None:
            return "There is no threshold: the model itself picks the class."
        return self._brief.decision(self.subject)

    @cached_property
    def locked(self) -> dict[int, str]:
        """The columns that no recourse may change, and why."""
        model, service = self.subject.model, self.service
        stated = self._positions(service.options.constraints or Constraints())
        protected = self._positions(service.notices.constraints) - stated
        protected |= {at for at in stated if model.schema.names[at] in service.options.protected}
        roles = {at: "exposure" if at == model.exposure else "offset" for at in model.offsets}
        return dict.fromkeys(protected, "protected") | roles

    @cached_property
    def free(self) -> frozenset[int]:
        """The columns that are ticked at first: those that the columns file does not fix."""
        fixed = self._positions(self.service.notices.constraints)
        return frozenset(range(len(self.fields))) - fixed - set(self.locked)

    def _positions(self, constraints: Constraints) -> set[int]:
        return set(self.subject.model.schema.positions(constraints.fixed, "constraints"))
