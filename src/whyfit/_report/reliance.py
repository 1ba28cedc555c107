"""What each model relies on overall."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from whyfit._checks import counted
from whyfit._importance.permutation import permutation_importance
from whyfit._plots.bars import bars
from whyfit._predictor.predictor import bind
from whyfit._predictor.routing import choose_route
from whyfit._report.blocks import Block
from whyfit._report.brief import Brief, Subject, in_words
from whyfit._report.svg import figures
from whyfit._results.attribution import Attribution
from whyfit._results.importance import Importance

_ROWS_IF_READABLE, _ROWS_IF_BLACK_BOX = 600, 60
_ROWS_SHUFFLED = 2000
_FEW_ROWS = 20
_CLASSES_EXPLAINED = 6
_FEATURES_SHOWN = 10
ROUNDING = 1e-9


@dataclass(frozen=True)
class Reliance:
    subject: Subject
    by_label: dict[Any, Attribution]
    overall: Importance

    def leading_columns(self, count: int) -> list[tuple[str, Any]]:
        """The columns that matter most, each with the label that it matters to most."""
        sizes = {label: why.importance().values for label, why in self.by_label.items()}
        why, found = next(iter(self.by_label.values())), []
        for at in np.argsort(-self.overall.values, kind="stable"):
            if self.overall.values[at] > 0:
                label = max(sizes, key=lambda label: sizes[label][at])
                found += [(self.subject.p.features[column], label) for column in why._columns[at]]
        return found[:count]


def labels_to_explain(brief: Brief, lead: Subject) -> list[Any]:
    """The predictor's own label, or else the classes that it gives most often."""
    p = lead.p
    if p.label is not None or not lead.classes:
        return [p.label]
    if len(p.labels) <= _CLASSES_EXPLAINED:
        return list(p.labels)
    rows = brief.table.take(brief.sample(_ROWS_IF_READABLE))
    usual = np.array([lead.readable(label).predict(rows).mean() for label in p.labels])
    brief.notes.add(
        f"Of {len(p.labels)} classes, the {_CLASSES_EXPLAINED} likeliest are explained overall. "
        "To see another, give it as the label."
    )
    return [p.labels[at] for at in np.sort(np.argsort(-usual)[:_CLASSES_EXPLAINED])]


def study(brief: Brief, subject: Subject, labels: list[Any]) -> Reliance:
    model = bind(subject.p.replace(label=labels[0]))
    readable = choose_route(model, model.data[:64], additive=True).structure
    count = _ROWS_IF_READABLE if readable else _ROWS_IF_BLACK_BOX
    rows = brief.table.take(brief.sample(count))
    by_label = {label: brief.explain(subject, label, rows) for label in labels}
    each = [why.importance() for why in by_label.values()]
    overall = each[0]
    if len(each) > 1:
        overall = replace(
            overall,
            values=np.mean([one.values for one in each], axis=0),
            std_error=np.mean([one.std_error for one in each], axis=0),
            measure="mean size of the effect on a class's score",
            provenance=replace(overall.provenance, label=None),
        )
    # An unused column's value may be rounding and not quite zero.
    sizes = np.where(overall.values > ROUNDING * overall.values.max(), overall.values, 0.0)
    return Reliance(subject, by_label, replace(overall, values=sizes))


def sentence(brief: Brief, lead: Reliance) -> str:
    sizes = lead.overall.values
    name, rows = lead.subject.name, len(brief.table)
    where = "On this row" if rows == 1 else f"On these {rows:,} rows"
    if not sizes.any() and min(rows, len(lead.subject.model.data)) < _FEW_ROWS:
        return f"{where}, no column moves the prediction, but that is too little to judge by."
    if not sizes.any():
        return f"The {name} uses no column: it gives every row here the same prediction."
    top = [at for at in np.argsort(-sizes, kind="stable")[:3] if sizes[at] > 0]
    names = in_words([brief.friendly(lead.overall.features[at]) for at in top])
    text = f"{'The' if rows >= _FEW_ROWS else where + ', the'} {name} relies most on {names}."
    if len(top) < np.count_nonzero(sizes):
        share = sizes[top].sum() / sizes.sum()
        text += (
            f" They carry {share:.0%} of all the influence, and "
            f"{counted(int(np.count_nonzero(sizes)) - len(top), 'other column')} the rest."
        )
    return text


def _top_bars(brief: Brief, importance: Importance) -> Any:
    top = np.argsort(-importance.values, kind="stable")[:_FEATURES_SHOWN]
    names = [brief.friendly(importance.features[at]) for at in top]
    axis = importance.measure.removesuffix(" when shuffled")
    axis = axis.replace(importance.provenance.quantity, brief.plain(importance.provenance).quantity)
    return partial(
        bars, names, importance.values[top], std_error=importance.std_error[top], axis=axis
    )


def blocks(brief: Brief, studies: list[Reliance]) -> list[Block]:
    scale = "x" if len({one.subject.p.units for one in studies}) == 1 else ""
    plots = [_top_bars(brief, one.overall) for one in studies]
    total = len(studies[0].overall)
    cut = f" These are the top {_FEATURES_SHOWN} of {total:,}." * (total > _FEATURES_SHOWN)
    text = "How far each column moves a prediction, up or down, on average (Shapley values)." + cut
    found = [Block("", text, figures=figures(brief.titles, plots, scale))]
    for at, label in enumerate(studies[0].by_label):
        plots = [
            partial(brief.worded(one.by_label[label]).plot, kind="beeswarm", max_features=8)
            for one in studies
        ]
        what = "the prediction" if label is None else f"the score for {brief.event(label)}"
        text = f"Each dot is a row. Right of zero, the column raised {what}; left, it lowered it."
        heading = "In which direction" + ("" if label is None else f": {brief.event(label)}")
        found.append(Block(heading, text, figures=figures(brief.titles, plots), folded=at > 0))
    scorable = brief.y is not None and all(one.can_be_scored for one in brief.subjects)
    if scorable and brief.people > 1:  # one customer's rows cannot be shuffled
        found.append(_shuffled(brief, studies))
    return found


def _shuffled(brief: Brief, studies: list[Reliance]) -> Block:
    assert brief.y is not None
    plots, measures = [], set()
    rows = brief.sample(_ROWS_SHUFFLED)
    for one in studies:
        importance = permutation_importance(
            one.subject.p,
            brief.table.take(rows),
            brief.y[rows],
            cv_groups=brief.customers[rows] if brief.people < len(brief.table) else None,
            groups=brief.groups,
            # Many rows average out a shuffle's luck as repeats do.
            n_repeats=int(np.clip(_ROWS_SHUFFLED // len(rows), 2, 5)),
            random_state=brief.seed,
        )
        brief.made("Shuffling", one.subject, importance)
        measures.add(importance.measure)
        plots.append(_top_bars(brief, importance))
    return Block(
        "Which of them help",
        "How much worse the predictions get when a column is shuffled. Where the line crosses "
        "zero, it may not help at all. Columns that carry the same information hide each other.",
        figures=figures(brief.titles, plots, "x" if len(measures) == 1 else ""),
    )
