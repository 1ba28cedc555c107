"""What would change one row's prediction.

No change that is offered touches a protected column, or moves to a rare level.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Floats
from whyfit._audit.protected import sparing_protected
from whyfit._counterfactuals.constraints import Constraints
from whyfit._counterfactuals.counterfactuals import counterfactuals
from whyfit._estimates import median, std_of
from whyfit._performance.outcomes import exposure_of
from whyfit._predictor.decisions import decided_classes
from whyfit._predictor.route_notes import is_on_route
from whyfit._predictor.thresholds import Threshold
from whyfit._report.blocks import Grid
from whyfit._report.brief import MORE_ROWS, Brief, Subject, percent
from whyfit._table import Table, show_number

CHANGES = "Changes"  # their notes stand beside each row


class Recourse(NamedTuple):
    goal: str
    changes: Grid | None = None
    notes: Sequence[str] = ()
    row: Table | None = None  # with the changes made


class RecourseFinder:
    """`rates` are the predictions for each unit of exposure, which set a regressor's goals."""

    def __init__(self, brief: Brief, lead: Subject, rates: Floats, weights: Floats) -> None:
        self._brief, self._lead = brief, lead
        self._in_logs = lead.model.adapter.link == "exp" and bool((rates > 0).all())
        self._middle = median(rates, weights)
        self._spread = float(std_of(np.log(rates) if self._in_logs else rates, weights=weights))
        self._constraints = sparing_protected(
            brief.constraints, brief.protected, lead.model, brief.table, brief.customers
        )
        self._choices = _common_choices(brief, lead, self._constraints)

    def recourse(
        self, row: Table, label: Any, prediction: float, edge: float | None = None
    ) -> Recourse:
        """`edge` is the prediction to reach, for a model that decides nothing."""
        brief, lead = self._brief, self._lead
        p, goal, aim = lead.readable(label), None, "change the decision"
        rule = lead.model.threshold(label)
        at = "" if rule is None or rule.units == "raw" else f" at the cut-off of {rule.shown}"
        predicted = f"predicted {brief.event(None)}" if brief.target else "prediction"
        if rule is None and not lead.classes:
            edge = self._towards_middle(row, prediction) if edge is None else edge
            falls = edge < prediction
            goal = (-np.inf, edge) if falls else (edge, np.inf)
            aim = f"bring the {predicted} to {edge:,.15g} or {'less' if falls else 'more'}"
        found = counterfactuals(
            p, row, goal=goal, constraints=self._limits(row), n=1, random_state=brief.seed
        )
        brief.made(CHANGES, lead, found)
        made = found.provenance
        notes = [note for note in made.notes if not is_on_route(note)]  # that is under Methods
        notes = [note.replace("Option 1", "The changed row") for note in notes]
        notes = [note.replace(made.quantity, brief.named(made.quantity, made)) for note in notes]
        if brief.made_up:
            notes = [note.replace("real row", "made-up reference row") for note in notes]
        notes = brief.discreet(notes)
        if not len(found) and lead.lacks_reference:
            return Recourse(MORE_ROWS, None, [])
        if not len(found):
            return Recourse(f"No way was found to {aim}{at}.", None, notes)
        if len(lead.classes) > 2:
            model, changed = lead.model.read(found._table)
            aim += f" to {lead.classes[decided_classes(model, changed.values)[0]]}"
        best = "The smallest change" if found.optimal[0] else "The smallest change found"
        rows = [
            [brief.friendly(name), brief.cell(name, before), brief.cell(name, after)]
            for name, before, after in found.changes[0]
        ]
        assert found.prediction is not None
        after = float(found.prediction[0])
        what = f"score for {brief.event(label)}" if lead.classes else predicted
        result = f"{'it' if goal else 'the ' + what} becomes {amount(after, rule)}"
        if p.units == "probability":
            chance = percent(after, lead.cutoff_chance(label))
            result = f"the chance of {brief.event(label)} becomes {chance}"
        text = f"{best} that would {aim}{at} ({result}):"
        if brief.constraints is None:
            given = "Protected columns stay as they are. No other" if brief.protected else "No"
            notes.insert(0, f"{given} constraints were given, so this may be impossible.")
        return Recourse(text, Grid(["Column", "Now", "Instead"], rows, 3), notes, found._table)

    def _towards_middle(self, row: Table, prediction: float) -> float:
        """A regressor with no threshold decides nothing, so it is asked for a clear step."""
        falls = prediction > self._middle * exposures(self._lead, row)[0]
        step = -self._spread / 2 if falls else self._spread / 2
        step = abs(prediction * np.expm1(step) if self._in_logs else step)
        step = step or abs(prediction) / 10 or 1.0
        digits = next((n for n in range(4, 15) if step >= abs(prediction) * 10.0 ** (2 - n)), 15)
        return float(f"{prediction - step if falls else prediction + step:.{digits}g}")

    def _limits(self, row: Table) -> Constraints:
        """A row may keep a rare level of its own, but not take another's."""
        bounds, fixed = dict(self._constraints.bounds), list(self._constraints.fixed)
        for name, common in self._choices.items():
            at = row.schema.position(name)
            own = row.schema.columns[at].value(row.values[0, at])
            if common:
                bounds[name] = common if own is None or own in common else [*common, own]
            else:
                fixed.append(name)
        return replace(self._constraints, bounds=bounds, fixed=fixed)


def exposures(subject: Subject, rows: Table) -> Floats:
    model, table = subject.model.read(rows)
    return exposure_of(model, table.values)


def amount(value: float, rule: Threshold | None) -> str:
    """Near a regressor's threshold, it says on which side the value is."""
    text = show_number(value)
    if rule is None or value == rule.value or text != show_number(rule.value):
        return text
    return f"just {'over' if value > rule.value else 'under'} {rule.shown}"


def _common_choices(brief: Brief, lead: Subject, given: Constraints) -> dict[str, list[Any]]:
    """The levels to choose from, for each free column that has rare ones."""
    model, choices = lead.model, {}
    settled = set(model.schema.positions([*given.fixed, *given.bounds], "constraints"))
    for at, column in enumerate(model.schema.columns):
        if at not in settled and not (named := brief.rare.may_name(column)).all():
            present = np.isin(np.arange(len(named)), model.data[:, at])
            choices[column.name] = [column.levels[at] for at in np.flatnonzero(named & present)]
    return choices
