"""What `whyfit explain` says of each row: its decision, values, reasons and next step.

A notice is for one person. So --adverse and --recourse need reference rows that stand for the
population, and never take them from the file that is being explained.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from whyfit._additive.scorecard import Scorecard
from whyfit._arrays import Bools
from whyfit._audit.protected import sparing_protected
from whyfit._audit.rows import with_columns
from whyfit._cli.console import ShownNotes
from whyfit._cli.description import Description, read_description
from whyfit._cli.models import Given
from whyfit._cli.reference import (
    BACKGROUND_CURE,
    Reference,
    plain_units,
    require_label,
    which_label,
)
from whyfit._counterfactuals.counterfactuals import recourse
from whyfit._parallel import spans
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.decisions import decided_classes, decided_for, is_event, label_is_wanted
from whyfit._predictor.predictor import Predictor, bind
from whyfit._reasons.reasons import RankedReasons, rank_reasons
from whyfit._reasons.sentences import next_steps
from whyfit._results.attribution import Attribution
from whyfit._results.wording import Wording
from whyfit._shapley.routes import Options
from whyfit._table import Table, make_frame, read_table
from whyfit._table.files.reader import same_column

_FEE = 0.1  # deviations for each number changed, so that no notice asks for a trifle
_STEPS_AT_ONCE = 20_000  # each is a result of its own until it is put into words
# Where a target is named so, its 1 is seldom the decision that needs a notice.
_FAVOURABLE = ("approv", "accept", "grant", "good", "paid", "pass", "success", "worthy", "eligib")


class Notices:
    def __init__(
        self, reference: Reference, given: Given, notes: ShownNotes, for_all: bool
    ) -> None:
        self._reference, self._flags, self._notes = reference, given.flags, notes
        flags, p = given.flags, reference.predictor
        self._for_all = for_all
        if not for_all:
            require_label(p, " Or pass --label all, for a line for each.")
        elif not p.labels:
            raise ValueError("--label does not apply: this model predicts an amount. Leave it out.")
        target = getattr(p.model, "target_", None)
        self._said = read_description(flags, [*given.names, *filter(None, [target])], p.features)
        _refuse_unused_weights(reference, given)
        self._rule = rule = bind(p).threshold()
        for flag in (name for name in ("adverse", "recourse") if getattr(flags, name)):
            if rule is None and (flag == "adverse" or not bind(p).adapter.classes):
                raise ValueError(f"--{flag} needs a cut-off; give --threshold.")
            if not reference.has_rows:
                need = "those just past the cut-off" if flag == "adverse" else "what is usual"
                raise ValueError(
                    f"--{flag} needs rows that show {need}, and the model file holds none. DATA "
                    f"cannot stand in, or a notice would depend on other rows. {BACKGROUND_CURE}"
                )
        if flags.label is None and (flags.adverse or flags.recourse):
            _announce_adverse(p, target, notes)
        elif flags.adverse and label_is_wanted(bind(p)):
            raise ValueError(
                f"With --adverse, --label names the adverse class, not {p.label!r}. Name the "
                "other class, and give --threshold as its probability."
            )
        if flags.recourse:
            self._constraints = _sparing(p, self._said)
        if not flags.adverse:
            notes.add(reference.sentence)
        if rule is not None:
            notes.add(f"The decision is {_decision_words(p)} for a {rule}.")
        background = "borderline" if flags.adverse else None
        options = Options(background=background, groups=self._said.groups, random_state=flags.seed)
        self._routes = reference.routes(options)

    @property
    def lines_per_row(self) -> int:
        return len(self._reference.predictor.labels) if self._for_all else 1

    def columns(self, part: Any) -> dict[str, Any]:
        p = self._reference.predictor
        X = part[list(p.features)]
        each = (
            list(self._routes.by_label(X).values()) if self._for_all else [self._routes.explain(X)]
        )
        model, table = bind(p).read(X)
        amounts: list[dict[str, Any]] = [{} for _ in each]
        if each[0].provenance.units in ("log_odds", "raw") and (plain := plain_units(p)):
            own, rows = model.in_units(plain[1]), table.values
            answers = own.predict_all(rows).T if self._for_all else [own.predict(rows)]
            amounts = [{plain[0]: cells} for cells in answers]
        decisions, gets_label = self._decided(model, table)
        lines = [
            self._columns(X, why, amount, decisions, gets_label)
            for why, amount in zip(each, amounts, strict=True)
        ]
        return _interleaved(lines, len(X)) if self._for_all else lines[0]

    def _columns(
        self, X: Any, why: Attribution, amount: Any, decisions: Any, gets_label: Bools
    ) -> dict[str, Any]:
        p, said, flags, made = self._reference.predictor, self._said, self._flags, why.provenance
        columns: dict[str, Any] = {"units": made.units}
        if made.label is not None:
            columns["label"] = str(made.label)
        columns |= {"prediction": why.prediction, "baseline": why.baseline} | amount
        if isinstance(p.model, Scorecard):
            columns["points"] = p.model.points(X)
        columns |= decisions
        columns |= {f"shapley_{name}": why.values[:, at] for at, name in enumerate(why.features)}
        if not made.exact:
            columns |= {f"std_error_{n}": why.std_error[:, at] for at, n in enumerate(why.features)}
        for note in made.notes:
            self._notes.add(note)
        words = Wording(said.wording, why._rows.schema, why.features, made)
        if flags.reasons:
            if flags.adverse:  # a row without effects has no reasons
                told = gets_label[:, None]
                why = replace(why, values=why.values * told, std_error=why.std_error * told)
            watched = [name for name in said.protected or () if name in p.features]
            direction = "raises" if flags.adverse else "both"
            ranked = rank_reasons(why, flags.reasons, direction, words, watched, self._notes)
            columns |= _reason_columns(ranked)
        if flags.recourse:
            columns |= self._next_steps(X, gets_label, words)
        columns["reference"] = "borderline of " * flags.adverse + self._reference.source
        return columns

    def _decided(self, model: BoundModel, table: Table) -> tuple[dict[str, Any], Bools]:
        """The columns of the decision, if the model makes one, and which rows get the label."""
        p = self._reference.predictor
        threshold = {} if self._for_all or p.threshold is None else {"threshold": p.threshold}
        if classes := model.adapter.classes:
            decided = decided_classes(model, table.values)
            decision = np.array(list(map(str, classes)), object)[decided]
            return {"decision": decision} | threshold, decided == (
                -1 if self._for_all else model.position
            )
        if self._rule is None:
            return {}, np.zeros(len(table), bool)
        above = decided_for(model, table.values)
        return {"decision": np.where(above, "above", "not above")} | threshold, above

    def _next_steps(self, X: Any, gets_label: Bools, words: Wording) -> dict[str, Any]:
        p, seed = self._reference.predictor, self._flags.seed
        steps, causes = np.full((2, len(X)), "", object)
        # With a label that is plainly the wanted one, it is the other rows that need a step.
        rows = np.flatnonzero(gets_label if self._flags.adverse else np.ones(len(X)))
        for span in spans(len(rows), _STEPS_AT_ONCE):
            some = bind(p).read(X.iloc[rows[span]])[1]
            found = recourse(p, some, constraints=self._constraints, random_state=seed)
            steps[rows[span]] = ["".join(one) for one in next_steps(found, some, words)]
            causes[rows[span]] = [one.reason or "" for one in found]
        causes[causes == "already_met"] = ""
        if any(causes):
            self._notes.add("Some rows have no next step; the column no_next_step says why.")
        return {"next_step": steps, "no_next_step": causes}


def _interleaved(each: list[dict[str, Any]], rows: int) -> dict[str, Any]:
    """Each row's lines together. A label whose values are exact has no columns of errors."""
    return {
        name: np.column_stack([np.broadcast_to(own.get(name, 0.0), rows) for own in each]).ravel()
        for name in max(each, key=len)
    }


