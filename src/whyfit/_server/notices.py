"""What `whyfit explain` and the server say of each row: decision, values, reasons and next step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import special

from whyfit._additive.scorecard import Scorecard
from whyfit._arrays import Bools
from whyfit._audit.protected import sparing_protected
from whyfit._checks import Notes
from whyfit._counterfactuals.constraints import Constraints
from whyfit._counterfactuals.counterfactuals import recourse
from whyfit._parallel import spans
from whyfit._predictor.adapter import Units
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.decisions import decided_classes, decided_for
from whyfit._predictor.predictor import Predictor, bind
from whyfit._reasons.reasons import RankedReasons, rank_reasons
from whyfit._reasons.sentences import next_steps
from whyfit._results.attribution import Attribution
from whyfit._results.wording import Wording
from whyfit._table import Table, make_frame, read_table
from whyfit._table.further import with_columns

_FEE = 0.1  # deviations for each number changed, so that no notice asks for a trifle
_STEPS_AT_ONCE = 20_000  # each is a result of its own until it is put into words
_FEW_ROWS = 1024
_NEAR_THE_CUT = 1e-3  # far more than the rounding of a model that adds in float32


class Explains(Protocol):
    """An `Explainer`, or what stands in for one."""

    def __call__(self, X: Any) -> Attribution: ...

    def by_label(self, X: Any) -> dict[Any, Attribution]: ...


@dataclass(frozen=True)
class NoticeOptions:
    """The flags of `whyfit explain`. The label, threshold and units are the predictor's."""

    reference: str = "background"  # what the rows are compared with
    reasons: int = 4
    adverse: bool = False  # reasons only for rows that get the label, and only those that raise it
    recourse: bool = False  # whether the fields include the next step
    every_label: bool = False
    wording: Mapping[str, Any] | None = None  # with the reason codes
    protected: Sequence[str] = ()
    constraints: Constraints | None = None
    seed: int = 0


class Explained(NamedTuple):
    attributions: list[Attribution]  # one, or one for each label
    words: list[Wording]  # for each of those
    gets_label: Bools
    columns: dict[str, Any]  # the fields: one cell for all lines, or an array with one for each


