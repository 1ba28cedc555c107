"""What each model relies on overall."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from whyfit._arrays import Floats
from whyfit._checks import counted
from whyfit._estimates import standard_error
from whyfit._importance.permutation import permutation_importance
from whyfit._losses.observed import Observed
from whyfit._plots.bars import bars
from whyfit._predictor.predictor import bind
from whyfit._predictor.routing import choose_route
from whyfit._report.blocks import Block
from whyfit._report.brief import Brief, Subject, are_offsets, dots, in_words, without_offsets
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
    weights: Floats  # of the explained rows
    overall: Importance
    offsets: list[str]  # the features that are left out, since the model did not learn them

    def sizes(self, label: Any) -> Floats:
        return self.by_label[label].importance(sample_weight=self.weights).values

    def leading_columns(self, count: int) -> list[tuple[str, Any]]:
        """The columns that matter most, each with the label that it matters to most."""
        sizes = {label: self.sizes(label) for label in self.by_label}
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
    rows = brief.sample(_ROWS_IF_READABLE)
    usual = (
        np.array([lead.readable(label).predict(rows.table) for label in p.labels])
        @ rows.all_weights
    )
    brief.notes.add(
        f"Of {len(p.labels)} classes, the {_CLASSES_EXPLAINED} likeliest are explained overall. "
        "To see another, give it as the label."
    )
    return [p.labels[at] for at in np.sort(np.argsort(-usual)[:_CLASSES_EXPLAINED])]


def study(brief: Brief, subject: Subject, labels: list[Any]) -> Reliance:
    model = bind(subject.p.replace(label=labels[0]))
    readable = choose_route(model, model.data[:64], additive=True).structure
    count = _ROWS_IF_READABLE if readable else _ROWS_IF_BLACK_BOX
    rows = brief.sample(count)
    by_label = brief.explain(subject, labels, rows.table)
    first = by_label[labels[0]]
    offsets = list(compress(first.features, are_offsets(subject, first)))
    by_label = {label: without_offsets(subject, why) for label, why in by_label.items()}
    each = [_mean_sizes(why, rows, len(brief.rows.table) > count) for why in by_label.values()]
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
    return Reliance(subject, by_label, rows.all_weights, replace(overall, values=sizes), offsets)


def _mean_sizes(why: Attribution, rows: Observed, is_sample: bool) -> Importance:
    """The error counts the luck of a sample, whose weights say how often each row was drawn."""
    sizes = why.importance(sample_weight=rows.all_weights)
    if not is_sample:
        return sizes
    luck = standard_error(np.abs(why.values).repeat(rows.all_weights.astype(np.intp), axis=0))
    return replace(sizes, std_error=np.hypot(sizes.std_error, luck))


def sentence(brief: Brief, lead: Reliance) -> str:
    sizes = lead.overall.values
    name, rows = lead.subject.name, len(brief.rows.table)
    where = "On this row" if rows == 1 else f"On these {rows:,} rows"
    if not sizes.any() and min(rows, len(lead.subject.model.data)) < _FEW_ROWS:
        return f"{where}, no column moves the prediction, but that is too little to judge by."
    if not sizes.any() and lead.offsets:
        return f"The {name} uses no column: only the offset or exposure sets the rows here apart."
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


def _top_bars(
    brief: Brief, importance: Importance, offsets: list[str], factors: bool = False
) -> Any:
    order = np.argsort(-importance.values, kind="stable")
    top = [at for at in order if importance.features[at] not in offsets][:_FEATURES_SHOWN]
    made = importance.provenance
    axis = importance.measure.removesuffix(" when shuffled")
    axis = axis.replace(made.quantity, brief.plain(made).quantity)
    return partial(
        bars,
        [brief.friendly(importance.features[at]) for at in top],
        importance.values[top],
        std_error=importance.std_error[top],
        axis=f"typical {brief.plain(made).effect_on}, up or down" if factors else axis,
        factors=factors,
    )


def blocks(brief: Brief, studies: list[Reliance]) -> list[Block]:
    scale = "x" if len({one.subject.p.units for one in studies}) == 1 else ""
    plots = [
        _top_bars(brief, one.overall, one.offsets, one.overall.provenance.in_factors)
        for one in studies
    ]
    first, total = studies[0], len(studies[0].overall)
    text = "How far each column moves a prediction, up or down, on average (Shapley values)."
    text += f" These are the top {_FEATURES_SHOWN} of {total:,}." * (total > _FEATURES_SHOWN)
    if offsets := in_words([brief.friendly(name) for name in first.offsets]):
        text += f" The part of {offsets} is given, not learned, so it is left out here."
    found = [Block("", text, figures=figures(brief.titles, plots, scale))]
    for at, label in enumerate(studies[0].by_label):
        plots = [
            partial(brief.worded(why).plot, kind="beeswarm", max_features=8)
            for why in (one.by_label[label][dots(one.weights)] for one in studies)
        ]
        what = "the prediction" if label is None else f"the score for {brief.event(label)}"
        middle = "×1" if first.overall.provenance.in_factors else "zero"
        text = f"{brief.each_dot} Right of {middle}, the column raised {what}; left, it lowered it."
        heading = "In which direction" + ("" if label is None else f": {brief.event(label)}")
        found.append(Block(heading, text, figures=figures(brief.titles, plots), folded=at > 0))
    scorable = brief.y is not None and all(one.can_be_scored for one in brief.subjects)
    rows = brief.sample(_ROWS_SHUFFLED)
    if scorable and rows.people > 1:  # one customer's rows cannot be shuffled
        found.append(_shuffled(brief, studies, rows))
    return found


def _shuffled(brief: Brief, studies: list[Reliance], rows: Observed) -> Block:
    plots, measures = [], set()
    for one in studies:
        importance = permutation_importance(
            one.subject.p,
            rows.table,
            rows.y,
            sample_weight=rows.uneven,
            cv_groups=rows.labels,
            groups=brief.groups,
            # Many rows average out a shuffle's luck as repeats do.
            n_repeats=int(np.clip(_ROWS_SHUFFLED // len(rows.table), 2, 5)),
            random_state=brief.seed,
        )
        brief.made("Shuffling", one.subject, importance)
        measures.add(importance.measure)
        plots.append(_top_bars(brief, importance, one.offsets))
    return Block(
        "Which of them help",
        "How much worse the predictions get when a column is shuffled. Where the line crosses "
        "zero, it may not help at all. Columns that carry the same information hide each other.",
        figures=figures(brief.titles, plots, "x" if len(measures) == 1 else ""),
    )