def _sparing(p: Predictor, said: Description) -> Any:
    """A protected column that the model lacks gets cells that match nothing but names: sex_male."""
    model, table = bind(p), None
    if absent := [name for name in said.protected or () if name not in p.features]:
        blanks = make_frame(dict.fromkeys(absent, np.arange(len(model.data)) + 0.5))
        table = with_columns(Table(model.data, model.schema), read_table(blanks))
    limits = sparing_protected(said.constraints, said.protected, model, table)
    return replace(limits, fee=_FEE) if limits.fee is None else limits


def _decision_words(p: Predictor) -> str:
    rule = bind(p).threshold()
    return repr(rule.label) if rule and bind(p).adapter.classes else "'above'"


def _refuse_unused_weights(reference: Reference, given: Given) -> None:
    if (weight := given.flags.weight) is None or reference.made_up:  # summaries keep the fit's
        return
    if reference.source == "training counts":
        raise ValueError(f"--weight does not apply to the counts in trees. {BACKGROUND_CURE}")
    if given.background and not same_column(weight, given.background.names):
        name = given.background.path.name
        raise ValueError(f"--weight is for the rows to compare with, but {name} lacks {weight!r}.")


def _announce_adverse(p: Predictor, target: str | None, notes: ShownNotes) -> None:
    """Without --label, only an event such as 1 is taken to be adverse, and never in silence."""
    sounds_good = any(word in (target or "").lower() for word in _FAVOURABLE)
    if p.labels and (sounds_good or not is_event(p.labels)):
        raise ValueError(f"One class is the adverse decision. {which_label(p.labels)}")
    cure = " If it is the other class, name that with --label." * bool(p.labels)
    notes.insist(f"note: {_decision_words(p)} is taken as the adverse decision.{cure}")


def _reason_columns(ranked: RankedReasons) -> dict[str, Any]:
    kinds = {"reason": ranked.sentences, "reason_code": ranked.codes}
    # Each text is converted to the frame's own strings once, and copied from there.
    texts = {name: make_frame({name: one.texts})[name].array for name, one in kinds.items()}
    return {
        f"{name}_{rank + 1}": texts[name].take(one.which[:, rank])
        for rank in range(ranked.picks.shape[1])
        for name, one in kinds.items()
    }