class Notices:
    """Threads can share it."""

    def __init__(self, p: Predictor, explainer: Explains, options: NoticeOptions) -> None:
        self.predictor, self.explainer, self.options = p, explainer, options
        self._plain = plain_units(p)
        if options.recourse:
            self.constraints  # noqa: B018  (a slip in them shows before any row is written)

    @property
    def lines_per_row(self) -> int:
        return len(self.predictor.labels) if self.options.every_label else 1

    @cached_property
    def decisions(self) -> tuple[str, ...]:
        """What the model can decide; nothing if it predicts an amount and has no threshold."""
        model = bind(self.predictor)
        if model.adapter.classes:
            return tuple(map(str, model.adapter.classes))
        return () if model.threshold() is None else ("not above", "above")

    @cached_property
    def constraints(self) -> Constraints:
        """The user's, with the protected columns fixed, and those that are made from them."""
        p, own, table = self.predictor, self.options, None
        model = bind(p)
        # A protected column that the model lacks gets cells that match nothing but names: sex_male.
        if absent := [name for name in own.protected if name not in p.features]:
            blanks = make_frame(dict.fromkeys(absent, np.arange(len(model.data)) + 0.5))
            table = with_columns(Table(model.data, model.schema), read_table(blanks))
        limits = sparing_protected(own.constraints, own.protected, model, table)
        return replace(limits, fee=_FEE) if limits.fee is None else limits

    def decided(self, model: BoundModel, table: Table) -> Any:
        """Positions among `decisions`, which must not be empty."""
        decide = decided_classes if model.adapter.classes else decided_for
        return decide(model, table.values).astype(np.intp)

    def explain(self, X: Any, notes: Notes) -> Explained:
        p, every = self.predictor, self.options.every_label
        model, table = bind(p).read(X)
        X = table if table.schema is bind(p).schema else X  # unseen levels are noted when read
        each = list(self.explainer.by_label(X).values()) if every else [self.explainer(X)]
        amounts = self._amounts(model, table, each)
        decisions, gets_label = self._decision_columns(model, table, each[0])
        words = [
            Wording(self.options.wording, why._rows.schema, why.features, why.provenance)
            for why in each
        ]
        lines = [
            self._columns(why, amount, decisions) | self._told(why, gets_label, said, notes)
            for why, amount, said in zip(each, amounts, words, strict=True)
        ]
        columns = _interleaved(lines, len(table)) if every else lines[0]
        return Explained(each, words, gets_label, columns)

    def _amounts(
        self, model: BoundModel, table: Table, each: list[Attribution]
    ) -> list[dict[str, Any]]:
        """For each label, a score's prediction in plain terms."""
        made = each[0].provenance
        if made.units not in ("log_odds", "raw") or self._plain is None:
            return [{} for _ in each]
        own, rows = model.in_units(self._plain[1]), table.values
        answers: Any
        if made.units == "log_odds" and not made.evaluations:
            answers = [special.expit(why.prediction) for why in each]
        else:
            answers = own.predict_all(rows).T if self.options.every_label else [own.predict(rows)]
        return [{self._plain[0]: cells} for cells in answers]

    def _plainly_decided(self, why: Attribution) -> Any:
        """Like `decided`, from scores that are clear of the cut-off; None if the model must say.

        Where an `Explainer` has spared the model, one call of it would be most of the work.
        """
        model = bind(self.predictor)
        classes, units = model.adapter.classes, model.units
        if why.provenance.evaluations or self.options.every_label or len(classes) != 2:
            return None
        if units == "prediction" or (cut := model.threshold_in(units)) is None:
            return None
        if not (np.abs(why.prediction - cut) > _NEAR_THE_CUT).all():
            return None
        return np.where(why.prediction > cut, model.position, 1 - model.position)

    def _decision_columns(
        self, model: BoundModel, table: Table, why: Attribution
    ) -> tuple[dict[str, Any], Bools]:
        """The columns of the decision, if the model makes one, and which rows get the label."""
        p, nobody = self.predictor, np.zeros(len(table), bool)
        if not self.decisions:
            return {}, nobody
        if (decided := self._plainly_decided(why)) is None:
            decided = self.decided(model, table)
        columns = {"decision": np.array(self.decisions, object)[decided]}
        if self.options.every_label:
            return columns, nobody
        threshold = {} if p.threshold is None else {"threshold": p.threshold}
        return columns | threshold, decided == (model.position if model.adapter.classes else 1)

    def _columns(self, why: Attribution, amount: Any, decisions: Any) -> dict[str, Any]:
        made, model = why.provenance, self.predictor.model
        columns: dict[str, Any] = {"units": made.units}
        if made.label is not None:
            columns["label"] = str(made.label)
        columns |= {"prediction": why.prediction, "baseline": why.baseline} | amount
        if isinstance(model, Scorecard):
            columns["points"] = model.points(why._rows)
        columns |= decisions
        columns |= {f"shapley_{name}": why.values[:, at] for at, name in enumerate(why.features)}
        if not made.exact:
            columns |= {f"std_error_{n}": why.std_error[:, at] for at, n in enumerate(why.features)}
        return columns

    def _told(
        self, why: Attribution, gets_label: Bools, words: Wording, notes: Notes
    ) -> dict[str, Any]:
        own = self.options
        columns: dict[str, Any] = {}
        for note in why.provenance.notes:
            notes.add(note)
        if own.reasons:
            if own.adverse:  # a row without effects has no reasons
                told = gets_label[:, None]
                why = replace(why, values=why.values * told, std_error=why.std_error * told)
            watched = [name for name in own.protected if name in self.predictor.features]
            direction = "raises" if own.adverse else "both"
            columns |= _reason_columns(
                rank_reasons(why, own.reasons, direction, words, watched, notes)
            )
        if own.recourse:
            columns |= self._next_steps(why._rows, gets_label, words, notes)
        return columns | {"reference": "borderline of " * own.adverse + own.reference}

    def _next_steps(
        self, table: Table, gets_label: Bools, words: Wording, notes: Notes
    ) -> dict[str, Any]:
        p, own = self.predictor, self.options
        steps, causes = np.full((2, len(table)), "", object)
        # With a label that is plainly the wanted one, it is the other rows that need a step.
        rows = np.flatnonzero(gets_label if own.adverse else np.ones(len(table)))
        for span in spans(len(rows), _STEPS_AT_ONCE):
            some = bind(p).read(table.take(rows[span]))[1]
            found = recourse(p, some, constraints=self.constraints, random_state=own.seed)
            steps[rows[span]] = ["".join(one) for one in next_steps(found, some, words)]
            causes[rows[span]] = [one.reason or "" for one in found]
        causes[causes == "already_met"] = ""
        if any(causes):
            notes.add("Some rows have no next step; the column no_next_step says why.")
        return {"next_step": steps, "no_next_step": causes}


def plain_units(p: Predictor) -> tuple[str, Units] | None:
    """A heading and the units for a score's prediction as people think of it, if there is one."""
    adapter = bind(p).adapter
    if adapter.probability is not None:
        return "probability", "probability"
    return None if adapter.link_name is None else ("amount", "prediction")


def with_ids(
    columns: dict[str, Any], numbers: Any, ids: Mapping[str, Any], lines_per_row: int
) -> dict[str, Any]:
    """The fields, after each row's number and the arrays of `ids`, renamed where they clash."""
    lines = np.arange(len(numbers)).repeat(lines_per_row)
    copied: dict[str, Any] = {}
    for own, cells in ids.items():
        name = own
        while name in {"row", *columns, *copied} or (name != own and name in ids):
            name = f"input_{name}"
        copied[name] = cells.take(lines)
    return {"row": np.asarray(numbers)[lines], **copied, **columns}


def _interleaved(each: list[dict[str, Any]], rows: int) -> dict[str, Any]:
    """Each row's lines together. A label whose values are exact has no columns of errors."""
    return {
        name: np.column_stack([np.broadcast_to(own.get(name, 0.0), rows) for own in each]).ravel()
        for name in max(each, key=len)
    }


def _reason_columns(ranked: RankedReasons) -> dict[str, Any]:
    kinds = {"reason": ranked.sentences, "reason_code": ranked.codes}
    # For a long table each text is converted to the frame's own strings once, and copied there.
    is_long = len(ranked.picks) > _FEW_ROWS
    texts = {
        name: make_frame({name: one.texts})[name].array if is_long else np.array(one.texts, object)
        for name, one in kinds.items()
    }
    return {
        f"{name}_{rank + 1}": texts[name].take(one.which[:, rank])
        for rank in range(ranked.picks.shape[1])
        for name, one in kinds.items()
    }
